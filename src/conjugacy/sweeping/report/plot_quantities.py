"""Every quantity at once, on measures that have no units."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Handles,
    Look,
    in_percent,
    use_log_scale,
)
from conjugacy.pages.grid import PHONE_WIDTH, GivenAxes, add_legend, make_grid
from conjugacy.sweeping.report import model_highlights, plotting
from conjugacy.sweeping.report.reader import (
    POSTERIOR_MEAN,
    SweepReader,
    evenly,
)

MOST_BARS = 150
"""A variable with more elements is drawn without error bars, which would hide its points."""

_FEW_QUANTITIES = 12
_CELLS_FOR_FEW = 8
_CELLS_FOR_MANY = 3
_MARKERS = "osD^vP<>phXd"  # one for each cell, since the colours come round again
_MOST_HEIGHT = 11  # inches, of the lines that each hold several cells
_USUAL_LINES = 36
_MOST_LINES = 100
_SHARED_LINES = 16
_LEAST_LINES_TO_NAME = 8
MOST_RATIOS = 2


class _Column(NamedTuple):
    label: str
    figures: pd.DataFrame
    reference: float | None = None
    is_rate: bool = False
    is_log: bool = False


class _Layout(NamedTuple):
    """From the top down, in lines of text."""

    positions: dict[str, float]
    heights: dict[str, float]
    ticks: dict[float, str]
    boundaries: list[float]
    lines: int


def plot_quantities(
    result: xr.DataTree,
    quantities: str | Sequence[str] | None = None,
    *,
    where: dict[str, float | str] | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw the bias and coverage of all a PyMC model's quantities, one below another.

    Bias is shown as a share of the root MSE. Shrinkage, and the posterior mean's risk over that of
    your first two estimators, get panels where the sweep has them.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned for a PyMC model.
    quantities : str or sequence of str, optional
        Draw only these quantities or variables. By default all are drawn.
    where : dict, optional
        Draw the cells that have these values, as in ``{"n": 20}``. By default those that the
        findings are about are drawn, up to 12. Others make up eight, or three for many quantities.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import plots, sweep
    >>> figure = plots.plot_quantities(sweep(eight_schools), "theta")  # doctest: +SKIP
    """
    sweep = plotting.read_for_plot(result)
    rows = sweep.informed_rows if quantities is None else sweep.rows_named(quantities)
    cells = sweep.cells_where(where) if where else usual_cells(sweep, rows)
    if len(cells) > len(_MARKERS):
        raise ValueError(
            f"this figure holds at most {len(_MARKERS)} cells, and where leaves {len(cells):,}"
        )
    return _draw(sweep, rows, cells, ax, is_narrow=False)


def draw_for_a_phone(sweep: SweepReader) -> Figure:
    """What `plot_quantities` draws by default, with the panels one below another."""
    return _draw(
        sweep, sweep.informed_rows, usual_cells(sweep, sweep.informed_rows), ax=None, is_narrow=True
    )


def _draw(
    sweep: SweepReader,
    rows: pd.DataFrame,
    cells: list[int],
    ax: GivenAxes | None,
    *,
    is_narrow: bool,
) -> Figure:
    rows = rows[rows["cell"].isin(cells)]
    layout = _lay_out(rows)
    columns = [column for column in _columns(sweep) if column.figures.index.isin(rows.index).any()]
    if not columns:
        raise ValueError("this sweep has no figures for those quantities in those cells")

    is_crowded = len(layout.positions) > layout.lines
    line_height = 0.17
    if layout.lines <= _USUAL_LINES:
        line_height = max(0.2, min(0.1 * len(cells), _MOST_HEIGHT / layout.lines))
    height = max(1.6, layout.lines * line_height + 0.6)
    if is_narrow:
        grid = make_grid(len(columns), ax=ax, row_height=height + 0.4, width=PHONE_WIDTH)
    else:
        grid = make_grid(len(columns), ax=ax, columns=len(columns), row_height=height)
    looks = {
        cell: Look(colour, marker=marker)
        for cell, colour, marker in zip(cells, cycle(plotting.COLOURS), _MARKERS, strict=False)
    }
    handles: Handles = {}
    if len(sweep.cells) > 1:
        handles = {sweep.cell_name(cell): look.key() for cell, look in looks.items()}
    if is_crowded:
        looks = {cell: look._replace(size=2.5) for cell, look in looks.items()}
    for axes, column in zip(grid.axes, columns, strict=True):
        figures = column.figures[column.figures.index.isin(rows.index)]
        _frame(axes, column._replace(figures=figures), layout)
        figures = plotting.with_bars(figures, column.label, is_linear=axes.get_xscale() == "linear")
        elements = figures.groupby("variable")["quantity"].transform("nunique")
        figures["low"] = figures["low"].where(elements <= MOST_BARS)
        for index, (cell, look) in enumerate(looks.items()):
            own = figures[figures["cell"] == cell]
            aside = 0.7 * ((index + 0.5) / len(cells) - 0.5)
            positions = [
                layout.positions[name] + aside * layout.heights[name] for name in own["quantity"]
            ]
            own = own.assign(position=np.array(positions))
            handles |= plotting.draw_figures(axes, own, look, value_on="x")
    names = style.plain_names(layout.ticks.values(), 24 if is_narrow else 32, lines=1)
    for axes in grid.axes if is_narrow else grid.axes[:1]:
        axes.set_yticks(list(layout.ticks), [names[name] for name in layout.ticks.values()])
    add_legend(grid, handles)
    return grid.figure


