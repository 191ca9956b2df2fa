"""One style for every figure, and the line-and-point drawing that most of them share."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from conjugacy.reporting.figures.names import short_names
from conjugacy.reporting.numbers import digits_to_tell_apart, labels

# Okabe and Ito's palette for the estimators, and Paul Tol's muted one for everything else.
ESTIMATOR_COLOURS = {
    "mle": "#444444",
    "map": "#E69F00",
    "posterior_mean": "#0072B2",
    "posterior_median": "#009E73",
}
ESTIMATOR_NAMES = {
    "mle": "MLE",
    "map": "MAP",
    "posterior_mean": "posterior mean",
    "posterior_median": "posterior median",
}
OTHER_COLOURS = (
    "#332288",
    "#CC6677",
    "#44AA99",
    "#999933",
    "#AA4499",
    "#88CCEE",
    "#882255",
    "#117733",
)
GREY = "#8a939c"

MOST_LOOKS = 32
"""Of lines that differ in colour or in dashes."""

_DASHES = ("-", (0, (5, 1.5)), (0, (1.5, 1.2)), (0, (6, 1.5, 1.5, 1.5)))
_ESTIMATOR_DASHES = {
    "mle": _DASHES[1],
    "map": _DASHES[3],
    "posterior_mean": "-",
    "posterior_median": _DASHES[2],
}
_DODGE = {"mle": -2.5, "map": 5, "posterior_median": 2.5}
_MARKERS = {"simulated": {"marker": "o", "markerfacecolor": "white"}, "mcmc": {"marker": "D"}}
_METHOD_NAMES = {"simulated": "simulated ± 2 MCSE", "mcmc": "MCMC ± 2 MCSE"}


class Line(NamedTuple):
    label: str
    x: Any
    y: Any


class Points(NamedTuple):
    """Estimates, which take the colour of the line with the same label."""

    label: str
    x: Any
    y: Any
    mcse: Any
    method: str = "simulated"


class Level(NamedTuple):
    """A horizontal line for reference."""

    y: float


class Histogram(NamedTuple):
    label: str
    draws: Any
    span: tuple[float, float]


class Panel(NamedTuple):
    title: str
    xlabel: str
    ylabel: str
    layers: Sequence[Line | Points | Level | Histogram]
    log: str = ""
    """The axes to put on a log scale: "x", "y" or "xy"."""
    ylim: tuple[float, float] | None = None
    heading: str = ""
    """A name to stand above the title."""


class NotebookFigure(Figure):
    """Shows in a notebook without pyplot, whose global state the package leaves alone."""

    def _repr_png_(self) -> bytes:
        from conjugacy.reporting.page import Picture

        return Picture.of(self, "").png


def plain(text: Any, width: int = 40, lines: int = 2) -> str:
    """A user's text for Matplotlib, which would read $…$ as mathematics."""
    wrapped = textwrap.fill(str(text), width, max_lines=lines, placeholder="…")
    if wrapped == "…":  # one long word
        wrapped = str(text)[: width - 1] + "…"
    return wrapped.replace("$", r"\$")


