"""The page for a sweep."""

import pandas as pd
import xarray as xr

from conjugacy.pages import terms
from conjugacy.pages.blocks import Block, Heading, Picture, Table, Text
from conjugacy.pages.chains import chains_section
from conjugacy.pages.numbers import level, some_of
from conjugacy.pages.page import Page
from conjugacy.pages.provenance import provenance
from conjugacy.priors import family_named
from conjugacy.storage.results import settings_of, summary_table
from conjugacy.sweeping.report import plot_measures as figures
from conjugacy.sweeping.report.cell_names import AXES, CellNames, prior_title
from conjugacy.sweeping.report.explorer import explorer
from conjugacy.sweeping.report.family_findings import risk_table
from conjugacy.sweeping.report.family_opening import opening, over_the_grid
from conjugacy.sweeping.report.kept_fits import kept_draws, plot_posteriors

_MOST_PRIORS = 3
_MOST_COMPARED = 8
_RISK_ROWS = 16
_HARDEST_CELLS = 8

_ABOUT_QUADRATURE = (
    "A custom prior has no closed form. Its exact values come from quadrature of its PyMC density."
)
_ABOUT_RISK_TABLE = (
    "The risk (mean squared error) of the posterior mean by each method, ± 1 MCSE, beside the "
    "MLE's. The strength m is the number of observations that the prior is worth."
)
_ABOUT_OWN_RISKS = " A column in quotation marks has the exact risk of an estimator of yours."
_ABOUT_EXPLORER = (
    "Exact values for the built-in estimators. The plots against θ hold n at its slider's value, "
    "and those against n hold θ at its own."
)
_ABOUT_JUMPS = (
    " Counts are whole numbers, so each gives its own interval, and coverage jumps wherever an end "
    "of one passes θ."
)
_ABOUT_MCMC_ENDS = (
    " MCMC finds those ends with a small error. Where one lies close to θ, that error decides "
    "whether its count covers, so MCMC can miss the line by more than its bars even if the "
    "sampler is right."
)
_TERMS = ("θ", "n", "m", "MLE", "MAP", "MCMC", "MCSE")

_HEADINGS = {"mse": "Risk"}
_MEANINGS = {
    "bias": "Bias: the mean of estimate − θ",
    "variance": "Variance of the error about its own mean",
    "mse": "Risk: the mean squared error, bias² + variance",
    "coverage": "Coverage: how often the {prob} equal-tailed interval holds θ",
}
_OF_SEVERAL_INTERVALS = {
    "coverage": "Coverage: how often the {prob} equal-tailed interval and each of yours hold θ",
    "width": "Width: the mean length of each interval",
}
_DIAGNOSTIC_HEADINGS = {
    "failed_fits": "failed",
    "rerun_fits": "run longer",
    "divergences": "divergences",
    "max_rhat": "worst R-hat",
    "min_ess": "least ESS",
    "max_mean_gap_in_sd": "worst mean, in sd",
    "max_sd_gap_in_sd": "worst sd, in sd",
}


def make_page(result: xr.DataTree) -> Page:
    settings = settings_of(result)
    blocks: list[Block] = [
        *opening(result),
        *terms.glossary({term: terms.MEANINGS[term] for term in _TERMS}),
        Heading("Over the whole grid"),
        over_the_grid(result),
    ]
    if any(model["reference"] == "quadrature" for model in settings["models"]):
        blocks.append(Text(_ABOUT_QUADRATURE))
    about_risks = _ABOUT_RISK_TABLE
    if settings.get("estimators"):
        about_risks += _ABOUT_OWN_RISKS
    risks = _risk_table(result)
    about_risks += some_of(len(risks.rows), result["summary"].sizes["cell"], "cells", "summary.csv")
    blocks += [Text(about_risks), risks]
    for model, rows in summary_table(result).groupby("model", sort=False):
        blocks += _family_section(result, model, rows, level(settings["prob"]))
    if "curves" in result:
        blocks += [Heading("Explore"), Text(_ABOUT_EXPLORER), explorer(result)]
    if "posterior" in result:
        blocks += _mcmc_section(result, settings["prob"])
    return Page("Shrinkage, bias and risk", [*blocks, *provenance(result)])


def _risk_table(result: xr.DataTree) -> Table:
    """One column names the cell, so that a phone has room for the figures."""
    table = risk_table(result, _RISK_ROWS)
    cells = []
    for prior, n, strength, theta in table[["prior", "n", "m", "θ"]].itertuples(index=False):
        settings = [
            f"n = {n}",
            f"m = {strength}",
            "θ drawn" if theta == "drawn" else f"θ = {theta}",
        ]
        unbroken = [text.replace(" ", "\N{NO-BREAK SPACE}") for text in settings if "–" not in text]
        cells.append(f"{prior}: {', '.join(unbroken)}")
    figures = table.drop(columns=["prior", "n", "m", "θ"])
    figures.insert(0, "cell", cells)
    return Table.of(figures, digits=3)


