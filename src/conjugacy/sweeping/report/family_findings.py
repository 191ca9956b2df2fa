"""What a sweep of built-in families found, in sentences and in a short table."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.blocks import Block, Bullets, Picture
from conjugacy.pages.checks import failed_checks, other_checks
from conjugacy.pages.numbers import (
    digits_to_tell_apart,
    labels,
    level,
    number,
    percent_range,
    plural,
    with_error,
)
from conjugacy.pages.page import printed
from conjugacy.sweeping.report import rules
from conjugacy.sweeping.report.family_agreement import about_mcmc, about_simulation
from conjugacy.sweeping.report.reader import (
    MIDDLING,
    MOST_NAMED,
    SweepReader,
    evenly,
    prior_title,
)
from conjugacy_models.model import ESTIMATORS
from conjugacy_models.options import listed

_MOST_PRIORS = 8
_MOST_OWN_ESTIMATORS = 3


class _Rival(NamedTuple):
    """An estimator that the posterior mean is set against."""

    name: str
    possessive: str
    heading: str
    risk: pd.Series
    """Exact, by cell."""


def findings(result: xr.DataTree) -> list[str]:
    """What the page says, in its order, for the terminal."""
    sweep = SweepReader(result)
    return list(printed([*opening(sweep, pictures=[]), over_the_grid(sweep)]))


def opening(sweep: SweepReader, pictures: Sequence[Picture]) -> list[Block]:
    """The top of the page: what was studied and the lesson, between the checks."""
    checks = [*about_simulation(sweep), *about_mcmc(sweep)]
    return [
        *failed_checks(checks),
        Bullets([_what_was_studied(sweep), *_lesson(sweep)], answer=True),
        *pictures,
        *other_checks(checks),
    ]


def over_the_grid(sweep: SweepReader) -> Bullets:
    return Bullets(_about_priors(sweep), answer=True, look="plain")


def _cell_table(sweep: SweepReader) -> pd.DataFrame:
    """A row a cell: the posterior mean's exact measures, and its risk by each method."""
    columns = {
        measure: sweep.exact(measure) for measure in ("shrinkage", "bias", "mse", "coverage")
    }
    for method in ("simulated", "mcmc"):
        risk = sweep.by_method(method, "mse")
        columns[method] = risk["value"]
        columns[f"{method}_mcse"] = risk["mcse"]
    return sweep.rows.assign(**columns)


def _own_exact(sweep: SweepReader, measure: str) -> dict[str, pd.Series]:
    """By cell, for the user's first few estimators or intervals that have this measure."""
    own = [name for name in sweep.summary["estimator"].values.tolist() if name not in ESTIMATORS]
    exact = {name: sweep.exact(measure, name) for name in own}
    measured = [name for name in own if exact[name].notna().any()]
    return {name: exact[name] for name in measured[:_MOST_OWN_ESTIMATORS]}


def _rivals(sweep: SweepReader) -> list[_Rival]:
    """The MLE, and then the user's first few estimators."""
    rivals = [_Rival("the MLE", "the MLE's", "MLE", sweep.exact("mse", "mle"))]
    for name, risk in _own_exact(sweep, "mse").items():
        rivals.append(_Rival(f"“{name}”", f"that of “{name}”", f"“{name}”", risk))
    return rivals


def _span(values: Sequence[str]) -> str:
    if len(values) > 2:
        return f"{values[0]} to {values[-1]}"
    return listed(values)


