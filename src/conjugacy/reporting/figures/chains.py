"""ArviZ's trace and rank plots and its summary, for kept draws."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.arguments import explains_wrong_calls
from conjugacy.reporting.figures.grid import GivenAxes, make_grid
from conjugacy.reporting.figures.kept_fits import describe_cell, shown_cells
from conjugacy.reporting.figures.kinds import require_kind
from conjugacy.reporting.figures.names import short_names
from conjugacy.reporting.figures.style import OTHER_COLOURS, label_axes
from conjugacy.sampling.imports import load_jax
from conjugacy.storage.results import kind_of
from conjugacy_models.checks import Array


def shown_draws(result: xr.DataTree, most: int | None = 4) -> dict[str, Array]:
    """Draws of shape (chain, draw), by a name for the fit. `most` limits a fit's unknowns."""
    require_kind(result, "sweep", "fit")
    if "posterior" not in result:
        raise ValueError("this result has no MCMC draws: it was run with exact_only")
    posterior = result["posterior"].to_dataset()
    theta = posterior["theta"].values
    if kind_of(result) == "sweep":
        return {describe_cell(result, cell): theta[:, :, cell, 0] for cell in shown_cells(result)}
    draws = {
        str(name).replace("_", " "): values.values
        for name, values in posterior.data_vars.items()
        if "group" not in values.dims
    }
    for i, group in enumerate(posterior["group"].values[:most]):
        draws[f"θ[{group}]"] = theta[:, :, i]
        if "sigma" in posterior:
            draws[f"σ[{group}]"] = posterior["sigma"].values[:, :, i]
    return dict(list(draws.items())[:most])


def _as_tree(draws: Mapping[str, Array]) -> xr.DataTree:
    chains, length = next(iter(draws.values())).shape
    variables = {f"fit_{i}": (("chain", "draw"), values) for i, values in enumerate(draws.values())}
    return xr.DataTree.from_dict(
        {"posterior": xr.Dataset(variables, {"chain": range(chains), "draw": range(length)})}
    )


def arviz_summary(draws: Mapping[str, Array], prob: float) -> pd.DataFrame:
    load_jax()
    import arviz_stats

    with np.errstate(all="ignore"):  # a failed fit's draws can be constant
        table = arviz_stats.summary(_as_tree(draws), ci_prob=prob, ci_kind="eti", round_to="none")
    return table.set_axis(list(draws)).rename_axis("fit").reset_index()


def _in_our_grid(
    plot: Callable[..., object],
    draws: Mapping[str, Array],
    *,
    xlabel: str,
    ylabel: str,
    ax: GivenAxes | None,
) -> Figure:
    """ArviZ draws into our own axes, so that pyplot's global state is left alone."""
    import arviz_plots

    tree = _as_tree(draws)
    data = tree["posterior"].to_dataset()
    grid = make_grid(len(draws), ax=ax, columns=2, row_height=2.3)
    figure = xr.Dataset({"figure": np.array(grid.figure, dtype=object)})
    axes_by_fit = xr.Dataset(
        {name: np.array(axes, dtype=object) for name, axes in zip(data, grid.axes, strict=True)}
    )
    collection = arviz_plots.PlotCollection(
        data,
        xr.DataTree.from_dict({"/": figure, "plot": axes_by_fit}),
        aes={"color": ["chain"], "overlay": ["chain"]},
        backend="matplotlib",
        color=list(OTHER_COLOURS),
    )
    plot(tree, plot_collection=collection, backend="matplotlib")
    for axes, title in zip(grid.axes, short_names(draws, 110), strict=True):
        label_axes(axes, title, xlabel, ylabel, width=56)
    return grid.figure


@explains_wrong_calls
def plot_trace(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw ArviZ's trace plot of a few kept fits, with one colour for each chain.

    Parameters
    ----------
    result : DataTree
        What `sweep` or `fit` returned, with MCMC.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> result = fit(pd.DataFrame({"cured": [1, 0, 0, 1]}), BetaBernoulli(alpha=2, beta=5))
    >>> plots.plot_trace(result).axes[0].get_xlabel()
    'draw'
    """
    draws = shown_draws(result)
    load_jax()
    import arviz_plots

    visuals = {"trace": {"linewidth": 0.4, "alpha": 0.7}, "divergence": False, "ticklabels": False}
    plot = partial(arviz_plots.plot_trace, visuals=visuals)
    return _in_our_grid(plot, draws, xlabel="draw", ylabel="value", ax=ax)


@explains_wrong_calls
def plot_rank(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw ArviZ's rank plot of the fits that `plot_trace` shows.

    Parameters
    ----------
    result : DataTree
        What `sweep` or `fit` returned, with MCMC.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> result = fit(pd.DataFrame({"cured": [1, 0, 0, 1]}), BetaBernoulli(alpha=2, beta=5))
    >>> plots.plot_rank(result).axes[0].get_xlabel()
    'fractional rank'
    """
    draws = shown_draws(result)
    load_jax()
    import arviz_plots

    # Its test assumes independent draws, hence the thinning. The warning is about its own code.
    plot = partial(arviz_plots.plot_rank, thin=True, visuals={"remove_axis": False})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return _in_our_grid(plot, draws, xlabel="fractional rank", ylabel="ECDF difference", ax=ax)


def can_be_ranked(result: xr.DataTree) -> bool:
    """Ranks compare chains, so they need several, and draws that vary."""
    return all(
        len(draws) > 1 and np.ptp(draws, axis=1).min() > 0 for draws in shown_draws(result).values()
    )
