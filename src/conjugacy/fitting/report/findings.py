"""What a fit found, in sentences and in a table."""

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.fitting.notes import OwnPriorNotes
from conjugacy.fitting.report import scatter, unknown_sd
from conjugacy.fitting.report.comparisons import compared_groups, comparisons
from conjugacy.fitting.report.conflict import MOST_PRIORS_NAMED, conflict, priors_named
from conjugacy.fitting.report.influence import most_moved, prior_decides, prior_matters
from conjugacy.fitting.report.mcmc import mcmc_agreement
from conjugacy.fitting.report.normality import normality
from conjugacy.fitting.report.record import MOST_NAMED, FitRecord, has_closed_form
from conjugacy.pages.blocks import Block, Bullets
from conjugacy.pages.checks import Check, failed_checks, other_checks
from conjugacy.pages.numbers import level, number, percent_range, plural, span, to_scale, with_error
from conjugacy.pages.page import printed

_LOPSIDED = 20
_PLAINLY_SHOWN = 1e12
_WORTH_METHODS: dict[str | None, str] = {
    "strength": "",
    "elir": " (by ELIR)",
    "moments": " (by moments)",
}


def findings(result: xr.DataTree) -> list[str]:
    return list(printed(opening(FitRecord(result))))


def opening(fit: FitRecord) -> list[Block]:
    checks = [
        *normality(fit),
        *prior_decides(fit),
        *scatter.excess_scatter(fit),
        *conflict(fit),
        *scatter.unproven_scatter(fit),
        *scatter.scatter_of_counts(fit),
        *scatter.noise(fit),
        *mcmc_agreement(fit),
        *(Check(**remark) for remark in fit.notes.get("remarks", [])),
    ]
    answers = [
        *_population(fit),
        *_estimates(fit),
        *unknown_sd.noise_estimates(fit),
        *unknown_sd.missing_moments(fit),
        *comparisons(fit),
        *_priors(fit),
        *prior_matters(fit),
    ]
    used = " ".join([f"Used {plural(fit.result.attrs['rows'], 'row')}.", *fit.notes["reading"]])
    return [
        *failed_checks(checks),
        Bullets(answers, answer=True),
        *other_checks(checks),
        Bullets([used], answer=True, look="plain"),
    ]


def _population(fit: FitRecord) -> list[str]:
    if fit.population is None:
        return []
    mean, sd, new_group = (
        median_and_interval(fit.population, quantity, fit.prob)
        for quantity in ("mean", "sd", "new_group")
    )
    if fit.is_meta_analysis:
        return [
            f"The pooled effect is {mean}. The heterogeneity, τ, which is the sd of the studies' "
            f"true effects, is {sd}. Both are posterior medians.",
            f"A new study's true effect has the median {new_group}, which is the prediction "
            "interval.",
        ]
    return [
        f"In the population that the groups come from, θ has the mean {mean} and the sd {sd}. "
        "These posterior medians are what a meta-analysis calls the pooled effect and the "
        f"heterogeneity. A new group's θ is estimated at {new_group}."
    ]


def median_and_interval(table: pd.DataFrame, quantity: str, prob: float) -> str:
    median, lower, upper = (table[column][quantity] for column in ("median", "lower", "upper"))
    scale = min(median - lower, upper - median) / 2
    if upper - lower > _LOPSIDED * scale or upper > _PLAINLY_SHOWN:  # no one rounding suits all
        return f"{number(median)} ({level(prob)} interval {number(lower)} to {number(upper)})"
    return f"{to_scale(median, scale)} ({level(prob)} interval {span(lower, upper, scale)})"


def _estimate(fit: FitRecord, group: int) -> str:
    row = fit.table.iloc[group]
    sd = row["scale"]
    mle = f"{fit.mle_name} {to_scale(row['mle'], sd)}" if row["n"] > 0 else "no data"
    return (
        f"{to_scale(row['posterior_mean'], sd)} ({level(fit.prob)} interval "
        f"{span(row['lower'], row['upper'], sd)}; {mle})"
    )


def _estimates(fit: FitRecord) -> list[str]:
    table = fit.table
    if len(table) == 1:
        return [f"The posterior mean of θ is {_estimate(fit, 0)}."]
    if len(table) == 2:
        return [f"The posterior mean for {fit.name(i)} is {_estimate(fit, i)}." for i in (0, 1)]
    lowest = table["posterior_mean"].argmin()
    highest = table["posterior_mean"].argmax()
    if lowest == highest:
        return [
            f"All {len(table):,} groups have the same posterior mean. For {fit.name(0)} it is "
            f"{_estimate(fit, 0)}."
        ]
    return [
        f"Across {len(table):,} groups, the posterior mean runs from {_estimate(fit, lowest)} for "
        f"group {table['group'][lowest]} to {_estimate(fit, highest)} for group "
        f"{table['group'][highest]}."
    ]


def _observations(fit: FitRecord, count: float) -> str:
    unit = " of the median standard error" if fit.settings["noise_from_se"] else ""
    return plural(count, "observation") + unit


def _between(lower: float, upper: float) -> str:
    scale = (upper - lower) / 4
    if scale < 0.01 * max(abs(lower), abs(upper)):  # three digits would not tell them apart
        return f"between {to_scale(lower, scale)} and {to_scale(upper, scale)}"
    return f"between {number(lower)} and {number(upper)}"


