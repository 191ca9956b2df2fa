"""How often the posterior falls on one side of a point, which gives both power and coverage."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, ScalarLikelihood

DEFAULT_THRESHOLD = 0.975
"""The posterior probability that counts as a success, unless another is given."""

_TIE = 1e-12  # in normal scores: a probability this near the threshold is equal to it

type Alternative = Literal["greater", "less"]
"""The side of the null value on which a study is to show θ to be."""


def check_alternative(alternative: object) -> Alternative:
    is_less = checks.choice("alternative", alternative, ("greater", "less")) == "less"
    return "less" if is_less else "greater"


def margin_of(
    posterior: Distribution, null: float, threshold: Floats, alternative: Alternative
) -> Array:
    """By how many normal scores the alternative's probability exceeds the threshold."""
    below = posterior.to_normal(posterior.domain.unconstrain(null))
    score = below if alternative == "less" else -below
    return score - scipy.special.ndtri(threshold) - _TIE


class Rule(NamedTuple):
    """Success if the posterior probability of the alternative exceeds the threshold."""

    null: float
    threshold: float
    alternative: Alternative

    @classmethod
    def checked(cls, null: float, threshold: float, alternative: Alternative) -> Self:
        return cls(
            null=checks.number("null", null),
            threshold=checks.probability("threshold", threshold),
            alternative=check_alternative(alternative),
        )

    def check_can_succeed(self, name: str, truth: float) -> None:
        is_less = self.alternative == "less"
        margin = self.null - truth if is_less else truth - self.null
        if margin > 0:
            return
        side = "below" if is_less else "above"
        raise ValueError(
            f"{name} must be {side} null for power to grow, got {truth:g} and {self.null:g} with "
            f"alternative={self.alternative!r}"
        )

    def check_data_decide(
        self, prior: Distribution, unknown: str, size: int, type_i_error: Callable[[], float]
    ) -> None:
        """Refuse a size whose power comes from a prior that needs no data."""
        is_less = self.alternative == "less"
        prior_chance = float(prior.cdf(self.null) if is_less else prior.sf(self.null))
        if prior_chance <= self.threshold:
            return
        error = type_i_error()
        if size == 1 or error > 2 * (1 - self.threshold):
            sign = "<" if is_less else ">"
            raise ValueError(
                f"the prior alone meets the rule: with no data, P({unknown} {sign} {self.null:g}) "
                f"is {prior_chance:.4f}, above threshold={self.threshold:g}. The power is reached "
                f"from n = {size:,}, but with a type I error of {error:.1%}. Use a weaker or "
                "more sceptical prior, or a higher threshold"
            )


class Chances(NamedTuple):
    """The two sum to 1. Each is computed by itself, so that a small one keeps its digits."""

    at_or_below: Array
    above: Array


def chances_of_quantile(
    model: ExactModel,
    sampling: ScalarLikelihood,
    n: Array,
    theta: Array,
    *,
    score: float,
    point: Array,
) -> Chances:
    """How often, at θ, the posterior's quantile with this normal score lies either side of `point`.

    Under any prior, a larger statistic moves the posterior up, because the likelihood ratio is
    monotone. So one critical value of the statistic divides the outcomes.
    """
    n, theta, point = np.broadcast_arrays(n, theta, point)

    def is_at_or_below(statistic: Array) -> Array:
        posterior = model.update(Data(n, statistic))
        return posterior.to_normal(posterior.domain.unconstrain(point)) >= score

    return chances_of(is_at_or_below, sampling, n, theta)


def chances_of(
    is_at_or_below: Callable[[Array], Array], sampling: ScalarLikelihood, n: Array, theta: Array
) -> Chances:
    """The chances for and against a condition that holds up to some value of the statistic."""
    low, high = sampling.window(n, theta)
    critical = sampling.last_statistic(is_at_or_below, low, high)
    at_most, beyond = sampling.tails(Data(np.where(n > 0, n, 1), critical), theta)
    never = ~is_at_or_below(low)
    always = is_at_or_below(high)
    return Chances(
        at_or_below=np.select([never, always], [0, 1], at_most),
        above=np.select([never, always], [1, 0], beyond),
    )


def power_at(
    model: ExactModel, ns: Array, thetas: Array, rule: Rule, sampling: ScalarLikelihood
) -> Array:
    """The chance that the alternative's probability exceeds the threshold, of shape (n, θ)."""
    n, theta = np.broadcast_arrays(ns[:, None], thetas)

    def succeeds(statistic: Array) -> Array:
        return margin_of(model.update(Data(n, statistic)), *rule) > 0

    if rule.alternative == "less":
        return chances_of(succeeds, sampling, n, theta).at_or_below
    return chances_of(lambda statistic: ~succeeds(statistic), sampling, n, theta).above
