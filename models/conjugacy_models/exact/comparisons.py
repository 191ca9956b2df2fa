"""Data against the prior, and one group against another."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics import quadrature

_STEPS = np.array([-40, -16, -8, -4, -2, 0, 2, 4, 8, 16, 40])


def _prior_edges(prior: Distribution) -> Array:
    """Panels that resolve the prior: each is halved until it holds the mass that it should."""
    edges = np.r_[prior.from_normal(np.arange(-7.0, 8.0)), prior.domain.unconstrain(prior.mode())]
    edges = np.unique(edges[np.isfinite(edges)])

    def misses_mass(panels: quadrature.Panels) -> Array:
        below, up_to = scipy.special.ndtr(prior.to_normal(np.array([panels.left, panels.right])))
        found = panels.values @ quadrature.WEIGHTS * panels.half_width
        return np.abs(found - (up_to - below)) > 1e-7

    pieces = np.zeros(edges.size - 1, dtype=int), edges[:-1], edges[1:]
    panels = quadrature.subdivide(lambda _, u: np.exp(prior.log_density(u)), pieces, misses_mass)
    return np.union1d(panels.left, panels.right)


def prior_predictive_tails(model: ExactModel, data: Data) -> tuple[Array, Array]:
    """The prior's chances of a statistic this low or lower, and of one this high or higher."""
    likelihood, prior = model.likelihood, model.prior
    prior_edges = _prior_edges(prior)
    centre, scale = likelihood.locate(data)
    own = prior.domain.convert(centre[:, None] + scale[:, None] * _STEPS, likelihood.domain)
    shared = np.broadcast_to(prior_edges, (len(own), prior_edges.size))
    edges = np.sort(np.c_[shared, np.clip(own, prior_edges[0], prior_edges[-1])], axis=1)
    row, panel = np.nonzero(np.diff(edges) > 0)
    left, right = edges[row, panel], edges[row, panel + 1]
    u = quadrature.nodes(left, right)
    weights = np.exp(prior.log_density(u)) * quadrature.WEIGHTS * (right - left)[:, None]
    theta = prior.domain.constrain(u)
    each = Data(data.n[row, None], data.statistic[row, None])

    # A tail is monotone in θ, so only a panel whose ends differ needs its other nodes.
    at_ends = np.array(likelihood.tails(each, theta[:, [0, -1]]))
    varies = np.ptp(at_ends[0], axis=1) > 1e-13
    tails = np.repeat(at_ends.mean(axis=-1, keepdims=True), theta.shape[1], axis=-1)
    tails[:, varies] = likelihood.tails(Data(*(a[varies] for a in each)), theta[varies])
    at_most, at_least = tails
    if likelihood.discrete:
        log_kernel = likelihood.log_kernel(likelihood.domain.convert(u, prior.domain), each)
        at_least += np.exp(log_kernel + likelihood.log_constant(each))
    mass = np.bincount(row, weights.sum(axis=1))
    low, high = (np.bincount(row, np.vecdot(weights, tail)) / mass for tail in (at_most, at_least))
    return low, high


def prior_predictive_tail(model: ExactModel, data: Data) -> Array:
    """The lesser of the prior's chances of a statistic this low or this high."""
    return np.minimum(*prior_predictive_tails(model, data))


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
