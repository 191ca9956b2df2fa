"""Distributions known only through a log density, by one-dimensional quadrature."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, score_of_tails
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arithmetic import bisect, find_roots
from conjugacy_models.numerics.quadrature import WEIGHTS, Panels

type LogKernel = Callable[[Array, Array], Array]
"""The unnormalised log densities of the distributions numbered `row`, at `u`."""

_NEGLIGIBLE = 200.0
_WORTH_FINDING = 60.0  # a peak this far below the highest, in logs, can still move the variance
_EDGES_AT_ONCE = 20_000
_FAR = 1e4  # θ has reached its bound to rounding


class _Resolved(NamedTuple):
    panels: Panels
    """Of density relative to each row's peak, in order."""
    log_peak: Array


def _pieces_that_matter(
    factors: Sequence[LogKernel], rows: Array, edges: Array
) -> quadrature.Pieces:
    """Drop each gap between edges in which the density is sure to be negligible.

    No factor peaks between two edges, but their product can: between a prior and data that
    conflict, it is highest where both are small.
    """
    at_edges = np.array([factor(rows[:, None], edges) for factor in factors])
    with np.errstate(over="ignore"):
        at_most = np.maximum(at_edges[..., :-1], at_edges[..., 1:]).sum(axis=0)
        highest = at_edges.sum(axis=0).max(axis=1, keepdims=True)
    row, column = np.nonzero((at_most >= highest - _NEGLIGIBLE) & (np.diff(edges) > 0))
    return quadrature.Pieces(row, edges[row, column], edges[row, column + 1])


