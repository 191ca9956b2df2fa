"""What a flat prior does to the comparisons. docs/fit.md states the rules."""

from collections.abc import Sequence

import numpy as np

from conjugacy.fitting.analysis import GivenPrior, Part
from conjugacy.fitting.batches import select
from conjugacy.fitting.comparing import best_columns
from conjugacy.fitting.notes import DecidedNotes, FlatBestNotes, PriorNotes
from conjugacy.fitting.request import Request
from conjugacy_models.checks import Array
from conjugacy_models.families.flat import NO_NOISE_PRIOR, ImproperPrior, flat_prior
from conjugacy_models.likelihood import Data, Likelihood

_UNSURPRISING = 0.5
_ONE_OUTCOME = 1 + 1e-9


def best_under_flat_prior(request: Request, data: Data) -> FlatBestNotes | None:
    """Among the groups whose data can stand without a prior."""
    likelihood = NO_NOISE_PRIOR if request.likelihood.has_unknown_noise else request.likelihood
    flat = flat_prior(request.family, likelihood)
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
    tails = likelihood.tails(Data(data.n[group], np.zeros(group.size)), rate)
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
