"""A fit's result as its report states it: allowing for any excess scatter among rows."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy import priors
from conjugacy.fitting.notes import ConflictNotes, FitNotes, FitSettings
from conjugacy.fitting.prior_checks import check_prior
from conjugacy.storage.results import settings_of, summary_table
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import interval_score
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood


@dataclass(frozen=True)
class FitRecord:
    result: xr.DataTree

    @cached_property
    def settings(self) -> FitSettings:
        return cast(FitSettings, settings_of(self.result))

    @property
    def prob(self) -> float:
        return self.settings["prob"]

    @property
    def is_adjusted(self) -> bool:
        return "adjusted" in self.result

    @cached_property
    def notes(self) -> FitNotes:
        notes = json.loads(self.result.attrs["notes"])
        return notes | notes.get("adjusted", {})

    @cached_property
    def table(self) -> pd.DataFrame:
        table = summary_table(self.result).assign(discount=1.0)
        if not self.is_adjusted:
            return table
        adjusted = self.result["adjusted"].data_vars
        return table.assign(**{str(name): column.values for name, column in adjusted.items()})

    @property
    def worth(self) -> float | None:
        """A given prior's worth. Format 1 could hold an ELIR below 0, which means nothing."""
        worth = self.notes["prior"]["worth"]
        return worth if worth and worth > 0 else None

    @property
    def family(self) -> type[Conjugate]:
        return priors.family_named(self.settings["family"])

    @property
    def likelihood(self) -> Likelihood:
        return self.family.likelihood_type(**self.settings["likelihood"])

    @cached_property
    def conflict(self) -> ConflictNotes | None:
        """Release 0.1.0 saved no such check, but enough to make it for a conjugate prior."""
        if "conflict" in self.notes:
            return self.notes["conflict"]
        prior = self.notes["prior"]
        if prior.get("worth_by") != "strength" or not self.worth:
            return None
        model = self.family.from_strength(prior["centre"], self.worth, **vars(self.likelihood))
        return check_prior(model, self.data, self.table["group"].tolist())

    def name(self, group: int) -> str:
        """A group's name for a sentence, where a bare numeral would read as a figure."""
        name = self.table["group"][group]
        return name if any(map(str.isalpha, name)) else f"group {name}"

    @cached_property
    def data(self) -> Data:
        if self.settings["noise_from_se"]:
            n = self._n_from_standard_errors()
        else:
            n = (self.table["n"] / self.table["discount"]).to_numpy()
        return self.likelihood.from_total(n, n * self.table["mle"].fillna(0).to_numpy())

    def _n_from_standard_errors(self) -> Array:
        """The summary's n counts rows there, but a Normal interval's width tells their worth."""
        weakest = self.result["sensitivity"].to_dataset().isel(strength=0)
        sd = (weakest["upper"] - weakest["lower"]).values / (2 * interval_score(self.prob))
        n = self.likelihood.unit_variance(0.0) / sd**2 - float(weakest["strength"])
        return np.maximum(n, 1e-12)
