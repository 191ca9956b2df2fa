"""How often the posterior falls on one side of a point, which gives both power and coverage."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, Likelihood

DEFAULT_THRESHOLD = 0.975
"""The posterior probability that counts as a success, unless another is given."""

type Alternative = Literal["greater", "less"]
"""The side of the null value on which a study is to show θ to be."""


def check_alternative(alternative: object) -> Alternative:
    is_less = checks.choice("alternative", alternative, ("greater", "less")) == "less"
    return "less" if is_less else "greater"


class Chances(NamedTuple):
    """The two sum to 1. Each is computed by itself, so that a small one keeps its digits."""

    at_or_below: Array
    above: Array


def chances_of_quantile(
    model: ExactModel, sampling: Likelihood, n: Array, theta: Array, *, score: float, point: Array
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
    is_at_or_below: Callable[[Array], Array], sampling: Likelihood, n: Array, theta: Array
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
    model: ExactModel,
    ns: Array,
    thetas: Array,
    null: float,
    threshold: float,
    alternative: Alternative = "greater",
) -> Array:
    """The chance that the alternative's probability exceeds the threshold, of shape (n, θ).

    P(θ > null | data) does so when the posterior's quantile at 1 − threshold lies above the null,
    and P(θ < null | data) when its quantile at the threshold lies below.
    """

    def chances(score: float) -> Chances:
        return chances_of_quantile(
            model, model.likelihood, ns[:, None], thetas, score=score, point=np.array(null)
        )

    score = scipy.special.ndtri(threshold)
    if alternative == "less":
        # A probability that only equals the threshold is no success.
        return chances(np.nextafter(score, np.inf)).at_or_below
    return chances(-score).above
