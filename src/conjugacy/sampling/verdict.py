"""Whether each fit has converged, and the figures that decided it."""

from typing import NamedTuple

import numpy as np

from conjugacy.sampling.diagnostics import (
    MAX_RHAT,
    MIN_ESS,
    Summary,
    rank_rhat,
    rank_scores,
    summarise,
)
from conjugacy_models.checks import Array

MAX_DIVERGING = 0.0025


class Verdict(NamedTuple):
    converged: Array
    max_rhat: Array
    min_ess: Array
    rhat: Array
    """With shape (fit, value), as is `ess`. The fields above have one value a fit."""
    ess: Array

    def by_fit(self) -> dict[str, Array]:
        return {"converged": self.converged, "max_rhat": self.max_rhat, "min_ess": self.min_ess}


def strict_verdict(summary: Summary) -> Verdict:
    """For a family, whose posteriors have all their moments. The summary is (fit, value)."""
    converged = summary.converged.all(axis=1)
    ess = summary.ess
    return Verdict(converged, summary.rhat.max(axis=1), ess.min(axis=1), summary.rhat, ess)


def general_verdict(summary: Summary, series: Array, diverging: Array) -> Verdict:
    """For a user's model, with `series` of shape (fit, value, chain, draw).

    A value that misses the strict rule, as a heavy tail does, is judged by ranks, as in ArviZ.
    A value that is the same in every draw, such as a correlation matrix's diagonal, is left out.
    """
    rhat = summary.rhat.copy()
    ess = summary.ess
    constant = summary.sd <= 1e-12 * np.abs(summary.mean)
    doubtful = ~summary.converged & ~constant & np.isfinite(summary.mean)
    if doubtful.any():
        ranked = summarise(rank_scores(series[doubtful]), prob=0.9)
        rhat[doubtful] = rank_rhat(series[doubtful])
        ess[doubtful] = np.fmin(ranked.ess_mean, np.fmin(ranked.ess_lower, ranked.ess_upper))
    stuck = constant.all(axis=1)
    max_rhat = np.where(stuck, np.nan, rhat.max(axis=1, where=~constant, initial=0))
    min_ess = np.where(stuck, np.nan, ess.min(axis=1, where=~constant, initial=np.inf))
    # Chains that keep diverging are missing part of the posterior, however well they agree.
    explored = diverging.mean(axis=(1, 2)) <= MAX_DIVERGING
    converged = (max_rhat <= MAX_RHAT) & (min_ess >= MIN_ESS) & explored
    return Verdict(converged, max_rhat, min_ess, rhat, ess)
