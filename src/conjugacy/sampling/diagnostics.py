"""Split R-hat and ESS for many fits at once (Vehtari et al. 2021), and the verdict on each fit.

ArviZ takes milliseconds a fit, which is many times the cost of the sampling. These give its
"split" R-hat and "mean" ESS, of θ, of its squared deviation and of both tail indicators.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import batch_slices, items_at_once

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGING = 0.0025
HOPELESS_ESS = 15
"""Chains with less have hardly moved, beside the distances between them."""

_APART_RHAT = 1.2
_ESS_OF_A_SETTLED_CHAIN = 50
_DIRECT_LAGS = 24  # beyond these, an FFT is cheaper
_CACHED_VALUES = 65_536


class Summary(NamedTuple):
    """One value a fit."""

    mean: Array
    sd: Array
    lower: Array
    median: Array
    upper: Array
    ess_mean: Array
    ess_sd: Array
    ess_lower: Array
    ess_upper: Array
    mcse_sd: Array
    rhat: Array
    """The worst of four split R-hats, which the verdict uses. See also `rank_rhat`."""

    @property
    def ess(self) -> Array:
        return np.fmin(
            np.minimum(self.ess_mean, self.ess_sd), np.fmin(self.ess_lower, self.ess_upper)
        )


def rhat_and_ess(series: Array) -> tuple[Array, Array]:
    """For draws of shape (fit, chain, draw). A constant series gives NaN."""
    fits, chains, draws = series.shape
    length = draws // 2
    if draws % 2:
        series = np.delete(series, length, axis=2)
    halves = series.reshape(fits, 2 * chains, length)
    means = halves.mean(axis=2)
    centred = halves - means[..., None]
    size = 2 * chains * length
    biased = np.vecdot(centred, centred).sum(axis=1, dtype=float) / size
    within, pooled = biased * length / (length - 1), biased + means.var(axis=1, ddof=1, dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        rhat = np.sqrt(pooled / within)
        time = _autocorrelation_time(centred, within, pooled)
    return rhat, np.where(pooled > 0, size / np.maximum(time, 1 / np.log10(size)), np.nan)


def _autocorrelation_time(centred: Array, within: Array, pooled: Array) -> Array:
    """Geyer's initial monotone sequence. Most fits end within a few lags, and leave the loop."""
    fits, pieces, length = centred.shape
    active = np.arange(fits)

    def correlation(products: Array) -> Array:
        return 1 - (within[active] - products / (pieces * length)) / pooled[active]

    def at_lag(lag: int) -> Array:
        return correlation(np.vecdot(centred[..., lag:], centred[..., :-lag]).sum(axis=1))

    pair = 1 + at_lag(1)
    time = 2 * pair - 1
    going = np.ones(fits, dtype=bool)
    for lag in range(2, min(_DIRECT_LAGS, length - 2), 2):
        even = at_lag(lag)
        pair = np.minimum(pair, even + at_lag(lag + 1))
        ending = going & ~(pair > 0)
        going = pair > 0
        time[active] += np.where(going, 2 * pair, np.where(ending, np.maximum(even, 0), 0))
        if not going.any():
            return time
        pair = np.maximum(pair, 0)
        if 2 * np.count_nonzero(going) <= going.size:  # copying costs several lags
            active = active[going]
            pair = pair[going]
            centred = centred[going]
            going = going[going]
    last = (length - 1) // 2 * 2
    if last > _DIRECT_LAGS:
        active = active[going]
        pair = pair[going]
        centred = centred[going]
        power = np.sum(np.abs(scipy.fft.rfft(centred, 2 * length)) ** 2, axis=1)
        rest = correlation(scipy.fft.irfft(power)[:, _DIRECT_LAGS:last].T)
        pairs = np.minimum.accumulate(np.minimum(rest[::2] + rest[1::2], pair))
        pairs[-1] = 0  # the sequence ends there at the latest
        first_even = rest[2 * np.argmax(pairs <= 0, axis=0), np.arange(active.size)]
        time[active] += 2 * np.maximum(pairs, 0).sum(axis=0) + np.maximum(first_even, 0)
    return time


def rank_normalised(draws: Array) -> tuple[Array, Array]:
    """ArviZ's default R-hat and bulk ESS, without importing it, which would register JAX."""
    return rank_rhat(draws), rhat_and_ess(rank_scores(draws))[1]


def rank_scores(draws: Array) -> Array:
    """The normal scores of each fit's ranks, for draws of shape (fit, chain, draw)."""
    ranks = scipy.stats.rankdata(draws.reshape(len(draws), -1), axis=1)
    return scipy.special.ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(draws.shape)


