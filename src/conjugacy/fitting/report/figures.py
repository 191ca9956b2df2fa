"""Figures of a fit to a user's data."""

import unicodedata

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from conjugacy.fitting.report.findings import median_and_interval, named_groups
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages import style
from conjugacy.pages.chains import Draws
from conjugacy.pages.drawing import use_log_scale
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid, require_kind
from conjugacy.pages.numbers import level, number
from conjugacy.pages.panels import Line, panels, posterior_panel
from conjugacy.pages.style import short_names
from conjugacy_models.checks import Array

MOST_ROWS = 40
MOST_POOLING_LINES = 300

_NAME_WIDTH = 18  # letters, which leave most of a phone's width to the plot
_WIDE_NAME_WIDTH = 11
_NAME_LINES = 5
_LINE_HEIGHT = 0.75  # of a further line of a name, in rows
_MOST_POOLING_NAMES = 16
_TITLE_LENGTH = 50
_FOREST_TITLE_WIDTH = 30
_MEAN = style.ESTIMATOR_COLOURS["posterior_mean"]
_MLE = style.ESTIMATOR_COLOURS["mle"]
_ACCENT = style.OTHER_COLOURS[1]
_POPULATION = style.OTHER_COLOURS[0]
_MOST_WIDENING = 2


def _chosen_rows(fit: FitRecord, table: pd.DataFrame, column: str, most: int) -> pd.DataFrame:
    """In the column's order: the groups that a finding names, and others evenly by rank."""
    if len(table) <= most:
        return table.sort_values(column)
    named = [group for group in named_groups(fit) if group in table.index][:most]
    others = table.drop(index=named).sort_values(column)
    spread = others.iloc[style.spaced(np.arange(len(others)), most - len(named))]
    return pd.concat([table.loc[named], spread]).sort_values(column)


