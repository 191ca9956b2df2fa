"""The page for a sweep of a user's model. A section appears where the result has its data."""

from functools import partial

import xarray as xr

from conjugacy.reporting.blocks import Block, Bullets, Heading, PanelImage, Picture, Table, Text
from conjugacy.reporting.figures.export import as_png, as_svg
from conjugacy.reporting.model_sweep import choosing, failures, marks, tables
from conjugacy.reporting.model_sweep.findings import findings_of
from conjugacy.reporting.model_sweep.plot_quantities import (
    MOST_BARS,
    draw_for_a_phone,
    plot_quantities,
)
from conjugacy.reporting.model_sweep.plot_recovery import plot_recovery
from conjugacy.reporting.model_sweep.plot_trends import (
    draw_trends,
    line_names,
    trend_axes,
    trend_figures,
)
from conjugacy.reporting.model_sweep.view import SweepView
from conjugacy.reporting.numbers import level
from conjugacy.reporting.page import Page
from conjugacy.reporting.provenance import provenance

_TABLE_ROWS = 24
_MOST_ESTIMATORS = 4
_MOST_AXES = 3
_TREND_QUANTITIES = 3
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


def model_sweep_page(result: xr.DataTree) -> Page:
    view = SweepView(result)
    blocks: list[Block] = [Bullets(findings_of(view), answer=True)]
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
    if found := failures.gatherings(view)[:_MOST_GATHERINGS]:
        about = (
            "The middle half of the true values in the cells with failures, for the quantities "
            "that best tell the failed fits from the others."
        )
        blocks += [Text(about), Table.of(failures.gathering_table(found))]
    return blocks


def _sampling(view: SweepView) -> list[Block]:
    about = "The sampler's diagnostics, over all fits and quantities."
    if len(view.cells) > _HARDEST_CELLS:
        about += f" These are the {_HARDEST_CELLS} hardest cells; diagnostics.csv has them all."
    return [Text(about), Table.of(tables.hardest_cells(view, _HARDEST_CELLS))]


def _recovery(view: SweepView) -> list[Block]:
    if not view.has_mcmc:
        return []
    alt = (
        f"Posterior means and {level(view.settings['prob'])} intervals from some of the simulated "
        "data sets. The black line is the truth. Where not all variables and cells fit, those with "
        "the most bias and the lowest coverage are among the ones drawn."
    )
    return [Heading("Estimates against the truth"), Picture.of(plot_recovery(view.result), alt)]


def _overview(view: SweepView) -> list[Block]:
    figures = view.figures("bias", view.estimators[0])
    if figures["quantity"].nunique() < 2 and trend_axes(view):
        return []  # the trends show all that it would
    if not figures["cell"].isin(choosing.notable_cells(view, 1)).any():
        return []
    alt = (
        "Each quantity's figures ± 2 Monte Carlo standard errors (MCSE). The bias is divided by "
        "the root of the mean squared error, so ±1 means that the error is all bias."
    )
    if view.rows.groupby("variable")["quantity"].nunique().max() > MOST_BARS:
        alt += f" A variable with over {MOST_BARS} elements has no error bars."
    if view.has_mcmc and view.user_estimators:
        alt += " A ratio of risks below 1 favours the posterior mean."
    # The panels share one column of names, so they cannot reflow, and a phone gets its own.
    figure = plot_quantities(view.result)
    whole = PanelImage(as_svg(figure, alt), as_svg(draw_for_a_phone(view), f"{alt} phone"))
    picture = Picture(alt, [whole], columns=1, key=[], draw_png=partial(as_png, figure))
    return [Heading("Every quantity"), picture]


def _meaning(view: SweepView, measure: str) -> str:
    settings = view.settings
    return _MEANINGS[measure].format(
        prob=level(settings["prob"]), threshold=level(settings["threshold"])
    )


def _trends(view: SweepView) -> list[Block]:
    blocks: list[Block] = []
    for position, x in enumerate(trend_axes(view)[:_MOST_AXES]):
        name = "the true values" if x == "case" else x
        blocks += [Heading(f"Against {name}"), Text(_what_is_drawn(view, x))]
        for measure in _ALONG_EVERY_AXIS if position else _MEANINGS:
            figures = trend_figures(view, measure, x)
            if figures.empty:
                continue
            notable = choosing.notable_quantities(view, _TREND_QUANTITIES, figures.index.unique())
            figure = draw_trends(view, figures[figures["quantity"].isin(notable)], measure, x)
            blocks.append(Picture.of(figure, _meaning(view, measure)))
    return blocks


def _what_is_drawn(view: SweepView, x: str) -> str:
    sentences = ["Points are simulated figures ± 2 MCSE, and lines only join them."]
    if (quantities := view.rows["quantity"].nunique()) > _TREND_QUANTITIES:
        sentences.append(
            f"Of the {quantities:,} quantities, {_TREND_QUANTITIES} are drawn, chosen across "
            "variables for their bias and low coverage, which may be chance."
        )
    if (lines := len(set(line_names(view, x).values()))) > len(marks.COLOURS):
        sentences.append(f"The other axes would give {lines:,} lines, of which a few are drawn.")
    if len(sentences) > 1:
        sentences.append("plots.plot_trends draws any of the others.")
    return " ".join(sentences)


def _figures(view: SweepView) -> list[Block]:
    blocks: list[Block] = [Heading("The figures")]
    for estimator in view.estimators[: _MOST_ESTIMATORS + 1]:
        rows = tables.shown_rows(view, _TABLE_ROWS, estimator)
        if rows.empty:
            continue
        about = tables.caption(view, rows, [estimator])
        blocks += [Text(about), Table.of(tables.figure_table(view, rows, estimator))]
    main = view.estimators[0]
    present = [measure for measure in _MEANINGS if not view.figures(measure, main).empty]
    return [*blocks, Text(" ".join(_meaning(view, measure) for measure in present))]
