"""Figures of a fit to a user's data."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from conjugacy.reporting.figures import style
from conjugacy.reporting.figures.names import short_names
from conjugacy.reporting.figures.sweep import posterior_panel
from conjugacy.reporting.fit.influence import influence
from conjugacy.reporting.fit.record import FitRecord
from conjugacy.reporting.numbers import level, number
from conjugacy_models.checks import Array

MOST_ROWS = 40

_TITLE_LENGTH = 50
_MEAN, _MLE = style.ESTIMATOR_COLOURS["posterior_mean"], style.ESTIMATOR_COLOURS["mle"]


def plot_estimates(result: xr.DataTree) -> Figure:
    """Each group's interval beside its MLE. Of many groups, an even spread by rank."""
    fit = FitRecord(result)
    table = fit.table
    if len(table) > MOST_ROWS:
        table = table.sort_values("posterior_mean").iloc[
            style.spaced(np.arange(len(table)), MOST_ROWS)
        ]
    figure, (axes,) = style.make_grid(1, 1, 1.1 + 0.2 * len(table))
    figure.set_figwidth(8)
    y, prob = np.arange(len(table)), level(fit.prob)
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
    axes.set_yticks(y, [style.plain(name, 28, 1) for name in short_names(table["group"], 28)])
    axes.set_ylim(len(table) - 0.4, -0.6)
    style.label_axes(axes, "", "θ", "group")
    style.add_legend(figure, handles)
    return figure


def plot_pooling(result: xr.DataTree) -> Figure:
    """The shrinkage plot: a line from each group's MLE to its posterior mean."""
    table = FitRecord(result).table.dropna(subset="mle").sort_values("mle")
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
    curves = result["densities"].to_dataset()
    names = result["summary"].to_dataset()["group"].values[: curves.sizes["plotted"]]
    specs = []
    for i, name in enumerate(short_names(names, _TITLE_LENGTH)):
        at = curves.isel(plotted=i)
        draws = None
        if "posterior" in result:
            draws = result["posterior"].to_dataset()["theta"].values[:, :, i]
        others = [style.Line("prior", at["x"], at["prior"])] if "prior" in at else []
        if "adjusted_densities" in result:
            wide = result["adjusted_densities"].to_dataset().isel(plotted=i)
            others = [style.Line("widened for scatter", wide["x"], wide["posterior"])]
            if "prior" in wide:
                others.append(style.Line("prior", wide["x"], wide["prior"]))
        specs.append(posterior_panel(name, at["x"].values, at["posterior"].values, draws, others))
    return style.panels(specs, 2 if len(specs) in (2, 4) else 3)


def plot_sensitivity(result: xr.DataTree) -> Figure:
    """Estimate and interval across prior strengths, for the groups that the prior moves most."""
    fit = FitRecord(result)
    found = result["sensitivity"].to_dataset()
    strengths = found["strength"].values
    moves = np.nan_to_num(influence(fit).move)
    chosen = np.sort(np.argsort(-moves, kind="stable")[:3])
    titles = short_names(fit.table["group"][chosen], _TITLE_LENGTH)
    figure, grid = style.make_grid(chosen.size, 3)
    for axes, i, title in zip(grid, chosen, titles, strict=True):
        at = found.isel(group=i)
        row = fit.table.iloc[i]
        style.use_log_scale(axes, "x", strengths)
        handles = {
            "posterior_mean": axes.plot(strengths, at["posterior_mean"], color=_MEAN)[0],
            "interval": axes.fill_between(
                strengths, at["lower"], at["upper"], color="#c9dcec", linewidth=0
            ),
            "mle": axes.axhline(row["mle"], color=_MLE, linestyle="--", linewidth=1.2),
        }
        handles |= _mark_this_fit(axes, fit, row, strengths)
        style.label_axes(axes, title, "prior strength, in observations", "θ", 34)
    style.add_legend(figure, handles)
    return figure


def _mark_this_fit(
    axes: Axes, fit: FitRecord, row: pd.Series, strengths: Array
) -> dict[str, Artist]:
    """The table's figures: at a given prior's worth, or across a learned prior's strengths."""
    colour = style.OTHER_COLOURS[1]
    if fit.settings["learn_prior"]:
        span = np.clip(fit.notes["prior"].get("worth_range", [0, np.inf]), *strengths[[0, -1]])
        axes.hlines([row["lower"], row["upper"]], *span, color=colour, linestyle=":")
        line = axes.hlines(row["posterior_mean"], *span, color=colour)
        return {"learned prior: estimate and interval": line}
    if not fit.worth:
        return {}
    axes.vlines(fit.worth, row["lower"], row["upper"], color=colour)
    point = axes.plot(fit.worth, row["posterior_mean"], "o", color=colour, markersize=4)[0]
    return {f"this prior, worth {number(fit.worth)}": point}
