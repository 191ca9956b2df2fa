"""Figures of a calibration."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conjugacy.calibration.verdict import CONSTANT, worst_first
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid, require_kind
from conjugacy.pages.numbers import percent
from conjugacy.pages.style import GREY, OTHER_COLOURS, label_axes, plain_names
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy_models.checks import Array

MOST_PANELS = 12
_BAND_COLOUR = "#dfe5ea"


def plot_calibration(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw the ranks' CDF minus the uniform one, with the band that the tests allow.

    Parameters
    ----------
    result : DataTree
        What `calibrate` returned. Each quantity has a panel. Of more than 12, the first panel
        holds them all, and the rest have the log likelihood and those furthest from uniform.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import load, plots
    >>> plots.plot_calibration(load("my-calibration")).savefig("ranks.png")  # doctest: +SKIP
    """
    require_kind(result, "calibration")
    summary = result["summary"].to_dataset()
    panels = _panels(summary)
    columns = 4 if len(panels) > 6 or len(panels) == 4 else 3
    grid = make_grid(len(panels), ax=ax, columns=columns, row_height=2.1)
    handles: dict[str, Artist] = {}
    for place, (axes, (title, rows)) in enumerate(zip(grid.axes, panels, strict=True)):
        failed = summary["verdict"].values[rows] == "fail"
        handles |= _draw(axes, result["ecdf"].to_dataset().isel(quantity=rows), failed)
        is_labelled = grid.is_borrowed or place % columns == 0
        label_axes(axes, "", "fractional rank", "ECDF minus uniform" if is_labelled else "")
        axes.set_title(title, size=10)
    add_legend(grid, handles)
    return grid.figure


def _panels(summary: xr.Dataset) -> list[tuple[str, Array]]:
    """Each panel's title, and its rows of the summary."""
    labels = summary["quantity"].values.tolist()
    tested = np.flatnonzero(summary["verdict"].values != CONSTANT)
    panels = []
    alone = tested
    if not 0 < tested.size <= MOST_PANELS:
        panels.append((f"all {tested.size:,} together", tested))
        alone = np.array([row for row in worst_first(summary, MOST_PANELS - 1) if row in tested])
    titles = plain_names((labels[row] for row in alone), width=24)
    titles[LOG_LIKELIHOOD] = "joint log likelihood"
    return [*panels, *((titles[labels[row]], np.array([row])) for row in alone)]


def _draw(axes: Axes, ecdf: xr.Dataset, failed: Array) -> dict[str, Artist]:
    levels = ecdf["level"].values

    def difference(name: str) -> Array:
        """With the zero at either end."""
        inner = np.atleast_2d(ecdf[name].values - levels)
        return np.pad(inner, [(0, 0), (1, 1)])

    x = np.concatenate([[0], levels, [1]])
    band = axes.fill_between(
        x, difference("lower")[0], difference("upper")[0], color=_BAND_COLOUR, linewidth=0
    )
    handles: dict[str, Artist] = {"allowed by the tests": band}
    axes.axhline(0, color=GREY, linewidth=0.8)
    curves = difference("share")
    is_crowd = len(curves) > 1
    kinds = [("no error shown", ~failed, OTHER_COLOURS[0]), ("fails", failed, OTHER_COLOURS[1])]
    for name, chosen, colour in kinds:
        if chosen.any():
            handles[name], *_ = axes.plot(
                x, curves[chosen].T, color=colour, linewidth=0.4 if is_crowd else 1.5
            )
    axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    axes.yaxis.set_major_formatter(lambda share, _: percent(round(share, 6)))
    return handles