def plot_estimates(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw each group's interval beside its MLE.

    Of over 40 groups, those that the findings name are shown, and an even spread of the others.
    Under a learned prior this is a forest plot, with the population's mean and a new group's θ.

    Parameters
    ----------
    result : DataTree
        What `fit` returned.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> data = pd.DataFrame({"arm": ["old", "old", "new", "new"], "cured": [0, 1, 1, 1]})
    >>> model = BetaBernoulli(alpha=2, beta=5)
    >>> result = fit(data, model, column="cured", by="arm", exact_only=True)
    >>> plots.plot_estimates(result).axes[0].get_ylabel()
    'group'
    """
    require_kind(result, "fit")
    fit = FitRecord(result)
    table = fit.table
    if len(table) > MOST_ROWS:
        table = _chosen_rows(fit, table, "posterior_mean", MOST_ROWS)
    names = _wrapped(table["group"].tolist())
    heights = np.array([1 + _LINE_HEIGHT * name.count("\n") for name in names])
    y = np.cumsum(heights) - (heights + 1) / 2
    end = heights.sum()
    rows = end if fit.population is None else end + 4
    grid = make_grid(1, ax=ax, row_height=1.1 + 0.2 * rows, width=8)
    axes = grid.axes[0]
    intervals = axes.hlines(y, table["lower"], table["upper"], color=_MEAN, linewidth=1.6)
    handles = {
        f"{level(fit.prob)} interval": intervals,
        "posterior_mean": axes.plot(table["posterior_mean"], y, "o", color=_MEAN, markersize=5)[0],
        fit.mle_name: axes.plot(table["mle"], y, "x", color=_MLE, markersize=5)[0],
    }
    if "empirical_bayes" in table:
        handles["empirical Bayes"] = axes.plot(
            table["empirical_bayes"], y, "|", color=_ACCENT, markersize=10, markeredgewidth=1.5
        )[0]
    axes.set_yticks(y, names)
    axes.set_ylim(end - 0.4, -0.6)
    style.label_axes(axes, "", "θ", "group")
    if fit.population is not None:
        handles |= _add_population(axes, fit, fit.population, end)
    for group, label in zip(table.index, axes.get_yticklabels(), strict=False):
        label.set_fontweight("bold" if group == fit.control else "normal")
    add_legend(grid, handles)
    return grid.figure


def _wrapped(names: list[str]) -> list[str]:
    is_wide = any(unicodedata.east_asian_width(letter) == "W" for letter in "".join(names))
    wrapped = style.plain_names(names, _WIDE_NAME_WIDTH if is_wide else _NAME_WIDTH, _NAME_LINES)
    return [wrapped[name] for name in names]


def _add_population(
    axes: Axes, fit: FitRecord, population: pd.DataFrame, start: float
) -> dict[str, Artist]:
    """Two more rows, from this height on."""
    shown = population.loc[["mean", "new_group"]]
    y = start + np.array([0.5, 1.5])
    left, right = axes.get_xlim()
    axes.axhline(start - 0.25, color=style.GREY, linewidth=0.8)
    axes.hlines(y, shown["lower"], shown["upper"], color=_POPULATION, linewidth=2.2)
    points = axes.plot(shown["median"], y, "D", color=_POPULATION, markersize=6)[0]
    sd_name = "The population's sd"
    names = ["population mean", "a new group"]
    if fit.is_meta_analysis:
        sd_name = "The heterogeneity, τ,"
        names = ["pooled effect", "a new study"]
    sd = median_and_interval(population, "sd", fit.prob)
    title = style.plain(f"{sd_name} is {sd}", width=_FOREST_TITLE_WIDTH, lines=4)
    # Few groups can leave an interval so long that it would squeeze them to a point.
    room = _MOST_WIDENING * (right - left)
    if shown["lower"].min() < left - room or shown["upper"].max() > right + room:
        axes.set_xlim(max(min(left, shown["lower"].min()), left - room), right + room)
        title += ".\nAn interval runs past the edge"
    labels = [label.get_text() for label in axes.get_yticklabels()]
    axes.set_yticks([*axes.get_yticks(), *y], [*labels, *names])
    axes.set_ylim(y[-1] + 0.8, -0.6)
    axes.set_title(title, size=10)
    return {"population: median": points}


def plot_pooling(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw the shrinkage plot: a line from each group's MLE to its posterior mean.

    Parameters
    ----------
    result : DataTree
        What `fit` returned.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> data = pd.DataFrame({"arm": ["old", "old", "new", "new"], "cured": [0, 1, 1, 1]})
    >>> model = BetaBernoulli(alpha=2, beta=5)
    >>> result = fit(data, model, column="cured", by="arm", exact_only=True)
    >>> plots.plot_pooling(result).axes[0].get_ylabel()
    'estimate'
    """
    require_kind(result, "fit")
    fit = FitRecord(result)
    table = _chosen_rows(fit, fit.table.dropna(subset="mle"), "mle", MOST_POOLING_LINES)
    mles = table["mle"].to_numpy()
    means = table["posterior_mean"].to_numpy()
    grid = make_grid(1, ax=ax, width=8)
    axes = grid.axes[0]
    segments = [[(mle, 1), (mean, 0)] for mle, mean in zip(mles, means, strict=True)]
    axes.add_collection(LineCollection(segments, color=style.GREY, linewidth=0.6, alpha=0.7))
    axes.plot(mles, np.ones(len(table)), "x", color=_MLE, markersize=5)
    axes.plot(means, np.zeros(len(table)), "o", color=_MEAN, markersize=4)
    axes.set_yticks([0, 1], ["posterior\nmean", fit.mle_name.replace(" ", "\n")])
    _name_groups(axes, table)
    style.label_axes(axes, "", "θ", "estimate")
    return grid.figure


def _name_groups(axes: Axes, table: pd.DataFrame) -> None:
    """Above their MLEs, as many as have room, starting with those that the prior moves most."""
    mles = table["mle"].to_numpy()
    least_gap = np.ptp(axes.get_xlim()) / _MOST_POOLING_NAMES
    moves = np.abs(table["posterior_mean"].to_numpy() - mles)
    named: list[int] = []
    for group in np.argsort(-moves, kind="stable"):
        if np.all(np.abs(mles[named] - mles[group]) >= least_gap):
            named.append(group)
    names = short_names(table["group"].iloc[named], 18)
    for group, name in zip(named, names, strict=True):
        axes.annotate(
            style.plain(name, width=18, lines=1),
            (mles[group], 1),
            xytext=(0, 9),
            textcoords="offset points",
            rotation=90,
            ha="center",
            va="bottom",
            size=9,
        )


def plot_densities(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw the first groups' exact posteriors, with the likelihood, a given prior and any draws.

    Parameters
    ----------
    result : DataTree
        What `fit` returned.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> data = pd.DataFrame({"arm": ["old", "old", "new", "new"], "cured": [0, 1, 1, 1]})
    >>> model = BetaBernoulli(alpha=2, beta=5)
    >>> result = fit(data, model, column="cured", by="arm", exact_only=True)
    >>> sorted(axes.get_title() for axes in plots.plot_densities(result).axes)
    ['new', 'old']
    """
    require_kind(result, "fit")
    curves = result["densities"].to_dataset()
    names = result["summary"].to_dataset()["group"].values[: curves.sizes["plotted"]]
    specs = []
    for group, name in enumerate(short_names(names, _TITLE_LENGTH)):
        at = curves.isel(plotted=group)
        draws = None
        if "posterior" in result:
            draws = result["posterior"].to_dataset()["theta"].values[:, :, group]
        others = _lines_beside_posterior(result, group)
        specs.append(posterior_panel(name, at["x"].values, at["posterior"].values, draws, others))
    return panels(specs, columns=2 if len(specs) in (2, 4) else 3, ax=ax)


def _lines_beside_posterior(result: xr.DataTree, group: int) -> list[Line]:
    is_widened = "adjusted_densities" in result
    curves = result["adjusted_densities" if is_widened else "densities"].to_dataset()
    at = curves.isel(plotted=group)
    lines = []
    if is_widened:
        lines.append(Line("widened for scatter", at["x"], at["posterior"]))
    if "prior" in at:
        lines.append(Line("prior", at["x"], at["prior"]))
    likelihood = result["likelihoods"].to_dataset().isel(plotted=group)
    if likelihood["x"].notnull().any():
        lines.append(Line("likelihood, scaled", likelihood["x"], likelihood["scaled"]))
    return lines


def plot_sensitivity(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw estimates and intervals across prior strengths, for the three groups moved most.

    Parameters
    ----------
    result : DataTree
        What `fit` returned.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> data = pd.DataFrame({"arm": ["old", "old", "new", "new"], "cured": [0, 1, 1, 1]})
    >>> model = BetaBernoulli(alpha=2, beta=5)
    >>> result = fit(data, model, column="cured", by="arm", exact_only=True)
    >>> plots.plot_sensitivity(result).axes[0].get_xlabel()
    'prior strength, in observations'
    """
    require_kind(result, "fit")
    fit = FitRecord(result)
    if fit.is_improper:
        raise ValueError("a flat prior has no centre, so it has no stronger forms to compare")
    found = result["sensitivity"].to_dataset()
    strengths = found["strength"].values
    moves = np.nan_to_num(fit.influence.move)
    chosen = np.sort(np.argsort(-moves, kind="stable")[:3])
    titles = short_names(fit.table["group"][chosen], _TITLE_LENGTH)
    grid = make_grid(chosen.size, ax=ax, columns=3)
    for axes, group, title in zip(grid.axes, chosen, titles, strict=True):
        at = found.isel(group=group)
        row = fit.table.iloc[group]
        use_log_scale(axes, "x", strengths)
        handles = {
            "posterior_mean": axes.plot(strengths, at["posterior_mean"], color=_MEAN)[0],
            "interval": axes.fill_between(
                strengths, at["lower"], at["upper"], color=style.PALE_BLUE, linewidth=0
            ),
            fit.mle_name: axes.axhline(row["mle"], color=_MLE, linestyle="--", linewidth=1.2),
        }
        handles |= _mark_this_fit(axes, fit, group, strengths)
        style.label_axes(axes, title, "prior strength, in observations", "θ", width=34)
    add_legend(grid, handles)
    return grid.figure


def _mark_this_fit(axes: Axes, fit: FitRecord, group: int, strengths: Array) -> dict[str, Artist]:
    """The table's figures: at a given prior's worth, or across a learned prior's strengths."""
    row = fit.table.iloc[group]
    if fit.settings["learn_prior"]:
        worth_range = fit.notes["prior"]["worth_range"] or [0, np.inf]
        left, right = np.clip(worth_range, strengths[0], strengths[-1])
        axes.hlines([row["lower"], row["upper"]], left, right, color=_ACCENT, linestyle=":")
        line = axes.hlines(row["posterior_mean"], left, right, color=_ACCENT)
        return {"learned prior: estimate and interval": line}
    worth = fit.prior_of(group)["worth"]
    if not worth:
        return {}
    axes.vlines(worth, row["lower"], row["upper"], color=_ACCENT)
    point = axes.plot(worth, row["posterior_mean"], "o", color=_ACCENT, markersize=4)[0]
    if len(fit.priors) > 1:
        return {"the group's own prior": point}
    return {f"this prior, worth {number(worth)}": point}


def kept_draws(result: xr.DataTree) -> Draws:
    """A learned prior's parameters, and then each kept group's unknowns."""
    posterior = result["posterior"].to_dataset()
    draws = {
        str(name).replace("_", " "): values.values
        for name, values in posterior.data_vars.items()
        if "group" not in values.dims
    }
    for i, group in enumerate(posterior["group"].values):
        draws[f"θ[{group}]"] = posterior["theta"].values[:, :, i]
        if "sigma" in posterior:
            draws[f"σ[{group}]"] = posterior["sigma"].values[:, :, i]
    return draws
