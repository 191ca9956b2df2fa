"""The verdict on a conflict between the prior and the groups. docs/fit.md states the rules."""

from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import scipy

from conjugacy.fitting.analysis import pieces
from conjugacy_models import conflict
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.mixture import Mixture
from conjugacy_models.model import Model

LEVEL = 0.01

_WORSE_THAN_FLAT = np.log(0.1)
_COLLAPSE = 20.0
_SUSPECTS = 6
_FEWEST_FOR_JOINT_CHECK = 3


class GroupCheck(TypedDict):
    """Of the most surprising group."""

    group: str
    p: float
    vague: bool
    conflict: bool


class AllGroupsCheck(TypedDict):
    p: float
    direction: str
    conflict: bool


class WeightCheck(TypedDict):
    """Of the group that moves a mixture's weights most."""

    group: str
    components: list[str]
    before: list[float]
    after: list[float]
    vague_component: int | None
    conflict: bool


class Conflict(TypedDict):
    groups: int
    worst: GroupCheck
    together: NotRequired[AllGroupsCheck]
    weights: NotRequired[WeightCheck]


class _Seen(NamedTuple):
    names: Array
    data: Data


def check_prior(model: Model, data: Data, names: list[str]) -> Conflict | None:
    has_data = data.n > 0
    if not has_data.any():
        return None
    kept = Data(data.n[has_data], data.statistic[has_data])
    seen = _Seen(np.array(names, dtype=object)[has_data], _whole(model.likelihood, kept))
    found: Conflict = {"groups": kept.n.size, "worst": _worst_group(model, seen)}
    if kept.n.size >= _FEWEST_FOR_JOINT_CHECK and not conflict.is_vague_for(model, seen.data):
        found["together"] = _all_groups(model, seen.data)
    if isinstance(model, Mixture) and np.count_nonzero(model.weights) > 1:
        found["weights"] = _weights(model, _Seen(seen.names, kept))
    return found


def _whole(likelihood: Likelihood, data: Data) -> Data:
    """Counts that were discounted for their scatter, as the nearest that could be observed."""
    if not likelihood.discrete:
        return data
    counts = np.round(data.statistic)
    if all(likelihood.domain.bounded):
        return Data(np.maximum(np.round(data.n), 1), counts)
    return Data(data.n, counts)


def _worst_group(model: Model, seen: _Seen) -> GroupCheck:
    """The exact probability is costly, so it is found only for the likeliest suspects."""
    likelihood, prior = model.likelihood, model.prior
    distinct, first = np.unique(seen.data.n + 1j * seen.data.statistic, return_index=True)
    data = Data(distinct.real, distinct.imag)
    over_flat = np.concatenate([conflict.log_evidence_over_flat(model, p) for p in pieces(data)])
    is_vague = over_flat > _WORSE_THAN_FLAT
    # Noise spreads the predictions of a small group, and lowers the evidence for any data.
    width = max(float(prior.width()), 1e-100)
    noise = likelihood.unit_variance(prior.median()) / data.n
    rarity = over_flat + np.log(np.hypot(width, 4 * np.sqrt(noise)) / width)
    suspects = np.lexsort((rarity, is_vague))[:_SUSPECTS]
    p = np.array([conflict.surprise(model, data.n[i], data.statistic[i]) for i in suspects])
    is_conflict = (p < LEVEL / seen.names.size) & ~is_vague[suspects]
    worst = np.lexsort((p, ~is_conflict))[0]
    return {
        "group": seen.names[first[suspects[worst]]],
        "p": float(p[worst]),
        "vague": bool(is_vague[suspects[worst]]),
        "conflict": bool(is_conflict[worst]),
    }


def _all_groups(model: Model, data: Data) -> AllGroupsCheck:
    found = conflict.joint_check(model, data)
    p = min(1.0, 2 * min(found.shift_p, found.spread_p))
    direction = "higher" if found.higher else "lower"
    if found.shift_p >= LEVEL / 2 and found.spread_p < found.shift_p:
        direction = "more spread out"
    return {"p": p, "direction": direction, "conflict": p < LEVEL}


def _weights(model: Mixture, seen: _Seen) -> WeightCheck:
    active = np.flatnonzero(model.weights)
    components = [model.components[i] for i in active]
    before = np.array(model.weights)[active]
    log_after = np.concatenate([model.update(p).log_weights[:, active] for p in pieces(seen.data)])
    strengths = np.array([component.strength for component in components])
    weakest, next_weakest = np.argsort(strengths)[:2]
    has_vague_part = strengths[weakest] <= strengths[next_weakest] / 2
    if has_vague_part:
        informative = scipy.special.logsumexp(np.delete(log_after, weakest, axis=1), axis=1)
        log_odds_before = np.log(np.delete(before, weakest).sum() / before[weakest])
        fall = log_odds_before - (informative - log_after[:, weakest])
    else:
        fall = np.max(np.log(before) - log_after, axis=1)
    worst = fall.argmax()
    return {
        "group": seen.names[worst],
        "components": [component.prior_name for component in components],
        "before": before.tolist(),
        "after": np.exp(log_after[worst]).tolist(),
        "vague_component": int(weakest) if has_vague_part else None,
        "conflict": bool(has_vague_part and fall[worst] > np.log(_COLLAPSE * seen.names.size)),
    }