def _what_was_studied(sweep: SweepReader) -> str:
    settings = sweep.settings
    names = sweep.prior_names
    likelihoods = {key: entry.get("likelihood", {}) for key, entry in sweep.priors.items()}
    described = []
    for key, distributions in list(names.items())[:MOST_NAMED]:
        text = f"{prior_title(*key)}, with the prior{'s' if len(distributions) > 1 else ''} "
        text += _span(distributions)
        if noise_sd := likelihoods.get(key, {}).get("noise_sd"):
            text += f" and noise sd {number(noise_sd, 6)}"
        described.append(text)
    if len(names) > MOST_NAMED:
        described.append(plural(len(names) - MOST_NAMED, "more prior"))
    sizes = [sweep.label("n", n) for n in np.unique(sweep.rows["n"])]
    studied = f"Studied at n = {_span(sizes)}: {'; '.join(described)}."
    if settings["truth"]:
        studied += f" Where θ is drawn, it comes from {settings['truth']}."
    true_sd = (settings.get("truth_likelihood") or {}).get("noise_sd")
    if true_sd and any(own.get("noise_sd") != true_sd for own in likelihoods.values()):
        studied += f" The data's true noise sd is {number(true_sd, 6)}."
    return studied


def examples_by_prior(sweep: SweepReader) -> list[pd.DataFrame]:
    """For each prior, its cells at fixed θ for one middling n and strength."""
    cells = _cell_table(sweep)
    cells["mle_mse"] = sweep.exact("mse", "mle")
    cells["ratio"] = cells["mse"] / cells["mle_mse"].where(cells["mle_mse"] > 0)
    cells = cells[cells["protocol"] == "fixed"].dropna(subset=["mse", "mle_mse"])
    if cells.empty:
        return []
    return [rows for _, rows in _typical_cells(cells).groupby(["model", "prior"], sort=False)]


def setting_of(cell: pd.Series, sweep: SweepReader) -> str:
    text = f"n = {sweep.label('n', cell['n'])}"
    if not math.isnan(cell["strength"]):
        strength = sweep.label("strength", cell["strength"])
        text += f" and a prior worth {strength} observation{'' if strength == '1' else 's'}"
    return text


def _lesson(sweep: SweepReader) -> list[str]:
    """Of the first prior, against the MLE. The moral is drawn only where its cells bear it out."""
    examples = examples_by_prior(sweep)
    if not examples:
        return []
    cells = examples[0]
    contest = rules.contest(cells["mse"].to_numpy(), cells["mle_mse"].to_numpy())
    distance = (cells["theta"] - cells["prior_mean"]).abs()
    if contest.wins.all():
        moral = "The prior helps at every θ studied"
    elif contest.losses.all():
        moral = "The prior hurts at every θ studied"
    elif not (contest.wins.any() and contest.losses.any()):
        moral = "The prior does no harm" if contest.wins.any() else "The prior does not help"
    elif distance[contest.wins].max() < distance[contest.losses].min():
        moral = "A prior helps when the truth is near its mean, and hurts when it is far"
    else:
        moral = "The prior helps at some θ and hurts at others"

    def risk_at(cell: pd.Series) -> str:
        where = f"at θ = {sweep.label('theta', cell['theta'])}"
        if math.isnan(cell["ratio"]):
            return f"{number(cell['mse'])} {where}, where the MLE's is 0"
        digits = digits_to_tell_apart([cell["ratio"], 1], 2)
        return f"{number(cell['ratio'], digits)} times the MLE's {where}"

    ranked = cells.sort_values("ratio", kind="stable")
    ends = [risk_at(cell) for _, cell in ranked.iloc[[0, -1][: len(ranked)]].iterrows()]
    first = cells.iloc[0]
    return [
        f"{moral}: for {prior_title(first['model'], first['prior'])} with "
        f"{setting_of(first, sweep)}, the posterior mean's risk (mean squared error) is "
        f"{', and '.join(ends)}. The MLE, or maximum likelihood estimate, uses no prior."
    ]


