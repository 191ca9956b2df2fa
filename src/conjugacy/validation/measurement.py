"""One run's draws, reduced to sums whose errors allow for dependence.

A sum's score is the lesser of two: Student's t over independent batches, and a Normal test with
the variance that the sum must at least have. The second guards rare events, whose batches can
all be empty, and draws that are more even than independent ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from conjugacy.sampling.diagnostics import rhat_and_ess
from conjugacy.validation.evidence import Estimates, Statistic, chi_square_score, score_of_p
from conjugacy.validation.features import (
    AT_3_SD,
    Label,
    Reference,
    Times,
    conditional_scores,
    joint_features,
    marginal_features,
)
from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import batch_slices

DEPENDENCE = ("chains", "ensemble", "particles")
MANY_CHAINS = 16
"""With this many, whole chains are the batches, and nothing is assumed within a chain."""

_BATCH_IN_TIMES = 20
_MOST_BATCHES = 64
_MIN_ESS_FOR_SHAPE = 100  # below this only the mean is near enough to Normal
_VALUES_AT_ONCE = 100_000
_POINTS_FOR_A_TIME = 8000
_TINY = 1e-300

# For chains that stick in a tail.
_BEYOND_CHANCE = 1.5  # times the longest stay that a steady rate of rejection would give
_UNSEEN_IN_STAYS = 12  # set from the runs of adaptive MALA on `beta-near-0` that lack most
_MOST_UNSEEN = 0.01
_TAIL = 1.0


@dataclass(frozen=True)
class Sums:
    """Over the draws of one or more runs. Those of independent runs add up."""

    features: Array
    variance: Array
    least_variance: Array
    degrees: int
    draws: int
    ess: float
    unseen: float
    """Draws that a sticky tail may lack."""
    start_squares: float
    """Of the independent scores of the chains' first draws."""
    start_degrees: float

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})

    def estimates(self, labels: Sequence[Label]) -> Estimates:
        """One for each feature, and a last one for the chains' starts."""
        in_a_tail = np.array([AT_3_SD[label.kind] for label in labels[:-1]])
        size = np.maximum(np.abs(self.features) - self.unseen * in_a_tail, 0)
        t = size / np.maximum(np.sqrt(self.variance), _TINY)
        by_batches = -scipy.special.ndtri(scipy.special.stdtr(self.degrees, -t))
        score = np.sign(self.features) * np.minimum(by_batches, size / np.sqrt(self.least_variance))
        if self.ess < _MIN_ESS_FOR_SHAPE:
            score[[label.kind != "mean" for label in labels[:-1]]] = 0
        se = np.sqrt(np.maximum(self.variance, self.least_variance)) / self.draws
        starts = max(self.start_degrees, 1)
        start_score = chi_square_score(self.start_squares, starts) if self.start_degrees else 0
        return Estimates(
            value=np.append(self.features / self.draws, self.start_squares / starts - 1),
            se=np.append(se, np.sqrt(2 / starts)),
            score=np.append(score, start_score),
            draws=self.draws,
        )


class Measurement(NamedTuple):
    labels: list[Label]
    sums: Sums
    alarms: list[Statistic]
    """Tests of the run as a whole, which do not add up over runs."""
    creeping_time: float
    """For chains too short to cross the posterior, their autocorrelation time. Otherwise 0."""


