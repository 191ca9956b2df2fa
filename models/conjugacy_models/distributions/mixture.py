"""A weighted sum of distributions from one family."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE, Distribution, Parametric, score_of_tails
from conjugacy_models.numerics.arithmetic import find_roots, slices, solve_increasing

_VALUES_IN_ONE_PIECE = 2_000_000


class _Bumps(NamedTuple):
    weight: Array
    mean: Array
    sd: Array


def _per_component(x: Any) -> Array:
    return np.asarray(x, dtype=float)[..., None]


type _Pointwise = Callable[["MixtureDistribution", Any], Array]


def _in_pieces(method: _Pointwise) -> _Pointwise:
    """Take a few points at a time, so that memory does not grow as points × components."""

    @wraps(method)
    def piecewise(mixture: "MixtureDistribution", points: Any) -> Array:
        *own_shape, components = mixture.weights.shape
        shape = np.broadcast_shapes(np.shape(points), tuple(own_shape))
        size = int(np.prod(shape))
        if size * components <= _VALUES_IN_ONE_PIECE:
            return method(mixture, points)
        flat = mixture._flattened(tuple(own_shape))
        rows = np.broadcast_to(np.arange(len(flat.weights)).reshape(own_shape), shape).ravel()
        points = np.broadcast_to(points, shape).ravel()
        parts = [method(flat._take(rows[part]), points[part]) for part in slices(size, components)]
        return np.concatenate(parts).reshape(shape)

    return piecewise


@dataclass(eq=False)
class MixtureDistribution(Distribution):
    """The components lie along the last axis, and the log weights have the same shape."""

    components: Parametric
    log_weights: Array

    def __post_init__(self) -> None:
        self.domain = self.components.domain
        self.weights = np.exp(self.log_weights)

    def _flattened(self, shape: tuple[int, ...]) -> "MixtureDistribution":
        """This distribution broadcast to `shape`, with one leading axis."""
        size = self.weights.shape[-1]
        *parameters, log_weights = (
            np.broadcast_to(array, (*shape, size)).reshape(-1, size)
            for array in (*self.components.parameters, self.log_weights)
        )
        return MixtureDistribution(type(self.components)(*parameters), log_weights)

    def _take(self, index: Any) -> "MixtureDistribution":
        return MixtureDistribution(self.components.take(index), self.log_weights[index])

    def _weighted(self, values: Array) -> Array:
        return np.sum(self.weights * values, axis=-1)

    def _log_weighted(self, log_values: Array) -> Array:
        # A component without weight counts for nothing, even where its density is infinite.
        return np.where(self.log_weights == -np.inf, 0, log_values) + self.log_weights

    @_in_pieces
    def to_normal(self, u: Any) -> Array:
        z = self.components.to_normal(_per_component(u))
        ndtr = scipy.special.ndtr
        return score_of_tails(self._weighted(ndtr(z)), self._weighted(ndtr(-z)))

    @_in_pieces
    def from_normal(self, z: Any) -> Array:
        shape = np.broadcast_shapes(np.shape(z), self.weights.shape[:-1])
        flat, wanted = self._flattened(shape), np.broadcast_to(z, shape).ravel()
        scores = np.clip(np.nan_to_num(wanted), 1 - MAX_SCORE, MAX_SCORE - 1)
        centre = self.domain.unconstrain(flat.mean())
        if any(self.domain.bounded):
            centre = np.clip(centre, -700, 700)
        scale = flat.std() * np.exp(-self.domain.log_jacobian(centre))
        scale = np.minimum(scale, 2.0) if any(self.domain.bounded) else scale

        def overshoot(u: Array, i: Array) -> Array:
            return np.clip(flat._take(i).to_normal(u), -MAX_SCORE, MAX_SCORE) - scores[i]

        roots = solve_increasing(overshoot, centre + scores * scale, scale / 2)
        return np.where(np.isfinite(wanted), roots, wanted).reshape(shape)

    @_in_pieces
    def log_density(self, u: Any) -> Array:
        terms = self._log_weighted(self.components.log_density(_per_component(u)))
        return np.logaddexp.reduce(terms, axis=-1)

    def responsibilities(self, u: Any) -> Array:
        """Each component's share of the density at `u`."""
        terms = self._log_weighted(self.components.log_density(_per_component(u)))
        return scipy.special.softmax(terms, axis=-1)

    @_in_pieces
    def log_density_slope(self, u: Any) -> Array:
        slopes = self.components.log_density_slope(_per_component(u))
        return np.sum(self.responsibilities(u) * slopes, axis=-1)

    @_in_pieces
    def logpdf(self, x: Any) -> Array:
        terms = self._log_weighted(self.components.logpdf(_per_component(x)))
        return np.logaddexp.reduce(terms, axis=-1)

    def landmarks(self) -> Array:
        scores = np.array([-8.0, -3.0, 0.0, 3.0, 8.0])
        present = self.components.take(self.weights > 0)
        return present.from_normal(scores[:, None]).ravel()

    def mean(self) -> Array:
        return self._weighted(self.components.mean())

    def var(self) -> Array:
        between = (self.components.mean() - _per_component(self.mean())) ** 2
        return self._weighted(self.components.var() + between)

    def mode(self, end_margin: float = 0.0, bump_starts: Array | None = None) -> Array:
        """The highest peak, or an end of the range if the density is higher there.

        An end is judged at `end_margin` of the way from it to the mean. Where runs of components
        are known to blend into one bump each, `bump_starts` has the index of each run's first.
        """
        *shape, components = self.weights.shape
        flat = self._flattened(tuple(shape))
        modes = np.empty(len(flat.weights))
        for part in slices(modes.size, components * 8):
            piece = flat._take(part)
            modes[part] = piece._modes_of_rows(piece._mode_grid(bump_starts), end_margin)
        return modes.reshape(shape)[()]

    def _modes_of_rows(self, grid: Array, end_margin: float) -> Array:
        """Solve for every peak that a grid over the components brackets, and keep the highest."""
        domain = self.domain
        rows = self._take((slice(None), None))

        def rise(mixture: MixtureDistribution, u: Array) -> Array:
            return mixture.log_density_slope(u) - domain.log_jacobian_slope(u)

        rising = rise(rows, grid)
        row, column = np.nonzero((rising[:, :-1] > 0) & (rising[:, 1:] <= 0))
        peaks = np.full((len(grid), grid.shape[1] - 1), np.nan)
        peaks[row, column] = domain.constrain(
            find_roots(
                lambda u, i: rise(self._take(row[i]), u), grid[row, column], grid[row, column + 1]
            )
        )
        heights = np.full(peaks.shape, -np.inf)
        heights[row, column] = self._take(row).logpdf(peaks[row, column])
        ends = np.array([end for end in self.support() if np.isfinite(end)])
        peaks = np.c_[peaks, np.broadcast_to(ends, (len(grid), ends.size))]
        heights = np.c_[heights, rows.logpdf(ends + end_margin * (rows.mean() - ends))]
        highest = heights.max(axis=1, keepdims=True)
        tied = heights >= highest - 1e-12
        single = tied.sum(axis=1) == 1
        # With data a tie needs an exact symmetry, and the lesser mode stands for both.
        undefined = ~single & np.isnan(self.components.mode()).any(axis=1)
        best = peaks[np.arange(len(grid)), tied.argmax(axis=1)]
        return np.where(undefined & tied[:, -1], np.nan, best)

    def _bumps(self, starts: Array) -> _Bumps:
        """The moments of each run of components."""
        weight = np.add.reduceat(self.weights, starts, axis=1)
        lengths = np.diff(starts, append=self.weights.shape[1])
        shares = self.weights / np.repeat(weight, lengths, axis=1)
        mean = np.add.reduceat(shares * self.components.mean(), starts, axis=1)
        offsets = self.components.mean() - np.repeat(mean, lengths, axis=1)
        variance = np.add.reduceat(shares * (self.components.var() + offsets**2), starts, axis=1)
        return _Bumps(weight, mean, np.sqrt(variance))

    def _mode_grid(self, bump_starts: Array | None) -> Array:
        """Increasing points for each row, a fraction of an sd apart near each bump."""
        if bump_starts is None:
            bumps = _Bumps(self.weights, self.components.mean(), self.components.std())
            steps = np.linspace(-4, 4, 33)
        else:
            bumps = self._bumps(bump_starts)
            steps = np.linspace(-2.5, 2.5, 11)  # a mode is within √3 sd of its bump's mean
        heights = bumps.weight / bumps.sd
        # At the mode, some bump has at least its share of the tallest one's height.
        matters = heights >= 0.01 * heights.max(axis=1, keepdims=True) / heights.shape[1]
        # On lattices of powers of two, overlapping bumps share their points.
        sd = bumps.sd[..., None]
        spacing = 2 ** np.round(np.log2(sd * (steps[1] - steps[0])))
        points = np.round((bumps.mean[..., None] + sd * steps) / spacing) * spacing
        distinct = [np.unique(row[used]) for row, used in zip(points, matters, strict=True)]
        grid = np.empty((len(distinct), max(2, *map(len, distinct))))
        for padded, row in zip(grid, distinct, strict=True):
            padded[: row.size] = row
            padded[row.size :] = row[-1]
        lower, upper = self.domain.bounded
        grid = self.domain.unconstrain(grid)
        return np.clip(grid, -60 if lower else -np.inf, 30 if upper else np.inf)
