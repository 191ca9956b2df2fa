"""The page for a calibration."""

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.calibration import uniformity
from conjugacy.calibration.verdict import (
    CONSTANT,
    FEWEST_REPLICATIONS,
    MOST_UNCONVERGED,
    share_with_error,
    worst_first,
)
from conjugacy.pages import pictures
from conjugacy.pages.blocks import Block, Bullets, Heading, Table, Text
from conjugacy.pages.numbers import level, number, plural, rough_chance
from conjugacy.pages.page import Page
from conjugacy.pages.provenance import provenance
from conjugacy.storage.results import settings_of

_MOST_ROWS = 30
_NOTHING = "–"

_RANKS_CAPTION = (
    "The share of ranks below each value, minus what it should be. A curve that rises and then "
    "dips below zero means intervals that are too narrow, and the reverse too wide. A hump means "
    "estimates that are too high, and a trough too low."
)
_TABLE_LEGEND = (
    f"If all is right, a {level(uniformity.USUAL_PROB)} interval covers the true value in that "
    "share of the fits, and the true value is below the posterior median in half of them. What "
    "follows ± is one standard error. The p-value allows for every test of every quantity."
)
_RULE = (
    "Fail is a demonstrated error: with nothing wrong, it happens in at most "
    f"{uniformity.FALSE_ALARM:.1%} of calibrations, however many quantities they test. Short of "
    f"that, a calibration is inconclusive if over {MOST_UNCONVERGED:.0%} of its fits did "
    f"not converge or it has under {FEWEST_REPLICATIONS} replications. A pass says nothing "
    "about whether the model suits real data."
)


def quantity_table(result: xr.DataTree, most_rows: int) -> pd.DataFrame:
    """All the quantities in their order or, of too many, those furthest from uniform."""
    summary = result["summary"].to_dataset()
    if summary.sizes["quantity"] > most_rows:
        summary = summary.isel(quantity=worst_first(summary, most_rows))

    def shares(name: str) -> list[str]:
        pairs = zip(summary[name].values, summary[f"{name}_mcse"].values, strict=True)
        return [
            _NOTHING if np.isnan(share) else share_with_error(share, error)
            for share, error in pairs
        ]

    return pd.DataFrame(
        {
            "quantity": summary["quantity"].values,
            "verdict": summary["verdict"].values,
            f"{level(uniformity.USUAL_PROB)} interval covers": shares("coverage"),
            "truth below the median": shares("below_median"),
            "p-value": [_p_value(value) for value in summary["p_value"].values],
        }
    )


def _p_value(value: float) -> str:
    if np.isnan(value):
        return _NOTHING
    return "over 10%" if value > 0.1 else rough_chance(value)


def calibration_blocks(result: xr.DataTree) -> list[Block]:
    # Matplotlib loads only when a page is made.
    from conjugacy.calibration.figures import MOST_PANELS, plot_calibration

    legend = _TABLE_LEGEND
    total = result["summary"].sizes["quantity"]
    if total > _MOST_ROWS:
        legend += (
            f" The table has the log likelihood and the {_MOST_ROWS - 1} quantities furthest from "
            f"uniform, and summary.csv has all {total - 1:,}."
        )
    caption = _RANKS_CAPTION
    tested = int((result["summary"]["verdict"] != CONSTANT).sum())
    if tested > MOST_PANELS:
        caption += (
            f" Of the {tested:,} curves, only the log likelihood's and those furthest from uniform "
            "also have panels of their own."
        )
    if constant := total - tested:
        caption += f" This leaves out {plural(constant, 'constant')}."
    return [
        pictures.picture(plot_calibration(result), caption),
        Table.of(quantity_table(result, _MOST_ROWS)),
        Text(legend),
    ]


def _method(result: xr.DataTree) -> str:
    settings = settings_of(result)
    origin = f"the model's {settings['protocol']}"
    if "truth" in settings:
        origin = f"the {settings['protocol']} of the other model ({settings['truth']})"
    if "simulate" in settings:
        origin = f"the function {settings['simulate']}"
    data = "those data" if settings["protocol"] == "prior" else "those and the real data together"
    return (
        f"Each replication drew true values from {origin}, simulated data from them, and fitted "
        f"the model to {data} with the sampler {settings['sampler']}. If all is right, each true "
        "value is equally likely to have any rank among its fit's draws."
    )


def _fits(result: xr.DataTree) -> str:
    fits = result["fits"].to_dataset()
    total = fits.sizes["replication"]
    converged = int(fits["converged"].sum())
    rerun = int((fits["attempts"] > 1).sum())
    diverged = int((fits["divergences"] > 0).sum())
    kept = float(fits["independent_draws"].median())
    return (
        f"Of {total:,} fits, {converged:,} converged, {rerun:,} had more than one attempt, and "
        f"{diverged:,} had a divergence. None was dropped. Each was thinned by its "
        f"autocorrelation time, which left a median of {number(kept)} draws to rank against."
    )


def calibration_page(result: xr.DataTree) -> Page:
    has_failed = result.attrs["verdict"] == "fail"
    lines = result.attrs["message"].splitlines()
    blocks = [
        Bullets(lines, answer=True, look="alarm" if has_failed else "boxed"),
        Heading("The ranks of the true values"),
        Text(_method(result)),
        *calibration_blocks(result),
        Heading("The fits, and the verdict's rule"),
        Text(_fits(result)),
        Text(_RULE),
        *provenance(result),
    ]
    return Page(f"Simulation-based calibration: {result.attrs['verdict']}", blocks)
