"""What every plot draws with: points, bars and lines in a `Look`, and scales with plain ticks."""

from typing import Literal, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from conjugacy.pages.numbers import digits_to_tell_apart, labels
from conjugacy.pages.style import GREY, spaced
from conjugacy_models.checks import Array

type Direction = Literal["x", "y"]
type Dashes = Literal["-", "--", ":", "-.", ""] | tuple[float, tuple[float, ...]]
type Handles = dict[str, Artist]
"""Entries for a legend."""


class Look(NamedTuple):
    """How one series is told from the others."""

    colour: str
    dashes: Dashes = ""
    marker: str = ""
    size: float = 4.5
    face: str = "auto"
    """The colour within the marker."""

    def key(self) -> Line2D:
        """Its entry in a legend."""
        return Line2D(
            [],
            [],
            color=self.colour,
            linestyle=self.dashes,
            marker=self.marker,
            markersize=self.size,
            markerfacecolor=self.face,
        )


def draw_line(axes: Axes, x: ArrayLike, y: ArrayLike, look: Look, width: float) -> Line2D:
    (line,) = axes.plot(x, y, color=look.colour, linestyle=look.dashes, linewidth=width)
    return line


def draw_points(axes: Axes, x: ArrayLike, y: ArrayLike, look: Look) -> Line2D:
    (points,) = axes.plot(
        x,
        y,
        color=look.colour,
        linestyle="",
        marker=look.marker,
        markersize=look.size,
        markerfacecolor=look.face,
    )
    return points


def draw_bars(
    axes: Axes,
    positions: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    look: Look,
    width: float,
    along: Direction = "y",
) -> Artist:
    draw = axes.vlines if along == "y" else axes.hlines
    return draw(positions, low, high, color=look.colour, linewidth=width)


def draw_level(axes: Axes, y: float) -> None:
    """A horizontal line for reference."""
    axes.axhline(y, color=GREY, linewidth=0.9, zorder=1.5)


def in_percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%".replace("-", "−"))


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


def use_log_scale(axes: Axes, direction: Direction, plotted: ArrayLike) -> None:
    """With plain labels, at the values themselves if they are few and well apart."""
    values = np.unique(plotted)
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    all_positive = positive.size == values.size
    if not positive.size or (direction == "y" and not all_positive):
        return
    ticks_at_values = direction == "x" and (values.size == 1 or _few_and_apart(values))
    if all_positive and positive[-1] < 4 * positive[0] and not ticks_at_values:
        return  # so short a range may hold no round number for a tick

    set_scale = axes.set_xscale if direction == "x" else axes.set_yscale
    if all_positive:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=positive[0], linscale=0.5)

    axis = axes.xaxis if direction == "x" else axes.yaxis
    if ticks_at_values:
        axis.set_major_locator(ticker.FixedLocator(values.tolist()))
    elif all_positive:
        axis.set_major_locator(_round_ticks(_decades(positive), direction))
    else:
        axis.set_major_locator(_ticks_from_zero(positive))
    axis.set_major_formatter(_PlainTicks())
    axis.set_minor_locator(ticker.NullLocator())


def _decades(positive: Array) -> float:
    return float(np.log10(positive[-1] / positive[0]))


def _few_and_apart(values: Array) -> bool:
    positive = values[values > 0]
    apart = np.all(np.diff(np.log10(positive)) > _decades(positive) / 8)
    short_to_write = positive[0] >= 0.01 and positive[-1] < 1e4
    return bool(values.size <= 7 and apart and short_to_write)


def _round_ticks(decades: float, direction: Direction) -> ticker.Locator:
    if decades < 1.3:
        return ticker.LogLocator(subs=(1, 2, 5), numticks=12)
    if decades < 2.2:
        return ticker.LogLocator(subs=(1, 3), numticks=12)
    has_long_labels = direction == "x" and decades > 5
    return ticker.LogLocator(numticks=4 if has_long_labels else 6)


def _ticks_from_zero(positive: Array) -> ticker.Locator:
    """Zero, and up to three powers of ten that stand clear of it."""
    first_power = np.ceil(np.log10(positive[0]) + _decades(positive) / 6)
    powers = np.arange(first_power, np.log10(positive[-1]) + 1e-9)
    ticks = spaced(10**powers, 3) if powers.size else positive[-1:]
    return ticker.FixedLocator([0, *ticks])
