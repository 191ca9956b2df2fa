"""Sentences on what a flat prior decides, and on what it would change."""

import numpy as np

from conjugacy.fitting.notes import DecidedNotes
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import chance, number, plural

_NOTABLE_CHANGE = 0.2  # in a probability, which is about what a move of half an sd makes
_REMEDY = "State a prior that says which rates are plausible, or gather more data."


def prior_decides(fit: FitRecord) -> list[Check]:
    if not (found := fit.notes.get("decided_by_prior")):
        return []
    group = found["group"]
    opening = f"The {'flat' if _has_flat_prior(fit, group) else 'vague'} prior DECIDES"
    if "rival" in found:
        return [Check(f"{opening} {_comparison(fit, found)} {_REMEDY}", passed=False)]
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


def _comparison(fit: FitRecord, found: DecidedNotes) -> str:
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


def changes_the_best(fit: FitRecord) -> bool:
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
    if is_leader and not changes_the_best(fit):
        return []
    among = " of the groups with enough data" if found["among"] < len(fit.table) else ""
    which = "still" if is_leader else "instead"
    return [
        f"Under a flat prior, {fit.name(group)} is {which} the likeliest{among} to have the "
        f"{fit.best_word} θ, with {chance(found['prob_best'])} in place of {chance(stated[group])}."
    ]
