"""A weighted sum of distributions from one family."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.base import MAX_SCORE, Distribution, Parametric, score_of_tails
from conjugacy_models.numerics.arrays import batch_slices, items_at_once
from conjugacy_models.numerics.roots import find_roots, solve_increasing

_VALUES_IN_ONE_PIECE = 2_000_000
_MOST_COMPONENTS_NAMED = 10
_LANDMARK_SCORES = np.array([-8.0, -3.0, 0.0, 3.0, 8.0])
_TIE = 1e-12  # in log density

# Limits on `u`, where θ's range has an end.
_LARGEST_START = 700  # beyond this, exp(u) overflows
_LARGEST_FIRST_STEP = 2.0
_LOWEST_PEAK = -60
_HIGHEST_PEAK = 30


class _Peaks(NamedTuple):
    theta: Array
    log_height: Array


class _Bumps(NamedTuple):
    weight: Array
    mean: Array
    sd: Array


def _per_component(x: Numbers) -> Array:
    return np.asarray(x, dtype=float)[..., None]


type _Pointwise = Callable[["MixtureDistribution", Numbers], Array]


def _in_pieces(method: _Pointwise) -> _Pointwise:
    """Take a few points at a time, so that memory does not grow as points × components."""

    @wraps(method)
    def piecewise(mixture: "MixtureDistribution", points: Numbers) -> Array:
        *own_shape, components = mixture.weights.shape
        shape = np.broadcast_shapes(np.shape(points), tuple(own_shape))
        size = int(np.prod(shape))
        if size * components <= _VALUES_IN_ONE_PIECE:
            return method(mixture, points)
        flat = mixture._flattened(tuple(own_shape))
        rows = np.broadcast_to(np.arange(len(flat.weights)).reshape(own_shape), shape).ravel()
        points = np.broadcast_to(points, shape).ravel()
        parts = [
            method(flat._take(rows[part]), points[part])
            for part in batch_slices(size, items_at_once(components))
        ]
        return np.concatenate(parts).reshape(shape)

    return piecewise


@dataclass(eq=False, repr=False)
class MixtureDistribution(Distribution):
    """The prior or posterior of a `Mixture`, used like a frozen SciPy distribution.

    Parameters
    ----------
    components : Beta, Normal or Gamma
        One distribution, whose parameters have the components along their last axis.
    log_weights : array
        The logs of the components' weights, in the same shape.

    Attributes
    ----------
    weights : array
        The components' weights. In a posterior, the data have updated them.

    Examples
    --------
    >>> from conjugacy_models import BetaBernoulli
    >>> BetaBernoulli(alpha=1, beta=3).robustify(0.5).posterior(n=1, successes=1)
    0.333333 Beta(2, 3) + 0.666667 Beta(2, 1)
    """

    components: Parametric
    log_weights: Array

    def __post_init__(self) -> None:
        self.domain = self.components.domain
        self.weights = np.exp(self.log_weights)

    def __repr__(self) -> str:
        if self.weights.ndim > 1 or self.weights.size > _MOST_COMPONENTS_NAMED:
            return super().__repr__()
        return " + ".join(
            f"{weight:.6g} {self.components.take(k)}" for k, weight in enumerate(self.weights)
        )

    def _flattened(self, shape: tuple[int, ...]) -> "MixtureDistribution":
        """This distribution broadcast to `shape`, with one leading axis."""
        size = self.weights.shape[-1]

        def flatten(array: Array) -> Array:
            return np.broadcast_to(array, (*shape, size)).reshape(-1, size)

        components = type(self.components)(*map(flatten, self.components.parameters))
        return MixtureDistribution(components, flatten(self.log_weights))

    def _take(self, index: Array | slice | tuple[slice, None]) -> "MixtureDistribution":
        return MixtureDistribution(self.components.take(index), self.log_weights[index])

    def _weighted(self, values: Array) -> Array:
        return np.sum(self.weights * values, axis=-1)

    def _log_weighted(self, log_values: Array) -> Array:
        # A component without weight counts for nothing, even where its density is infinite.
        return np.where(self.log_weights == -np.inf, 0, log_values) + self.log_weights

    @_in_pieces
    def to_normal(self, u: Numbers) -> Array:
        z = self.components.to_normal(_per_component(u))
        below = self._weighted(scipy.special.ndtr(z))
        above = self._weighted(scipy.special.ndtr(-z))
        return score_of_tails(below, above)

    @_in_pieces
    def from_normal(self, z: Numbers) -> Array:
        shape = np.broadcast_shapes(np.shape(z), self.weights.shape[:-1])
        flat = self._flattened(shape)
        wanted = np.broadcast_to(z, shape).ravel()
        scores = np.clip(np.nan_to_num(wanted), 1 - MAX_SCORE, MAX_SCORE - 1)
        # The search starts from the quantile of a Normal with about the same mean and sd.
        centre = self.domain.unconstrain(flat.mean())
        scale = flat.std()
        if any(self.domain.bounded):
            centre = np.clip(centre, -_LARGEST_START, _LARGEST_START)
            scale = scale * np.exp(-self.domain.log_jacobian(centre))
            scale = np.minimum(scale, _LARGEST_FIRST_STEP)

        def overshoot(u: Array, i: Array) -> Array:
            return np.clip(flat._take(i).to_normal(u), -MAX_SCORE, MAX_SCORE) - scores[i]

        roots = solve_increasing(overshoot, centre + scores * scale, scale / 2)
        return np.where(np.isfinite(wanted), roots, wanted).reshape(shape)

    @_in_pieces
    def log_density(self, u: Numbers) -> Array:
        terms = self._log_weighted(self.components.log_density(_per_component(u)))
        return np.logaddexp.reduce(terms, axis=-1)

    def responsibilities(self, u: Numbers) -> Array:
        """Each component's share of the density at `u`."""
        terms = self._log_weighted(self.components.log_density(_per_component(u)))
        return scipy.special.softmax(terms, axis=-1)

    @_in_pieces
    def log_density_slope(self, u: Numbers) -> Array:
        slopes = self.components.log_density_slope(_per_component(u))
        return np.sum(self.responsibilities(u) * slopes, axis=-1)

    @_in_pieces
    def logpdf(self, x: Numbers) -> Array:
        terms = self._log_weighted(self.components.logpdf(_per_component(x)))
        return np.logaddexp.reduce(terms, axis=-1)

    def landmarks(self) -> Array:
        present = self.components.take(self.weights > 0)
        return present.from_normal(_LANDMARK_SCORES[:, None]).ravel()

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
        for part in batch_slices(modes.size, items_at_once(components * 8)):
            piece = flat._take(part)
            modes[part] = piece._modes_of_rows(piece._mode_grid(bump_starts), end_margin)
        return modes.reshape(shape)[()]

    def _modes_of_rows(self, grid: Array, end_margin: float) -> Array:
        """The highest of each row's peaks and the ends of the range."""
        rows = self._take((slice(None), None))
        peaks = self._peaks(grid)
        ends = np.array([end for end in self.support() if np.isfinite(end)])
        beside_ends = ends + end_margin * (rows.mean() - ends)
        thetas = np.c_[peaks.theta, np.broadcast_to(ends, (len(grid), ends.size))]
        heights = np.c_[peaks.log_height, rows.logpdf(beside_ends)]

        tied = heights >= heights.max(axis=1, keepdims=True) - _TIE
        best = thetas[np.arange(len(grid)), tied.argmax(axis=1)]
        # With data a tie needs an exact symmetry, and the lesser mode stands for both.
        ties_with_end = (tied.sum(axis=1) != 1) & tied[:, -1]
        has_modeless_part = np.isnan(self.components.mode()).any(axis=1)
        return np.where(ties_with_end & has_modeless_part, np.nan, best)

    def _rise(self, u: Array) -> Array:
        """The slope in `u` of the log density of θ, which is 0 at a mode."""
        return self.log_density_slope(u) - self.domain.log_jacobian_slope(u)

    def _peaks(self, grid: Array) -> _Peaks:
        """The peak in each gap of each row's grid. A gap without one has a height of −inf."""
        rise = self._take((slice(None), None))._rise(grid)
        has_peak = (rise[:, :-1] > 0) & (rise[:, 1:] <= 0)
        row, column = np.nonzero(has_peak)
        roots = find_roots(
            lambda u, i: self._take(row[i])._rise(u), grid[row, column], grid[row, column + 1]
        )
        theta = np.full(has_peak.shape, np.nan)
        theta[has_peak] = self.domain.constrain(roots)
        log_height = np.full(has_peak.shape, -np.inf)
        log_height[has_peak] = self._take(row).logpdf(theta[has_peak])
        return _Peaks(theta, log_height)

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
        has_lower, has_upper = self.domain.bounded
        lowest = _LOWEST_PEAK if has_lower else -np.inf
        highest = _HIGHEST_PEAK if has_upper else np.inf
        return np.clip(self.domain.unconstrain(grid), lowest, highest)
