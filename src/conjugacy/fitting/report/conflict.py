"""Sentences on whether the data conflict with a given prior."""

import numpy as np

from conjugacy.fitting.notes import AllGroupsCheck, GroupCheck, OwnPriorNotes, WeightCheck
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import number, rough_chance

MOST_PRIORS_NAMED = 4

_BORDERLINE = 0.05


def conflict(fit: FitRecord) -> list[Check]:
    sentences = _sentences(fit)
    if not sentences:
        return []
    if any(map(_is_conflict, fit.priors)):
        return [Check(sentence, passed=False) for sentence in sentences]
    in_short = "no clear conflict between prior and data"
    return [Check(sentence, True, in_short) for sentence in sentences]


def _sentences(fit: FitRecord) -> list[str]:
    if len(fit.priors) == 1:
        return _with_prior(fit, fit.priors[0])
    checked = [each for each in fit.priors if each["conflict"]]
    sentences = []
    if len(checked) > MOST_PRIORS_NAMED:
        count = sum(map(_is_conflict, checked))
        verdict = f"CONFLICT with {count:,}" if count else "clearly conflict with none"
        sentences.append(f"The data {verdict} of the {len(checked):,} priors.")
    for each in priors_named(fit):
        sentences.append(f"For {fit.names(each['groups'])}: {' '.join(_with_prior(fit, each))}")
    return sentences


def priors_named(fit: FitRecord) -> list[OwnPriorNotes]:
    """Of many priors, only the first few that the data conflict with get a sentence."""
    checked = [each for each in fit.priors if each["conflict"]]
    if len(checked) <= MOST_PRIORS_NAMED:
        return checked
    return list(filter(_is_conflict, checked))[:MOST_PRIORS_NAMED]


def _is_conflict(own: OwnPriorNotes) -> bool:
    found = own["conflict"]
    if not found:
        return False
    checks = (found["worst"], found.get("together"), found.get("weights"))
    return any(check and check["conflict"] for check in checks)


def _with_prior(fit: FitRecord, own: OwnPriorNotes) -> list[str]:
    found = own["conflict"]
    if not found:
        return []
    worst = found["worst"]
    together = found.get("together")
    weights = found.get("weights")
    several = len(own["groups"]) > 1
    is_borderline = worst["p"] * found["groups"] < _BORDERLINE
    each = _oddest_group(worst, len(own["groups"]))
    if is_borderline and worst["vague"]:
        each += ", but a flat prior would do little better"

    if worst["conflict"]:
        sentence = f"The data CONFLICT with the prior: {each}."
        if together and together["conflict"]:
            sentence += f" Also, {_together(fit, own, together)}."
    elif together and together["conflict"]:
        sentence = f"The data CONFLICT with the prior: {_together(fit, own, together)}."
    elif weights and weights["conflict"]:
        sentence = "The data CONFLICT with the prior's informative part."
        return [f"{sentence} {_weights(weights, several)}"]
    elif (is_borderline and not worst["vague"]) or (together and together["p"] < _BORDERLINE):
        sentence = f"No clear conflict between prior and data: {each}."
    else:
        sentence = f"No conflict between prior and data: {each}."
    if together and together["p"] < 1 and not (together["conflict"] or worst["conflict"]):
        which = "all the" if len(fit.priors) == 1 else "these"
        sentence += f" For {which} groups together it is {rough_chance(together['p'])}."
    return [sentence, _weights(weights, several)] if weights else [sentence]


def _oddest_group(worst: GroupCheck, groups: int) -> str:
    if worst["p"] > 0.9999:
        return "no other data would have been more probable"
    where = f"for group {worst['group']}, the oddest of {groups:,}, " if groups > 1 else ""
    about = worst.get("about", "data")
    return f"{where}the chance of {about} at least this surprising is {rough_chance(worst['p'])}"


def _together(fit: FitRecord, own: OwnPriorNotes, together: AllGroupsCheck) -> str:
    clause = f"taken together, the groups are {together['direction']} than it predicts"
    prior = own["prior"]
    table = fit.table.iloc[own["groups"]]
    has_mean = prior["worth_by"] == "strength"  # then the centre is the prior's mean
    has_counts = fit.likelihood.step > 0
    if has_mean and has_counts and together["direction"] in ("higher", "lower"):
        clause += (
            f", with {number(np.round((table['n'] * table['plain_mle']).sum()))} "
            f"{fit.likelihood.statistic_name} in all where it expects "
            f"{number(table['n'].sum() * prior['centre'])}"
        )
    return f"{clause} (probability {rough_chance(together['p'])})"


def _weight(weight: float) -> str:
    """Never rounded to 0 or 1."""
    if weight < 1e-6:
        return "under 1 in a million"
    return "over 0.99" if weight > 0.99 else number(weight, 2)


def _weights(found: WeightCheck, several: bool) -> str:
    subject = f"Group {found['group']} moves the weights most: its data" if several else "The data"
    before = np.array(found["before"])
    after = np.array(found["after"])
    if (vague := found["vague_component"]) is not None:
        return (
            f"{subject} take the informative part's weight from "
            f"{number(np.delete(before, vague).sum())} to "
            f"{_weight(np.delete(after, vague).sum())}, and that of the vague part, "
            f"{found['components'][vague]}, from {number(before[vague])} to "
            f"{_weight(after[vague])}."
        )
    moved = np.sort(np.argsort(-np.abs(after - before), kind="stable")[:3])
    changes = [
        f"of {found['components'][i]} from {number(before[i])} to {_weight(after[i])}"
        for i in moved
    ]
    return f"{subject} take the weight {', and '.join(changes)}."
