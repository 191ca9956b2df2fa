"""What a group's data are worth when each row has a θ of its own.

Let the rows' θ have the variance ρ·v, where v is the variance of one observation. A row of n
observations then counts for n / (1 + ρ·n), so that a large row loses far more than a small one
(Williams 1982). For successes v already holds that variance, and n − 1 takes the place of n.
"""

from typing import NamedTuple

import numpy as np

from conjugacy.fitting.rows import Rows, Sums
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Likelihood

_MOST_STEPS = 50
_TOLERANCE = 1e-4  # on the relative change in the variance of a group's estimate


class Weighted(NamedTuple):
    """One value a group."""

    n: Array
    """What the rows are worth together, if ρ is as estimated."""
    mean: Array
    between_sd: Array
    degrees: Array
    """Of freedom, with which the variance of the mean is known (Satterthwaite 1946)."""


class _Evidence(NamedTuple):
    """What each group says of ρ, at one value of it."""

    sums: Sums
    unit_variance: Array
    pearson: Array
    score: Array
    """Twice the slope of the restricted log likelihood."""
    information: Array
    """Twice the expected curvature."""
    growth: Array
    """The slope of the log variance of the weighted mean."""


class BetweenRows:
    def __init__(self, rows: Rows, likelihood: Likelihood, degrees: Array) -> None:
        """`degrees` is 0 for a group whose rows say nothing of ρ."""
        self.rows = rows
        self.likelihood = likelihood
        self.degrees = degrees
        is_share = all(likelihood.domain.bounded)
        self.size = np.maximum(rows.worth - 1, 0) if is_share else rows.worth
        self.largest_rho = 1.0 if is_share else np.inf
        n = rows.add_up(rows.worth)
        self.typical_size = rows.add_up(self.size * rows.worth) / np.where(n > 0, n, 1)
        """Of the row that an observation is in. The plain mean's variance grows by ρ times this."""
        self.rise = np.where(degrees > 0, rows.add_up(self.size) - self.typical_size, 0)
        """Pearson's statistic is expected to grow by ρ times this."""

    def by_moments(self, pearson: Array, pools: Array) -> Array:
        """Each group's ρ. Groups with the same number in `pools` share one."""
        excess = _pooled(pearson - self.degrees, pools)
        return np.clip(_ratio(excess, _pooled(self.rise, pools)), 0, self.largest_rho)

    def weigh(self, pearson: Array, pools: Array) -> Weighted:
        """By restricted likelihood, in which small rows add less noise than they do to moments."""
        rho = self.by_moments(pearson, pools)
        step = np.zeros(rho.shape)
        damping = np.ones(rho.shape)
        for _ in range(_MOST_STEPS):
            found = self._evidence(rho)
            information = _pooled(found.information, pools)
            wanted = _ratio(_pooled(found.score, pools), information)
            damping[wanted * step < 0] /= 2  # Fisher's scoring can swing for ever
            step = np.clip(rho + damping * wanted, 0, self.largest_rho) - rho
            if np.all(np.abs(step) * found.growth < _TOLERANCE):
                break
            rho = rho + step
        degrees = np.maximum(_pooled(self.degrees, pools), 1)
        # Scatter that ρ leaves unexplained still widens the interval (Knapp and Hartung 2003).
        unexplained = np.maximum(_pooled(found.pearson, pools) / degrees, 1)
        known_to = np.divide(
            information, found.growth**2, out=degrees * 1.0, where=found.growth > 0
        )
        return Weighted(
            n=found.sums.n / unexplained,
            mean=found.sums.mean,
            between_sd=np.sqrt(rho * found.unit_variance),
            degrees=np.clip(known_to, 1, degrees),
        )

    def _evidence(self, rho: Array) -> _Evidence:
        rows = self.rows
        share = 1 / (1 + rho[rows.group] * self.size)
        sums = rows.sums(share)
        unit_variance = self.likelihood.unit_variance(sums.mean)
        squares = share * rows.squares_about(sums.mean)
        leverage = _ratio(share * rows.worth, sums.n[rows.group])
        slope = share * self.size  # of each row's log variance
        growth = rows.add_up(slope * leverage)
        seen = _ratio(rows.add_up(slope * squares), unit_variance)
        expected = rows.add_up(slope) - growth
        information = rows.add_up(slope**2 * (1 - 2 * leverage)) + growth**2
        is_measured = self.degrees > 0
        return _Evidence(
            sums=sums,
            unit_variance=unit_variance,
            pearson=is_measured * _ratio(rows.add_up(squares), unit_variance),
            score=is_measured * (seen - expected),
            information=is_measured * information,
            growth=growth,
        )


def _pooled(values: Array, pools: Array) -> Array:
    """For each group, the sum over its pool."""
    return np.bincount(pools, values)[pools]


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
