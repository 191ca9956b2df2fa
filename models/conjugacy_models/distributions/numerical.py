"""Distributions known only through a log density, by one-dimensional quadrature."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.base import Distribution, score_of_tails
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature, resolving
from conjugacy_models.numerics.arrays import greatest_by_row
from conjugacy_models.numerics.resolving import LogKernel
from conjugacy_models.numerics.roots import bisect, find_roots

_U_AT_AN_END = 1e4  # θ has reached its bound to rounding
_FAR_THETAS = np.array([1e100, 1e120])  # past any prior's bulk, and their squares are floats
_TAIL_MASS = 1e-6
_DIVERGENT_SHARE = 1e-3

# Differences of log density.
_MAY_BE_HIGHEST = 0.5
_TIE = 1e-12
_TIE_AT_AN_END = 1e-9
_LEVEL = 1e-6


class _Peaks(NamedTuple):
    u: Array
    log_height: Array


class _Brackets(NamedTuple):
    """Nodes that are higher than the nodes on either side."""

    row: Array
    node: Array
    before: Array
    after: Array


class NumericalDistribution(Distribution):
    """The prior or posterior of a `CustomPrior`, used like a frozen SciPy distribution.

    Parameters
    ----------
    domain : Support
        The range of θ.
    factors : sequence of functions
        Their sum is the log density on the unconstrained scale, up to a constant.
    edges : array
        A row for each distinct distribution, which includes the peaks of every factor.
    rows : array of int
        Which of those distributions stands at each place, in any shape.
    landmarks : array
        Points across each of the prior's components, if it has several.

    Examples
    --------
    >>> import pymc as pm
    >>> from conjugacy import BetaBernoulli, CustomPrior
    >>> flat = BetaBernoulli(alpha=1, beta=1)
    >>> model = CustomPrior(build=lambda: pm.Uniform("theta", 0, 0.5), likelihood=flat)
    >>> model.posterior(n=1, successes=1)
    NumericalDistribution(mean=0.333333, sd=0.117851)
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
        self._row_count = len(edges)
        panels, self._log_peak = resolving.resolve(factors, edges)
        mass = panels.integrals
        total = np.bincount(panels.row, mass, self._row_count)
        with np.errstate(divide="ignore", invalid="ignore"):
            self._log_total = self._log_peak + np.log(total)
            self._panels = panels._replace(values=panels.values / total[panels.row, None])
            self._mass = mass / total[panels.row]
        self._first = np.searchsorted(panels.row, np.arange(self._row_count))
        self._last = self._first + np.bincount(panels.row, minlength=self._row_count) - 1
        self._below, self._above = self._masses_on_either_side()

    def _masses_on_either_side(self) -> tuple[Array, Array]:
        """Of each panel. Each is summed from its own end, so that a small one keeps its digits."""
        row = self._panels.row
        column = np.arange(row.size) - self._first[row] + 1
        table = np.zeros((self._row_count, column.max(initial=0) + 2))
        table[row, column] = self._mass
        from_left = np.cumsum(table, axis=1)
        from_right = np.cumsum(table[:, ::-1], axis=1)[:, ::-1]
        return from_left[row, column - 1], from_right[row, column + 1]

    # What the quadrature found.

    def log_normaliser(self) -> Array:
        return self._log_total[self._rows]

    def error(self) -> Array:
        """The relative error to expect in a probability, from rough panels and from rounding."""
        panels = self._panels
        with np.errstate(invalid="ignore"):
            roughness = np.maximum(panels.errors, 0)
            misplaced = np.spacing(np.abs(panels.left)) * np.ptp(panels.values, axis=1)
        in_panels = np.bincount(panels.row, roughness + misplaced, self._row_count)
        return (in_panels + np.spacing(np.abs(self._log_peak)))[self._rows]

    def densest(self) -> Array:
        """A value of `u` at which the density is near its highest."""
        highest_first = np.lexsort((-self._panels.values.max(axis=1), self._panels.row))
        panels = self._panels.take(highest_first[self._first])
        nodes = quadrature.nodes(panels.left, panels.right)
        return nodes[np.arange(self._row_count), panels.values.argmax(axis=1)][self._rows]

    def grid(self, at_least: int = 0) -> Array:
        """Increasing values of `u` that follow the detail of a single distribution."""
        panels = self._panels
        points_a_panel = max(16, at_least // panels.row.size + 1)
        return np.unique(np.linspace(panels.left, panels.right, points_a_panel, endpoint=False))

    def landmarks(self) -> Array:
        # The data move the prior's peaks, and a table of densities declares none.
        points = self.grid()
        heights = self.log_density(points)
        peaks = resolving.prominent_peaks(heights)
        peaks = peaks[heights[peaks] > heights.max() - resolving.WORTH_FINDING]
        given = self._landmarks[(self._landmarks >= points[0]) & (self._landmarks <= points[-1])]
        return np.r_[given, points[peaks]] if peaks.size > 1 else given

    # Probabilities and quantiles.

    def to_normal(self, u: Numbers) -> Array:
        rows, points = np.broadcast_arrays(self._rows, u)
        flat = points.ravel()
        panels = self._panels
        panel = self._last_panel(rows.ravel(), lambda i: panels.left[i] <= flat)
        position = np.clip((flat - panels.left[panel]) / panels.half_width[panel] - 1, -1, 1)
        mass = self._mass[panel]
        within = chebyshev.chebval(position, self._mass_series(panel), tensor=False)
        within = np.clip(within, 0, mass)
        z = score_of_tails(self._below[panel] + within, self._above[panel] + (mass - within))
        return np.where(np.isinf(flat), flat, z).reshape(points.shape)

    def from_normal(self, z: Numbers) -> Array:
        rows, scores = np.broadcast_arrays(self._rows, z)
        flat = scores.ravel()
        tail = scipy.special.ndtr(-np.abs(np.nan_to_num(flat)))

        def mass_to_go(i: Array) -> Array:
            """From the start of panel `i` to the quantile, reckoned from the nearer tail."""
            return np.where(flat < 0, tail - self._below[i], self._above[i] + self._mass[i] - tail)

        panel = self._last_panel(rows.ravel(), lambda i: mass_to_go(i) > 0)
        series = self._mass_series(panel)
        wanted = mass_to_go(panel)

        def overshoot(position: Array, i: Array) -> Array:
            return chebyshev.chebval(position, series[:, i], tensor=False) - wanted[i]

        position = find_roots(overshoot, -np.ones(flat.size), np.ones(flat.size))
        u = self._panels.left[panel] + (position + 1) * self._panels.half_width[panel]
        return np.where(np.isfinite(flat), u, flat).reshape(scores.shape)

    def _last_panel(self, rows: Array, holds: Callable[[Array], Array]) -> Array:
        """In each row, the last panel for which a condition holds."""
        found = bisect(
            lambda i: holds(i.astype(int)), self._first[rows], self._last[rows] + 1, whole=True
        )
        return found.astype(int)

    def _mass_series(self, panel: Array) -> Array:
        """Chebyshev series for the mass from the start of each panel to a position in [−1, 1]."""
        return self._panels.take(panel).antiderivatives.T

    # Densities.

    def log_density(self, u: Numbers) -> Array:
        kernel = resolving.sum_of_factors(self._factors, self._rows, np.asarray(u, dtype=float))
        return kernel - self.log_normaliser()

    def logpdf(self, x: Numbers) -> Array:
        u = self.domain.unconstrain(x)
        u = np.where(np.isinf(u), np.sign(u) * _U_AT_AN_END, u)
        inside = np.greater_equal(x, self.domain.lower) & np.less_equal(x, self.domain.upper)
        return np.where(inside, self.log_density(u) - self.domain.log_jacobian(u), -np.inf)[()]

    def _log_height(self, row: Array, u: Array) -> Array:
        """The unnormalised log density on θ's own scale."""
        return resolving.sum_of_factors(self._factors, row, u) - self.domain.log_jacobian(u)

    # Moments.

    def mean(self) -> Array:
        """The mean, or NaN where the tails are too heavy for there to be one."""
        return self._row_means[self._rows]

    def var(self) -> Array:
        """The variance, which is infinite under a heavy tail."""
        mean = self._row_means[self._panels.row, None]
        return self._moment(about=mean, power=2, if_divergent=np.inf)[self._rows]

    @cached_property
    def _row_means(self) -> Array:
        return self._moment(about=np.zeros(()), power=1, if_divergent=np.nan)

    def _moment(self, about: Array, power: int, if_divergent: float) -> Array:
        panels = self._panels
        theta = self.domain.constrain(quadrature.nodes(panels.left, panels.right))
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.where(panels.values > 0, panels.values * (theta - about) ** power, 0)
            parts = panels._replace(values=terms).integrals
        moment = np.bincount(panels.row, parts)
        if all(self.domain.bounded):
            return moment
        # The density must fall faster than θ^−(power + 1).
        diverges = self._tail_exponent <= power + 1 + _LEVEL
        return np.where(diverges | self._still_grows(parts), if_divergent, moment)

    @cached_property
    def _tail_exponent(self) -> Array:
        """For each row, the k for which its heavier tail falls as |θ|^−k. It is inf if light."""
        open_sides = np.array([-1, 1])[np.logical_not(self.domain.bounded)]
        u = self.domain.unconstrain(open_sides[:, None] * _FAR_THETAS)
        rows = np.arange(self._row_count)[:, None, None]
        with np.errstate(invalid="ignore"):
            heights = self._log_height(rows, np.broadcast_to(u, (rows.size, *u.shape)))
            fall = heights[..., 0] - heights[..., 1]
        # A fall of exactly nothing comes from a likelihood or a table that has hit its floor.
        exponents = np.where(fall > 0, fall / np.diff(np.log(_FAR_THETAS)), np.inf)
        return exponents.min(axis=1)

    def _still_grows(self, parts: Array) -> Array:
        """The edges run far out, so a sum that still grows in its last panels has no limit."""
        in_tails = self._mass[self._first] + self._mass[self._last] < _TAIL_MASS
        with np.errstate(over="ignore", invalid="ignore"):
            outermost = np.abs(parts[self._first]) + np.abs(parts[self._last])
            has_settled = outermost <= _DIVERGENT_SHARE * np.bincount(self._panels.row, abs(parts))
        return in_tails & ~has_settled

    # The mode.

    def mode(self) -> Array:
        """The highest point: the least one if several tie, and NaN if both ends do."""
        peaks = self._highest_peaks()
        rows = np.arange(self._row_count)

        def is_highest_at(u: float) -> Array:
            height = self._log_height(rows, np.full(rows.size, u))
            return height >= peaks.log_height - _TIE_AT_AN_END

        has_lower, has_upper = self.domain.bounded
        at_lower = is_highest_at(-_U_AT_AN_END) if has_lower else np.False_
        at_upper = is_highest_at(_U_AT_AN_END) if has_upper else np.False_
        mode = np.select(
            [at_lower & at_upper, at_lower, at_upper],
            [np.nan, self.domain.lower, self.domain.upper],
            default=self.domain.constrain(peaks.u),
        )
        return mode[self._rows]

    def _highest_peaks(self) -> _Peaks:
        brackets = self._brackets()
        peaks = self._climb(brackets)
        highest = greatest_by_row(brackets.row, peaks.log_height, self._row_count)
        tied = np.flatnonzero(peaks.log_height >= highest[brackets.row] - _TIE)
        least = tied[np.searchsorted(brackets.row[tied], np.arange(self._row_count))]
        return _Peaks(peaks.u[least], peaks.log_height[least])

    def _brackets(self) -> _Brackets:
        """The nodes that may be beside their row's highest point."""
        panels = self._panels
        # A panel's first node is the last one of the panel before.
        nodes = quadrature.nodes(panels.left, panels.right)[:, 1:].ravel()
        row = np.repeat(panels.row, panels.values.shape[1] - 1)
        with np.errstate(divide="ignore"):
            heights = np.log(panels.values[:, 1:].ravel()) - self.domain.log_jacobian(nodes)
        highest = greatest_by_row(row, heights, self._row_count)
        near = np.flatnonzero(heights >= highest[row] - _MAY_BE_HIGHEST)
        before = np.maximum(near - 1, np.searchsorted(row, row[near]))
        after = np.minimum(near + 1, np.searchsorted(row, row[near], "right") - 1)
        tops_neighbours = heights[near] > np.maximum(heights[before], heights[after]) + _TIE
        is_top = tops_neighbours | (heights[near] == highest[row[near]])
        return _Brackets(
            row=row[near[is_top]],
            node=nodes[near[is_top]],
            before=nodes[before[is_top]],
            after=nodes[after[is_top]],
        )

    def _climb(self, brackets: _Brackets) -> _Peaks:
        row = brackets.row
        # The step at which a central difference loses as much to rounding as to curvature.
        rounding = np.spacing(np.maximum(np.abs(self._log_peak[row]), 1))
        step = np.minimum(30 * np.cbrt(rounding), 0.25) * (brackets.after - brackets.before)

        def is_rising(u: Array) -> Array:
            behind, ahead = self._log_height(row, np.array([u - step, u + step]))
            return ahead > behind

        u = bisect(is_rising, brackets.before, brackets.after, whole=False)
        # At a kink or a jump, the node itself is the top.
        climbed, at_node = self._log_height(row, np.array([u, brackets.node]))
        node_wins = at_node > climbed + 1e-13 * np.maximum(np.abs(at_node), 1)
        return _Peaks(np.where(node_wins, brackets.node, u), np.maximum(climbed, at_node))
