"""A fit's result as its report states it: allowing for any excess scatter among rows."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy import priors
from conjugacy.fitting.comparisons import Comparison
from conjugacy.fitting.influence import Influence
from conjugacy.fitting.notes import FitNotes, FitSettings, OwnPriorNotes, PriorNotes
from conjugacy.storage.results import settings_of, summary_table
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import interval_score
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood

MOST_NAMED = 3
_UNSEEN = 1e-3  # in posterior sd


def has_closed_form(prior: PriorNotes) -> bool:
    return prior["reference"] == "closed form"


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
        """`mle` weighs the rows as the stated figures do, and `plain_mle` by their sizes."""
        table = summary_table(self.result)
        table = table.assign(discount=1.0, plain_mle=table["mle"])
        if self.is_adjusted:
            adjusted = self.result["adjusted"].data_vars
            table = table.assign(**{str(name): column.values for name, column in adjusted.items()})
        # Figures are rounded to this, which is finite also where a heavy tail's sd is not.
        sd = table["posterior_sd"]
        return table.assign(scale=sd.where(np.isfinite(sd), (table["upper"] - table["lower"]) / 4))

    @property
    def mle_name(self) -> str:
        table = self.table
        is_moved = (table["mle"] - table["plain_mle"]).abs() > _UNSEEN * table["scale"]
        return "weighted MLE" if is_moved.any() else "MLE"

    @property
    def is_meta_analysis(self) -> bool:
        return self.population is not None and self.settings["noise_from_se"]

    @property
    def seeks_best(self) -> bool:
        """Nobody chooses among the studies of a meta-analysis, unless the options say so."""
        is_asked = self.control is not None or self.settings.get("lower_is_better", False)
        return "prob_best" in self.table and (is_asked or not self.is_meta_analysis)

    @property
    def best_word(self) -> str:
        return "lowest" if self.settings.get("lower_is_better") else "highest"

    @property
    def is_improper(self) -> bool:
        return "centre" not in self.notes["prior"]

    @cached_property
    def priors(self) -> list[OwnPriorNotes]:
        """Each prior with the groups that have it. Usually there is one for them all."""
        if "own_priors" in self.notes:
            return self.notes["own_priors"]
        everyone = list(range(len(self.table)))
        conflict = self.notes.get("conflict")
        return [{"groups": everyone, "prior": self.notes["prior"], "conflict": conflict}]

    def prior_of(self, group: int) -> PriorNotes:
        return next(each["prior"] for each in self.priors if group in each["groups"])

    @cached_property
    def control(self) -> int | None:
        name = self.settings.get("control")
        return None if name is None else self.table["group"].tolist().index(name)

    @property
    def pair(self) -> tuple[int, int]:
        return Comparison(self.control, lower_is_better=False).pair

    @cached_property
    def influence(self) -> Influence:
        saved = self.result["influence"].to_dataset()
        return Influence(**{name: saved[name].values for name in Influence._fields})

    @cached_property
    def population(self) -> pd.DataFrame | None:
        """A learned prior's figures, by quantity."""
        if "population" not in self.result:
            return None
        return self.result["population"].to_dataset().to_dataframe()

    @property
    def family(self) -> type[Conjugate]:
        return priors.family_named(self.settings["family"])

    @property
    def likelihood(self) -> Likelihood:
        return self.family.likelihood_type(**self.settings["likelihood"])

    @property
    def data(self) -> Data:
        """The groups' statistics, as discounted for any scatter."""
        table = self.table
        if self.likelihood.has_unknown_noise:
            n, mean, sd = table[["n", "mle", "sample_sd"]].fillna(0).to_numpy(dtype=float).T
            return self.likelihood.from_keywords({"n": n, "mean": mean, "sd": sd})
        if self.settings["noise_from_se"]:
            n = self._n_from_standard_errors()
        else:
            n = (table["n"] / table["discount"]).to_numpy()
        return self.likelihood.scalar.from_total(n, n * table["mle"].fillna(0).to_numpy())

    def _n_from_standard_errors(self) -> Array:
        """The summary's n counts rows there, but a Normal posterior's width tells their worth."""
        variance = self.likelihood.scalar.unit_variance(0.0)
        if self.is_improper:
            return variance / self.table["posterior_sd"].to_numpy() ** 2
        weakest = self.result["sensitivity"].to_dataset().isel(strength=0)
        sd = (weakest["upper"] - weakest["lower"]).values / (2 * interval_score(self.prob))
        return np.maximum(variance / sd**2 - float(weakest["strength"]), 1e-12)

    def name(self, group: int) -> str:
        """A group's name for a sentence, where a bare numeral would read as a figure."""
        name = self.table["group"][group]
        return name if any(map(str.isalpha, name)) else f"group {name}"

    def names(self, groups: list[int]) -> str:
        """A few groups by name, or one of many and a count of the rest."""
        if len(groups) > MOST_NAMED:
            return f"{self.name(groups[0])} and {len(groups) - 1:,} other groups"
        *others, last = map(self.name, groups)
        return f"{', '.join(others)} and {last}" if others else last
