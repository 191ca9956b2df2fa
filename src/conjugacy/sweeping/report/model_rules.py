"""The rules behind a model sweep's findings. docs/sweep-findings.md states them for readers."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from conjugacy.sweeping.report.family_rules import FALSE_ALARM, ROUNDING

MOST_FAILED = 0.1
"""The share of a cell's fits that may fail before its figures say more of MCMC than of a model."""

_COVERAGE_SLACK = 0.1  # of the stated rate of misses: interval ends from draws are not exact


class Sides(NamedTuple):
    """By figure: whether it is shown to be below its reference, or above it."""

    below: pd.Series
    above: pd.Series


def usable(figures: pd.DataFrame, replications: int) -> pd.DataFrame:
    """The figures on which a finding may rest."""
    too_many_failed = figures["unconverged"] & (figures["failed_fits"] > MOST_FAILED * replications)
    is_finite = np.isfinite(figures["value"]) & np.isfinite(figures["mcse"])
    return figures[is_finite & ~figures["dominated"] & ~too_many_failed]


def _each_tail(figures: int) -> float:
    """Bonferroni's share, which holds however the figures depend on each other."""
    return FALSE_ALARM / 2 / figures


def limit_in_mcse(figures: int, replications: int) -> float:
    return float(-scipy.special.stdtrit(replications - 1, _each_tail(figures)))


def against_zero(figures: pd.DataFrame, scale: pd.Series, replications: int) -> Sides:
    """For means over replications. A figure that is tiny beside `scale` is only rounding."""
    margin = limit_in_mcse(len(figures), replications) * figures["mcse"] + ROUNDING * scale
    return Sides(below=figures["value"] < -margin, above=figures["value"] > margin)


def largest_possible(figures: pd.DataFrame, scale: pd.Series, replications: int) -> pd.Series:
    """How far from zero each figure may truly be, as a share of `scale`, for all at once."""
    margin = limit_in_mcse(len(figures), replications) * figures["mcse"]
    return ((figures["value"].abs() + margin) / scale).fillna(0)


def against_stated_rate(coverage: pd.Series, prob: float, replications: int) -> Sides:
    covered = (coverage * replications).round()
    count = scipy.stats.binom(replications, prob)
    tail = _each_tail(len(coverage))
    matters = (coverage - prob).abs() > _COVERAGE_SLACK * (1 - prob)
    return Sides(
        below=matters & (count.cdf(covered) < tail), above=matters & (count.sf(covered - 1) < tail)
    )


def replications_to_show_excess(figures: int, prob: float) -> int:
    """With fewer, not even intervals that always cover are shown to cover too often."""
    return math.floor(math.log(_each_tail(figures)) / math.log(prob)) + 1


def least_coverage_possible(coverage: pd.Series, replications: int) -> float:
    """Clopper and Pearson's lower limit, over all the figures at once."""
    covered = round(coverage.min() * replications)
    if not covered:
        return 0
    missed = replications - covered
    return float(scipy.special.betaincinv(covered, missed + 1, _each_tail(len(coverage))))
