"""What a fit found, in sentences and in a table."""

from typing import Any

import pandas as pd
import xarray as xr

from conjugacy.reporting.fit import verdicts
from conjugacy.reporting.fit.influence import prior_matters
from conjugacy.reporting.fit.record import FitRecord
from conjugacy.reporting.numbers import (
    chance,
    level,
    number,
    percent_range,
    plural,
    to_scale,
    with_error,
)

_WORTH_METHODS = {"strength": "", "elir": " (by ELIR)", "moments": " (by moments)"}


def _interval(row: Any, scale: float) -> str:
    return f"{to_scale(row['lower'], scale)} to {to_scale(row['upper'], scale)}"


def _estimates(table: pd.DataFrame, prob: float) -> list[str]:
    def one(row: pd.Series) -> str:
        sd = row["posterior_sd"]
        return (
            f"{to_scale(row['posterior_mean'], sd)} ({level(prob)} interval "
            f"{_interval(row, sd)}; MLE {to_scale(row['mle'], sd)})"
        )

    if len(table) == 1:
        return [f"The posterior mean of θ is {one(table.iloc[0])}."]
    if len(table) == 2:
        return [
            f"The posterior mean for {row['group']} is {one(row)}." for _, row in table.iterrows()
        ]
    low, high = (
        table.loc[index]
        for index in (table["posterior_mean"].idxmin(), table["posterior_mean"].idxmax())
    )
    return [
        f"Across {len(table):,} groups, the posterior mean runs from {one(low)} for group "
        f"{low['group']} to {one(high)} for group {high['group']}."
    ]


def _difference(fit: FitRecord) -> list[str]:
    names, notes, prob = fit.table["group"], fit.notes, fit.prob
    if not (exact := notes.get("difference")):
        return []
    scale = (exact["upper"] - exact["lower"]) / 4
    sentence = (
        f"The probability that {names[1]} exceeds {names[0]} is "
        f"{chance(exact['prob_positive'])}. The difference, "
        f"{names[1]} − {names[0]}, is {to_scale(exact['mean'], scale)} ({level(prob)} interval "
        f"{_interval(exact, scale)})."
    )
    # MCMC checks the model as it stands, so it has nothing to say of a widened comparison.
    if not fit.is_adjusted and (mcmc := notes.get("mcmc_difference")):
        sentence += (
            f" MCMC gives the probability {with_error(mcmc['prob_positive'], mcmc['mcse'])} and "
            f"the interval {_interval(mcmc, scale)}."
        )
    return [sentence]


def _observations(fit: FitRecord, count: float) -> str:
    unit = " of the median standard error" if fit.settings["noise_from_se"] else ""
    return plural(count, "observation") + unit


def _between(lower: float, upper: float) -> str:
    scale = (upper - lower) / 4
    if scale < 0.01 * max(abs(lower), abs(upper)):  # three digits would not tell them apart
        return f"between {to_scale(lower, scale)} and {to_scale(upper, scale)}"
    return f"between {number(lower)} and {number(upper)}"


def _given_prior(fit: FitRecord) -> str:
    prior = fit.notes["prior"]
    sentence = f"The prior, {prior['name']}, puts 95% {_between(*prior['range'])}"
    if fit.worth:
        method = _WORTH_METHODS[prior["worth_by"]]
        sentence += f" and is worth {_observations(fit, fit.worth)}{method}"
    sentence += "."
    if prior["reference"] == "quadrature":
        sentence += " Its posterior comes from quadrature."
    if fit.table["shrinkage"].notna().any():
        sentence += f" The prior mean gets {percent_range(fit.table['shrinkage'])} of the weight."
    return sentence


def _learned_prior(fit: FitRecord) -> str:
    prior = fit.notes["prior"]
    sentence = f"The prior is learned from the groups, with the hyperprior {prior['hyperprior']}. "
    if "worth_range" in prior:
        least, most = (float(f"{end:.2g}") for end in prior["worth_range"])
        sentence += (
            f"It stays uncertain: its mean is {_between(*prior['centre_range'])}, and its strength "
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


def findings(result: xr.DataTree) -> list[str]:
    fit = FitRecord(result)
    return [
        *verdicts.excess_scatter(fit),
        *_estimates(fit.table, fit.prob),
        *_difference(fit),
        _learned_prior(fit) if fit.settings["learn_prior"] else _given_prior(fit),
        *prior_matters(fit),
        *verdicts.conflict(fit),
        *verdicts.scatter_of_counts(fit),
        *verdicts.noise(fit),
        *verdicts.mcmc(fit),
        " ".join([f"Used {plural(result.attrs['rows'], 'row')}.", *fit.notes["reading"]]),
    ]


def group_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    fit = FitRecord(result)
    rows = fit.table.head(most)

    def rounded(column: str) -> list[str]:
        return list(map(to_scale, rows[column], rows["posterior_sd"] / 10))

    table = {
        "group": rows["group"],
        "n": rows["n"],
        "MLE": rounded("mle"),
        "MAP": rounded("map"),
        "mean": rounded("posterior_mean"),
    }
    table |= {
        "sd": rounded("posterior_sd"),
        "lower": rounded("lower"),
        "upper": rounded("upper"),
        "shrinkage": rows["shrinkage"],
    }
    if "empirical_bayes" in rows:
        table["empirical Bayes"] = rounded("empirical_bayes")
    if fit.is_adjusted:
        table["dispersion"] = rows["dispersion"]
    elif "mcmc_mean" in rows:
        table["MCMC mean"] = list(map(with_error, rows["mcmc_mean"], rows["mcmc_mcse"]))
    return pd.DataFrame(table)
