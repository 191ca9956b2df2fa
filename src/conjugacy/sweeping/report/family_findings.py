"""What a sweep found, in sentences and in a short table."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import (
    digits_to_tell_apart,
    labels,
    level,
    number,
    percent_range,
    plural,
    with_error,
)
from conjugacy.storage.results import CELL_COLUMNS, settings_of
from conjugacy.sweeping.report import family_rules
from conjugacy.sweeping.report.cell_names import CellNames, prior_title
from conjugacy_models.model import ESTIMATORS

_MOST_PRIORS = 8
_MOST_OWN_ESTIMATORS = 3
_TABLE_STRENGTH = 0.6  # how far along the grid's strengths, from 0 to 1, a short table looks
_TABLE_N = 0.4


def cell_table(result: xr.DataTree) -> pd.DataFrame:
    """A row a cell: the posterior mean's exact measures, and its risk by each method."""
    summary = result["summary"].to_dataset()
    mean = summary.sel(estimator="posterior_mean")
    columns = {name: summary[name].values for name in CELL_COLUMNS}
    exact = family_rules.without_rounding(mean["exact"])
    for measure in ("shrinkage", "bias", "mse", "coverage"):
        columns[measure] = exact.sel(measure=measure).values
    for variable in ("simulated", "simulated_mcse", "mcmc", "mcmc_mcse"):
        columns[variable] = mean[variable].sel(measure="mse").values
    return pd.DataFrame(columns)


class _Rival(NamedTuple):
    """An estimator that the posterior mean is set against."""

    name: str
    possessive: str
    heading: str
    risk: pd.Series
    """Exact, by cell."""


def _own_exact(result: xr.DataTree, measure: str) -> dict[str, pd.Series]:
    """By cell, for the user's first few estimators or intervals that have this measure."""
    exact = result["summary"].to_dataset()["exact"].sel(measure=measure)
    table = pd.DataFrame(exact.values, columns=exact["estimator"].values)
    own = table.drop(columns=list(ESTIMATORS)).dropna(axis="columns", how="all")
    return {name: own[name] for name in own.columns[:_MOST_OWN_ESTIMATORS]}


def _rivals(result: xr.DataTree) -> list[_Rival]:
    """The MLE, and then the user's first few estimators."""
    mle = result["summary"].to_dataset()["exact"].sel(estimator="mle", measure="mse")
    rivals = [_Rival("the MLE", "the MLE's", "MLE", mle.to_series())]
    for name, risk in _own_exact(result, "mse").items():
        rivals.append(_Rival(f"“{name}”", f"that of “{name}”", f"“{name}”", risk))
    return rivals


def _about_noise(result: xr.DataTree, model: str, prior: str) -> list[str]:
    settings = settings_of(result)
    entries = {(entry["family"], entry["prior"]): entry for entry in settings["models"]}
    assumed = entries[model, prior].get("likelihood", {})
    true = settings.get("truth_likelihood") or assumed
    if "noise_strength" in true:
        return _about_unknown_noise(settings["noise_sd"], true["noise_strength"])
    if assumed.get("noise_sd") in (None, true.get("noise_sd")):
        return []
    sds = labels([true["noise_sd"], assumed["noise_sd"]])
    return [
        f"The data have noise sd {sds[true['noise_sd']]}, but the model assumes "
        f"{sds[assumed['noise_sd']]}."
    ]


def _about_unknown_noise(noise_sd: float, noise_strength: float) -> list[str]:
    """σ has a finite k-th moment under its prior only if the noise strength exceeds k."""
    sentences = [
        f"At fixed θ the data have noise sd σ = {labels([noise_sd])[noise_sd]}, which the model "
        "does not know. Where θ is drawn, so is σ."
    ]
    if noise_strength <= 2:
        sentences.append(
            "The prior of σ is so weak that the risks there are infinite, and are not simulated."
        )
    elif noise_strength <= 4:
        sentences.append(
            "The prior of σ is so weak that a simulated risk there would have no finite "
            "Monte Carlo error, so only exact ones are given."
        )
    return sentences


def _about_drawn_theta(drawn: pd.DataFrame, rivals: list[_Rival], truth: str | None) -> list[str]:
    sentences = []
    if drawn["shrinkage"].notna().any():
        sentences.append(f"The prior mean gets {percent_range(drawn['shrinkage'])} of the weight.")
    shares = []
    for rival in rivals:
        ratios = drawn["mse"] / rival.risk[drawn.index].where(lambda risk: risk > 0)
        if ratios.notna().any():
            shares.append(f"{percent_range(ratios)} of {rival.possessive}")
    if shares:
        sentences.append(
            f"With θ drawn from {truth or 'the prior'}, the posterior mean's risk is "
            f"{', and '.join(shares)}."
        )
    return sentences


