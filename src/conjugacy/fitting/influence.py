"""How much the prior matters: the fit beside the same data under a flat prior."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugacy.fitting.analysis import GivenPrior, Part
from conjugacy.fitting.batches import Columns, for_each_group
from conjugacy.fitting.comparisons import best_columns, difference_of_two
from conjugacy.fitting.notes import (
    DecidedNotes,
    DifferenceNotes,
    FlatBestNotes,
    FlatDifferenceNotes,
    PriorNotes,
)
from conjugacy.fitting.request import Request
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.families.flat import ImproperPrior, flat_prior
from conjugacy_models.likelihood import Data, Likelihood, select
from conjugacy_models.model import Model

_DOMINANT_WIDTH = 0.5
_NO_STRENGTH = 1e-30
_UNSURPRISING = 0.5
_ONE_OUTCOME = 1 + 1e-9


class Influence(NamedTuple):
    """One value a group. A move is in sd of the posterior under a flat prior."""

    comparable: Array
    """Whether the data could stand without the prior. If not, the moves are NaN."""
    flat_lower: Array
    flat_upper: Array
    from_flat: Array
    """The largest move of the mean or an end of the interval."""
    from_mle: Array
    dominated: Array
    """Whether the interval is under half as wide as the flat prior's, or wholly outside it."""

    @property
    def move(self) -> Array:
        return np.maximum(self.from_flat, self.from_mle)


class FlatFit:
    """The groups' data under a flat prior."""

    def __init__(self, family: type[Conjugate], likelihood: Likelihood, data: Data) -> None:
        self.mle = likelihood.mle(data)
        self.model = _flat_limit(family, likelihood, self.mle)
        self.comparable = data.n > 0
        self.data = data
        if isinstance(self.model, ImproperPrior):
            self.comparable = self.model.has_posterior(data)
            self.data = data._replace(n=np.where(self.comparable, data.n, np.nan))

    def posterior(self, group: int) -> Distribution:
        return self.model.update(select(self.data, np.array([group])))

    def influence(self, stated: Columns, prob: float) -> Influence:
        """`stated` has each group's mean and interval under the user's prior."""
        flat = for_each_group(self.data, partial(self._figures, prob))
        sd = np.where(self.comparable, flat["sd"], np.nan)
        moves = [stated[name] - flat[name] for name in ("posterior_mean", "lower", "upper")]
        width = stated["upper"] - stated["lower"]
        is_narrow = width < _DOMINANT_WIDTH * (flat["upper"] - flat["lower"])
        is_apart = (stated["upper"] < flat["lower"]) | (stated["lower"] > flat["upper"])
        return Influence(
            comparable=self.comparable,
            flat_lower=flat["lower"],
            flat_upper=flat["upper"],
            from_flat=np.abs(moves).max(axis=0) / sd,
            from_mle=np.abs(stated["posterior_mean"] - self.mle) / sd,
            dominated=(is_narrow | is_apart) & self.comparable,
        )

    def difference(
        self, stated: DifferenceNotes, pair: tuple[int, int], prob: float
    ) -> FlatDifferenceNotes | None:
        """Of two groups, if the data of both can stand without a prior."""
        if not self.comparable.all():
            return None
        each = self._figures(prob, self.data)
        parts = [Part(GivenPrior(self.model), np.arange(2))]
        flat = difference_of_two(parts, self.data, each["posterior_mean"], pair, prob)
        sd = np.hypot(*each["sd"])
        moves = [stated[figure] - flat[figure] for figure in ("mean", "lower", "upper")]
        return {**flat, "sd": float(sd), "move": float(np.abs(moves).max() / sd)}

    def _figures(self, prob: float, data: Data) -> Columns:
        """A t distribution may have no mean or sd. Its centre and half its central 68% stand in."""
        posterior = self.model.update(data)
        lower, upper = posterior.interval(prob)
        sd = posterior.std()
        if not np.isfinite(sd).all():
            sd = np.where(np.isfinite(sd), sd, posterior.width(0.68) / 2)
        centre = posterior.median() if isinstance(posterior, StudentT) else posterior.mean()
        return {"posterior_mean": centre, "sd": sd, "lower": lower, "upper": upper}


