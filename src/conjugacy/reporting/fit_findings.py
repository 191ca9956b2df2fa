"""What a fit found, in sentences and in a table."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.reporting.numbers import (
    chance,
    number,
    percent,
    percent_range,
    plural,
    to_scale,
    with_error,
)
from conjugacy.storage.results import settings_of, summary_table

_CONFLICT = 0.025


def _interval(row: Any, scale: float) -> str:
    return f"{to_scale(row['lower'], scale)} to {to_scale(row['upper'], scale)}"


def _estimates(table: pd.DataFrame, prob: float) -> list[str]:
    def one(row: pd.Series) -> str:
        sd = row["posterior_sd"]
        return (
            f"{to_scale(row['posterior_mean'], sd)} ({percent(prob)} interval "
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


def _difference(names: list[str], notes: dict[str, Any], prob: float) -> list[str]:
    if not (exact := notes.get("difference")):
        return []
    scale = (exact["upper"] - exact["lower"]) / 4
    sentence = (
        f"The probability that {names[1]} exceeds {names[0]} is "
        f"{chance(exact['prob_positive'])}. The difference, "
        f"{names[1]} − {names[0]}, is {to_scale(exact['mean'], scale)} ({percent(prob)} interval "
        f"{_interval(exact, scale)})."
    )
    if mcmc := notes.get("mcmc_difference"):
        sentence += (
            f" MCMC gives the probability {with_error(mcmc['prob_positive'], mcmc['mcse'])} and "
            f"the interval {_interval(mcmc, scale)}."
        )
    return [sentence]


def _prior(table: pd.DataFrame, prior: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    unit = " of the median standard error" if settings["noise_from_se"] else ""
    worth = f"{plural(prior['worth'], 'observation')}{unit}" if prior["worth"] is not None else None
    if settings["learn_prior"]:
        plugged = prior["empirical_bayes"]
        other = (
            f"Empirical Bayes would fix the prior at {plugged['name']}, and ignore that "
            "uncertainty."
            if plugged["name"]
            else (
                "Empirical Bayes finds no spread, and would give every group "
                f"{number(plugged['mean'], 4)} with no uncertainty."
            )
        )
        sentence = (
            f"The prior is learned from the groups, with the hyperprior {prior['hyperprior']}. "
            "It is centred near "
            f"{number(prior['centre'])} and worth about {worth} (posterior medians). The "
            f"intervals carry its uncertainty. {other}"
        )
    else:
        how = {"strength": "", "elir": " (by ELIR)", "moments": " (by moments)"}.get(
            prior["worth_by"]
        )
        sentence = (
            f"The prior, {prior['name']}, puts 95% between "
            f"{' and '.join(map(number, prior['range']))}"
        )
        sentence += (
            f" and is worth {worth}{how}."
            if worth
            else ", and has no finite worth in observations."
        )
        sentence += " Its exact values come from quadrature." * (prior["reference"] == "quadrature")
    if table["shrinkage"].notna().any():
        sentence += f" The prior mean gets {percent_range(table['shrinkage'])} of the weight."
    return [sentence]


def _sensitivity(table: pd.DataFrame) -> list[str]:
    moved = (table["posterior_mean"] - table["mle"]).abs() / table["posterior_sd"]
    if moved.isna().all():
        return []
    verdict = (
        "hardly matters"
        if moved.max() < 0.2
        else "matters a little"
        if moved.max() < 1
        else "matters"
    )
    most = f"at most {number(moved.max(), 2)} posterior sd (group {table['group'][moved.idxmax()]})"
    return [
        f"The prior {verdict}: it moves the estimate from the MLE by "
        f"{most if len(table) > 1 else number(moved.max(), 2) + ' posterior sd'}."
    ]


def _conflict(table: pd.DataFrame) -> list[str]:
    if (
        "prior_predictive_tail" not in table
        or (tails := table["prior_predictive_tail"].dropna()).empty
    ):
        return []
    least = f"the prior predictive tail probability is {chance(tails.min())}"
    conflict = "The data CONFLICT with the prior" * bool(tails.min() < _CONFLICT / len(tails))
    if len(tails) == 1:
        return [f"{conflict or 'No conflict between prior and data'}: {least}."]
    verdict = conflict or "No group clearly conflicts with the prior"
    return [
        f"{verdict}: for group {table['group'][tails.idxmin()]}, {least}. It is below "
        f"{percent(_CONFLICT)} in "
        f"{(tails < _CONFLICT).sum():,} of {len(tails):,} groups, where chance alone gives up to "
        f"{number(2 * _CONFLICT * len(tails), 2)} on average."
    ]


def _noise(table: pd.DataFrame, notes: dict[str, Any]) -> list[str]:
    if not (noise := notes.get("noise")):
        return []
    # In a very small group, rounding alone can make the values equal.
    each = table["noise_check_p"][table["n"] >= 6].dropna()
    p = np.fmin(noise["p"], each.min() * len(each))
    verdict = "does NOT fit the data" if p < 0.01 else "fits the data"
    sentence = (
        f"The stated noise sd, {number(noise['stated_sd'], 4)}, {verdict}: the sample's is "
        f"{number(noise['sample_sd'], 4)}, "
        f"and the posterior predictive probability of so large a mismatch is {chance(noise['p'])}"
    )
    if p < min(noise["p"], 0.01):
        sentence += f" overall, but {chance(each.min())} in group {table['group'][each.idxmin()]}"
    return [sentence + "." + " The intervals above rest on the stated value." * bool(p < 0.01)]


def _mcmc(table: pd.DataFrame, notes: dict[str, Any]) -> list[str]:
    if "mcmc_mean" not in table:
        return []
    sound = table.dropna(subset="mcmc_mean")
    sentences = []
    if failed := len(table) - len(sound):
        sentences.append(
            f"MCMC FAILED for {plural(failed, 'group')}, whose MCMC figures are left empty. The "
            "exact figures stand."
        )
    if len(sound):
        gap = sound["mcmc_gap_in_mcse"].abs().max()
        agrees = gap < np.sqrt(2 * np.log(len(sound) / 1e-4))  # a bound on the largest Normal error
        sentences.append(
            f"MCMC {'agrees' if agrees else 'DISAGREES'} with the exact posterior: its mean is "
            f"within {gap:.1f} Monte Carlo standard errors "
            f"(R-hat ≤ {sound['r_hat'].max():.3f}, ESS ≥ {int(sound['ess'].min()):,}, "
            f"{plural(notes['divergences'], 'divergence')})."
        )
    return sentences


def findings(result: xr.DataTree) -> list[str]:
    table, settings, notes = (
        summary_table(result),
        settings_of(result),
        json.loads(result.attrs["notes"]),
    )
    return [
        *_estimates(table, settings["prob"]),
        *_difference(table["group"].tolist(), notes, settings["prob"]),
        *_prior(table, notes["prior"], settings),
        *_sensitivity(table),
        *_conflict(table),
        *_noise(table, notes),
        *_mcmc(table, notes),
        " ".join([f"Used {plural(result.attrs['rows'], 'row')}.", *notes["reading"]]),
    ]


def group_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    rows = summary_table(result).head(most)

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
    if "mcmc_mean" in rows:
        table["MCMC mean"] = list(map(with_error, rows["mcmc_mean"], rows["mcmc_mcse"]))
    return pd.DataFrame(table)
