"""The page for a sweep of a user's model. A section appears where the result has its data."""

from typing import NamedTuple

import xarray as xr

from conjugacy.pages import pictures
from conjugacy.pages.blocks import Block, Bullets, Heading, Table, Text
from conjugacy.pages.checks import Check, failed_checks
from conjugacy.pages.numbers import level, plural, some_of
from conjugacy.pages.page import Page
from conjugacy.pages.provenance import provenance
from conjugacy.sweeping.report import (
    methods,
    model_failures,
    model_findings,
    model_highlights,
    model_tables,
    model_winners,
    plot_quantities,
    plot_recovery,
    plot_trends,
    plot_zip,
)
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    MOST_NAMED,
    SweepReader,
)
from conjugacy_models.options import listed

_TABLE_ROWS = 24
_COMPARED_ROWS = 48
_MOST_AXES = 3
_HARDEST_CELLS = 8
_MOST_GATHERINGS = 5

_MEANINGS = {
    "bias": "Bias is the mean of estimate − true value.",
    "variance": "Variance is that of the error about its own mean.",
    "empirical_se": "The empirical SE is the sd of the error.",
    "model_se": "The model SE is the root mean square of the posterior sd or the standard error.",
    "mse": "Risk is the mean squared error (MSE), which is bias² + variance.",
    "coverage": "Coverage is how often the {prob} interval holds the true value.",
    "width": "Width is the mean length of that interval.",
    "power": (
        "Power is how often the posterior puts more than {threshold} beyond the null value, or an "
        "estimator's interval lies beyond it."
    ),
    "shrinkage": "Shrinkage is the mean posterior variance as a share of the prior variance.",
}
_ALONG_THE_FIRST_AXIS = ("bias", "variance", "mse", "coverage", "width", "power", "shrinkage")
_ALONG_EVERY_AXIS = ("bias", "mse", "coverage", "power")


def make_page(result: xr.DataTree) -> Page:
    sweep = SweepReader(result)
    checks = [Check(sentence, passed=False) for sentence in model_failures.about_failures(sweep)]
    blocks = [*failed_checks(checks), *_opening(sweep)]
    if sweep.failed_fits.any():
        blocks += [Heading("Fits that failed"), *_failures(sweep), *_sampling(sweep)]
    if not sweep.informed_rows.empty:
        blocks += [*_recovery(sweep), *_zip(sweep), *_overview(sweep), *_trends(sweep)]
        blocks += _figures(sweep)
    if sweep.has_mcmc and not sweep.failed_fits.any():
        blocks += [Heading("How the sampler did"), *_sampling(sweep)]
    title = f"Bias, risk and coverage of {model_findings.model_name(sweep)}"
    return Page(title, blocks + provenance(result))


def _opening(sweep: SweepReader) -> list[Block]:
    study = model_findings.about_the_study(sweep)
    by_method = model_findings.about_each_method(sweep)
    winners = model_winners.sentences(sweep)
    if not winners:
        return [Bullets([*study, *by_method], answer=True)]
    table = model_winners.table(sweep)
    rule = model_winners.rule(sweep) + some_of(_TABLE_ROWS, len(table), "rows", "comparison_table")
    return [
        Bullets(winners, answer=True),
        Bullets(study, answer=True, look="plain"),
        Heading("Which method does best"),
        Text(rule),
        Table.of(table.head(_TABLE_ROWS)),
        Heading("Each method by itself"),
        Bullets(by_method, answer=True, look="plain"),
    ]


def _zip(sweep: SweepReader) -> list[Block]:
    """The posterior's intervals alone are seen well enough among its estimates."""
    figures = methods.figures_of(sweep, methods.entries_by_protocol(sweep), "coverage")
    if figures["method"].nunique() <= sweep.has_mcmc:
        return []
    alt = (
        "A zip plot of each method's intervals, from the best centred up to the worst miss, with "
        "its coverage. Misses on one side show a bias."
    )
    if len(figures.drop_duplicates(["quantity", "setting"])) > 1:
        alt += " This is where coverage is lowest, and plots.plot_zip can draw the others."
    return [Heading("Why intervals miss"), pictures.picture(plot_zip.plot_zip(sweep.result), alt)]


def _failures(sweep: SweepReader) -> list[Block]:
    blocks: list[Block] = [
        Text(
            "No fit is dropped, since that would bias the figures. Where one failed, the cell's "
            "figures are over all its fits as sampled. They have the method mcmc_unconverged in "
            "summary.csv, a hollow marker in the plots and a † in the tables."
        )
    ]
    if found := model_failures.gatherings(sweep):
        about = (
            "The middle half of the true values in the cells with failures, for the quantities "
            "that best tell the failed fits from the others."
        )
        about += some_of(_MOST_GATHERINGS, len(found), "quantities", "results.nc")
        blocks += [Text(about), Table.of(model_failures.gathering_table(found[:_MOST_GATHERINGS]))]
    return blocks


def _sampling(sweep: SweepReader) -> list[Block]:
    about = "The sampler's diagnostics, over all fits and quantities, with the hardest cells first."
    about += some_of(_HARDEST_CELLS, len(sweep.cells), "cells", "diagnostics.csv")
    return [Text(about), Table.of(model_tables.hardest_cells(sweep, _HARDEST_CELLS))]


