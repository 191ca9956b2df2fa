"""Sets of outcomes, such as those at which a trial stops, and sums over them.

The outcomes lie along lines. With one arm, each look is a line of the statistic's values. With two
arms, the lines cross the table of both arms' outcomes at one look.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.numerics.quadrature import Pieces
from conjugacy_models.numerics.roots import bisect

STENCIL = np.arange(-5, 7)
"""The nodes whose polynomial stands for a smooth function between the nodes 0 and 1."""

_POWERS = np.arange(1, STENCIL.size + 1)
_FROM_MOMENTS = np.linalg.inv(np.vander(STENCIL.astype(float), increasing=True))


def interpolating_weights(fraction: Array) -> Array:
    """Of the stencil's nodes, along a last axis, for the value at this fraction past node 0."""
    powers = np.vander(fraction.ravel(), STENCIL.size, increasing=True)
    return (powers @ _FROM_MOMENTS).reshape(*fraction.shape, STENCIL.size)


def _end_weights(fraction: Array) -> Array:
    """What turns a sum from node 1 on into the integral from this fraction past node 0.

    This is the Euler–Maclaurin formula, applied to the stencil's polynomial.
    """
    bernoulli_at_1 = scipy.special.bernoulli(STENCIL.size)[1:] * (-1.0) ** _POWERS
    return ((bernoulli_at_1 - fraction[:, None] ** _POWERS) / _POWERS) @ _FROM_MOMENTS


@dataclass(frozen=True, eq=False)
class Region:
    """A part of each line, known by where the line crosses its border. It has `&`, `|` and `~`.

    Examples
    --------
    >>> past_2 = Region.past(np.array([2.5]))
    >>> past_4 = Region.past(np.array([4.5]))
    >>> (past_2 & ~past_4).weights(7, is_smooth=False)
    array([[0., 0., 0., 1., 1., 0., 0.]])
    """

    starts_inside: Array
    """For each line, whether its lowest values are in the region."""
    line: Array
    place: Array
    """The crossings, in order of line and then of place. Between counts they are at halves."""

    @classmethod
    def whole_lines(cls, is_inside: Array) -> Self:
        return cls(is_inside, np.empty(0, dtype=int), np.empty(0))

    @classmethod
    def past(cls, places: Array) -> Self:
        """All that lies above one place on each line. That may be infinite."""
        line = np.flatnonzero(np.isfinite(places))
        return cls(places == -np.inf, line, places[line])

    @classmethod
    def scanned(
        cls, holds: Callable[[Array, Array], Array], line: Array, place: Array, *, whole: bool
    ) -> Self:
        """Where a condition holds, if it changes at most once between neighbours of these points.

        They are in order, and every line has some. The condition takes lines and places.
        """
        inside = holds(line, place)
        is_first = np.diff(line, prepend=-1) > 0
        before = np.flatnonzero((inside[:-1] != inside[1:]) & ~is_first[1:])
        if not before.size:
            return cls.whole_lines(inside[is_first])

        def is_unchanged(places: Array) -> Array:
            return holds(line[before], places) == inside[before]

        last = bisect(is_unchanged, place[before], place[before + 1], whole=whole)
        return cls(inside[is_first], line[before], last + 0.5 if whole else last)

    def __invert__(self) -> "Region":
        return Region(~self.starts_inside, self.line, self.place)

    def __or__(self, other: "Region") -> "Region":
        return ~(~self & ~other)

    def __and__(self, other: "Region") -> "Region":
        line = np.r_[self.line, other.line]
        place = np.r_[self.place, other.place]
        order = np.lexsort((place, line))
        line = line[order]
        place = place[order]
        is_own = order < self.line.size
        inside = self._is_inside_after(line, is_own) & other._is_inside_after(line, ~is_own)

        # Where crossings coincide, only the state after the last of them counts.
        is_last = (np.diff(line, append=-1) != 0) | (np.diff(place, append=0) != 0)
        line, place, inside = line[is_last], place[is_last], inside[is_last]
        starts_inside = self.starts_inside & other.starts_inside
        is_first = np.diff(line, prepend=-1) > 0
        changes = inside != np.where(is_first, starts_inside[line], np.roll(inside, 1))
        return Region(starts_inside, line[changes], place[changes])

    def _is_inside_after(self, line: Array, is_own: Array) -> Array:
        """After each of some crossings in order, among which are all of this region's own."""
        crossed = np.cumsum(is_own) - np.searchsorted(self.line, line)
        return self.starts_inside[line] ^ (crossed % 2 == 1)

    @property
    def signs(self) -> Array:
        """1 at each crossing into the region, and −1 at each one out of it."""
        enters = self._is_inside_after(self.line, np.ones(self.line.size, dtype=bool))
        return np.where(enters, 1.0, -1.0)

    def on(self, line: int, origin: float = 0.0, spacing: float = 1.0) -> "Region":
        """One line alone, with its places measured from an origin and in some spacing."""
        first, stop = np.searchsorted(self.line, [line, line + 1])
        places = (self.place[first:stop] - origin) / spacing
        return Region(self.starts_inside[[line]], np.zeros(places.size, dtype=int), places)

    def pieces(self) -> Pieces:
        """Its stretches in order, whose ends may be infinite."""
        is_odd = np.bincount(self.line, minlength=self.starts_inside.size) % 2 == 1
        from_start = np.flatnonzero(self.starts_inside)
        to_end = np.flatnonzero(self.starts_inside ^ is_odd)
        line = np.r_[from_start, self.line, to_end]
        place = np.r_[np.full(from_start.size, -np.inf), self.place, np.full(to_end.size, np.inf)]
        order = np.argsort(line, kind="stable")
        return Pieces(line[order][::2], place[order][::2], place[order][1::2])

    def weights(self, size: int, *, is_smooth: bool) -> Array:
        """For a sum over the region, at the places 0, 1, … of each line: (line, place).

        With `is_smooth`, the sum is the integral of a function that is smooth across the border.
        """
        signs = self.signs
        node_before = np.floor(self.place)
        steps = np.zeros((self.starts_inside.size, size + 1))
        steps[:, 0] = self.starts_inside
        np.add.at(steps, (self.line, np.clip(node_before + 1, 0, size).astype(int)), signs)
        weights = np.cumsum(steps, axis=1, out=steps)
        if is_smooth:
            nodes = node_before[:, None] + STENCIL
            nodes = np.where((nodes >= 0) & (nodes < size), nodes, size)  # the spare last column
            corrections = signs[:, None] * _end_weights(self.place - node_before)
            np.add.at(weights, (self.line[:, None], nodes.astype(int)), corrections)
        return weights[:, :-1]


def all_of(regions: Iterable[Region], lines: int) -> Region:
    """Where every condition of an outcome holds. With none, that is nowhere."""
    given = list(regions)
    if not given:
        return Region.whole_lines(np.zeros(lines, dtype=bool))
    return reduce(operator.and_, given)


class Stops(NamedTuple):
    """Where a trial stops. The two do not overlap."""

    success: Region
    futility: Region

    @classmethod
    def with_success_first(cls, success: Region, futility: Region) -> Self:
        return cls(success, futility & ~success)

    @property
    def neither(self) -> Region:
        return ~(self.success | self.futility)