def rank_rhat(draws: Array) -> Array:
    """What ArviZ calls `r_hat`, for draws of shape (fit, chain, draw), with one sort a fit."""
    at_once = items_at_once(draws[0].size, _CACHED_VALUES)
    return np.concatenate([_rank_rhat(draws[some]) for some in batch_slices(len(draws), at_once)])


def _rank_rhat(draws: Array) -> Array:
    fits, _, count = draws.shape
    length = count // 2
    if count % 2:
        draws = np.delete(draws, length, axis=2)
    pooled = draws.reshape(fits, -1)
    size = pooled.shape[1]
    starts = size * np.arange(fits)[:, None]
    order = np.argsort(pooled, axis=1) + starts
    ordered = pooled.take(order)
    half_chain = order // length
    with np.errstate(invalid="ignore"):  # draws that are not finite end as NaN
        median = (ordered[:, size // 2 - 1] + ordered[:, size // 2]) / 2
        folded = np.abs(ordered - median[:, None])
    # The folded draws fall and then rise, and a stable sort merges two such runs in one pass.
    refolded = np.argsort(folded, axis=1, kind="stable") + starts
    bulk = _rhat_of_ranks(ordered, half_chain, length)
    tail = _rhat_of_ranks(folded.take(refolded), half_chain.take(refolded), length)
    return np.where(np.isfinite(ordered[:, -1]), np.fmax(bulk, tail), np.nan)


@lru_cache(maxsize=1)
def _normal_scores(size: int) -> Array:
    """For the ranks 1, 1.5, 2, …, since tied draws share the mean of their ranks."""
    ranks = 1 + np.arange(2 * size - 1) / 2
    return scipy.special.ndtri((ranks - 3 / 8) / (size + 1 / 4))


def _rhat_of_ranks(ordered: Array, half_chain: Array, length: int) -> Array:
    """From each fit's sorted draws, and the half chain of each, numbered across all the fits."""
    fits, size = ordered.shape
    is_new = np.ones(ordered.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
    first = np.flatnonzero(is_new)
    ties = np.diff(first, append=is_new.size)
    scores = np.repeat(_normal_scores(size)[2 * (first % size) + ties - 1], ties)
    means = np.bincount(half_chain.ravel(), scores).reshape(fits, -1) / length
    biased = np.mean(scores.reshape(fits, size) ** 2, axis=1) - np.mean(means**2, axis=1)
    within = biased * length / (length - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((biased + means.var(axis=1, ddof=1)) / within)


def summarise(draws: Array, prob: float) -> Summary:
    """For draws of shape (fit, chain, draw), with the equal-tailed `prob` interval."""
    at_once = items_at_once(draws[0].size, 2 * _CACHED_VALUES)
    parts = [_summarise(draws[some], prob) for some in batch_slices(len(draws), at_once)]
    return Summary(*map(np.concatenate, zip(*parts, strict=True)))


def _summarise(draws: Array, prob: float) -> Summary:
    fits, size = len(draws), draws[0].size
    ordered = np.sort(draws.reshape(fits, size), axis=1)
    # Ranks at p·(size + 1) leave p of the posterior below them on average.
    ranks = np.clip(np.array([1 - prob, 1, 1 + prob]) / 2 * (size + 1) - 1, 0, size - 1)
    below, above = ordered[:, np.floor(ranks).astype(int)], ordered[:, np.ceil(ranks).astype(int)]
    with np.errstate(all="ignore"):  # draws that are constant or not finite end as NaN, and fail
        lower, median, upper = (below + ranks % 1 * (above - below)).T
        mean = ordered.mean(axis=1)
        ordered -= mean[:, None]
        sd = np.sqrt(np.vecdot(ordered, ordered) / (size - 1))
        # Single precision is ample for correlations of standardised draws, and twice as fast.
        series = np.empty((4, *draws.shape), dtype=np.float32)
        np.multiply(draws - mean[:, None, None], 1 / sd[:, None, None], out=series[0])
        np.square(series[0], out=series[1])
        np.less_equal(draws, lower[:, None, None], out=series[2])
        np.less(draws, upper[:, None, None], out=series[3])
        rhat, ess = (a.reshape(4, fits) for a in rhat_and_ess(series.reshape(-1, *draws.shape[1:])))
        squares = series[1].reshape(fits, size)
        mcse_sd = sd / 2 * np.sqrt(np.maximum(np.vecdot(squares, squares) / size - 1, 0) / ess[1])
    # Draws that round to an end of θ's range can make a tail indicator constant.
    worst = np.maximum(rhat[0], np.fmax.reduce(rhat))
    return Summary(mean, sd, lower, median, upper, ess[0], ess[1], ess[2], ess[3], mcse_sd, worst)


# The verdict


class Verdict(NamedTuple):
    """Whether each fit has converged, and the figures that decided it."""

    converged: Array
    max_rhat: Array
    min_ess: Array
    several_modes: Array
    has_unweighed_modes: Array
    """Whether some wanted value differs between modes whose weights the draws do not show."""
    worst: Array
    """The place of such a value, or else of the one with the least ESS."""
    rhat: Array
    """With shape (fit, value), as is `ess`. The fields above have one value a fit."""
    ess: Array

    def by_fit(self) -> dict[str, Array]:
        names = ("converged", "max_rhat", "min_ess", "several_modes", "worst")
        return {name: getattr(self, name) for name in names}


class Evidence(NamedTuple):
    """What a fit is judged on. Arrays start with the axes (fit, value), or with the fit alone."""

    summary: Summary
    series: Array  # (fit, value, chain, draw)
    diverging: Array  # (fit, chain, draw)
    several_modes: Array | bool = False
    """Whether the sampler found several."""
    in_doubt: Array | bool = False
    """The values that differ between modes which it could not weigh."""
    is_wanted: Array | bool = True


type Rule = Callable[[Evidence], Verdict]


def moments_converged(summary: Summary) -> Array:
    # R-hat and ESS look fine when one draw dwarfs the rest, but the sd is then unknown.
    is_sd_known = summary.mcse_sd <= summary.sd / 5
    return (summary.rhat <= MAX_RHAT) & (summary.ess >= MIN_ESS) & is_sd_known


def by_moments(evidence: Evidence) -> Verdict:
    """The `Rule` for posteriors that have all their moments."""
    summary = evidence.summary
    converged = moments_converged(summary).all(axis=1)
    never = np.zeros_like(converged)
    rhat, ess = summary.rhat, summary.ess
    worst = ess.argmin(axis=1)
    return Verdict(converged, rhat.max(axis=1), ess.min(axis=1), never, never, worst, rhat, ess)


def by_moments_or_ranks(evidence: Evidence) -> Verdict:
    """The `Rule` for any posterior.

    A value whose moments do not settle, as in a heavy tail, is judged by ranks, as in ArviZ.
    A value that is the same in every draw, such as a correlation matrix's diagonal, is left out.
    So is one that differs between modes of unknown weight, and it fails the fit if it is wanted.
    """
    summary, series = evidence.summary, evidence.series
    rhat = summary.rhat.copy()
    ess = summary.ess
    constant = summary.sd <= 1e-12 * np.abs(summary.mean)
    doubtful = ~moments_converged(summary) & ~constant & np.isfinite(summary.mean)
    if doubtful.any():
        ranked = summarise(rank_scores(series[doubtful]), prob=0.9)
        rhat[doubtful] = rank_rhat(series[doubtful])
        ess[doubtful] = np.fmin(ranked.ess_mean, np.fmin(ranked.ess_lower, ranked.ess_upper))
    in_doubt = np.broadcast_to(evidence.in_doubt, rhat.shape).copy()
    disagreeing = doubtful & (rhat > _APART_RHAT) & ~in_doubt
    if disagreeing.any():
        in_doubt[disagreeing] = _are_in_separate_modes(series[disagreeing])
    unweighed = np.any(in_doubt & evidence.is_wanted, axis=1)
    several_modes = in_doubt.any(axis=1) | evidence.several_modes

    judged = ~constant & (~in_doubt | evidence.is_wanted)
    stuck = constant.all(axis=1)
    max_rhat = np.where(stuck, np.nan, rhat.max(axis=1, where=judged, initial=0))
    min_ess = np.where(stuck, np.nan, ess.min(axis=1, where=judged, initial=np.inf))
    # Chains that keep diverging are missing part of the posterior, however well they agree.
    explored = evidence.diverging.mean(axis=(1, 2)) <= MAX_DIVERGING
    converged = (max_rhat <= MAX_RHAT) & (min_ess >= MIN_ESS) & explored & ~unweighed
    worst = np.where(judged, np.where(in_doubt, 0, ess), np.inf).argmin(axis=1)
    return Verdict(converged, max_rhat, min_ess, several_modes, unweighed, worst, rhat, ess)


def _are_in_separate_modes(draws: Array) -> Array:
    """Whether two chains never meet, though each has settled, and so does not just move slowly."""
    count, chains, length = draws.shape
    _, own_ess = rhat_and_ess(draws.reshape(count * chains, 1, length))
    have_settled = np.all(own_ess.reshape(count, chains) >= _ESS_OF_A_SETTLED_CHAIN, axis=1)
    return have_settled & (draws.min(axis=2).max(axis=1) > draws.max(axis=2).min(axis=1))
