"""Lay a sweep's figures out as the groups of its result.

The dimension "cell" has a row for each quantity of each cell, so cells need not have the same
quantities. In every group, "theta" stands for that row's quantity.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.pymc_models.builders import Label
from conjugacy.sampling.fits import Mcmc
from conjugacy.storage.results import METHODS
from conjugacy.sweeping.plan import Cell, Curve, Plan, estimator_names
from conjugacy.sweeping.protocols import FigureName
from conjugacy.sweeping.records import Listing
from conjugacy.sweeping.tally import DENSITY_POINTS, KeptFits, MethodFigure, Tally
from conjugacy_models.checks import Array

MEASURES = (
    "shrinkage",
    "bias",
    "variance",
    "mse",
    "coverage",
    "width",
    "sampling_variance",
    "variance_of_bias",
    "excess_variance",
)
CURVE_MEASURES = ("bias", "variance", "mse", "coverage")
FIGURE_DIMS = ("cell", "estimator", "measure")


class _Row(NamedTuple):
    cell: Cell
    quantity: str


class FigureTable:
    """Takes the cells one at a time, in the plan's order, and holds only their final figures."""

    methods: tuple[str, ...] = METHODS
    measures: tuple[str, ...] = MEASURES

    def __init__(self, plan: Plan) -> None:
        self._settings = plan.settings
        self._rows = [row for cell in plan.cells for row in _rows_of(cell)]
        self._estimators = estimator_names(plan.cells)
        self._rows_begun = 0
        self._current_rows: dict[str, int] = {}

        shape = (len(self._rows), len(self._estimators), len(self.measures))
        self._values = {method: np.full(shape, np.nan) for method in self.methods}
        self._mcse = {each: np.full(shape, np.nan) for each in self.methods if each != "exact"}
        self._has_mcmc = np.zeros(shape, dtype=bool)
        self._diagnostics: list[dict[str, float]] = []
        self._curves = _Curves(self._estimators)

    def begin_cell(self, cell: Cell, exact: Mapping[FigureName, Array]) -> None:
        rows = enumerate(cell.inference.quantities, start=self._rows_begun)
        self._current_rows = {quantity: row for row, quantity in rows}
        self._rows_begun += len(self._current_rows)
        for name, value in exact.items():
            self._values["exact"][self._index(name)] = value

    def add_listing(self, start: int, listing: Listing) -> None:
        """Of the current cell's replications from `start` on, if it lists them."""

    def finish_cell(self, figures: Sequence[MethodFigure], total: Tally) -> None:
        for each in figures:
            if each.method in self.methods and each.name.measure in self.measures:
                index = self._index(each.name)
                self._values[each.method][index] = each.figure.value
                self._mcse[each.method][index] = each.figure.mcse
                self._has_mcmc[index] |= each.method == "mcmc"
        if total.checks:
            for position in range(len(self._current_rows)):
                columns = total.checks.columns(position, self._settings.replications)
                self._diagnostics.append(columns)

    def add_curve(self, curve: Curve, exact: Mapping[FigureName, Array]) -> None:
        self._curves.add(curve, exact)

    def remarks(self) -> dict[str, object]:
        """What the work has shown, to be recorded with the settings."""
        return {}

    def groups(self) -> dict[str, xr.Dataset]:
        labels = self._labels()
        groups = {"summary": self._summary(labels)}
        if self._curves.rows:
            groups["curves"] = self._curves.group()
        if self._diagnostics:
            names = self._diagnostics[0]
            columns = {name: ("cell", [row[name] for row in self._diagnostics]) for name in names}
            groups["diagnostics"] = xr.Dataset(columns, labels)
        return groups

    def _labels(self) -> xr.Coordinates:
        return _labels(self._rows, "cell")

    def _index(self, name: FigureName) -> tuple[int, int, int]:
        row = self._current_rows[name.quantity]
        return row, self._estimators.index(name.estimator), self.measures.index(name.measure)

    def _summary(self, labels: xr.Coordinates) -> xr.Dataset:
        dims = FIGURE_DIMS
        # A variable for each method: xarray's `sel` keeps the word "method" for itself.
        variables = {method: xr.Variable(dims, values) for method, values in self._values.items()}
        for method, mcse in self._mcse.items():
            variables[f"{method}_mcse"] = xr.Variable(dims, mcse)
        variables["has_mcmc"] = xr.Variable(dims, self._has_mcmc)
        coords = labels.assign(estimator=self._estimators, measure=list(self.measures))
        return xr.Dataset(variables, coords)


