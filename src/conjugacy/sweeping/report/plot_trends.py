"""One measure along one axis of the grid, with a panel for each quantity."""

import math
from collections.abc import Sequence

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Dashes,
    Handles,
    Look,
    draw_level,
    draw_line,
    in_percent,
    use_log_scale,
)
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid
from conjugacy.sweeping.report import model_highlights, plotting
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    POSTERIOR_MEAN,
    RATES,
    SweepReader,
    evenly,
)
from conjugacy_models import checks

_USUAL_QUANTITIES = 3
_MOST_TICKS = 8
# Lines stand a little apart, so that their error bars can be told from each other.
_POINTS_APART = 3
_MOST_POINTS_APART = 12
# The posterior mean's come first.
_MARKERS = ("o", "s", "^", "D")
MOST_ESTIMATORS = len(_MARKERS)
_DASHES: tuple[Dashes, ...] = ("-", "--", ":", "-.")


def plot_trends(
    result: xr.DataTree,
    measure: str = "mse",
    *,
    x: str | None = None,
    quantities: str | Sequence[str] | None = None,
    where: dict[str, float | str] | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw one measure of a PyMC model's sweep against n, an axis of the grid or the true values.

    Each quantity has a panel, in a row for each protocol. Up to six colours tell the other axes'
    values apart, and dashes tell the posterior mean from your first three estimators.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned for a PyMC model.
    measure : {"bias", "variance", "mse", "coverage", "width", "power", "shrinkage"}
        What to draw.
    x : str, optional
        "n", "strength", an axis of `grid`, or "case" for the dicts of `theta`. By default it is
        the first that varies.
    quantities : str or sequence of str, optional
        The quantities or variables to draw. By default three, starting with those that the
        findings name.
    where : dict, optional
        Draw only the cells that have these values, as in ``{"scale": 0.5}``.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import plots, sweep
    >>> result = sweep(regression, n=[20, 50], grid={"scale": [0.5, 5]})  # doctest: +SKIP
    >>> figure = plots.plot_trends(result, "bias", x="scale", quantities="slope")  # doctest: +SKIP
    """
    sweep = plotting.read_for_plot(result)
    checks.choice("measure", measure, MEASURE_NAMES)
    options = trend_axes(sweep)
    if not options:
        raise ValueError("this sweep has no axis that varies; see plot_quantities")
    x = options[0] if x is None else checks.choice("x", x, options)
    figures = trend_figures(sweep, measure, x)
    figures = figures[figures["cell"].isin(plotting.cells_where(sweep, where))]
    if quantities is not None:
        figures = figures[figures.index.isin(plotting.rows_named(sweep, quantities).index)]
    if figures.empty:
        raise ValueError(f"this sweep has no {measure} for those quantities and cells")
    if quantities is None:
        figures = of_notable_quantities(sweep, figures, measure)
    return draw_trends(sweep, figures, measure, x, ax)


def trend_axes(sweep: SweepReader) -> list[str]:
    return [name for name in sweep.varying if name != "protocol"]


def trend_figures(sweep: SweepReader, measure: str, x: str) -> pd.DataFrame:
    """Of each estimator that is drawn, in the cells that have a place along `x`."""
    figures = pd.concat(
        sweep.figures(measure, estimator).assign(estimator=estimator)
        for estimator in sweep.estimators[:MOST_ESTIMATORS]
    )
    return figures[figures["cell"].map(sweep.axes[x].values).notna()]


def of_notable_quantities(sweep: SweepReader, figures: pd.DataFrame, measure: str) -> pd.DataFrame:
    among = figures.index.unique()
    notable = model_highlights.notable_quantities(sweep, _USUAL_QUANTITIES, among, [measure])
    return figures[figures["quantity"].isin(notable)]


def line_names(sweep: SweepReader, x: str) -> dict[int, str]:
    """By cell. The cells of one line differ only along `x`."""
    return {cell: sweep.cell_name(cell, without=[x, "protocol"]) for cell in sweep.cells}


def draw_trends(
    sweep: SweepReader, figures: pd.DataFrame, measure: str, x: str, ax: GivenAxes | None = None
) -> Figure:
    figures = figures.assign(line=figures["cell"].map(line_names(sweep, x)))
    colours = dict(zip(_chosen_lines(sweep, figures, measure), plotting.COLOURS, strict=False))
    figures = figures[figures["line"].isin(colours)]
    quantities = figures["quantity"].unique().tolist()
    protocols = figures["protocol"].unique().tolist()
    count = len(protocols) * len(quantities)
    plotting.require_few_panels(count)

    columns = len(protocols) if len(quantities) == 1 else min(len(quantities), 3)
    grid = make_grid(count, ax=ax, columns=columns, row_height=2.6)
    titles = style.plain_names(quantities, 34, lines=1)
    handles = _legend(sweep, colours, figures["estimator"].unique().tolist())
    places = iter(grid.axes)
    for protocol in protocols:
        for quantity in quantities:
            axes = next(places)
            own = figures[(figures["protocol"] == protocol) & (figures["quantity"] == quantity)]
            if own.empty:
                axes.set_axis_off()
                continue
            placed = _frame(axes, sweep, own, measure, x)
            handles |= _draw_lines(axes, sweep, placed, colours)
            title = titles[quantity]
            if len(sweep.protocols) > 1:
                title += f"\n{style.plain(sweep.source_of_truth(protocol), 44)}"
            axes.set_title(title, size=9)
    add_legend(grid, handles)
    return grid.figure


def _chosen_lines(sweep: SweepReader, figures: pd.DataFrame, measure: str) -> list[str]:
    """Those that the findings name, and a spread over the grid with a share for each protocol."""
    lines = figures["line"].unique().tolist()
    if len(lines) <= len(plotting.COLOURS):
        return lines
    by_protocol = figures.groupby("protocol", sort=False)["line"].unique()
    share = len(plotting.COLOURS) // len(by_protocol)
    spread = [line for own in by_protocol for line in evenly(own, share)]
    found = model_highlights.found_rows(sweep, [measure])
    named = figures.loc[figures.index.isin(found.index[found["named"]]), "line"]
    chosen = list(dict.fromkeys([*named, *spread, *lines]))[: len(plotting.COLOURS)]
    return [line for line in lines if line in chosen]


def _look(sweep: SweepReader, estimator: str, colour: str) -> Look:
    index = sweep.estimators.index(estimator)
    return Look(colour, _DASHES[index], _MARKERS[index])


def _legend(sweep: SweepReader, colours: dict[str, str], estimators: list[str]) -> Handles:
    handles: Handles = {line: Look(colour, "-").key() for line, colour in colours.items() if line}
    if estimators != [POSTERIOR_MEAN]:
        colour = "black" if handles else plotting.BLUE
        handles |= {estimator: _look(sweep, estimator, colour).key() for estimator in estimators}
    return handles


def _frame(
    axes: Axes, sweep: SweepReader, figures: pd.DataFrame, measure: str, x: str
) -> pd.DataFrame:
    """Set the scales and labels, and return the figures with their `position` along `x`."""
    axis = sweep.axes[x]
    positions = figures["cell"].map(axis.values)
    xlabel = plotting.AXIS_NAMES[x] if x == "n" else x
    if x == "case" and figures["theta"].nunique(dropna=False) == positions.nunique() > 1:
        positions, xlabel = figures["theta"], "true value"
    if x == "case" and (xlabel == x or positions.isna().any()):
        positions, xlabel = _in_order(axes, figures["cell"].map(axis.labels)), ""
    elif not pd.api.types.is_any_real_numeric_dtype(positions):
        positions = _in_order(axes, figures["cell"].map(axis.labels))
    elif x != "case" and positions.min() > 0:
        use_log_scale(axes, "x", positions)
    style.label_axes(axes, "", xlabel, MEASURE_NAMES[measure])

    if measure in ("variance", "mse", "width"):
        use_log_scale(axes, "y", figures["value"])
    if measure in RATES:
        in_percent(axes.yaxis)
    if (ideal := plotting.ideal_value(measure, sweep.prob)) is not None:
        draw_level(axes, ideal)
    placed = figures.assign(position=positions.to_numpy()).reset_index(drop=True)
    return plotting.with_bars(placed, measure, is_linear=axes.get_yscale() == "linear")


def _in_order(axes: Axes, names: pd.Series) -> pd.Series:
    """Positions for values that are not numbers, each with its tick."""
    distinct = names.unique().tolist()
    shown = style.plain_names(distinct, 18)
    ticks = range(0, len(distinct), math.ceil(len(distinct) / _MOST_TICKS))
    axes.set_xticks(ticks, [shown[distinct[tick]] for tick in ticks])
    if len(distinct) > 2 and sum(map(len, distinct)) > 24:
        axes.tick_params(axis="x", labelrotation=30, labelrotation_mode="xtick")
    axes.set_xlim(-0.4, len(distinct) - 0.6)
    return names.map(distinct.index)


def _draw_lines(
    axes: Axes, sweep: SweepReader, figures: pd.DataFrame, colours: dict[str, str]
) -> Handles:
    handles: Handles = {}
    series = figures.sort_values("position").groupby(["line", "estimator"], sort=False)
    step = min(_POINTS_APART, _MOST_POINTS_APART / len(series))
    for index, ((line, estimator), own) in enumerate(series):
        earlier = set(axes.get_children())
        look = _look(sweep, estimator, colours[line])
        joined = own["value"].mask(own["dominated"])
        draw_line(axes, own["position"], joined, look, width=1.2)
        handles |= plotting.draw_figures(axes, own, look, value_on="y")
        points_aside = step * (index - (len(series) - 1) / 2)
        aside = ScaledTranslation(points_aside / 72, 0, axes.figure.dpi_scale_trans)
        for artist in set(axes.get_children()) - earlier:
            artist.set_transform(axes.transData + aside)
    return handles
