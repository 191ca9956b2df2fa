"""How every plot begins: with the right kind of result, and axes of its own or the user's."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from conjugacy.arguments import wrong_kind
from conjugacy.pages.export import NotebookFigure
from conjugacy.pages.style import ESTIMATOR_NAMES, plain_names, style_axes
from conjugacy.storage.results import is_model_sweep, kind_of

type GivenAxes = Axes | Sequence[Axes] | NDArray[np.object_]

ROW_HEIGHT = 2.9  # inches
PHONE_WIDTH = 3.95

_WIDTHS = {1: 6.5, 2: 9, 3: 10}  # inches, by the number of columns

_MADE_BY = {
    "sweep": "sweep",
    "model sweep": "sweep on a PyMC model",
    "fit": "fit",
    "validation": "validate or check_draws",
    "calibration": "calibrate",
}


class Grid(NamedTuple):
    figure: Figure
    axes: list[Axes]
    is_borrowed: bool
    """Whether the figure is the user's, whose size and layout are then left alone."""


def require_kind(result: xr.DataTree, *kinds: str) -> None:
    found = "model sweep" if is_model_sweep(result) else kind_of(result)
    if found == "model sweep" and found not in kinds:
        raise ValueError(
            "this figure is not for a sweep of a PyMC model, whose figures are plot_recovery, "
            "plot_quantities, plot_trends and plot_zip. ArviZ can plot its kept draws"
        )
    if found not in kinds:
        wanted = " or ".join(_MADE_BY[kind] for kind in kinds)
        raise ValueError(f"this figure needs a result of {wanted}, got one of {_MADE_BY[found]}")


def make_grid(
    count: int,
    *,
    ax: GivenAxes | None,
    columns: int = 1,
    row_height: float = ROW_HEIGHT,
    width: float | None = None,
) -> Grid:
    """Styled axes for `count` panels. The layout applies only to a new figure."""
    if ax is None:
        columns = min(columns, count)
        rows = math.ceil(count / columns)
        width = width or _WIDTHS[min(columns, 3)]
        figure = NotebookFigure(figsize=(width, rows * row_height + 0.55))
        figure.set_layout_engine("constrained", hspace=0.06, wspace=0.04)
        axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        grid = Grid(figure, axes, is_borrowed=False)
    else:
        grid = _borrowed_grid(ax, count)
    for each in grid.axes:
        style_axes(each)
    return grid


def _borrowed_grid(ax: GivenAxes, count: int) -> Grid:
    axes = list(np.asarray(ax, dtype=object).flat)
    if not all(isinstance(each, Axes) for each in axes):
        raise wrong_kind("ax", "a Matplotlib Axes, or a sequence of them", ax)
    if len(axes) != count:
        needed = "one panel, so ax must be one Axes"
        if count > 1:
            needed = f"{count} panels, so ax must be a sequence of {count} Axes"
        raise ValueError(f"this figure has {needed}; got {len(axes)}")
    return Grid(axes[0].get_figure(root=True), axes, is_borrowed=True)


def add_legend(grid: Grid, handles: Mapping[str, Artist]) -> None:
    """Under a figure of our own. In the user's figure, it stays within the first axes."""
    if not handles:
        return
    shown = plain_names(handles, 45)
    names = [ESTIMATOR_NAMES.get(label, shown[label]) for label in handles]
    artists = list(handles.values())
    if grid.is_borrowed:
        grid.axes[0].legend(artists, names, frameon=False, fontsize=8)
        return
    figure = grid.figure
    columns = _legend_columns(names, figure.get_figwidth())
    text_lines = sum(name.count("\n") + 1 for name in names) / columns
    figure.set_figheight(figure.get_figheight() + 0.2 * max(0, text_lines - 3))
    figure.legend(
        artists, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )


def _legend_columns(names: Sequence[str], figure_width: float) -> int:
    inches = [0.6 + 0.07 * max(map(len, name.split("\n"))) for name in names]
    if sum(inches) < figure_width:
        return len(names)
    return max(1, int(figure_width / max(inches)))
