"""A model sweep's result, arranged for reading: its cells, their names, and their figures."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import labels
from conjugacy.storage.results import settings_of

POSTERIOR_MEAN = "posterior_mean"

type Case = Mapping[str, float | Sequence[object]]

_LONGEST_CASE_NAME = 40
_CONSTANT = 1e-12  # an interval no wider than this, and as near the truth, is rounding


class Axis(NamedTuple):
    """Something that differs from cell to cell. Each field has an entry for each cell."""

    values: pd.Series
    labels: pd.Series
    """As in "20"."""
    phrases: pd.Series
    """As in "n = 20". Empty where the axis does not apply."""


class SweepView:
    """A cell is known by its first row in the summary, which has a row for each quantity."""

    def __init__(self, result: xr.DataTree) -> None:
        self.result = result
        self.settings = settings_of(result)
        self.summary = result["summary"].to_dataset()
        self.replications: int = self.settings["replications"]
        name = self.settings["model"]
        self.model = "the model" if name == "model" else f"the model “{name}”"
        self.user_estimators: list[str] = list(self.settings["estimators"] or [])
        self.has_mcmc = "diagnostics" in result
        self.estimators = list(self.user_estimators)
        if self.has_mcmc:
            self.estimators.insert(0, POSTERIOR_MEAN)
        self.cells: list[int] = np.unique(self.summary["first_row"]).tolist()
        self.protocols: list[str] = pd.unique(self.summary["protocol"].values).tolist()
        self._figures: dict[tuple[str, str], pd.DataFrame] = {}

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Without the quantities that are cut off from the data or that cannot vary."""
        columns = ("quantity", "variable", "protocol", "theta")
        rows = pd.DataFrame({name: self.summary[name].values for name in columns})
        rows["cell"] = self.summary["first_row"].values
        rows["failed_fits"] = 0
        if self.has_mcmc:
            rows["failed_fits"] = self.result["diagnostics"]["failed_fits"].values
        has_no_width = self._read("width", POSTERIOR_MEAN)["value"] <= _CONSTANT
        has_no_error = self._read("mse", POSTERIOR_MEAN)["value"] <= _CONSTANT**2
        return rows[~self.summary["cut_off"].values & ~(has_no_width & has_no_error)]

    @cached_property
    def failed_fits(self) -> pd.Series:
        """By cell."""
        if not self.has_mcmc:
            return pd.Series(0, index=self.cells)
        counts = self.result["diagnostics"].to_dataset()["failed_fits"].values[self.cells]
        return pd.Series(counts.astype(int), index=self.cells)

    def figures(self, measure: str, estimator: str = POSTERIOR_MEAN) -> pd.DataFrame:
        """The rows that have this figure, with `value`, `mcse`, `dominated` and `unconverged`."""
        if (measure, estimator) not in self._figures:
            joined = self.rows.join(self._read(measure, estimator))
            self._figures[measure, estimator] = joined.dropna(subset="value")
        return self._figures[measure, estimator]

    def _read(self, measure: str, estimator: str) -> pd.DataFrame:
        """Each figure has a value under one method at most."""
        count = self.summary.sizes["cell"]
        value = np.full(count, np.nan)
        mcse = np.full(count, np.nan)
        dominated = np.zeros(count, dtype=bool)
        unconverged = np.zeros(count, dtype=bool)
        if estimator in self.estimators:
            at = self.summary.sel(estimator=estimator, measure=measure)
            for method in ("simulated", "mcmc", "mcmc_unconverged"):
                here = ~np.isnan(at.variables[method].values)
                value[here] = at.variables[method].values[here]
                mcse[here] = at.variables[f"{method}_mcse"].values[here]
                dominated[here] = at.variables[f"{method}_dominated"].values[here]
                unconverged[here] = method == "mcmc_unconverged"
        return pd.DataFrame(
            {"value": value, "mcse": mcse, "dominated": dominated, "unconverged": unconverged}
        )

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """The arguments of the model's function, and then `case` and `protocol`."""
        axes = {}
        for name in ("n", "strength", *(self.settings["grid"] or {})):
            values = self._by_cell(name)
            if values.notna().any():
                axes[name] = _argument_axis(name, values)
        if self.settings["theta"]:
            cases = self._by_cell("case")
            names = cases.map(dict(enumerate(_case_names(self.settings["theta"])))).fillna("")
            axes["case"] = Axis(cases, names, names)
        protocols = self._by_cell("protocol")
        phrases = protocols.map(self.source_of_truth)
        if self._by_cell("case").nunique() > 1:  # the case then says it
            phrases = phrases.mask(protocols == "fixed", "")
        axes["protocol"] = Axis(protocols, protocols, phrases)
        return axes

    @cached_property
    def varying(self) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.values.nunique() > 1]

    def _by_cell(self, name: str) -> pd.Series:
        return pd.Series(self.summary[name].values[self.cells], index=self.cells)

    def cell_name(self, cell: int, without: Collection[str] = ()) -> str:
        """What tells this cell from the others, and so empty if it is the only one."""
        phrases = [self.axes[name].phrases[cell] for name in self.varying if name not in without]
        return ", ".join(filter(None, phrases))

    def source_of_truth(self, protocol: str) -> str:
        if protocol == "fixed":
            return "fixed true values"
        if self.settings["simulate"]:
            return f"true values from {self.settings['simulate']}"
        if protocol == "posterior":
            return "true values from a fit to the real data"
        if self.settings["truth"]:
            return f"true values from the prior of {self.settings['truth']}"
        return "true values from the prior"

    def nulls(self) -> pd.Series:
        """By row. A variable's null value is one number for all its elements, or an array."""
        rows = pd.DataFrame({name: self.summary[name].values for name in ("quantity", "variable")})
        element = rows.groupby([self.summary["first_row"].values, "variable"]).cumcount()
        nulls = pd.Series(np.nan, index=rows.index)
        for name, given in self.settings["null"].items():
            named = (rows["quantity"] == name) | (rows["variable"] == name)
            values = np.ravel(given)
            nulls[named] = values[element[named]] if values.size > 1 else values[0]
        return nulls

    def is_own_prior(self, protocol: str) -> bool:
        """Whether the model that is fitted also made the true values and the data."""
        return protocol == "prior" and not (self.settings["truth"] or self.settings["simulate"])


def _argument_axis(name: str, values: pd.Series) -> Axis:
    if pd.api.types.is_any_real_numeric_dtype(values):
        shown = values.astype(float).map(labels(values))
    else:
        shown = values.astype(str)
    return Axis(values, shown, f"{name} = " + shown)


def _case_names(cases: Sequence[Case]) -> list[str]:
    """By the values that differ, if those are a few numbers, and otherwise as in the summary."""
    variables = dict.fromkeys(name for case in cases for name in case)
    differing = [
        name for name in variables if any(case.get(name) != cases[0].get(name) for case in cases)
    ]
    numbered = [f"case {index}" for index in range(len(cases))]
    equations: list[list[str]] = [[] for _ in cases]
    for name in differing or variables:
        values = [case.get(name, math.nan) for case in cases]
        numbers = [value for value in values if isinstance(value, int | float)]
        if len(numbers) < len(values):
            return numbered
        shown = labels(numbers)
        for own, value in zip(equations, numbers, strict=True):
            own.append(f"{name} drawn" if math.isnan(value) else f"{name} = {shown[value]}")
    names = [", ".join(own) for own in equations]
    is_usable = len(set(names)) == len(names) and max(map(len, names)) <= _LONGEST_CASE_NAME
    return names if is_usable else numbered
