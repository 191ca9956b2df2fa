"""Choosing a prior's strength or robust weight by exact calculation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import DEFAULT_PROB
from conjugacy_models.exact.over_range import ThetaRange
from conjugacy_models.exact.protocols import ExactModel, check_model

type Criterion = Literal["worst", "average"]

_LOG10_STRENGTHS = np.linspace(-6, 9, 121)
_WEIGHTS = np.r_[0, 0.001, 0.01, np.linspace(0.025, 1, 40)]
_ZOOMS = 9
_POINTS_EACH_SIDE = 5
_UNSEEN_GAIN = 5e-5  # a refusal gives the best coverage to four decimals


class ModelWithStrength(ExactModel, Protocol):
    def with_strength(self, strength: float) -> Self: ...


class ModelToRobustify[M](ExactModel, Protocol):
    def robustify(self, weight: float) -> M: ...


class Choice[M](NamedTuple):
    """What `best_strength` and `best_weight` return.

    Attributes
    ----------
    value : float
        The chosen strength or weight.
    model : Model
        The model whose prior has that value.
    worst_mse, average_mse : float
        The greatest and the average mean squared error of its posterior mean, over the range of θ.
    min_coverage : float
        The least coverage of its interval over that range.

    Examples
    --------
    >>> from conjugacy_models import BetaBernoulli
    >>> choice = best_strength(BetaBernoulli(alpha=1, beta=1), n=25, theta=(0, 1))
    >>> round(choice.worst_mse, 5)
    0.00694
    """

    value: float
    model: M
    worst_mse: float
    average_mse: float
    min_coverage: float

    def __repr__(self) -> str:
        return (
            f"Choice(value={self.value:.6g}, worst_mse={self.worst_mse:.4g}, "
            f"average_mse={self.average_mse:.4g}, min_coverage={self.min_coverage:.4g}, "
            f"model={self.model!r})"
        )


def best_strength[M: ModelWithStrength](
    model: M,
    *,
    n: float,
    theta: tuple[float, float],
    criterion: Criterion = "worst",
    min_coverage: float = 0.0,
    prob: float = DEFAULT_PROB,
) -> Choice[M]:
    """Find the prior strength that gives the posterior mean its lowest error over a range of θ.

    Parameters
    ----------
    model : NormalNormal, BetaBernoulli or GammaPoisson
        A conjugate model. Its prior mean is kept, and its own strength plays no part.
    n : float
        The number of observations, up to 1e7.
    theta : (float, float)
        The lowest and the highest true θ that you think plausible.
    criterion : {"worst", "average"}, default "worst"
        Which mean squared error over that range to make small.
    min_coverage : float, default 0
        The interval must hold the true θ at least this often, at every θ in the range.
    prob : float, default 0.95
        The posterior probability inside that interval.

    Returns
    -------
    Choice
        The strength in observations, the model that has it, and its errors and coverage.

    Examples
    --------
    For a success rate that could be anything, the best strength is √n.

    >>> from conjugacy_models import BetaBernoulli
    >>> round(best_strength(BetaBernoulli(alpha=1, beta=1), n=25, theta=(0, 1)).value, 3)
    5.0
    """
    goal = _checked_goal(
        model, n=n, theta=theta, criterion=criterion, min_coverage=min_coverage, prob=prob
    )
    best = goal.search(lambda exponent: model.with_strength(10**exponent), _LOG10_STRENGTHS)
    return best._replace(value=10**best.value)


def best_weight[M: ExactModel](
    model: ModelToRobustify[M],
    *,
    n: float,
    theta: tuple[float, float],
    criterion: Criterion = "worst",
    min_coverage: float = 0.0,
    prob: float = DEFAULT_PROB,
) -> Choice[M]:
    """Find the weight for `robustify` that gives the posterior mean its lowest error.

    Parameters
    ----------
    model : Model
        The model to whose prior a vague component is added.
    n : float
        The number of observations, up to 1e7.
    theta : (float, float)
        The lowest and the highest true θ that you think plausible.
    criterion : {"worst", "average"}, default "worst"
        Which mean squared error over that range to make small.
    min_coverage : float, default 0
        The interval must hold the true θ at least this often, at every θ in the range.
    prob : float, default 0.95
        The posterior probability inside that interval.

    Returns
    -------
    Choice
        The vague component's weight, the model that has it, and its errors and coverage.

    Examples
    --------
    If θ is sure to be near the prior's mean, a vague component can only do harm.

    >>> from conjugacy_models import BetaBernoulli
    >>> best_weight(BetaBernoulli(alpha=6, beta=14), n=10, theta=(0.25, 0.35)).value
    0.0
    """
    goal = _checked_goal(
        model, n=n, theta=theta, criterion=criterion, min_coverage=min_coverage, prob=prob
    )
    return goal.search(model.robustify, _WEIGHTS)


@dataclass(frozen=True)
class _Goal:
    thetas: ThetaRange
    criterion: str
    min_coverage: float

    def search[M: ExactModel](self, build: Callable[[float], M], candidates: Array) -> Choice[M]:
        """Zoom in on a grid: the coverage of counts is a saw-tooth that misleads optimisers."""
        errors: dict[float, float] = {}
        for _ in range(_ZOOMS):
            models = [build(value) for value in candidates]
            for value, model in zip(candidates, models, strict=True):
                if value not in errors:
                    errors[value] = self._error(model)
            ranking = np.argsort([errors[value] for value in candidates], kind="stable")
            best = next((i for i in ranking if self._covers_enough(models[i])), None)
            if best is None:
                raise ValueError(
                    f"no choice reaches min_coverage={self.min_coverage:g} at every θ from "
                    f"{self.thetas.low:g} to {self.thetas.high:g}; the best reaches "
                    f"{self._best_coverage(models):.4f}"
                )
            best_value = float(candidates[best])
            best_model = models[best]
            candidates = _closer_around(candidates, best)
        return Choice(
            value=best_value,
            model=best_model,
            worst_mse=self.thetas.worst_mse(best_model),
            average_mse=self.thetas.average_mse(best_model),
            min_coverage=self.thetas.least_coverage(best_model),
        )

    def _error(self, model: ExactModel) -> float:
        if self.criterion == "worst":
            return self.thetas.worst_mse(model)
        return self.thetas.average_mse(model)

    def _covers_enough(self, model: ExactModel) -> bool:
        if not self.min_coverage:
            return True
        if self.thetas.coverage_bound(model) < self.min_coverage:
            return False
        return self.thetas.least_coverage(model) >= self.min_coverage

    def _best_coverage[M: ExactModel](self, models: list[M]) -> float:
        bounds = np.array([self.thetas.coverage_bound(model) for model in models])
        best = 0.0
        for i in np.argsort(-bounds):
            if bounds[i] > best + _UNSEEN_GAIN:
                best = max(best, self.thetas.least_coverage(models[i]))
        return best


def _closer_around(candidates: Array, best: int) -> Array:
    """A finer grid that runs between the best candidate's two neighbours."""
    before = candidates[max(best - 1, 0)]
    after = candidates[min(best + 1, candidates.size - 1)]
    from_below = np.linspace(before, candidates[best], _POINTS_EACH_SIDE)
    from_above = np.linspace(after, candidates[best], _POINTS_EACH_SIDE)
    return np.union1d(from_below, from_above)


def _checked_goal(
    model: ExactModel,
    *,
    n: float,
    theta: tuple[float, float],
    criterion: str,
    min_coverage: float,
    prob: float,
) -> _Goal:
    check_model(model)
    likelihood = model.likelihood.scalar
    ends = likelihood.domain.check("theta", theta)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"theta must be a range (lower, upper), got {theta!r}")
    min_coverage = checks.number("min_coverage", min_coverage)
    checks.require(0 <= min_coverage < 1, "min_coverage", "at least 0 and below 1", min_coverage)
    criterion = checks.choice("criterion", criterion, ("worst", "average"))
    n = likelihood.check_size("n", n, may_be_0=False, most=checks.MAX_SEARCHED_N)
    prob = checks.probability("prob", prob)
    thetas = ThetaRange.for_model(model, n=n, low=ends[0], high=ends[1], prob=prob)
    return _Goal(thetas, criterion, min_coverage)
