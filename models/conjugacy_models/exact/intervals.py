"""The exact coverage and mean width of the equal-tailed interval that holds `prob`."""

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import interval_score
from conjugacy_models.exact.averages import average_at, average_under
from conjugacy_models.exact.power import chances_of_quantile
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, Likelihood


def coverage_at(
    model: ExactModel, ns: Array, thetas: Array, prob: float, sampling: Likelihood | None = None
) -> Array:
    """P(lower end ≤ θ) − P(upper end ≤ θ), of shape (n, θ)."""
    sampling = sampling or model.likelihood
    z = interval_score(prob)
    lower_end = chances_of_quantile(model, sampling, ns[:, None], thetas, score=-z, point=thetas)
    upper_end = chances_of_quantile(model, sampling, ns[:, None], thetas, score=z, point=thetas)
    return np.maximum(lower_end.at_or_below - upper_end.at_or_below, 0)


def coverage_under(model: ExactModel, n: float, truth: ExactModel, prob: float) -> Array:
    """The probability that the truth's posterior gives to the model's interval, on average."""
    if truth == model:
        return np.array(prob)
    z = interval_score(prob)

    def chance_of_covering(data: Data) -> list[Array]:
        assumed = model.update(data)
        actual = truth.update(data)

        def chance_below(score: float) -> Array:
            end = actual.domain.convert(assumed.from_normal(score), assumed.domain)
            return scipy.special.ndtr(actual.to_normal(end))

        return [chance_below(z) - chance_below(-z)]

    return average_under(model, truth, n, chance_of_covering)[0]


def width_at(
    model: ExactModel, ns: Array, thetas: Array, prob: float, sampling: Likelihood | None = None
) -> Array:
    """The mean width at fixed θ, of shape (n, θ)."""
    sampling = sampling or model.likelihood

    def width(data: Data, _: Array) -> Array:
        return model.update(data).width(prob)[None, None]

    return np.concatenate([average_at(sampling, n, thetas, width) for n in ns])


def width_under(model: ExactModel, n: float, truth: ExactModel, prob: float) -> Array:
    """The mean width when θ is drawn from the truth's prior."""
    return average_under(model, truth, n, lambda data: [model.update(data).width(prob)])[0]
