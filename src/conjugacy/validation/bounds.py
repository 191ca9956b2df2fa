"""Errors in a user's terms, and what the evidence rules out: the half that can say "pass"."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from conjugacy.validation.evidence import Estimates, Evidence, Statistic
from conjugacy_models.checks import Array

BOUNDED = ("mean", "variance", "cdf", "correlation")
MIN_ESS = 200
PEAK_DENSITY = 1 / np.sqrt(2 * np.pi)
ROOM_IN_SE = 5
"""A 95% interval and the largest of many chance errors together reach about this far."""

_SQUARED = ("variance", "conditional variance", "start")
_NINE_IN_TEN = 1.28


def in_plain_terms(evidence: Evidence, correlation: Array | None = None) -> Estimates:
    """In sd for a mean, relative for an sd, and absolute for a CDF or a correlation.

    Squares and products are tested about the exact mean, which is what makes their expectation
    known. Given a target's `correlation`, they are restated about the draws' own mean.
    """
    value = evidence.total.value.copy()
    if correlation is not None:
        means = value[evidence.of("mean")]
        variances = evidence.of("variance")
        value[evidence.kinds == "variance"] -= np.mean(means**2)  # for their average
        value[variances] = evidence.total.value[variances] - means**2
        variance = np.maximum(1 + value[variances], 1e-12)
        i, j = np.triu_indices(len(correlation), 1)
        exact = correlation[i, j]
        pairs = evidence.of("correlation")
        mean_squares = variance + means**2
        products = value[pairs] + exact * (mean_squares[i] + mean_squares[j]) / 2
        drawn = (products - means[i] * means[j]) / np.sqrt(variance[i] * variance[j])
        value[pairs] = np.clip(drawn, -1, 1) - exact
    squared = np.isin(evidence.kinds, _SQUARED)
    value[squared] = np.sqrt(np.maximum(1 + value[squared], 0)) - 1
    se = np.where(squared, evidence.total.se / 2, evidence.total.se)
    return evidence.total._replace(value=value, se=se)


def statistics_at(evidence: Evidence, plain: Estimates, indices: Array) -> list[Statistic]:
    return [
        Statistic(evidence.labels[i], float(plain.value[i]), float(plain.se[i]), plain.score[i])
        for i in indices
    ]


@dataclass(frozen=True)
class Bounds:
    """What one target's evidence shows, as it stands."""

    evidence: Evidence
    plain: Estimates
    degrees: int
    ess: float

    def statistics(self, kind: str) -> list[Statistic]:
        return statistics_at(self.evidence, self.plain, self.evidence.of(kind))

    def critical_value(self, level: float = 0.05) -> float:
        return float(-scipy.special.stdtrit(self.degrees, level / 2))

    def reach(self, kinds: tuple[str, ...] = BOUNDED) -> float:
        """The farthest that any error's 95% interval reaches."""
        ends = np.abs(self.plain.value) + self.critical_value() * self.plain.se
        return self._largest(ends, kinds)

    def largest_se(self, kinds: tuple[str, ...] = BOUNDED) -> float:
        return self._largest(self.plain.se, kinds)

    def within(self, tolerance: float) -> bool:
        return self.ess >= MIN_ESS and self.reach() <= tolerance

    def detectable(self, level: float) -> float:
        """The shift of the mean, in sd, that a test at this level finds nine times in ten."""
        return (self.critical_value(level) + _NINE_IN_TEN) * self.largest_se(("mean",))

    @cached_property
    def _indices(self) -> dict[str, Array]:
        return {kind: self.evidence.of(kind) for kind in BOUNDED}

    def _largest(self, sizes: Array, kinds: tuple[str, ...]) -> float:
        """A CDF's error counts as the shift that would cause it at the median."""
        in_sd = np.where(self.evidence.kinds == "cdf", sizes / PEAK_DENSITY, sizes)
        return float(max(in_sd[self._indices[kind]].max(initial=0) for kind in kinds))
