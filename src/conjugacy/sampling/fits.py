"""Fit many data sets, running longer those that have not converged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from conjugacy import defaults
from conjugacy.sampling.agreement import lacks_fourth_moment
from conjugacy.sampling.diagnostics import (
    HOPELESS_ESS,
    MAX_DIVERGING,
    Evidence,
    Summary,
    Verdict,
    moments_converged,
    rank_rhat,
    summarise,
)
from conjugacy.sampling.policies import CAUTIOUS
from conjugacy.sampling.problem import Draws, Earlier, Problem, Run, fits_at_once
from conjugacy.sampling.samplers import Sampler
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data, select
from conjugacy_models.model import Model
from conjugacy_models.numerics.arrays import batch_slices

MAX_CHAINS = 64
MAX_DRAWS_A_FIT = 4_000_000

_BATCHES_A_ROUND = 4  # the failures of a round wait in memory, and are then run again together
_SOUND_RHAT = 1.05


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

    @property
    def scalar_as_judged(self) -> Summary:
        """As `scalar`, but a fit that passed by its ranks has at least their ESS."""
        found = self.scalar
        by_ranks = self.converged & ~moments_converged(found)

        def ess(own: Array) -> Array:
            return np.where(by_ranks, np.fmax(own, self.verdict.min_ess), own)

        return found._replace(
            ess_mean=ess(found.ess_mean),
            ess_sd=ess(found.ess_sd),
            ess_lower=ess(found.ess_lower),
            ess_upper=ess(found.ess_upper),
        )


def fit_all(
    problem: Problem,
    mcmc: Mcmc,
    rng: np.random.Generator,
    keep: int,
    prob: float = defaults.PROB,
    with_r_hat: bool = False,
    reduce: Reduce | None = None,
) -> Fits:
    """Fit every data set, and run for longer where that does not converge.

    `reduce` sees each fit's draws, thinned as the kept ones are, before they are dropped.
    """
    record = _Record(problem, mcmc, min(keep, problem.fits), prob, with_r_hat, reduce)
    first = Run(mcmc.chains, mcmc.tune, mcmc.draws)
    at_once = fits_at_once(problem.size, first)
    for places in batch_slices(problem.fits, _BATCHES_A_ROUND * at_once):
        in_round = np.arange(places.start, places.stop)
        for some in batch_slices(in_round.size, at_once):
            index = in_round[some]
            record.add(index, mcmc.sampler.sample(problem.take(index), first, rng))
        _climb_ladder(record, in_round, rng)
        record.earlier.clear()
    return record.fits


def _climb_ladder(record: "_Record", in_round: Array, rng: np.random.Generator) -> None:
    problem, mcmc, fits = record.problem, record.mcmc, record.fits
    for attempt, rung in enumerate(problem.policy.ladder, start=1):
        run = Run(mcmc.chains, mcmc.tune * rung.longer, mcmc.draws * rung.longer, attempt)
        if run.chains * run.draws > MAX_DRAWS_A_FIT:
            break
        pending = problem.policy.to_rerun(fits.verdict, fits.divergences, attempt)
        is_hopeless = np.nan_to_num(fits.verdict.min_ess[pending]) < rung.least_ess
        is_hopeless |= record.diverging_share[pending] > rung.most_diverging
        pending = pending[np.isin(pending, in_round) & ~is_hopeless]
        earlier_ess = fits.verdict.min_ess.copy()
        for some in batch_slices(pending.size, min(rung.at_once, fits_at_once(problem.size, run))):
            index = pending[some]
            earlier = tuple(record.earlier.pop(fit) for fit in index if fit in record.earlier)
            own_run = run._replace(earlier=earlier)
            record.add(index, mcmc.sampler.sample(problem.take(index), own_run, rng))
            tried = pending[: some.stop]
            is_nearer = fits.verdict.min_ess[tried] > 2 * np.maximum(
                earlier_ess[tried], HOPELESS_ESS
            )
            if np.mean(fits.converged[tried] | is_nearer) < rung.least_helped:
                break


def problem_for_own_data(model: Model, data: Data) -> Problem:
    """Where few data leave a tail too heavy for moments, convergence is judged by ranks."""
    problem = Problem.of_data(model, data)
    if model.likelihood.has_unknown_noise and lacks_fourth_moment(model.update(data)).any():
        # Its chains then start from the prior's centre, which is compiled in.
        structure = f"{problem.structure}, {model.fingerprint}"
        return replace(problem, policy=CAUTIOUS, structure=structure)
    return problem


def fit_data(
    model: Model,
    data: Data,
    mcmc: Mcmc,
    rng: np.random.Generator,
    keep: int,
    prob: float = defaults.PROB,
) -> Fits:
    """As `fit_all`, for data sets of which some may be empty and so need a model of their own."""
    observed = np.flatnonzero(data.n > 0)
    empty = np.flatnonzero(data.n == 0)
    parts = []
    for index in (observed, empty):
        if index.size:
            problem = problem_for_own_data(model, select(data, index))
            own_keep = int(np.sum(index < keep))
            parts.append(fit_all(problem, mcmc, rng, own_keep, prob, with_r_hat=True))
    if len(parts) == 1:
        return parts[0]
    return _in_order(parts, np.concatenate([observed, empty]), keep)


def _in_order(parts: list[Fits], positions: Array, keep: int) -> Fits:
    """Join the parts, whose fits belong at these positions."""
    order = np.argsort(positions)
    kept_order = np.argsort(positions[positions < keep])
    return Fits(
        summary=Summary(*np.concatenate([part.summary for part in parts], axis=1)[:, order]),
        verdict=Verdict(
            *(np.concatenate(c)[order] for c in zip(*(p.verdict for p in parts), strict=True))
        ),
        attempts=np.concatenate([part.attempts for part in parts])[order],
        divergences=np.concatenate([part.divergences for part in parts])[order],
        kept=np.concatenate([part.kept for part in parts])[kept_order],
        kept_diverging=np.concatenate([part.kept_diverging for part in parts])[kept_order],
        r_hat=np.concatenate([part.r_hat for part in parts])[order],
        reduced={},
    )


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
    diverging_share: Array = field(init=False)
    earlier: dict[int, Earlier] = field(default_factory=dict)
    """Of the fits that have failed, if their sampler can go on."""

    def add(self, index: Array, draws: Draws) -> None:
        found = self._assess(index, draws)
        if not hasattr(self, "fits"):
            self.fits = self._room_for(found)
            self.diverging_share = np.zeros(self.problem.fits)
        self.diverging_share[index] = found.divergences / draws.diverging[0].size
        fits = self.fits
        for whole, part in zip(_columns(fits), _columns(found), strict=True):
            whole[index] = part
        fits.attempts[index] += 1
        is_kept = index < self.keep
        if is_kept.any():
            chosen = slice(None) if is_kept.all() else is_kept  # a slice copies nothing
            fits.kept[index[chosen]] = found.kept[chosen]
            fits.kept_diverging[index[chosen]] = found.kept_diverging[chosen]
        for row in np.flatnonzero(~found.converged).tolist() if draws.ends else ():
            values, diverging = draws.values[row].copy(), draws.diverging[row].copy()
            has_mixed = found.verdict.max_rhat[row] < _SOUND_RHAT
            is_sound = has_mixed and self.diverging_share[index[row]] <= MAX_DIVERGING
            self.earlier[index[row]] = Earlier(draws.ends[row], values, diverging, is_sound)

    def _assess(self, index: Array, draws: Draws) -> Fits:
        count, chains, length, values = draws.values.shape
        thinning = length // self.mcmc.draws
        thinned = draws.values[:, :, ::thinning]
        series = np.moveaxis(draws.values, -1, 1)
        flat = series.reshape(count * values, chains, length)
        summary = Summary(*(column.reshape(count, values) for column in summarise(flat, self.prob)))
        wanted = self.problem.wanted
        is_wanted = True if wanted is None else np.isin(np.arange(values), wanted)
        verdict = self.problem.policy.judge(
            Evidence(
                summary, series, draws.diverging, draws.several_modes, draws.in_doubt, is_wanted
            )
        )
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
