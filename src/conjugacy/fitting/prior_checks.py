"""The verdict on a conflict between the prior and the groups. docs/fit.md states the rules."""

from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import scipy

from conjugacy.fitting.analysis import pieces
from conjugacy_models.checks import Array
from conjugacy_models.exact import conflict
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.model import Model
from conjugacy_models.priors.custom_prior import CustomPrior
from conjugacy_models.priors.mixture import Mixture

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
        found["weights"] = _weights(_parts_of_mixture(model, kept), seen.names)
    elif isinstance(model, CustomPrior) and model.vague_part and 0 < model.vague_part[1] < 1:
        found["weights"] = _weights(
            _parts_of_robustified(model, *model.vague_part, kept), seen.names
        )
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


class _Parts(NamedTuple):
    names: list[str]
    before: Array
    log_after: Array
    """The weights given each group's data: (group, part)."""
    vague: int | None


def _parts_of_mixture(model: Mixture, data: Data) -> _Parts:
    active = np.flatnonzero(model.weights).tolist()
    components = [model.components[i] for i in active]
    strengths = np.array([component.strength for component in components])
    weakest, next_weakest = np.argsort(strengths)[:2]
    return _Parts(
        [component.prior_name for component in components],
        np.array(model.weights)[active],
        np.concatenate([model.update(piece).log_weights[:, active] for piece in pieces(data)]),
        int(weakest) if strengths[weakest] <= strengths[next_weakest] / 2 else None,
    )


def _parts_of_robustified(model: Model, vague: Conjugate, weight: float, data: Data) -> _Parts:
    evidence = np.concatenate([model.log_evidence(piece) for piece in pieces(data)])
    # The informative part has what is left, which quadrature cannot resolve below about 1e-9.
    log_vague = np.minimum(np.log(weight) + vague.log_evidence(data) - evidence, -1e-9)
    return _Parts(
        ["the custom prior", vague.prior_name],
        np.array([1 - weight, weight]),
        np.c_[np.log(-np.expm1(log_vague)), log_vague],
        vague=1,
    )


def _weights(parts: _Parts, names: Array) -> WeightCheck:
    before, log_after, vague = parts.before, parts.log_after, parts.vague
    if vague is None:
        fall = np.max(np.log(before) - log_after, axis=1)
    else:
        informative = scipy.special.logsumexp(np.delete(log_after, vague, axis=1), axis=1)
        log_odds_before = np.log(np.delete(before, vague).sum() / before[vague])
        fall = log_odds_before - (informative - log_after[:, vague])
    worst = fall.argmax()
    return {
        "group": names[worst],
        "components": parts.names,
        "before": before.tolist(),
        "after": np.exp(log_after[worst]).tolist(),
        "vague_component": vague,
        "conflict": vague is not None and bool(fall[worst] > np.log(_COLLAPSE * names.size)),
    }
