"""How the posterior mean and its interval do over a whole range of θ, at one sample size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.exact.intervals import coverage_at
from conjugacy_models.exact.protocols import ExactModel, robust_sd
from conjugacy_models.exact.risk import risk_at
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics import quadrature

_OUTCOMES_AT_ONCE = 10_000
_SAMPLED_OUTCOMES = 500
_ZOOM = 60  # each closer look reaches this many times less far than the last one spanned
_JUST_OUTSIDE = 1e-10
_TRAPEZOID_SCORES = np.linspace(-9, 9, 145)
_TRAPEZOID_TOLERANCE = 1e-5


@dataclass(frozen=True)
class ThetaRange:
    """The θ from `low` to `high`, for n observations and intervals that hold `prob`."""

    n: float
    low: float
    high: float
    prob: float
    near_prior: Array
    """θ values around the prior's centre, where a narrow prior makes narrow peaks of risk."""

    @classmethod
    def for_model(
        cls, model: ExactModel, *, n: float, low: float, high: float, prob: float
    ) -> Self:
        centre = model.prior.median()
        standard_error = np.sqrt(model.likelihood.scalar.unit_variance(centre) / n)
        scale = np.hypot(standard_error, robust_sd(model.prior))
        near_prior = np.unique(np.clip(centre + scale * np.linspace(-10, 10, 21), low, high))
        return cls(n=n, low=low, high=high, prob=prob, near_prior=near_prior)

    def worst_mse(self, model: ExactModel) -> float:
        return self._greatest(lambda thetas: _mse(model, self.n, thetas))

    def average_mse(self, model: ExactModel) -> float:
        edges = np.r_[self.low, self.near_prior[::5], self.near_prior[-1], self.high]
        total = quadrature.integrate(lambda thetas: _mse(model, self.n, thetas), edges)
        return float(total / (self.high - self.low))

    def coverage_bound(self, model: ExactModel) -> float:
        """A quick upper bound on the least coverage."""
        return float(self._coverage(model, np.r_[self.low, self.near_prior, self.high]).min())

    def least_coverage(self, model: ExactModel) -> float:
        if model.likelihood.step:  # outcomes come in steps, so coverage is a saw-tooth
            return min(self.coverage_bound(model), self._deepest_dip(model))
        return -self._greatest(lambda thetas: -self._coverage(model, thetas))

    def _greatest(self, function: Callable[[Array], Array]) -> float:
        coarse = np.union1d(np.linspace(self.low, self.high, 101), self.near_prior)
        heights = function(coarse)
        # At the best choice several peaks are often nearly level, so three get a closer look.
        peaks = np.flatnonzero(heights == scipy.ndimage.maximum_filter1d(heights, 3))
        highest = peaks[np.argsort(heights[peaks])[-3:]]
        before = coarse[np.maximum(highest - 1, 0)]
        after = coarse[np.minimum(highest + 1, coarse.size - 1)]
        fine = np.linspace(before, after, 41).ravel()
        return float(max(heights.max(), function(fine).max()))

    def _coverage(self, model: ExactModel, thetas: Array) -> Array:
        return coverage_at(model, np.array([self.n]), thetas, self.prob)[0]

    def _deepest_dip(self, model: ExactModel) -> float:
        lows, highs = model.likelihood.scalar.window(self.n, np.array([self.low, self.high]))
        first, last = lows[0], highs[1]
        if last - first < _OUTCOMES_AT_ONCE:
            return float(self._dips(model, np.arange(first, last + 1)).min())

        # Among so many outcomes, the dips' depth changes slowly but for a fine saw-tooth.
        # So look all over, more closely near the ends and the prior, and zoom in on the deepest.
        all_over = np.linspace(first, last, _SAMPLED_OUTCOMES)
        inward = np.geomspace(1, last - first, _SAMPLED_OUTCOMES) - 1
        outcomes = np.r_[all_over, first + inward, last - inward, self.n * self.near_prior]
        least = 1.0
        while True:
            outcomes = np.unique(np.round(outcomes))
            dips = self._dips(model, outcomes)
            least = min(least, float(dips.min()))
            if np.ptp(outcomes) < outcomes.size:  # none was skipped
                return least
            deepest = outcomes[dips.argmin()]
            reach = np.ptp(outcomes) / _ZOOM
            start = max(deepest - reach, first)
            stop = min(deepest + reach, last)
            outcomes = np.linspace(start, stop, 2 * _SAMPLED_OUTCOMES)

    def _dips(self, model: ExactModel, outcomes: Array) -> Array:
        """Coverage drops just outside each outcome's interval, and is concave in between."""
        lower, upper = model.update(Data(np.array(self.n), outcomes)).interval(self.prob)
        thetas = np.array([lower * (1 - _JUST_OUTSIDE), upper * (1 + _JUST_OUTSIDE)])
        in_range = (thetas >= self.low) & (thetas <= self.high)
        coverage = np.ones(thetas.shape)
        if in_range.any():
            coverage[in_range] = self._coverage(model, thetas[in_range])
        return coverage.min(axis=0)


def _mse(model: ExactModel, n: float, thetas: Array) -> Array:
    mse = np.full(thetas.size, np.nan)
    if not model.linear_form("posterior_mean"):
        mse = _mse_if_smooth(model, n, thetas)
    missing = np.isnan(mse)
    if missing.any():
        mse[missing] = risk_at(model, "posterior_mean", np.array([n]), thetas[missing]).mse[0]
    return mse


def _mse_if_smooth(model: ExactModel, n: float, thetas: Array) -> Array:
    """The posterior mean's MSE by one trapezoid rule for every θ at once, which is quick.

    It is NaN where there are too few outcomes for that, or half the nodes give another answer.
    """
    likelihood = model.likelihood.scalar
    variance_of_total = n * likelihood.unit_variance(thetas)
    mse = np.full(thetas.size, np.nan)
    is_smooth = variance_of_total > likelihood.smooth_above_variance
    if not is_smooth.any():
        return mse
    theta = thetas[is_smooth, None]
    totals = n * theta + np.sqrt(variance_of_total[is_smooth, None]) * _TRAPEZOID_SCORES
    data = likelihood.from_total(n, totals)
    estimates = model.point_estimate("posterior_mean", Data(data.n, data.statistic.ravel()))
    squared_errors = (estimates.reshape(totals.shape) - theta) ** 2
    density = likelihood.density(data, theta)
    fine = np.average(squared_errors, axis=1, weights=density)
    coarse = np.average(squared_errors[:, ::2], axis=1, weights=density[:, ::2])
    mse[is_smooth] = np.where(np.abs(fine - coarse) <= _TRAPEZOID_TOLERANCE * fine, fine, np.nan)
    return mse
