"""The result of a sweep of a user's model: its figures, marks, replications and draws."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr

from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.sources import FromFunction
from conjugacy.sampling.failures import causes
from conjugacy.storage.results import MODEL_METHODS
from conjugacy.sweeping.for_pymc.adapter import ModelProcess
from conjugacy.sweeping.for_pymc.replications import ReplicationStore
from conjugacy.sweeping.plan import Cell, Plan
from conjugacy.sweeping.protocols import FigureName
from conjugacy.sweeping.records import Listing
from conjugacy.sweeping.result import FIGURE_DIMS, MEASURES, FigureTable
from conjugacy.sweeping.tally import KeptFits, MethodFigure, Tally
from conjugacy_models.checks import Array
from conjugacy_models.options import listed

_DIAGNOSTICS = ["failed_fits", "rerun_fits", "divergences", "max_rhat", "min_ess", "mean_ess"]
_MOST_NAMED = 6

RESERVED_NAMES = {
    *FIGURE_DIMS,
    *_DIAGNOSTICS,
    *(method + suffix for method in MODEL_METHODS for suffix in ("", "_mcse", "_dominated")),
    *("protocol", "theta", "quantity", "case", "method", "value", "mcse", "dominated"),
    *("has_mcmc", "first_row", "variable", "cut_off", "replication", "failure"),
    *("replications", "data_key"),
}
"""What the result calls its own columns and variables, and so no axis can be called."""

_DRAW_DIMS = ("chain", "draw", "cell", "fit")


class ModelTable(FigureTable):
    methods = MODEL_METHODS
    measures = (
        *MEASURES,
        *("power", "excess_mse", "empirical_se", "model_se", "bias_eliminated_coverage"),
        *("mean_absolute_error", "failures"),
    )

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._dominated = {each: np.zeros_like(self._has_mcmc) for each in self._mcse}
        self._counts = np.zeros(self._has_mcmc.shape, dtype=int)
        self._processes: list[ModelProcess] = []
        self._first_rows: list[int] = []
        self._variables: list[str] = []
        self._cut_off: list[bool] = []
        self._without_shrinkage: list[str] = []
        self._blamed: list[Array] = []
        self._never_varied: dict[int, float] = {}
        self._replications = ReplicationStore(plan)
        self._draws = _KeptDraws()

    def begin_cell(self, cell: Cell, exact: Mapping[FigureName, Array]) -> None:
        assert isinstance(cell.process, ModelProcess)
        self._processes.append(cell.process)
        source = cell.process.source
        self._first_rows += [self._rows_begun] * source.layout.size
        for variable in source.layout.variables:
            self._variables += [variable.name] * variable.size
            self._cut_off += [variable.name in source.cut_off] * variable.size
        super().begin_cell(cell, exact)
        self._replications.begin_cell(cell, self._current_rows)

    def add_listing(self, start: int, listing: Listing) -> None:
        self._replications.add(start, listing)

    def finish_cell(self, figures: Sequence[MethodFigure], total: Tally) -> None:
        # This measure needs the cell's bias first, so no task could find it.
        needing_bias = Tally(self._replications.coverage_less_bias(), "", total.checks)
        figures = [*figures, *needing_bias.figures(unseen={})]
        super().finish_cell(figures, total)
        self._replications.finish_cell()
        process = self._processes[-1]
        for each in figures:
            self._dominated[each.method][self._index(each.name)] = each.dominated
            self._counts[self._index(each.name)] = each.replications
        if process.own_prior:
            found = {each.name.quantity for each in figures if each.name.measure == "shrinkage"}
            self._without_shrinkage += [name for name in self._current_rows if name not in found]
        if total.checks:
            self._blamed.extend(total.checks.blamed)
        if total.kept:
            self._draws.add(self._first_rows[-1], total.kept, process.source.layout)
        if isinstance(process.source, FromFunction):
            self._never_varied |= self._replications.constant_truths()

    def remarks(self) -> dict[str, object]:
        notes = []
        if cut_off := [name for each in self._processes for name in each.source.cut_off]:
            names = listed(dict.fromkeys(cut_off), _MOST_NAMED)
            notes.append(
                f"The fixed true values cut {names} off from the data, so the figures "
                "there compare an estimate with a value that had no part in making the data."
            )
        if self._without_shrinkage:
            names = listed(dict.fromkeys(self._without_shrinkage), _MOST_NAMED)
            notes.append(
                f"There is no shrinkage for {names} where the prior's "
                "tails are too heavy for its variance to exist or to be found, or where it is 0."
            )
        return {"notes": [*notes, *self._replications.notes()], "causes": causes(self._blamed)}

    def groups(self) -> dict[str, xr.Dataset]:
        groups = super().groups()
        marks = {f"{each}_dominated": (FIGURE_DIMS, mark) for each, mark in self._dominated.items()}
        groups["summary"] = groups["summary"].assign(marks)
        groups["summary"] = groups["summary"].assign(
            first_row=("cell", self._first_rows),
            variable=("cell", np.array(self._variables, dtype=object)),
            cut_off=("cell", self._cut_off),
            data_key=("cell", np.array(self._replications.data_keys, dtype=object)),
            replications=(FIGURE_DIMS, self._counts),
        )
        if "diagnostics" in groups:
            groups["diagnostics"] = groups["diagnostics"][_DIAGNOSTICS]
        return groups | self._replications.groups(self._labels()) | self._draws.groups()

    def _labels(self) -> xr.Coordinates:
        labels = super()._labels()
        theta = labels["theta"].values.copy()
        theta[list(self._never_varied)] = list(self._never_varied.values())
        return labels.assign(theta=("cell", theta))


class _KeptDraws:
    """Laid out as ArviZ expects. A cell is known by the number of its first row in the summary."""

    def __init__(self) -> None:
        self._posteriors: list[xr.Dataset] = []
        self._stats: list[xr.Dataset] = []

    def add(self, first_row: int, kept: KeptFits, layout: Layout) -> None:
        diverging = _in_order(kept.diverging)
        numbers = {
            dim: np.arange(size) for dim, size in zip(_DRAW_DIMS, diverging.shape, strict=True)
        }
        numbers["cell"] = np.array([first_row])
        self._stats.append(xr.Dataset({"diverging": (_DRAW_DIMS, diverging)}, numbers))

        draws = layout.split(_in_order(kept.draws))
        contents = {}
        for variable in layout.variables:
            dims = [_savable_name(dim) for dim in variable.dims]
            contents[_savable_name(variable.name)] = ((*_DRAW_DIMS, *dims), draws[variable.name])
            numbers |= dict(zip(dims, map(_savable_labels, variable.coords), strict=True))
        self._posteriors.append(xr.Dataset(contents, numbers))

    def groups(self) -> dict[str, xr.Dataset]:
        """Where cells differ in their variables or shapes, the draws are padded with NaN."""
        if not self._posteriors:
            return {}
        return {
            "posterior": xr.concat(self._posteriors, "cell", data_vars="all", join="outer"),
            "sample_stats": xr.concat(self._stats, "cell", join="outer", fill_value=False),
        }


def _in_order(by_fit: Array) -> Array:
    """From the axes (fit, chain, draw, ...) to (chain, draw, cell, fit, ...)."""
    return np.moveaxis(by_fit, 0, 2)[:, :, None]


def _savable_name(name: str) -> str:
    return f"{name}_" if name in _DRAW_DIMS else name


def _savable_labels(labels: Sequence[Hashable]) -> Array:
    """Distinct numbers or text, as NetCDF and the joining of cells need."""
    words = [str(label) for label in labels]
    if len(set(words)) < len(words):
        return np.arange(len(words))
    if all(isinstance(label, int | float | np.number) for label in labels):
        return np.array(labels)
    return np.array(words, dtype=object)