def plain_names(names: Iterable[str], width: int = 40, lines: int = 2) -> dict[str, str]:
    """As `plain`, but names that differ still do once they are shortened."""
    names = list(dict.fromkeys(names))
    short = short_names(names, width * lines - width // 4)
    # With lines to spare, wrapping cuts nothing more.
    return {name: plain(text, width, 2 * lines) for name, text in zip(names, short, strict=True)}


def style_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=8.5, color=GREY)
    axes.grid(color="#e9ecef", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.locator_params(nbins=5)


def label_axes(axes: Axes, title: str, xlabel: str, ylabel: str, width: int = 40) -> None:
    axes.set_title(plain(title, width, 3), size=10, y=1.0, pad=12)
    axes.set_xlabel(plain(xlabel, width), size=9.5)
    axes.set_ylabel(plain(ylabel, 32), size=9.5)


def make_grid(count: int, columns: int, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = NotebookFigure(figsize=((6.5, 9, 10)[min(columns, 3) - 1], rows * height + 0.55))
    figure.set_layout_engine("constrained", hspace=0.06, wspace=0.04)
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for each in axes:
        style_axes(each)
    return figure, axes


def add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    shown = plain_names(handles, 45)
    names = [ESTIMATOR_NAMES.get(label, shown[label]) for label in handles]
    if names:
        inches = [0.6 + 0.07 * max(map(len, name.split("\n"))) for name in names]
        fits = sum(inches) < figure.get_figwidth()
        columns = len(names) if fits else max(1, int(figure.get_figwidth() / max(inches)))
        text_lines = sum(name.count("\n") + 1 for name in names) / columns
        figure.set_figheight(figure.get_figheight() + 0.2 * max(0, text_lines - 3))
        figure.legend(
            list(handles.values()),
            names,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
        )


class _PlainTicks(ticker.Formatter):
    """Each tick has the digits that tell it from the others."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        small = labels(value for value in values if value < 1e5)
        decimals = digits_to_tell_apart(values) - 1
        return [
            small.get(value)
            or np.format_float_scientific(value, decimals, trim="-", exp_digits=1).replace("+", "")
            for value in values
        ]


def use_log_scale(axes: Axes, name: str, values: Any) -> None:
    """With plain labels, at the values themselves if they are few and well apart."""
    axis, values = getattr(axes, f"{name}axis"), np.unique(values)
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if not positive.size or (name == "y" and positive.size < values.size):
        return
    decades = np.log10(positive[-1] / positive[0])
    at_values = (
        name == "x"
        and values.size <= 7
        and np.all(np.diff(np.log10(positive)) > decades / 8)
        and values[-1] < 1e4
        and positive[0] >= 0.01
    )
    set_scale = getattr(axes, f"set_{name}scale")
    if positive.size < values.size:
        set_scale("symlog", linthresh=positive[0], linscale=0.5)
    elif positive[-1] < 4 * positive[0] and not at_values and (name == "y" or values.size > 1):
        return  # so short a range may hold no round number for a tick
    else:
        set_scale("log")
    if at_values or values.size == 1:
        axis.set_major_locator(ticker.FixedLocator(values.tolist()))
    elif positive.size < values.size:
        powers = np.arange(
            np.ceil(np.log10(positive[0]) + decades / 6), np.log10(positive[-1]) + 1e-9
        )
        axis.set_major_locator(
            ticker.FixedLocator([0, *(spaced(10**powers, 3) if powers.size else positive[-1:])])
        )
    elif decades < 2.2:
        axis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if decades < 1.3 else (1, 3), numticks=12)
        )
    else:
        axis.set_major_locator(ticker.LogLocator(numticks=4 if name == "x" and decades > 5 else 6))
    axis.set_major_formatter(_PlainTicks())
    axis.set_minor_locator(ticker.NullLocator())


def _look(label: str, others: list[str]) -> dict[str, Any]:
    if label in ESTIMATOR_COLOURS:
        return {"color": ESTIMATOR_COLOURS[label], "linestyle": _ESTIMATOR_DASHES[label]}
    index = others.index(label)
    return {
        "color": OTHER_COLOURS[index % len(OTHER_COLOURS)],
        "linestyle": _DASHES[(index + index // len(OTHER_COLOURS)) % len(_DASHES)],
    }


def panels(specs: Sequence[Panel | None], columns: int = 2) -> Figure:
    """A figure of panels with one legend. Estimators keep their own colours throughout.

    `None` leaves a place empty.
    """
    drawn = [spec for spec in specs if spec]
    width = 120 // max(2, min(columns, len(specs))) - 4
    headings = plain_names((spec.heading for spec in drawn if spec.heading), width - 5, 3)
    height = 2.9 if columns < 4 else 2.5
    figure, grid = make_grid(len(specs), columns, height + 0.35 if headings else height)
    names = dict.fromkeys(
        layer.label for spec in drawn for layer in spec.layers if isinstance(layer, Line | Points)
    )
    others = [label for label in names if label not in ESTIMATOR_COLOURS]
    handles: dict[str, Any] = {label: Line2D([], [], **_look(label, others)) for label in names}
    for axes, spec in zip(grid, specs, strict=True):
        if spec is None:
            axes.remove()
            continue
        curves = [layer for layer in spec.layers if isinstance(layer, Line | Points)]
        for name in spec.log if curves else "":
            use_log_scale(
                axes, name, np.concatenate([np.ravel(getattr(curve, name)) for curve in curves])
            )
        for layer in spec.layers:
            handles |= _draw(axes, layer, others)
        label_axes(axes, spec.title, spec.xlabel, spec.ylabel, width)
        if columns > 3:
            axes.title.set_fontsize(9)
        if spec.heading:
            axes.title.set_text(f"{headings[spec.heading]}\n{axes.get_title()}".strip())
        if spec.ylim:
            axes.set_ylim(spec.ylim)
    add_legend(figure, handles)
    return figure


def _draw(
    axes: Axes, layer: Line | Points | Level | Histogram, others: list[str]
) -> dict[str, Any]:
    """Returns any legend entry that the layer needs besides its label's."""
    match layer:
        case Level(y):
            axes.axhline(y, color=GREY, linewidth=0.9, zorder=1.5)
        case Line(label, x, y):
            alone: dict[str, Any] = (
                {"marker": "_", "markersize": 26, "markeredgewidth": 1.6} if np.size(x) == 1 else {}
            )
            axes.plot(x, y, linewidth=1.6, **_look(label, others), **alone)
        case Histogram(label, draws, span):
            counts, edges = np.histogram(draws, 40, span)
            return {
                label: axes.stairs(
                    counts / np.size(draws) / np.diff(edges), edges, fill=True, color="#c9dcec"
                )
            }
        case Points(label, x, y, mcse, method):
            size = 5.5 if method == "simulated" else 2.8  # the two often coincide
            marker: dict[str, Any] = {"linestyle": "", "markersize": size, **_MARKERS[method]}
            # Estimators stand a few points apart, so that their error bars can be told apart.
            aside = ScaledTranslation(_DODGE.get(label, 0) / 72, 0, axes.figure.dpi_scale_trans)
            look = {"color": _look(label, others)["color"], "linewidth": 0.9, "zorder": 9 - size}
            bars = axes.errorbar(x, y, 2 * np.asarray(mcse), **look, **marker)
            axes.autoscale_view()
            for artist in bars.get_children():
                artist.set_transform(axes.transData + aside)
            return {_METHOD_NAMES[method]: Line2D([], [], color="black", **marker)}
    return {}


def spaced(values: Any, most: int) -> list[Any]:
    """At most this many of the distinct values, spread evenly from the least to the greatest."""
    distinct = np.unique(values)
    return distinct[
        np.unique(np.linspace(0, distinct.size - 1, min(most, distinct.size)).round().astype(int))
    ].tolist()
