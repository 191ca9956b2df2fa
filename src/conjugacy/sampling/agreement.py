"""How far MCMC posteriors are from the exact ones. This judges fits, and never steers them."""

import numpy as np
import scipy

from conjugacy.sampling.diagnostics import Summary
from conjugacy_models.checks import Array
from conjugacy_models.distribution import Distribution

QUANTITIES = ("mean", "sd", "lower", "upper")

_MISSED_MODE = 7.0  # in MCSE


def gaps(found: Summary, exact: Distribution, prob: float) -> tuple[Array, Array]:
    """MCMC minus exact for each of `QUANTITIES`: in posterior sd, and in MCSE."""
    mean, sd, tail = exact.mean(), exact.std(), (1 - prob) / 2
    ends = np.array([found.lower, found.upper])
    differences = np.array([found.mean - mean, found.sd - sd, *(ends - exact.interval(prob))])
    # An end is judged by the exact probability below it, whose error is binomial.
    below = scipy.special.ndtr(exact.to_normal(exact.domain.unconstrain(ends)))
    binomial = np.sqrt(tail * (1 - tail) / np.array([found.ess_lower, found.ess_upper]))
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = [
            differences[0] * np.sqrt(found.ess_mean) / sd,
            differences[1] / found.mcse_sd,
            *((below - np.array([[tail], [1 - tail]])) / binomial),
        ]
        return differences / sd, np.array(scores)


def failed(found: Summary, scores: Array, unimodal: bool) -> Array:
    """Chains that all miss the same mode look converged, so there the exact mean decides too."""
    return ~found.converged | (not unimodal) & ~(np.abs(scores[0]) < _MISSED_MODE)
