"""Adaptive Clenshaw–Curtis quadrature that refines all rough panels in one array call.

SciPy's integrators refine one region at a time, which is too slow when a call solves for
thousands of posterior quantiles. The nodes include each panel's ends, so a jump or a narrow
peak cannot hide beside an edge.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models.checks import Array, Floats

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
_TERMS_AT_ONCE = 2048

# A long sum hands over from single terms to an integral by a Normal CDF. These count terms from
# either end: the hand-over's middle and sd, and where it is 0 and 1 to rounding.
_HAND_OVER_AT = 60
_HAND_OVER_SD = 5
_HAND_OVER_START = 15
_HAND_OVER_END = 110
_TERMS_A_CUT = 16


class Pieces(NamedTuple):
    """Stretches of one or more integrals; `row` says which integral each belongs to."""

    row: Array
    left: Array
    right: Array

    @classmethod
    def between(cls, edges: Array) -> Self:
        """The gaps between sorted edges, which have a row for each integral."""
        edges = np.atleast_2d(edges)
        row, column = np.nonzero(np.diff(edges) > 0)
        return cls(row, edges[row, column], edges[row, column + 1])


class Panels(NamedTuple):
    """Pieces, with the integrand's values at their nodes."""

    row: Array
    left: Array
    right: Array
    values: Array  # (..., panel, node)

    @property
    def half_width(self) -> Array:
        return (self.right - self.left) / 2

    @property
    def middle(self) -> Array:
        return self.left + self.half_width

    @property
    def integrals(self) -> Array:
        return (self.values @ WEIGHTS) * self.half_width

    def take(self, index: Array) -> "Panels":
        values = self.values[..., index, :]
        return Panels(self.row[index], self.left[index], self.right[index], values)

    def halves(self) -> Pieces:
        return Pieces(
            row=np.tile(self.row, 2),
            left=np.concatenate([self.left, self.middle]),
            right=np.concatenate([self.middle, self.right]),
        )


def join(parts: Sequence[Panels]) -> Panels:
    return Panels(
        row=np.concatenate([part.row for part in parts]),
        left=np.concatenate([part.left for part in parts]),
        right=np.concatenate([part.right for part in parts]),
        values=np.concatenate([part.values for part in parts], axis=-2),
    )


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
    evaluate: Callable[[Array, Array], Array], pieces: Pieces, too_rough: Callable[[Panels], Array]
) -> Panels:
    """Halve the pieces until none is too rough. `evaluate` takes their rows and their nodes."""

    def with_values(new: Pieces) -> Panels:
        return Panels(new.row, new.left, new.right, evaluate(new.row, nodes(new.left, new.right)))

    panels = with_values(pieces)
    ration = _SPARE_PANELS + _PANELS_A_PIECE * np.bincount(pieces.row)
    for _ in range(_MAX_DEPTH):
        has_room = np.bincount(panels.row) < ration
        split = too_rough(panels) & has_room[panels.row]
        if not split.any():
            break
        panels = join([panels.take(~split), with_values(panels.take(split).halves())])
    return panels


def _smooth_panels(integrand: Integrand, edges: Array, floor: Floats) -> Panels:
    def evaluate(_: Array, points: Array) -> Array:
        values = integrand(points.ravel())
        return values.reshape(*values.shape[:-1], *points.shape)

    def too_rough(panels: Panels) -> Array:
        absolute = panels._replace(values=np.abs(panels.values))
        size = np.maximum(absolute.integrals.sum(axis=-1), floor)
        rough = error_bound(panels) > _TOLERANCE * size[..., None]
        return rough.reshape(-1, panels.row.size).any(axis=0)

    return subdivide(evaluate, Pieces.between(np.unique(edges)), too_rough)


def integrate(integrand: Integrand, edges: Array, floor: Floats = 0.0) -> Array:
    """The integral from the least edge to the greatest; the others say where to look.

    The tolerance is relative to the integral of the absolute value, or to `floor` if that is more.
    An integrand that may be nothing but rounding noise needs a floor.
    """
    return _smooth_panels(integrand, edges, floor).integrals.sum(axis=-1)


class _Sum(NamedTuple):
    total: Array
    jumps: Array
    """Whole numbers beside which the terms change too fast for an integral to stand for them."""


def _sum_as_if_smooth(term: Integrand, edges: Array, floor: Floats) -> _Sum:
    """A long sum is taken term by term near its ends and as an integral between them.

    With a smooth hand-over the two agree to rounding for smooth terms (Poisson summation).
    """
    first, last = edges.min(), edges.max()
    if last - first < _MAX_TERMS:
        chunks = np.array_split(np.arange(first, last + 1), 1 + (last - first) // _TERMS_AT_ONCE)
        total = np.sum([term(chunk).sum(axis=-1) for chunk in chunks], axis=0)
        return _Sum(total, jumps=np.empty(0))

    def integral_share(k: Array) -> Array:
        from_end = np.minimum(k - first, last - k)
        return scipy.special.ndtr((from_end - _HAND_OVER_AT) / _HAND_OVER_SD)

    inward = np.geomspace(_HAND_OVER_START, (last - first) / 2, 12)
    inner = np.r_[edges, first + inward, last - inward]
    inner = np.clip(inner, first + _HAND_OVER_START, last - _HAND_OVER_START)
    panels = _smooth_panels(lambda k: term(k) * integral_share(k), inner, floor)
    ends = np.r_[first + np.arange(_HAND_OVER_END), last - np.arange(_HAND_OVER_END)]
    near_ends = np.sum(term(ends) * (1 - integral_share(ends)), axis=-1)

    was_split = ~(np.isin(panels.left, inner) & np.isin(panels.right, inner))
    jumps = np.unique(np.floor(panels.left[was_split & (panels.half_width < 0.5)]))
    # Terms this near a cut are added singly, so one cut serves them all.
    jumps = jumps[np.diff(jumps // _TERMS_A_CUT, prepend=-np.inf) > 0]
    return _Sum(panels.integrals.sum(axis=-1) + near_ends, jumps)


def sum_over_integers(term: Integrand, edges: Array, floor: Floats = 0.0) -> Array:
    """The sum over the whole numbers from the least edge to the greatest, cut at any jumps."""
    whole = _sum_as_if_smooth(term, edges, floor)
    if not whole.jumps.size:
        return whole.total
    firsts = np.r_[edges.min(), whole.jumps + 1]
    lasts = np.r_[whole.jumps, edges.max()]
    totals = [
        _sum_as_if_smooth(term, np.clip(edges, first, last), floor).total
        for first, last in zip(firsts, lasts, strict=True)
    ]
    return np.sum(totals, axis=0)