def _about_rival(fixed: pd.DataFrame, rival: _Rival, names: CellNames, subject: str) -> list[str]:
    compared = fixed.assign(theirs=rival.risk).dropna(subset=["mse", "theirs"])
    if compared.empty:
        return []
    contest = family_rules.contest(compared["mse"].to_numpy(), compared["theirs"].to_numpy())
    count = f"At fixed θ {subject} beats {rival.name} in {contest.wins.sum():,} of "
    count += plural(len(compared), "cell")
    if contest.ties.any():
        count += f" and ties in {contest.ties.sum():,}"

    hopeless = compared[contest.losses & (compared["theirs"] == 0)]
    if len(hopeless):
        worst = hopeless.iloc[hopeless["mse"].argmax()]
        risk = f"{number(worst['mse'])} where {rival.possessive} is 0"
    else:
        ratios = (compared["mse"] / compared["theirs"]).mask(contest.ties, 1)
        worst = compared.iloc[ratios.argmax()]
        times = number(ratios.max(), digits_to_tell_apart([ratios.max(), 1]))
        risk = f"{times} times {rival.possessive}"
    return [
        f"{count}; at worst its risk is {risk}, with bias {number(worst['bias'])} "
        f"({names.where(worst)})."
    ]


def _about_coverage(cells: pd.DataFrame, subject: str, prob: float, names: CellNames) -> list[str]:
    if cells["coverage"].isna().all():
        return []
    lowest = cells.loc[cells["coverage"].idxmin()]
    decimals = max(4, digits_to_tell_apart([prob, 1]) + 1)
    coverage = round(lowest["coverage"], decimals)
    covered = number(100 * coverage, digits_to_tell_apart([coverage, prob, 1]))
    return [f"{subject} is {covered}% ({names.where(lowest)})."]


def about_priors(result: xr.DataTree, names: CellNames) -> list[str]:
    settings = settings_of(result)
    priors = list(cell_table(result).groupby(["model", "prior"], sort=False))
    prob = settings["prob"]
    rivals = _rivals(result)
    own_risks = _own_exact(result, "mse")
    own_coverages = _own_exact(result, "coverage")
    about = []
    for (model, prior), cells in priors[:_MOST_PRIORS]:
        fixed = cells[cells["protocol"] == "fixed"]
        drawn = cells[cells["protocol"] == "prior"]
        sentences = _about_noise(result, model, prior)
        sentences += _about_drawn_theta(drawn, rivals, settings["truth"])
        # "It" serves where the sentence before has named the posterior mean.
        subject = "it" if np.isfinite(drawn["mse"]).any() else "the posterior mean"
        for rival in rivals:
            sentences += _about_rival(fixed, rival, names, subject)
        # With θ drawn from the prior itself, the coverage is `prob` by construction.
        judged = cells if settings["truth"] else fixed
        subject = f"The {level(prob)} interval's lowest coverage"
        sentences += _about_coverage(judged, subject, prob, names)
        for name, coverage in own_coverages.items():
            subject = f"The lowest coverage of “{name}”"
            sentences += _about_coverage(judged.assign(coverage=coverage), subject, prob, names)
        about.append(f"{prior_title(model, prior)}: {' '.join(sentences)}")
    if rest := priors[_MOST_PRIORS:]:
        about.append(f"{plural(len(rest), 'more prior')} can be found in summary.csv.")
    if unnamed := set(settings.get("estimators") or []) - {*own_risks, *own_coverages}:
        about.append(f"{plural(len(unnamed), 'more estimator')} can be found in summary.csv.")
    return about


def _at_one_value(cells: pd.DataFrame, column: str, position: float) -> pd.DataFrame:
    """Each prior's cells at one of its own values, so that no prior is left out."""
    by_prior = cells.groupby(["model", "prior"])[column]
    rank = by_prior.rank(method="dense") - 1
    chosen = (position * (by_prior.transform("nunique") - 1)).round()
    return cells[cells[column].isna() | (rank == chosen)]


def typical_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Each prior's cells at one middling strength and one middling n."""
    return _at_one_value(_at_one_value(cells, "strength", _TABLE_STRENGTH), "n", _TABLE_N)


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
        **{rival.heading: rival.risk[cells.index] for rival in _rivals(result)},
        "exact": cells["mse"],
    }
    for method, name in (("simulated", "simulated"), ("mcmc", "MCMC")):
        if cells[method].notna().any():
            table[name] = list(map(with_error, cells[method], cells[f"{method}_mcse"]))
    return pd.DataFrame(table)
