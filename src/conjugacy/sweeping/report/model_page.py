"""The page for a sweep of a user's model. A section appears where the result has its data."""

from typing import NamedTuple

import xarray as xr

from conjugacy.pages.blocks import Block, Bullets, Heading, Picture, Table, Text
from conjugacy.pages.checks import Check, failed_checks
from conjugacy.pages.numbers import level, plural, some_of
from conjugacy.pages.page import Page
from conjugacy.pages.pictures import unbroken_picture
from conjugacy.pages.provenance import provenance
from conjugacy.sweeping.report import (
    marks,
    model_choosing,
    model_failures,
    model_tables,
    plot_quantities,
    plot_recovery,
    plot_trends,
)
from conjugacy.sweeping.report.model_findings import answers
from conjugacy.sweeping.report.model_wording import MEASURE_NAMES, MOST_NAMED
from conjugacy.sweeping.report.view import SweepView
from conjugacy_models.options import listed

_TABLE_ROWS = 24
_MOST_ESTIMATORS = 4
_MOST_AXES = 3
_HARDEST_CELLS = 8
_MOST_GATHERINGS = 5

_MEANINGS = {
    "bias": "Bias is the mean of estimate − true value.",
    "variance": "Variance is that of the error about its own mean.",
    "mse": "Risk is the mean squared error (MSE), which is bias² + variance.",
    "coverage": "Coverage is how often the {prob} equal-tailed interval holds the true value.",
    "width": "Width is the mean length of that interval.",
    "power": "Power is how often the posterior puts more than {threshold} beyond the null value.",
    "shrinkage": "Shrinkage is the mean posterior variance as a share of the prior variance.",
}
_ALONG_EVERY_AXIS = ("bias", "mse", "coverage", "power")


def make_page(result: xr.DataTree) -> Page:
    view = SweepView(result)
    checks = [Check(sentence, passed=False) for sentence in model_failures.about_failures(view)]
    blocks: list[Block] = [*failed_checks(checks), Bullets(answers(view), answer=True)]
    if view.failed_fits.any():
        blocks += [Heading("Fits that failed"), *_failures(view), *_sampling(view)]
    if not view.rows.empty:
        blocks += [*_recovery(view), *_overview(view), *_trends(view), *_figures(view)]
    if view.has_mcmc and not view.failed_fits.any():
        blocks += [Heading("How the sampler did"), *_sampling(view)]
    return Page(f"Bias, risk and coverage of {view.model}", blocks + provenance(result))


def _failures(view: SweepView) -> list[Block]:
    blocks: list[Block] = [
        Text(
            "No fit is dropped, since that would bias the figures. Where one failed, the cell's "
            "figures are over all its fits as sampled. They have the method mcmc_unconverged in "
            "summary.csv, a hollow marker in the plots and a † in the tables."
        )
    ]
    if found := model_failures.gatherings(view):
        about = (
            "The middle half of the true values in the cells with failures, for the quantities "
            "that best tell the failed fits from the others."
        )
        about += some_of(_MOST_GATHERINGS, len(found), "quantities", "results.nc")
        blocks += [Text(about), Table.of(model_failures.gathering_table(found[:_MOST_GATHERINGS]))]
    return blocks


def _sampling(view: SweepView) -> list[Block]:
    about = "The sampler's diagnostics, over all fits and quantities, with the hardest cells first."
    about += some_of(_HARDEST_CELLS, len(view.cells), "cells", "diagnostics.csv")
    return [Text(about), Table.of(model_tables.hardest_cells(view, _HARDEST_CELLS))]


def _recovery(view: SweepView) -> list[Block]:
    if not view.has_mcmc:
        return []
    cells = plot_recovery.usual_cells(view)
    variables = plot_recovery.notable_variables(view, len(cells))
    alt = (
        f"Posterior means and {level(view.settings['prob'])} intervals from the simulated data "
        f"sets, at most {plot_recovery.MOST_INTERVALS} in a panel. The black line is the truth."
    )
    alt += _drawn(
        "plot_recovery",
        cells=_Share(len(cells), len(view.cells)),
        variables=_Share(len(variables), view.rows["variable"].nunique()),
    )
    figure = plot_recovery.plot_recovery(view.result)
    return [Heading("Estimates against the truth"), Picture.of(figure, alt)]


class _Share(NamedTuple):
    drawn: int
    total: int


def _drawn(function: str, **shares: _Share) -> str:
    """What a caption must add if its figure leaves something out."""
    parts = [
        f"{share.drawn:,} of the {share.total:,} {things}"
        for things, share in shares.items()
        if share.drawn < share.total
    ]
    if not parts:
        return ""
    return f" This shows {listed(parts)}, and plots.{function} can draw the others."


