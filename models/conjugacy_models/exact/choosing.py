"""Choosing a prior's strength or robust weight, and a sample size, by exact calculation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.exact import intervals, risk
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model
from conjugacy_models.numerics import quadrature

MAX_N = 10**7

_OUTCOMES_AT_ONCE = 10_000
_SCORES = np.linspace(-9, 9, 145)


class Choice(NamedTuple):
    """The chosen strength or weight, the model that has it, and how its posterior mean does."""

    value: float
    model: Model
    worst_mse: float
    average_mse: float
    min_coverage: float


def best_strength(
    model: Conjugate,
    *,
    n: int,
    theta: tuple[float, float],
    criterion: str = "worst",
    min_coverage: float = 0.0,
    prob: float = 0.95,
) -> Choice:
    """The strength with the lowest "worst" or "average" MSE over a range of θ.

    The `prob` interval must cover at least `min_coverage` of the time at every θ in the range.

    >>> from conjugacy_models import BetaBernoulli
    >>> round(best_strength(BetaBernoulli(alpha=1, beta=1), n=25, theta=(0, 1)).value, 3)
    5.0
    """
    if not isinstance(model, Conjugate):
        raise ValueError(f"model must be a conjugate model to have a strength, got {model!r}")
    goal = _Goal.checked(model, n, theta, criterion, min_coverage, prob)
    best = goal.search(lambda x: model.with_strength(10**x), np.linspace(-6, 9, 121))
    return best._replace(value=10**best.value)


def best_weight(
    model: Model,
    *,
    n: int,
    theta: tuple[float, float],
    criterion: str = "worst",
    min_coverage: float = 0.0,
    prob: float = 0.95,
) -> Choice:
    """As `best_strength`, for the weight given to `robustify`."""
    goal = _Goal.checked(model, n, theta, criterion, min_coverage, prob)
    return goal.search(model.robustify, np.r_[0, 0.001, 0.01, np.linspace(0.025, 1, 40)])


class _Goal(NamedTuple):
    n: int
    low: float
    high: float
    criterion: str
    min_coverage: float
    prob: float
    near_prior: Array
    """θ values around the prior's centre, where a narrow prior makes narrow peaks of risk."""

    @classmethod
    def checked(
        cls, model: Model, n: int, theta: object, criterion: str, floor: float, prob: float
    ) -> "_Goal":
        ends = model.likelihood.domain.check("theta", theta)
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise ValueError(f"theta must be a range (lower, upper), got {theta!r}")
        floor = checks.number("min_coverage", floor)
        checks.require(0 <= floor < 1, "min_coverage", "at least 0 and below 1", floor)
        criterion = checks.choice("criterion", criterion, ("worst", "average"))
        n = checks.count("n", n, 1, MAX_N)
        prob = checks.probability("prob", prob)
        centre = model.prior.median()
        noise = np.sqrt(model.likelihood.unit_variance(centre) / n)
        scale = np.hypot(noise, model.prior.width(0.68) / 2)
        near_prior = np.unique(np.clip(centre + scale * np.linspace(-10, 10, 21), *ends))
        return cls(n, ends[0], ends[1], criterion, floor, prob, near_prior)

    def search(self, build: Callable[[float], Model], candidates: Array) -> Choice:
        """Zoom in on a grid: the coverage of counts is a saw-tooth that misleads optimisers."""
        score = self.worst_mse if self.criterion == "worst" else self.average_mse
        known: dict[float, float] = {}
        for _ in range(9):
            models = [build(x) for x in candidates]
            for x, model in zip(candidates, models, strict=True):
                if x not in known:
                    known[x] = score(model)
            ranked = np.argsort([known[x] for x in candidates], kind="stable")
            best = next((i for i in ranked if self._covers_enough(models[i])), None)
            if best is None:
                raise ValueError(
                    f"no choice reaches min_coverage={self.min_coverage:g} at every θ from "
                    f"{self.low:g} to {self.high:g}; the best reaches "
                    f"{self._best_coverage(models):.4f}"
                )
            value, model = float(candidates[best]), models[best]
            around = candidates[[max(best - 1, 0), min(best + 1, candidates.size - 1)]]
            candidates = np.unique([np.linspace(end, value, 5) for end in around])
        scores = self.worst_mse(model), self.average_mse(model), self.least_coverage(model)
        return Choice(value, model, *scores)

    def _mse(self, model: Model, thetas: Array) -> Array:
        mse = np.full(thetas.size, np.nan)
        if not model.linear_form("posterior_mean"):
            mse = _mse_if_smooth(model, self.n, thetas)
        if np.any(rest := np.isnan(mse)):
            found = risk.risk_at(model, "posterior_mean", np.array([self.n]), thetas[rest])
            mse[rest] = found.mse[0]
        return mse

    def _greatest(self, function: Callable[[Array], Array]) -> float:
        coarse = np.union1d(np.linspace(self.low, self.high, 101), self.near_prior)
        heights = function(coarse)
        # At the best choice, several peaks are often nearly level.
        peaks = np.flatnonzero(heights == scipy.ndimage.maximum_filter1d(heights, 3))
        highest = peaks[np.argsort(heights[peaks])[-3:]]
        before = coarse[np.maximum(highest - 1, 0)]
        after = coarse[np.minimum(highest + 1, coarse.size - 1)]
        return max(heights.max(), function(np.linspace(before, after, 41).ravel()).max())

    def worst_mse(self, model: Model) -> float:
        return float(self._greatest(lambda thetas: self._mse(model, thetas)))

    def average_mse(self, model: Model) -> float:
        edges = np.r_[self.low, self.near_prior[::5], self.near_prior[-1], self.high]
        total = quadrature.integrate(lambda thetas: self._mse(model, thetas), edges)
        return float(total / (self.high - self.low))

    def _coverage(self, model: Model, thetas: Array) -> Array:
        return intervals.coverage_at(model, np.array([self.n]), thetas, self.prob)[0]

    def _coverage_bound(self, model: Model) -> float:
        """A quick upper bound on the least coverage."""
        return float(self._coverage(model, np.r_[self.low, self.near_prior, self.high]).min())

    def _covers_enough(self, model: Model) -> bool:
        if not self.min_coverage:
            return True
        if self._coverage_bound(model) < self.min_coverage:
            return False
        return self.least_coverage(model) >= self.min_coverage

    def _best_coverage(self, models: list[Model]) -> float:
        bounds = np.array([self._coverage_bound(model) for model in models])
        best = 0.0
        for i in np.argsort(-bounds):
            if bounds[i] > best + 5e-5:  # the message has four decimals
                best = max(best, self.least_coverage(models[i]))
        return best

    def least_coverage(self, model: Model) -> float:
        if not model.likelihood.discrete:
            return -float(self._greatest(lambda thetas: -self._coverage(model, thetas)))
        lows, highs = model.likelihood.window(self.n, np.array([self.low, self.high]))
        first, last = lows[0], highs[1]
        least = self._coverage_bound(model)
        if last - first < _OUTCOMES_AT_ONCE:
            return min(least, float(self._dips(model, np.arange(first, last + 1)).min()))
        # Among so many outcomes, the dips' depth changes slowly but for a fine saw-tooth.
        # So look all over, more closely near the ends and the prior, and zoom in on the deepest.
        inward = np.geomspace(1, last - first, 500) - 1
        landmarks = np.r_[first + inward, last - inward, self.n * self.near_prior]
        outcomes = np.unique(np.round(np.r_[np.linspace(first, last, 500), landmarks]))
        while True:
            dips = self._dips(model, outcomes)
            least = min(least, float(dips.min()))
            if np.ptp(outcomes) < outcomes.size:
                return least
            deepest = outcomes[dips.argmin()]
            reach = np.ptp(outcomes) / 60
            around = max(deepest - reach, first), min(deepest + reach, last)
            outcomes = np.unique(np.round(np.linspace(*around, 1000)))

    def _dips(self, model: Model, outcomes: Array) -> Array:
        """Coverage drops just outside each outcome's interval, and is concave in between."""
        lower, upper = model.update(Data(np.array(self.n), outcomes)).interval(self.prob)
        thetas = np.array([lower * (1 - 1e-10), upper * (1 + 1e-10)])
        inside = (thetas >= self.low) & (thetas <= self.high)
        coverage = np.ones(thetas.shape)
        if inside.any():
            coverage[inside] = self._coverage(model, thetas[inside])
        return coverage.min(axis=0)


