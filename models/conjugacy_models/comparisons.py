"""Data against the prior, and one group against another."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models import quadrature
from conjugacy_models.checks import Array
from conjugacy_models.distribution import Distribution
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

_STEPS = np.array([-40, -16, -8, -4, -2, 0, 2, 4, 8, 16, 40])


def prior_predictive_tail(model: Model, data: Data) -> Array:
    """The lesser of the prior's chances of a statistic this low or this high, to about 1e-9."""
    likelihood, prior = model.likelihood, model.prior
    prior_edges = np.unique(
        np.r_[prior.from_normal(np.arange(-7.0, 8.0)), prior.domain.unconstrain(prior.mode())]
    )
    prior_edges = prior_edges[np.isfinite(prior_edges)]
    centre, scale = likelihood.locate(data)
    own = prior.domain.convert(centre[:, None] + scale[:, None] * _STEPS, likelihood.domain)
    shared = np.broadcast_to(prior_edges, (len(own), prior_edges.size))
    edges = np.sort(np.c_[shared, np.clip(own, prior_edges[0], prior_edges[-1])], axis=1)
    u = quadrature.nodes(edges[:, :-1], edges[:, 1:])
    weights = np.exp(prior.log_density(u)) * quadrature.WEIGHTS * np.diff(edges)[..., None]
    n, statistic = (array[:, None, None] for array in data)
    theta = prior.domain.constrain(u)
    at_most = likelihood.tails(Data(n, statistic), theta)[0]
    at_least = likelihood.tails(Data(n, statistic - likelihood.discrete), theta)[1]
    tails = [np.sum(weights * tail, axis=(1, 2)) for tail in (at_most, at_least)]
    return np.minimum(*tails) / weights.sum(axis=(1, 2))


class Difference(NamedTuple):
    """Of the second θ minus the first."""

    prob_positive: float
    mean: float
    lower: float
    upper: float


def difference(
    first: Distribution, second: Distribution, weights: Array, prob: float
) -> Difference:
    """The two are independent given a last axis of hyperparameter nodes, which has `weights`."""
    if np.sum(weights * first.std()) > np.sum(weights * second.std()):
        flipped = difference(second, first, weights, prob)
        return Difference(1 - flipped.prob_positive, -flipped.mean, -flipped.upper, -flipped.lower)
    # Averaging the wider one's CDF over the narrower one keeps the integrand smooth.
    z = np.linspace(-7, 7, 10_001 if weights.size == 1 else 71)[:, None]
    weights, u = scipy.special.softmax(-(z**2) / 2) * weights, first.from_normal(z)
    theta = first.domain.constrain(u)
    mean = float(np.sum(weights * (second.mean() - first.mean())))
    reach = 1.1 * np.sum(
        weights * (second.width(1 - (1 - prob) / 8) + np.abs(second.median() - theta - mean))
    )

    def quantile(level: float) -> float:
        def excess(gap: float) -> float:
            return np.sum(weights * second.cdf(theta + gap)) - level

        span = reach / min(level, 1 - level)
        return scipy.optimize.brentq(excess, mean - span, mean + span, xtol=1e-9 * reach)

    positive = float(np.sum(weights * scipy.special.ndtr(-second.to_normal(u))))
    return Difference(positive, mean, quantile((1 - prob) / 2), quantile((1 + prob) / 2))