def _about_priors(sweep: SweepReader) -> list[str]:
    settings = sweep.settings
    priors = list(_cell_table(sweep).groupby(["model", "prior"], sort=False))
    prob = sweep.prob
    rivals = _rivals(sweep)
    own_risks = _own_exact(sweep, "mse")
    own_coverages = _own_exact(sweep, "coverage")
    about = []
    for (model, prior), cells in priors[:_MOST_PRIORS]:
        fixed = cells[cells["protocol"] == "fixed"]
        drawn = cells[cells["protocol"] == "prior"]
        sentences = _about_noise(sweep, model, prior)
        sentences += _about_drawn_theta(drawn, rivals, settings["truth"])
        # "It" serves where the sentence before has named the posterior mean.
        subject = "it" if np.isfinite(drawn["mse"]).any() else "the posterior mean"
        for rival in rivals:
            sentences += _about_rival(fixed, rival, sweep, subject)
        # With θ drawn from the prior itself, the coverage is `prob` by construction.
        judged = cells if settings["truth"] else fixed
        subject = f"The {level(prob)} interval's lowest coverage"
        sentences += _about_coverage(judged, subject, prob, sweep)
        for name, coverage in own_coverages.items():
            subject = f"The lowest coverage of “{name}”"
            sentences += _about_coverage(judged.assign(coverage=coverage), subject, prob, sweep)
        about.append(f"{prior_title(model, prior)}: {' '.join(sentences)}")
    if rest := priors[_MOST_PRIORS:]:
        about.append(f"{plural(len(rest), 'more prior')} can be found in summary.csv.")
    if unnamed := set(sweep.user_estimators) - {*own_risks, *own_coverages}:
        about.append(f"{plural(len(unnamed), 'more estimator')} can be found in summary.csv.")
    return about


def _about_noise(sweep: SweepReader, model: str, prior: str) -> list[str]:
    settings = sweep.settings
    assumed = sweep.priors[model, prior].get("likelihood", {})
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


def _about_rival(fixed: pd.DataFrame, rival: _Rival, sweep: SweepReader, subject: str) -> list[str]:
    compared = fixed.assign(theirs=rival.risk).dropna(subset=["mse", "theirs"])
    if compared.empty:
        return []
    contest = rules.contest(compared["mse"].to_numpy(), compared["theirs"].to_numpy())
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
        f"({sweep.where(worst)})."
    ]


def _about_coverage(
    cells: pd.DataFrame, subject: str, prob: float, sweep: SweepReader
) -> list[str]:
    if cells["coverage"].isna().all():
        return []
    lowest = cells.loc[cells["coverage"].idxmin()]
    decimals = max(4, digits_to_tell_apart([prob, 1]) + 1)
    coverage = round(lowest["coverage"], decimals)
    covered = number(100 * coverage, digits_to_tell_apart([coverage, prob, 1]))
    return [f"{subject} is {covered}% ({sweep.where(lowest)})."]


def _at_one_value(cells: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each prior's cells at a middling one of its own values, so that no prior is left out."""
    by_prior = cells.groupby(["model", "prior"])[column]
    rank = by_prior.rank(method="dense") - 1
    chosen = (MIDDLING[column] * (by_prior.transform("nunique") - 1)).round()
    return cells[cells[column].isna() | (rank == chosen)]


def _typical_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Each prior's cells at one middling strength and one middling n."""
    return _at_one_value(_at_one_value(cells, "strength"), "n")


def risk_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    """The posterior mean's risk by each method, for the cells of a few sizes and strengths."""
    sweep = SweepReader(result)
    cells = _cell_table(sweep)
    if len(cells) > most:
        cells = _at_one_value(cells, "strength")
    if len(cells) > most:
        cells = _at_one_value(cells, "n")
    cells = cells.iloc[evenly(range(len(cells)), most)]
    table = {
        "prior": list(map(prior_title, cells["model"], cells["prior"])),
        "n": sweep.label_column(cells, "n"),
        "m": sweep.label_column(cells, "strength"),
        "θ": sweep.label_column(cells, "theta"),
        **{rival.heading: rival.risk[cells.index] for rival in _rivals(sweep)},
        "exact": cells["mse"],
    }
    for method, name in (("simulated", "simulated"), ("mcmc", "MCMC")):
        if cells[method].notna().any():
            table[name] = list(map(with_error, cells[method], cells[f"{method}_mcse"]))
    return pd.DataFrame(table)
