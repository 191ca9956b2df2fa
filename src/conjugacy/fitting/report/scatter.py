"""Sentences on whether a group's rows scatter as much as the model says."""

import pandas as pd

from conjugacy.fitting.report.record import FitRecord
from conjugacy.fitting.scatter import FEWEST_FOR_TOO_LITTLE_NOISE, LEVEL, MATERIAL
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import chance, number, rough_chance

_NOISE_FITS = "the noise sd fits the data"
_HIDDEN_INFLATION = 1.5  # of a variance, beyond what the dispersion shows


def excess_scatter(fit: FitRecord) -> list[Check]:
    found = fit.notes.get("scatter")
    if not found or not fit.is_adjusted:
        return []
    count = len(fit.table)
    discount = number(fit.table["discount"].max())
    if count == 1:
        problem = "The rows SCATTER more than the model allows:"
        remedy = (
            f"The interval here is widened for this overdispersion, by dividing n by {discount}."
        )
    else:
        problem = "Rows within groups SCATTER more than the model allows:"
        if found["group"]:
            problem += f" in group {found['group']},"
        which = "The"
        if found["widened_groups"] < count:
            which = f"For {found['widened_groups']:,} of {count:,} groups, the"
        remedy = (
            f"{which} intervals and comparisons here are widened for this overdispersion, by "
            f"dividing n by up to {discount}."
        )
    sentence = (
        f"{problem} their variance is {number(found['dispersion'])} times what one shared θ would "
        f"give (the chance of so much is {rough_chance(found['p'])}). {_own_thetas(fit)}{remedy} "
        f"{_independence(count)} In the summary, read adjusted_mean, adjusted_lower and "
        "adjusted_upper."
    )
    return [Check(sentence, passed=False)]


def _own_thetas(fit: FitRecord) -> str:
    if not fit.table["between_sd"].any():
        return ""
    up_to = "up to " if len(fit.table) > 1 else ""
    sd = number(fit.table["between_sd"].max(), 2)
    sentence = f"So each row is given a θ of its own, with an sd of {up_to}{sd} between rows. "
    if fit.mle_name != "MLE":
        sentence += f"Large rows then count for less, in the {fit.mle_name} too. "
    return sentence


def _independence(groups: int) -> str:
    sentence = "Rows count as independent. A run of similar days is not"
    if groups == 1:
        return f"{sentence}."
    return f"{sentence}, and nor are days that two groups share."


def unproven_scatter(fit: FitRecord) -> list[Check]:
    found = fit.notes.get("scatter")
    if fit.is_adjusted or not found:
        return []
    inflation = found["inflation"]
    if inflation < _HIDDEN_INFLATION * max(found["dispersion"], 1):
        return []
    which = "an estimate's error is up to" if len(fit.table) > 1 else "the estimate's error is"
    caution = (
        "A few large rows hold much of the data, so even a slight variation of θ between rows "
        f"would matter. If what these rows show is more than chance, {which} "
        f"{number(inflation**0.5, 2)} times what the interval allows for."
    )
    return [Check(caution, passed=None)]


def scatter_of_counts(fit: FitRecord) -> list[Check]:
    if fit.is_adjusted or fit.likelihood.has_stated_noise:
        return []
    if not (found := fit.notes["scatter"]):
        return []
    reason = "chance can explain"
    if found["p"] < LEVEL and found["dispersion"] <= MATERIAL:
        reason = "would widen an interval by under 5%"
    elif found["dispersion"] <= 1:
        reason = "calls for no wider interval"
    sentence = (
        f"The rows vary by {number(found['dispersion'], 2)} times the variance that the model "
        f"expects, which {reason}."
    )
    return [Check(sentence, True, "the rows show no excess scatter")]


def least_noisy(fit: FitRecord) -> pd.Series:
    """The probability of the one group, if any, whose rows are most suspiciously alike."""
    table = fit.table
    if "noise_check_p" not in table:
        return pd.Series()
    is_judged = table["n"] >= FEWEST_FOR_TOO_LITTLE_NOISE
    if fit.notes["scatter"]:
        is_judged &= table["dispersion"] < 1 / MATERIAL
    return table["noise_check_p"][is_judged].dropna().nsmallest(1)


def noise(fit: FitRecord) -> list[Check]:
    if not (found := fit.notes.get("noise")):
        return []
    table = fit.table
    level = LEVEL if len(table) > 1 else 2 * LEVEL  # for both sides together
    ratio = (found["sample_sd"] / found["stated_sd"]) ** 2
    is_material = not 1 / MATERIAL <= ratio <= MATERIAL
    each = least_noisy(fit)
    if fit.notes["scatter"]:
        # Too much scatter has had its verdict, so only too little is judged here.
        is_material = ratio < 1 / MATERIAL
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
        return [Check(f"{sentence}, which is within 5% of it.", True, _NOISE_FITS)]
    sentence += f", and the chance of so large a mismatch is {chance(found['p'])}"
    if in_a_group and not overall:
        sentence += f" overall, but {chance(each.min())} in group {table['group'][each.idxmin()]}"
    elif len(table) > 1 and (scatter := fit.notes.get("scatter")) and scatter["group"]:
        sentence += f" overall, and group {scatter['group']} scatters most"
    if misfits and not fit.is_adjusted:
        sentence += ". The intervals above rest on the stated value"
    return [Check(f"{sentence}.", not misfits, _NOISE_FITS)]
