"""How far MCMC posteriors are from the exact ones. This judges fits, and never steers them."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.sampling.diagnostics import Summary
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score
from conjugacy_models.distributions.student import StudentT

QUANTITIES = ("mean", "sd", "lower", "upper")

_MISSED_MODE = 10.0  # in MCSE, with room for sound chains that visit a thin tail only now and then
_SD_ALLOWANCE = 1.5  # the sd's MCSE comes from the draws, and is too small when they miss a tail
_ROUNDING = 1e-6  # in posterior sd
_MOMENTS_FOR_A_MEAN = 4
_MOMENTS_FOR_AN_SD = 8


class Gaps(NamedTuple):
    """MCMC minus exact, with `QUANTITIES` along the first axis."""

    in_sd: Array
    in_mcse: Array


def is_heavy(exact: Distribution) -> Array:
    """Whether each posterior's sd is beyond what draws can judge."""
    return np.asarray(isinstance(exact, StudentT) and exact.df <= _MOMENTS_FOR_AN_SD)


def lacks_fourth_moment(exact: Distribution) -> Array:
    return np.asarray(isinstance(exact, StudentT) and exact.df <= _MOMENTS_FOR_A_MEAN)


def gaps(found: Summary, exact: Distribution, prob: float) -> Gaps:
    """Where a tail is too heavy for moments to be compared, the interval's ends stand in for them.

    The Monte Carlo error of an sd needs a fourth moment, and an estimate of that error an eighth.
    So few draws lie far out in such a tail that a right sampler's sd is nearly always too small.
    The ends are sound under any tail: their sum then stands in for the mean, and the distance
    between them for the sd.
    """
    sd = _unit(exact)
    lower, upper = exact.interval(prob)
    differences = np.array(
        [found.mean - exact.mean(), found.sd - sd, found.lower - lower, found.upper - upper]
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        in_sd = differences / sd
    in_mcse = gaps_in_mcse(found, exact, prob)
    if not is_heavy(exact).any():
        return Gaps(in_sd, in_mcse)
    return Gaps(
        _with_stand_ins(in_sd, exact, sum_unit=2, distance_unit=2 * interval_score(prob)),
        _with_stand_ins(in_mcse, exact, sum_unit=np.sqrt(2), distance_unit=np.sqrt(2)),
    )


def _unit(exact: Distribution) -> Array:
    """The posterior's sd, or the scale of a t whose sd is infinite."""
    sd = exact.std()
    return np.where(np.isfinite(sd), sd, exact.scale) if isinstance(exact, StudentT) else sd


def _with_stand_ins(
    plain: Array, exact: Distribution, sum_unit: float, distance_unit: float
) -> Array:
    mean, sd, lower, upper = plain
    mean = np.where(lacks_fourth_moment(exact), (upper + lower) / sum_unit, mean)
    sd = np.where(is_heavy(exact), (upper - lower) / distance_unit, sd)
    return np.array([mean, sd, lower, upper])


def gaps_in_mcse(found: Summary, exact: Distribution, prob: float) -> Array:
    """Of the moments themselves, with no stand-ins."""
    sd = _unit(exact)
    tail = (1 - prob) / 2

    def end_score(end: Array, ess: Array, side: int) -> Array:
        """An end is judged by the exact probability beyond it, give or take its rounding."""
        nearby = np.array([end + side * _ROUNDING * sd, end - side * _ROUNDING * sd])
        normal_scores = exact.to_normal(exact.domain.unconstrain(nearby))
        least, most = scipy.special.ndtr(-side * normal_scores)
        beyond = np.clip(tail, least, most)
        # That probability is nearly Gamma, so its cube root is nearly Normal (Wilson–Hilferty).
        return -side * 3 * (np.cbrt(beyond / tail) - 1) * np.sqrt(ess * tail / (1 - tail))

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array(
            [
                (found.mean - exact.mean()) * np.sqrt(found.ess_mean) / sd,
                np.log(found.sd / sd) * found.sd / found.mcse_sd,
                end_score(found.lower, found.ess_lower, side=-1),
                end_score(found.upper, found.ess_upper, side=1),
            ]
        )


def share_of_limit(scores: Array, limit: float) -> Array:
    """Each gap in MCSE as a share of what is allowed, so that above 1 is a disagreement."""
    mean, sd, lower, upper = np.abs(scores) / limit
    moments = np.nan_to_num([mean, sd / _SD_ALLOWANCE], nan=np.inf)
    # An end has no MCSE where the draws round to a bound of θ.
    ends = np.nan_to_num([lower, upper], nan=0.0)
    return np.concatenate([moments, ends])


def limit_for(fits: int) -> float:
    """In MCSE. Normal errors in this many fits pass it less than once in 10,000 times."""
    return float(-scipy.special.ndtri(1e-4 / (2 * len(QUANTITIES) * fits)))


def missed_a_mode(scores: Array) -> Array:
    """Chains that all miss the same mode look converged, and only their gaps in MCSE show it."""
    return share_of_limit(scores, _MISSED_MODE).max(axis=0) > 1