def _log_kernel(factors: Sequence[LogKernel], row: Array, u: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(sum(factor(row, u) for factor in factors))


def _resolve(factors: Sequence[LogKernel], rows: Array, edges: Array) -> _Resolved:
    count = rows.size

    def relative(panels: Panels) -> tuple[Array, Array]:
        peak = np.full(count, -1e300)
        np.maximum.at(peak, panels.row, panels.values.max(axis=1))
        return np.exp(panels.values - peak[panels.row, None]), peak

    def too_rough(panels: Panels) -> Array:
        row = panels.row
        density, peak = relative(panels)
        mass = density @ WEIGHTS * panels.half_width
        total = np.bincount(row, mass, count)
        error = quadrature.error_bound(panels._replace(values=density))
        # A large log density carries rounding noise that no refinement removes.
        noise = 1e-15 * np.abs(peak)
        tolerance = np.maximum(1e-10, noise) * total
        rough = error * _leverage(panels, mass, total) > tolerance[row]

        ceiling = quadrature.ceiling(panels)
        unseen = ceiling > panels.values.max(axis=1) + 2 + 100 * noise[row]
        divisible = panels.half_width > 64 * np.spacing(np.abs(panels.left))
        return rough | (unseen & divisible & (ceiling > peak[row] - _WORTH_FINDING))

    panels = quadrature.subdivide(
        lambda i, u: _log_kernel(factors, rows[i, None], u),
        _pieces_that_matter(factors, rows, np.sort(edges, axis=1)),
        too_rough,
    )
    density, peak = relative(panels)
    panels = panels._replace(row=rows[panels.row], values=density)
    order = np.lexsort((panels.left, panels.row))
    return _Resolved(Panels(*(array[order] for array in panels)), peak)


def _resolve_in_batches(factors: Sequence[LogKernel], edges: Array) -> _Resolved:
    rows = np.arange(len(edges))
    batches = np.array_split(rows, min(rows.size, 1 + edges.size // _EDGES_AT_ONCE))
    panels, peaks = zip(*(_resolve(factors, batch, edges[batch]) for batch in batches), strict=True)
    return _Resolved(Panels(*map(np.concatenate, zip(*panels, strict=True))), np.concatenate(peaks))


def _leverage(panels: Panels, mass: Array, total: Array) -> Array:
    """How much more an error in each panel counts in the variance than in the total mass."""
    row, middle = panels.row, panels.left + panels.half_width
    with np.errstate(all="ignore"):
        share = mass / total[row]
        mean = np.bincount(row, share * middle, total.size)[row]
        variance = np.bincount(row, share * ((middle - mean) ** 2 + panels.half_width**2))[row]
        distance = np.maximum(np.abs(middle - mean) - panels.half_width, 0)
        return np.fmax(1, distance**2 / variance / 100)


class NumericalDistribution(Distribution):
    """One distribution for each row of `edges`; `rows` lays them out in any shape.

    The log density is the sum of `factors`, and the edges must include each factor's peaks.
    """

    def __init__(
        self,
        domain: Support,
        factors: Sequence[LogKernel],
        edges: Array,
        rows: Array,
        landmarks: Array,
    ) -> None:
        self.domain = domain
        self._factors = factors
        self._rows = rows
        self._landmarks = landmarks
        panels, peak = _resolve_in_batches(factors, edges)
        self._log_peak = peak
        mass = panels.values @ WEIGHTS * panels.half_width
        total = np.bincount(panels.row, mass, len(edges))
        with np.errstate(divide="ignore", invalid="ignore"):
            self._log_total = peak + np.log(total)
            self._panels = panels._replace(values=panels.values / total[panels.row, None])
            self._mass = mass / total[panels.row]
        self._first = np.searchsorted(panels.row, np.arange(len(edges)))
        self._count = np.bincount(panels.row, minlength=len(edges))
        # Tail masses add up within a row and from its own end, so small ones keep their digits.
        place = panels.row, np.arange(mass.size) - self._first[panels.row] + 1
        table = np.zeros((len(edges), self._count.max() + 2))
        table[place] = self._mass
        self._below = np.cumsum(table, axis=1)[place[0], place[1] - 1]
        self._above = np.cumsum(table[:, ::-1], axis=1)[:, ::-1][place[0], place[1] + 1]

    def log_normaliser(self) -> Array:
        return self._log_total[self._rows]

    def error(self) -> Array:
        """The relative error to expect in a probability, from rough panels and from rounding."""
        panels = self._panels
        with np.errstate(invalid="ignore"):
            roughness = np.maximum(quadrature.error_bound(panels), 0)
            misplaced = np.spacing(np.abs(panels.left)) * np.ptp(panels.values, axis=1)
        in_panels = np.bincount(panels.row, roughness + misplaced, self._first.size)
        return (in_panels + np.spacing(np.abs(self._log_peak)))[self._rows]

    def densest(self) -> Array:
        """A value of `u` at which the density is near its highest."""
        panels = self._panels
        panel = np.lexsort((-panels.values.max(axis=1), panels.row))[self._first]
        nodes = quadrature.nodes(panels.left[panel], panels.right[panel])
        return nodes[np.arange(panel.size), panels.values[panel].argmax(axis=1)][self._rows]

    def grid(self, at_least: int = 0) -> Array:
        """Increasing values of `u` that follow the detail of a single distribution."""
        panels = self._panels
        points_a_panel = max(16, at_least // panels.row.size + 1)
        return np.unique(np.linspace(panels.left, panels.right, points_a_panel, endpoint=False))

    def landmarks(self) -> Array:
        import scipy.signal

        # The data move the prior's peaks, and a table of densities declares none.
        points = self.grid()
        heights = np.maximum(self.log_density(points), -1e300)
        tops, _ = scipy.signal.find_peaks(heights, prominence=0.1)
        tops = tops[heights[tops] > heights.max() - _WORTH_FINDING]
        given = self._landmarks[(self._landmarks >= points[0]) & (self._landmarks <= points[-1])]
        return np.r_[given, points[tops]] if tops.size > 1 else given

    def _find_panel(self, rows: Array, starts_below: Callable[[Array], Array]) -> Array:
        first = self._first[rows]
        found = bisect(
            lambda i: starts_below(i.astype(int)), first, first + self._count[rows], True
        )
        return found.astype(int)

    def _mass_within(self, panel: Array) -> Callable[[Array, Any], Array]:
        """The mass from the start of each panel to a position in [−1, 1]."""
        series = self._panels.values[panel] @ quadrature.TO_ANTIDERIVATIVE.T
        series = (series * self._panels.half_width[panel, None]).T
        return lambda position, i: chebyshev.chebval(position, series[:, i], tensor=False)

    def to_normal(self, u: Any) -> Array:
        shape = np.broadcast_shapes(self._rows.shape, np.shape(u))
        rows, u = (np.broadcast_to(array, shape).ravel() for array in (self._rows, u))
        panels = self._panels
        panel = self._find_panel(rows, lambda i: panels.left[i] <= u)
        position = np.clip((u - panels.left[panel]) / panels.half_width[panel] - 1, -1, 1)
        mass = self._mass[panel]
        within = np.clip(self._mass_within(panel)(position, slice(None)), 0, mass)
        z = score_of_tails(self._below[panel] + within, self._above[panel] + (mass - within))
        return np.where(np.isinf(u), u, z).reshape(shape)

    def from_normal(self, z: Any) -> Array:
        shape = np.broadcast_shapes(self._rows.shape, np.shape(z))
        rows, z = (np.broadcast_to(array, shape).ravel() for array in (self._rows, z))
        tail, lower = scipy.special.ndtr(-np.abs(np.nan_to_num(z))), z < 0

        def needed(i: Array) -> Array:
            return np.where(lower, tail - self._below[i], self._above[i] + self._mass[i] - tail)

        panel = self._find_panel(rows, lambda i: needed(i) > 0)
        within, wanted, ends = self._mass_within(panel), needed(panel), np.ones(z.size)
        position = find_roots(lambda x, i: within(x, i) - wanted[i], -ends, ends)
        u = self._panels.left[panel] + (position + 1) * self._panels.half_width[panel]
        return np.where(np.isfinite(z), u, z).reshape(shape)

    def log_density(self, u: Any) -> Array:
        return (
            _log_kernel(self._factors, self._rows, np.asarray(u, dtype=float))
            - self.log_normaliser()
        )

    def log_density_slope(self, u: Any) -> Array:
        step = 1e-5 * (self.from_normal(0.5) - self.from_normal(-0.5))
        return (self.log_density(u + step) - self.log_density(u - step)) / (2 * step)

    def logpdf(self, x: Any) -> Array:
        u = self.domain.unconstrain(x)
        u = np.where(np.isinf(u), np.sign(u) * _FAR, u)
        inside = np.greater_equal(x, self.domain.lower) & np.less_equal(x, self.domain.upper)
        return np.where(inside, self.log_density(u) - self.domain.log_jacobian(u), -np.inf)[()]

    def _moment(self, function: Callable[[Array], Array], if_divergent: float) -> Array:
        panels = self._panels
        theta = self.domain.constrain(quadrature.nodes(panels.left, panels.right))
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.where(panels.values > 0, panels.values * function(theta), 0)
            parts = terms @ WEIGHTS * panels.half_width
            # The edges run far out, so a sum that still grows in its last panels has no limit.
            outermost = np.abs(parts[self._first]) + np.abs(parts[self._first + self._count - 1])
            far = self._mass[self._first] + self._mass[self._first + self._count - 1] < 1e-6
            grows = far & ~(outermost <= 1e-3 * np.bincount(panels.row, np.abs(parts)))
        return np.where(
            grows & (not all(self.domain.bounded)), if_divergent, np.bincount(panels.row, parts)
        )

    def mean(self) -> Array:
        return self._moment(lambda theta: theta, np.nan)[self._rows]

    def var(self) -> Array:
        mean = self._moment(lambda theta: theta, np.nan)[self._panels.row, None]
        return self._moment(lambda theta: (theta - mean) ** 2, np.inf)[self._rows]

    def _log_height(self, row: Array, u: Array) -> Array:
        """The unnormalised log density on θ's own scale."""
        return _log_kernel(self._factors, row, u) - self.domain.log_jacobian(u)

    def _highest_peak(self) -> tuple[Array, Array]:
        """Climb from each node that may be beside its row's highest point; give `u` and height."""
        panels, count = self._panels, self._first.size
        nodes = quadrature.nodes(panels.left, panels.right)[:, 1:].ravel()
        row = np.repeat(panels.row, panels.values.shape[1] - 1)
        with np.errstate(divide="ignore"):
            heights = np.log(panels.values[:, 1:].ravel()) - self.domain.log_jacobian(nodes)
        highest = np.full(count, -np.inf)
        np.maximum.at(highest, row, heights)
        near = np.flatnonzero(heights >= highest[row] - 0.5)
        before = np.maximum(near - 1, np.searchsorted(row, row[near]))
        after = np.minimum(near + 1, np.searchsorted(row, row[near], "right") - 1)
        is_top = heights[near] > np.maximum(heights[before], heights[after]) + 1e-12
        is_top |= heights[near] == highest[row[near]]
        row, node = row[near[is_top]], nodes[near[is_top]]
        low, high = nodes[before[is_top]], nodes[after[is_top]]

        # The step at which a central difference loses as much to rounding as to curvature.
        rounding = np.spacing(np.maximum(np.abs(self._log_peak[row]), 1))
        step = np.minimum(30 * np.cbrt(rounding), 0.25) * (high - low)
        u = bisect(
            lambda x: self._log_height(row, x + step) > self._log_height(row, x - step),
            low,
            high,
            whole=False,
        )
        # At a kink or a jump, the node itself is the top.
        climbed, at_node = self._log_height(row, u), self._log_height(row, node)
        node_wins = at_node > climbed + 1e-13 * np.maximum(np.abs(at_node), 1)
        u, height = np.where(node_wins, node, u), np.maximum(climbed, at_node)

        highest = np.full(count, -np.inf)
        np.maximum.at(highest, row, height)
        tied = np.flatnonzero(height >= highest[row] - 1e-12)
        least = tied[np.searchsorted(row[tied], np.arange(count))]
        return u[least], height[least]

    def mode(self) -> Array:
        u, peak = self._highest_peak()
        rows, mode = np.arange(u.size), self.domain.constrain(u)
        at_ends = [
            bounded & (self._log_height(rows, np.full(rows.size, side * _FAR)) >= peak - 1e-9)
            for side, bounded in zip((-1, 1), self.domain.bounded, strict=True)
        ]
        mode = np.select([at_ends[0] & at_ends[1], *at_ends], [np.nan, *self.support()], mode)
        return mode[self._rows]
