"""How often the posterior falls on one side of a point, which gives both power and coverage."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, Likelihood

DEFAULT_THRESHOLD = 0.975
"""The posterior probability that counts as a success, unless another is given."""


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
    low, high = sampling.window(n, theta)

    def is_at_or_below(statistic: Array) -> Array:
        posterior = model.update(Data(n, statistic))
        return posterior.to_normal(posterior.domain.unconstrain(point)) >= score

    critical = sampling.last_statistic(is_at_or_below, low, high)
    at_most, beyond = sampling.tails(Data(np.maximum(n, 1), critical), theta)
    never = ~is_at_or_below(low)
    always = is_at_or_below(high)
    return Chances(
        at_or_below=np.select([never, always], [0, 1], at_most),
        above=np.select([never, always], [1, 0], beyond),
    )


def power_at(model: ExactModel, ns: Array, thetas: Array, null: float, threshold: float) -> Array:
    """The chance that P(θ > null | data) exceeds the threshold, of shape (n, θ).

    That happens when the posterior's quantile at 1 − threshold lies above the null.
    """
    score = -scipy.special.ndtri(threshold)
    chances = chances_of_quantile(
        model, model.likelihood, ns[:, None], thetas, score=score, point=np.array(null)
    )
    return chances.above
