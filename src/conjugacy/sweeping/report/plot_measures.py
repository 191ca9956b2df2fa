"""Figures of a sweep's measures: exact values as lines, and estimates as points."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.pages.grid import GivenAxes
from conjugacy.pages.kinds import require_kind
from conjugacy.pages.numbers import labels
from conjugacy.pages.panels import MOST_LOOKS, Layer, Level, Line, Panel, Points, panels
from conjugacy.pages.style import spaced
from conjugacy.storage.results import settings_of, summary_table
from conjugacy.sweeping.report.cell_names import CellNames, prior_title
from conjugacy.sweeping.report.family_rules import without_rounding
from conjugacy_models import checks

MEASURE_NAMES = {
    "bias": "bias",
    "variance": "variance",
    "mse": "risk (MSE)",
    "coverage": "coverage",
    "width": "interval width",
}
MOST_THETAS = 3
MOST_POINTS = 12
MOST_SHRINKAGE_LINES = 4

_AXIS_NAMES = {"n": "sample size n", "strength": "prior strength m", "theta": "true θ"}
_SYMBOLS = {"theta": "θ", "n": "n", "strength": "m"}
# Where an axis is held while another varies, from its least value (0) to its greatest (1).
_HELD_AT = {"theta": 0.5, "n": 0.4, "strength": 0.6}


class _Prior(NamedTuple):
    heading: str
    """Its name, or nothing if it is the sweep's only prior."""
    rows: pd.DataFrame


def plot_measure(
    result: xr.DataTree,
    measure: str = "mse",
    *,
    x: Literal["n", "strength", "theta"] | None = None,
    n: int | None = None,
    strength: float | None = None,
    theta: float | None = None,
    model: str | None = None,
    prior: str | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw one measure of each estimator, against the sample size, the prior's strength or θ.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned.
    measure : {"bias", "variance", "mse", "coverage", "width"}
        What to draw.
    x : {"n", "strength", "theta"}, optional
        Draw one panel for each prior, with this on its horizontal axis. By default each prior
        has a row against n and a row against strength, at up to three θ and with θ drawn. A sweep
        with only one n and one strength is drawn against θ.
    n, strength, theta : float, optional
        With `x`, the values at which to hold the other two. By default they are middle values.
    model, prior : str, optional
        Draw only this family, or only the prior with this name. By default all are drawn.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, plots, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=[5, 20], replications=0)
    >>> figure = plots.plot_measure(result, "bias", x="theta", n=20)
    >>> figure.axes[0].get_title()
    'n = 20, m = 7'
    """
    require_kind(result, "sweep")
    checks.choice("measure", measure, MEASURE_NAMES)
    held = {"theta": theta, "n": n, "strength": strength}
    if x is not None:
        checks.choice("x", x, _AXIS_NAMES)
    for axis, value in held.items():
        if value is not None and x in (None, axis):
            others = " or ".join(f"x={other!r}" for other in held if other != axis)
            raise ValueError(f"{axis} can be held at one value only with {others}")

    figure_rows = []
    for each in _priors(result, model, prior):
        rows = each.rows[each.rows["estimator"].isin(distinct_estimators(each.rows))]
        rows = rows[rows["measure"] == measure]
        if measure in ("coverage", "width") and rows["estimator"].nunique() > 1:
            rows = rows.replace({"estimator": {"posterior_mean": "equal-tailed interval"}})
        if x is None:
            own_rows = _overview(result, rows, measure)
        else:
            own_rows = [[_slice(result, rows, measure, x, held)]]
        figure_rows += [[spec._replace(heading=each.heading) for spec in row] for row in own_rows]
    if x is None:
        return _in_rows(figure_rows, ax)
    return panels([row[0] for row in figure_rows], ax=ax)


def plot_shrinkage(
    result: xr.DataTree,
    *,
    x: Literal["n", "strength"] | None = None,
    model: str | None = None,
    prior: str | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw the weight on the prior mean, for each prior whose weight does not depend on the data.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned.
    x : {"n", "strength"}, optional
        Draw one panel for each prior, with this on its horizontal axis. By default there is a
        panel for each of the two that varies.
    model, prior : str, optional
        Draw only this family, or only the prior with this name. By default all are drawn.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, plots, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=[5, 20], strength=[1, 8], replications=0)
    >>> [axes.get_xlabel() for axes in plots.plot_shrinkage(result).axes]
    ['sample size n', 'prior strength m']
    """
    require_kind(result, "sweep")
    if x is not None:
        checks.choice("x", x, ("n", "strength"))
    figure_rows = []
    for each in _priors(result, model, prior):
        rows = each.rows.query("measure == 'shrinkage' and protocol == 'prior'")
        if rows.empty:
            continue
        varying = [axis for axis in ("n", "strength") if rows[axis].nunique() > 1] or ["n"]
        shown = varying if x is None else [x]
        figure_rows.append([_shrinkage_panel(rows, axis, each.heading) for axis in shown])
    if not figure_rows:
        raise ValueError("this prior has no fixed shrinkage: it depends on the data")
    return _in_rows(figure_rows, ax)


