"""Warm up each fit, settle its modes, and draw in batches of fits that need about as many steps."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import jax
import numpy as np

from conjugacy.sampling import pace
from conjugacy.sampling.hmc.chains import (
    FEWEST_STEPS,
    Chains,
    Runner,
    effort_of,
    most_copies,
    size_to_turn,
    steps_needed,
)
from conjugacy.sampling.hmc.kernel import Steps, folded_kernel, hmc_kernel
from conjugacy.sampling.hmc.modes import (
    Modes,
    find_modes,
    head_start,
    in_folds,
    in_heaviest,
    room_for,
    values_at,
)
from conjugacy.sampling.hmc.prior_points import prior_points
from conjugacy.sampling.hmc.warm_up import FROM_AFAR, FROM_NEARBY, random_start, tuned, warm_up
from conjugacy.sampling.jax_density import JaxDensity
from conjugacy.sampling.problem import Draws, Problem, Run, fits_at_once
from conjugacy.sampling.runtime import set_up_jax
from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import batch_slices, items_at_once

_SMALL_MODEL = 64  # values in its largest array
_LARGE_MODEL = 2000
_MOST_VALUES_A_STEP = 2**22
_NARROW = 4  # fits, whose chains fill a vector register
_MOST_SEARCHES = 2
_NOTABLE_WEIGHT = 0.01
_NEGLECT = 20  # a mode's rough weight is not out by this factor
_SAME_VALUE = 0.3  # in sd


class _Batch(NamedTuple):
    own: Array
    padded: Array


class _Group(NamedTuple):
    """Fits that one kernel can run together."""

    rows: Array
    chains: Chains
    folds: int = 0
    """How many modes each fit's terms have room for, if they are folded."""
    kept: int = 0
    """How many draws each fit keeps from its last attempt."""

    def take(self, index: Array) -> "_Group":
        return self._replace(rows=self.rows[index], chains=self.chains.take(index))


class _Peaks(NamedTuple):
    """Of a fit with several modes."""

    values: Array  # (mode, value)
    weights: Array | None
    """Roughly, if the modes are folded."""


class _End(NamedTuple):
    """Where one fit's attempt ended."""

    batch: _Group
    place: int
    peaks: _Peaks | None
    usual_width: int
    first_tune: int


def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
    set_up_jax()
    attempt = _Attempt(problem, run, rng)
    groups = attempt.resumed() if run.earlier else attempt.warmed_up()
    return attempt.draws(groups)


def _joined(parts: Sequence[Chains]) -> Chains:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


