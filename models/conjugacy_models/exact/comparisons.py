"""Data against the prior."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import finite_unique

_ACROSS_THE_LIKELIHOOD = np.array([-40, -16, -8, -4, -2, 0, 2, 4, 8, 16, 40])
_LARGEST_SCORE = 7.0
_MASS_TOLERANCE = 1e-7
_LEVEL_TAIL = 1e-13


class Tails(NamedTuple):
    """The chances of a statistic this low or lower, and of one this high or higher."""

    at_most: Array
    at_least: Array


def prior_predictive_tails(model: ExactModel, data: Data) -> Tails:
    """Each data set's tails at a given θ, averaged over the prior."""
    likelihood = model.likelihood
    prior = model.prior
    pieces = _pieces_for_each(model, data)
    u = quadrature.nodes(pieces.left, pieces.right)
    widths = (pieces.right - pieces.left)[:, None]
    weights = np.exp(prior.log_density(u)) * quadrature.WEIGHTS * widths
    mass = np.bincount(pieces.row, weights.sum(axis=1))

    def over_prior(values: Array) -> Array:
        return np.bincount(pieces.row, np.vecdot(weights, values)) / mass

    each = Data(data.n[pieces.row, None], data.statistic[pieces.row, None])
    at_most, above = _tails_at_nodes(likelihood, each, prior.domain.constrain(u))
    exactly = likelihood.point_mass(likelihood.domain.convert(u, prior.domain), each)
    return Tails(at_most=over_prior(at_most), at_least=over_prior(above + exactly))


def prior_predictive_tail(model: ExactModel, data: Data) -> Array:
    """The lesser of the prior's chances of a statistic this low or this high."""
    tails = prior_predictive_tails(model, data)
    return np.minimum(tails.at_most, tails.at_least)


def _prior_edges(prior: Distribution) -> Array:
    """Panels that resolve the prior: each is halved until it holds the mass that it should."""
    quantiles = prior.from_normal(np.arange(-_LARGEST_SCORE, _LARGEST_SCORE + 1))
    edges = finite_unique(np.r_[quantiles, prior.domain.unconstrain(prior.mode())])

    def misses_mass(panels: quadrature.Panels) -> Array:
        below, up_to = scipy.special.ndtr(prior.to_normal(np.array([panels.left, panels.right])))
        return np.abs(panels.integrals - (up_to - below)) > _MASS_TOLERANCE

    panels = quadrature.subdivide(
        lambda _, u: np.exp(prior.log_density(u)), quadrature.Pieces.between(edges), misses_mass
    )
    return np.union1d(panels.left, panels.right)


def _pieces_for_each(model: ExactModel, data: Data) -> quadrature.Pieces:
    """For each data set, pieces of `u` that resolve both the prior and its likelihood."""
    prior_edges = _prior_edges(model.prior)
    centre, scale = model.likelihood.locate(data)
    own = centre[:, None] + scale[:, None] * _ACROSS_THE_LIKELIHOOD
    own = model.prior.domain.convert(own, model.likelihood.domain)
    own = np.clip(own, prior_edges[0], prior_edges[-1])
    shared = np.broadcast_to(prior_edges, (len(own), prior_edges.size))
    return quadrature.Pieces.between(np.sort(np.c_[shared, own], axis=1))


def _tails_at_nodes(likelihood: Likelihood, data: Data, theta: Array) -> Array:
    """`likelihood.tails`, stacked, where θ has a row of nodes for each panel."""
    # A tail is monotone in θ, so only a panel whose ends differ needs its other nodes.
    at_ends = np.array(likelihood.tails(data, theta[:, [0, -1]]))
    varies = np.ptp(at_ends[0], axis=1) > _LEVEL_TAIL
    tails = np.repeat(at_ends.mean(axis=-1, keepdims=True), theta.shape[1], axis=-1)
    tails[:, varies] = likelihood.tails(Data(data.n[varies], data.statistic[varies]), theta[varies])
    return tails
