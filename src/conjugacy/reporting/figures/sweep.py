"""Figures of a sweep. `model` and `prior` choose among its priors, and default to the first."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.reporting.figures.style import Histogram, Level, Line, Panel, Points, panels, spaced
from conjugacy.reporting.numbers import number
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


def _rows(result: xr.DataTree | pd.DataFrame, model: str | None, prior: str | None) -> pd.DataFrame:
    rows = result if isinstance(result, pd.DataFrame) else summary_table(result)
    for column, wanted in (("model", model), ("prior", prior)):
        options = rows[column].unique().tolist()
        rows = rows[
            rows[column]
            == (options[0] if wanted is None else checks.choice(column, wanted, options))
        ]
    return rows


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
    for (label, method), part in rows.sort_values(x, kind="stable").groupby(
        [by, "method"], sort=False
    ):
        name = label if isinstance(label, str) else f"{by} = {number(label)}"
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
    rows: pd.DataFrame, measure: str, axes: tuple[str, str], title: str, prob: float
) -> Panel:
    x, by = axes
    reference = {"bias": [Level(0)], "coverage": [Level(prob)]}.get(measure, [])
    log = "x" * (x != "theta") + "y" * (measure in ("variance", "mse"))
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

    With only one n and one strength, it is drawn against θ.
    """
    checks.choice("measure", measure, MEASURE_NAMES)
    rows, settings = _rows(result, model, prior), settings_of(result)
    rows = rows[(rows["measure"] == measure) & rows["estimator"].isin(distinct_estimators(rows))]
    cases = {
        f"θ = {number(theta)}": rows["theta"] == theta
        for theta in spaced(rows["theta"].dropna(), 3)
    }
    cases[f"θ from the {'truth' if settings['truth'] else 'prior'}"] = rows["protocol"] == "prior"
    strength, n = _middle(rows["strength"], 0.6), _middle(rows["n"], 0.4)
    if rows["n"].nunique() == 1 and rows["strength"].nunique() < 2 and len(cases) > 2:
        along_theta = (
            rows[rows["protocol"] == "fixed"],
            measure,
            ("theta", "estimator"),
            f"n = {number(n)}",
        )
        drawn, chosen = cases.popitem()
        prob = settings["prob"]
        return panels(
            [
                _panel(*along_theta, prob),
                _panel(rows[chosen], measure, ("n", "estimator"), drawn, prob),
            ]
        )
    slices = []
    if rows["n"].nunique() > 1 or rows["strength"].nunique() < 2:
        held = "" if np.isnan(strength) else f", m = {number(strength)}"
        slices.append(("n", held, rows["strength"].isna() | (rows["strength"] == strength)))
    if rows["strength"].nunique() > 1:
        slices.append(("strength", f", n = {number(n)}", rows["n"] == n))
    specs = [
        _panel(rows[chosen & in_slice], measure, (x, "estimator"), case + held, settings["prob"])
        for x, held, in_slice in slices
        for case, chosen in cases.items()
    ]
    return panels(specs, len(cases))


def plot_shrinkage(
    result: xr.DataTree, *, model: str | None = None, prior: str | None = None
) -> Figure:
    """The weight on the prior mean, against n and against strength."""
    rows = _rows(result, model, prior).query("measure == 'shrinkage' and protocol == 'prior'")
    if rows.empty:
        raise ValueError("this prior has no fixed shrinkage: it depends on the data")
    figures = []
    for x, by in (("n", "strength"), ("strength", "n")):
        if rows[x].nunique() > 1 or (x == "n" and rows[by].nunique() == 1):
            lines = layers(rows[rows[by].isin(spaced(rows[by], 4))].sort_values(by), x, by)
            figures.append(Panel("", _AXIS_NAMES[x], "shrinkage λ", lines, "x", (-0.02, 1.02)))
    return panels(figures)


def plot_priors(result: xr.DataTree, *, model: str | None = None) -> Figure:
    """The posterior mean's bias, risk and coverage against θ, for up to eight priors."""
    rows = summary_table(result).query("protocol == 'fixed' and estimator == 'posterior_mean'")
    rows = rows[rows["model"] == _rows(rows, model, None)["model"].iloc[0]]
    rows = rows[
        rows["strength"].isna()
        | (rows["strength"] == rows.groupby("prior")["strength"].transform("max"))
    ]
    rows = rows[rows["prior"].isin(rows["prior"].unique()[:8])]
    prob = settings_of(result)["prob"]
    specs = [
        _panel(
            rows[(rows["n"] == n) & (rows["measure"] == measure)],
            measure,
            ("theta", "prior"),
            f"n = {number(n)}",
            prob,
        )
        for n in spaced(rows["n"], 2)
        for measure in ("bias", "mse", "coverage")
    ]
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
    strength = "" if np.isnan(at["strength"]) else f", m = {number(at['strength'])}"
    return f"cell {cell}: {at['model'].item()}, n = {number(at['n'])}{strength}"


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
