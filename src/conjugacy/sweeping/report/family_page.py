"""The page for a sweep of built-in families."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages import pictures, terms
from conjugacy.pages.blocks import Block, Heading, Picture, Table, Text
from conjugacy.pages.chains import chains_section
from conjugacy.pages.numbers import level, some_of
from conjugacy.pages.page import Page
from conjugacy.pages.panels import Line, Panel, Points, panels
from conjugacy.pages.provenance import provenance
from conjugacy.priors import family_named
from conjugacy.sweeping.report.family_explorer import explorer
from conjugacy.sweeping.report.family_findings import (
    examples_by_prior,
    opening,
    over_the_grid,
    risk_table,
    setting_of,
)
from conjugacy.sweeping.report.family_plots import (
    MOST_POINTS,
    MOST_SHRINKAGE_LINES,
    MOST_THETAS,
    distinct_estimators,
    kept_draws,
    plot_measure,
    plot_posteriors,
    plot_priors,
    plot_shrinkage,
)
from conjugacy.sweeping.report.reader import (
    SweepReader,
    prior_title,
)

_MOST_PANELS = 3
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
    sweep = SweepReader(result)
    blocks: list[Block] = [
        *opening(sweep, _lesson_picture(sweep)),
        *terms.glossary({term: terms.MEANINGS[term] for term in _TERMS}),
        Heading("Over the whole grid"),
        over_the_grid(sweep),
    ]
    if any(sweep.by_quadrature):
        blocks.append(Text(_ABOUT_QUADRATURE))
    about_risks = _ABOUT_RISK_TABLE
    if sweep.user_estimators:
        about_risks += _ABOUT_OWN_RISKS
    risks = _risk_table(sweep)
    about_risks += some_of(len(risks.rows), len(sweep.cells), "cells", "summary.csv")
    blocks += [Text(about_risks), risks]
    for model, rows in sweep.table.groupby("model", sort=False):
        blocks += _family_section(sweep, model, rows)
    if "curves" in result:
        blocks += [Heading("Explore"), Text(_ABOUT_EXPLORER), explorer(sweep)]
    if "posterior" in result:
        blocks += _mcmc_section(sweep)
    return Page("Shrinkage, bias and risk", [*blocks, *provenance(result)])


def _lesson_picture(sweep: SweepReader) -> list[Picture]:
    specs = []
    examples = examples_by_prior(sweep)
    for cells in examples[:_MOST_PANELS]:
        first = cells.iloc[0]
        theta = cells["theta"]
        exact = {"posterior_mean": cells["mse"], "mle": cells["mle_mse"]}
        if "curves" in sweep.result:
            curves = sweep.curves(first["model"], first["prior"])
            if math.isnan(first["strength"]):
                curves = curves.isel(strength=0)
            else:
                curves = curves.sel(strength=first["strength"])
            curves = curves.sel(theta=_near_the_grid(cells))
            theta = curves["theta"]
            exact = {
                name: curves.sel(n=first["n"], estimator=name, measure="mse") for name in exact
            }
        layers: list[Line | Points] = [Line(name, theta, risk) for name, risk in exact.items()]
        for method in ("simulated", "mcmc"):
            if cells[method].notna().any():
                mcse = cells[f"{method}_mcse"]
                layers.append(Points("posterior_mean", cells["theta"], cells[method], mcse, method))
        heading = prior_title(first["model"], first["prior"])
        title = setting_of(first, sweep)
        specs.append(Panel(title, "true θ", "mean squared error", layers, heading=heading))
    if not specs:
        return []
    alt = "The prior helps where the posterior mean's line lies below the MLE's."
    if len(examples) > _MOST_PANELS:
        alt += f" These are the first {_MOST_PANELS} of {len(examples):,} priors."
    return [pictures.picture(panels(specs, columns=_MOST_PANELS), alt)]


def _near_the_grid(cells: pd.DataFrame) -> slice:
    """Values of θ. Beside the risk at a rate of 1, a gain at a rare rate would not show."""
    landmarks = cells[["theta", "prior_mean"]].to_numpy()
    low = np.nanmin(landmarks)
    high = np.nanmax(landmarks)
    margin = high - low or math.inf
    return slice(low - margin, high + margin)


def _risk_table(sweep: SweepReader) -> Table:
    """One column names the cell, so that a phone has room for the figures."""
    table = risk_table(sweep.result, _RISK_ROWS)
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


def _family_section(sweep: SweepReader, model: str, rows: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    priors = rows["prior"].unique()
    if len(priors) > 1:
        alt = (
            "The posterior mean's bias, risk and coverage against the true θ, a line for "
            "each prior at its greatest strength, and at the least and greatest n."
        )
        compared = plot_priors(sweep.result, model=model, priors=priors[:_MOST_COMPARED])
        blocks += [Heading(f"{model}: the priors compared"), pictures.picture(compared, alt)]
    if len(priors) > _MOST_PRIORS:
        blocks.append(Text(_what_is_drawn(len(priors))))
    for prior in priors[:_MOST_PRIORS]:
        blocks += _prior_section(sweep, model, prior, rows[rows["prior"] == prior])
    return blocks


def _what_is_drawn(priors: int) -> str:
    compared = "all" if priors <= _MOST_COMPARED else f"the first {_MOST_COMPARED}"
    return (
        f"Of the {priors:,} priors, {compared} are compared above, and the first {_MOST_PRIORS} "
        "have figures of their own below. summary.csv has them all."
    )


def _prior_section(sweep: SweepReader, model: str, prior: str, rows: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = [Heading(prior_title(model, prior))]
    some_coincide = len(distinct_estimators(rows)) < rows["estimator"].nunique()
    about = "Lines join exact values, and points are estimates."
    if some_coincide:
        about += " An estimator that is not drawn equals the posterior mean."
    blocks.append(Text(about + _what_is_left_out(rows)))
    if rows["strength"].notna().any():
        alt = "Shrinkage λ = m / (m + n): the posterior mean's weight on the prior mean."
        if rows[["n", "strength"]].nunique().max() > MOST_SHRINKAGE_LINES:
            alt += f" A panel has at most {MOST_SHRINKAGE_LINES} lines, from across the grid."
        figure = plot_shrinkage(sweep.result, model=model, prior=prior)
        blocks += [Heading("Shrinkage", 3), pictures.picture(figure, alt)]
    has_own_intervals = rows.loc[rows["measure"] == "coverage", "estimator"].nunique() > 1
    meanings = _MEANINGS | _OF_SEVERAL_INTERVALS if has_own_intervals else _MEANINGS
    prob = level(sweep.prob)
    for measure, meaning in meanings.items():
        figure = plot_measure(sweep.result, measure, model=model, prior=prior)
        alt = f"{meaning.format(prob=prob)}. Each panel's title says what it holds fixed."
        if measure == "coverage" and family_named(model).likelihood_type.step:
            alt += _ABOUT_JUMPS
            if (rows["method"] == "mcmc").any():
                alt += _ABOUT_MCMC_ENDS
        heading = _HEADINGS.get(measure, measure.capitalize())
        blocks += [Heading(heading, 3), pictures.picture(figure, alt)]
    return blocks


def _what_is_left_out(rows: pd.DataFrame) -> str:
    """Of one prior's cells, by the panels of each measure."""
    sizes, strengths, thetas = rows[["n", "strength", "theta"]].nunique()
    limits = []
    if sizes > 1 and strengths > 1:
        limits.append(f"{sizes + strengths - 1:,} of the {sizes * strengths:,} pairs of n and m")
    if max(sizes, strengths) > 1 and thetas > MOST_THETAS:
        limits.append(f"{MOST_THETAS} of the {thetas:,} fixed values of θ")
    if max(sizes, strengths, thetas) > MOST_POINTS and rows["method"].nunique() > 1:
        limits.append(f"at most {MOST_POINTS} points on a line")
    return f" The panels show {' and '.join(limits)}; summary.csv has them all." if limits else ""


