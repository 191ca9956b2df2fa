"""Sentences for a fit's checks. A result in format 1 lacks them, and gets only its figures."""

import numpy as np
import pandas as pd

from conjugacy.fitting import prior_checks, scatter
from conjugacy.reporting.fit.record import FitRecord
from conjugacy.reporting.numbers import chance, number, percent, plural, to_scale

_FEWEST_FOR_TOO_LITTLE_NOISE = 6  # in a smaller group, rounding alone can make the values equal
_QUANTITY_NAMES = {"mean": "mean", "sd": "sd", "lower": "lower end", "upper": "upper end"}


def _chance(probability: float) -> str:
    """To two digits, which is all that a check's probability deserves."""
    return chance(float(f"{probability:.2g}"))


def excess_scatter(fit: FitRecord) -> list[str]:
    if not fit.is_adjusted:
        return []
    found, count = fit.notes["scatter"], len(fit.table)
    rows = "Rows within groups" if count > 1 else "The rows"
    where = f"in group {found['group']}, " if count > 1 and found["group"] else ""
    which = "The"
    if found["widened_groups"] < count:
        which = f"For {found['widened_groups']:,} of {count:,} groups, the"
    return [
        f"{rows} SCATTER more than the model allows: {where}their variance is "
        f"{number(found['dispersion'])} times what one shared θ would give (the chance of so much "
        f"is {_chance(found['p'])}). {which} intervals and comparisons here are widened for this "
        f"overdispersion, by counting the data as up to {number(fit.table['discount'].max())} "
        "times fewer. The summary has them as adjusted_lower and adjusted_upper."
    ]


def scatter_of_counts(fit: FitRecord) -> list[str]:
    if fit.is_adjusted or not fit.likelihood.discrete:
        return []
    if "scatter" not in fit.notes:
        pooled = fit.result.attrs["rows"] > len(fit.table)
        outcomes = "column" in fit.settings["columns"] and all(fit.likelihood.domain.bounded)
        if pooled and not outcomes:
            return ["The intervals assume that a group's rows share one θ, which was not checked."]
        return []
    if not (found := fit.notes["scatter"]):
        return []
    reason = "chance can explain"
    if found["p"] < scatter.LEVEL and found["dispersion"] <= scatter.MATERIAL:
        reason = "would widen an interval by under 5%"
    elif found["dispersion"] <= 1:
        reason = "calls for no wider interval"
    return [
        f"The rows vary by {number(found['dispersion'], 2)} times the variance that the model "
        f"expects, which {reason}."
    ]


def noise(fit: FitRecord) -> list[str]:
    if not (found := fit.notes.get("noise")):
        return []
    table, level = fit.table, 2 * scatter.LEVEL
    ratio = (found["sample_sd"] / found["stated_sd"]) ** 2
    is_material = not 1 / scatter.MATERIAL <= ratio <= scatter.MATERIAL
    each = table["noise_check_p"][table["n"] >= _FEWEST_FOR_TOO_LITTLE_NOISE].dropna()
    if "dispersion" in table:
        # Too much scatter has had its verdict, so only too little is judged here.
        each = each[table["dispersion"] < 1 / scatter.MATERIAL]
        is_material = ratio < 1 / scatter.MATERIAL
    if len(table) > 1:
        level /= 2
    overall = is_material and found["p"] < level
    in_a_group = len(table) > 1 and each.min() < level / len(table)
    misfits = overall or in_a_group or fit.is_adjusted

    stated = f"The stated noise sd, {number(found['stated_sd'], 4)},"
    if fit.settings["noise_from_se"]:
        stated = f"The noise sd, {number(found['stated_sd'], 4)} at the median standard error,"
    sentence = (
        f"{stated} {'does NOT fit the data' if misfits else 'fits the data'}: the sample's is "
        f"{number(found['sample_sd'], 4)}"
    )
    if found["p"] < level and not misfits:
        return [f"{sentence}, which is within 5% of it."]
    sentence += (
        f", and the posterior predictive probability of so large a mismatch is {chance(found['p'])}"
    )
    if in_a_group and not overall:
        sentence += f" overall, but {chance(each.min())} in group {table['group'][each.idxmin()]}"
    elif fit.is_adjusted and len(table) > 1 and (group := fit.notes["scatter"]["group"]):
        sentence += f" overall, and group {group} scatters most"
    if misfits and not fit.is_adjusted:
        sentence += ". The intervals above rest on the stated value"
    return [sentence + "."]