def plot_priors(
    result: xr.DataTree,
    *,
    model: str | None = None,
    priors: Iterable[str] | None = None,
    ax: GivenAxes | None = None,
) -> Figure:
    """Draw the posterior mean's bias, risk and coverage against θ, with a line for each prior.

    Each family has a row of three panels at its least n, and another at its greatest. A prior
    with several strengths is drawn at its greatest.

    Parameters
    ----------
    result : DataTree
        What `sweep` returned.
    model : str, optional
        Draw only this family.
    priors : iterable of str, optional
        Draw only the priors with these names.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, plots, sweep
    >>> priors = {"flat": BetaBernoulli(alpha=1, beta=1), "firm": BetaBernoulli(alpha=8, beta=20)}
    >>> figure = plots.plot_priors(sweep(priors, n=10, replications=0))
    >>> [axes.get_ylabel() for axes in figure.axes]
    ['bias', 'risk (MSE)', 'coverage']
    """
    require_kind(result, "sweep")
    names = CellNames(result)
    rows = _chosen(result, model, priors)
    rows = rows.query("protocol == 'fixed' and estimator == 'posterior_mean'")
    rows = _at_greatest_strength(rows, names)
    settings = settings_of(result)
    several_families = len({entry["family"] for entry in settings["models"]}) > 1
    specs = []
    for family, own in rows.groupby("model", sort=False):
        for n in spaced(own["n"], 2):
            title = _equation(names, "n", n)
            for measure in ("bias", "mse", "coverage"):
                shown = own[(own["n"] == n) & (own["measure"] == measure)]
                spec = _panel(shown, measure, title, settings["prob"], x="theta", by="prior")
                specs.append(spec._replace(heading=family if several_families else ""))
    return panels(specs, columns=3, ax=ax)


def layers(rows: pd.DataFrame, x: str, by: str) -> list[Layer]:
    """Turn rows of a sweep's summary into lines of exact values, and points for estimates.

    Parameters
    ----------
    rows : DataFrame
        Rows of `summary_table(result)` for one measure.
    x : str
        The column for the horizontal axis.
    by : str
        The column that tells one line from another.

    Returns
    -------
    list of Line and Points

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, plots, summary_table, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=[5, 20], theta=0.3, replications=0)
    >>> rows = summary_table(result).query("measure == 'mse' and protocol == 'fixed'")
    >>> figure = plots.panels([plots.Panel("", "n", "risk", plots.layers(rows, "n", "estimator"))])
    """
    drawn: list[Layer] = []
    numbers = labels(value for value in rows[by].unique() if not isinstance(value, str))
    in_order = rows.sort_values(x, kind="stable")
    for (label, method), part in in_order.groupby([by, "method"], sort=False):
        name = label if isinstance(label, str) else f"{by} = {numbers[label]}"
        if method == "exact":
            drawn.append(Line(name, part[x], part["value"]))
        else:  # a long row of points would hide the lines
            some = part[part[x].isin(spaced(part[x], MOST_POINTS))]
            drawn.append(Points(name, some[x], some["value"], some["mcse"], method))
    return drawn


def distinct_estimators(rows: pd.DataFrame) -> list[str]:
    """Without those that equal the posterior mean, as the MAP and median do for Normal data."""
    exact = rows[(rows["method"] == "exact") & rows["measure"].isin(["bias", "variance"])]
    values = {
        name: group["value"].to_numpy() for name, group in exact.groupby("estimator", sort=False)
    }
    mean = values["posterior_mean"]
    repeated = [
        name
        for name in ("map", "posterior_median")
        if name in values and np.array_equal(values[name], mean)
    ]
    return [name for name in rows["estimator"].unique() if name not in repeated]


def _chosen(result: xr.DataTree, model: str | None, priors: Iterable[str] | None) -> pd.DataFrame:
    tidied = result.copy()  # or a panel of zeros would be scaled to their rounding
    tidied["summary/exact"] = without_rounding(result["summary"].to_dataset()["exact"])
    rows = summary_table(tidied)
    if model is not None:
        rows = rows[rows["model"] == checks.choice("model", model, rows["model"].unique().tolist())]
    if priors is not None:
        options = rows["prior"].unique().tolist()
        rows = rows[rows["prior"].isin([checks.choice("prior", name, options) for name in priors])]
    if (count := rows.groupby(["model", "prior"]).ngroups) > MOST_LOOKS:
        raise ValueError(
            f"a figure holds at most {MOST_LOOKS} priors, and this one would have {count:,}: "
            "choose a model or a prior"
        )
    return rows


def _priors(result: xr.DataTree, model: str | None, prior: str | None) -> list[_Prior]:
    rows = _chosen(result, model, None if prior is None else [prior])
    several = len(settings_of(result)["models"]) > 1
    return [
        _Prior(prior_title(*name) if several else "", own)
        for name, own in rows.groupby(["model", "prior"], sort=False)
    ]


def _in_rows(rows: Sequence[Sequence[Panel]], ax: GivenAxes | None) -> Figure:
    columns = max(map(len, rows))
    places: list[Panel | None] = []
    for row in rows:
        places.extend(row)
        places.extend([None] * (columns - len(row)))
    return panels(places, columns, ax=ax)


