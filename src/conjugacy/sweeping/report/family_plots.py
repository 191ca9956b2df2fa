"""The plots of a sweep of built-in families: exact values as lines, and estimates as points."""

from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.pages.chains import Draws
from conjugacy.pages.grid import GivenAxes, require_kind
from conjugacy.pages.numbers import labels
from conjugacy.pages.panels import (
    MOST_LOOKS,
    Layer,
    Level,
    Line,
    Panel,
    Points,
    panels,
    posterior_panel,
)
from conjugacy.pages.style import spaced
from conjugacy.sweeping.report.plotting import AXIS_NAMES, ideal_value
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    MIDDLING,
    SweepReader,
    prior_title,
)
from conjugacy_models import checks

MOST_THETAS = 3
MOST_POINTS = 12
MOST_SHRINKAGE_LINES = 4

_SYMBOLS = {"theta": "θ", "n": "n", "strength": "m"}
_MEASURES = ("bias", "variance", "mse", "coverage", "width")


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
    sweep = SweepReader(result)
    checks.choice("measure", measure, _MEASURES)
    held = {"theta": theta, "n": n, "strength": strength}
    if x is not None:
        checks.choice("x", x, AXIS_NAMES)
    for axis, value in held.items():
        if value is not None and x in (None, axis):
            others = " or ".join(f"x={other!r}" for other in held if other != axis)
            raise ValueError(f"{axis} can be held at one value only with {others}")

    figure_rows = []
    for each in _priors(sweep, model, prior):
        rows = each.rows[each.rows["estimator"].isin(distinct_estimators(each.rows))]
        rows = rows[rows["measure"] == measure]
        if measure in ("coverage", "width") and rows["estimator"].nunique() > 1:
            rows = rows.replace({"estimator": {"posterior_mean": "equal-tailed interval"}})
        if x is None:
            own_rows = _overview(sweep, rows, measure)
        else:
            own_rows = [[_slice(sweep, rows, measure, x, held)]]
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
    sweep = SweepReader(result)
    if x is not None:
        checks.choice("x", x, ("n", "strength"))
    figure_rows = []
    for each in _priors(sweep, model, prior):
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
    sweep = SweepReader(result)
    rows = _chosen(sweep, model, priors)
    rows = rows.query("protocol == 'fixed' and estimator == 'posterior_mean'")
    rows = _at_greatest_strength(rows, sweep)
    several_families = len({family for family, _ in sweep.priors}) > 1
    specs = []
    for family, own in rows.groupby("model", sort=False):
        for n in spaced(own["n"], 2):
            title = _equation(sweep, "n", n)
            for measure in ("bias", "mse", "coverage"):
                shown = own[(own["n"] == n) & (own["measure"] == measure)]
                spec = _panel(shown, measure, title, sweep.prob, x="theta", by="prior")
                specs.append(spec._replace(heading=family if several_families else ""))
    return panels(specs, columns=3, ax=ax)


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
    sweep = SweepReader(result)
    kept = _kept_fits(sweep)
    draws = result["posterior"].to_dataset()["theta"].values
    if cells is None or not np.size(cells):
        cells = _shown_cells(sweep)
    count = kept.sizes["cell"]
    numbers = checks.counts("cells", cells, least=-count, most=count - 1)
    specs = []
    for cell in numbers.astype(int).ravel().tolist():
        x = kept["x"].values[cell]
        density = kept["density"].values[cell]
        specs.append(posterior_panel(_describe_cell(sweep, cell), x, density, draws[:, :, cell, 0]))
    return panels(specs, ax=ax)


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


def kept_draws(result: xr.DataTree) -> Draws:
    """Of the first fit of each cell that is shown."""
    sweep = SweepReader(result)
    theta = result["posterior"].to_dataset()["theta"].values
    return {_describe_cell(sweep, cell): theta[:, :, cell, 0] for cell in _shown_cells(sweep)}


def _chosen(sweep: SweepReader, model: str | None, priors: Iterable[str] | None) -> pd.DataFrame:
    rows = sweep.table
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


def _priors(sweep: SweepReader, model: str | None, prior: str | None) -> list[_Prior]:
    rows = _chosen(sweep, model, None if prior is None else [prior])
    several = len(sweep.priors) > 1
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
    return float(distinct[round(MIDDLING[axis] * (distinct.size - 1))])


def _equation(sweep: SweepReader, axis: str, value: float) -> str:
    return f"{_SYMBOLS[axis]} = {sweep.label(axis, value)}"


def _panel(
    rows: pd.DataFrame, measure: str, title: str, prob: float, x: str, by: str = "estimator"
) -> Panel:
    drawn: list[Layer] = []
    if (ideal := ideal_value(measure, prob)) is not None:
        drawn.append(Level(ideal))
    drawn.extend(layers(rows, x, by))
    log = "" if x == "theta" else "x"
    if measure in ("variance", "mse"):
        log += "y"
    return Panel(title, AXIS_NAMES[x], MEASURE_NAMES[measure], drawn, log)


