"""One measure along one axis of the grid, in panels by quantity and setting."""

import math
from collections.abc import Sequence

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Handles,
    Look,
    draw_level,
    draw_line,
    in_percent,
    use_log_scale,
)
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid
from conjugacy.sweeping.report import model_highlights, plotting
from conjugacy.sweeping.report.methods import entries_by_protocol, figures_of
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    POSTERIOR_MEAN,
    RATES,
    SweepReader,
    evenly,
)
from conjugacy_models import checks

_USUAL_QUANTITIES = 3
_USUAL_PANELS = 9
_MOST_TICKS = 8
_ON_A_LOG_SCALE = ("variance", "mse", "width", "empirical_se", "model_se", "mean_absolute_error")
# Lines stand a little apart, so that their error bars can be told from each other.
_POINTS_APART = 4
_MOST_POINTS_APART = 24
# Okabe and Ito's colours, which stay apart for readers who confuse red and green.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#444444", "#E69F00", "#56B4E9", "#882255")
_MARKERS = "os^DvP<X"


def plot_trends(
    result: xr.DataTree,
    measure: str = "mse",
    *,
    x: str | None = None,
    quantities: str | Sequence[str] | None = None,
    where: dict[str, float | str] | None = None,
    methods: str | Sequence[str] | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw one measure of a PyMC model's sweep against n, an axis of the grid or the true values.

    Each method has a line, which is dashed for an estimator of yours, and each quantity has a panel
    for each setting. If there is only one method, the lines are the settings. Up to eight lines and
    nine settings are drawn.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned for a PyMC model.
    measure : str
        What to draw, such as "bias", "mse", "coverage", "width", "power" or "empirical_se".
    x : str, optional
        "n", "strength", an axis of `grid`, "case" for the dicts of `theta`, or "model". By default
        it is the first that varies.
    quantities : str or sequence of str, optional
        The quantities or variables to draw. By default up to three, starting with those that the
        findings name.
    where : dict, optional
        Draw only the cells that have these values, as in ``{"scale": 0.5}``.
    methods : str or sequence of str, optional
        Draw only these models and estimators, by the names in the legend.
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
    entries = _entries_along(sweep, x)
    figures = plotting.narrowed(
        sweep, entries, measure, quantities=quantities, where=where, methods=methods
    )
    figures = within_room(sweep, _in_lines(sweep, figures, x), measure, quantities is None)
    return draw_trends(sweep, figures, measure, x, ax)


def trend_axes(sweep: SweepReader) -> list[str]:
    """Models have no order, so they come last."""
    names = [name for name in sweep.varying if name != "protocol"]
    return sorted(names, key=lambda name: name == "model")


def _entries_along(sweep: SweepReader, x: str) -> pd.DataFrame:
    entries = entries_by_protocol(sweep, x)
    return entries[sweep.rows.loc[entries["row"], "cell"].map(sweep.axes[x].values).notna().values]


def trend_figures(sweep: SweepReader, measure: str, x: str) -> pd.DataFrame:
    """All that have a place along `x`, each with its `line` and its `facet`."""
    return _in_lines(sweep, figures_of(sweep, _entries_along(sweep, x), measure), x)


def _in_lines(sweep: SweepReader, figures: pd.DataFrame, x: str) -> pd.DataFrame:
    if _entries_along(sweep, x)["method"].nunique() > 1:
        return figures.assign(line=figures["method"], facet=figures["setting"])
    lines = {cell: sweep.cell_name(cell, without=[x, "protocol"]) for cell in sweep.cells}
    facets = figures["protocol"].map(sweep.source_of_truth) if len(sweep.protocols) > 1 else ""
    return figures.assign(line=figures["cell"].map(lines), facet=facets)


def within_room(
    sweep: SweepReader, figures: pd.DataFrame, measure: str, chooses_quantities: bool = True
) -> pd.DataFrame:
    """The lines and facets that the findings name, and a spread over the others."""
    found = model_highlights.found_rows(sweep, [measure])
    for column, most in (("facet", _USUAL_PANELS), ("line", len(_COLOURS))):
        named = figures.loc[figures.index.isin(found.index[found["named"]]), column]
        by_estimator = figures.drop_duplicates("estimator")[column] if column == "line" else []
        spread = evenly(figures[column].unique().tolist(), most)
        chosen = list(dict.fromkeys([*named, *by_estimator, *spread]))[:most]
        figures = figures[figures[column].isin(chosen)]
    if not chooses_quantities:
        return figures
    count = min(_USUAL_QUANTITIES, _USUAL_PANELS // figures["facet"].nunique())
    notable = model_highlights.notable_quantities(sweep, count, figures.index.unique(), [measure])
    return figures[figures["quantity"].isin(notable)]


def draw_trends(
    sweep: SweepReader, figures: pd.DataFrame, measure: str, x: str, ax: GivenAxes | None = None
) -> Figure:
    in_order = figures.sort_index(kind="stable")
    quantities = in_order["quantity"].unique().tolist()
    facets = in_order["facet"].unique().tolist()
    count = len(facets) * len(quantities)
    plotting.require_few_panels(count)

    across = len(facets) if len(facets) > 1 else len(quantities)
    grid = make_grid(count, ax=ax, columns=2 if across == 4 else min(across, 3), row_height=2.6)
    titles = style.plain_names(quantities, 34, lines=1)
    looks = _looks(sweep, figures, x)
    handles: Handles = {line: look.key() for line, look in looks.items() if line}
    places = iter(grid.axes)
    for quantity in quantities:
        drawn = []
        of_quantity = figures[figures["quantity"] == quantity]
        for facet in facets:
            axes = next(places)
            own = of_quantity[of_quantity["facet"] == facet]
            if own.empty:
                axes.set_axis_off()
                continue
            if measure in _ON_A_LOG_SCALE:
                use_log_scale(axes, "y", of_quantity["value"])
            handles |= _draw_lines(axes, _frame(axes, sweep, own, measure, x), looks)
            axes.set_title(f"{titles[quantity]}\n{style.plain(facet, 44)}".strip(), size=9)
            drawn.append(axes)
        limits = [limit for axes in drawn for limit in axes.get_ylim()]
        for axes in drawn:  # so that the eye can compare the facets
            axes.set_ylim(min(limits), max(limits))
    add_legend(grid, handles)
    return grid.figure


def _looks(sweep: SweepReader, figures: pd.DataFrame, x: str) -> dict[str, Look]:
    """A method keeps its look from figure to figure, if there are enough to go round."""
    estimators = figures.drop_duplicates("line").set_index("line")["estimator"]
    order = _entries_along(sweep, x)["method"].unique().tolist()
    if len(order) > len(_COLOURS) or not estimators.index.isin(order).all():
        order = estimators.index.tolist()
    looks = {}
    for line, colour, marker in zip(order, _COLOURS, _MARKERS, strict=False):
        if line in estimators:
            looks[line] = Look(colour, "-" if estimators[line] == POSTERIOR_MEAN else "--", marker)
    return looks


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


def _draw_lines(axes: Axes, figures: pd.DataFrame, looks: dict[str, Look]) -> Handles:
    handles: Handles = {}
    series = [(figures[figures["line"] == line], look) for line, look in looks.items()]
    series = [(own.sort_values("position"), look) for own, look in series if not own.empty]
    step = min(_POINTS_APART, _MOST_POINTS_APART / len(series))
    if len(series) > 2 and axes.get_autoscalex_on():
        axes.set_xmargin(0.1)
    for index, (own, look) in enumerate(series):
        earlier = set(axes.get_children())
        joined = own["value"].mask(own["dominated"])
        draw_line(axes, own["position"], joined, look, width=1.2)
        handles |= plotting.draw_figures(axes, own, look, value_on="y")
        points_aside = step * (index - (len(series) - 1) / 2)
        aside = ScaledTranslation(points_aside / 72, 0, axes.figure.dpi_scale_trans)
        for artist in set(axes.get_children()) - earlier:
            artist.set_transform(axes.transData + aside)
    return handles
