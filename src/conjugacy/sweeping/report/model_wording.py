"""Phrases that a model sweep's findings, tables and figures share."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from conjugacy.pages.numbers import to_scale, with_error
from conjugacy.sweeping.report.view import SweepView
from conjugacy_models.options import listed

MEASURE_NAMES = {
    "bias": "bias",
    "variance": "variance",
    "mse": "risk (MSE)",
    "coverage": "coverage",
    "width": "interval width",
    "power": "power",
    "shrinkage": "shrinkage",
}
RATES = ("coverage", "power", "shrinkage")
MOST_NAMED = 4


class Finding(NamedTuple):
    """With the rows that it is about, so that the figures and tables can show them."""

    text: str
    named: Sequence[int] = ()
    """The rows whose figures it quotes."""
    counted: Sequence[int] = ()
    """The rows that it counts as biased, or as covering too rarely or too often, worst first."""
    measure: str = ""


def quantities_named(rows: pd.DataFrame) -> str:
    """Several elements of one variable are counted, as in "tau and 8 elements of theta"."""
    names: list[str] = []
    for variable, own in rows.groupby("variable", sort=False)["quantity"].unique().items():
        names.extend(own if len(own) <= 2 else [f"{len(own):,} elements of {variable}"])
    return listed(names, MOST_NAMED)


def place(view: SweepView, row: pd.Series) -> str:
    """A figure's quantity and cell, within one protocol."""
    cell = view.cell_name(row["cell"], without=["protocol"])
    return f"{row['quantity']} at {cell}" if cell else row["quantity"]


def amount(figure: pd.Series) -> str:
    return with_error(figure["value"], figure["mcse"])


def rate(figure: pd.Series) -> str:
    error = 100 * figure["mcse"]
    scale = 10 * error if error < 1 else error  # a small error needs only one digit
    return f"{to_scale(100 * figure['value'], scale)}% ± {to_scale(error, scale)}%"
