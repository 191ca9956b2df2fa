"""The shortest interval that holds a given probability, for arrays of distributions.

An interval is named by its `tilt`: the log of the ratio of the tail below it to the tail above.
The equal-tailed interval has a tilt of 0. As the tilt grows the interval moves up, and it gets
shorter for as long as the density is higher at its upper end than at its lower end.
"""

from typing import NamedTuple, Protocol

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics.roots import find_roots

TILTS_FOR_ONE_PEAK = np.array([-600.0, -40, -4, 0, 4, 40, 600])
TILTS_FOR_ANY_SHAPE = np.r_[-40, -10, np.log(np.arange(1, 32) / np.arange(31, 0, -1)), 10, 40]

_LEVEL = 1e-10  # in log density
_STEEPEST = 1e4
_TIE = 1e-9  # as a share of the width
_MOST_DIPS = 4


class Quantiles(Protocol):
    """The part of a `Distribution` that the search uses."""

    domain: Support

    def from_normal(self, z: Floats) -> Array: ...

    def log_density(self, u: Floats) -> Array: ...


class Bounds(NamedTuple):
    """The two ends of an interval."""

    lower: Array
    upper: Array


def shortest_interval(distribution: Quantiles, prob: float, tilts: Array) -> Bounds:
    """Its ends on the unconstrained scale. The search starts from these increasing tilts."""
    search = _Search(distribution, prob, np.shape(distribution.from_normal(0.0)))
    grid = np.repeat(tilts[:, None], np.prod(search.shape, dtype=int), axis=1)
    on_grid = search.bounds(grid)
    growth = search.growth(grid, on_grid)

    # Of intervals that tie, the first wins: a dip, an end of the range, or the least tilted.
    at_lower_end = np.where(growth[0] > 0, -np.inf, np.nan)
    at_upper_end = np.where(growth[-1] < 0, np.inf, np.nan)
    special = np.vstack([search.dips(grid, on_grid, growth), at_lower_end, at_upper_end])
    at_special = search.bounds(np.where(np.isnan(special), 0, special))
    least_tilted_first = np.argsort(np.abs(tilts), kind="stable")
    lower = np.vstack([at_special.lower, on_grid.lower[least_tilted_first]])
    upper = np.vstack([at_special.upper, on_grid.upper[least_tilted_first]])

    widths = search.widths(lower, upper)
    widths[: len(special)][np.isnan(special)] = np.inf
    best = np.argmax(widths <= widths.min(axis=0) * (1 + _TIE), axis=0)
    each = np.arange(best.size)
    return Bounds(lower[best, each].reshape(search.shape), upper[best, each].reshape(search.shape))


class _Search(NamedTuple):
    """Its arrays have a row for each interval that is tried, and a column for each distribution."""

    distribution: Quantiles
    prob: float
    shape: tuple[int, ...]

    def bounds(self, tilts: Array) -> Bounds:
        outside = 1 - self.prob
        shaped = tilts.reshape(len(tilts), *self.shape)
        lower_score = scipy.special.ndtri(outside * scipy.special.expit(shaped))
        upper_score = -scipy.special.ndtri(outside * scipy.special.expit(-shaped))
        ends = self.distribution.from_normal(np.array([lower_score, upper_score]))
        return Bounds(*ends.reshape(2, *tilts.shape))

    def widths(self, lower: Array, upper: Array) -> Array:
        with np.errstate(invalid="ignore"):
            widths = self.distribution.domain.distance(lower, upper)
        return np.where(np.isnan(widths), np.inf, widths)

    def growth(self, tilts: Array, bounds: Bounds) -> Array:
        """The log of the ratio of the ends' densities, which has the sign of the width's slope."""
        u = np.reshape(bounds, (2, len(tilts), *self.shape))
        with np.errstate(all="ignore"):
            heights = self.distribution.log_density(u) - self.distribution.domain.log_jacobian(u)
            growth = (heights[0] - heights[1]).reshape(tilts.shape)
        # A quantile that is too far out for a float has no density to speak of.
        growth = np.where(np.isnan(growth), np.sign(tilts) * _STEEPEST, growth)
        return np.where(np.abs(growth) < _LEVEL, 0, np.clip(growth, -_STEEPEST, _STEEPEST))

    def dips(self, grid: Array, on_grid: Bounds, growth: Array) -> Array:
        """The tilts at which the width stops falling. NaN fills a column that has fewer."""
        has_dip = (growth[:-1] < 0) & (growth[1:] >= 0)
        count = min(has_dip.sum(axis=0).max(initial=0), _MOST_DIPS)
        if not count:
            return grid[:0]
        # Every interval between two tilts holds the part that those two have in common.
        least_width = self.widths(
            np.minimum(on_grid.lower[1:], on_grid.upper[:-1]), on_grid.upper[:-1]
        )
        gaps = np.lexsort((least_width, ~has_dip), axis=0)[:count]
        is_dip = np.take_along_axis(has_dip, gaps, axis=0)
        places = np.flatnonzero(is_dip)

        def growth_at(tilt: Array, i: Array) -> Array:
            tilts = np.zeros(gaps.shape)
            tilts.flat[places[i]] = tilt
            return self.growth(tilts, self.bounds(tilts)).flat[places[i]]

        tried = grid[:, 0]
        dips = np.full(gaps.shape, np.nan)
        dips[is_dip] = find_roots(growth_at, tried[gaps[is_dip]], tried[gaps[is_dip] + 1])
        return dips
