"""The warm-up: bring a batch of fits to their posteriors, whiten those, and tune the step sizes.

It runs in windows of a few iterations. In the first quarter, the approach, chains climb from
random starts, and each window rescales the unknowns and measures how far to centre any effects.
Two longer windows then remove correlations, and what is left tunes the step size alone.
"""

from typing import NamedTuple

import jax
import numpy as np

from conjugacy.sampling.hmc import metric
from conjugacy.sampling.hmc.centring import CentredTerms, Centring, Sighting, measured
from conjugacy.sampling.hmc.chains import (
    FEWEST_STEPS,
    POINTS,
    QUARTER_TURN,
    Chains,
    Runner,
    Window,
    at_rest,
    effort_of,
    far,
    size_to_turn,
    steps_needed,
)
from conjugacy.sampling.hmc.kernel import Steps
from conjugacy.sampling.hmc.metric import Metric
from conjugacy.sampling.problem import Problem, Run
from conjugacy_models.checks import Array


class Schedule(NamedTuple):
    """Where each window ends, as a share of the warm-up. Short ones let the metric keep up."""

    cautious: float
    diagonal: tuple[float, ...]
    approach: float
    measuring: tuple[float, ...]


FROM_AFAR = Schedule(0.03, (0.06, 0.09, 0.12, 0.17), 0.25, (0.45, 0.85))
FROM_NEARBY = Schedule(0.02, (0.05, 0.09), 0.15, (0.33, 0.85))
"""For chains that have climbed already."""

_EARLY_FINISH = 0.05  # the last window's length, where little is left to tune
_EXTRA_WINDOW = 0.03
_MOST_EXTRA_WINDOWS = 30

_MOST_TURNS = 4
_START_SPREADS = (0.2, 4, 0.02, 10, 2, 30, 0.001) * 5
_NUDGE = 0.5  # in sd, to measure the data's precision


def warm_up(runner: Runner, chains: Chains, run: Run, schedule: Schedule) -> Chains:
    return tuned(runner, _approach(runner, chains, run, schedule), run, schedule)


def tuned(runner: Runner, chains: Chains, run: Run, schedule: Schedule) -> Chains:
    """The part that follows the approach, for chains that have arrived."""
    effort = effort_of(run.attempt)
    done = round(schedule.approach * run.tune)

    def adapt(chains: Chains, length: int, kept: int) -> Window:
        needed = np.ceil(np.median(steps_needed(chains)))
        count = int(np.clip(needed, FEWEST_STEPS, effort.most_warm_up_steps))
        greatest = size_to_turn(1.5 * chains.duration / count)
        steps = Steps(
            greatest,
            count,
            effort.jitter,
            near_normal=True,
            adapt=True,
            target_accept=effort.target_accept,
        )
        return runner.adapt(chains, steps, length, kept)

    for share in schedule.measuring:
        length = round(share * run.tune) - done
        chains = _rewhiten(adapt(chains, length, kept=length), dense=True)
        done += length
        if not run.attempt and _nearly_normal(chains):
            return adapt(chains, round(_EARLY_FINISH * run.tune), kept=0).chains
    return adapt(chains, run.tune - done, kept=0).chains


def _nearly_normal(chains: Chains) -> bool:
    """Whether the fewest steps already serve nine fits in ten, so that little is left to tune."""
    return bool(np.quantile(steps_needed(chains), 0.9) <= FEWEST_STEPS + 0.25)


# The approach


def _approach(runner: Runner, chains: Chains, run: Run, schedule: Schedule) -> Chains:
    dim = runner.kernel.density.size
    done = 0
    if dim > 1:
        done = max(1, round(schedule.cautious * run.tune))
        chains = _cautious_window(runner, chains, done).chains
        chains = _recentred(runner, chains, chains.metric.unwhiten(chains.positions))

    heights = []
    for share in schedule.diagonal:
        length = max(1, round(share * run.tune) - done)
        window = _window(runner, chains, run, length)
        chains = _rescaled(runner, window)
        heights.append(_standing(window).middle_height)
        done += length

    # With many observations the climb is long, and a rerun would cost far more than finishing it.
    for _ in range(_MOST_EXTRA_WINDOWS if dim > 1 else 0):
        if not np.any(heights[-1] > heights[-2] + far(dim)):
            break
        window = _window(runner, chains, run, max(1, round(_EXTRA_WINDOW * run.tune)))
        chains = _rescaled(runner, window)
        heights.append(_standing(window).middle_height)

    length = max(1, round(schedule.approach * run.tune) - done)
    return _rewhiten(_window(runner, chains, run, length), dense=True)


def random_start(runner: Runner, problem: Problem, run: Run) -> Chains:
    density = runner.kernel.density
    terms = runner.kernel.prepare(dict(problem.inputs), np.ones(problem.fits))
    origin = density.origin.copy()
    for effect in runner.kernel.centring.effects if runner.kernel.centring else ():
        origin[effect.place] = 0
    centre = np.tile(origin, (problem.fits, 1))
    shape = (problem.fits, density.size, run.chains)
    chains = at_rest(
        jax.tree.map(np.asarray, terms),
        Metric.diagonal(centre, np.ones_like(centre)),
        runner.rng.uniform(-2, 2, shape),
    )
    # A chain cannot leave a point of no density, so those look again, both nearer and farther.
    for spread in _START_SPREADS:
        impossible = ~np.isfinite(runner.log_density(chains))
        if not impossible.any():
            break
        others = runner.rng.uniform(-spread, spread, shape)
        chains = chains._replace(positions=np.where(impossible[:, None], others, chains.positions))
    return chains


