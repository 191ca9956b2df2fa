"""Quadrature nodes for a posterior of a location and a spread, which may have several modes.

At a fixed spread the location has one mode in every family, because the log density is concave
in the mean or its log. So a scan along the spread finds every mode. Each spread has a row of
nodes, and both axes use the trapezoid rule, whose error falls exponentially with the step.

Rows stand at spread = unit · sinh(position). The density is even in the spread, so the rule
loses nothing at 0, and far from 0 the position is a log scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats
from conjugacy_models.numerics.arithmetic import gauss_rule
from conjugacy_models.numerics.roots import bisect

_NEGLIGIBLE = 18.0  # a fall in log weight beyond which nodes are left out
_NEGLIGIBLE_IF_COARSE = 11.0
_LOG_TOLERANCE = np.log(1e-6)
_SCAN_STEP = 0.5
_LEAST_STEP = 1e-3  # a fifth of the sd of the log spread with 20,000 groups
_SCAN_REACH = 1000  # in multiples of the widest spread that matters
_ROWS_AN_EXTENSION = 12
_NODES_AT_ONCE = 4
_NODES_IN_A_THIN_ROW = 4
_SCALE_ATTEMPTS = 60
_SETTLED_LOG_CHANGE = 0.1

# The finer grid from which quantiles are read.
_CELLS_A_ROW = 24
_NEAR_0 = 1e-7  # a position; at 0 itself the prior's strength is infinite
_SCORES = np.linspace(-6, 6, 241)
_STEPS_ALONG_A_ROW = 2000
_WALL = 60.0  # a fall in log weight so steep that a spline through it would ripple


class Grid(NamedTuple):
    """Quadrature nodes for the hyperparameters' posterior."""

    location: Array
    spread: Array
    log_weights: Array


class Row(NamedTuple):
    """The nodes at one spread, which stand for positions within half a `step` of theirs."""

    position: float
    step: float
    peak: float
    scale: float
    """Roughly the location's sd."""
    location: Array
    log_weights: Array


class _Band(NamedTuple):
    """An unbroken stretch of rows that matter."""

    rows: list[Row]
    is_resolved: bool
    """Whether its step is fine enough."""


class _Ridge(NamedTuple):
    """The location's peak at each of several spreads, and the log density there."""

    spread: Array
    location: Array
    log_height: Array


class _Nodes(NamedTuple):
    row: Array
    location: Array
    log_weights: Array


class _Cells(NamedTuple):
    """Patches of the posterior, and the range of some quantity in each."""

    least: Array
    most: Array
    log_weights: Array


def peak_allowance(heights: Array) -> Array:
    """How far a smooth curve may rise, between samples, above each that tops its neighbours."""
    before = np.r_[np.nan, heights[:-1]]
    after = np.r_[heights[1:], np.nan]
    is_peak = (heights >= before) & (heights >= after)
    return np.where(is_peak, 2 * heights - before - after, 0)


