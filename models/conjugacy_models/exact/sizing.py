"""The sample size at which a decision rule has the power that is wanted."""

from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.exact.choosing import MAX_N
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, power_at
from conjugacy_models.exact.protocols import ExactModel, check_model, robust_sd

_FIRST_STRETCH = 64
_SIZES_A_DOUBLING = 1024
_SMOOTH_DIP = 0.002
_LARGEST_TRIED = 16 * MAX_N


def sample_size(
    model: ExactModel,
    *,
    theta: float,
    null: float,
    power: float = 0.8,
    threshold: float = DEFAULT_THRESHOLD,
) -> int:
    """Find the smallest n from which a study has, and keeps, a given chance of success.

    The study is a success if P(θ > null | data) exceeds the threshold.

    Parameters
    ----------
    model : Model
        The model that will analyse the data.
    theta : float
        The true θ to plan for. It must be above `null`.
    null : float
        The value that the study is to show θ to exceed.
    power : float, default 0.8
        The chance of a success that is wanted.
    threshold : float, default 0.975
        The posterior probability that counts as a success.

    Returns
    -------
    int
        The number of observations.

    Raises
    ------
    ValueError
        If more than 1e7 observations are needed, or if the prior alone meets the rule and the
        data would not outweigh it.

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> sample_size(NormalNormal(prior_mean=0, prior_sd=100, noise_sd=1), theta=0.5, null=0)
    32
    """
    check_model(model)
    power = checks.probability("power", power)
    threshold = checks.probability("threshold", threshold)
    theta = checks.number("theta", theta)
    null = checks.number("null", null)
    if not theta > null:
        raise ValueError(f"theta must be above null for power to grow, got {theta:g} and {null:g}")
    model.likelihood.domain.check("theta", theta)
    model.likelihood.domain.check("null", null)

    rule = _Rule(model, null, threshold)
    size = _size_that_keeps_power(rule, theta, power)
    prior_chance = float(model.prior.sf(null))
    if prior_chance > threshold:
        type_i_error = rule.power(np.array([size]), theta=null)[0]
        if size == 1 or type_i_error > 2 * (1 - threshold):
            raise ValueError(
                f"the prior alone meets the rule: with no data, P(θ > {null:g}) is "
                f"{prior_chance:.4f}, above threshold={threshold:g}. The power is reached from "
                f"n = {size:,}, but with a type I error of {type_i_error:.1%}. Use a weaker or "
                "more sceptical prior, or a higher threshold"
            )
    return size


@dataclass(frozen=True)
class _Rule:
    """Success if P(θ > null | data) exceeds the threshold."""

    model: ExactModel
    null: float
    threshold: float

    def power(self, sizes: Array, theta: float) -> Array:
        thetas = np.array([theta])
        return power_at(self.model, sizes.astype(float), thetas, self.null, self.threshold)[:, 0]


def _horizon(rule: _Rule, theta: float, goal: float) -> float:
    """The size up to which the search must look, whatever it has found by then.

    A hopeful prior can decide alone at first, and be argued out of it before the data suffice.
    """
    noise = float(rule.model.likelihood.unit_variance(theta))
    prior_worth = noise / robust_sd(rule.model.prior) ** 2
    standard_errors = np.abs(scipy.special.ndtri([rule.threshold, goal])).sum()
    under_flat_prior = noise * (standard_errors / (theta - rule.null)) ** 2
    return min(max(prior_worth, under_flat_prior), MAX_N)


def _size_that_keeps_power(rule: _Rule, theta: float, goal: float) -> int:
    """Power is not monotone in n, so look on until it is well above the goal for a doubling."""
    likelihood = rule.model.likelihood
    noise = float(likelihood.unit_variance(theta))
    horizon = _horizon(rule, theta, goal)
    well_above = (1 + goal) / 2
    last_short = 0
    start = 1
    while last_short <= MAX_N and start <= _LARGEST_TRIED:
        stop = max(2 * start, _FIRST_STRETCH)
        stride = max(1, start // _SIZES_A_DOUBLING)
        sizes = np.arange(start, stop, stride)
        powers = rule.power(sizes, theta)
        if stride == 1:
            short = sizes[powers < goal]
        else:
            # Between the sizes tried, power dips by less than the chance of a few outcomes.
            dip = _SMOOTH_DIP + likelihood.step / np.sqrt(max(start * noise, 1))
            short = _last_short_sizes(rule, theta, goal, sizes[powers < goal + dip], stride)
        if short.size:
            last_short = int(short[-1])
        if powers.min() >= well_above and stop >= horizon:
            return last_short + 1
        start = stop
    raise ValueError(f"power={goal:g} needs more than {MAX_N:,} observations")


def _last_short_sizes(rule: _Rule, theta: float, goal: float, starts: Array, stride: int) -> Array:
    """The sizes that fall short of the goal, in the last of these strides that has any."""
    for start in starts[::-1]:
        sizes = np.arange(start, start + stride)
        short = sizes[rule.power(sizes, theta) < goal]
        if short.size:
            return short
    return np.empty(0)
