"""The verdict on a conflict between the prior and the groups."""

from typing import NamedTuple, cast

import numpy as np
import scipy

from conjugacy.fitting.batches import observed, pieces
from conjugacy.fitting.notes import AllGroupsCheck, ConflictNotes, GroupCheck, WeightCheck
from conjugacy_models.checks import Array
from conjugacy_models.exact import conflict
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model
from conjugacy_models.numerics.arrays import distinct_pairs
from conjugacy_models.priors.conjugate_model import ConjugateModel
from conjugacy_models.priors.custom_prior import CustomPrior
from conjugacy_models.priors.mixture import Mixture

LEVEL = 0.01
FEWEST_FOR_JOINT_CHECK = 3

_WORSE_THAN_FLAT = np.log(0.1)
_COLLAPSE = 20.0
_SUSPECTS = 6


def check_prior(
    model: Model, data: Data, names: list[str], other_groups: int = 0
) -> ConflictNotes | None:
    """`other_groups` counts those checked against other priors, which share the false alarms."""
    seen = observed(data)
    if not seen.n.size:
        return None
    seen_names = np.array(names, dtype=object)[data.n > 0]
    whole = model.likelihood.scalar.nearest_observable(seen)  # they may have been discounted
    tried = seen.n.size + other_groups
    worst = _worst_group(model, whole, seen_names, tried)
    found: ConflictNotes = {"groups": tried, "worst": worst}
    if seen.n.size >= FEWEST_FOR_JOINT_CHECK and not conflict.is_vague_for(model, whole):
        found["together"] = _all_groups(model, whole, LEVEL * seen.n.size / tried)
    if parts := _parts_of(model, seen):
        found["weights"] = _weights(parts, seen_names, tried)
    return found


def _worst_group(model: Model, groups: Data, names: Array, tried: int) -> GroupCheck:
    """The exact probability is costly, so it is found only for the likeliest suspects."""
    prior = model.prior
    pairs = distinct_pairs(groups.n, groups.statistic)
    data = Data(pairs.left, pairs.right)
    over_flat = np.concatenate([conflict.log_evidence_over_flat(model, p) for p in pieces(data)])
    is_vague = over_flat > _WORSE_THAN_FLAT
    # Noise spreads the predictions of a small group, and lowers the evidence for any data.
    width = max(float(prior.width()), 1e-100)
    noise = model.likelihood.scalar.unit_variance(prior.median()) / data.n
    rarity = over_flat + np.log(np.hypot(width, 4 * np.sqrt(noise)) / width)
    suspects = np.lexsort((rarity, is_vague))[:_SUSPECTS]
    p = np.array([conflict.surprise(model, data.n[i], data.statistic[i]) for i in suspects])
    is_conflict = (p < LEVEL / tried) & ~is_vague[suspects]
    worst = np.lexsort((p, ~is_conflict))[0]
    return {
        "group": names[pairs.first_seen[suspects[worst]]],
        "p": float(p[worst]),
        "vague": bool(is_vague[suspects[worst]]),
        "conflict": bool(is_conflict[worst]),
    }


def _all_groups(model: Model, data: Data, level: float) -> AllGroupsCheck:
    found = conflict.joint_check(model, data)
    direction = "higher" if found.higher else "lower"
    if found.shift_p >= level / 2 and found.spread_p < found.shift_p:
        direction = "more spread out"
    return {"p": found.p, "direction": direction, "conflict": found.p < level}


class _Parts(NamedTuple):
    names: list[str]
    before: Array
    log_after: Array
    """The weights given each group's data: (group, part)."""
    vague: int | None


def _parts_of(model: Model, data: Data) -> _Parts | None:
    if isinstance(model, Mixture) and np.count_nonzero(model.weights) > 1:
        return _parts_of_mixture(model, data)
    if isinstance(model, CustomPrior) and model.vague_part:
        vague, weight = model.vague_part
        if 0 < weight < 1:
            return _parts_of_robustified(model, vague, weight, data)
    return None


def _parts_of_mixture(model: Mixture, data: Data) -> _Parts:
    active = np.flatnonzero(model.weights).tolist()
    components = [cast(Model, model.components[i]) for i in active]
    strengths = np.array([component.fixed_strength for component in components])
    weakest, next_weakest = np.argsort(strengths)[:2]
    has_vague_part = strengths[weakest] <= strengths[next_weakest] / 2
    log_after = np.concatenate([model.update(piece).log_weights for piece in pieces(data)])
    return _Parts(
        names=[component.prior_name for component in components],
        before=np.array(model.weights)[active],
        log_after=log_after[:, active],
        vague=int(weakest) if has_vague_part else None,
    )


def _parts_of_robustified(model: Model, vague: ConjugateModel, weight: float, data: Data) -> _Parts:
    evidence = np.concatenate([model.log_evidence(piece) for piece in pieces(data)])
    # The informative part has what is left, which quadrature cannot resolve below about 1e-9.
    log_vague = np.minimum(np.log(weight) + vague.log_evidence(data) - evidence, -1e-9)
    return _Parts(
        names=["the custom prior", vague.prior_name],
        before=np.array([1 - weight, weight]),
        log_after=np.c_[np.log(-np.expm1(log_vague)), log_vague],
        vague=1,
    )


def _weights(parts: _Parts, names: Array, tried: int) -> WeightCheck:
    before = parts.before
    log_after = parts.log_after
    vague = parts.vague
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
        "conflict": vague is not None and bool(fall[worst] > np.log(_COLLAPSE * tried)),
    }