class ScalarTable(FigureTable):
    """Each row keeps the draws of a few fits, beside their exact posterior."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._kept = None
        if mcmc := plan.settings.mcmc:
            self._kept = _KeptFitsTable(mcmc, len(self._rows), plan.settings.kept_fits)

    def finish_cell(self, figures: Sequence[MethodFigure], total: Tally) -> None:
        super().finish_cell(figures, total)
        if self._kept and total.kept:
            for position, row in enumerate(self._current_rows.values()):
                self._kept.add(row, total.kept, position)

    def groups(self) -> dict[str, xr.Dataset]:
        groups = super().groups()
        groups["summary"]["has_mcmc"] = groups["summary"]["has_mcmc"].any("cell")
        if self._kept:
            groups |= self._kept.groups(self._labels())
        return groups


class _Curves:
    def __init__(self, estimators: list[str]) -> None:
        self.rows: list[_Row] = []
        self._estimators = estimators
        self._thetas: list[tuple[float, ...]] = []
        self._values: list[Array] = []

    def add(self, curve: Curve, exact: Mapping[FigureName, Array]) -> None:
        shape = (len(self._estimators), len(CURVE_MEASURES), len(curve.thetas))
        by_quantity = {name.quantity: np.full(shape, np.nan) for name in exact}
        for name, along_curve in exact.items():
            estimator = self._estimators.index(name.estimator)
            by_quantity[name.quantity][estimator, CURVE_MEASURES.index(name.measure)] = along_curve
        for quantity, values in by_quantity.items():
            self.rows.append(_Row(curve.cell, quantity))
            self._thetas.append(curve.thetas)
            self._values.append(values)

    def group(self) -> xr.Dataset:
        coords = _labels(self.rows, "curve").assign(
            theta=(("curve", "point"), np.array(self._thetas)),
            estimator=self._estimators,
            measure=list(CURVE_MEASURES),
        )
        values = xr.Variable(("curve", "estimator", "measure", "point"), np.array(self._values))
        return xr.Dataset({"value": values}, coords).drop_vars("protocol", errors="ignore")


class _KeptFitsTable:
    """Filled in place, because the draws are most of a sweep's memory."""

    def __init__(self, mcmc: Mcmc, rows: int, fits: int) -> None:
        self._sizes = {"chain": mcmc.chains, "draw": mcmc.draws, "cell": rows, "fit": fits}
        self._draws = np.empty(tuple(self._sizes.values()))
        self._diverging = np.empty(self._draws.shape, dtype=bool)
        self._by_fit: dict[str, Array] = {}
        self._density_points = np.empty((rows, DENSITY_POINTS))
        self._density = np.empty((rows, DENSITY_POINTS))

    def add(self, row: int, kept: KeptFits, position: int) -> None:
        self._draws[:, :, row] = np.moveaxis(kept.draws[..., position], 0, -1)
        self._diverging[:, :, row] = np.moveaxis(kept.diverging, 0, -1)
        self._density_points[row] = kept.density_points[position]
        self._density[row] = kept.density[position]
        by_fit = dict(zip(kept.statistic_names.tolist(), kept.statistics, strict=True))
        by_fit["true_theta"] = kept.truth[:, position]
        by_fit["rhat"] = kept.rhat[:, position]
        by_fit["ess"] = kept.ess[:, position]
        by_fit["attempts"] = kept.attempts
        for name, values in by_fit.items():
            if name not in self._by_fit:
                self._by_fit[name] = np.full((self._sizes["cell"], self._sizes["fit"]), np.nan)
            self._by_fit[name][row] = values

    def groups(self, labels: xr.Coordinates) -> dict[str, xr.Dataset]:
        dims = tuple(self._sizes)
        numbers = {dim: np.arange(size) for dim, size in self._sizes.items()}
        about = {name: (("cell", "fit"), values) for name, values in self._by_fit.items()}
        about["x"] = (("cell", "point"), self._density_points)
        about["density"] = (("cell", "point"), self._density)
        return {
            "posterior": xr.Dataset({"theta": (dims, self._draws)}, numbers),
            "sample_stats": xr.Dataset({"diverging": (dims, self._diverging)}, numbers),
            "kept_fits": xr.Dataset(about, labels),
        }


def _rows_of(cell: Cell) -> list[_Row]:
    return [_Row(cell, quantity) for quantity in cell.inference.quantities]


def _labels(rows: Sequence[_Row], dim: str) -> xr.Coordinates:
    columns: dict[str, list[Label]] = {
        name: [row.cell.labels[name] for row in rows] for name in rows[0].cell.labels
    }
    columns["theta"] = [row.cell.process.fixed_values.get(row.quantity, np.nan) for row in rows]
    columns["quantity"] = [row.quantity for row in rows]
    columns.setdefault("case", [np.nan] * len(rows))
    variables = {name: (dim, _column(values)) for name, values in columns.items()}
    return xr.Coordinates({dim: np.arange(len(rows)), **variables})


def _column(values: list[Label]) -> Array:
    """Text is held as objects, which is how NetCDF gives it back."""
    return np.array(values, dtype=object if isinstance(values[0], str) else None)
