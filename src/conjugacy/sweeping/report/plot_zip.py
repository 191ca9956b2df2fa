"""The zip plot of Morris, White and Crowther (2019), which shows why intervals miss."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from conjugacy.pages import style
from conjugacy.pages.drawing import Handles, Look, draw_bars, in_percent
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid
from conjugacy.pages.numbers import level, percent
from conjugacy.sweeping.records import Records
from conjugacy.sweeping.report import plotting
from conjugacy.sweeping.report.methods import entries_by_protocol

MOST_INTERVALS = 200
_USUAL_PANELS = 9
_SHOWN_ENDS = (0.01, 0.99)  # a few huge intervals would flatten the rest


def plot_zip(
    result: xr.DataTree,
    quantities: str | Sequence[str] | None = None,
    *,
    where: dict[str, float | str] | None = None,
    methods: str | Sequence[str] | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw each method's intervals, ranked from the best centred to the worst miss.

    Intervals that cover as stated change colour at the dotted line. Misses on one side show a
    bias, and too many on both sides show intervals that are too narrow. A panel has at most 200
    intervals, evenly spaced in rank.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned for a PyMC model, or for several.
    quantities : str or sequence of str, optional
        The quantities or variables to draw. By default one: of those for which the most methods
        give intervals, the one with the lowest coverage.
    where : dict, optional
        Draw the settings that have these values, as in ``{"n": 20}``. By default the one with the
        lowest coverage is drawn.
    methods : str or sequence of str, optional
        The models and estimators to draw. By default up to nine, with the lowest coverage.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import plots, sweep
    >>> result = sweep(models, n=[3, 10], theta={"mu": 0.5, "tau": 0.3})  # doctest: +SKIP
    >>> figure = plots.plot_zip(result, "mu", where={"n": 3})  # doctest: +SKIP
    """
    sweep = plotting.read_for_plot(result)
    figures = plotting.narrowed(
        sweep,
        entries_by_protocol(sweep),
        "coverage",
        quantities=quantities,
        where=where,
        methods=methods,
    )
    if quantities is None:
        figures = _worst(figures, "quantity")
    if not where:
        figures = _worst(figures, "setting")
    if methods is None:
        lowest = figures.groupby("method")["value"].min().nsmallest(_USUAL_PANELS)
        figures = figures[figures["method"].isin(lowest.index)]
    plotting.require_few_panels(len(figures))

    count = figures["method"].nunique()
    columns = count if 1 < count <= 4 else 3
    grid = make_grid(len(figures), ax=ax, columns=columns, row_height=2.7)
    names = style.plain_names(figures["method"], 28, lines=1)
    places = iter(grid.axes)
    handles: Handles = {}
    for _, of_quantity in figures.groupby("quantity", sort=False):
        limits = []
        for _, own in of_quantity.groupby("setting", sort=False):
            for each in own.itertuples():
                axes = next(places)
                records = sweep.records(each.Index, each.estimator)
                assert records is not None  # whatever has a coverage is listed
                handles |= _draw_panel(axes, records, each.quantity, sweep.prob)
                title = f"{names[each.method]}: {percent(each.value)}"
                axes.set_title(f"{title}\n{style.plain(each.setting, 40)}".strip(), size=9)
                limits.append((axes, axes.get_xlim()))
        ends = [end for _, own_ends in limits for end in own_ends]
        for axes, _ in limits:  # so that the eye can compare the widths
            axes.set_xlim(min(ends), max(ends))
    add_legend(grid, handles)
    return grid.figure


def _worst(figures: pd.DataFrame, column: str) -> pd.DataFrame:
    groups = figures.groupby(column, sort=False).agg(
        count=("method", "nunique"), lowest=("value", "min")
    )
    chosen = groups.sort_values(["count", "lowest"], ascending=[False, True], kind="stable").index[
        0
    ]
    return figures[figures[column] == chosen]


def _ranked(records: Records) -> Records:
    """By the error as a share of the interval's reach on that side, which passes 1 in a miss.

    For an interval of so many standard errors, this is the order of the z statistics.
    """
    error = records.series("error")
    reach = np.where(error > 0, records.estimate - records.lower, records.upper - records.estimate)
    with np.errstate(divide="ignore", invalid="ignore"):
        stretch = np.abs(error) / np.abs(reach)
    return records.take(np.lexsort([np.nan_to_num(stretch), -records.series("covered")]))


def _draw_panel(axes: Axes, records: Records, quantity: str, prob: float) -> Handles:
    records = _ranked(records.take(records.gives("covered")))
    count = records.truth.size
    is_fixed = np.ptp(records.truth) == 0
    shown = min(count, MOST_INTERVALS)
    heights = (np.arange(shown) + 0.5) / shown
    some = records.take((heights * count).astype(int))
    origin = 0 if is_fixed else some.truth
    lower, upper = some.lower - origin, some.upper - origin
    centre = some.truth[0] if is_fixed else 0

    finite = np.array([end for end in (*lower, *upper, centre) if math.isfinite(end)])
    left, right = np.quantile(finite, _SHOWN_ENDS)
    left, right = min(left, centre), max(right, centre)
    room = 0.08 * (right - left) or 1.0
    axes.set_xlim(left - room, right + room)
    far = 1e3 * room  # an infinite end would not be drawn
    lower, upper = np.maximum(lower, left - far), np.minimum(upper, right + far)

    handles: Handles = {}
    holds = some.series("covered") == 1
    for label, chosen, colour in (
        ("interval holds the true value", holds, plotting.BLUE),
        ("interval misses it", ~holds, plotting.MISS),
    ):
        look = Look(colour, "-")
        draw_bars(axes, heights[chosen], lower[chosen], upper[chosen], look, 0.6, along="x")
        handles[label] = look.key()
    axes.axvline(centre, color="black", linewidth=0.9)
    axes.axhline(prob, color="black", linewidth=0.9, linestyle=":")
    axes.set_ylim(0, 1.02)
    in_percent(axes.yaxis)
    style.label_axes(axes, "", quantity if is_fixed else f"{quantity} − true value", "centile")
    handles["true value"] = Line2D([], [], color="black", linewidth=0.9)
    handles[f"the stated {level(prob)}"] = Line2D(
        [], [], color="black", linewidth=0.9, linestyle=":"
    )
    return handles
