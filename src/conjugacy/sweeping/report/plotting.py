"""What a sweep's plots share: choosing rows and cells, and drawing figures with their errors.

An unreliable figure never looks like the others.
"""

from collections.abc import Sequence

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from conjugacy.arguments import wrong_kind
from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Direction,
    Handles,
    Look,
    draw_bars,
    draw_points,
)
from conjugacy.pages.grid import require_kind
from conjugacy.sweeping.report.reader import (
    SweepReader,
)
from conjugacy_models.options import listed

BLUE = style.ESTIMATOR_COLOURS["posterior_mean"]
COLOURS = (BLUE, "#CC6677", "#44AA99", "#999933", "#AA4499", "#332288")
MOST_PANELS = 24
AXIS_NAMES = {"n": "sample size n", "strength": "prior strength m", "theta": "true θ"}

_UNCONVERGED = "includes unconverged fits"
_DOMINATED = "dominated by a few replications"
_OFF_SCALE = "dominated, and off the scale"


def read_for_plot(result: xr.DataTree) -> SweepReader:
    require_kind(result, "model sweep")
    sweep = SweepReader(result)
    if sweep.informed_rows.empty:
        raise ValueError("this sweep has no quantity that the data inform, so nothing to draw")
    return sweep


def rows_named(sweep: SweepReader, names: str | Sequence[str]) -> pd.DataFrame:
    """A variable's name stands for all its elements."""
    chosen = [names] if isinstance(names, str) else names
    if not isinstance(chosen, Sequence) or not chosen:
        raise wrong_kind("quantities", "a name or a list of names", names)
    rows = sweep.informed_rows
    known = {*rows["quantity"], *rows["variable"]}
    if unknown := [name for name in chosen if name not in known]:
        quantities = listed(rows["quantity"].unique(), 12)
        raise ValueError(f"this sweep has no figures for {unknown[0]!r}; it has {quantities}")
    return rows[rows["quantity"].isin(chosen) | rows["variable"].isin(chosen)]


def cells_where(sweep: SweepReader, where: dict[str, float | str] | None) -> list[int]:
    cells = pd.Index(sweep.cells)
    for name, value in (where or {}).items():
        if name not in sweep.axes:
            raise ValueError(f"where can name {listed(sweep.axes, 12)}; got {name!r}")
        values = sweep.axes[name].values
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


def ideal_value(measure: str, prob: float) -> float | None:
    """Where a panel has a line for reference, if the measure has one."""
    return {"bias": 0, "coverage": prob}.get(measure)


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


def draw_figures(axes: Axes, figures: pd.DataFrame, look: Look, value_on: Direction) -> Handles:
    """Figures from `with_bars`, each at its `position` along the other axis."""
    handles: Handles = {}
    x, y = ("position", "value") if value_on == "y" else ("value", "position")
    dominated = figures["dominated"]
    sound = figures[~dominated]
    width = look.size**2 / 22
    draw_bars(axes, sound["position"], sound["low"], sound["high"], look, width, along=value_on)
    converged = sound[~sound["unconverged"]]
    draw_points(axes, converged[x], converged[y], look)
    unconverged = sound[sound["unconverged"]]
    if not unconverged.empty:
        draw_points(axes, unconverged[x], unconverged[y], look._replace(face="white"))
        handles[_UNCONVERGED] = Look("black", marker="o", face="white").key()
    off_scale = figures["off_scale"]
    for label, some, marker in (
        (_DOMINATED, figures[dominated & ~off_scale], "x"),
        (_OFF_SCALE, figures[off_scale], "*"),
    ):
        if not some.empty:
            draw_points(axes, some[x], some[y], Look(look.colour, marker=marker, size=6))
            handles[label] = Look("black", marker=marker).key()
    return handles
