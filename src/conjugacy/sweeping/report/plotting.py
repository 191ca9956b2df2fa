"""What a sweep's plots share: choosing rows and cells, and drawing figures with their errors.

An unreliable figure never looks like the others.
"""

from collections.abc import Sequence

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Direction,
    Handles,
    Look,
    draw_bars,
    draw_points,
)
from conjugacy.pages.grid import require_kind
from conjugacy.sweeping.report.methods import figures_of
from conjugacy.sweeping.report.reader import (
    RATES,
    SweepReader,
)
from conjugacy_models.options import listed

BLUE = style.ESTIMATOR_COLOURS["posterior_mean"]
COLOURS = (BLUE, "#CC6677", "#44AA99", "#999933", "#AA4499", "#332288")
MISS = "#D55E00"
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


def narrowed(
    sweep: SweepReader,
    entries: pd.DataFrame,
    measure: str,
    *,
    quantities: str | Sequence[str] | None,
    where: dict[str, float | str] | None,
    methods: str | Sequence[str] | None,
) -> pd.DataFrame:
    """The figures of those entries that the user chose. None chooses all."""
    figures = figures_of(sweep, entries, measure)
    if where:
        # An estimator's entry may be in another cell than the chosen ones, with the same data.
        chosen = sweep.rows.loc[sweep.cells_where(where)]
        is_alike = figures["data_key"].isin(chosen["data_key"])
        is_alike &= figures["estimator"] == figures["method"]
        figures = figures[figures["cell"].isin(chosen.index) | is_alike]
    if quantities is not None:
        figures = figures[figures.index.isin(sweep.rows_named(quantities).index)]
    if methods is not None:
        names = [methods] if isinstance(methods, str) else list(methods)
        known = dict.fromkeys(entries["method"])
        if unknown := [name for name in names if name not in known]:
            raise ValueError(
                f"no method is called {unknown[0]!r}; there are {listed(map(repr, known), 12)}"
            )
        figures = figures[figures["method"].isin(names)]
    if figures.empty:
        raise ValueError(f"this sweep has no {measure} for those quantities, cells and methods")
    return figures


def require_few_panels(count: int) -> None:
    if count > MOST_PANELS:
        raise ValueError(
            f"a figure holds at most {MOST_PANELS} panels, and this one would have {count:,}: "
            "name fewer quantities, or choose cells with where"
        )


def ideal_value(measure: str, prob: float) -> float | None:
    """Where a panel has a line for reference, if the measure has one."""
    return {"bias": 0, "coverage": prob, "bias_eliminated_coverage": prob}.get(measure)


def with_bars(figures: pd.DataFrame, measure: str, is_linear: bool) -> pd.DataFrame:
    """One panel's figures, with `low` and `high` at ± 2 MCSE.

    A dominated figure that would flatten the others is moved into view, and marked `off_scale`.
    """
    low = figures["value"] - 2 * figures["mcse"]
    high = figures["value"] + 2 * figures["mcse"]
    if measure in RATES and measure != "shrinkage":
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