def _middle(rows: pd.DataFrame, axis: str) -> float:
    """NaN if the axis has no values, as a mixture has no strength."""
    distinct = np.unique(rows[axis])
    return float(distinct[round(_HELD_AT[axis] * (distinct.size - 1))])


def _equation(names: CellNames, axis: str, value: float) -> str:
    return f"{_SYMBOLS[axis]} = {names.value(axis, value)}"


def _panel(
    rows: pd.DataFrame, measure: str, title: str, prob: float, x: str, by: str = "estimator"
) -> Panel:
    drawn: list[Layer] = []
    if measure == "bias":
        drawn.append(Level(0))
    if measure == "coverage":
        drawn.append(Level(prob))
    drawn.extend(layers(rows, x, by))
    log = "" if x == "theta" else "x"
    if measure in ("variance", "mse"):
        log += "y"
    return Panel(title, _AXIS_NAMES[x], MEASURE_NAMES[measure], drawn, log)


def _slice(
    result: xr.DataTree, rows: pd.DataFrame, measure: str, x: str, held: dict[str, float | None]
) -> Panel:
    """One prior's measure along `x`, with the other two axes held."""
    names = CellNames(result)
    rows = rows[rows["protocol"] == "fixed"]
    equations = []
    for axis, asked in held.items():
        if rows[axis].isna().all():
            if axis == x or asked is not None:
                raise ValueError(f"the prior {rows['prior'].iloc[0]!r} has no {axis}")
        elif axis != x:
            value = _middle(rows, axis) if asked is None else _swept_value(rows, axis, asked)
            rows = rows[rows[axis] == value]
            equations.append(_equation(names, axis, value))
    return _panel(rows, measure, ", ".join(equations), settings_of(result)["prob"], x)


def _swept_value(rows: pd.DataFrame, axis: str, asked: float) -> float:
    """The grid's value that differs from the one asked for by no more than rounding."""
    swept = np.unique(rows[axis])
    gaps = np.abs(swept - checks.number(axis, asked))
    if gaps.min() > 1e-12 * np.abs(swept).max():
        listed = ", ".join(labels(swept).values())
        raise ValueError(f"{axis} must be one of the sweep's values, {listed}; got {asked}")
    return float(swept[gaps.argmin()])


def _overview(result: xr.DataTree, rows: pd.DataFrame, measure: str) -> list[list[Panel]]:
    """One prior's rows of panels, with a column for each way of choosing θ."""
    settings = settings_of(result)
    names = CellNames(result)
    prob = settings["prob"]
    is_fixed = rows["protocol"] == "fixed"
    drawn_title = "θ from the truth" if settings["truth"] else "θ from the prior"
    cases = {
        _equation(names, "theta", theta): rows["theta"] == theta
        for theta in spaced(rows["theta"].dropna(), MOST_THETAS)
    }
    cases[drawn_title] = ~is_fixed

    def along(x: str, chosen: pd.Series, held: str) -> list[Panel]:
        return [
            _panel(rows[chosen & in_case], measure, case + held, prob, x)
            for case, in_case in cases.items()
        ]

    n = _middle(rows, "n")
    n_title = _equation(names, "n", n)
    several_n = rows["n"].nunique() > 1
    several_strengths = rows["strength"].nunique() > 1
    if not several_n and not several_strengths and len(cases) > 2:
        along_theta = _panel(rows[is_fixed], measure, n_title, prob, x="theta")
        theta_drawn = _panel(rows[~is_fixed], measure, drawn_title, prob, x="n")
        return [[along_theta, theta_drawn]]
    figure_rows = []
    if several_n or not several_strengths:
        strength = _middle(rows, "strength")
        held = "" if np.isnan(strength) else f", {_equation(names, 'strength', strength)}"
        at_strength = rows["strength"].isna() | (rows["strength"] == strength)
        figure_rows.append(along("n", at_strength, held))
    if several_strengths:
        figure_rows.append(along("strength", rows["n"] == n, f", {n_title}"))
    return figure_rows


def _shrinkage_panel(rows: pd.DataFrame, x: str, heading: str) -> Panel:
    by = "strength" if x == "n" else "n"
    some = rows[rows[by].isin(spaced(rows[by], MOST_SHRINKAGE_LINES))]
    lines = layers(some.sort_values(by), x, by)
    return Panel(
        "", _AXIS_NAMES[x], "shrinkage λ", lines, log="x", ylim=(-0.02, 1.02), heading=heading
    )


def _at_greatest_strength(rows: pd.DataFrame, names: CellNames) -> pd.DataFrame:
    """A prior that has several strengths gets the greatest in its name."""
    strengths = rows.groupby(["model", "prior"])["strength"]
    has_several = strengths.transform("nunique") > 1
    with_strength = rows["prior"] + ", m = " + pd.Series(names.column(rows, "strength"), rows.index)
    renamed = rows.assign(prior=rows["prior"].mask(has_several, with_strength))
    return renamed[rows["strength"].isna() | (rows["strength"] == strengths.transform("max"))]