def measure(theta: Array, z: Array, reference: Reference, dependence: str) -> Measurement:
    """`theta` has shape (chain, draw, dim), and its marginal scores (chain, dim, draw)."""
    together = 1
    if dependence == "ensemble":  # one run, in the order of time
        together = len(z)
        z = z.transpose(1, 2, 0).reshape(1, z.shape[1], -1)
        theta = theta.transpose(1, 0, 2).reshape(1, -1, theta.shape[2])
    chains, dim, length = z.shape
    times = _times(z, together)
    slowest = max(times.of_score.max(), times.of_square.max())
    per_chain = 1
    if chains < MANY_CHAINS and dependence != "particles":
        fitting = int(length / (_BATCH_IN_TIMES * max(slowest, together)))
        fewest = 2 if chains == 1 else 1
        per_chain = int(np.clip(fitting, fewest, _MOST_BATCHES // chains))
    batches = _batch_means(theta, z, reference, times, per_chain)

    count = len(batches.means)
    draws = chains * length
    copies = 2 if _is_mirrored(z) else 1
    alarms = [_farthest(z)]
    first = np.empty(0)
    if dependence == "chains":
        alarms.append(_stray_chain(z))
        first = conditional_scores(theta[:, :1], reference) if dim > 1 else z[:, :, 0]
    sums = Sums(
        features=draws * batches.means.mean(axis=0),
        variance=copies * draws**2 * batches.means.var(axis=0, ddof=1) / count,
        least_variance=copies * draws * batches.least_variance,
        degrees=max(count // copies - 1, 1),
        draws=draws,
        ess=draws / slowest,
        unseen=_unseen_draws(z),
        start_squares=np.sum(first**2) / copies,
        start_degrees=first.size / copies,
    )
    creeping_time = _creeping_time(z) if slowest > length / 4 else 0.0
    return Measurement([*batches.labels, Label("start")], sums, alarms, creeping_time)


class _Batches(NamedTuple):
    labels: list[Label]
    means: Array
    least_variance: Array


def _batch_means(
    theta: Array, z: Array, reference: Reference, times: Times, per_chain: int
) -> _Batches:
    """A few batches at a time, so that the work stays in the processor's cache."""
    chains, dim, length = z.shape
    size = length // per_chain
    at_once = max(1, _VALUES_AT_ONCE // (dim * size))
    correlation = reference.correlation
    means = []
    for start in range(length % per_chain, length, size):
        for rows in batch_slices(chains, at_once):
            draws = slice(start, start + size)
            kinds = list(marginal_features(z[rows, :, draws], correlation, times))
            if dim > 1:
                kinds += joint_features(conditional_scores(theta[rows, draws], reference), times)
            means.append(np.hstack([kind.means for kind in kinds]))
    return _Batches(
        labels=[label for kind in kinds for label in kind.labels],
        means=np.vstack(means),
        least_variance=np.hstack([kind.least_variance for kind in kinds]),
    )


def _in_groups(series: Array, together: int = 1) -> Array:
    """Neighbouring draws along a new last axis. Their averages give a time at far less cost."""
    chains, *_, length = series.shape
    points = max(_POINTS_FOR_A_TIME // chains, 500)
    group = together * max(1, length // together // points)
    return series[..., : length - length % group].reshape(*series.shape[:-1], -1, group)


def _times(z: Array, together: int) -> Times:
    groups = _in_groups(z, together)
    size = groups.shape[-1]
    first = groups.mean(axis=-1)
    second = np.vecdot(groups, groups) / size
    fourth = np.array([np.vecdot(squares, squares) for squares in map(np.square, z)]) / z.shape[2]

    def time_of(averages: Array, mean_square: Array) -> Array:
        series = averages.swapaxes(0, 1)
        _, ess = rhat_and_ess(series)
        variance = np.maximum(mean_square - series.mean(axis=(1, 2)) ** 2, 1e-12)
        time = size * series.var(axis=(1, 2)) / variance * series[0].size / ess
        # Averages that are constant come from chains that are, or from draws in mirrored pairs.
        still = np.where(variance > 1e-12, 1, z.shape[2])
        return np.clip(np.where(np.isnan(time), still, time), 1, z.size / z.shape[1])

    return Times(time_of(first, second.mean(axis=(0, 2))), time_of(second, fourth.mean(axis=0)))


def _creeping_time(z: Array) -> float:
    """Scores a lag apart differ by 2(1 − ρ) in mean square, and ρ falls as exp(−2·lag/time)."""
    lag = max(1, z.shape[2] // 8)  # short enough that each chain has several such stretches
    travelled = np.mean(np.diff(z[..., ::lag]) ** 2, axis=(0, 2)).min()
    if travelled > 1:
        return 0.0
    return float(-2 * lag / np.log1p(-max(travelled, 1e-7) / 2))


def _is_mirrored(z: Array) -> bool:
    """Antithetic draws cancel exactly. A draw's twin may lie in another batch or chain."""
    scores = z[:, 0]
    limit = 1e-3 * np.sqrt(scores.size)
    return abs(scores.sum()) < limit and abs(np.sum(scores**3)) < limit


def _farthest(z: Array) -> Statistic:
    """The union bound holds under any dependence."""
    farthest = float(max(z.max(), -z.min()))
    p = 2 * z.size * scipy.special.ndtr(-farthest)
    return Statistic(Label("extreme"), farthest, se=0.0, score=score_of_p(p))


def _stray_chain(z: Array) -> Statistic:
    """One wrong chain inflates the spread between batches, which would otherwise hide it.

    It must stand out against its own error, which a right chain on a long excursion does not.
    """
    chains, _, length = z.shape
    series = _in_groups(z).mean(axis=(1, 3))
    means = series.mean(axis=1)
    ess = np.nan_to_num(rhat_and_ess(series[:, None])[1])
    errors = np.maximum(series.std(axis=1) / np.sqrt(np.maximum(ess, 1)), length**-0.5)
    errors[ess < _MIN_ESS_FOR_SHAPE] = np.inf
    worst = int(np.abs(means / errors).argmax())
    se = errors[worst]
    p = scipy.special.stdtr(max(ess[worst] / 10, 1), -abs(means[worst]) / se)
    if chains >= MANY_CHAINS:  # and against the other chains (Grubbs' test)
        others = np.delete(means, worst)
        spread = max(others.std(ddof=1) * np.sqrt(chains / (chains - 1)), _TINY)
        p = max(p, scipy.special.stdtr(chains - 2, -abs(means[worst] - others.mean()) / spread))
    label = Label("chain", detail=(worst,))
    return Statistic(label, float(means[worst]), float(se), score_of_p(2 * chains * p))


class Stay(NamedTuple):
    """A stretch in which a chain does not move."""

    length: int
    score: float


def longest_stay(series: Array) -> Stay:
    lasts = np.append(np.flatnonzero(series[1:] != series[:-1]), series.size - 1)
    lengths = np.diff(lasts, prepend=-1)
    longest = lengths.argmax()
    return Stay(int(lengths[longest]), float(series[lasts[longest]]))


def _unseen_draws(z: Array) -> float:
    """How many draws may be missing from a tail in which the chains were seen to stick.

    A right sampler can be sticky in a tail, as MALA is against a steep wall: it seldom gets in, and
    then stays for long. Most runs of it lack that tail, which is no proof of a fault.
    """
    chains, _, length = z.shape
    draws = chains * length
    repeat_rates = np.count_nonzero(z[..., 1:] == z[..., :-1], axis=2) / length
    excess = np.zeros(chains)
    for chain, coordinate in np.argwhere(repeat_rates > 0):
        stay = longest_stay(z[chain, coordinate])
        by_chance = np.log(draws) / -np.log(repeat_rates[chain, coordinate])
        if abs(stay.score) > _TAIL:
            excess[chain] = max(excess[chain], stay.length - _BEYOND_CHANCE * by_chance)
    if not excess.any():
        return 0.0
    # No more can be missing than lies beyond the point that a typical chain reaches.
    reach = np.median([z.max(axis=2), -z.min(axis=2)], axis=1).min()
    share = min(scipy.special.ndtr(-reach), _MOST_UNSEEN)
    return min(_UNSEEN_IN_STAYS * excess.sum(), share * draws)
