"""How far MCMC posteriors are from the exact ones. This judges fits, and never steers them."""

import numpy as np
import scipy

from conjugacy.sampling.diagnostics import Summary
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution

QUANTITIES = ("mean", "sd", "lower", "upper")

_MISSED_MODE = 10.0  # in MCSE, with room for sound chains that visit a thin tail only now and then
_SD_ALLOWANCE = 1.5  # the sd's MCSE comes from the draws, and is too small when they miss a tail
_ROUNDING = 1e-6  # in posterior sd


def gaps(found: Summary, exact: Distribution, prob: float) -> tuple[Array, Array]:
    """MCMC minus exact for each of `QUANTITIES`: in posterior sd, and in MCSE."""
    sd = exact.std()
    lower, upper = exact.interval(prob)
    differences = np.array(
        [found.mean - exact.mean(), found.sd - sd, found.lower - lower, found.upper - upper]
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return differences / sd, gaps_in_mcse(found, exact, prob)


def gaps_in_mcse(found: Summary, exact: Distribution, prob: float) -> Array:
    sd = exact.std()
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


def failed(found: Summary, scores: Array, unimodal: bool) -> Array:
    """Chains that all miss the same mode look converged, so there the exact figures decide too."""
    if unimodal:
        return ~found.converged
    return ~found.converged | (share_of_limit(scores, _MISSED_MODE).max(axis=0) > 1)
