"""The first part of the warm-up, which brings chains from random starts to their posteriors."""

from typing import NamedTuple

import numpy as np

from conjugacy.sampling.hmc.chains import Chains, Runner, Window
from conjugacy.sampling.hmc.effort import FEWEST_STEPS
from conjugacy.sampling.hmc.kernel import Steps
from conjugacy.sampling.hmc.metric import QUARTER_TURN, rewhiten
from conjugacy.sampling.hmc.recentring import measured_information, recentred
from conjugacy.sampling.problem import Problem, Run
from conjugacy_models.checks import Array

# Where each window ends, as a share of the warm-up. They are short, so that the metric keeps up.
_CAUTIOUS_END = 0.03
_DIAGONAL_ENDS = (0.06, 0.09, 0.12, 0.17)
APPROACH_END = 0.25
_EXTRA_WINDOW = 0.03
_MOST_EXTRA_WINDOWS = 30

_MOST_DENSE = 100  # unknowns; beyond this the metric is diagonal
_START_SPREADS = (0.2, 4, 0.02, 10, 2, 30, 0.001) * 5


def approach(runner: Runner, problem: Problem, run: Run) -> Chains:
    dim = runner.kernel.density.size
    chains = _starting_points(runner, problem, run)
    done = 0
    if dim > 1:
        done = max(1, round(_CAUTIOUS_END * run.tune))
        chains = _cautious_window(runner, chains, done).chains

    heights = []
    for share in _DIAGONAL_ENDS:
        length = max(1, round(share * run.tune) - done)
        window = _window(runner, chains, run, length)
        chains = _rescaled(runner, window)
        heights.append(_standing(window).middle_height)
        done += length

    # With many observations the climb is long, and a rerun would cost far more than finishing it.
    for _ in range(_MOST_EXTRA_WINDOWS if dim > 1 else 0):
        if not np.any(heights[-1] > heights[-2] + _far(dim)):
            break
        window = _window(runner, chains, run, max(1, round(_EXTRA_WINDOW * run.tune)))
        chains = _rescaled(runner, window)
        heights.append(_standing(window).middle_height)

    length = max(1, round(APPROACH_END * run.tune) - done)
    return rewhiten(_window(runner, chains, run, length), dense=True)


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
    chains = rewhiten(window, dense=False)
    if offsets := runner.kernel.offsets:
        return recentred(offsets, chains, measured_information(offsets, window))
    return chains


def _far(dim: int) -> int:
    """A gap in log density that chance does not open between two draws from a posterior."""
    return 10 + dim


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


def _starting_points(runner: Runner, problem: Problem, run: Run) -> Chains:
    density = runner.kernel.density
    ones = np.ones(problem.fits)
    if 1 < density.size <= _MOST_DENSE:
        scale = np.tile(np.eye(density.size), (problem.fits, 1, 1))
    else:
        scale = np.ones((problem.fits, density.size))
    shape = (problem.fits, density.size, run.chains)
    chains = Chains(
        terms=[np.asarray(term) for term in runner.kernel.prepare(dict(problem.inputs), ones)],
        centre=np.tile(density.origin, (problem.fits, 1)),
        scale=scale,
        positions=runner.rng.uniform(-2, 2, shape),
        step_size=0.3 * ones,
        duration=QUARTER_TURN * ones,
    )
    # A chain cannot leave a point of no density, so those look again, both nearer and farther.
    for spread in _START_SPREADS:
        impossible = ~np.isfinite(runner.log_density(chains))
        if not impossible.any():
            break
        others = runner.rng.uniform(-spread, spread, shape)
        chains = chains._replace(positions=np.where(impossible[:, None], others, chains.positions))
    return chains


def _without_stragglers(window: Window) -> Window:
    """A chain far behind the others on the way in goes on from the middle one's position.

    It would otherwise spoil the metric and the step size that they share.
    """
    positions = window.chains.positions
    fits, dim, _ = positions.shape
    standing = _standing(window)
    behind = standing.heights < standing.middle_height[:, None] - _far(dim)
    replacement = positions[np.arange(fits), :, standing.middle_chain, None]
    positions = np.where(behind[:, None], replacement, positions)
    return window._replace(chains=window.chains._replace(positions=positions))