def usual_cells(sweep: SweepReader, rows: pd.DataFrame) -> list[int]:
    has_room = rows["quantity"].nunique() <= _FEW_QUANTITIES
    usual = _CELLS_FOR_FEW if has_room else _CELLS_FOR_MANY
    found = model_highlights.found_rows(sweep)["cell"].unique()[: len(_MARKERS)].tolist()
    others = [cell for cell in model_highlights.notable_cells(sweep, usual) if cell not in found]
    return sorted([*found, *others][: max(usual, len(found))])


def _columns(sweep: SweepReader) -> list[_Column]:
    main = sweep.estimators[0]
    risk = sweep.figures("mse", main)
    bias = sweep.figures("bias", main)
    root_mse = risk["value"] ** 0.5
    relative = bias.assign(value=bias["value"] / root_mse, mcse=bias["mcse"] / root_mse)
    whose = "" if main == POSTERIOR_MEAN else f" of {main}"
    columns = [
        _Column(f"bias ÷ root MSE{whose}", relative, reference=0),
        _Column("coverage", sweep.figures("coverage"), sweep.prob, is_rate=True),
        _Column("shrinkage", sweep.figures("shrinkage"), is_rate=True),
    ]
    for name in sweep.user_estimators[:MOST_RATIOS]:
        label = f"risk ÷ that of {name}"
        columns.append(_Column(label, _risk_ratio(sweep, name), reference=1, is_log=True))
    return columns


def _risk_ratio(sweep: SweepReader, name: str) -> pd.DataFrame:
    """On the data sets where both gave an estimate.

    Its error is that of the paired difference, which is the ratio's where the ratio is 1.
    """
    ours = sweep.figures("mse")
    theirs = sweep.figures("mse", name).reindex(ours.index)
    excess = sweep.figures("excess_mse", name).reindex(ours.index)
    ratio = 1 - excess["value"] / theirs["value"]
    figures = ours.assign(
        value=ratio,
        mcse=np.minimum(ratio, 1) * excess["mcse"] / theirs["value"],
        dominated=ours["dominated"] | theirs["dominated"].eq(True),
    )
    return figures[np.isfinite(ratio)]


def _lay_out(rows: pd.DataFrame) -> _Layout:
    """Each variable gets a line for each element, or else shares a few lines among them all."""
    elements = rows.groupby("variable", sort=False)["quantity"].unique()
    sizes = elements.map(len)
    most = _USUAL_LINES
    while most > 1 and sizes.clip(upper=most).sum() > _USUAL_LINES:
        most -= 1
    positions: dict[str, float] = {}
    heights: dict[str, float] = {}
    ticks: dict[float, str] = {}
    boundaries = []
    top = 0
    for variable, names in elements.items():
        lines = len(names) if len(names) <= most else min(most, _SHARED_LINES)
        own = top + lines * (np.arange(len(names)) + 0.5) / len(names)
        positions.update(zip(names, own, strict=True))
        heights.update(dict.fromkeys(names, lines / len(names)))
        if lines == len(names):
            ticks.update(zip(own, names, strict=True))
        elif lines >= _LEAST_LINES_TO_NAME:
            # The first and last would crowd the names above and below.
            some = evenly(range(len(names)), lines // 2 + 1)[1:-1]
            ticks.update(zip(own[some], names[some], strict=True))
        else:
            ticks[top + lines / 2] = f"{variable} ({len(names):,} elements)"
        if len(names) > 1:
            boundaries += [top, top + lines]
        top += lines

    # Past a page's height, variables share lines too, and only some are named.
    squeeze = min(1, _MOST_LINES / top)
    return _Layout(
        {name: squeeze * position for name, position in positions.items()},
        {name: squeeze * height for name, height in heights.items()},
        {squeeze * tick: ticks[tick] for tick in evenly(list(ticks), _MOST_LINES)},
        [squeeze * boundary for boundary in boundaries],
        min(top, _MOST_LINES),
    )


def _frame(axes: Axes, column: _Column, layout: _Layout) -> None:
    style.label_axes(axes, "", column.label, "", width=28)
    if layout.lines > _SHARED_LINES:  # the foot of the figure may be off the screen
        axes.tick_params(axis="x", labeltop=True)
        axes.set_title(axes.get_xlabel(), size=9.5, y=1.0, pad=22)
    axes.locator_params(axis="x", nbins=4)
    axes.set_ylim(layout.lines, 0)
    axes.set_yticks([])
    axes.grid(False, axis="y")
    axes.hlines(
        layout.boundaries,
        0,
        1,
        transform=axes.get_yaxis_transform(),
        color="#d8dde2",
        linewidth=0.7,
    )
    if column.is_log:
        use_log_scale(axes, "x", [1, *column.figures["value"]])
    if column.is_rate:
        in_percent(axes.xaxis)
    if column.reference is not None:
        axes.axvline(column.reference, color=style.GREY, linewidth=0.9, zorder=3)
