"""Figures of a sweep. `model` and `prior` choose among its priors; by default all are drawn."""

from collections.abc import Iterable
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.reporting.cell_names import CellNames, prior_title
from conjugacy.reporting.figures.style import (
    MOST_LOOKS,
    Histogram,
    Level,
    Line,
    Panel,
    Points,
    panels,
    spaced,
)
from conjugacy.reporting.numbers import labels
from conjugacy.storage.results import settings_of, summary_table
from conjugacy_models import checks

MEASURE_NAMES = {
    "bias": "bias",
    "variance": "variance",
    "mse": "risk (MSE)",
    "coverage": "coverage",
    "width": "interval width",
}
_AXIS_NAMES = {"n": "sample size n", "strength": "prior strength m"}


class _Prior(NamedTuple):
    heading: str
    """Its name, or nothing if it is the sweep's only prior."""
    rows: pd.DataFrame


def _chosen(rows: pd.DataFrame, model: str | None, priors: Iterable[str] | None) -> pd.DataFrame:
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
    rows = _chosen(summary_table(result), model, None if prior is None else [prior])
    several = len(settings_of(result)["models"]) > 1
    return [
        _Prior(prior_title(*name) if several else "", own)
        for name, own in rows.groupby(["model", "prior"], sort=False)
    ]


def _in_rows(rows: list[list[Panel]]) -> Figure:
    columns = max(map(len, rows))
    padded = [spec for row in rows for spec in [*row, *[None] * (columns - len(row))]]
    return panels(padded, columns)


def distinct_estimators(rows: pd.DataFrame) -> list[str]:
    """Without those that equal the posterior mean, as the MAP and median do for Normal data."""
    exact = rows[(rows["method"] == "exact") & rows["measure"].isin(["bias", "variance"])]
    values = {
        name: group["value"].to_numpy() for name, group in exact.groupby("estimator", sort=False)
    }
    mean = values["posterior_mean"]
    return [
        name
        for name, own in values.items()
        if name in ("mle", "posterior_mean") or not np.array_equal(own, mean)
    ]


def layers(rows: pd.DataFrame, x: str, by: str) -> list[Any]:
    """From rows of a sweep's summary: exact values as lines and estimates as points."""
    drawn: list[Any] = []
    values = labels(value for value in rows[by].unique() if not isinstance(value, str))
    for (label, method), part in rows.sort_values(x, kind="stable").groupby(
        [by, "method"], sort=False
    ):
        name = label if isinstance(label, str) else f"{by} = {values[label]}"
        if method == "exact":
            drawn.append(Line(name, part[x], part["value"]))
        else:  # a long row of points would hide the lines
            part = part[part[x].isin(spaced(part[x], 12))]
            drawn.append(Points(name, part[x], part["value"], part["mcse"], method))
    return drawn


def _middle(values: pd.Series, position: float) -> float:
    distinct = np.unique(values)
    return distinct[round(position * (distinct.size - 1))]


def _panel(
    rows: pd.DataFrame, measure: str, title: str, prob: float, x: str, by: str = "estimator"
) -> Panel:
    reference = {"bias": [Level(0)], "coverage": [Level(prob)]}.get(measure, [])
    log = "" if x == "theta" else "x"
    if measure in ("variance", "mse"):
        log += "y"
    return Panel(
        title,
        _AXIS_NAMES.get(x, "true θ"),
        MEASURE_NAMES[measure],
        [*reference, *layers(rows, x, by)],
        log,
    )


def plot_measure(
    result: xr.DataTree, measure: str = "mse", *, model: str | None = None, prior: str | None = None
) -> Figure:
    """One measure against n and against strength, at up to three θ and with θ drawn.

    With only one n and one strength, it is drawn against θ. Each prior has its own rows.
    """
    checks.choice("measure", measure, MEASURE_NAMES)
    return _in_rows(
        [
            [spec._replace(heading=each.heading) for spec in row]
            for each in _priors(result, model, prior)
            for row in _measure_panels(result, each.rows, measure)
        ]
    )


def _measure_panels(result: xr.DataTree, rows: pd.DataFrame, measure: str) -> list[list[Panel]]:
    settings = settings_of(result)
    names = CellNames(result)
    prob = settings["prob"]
    rows = rows[(rows["measure"] == measure) & rows["estimator"].isin(distinct_estimators(rows))]
    fixed = rows["protocol"] == "fixed"
    drawn_title = f"θ from the {'truth' if settings['truth'] else 'prior'}"
    cases = {
        f"θ = {names.value('theta', theta)}": rows["theta"] == theta
        for theta in spaced(rows["theta"].dropna(), 3)
    }
    cases[drawn_title] = ~fixed

    def along(x: str, chosen: pd.Series, held: str) -> list[Panel]:
        return [
            _panel(rows[chosen & in_case], measure, case + held, prob, x)
            for case, in_case in cases.items()
        ]

    n = _middle(rows["n"], 0.4)
    n_title = f"n = {names.value('n', n)}"
    several_n = rows["n"].nunique() > 1
    several_strengths = rows["strength"].nunique() > 1
    if not several_n and not several_strengths and len(cases) > 2:
        along_theta = _panel(rows[fixed], measure, n_title, prob, "theta")
        return [[along_theta, _panel(rows[~fixed], measure, drawn_title, prob, "n")]]
    figure_rows = []
    if several_n or not several_strengths:
        strength = _middle(rows["strength"], 0.6)
        held = "" if np.isnan(strength) else f", m = {names.value('strength', strength)}"
        at_strength = rows["strength"].isna() | (rows["strength"] == strength)
        figure_rows.append(along("n", at_strength, held))
    if several_strengths:
        figure_rows.append(along("strength", rows["n"] == n, f", {n_title}"))
    return figure_rows