def _family_section(result: xr.DataTree, model: str, rows: pd.DataFrame, prob: str) -> list[Block]:
    blocks: list[Block] = []
    priors = rows["prior"].unique()
    if len(priors) > 1:
        alt = (
            "The posterior mean's bias, risk and coverage against the true θ, a line for "
            "each prior at its greatest strength, and at the least and greatest n."
        )
        compared = figures.plot_priors(result, model=model, priors=priors[:_MOST_COMPARED])
        blocks += [Heading(f"{model}: the priors compared"), Picture.of(compared, alt)]
    if len(priors) > _MOST_PRIORS:
        blocks.append(Text(_what_is_drawn(len(priors))))
    for prior in priors[:_MOST_PRIORS]:
        blocks += _prior_section(result, model, prior, rows[rows["prior"] == prior], prob)
    return blocks


def _what_is_drawn(priors: int) -> str:
    compared = "all" if priors <= _MOST_COMPARED else f"the first {_MOST_COMPARED}"
    return (
        f"Of the {priors:,} priors, {compared} are compared above, and the first {_MOST_PRIORS} "
        "have figures of their own below. summary.csv has them all."
    )


def _prior_section(
    result: xr.DataTree, model: str, prior: str, rows: pd.DataFrame, prob: str
) -> list[Block]:
    blocks: list[Block] = [Heading(prior_title(model, prior))]
    some_coincide = len(figures.distinct_estimators(rows)) < rows["estimator"].nunique()
    about = "Lines join exact values, and points are estimates."
    if some_coincide:
        about += " An estimator that is not drawn equals the posterior mean."
    blocks.append(Text(about + _what_is_left_out(rows)))
    if rows["strength"].notna().any():
        alt = "Shrinkage λ = m / (m + n): the posterior mean's weight on the prior mean."
        if rows[["n", "strength"]].nunique().max() > figures.MOST_SHRINKAGE_LINES:
            alt += (
                f" A panel has at most {figures.MOST_SHRINKAGE_LINES} lines, from across the grid."
            )
        figure = figures.plot_shrinkage(result, model=model, prior=prior)
        blocks += [Heading("Shrinkage", 3), Picture.of(figure, alt)]
    has_own_intervals = rows.loc[rows["measure"] == "coverage", "estimator"].nunique() > 1
    meanings = _MEANINGS | _OF_SEVERAL_INTERVALS if has_own_intervals else _MEANINGS
    for measure, meaning in meanings.items():
        figure = figures.plot_measure(result, measure, model=model, prior=prior)
        alt = f"{meaning.format(prob=prob)}. Each panel's title says what it holds fixed."
        if measure == "coverage" and family_named(model).likelihood_type.step:
            alt += _ABOUT_JUMPS
            if (rows["method"] == "mcmc").any():
                alt += _ABOUT_MCMC_ENDS
        heading = _HEADINGS.get(measure, measure.capitalize())
        blocks += [Heading(heading, 3), Picture.of(figure, alt)]
    return blocks


def _what_is_left_out(rows: pd.DataFrame) -> str:
    """Of one prior's cells, by the panels of each measure."""
    sizes, strengths, thetas = rows[["n", "strength", "theta"]].nunique()
    limits = []
    if sizes > 1 and strengths > 1:
        limits.append(f"{sizes + strengths - 1:,} of the {sizes * strengths:,} pairs of n and m")
    if max(sizes, strengths) > 1 and thetas > figures.MOST_THETAS:
        limits.append(f"{figures.MOST_THETAS} of the {thetas:,} fixed values of θ")
    if max(sizes, strengths, thetas) > figures.MOST_POINTS and rows["method"].nunique() > 1:
        limits.append(f"at most {figures.MOST_POINTS} points on a line")
    return f" The panels show {' and '.join(limits)}; summary.csv has them all." if limits else ""


def _hardest_cells(result: xr.DataTree) -> pd.DataFrame:
    cells = result["diagnostics"].to_dataset().to_dataframe().reset_index()
    hardest = cells.sort_values(["failed_fits", "max_rhat"], ascending=False).head(_HARDEST_CELLS)
    names = CellNames(result)
    hardest = hardest.assign(**{axis: names.column(hardest, axis) for axis in AXES})
    columns = ["cell", "model", "prior", "n", "strength", "theta", *_DIAGNOSTIC_HEADINGS]
    return hardest[columns].rename(columns=_DIAGNOSTIC_HEADINGS)


def _mcmc_section(result: xr.DataTree, prob: float) -> list[Block]:
    hardest = _hardest_cells(result)
    draws = kept_draws(result)
    counted = some_of(len(hardest), result["diagnostics"].sizes["cell"], "cells", "diagnostics.csv")
    return [
        Heading("MCMC against the exact posterior"),
        Picture.of(
            plot_posteriors(result),
            "MCMC draws from a kept fit under its exact density, for a middle cell and the "
            "worst-mixing one.",
        ),
        Text(f"The cells that were hardest to sample.{counted}"),
        Table.of(hardest),
        *chains_section(draws, prob, most_drawn=len(draws)),
    ]
