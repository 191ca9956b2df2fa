"""Figures of a fit to a user's data."""

import json

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from conjugacy.reporting.figures import style
from conjugacy.reporting.figures.sweep import posterior_panel
from conjugacy.reporting.numbers import number, percent
from conjugacy.storage.results import settings_of, summary_table

MOST_ROWS = 40

_MEAN, _MLE = style.ESTIMATOR_COLOURS["posterior_mean"], style.ESTIMATOR_COLOURS["mle"]


def plot_estimates(result: xr.DataTree) -> Figure:
    """Each group's exact interval beside its MLE. Of many groups, an even spread by rank."""
    table = summary_table(result)
    if len(table) > MOST_ROWS:
        table = table.sort_values("posterior_mean").iloc[
            style.spaced(np.arange(len(table)), MOST_ROWS)
        ]
    figure, (axes,) = style.make_grid(1, 1, 1.1 + 0.2 * len(table))
    figure.set_figwidth(8)
    y, prob = np.arange(len(table)), percent(settings_of(result)["prob"])
    handles = {
        f"{prob} interval": axes.hlines(
            y, table["lower"], table["upper"], color=_MEAN, linewidth=1.6
        ),
        "posterior_mean": axes.plot(table["posterior_mean"], y, "o", color=_MEAN, markersize=5)[0],
        "mle": axes.plot(table["mle"], y, "x", color=_MLE, markersize=5)[0],
    }
    if "empirical_bayes" in table:
        (handles["empirical Bayes"],) = axes.plot(
            table["empirical_bayes"],
            y,
            "|",
            color=style.OTHER_COLOURS[1],
            markersize=10,
            markeredgewidth=1.5,
        )
    axes.set_yticks(y, [style.plain(name, 28, 1) for name in table["group"]])
    axes.set_ylim(len(table) - 0.4, -0.6)
    style.label_axes(axes, "", "θ", "group")
    style.add_legend(figure, handles)
    return figure


def plot_pooling(result: xr.DataTree) -> Figure:
    """The shrinkage plot: a line from each group's MLE to its posterior mean."""
    table = summary_table(result).dropna(subset="mle").sort_values("mle")
    table = table.iloc[style.spaced(np.arange(len(table)), 300)]
    figure, (axes,) = style.make_grid(1, 1)
    figure.set_figwidth(8)
    ends = np.stack(
        [
            np.c_[table[name], np.full(len(table), y)]
            for name, y in (("mle", 1), ("posterior_mean", 0))
        ],
        axis=1,
    )
    axes.add_collection(LineCollection(list(ends), color=style.GREY, linewidth=0.6, alpha=0.7))
    axes.plot(*ends[:, 0].T, "x", color=_MLE, markersize=5)
    axes.plot(*ends[:, 1].T, "o", color=_MEAN, markersize=4)
    axes.set_yticks([0, 1], ["posterior mean", "MLE"])
    style.label_axes(axes, "", "θ", "estimate")
    return figure


def plot_densities(result: xr.DataTree) -> Figure:
    """The first groups' exact posteriors, with a given prior and any MCMC draws."""
    curves, specs = result["densities"].to_dataset(), []
    for i, name in enumerate(
        result["summary"].to_dataset()["group"].values[: curves.sizes["plotted"]]
    ):
        at = curves.isel(plotted=i)
        draws = (
            result["posterior"].to_dataset()["theta"].values[:, :, i]
            if "posterior" in result
            else None
        )
        prior = [style.Line("prior", at["x"], at["prior"])] if "prior" in at else []
        specs.append(posterior_panel(name, at["x"].values, at["posterior"].values, draws, prior))
    return style.panels(specs, 2 if len(specs) in (2, 4) else 3)


def plot_sensitivity(result: xr.DataTree) -> Figure:
    """Estimate and interval across prior strengths, for the groups that the prior moves most."""
    found, table = result["sensitivity"].to_dataset(), summary_table(result)
    moved = np.nan_to_num(np.abs(table["posterior_mean"] - table["mle"]) / table["posterior_sd"])
    chosen = np.sort(np.argsort(-moved, kind="stable")[:3])
    figure, grid = style.make_grid(chosen.size, 3)
    worth, strengths = json.loads(result.attrs["notes"])["prior"]["worth"], found["strength"].values
    for axes, i in zip(grid, chosen, strict=True):
        at = found.isel(group=i)
        style.use_log_scale(axes, "x", strengths)
        handles = {
            "posterior_mean": axes.plot(strengths, at["posterior_mean"], color=_MEAN)[0],
            "interval": axes.fill_between(
                strengths, at["lower"], at["upper"], color="#c9dcec", linewidth=0
            ),
            "mle": axes.axhline(table["mle"][i], color=_MLE, linestyle="--", linewidth=1.2),
        }
        if worth and worth > 0:
            handles[f"this prior: {number(worth)}"] = axes.axvline(
                worth, color=style.OTHER_COLOURS[1], linewidth=1
            )
        style.label_axes(axes, table["group"][i], "prior strength, in observations", "θ", 34)
    style.add_legend(figure, handles)
    return figure
