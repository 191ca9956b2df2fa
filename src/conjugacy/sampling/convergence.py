"""Fit many data sets, running longer those that have not converged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from conjugacy import defaults
from conjugacy.sampling.diagnostics import Summary, rank_rhat, summarise
from conjugacy.sampling.problem import Draws, Problem, Run, fits_at_once, in_pieces
from conjugacy.sampling.samplers import LAST_RESORT, Sampler
from conjugacy.sampling.verdict import Verdict, general_verdict, strict_verdict
from conjugacy_models import checks
from conjugacy_models.checks import Array

MAX_CHAINS = 64
MAX_DRAWS_A_FIT = 4_000_000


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
        sampler: object = defaults.SAMPLER,
        chains: int = defaults.CHAINS,
        tune: int = defaults.TUNE,
        draws: int = defaults.DRAWS,
    ) -> "Mcmc":
        chains = checks.count("chains", chains, 1, MAX_CHAINS)
        most = MAX_DRAWS_A_FIT // chains
        tune = checks.count("tune", tune, 20, most)
        draws = checks.count("draws", draws, 10, most)
        return cls(Sampler.resolve(sampler), chains, tune, draws)

    def describe(self) -> dict[str, str | int]:
        return {**vars(self), "sampler": self.sampler.name}


type Reduce = Callable[[Array, Array], Mapping[str, Array]]
"""From some fits' numbers and their draws (fit, chain, draw, value), arrays with fits first."""


class Fits(NamedTuple):
    """Fits along the first axis. The summary has a second axis, for the variables' values."""

    summary: Summary
    verdict: Verdict
    attempts: Array
    divergences: Array
    kept: Array
    """The first few fits' draws. A longer run is thinned to the first attempt's length."""
    kept_diverging: Array
    r_hat: Array
    """If asked for: ArviZ's R-hat of every fit's draws, thinned as the kept ones are."""
    reduced: Mapping[str, Array]

    @property
    def converged(self) -> Array:
        return self.verdict.converged

    @property
    def scalar(self) -> Summary:
        """The summary of a problem with one unknown."""
        return Summary(*(column[:, 0] for column in self.summary))


def fit_all(
    problem: Problem,
    mcmc: Mcmc,
    rng: np.random.Generator,
    keep: int,
    prob: float = defaults.PROB,
    with_r_hat: bool = False,
    reduce: Reduce | None = None,
) -> Fits:
    """Fit every data set, and try again, afresh and for longer, where that does not converge.

    `reduce` sees each fit's draws, thinned as the kept ones are, before they are dropped.
    """
    record = _Record(problem, mcmc, min(keep, problem.fits), prob, with_r_hat, reduce)
    first = Run(mcmc.chains, mcmc.tune, mcmc.draws)
    for index in in_pieces(np.arange(problem.fits), fits_at_once(problem.size, first)):
        record.add(index, mcmc.sampler.sample(problem.take(index), first, rng))

    for attempt, rung in enumerate(_ladder(problem, mcmc), start=1):
        run = Run(mcmc.chains, mcmc.tune * rung.longer, mcmc.draws * rung.longer, attempt)
        if run.chains * run.draws > MAX_DRAWS_A_FIT:
            break
        pending = _worth_another_attempt(problem, record.fits, attempt)[: rung.most_fits]
        tried = 0
        for index in in_pieces(pending, min(rung.at_once, fits_at_once(problem.size, run))):
            record.add(index, rung.sampler.sample(problem.take(index), run, rng))
            tried += index.size
            rescued = np.count_nonzero(record.fits.converged[pending[:tried]])
            if rescued < rung.least_rescued * tried:
                break
    return record.fits


class _Rung(NamedTuple):
    """One attempt after the first."""

    sampler: Sampler
    longer: int
    """Its warm-up and draws, in multiples of the first attempt's."""
    at_once: int
    least_rescued: float = 0.0
    """It is given up once less than this share of the fits that it has tried have converged."""
    most_fits: int | None = None


