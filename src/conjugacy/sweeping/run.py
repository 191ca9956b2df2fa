"""Carry out a plan: cut it into tasks, run them, and fold their results into a result tree.

Each task is a pure function that returns plain arrays, so it can be saved or run in any process.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import xarray as xr

from conjugacy.sampling.failures import causes, should_give_up
from conjugacy.sampling.fits import fast_generator
from conjugacy.storage.folder import digest
from conjugacy.storage.results import make_result
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.sweeping.estimators import SampledPosterior
from conjugacy.sweeping.moments import SimulatedFigure, moments_of
from conjugacy.sweeping.plan import Cell, Curve, Plan, Settings
from conjugacy.sweeping.protocols import FigureName, Replications, Series
from conjugacy.sweeping.records import Listing
from conjugacy.sweeping.result import FigureTable, ScalarTable
from conjugacy.sweeping.tally import (
    Tally,
    check_fits,
    estimates_of,
    keep_fits,
    listed_series,
    only_outcome_of,
    series_of,
    summaries_by_quantity,
    with_shrinkage,
)
from conjugacy.tasks import Job, Progress, Where, discard_stale_work, run_in_order, task_slices
from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import batch_slices

_LAYOUT = 4
"""Of a task's arrays. It is in every key, so that work saved in another layout is never read."""
_TRIAL_REPLICATIONS = 64


class _Stream(IntEnum):
    DATA = 0
    SAMPLER = 1
    PRIOR = 2


@dataclass(frozen=True)
class ExactTask:
    """The figures that need no simulation. `exact_values` reads its result."""

    cell: Cell
    prob: float
    work = 1

    @property
    def key(self) -> str:
        return digest("exact", _LAYOUT, self.cell.key, _fingerprints(self.cell), self.prob)

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.cell.user_code if self.cell.inference.has_exact_figures else ()

    def __call__(self) -> Arrays:
        return _as_arrays(self.cell.inference.exact_figures(self.cell.process, self.prob))


@dataclass(frozen=True)
class CurveTask:
    """Exact risk along a curve's true values. `exact_values` reads its result."""

    curve: Curve
    prob: float
    work = 1

    @property
    def key(self) -> str:
        cell, thetas = self.curve
        return digest("curve", _LAYOUT, cell.key, _fingerprints(cell), thetas, self.prob)

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.curve.cell.user_code

    def __call__(self) -> Arrays:
        cell, thetas = self.curve
        return _as_arrays(cell.inference.exact_curves(cell.process, np.array(thetas), self.prob))


@dataclass(frozen=True)
class ReplicationsTask:
    """Simulate replications `start` to `stop`, fit them, and reduce them to a `Tally`.

    Its arrays also hold a `Listing`, if the cell's inference makes one.
    """

    cell: Cell
    settings: Settings
    start: int
    stop: int

    @property
    def key(self) -> str:
        cell = self.cell
        stream = self.settings.stream_key
        figures = (cell.key, cell.details, _fingerprints(cell), stream, self.start, self.stop)
        return digest("replications", _LAYOUT, *figures, self._kept_fits)

    @property
    def _kept_fits(self) -> int:
        return min(self.cell.kept_fits, self.work) if self.start == 0 else 0

    @property
    def user_code(self) -> tuple[str, ...]:
        mcmc = self.settings.mcmc
        if mcmc and mcmc.sampler.function:
            return *self.cell.user_code, f"the sampler {mcmc.sampler.name}"
        return self.cell.user_code

    @property
    def work(self) -> int:
        return self.stop - self.start

    def __call__(self) -> Arrays:
        cell = self.cell
        inference = cell.inference
        prob = self.settings.prob
        replications = self._simulate()
        data = replications.data
        exact = inference.exact_posteriors(data, prob)
        estimates = estimates_of(cell.estimators, "simulated", data, exact)

        fits = checks = kept = None
        if mcmc := self.settings.mcmc:
            problem = inference.problem(data)
            rng = self._generator(_Stream.SAMPLER, self.start)
            fits = inference.fit(problem, mcmc, rng, self._kept_fits, prob)
            sampled = {
                name: SampledPosterior(summary)
                for name, summary in summaries_by_quantity(inference, fits).items()
            }
            bayesian = [estimator for estimator in cell.estimators if estimator.uses_posteriors]
            estimates |= estimates_of(bayesian, "mcmc", data, sampled)
            checks = check_fits(inference, fits, exact, prob, problem.unimodal)
            if self._kept_fits:
                kept = keep_fits(inference, fits, replications, prob)

        listing = inference.listing(estimates, replications, fits)
        series = listed_series(listing) if listing else series_of(estimates, replications)
        moments = {name: moments_of(values) for name, values in series.items()}
        arrays = Tally(moments, only_outcome_of(data), checks, kept).to_arrays()
        return arrays | (listing.to_arrays() if listing else {})

    def prior_variances(self) -> Mapping[str, SimulatedFigure]:
        return self.cell.process.prior_variances(self._generator(_Stream.PRIOR, 0))

    def unseen_series(self) -> dict[Series, Array]:
        """For a cell whose replications all gave the same data: the series at another outcome."""
        seen = self._simulate().take(slice(1))
        unseen = self.cell.process.unseen_outcome(seen)
        if unseen is None:
            return {}
        exact = self.cell.inference.exact_posteriors(unseen.data, self.settings.prob)
        return series_of(
            estimates_of(self.cell.estimators, "simulated", unseen.data, exact), unseen
        )

    def _simulate(self) -> Replications:
        return replications_of(self.cell, self.settings.seed, self.start, self.stop)

    def _generator(self, stream: _Stream, position: int) -> np.random.Generator:
        return _generator(self.cell.key, stream, position, self.settings.seed)