class _Attempt:
    def __init__(self, problem: Problem, run: Run, rng: np.random.Generator) -> None:
        self.problem = problem
        self.run = run
        self.rng = rng
        self.density = hmc_kernel(problem).density
        self.ends = [cast(_End, earlier.end) for earlier in run.earlier]
        self.peaks = {row: end.peaks for row, end in enumerate(self.ends) if end.peaks}
        self.width = self.ends[0].usual_width if self.ends else _width(problem, self.density, run)
        # A longer attempt has longer trajectories, so its tuning need not have more of them.
        self.tune = self.ends[0].first_tune if self.ends else run.tune

    def _runner(self, folds: int = 0) -> Runner:
        kernel = folded_kernel(self.problem) if folds else hmc_kernel(self.problem)
        # Single precision gains nothing for one unknown, or for one fit.
        precise = self.density.size == 1 or self.width == 1 or self.density.factorises
        unimodal = self.problem.unimodal and not folds
        return Runner(kernel, self.rng, unimodal=unimodal, precise=precise)

    def _batches(self, order: Array, copies: int = 1) -> Iterator[_Batch]:
        """Batches come in two widths, because each is compiled anew.

        A narrow one is half as quick for each fit, so it is only for those that cannot fill more,
        even with so many copies of each.
        """
        is_few = order.size * copies <= _NARROW and self.problem.policy.narrows_batches
        width = min(self.width, _NARROW) if is_few and self.density.size > 1 else self.width
        for some in batch_slices(order.size, width):
            yield _Batch(order[some], np.resize(order[some], width))

    def _adapted(self, group: _Group, adapt: Callable[..., Chains]) -> _Group:
        runner = self._runner(group.folds)
        run = self.run._replace(tune=self.tune)
        schedule = FROM_NEARBY if self.problem.policy.searches_for_modes else FROM_AFAR
        parts = [
            adapt(runner, group.chains.take(batch.padded), run, schedule).take(
                slice(batch.own.size)
            )
            for batch in self._batches(np.arange(group.rows.size))
        ]
        return group._replace(chains=_joined(parts))

    def warmed_up(self) -> list[_Group]:
        problem = self.problem
        runner = self._runner()
        searches = problem.policy.searches_for_modes
        starts = []
        begun = []
        for batch in self._batches(np.arange(problem.fits)):
            chains = random_start(runner, problem.take(batch.padded), self.run)
            pace.time_gradient(partial(runner.log_density, chains), batch.padded.size, self.run)
            if searches:
                chains, ends = head_start(runner, chains, prior_points(problem))
                begun.append(ends)
            starts.append(chains.take(slice(batch.own.size)))
        group = self._adapted(_Group(np.arange(problem.fits), _joined(starts)), warm_up)
        return self._by_modes(group, np.concatenate(begun), _MOST_SEARCHES) if searches else [group]

    def _by_modes(self, group: _Group, begun: Array, searches: int) -> list[_Group]:
        """A fit stays as it is, has its modes folded, or starts again in its heaviest."""
        prior = prior_points(self.problem)
        found: list[Modes] = []
        for batch in self._batches(np.arange(group.rows.size)):
            chains = group.chains.take(batch.padded)
            own_ends = begun[group.rows[batch.padded]]
            found += find_modes(self._runner(), chains, prior, own_ends)[: batch.own.size]
        counts = np.array([len(modes.weighty) for modes in found])
        can_fold = np.array([modes.can_be_folded for modes in found])
        for place in np.flatnonzero(counts > 1):
            values = values_at(self.density, group.chains.take(np.array([place])), found[place])
            weights = found[place].weights if can_fold[place] else None
            self.peaks[group.rows[place]] = _Peaks(values, weights)

        def restarted(places: Array, start: Callable[..., Chains]) -> _Group:
            some = group.take(places)
            return some._replace(chains=start(some.chains, [found[p] for p in places], self.rng))

        groups = [group.take(np.flatnonzero(counts == 0))]
        if (places := np.flatnonzero(can_fold)).size:
            room = room_for([found[place] for place in places])
            several = restarted(places, in_folds)._replace(folds=room)
            groups.append(self._adapted(several, tuned))
        if (places := np.flatnonzero((counts > 1) & ~can_fold)).size:
            groups.append(self._adapted(restarted(places, in_heaviest), warm_up))
        if (places := np.flatnonzero(counts == 1)).size:
            # The chains were astray, so the search had poor coordinates.
            moved = self._adapted(restarted(places, in_heaviest), warm_up)
            groups += self._by_modes(moved, begun, searches - 1) if searches > 1 else [moved]
        return groups

    def resumed(self) -> list[_Group]:
        """The chains go on from where they were, with their steps tuned again."""
        alike = defaultdict(list)
        for row, (end, earlier) in enumerate(zip(self.ends, self.run.earlier, strict=True)):
            alike[end.batch.folds, earlier.values.shape[1] * earlier.is_sound].append(row)
        groups = []
        for (folds, kept), rows in alike.items():
            ends = [self.ends[row] for row in rows]
            chains = _joined([end.batch.chains.take(np.array([end.place])) for end in ends])
            groups.append(self._adapted(_Group(np.array(rows), chains, folds, kept), tuned))
        return groups

    def draws(self, groups: list[_Group]) -> Draws:
        fits, run = self.problem.fits, self.run
        outputs = self.density.outputs
        # Each value's draws lie together in memory, as the diagnostics want them.
        spare = any(group.folds for group in groups)  # for the number of each draw's mode
        values = np.moveaxis(np.empty((fits, outputs + spare, run.chains, run.draws)), 1, -1)
        diverging = np.empty((fits, run.chains, run.draws), dtype=bool)
        ends = {}
        for group in groups:
            kept = group.kept
            for row in group.rows if kept else ():
                values[row, :, :kept, :outputs] = run.earlier[row].values
                diverging[row, :, :kept] = run.earlier[row].diverging
            into = Draws(values[:, :, kept:, : outputs + bool(group.folds)], diverging[:, :, kept:])
            for batch in self._drawn(group, into):
                for place, row in enumerate(batch.rows):
                    ends[row] = _End(batch, place, self.peaks.get(row), self.width, self.tune)

        in_doubt = np.zeros((fits, outputs), dtype=bool)
        for row, peaks in self.peaks.items():
            in_doubt[row] = _in_doubt(peaks, values[row, :, ends[row].batch.kept :])
        return Draws(
            values[..., :outputs],
            diverging,
            ends=[ends[row] for row in range(fits)] if self.problem.policy.goes_on else (),
            several_modes=np.isin(np.arange(fits), list(self.peaks)),
            in_doubt=in_doubt,
        )

    def _drawn(self, group: _Group, into: Draws) -> Iterator[_Group]:
        """Each batch, once it has drawn."""
        runner = self._runner(group.folds)
        easiest_first = np.argsort(steps_needed(group.chains), kind="stable")
        for batch in self._batches(easiest_first, most_copies(into.values.shape[2])):
            chains = group.chains.take(batch.padded)
            rows = group.rows[batch.own]
            steps = _steps(chains, self.run)
            # Far from Normal some unknown mixes slowly, and two iterations a draw save reruns.
            is_slow = self.density.size > 1 and steps.leapfrogs > FEWEST_STEPS
            every = 2 if is_slow and not self.run.attempt else 1
            yield group._replace(rows=rows, chains=runner.draw(chains, steps, every, into, rows))


