"""Sliders over exact curves. The browser only picks among values that Python computed."""

import base64
from typing import NamedTuple, TypedDict

import numpy as np
from bokeh.embed import components
from bokeh.models import ColumnDataSource, CustomJSHover, HoverTool, Span
from bokeh.plotting import figure
from bokeh.resources import Resources
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from conjugacy.pages.blocks import KeyEntry, Widget
from conjugacy.pages.drawing import Look
from conjugacy.pages.numbers import labels
from conjugacy.pages.page import template
from conjugacy.pages.panels import looks_of
from conjugacy.pages.pictures import swatch
from conjugacy.pages.style import ESTIMATOR_NAMES, GREY, spaced
from conjugacy.sweeping.report.plotting import AXIS_NAMES
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    SweepReader,
    prior_title,
)


class _Prior(TypedDict):
    """What the page's script knows of one prior."""

    title: str
    names: list[str]
    strengths: list[str]
    thetas: list[float]
    theta_labels: list[str]
    start: int
    """The θ that the slider starts on: one of the sweep's own."""
    values: str
    """Little-endian doubles in base 64, laid out as (strength, n, estimator, measure, θ)."""


class _View(NamedTuple):
    """The curves along one axis, and the mark where that axis's slider stands."""

    source: ColumnDataSource
    mark: Span
    label: str
    scale: str
    ticks: list[int]


def explorer(sweep: SweepReader) -> Widget:
    saved = sweep.result["curves"].to_dataset()
    estimators = saved["estimator"].values.tolist()
    measures = saved["measure"].values.tolist()
    sizes = np.unique(saved["n"]).tolist()
    exists = saved["value"].notnull().any(["curve", "point"]).values
    looks = looks_of(estimators)

    def view(name: str, label: str, scale: str, ticks: list[int]) -> _View:
        # The script fills these in. A column is named by its estimator's and measure's places.
        columns = [f"c{row}_{column}" for row, column in np.ndindex(exists.shape)]
        source = ColumnDataSource({key: [1.0] for key in ("x", *columns)}, name=f"along_{name}")
        mark = Span(dimension="height", line_color=GREY, name=f"{name}_mark")
        return _View(source, mark, label, scale, ticks)

    views = [view("theta", AXIS_NAMES["theta"], "linear", ticks=[])]
    if len(sizes) > 1:
        scale = "log" if sizes[0] > 0 else "linear"
        views.append(view("n", AXIS_NAMES["n"], scale, ticks=spaced(sizes, 4).tolist()))
    plots = []
    for along in views:
        for place, measure in enumerate(measures):
            drawn = {
                f"c{row}_{place}": estimator
                for row, estimator in enumerate(estimators)
                if exists[row, place]
            }
            plots.append(_plot(along, measure, drawn, looks))
    script, divs = components(plots)

    key = []
    for estimator, look in looks.items():
        line = Line2D([], [], color=look.colour, linestyle=look.dashes, linewidth=2)
        key.append(KeyEntry(ESTIMATOR_NAMES.get(estimator, estimator), swatch(line, estimator)))
    return Widget(
        template("explorer.html").render(
            data={"priors": _priors(sweep), "sizes": sizes},
            key=key,
            measures=[MEASURE_NAMES[measure] for measure in measures],
            divs=divs,
            library=Resources(mode="inline", components=["bokeh"], log_level="warn").render_js(),
            script=script,
        )
    )


def _priors(sweep: SweepReader) -> list[_Prior]:
    cells = sweep.rows
    priors = []
    for (model, prior), names in sweep.prior_names.items():
        curves = sweep.curves(model, prior)
        thetas = curves["theta"].values
        theta_labels = labels(thetas)
        swept = np.unique(cells.loc[cells["model"] == model, "theta"].dropna())
        entry = _Prior(
            title=prior_title(model, prior),
            names=names,
            strengths=[sweep.label("strength", m) for m in curves["strength"].values],
            thetas=thetas.tolist(),
            theta_labels=[theta_labels[theta] for theta in thetas],
            start=int(np.abs(thetas - swept[swept.size // 2]).argmin()),
            values=base64.b64encode(curves.values.astype("<f8").tobytes()).decode(),
        )
        priors.append(entry)
    return priors


def _plot(view: _View, measure: str, drawn: dict[str, str], looks: dict[str, Look]) -> figure:
    """`drawn` has the estimator of each column."""
    plot = figure(
        height=220,
        sizing_mode="stretch_width",
        x_axis_label=view.label,
        y_axis_label=MEASURE_NAMES[measure],
        x_axis_type=view.scale,
        toolbar_location=None,
        tools="",
    )
    tooltips = [(view.label, "@x{custom}")]
    for column, estimator in drawn.items():
        look = looks[estimator]
        lengths = () if isinstance(look.dashes, str) else look.dashes[1]
        line = plot.line(
            "x",
            column,
            source=view.source,
            color=to_hex(look.colour),
            line_width=2,
            line_dash=[round(2 * length) for length in lengths],
        )
        tooltips.append((ESTIMATOR_NAMES.get(estimator, estimator), f"@{column}{{custom}}"))
    formatters = {f"@{column}": CustomJSHover(code="return readable(value)") for column in drawn}
    formatters["@x"] = CustomJSHover(code="return String(value)")
    plot.add_tools(
        HoverTool(
            renderers=[line],
            tooltips=tooltips,
            formatters=formatters,
            mode="vline",
            line_policy="nearest",
            attachment="vertical",
        )
    )
    plot.add_layout(view.mark)
    plot.axis.axis_label_text_font_style = "normal"
    plot.axis.major_label_text_font_size = "12px"
    if view.ticks:
        plot.xaxis.ticker = view.ticks
    else:
        plot.xaxis.ticker.desired_num_ticks = 4
    return plot
