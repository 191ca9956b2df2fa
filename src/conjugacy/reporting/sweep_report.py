"""The page for a sweep."""

import pandas as pd
import xarray as xr

from conjugacy.reporting.cell_names import AXES, CellNames, prior_title
from conjugacy.reporting.chains_section import chains_section
from conjugacy.reporting.explorer import explorer
from conjugacy.reporting.figures import sweep as figures
from conjugacy.reporting.figures.kept_fits import plot_posteriors
from conjugacy.reporting.numbers import level
from conjugacy.reporting.page import Block, Bullets, Heading, Page, Picture, Table, Text
from conjugacy.reporting.provenance import provenance
from conjugacy.reporting.sweep_findings import findings, risk_table
from conjugacy.storage.results import CELL_COLUMNS, settings_of, summary_table

_MOST_PRIORS = 3
_MOST_COMPARED = 8

_MEANINGS = {
    "bias": "Bias: the mean of estimate − θ",
    "variance": "Variance of the error about its own mean",
    "mse": "Risk: the mean squared error, bias² + variance",
    "coverage": "Coverage: how often the {prob} equal-tailed interval holds θ",
}


def sweep_page(result: xr.DataTree) -> Page:
    settings, table = settings_of(result), summary_table(result)
    blocks: list[Block] = [Bullets(findings(result), answer=True)]
    if any(model["reference"] == "quadrature" for model in settings["models"]):
        blocks.append(
            Text(
                "A custom prior has no closed form. Its exact values come from quadrature of its "
                "PyMC density."
            )
        )
    blocks += [
        Text(
            "The risk (mean squared error) of the posterior mean by each method, ± 1 MCSE, "
            "beside the MLE's. "
            "The strength m is the number of observations that the prior is worth. summary.csv "
            "has every cell and measure."
        ),
        Table.of(risk_table(result, 16), digits=3),
    ]
    for model, rows in table.groupby("model", sort=False):
        names = rows["prior"].unique()
        if len(names) > 1:
            alt = (
                "The posterior mean's bias, risk and coverage against the true θ, a line for "
                "each prior at its greatest strength."
            )
            compared = figures.plot_priors(result, model=model, priors=names[:_MOST_COMPARED])
            blocks += [Heading(f"{model}: the priors compared"), Picture.of(compared, alt)]
        if len(names) > _MOST_PRIORS:
            blocks.append(Text(_what_is_drawn(len(names))))
        for name in names[:_MOST_PRIORS]:
            own = rows[rows["prior"] == name]
            blocks += _prior_section(result, model, name, own, level(settings["prob"]))
    if "curves" in result:
        about = (
            "Exact values. The upper curves follow n and the strength, and the lower ones θ and "
            "the strength."
        )
        blocks += [Heading("Explore"), Text(about), explorer(result)]
    if "posterior" in result:
        blocks += _mcmc_section(result, settings["prob"])
    return Page("Shrinkage, bias and risk", [*blocks, *provenance(result)])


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
    same = len(figures.distinct_estimators(rows)) < rows["estimator"].nunique()
    about = "Lines are exact, and points are estimates."
    if same:
        about += " An estimator that is not drawn equals the posterior mean."
    blocks.append(Text(about))
    if rows["strength"].notna().any():
        alt = "Shrinkage λ = m / (m + n): the posterior mean's weight on the prior mean."
        blocks.append(Picture.of(figures.plot_shrinkage(result, model=model, prior=prior), alt))
    for measure, meaning in _MEANINGS.items():
        figure = figures.plot_measure(result, measure, model=model, prior=prior)
        blocks.append(
            Picture.of(
                figure, f"{meaning.format(prob=prob)}. Each panel's title says what it holds fixed."
            )
        )
    return blocks


def _mcmc_section(result: xr.DataTree, prob: float) -> list[Block]:
    found = result["diagnostics"].to_dataset().to_dataframe()
    hardest = found.sort_values(["failed_fits", "max_rhat"], ascending=False).head(8).reset_index()
    cell_names = CellNames(result)
    hardest = hardest.assign(**{axis: cell_names.column(hardest, axis) for axis in AXES})
    names = {
        "failed_fits": "failed",
        "rerun_fits": "run longer",
        "divergences": "divergences",
        "max_rhat": "worst R-hat",
        "min_ess": "least ESS",
        "max_mean_gap_in_sd": "worst mean, in sd",
        "max_sd_gap_in_sd": "worst sd, in sd",
    }
    cell = [
        "cell",
        *(column for column in CELL_COLUMNS if column not in ("prior_mean", "protocol")),
    ]
    return [
        Heading("MCMC against the exact posterior"),
        Picture.of(
            plot_posteriors(result),
            "MCMC draws from a kept fit under its exact density, for a middle cell and the "
            "worst-mixing one.",
        ),
        Text("The cells that were hardest to sample. diagnostics.csv has them all."),
        Table.of(hardest[[*cell, *names]].rename(columns=names)),
        *chains_section(result, prob),
    ]