def _in_doubt(peaks: _Peaks, draws: Array) -> Array:
    """The values that differ between modes, unless the chains have weighed those."""
    outputs = peaks.values.shape[1]
    if peaks.weights is not None:
        visited = draws[..., outputs].ravel()
        shares = np.mean(visited == np.arange(peaks.weights.size)[:, None], axis=1)
        is_missed = (peaks.weights > _NOTABLE_WEIGHT) & (shares < peaks.weights / _NEGLECT)
        if not is_missed.any():
            return np.zeros(outputs, dtype=bool)
    # Peaks along a ridge need no weighing, if every chain travels the length of it.
    lowest, highest = draws[..., :outputs].min(axis=1), draws[..., :outputs].max(axis=1)
    if np.all((lowest <= peaks.values.min(axis=0)) & (peaks.values.max(axis=0) <= highest)):
        return np.zeros(outputs, dtype=bool)
    spread = draws[..., :outputs].std(axis=(0, 1))
    return ~(np.ptp(peaks.values, axis=0) <= _SAME_VALUE * spread + 1e-9 * np.abs(peaks.values[0]))


def _steps(chains: Chains, run: Run) -> Steps:
    """The count suits three fits in four. The easier ones take smaller steps."""
    effort = effort_of(run.attempt)
    needed = effort.duration * np.quantile(steps_needed(chains), 0.75)
    if chains.positions.shape[1] == 1 and not run.attempt:
        needed *= 1.5  # a step then costs little beside its draw, and smaller ones save reruns
    count = int(np.clip(np.round(needed), FEWEST_STEPS, effort.most_steps))
    size = np.minimum(chains.step_size, size_to_turn(effort.duration * chains.duration / count))
    return Steps(size, count, effort.jitter, near_normal=True)


def batch_width(problem: Problem, run: Run) -> int:
    return _width(problem, hmc_kernel(problem).density, run)


def _width(problem: Problem, density: JaxDensity, run: Run) -> int:
    """Fits a batch. It is the same for all the tasks of a job, which have a batch or more each."""
    if problem.fits == 1 and not (run.attempt and problem.inputs):
        return 1
    if density.size == 1 and density.largest_array <= _SMALL_MODEL:
        if problem.policy.narrows_batches and not run.attempt and 16 < problem.fits <= 128:
            return 64  # so that 1,000 fits can make 16 tasks
        return 16 if run.attempt or problem.fits <= 64 else 256
    if density.largest_array > _LARGE_MODEL and (problem.fits <= _NARROW or density.factorises):
        efficient = _NARROW  # a large matrix is factorised alone, so a wide batch gains nothing
    elif density.largest_array <= _SMALL_MODEL and not run.attempt and problem.fits > 16:
        efficient = 32
    else:
        efficient = 16
    affordable = items_at_once(run.chains * density.largest_array, _MOST_VALUES_A_STEP)
    return min(efficient, affordable, fits_at_once(density.outputs, run))
