"""Searches for the sample size at which a decision rule has the power that is wanted."""

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy

from conjugacy_models.checks import MAX_SEARCHED_N, Array
from conjugacy_models.exact.power import Rule, power_at
from conjugacy_models.exact.protocols import ExactModel, robust_sd

_FIRST_STRETCH = 64
_SIZES_A_DOUBLING = 1024
_SMOOTH_DIP = 0.002
_LARGEST_TRIED = 16 * MAX_SEARCHED_N

# Steps of a descent, as shares of the size.
_LONGEST_STEP = 0.2
_SHORTEST_STEP = 0.002
_STEPS_A_REFINEMENT = 4


def _powers(model: ExactModel, rule: Rule, theta: float, sizes: Array) -> Array:
    thetas = np.array([theta])
    return power_at(model, sizes.astype(float), thetas, rule, model.likelihood.scalar)[:, 0]


def _horizon(model: ExactModel, rule: Rule, theta: float, goal: float) -> float:
    """The size up to which the search must look, whatever it has found by then.

    A hopeful prior can decide alone at first, and be argued out of it before the data suffice.
    """
    noise = float(model.likelihood.scalar.unit_variance(theta))
    prior_worth = noise / robust_sd(model.prior) ** 2
    standard_errors = np.abs(scipy.special.ndtri([rule.threshold, goal])).sum()
    under_flat_prior = noise * (standard_errors / (theta - rule.null)) ** 2
    return min(max(prior_worth, under_flat_prior), MAX_SEARCHED_N)


def size_that_keeps_power(model: ExactModel, rule: Rule, theta: float, goal: float) -> int:
    """Power is not monotone in n, so look on until it is well above the goal for a doubling."""
    likelihood = model.likelihood.scalar
    noise = float(likelihood.unit_variance(theta))
    horizon = _horizon(model, rule, theta, goal)
    well_above = (1 + goal) / 2
    last_short = 0
    start = 1
    while last_short <= MAX_SEARCHED_N and start <= _LARGEST_TRIED:
        stop = max(2 * start, _FIRST_STRETCH)
        stride = max(1, start // _SIZES_A_DOUBLING)
        sizes = np.arange(start, stop, stride)
        powers = _powers(model, rule, theta, sizes)
        if stride == 1:
            short = sizes[powers < goal]
        else:
            # Between the sizes tried, power dips by less than the chance of a few outcomes.
            dip = _SMOOTH_DIP + likelihood.step / np.sqrt(max(start * noise, 1))
            short = _last_short_sizes(model, rule, theta, goal, sizes[powers < goal + dip], stride)
        if short.size:
            last_short = int(short[-1])
        if powers.min() >= well_above and stop >= horizon:
            return last_short + 1
        start = stop
    raise ValueError(f"power={goal:g} needs more than {MAX_SEARCHED_N:,} observations")


def _last_short_sizes(
    model: ExactModel, rule: Rule, theta: float, goal: float, starts: Array, stride: int
) -> Array:
    """The sizes that fall short of the goal, in the last of these strides that has any."""
    for start in starts[::-1]:
        sizes = np.arange(start, start + stride)
        short = sizes[_powers(model, rule, theta, sizes) < goal]
        if short.size:
            return short
    return np.empty(0)


def size_by_descent(
    power: Callable[[int], float],
    goal: float,
    horizon: float,
    largest: int,
    dip: Callable[[int], float] = lambda _: 0.0,
) -> int:
    """The size from which power stays at the goal, where each size is costly to try.

    From a size past the horizon whose power is well above the goal, it steps down to the first
    that falls short. The steps are shortest where a dip in power could reach the goal.
    """
    power = cache(power)
    size = 1
    while size < largest and (size < horizon or power(size) < (1 + goal) / 2):
        size = min(2 * size, largest)
    if power(size) < goal:
        raise ValueError(f"power={goal:g} needs more than {largest:,} observations")

    longest = size
    while size > 1:
        # Power changes by less than the share by which the size does.
        share = np.clip(power(size) - goal - dip(size), _SHORTEST_STEP, _LONGEST_STEP)
        step = max(1, min(int(share * size), longest))
        if power(size - step) >= goal:
            size -= step
        elif step == 1:
            break
        else:
            longest = step // _STEPS_A_REFINEMENT
    return size
