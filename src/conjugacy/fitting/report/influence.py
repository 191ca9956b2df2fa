"""Sentences on how much the prior matters, and on what a flat prior decides or would change."""

import numpy as np

from conjugacy.fitting.notes import DecidedNotes, FlatDifferenceNotes
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import chance, number, percent, plural, span
from conjugacy_models.checks import Array

# Moves, in sd of the posterior under a flat prior.
_NONE = 1e-6
_LITTLE = 0.2
_MUCH = 0.5

_NOTABLE_WEIGHT = 0.2
_NOTABLE_CHANGE = 0.2  # in a probability, which is about what a move of half an sd makes
_REMEDY = "State a prior that says which rates are plausible, or gather more data."


def prior_matters(fit: FitRecord) -> list[str]:
    if fit.is_improper:
        return _added_event(fit)
    has_data = fit.influence.comparable
    sd_is_unknown = fit.likelihood.has_unknown_noise
    if not has_data.any() and sd_is_unknown:
        return ["The prior dominates: the data show no spread, so the sd comes from the prior."]
    if not has_data.any():
        return ["The prior dominates: there are no data."]
    difference = fit.notes.get("flat_difference")
    verdict = _verdict(fit, difference["move"] if difference else 0.0)
    sentences = [f"The prior {verdict}: {_evidence(fit, verdict)}."]
    empty = int(np.sum(~has_data))
    if empty and sd_is_unknown:
        sentences.append(f"It also supplies the sd of {plural(empty, 'group')} without any spread.")
    elif empty:
        sentences.append(f"It alone decides {plural(empty, 'group')} without data.")
    if difference and difference["move"] > _NONE:
        sentences.append(_flat_difference(fit, difference))
    return [" ".join(sentences)]


def _added_event(fit: FitRecord) -> list[str]:
    """A constant density leaves a mean at its MLE, but it adds one to a count."""
    if not fit.likelihood.step:
        return []
    found = fit.influence
    group = most_moved(fit)
    if found.move[group] < _MUCH:
        return []
    where = f" for group {fit.table['group'][group]}" if len(fit.table) > 1 else ""
    return [
        f"The prior matters: it counts as one more event, which puts the estimate{where} "
        f"{number(found.move[group], 2)} sd from the {fit.mle_name}."
    ]


def _weights(fit: FitRecord) -> Array:
    """The prior mean's weight in each group that has data, and 0 where it has no single one."""
    return np.where(fit.influence.comparable, fit.table["shrinkage"].fillna(0), 0)


def _verdict(fit: FitRecord, comparison_move: float) -> str:
    found = fit.influence
    if found.dominated.all():
        return "dominates"
    if found.dominated.any():
        return f"dominates in {found.dominated.sum():,} of {len(fit.table):,} groups"
    move = max(np.nanmax(found.move), comparison_move)
    if move >= _MUCH or _changes_the_best(fit):
        return "matters"
    if move >= _LITTLE or _weights(fit).max() >= _NOTABLE_WEIGHT:
        return "matters a little"
    return "hardly matters"


def most_moved(fit: FitRecord) -> int:
    """The group that decides the verdict."""
    found = fit.influence
    weights = _weights(fit)
    candidates = found.dominated if found.dominated.any() else found.comparable
    worst = np.where(candidates, found.move, -1).argmax()
    if found.move[worst] < _LITTLE and weights.max() >= _NOTABLE_WEIGHT:
        worst = weights.argmax()
    return int(worst)


def _evidence(fit: FitRecord, verdict: str) -> str:
    found = fit.influence
    weights = _weights(fit)
    worst = most_moved(fit)
    row = fit.table.iloc[worst]
    where = f"for group {row['group']} " if len(fit.table) > 1 else ""

    if found.from_flat[worst] < _NONE:
        evidence = f"{where}it acts as a flat prior"
    else:
        flat_lower = found.flat_lower[worst]
        flat_upper = found.flat_upper[worst]
        scale = min(row["scale"], (flat_upper - flat_lower) / 4)
        evidence = (
            f"{where}the interval is {span(row['lower'], row['upper'], scale)}, against "
            f"{span(flat_lower, flat_upper, scale)} with a flat prior"
        )
    if verdict == "hardly matters" or found.from_flat[worst] >= _LITTLE:
        return evidence
    # Even a flat prior matters where the data are few or all alike.
    if found.from_mle[worst] >= _LITTLE:
        distance = number(found.from_mle[worst], 2)
        return f"{evidence}, but it still puts the estimate {distance} sd from the {fit.mle_name}"
    if weights[worst] >= _NOTABLE_WEIGHT:
        share = percent(weights[worst])
        return f"{evidence}, but with so few data it still gets {share} of the weight"
    return evidence


