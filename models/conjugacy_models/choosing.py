"""Choosing a prior's strength or robust weight, and a sample size, by exact calculation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models import checks, quadrature, risk
from conjugacy_models.checks import Array
from conjugacy_models.conjugate import Conjugate
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

MAX_N = 10**7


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
        return cls(n, ends[0], ends[1], criterion, floor, checks.probability("prob", prob))

    def search(self, build: Callable[[float], Model], candidates: Array) -> Choice:
        """Zoom in on a grid: the coverage of counts is a saw-tooth that misleads optimisers."""
        score = self.worst_mse if self.criterion == "worst" else self.average_mse
        for _ in range(9):
            models = [build(x) for x in candidates]
            ranked = np.argsort([score(model) for model in models], kind="stable")
            allowed = (
                i
                for i in ranked
                if not self.min_coverage or self.least_coverage(models[i]) >= self.min_coverage
            )
            best = next(allowed, None)
            if best is None:
                most = max(self.least_coverage(model) for model in models)
                raise ValueError(
                    f"no choice reaches min_coverage={self.min_coverage:g} at every θ from "
                    f"{self.low:g} to {self.high:g}; the best reaches {most:.4f}"
                )
            value, model = float(candidates[best]), models[best]
            around = candidates[[max(best - 1, 0), min(best + 1, candidates.size - 1)]]
            candidates = np.unique([np.linspace(end, value, 5) for end in around])
        scores = self.worst_mse(model), self.average_mse(model), self.least_coverage(model)
        return Choice(value, model, *scores)

    def _mse(self, model: Model, thetas: Array) -> Array:
        return risk.risk_at(model, "posterior_mean", np.array([self.n]), thetas).mse[0]

    def _greatest(self, function: Callable[[Array], Array]) -> float:
        coarse = np.linspace(self.low, self.high, 101)
        peak = int(function(coarse).argmax())
        return function(np.linspace(coarse[max(peak - 1, 0)], coarse[min(peak + 1, 100)], 41)).max()

    def worst_mse(self, model: Model) -> float:
        return float(self._greatest(lambda thetas: self._mse(model, thetas)))

    def average_mse(self, model: Model) -> float:
        edges = np.linspace(self.low, self.high, 3)
        total = quadrature.integrate(lambda thetas: self._mse(model, thetas), edges)
        return float(total) / (self.high - self.low)

    def least_coverage(self, model: Model) -> float:
        def coverage(thetas: Array) -> Array:
            return risk.coverage_at(model, np.array([self.n]), thetas, self.prob)[0]

        if not model.likelihood.discrete:
            return -float(self._greatest(lambda thetas: -coverage(thetas)))
        # Coverage drops just outside each possible interval, and is concave in between.
        first, last = model.likelihood.window(self.n, np.array([self.low, self.high]))
        outcomes = Data(np.array(self.n), np.arange(first[0], last[1] + 1))
        lower, upper = model.update(outcomes).interval(self.prob)
        thetas = np.r_[lower * (1 - 1e-10), upper * (1 + 1e-10), self.low, self.high]
        return float(coverage(thetas[(thetas >= self.low) & (thetas <= self.high)]).min())


def sample_size(
    model: Model, *, theta: float, null: float, power: float = 0.8, threshold: float = 0.975
) -> int:
    """The smallest n from which "success if P(θ > null | data) > threshold" keeps this power.

    Power is not monotone in n, so the search goes on until it has been comfortably above
    the goal for the last half of the sizes tried, and past the size that a flat prior needs.
    """
    power = checks.probability("power", power)
    theta, null = checks.number("theta", theta), checks.number("null", null)
    if not theta > null:
        raise ValueError(f"theta must be above null for power to grow, got {theta:g} and {null:g}")
    noise = float(model.likelihood.unit_variance(model.likelihood.domain.check("theta", theta)))
    # A hopeful prior can decide alone at first, and be argued out of it before the data suffice.
    prior_worth = noise / float(model.prior.width(0.68) / 2) ** 2
    scores = scipy.special.ndtri([checks.probability("threshold", threshold), power])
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
