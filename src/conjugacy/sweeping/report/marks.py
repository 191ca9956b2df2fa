"""How a simulated figure is drawn, so that an unreliable one never looks like the others."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from conjugacy.arguments import wrong_kind
from conjugacy.pages import style
from conjugacy.pages.kinds import require_kind
from conjugacy.sweeping.report.view import SweepView
from conjugacy_models.options import listed

type Dashes = Literal["-", "--", ":", "-.", ""]
type Handles = dict[str, Artist]
"""Entries for the legend."""

BLUE = style.ESTIMATOR_COLOURS["posterior_mean"]
COLOURS = (BLUE, "#CC6677", "#44AA99", "#999933", "#AA4499", "#332288")
MOST_PANELS = 24

_UNCONVERGED = "includes unconverged fits"
_DOMINATED = "dominated by a few replications"
_OFF_SCALE = "dominated, and off the scale"


class Look(NamedTuple):
    colour: str
    marker: str = "o"
    dashes: Dashes = "-"
    size: float = 4.5

    def key(self, face: str = "auto") -> Line2D:
        return Line2D(
            [],
            [],
            color=self.colour,
            marker=self.marker,
            linestyle=self.dashes,
            markersize=4.5,
            markerfacecolor=face,
        )


def view_of(result: xr.DataTree) -> SweepView:
    require_kind(result, "model sweep")
    view = SweepView(result)
    if view.rows.empty:
        raise ValueError("this sweep has no quantity that the data inform, so nothing to draw")
    return view


def rows_named(view: SweepView, names: str | Sequence[str]) -> pd.DataFrame:
    """A variable's name stands for all its elements."""
    chosen = [names] if isinstance(names, str) else names
    if not isinstance(chosen, Sequence) or not chosen:
        raise wrong_kind("quantities", "a name or a list of names", names)
    rows = view.rows
    known = {*rows["quantity"], *rows["variable"]}
    if unknown := [name for name in chosen if name not in known]:
        quantities = listed(rows["quantity"].unique(), 12)
        raise ValueError(f"this sweep has no figures for {unknown[0]!r}; it has {quantities}")
    return rows[rows["quantity"].isin(chosen) | rows["variable"].isin(chosen)]


def cells_where(view: SweepView, where: dict[str, float | str] | None) -> list[int]:
    cells = pd.Index(view.cells)
    for name, value in (where or {}).items():
        if name not in view.axes:
            raise ValueError(f"where can name {listed(view.axes, 12)}; got {name!r}")
        values = view.axes[name].values
        cells = cells[values[cells] == value]
        if cells.empty:
            raise ValueError(
                f"no cell has {where}: the values of {name} are "
                f"{listed(values.dropna().astype(str).unique(), 12)}"
            )
    return cells.tolist()


def require_few_panels(count: int) -> None:
    if count > MOST_PANELS:
        raise ValueError(
            f"a figure holds at most {MOST_PANELS} panels, and this one would have {count:,}: "
            "name fewer quantities, or choose cells with where"
        )


def in_percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%".replace("-", "−"))


def with_bars(figures: pd.DataFrame, measure: str, is_linear: bool) -> pd.DataFrame:
    """One panel's figures, with `low` and `high` at ± 2 MCSE.

    A dominated figure that would flatten the others is moved into view, and marked `off_scale`.
    """
    low = figures["value"] - 2 * figures["mcse"]
    high = figures["value"] + 2 * figures["mcse"]
    if measure in ("coverage", "power"):
        low = low.clip(lower=0)
        high = high.clip(upper=1)
    dominated = figures["dominated"]
    least = low[~dominated].min()
    greatest = high[~dominated].max()
    shown = figures["value"]
    if is_linear and greatest > least:
        room = (greatest - least) / 2
        shown = shown.clip(least - room, greatest + room)
    return figures.assign(value=shown, low=low, high=high, off_scale=shown != figures["value"])


def draw_figures(
    axes: Axes, figures: pd.DataFrame, look: Look, value_on: Literal["x", "y"]
) -> Handles:
    """Figures from `with_bars`, each at its `position` along the other axis."""
    handles: Handles = {}
    dominated = figures["dominated"]
    draw_bars = axes.vlines if value_on == "y" else axes.hlines

    def draw_points(some: pd.DataFrame, marker: str, face: str, size: float = look.size) -> None:
        x, y = ("position", "value") if value_on == "y" else ("value", "position")
        axes.plot(
            some[x],
            some[y],
            color=look.colour,
            linestyle="",
            marker=marker,
            markersize=size,
            markerfacecolor=face,
        )

    sound = figures[~dominated]
    draw_bars(
        sound["position"],
        sound["low"],
        sound["high"],
        color=look.colour,
        linewidth=look.size**2 / 22,
    )
    draw_points(sound[~sound["unconverged"]], look.marker, "auto")
    if sound["unconverged"].any():
        draw_points(sound[sound["unconverged"]], look.marker, "white")
        handles[_UNCONVERGED] = Look("black", dashes="").key("white")
    off_scale = figures["off_scale"]
    for label, chosen, marker in (
        (_DOMINATED, dominated & ~off_scale, "x"),
        (_OFF_SCALE, off_scale, "*"),
    ):
        if chosen.any():
            draw_points(figures[chosen], marker, "auto", size=6)
            handles[label] = Look("black", marker, dashes="").key()
    return handles
