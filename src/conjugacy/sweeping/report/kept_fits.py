"""The fits whose draws a sweep keeps: which to show, their names, and their posteriors."""

from collections.abc import Sequence
from textwrap import shorten

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.pages.chains import Draws
from conjugacy.pages.grid import GivenAxes
from conjugacy.pages.kinds import require_kind
from conjugacy.pages.panels import panels, posterior_panel
from conjugacy.sweeping.report.cell_names import CellNames, prior_title
from conjugacy_models import checks


def _kept_fits(result: xr.DataTree) -> xr.Dataset:
    if "kept_fits" not in result:
        raise ValueError("this sweep has no MCMC draws: it was run with exact_only")
    return result["kept_fits"].to_dataset()


def shown_cells(result: xr.DataTree) -> list[int]:
    """For each family, a middle cell, and the cell whose first kept fit has the worst R-hat."""
    kept = _kept_fits(result)
    families = kept["model"].values
    r_hats = np.nan_to_num(kept["rhat"].values[:, 0], nan=np.inf)
    cells = []
    for family in dict.fromkeys(families):
        own = np.flatnonzero(families == family)
        cells.append(int(own[own.size // 2]))
        cells.append(int(own[r_hats[own].argmax()]))
    return list(dict.fromkeys(cells))


def describe_cell(result: xr.DataTree, cell: int) -> str:
    at = _kept_fits(result).isel(cell=cell)
    names = CellNames(result)
    title = shorten(prior_title(at["model"].item(), at["prior"].item()), 45, placeholder="…")
    description = f"cell {cell}: {title}, n = {names.value('n', float(at['n']))}"
    if np.isnan(at["strength"]):
        return description
    return f"{description}, m = {names.value('strength', float(at['strength']))}"


def plot_posteriors(
    result: xr.DataTree, cells: Sequence[int] | None = None, *, ax: GivenAxes | None = None
) -> Figure:
    """Draw the first kept fit of some of a sweep's cells, under the exact density.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned, with MCMC.
    cells : sequence of int, optional
        The cells' numbers. By default each family shows a middle cell and its worst R-hat.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, plots, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=10, theta=0.3, replications=2)
    >>> len(plots.plot_posteriors(result, cells=[0]).axes)
    1
    """
    require_kind(result, "sweep")
    kept = _kept_fits(result)
    draws = result["posterior"].to_dataset()["theta"].values
    if cells is None or not np.size(cells):
        cells = shown_cells(result)
    count = kept.sizes["cell"]
    numbers = checks.counts("cells", cells, least=-count, most=count - 1)
    specs = []
    for cell in numbers.astype(int).ravel().tolist():
        x = kept["x"].values[cell]
        density = kept["density"].values[cell]
        specs.append(posterior_panel(describe_cell(result, cell), x, density, draws[:, :, cell, 0]))
    return panels(specs, ax=ax)


def kept_draws(result: xr.DataTree) -> Draws:
    """Of the first fit of each cell that is shown."""
    theta = result["posterior"]["theta"].values
    return {describe_cell(result, cell): theta[:, :, cell, 0] for cell in shown_cells(result)}