def _hardest_cells(sweep: SweepReader) -> pd.DataFrame:
    cells = sweep.result["diagnostics"].to_dataset().to_dataframe().reset_index()
    hardest = cells.sort_values(["failed_fits", "max_rhat"], ascending=False).head(_HARDEST_CELLS)
    axes = ("n", "strength", "theta")
    hardest = hardest.assign(**{axis: sweep.label_column(hardest, axis) for axis in axes})
    columns = ["cell", "model", "prior", *axes, *_DIAGNOSTIC_HEADINGS]
    return hardest[columns].rename(columns=_DIAGNOSTIC_HEADINGS)


def _mcmc_section(sweep: SweepReader) -> list[Block]:
    hardest = _hardest_cells(sweep)
    draws = kept_draws(sweep.result)
    counted = some_of(len(hardest), len(sweep.cells), "cells", "diagnostics.csv")
    return [
        Heading("MCMC against the exact posterior"),
        pictures.picture(
            plot_posteriors(sweep.result),
            "MCMC draws from a kept fit under its exact density, for a middle cell and the "
            "worst-mixing one.",
        ),
        Text(f"The cells that were hardest to sample.{counted}"),
        Table.of(hardest),
        *chains_section(draws, sweep.prob, most_drawn=len(draws)),
    ]
