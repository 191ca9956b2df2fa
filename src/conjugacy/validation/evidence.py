"""Evidence that adds up over rounds of draws, and over targets.

Under a right sampler each round's score is standard normal, or nearer to 0, whatever came before.
Their sum, weighted by the root of each round's size, is therefore a martingale, however the
sizes were chosen. `is_decisive` may be asked after every round, at no cost in false alarms.
"""

from collections.abc import Sequence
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
