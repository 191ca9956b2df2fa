"""ArviZ's trace and rank plots and its summary, for kept draws."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.pages import pictures
from conjugacy.pages.blocks import Block, Heading, Table, Text
from conjugacy.pages.grid import GivenAxes, make_grid
from conjugacy.pages.numbers import some_of
from conjugacy.pages.style import OTHER_COLOURS, label_axes, short_names
from conjugacy.sampling.runtime import load_jax
from conjugacy_models.checks import Array

type Draws = Mapping[str, Array]
"""Of shape (chain, draw), by a name for the unknown."""

MOST_DRAWN = 4
_MOST_ROWS = 20
_KEPT = "unknowns whose draws were kept"


def _as_tree(draws: Draws) -> xr.DataTree:
    chains, length = next(iter(draws.values())).shape
    variables = {f"fit_{i}": (("chain", "draw"), values) for i, values in enumerate(draws.values())}
    return xr.DataTree.from_dict(
        {"posterior": xr.Dataset(variables, {"chain": range(chains), "draw": range(length)})}
    )


def arviz_summary(draws: Draws, prob: float) -> pd.DataFrame:
    load_jax()
    import arviz_stats

    with np.errstate(all="ignore"):  # a failed fit's draws can be constant
        table = arviz_stats.summary(_as_tree(draws), ci_prob=prob, ci_kind="eti", round_to="none")
    return table.set_axis(list(draws)).rename_axis("fit").reset_index()


def _in_our_grid(
    plot: Callable[..., object],
    draws: Draws,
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


def trace_figure(draws: Draws, ax: GivenAxes | None = None) -> Figure:
    load_jax()
    import arviz_plots

    visuals = {"trace": {"linewidth": 0.4, "alpha": 0.7}, "divergence": False, "ticklabels": False}
    plot = partial(arviz_plots.plot_trace, visuals=visuals)
    return _in_our_grid(plot, draws, xlabel="draw", ylabel="value", ax=ax)


def rank_figure(draws: Draws, ax: GivenAxes | None = None) -> Figure:
    load_jax()
    import arviz_plots

    # Its test assumes independent draws, hence the thinning. The warning is about its own code.
    plot = partial(arviz_plots.plot_rank, thin=True, visuals={"remove_axis": False})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return _in_our_grid(plot, draws, xlabel="fractional rank", ylabel="ECDF difference", ax=ax)


def first_of(draws: Draws, most: int = MOST_DRAWN) -> Draws:
    return dict(islice(draws.items(), most))


def chains_section(draws: Draws, prob: float, most_drawn: int = MOST_DRAWN) -> list[Block]:
    tabled = first_of(draws, _MOST_ROWS)
    drawn = first_of(draws, most_drawn)
    counted = some_of(len(drawn), len(draws), _KEPT, "results.nc")
    blocks: list[Block] = [Heading("ArviZ's summary and plots", 3)]
    if left_out := some_of(len(tabled), len(draws), _KEPT, "results.nc"):
        blocks.append(Text(f"A row for each unknown.{left_out}"))
    blocks += [
        Table.of(arviz_summary(tabled, prob)),
        pictures.picture(
            trace_figure(drawn),
            "Trace plots, one colour a chain. Chains that mix well overlap and show no trend."
            + counted,
        ),
    ]
    # Ranks compare chains, so they need several, and draws that vary.
    if all(len(chains) > 1 and np.ptp(chains, axis=1).min() > 0 for chains in drawn.values()):
        alt = (
            "Rank plots, one colour a chain. Chains that agree stay near zero; ArviZ marks "
            f"stretches that it finds suspect.{counted}"
        )
        blocks.append(pictures.picture(rank_figure(drawn), alt))
    return blocks
