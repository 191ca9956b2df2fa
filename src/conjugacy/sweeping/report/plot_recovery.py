"""Estimates and their intervals against the true values, replication by replication."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Handles,
    Look,
    draw_bars,
    draw_points,
    use_log_scale,
)
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid
from conjugacy.pages.numbers import level
from conjugacy.sweeping.report import model_highlights, plotting
from conjugacy.sweeping.report.reader import (
    SweepReader,
)

_SEEN_HERE = ("bias", "coverage")
_MOST_CELLS = 3
_MOST_NAMES = 4
_MOST_NAMES_FOR_ONE_CELL = 9
MOST_INTERVALS = 200
_FAR_OUT = 8  # in interquartile ranges beyond the quartiles


def plot_recovery(
    result: xr.DataTree,
    quantities: str | Sequence[str] | None = None,
    *,
    where: dict[str, float | str] | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw a PyMC model's posterior means and intervals against the true values.

    Where a panel has one true value, the replications are in order of their estimates.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned for a PyMC model.
    quantities : str or sequence of str, optional
        A row of panels for each. A variable's name puts its elements in one panel. By default,
        the few variables with the most bias and the lowest coverage are drawn.
    where : dict, optional
        Draw the cells that have these values, as in ``{"n": 20, "protocol": "fixed"}``. By
        default up to three are drawn, starting with those that the findings name.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import plots, sweep
    >>> result = sweep(regression, n=[20, 50])  # doctest: +SKIP
    >>> figure = plots.plot_recovery(result, "slope", where={"n": 20})  # doctest: +SKIP
    """
    sweep = plotting.read_for_plot(result)
    if not sweep.has_mcmc:
        raise ValueError("this sweep has no posteriors: it was run with exact_only")
    cells = sweep.cells_where(where) if where else usual_cells(sweep)
    if quantities is None:
        quantities = notable_variables(sweep, len(cells))
    sweep.rows_named(quantities)
    names = [quantities] if isinstance(quantities, str) else quantities
    count = len(names) * len(cells)
    plotting.require_few_panels(count)

    columns = min(len(cells), 4) if len(cells) > 1 else 3
    grid = make_grid(count, ax=ax, columns=columns, row_height=2.7)
    titles = style.plain_names(names, 34, lines=1)
    places = iter(grid.axes)
    handles: Handles = {}
    for name in names:
        rows = sweep.rows_named(name)
        with_one_truth = []
        for cell in cells:
            axes = next(places)
            own = rows.index[rows["cell"] == cell]
            fits = _replications(sweep, own)
            handles |= _draw_panel(axes, fits, sweep.prob)
            if fits["truth"].nunique() == 1:
                with_one_truth.append(axes)
            elements = f" ({len(own):,} elements)" if len(own) > 1 else ""
            title = f"{titles[name]}{elements}\n{style.plain(sweep.cell_name(cell), 44)}"
            axes.set_title(title.strip(), size=9)
        limits = [limit for axes in with_one_truth for limit in axes.get_ylim()]
        for axes in with_one_truth:  # so that the eye can compare the cells
            axes.set_ylim(min(limits), max(limits))
    add_legend(grid, handles)
    return grid.figure


def usual_cells(sweep: SweepReader) -> list[int]:
    return model_highlights.notable_cells(sweep, _MOST_CELLS, _SEEN_HERE)


def notable_variables(sweep: SweepReader, cells: int) -> list[str]:
    most = _MOST_NAMES if cells > 1 else _MOST_NAMES_FOR_ONE_CELL
    notable = sweep.informed_rows["quantity"].isin(
        model_highlights.notable_quantities(sweep, most, measures=_SEEN_HERE)
    )
    return sweep.informed_rows.loc[notable, "variable"].unique().tolist()


def _replications(sweep: SweepReader, rows: pd.Index) -> pd.DataFrame:
    """A fair sample over these rows and their replications, and the same one at every call."""
    estimates = sweep.result["estimates"].to_dataset()
    names = ("truth", "estimate", "lower", "upper", "converged")
    first = slice(MOST_INTERVALS)
    fits = pd.DataFrame({name: estimates[name].values[rows, first].ravel() for name in names})
    return fits.sample(min(len(fits), MOST_INTERVALS), random_state=0)


def _draw_panel(axes: Axes, fits: pd.DataFrame, prob: float) -> Handles:
    fits = fits[np.isfinite(fits["estimate"])]
    if fits.empty:
        axes.set_axis_off()
        return {}
    if fits["truth"].nunique() == 1:
        x = fits["estimate"].rank(method="first")
        xlabel = "data sets, sorted by estimate"
        axes.axhline(fits["truth"].iloc[0], color="black", linewidth=0.9, zorder=4)
    else:
        x = fits["truth"]
        xlabel = "true value" + _fit_the_axes(axes, fits)
        ends = [x.min(), x.max()]
        axes.plot(ends, ends, color="black", linewidth=0.9, zorder=4)
    style.label_axes(axes, "", xlabel, "estimate")

    handles: Handles = {"true value": Line2D([], [], color="black", linewidth=0.9)}
    holds = (fits["lower"] <= fits["truth"]) & (fits["truth"] <= fits["upper"])
    converged = fits["converged"].astype(bool)
    kinds = {
        f"{level(prob)} interval holds it": (converged & holds, Look(plotting.BLUE, "-", "o")),
        f"{level(prob)} interval misses it": (converged & ~holds, Look(plotting.MISS, "-", "s")),
        "fit did not converge": (~converged, Look("#444444", "-", "^")),
    }
    for label, (chosen, look) in kinds.items():
        if not chosen.any():
            continue
        some = fits[chosen]
        draw_bars(axes, x[chosen], some["lower"], some["upper"], look, width=0.7).set_alpha(0.35)
        draw_points(axes, x[chosen], some["estimate"], look._replace(size=2.2))
        handles[label] = look.key()
    return handles


def _fit_the_axes(axes: Axes, fits: pd.DataFrame) -> str:
    """Keep a few huge true values from flattening the rest. Returns what the label must add."""
    truth = fits["truth"]
    low, high = truth.quantile([0.25, 0.75])
    reach = _FAR_OUT * (high - low)
    inside = fits[truth.between(low - reach, high + reach)]
    if len(inside) == len(fits) or inside["truth"].nunique() < 2:
        return ""
    if (fits[["truth", "lower"]] > 0).all(axis=None):
        use_log_scale(axes, "x", truth)
        use_log_scale(axes, "y", fits[["truth", "lower", "upper"]])
        return ""
    axes.set_xlim(_padded(inside["truth"]))
    axes.set_ylim(_padded(inside[["truth", "lower", "upper"]]))
    return f" ({len(fits) - len(inside)} far out, not shown)"


def _padded(values: pd.Series | pd.DataFrame) -> tuple[float, float]:
    low = np.nanmin(values)
    high = np.nanmax(values)
    return low - 0.05 * (high - low), high + 0.05 * (high - low)
