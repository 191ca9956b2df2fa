"""What a sweep found, in sentences and in a short table."""

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.reporting import sweep_verdicts
from conjugacy.reporting.cell_names import CellNames, prior_title
from conjugacy.reporting.numbers import (
    digits_to_tell_apart,
    labels,
    level,
    number,
    percent_range,
    plural,
    with_error,
)
from conjugacy.reporting.sweep_agreement import about_mcmc, about_simulation
from conjugacy.storage.results import CELL_COLUMNS, settings_of

_MOST_PRIORS = 8
_TABLE_STRENGTH = 0.6  # how far along the grid's strengths, from 0 to 1, a short table looks
_TABLE_N = 0.4


def cell_table(result: xr.DataTree) -> pd.DataFrame:
    """A row a cell: the posterior mean's exact measures, and its risk by each method."""
    summary = result["summary"].to_dataset()
    mean = summary.sel(estimator="posterior_mean")
    columns = {name: summary[name].values for name in CELL_COLUMNS}
    for measure in ("shrinkage", "bias", "mse", "coverage"):
        columns[measure] = mean["exact"].sel(measure=measure).values
    for variable in ("simulated", "simulated_mcse", "mcmc", "mcmc_mcse"):
        columns[variable] = mean[variable].sel(measure="mse").values
    columns["mle_mse"] = summary["exact"].sel(estimator="mle", measure="mse").values
    table = pd.DataFrame(columns)
    return table.assign(ratio=table["mse"] / table["mle_mse"].where(table["mle_mse"] > 0))


def _about_noise(result: xr.DataTree, model: str, prior: str) -> list[str]:
    settings = settings_of(result)
    true_likelihood = settings.get("truth_likelihood") or {}
    true_sd = true_likelihood.get("noise_sd")
    entries = {(entry["family"], entry["prior"]): entry for entry in settings["models"]}
    assumed_sd = entries[model, prior].get("likelihood", {}).get("noise_sd")
    if true_sd is None or assumed_sd in (None, true_sd):
        return []
    sds = labels([true_sd, assumed_sd])
    return [f"The data have noise sd {sds[true_sd]}, but the model assumes {sds[assumed_sd]}."]


def _about_drawn_theta(drawn: pd.DataFrame, truth: str | None) -> list[str]:
    sentences = []
    if drawn["shrinkage"].notna().any():
        sentences.append(f"The prior mean gets {percent_range(drawn['shrinkage'])} of the weight.")
    if drawn["ratio"].notna().any():
        sentences.append(
            f"With θ drawn from {truth or 'the prior'}, the posterior mean's risk is "
            f"{percent_range(drawn['ratio'])} of the MLE's."
        )
    return sentences


def _about_mle(fixed: pd.DataFrame, names: CellNames) -> list[str]:
    compared = fixed.dropna(subset=["mse", "mle_mse"])
    if compared.empty:
        return []
    contest = sweep_verdicts.against_mle(compared["mse"].to_numpy(), compared["mle_mse"].to_numpy())
    count = f"At fixed θ it beats the MLE in {contest.wins.sum():,} of "
    count += plural(len(compared), "cell")
    if contest.ties.any():
        count += f" and ties in {contest.ties.sum():,}"

    hopeless = compared[contest.losses & (compared["mle_mse"] == 0)]
    if len(hopeless):
        worst = hopeless.iloc[hopeless["mse"].argmax()]
        risk = f"{number(worst['mse'])} where the MLE's is 0"
    else:
        ratios = compared["ratio"].mask(contest.ties, 1)
        worst = compared.iloc[ratios.argmax()]
        risk = f"{number(ratios.max(), digits_to_tell_apart([ratios.max(), 1]))} times the MLE's"
    return [
        f"{count}; at worst its risk is {risk}, with bias {number(worst['bias'])} "
        f"({names.where(worst)})."
    ]


def _about_coverage(cells: pd.DataFrame, prob: float, names: CellNames) -> list[str]:
    lowest = cells.iloc[cells["coverage"].argmin()]
    decimals = max(4, digits_to_tell_apart([prob, 1]) + 1)
    coverage = round(lowest["coverage"], decimals)
    covered = number(100 * coverage, digits_to_tell_apart([coverage, prob, 1]))
    return [f"The {level(prob)} interval's lowest coverage is {covered}% ({names.where(lowest)})."]


def _about_priors(result: xr.DataTree, names: CellNames) -> list[str]:
    settings = settings_of(result)
    priors = list(cell_table(result).groupby(["model", "prior"], sort=False))
    about = []
    for (model, prior), cells in priors[:_MOST_PRIORS]:
        fixed = cells[cells["protocol"] == "fixed"]
        sentences = [
            *_about_noise(result, model, prior),
            *_about_drawn_theta(cells[cells["protocol"] == "prior"], settings["truth"]),
            *_about_mle(fixed, names),
            # With θ drawn from the prior itself, the coverage is `prob` by construction.
            *_about_coverage(cells if settings["truth"] else fixed, settings["prob"], names),
        ]
        about.append(f"{prior_title(model, prior)}: {' '.join(sentences)}")
    if rest := priors[_MOST_PRIORS:]:
        about.append(f"{plural(len(rest), 'more prior')} can be found in summary.csv.")
    return about


def findings(result: xr.DataTree) -> list[str]:
    names = CellNames(result)
    return [
        *_about_priors(result, names),
        *about_simulation(result, names),
        *about_mcmc(result, names),
    ]


def _at_one_value(cells: pd.DataFrame, column: str, position: float) -> pd.DataFrame:
    """Each prior's cells at one of its own values, so that no prior is left out."""
    by_prior = cells.groupby(["model", "prior"])[column]
    rank = by_prior.rank(method="dense") - 1
    chosen = (position * (by_prior.transform("nunique") - 1)).round()
    return cells[cells[column].isna() | (rank == chosen)]


def risk_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    """The posterior mean's risk by each method, for the cells of a few sizes and strengths."""
    cells = cell_table(result)
    if len(cells) > most:
        cells = _at_one_value(cells, "strength", _TABLE_STRENGTH)
    if len(cells) > most:
        cells = _at_one_value(cells, "n", _TABLE_N)
    evenly_spaced = np.linspace(0, len(cells) - 1, most).round().astype(int)
    cells = cells.iloc[np.unique(evenly_spaced)]
    names = CellNames(result)
    table = {
        "prior": list(map(prior_title, cells["model"], cells["prior"])),
        "n": names.column(cells, "n"),
        "m": names.column(cells, "strength"),
        "θ": names.column(cells, "theta"),
        "MLE": cells["mle_mse"],
        "exact": cells["mse"],
    }
    for method, name in (("simulated", "simulated"), ("mcmc", "MCMC")):
        if cells[method].notna().any():
            table[name] = list(map(with_error, cells[method], cells[f"{method}_mcse"]))
    return pd.DataFrame(table)
