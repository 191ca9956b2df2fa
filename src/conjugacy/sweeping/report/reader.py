"""A sweep's result, arranged for reading: its rows, their figures, and the names of its cells."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.arguments import wrong_kind
from conjugacy.pages.numbers import labels
from conjugacy.pymc_models.builders import as_label
from conjugacy.storage.results import CELL_COLUMNS, settings_of, summary_table
from conjugacy.sweeping.records import Records
from conjugacy.sweeping.report.rules import without_rounding
from conjugacy_models.checks import Array
from conjugacy_models.options import listed, option

POSTERIOR_MEAN = "posterior_mean"
MEASURE_NAMES = {
    "bias": "bias",
    "variance": "variance",
    "empirical_se": "empirical SE",
    "model_se": "model SE",
    "mse": "risk (MSE)",
    "mean_absolute_error": "mean absolute error",
    "coverage": "coverage",
    "bias_eliminated_coverage": "bias-eliminated coverage",
    "width": "interval width",
    "power": "power",
    "shrinkage": "shrinkage",
    "failures": "failures",
}
RATES = ("coverage", "bias_eliminated_coverage", "power", "shrinkage", "failures")
MOST_NAMED = 4
"""In one sentence. The rest are counted."""
MIDDLING = {"theta": 0.5, "n": 0.4, "strength": 0.6}
"""Where an axis is held while another varies, from its least value (0) to its greatest (1)."""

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


class SavedPrior(TypedDict):
    """What the settings record of one of a family's priors."""

    reference: str
    names: list[str]
    likelihood: NotRequired[dict[str, float]]