def _cautious_window(runner: Runner, chains: Chains, length: int) -> Window:
    """At a random start the force can be enormous, and throw a chain far out on the other side."""
    steps = Steps(
        np.ones_like(chains.step_size),
        FEWEST_STEPS,
        jitter=1.0,
        near_normal=False,
        adapt=True,
        target_accept=0.6,
        greatest_force=2.0,
    )
    return runner.adapt(chains, steps, length, kept=0)


def _window(runner: Runner, chains: Chains, run: Run, length: int) -> Window:
    """The scale may be far off at first, so these are plain leapfrog steps of any size."""
    any_size = np.full_like(chains.step_size, 1e100)
    count = FEWEST_STEPS * (1 + run.attempt)
    steps = Steps(any_size, count, jitter=1.0, near_normal=False, adapt=True, target_accept=0.8)
    window = runner.adapt(chains, steps, length, kept=length - length // 2)
    return _without_stragglers(window) if runner.kernel.density.size > 1 else window


def _rescaled(runner: Runner, window: Window) -> Chains:
    visited = window.chains.metric.unwhiten(window.positions[..., -POINTS:])
    return _recentred(runner, _rewhiten(window, dense=False), visited)


class _Standing(NamedTuple):
    """How high each fit's chains have climbed by the end of a window."""

    heights: Array  # (fit, chain)
    middle_chain: Array
    middle_height: Array


def _standing(window: Window) -> _Standing:
    heights = np.nan_to_num(window.log_density, nan=-np.inf)
    fits, chains = heights.shape
    middle = np.argsort(heights, axis=1)[:, chains // 2]
    return _Standing(heights, middle, heights[np.arange(fits), middle])


def _without_stragglers(window: Window) -> Window:
    """A chain far behind the others on the way in goes on from the middle one's position.

    It would otherwise spoil the metric and the step size that they share.
    """
    positions = window.chains.positions
    fits, dim, _ = positions.shape
    standing = _standing(window)
    behind = standing.heights < standing.middle_height[:, None] - far(dim)
    replacement = positions[np.arange(fits), :, standing.middle_chain, None]
    positions = np.where(behind[:, None], replacement, positions)
    return window._replace(chains=window.chains._replace(positions=positions))


# New coordinates


def _rewhiten(window: Window, *, dense: bool) -> Chains:
    """The same chains in better coordinates. Only with `dense` are correlations removed."""
    chains = window.chains
    moving = np.s_[:, : chains.metric.centre.shape[1]]  # all but the choice of a folded mode
    seen, forces = window.positions[moving], window.forces[moving]
    found = metric.estimate(chains.metric, seen, forces, correlations=dense)
    positions = chains.positions.copy()
    positions[moving] = found.metric.whiten(chains.metric.unwhiten(positions[moving]))
    return Chains(
        chains.terms,
        found.metric,
        positions,
        step_size=np.clip(chains.step_size / found.shrunk_by, 1e-3, 1),
        # Where a posterior is not Normal, some unknown is wider than its scale and takes longer.
        duration=QUARTER_TURN * np.clip(found.reach, 1, _MOST_TURNS),
    )


def _recentred(runner: Runner, chains: Chains, visited: Array) -> Chains:
    """The same chains, with their effects centred as the data at these points call for."""
    centring = runner.kernel.centring
    if centring is None:
        return chains
    terms = _informed_terms(runner, centring, chains, visited)
    own = centring.to_model(chains.metric.unwhiten(chains.positions), chains.terms)
    positions = np.asarray(centring.from_model(own, terms))
    centre = chains.metric.centre.copy()
    sds = chains.metric.sds.copy()
    for effect in centring.effects:
        centre[:, effect.place] = positions[:, effect.place].mean(axis=2)
        sds[:, effect.place] = 1
    is_sound = np.isfinite(positions).all(axis=(1, 2))  # a chain may still be far out
    whitening = Metric.diagonal(np.nan_to_num(centre), sds)
    moved = chains._replace(terms=terms, metric=whitening, positions=whitening.whiten(positions))
    return jax.tree.map(lambda new, old: np.where(is_sound, new.T, old.T).T, moved, chains)


def _informed_terms(
    runner: Runner, centring: Centring, chains: Chains, visited: Array
) -> CentredTerms:
    """Each effect in turn is nudged both ways from each point, and the data's force noted."""
    score = runner.scorer(chains)
    whitening = chains.metric
    middles = visited[..., np.arange(POINTS) % visited.shape[2]]
    terms = CentredTerms(*chains.terms)

    def sighted(points: Array) -> list[Sighting]:
        forces = whitening.gradient(score(whitening.whiten(points)).forces)
        return centring.sightings((points, forces), terms)

    informed = []
    for index, effect in enumerate(centring.effects):
        places = effect.place
        sizes = _NUDGE * np.minimum(whitening.sds[:, places, None], 1)
        nudges = np.zeros_like(middles)
        nudges[:, places] = sizes * runner.rng.standard_normal(nudges[:, places].shape)
        information = measured(sighted(middles + nudges)[index], sighted(middles - nudges)[index])
        informed.append(terms.effects[index]._replace(information=information))
    return terms._replace(effects=informed)
