"""Figures of a validation, with a panel for each target."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.pages.grid import GivenAxes, Grid, add_legend, make_grid, require_kind
from conjugacy.pages.style import GREY, OTHER_COLOURS, PALE_BLUE, label_axes
from conjugacy_models import checks

_MOST_TARGETS = 16


def _shown_targets(result: xr.DataTree, sampler: str | None) -> list[xr.Dataset]:
    """Each target's summary and curves. Of too many, those that did not pass come first."""
    require_kind(result, "validation")
    summary = result["summary"].to_dataset()
    names = summary["sampler"].values
    if sampler is None:
        sampler = names[0]
    rows = np.flatnonzero(names == checks.choice("sampler", sampler, dict.fromkeys(names)))
    passed = summary["verdict"].values[rows] == "pass"
    shown = np.sort(rows[np.argsort(passed, kind="stable")[:_MOST_TARGETS]])
    curves = result["pictures"].to_dataset()
    described = curves.assign(target=summary["target"], verdict=summary["verdict"])
    return [described.isel(row=row) for row in shown]


def _labelled_grid(
    targets: list[xr.Dataset], *, xlabel: str, ylabel: str, ax: GivenAxes | None
) -> Grid:
    if len(targets) > 4:
        grid = make_grid(len(targets), ax=ax, columns=4, row_height=1.9)
    else:
        grid = make_grid(len(targets), ax=ax, columns=2)
    letters = 26 if len(targets) > 4 else 36
    for axes, at in zip(grid.axes, targets, strict=True):
        name = at["target"].item()
        if at["coordinate"].item() not in ("θ", name):
            name += f", {at['coordinate'].item()}"
        label_axes(axes, f"{name}: {at['verdict'].item()}", xlabel, ylabel, width=letters)
        axes.locator_params(nbins=3)
    return grid


def plot_ecdf(
    result: xr.DataTree, sampler: str | None = None, *, ax: GivenAxes | None = None
) -> Figure:
    """Draw the draws' CDF minus the exact one, with a band that allows for their dependence.

    Parameters
    ----------
    result : DataTree
        What `validate` or `check_draws` returned. Each target has a panel, up to 16.
    sampler : str, optional
        Which of the result's samplers to draw. By default it is the first.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, check_draws, plots
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> result = check_draws(np.random.default_rng(1).beta(8, 19, size=(4, 500)), posterior)
    >>> plots.plot_ecdf(result).axes[0].get_xlabel()
    'exact CDF'
    """
    targets = _shown_targets(result, sampler)
    grid = _labelled_grid(targets, xlabel="exact CDF", ylabel="difference", ax=ax)
    for axes, at in zip(grid.axes, targets, strict=True):
        band = axes.fill_between(at["level"], -at["band"], at["band"], color="#dfe5ea", linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.8)
        if at["band"].isnull().all():
            axes.set(xlim=(0, 1), ylim=(-1, 1))
            axes.text(0.5, 0.3, "not measured", ha="center", size=9)
        (line,) = axes.plot(at["level"], at["ecdf_difference"], color=OTHER_COLOURS[0])
    add_legend(grid, {"ECDF minus exact CDF": line, "99% simultaneous band": band})
    return grid.figure


def plot_draws(
    result: xr.DataTree, sampler: str | None = None, *, ax: GivenAxes | None = None
) -> Figure:
    """Draw a histogram of the draws, under the exact density averaged over the same bins.

    Parameters
    ----------
    result : DataTree
        What `validate` or `check_draws` returned. Each target has a panel, up to 16.
    sampler : str, optional
        Which of the result's samplers to draw. By default it is the first.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, check_draws, plots
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> result = check_draws(np.random.default_rng(1).beta(8, 19, size=(4, 500)), posterior)
    >>> plots.plot_draws(result).axes[0].get_ylabel()
    'density'
    """
    targets = _shown_targets(result, sampler)
    grid = _labelled_grid(targets, xlabel="value", ylabel="density", ax=ax)
    for axes, at in zip(grid.axes, targets, strict=True):
        drawn = axes.fill_between(at["x"], at["drawn"], step="mid", color=PALE_BLUE, linewidth=0)
        (line,) = axes.plot(at["x"], at["exact"], color=OTHER_COLOURS[0], linewidth=1.2)
    add_legend(grid, {"draws": drawn, "exact posterior": line})
    return grid.figure