def _mse_if_smooth(model: Model, n: int, thetas: Array) -> Array:
    """The posterior mean's MSE by one trapezoid rule for every θ at once, which is quick.

    It is NaN where there are too few outcomes for that, or half the nodes give another answer.
    """
    likelihood = model.likelihood
    variance = n * likelihood.unit_variance(thetas)
    mse = np.full(thetas.size, np.nan)
    wide = variance > 2500 if likelihood.discrete else variance > 0
    if not wide.any():
        return mse
    theta = thetas[wide, None]
    data = likelihood.from_total(n, n * theta + np.sqrt(variance[wide, None]) * _SCORES)
    flat = Data(data.n, data.statistic.ravel())
    estimates = model.point_estimate("posterior_mean", flat).reshape(data.statistic.shape)
    squares, density = (estimates - theta) ** 2, likelihood.density(data, theta)
    fine = np.average(squares, axis=1, weights=density)
    coarse = np.average(squares[:, ::2], axis=1, weights=density[:, ::2])
    mse[wide] = np.where(np.abs(fine - coarse) <= 1e-5 * fine, fine, np.nan)
    return mse


def sample_size(
    model: Model, *, theta: float, null: float, power: float = 0.8, threshold: float = 0.975
) -> int:
    """The smallest n from which "success if P(θ > null | data) > threshold" keeps this power.

    It is refused where the prior alone meets that rule and the data do not outweigh it.
    """
    power = checks.probability("power", power)
    threshold = checks.probability("threshold", threshold)
    theta, null = checks.number("theta", theta), checks.number("null", null)
    if not theta > null:
        raise ValueError(f"theta must be above null for power to grow, got {theta:g} and {null:g}")
    size = _size_that_keeps_power(model, theta, null, power, threshold)
    prior_chance = float(model.prior.sf(null))
    if prior_chance > threshold:
        false_success = float(model.power(n=size, theta=null, null=null, threshold=threshold))
        if size == 1 or false_success > 2 * (1 - threshold):
            raise ValueError(
                f"the prior alone meets the rule: with no data, P(θ > {null:g}) is "
                f"{prior_chance:.4f}, above threshold={threshold:g}. The power is reached from "
                f"n = {size:,}, but with a type I error of {false_success:.1%}. Use a weaker or "
                "more sceptical prior, or a higher threshold"
            )
    return size