@dataclass(frozen=True)
class Hyperposterior:
    log_density: Callable[[Array, Array], Array]
    """Of the location and the spread, up to a constant."""
    scatter: Callable[[Array, Array], Array]
    """The sd of θ about the location, on the location's scale."""
    start: float
    """The location's peak at a spread of 0."""
    unit: float
    """The spread below which the density hardly changes."""
    widest: float
    """The spread above which no group's posterior widens much, and no further mode lies near."""
    largest_scale: float
    """The distance in location over which a group's posterior may change its shape."""

    def spread_at(self, position: Floats) -> Array:
        return self.unit * np.sinh(position)

    @cached_property
    def scan(self) -> list[Row]:
        """Evenly spaced rows, from a spread of 0 to where the last tail has died away."""
        rows: list[Row] = []
        count = int(np.arcsinh(_SCAN_REACH * self.widest / self.unit) / _SCAN_STEP) + 1
        while not rows or self._relevance(rows)[-1] > -_NEGLIGIBLE:
            positions = (np.arange(len(rows), count) + 0.5) * _SCAN_STEP
            steps = np.full(positions.size, _SCAN_STEP)
            peaks = np.full(positions.size, self.start)
            scales = self.scatter(peaks, self.unit * np.cosh(positions))
            rows += self._rows(positions, steps, peaks, np.minimum(scales, self.largest_scale))
            count += _ROWS_AN_EXTENSION
        return rows

    @cached_property
    def rows(self) -> list[Row]:
        """The scan without its empty stretches, and with each of the others refined as it needs."""
        rows = self.scan
        while True:
            kept: list[Row] = []
            coarse: list[Row] = []
            for band in self._bands(rows):
                if band.is_resolved:
                    kept += band.rows
                else:
                    coarse += band.rows
            if not coarse:
                return kept
            rows = sorted(kept + self._halved(coarse), key=lambda row: row.position)

    @cached_property
    def grid(self) -> Grid:
        return self._grid_of([self._thinned(row) for row in self.rows], _NEGLIGIBLE)

    def _grid_of(self, rows: list[Row], negligible: float) -> Grid:
        sizes = [row.location.size for row in rows]
        location = np.concatenate([row.location for row in rows])
        spread = np.repeat([self.spread_at(row.position) for row in rows], sizes)
        log_weights = np.concatenate([row.log_weights for row in rows])
        keep = self._relative(log_weights, spread) > -negligible
        return Grid(location[keep], spread[keep], scipy.special.log_softmax(log_weights[keep]))

    def quantiles(
        self, quantity: Callable[[Array, Array], Array], levels: Sequence[float]
    ) -> Array:
        """Of a function of the location and the spread, from small cells between the nodes."""
        bands = [self._cells(band.rows, quantity) for band in self._bands(self.rows)]
        cells = _Cells(*(np.concatenate(parts) for parts in zip(*bands, strict=True)))
        return _quantiles_of(cells, levels)

    def _cells(self, rows: list[Row], quantity: Callable[[Array, Array], Array]) -> _Cells:
        """A row's mass and its quantiles of the location both change smoothly with the position."""
        positions = np.array([row.position for row in rows])
        half_step = rows[0].step / 2
        edges = np.linspace(
            positions[0] - half_step, positions[-1] + half_step, _CELLS_A_ROW * len(rows) + 1
        )
        locations = _spline(positions, np.array([_locations_at_scores(row) for row in rows]))(edges)
        spreads = self.spread_at(np.maximum(edges, _NEAR_0))
        values = quantity(*np.broadcast_arrays(locations, spreads[:, None]))
        corners = [values[:-1, :-1], values[:-1, 1:], values[1:, :-1], values[1:, 1:]]
        log_masses = _spline(positions, _log_masses(rows))((edges[:-1] + edges[1:]) / 2)
        log_shares = np.log(np.diff(scipy.special.ndtr(_SCORES)))
        return _Cells(
            least=np.fmin.reduce(corners).ravel(),
            most=np.fmax.reduce(corners).ravel(),
            log_weights=np.add.outer(log_masses, log_shares).ravel(),
        )

    def coarse_grid(self, nodes_a_row: int) -> Grid:
        """Far fewer nodes, for a costly average of something that is smooth in the location."""
        rows = [_with_gauss_nodes(row, nodes_a_row) for row in self.rows]
        return self._grid_of(rows, _NEGLIGIBLE_IF_COARSE)

    def _thinned(self, row: Row) -> Row:
        """A few nodes serve where the location is known far better than any group's θ."""
        scatter = self.scatter(np.array(row.peak), self.spread_at(row.position))
        if row.scale > min(float(scatter) / 3, self.largest_scale / 8):
            return row
        return _with_gauss_nodes(row, _NODES_IN_A_THIN_ROW)

    def _relative(self, log_weights: Array, spread: Array) -> Array:
        """Each log weight against the greatest, or its part in a variance if that is more.

        A slight chance of a large spread can make up much of an imprecise group's variance.
        """
        in_variance = log_weights + 2 * np.log(np.clip(spread, self.unit, self.widest))
        return np.maximum(log_weights - log_weights.max(), in_variance - in_variance.max())

    def _relevance(self, rows: list[Row]) -> Array:
        positions = np.array([row.position for row in rows])
        return self._relative(_log_masses(rows), self.spread_at(positions))

    def _bands(self, rows: list[Row]) -> list[_Band]:
        masses = _log_masses(rows)
        relevance = self._relevance(rows)
        gaps = np.diff([row.position for row in rows])
        breaks = np.flatnonzero(gaps > [1.01 * row.step for row in rows[1:]]) + 1
        bands = []
        for run in np.split(np.arange(len(rows)), breaks):
            at_most = relevance[run] + peak_allowance(masses[run])
            bend = np.abs(np.diff(masses[run], 2, prepend=np.nan, append=np.nan))
            # The trapezoid rule's error on a Normal curve with the same bend.
            log_error = at_most - 2 * np.pi**2 / np.fmax(bend, 1e-9)
            matters = scipy.ndimage.binary_dilation(at_most > -_NEGLIGIBLE)
            labels, count = scipy.ndimage.label(matters)
            step = rows[run[0]].step
            for label in range(1, count + 1):
                inside = labels == label
                is_accurate = step < _SCAN_STEP and log_error[inside].max() < _LOG_TOLERANCE
                members = [rows[i] for i in run[inside]]
                bands.append(_Band(members, is_resolved=is_accurate or step < _LEAST_STEP))
        return bands

    def _halved(self, rows: list[Row]) -> list[Row]:
        steps = np.repeat([row.step / 2 for row in rows], 2)
        centres = np.repeat([row.position for row in rows], 2)
        positions = centres + steps * np.tile([-0.5, 0.5], len(rows))
        peaks = np.repeat([row.peak for row in rows], 2)
        return self._rows(positions, steps, peaks, np.repeat([row.scale for row in rows], 2))

    def _rows(self, positions: Array, steps: Array, peaks: Array, scales: Array) -> list[Row]:
        """The rows at these positions, from guesses at their peaks and scales."""
        ridge = self._climb(self.spread_at(positions), peaks, scales)
        scales = self._scales(ridge, scales)
        # Nodes further apart than θ's scatter would make the groups' densities ragged.
        scatter = self.scatter(ridge.location, ridge.spread)
        spacing = np.clip(0.8 * scatter, 0.02 * scales, 0.75 * scales)
        log_cells = np.log(steps * np.cosh(positions))
        nodes = self._march(ridge, even_within=3 * scales, spacing=spacing)
        return [
            Row(
                position=positions[i],
                step=steps[i],
                peak=ridge.location[i],
                scale=scales[i],
                location=nodes.location[nodes.row == i],
                log_weights=nodes.log_weights[nodes.row == i] + log_cells[i],
            )
            for i in range(positions.size)
        ]

    def _climb(self, spread: Array, guesses: Array, scales: Array) -> _Ridge:
        from scipy.optimize.elementwise import bracket_minimum, find_minimum

        def depth(location: Array, spread: Array) -> Array:
            return -self.log_density(location, spread)

        around = bracket_minimum(
            depth, guesses, xl0=guesses - scales, xr0=guesses + scales, factor=3, args=(spread,)
        )
        tolerances = {"fatol": 0.01, "xrtol": 1e-15}
        found = find_minimum(depth, around.bracket, args=(spread,), tolerances=tolerances)
        return _Ridge(spread, location=found.x, log_height=-found.f_x)

    def _scales(self, ridge: _Ridge, guesses: Array) -> Array:
        """The distance from each peak at which the density bends as a Normal one does at 1 sd."""
        scales = guesses.copy()
        unsettled = np.arange(scales.size)
        for attempt in range(_SCALE_ATTEMPTS):
            sides = ridge.location[unsettled] + scales[unsettled] * np.array([[-1], [1]])
            at_sides = self.log_density(sides, ridge.spread[unsettled])
            bend = 2 * ridge.log_height[unsettled] - at_sides.sum(axis=0)
            # Beside a steep wall, full corrections would overshoot back and forth for ever.
            limit = 1 + 8 / (1 + attempt)
            resize = np.clip(bend, limit**-2, limit**2) ** -0.5
            resized = np.minimum(scales[unsettled] * resize, self.largest_scale)
            is_moving = np.abs(np.log(resized / scales[unsettled])) > _SETTLED_LOG_CHANGE
            scales[unsettled] = resized
            unsettled = unsettled[is_moving]
            if not unsettled.size:
                break
        return scales

    def _march(self, ridge: _Ridge, even_within: Array, spacing: Array) -> _Nodes:
        """Lay nodes outwards from each peak, ever further apart, until the density is gone."""
        rows = []
        locations = []
        log_weights = []
        for side in (-1, 1):
            active = np.arange(ridge.location.size)
            counts = np.arange(_NODES_AT_ONCE)[:, None] + 0.5
            while active.size:
                stretched = side * counts * spacing[active] / even_within[active]
                location = ridge.location[active] + even_within[active] * np.sinh(stretched)
                log_density = self.log_density(location, ridge.spread[active])
                log_height = log_density + np.log(np.cosh(stretched))
                rows.append(np.tile(active, _NODES_AT_ONCE))
                locations.append(location.ravel())
                log_weights.append((log_height + np.log(spacing[active])).ravel())
                active = active[log_height[-1] > ridge.log_height[active] - _NEGLIGIBLE]
                counts = counts + _NODES_AT_ONCE
        return _Nodes(np.concatenate(rows), np.concatenate(locations), np.concatenate(log_weights))


