"""Bring a batch of fits to their posteriors, whiten those, and tune the step sizes."""

import numpy as np

from conjugacy.sampling.batched.chains import Chains, Runner, Window
from conjugacy.sampling.batched.effort import FEWEST_STEPS, effort_of, size_to_turn, steps_needed
from conjugacy.sampling.batched.kernel import Steps
from conjugacy.sampling.batched.metric import QUARTER_TURN, rewhiten
from conjugacy.sampling.batched.recentring import measured_information, recentred
from conjugacy.sampling.problem import Problem, Run

# Where each window ends, as a share of the warm-up. Short windows follow the chains on their way
# in, long ones measure the posterior, and what is left tunes the step size alone.
_CAUTIOUS_END = 0.03
_APPROACH_ENDS = (0.06, 0.09, 0.12, 0.17, 0.25)
_MEASURING_ENDS = (0.45, 0.85)
_EARLY_FINISH = 0.05

_MOST_DENSE = 100  # unknowns; beyond this the metric is diagonal
_START_SPREADS = (0.2, 4, 0.02, 10, 2, 30, 0.001) * 5


def warm_up(runner: Runner, problem: Problem, run: Run) -> Chains:
    effort = effort_of(run.attempt)
    offsets = runner.kernel.offsets
    chains = _starting_points(runner, problem, run)
    done = 0
    if runner.kernel.density.size > 1:
        # At a random start the force can be enormous, and throw a chain far out on the other side.
        done = max(1, round(_CAUTIOUS_END * run.tune))
        cautious = Steps(
            np.ones(problem.fits),
            FEWEST_STEPS,
            jitter=1.0,
            near_normal=False,
            adapt=True,
            target_accept=0.6,
            greatest_force=2.0,
        )
        chains = runner.adapt(chains, cautious, done, kept=0).chains

    # The scale may be far off at first, so these are plain leapfrog steps of any size.
    any_size = np.full(problem.fits, 1e100)
    count = FEWEST_STEPS * (1 + run.attempt)
    plain = Steps(any_size, count, jitter=1.0, near_normal=False, adapt=True, target_accept=0.8)
    for share in _APPROACH_ENDS:
        length = max(1, round(share * run.tune) - done)
        window = runner.adapt(chains, plain, length, kept=length - length // 2)
        if runner.kernel.density.size > 1:
            window = window._replace(chains=_without_stragglers(window))
        is_last = share == _APPROACH_ENDS[-1]
        chains = rewhiten(window, dense=is_last)
        if offsets and not is_last:
            chains = recentred(offsets, chains, measured_information(offsets, window))
        done += length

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

    for share in _MEASURING_ENDS:
        length = round(share * run.tune) - done
        chains = rewhiten(adapt(chains, length, kept=length), dense=True)
        done += length
        if not run.attempt and _nearly_normal(chains):
            return adapt(chains, round(_EARLY_FINISH * run.tune), kept=0).chains
    return adapt(chains, run.tune - done, kept=0).chains


def _nearly_normal(chains: Chains) -> bool:
    """Whether the fewest steps already serve nine fits in ten, so that little is left to tune."""
    return bool(np.quantile(steps_needed(chains), 0.9) <= FEWEST_STEPS + 0.25)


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


def _without_stragglers(window: Window) -> Chains:
    """A chain far behind the others on the way in goes on from the middle one's position.

    It would otherwise spoil the metric and the step size that they share.
    """
    positions = window.chains.positions
    fits, dim, chains = positions.shape
    heights = np.nan_to_num(window.log_density, nan=-np.inf)
    middle = np.argsort(heights, axis=1)[:, chains // 2]
    each_fit = np.arange(fits)
    behind = heights < heights[each_fit, middle, None] - (10 + dim)
    replacement = positions[each_fit, :, middle, None]
    return window.chains._replace(positions=np.where(behind[:, None], replacement, positions))
