"""The expected local information ratio (ELIR) of a prior that is known only by its density.

ELIR = E[−(log p)″(θ) · Var(x | θ)] = −∫ p(θ) · Var(x | θ) d(score), where the score is (log p)′.
The second form is summed on a fine grid, so that a kink in the density counts too.
"""

from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.distributions.numerical import NumericalDistribution
from conjugacy_models.likelihood import Likelihood

_SCORES = np.linspace(-6, 6, 24_001)
_POINTS_IN_A_TAIL = 1000
_LARGEST_LANDMARK_SCORE = 7.5
_POINTS_AMONG_COMPONENTS = 100_000
_NEGLIGIBLE_LOG_DENSITY = -200

# PyMC's density loses its digits as θ nears the upper of two ends. These are distances in `u`.
_LAST_PRECISE = 18
_LEAST_PAST_MEDIAN = 8
_LAST_TAIL = 3

# A sum has no limit if this share of it comes from the tails, or changes with the grid.
_DIVERGENT_TAIL_SHARE = 0.01
_DIVERGENT_CHANGE = 0.1


class _Grid(NamedTuple):
    u: Array
    tails_below: float
    tails_above: float


def elir(prior: NumericalDistribution, likelihood: Likelihood) -> float:
    """The prior's worth in observations, or inf where its information diverges."""
    grid = _grid(prior)
    terms = _terms(prior, likelihood, grid.u)
    if not np.isfinite(terms).all():  # the density falls to nothing within its range
        return np.inf
    total = float(terms.sum())
    size = max(abs(total), 1)

    inner = grid.u[1:-1]
    lower_tail = terms[inner < grid.tails_below].sum()
    upper_tail = terms[inner > grid.tails_above].sum()
    if abs(lower_tail) + abs(upper_tail) > _DIVERGENT_TAIL_SHARE * size:
        return np.inf
    # Where the density jumps or is infinite, the sum grows without limit as the grid gets finer.
    for stride in (2, 3):
        coarser = _terms(prior, likelihood, grid.u[::stride]).sum()
        if not abs(coarser - total) <= _DIVERGENT_CHANGE * size:
            return np.inf
    return total


def _grid(prior: NumericalDistribution) -> _Grid:
    u = prior.from_normal(_SCORES)
    bulk = u[[_POINTS_IN_A_TAIL, -_POINTS_IN_A_TAIL]]
    landmarks = prior.landmarks()
    if landmarks.size:  # quantiles step over light components, and the valleys between them
        bulk = np.r_[bulk, landmarks[np.abs(prior.to_normal(landmarks)) < _LARGEST_LANDMARK_SCORE]]
        fine = prior.grid(at_least=_POINTS_AMONG_COMPONENTS)
        u = fine[(fine >= min(u[0], bulk.min())) & (fine <= max(u[-1], bulk.max()))]
    if all(prior.domain.bounded):
        last = max(_LAST_PRECISE, float(prior.from_normal(0.0)) + _LEAST_PAST_MEDIAN)
        u = u[u <= last]
        bulk = np.minimum(bulk, last - _LAST_TAIL)
    return _Grid(np.unique(u), tails_below=bulk.min(), tails_above=bulk.max())


def _terms(prior: NumericalDistribution, likelihood: Likelihood, u: Array) -> Array:
    """The integral's term at each point but the first and the last."""
    log_pdf = prior.log_density(u) - prior.domain.log_jacobian(u)
    noise = likelihood.unit_variance(prior.domain.constrain(u))
    with np.errstate(all="ignore"):
        score = np.diff(log_pdf) / prior.domain.distance(u[:-1], u[1:])
        terms = -np.diff(score) * (np.exp(log_pdf) * noise)[1:-1]
    return np.where(log_pdf[1:-1] < _NEGLIGIBLE_LOG_DENSITY, 0, terms)