def _priors(fit: FitRecord) -> list[str]:
    if fit.settings["learn_prior"]:
        return [_learned_prior(fit)]
    if fit.is_improper:
        return [_improper_prior(fit)]
    if len(fit.priors) > MOST_PRIORS_NAMED:
        return [f"The groups have {len(fit.priors):,} different priors."]
    return [_given_prior(fit, own) for own in fit.priors]


def _improper_prior(fit: FitRecord) -> str:
    sentence = f"The prior is flat: {fit.notes['prior']['name']}."
    if fit.likelihood.has_unknown_noise:
        sentence += " It gives the classical intervals: Student's t for θ, and χ² for σ."
    return f"{sentence} It is improper and predicts nothing, so it gets no check for conflict."


def _given_prior(fit: FitRecord, own: OwnPriorNotes) -> str:
    prior = own["prior"]
    whose = f" for {fit.names(own['groups'])}" if len(fit.priors) > 1 else ""
    of_theta = " of θ" if "noise_range" in prior else ""
    sentence = f"The prior{whose}, {prior['name']}, puts 95%{of_theta} {_between(*prior['range'])}"
    if worth := prior["worth"]:
        method = _WORTH_METHODS[prior["worth_by"]]
        sentence += f" and is worth {_observations(fit, worth)}{method}"
    sentence += "."
    if "noise_range" in prior:
        sentence += (
            f" It puts 95% of σ {_between(*prior['noise_range'])}, which is worth "
            f"{plural(prior['noise_worth'], 'observation')}."
        )
    if not has_closed_form(prior):
        sentence += " Its posterior comes from quadrature."
    shrinkage = fit.table["shrinkage"].iloc[own["groups"]]
    if shrinkage.notna().any():
        sentence += f" The prior mean gets {percent_range(shrinkage)} of the weight."
    return sentence


def _learned_prior(fit: FitRecord) -> str:
    prior = fit.notes["prior"]
    sentence = f"The prior is learned from the groups, with the hyperprior {prior['hyperprior']}. "
    if (centre_range := prior["centre_range"]) and (worth_range := prior["worth_range"]):
        least, most = (float(f"{end:.2g}") for end in worth_range)
        sentence += (
            f"It stays uncertain: its mean is {_between(*centre_range)}, and its strength "
            f"between {number(least)} and {_observations(fit, most)} (95% intervals). "
        )
    sentence += (
        "The estimates and intervals average over the priors that fit the groups, and their mean "
        f"gets {percent_range(fit.table['shrinkage'])} of the weight on average. "
    )
    plugged = prior["empirical_bayes"]
    if plugged["name"]:
        return sentence + (
            f"Empirical Bayes would fix the prior at {plugged['name']}, and ignore that "
            "uncertainty."
        )
    return sentence + (
        "Empirical Bayes finds no spread, and would give every group "
        f"{number(plugged['mean'], 4)} with no uncertainty."
    )


def named_groups(fit: FitRecord) -> list[int]:
    """The groups that a finding may name, by their numbers, with the most telling first."""
    table = fit.table
    notes = fit.notes
    groups = [*compared_groups(fit), most_moved(fit)]
    for column in table.columns.intersection(["posterior_mean", "noise_sd"]):
        groups += [int(table[column].argmin()), int(table[column].argmax())]
    if decided := notes.get("decided_by_prior"):
        groups += [decided["group"], decided.get("rival", decided["group"])]
    if flat_best := notes.get("flat_best"):
        groups.append(flat_best["group"])
    if shape_check := notes.get("normality"):
        shape = shape_check.get("shape")
        values = (shape_check.get("outlier"), shape.get("farthest") if shape else None)
        groups += [value["group"] for value in values if value]
        groups += shape_check["groups"][:MOST_NAMED]
    groups += unknown_sd.without_sd(fit)[:MOST_NAMED]
    groups += scatter.least_noisy(fit).index.tolist()

    checks = [notes.get("scatter"), notes["mcmc"]["worst"] if "mcmc" in notes else None]
    names = [check["group"] for check in checks if check]
    for own in priors_named(fit):
        if len(fit.priors) > 1:
            groups += own["groups"][:MOST_NAMED]
        if found := own["conflict"]:
            names += [check["group"] for check in (found["worst"], found.get("weights")) if check]
    groups += np.flatnonzero(table["group"].isin(names)).tolist()
    return list(dict.fromkeys(groups))


def group_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    fit = FitRecord(result)
    rows = fit.table.head(most)

    def rounded(column: str) -> list[str]:
        return list(map(to_scale, rows[column], rows["scale"] / 10))

    table = {
        "group": rows["group"],
        "mean": rounded("posterior_mean"),
        "lower": rounded("lower"),
        "upper": rounded("upper"),
        "sd": rounded("posterior_sd"),
        "n": rows["n"],
        fit.mle_name: rounded("mle"),
        "MAP": rounded("map"),
        "shrinkage": rows["shrinkage"],
    }
    if fit.is_improper:  # the MAP is then the MLE
        del table["MAP"], table["shrinkage"]
    if "noise_sd" in rows:
        table.pop("MAP", None)  # it is the mean
        table["σ"] = [unknown_sd.rounded_noise(row, "noise_sd") for _, row in rows.iterrows()]
    if "empirical_bayes" in rows:
        table["empirical Bayes"] = rounded("empirical_bayes")
    if fit.is_adjusted:
        table["dispersion"] = rows["dispersion"]
    elif "mcmc_mean" in rows:
        means = rows["mcmc_mean"].where(np.isfinite(rows["mcmc_mcse"]))
        table["MCMC mean"] = list(map(with_error, means, rows["mcmc_mcse"]))
    return pd.DataFrame(table)
