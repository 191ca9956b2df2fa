"""The pieces of work in a sweep. Each is a pure function that returns plain arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from conjugacy.sampling.convergence import fast_generator
from conjugacy.storage.folder import digest
from conjugacy.storage.work import Arrays
from conjugacy.sweeping.estimators import SampledPosterior
from conjugacy.sweeping.fit_checks import check_fits, keep_fits, summaries_by_quantity
from conjugacy.sweeping.listing import Listing
from conjugacy.sweeping.moments import SimulatedFigure, moments_of
from conjugacy.sweeping.plan import Cell, Curve, Plan, Settings
from conjugacy.sweeping.protocols import FigureName, Replications, Series
from conjugacy.sweeping.series import mcmc_series, simulated_series
from conjugacy.sweeping.tally import Tally, only_outcome_of
from conjugacy_models.checks import Array

_LAYOUT = 2
"""Of a task's arrays. It is in every key, so that work saved in another layout is never read."""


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
    """Simulate replications `start` to `stop`, fit them, and reduce them to a `Tally`."""

    cell: Cell
    settings: Settings
    start: int
    stop: int

    @property
    def key(self) -> str:
        cell = self.cell
        stream = self.settings.stream_key
        figures = (cell.key, cell.details, _fingerprints(cell), stream, self.start, self.stop)
        return digest("replications", _LAYOUT, *figures, self._kept_fits, cell.listed)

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
        inference = self.cell.inference
        prob = self.settings.prob
        replications = self._simulate()
        exact = inference.exact_posteriors(replications.data, prob)
        series = simulated_series(self.cell, replications, exact)

        fits = checks = kept = listing = None
        if mcmc := self.settings.mcmc:
            problem = inference.problem(replications.data)
            rng = self._generator(_Stream.SAMPLER, self.start)
            fits = inference.fit(problem, mcmc, rng, self._kept_fits, prob)
            sampled = {
                name: SampledPosterior(summary, inference.interval_includes_ends)
                for name, summary in summaries_by_quantity(inference, fits).items()
            }
            series |= mcmc_series(self.cell, replications, sampled, series)
            series |= inference.further_series(fits, series)
            checks = check_fits(inference, fits, exact, prob, problem.unimodal)
            if self._kept_fits:
                kept = keep_fits(inference, fits, replications, prob)
        if self.cell.listed:
            truth = [replications.truth[quantity].values for quantity in inference.quantities]
            listing = Listing.of(np.column_stack(truth), fits, self.start, self.cell.listed)

        moments = {name: moments_of(values) for name, values in series.items()}
        return Tally(moments, only_outcome_of(replications.data), checks, kept, listing).to_arrays()

    def prior_variances(self) -> Mapping[str, SimulatedFigure]:
        return self.cell.process.prior_variances(self._generator(_Stream.PRIOR, 0))

    def unseen_series(self) -> dict[Series, Array]:
        """For a cell whose replications all gave the same data: the series at another outcome."""
        seen = self._simulate().take(slice(1))
        unseen = self.cell.process.unseen_outcome(seen)
        if unseen is None:
            return {}
        exact = self.cell.inference.exact_posteriors(unseen.data, self.settings.prob)
        return simulated_series(self.cell, unseen, exact)

    def _simulate(self) -> Replications:
        process = self.cell.process
        first, offset = divmod(self.start, process.block)
        last = (self.stop - 1) // process.block
        blocks = [
            process.simulate(self._generator(_Stream.DATA, block), process.block)
            for block in range(first, last + 1)
        ]
        return Replications.joined(blocks).take(slice(offset, offset + self.work))

    def _generator(self, stream: _Stream, position: int) -> np.random.Generator:
        return fast_generator(int(self.cell.key, 16), stream.value, position, self.settings.seed)


type SweepTask = ExactTask | ReplicationsTask | CurveTask


def tasks_of(plan: Plan) -> Iterator[SweepTask]:
    """Cell by cell, the exact figures and then the replications in order. The curves come last."""
    settings = plan.settings
    for cell in plan.cells:
        batch = min(cell.batch, settings.mcmc.sampler.entry.batch) if settings.mcmc else cell.batch
        yield ExactTask(cell, settings.prob)
        for start in range(0, settings.replications, batch):
            stop = min(start + batch, settings.replications)
            yield ReplicationsTask(cell, settings, start, stop)
    for curve in plan.curves:
        yield CurveTask(curve, plan.settings.prob)


def exact_values(arrays: Arrays) -> dict[FigureName, Array]:
    names = [FigureName(*name) for name in arrays["names"].tolist()]
    return dict(zip(names, arrays["values"], strict=True))


def _as_arrays(figures: Mapping[FigureName, float | Array]) -> Arrays:
    return {"names": np.array(list(figures)), "values": np.array(list(figures.values()))}


def _fingerprints(cell: Cell) -> list[str]:
    return [estimator.fingerprint for estimator in cell.estimators]
