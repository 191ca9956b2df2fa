"""Carry out a plan, and lay its figures out as a result tree."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import xarray as xr

from conjugacy.storage.results import METHODS, make_result
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.sweeping import collect
from conjugacy.sweeping.execution import available_cores, run_in_order, saved_key
from conjugacy.sweeping.plan import KEPT_FITS, Cell, Plan
from conjugacy.sweeping.spot_check import discard_stale_work
from conjugacy.sweeping.tasks import (
    BLOCK,
    CURVE_MEASURES,
    DENSITY_POINTS,
    CurveTask,
    ExactTask,
    ReplicationsTask,
)
from conjugacy_models.model import ESTIMATORS

type AnyTask = ExactTask | ReplicationsTask | CurveTask
type Progress = Callable[[int, int], None]
"""Called with the work done in this run, and the work that it had to do."""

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
_KEPT_FIELDS = ("statistic", "true_theta", "rhat", "ess", "attempts")
_MOST_CURVES = 1000
_MOST_THREADS = 8  # the Python between compiled calls holds the GIL


def _curve_thetas(cells: list[Cell]) -> tuple[float, ...]:
    """Points along θ that reach a little beyond the grid's own."""
    model = cells[0].model
    thetas = [cell.theta for cell in cells if cell.theta is not None]
    thetas.append(float(model.prior.median()))
    low, high = min(thetas), max(thetas)
    margin = (high - low) / 2 or float(model.prior.width())
    domain = model.likelihood.domain
    return tuple(
        np.linspace(max(low - margin, domain.lower), min(high + margin, domain.upper), 41).tolist()
    )


def _tasks(plan: Plan) -> Iterator[AnyTask]:
    settings = plan.settings
    size = settings.mcmc.sampler.entry.batch if settings.mcmc else BLOCK
    for cell in plan.cells:
        yield ExactTask(cell, settings.prob)
        for start in range(0, settings.replications, size):
            yield ReplicationsTask(cell, settings, start, min(start + size, settings.replications))
    drawn = [cell for cell in plan.cells if cell.truth]
    if len(drawn) <= _MOST_CURVES:
        families = {cell.model.family for cell in drawn}
        thetas = {
            f: _curve_thetas([c for c in plan.cells if c.model.family == f]) for f in families
        }
        yield from (CurveTask(cell, thetas[cell.model.family]) for cell in drawn)


def run_sweep(
    plan: Plan,
    executor: Executor | None = None,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
) -> xr.DataTree:
    settings, table = plan.settings, _Table(plan)
    if saved:
        discard_stale_work(_tasks(plan), saved, executor)
    done = 0
    to_do = (
        sum(t.fits or 1 for t in _tasks(plan) if not (saved and saved_key(t) in saved))
        if progress
        else 0
    )

    def on_done(task: AnyTask) -> None:
        nonlocal done
        done += task.fits or 1
        if progress:
            progress(done, to_do)

    with ExitStack() as stack:
        if executor is None and settings.mcmc and settings.mcmc.sampler.entry.threads:
            executor = stack.enter_context(
                ThreadPoolExecutor(min(available_cores(), _MOST_THREADS))
            )
        for task, result in stack.enter_context(
            closing(run_in_order(_tasks(plan), executor, saved, on_done))
        ):
            table.add(task, result)
    return make_result("sweep", table.groups(), plan.arguments, plan.identity)