def _recovery(sweep: SweepReader) -> list[Block]:
    if not sweep.has_mcmc:
        return []
    cells = plot_recovery.usual_cells(sweep)
    variables = plot_recovery.notable_variables(sweep, len(cells))
    alt = (
        f"Posterior means and {level(sweep.prob)} intervals from the simulated data "
        f"sets, at most {plot_recovery.MOST_INTERVALS} in a panel. The black line is the truth."
    )
    alt += _drawn(
        "plot_recovery",
        cells=_Share(len(cells), len(sweep.cells)),
        variables=_Share(len(variables), sweep.informed_rows["variable"].nunique()),
    )
    figure = plot_recovery.plot_recovery(sweep.result)
    return [Heading("Estimates against the truth"), pictures.picture(figure, alt)]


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


def _overview(sweep: SweepReader) -> list[Block]:
    figures = sweep.figures("bias", sweep.estimators[0])
    if figures["quantity"].nunique() < 2 and set(plot_trends.trend_axes(sweep)) - {"model"}:
        return []  # the trends show all that it would
    cells = plot_quantities.usual_cells(sweep, sweep.informed_rows)
    if not figures["cell"].isin(cells).any():
        return []
    alt = (
        "Each quantity's figures ± 2 Monte Carlo standard errors (MCSE). The bias is divided by "
        "the root of the mean squared error, so ±1 means that the error is all bias."
    )
    if (
        sweep.informed_rows.groupby("variable")["quantity"].nunique().max()
        > plot_quantities.MOST_BARS
    ):
        alt += f" A variable with over {plot_quantities.MOST_BARS} elements has no error bars."
    if sweep.has_mcmc and sweep.user_estimators:
        alt += " A ratio of risks below 1 favours the posterior mean."
    alt += _drawn("plot_quantities", cells=_Share(len(cells), len(sweep.cells)))
    if missed := set(model_highlights.found_rows(sweep)["cell"]) - set(cells):
        alt += f" The findings also concern {len(missed):,} of those."
    drawn_estimators = 1 + plot_quantities.MOST_RATIOS if sweep.has_mcmc else 1
    alt += _estimators_left_out(sweep, drawn_estimators)
    # The panels share one column of names, so they cannot reflow, and a phone gets its own.
    desk = plot_quantities.plot_quantities(sweep.result)
    phone = plot_quantities.draw_for_a_phone(sweep)
    return [Heading("Every quantity"), pictures.unbroken_picture(desk, phone, alt)]


def _estimators_left_out(sweep: SweepReader, shown: int) -> str:
    rest = sweep.estimators[shown:]
    if not rest:
        return ""
    names = listed(rest, MOST_NAMED)
    return f" This leaves out {plural(len(rest), 'estimator')} ({names}); see summary.csv."


def _meaning(sweep: SweepReader, measure: str) -> str:
    threshold = level(sweep.settings["threshold"])
    return _MEANINGS[measure].format(prob=level(sweep.prob), threshold=threshold)


def _trends(sweep: SweepReader) -> list[Block]:
    blocks: list[Block] = []
    axes = [name for name in plot_trends.trend_axes(sweep) if name != "model"]
    about = "Points are simulated figures ± 2 MCSE, and lines only join them."
    for position, x in enumerate(axes[:_MOST_AXES]):
        name = "the true values" if x == "case" else x
        blocks += [Heading(f"Against {name}"), Text(about)]
        for measure in _ALONG_EVERY_AXIS if position else _ALONG_THE_FIRST_AXIS:
            blocks += _trend(sweep, measure, x)
    if rest := axes[_MOST_AXES:]:
        blocks.append(Text(f"plots.plot_trends can also draw against {listed(rest, MOST_NAMED)}."))
    return blocks


def _trend(sweep: SweepReader, measure: str, x: str) -> list[Block]:
    figures = plot_trends.trend_figures(sweep, measure, x)
    if figures.empty:
        return []
    notable = plot_trends.within_room(sweep, figures, measure)

    def share(column: str) -> _Share:
        return _Share(notable[column].nunique(), figures[column].nunique())

    shares = {"quantities": share("quantity"), "settings": share("facet"), "lines": share("line")}
    alt = _meaning(sweep, measure) + _drawn("plot_trends", **shares)
    if shares["quantities"].drawn < shares["quantities"].total:
        alt += " The quantities are picked for standing out, which may be chance."
    name = MEASURE_NAMES[measure]
    figure = plot_trends.draw_trends(sweep, notable, measure, x)
    return [Heading(name[0].upper() + name[1:], 3), pictures.picture(figure, alt)]


def _figures(sweep: SweepReader) -> list[Block]:
    compares = methods.entries_by_protocol(sweep)["method"].nunique() > 1
    entries = model_tables.shown_entries(sweep, _COMPARED_ROWS if compares else _TABLE_ROWS)
    present = [
        measure
        for measure in model_tables.ALL_MEASURES
        if not methods.figures_of(sweep, entries, measure).empty
    ]
    return [
        Heading("The figures"),
        Text(model_tables.caption(sweep, entries)),
        Table.of(model_tables.figure_table(sweep, entries)),
        Text(" ".join(_meaning(sweep, measure) for measure in present)),
    ]
