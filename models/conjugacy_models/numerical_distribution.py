"""Distributions known only through a log density, by one-dimensional quadrature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models import quadrature
from conjugacy_models.checks import Array
from conjugacy_models.distribution import Distribution, score_of_tails
from conjugacy_models.numerics import bisect, find_roots
from conjugacy_models.quadrature import WEIGHTS, Panels
from conjugacy_models.support import Support

type LogKernel = Callable[[Array, Array], Array]
"""The unnormalised log densities of the distributions numbered `row`, at `u`."""

_NEGLIGIBLE = 200.0
_FAR = 1e4  # θ has reached its bound to rounding


def _resolve(log_kernel: LogKernel, edges: Array) -> tuple[Panels, Array]:
    """Panels of density relative to each row's peak, and the log of that peak."""
    count = len(edges)
    at_edges = log_kernel(np.arange(count)[:, None], edges)
    higher_end = np.maximum(at_edges[:, :-1], at_edges[:, 1:])
    matters = higher_end >= at_edges.max(axis=1, keepdims=True) - _NEGLIGIBLE
    row, column = np.nonzero(matters & (np.diff(edges) > 0))

    def relative(panels: Panels) -> tuple[Array, Array]:
        peak = np.full(count, -1e300)
        np.maximum.at(peak, panels.row, panels.values.max(axis=1))
        return np.exp(panels.values - peak[panels.row, None]), peak

    def too_rough(panels: Panels) -> Array:
        density, peak = relative(panels)
        mass = np.bincount(panels.row, density @ WEIGHTS * panels.half_width, count)
        # A large log density carries rounding noise that no refinement removes.
        tolerance = np.maximum(1e-10, 1e-15 * np.abs(peak)) * mass
        return quadrature.error_bound(panels._replace(values=density)) > tolerance[panels.row]

    pieces = row, edges[row, column], edges[row, column + 1]
    panels = quadrature.subdivide(lambda i, u: log_kernel(i[:, None], u), pieces, too_rough)
    density, peak = relative(panels)
    order = np.lexsort((panels.left, panels.row))
    return Panels(*(array[order] for array in (*panels[:3], density))), peak


class NumericalDistribution(Distribution):
    """One distribution for each row of `edges`; `rows` lays them out in any shape."""

    def __init__(self, domain: Support, log_kernel: LogKernel, edges: Array, rows: Array) -> None:
        self.domain, self._log_kernel, self._rows = domain, log_kernel, rows
        panels, peak = _resolve(log_kernel, np.sort(edges, axis=1))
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
        return self._log_kernel(self._rows, np.asarray(u, dtype=float)) - self.log_normaliser()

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

    def mode(self) -> Array:
        panels, rows = self._panels, np.arange(self._first.size)

        def height(i: Array, u: Array) -> Array:
            return self._log_kernel(i, u) - self.domain.log_jacobian(u)

        nodes = quadrature.nodes(panels.left, panels.right)[:, 1:]
        with np.errstate(divide="ignore"):
            heights = np.log(panels.values[:, 1:]) - self.domain.log_jacobian(nodes)
        panel = np.lexsort((-heights.max(axis=1), panels.row))[self._first]
        best = panel * nodes.shape[1] + heights[panel].argmax(axis=1)
        first, last = self._first * nodes.shape[1], (self._first + self._count) * nodes.shape[1] - 1
        low, high = nodes.flat[np.maximum(best - 1, first)], nodes.flat[np.minimum(best + 1, last)]
        step = 1e-4 * (high - low)
        u = bisect(lambda x: height(rows, x + step) > height(rows, x - step), low, high, False)
        peak, mode = height(rows, u), self.domain.constrain(u)
        at_ends = [
            bounded & (height(rows, np.full(rows.size, side * _FAR)) >= peak - 1e-9)
            for side, bounded in zip((-1, 1), self.domain.bounded, strict=True)
        ]
        mode = np.select([at_ends[0] & at_ends[1], *at_ends], [np.nan, *self.support()], mode)
        return mode[self._rows]