class SweepReader:
    """The summary has a row for each quantity of each cell, and a cell is known by its first row.

    A family has one quantity, so its rows are its cells.
    """

    def __init__(self, result: xr.DataTree) -> None:
        self.result = result
        self.settings = settings_of(result)
        self.summary = result["summary"].to_dataset()
        self.replications: int = self.settings["replications"]
        self.prob: float = self.settings["prob"]
        self.has_mcmc = "diagnostics" in result
        self.user_estimators: list[str] = list(self.settings.get("estimators") or [])
        self.estimators = list(self.user_estimators)
        """Those that `figures` gives."""
        if self.has_mcmc:
            self.estimators.insert(0, POSTERIOR_MEAN)
        self._figures: dict[tuple[str, str], pd.DataFrame] = {}
        self._labels: dict[str, dict[float, str]] = {}

    # Rows and cells

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The labels of each row, with its `variable`, its `cell` and that cell's `failed_fits`."""
        summary = self.summary
        columns = [name for name in (*CELL_COLUMNS, "quantity", "data_key") if name in summary]
        rows = pd.DataFrame({name: summary[name].values for name in columns})
        rows["variable"] = summary.get("variable", summary["quantity"]).values
        rows["cell"] = summary.get("first_row", summary["cell"]).values
        rows["failed_fits"] = 0
        if self.has_mcmc:
            rows["failed_fits"] = self.result["diagnostics"]["failed_fits"].values
        return rows

    @cached_property
    def informed_rows(self) -> pd.DataFrame:
        """Without the quantities that are cut off from the data or that cannot vary."""
        has_no_width = self.estimated("width", POSTERIOR_MEAN)["value"] <= _CONSTANT
        has_no_error = self.estimated("mse", POSTERIOR_MEAN)["value"] <= _CONSTANT**2
        is_cut_off = np.asarray(self.summary.get("cut_off", False))
        return self.rows[~is_cut_off & ~(has_no_width & has_no_error)]

    @cached_property
    def cells(self) -> list[int]:
        return self.rows["cell"].unique().tolist()

    @cached_property
    def protocols(self) -> list[str]:
        return self.rows["protocol"].unique().tolist()

    @cached_property
    def failed_fits(self) -> pd.Series:
        """By cell."""
        return self.rows.loc[self.cells, "failed_fits"].astype(int)

    def rows_named(self, names: str | Sequence[str]) -> pd.DataFrame:
        """A variable's name stands for all its elements."""
        chosen = [names] if isinstance(names, str) else names
        if not isinstance(chosen, Sequence) or not chosen:
            raise wrong_kind("quantities", "a name or a list of names", names)
        rows = self.informed_rows
        known = {*rows["quantity"], *rows["variable"]}
        if unknown := [name for name in chosen if name not in known]:
            quantities = listed(rows["quantity"].unique(), 12)
            raise ValueError(f"this sweep has no figures for {unknown[0]!r}; it has {quantities}")
        return rows[rows["quantity"].isin(chosen) | rows["variable"].isin(chosen)]

    def cells_where(self, where: Mapping[str, object]) -> list[int]:
        if not isinstance(where, Mapping):
            raise wrong_kind(option("where"), "a dict, such as {'n': 20}", where)
        cells = pd.Index(self.cells)
        for name, value in where.items():
            if name not in self.axes:
                raise ValueError(
                    f"{option('where')} can name {listed(self.axes, 12)}; got {name!r}"
                )
            values = self.axes[name].values
            cells = cells[values[cells] == as_label(value, among=values.tolist())]
            if cells.empty:
                raise ValueError(
                    f"no cell has {where}: the values of {name} are "
                    f"{listed(values.dropna().astype(str).unique(), 12)}"
                )
        return cells.tolist()

    @cached_property
    def nulls(self) -> pd.Series:
        """By row. A variable's null value is one number for all its elements, or an array."""
        rows = self.rows
        element = rows.groupby(["cell", "variable"]).cumcount()
        nulls = pd.Series(np.nan, index=rows.index)
        for name, given in (self.settings.get("null") or {}).items():
            named = (rows["quantity"] == name) | (rows["variable"] == name)
            values = np.ravel(given)
            nulls[named] = values[element[named]] if values.size > 1 else values[0]
        return nulls

    @cached_property
    def is_beyond_null(self) -> pd.Series:
        """By row, whether the true value is fixed on the alternative's side."""
        above = self.rows["theta"] > self.nulls
        below = self.rows["theta"] < self.nulls
        sides = {"greater": above, "less": below, "two-sided": above | below}
        return sides[self.settings["alternative"]]

    # Replications

    def records(self, row: int, estimator: str) -> Records | None:
        """Of the replications that are listed. Format 2 listed only the posterior mean."""
        if (row, estimator) not in self.lines:
            return None
        group, line = self.lines[row, estimator]
        truth = self._arrays["estimates"]["truth"][row]
        fields = {name: values[line] for name, values in self._arrays[group].items()}
        absent = np.broadcast_to(np.nan, truth.shape)
        return Records(**dict.fromkeys(Records._fields, absent) | fields | {"truth": truth})

    @cached_property
    def lines(self) -> dict[tuple[int, str], tuple[str, int]]:
        """By row and estimator, the group that lists its replications, and its place there."""
        lines = {}
        if "estimate" in self._arrays.get("estimates", ()):
            lines = {(row, POSTERIOR_MEAN): ("estimates", row) for row in range(len(self.rows))}
        if "other_estimates" in self.result:
            others = self.result["other_estimates"].to_dataset()
            whose = zip(others["row"].values.tolist(), others["estimator"].values, strict=True)
            lines |= {key: ("other_estimates", line) for line, key in enumerate(whose)}
        return lines

    @cached_property
    def _arrays(self) -> dict[str, dict[str, Array]]:
        return {
            group: {str(name): each.values for name, each in self.result[group].data_vars.items()}
            for group in ("estimates", "other_estimates")
            if group in self.result
        }

    # Figures

    def exact(self, measure: str, estimator: str = POSTERIOR_MEAN) -> pd.Series:
        """By row, and NaN where there is none."""
        return pd.Series(self._exact.sel(estimator=estimator, measure=measure).values)

    @cached_property
    def _exact(self) -> xr.DataArray:
        """Without rounding, or a panel of zeros would be scaled to it."""
        return without_rounding(self.summary["exact"])

    def by_method(self, method: str, measure: str, estimator: str = POSTERIOR_MEAN) -> pd.DataFrame:
        """By row, the `value`, `mcse`, `dominated` and `replications` of a simulating method."""
        place = {
            "estimator": self.summary.indexes["estimator"].get_loc(estimator),
            "measure": self.summary.indexes["measure"].get_loc(measure),
        }

        def column(name: str, absent: float) -> Array:
            if name not in self.summary:
                return np.full(len(self.rows), absent)
            return self.summary.variables[name].isel(place).values

        columns = {
            "value": column(method, np.nan),
            "mcse": column(f"{method}_mcse", np.nan),
            "dominated": column(f"{method}_dominated", False),
            "replications": column("replications", self.replications),
        }
        return pd.DataFrame(columns)

    def figures(self, measure: str, estimator: str = POSTERIOR_MEAN) -> pd.DataFrame:
        """The informed rows that have this figure, with the columns of `estimated`."""
        if (measure, estimator) not in self._figures:
            joined = self.informed_rows.join(self.estimated(measure, estimator))
            self._figures[measure, estimator] = joined.dropna(subset="value")
        return self._figures[measure, estimator]

    def estimated(self, measure: str, estimator: str) -> pd.DataFrame:
        """Each row's figure by MCMC if it has one, and otherwise by simulation alone.

        The columns are those of `by_method`, and `unconverged`.
        """
        count = len(self.rows)
        columns = {
            "value": np.full(count, np.nan),
            "mcse": np.full(count, np.nan),
            "dominated": np.zeros(count, dtype=bool),
            "replications": np.zeros(count, dtype=int),
        }
        unconverged = np.zeros(count, dtype=bool)
        known = self.summary.indexes["estimator"] if self.has_mcmc else self.user_estimators
        if estimator in known and measure in self.summary.indexes["measure"]:
            for method in ("simulated", "mcmc", "mcmc_unconverged"):
                own = self.by_method(method, measure, estimator)
                here = own["value"].notna().to_numpy()
                for name, values in columns.items():
                    values[here] = own[name].to_numpy()[here]
                unconverged[here] = method == "mcmc_unconverged"
        return pd.DataFrame({**columns, "unconverged": unconverged})

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every figure, as in `summary_table`, but with the exact values that `exact` gives."""
        tidied = self.result.copy()
        tidied["summary/exact"] = self._exact
        return summary_table(tidied)

    def curves(self, model: str, prior: str) -> xr.DataArray:
        """One prior's exact figures, with dimensions (strength, n, estimator, measure, theta)."""
        curves = self.result["curves"].to_dataset()
        own = curves.isel(curve=(curves["model"] == model) & (curves["prior"] == prior))
        sizes = np.unique(own["n"])
        # A family with fewer points than another repeats its last one.
        thetas, points = np.unique(own["theta"].values[0], return_index=True)
        values = own["value"].values[..., points]
        exact = xr.DataArray(
            values.reshape(-1, sizes.size, *values.shape[1:]),
            coords={
                "strength": own["strength"].values[:: sizes.size],
                "n": sizes,
                "estimator": own["estimator"].values,
                "measure": own["measure"].values,
                "theta": thetas,
            },
        )
        return without_rounding(exact)

    # A family's priors

    @cached_property
    def priors(self) -> dict[tuple[str, str], SavedPrior]:
        """By model and prior."""
        entries = self.settings.get("models", [])
        return {(entry["family"], entry["prior"]): entry for entry in entries}

    @cached_property
    def by_quadrature(self) -> list[bool]:
        """By row: whether its exact values come from quadrature, and not from a closed form."""
        keys = zip(self.rows["model"], self.rows["prior"], strict=True)
        return [self.priors[key]["reference"] == "quadrature" for key in keys]

    @cached_property
    def prior_names(self) -> dict[tuple[str, str], list[str]]:
        """By model and prior: the distribution at each of its strengths, such as "Beta(2, 5)"."""
        return {key: prior["names"] for key, prior in self.priors.items()}

    # Names

    def label(self, axis: str, value: float) -> str:
        """Made from the whole grid, so that a value reads the same in every table and figure."""
        if math.isnan(value):
            return "drawn" if axis == "theta" else "–"
        if axis not in self._labels:
            self._labels[axis] = labels(self.summary[axis].values)
        return self._labels[axis][float(value)]

    def label_column(self, rows: pd.DataFrame, axis: str) -> list[str]:
        return [self.label(axis, value) for value in rows[axis]]

    def where(self, row: pd.Series) -> str:
        """A row's θ, n and strength, whether or not they vary."""
        theta = row["theta"]
        parts = [
            "θ drawn" if math.isnan(theta) else f"θ = {self.label('theta', theta)}",
            f"n = {self.label('n', row['n'])}",
        ]
        if not math.isnan(row["strength"]):
            parts.append(f"strength = {self.label('strength', row['strength'])}")
        return ", ".join(parts)

    def cell_name(self, cell: int, without: Collection[str] = ()) -> str:
        """What tells this cell from the others along `axes`, and so empty if it is the only one."""
        phrases = [self.axes[name].phrases[cell] for name in self.varying if name not in without]
        return ", ".join(filter(None, phrases))

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """`model` for a dict of them, n, strength, the rest of the grid, `case` and `protocol`."""
        axes = {}
        models = ["model"] if isinstance(self.settings.get("model"), list) else []
        for name in (*models, "n", "strength", *(self.settings.get("grid") or {})):
            values = self._by_cell(name)
            if values.notna().any():
                axes[name] = self._argument_axis(name, values)
        cases = self._by_cell("case")
        if cases.notna().any():
            names = cases.map(dict(enumerate(_case_names(self.settings["theta"])))).fillna("")
            axes["case"] = Axis(cases, names, names)
        protocols = self._by_cell("protocol")
        phrases = protocols.map(self.source_of_truth)
        if cases.nunique() > 1:  # the case then says it
            phrases = phrases.mask(protocols == "fixed", "")
        axes["protocol"] = Axis(protocols, protocols, phrases)
        return axes

    @cached_property
    def varying(self) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.values.nunique() > 1]

    def _by_cell(self, name: str) -> pd.Series:
        return pd.Series(self.summary[name].values[self.cells], index=self.cells)

    def _argument_axis(self, name: str, values: pd.Series) -> Axis:
        if pd.api.types.is_any_real_numeric_dtype(values):
            shown = values.map(lambda value: self.label(name, value))
        else:
            shown = values.astype(str)
        return Axis(values, shown, f"{name} = " + shown)

    def source_of_truth(self, protocol: str) -> str:
        if protocol == "fixed":
            return "fixed true values"
        if function := self.settings.get("simulate"):
            return f"true values from {function}"
        if protocol == "posterior":
            return "true values from a fit to the real data"
        if self.settings["truth"]:
            return f"true values from the prior of {self.settings['truth']}"
        return "true values from the prior"


def prior_title(model: str, prior: str) -> str:
    return model if prior == "conjugate" else f"{model}, {prior}"


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    """At most this many, from the first to the last."""
    positions = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[position] for position in positions]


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
