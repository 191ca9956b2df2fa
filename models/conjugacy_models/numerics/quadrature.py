"""Adaptive Clenshaw–Curtis quadrature that refines all rough panels in one array call.

SciPy's integrators refine one region at a time, which is too slow when a call solves for
thousands of posterior quantiles. The nodes include each panel's ends, so a jump or a narrow
peak cannot hide beside an edge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models.checks import Array

type Integrand = Callable[[Array], Array]
"""Maps S points to an array of shape (..., S)."""

NODES = chebyshev.chebpts2(17)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, NODES.size - 1))
TO_ANTIDERIVATIVE = chebyshev.chebint(_TO_SERIES, lbnd=-1)
WEIGHTS = TO_ANTIDERIVATIVE.sum(axis=0)

_TOLERANCE = 1e-10
_MAX_DEPTH = 50
# Rounding noise in an integrand looks rough at every scale, so the panels are rationed.
_SPARE_PANELS = 400
_PANELS_A_PIECE = 4
_MAX_TERMS = 10_001


class Panels(NamedTuple):
    """Pieces of one or more integrals; `row` says which integral each belongs to."""

    row: Array
    left: Array
    right: Array
    values: Array  # (..., panel, node)

    @property
    def half_width(self) -> Array:
        return (self.right - self.left) / 2


def nodes(left: Array, right: Array) -> Array:
    return left[..., None] + (right - left)[..., None] * (NODES + 1) / 2


def error_bound(panels: Panels) -> Array:
    """From the last Chebyshev terms, less what the rounding of the nodes alone would cause."""
    last_terms = np.abs(panels.values @ _TO_SERIES[-2:].T).sum(axis=-1)
    rounding = np.spacing(np.abs(panels.left)) * np.abs(panels.values).max(axis=-1)
    return last_terms * panels.half_width - 4 * rounding


def ceiling(panels: Panels) -> Array:
    """The most that a concave function could reach between a panel's nodes.

    Such a function lies below each chord's continuation past its ends.
    """
    values = np.ascontiguousarray(panels.values.T)  # NumPy is slow along a short last axis
    gaps = np.diff(NODES)[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.diff(values, axis=0) / gaps
        onwards = values[1:-1] + slopes[:-1] * gaps[1:]
        backwards = values[1:-1] - slopes[1:] * gaps[:-1]
    continued = np.maximum(onwards, backwards)
    return np.where(continued < np.inf, continued, -np.inf).max(axis=0)


def subdivide(
    evaluate: Callable[[Array, Array], Array],
    pieces: tuple[Array, Array, Array],
    too_rough: Callable[[Panels], Array],
) -> Panels:
    """Halve the (row, left, right) pieces until none is too rough."""
    row, left, right = pieces
    panels = Panels(row, left, right, evaluate(row, nodes(left, right)))
    ration = _SPARE_PANELS + _PANELS_A_PIECE * np.bincount(row)
    for _ in range(_MAX_DEPTH):
        split = too_rough(panels) & (np.bincount(panels.row) < ration)[panels.row]
        if not split.any():
            break
        middle = (panels.left + panels.half_width)[split]
        row = np.tile(panels.row[split], 2)
        left = np.concatenate([panels.left[split], middle])
        right = np.concatenate([middle, panels.right[split]])
        panels = Panels(
            np.concatenate([panels.row[~split], row]),
            np.concatenate([panels.left[~split], left]),
            np.concatenate([panels.right[~split], right]),
            np.concatenate([panels.values[..., ~split, :], evaluate(row, nodes(left, right))], -2),
        )
    return panels


def _smooth_panels(integrand: Integrand, edges: Array) -> Panels:
    def evaluate(_: Array, points: Array) -> Array:
        values = integrand(points.ravel())
        return values.reshape(*values.shape[:-1], *points.shape)

    def too_rough(panels: Panels) -> Array:
        size = np.sum((np.abs(panels.values) @ WEIGHTS) * panels.half_width, -1, keepdims=True)
        rough = error_bound(panels) > _TOLERANCE * size
        return rough.reshape(-1, panels.row.size).any(axis=0)

    edges = np.unique(edges)
    pieces = np.zeros(edges.size - 1, dtype=int), edges[:-1], edges[1:]
    return subdivide(evaluate, pieces, too_rough)


def _total(panels: Panels) -> Array:
    return np.sum((panels.values @ WEIGHTS) * panels.half_width, axis=-1)


def integrate(integrand: Integrand, edges: Array) -> Array:
    """The integral from the least edge to the greatest; the others say where to look."""
    return _total(_smooth_panels(integrand, edges))


class _Sum(NamedTuple):
    total: Array
    jumps: Array
    """Whole numbers beside which the terms change too fast for an integral to stand for them."""


def _sum_as_if_smooth(term: Integrand, edges: Array) -> _Sum:
    """A long sum is taken term by term near its ends and as an integral between them.

    With a smooth hand-over the two agree to rounding for smooth terms (Poisson summation).
    """
    first, last = edges.min(), edges.max()
    if last - first < _MAX_TERMS:
        chunks = np.array_split(np.arange(first, last + 1), 1 + (last - first) // 2048)
        return _Sum(np.sum([term(chunk).sum(axis=-1) for chunk in chunks], axis=0), np.empty(0))

    def inner_share(k: Array) -> Array:
        return scipy.special.ndtr((np.minimum(k - first, last - k) - 60) / 5)

    ends = np.concatenate([first + np.arange(110), last - np.arange(110)])
    inward = np.geomspace(15, (last - first) / 2, 12)
    inner = np.clip(np.r_[edges, first + inward, last - inward], first + 15, last - 15)
    middle = _smooth_panels(lambda k: term(k) * inner_share(k), inner)
    was_split = ~(np.isin(middle.left, inner) & np.isin(middle.right, inner))
    jumps = np.unique(np.floor(middle.left[was_split & (middle.half_width < 0.5)]))
    # Terms this near a cut are added singly, so one cut serves them all.
    jumps = jumps[np.diff(jumps // 16, prepend=-np.inf) > 0]
    return _Sum(_total(middle) + np.sum(term(ends) * (1 - inner_share(ends)), axis=-1), jumps)


def sum_over_integers(term: Integrand, edges: Array) -> Array:
    """The sum over the whole numbers from the least edge to the greatest, cut at any jumps."""
    total, jumps = _sum_as_if_smooth(term, edges)
    if not jumps.size:
        return total
    stretches = zip(np.r_[edges.min(), jumps + 1], np.r_[jumps, edges.max()], strict=True)
    totals = [_sum_as_if_smooth(term, np.clip(edges, *stretch)).total for stretch in stretches]
    return np.sum(totals, axis=0)
