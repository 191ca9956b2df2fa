"""Which quantities and cells to show, where a table or a figure cannot hold them all."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from conjugacy.sweeping.report.model_findings import about_figures
from conjugacy.sweeping.report.model_wording import MEASURE_NAMES
from conjugacy.sweeping.report.view import SweepView


def found_rows(view: SweepView, measures: Collection[str] = MEASURE_NAMES) -> pd.DataFrame:
    """What the findings on these measures are about: the rows `named`, then those only counted."""
    findings = [finding for finding in about_figures(view) if finding.measure in measures]
    named = [row for finding in findings for row in finding.named]
    counted = [row for finding in findings for row in finding.counted]
    rows = view.rows.loc[pd.Index(named + counted, dtype=int).unique()]
    return rows.assign(named=rows.index.isin(named))


def _trouble(view: SweepView) -> pd.Series:
    """By row, the share of the risk that is bias, plus the shortfall in coverage."""
    estimator = view.estimators[0]
    bias = view.figures("bias", estimator).query("not dominated")["value"]
    share_of_risk = bias**2 / view.figures("mse", estimator)["value"]
    shortfall = view.settings["prob"] - view.figures("coverage", estimator)["value"]
    return share_of_risk.add(shortfall, fill_value=0).reindex(view.rows.index).fillna(0)


def notable_quantities(
    view: SweepView,
    most: int,
    among: pd.Index | None = None,
    measures: Collection[str] = MEASURE_NAMES,
) -> list[str]:
    """Those that the findings on `measures` name, then each variable's worst element in turn.

    Those that the user asked about, by a null value or an estimator, come first in each round.
    `among` limits the choice to some rows. They are returned in the model's order.
    """
    asked = view.figures("power").index
    for estimator in view.user_estimators:
        asked = asked.union(view.figures("mse", estimator).index)
    rows = view.rows.assign(trouble=_trouble(view), asked=view.rows.index.isin(asked))
    if among is not None:
        rows = rows.loc[among]
    ranked = rows.sort_values(["asked", "trouble"], ascending=False).drop_duplicates("quantity")
    rounds = ranked.groupby("variable").cumcount().sort_values(kind="stable")
    found = found_rows(view, measures)
    named = found.loc[found["named"] & found.index.isin(rows.index), "quantity"]
    chosen = list(dict.fromkeys([*named, *ranked.loc[rounds.index, "quantity"]]))[:most]
    return [quantity for quantity in rows["quantity"].unique() if quantity in chosen]


def notable_cells(
    view: SweepView, most: int, measures: Collection[str] = MEASURE_NAMES
) -> list[int]:
    """The cells that the findings name, each protocol's worst, those counted, and then others."""
    found = found_rows(view, measures)
    named = found.loc[found["named"], "cell"]
    worst_rows = _trouble(view).groupby(view.rows["protocol"], sort=False).idxmax()
    worst = view.rows.loc[worst_rows, "cell"].tolist()
    cells = view.rows["cell"].unique().tolist()
    candidates = dict.fromkeys([*named, *worst, *found["cell"], cells[-1], *evenly(cells, most)])
    return sorted(list(candidates)[:most])


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    """At most this many, from the first to the last."""
    positions = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[position] for position in positions]