def _flat_limit(family: type[Conjugate], likelihood: Likelihood, mle: Array) -> Model:
    """As `fit`'s own flat prior, but as the limit of a proper one, which serves an empty group."""
    if likelihood.has_unknown_noise:
        return flat_prior(family, likelihood)
    has_lower, has_upper = likelihood.domain.bounded
    if has_upper:
        return family.from_strength(0.5, 2)
    mean = 1 / _NO_STRENGTH if has_lower else float(np.median(mle))
    return family.from_strength(mean, _NO_STRENGTH, **vars(likelihood))


def best_under_flat_prior(request: Request, data: Data) -> FlatBestNotes | None:
    """Among the groups whose data can stand without a prior."""
    flat = flat_prior(request.family, request.likelihood)
    stands = flat.has_posterior(data) if isinstance(flat, ImproperPrior) else data.n > 0
    groups = np.flatnonzero(stands)
    if groups.size < 2:
        return None
    parts = [Part(GivenPrior(flat), np.arange(groups.size))]
    found = best_columns(parts, select(data, groups), request.comparison.lower_is_better)
    leader = found["prob_best"].argmax()
    return {
        "group": int(groups[leader]),
        "prob_best": float(found["prob_best"][leader]),
        "among": groups.size,
    }


def has_vague_prior(
    likelihood: Likelihood, priors: Sequence[PriorNotes], groups: Sequence[Array]
) -> Array:
    """Whether each group's prior adds at most what a flat one does: one outcome of each kind."""
    is_vague = np.zeros(sum(map(len, groups)), dtype=bool)
    for prior, own in zip(priors, groups, strict=True):
        if "centre" not in prior:
            is_vague[own] = True
        elif prior.get("worth_by") == "strength" and prior["worth"]:
            rate = prior["centre"]
            commoner = max(rate, 1 - rate) if all(likelihood.domain.bounded) else rate
            is_vague[own] = prior["worth"] * commoner <= _ONE_OUTCOME
    return is_vague


def decided_by_prior(
    likelihood: Likelihood,
    data: Data,
    is_vague: Array,
    prob_best: Array | None,
    control: int | None,
) -> DecidedNotes | None:
    """Counts without any event, or any failure, only bound θ. Within that bound the prior rules."""
    if not likelihood.step:
        return None
    lacks_events = data.statistic == 0
    lacks_failures = (data.statistic == data.n) & all(likelihood.domain.bounded)
    is_bare = is_vague & (lacks_events | lacks_failures)
    if not is_bare.any():
        return None
    if prob_best is None:
        return {"group": 0, "groups": 1}

    group, rival = _stated_pairs(prob_best, control)
    # Of two bare groups, it is the smaller that says nothing.
    is_smaller = data.n[group] <= data.n[rival]
    is_candidate = is_bare[group] & (data.n[rival] > 0) & (is_smaller | ~is_bare[rival])
    group, rival = group[is_candidate], rival[is_candidate]
    rate = likelihood.mle(data)[rival]
    tails = likelihood.scalar.tails(Data(data.n[group], np.zeros(group.size)), rate)
    chance = np.where(lacks_events[group], tails.at_most, np.minimum(rate, 1) ** data.n[group])
    is_decided = chance > _UNSURPRISING
    if not is_decided.any():
        return None
    stake = prob_best[group] + prob_best[rival]  # how much each pair bears on the choice
    named = np.where(is_decided, stake, -1).argmax()
    return {
        "group": int(group[named]),
        "groups": np.setdiff1d(group[is_decided], rival[named]).size,
        "rival": int(rival[named]),
        "chance": float(chance[named]),
    }


def _stated_pairs(prob_best: Array, control: int | None) -> Array:
    """Each group with the likeliest best and with the control, both ways round: (2, pair)."""
    everyone = np.arange(prob_best.size)
    leader = int(prob_best.argmax())
    anchors = np.array([leader] if control is None else [leader, control])
    pairs = np.array(np.meshgrid(everyone, anchors)).reshape(2, -1)
    pairs = pairs[:, pairs[0] != pairs[1]]
    return np.hstack([pairs, pairs[::-1]])
