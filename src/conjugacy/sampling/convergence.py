"""Fit many data sets, running longer those that have not converged."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from conjugacy import defaults
from conjugacy.sampling.diagnostics import Summary, rank_rhat, summarise
from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.registry import Sampler
from conjugacy_models import checks
from conjugacy_models.checks import Array

ATTEMPTS = 5
MAX_CHAINS = 64
MAX_DRAWS_A_FIT = 4_000_000

_VALUES_AT_ONCE = 512_000


@dataclass(frozen=True)
class Mcmc:
    """How to fit: the sampler, and the length of a first attempt."""

    sampler: Sampler
    chains: int
    tune: int
    draws: int

    @classmethod
    def checked(
        cls,
        sampler: Any = defaults.SAMPLER,
        chains: int = defaults.CHAINS,
        tune: int = defaults.TUNE,
        draws: int = defaults.DRAWS,
    ) -> "Mcmc":
        chains = checks.count("chains", chains, 1, MAX_CHAINS)
        most = MAX_DRAWS_A_FIT // chains
        lengths = checks.count("tune", tune, 20, most), checks.count("draws", draws, 10, most)
        return cls(Sampler.resolve(sampler), chains, *lengths)

    def describe(self) -> dict[str, Any]:
        return {**vars(self), "sampler": self.sampler.name}


class Fits(NamedTuple):
    """Fits along the first axis. The summary has a second axis, for the variables' values."""

    summary: Summary
    attempts: Array
    divergences: Array
    kept: Array
    """The first few fits' draws. A longer run is thinned to the first attempt's length."""
    kept_diverging: Array
    r_hat: Array
    """If asked for: ArviZ's R-hat of every fit's draws, thinned as the kept ones are."""

    @property
    def converged(self) -> Array:
        return self.summary.converged.all(axis=1)

    @property
    def scalar(self) -> Summary:
        """The summary of a problem with one unknown."""
        return Summary(*(column[:, 0] for column in self.summary))


def fit_all(
    problem: Problem,
    mcmc: Mcmc,
    rng: np.random.Generator,
    keep: int,
    prob: float = 0.95,
    with_r_hat: bool = False,
) -> Fits:
    """Each new attempt starts afresh with twice the warm-up and draws.

    Divergences earn one more attempt with smaller steps (two for a vector), but do not fail a fit.
    """
    pending, keep = np.arange(problem.fits), min(keep, problem.fits)
    attempts, divergences = np.zeros((2, problem.fits), dtype=int)
    kept_diverging = np.zeros((keep, mcmc.chains, mcmc.draws), dtype=bool)
    for attempt in range(ATTEMPTS):
        longer = 2**attempt
        run = Run(mcmc.chains, mcmc.tune * longer, mcmc.draws * longer, attempt)
        if attempt and run.chains * run.draws > MAX_DRAWS_A_FIT:
            break
        at_once = max(16, _VALUES_AT_ONCE // (run.chains * run.draws))
        for index in np.split(pending, np.arange(at_once, pending.size, at_once)):
            values, diverging = mcmc.sampler.sample(problem.take(index), run, rng)
            dim = values.shape[-1]
            if not attempts.any():
                table = np.empty((len(Summary._fields), problem.fits, dim))
                kept = np.empty((*kept_diverging.shape, dim))
                r_hat = np.full((problem.fits, dim), np.nan)
            each = np.moveaxis(values, -1, 1).reshape(-1, run.chains, run.draws)
            table[:, index] = np.reshape(summarise(each, prob), (len(table), -1, dim))
            if with_r_hat:
                r_hat[index] = rank_rhat(each[..., ::longer]).reshape(-1, dim)
            attempts[index], divergences[index] = (
                attempt + 1,
                np.count_nonzero(diverging, axis=(1, 2)),
            )
            chosen = index < keep
            kept[index[chosen]] = values[chosen, :, ::longer]
            grouped = diverging[chosen].reshape(-1, mcmc.chains, mcmc.draws, longer)
            kept_diverging[index[chosen]] = grouped.any(axis=-1)
        fits = Fits(Summary(*table), attempts, divergences, kept, kept_diverging, r_hat)
        pending = np.flatnonzero(~fits.converged | ((divergences > 0) & (attempt <= (dim > 1))))
        if not pending.size:
            break
    return fits


def fast_generator(*entropy: int) -> np.random.Generator:
    """Noise is a large part of a batched fit's cost, and SFC64 is NumPy's fastest source."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(entropy)))
