"""The quantities and cells that stand out, for a table or a figure that cannot hold them all."""

from collections.abc import Collection

import pandas as pd

from conjugacy.sweeping.report.model_findings import about_figures
from conjugacy.sweeping.report.reader import MEASURE_NAMES, SweepReader, evenly


def found_rows(sweep: SweepReader, measures: Collection[str] = MEASURE_NAMES) -> pd.DataFrame:
    """What the findings on these measures are about: the rows `named`, then those only counted."""
    findings = [finding for finding in about_figures(sweep) if finding.measure in measures]
    named = [row for finding in findings for row in finding.named]
    counted = [row for finding in findings for row in finding.counted]
    rows = sweep.informed_rows.loc[pd.Index(named + counted, dtype=int).unique()]
    return rows.assign(named=rows.index.isin(named))


def _trouble(sweep: SweepReader) -> pd.Series:
    """By row, the share of the risk that is bias, plus the shortfall in coverage."""
    estimator = sweep.estimators[0]
    bias = sweep.figures("bias", estimator).query("not dominated")["value"]
    share_of_risk = bias**2 / sweep.figures("mse", estimator)["value"]
    shortfall = sweep.prob - sweep.figures("coverage", estimator)["value"]
    return share_of_risk.add(shortfall, fill_value=0).reindex(sweep.informed_rows.index).fillna(0)


def notable_quantities(
    sweep: SweepReader,
    most: int,
    among: pd.Index | None = None,
    measures: Collection[str] = MEASURE_NAMES,
) -> list[str]:
    """Those that the findings on `measures` name, then each variable's worst element in turn.

    Those that the user asked about, by a null value or an estimator, come first in each round.
    `among` limits the choice to some rows. They are returned in the model's order.
    """
    asked = sweep.figures("power").index
    for estimator in sweep.user_estimators:
        asked = asked.union(sweep.figures("mse", estimator).index)
    rows = sweep.informed_rows.assign(
        trouble=_trouble(sweep), asked=sweep.informed_rows.index.isin(asked)
    )
    if among is not None:
        rows = rows.loc[among]
    ranked = rows.sort_values(["asked", "trouble"], ascending=False).drop_duplicates("quantity")
    rounds = ranked.groupby("variable").cumcount().sort_values(kind="stable")
    found = found_rows(sweep, measures)
    named = found.loc[found["named"] & found.index.isin(rows.index), "quantity"]
    chosen = list(dict.fromkeys([*named, *ranked.loc[rounds.index, "quantity"]]))[:most]
    return [quantity for quantity in rows["quantity"].unique() if quantity in chosen]


def notable_cells(
    sweep: SweepReader, most: int, measures: Collection[str] = MEASURE_NAMES
) -> list[int]:
    """The first of `ranked_cells`, in the grid's order."""
    return sorted(ranked_cells(sweep, most, measures)[:most])


def ranked_cells(
    sweep: SweepReader, least: int, measures: Collection[str] = MEASURE_NAMES
) -> list[int]:
    """The cells that the findings name, each protocol's worst, those counted, and then others."""
    found = found_rows(sweep, measures)
    named = found.loc[found["named"], "cell"]
    worst_rows = _trouble(sweep).groupby(sweep.informed_rows["protocol"], sort=False).idxmax()
    worst = sweep.informed_rows.loc[worst_rows, "cell"].tolist()
    cells = sweep.informed_rows["cell"].unique().tolist()
    return list(dict.fromkeys([*named, *worst, *found["cell"], cells[-1], *evenly(cells, least)]))
