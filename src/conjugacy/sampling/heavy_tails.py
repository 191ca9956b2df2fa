"""`agreement.gaps`, also for posteriors whose tails are too heavy for moments to be compared.

The Monte Carlo error of an sd needs a fourth moment, and an estimate of that error an eighth. So
few draws lie far out in such a tail that a right sampler's sd is nearly always too small. The
interval's ends are sound under any tail: their sum then stands in for the mean, and the distance
between them for the sd.
"""

import numpy as np

from conjugacy.sampling import agreement
from conjugacy.sampling.convergence import Fits
from conjugacy.sampling.diagnostics import Summary
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score
from conjugacy_models.distributions.student import StudentT

_MOMENTS_FOR_A_MEAN = 4
_MOMENTS_FOR_AN_SD = 8


def is_heavy(exact: Distribution) -> Array:
    """Whether each posterior's sd is beyond what draws can judge."""
    return np.asarray(isinstance(exact, StudentT) and exact.df <= _MOMENTS_FOR_AN_SD)


def lacks_fourth_moment(exact: Distribution) -> Array:
    return np.asarray(isinstance(exact, StudentT) and exact.df <= _MOMENTS_FOR_A_MEAN)


def summary_as_judged(fits: Fits) -> Summary:
    """Of the first variable, with a `converged` that is the verdict on each whole fit.

    A fit that passed by its ranks gets their R-hat and ESS, in place of those of its moments.
    """
    found = fits.scalar
    by_ranks = fits.converged & ~found.converged
    rhat = np.where(by_ranks, fits.verdict.max_rhat, found.rhat)

    def ess(own: Array) -> Array:
        return np.where(by_ranks, np.fmax(own, fits.verdict.min_ess), own)

    return found._replace(
        rhat=np.where(found.converged & ~fits.converged, np.nan, rhat),
        ess_mean=ess(found.ess_mean),
        ess_sd=ess(found.ess_sd),
        ess_lower=ess(found.ess_lower),
        ess_upper=ess(found.ess_upper),
        mcse_sd=np.where(by_ranks, np.minimum(found.mcse_sd, found.sd / 5), found.mcse_sd),
    )


class _WithFiniteSd(StudentT):
    """Its scale stands in for an infinite sd, as the unit of its gaps."""

    def std(self) -> Array:
        sd = super().std()
        return np.where(np.isfinite(sd), sd, self.scale)


def gaps(found: Summary, exact: Distribution, prob: float) -> tuple[Array, Array]:
    """MCMC minus exact for each of `agreement.QUANTITIES`: in posterior sd, and in MCSE."""
    if not isinstance(exact, StudentT):
        return agreement.gaps(found, exact, prob)
    in_sd, in_mcse = agreement.gaps(found, _WithFiniteSd(*exact.parameters), prob)

    def with_stand_ins(found_gaps: Array, sum_unit: float, distance_unit: float) -> Array:
        mean, sd, lower, upper = found_gaps
        mean = np.where(lacks_fourth_moment(exact), (upper + lower) / sum_unit, mean)
        sd = np.where(is_heavy(exact), (upper - lower) / distance_unit, sd)
        return np.array([mean, sd, lower, upper])

    return (
        with_stand_ins(in_sd, sum_unit=2, distance_unit=2 * interval_score(prob)),
        with_stand_ins(in_mcse, sum_unit=np.sqrt(2), distance_unit=np.sqrt(2)),
    )