def _overview(view: SweepView) -> list[Block]:
    figures = view.figures("bias", view.estimators[0])
    if figures["quantity"].nunique() < 2 and plot_trends.trend_axes(view):
        return []  # the trends show all that it would
    cells = plot_quantities.usual_cells(view, view.rows)
    if not figures["cell"].isin(cells).any():
        return []
    alt = (
        "Each quantity's figures ± 2 Monte Carlo standard errors (MCSE). The bias is divided by "
        "the root of the mean squared error, so ±1 means that the error is all bias."
    )
    if view.rows.groupby("variable")["quantity"].nunique().max() > plot_quantities.MOST_BARS:
        alt += f" A variable with over {plot_quantities.MOST_BARS} elements has no error bars."
    if view.has_mcmc and view.user_estimators:
        alt += " A ratio of risks below 1 favours the posterior mean."
    alt += _drawn("plot_quantities", cells=_Share(len(cells), len(view.cells)))
    if missed := set(model_choosing.found_rows(view)["cell"]) - set(cells):
        alt += f" The findings also concern {len(missed):,} of those."
    drawn_estimators = 1 + plot_quantities.MOST_RATIOS if view.has_mcmc else 1
    alt += _estimators_left_out(view, drawn_estimators)
    # The panels share one column of names, so they cannot reflow, and a phone gets its own.
    desk = plot_quantities.plot_quantities(view.result)
    phone = plot_quantities.draw_for_a_phone(view)
    return [Heading("Every quantity"), unbroken_picture(desk, phone, alt)]


def _estimators_left_out(view: SweepView, shown: int) -> str:
    rest = view.estimators[shown:]
    if not rest:
        return ""
    names = listed(rest, MOST_NAMED)
    return f" This leaves out {plural(len(rest), 'estimator')} ({names}); see summary.csv."


def _meaning(view: SweepView, measure: str) -> str:
    settings = view.settings
    return _MEANINGS[measure].format(
        prob=level(settings["prob"]), threshold=level(settings["threshold"])
    )


def _trends(view: SweepView) -> list[Block]:
    blocks: list[Block] = []
    axes = plot_trends.trend_axes(view)
    about = "Points are simulated figures ± 2 MCSE, and lines only join them."
    about += _estimators_left_out(view, plot_trends.MOST_ESTIMATORS)
    for position, x in enumerate(axes[:_MOST_AXES]):
        name = "the true values" if x == "case" else x
        blocks += [Heading(f"Against {name}"), Text(about)]
        for measure in _ALONG_EVERY_AXIS if position else _MEANINGS:
            blocks += _trend(view, measure, x)
    if rest := axes[_MOST_AXES:]:
        blocks.append(Text(f"plots.plot_trends can also draw against {listed(rest, MOST_NAMED)}."))
    return blocks


def _trend(view: SweepView, measure: str, x: str) -> list[Block]:
    figures = plot_trends.trend_figures(view, measure, x)
    if figures.empty:
        return []
    notable = plot_trends.of_notable_quantities(view, figures, measure)
    lines = notable["cell"].map(plot_trends.line_names(view, x)).nunique()
    alt = _meaning(view, measure) + _drawn(
        "plot_trends",
        quantities=_Share(notable["quantity"].nunique(), figures["quantity"].nunique()),
        lines=_Share(len(marks.COLOURS), lines),
    )
    if len(notable) < len(figures):
        alt += " The quantities are picked for standing out, which may be chance."
    name = MEASURE_NAMES[measure]
    figure = plot_trends.draw_trends(view, notable, measure, x)
    return [Heading(name[0].upper() + name[1:], 3), Picture.of(figure, alt)]


def _figures(view: SweepView) -> list[Block]:
    blocks: list[Block] = [Heading("The figures")]
    for estimator in view.estimators[: _MOST_ESTIMATORS + 1]:
        rows = model_tables.shown_rows(view, _TABLE_ROWS, estimator)
        if rows.empty:
            continue
        about = model_tables.caption(view, rows, [estimator])
        blocks += [Text(about), Table.of(model_tables.figure_table(view, rows, estimator))]
    main = view.estimators[0]
    present = [measure for measure in _MEANINGS if not view.figures(measure, main).empty]
    meanings = " ".join(_meaning(view, measure) for measure in present)
    return [*blocks, Text(meanings + _estimators_left_out(view, _MOST_ESTIMATORS + 1))]