def _with_gauss_nodes(row: Row, count: int) -> Row:
    if row.location.size <= count:
        return row
    scores = (row.location - row.peak) / row.scale
    nodes, shares = gauss_rule(scores, scipy.special.softmax(row.log_weights), count)
    log_weights = np.logaddexp.reduce(row.log_weights) + np.log(np.maximum(shares, 1e-300))
    return row._replace(location=row.peak + row.scale * nodes, log_weights=log_weights)


def _log_masses(rows: list[Row]) -> Array:
    return np.array([np.logaddexp.reduce(row.log_weights) for row in rows])


def _spline(points: Array, values: Array) -> Callable[[Array], Array]:
    return scipy.interpolate.make_interp_spline(points, values, k=min(5, points.size - 1))


def _locations_at_scores(row: Row) -> Array:
    """The location's quantiles at one spread."""
    order = np.argsort(row.location)
    log_weights = row.log_weights[order] - row.log_weights.max()
    nodes = np.flatnonzero(log_weights > -_WALL)
    edges = np.linspace(nodes[0], nodes[-1], _STEPS_ALONG_A_ROW + 1)
    shares = scipy.special.softmax(_spline(nodes, log_weights[nodes])((edges[:-1] + edges[1:]) / 2))
    locations = _spline(np.arange(order.size), row.location[order])(edges)
    return np.interp(scipy.special.ndtr(_SCORES), np.r_[0, np.cumsum(shares)], locations)


def _quantiles_of(cells: _Cells, levels: Sequence[float]) -> Array:
    """Each cell's weight is spread evenly over its values. As points they would make steps."""
    weights = scipy.special.softmax(cells.log_weights)

    def quantile(level: float, low: float, high: float) -> float:
        if low == high or not np.isfinite(high - low):
            return high
        below = weights[cells.most <= low].sum()
        near = (cells.most > low) & (cells.least < high)
        least = cells.least[near]
        widths = np.maximum(cells.most[near] - least, np.spacing(np.abs(least)))
        shares = weights[near]

        def is_short(value: Array) -> Array:
            return below + shares @ np.clip((value - least) / widths, 0, 1) < level

        return float(bisect(is_short, np.array(low), np.array(high), whole=False))

    lows = np.quantile(cells.least, levels, weights=weights, method="inverted_cdf")
    highs = np.quantile(cells.most, levels, weights=weights, method="inverted_cdf")
    return np.array(list(map(quantile, levels, lows, highs)))
