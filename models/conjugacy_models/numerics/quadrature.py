"""Adaptive Clenshaw–Curtis quadrature that refines all rough panels in one array call.

`subdivide` drives the rule, and a caller says only which panels are too rough. The integrals and
the sums that most callers want follow it.

SciPy's integrators refine one region at a time, which is too slow when a call solves for
thousands of posterior quantiles, and its `tanhsinh` misses jumps. Here the nodes include each
panel's ends, so a jump or a narrow peak cannot hide beside an edge.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models.checks import Array, Floats
from conjugacy_models.numerics.arrays import batch_slices

type Integrand = Callable[[Array], Array]
"""Maps S points to an array of shape (..., S). Any leading axes hold several quantities."""

type RowIntegrand = Callable[[Array, Array], Array]
"""From the rows of some panels and their nodes, to an array of shape (..., panel, node)."""

# The rule on [−1, 1]. The matrices act on a function's values at the nodes.
NODES = chebyshev.chebpts2(17)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, NODES.size - 1))
_TO_ANTIDERIVATIVE = chebyshev.chebint(_TO_SERIES, lbnd=-1)
WEIGHTS = _TO_ANTIDERIVATIVE.sum(axis=0)
TO_SLOPES = chebyshev.chebvander(NODES, NODES.size - 2) @ chebyshev.chebder(_TO_SERIES)
ANTIDERIVATIVE_TERMS = len(_TO_ANTIDERIVATIVE)

TOLERANCE = 1e-10
_MAX_DEPTH = 50
# Rounding noise in an integrand looks rough at every scale, so the panels are rationed.
_SPARE_PANELS = 400
_PANELS_A_PIECE = 4

# For an integrand that may jump anywhere.
_TOLERANCE_A_JUMP = 1e-11
_PANELS_AT_ONCE = 512
_MOST_PANELS = 1_000_000
_SCANNED_PANELS_A_GAP = 512
_ROUGH = 1e-9  # as a share of the function's size

_MAX_TERMS = 10_001
_TERMS_AT_ONCE = 4096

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

    def panels(self, integrand: RowIntegrand) -> "Panels":
        values = integrand(self.row, nodes(self.left, self.right))
        return Panels(self.row, self.left, self.right, values)

    def batches(self) -> list["Pieces"]:
        batches = batch_slices(self.row.size, _PANELS_AT_ONCE)
        return [Pieces(self.row[some], self.left[some], self.right[some]) for some in batches]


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

    @property
    def magnitudes(self) -> Array:
        """The integrals of the absolute value."""
        return self._replace(values=np.abs(self.values)).integrals

    @property
    def errors(self) -> Array:
        """From the last Chebyshev terms, less what the rounding of the nodes alone would cause."""
        last_terms = np.abs(self.values @ _TO_SERIES[-2:].T).sum(axis=-1)
        rounding = np.spacing(np.abs(self.left)) * np.abs(self.values).max(axis=-1)
        return last_terms * self.half_width - 4 * rounding

    @property
    def antiderivatives(self) -> Array:
        """Chebyshev series for the integral from each panel's start to a position in [−1, 1]."""
        series = self.values @ _TO_ANTIDERIVATIVE.T
        series *= self.half_width[:, None]
        return series

    def sum_by_row(self, amounts: Array) -> Array:
        """From shape (..., panel) to (..., row)."""
        if not self.row.any():  # much the quicker, with many quantities
            return amounts.sum(axis=-1, keepdims=True)
        return np.apply_along_axis(lambda each: np.bincount(self.row, each), -1, amounts)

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


def subdivide(
    integrand: RowIntegrand, pieces: Pieces, too_rough: Callable[[Panels], Array]
) -> Panels:
    """Halve the pieces until none is too rough for any quantity.

    `too_rough` sees all the panels each time, so that it can weigh one against the whole.
    """
    panels = pieces.panels(integrand)
    ration = _SPARE_PANELS + _PANELS_A_PIECE * np.bincount(pieces.row)
    for _ in range(_MAX_DEPTH):
        has_room = np.bincount(panels.row) < ration
        split = _for_any_quantity(too_rough(panels)) & has_room[panels.row]
        if not split.any():
            break
        panels = join([panels.take(~split), panels.take(split).halves().panels(integrand)])
    return panels


def _for_any_quantity(is_rough: Array) -> Array:
    return is_rough.any(axis=tuple(range(is_rough.ndim - 1)))


def in_every_row(integrand: Integrand) -> RowIntegrand:
    def at_nodes(_: Array, points: Array) -> Array:
        values = integrand(points.ravel())
        return values.reshape(*values.shape[:-1], *points.shape)

    return at_nodes


# Integrals.


def integrate(integrand: Integrand, edges: Array, floor: Floats = 0.0) -> Array:
    """The integral from the least edge to the greatest; the others say where to look.

    The tolerance is relative to the integral of the absolute value, or to `floor` if that is more.
    An integrand that may be nothing but rounding noise needs a floor.
    """
    return _smooth_panels(in_every_row(integrand), np.unique(edges), floor).integrals.sum(axis=-1)


def integrate_rows(integrand: RowIntegrand, edges: Array, tolerance: float) -> Array:
    """An integral for each row of sorted edges, along a last axis. Each has panels of its own."""
    panels = _smooth_panels(integrand, edges, floor=0.0, tolerance=tolerance)
    return panels.sum_by_row(panels.integrals)


