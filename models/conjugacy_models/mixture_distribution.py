"""A weighted sum of distributions from one family."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distribution import MAX_SCORE, Distribution, Parametric, score_of_tails
from conjugacy_models.numerics import find_roots, solve_increasing


def _per_component(x: Any) -> Array:
    return np.asarray(x, dtype=float)[..., None]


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

    def to_normal(self, u: Any) -> Array:
        z = self.components.to_normal(_per_component(u))
        ndtr = scipy.special.ndtr
        return score_of_tails(self._weighted(ndtr(z)), self._weighted(ndtr(-z)))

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

    def log_density(self, u: Any) -> Array:
        terms = self._log_weighted(self.components.log_density(_per_component(u)))
        return np.logaddexp.reduce(terms, axis=-1)

    def responsibilities(self, u: Any) -> Array:
        """Each component's share of the density at `u`."""
        terms = self._log_weighted(self.components.log_density(_per_component(u)))
        return scipy.special.softmax(terms, axis=-1)

    def log_density_slope(self, u: Any) -> Array:
        slopes = self.components.log_density_slope(_per_component(u))
        return np.sum(self.responsibilities(u) * slopes, axis=-1)

    def logpdf(self, x: Any) -> Array:
        terms = self._log_weighted(self.components.logpdf(_per_component(x)))
        return np.logaddexp.reduce(terms, axis=-1)

    def mean(self) -> Array:
        return self._weighted(self.components.mean())

    def var(self) -> Array:
        between = (self.components.mean() - _per_component(self.mean())) ** 2
        return self._weighted(self.components.var() + between)

    def mode(self) -> Array:
        """Solve for every peak that a grid over the components brackets, and keep the highest."""
        shape, domain = self.weights.shape[:-1], self.domain
        flat = self._flattened(shape)
        rows = flat._take((slice(None), None))

        def rise(mixture: MixtureDistribution, u: Array) -> Array:
            return mixture.log_density_slope(u) - domain.log_jacobian_slope(u)

        grid = flat._mode_grid()
        rising = rise(rows, grid)
        row, column = np.nonzero((rising[:, :-1] > 0) & (rising[:, 1:] <= 0))
        peaks = np.full((len(grid), grid.shape[1] - 1), np.nan)
        peaks[row, column] = domain.constrain(
            find_roots(
                lambda u, i: rise(flat._take(row[i]), u), grid[row, column], grid[row, column + 1]
            )
        )
        heights = np.full(peaks.shape, -np.inf)
        heights[row, column] = flat._take(row).logpdf(peaks[row, column])
        ends = np.array([end for end in self.support() if np.isfinite(end)])
        peaks = np.c_[peaks, np.broadcast_to(ends, (len(grid), ends.size))]
        heights = np.c_[heights, rows.logpdf(ends)]
        highest = heights.max(axis=1, keepdims=True)
        tied = heights >= highest - 1e-12
        single = tied.sum(axis=1) == 1
        # With data a tie needs an exact symmetry, and the lesser mode stands for both.
        undefined = ~single & np.isnan(flat.components.mode()).any(axis=1)
        best = peaks[np.arange(len(grid)), tied.argmax(axis=1)]
        return np.where(undefined & tied[:, -1], np.nan, best).reshape(shape)[()]

    def _mode_grid(self) -> Array:
        steps = np.linspace(-4, 4, 33)
        points = self.components.mean()[..., None] + self.components.std()[..., None] * steps
        grid = self.domain.unconstrain(points.reshape(len(points), -1))
        lower, upper = self.domain.bounded
        grid = np.clip(grid, -60 if lower else -np.inf, 30 if upper else np.inf)
        return np.sort(grid, axis=1)