def conflict(fit: FitRecord) -> list[str]:
    if "conflict" not in fit.notes:
        return _tail_alone(fit.table)
    found: prior_checks.Conflict | None = fit.notes["conflict"]
    if not found:
        return []
    worst, together, weights = found["worst"], found.get("together"), found.get("weights")
    several = len(fit.table) > 1
    where = ""
    if several:
        where = f"for group {worst['group']}, the oddest of {len(fit.table):,}, "
    each = f"{where}the chance of data at least this surprising is {_chance(worst['p'])}"
    is_borderline = worst["p"] * found["groups"] < 0.05
    if is_borderline and worst["vague"]:
        each += ", but a flat prior would do little better"

    if worst["conflict"]:
        sentence = f"The data CONFLICT with the prior: {each}."
        if together and together["conflict"]:
            sentence += f" Also, {_together(fit, together)}."
    elif together and together["conflict"]:
        sentence = f"The data CONFLICT with the prior: {_together(fit, together)}."
    elif weights and weights["conflict"]:
        sentence = "The data CONFLICT with the prior's informative part."
        return [f"{sentence} {_weights(weights, several)}"]
    elif (is_borderline and not worst["vague"]) or (together and together["p"] < 0.05):
        sentence = f"No clear conflict between prior and data: {each}."
    else:
        sentence = f"No conflict between prior and data: {each}."
    if together and not (together["conflict"] or worst["conflict"]):
        sentence += f" For all the groups together it is {_chance(together['p'])}."
    return [sentence, _weights(weights, several)] if weights else [sentence]


def _together(fit: FitRecord, together: prior_checks.AllGroupsCheck) -> str:
    clause = f"taken together, the groups are {together['direction']} than it predicts"
    prior, table = fit.notes["prior"], fit.table
    has_mean = prior["worth_by"] == "strength"  # then the centre is the prior's mean
    if has_mean and fit.likelihood.discrete and together["direction"] in ("higher", "lower"):
        clause += (
            f", with {number(np.round((table['n'] * table['mle']).sum()))} "
            f"{fit.likelihood.statistic_name} in all where it expects "
            f"{number(table['n'].sum() * prior['centre'])}"
        )
    return f"{clause} (probability {_chance(together['p'])})"


def _weight(weight: float) -> str:
    """Never rounded to 0 or 1."""
    if weight < 1e-6:
        return "under 1 in a million"
    return "over 0.99" if weight > 0.99 else number(weight, 2)


def _weights(found: prior_checks.WeightCheck, several: bool) -> str:
    subject = f"Group {found['group']} moves the weights most: its data" if several else "The data"
    before, after = np.array(found["before"]), np.array(found["after"])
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


def _tail_alone(table: pd.DataFrame) -> list[str]:
    if "prior_predictive_tail" not in table:
        return []
    tails = table["prior_predictive_tail"].dropna()
    if tails.empty:
        return []
    where = f" at its least, in group {table['group'][tails.idxmin()]}" if len(tails) > 1 else ""
    return [
        f"The prior predictive tail probability is {chance(tails.min())}{where}. That alone does "
        "not say whether the prior suits the data: fit them again for a verdict."
    ]


def mcmc(fit: FitRecord) -> list[str]:
    table = fit.table
    if "mcmc_mean" not in table:
        return []
    closed_form = fit.notes["prior"]["reference"] == "closed form"
    found = fit.notes.get("mcmc")
    sound = table.dropna(subset="mcmc_mean")
    unconverged = found["unconverged"] if found else len(table) - len(sound)
    sentences = []
    if unconverged:
        rest = "The exact figures stand."
        if not closed_form:
            rest = "So nothing confirms the quadrature there."
        sentences.append(
            f"MCMC FAILED for {plural(unconverged, 'group')}, whose MCMC figures are left empty. "
            f"{rest}"
        )
    if found and found["disagreeing"]:
        return [*sentences, _disagreement(fit, closed_form)]
    if sound.empty:
        return sentences

    reference = "the exact posterior" if closed_form else "the quadrature"
    if fit.is_adjusted:
        reference += " before widening"
    if unconverged:
        reference += " in the other groups"
    health = (
        f"R-hat ≤ {sound['r_hat'].max():.3f}, ESS ≥ {int(sound['ess'].min()):,}, "
        f"{plural(fit.notes['divergences'], 'divergence')}"
    )
    if found:
        verdict = (
            f"MCMC agrees with {reference}: its mean, sd and interval ends are within "
            f"{found['largest_gap_in_mcse']:.1f} Monte Carlo standard errors"
        )
    else:
        verdict = (
            f"Against {reference}, MCMC's mean is off by up to "
            f"{sound['mcmc_gap_in_mcse'].abs().max():.1f} Monte Carlo standard errors, and its sd "
            f"by up to {percent((sound['mcmc_sd'] / sound['posterior_sd'] - 1).abs().max())}"
        )
    return [*sentences, f"{verdict} ({health})."]


def _disagreement(fit: FitRecord, closed_form: bool) -> str:
    found, count = fit.notes["mcmc"], len(fit.table)
    worst = found["worst"]
    scale = abs(worst["mcmc"] - worst["reference"]) / 10
    where = ": "
    if count > 1:
        where = f" in {found['disagreeing']:,} of {count:,} groups: for group {worst['group']}, "
    gap = (
        f"{where}its {_QUANTITY_NAMES[worst['quantity']]} is {to_scale(worst['mcmc'], scale)} "
        f"against {to_scale(worst['reference'], scale)}."
    )
    if closed_form:
        return (
            f"MCMC DISAGREES with the exact posterior{gap} The chains may have missed a mode or a "
            "tail. The exact figures stand."
        )
    return (
        f"MCMC DISAGREES with the quadrature{gap} Either could be wrong, so rely on neither until "
        "more draws or another sampler settles it."
    )
