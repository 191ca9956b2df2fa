"""Sliders over exact curves. The browser only picks among values that Python computed."""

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


def explorer(result: xr.DataTree) -> Widgets:
    curves = result["curves"].to_dataset()
    priors = [
        f"{m}: {p}" for m, p in zip(curves["model"].values, curves["prior"].values, strict=True)
    ]
    names, sizes = list(dict.fromkeys(priors)), np.unique(curves["n"]).tolist()
    columns = [f"{e} {m}" for e in curves["estimator"].values for m in curves["measure"].values]
    values = curves["value"].values.reshape(
        len(names), -1, len(sizes), len(columns), curves.sizes["point"]
    )
    thetas = curves["theta"].values.reshape(len(names), -1, curves.sizes["point"])[:, 0]
    cell_names = CellNames(result)
    theta_labels = [_theta_labels(row) for row in thetas]
    strengths = [
        [cell_names.value("strength", m) for m in row]
        for row in curves["strength"].values.reshape(values.shape[:3])[:, :, 0]
    ]
    m, i, t = values.shape[1] // 2, (len(sizes) - 1) // 2, thetas.shape[1] // 2

    def slider(title: str, count: int, value: int) -> Slider:
        fixed = {"show_value": False, "sizing_mode": "stretch_width", "disabled": count == 1}
        return Slider(title=title, start=0, end=max(count - 1, 1), value=value, **fixed)

    controls = {
        "prior": Select(title="prior", options=names, value=names[0], sizing_mode="stretch_width"),
        "n": slider(f"sample size n = {sizes[i]}", len(sizes), i),
        "strength": slider(f"prior strength m = {strengths[0][m]}", values.shape[1], m),
        "theta": slider(f"true θ = {theta_labels[0][t]}", thetas.shape[1], t),
    }
    sources = {
        "along_theta": ColumnDataSource(
            {"x": thetas[0], **dict(zip(columns, values[0, m, i], strict=True))}, name="along_theta"
        ),
        "along_n": ColumnDataSource(
            {"x": sizes, **dict(zip(columns, values[0, m, :, :, t].T, strict=True))}, name="along_n"
        ),
    }
    marks = {
        name: Span(location=float(location), dimension="height", line_color=GREY)
        for name, location in (("theta_mark", thetas[0, t]), ("n_mark", sizes[i]))
    }
    shared = {
        "names": names,
        "sizes": sizes,
        "strengths": strengths,
        "thetas": thetas.tolist(),
        "theta_labels": theta_labels,
        "columns": columns,
    }
    show = CustomJS(
        code=_SHOW, args={**controls, **sources, **marks, **shared, "values": values.ravel()}
    )
    for control in controls.values():
        control.js_on_change("value", show)

    measures = curves["measure"].values
    plots = [
        _plot(sources["along_theta"], marks["theta_mark"], measure, "true θ", False)
        for measure in measures
    ]
    plots += [
        _plot(sources["along_n"], marks["n_mark"], measure, "sample size n", sizes[0] > 0)
        for measure in measures
    ]
    script, divs = components([*controls.values(), *plots])
    library = Resources(
        mode="inline", components=["bokeh", "bokeh-widgets"], log_level="warn"
    ).render_js()
    key = {ESTIMATOR_NAMES[name]: colour for name, colour in ESTIMATOR_COLOURS.items()}
    wrapped = [f"<div>{div}</div>" for div in divs]
    return Widgets(key, [wrapped[: len(controls)], wrapped[len(controls) :]], library + script)


def _theta_labels(thetas: Array) -> list[str]:
    digits = digits_to_tell_apart(thetas, 4)
    return [number(theta, digits) for theta in thetas]


def _plot(source: ColumnDataSource, mark: Span, measure: str, xlabel: str, log_x: bool) -> figure:
    plot = figure(
        height=230,
        sizing_mode="stretch_width",
        x_axis_label=xlabel,
        y_axis_label=MEASURE_NAMES[measure],
        x_axis_type="log" if log_x else "linear",
        toolbar_location=None,
        tools="",
    )
    for estimator, colour in ESTIMATOR_COLOURS.items():
        plot.line(
            "x",
            f"{estimator} {measure}",
            source=source,
            color=colour,
            line_width=2,
            line_dash=_DASHES[estimator],
        )
        if len(source.data["x"]) == 1:
            plot.scatter("x", f"{estimator} {measure}", source=source, color=colour, size=7)
    plot.add_layout(mark)
    plot.axis.axis_label_text_font_style = "normal"
    return plot
