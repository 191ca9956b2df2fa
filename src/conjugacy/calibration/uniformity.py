"""Exact binomial tests that ranks are uniform, and the smallest errors that they would find.

Each test counts the ranks within one range: those below a level, or those in a central interval.
Replications are independent, so a count is binomial, and Bonferroni's bound covers all the tests
however they depend on each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array

FALSE_ALARM = 0.001
POWER = 0.9
USUAL_PROB = 0.95

LEVELS = np.array([0.005, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99, 0.995])
PROBS = np.array([0.5, 0.8, 0.9, USUAL_PROB, 0.99])

# The ranges: first one for each level, and then one for each central interval.
_STARTS = np.concatenate([np.zeros_like(LEVELS), (1 - PROBS) / 2])
_ENDS = np.concatenate([LEVELS, (1 + PROBS) / 2])
EXPECTED = np.concatenate([LEVELS, PROBS])
IS_INTERVAL = _STARTS > 0
MEDIAN = LEVELS.tolist().index(0.5)
USUAL_INTERVAL = LEVELS.size + PROBS.tolist().index(USUAL_PROB)


def count_ranks(ranks: Array) -> Array:
    """From ranks of shape (replication, quantity), counts of shape (quantity, range)."""
    counts = [
        np.count_nonzero((ranks >= start) & (ranks <= end), axis=0)
        for start, end in zip(_STARTS, _ENDS, strict=True)
    ]
    return np.stack(counts, axis=-1)


class Detectable(NamedTuple):
    """Errors in one quantity with a Normal posterior, each found with a chance of `POWER` or more.

    NaN means that no error of that kind would be.
    """

    bias: float
    """In posterior standard deviations."""
    narrowing: float
    widening: float
    """Both as shares of the right width."""


@dataclass(frozen=True)
class Tests:
    """The tests of one calibration. The arrays have a value for each range."""

    replications: int
    quantities: int
    allowance: float
    """How far the chance of a rank below a level may be from that level, with nothing wrong."""

    @property
    def _tails(self) -> int:
        return 2 * EXPECTED.size * max(self.quantities, 1)

    @property
    def _margins(self) -> Array:
        return np.where(IS_INTERVAL, 2 * self.allowance, self.allowance)

    @property
    def _least_chance(self) -> Array:
        return np.maximum(EXPECTED - self._margins, 0)

    @property
    def _most_chance(self) -> Array:
        return np.minimum(EXPECTED + self._margins, 1)

    @cached_property
    def fewest(self) -> Array:
        """The least count that passes."""
        return self._lowest_count(self._least_chance)

    @cached_property
    def most(self) -> Array:
        """The greatest count that passes."""
        return self.replications - self._lowest_count(1 - self._most_chance)

    def _lowest_count(self, chance: Array) -> Array:
        return scipy.stats.binom.ppf(FALSE_ALARM / self._tails, self.replications, chance)

    def failed(self, counts: Array) -> Array:
        return (counts < self.fewest) | (counts > self.most)

    def p_values(self, counts: Array) -> Array:
        """Each quantity's least, multiplied by the number of tests over all quantities."""
        too_few = scipy.stats.binom.cdf(counts, self.replications, self._least_chance)
        too_many = scipy.stats.binom.sf(counts - 1, self.replications, self._most_chance)
        return np.minimum(self._tails * np.minimum(too_few, too_many).min(axis=-1), 1)

    def evidence(self, counts: Array) -> Array:
        """Log likelihood ratios, which still order the tests where p-values round to zero."""
        share = counts / self.replications
        nearest = np.clip(share, self._least_chance, self._most_chance)
        divergence = scipy.special.rel_entr(share, nearest)
        divergence += scipy.special.rel_entr(1 - share, 1 - nearest)
        return self.replications * divergence

    def detectable(self) -> Detectable:
        sizes = np.arange(1, 1000) / 100
        return Detectable(
            bias=self._smallest(sizes, lambda bias, score: score + bias),
            narrowing=self._smallest(sizes[sizes < 1], lambda share, score: score * (1 - share)),
            widening=self._smallest(sizes, lambda share, score: score * (1 + share)),
        )

    def _smallest(self, sizes: Array, moved: Callable[[Array, Array], Array]) -> float:
        """`moved(size, score)` is where that error puts a quantile of a standard Normal.

        The power of the best single test is a lower bound on that of them all.
        """

        def chance_below(levels: Array) -> Array:
            return scipy.special.ndtr(moved(sizes[:, None], scipy.special.ndtri(levels)))

        chance = chance_below(_ENDS) - chance_below(_STARTS)
        # Thinning may hide as much of an error as it may invent.
        highest = np.minimum(chance + self._margins, 1)
        lowest = np.maximum(chance - self._margins, 0)
        too_few = scipy.stats.binom.cdf(self.fewest - 1, self.replications, highest)
        too_many = scipy.stats.binom.sf(self.most, self.replications, lowest)
        found = np.maximum(too_few, too_many).max(axis=1) >= POWER
        return float(sizes[found][0]) if found.any() else np.nan


def coverage_when_narrowed(share: float) -> float:
    """Of the usual interval of a Normal posterior."""
    end = scipy.special.ndtri((1 + USUAL_PROB) / 2)
    return float(2 * scipy.special.ndtr(end * (1 - share)) - 1)


def standard_error(counts: Array, replications: int) -> Array:
    """Of a share. One that was seen as 0 or 1 still has an error."""
    share = (counts + 0.5) / (replications + 1)
    return np.sqrt(share * (1 - share) / replications)
