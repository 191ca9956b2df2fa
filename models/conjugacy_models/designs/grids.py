"""Panels on which an arm's posteriors are all smooth, and a rule that resolves both arms.

One rule serves every pair of outcomes, which is what makes a whole design quick to judge.
"""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import finite_unique

_SCORES = np.arange(-8.0, 9, 2)
_TOLERANCE = 1e-10
_MISSING_MASS = 1e-7
_NEGLIGIBLE = 1e-16
_TOWARDS_AN_END = np.arange(-30.0, 31, 2)
_GAUSS_POINTS = 16


class Grid(NamedTuple):
    """The edges of panels, on the unconstrained scale of `domain`."""

    edges: Array
    domain: Support


def landmarks_of(distribution: Distribution) -> Array:
    """Values of `u` that span a single distribution, and each of its peaks."""
    return np.r_[distribution.from_normal(_SCORES), distribution.landmarks()]


def resolving_grid(posteriors: Distribution, candidates: Array) -> Grid:
    """For one distribution or a column of them, starting from edges that span them all."""

    def densities(_: Array, u: Array) -> Array:
        return np.exp(posteriors.log_density(u.ravel())).reshape(-1, *u.shape)

    def too_rough(panels: quadrature.Panels) -> Array:
        is_rough = quadrature.error_bound(panels) > _TOLERANCE
        is_complete = np.allclose(panels.integrals.sum(axis=-1), 1, rtol=0, atol=_MISSING_MASS)
        if not is_rough.any() and not is_complete:
            # A narrow peak hides between the nodes of some panel.
            below = scipy.special.ndtr(posteriors.to_normal(panels.left))
            up_to = scipy.special.ndtr(posteriors.to_normal(panels.right))
            is_rough = np.abs(panels.integrals - (up_to - below)) > _MISSING_MASS
        return is_rough.any(axis=0)

    pieces = quadrature.Pieces.between(finite_unique(candidates))
    panels = quadrature.subdivide(densities, pieces, too_rough)
    matters = panels.integrals.max(axis=0) > _NEGLIGIBLE
    return Grid(np.union1d(panels.left[matters], panels.right[matters]), posteriors.domain)


class Rule(NamedTuple):
    """Nodes for an integral over the control's `u`, with a row for each gap."""

    control: Array
    treatment: Array
    """The treatment's `u` where its θ is the control's plus the gap."""
    weights: Array


def joint_rule(control: Grid, treatment: Grid, gaps: Array) -> Rule:
    gaps = gaps[:, None]
    own = _shiftable_edges(control)
    other = _shifted(_shiftable_edges(treatment), treatment.domain, -gaps, control.domain)
    edges = np.c_[np.broadcast_to(own, (len(gaps), own.size)), other]
    edges = np.sort(np.clip(edges, control.edges[0], control.edges[-1]), axis=1)
    is_used = np.any(np.diff(edges) > 0, axis=0)
    left = edges[:, :-1][:, is_used, None]
    half_width = np.diff(edges)[:, is_used, None] / 2

    # Gauss's nodes avoid the edges, where a density may be infinite.
    nodes, weights = scipy.special.roots_legendre(_GAUSS_POINTS)
    u = (left + half_width * (nodes + 1)).reshape(len(gaps), -1)
    return Rule(
        control=u,
        treatment=_shifted(u, control.domain, gaps, treatment.domain),
        weights=(half_width * weights).reshape(u.shape),
    )


def _shiftable_edges(grid: Grid) -> Array:
    """Near an end of θ's range, what is smooth in `u` is no longer so once θ is shifted."""
    if not any(grid.domain.bounded):
        return grid.edges
    return np.union1d(grid.edges, np.clip(_TOWARDS_AN_END, grid.edges[0], grid.edges[-1]))


def _shifted(u: Array, source: Support, gaps: Array, target: Support) -> Array:
    """Without a gap there is no need to pass through θ, which may round to an end."""
    moved = target.unconstrain(source.constrain(u) + gaps)
    return np.where(gaps == 0, target.convert(u, source), moved)