def _slice(
    sweep: SweepReader, rows: pd.DataFrame, measure: str, x: str, held: dict[str, float | None]
) -> Panel:
    """One prior's measure along `x`, with the other two axes held."""
    rows = rows[rows["protocol"] == "fixed"]
    equations = []
    for axis, asked in held.items():
        if rows[axis].isna().all():
            if axis == x or asked is not None:
                raise ValueError(f"the prior {rows['prior'].iloc[0]!r} has no {axis}")
        elif axis != x:
            value = _middle(rows, axis) if asked is None else _swept_value(rows, axis, asked)
            rows = rows[rows[axis] == value]
            equations.append(_equation(sweep, axis, value))
    return _panel(rows, measure, ", ".join(equations), sweep.prob, x)


def _swept_value(rows: pd.DataFrame, axis: str, asked: float) -> float:
    """The grid's value that differs from the one asked for by no more than rounding."""
    swept = np.unique(rows[axis])
    gaps = np.abs(swept - checks.number(axis, asked))
    if gaps.min() > 1e-12 * np.abs(swept).max():
        known = ", ".join(labels(swept).values())
        raise ValueError(f"{axis} must be one of the sweep's values, {known}; got {asked}")
    return float(swept[gaps.argmin()])


def _overview(sweep: SweepReader, rows: pd.DataFrame, measure: str) -> list[list[Panel]]:
    """One prior's rows of panels, with a column for each way of choosing θ."""
    prob = sweep.prob
    is_fixed = rows["protocol"] == "fixed"
    drawn_title = "θ from the truth" if sweep.settings["truth"] else "θ from the prior"
    cases = {
        _equation(sweep, "theta", theta): rows["theta"] == theta
        for theta in spaced(rows["theta"].dropna(), MOST_THETAS)
    }
    cases[drawn_title] = ~is_fixed

    def along(x: str, chosen: pd.Series, held: str) -> list[Panel]:
        return [
            _panel(rows[chosen & in_case], measure, case + held, prob, x)
            for case, in_case in cases.items()
        ]

    n = _middle(rows, "n")
    n_title = _equation(sweep, "n", n)
    several_n = rows["n"].nunique() > 1
    several_strengths = rows["strength"].nunique() > 1
    if not several_n and not several_strengths and len(cases) > 2:
        along_theta = _panel(rows[is_fixed], measure, n_title, prob, x="theta")
        theta_drawn = _panel(rows[~is_fixed], measure, drawn_title, prob, x="n")
        return [[along_theta, theta_drawn]]
    figure_rows = []
    if several_n or not several_strengths:
        strength = _middle(rows, "strength")
        held = "" if np.isnan(strength) else f", {_equation(sweep, 'strength', strength)}"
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
        "", AXIS_NAMES[x], "shrinkage λ", lines, log="x", ylim=(-0.02, 1.02), heading=heading
    )


def _at_greatest_strength(rows: pd.DataFrame, sweep: SweepReader) -> pd.DataFrame:
    """A prior that has several strengths gets the greatest in its name."""
    strengths = rows.groupby(["model", "prior"])["strength"]
    has_several = strengths.transform("nunique") > 1
    with_strength = (
        rows["prior"] + ", m = " + pd.Series(sweep.label_column(rows, "strength"), rows.index)
    )
    renamed = rows.assign(prior=rows["prior"].mask(has_several, with_strength))
    return renamed[rows["strength"].isna() | (rows["strength"] == strengths.transform("max"))]


def _kept_fits(sweep: SweepReader) -> xr.Dataset:
    if "kept_fits" not in sweep.result:
        raise ValueError("this sweep has no MCMC draws: it was run with exact_only")
    return sweep.result["kept_fits"].to_dataset()


def _shown_cells(sweep: SweepReader) -> list[int]:
    """For each family, a middle cell, and the cell whose first kept fit has the worst R-hat."""
    kept = _kept_fits(sweep)
    families = kept["model"].values
    r_hats = np.nan_to_num(kept["rhat"].values[:, 0], nan=np.inf)
    cells = []
    for family in dict.fromkeys(families):
        own = np.flatnonzero(families == family)
        cells.append(int(own[own.size // 2]))
        cells.append(int(own[r_hats[own].argmax()]))
    return list(dict.fromkeys(cells))


def _describe_cell(sweep: SweepReader, cell: int) -> str:
    at = _kept_fits(sweep).isel(cell=cell)
    title = shorten(prior_title(at["model"].item(), at["prior"].item()), 45, placeholder="…")
    description = f"cell {cell}: {title}, n = {sweep.label('n', float(at['n']))}"
    if np.isnan(at["strength"]):
        return description
    return f"{description}, m = {sweep.label('strength', float(at['strength']))}"
