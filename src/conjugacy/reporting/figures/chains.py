"""ArviZ's trace and rank plots and its summary, for kept draws."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.reporting.figures.names import short_names
from conjugacy.reporting.figures.style import OTHER_COLOURS, label_axes, make_grid
from conjugacy.reporting.figures.sweep import describe_cell, shown_cells
from conjugacy.sampling.imports import load_jax
from conjugacy.storage.results import kind_of
from conjugacy_models.checks import Array


def shown_draws(result: xr.DataTree, most: int = 4) -> dict[str, Array]:
    """Draws of shape (chain, draw), by a name for the fit."""
    if "posterior" not in result:
        raise ValueError("this result has no MCMC draws: it was run with exact_only")
    posterior = result["posterior"].to_dataset()
    theta = posterior["theta"].values
    if kind_of(result) == "sweep":
        return {describe_cell(result, cell): theta[:, :, cell, 0] for cell in shown_cells(result)}
    draws = {
        str(name).replace("_", " "): posterior[name].values
        for name in posterior.data_vars
        if name != "theta"
    }
    draws |= {
        f"θ[{name}]": theta[:, :, i] for i, name in enumerate(posterior["group"].values[:most])
    }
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
    plot: Callable[..., Any], draws: Mapping[str, Array], labels: tuple[str, str], **options: Any
) -> Figure:
    """ArviZ draws into our own axes, so that pyplot's global state is left alone."""
    load_jax()
    import arviz_plots

    tree = _as_tree(draws)
    data = tree["posterior"].to_dataset()
    figure, grid = make_grid(len(draws), 2, 2.3)
    targets = xr.Dataset(
        {name: ((), np.array(axes, dtype=object)) for name, axes in zip(data, grid, strict=True)}
    )
    collection = arviz_plots.PlotCollection(
        data,
        xr.DataTree.from_dict(
            {"/": xr.Dataset({"figure": np.array(figure, dtype=object)}), "plot": targets}
        ),
        aes={"color": ["chain"], "overlay": ["chain"]},
        backend="matplotlib",
        color=list(OTHER_COLOURS),
    )
    plot(tree, plot_collection=collection, backend="matplotlib", **options)
    for axes, title in zip(grid, short_names(draws, 110), strict=True):
        label_axes(axes, title, *labels, width=56)
    return figure


def plot_trace(result: xr.DataTree) -> Figure:
    """ArviZ's trace plot of a few kept fits, one colour a chain."""
    load_jax()
    import arviz_plots

    visuals = {"trace": {"linewidth": 0.4, "alpha": 0.7}, "divergence": False, "ticklabels": False}
    return _in_our_grid(
        arviz_plots.plot_trace, shown_draws(result), ("draw", "value"), visuals=visuals
    )


def plot_rank(result: xr.DataTree) -> Figure:
    """ArviZ's rank plot of the same fits."""
    load_jax()
    import arviz_plots

    labels = "fractional rank", "ECDF difference"
    # Its test assumes independent draws, hence the thinning. The warning is about its own code.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return _in_our_grid(
            arviz_plots.plot_rank,
            shown_draws(result),
            labels,
            thin=True,
            visuals={"remove_axis": False},
        )


def can_be_ranked(result: xr.DataTree) -> bool:
    """Ranks compare chains, so they need several, and draws that vary."""
    return all(
        len(draws) > 1 and np.ptp(draws, axis=1).min() > 0 for draws in shown_draws(result).values()
    )