def _ladder(problem: Problem, mcmc: Mcmc) -> list[_Rung]:
    sampler = mcmc.sampler
    if not problem.general:
        return [_Rung(sampler, longer, at_once=max(16, 128 // longer)) for longer in (2, 4, 8, 16)]
    ladder = [
        _Rung(sampler, longer=2, at_once=32, least_rescued=0.25),
        _Rung(sampler, longer=4, at_once=8, least_rescued=0.5),
    ]
    if sampler == Sampler("batched"):  # another sampler was chosen for its own sake
        ladder.append(_Rung(LAST_RESORT, longer=2, at_once=1, least_rescued=0.5, most_fits=16))
    return ladder


def _worth_another_attempt(problem: Problem, fits: Fits, attempt: int) -> Array:
    """The fits that failed, and those whose divergences may go with smaller steps."""
    if problem.general:
        pending = np.flatnonzero(~fits.converged)
        # The most promising come first, since an attempt that keeps failing is given up.
        return pending[np.argsort(-fits.verdict.min_ess[pending], kind="stable")]
    reruns_for_divergences = 2 if fits.summary.mean.shape[1] > 1 else 1
    diverged = (fits.divergences > 0) & (attempt <= reruns_for_divergences)
    return np.flatnonzero(~fits.converged | diverged)


@dataclass
class _Record:
    """Each fit's latest attempt."""

    problem: Problem
    mcmc: Mcmc
    keep: int
    prob: float
    with_r_hat: bool
    reduce: Reduce | None
    fits: Fits = field(init=False)

    def add(self, index: Array, draws: Draws) -> None:
        found = self._assess(index, draws)
        if not hasattr(self, "fits"):
            self.fits = self._room_for(found)
        fits = self.fits
        for whole, part in zip(_columns(fits), _columns(found), strict=True):
            whole[index] = part
        fits.attempts[index] += 1
        is_kept = index < self.keep
        if is_kept.any():
            chosen = slice(None) if is_kept.all() else is_kept  # a slice copies nothing
            fits.kept[index[chosen]] = found.kept[chosen]
            fits.kept_diverging[index[chosen]] = found.kept_diverging[chosen]

    def _assess(self, index: Array, draws: Draws) -> Fits:
        count, chains, length, values = draws.values.shape
        thinning = length // self.mcmc.draws
        thinned = draws.values[:, :, ::thinning]
        series = np.moveaxis(draws.values, -1, 1)
        flat = series.reshape(count * values, chains, length)
        summary = Summary(*(column.reshape(count, values) for column in summarise(flat, self.prob)))
        if self.problem.general:
            verdict = general_verdict(summary, series, draws.diverging)
        else:
            verdict = strict_verdict(summary)
        r_hat = np.full((count, values), np.nan)
        if self.with_r_hat:
            r_hat = rank_rhat(flat[..., ::thinning]).reshape(count, values)
        return Fits(
            summary,
            verdict,
            attempts=np.ones(count, dtype=int),
            divergences=np.count_nonzero(draws.diverging, axis=(1, 2)),
            kept=thinned,
            kept_diverging=draws.diverging.reshape(count, chains, -1, thinning).any(axis=-1),
            r_hat=r_hat,
            reduced=self.reduce(index, thinned) if self.reduce else {},
        )

    def _room_for(self, some: Fits) -> Fits:
        def room(part: Array, rows: int = self.problem.fits) -> Array:
            return np.zeros_like(part, shape=(rows, *part.shape[1:]))

        return Fits(
            Summary(*map(room, some.summary)),
            Verdict(*map(room, some.verdict)),
            attempts=room(some.attempts),
            divergences=room(some.divergences),
            kept=room(some.kept, self.keep),
            kept_diverging=room(some.kept_diverging, self.keep),
            r_hat=room(some.r_hat),
            reduced={name: room(part) for name, part in some.reduced.items()},
        )


def _columns(fits: Fits) -> list[Array]:
    """The arrays that have a row for every fit, and that a later attempt replaces."""
    return [*fits.summary, *fits.verdict, fits.divergences, fits.r_hat, *fits.reduced.values()]


def fast_generator(*entropy: int) -> np.random.Generator:
    """Noise is a large part of a batched fit's cost, and SFC64 is NumPy's fastest source."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(entropy)))