def _size_that_keeps_power(
    model: Model, theta: float, null: float, power: float, threshold: float
) -> int:
    """Power is not monotone in n, so the search goes on until it has been comfortably above
    the goal for the last half of the sizes tried, and past the size that a flat prior needs.
    """
    noise = float(model.likelihood.unit_variance(model.likelihood.domain.check("theta", theta)))
    # A hopeful prior can decide alone at first, and be argued out of it before the data suffice.
    prior_worth = noise / float(model.prior.width(0.68) / 2) ** 2
    scores = scipy.special.ndtri([threshold, power])
    horizon = min(max(prior_worth, noise * (np.abs(scores).sum() / (theta - null)) ** 2), MAX_N)

    def powers(sizes: Array) -> Array:
        return model.power(n=sizes, theta=theta, null=null, threshold=threshold).values

    last_short, start = 0, 1
    while last_short <= MAX_N:
        stride = max(1, start // 1024)
        sizes = np.arange(start, max(2 * start, 64), stride)
        found = powers(sizes)
        # Between the sizes tried, power dips by less than the chance of a few outcomes.
        dip = 0.002 + model.likelihood.discrete / np.sqrt(max(start * noise, 1))
        for first in sizes[found < power + dip][::-1]:
            between = np.arange(first, first + stride)
            short = between[(powers(between) if stride > 1 else found[first - start]) < [power]]
            if short.size:
                last_short = int(short[-1])
                break
        start = max(2 * start, 64)
        if found.min() >= (1 + power) / 2 and start >= horizon:
            return last_short + 1
        if start > 16 * MAX_N:
            break
    raise ValueError(f"power={power:g} needs more than {MAX_N:,} observations")
