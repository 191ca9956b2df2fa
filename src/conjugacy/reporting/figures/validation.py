"""Figures of a validation. `sampler` chooses among its samplers, and defaults to the first."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conjugacy.reporting.figures.style import GREY, OTHER_COLOURS, add_legend, label_axes, make_grid
from conjugacy_models import checks


def _each_target(
    result: xr.DataTree, sampler: str | None, labels: tuple[str, str]
) -> Iterator[tuple[Axes, xr.Dataset]]:
    summary = result["summary"].to_dataset()
    names = summary["sampler"].values
    rows = np.flatnonzero(
        names == (names[0] if sampler is None else checks.choice("sampler", sampler, set(names)))
    )
    if rows.size > 12:  # failures first
        rows = np.sort(
            rows[np.argsort(summary["verdict"].values[rows] == "pass", kind="stable")[:12]]
        )
    _, grid = make_grid(rows.size, 4 if rows.size > 4 else 2, 1.9 if rows.size > 4 else 2.9)
    for axes, row in zip(grid, rows, strict=True):
        at = summary.isel(row=row)
        label_axes(axes, f"{at['target'].item()}: {at['verdict'].item()}", *labels, width=26)
        axes.locator_params(nbins=3)
        yield axes, result["pictures"].to_dataset().isel(row=row)


def _finish(axes: Axes, handles: dict[str, object]) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    add_legend(figure, handles)
    return figure


def plot_ecdf(result: xr.DataTree, sampler: str | None = None) -> Figure:
    """The draws' CDF minus the exact one, with a band that allows for their dependence."""
    for axes, at in _each_target(result, sampler, ("exact CDF", "difference")):
        band = axes.fill_between(at["level"], -at["band"], at["band"], color="#dfe5ea", linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.8)
        if at["band"].isnull().all():
            axes.set(xlim=(0, 1), ylim=(-1, 1))
            axes.text(0.5, 0.3, "not measured", ha="center", size=9)
        (line,) = axes.plot(at["level"], at["ecdf_difference"], color=OTHER_COLOURS[0])
    return _finish(axes, {"ECDF minus exact CDF": line, "99% simultaneous band": band})


def plot_draws(result: xr.DataTree, sampler: str | None = None) -> Figure:
    """A histogram of the draws, under the exact density averaged over the same bins."""
    for axes, at in _each_target(result, sampler, ("θ", "density")):
        drawn = axes.fill_between(at["x"], at["drawn"], step="mid", color="#c9dcec", linewidth=0)
        (line,) = axes.plot(at["x"], at["exact"], color=OTHER_COLOURS[0], linewidth=1.2)
    return _finish(axes, {"draws": drawn, "exact posterior": line})
