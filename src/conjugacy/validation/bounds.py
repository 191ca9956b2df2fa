"""What the evidence rules out: the half of a verdict that can say "pass"."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.validation.evidence import Evidence, Statistic

BOUNDED = ("mean", "variance", "cdf", "correlation")
MIN_ESS = 200

_PEAK_DENSITY = 1 / np.sqrt(2 * np.pi)


class Error(NamedTuple):
    """In sd for a mean, relative for an sd, and absolute for a CDF or a correlation."""

    estimate: float
    se: float


def error_of(statistic: Statistic) -> Error:
    if statistic.kind == "variance":
        sd = np.sqrt(max(1 + statistic.estimate, 0))
        return Error(sd - 1, statistic.se / 2)
    return Error(statistic.estimate, statistic.se)


def _in_sd(statistic: Statistic) -> Error:
    """A CDF's error counts as the shift that would cause it at the median."""
    return Error(*np.divide(error_of(statistic), _PEAK_DENSITY if statistic.kind == "cdf" else 1))


def critical_value(evidence: Evidence, level: float = 0.05) -> float:
    return float(-scipy.special.stdtrit(evidence.degrees, level / 2))


def bound(evidence: Evidence) -> float:
    """The farthest that any error's 95% interval reaches."""
    errors = np.array([_in_sd(s) for kind in BOUNDED for s in evidence.of(kind)])
    return float(np.max(np.abs(errors[:, 0]) + critical_value(evidence) * errors[:, 1]))


def within(evidence: Evidence, tolerance: float) -> bool:
    return evidence.ess >= MIN_ESS and bound(evidence) <= tolerance


def draws_needed(evidence: Evidence, tolerance: float) -> int:
    """How many more draws would bring right ones within the tolerance, with 3 se to spare."""
    se = max(_in_sd(s).se for kind in BOUNDED for s in evidence.of(kind))
    factor = max((5 * se / tolerance) ** 2, 2 * MIN_ESS / evidence.ess, 2)
    return int(float(f"{(factor - 1) * evidence.draws:.2g}"))


def detectable(evidence: Evidence, level: float) -> float:
    """The shift of the mean, in sd, that a test at this level finds nine times in ten."""
    return (critical_value(evidence, level) + 1.28) * max(s.se for s in evidence.of("mean"))
