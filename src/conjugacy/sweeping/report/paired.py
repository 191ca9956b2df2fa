"""The difference between two methods on the same data sets, with its Monte Carlo error.

Each measure is written as the mean of a term for each replication. A difference is then the mean
of the differences between terms, and its error is their sd over √R, however the methods correlate.
"""

from typing import NamedTuple

import numpy as np

from conjugacy.sweeping.records import Records
from conjugacy.sweeping.report.reader import POSTERIOR_MEAN, SweepReader
from conjugacy.sweeping.tally import MEASURES_OF, RATES
from conjugacy_models.checks import Array

_UNPAIRED = ("excess_variance", "posterior_variance", "excess_mse")
KIND_OF = {
    measure: kind
    for kind, measures in MEASURES_OF.items()
    for measure in measures
    if measure not in _UNPAIRED
}
"""The series behind each measure that can be paired."""


class Side(NamedTuple):
    row: int
    estimator: str


class Difference(NamedTuple):
    value: float
    mcse: float
    replications: int
    """Those in which both methods have the measure."""


def difference(
    sweep: SweepReader, first: Side, second: Side, measure: str, sign: int = 1
) -> Difference | None:
    """The first's figure less `sign` times the second's, or None if too few data sets have both."""
    ours, theirs = sweep.records(*first), sweep.records(*second)
    if ours is None or theirs is None:
        return _from_summary(sweep, first, second, measure, sign)
    kind = KIND_OF[measure]
    shared = ours.gives(kind) & theirs.gives(kind)
    count = int(shared.sum())
    if count < 2:
        return None
    if count < shared.size:
        ours, theirs = ours.take(shared), theirs.take(shared)
    gaps = _terms(ours, measure) - sign * _terms(theirs, measure)
    mcse = gaps.std(ddof=1) / np.sqrt(count)
    if kind in RATES and not mcse and not _are_alike(ours, theirs):
        mcse = 1 / count  # what one contrary replication would give it
    return Difference(float(gaps.mean()), float(mcse), count)


def _terms(records: Records, measure: str) -> Array:
    values = records.series(KIND_OF[measure])
    if measure in ("variance", "empirical_se"):
        values = (values - values.mean()) * np.sqrt(values.size / (values.size - 1))
    if measure in ("variance", "mse"):
        return values**2
    if measure in ("empirical_se", "model_se"):  # the root of a mean square, by its tangent
        root = np.sqrt(np.mean(values**2))
        return (root + values**2 / root) / 2 if root else values
    return values


def _are_alike(first: Records, second: Records) -> bool:
    return all(
        np.array_equal(ours, theirs, equal_nan=True)
        for ours, theirs in zip(first, second, strict=True)
    )


def _from_summary(
    sweep: SweepReader, first: Side, second: Side, measure: str, sign: int
) -> Difference:
    """For a result of format 2, which lists no estimator and pairs only their risks."""
    ours, theirs = (
        sweep.figures(measure, each.estimator).loc[each.row] for each in (first, second)
    )
    mcse = ours["mcse"] + theirs["mcse"]  # a bound, whatever the correlation
    rivals = [each for each in (first, second) if each.estimator != POSTERIOR_MEAN]
    if measure == "mse" and len(rivals) == 1:
        excess = sweep.figures("excess_mse", rivals[0].estimator).loc[first.row]
        mcse = mcse if excess["dominated"] else excess["mcse"]
    return Difference(ours["value"] - sign * theirs["value"], mcse, sweep.replications)