def _smooth_panels(
    integrand: RowIntegrand, edges: Array, floor: Floats, tolerance: float = TOLERANCE
) -> Panels:
    least_size = np.asarray(floor)[..., None]

    def too_rough(panels: Panels) -> Array:
        sizes = np.maximum(panels.sum_by_row(panels.magnitudes), least_size)
        return panels.errors > tolerance * sizes[..., panels.row]

    return subdivide(integrand, Pieces.between(edges), too_rough)


def integrate_across_jumps(integrand: Integrand, edges: Array, floor: Floats = 0.0) -> Array:
    """`integrate` for any number of jumps."""
    pieces = Pieces.between(np.unique(edges))
    return integrate_rows_across_jumps(in_every_row(integrand), pieces, floor)[..., 0]


def integrate_rows_across_jumps(integrand: RowIntegrand, pieces: Pieces, floor: Floats) -> Array:
    """Each row's part of one integral. A rough panel is halved until too narrow to matter.

    That can take more panels than memory holds, and `subdivide` keeps them all. So here each is
    judged once, against a size that is fixed at the start, and is then added up and dropped.
    """
    waiting = pieces.batches()
    magnitudes = [batch.panels(integrand).magnitudes.sum(axis=-1) for batch in waiting]
    size = np.maximum(np.sum(magnitudes, axis=0), floor)
    total = np.zeros((*size.shape, pieces.row.max() + 1))
    panels_tried = 0
    while waiting:
        panels = waiting.pop().panels(integrand)
        is_rough = _for_any_quantity(panels.errors > _TOLERANCE_A_JUMP * size[..., None])
        is_rough &= (panels.left < panels.middle) & (panels.middle < panels.right)
        _add_by_row(total, panels.row, np.where(is_rough, 0, panels.integrals))
        waiting += panels.take(is_rough).halves().batches()
        panels_tried += panels.row.size
        if panels_tried > _MOST_PANELS:
            raise ValueError(
                "the function jumps too often to be integrated over the data. It must give the "
                "same answer whenever it gets the same data"
            )
    return total


def _add_by_row(total: Array, row: Array, amounts: Array) -> None:
    """Both have the rows along their last axis. Neighbours of one row are first added together."""
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    np.add.at(total.T, row[starts], np.add.reduceat(amounts, starts, axis=-1).T)


def rough_places(function: Integrand, edges: Array) -> Array:
    """Edges about each jump or kink, from a scan far finer than an integral could afford."""
    edges = np.unique(edges)
    fine = np.unique(np.linspace(edges[:-1], edges[1:], _SCANNED_PANELS_A_GAP + 1))
    panels = Pieces.between(fine).panels(in_every_row(function))
    panels = panels._replace(values=np.where(np.isinf(panels.values), 0, panels.values))
    size = np.ptp(panels.values, axis=-1) * panels.half_width
    is_rough = _for_any_quantity(panels.errors > _ROUGH * size)
    return np.r_[panels.left[is_rough], panels.right[is_rough]]


# Sums over whole numbers.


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


def sum_every_term(term: Integrand, first: float, last: float) -> Array:
    """The sum from `first` to `last` term by term, so that the terms may jump anywhere."""
    totals = [
        term(np.arange(start, min(start + _TERMS_AT_ONCE, last + 1))).sum(axis=-1)
        for start in np.arange(first, last + 1, _TERMS_AT_ONCE)
    ]
    return np.sum(totals, axis=0)


def sum_rows(term: RowIntegrand, pieces: Pieces) -> Array:
    """Each row's sum, term by term, over the whole numbers in its pieces. There must be some."""
    lengths = (pieces.right - pieces.left + 1).astype(int)
    ends = np.cumsum(lengths)
    total = None
    for some in batch_slices(ends[-1], _TERMS_AT_ONCE):
        index = np.arange(some.start, some.stop)
        piece = np.searchsorted(ends, index, "right")
        numbers = pieces.right[piece] - (ends[piece] - 1 - index)
        terms = term(pieces.row[piece], numbers[:, None])[..., 0]
        if total is None:
            total = np.zeros((*terms.shape[:-1], pieces.row.max() + 1))
        _add_by_row(total, pieces.row[piece], terms)
    return np.asarray(total)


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
        return _Sum(sum_every_term(term, first, last), jumps=np.empty(0))

    def integral_share(k: Array) -> Array:
        from_end = np.minimum(k - first, last - k)
        return scipy.special.ndtr((from_end - _HAND_OVER_AT) / _HAND_OVER_SD)

    def shared_term(k: Array) -> Array:
        return term(k) * integral_share(k)

    inward = np.geomspace(_HAND_OVER_START, (last - first) / 2, 12)
    inner = np.r_[edges, first + inward, last - inward]
    inner = np.clip(inner, first + _HAND_OVER_START, last - _HAND_OVER_START)
    panels = _smooth_panels(in_every_row(shared_term), np.unique(inner), floor)
    ends = np.r_[first + np.arange(_HAND_OVER_END), last - np.arange(_HAND_OVER_END)]
    near_ends = np.sum(term(ends) * (1 - integral_share(ends)), axis=-1)

    was_split = ~(np.isin(panels.left, inner) & np.isin(panels.right, inner))
    jumps = np.unique(np.floor(panels.left[was_split & (panels.half_width < 0.5)]))
    # Terms this near a cut are added singly, so one cut serves them all.
    jumps = jumps[np.diff(jumps // _TERMS_A_CUT, prepend=-np.inf) > 0]
    return _Sum(panels.integrals.sum(axis=-1) + near_ends, jumps)