class _Table:
    """Takes results in the order of `_tasks`, and holds no more than the final figures."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.row, count = plan, -1, len(plan.cells)
        self.value, self.mcse = np.full(
            (2, count, len(ESTIMATORS), len(METHODS), len(MEASURES)), np.nan
        )
        self.has_mcmc = np.zeros((len(ESTIMATORS), len(MEASURES)), dtype=bool)
        self.total: Arrays = {}
        self.diagnostics: list[dict[str, float]] = []
        self.curves: list[tuple[Any, Any]] = []
        if mcmc := plan.settings.mcmc:
            kept = min(KEPT_FITS, plan.settings.replications)
            self.draws = np.empty((mcmc.chains, mcmc.draws, count, kept))
            self.diverging = np.empty(self.draws.shape, dtype=bool)
            self.kept = np.empty((len(_KEPT_FIELDS), count, kept))
            self.density = np.empty((2, count, DENSITY_POINTS))

    def _at(self, estimator: str, method: str, measure: str) -> tuple[int, ...]:
        return self.row, ESTIMATORS.index(estimator), METHODS.index(method), MEASURES.index(measure)

    def add(self, task: AnyTask, result: Arrays) -> None:
        match task:
            case ExactTask(cell=cell):
                self.row += 1
                for name, value in zip(result["names"], result["values"], strict=True):
                    estimator, measure = name.split("/")
                    self.value[self._at(estimator, "exact", measure)] = value
                shrinkage = cell.strength / (cell.strength + cell.n)
                self.value[self._at("posterior_mean", "exact", "shrinkage")] = shrinkage
            case ReplicationsTask():
                self.total = collect.combine(self.total, result) if task.start else result
                if task.stop == task.settings.replications:
                    self._finish_cell(task)
            case CurveTask():
                self.curves.append((task.thetas, result["values"]))

    def _finish_cell(self, task: ReplicationsTask) -> None:
        total, row = self.total, self.row
        for where, estimate in collect.figures(task.cell, total, task.settings.prob).items():
            self.value[self._at(*where)], self.mcse[self._at(*where)] = estimate
            self.has_mcmc[self._at(*where)[1::2]] |= where[1] == "mcmc"
        if task.settings.mcmc:
            self.diagnostics.append(collect.diagnostics(total, task.stop))
            self.draws[:, :, row] = np.moveaxis(total["draws"], 0, -1)
            self.diverging[:, :, row] = np.moveaxis(total["diverging"], 0, -1)
            self.kept[:, row], self.density[:, row] = total["kept"], total["density"]

    def groups(self) -> dict[str, xr.Dataset]:
        cells = _describe(self.plan.cells, "cell")
        dims: tuple[str, ...] = ("cell", "estimator", "measure")
        labels = {"estimator": list(ESTIMATORS), "measure": list(MEASURES)}
        # A variable for each method: xarray's `sel` keeps the word "method" for itself.
        figures = {method: (dims, self.value[:, :, i]) for i, method in enumerate(METHODS)}
        figures |= {f"{METHODS[i]}_mcse": (dims, self.mcse[:, :, i]) for i in (1, 2)}
        figures["has_mcmc"] = dims[1:], self.has_mcmc
        groups = {"summary": xr.Dataset(figures, coords={**cells, **labels})}
        if self.curves:
            thetas, values = map(np.array, zip(*self.curves, strict=True))
            curves = _describe([cell for cell in self.plan.cells if cell.truth], "curve")
            curves |= {
                "theta": (("curve", "point"), thetas),
                "estimator": list(ESTIMATORS),
                "measure": list(CURVE_MEASURES),
            }
            del curves["protocol"]
            groups["curves"] = xr.Dataset(
                {"value": (("curve", "estimator", "measure", "point"), values)}, curves
            )
        if self.diagnostics:
            columns = {
                name: ("cell", [row[name] for row in self.diagnostics])
                for name in self.diagnostics[0]
            }
            dims = ("chain", "draw", "cell", "fit")
            numbers = {
                name: np.arange(size) for name, size in zip(dims, self.draws.shape, strict=True)
            }
            kept: dict[str, Any] = {
                name: (dims[2:], values)
                for name, values in zip(_KEPT_FIELDS, self.kept, strict=True)
            }
            kept |= {
                "x": (("cell", "point"), self.density[0]),
                "density": (("cell", "point"), self.density[1]),
            }
            groups |= {
                "diagnostics": xr.Dataset(columns, cells),
                "posterior": xr.Dataset({"theta": (dims, self.draws)}, numbers),
                "sample_stats": xr.Dataset({"diverging": (dims, self.diverging)}, numbers),
                "kept_fits": xr.Dataset(kept, cells),
            }
        return groups


def _describe(cells: list[Cell], dim: str) -> dict[str, Any]:
    columns = {
        "model": np.array([cell.model.family for cell in cells], dtype=object),
        "prior": np.array([cell.prior for cell in cells], dtype=object),
        "prior_mean": [cell.prior_mean for cell in cells],
        "n": [cell.n for cell in cells],
        "strength": [cell.strength for cell in cells],
        "protocol": np.array(["prior" if cell.truth else "fixed" for cell in cells], dtype=object),
        "theta": [np.nan if cell.theta is None else cell.theta for cell in cells],
    }
    return {dim: np.arange(len(cells)), **{name: (dim, values) for name, values in columns.items()}}