@dataclass(frozen=True)
class TrialTask:
    """A cell's first replications without MCMC.

    Nothing reads it but the spot check of saved work, which then need fit nothing again to see if
    the user's estimators and simulator have changed.
    """

    replications: ReplicationsTask
    work = 0

    @property
    def key(self) -> str:
        return digest("trial", self.replications.key)

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.replications.user_code

    def __call__(self) -> Arrays:
        return self.replications()


type SweepTask = ExactTask | ReplicationsTask | CurveTask | TrialTask


def replications_of(cell: Cell, seed: int, start: int, stop: int) -> Replications:
    """They are drawn in whole blocks, so that they do not depend on `start` and `stop`."""
    process = cell.process
    key = cell.data_key or cell.key
    first, offset = divmod(start, process.block)
    last = (stop - 1) // process.block
    blocks = [
        process.simulate(_generator(key, _Stream.DATA, block, seed), process.block)
        for block in range(first, last + 1)
    ]
    return Replications.joined(blocks).take(slice(offset, offset + stop - start))


def _generator(key: str, stream: _Stream, position: int, seed: int) -> np.random.Generator:
    return fast_generator(int(key, 16), stream.value, position, seed)


def run_sweep(
    plan: Plan,
    where: Where,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
    table_type: type[FigureTable] = ScalarTable,
) -> xr.DataTree:
    table = table_type(plan)

    def tasks() -> Iterator[SweepTask]:
        if saved:  # the spot check takes the first task that each earlier run saved
            yield from _trials(plan)
        yield from tasks_of(plan)

    if saved:
        discard_stale_work(tasks(), saved, where)
    samplers = [mcmc.sampler for cell in plan.cells if (mcmc := plan.settings_for(cell).mcmc)]
    job = Job(tasks, samplers, frozenset(cell.structure for cell in plan.cells))
    with closing(run_in_order(job, where, saved, progress)) as results:
        _fill(table, plan, results)
    arguments = {**plan.arguments, **plan.settings.describe(), **table.remarks()}
    return make_result("sweep", table.groups(), arguments, plan.identity)


def tasks_of(plan: Plan) -> Iterator[SweepTask]:
    """Cell by cell, the exact figures and then the replications in order. The curves come last."""
    for cell in plan.cells:
        settings = plan.settings_for(cell)
        batch = min(cell.batch, settings.mcmc.sampler.entry.batch) if settings.mcmc else cell.batch
        yield ExactTask(cell, settings.prob)
        slices = task_slices if cell.joins_remainder else batch_slices
        for some in slices(settings.replications, batch):
            yield ReplicationsTask(cell, settings, some.start, some.stop)
    for curve in plan.curves:
        yield CurveTask(curve, plan.settings.prob)


def _trials(plan: Plan) -> Iterator[TrialTask]:
    """For the cells that share their data, unless a fit itself runs the user's code."""
    settings = plan.settings
    if settings.mcmc is None or settings.mcmc.sampler.function:
        return
    without_mcmc = replace(settings, mcmc=None)
    count = min(settings.replications, _TRIAL_REPLICATIONS)
    for cell in plan.cells:
        if cell.data_key and cell.user_code and not cell.inference.user_code:
            yield TrialTask(ReplicationsTask(cell, without_mcmc, 0, min(count, cell.batch)))


def _fill(table: FigureTable, plan: Plan, results: Iterable[tuple[SweepTask, Arrays]]) -> None:
    """The results come in the order of `tasks_of`."""
    total: Tally | None = None
    for task, arrays in results:
        match task:
            case ExactTask():
                table.begin_cell(task.cell, exact_values(arrays))
                total = None
            case ReplicationsTask():
                if listing := Listing.from_arrays(arrays):
                    table.add_listing(task.start, listing)
                tally = Tally.from_arrays(arrays)
                total = total.merge(tally) if total else tally
                _stop_if_hopeless(plan, task, total)
                if task.stop == plan.settings.replications:
                    unseen = task.unseen_series() if total.only_outcome else {}
                    figures = with_shrinkage(total.figures(unseen), task.prior_variances())
                    table.finish_cell(figures, total)
            case CurveTask():
                table.add_curve(task.curve, exact_values(arrays))


def _stop_if_hopeless(plan: Plan, task: ReplicationsTask, total: Tally) -> None:
    """Only in the first cell, so that no good figures are lost, and only if work is left."""
    mcmc, checks = task.settings.mcmc, total.checks
    is_last = len(plan.cells) == 1 and task.stop == plan.settings.replications
    if mcmc is None or checks is None or is_last or task.cell.key != plan.cells[0].key:
        return
    if should_give_up(mcmc.sampler, task.stop, checks.blamed):
        raise ValueError(
            f"the sweep was stopped, since none of the first {task.stop:,} fits of its first cell "
            f"converged. {' '.join(causes(checks.blamed))}"
        )


def exact_values(arrays: Arrays) -> dict[FigureName, Array]:
    names = [FigureName(*name) for name in arrays["names"].tolist()]
    return dict(zip(names, arrays["values"], strict=True))


def _as_arrays(figures: Mapping[FigureName, float | Array]) -> Arrays:
    return {"names": np.array(list(figures)), "values": np.array(list(figures.values()))}


def _fingerprints(cell: Cell) -> list[str]:
    return [estimator.fingerprint for estimator in cell.estimators]