def _flat_difference(fit: FitRecord, flat: FlatDifferenceNotes) -> str:
    first, second = map(fit.name, fit.pair)
    return (
        f"With a flat prior, the probability that {second} exceeds {first} is "
        f"{chance(flat['prob_positive'])}, and the difference's interval is "
        f"{span(flat['lower'], flat['upper'], flat['sd'])}."
    )


def prior_decides(fit: FitRecord) -> list[Check]:
    if not (found := fit.notes.get("decided_by_prior")):
        return []
    group = found["group"]
    opening = f"The {'flat' if _has_flat_prior(fit, group) else 'vague'} prior DECIDES"
    if "rival" in found:
        return [Check(f"{opening} {_decided_comparison(fit, found)} {_REMEDY}", passed=False)]
    row = fit.table.iloc[group]
    evidence = "there are no data"
    if row["n"] > 0:
        side = "an upper" if row["mle"] == 0 else "a lower"
        evidence = (
            f"with {_bare_data(fit, group)}, the data give only {side} limit for θ, and say "
            "nothing of where it lies within that limit"
        )
    return [Check(f"{opening} this estimate: {evidence}. {_REMEDY}", passed=False)]


def _has_flat_prior(fit: FitRecord, group: int) -> bool:
    if fit.is_improper:
        return True
    prior = fit.prior_of(group)
    is_uniform = np.allclose([prior["centre"], prior["worth"] or 0], [0.5, 2])
    return is_uniform and all(fit.likelihood.domain.bounded)


def _bare_data(fit: FitRecord, group: int) -> str:
    row = fit.table.iloc[group]
    if row["n"] == 0:
        return "no data"
    if not all(fit.likelihood.domain.bounded):
        return f"no events in an exposure of {number(row['n'])}"
    return f"no {'successes' if row['mle'] == 0 else 'failures'} in {plural(row['n'], 'trial')}"


def _decided_comparison(fit: FitRecord, found: DecidedNotes) -> str:
    name = fit.name(found["group"])
    rival = fit.name(found["rival"])
    evidence = f"{name} has {_bare_data(fit, found['group'])}"
    if found["chance"] < 1:
        evidence += f", which at the rate of {rival} has a chance of {chance(found['chance'])}"
    elif fit.table["n"][found["group"]] > 0:
        evidence += f", and {rival} has none either"
    sentence = (
        f"how {name} compares with {rival}, and the data say next to nothing: {evidence}. Do not "
        "rely on the probabilities, differences, lifts or expected losses that involve it."
    )
    if found["groups"] > 1:
        sentence += f" The same goes for {plural(found['groups'] - 1, 'other group')}."
    return sentence


def _changes_the_best(fit: FitRecord) -> bool:
    """Whether a flat prior makes some group the likeliest best with a very different chance."""
    if not (found := fit.notes.get("flat_best")):
        return False
    return abs(found["prob_best"] - fit.table["prob_best"][found["group"]]) >= _NOTABLE_CHANGE


def best_under_flat_prior(fit: FitRecord) -> list[str]:
    if not (fit.seeks_best and (found := fit.notes.get("flat_best"))):
        return []
    stated = fit.table["prob_best"]
    group = found["group"]
    is_leader = np.isclose(stated[group], stated.max())
    if is_leader and not _changes_the_best(fit):
        return []
    among = " of the groups with enough data" if found["among"] < len(fit.table) else ""
    which = "still" if is_leader else "instead"
    return [
        f"Under a flat prior, {fit.name(group)} is {which} the likeliest{among} to have the "
        f"{fit.best_word} θ, with {chance(found['prob_best'])} in place of {chance(stated[group])}."
    ]
