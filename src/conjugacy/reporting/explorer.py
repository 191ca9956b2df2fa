"""Sliders over exact curves. The browser only picks among values that Python computed."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from bokeh.embed import components
from bokeh.models import ColumnDataSource, CustomJS, Select, Slider, Span
from bokeh.plotting import figure
from bokeh.resources import Resources

from conjugacy.reporting.cell_names import CellNames
from conjugacy.reporting.figures.style import ESTIMATOR_COLOURS, ESTIMATOR_NAMES, GREY
from conjugacy.reporting.figures.sweep import MEASURE_NAMES
from conjugacy.reporting.numbers import digits_to_tell_apart, number
from conjugacy.reporting.page import Widgets
from conjugacy_models.checks import Array

_DASHES = {
    "mle": "dashed",
    "map": "dashdot",
    "posterior_mean": "solid",
    "posterior_median": "dotted",
}

# `values` is laid out as (prior, strength, n, column, point).
_SHOW = """
const p = names.indexOf(prior.value), points = thetas[p].length;
const first = (p * strengths[0].length + strength.value) * sizes.length;
const at = (i, c, t) => values[((first + i) * columns.length + c) * points + t];
const byTheta = {x: thetas[p]}, byN = {x: sizes};
columns.forEach((column, c) => {
  byTheta[column] = thetas[p].map((_, t) => at(n.value, c, t));
  byN[column] = sizes.map((_, i) => at(i, c, theta.value));
});
along_theta.data = byTheta;
along_n.data = byN;
theta_mark.location = thetas[p][theta.value];
n_mark.location = sizes[n.value];
n.title = "sample size n = " + sizes[n.value];
strength.title = "prior strength m = " + strengths[p][strength.value];
theta.title = "true θ = " + theta_labels[p][theta.value];
"""


class _Grid(NamedTuple):
    """The curves, arranged for the sliders."""

    priors: list[str]
    strengths: list[list[str]]  # labels, by prior
    sizes: list[int]
    measures: list[str]
    columns: list[str]  # one for each estimator and measure
    thetas: Array  # (prior, point)
    theta_labels: list[list[str]]
    values: Array  # (prior, strength, n, column, point)


class _Position(NamedTuple):
    """Where each slider stands."""

    strength: int
    n: int
    theta: int


class _View(NamedTuple):
    """The curves along one axis, and the mark where that axis's slider stands."""

    source: ColumnDataSource
    mark: Span


def explorer(result: xr.DataTree) -> Widgets:
    grid = _arrange(result)
    start = _Position(
        strength=len(grid.strengths[0]) // 2,
        n=(len(grid.sizes) - 1) // 2,
        theta=len(grid.thetas[0]) // 2,
    )
    controls = _controls(grid, start)
    shown = grid.values[0, start.strength]
    along_theta = _view("along_theta", grid.thetas[0], grid.columns, shown[start.n], start.theta)
    by_size = shown[:, :, start.theta].T
    along_n = _view("along_n", np.array(grid.sizes), grid.columns, by_size, start.n)

    show = CustomJS(
        code=_SHOW,
        args={
            **controls,
            "along_theta": along_theta.source,
            "theta_mark": along_theta.mark,
            "along_n": along_n.source,
            "n_mark": along_n.mark,
            "names": grid.priors,
            "sizes": grid.sizes,
            "strengths": grid.strengths,
            "thetas": grid.thetas.tolist(),
            "theta_labels": grid.theta_labels,
            "columns": grid.columns,
            "values": grid.values.ravel(),
        },
    )
    for control in controls.values():
        control.js_on_change("value", show)

    n_scale = "log" if grid.sizes[0] > 0 else "linear"
    plots = [_plot(along_theta, measure, "true θ", "linear") for measure in grid.measures]
    plots += [_plot(along_n, measure, "sample size n", n_scale) for measure in grid.measures]
    script, divs = components([*controls.values(), *plots])
    wrapped = [f"<div>{div}</div>" for div in divs]
    library = Resources(mode="inline", components=["bokeh", "bokeh-widgets"], log_level="warn")
    return Widgets(
        key={ESTIMATOR_NAMES[name]: colour for name, colour in ESTIMATOR_COLOURS.items()},
        groups=[wrapped[: len(controls)], wrapped[len(controls) :]],
        scripts=library.render_js() + script,
    )


def _arrange(result: xr.DataTree) -> _Grid:
    """The saved curves run through each prior, then each strength, then each n."""
    curves = result["curves"].to_dataset()
    pairs = zip(curves["model"].values, curves["prior"].values, strict=True)
    priors = list(dict.fromkeys(f"{model}: {prior}" for model, prior in pairs))
    sizes = np.unique(curves["n"]).tolist()
    measures = curves["measure"].values.tolist()
    estimators = curves["estimator"].values
    columns = [_column(estimator, measure) for estimator in estimators for measure in measures]
    points = curves.sizes["point"]
    shape = (len(priors), -1, len(sizes))
    thetas = curves["theta"].values.reshape(*shape, points)[:, 0, 0]
    strengths = curves["strength"].values.reshape(shape)[:, :, 0]
    names = CellNames(result)
    return _Grid(
        priors=priors,
        strengths=[[names.value("strength", strength) for strength in row] for row in strengths],
        sizes=sizes,
        measures=measures,
        columns=columns,
        thetas=thetas,
        theta_labels=[_theta_labels(row) for row in thetas],
        values=curves["value"].values.reshape(*shape, len(columns), points),
    )


def _column(estimator: str, measure: str) -> str:
    """Bokeh names a column by one string."""
    return f"{estimator} {measure}"


def _controls(grid: _Grid, start: _Position) -> dict[str, Select | Slider]:
    return {
        "prior": Select(
            title="prior", options=grid.priors, value=grid.priors[0], sizing_mode="stretch_width"
        ),
        "n": _slider("sample size n", [str(size) for size in grid.sizes], start.n),
        "strength": _slider("prior strength m", grid.strengths[0], start.strength),
        "theta": _slider("true θ", grid.theta_labels[0], start.theta),
    }


def _slider(title: str, labels: list[str], position: int) -> Slider:
    return Slider(
        title=f"{title} = {labels[position]}",
        start=0,
        end=max(len(labels) - 1, 1),
        value=position,
        show_value=False,
        sizing_mode="stretch_width",
        disabled=len(labels) == 1,
    )


def _view(name: str, x: Array, columns: list[str], curves: Array, position: int) -> _View:
    source = ColumnDataSource({"x": x, **dict(zip(columns, curves, strict=True))}, name=name)
    mark = Span(location=float(x[position]), dimension="height", line_color=GREY)
    return _View(source, mark)


def _theta_labels(thetas: Array) -> list[str]:
    digits = digits_to_tell_apart(thetas, 4)
    return [number(theta, digits) for theta in thetas]


def _plot(view: _View, measure: str, xlabel: str, scale: str) -> figure:
    plot = figure(
        height=230,
        sizing_mode="stretch_width",
        x_axis_label=xlabel,
        y_axis_label=MEASURE_NAMES[measure],
        x_axis_type=scale,
        toolbar_location=None,
        tools="",
    )
    for estimator, colour in ESTIMATOR_COLOURS.items():
        column = _column(estimator, measure)
        dash = _DASHES[estimator]
        plot.line("x", column, source=view.source, color=colour, line_width=2, line_dash=dash)
        if len(view.source.data["x"]) == 1:
            plot.scatter("x", column, source=view.source, color=colour, size=7)
    plot.add_layout(view.mark)
    plot.axis.axis_label_text_font_style = "normal"
    return plot
