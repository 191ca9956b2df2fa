"""Evidence that adds up over rounds of draws and over targets, and the errors that it rules out.

Under a right sampler each round's score is standard normal, or nearer to 0, whatever came before.
Their sum, weighted by the root of each round's size, is therefore a martingale, however the
sizes were chosen. `is_decisive` may be asked after every round, at no cost in false alarms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.validation.features import MOMENTS, Label
from conjugacy_models.checks import Array

_AVERAGED = (*MOMENTS, "start")
_EITHER_WAY = {"mean": "mean either way", "variance": "variance either way"}
POOLED = [Label(kind) for kind in (*_AVERAGED, *_EITHER_WAY.values())]

_ONLY_TOO_HIGH = ("start", *_EITHER_WAY.values())
_TUNING = 0.1  # as a share of the first round; the boundary is then flat over the usual sizes
_LEAST_P = 1e-300

BOUNDED = ("mean", "variance", "cdf", "correlation")
MIN_ESS = 200
PEAK_DENSITY = 1 / np.sqrt(2 * np.pi)
ROOM_IN_SE = 5
"""A 95% interval and the largest of many chance errors together reach about this far."""

_SQUARED = ("variance", "conditional variance", "start")
_NINE_IN_TEN = 1.28


class Statistic(NamedTuple):
    label: Label
    estimate: float
    se: float
    score: float
    """The evidence of an error, as a standard normal."""


class Estimates(NamedTuple):
    """One entry for each label."""

    value: Array
    se: Array
    score: Array
    draws: int

    def take(self, index: Sequence[int]) -> "Estimates":
        return Estimates(self.value[index], self.se[index], self.score[index], self.draws)


def score_of_p(p: float) -> float:
    """The score that a two-sided test at this level needs."""
    return float(-scipy.special.ndtri(np.clip(p, _LEAST_P, 1) / 2))


def chi_square_score(squares: float, degrees: float) -> float:
    p = scipy.special.chdtrc(degrees, squares)
    return float(-scipy.special.ndtri(np.clip(p, _LEAST_P, 1 - 1e-6)))


def combined(parts: Sequence[Estimates]) -> Estimates:
    """Each value is weighted as its score is, so that value/se tells the same story."""
    draws = sum(part.draws for part in parts)
    weights = np.sqrt([[part.draws / draws] for part in parts])
    precisions = weights / np.array([part.se for part in parts])
    return Estimates(
        value=np.average([part.value for part in parts], axis=0, weights=precisions),
        se=1 / precisions.sum(axis=0),
        score=np.sum(weights * np.array([part.score for part in parts]), axis=0),
        draws=draws,
    )


class Evidence:
    def __init__(self, labels: Sequence[Label], first: Estimates) -> None:
        self.labels = labels
        self.kinds = np.array([label.kind for label in labels])
        self.rounds = [first]
        self.total = first

    def add(self, estimates: Estimates) -> None:
        self.rounds.append(estimates)
        self.total = combined(self.rounds)

    def of(self, kind: str) -> Array:
        """The indices of one kind, without its average over the coordinates."""
        indices = np.flatnonzero(self.kinds == kind).tolist()
        return np.array([i for i in indices if self.labels[i].coordinates], dtype=int)

    @property
    def strength(self) -> Array:
        score = self.total.score
        return np.where(np.isin(self.kinds, _ONLY_TOO_HIGH), np.maximum(score, 0), np.abs(score))

    def is_unusual(self, levels: Array | float) -> Array:
        """A test at these levels, if it is made once."""
        return self.strength > -scipy.special.ndtri(levels / 2)

    def is_decisive(self, levels: Array | float) -> Array:
        """A test at these levels over all rounds, by Robbins' normal mixture boundary."""
        growth = self.total.draws / (_TUNING * self.rounds[0].draws)
        return self.strength**2 > (1 + 1 / growth) * (np.log1p(growth) - 2 * np.log(levels))

    def latest_overall(self) -> Estimates:
        """The last round's part in the pool. A kind's average comes after its coordinates."""
        return self.rounds[-1].take([np.flatnonzero(self.kinds == kind)[-1] for kind in _AVERAGED])