def plot_shrinkage(
    result: xr.DataTree, *, model: str | None = None, prior: str | None = None
) -> Figure:
    """The weight on the prior mean, against n and against strength, for each prior that has one."""
    figure_rows = []
    for each in _priors(result, model, prior):
        rows = each.rows.query("measure == 'shrinkage' and protocol == 'prior'")
        if len(rows):
            figure_rows.append(_shrinkage_panels(rows, each.heading))
    if not figure_rows:
        raise ValueError("this prior has no fixed shrinkage: it depends on the data")
    return _in_rows(figure_rows)


def _shrinkage_panels(rows: pd.DataFrame, heading: str) -> list[Panel]:
    specs = []
    for x, by in (("n", "strength"), ("strength", "n")):
        if rows[x].nunique() > 1 or (x == "n" and rows[by].nunique() == 1):
            lines = layers(rows[rows[by].isin(spaced(rows[by], 4))].sort_values(by), x, by)
            specs.append(
                Panel("", _AXIS_NAMES[x], "shrinkage λ", lines, "x", (-0.02, 1.02), heading)
            )
    return specs


def plot_priors(
    result: xr.DataTree, *, model: str | None = None, priors: Iterable[str] | None = None
) -> Figure:
    """The posterior mean's bias, risk and coverage against θ: a line for each prior.

    A prior with several strengths is drawn at its greatest. Each family has its own rows.
    """
    rows = _chosen(summary_table(result), model, priors)
    rows = rows.query("protocol == 'fixed' and estimator == 'posterior_mean'")
    names = CellNames(result)
    strengths = rows.groupby(["model", "prior"])["strength"]
    with_strength = rows["prior"] + ", m = " + pd.Series(names.column(rows, "strength"), rows.index)
    rows = rows.assign(prior=rows["prior"].mask(strengths.transform("nunique") > 1, with_strength))
    rows = rows[rows["strength"].isna() | (rows["strength"] == strengths.transform("max"))]
    settings = settings_of(result)
    several_families = len({entry["family"] for entry in settings["models"]}) > 1
    specs = []
    for family, own in rows.groupby("model", sort=False):
        for n in spaced(own["n"], 2):
            title = f"n = {names.value('n', n)}"
            for measure in ("bias", "mse", "coverage"):
                shown = own[(own["n"] == n) & (own["measure"] == measure)]
                spec = _panel(shown, measure, title, settings["prob"], "theta", "prior")
                specs.append(spec._replace(heading=family if several_families else ""))
    return panels(specs, 3)


def shown_cells(result: xr.DataTree) -> list[int]:
    """For each family, the cell whose first kept fit has the worst R-hat, and a middle cell."""
    if "kept_fits" not in result:
        raise ValueError("this sweep has no MCMC draws: it was run with exact_only")
    kept = result["kept_fits"].to_dataset()
    cells: list[int] = []
    for family in dict.fromkeys(kept["model"].values):
        own = np.flatnonzero(kept["model"].values == family)
        cells += [
            own[own.size // 2],
            own[np.nan_to_num(kept["rhat"].values[own, 0], nan=np.inf).argmax()],
        ]
    return list(dict.fromkeys(map(int, cells)))


def describe_cell(result: xr.DataTree, cell: int) -> str:
    at = result["kept_fits"].to_dataset().isel(cell=cell)
    names = CellNames(result)
    title = shorten(prior_title(at["model"].item(), at["prior"].item()), 45, placeholder="…")
    description = f"cell {cell}: {title}, n = {names.value('n', float(at['n']))}"
    if np.isnan(at["strength"]):
        return description
    return f"{description}, m = {names.value('strength', float(at['strength']))}"


def plot_posteriors(result: xr.DataTree, cells: list[int] | None = None) -> Figure:
    """The first kept fit of each cell, over the exact density."""
    specs = []
    for cell in cells or shown_cells(result):
        x, density = (
            result["kept_fits"].to_dataset()[name].values[cell] for name in ("x", "density")
        )
        specs.append(
            posterior_panel(
                describe_cell(result, cell),
                x,
                density,
                result["posterior"].to_dataset()["theta"].values[:, :, cell, 0],
            )
        )
    return panels(specs)


def posterior_panel(title: str, x: Any, density: Any, draws: Any, others: Any = ()) -> Panel:
    """An exact density, any MCMC draws, and any other lines."""
    histogram = (
        [Histogram("MCMC draws", draws, (x[0], x[-1]))]
        if draws is not None and x[0] < x[-1]
        else []
    )
    # A density that is unbounded at an end would flatten the rest.
    inner = np.asarray(density)[1:-1]
    top = 1.25 * inner[np.isfinite(inner)].max(initial=1e-300)
    return Panel(
        title,
        "θ",
        "density",
        [*histogram, Line("exact posterior", x, density), *others],
        ylim=(0, top),
    )
