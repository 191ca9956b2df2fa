"""What a calibration found, in words."""

import math
from typing import NamedTuple

import numpy as np

from conjugacy.calibration import uniformity
from conjugacy.calibration.uniformity import EXPECTED, IS_INTERVAL, MEDIAN, USUAL_INTERVAL
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy_models.checks import Array

LOG_LIKELIHOOD_IN_WORDS = "the joint log likelihood"


class Counts(NamedTuple):
    """One quantity's ranks in each range of the tests."""

    thinned: Array
    as_sampled: Array
    failed: Array
    evidence: Array
    replications: int

    def is_excess(self, test: int) -> bool:
        return bool(self.thinned[test] > EXPECTED[test] * self.replications)

    def measured(self, test: int) -> str:
        """The figure for the draws as a user would get them, without thinning."""
        count = self.as_sampled[test]
        error = uniformity.standard_error(count, self.replications)
        return share_with_error(count / self.replications, float(error))


def share_with_error(share: float, error: float) -> str:
    """
    >>> share_with_error(0.881, 0.0102), share_with_error(0.9512, 0.0068)
    ('88% ± 1%', '95.1% ± 0.7%')
    """
    places = max(0, -math.floor(math.log10(float(f"{100 * error:.1g}"))))
    return f"{share:.{places}%} ± {error:.{places}%}"


def _level(test: int) -> str:
    return f"{100 * EXPECTED[test]:g}%"


def finding(label: str, counts: Counts) -> str:
    """The fault with the most evidence, quoted at the median or the 95% interval if that fails."""
    name = LOG_LIKELIHOOD_IN_WORDS if label == LOG_LIKELIHOOD else label
    test = int(np.argmax(np.where(counts.failed, counts.evidence, -1)))
    usual = USUAL_INTERVAL if IS_INTERVAL[test] else MEDIAN
    if counts.failed[usual] and counts.is_excess(usual) == counts.is_excess(test):
        test = usual
    measured = counts.measured(test)

    if IS_INTERVAL[test]:
        fault = "wide" if counts.is_excess(test) else "narrow"
        return f"intervals for {name} are too {fault}: {_level(test)} covers {measured}"
    fault = "high" if counts.is_excess(test) else "low"
    if test != MEDIAN:
        return (
            f"the posterior's {_level(test)} point for {name} is too {fault}: the true value is "
            f"below it in {measured} of fits"
        )
    seen = f"is below the posterior median in {measured} of fits, not 50%"
    if label == LOG_LIKELIHOOD:
        comparison = "better" if counts.is_excess(test) else "worse"
        return (
            f"the draws fit the data {comparison} than the true values do: the true joint log "
            f"likelihood {seen}"
        )
    return f"estimates of {name} are too {fault}: the true value {seen}"


def sensitivity(detectable: uniformity.Detectable) -> str:
    """The smallest errors that the tests would find."""
    errors = []
    if math.isfinite(detectable.bias):
        errors.append(f"a bias of {detectable.bias:g} posterior sd")
    if math.isfinite(detectable.narrowing):
        covered = uniformity.coverage_when_narrowed(detectable.narrowing)
        errors.append(
            f"intervals {detectable.narrowing:.0%} too narrow "
            f"({_level(USUAL_INTERVAL)} covering {covered:.1%})"
        )
    if math.isfinite(detectable.widening):
        errors.append(f"intervals {detectable.widening:.0%} too wide")
    if not errors:
        return "No error of a usual kind would be found reliably."
    return (
        f"The smallest errors that it would find at least {10 * uniformity.POWER:g} times in 10, "
        f"in any one quantity with a Normal posterior: {'; '.join(errors)}."
    )