def pool(targets: Sequence[Evidence]) -> Estimates:
    """The `POOLED` estimates of one round: small errors that run through independent targets."""
    parts = [evidence.latest_overall() for evidence in targets]
    averages = combined(parts)
    columns = [_AVERAGED.index(kind) for kind in _EITHER_WAY]
    squares = np.sum([part.score[columns] ** 2 for part in parts], axis=0)
    return Estimates(
        value=np.append(averages.value, np.sqrt(squares / len(parts))),
        se=np.append(averages.se, np.ones(squares.size)),
        score=np.append(averages.score, [chi_square_score(own, len(parts)) for own in squares]),
        draws=averages.draws,
    )


# Errors in a user's terms, and what the evidence rules out: the half that can say "pass".


@dataclass(frozen=True)
class Bounds:
    """What one target's evidence shows, as it stands."""

    evidence: Evidence
    plain: Estimates
    degrees: int
    ess: float

    def statistics(self, kind: str) -> list[Statistic]:
        return statistics_at(self.evidence, self.plain, self.evidence.of(kind))

    def critical_value(self, level: float = 0.05) -> float:
        return float(-scipy.special.stdtrit(self.degrees, level / 2))

    def reach(self, kinds: tuple[str, ...] = BOUNDED) -> float:
        """The farthest that any error's 95% interval reaches."""
        ends = np.abs(self.plain.value) + self.critical_value() * self.plain.se
        return self._largest(ends, kinds)

    def largest_se(self, kinds: tuple[str, ...] = BOUNDED) -> float:
        return self._largest(self.plain.se, kinds)

    def within(self, tolerance: float) -> bool:
        return self.ess >= MIN_ESS and self.reach() <= tolerance

    def detectable(self, level: float) -> float:
        """The shift of the mean, in sd, that a test at this level finds nine times in ten."""
        return (self.critical_value(level) + _NINE_IN_TEN) * self.largest_se(("mean",))

    @cached_property
    def _indices(self) -> dict[str, Array]:
        return {kind: self.evidence.of(kind) for kind in BOUNDED}

    def _largest(self, sizes: Array, kinds: tuple[str, ...]) -> float:
        """A CDF's error counts as the shift that would cause it at the median."""
        in_sd = np.where(self.evidence.kinds == "cdf", sizes / PEAK_DENSITY, sizes)
        return float(max(in_sd[self._indices[kind]].max(initial=0) for kind in kinds))


def in_plain_terms(evidence: Evidence, correlation: Array | None = None) -> Estimates:
    """In sd for a mean, relative for an sd, and absolute for a CDF or a correlation.

    Squares and products are tested about the exact mean, which is what makes their expectation
    known. Given a target's `correlation`, they are restated about the draws' own mean.
    """
    value = evidence.total.value.copy()
    if correlation is not None:
        means = value[evidence.of("mean")]
        variances = evidence.of("variance")
        value[evidence.kinds == "variance"] -= np.mean(means**2)  # for their average
        value[variances] = evidence.total.value[variances] - means**2
        variance = np.maximum(1 + value[variances], 1e-12)
        i, j = np.triu_indices(len(correlation), 1)
        exact = correlation[i, j]
        pairs = evidence.of("correlation")
        mean_squares = variance + means**2
        products = value[pairs] + exact * (mean_squares[i] + mean_squares[j]) / 2
        drawn = (products - means[i] * means[j]) / np.sqrt(variance[i] * variance[j])
        value[pairs] = np.clip(drawn, -1, 1) - exact
    squared = np.isin(evidence.kinds, _SQUARED)
    value[squared] = np.sqrt(np.maximum(1 + value[squared], 0)) - 1
    se = np.where(squared, evidence.total.se / 2, evidence.total.se)
    return evidence.total._replace(value=value, se=se)


def statistics_at(evidence: Evidence, plain: Estimates, indices: Array) -> list[Statistic]:
    return [
        Statistic(evidence.labels[i], float(plain.value[i]), float(plain.se[i]), plain.score[i])
        for i in indices
    ]
