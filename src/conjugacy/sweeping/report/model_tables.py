"""A model sweep's tables, for the terminal and for the page."""

import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import labels, level, number, some_of, to_scale
from conjugacy.sweeping.report import model_highlights
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    POSTERIOR_MEAN,
    RATES,
    SweepReader,
)
from conjugacy.sweeping.report.rules import ROUNDING

_DOMINATED = "*"
_UNCONVERGED = "†"
_HEADINGS = {"mse": "MSE"}
_SHORT_MEASURES = ("bias", "mse", "coverage", "power")
_ALL_MEASURES = tuple(MEASURE_NAMES)
_LEAST_QUANTITIES = 3


def short_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    """The main figures, narrow enough for a terminal."""
    sweep = SweepReader(result)
    rows = shown_rows(sweep, most)
    table = figure_table(sweep, rows, sweep.estimators[0], _SHORT_MEASURES)
    for estimator in sweep.estimators[1:2]:
        table[f"{estimator} MSE"] = _column(sweep, rows, "mse", estimator)
    return table


def short_table_title(result: xr.DataTree, most: int) -> str:
    sweep = SweepReader(result)
    return caption(sweep, shown_rows(sweep, most), sweep.estimators[:2], _SHORT_MEASURES)


def shown_rows(sweep: SweepReader, most: int, estimator: str | None = None) -> pd.DataFrame:
    """Quantity by quantity, so that a figure can be followed down the grid."""
    rows = sweep.informed_rows
    if estimator:
        rows = rows.loc[sweep.figures("mse", estimator).index]
    if len(rows) > most:
        count = min(most, max(most // len(sweep.cells), _LEAST_QUANTITIES))
        quantities = model_highlights.notable_quantities(sweep, count, among=rows.index)
        cells = model_highlights.notable_cells(sweep, most // len(quantities))
        rows = rows[rows["quantity"].isin(quantities) & rows["cell"].isin(cells)]
    return rows.iloc[pd.factorize(rows["quantity"])[0].argsort(kind="stable")]


def caption(
    sweep: SweepReader,
    rows: pd.DataFrame,
    estimators: list[str],
    measures: tuple[str, ...] = _ALL_MEASURES,
) -> str:
    """Whose figures a table holds, and what its marks mean."""
    subject = f"The estimator {estimators[0]}"
    available = len(sweep.figures("mse", estimators[0]))
    if estimators[0] == POSTERIOR_MEAN:
        subject = f"The posterior mean and its {level(sweep.prob)} interval"
    sentences = [f"{subject}, ± 1 MCSE.{some_of(len(rows), available, 'rows', 'summary.csv')}"]
    figures = pd.concat(
        sweep.figures(measure, estimator) for measure in measures for estimator in estimators
    )
    shown = figures[figures.index.isin(rows.index)]
    if shown["unconverged"].any():
        sentences.append(f"{_UNCONVERGED} Includes fits that did not converge (mcmc_unconverged).")
    if shown["dominated"].any():
        sentences.append(f"{_DOMINATED} Dominated by a few replications.")
    return " ".join(sentences)


def figure_table(
    sweep: SweepReader,
    rows: pd.DataFrame,
    estimator: str,
    measures: tuple[str, ...] = _ALL_MEASURES,
) -> pd.DataFrame:
    columns = {"quantity": rows["quantity"].tolist(), **_cell_columns(sweep, rows["cell"])}
    if rows["theta"].notna().any():
        columns["truth"] = rows["theta"].map(labels(rows["theta"])).fillna("drawn").tolist()
    for measure in measures:
        if sweep.figures(measure, estimator).index.isin(rows.index).any():
            columns[_HEADINGS.get(measure, measure)] = _column(sweep, rows, measure, estimator)
    return pd.DataFrame(columns)


def _cell_columns(sweep: SweepReader, cells: pd.Series) -> dict[str, list[str]]:
    """An axis that has the name of one of our own columns is told apart by a word."""
    ours = {*_ALL_MEASURES, "MSE", "truth", "failed", "divergences"}
    return {
        f"{name} (grid)" if name in ours else name: sweep.axes[name].labels[cells].tolist()
        for name in sweep.varying
    }


def _column(sweep: SweepReader, rows: pd.DataFrame, measure: str, estimator: str) -> list[str]:
    figures = sweep.figures(measure, estimator)
    return [
        _entry(figures.loc[row], measure) if row in figures.index else "–" for row in rows.index
    ]


def _entry(figure: pd.Series, measure: str) -> str:
    if figure["dominated"]:  # its MCSE is no more reliable than it is
        text = number(figure["value"], 2) + _DOMINATED
    else:
        text = _with_error(figure, measure)
    return text + _UNCONVERGED if figure["unconverged"] else text


def _with_error(figure: pd.Series, measure: str) -> str:
    """One digit of the error is enough, and keeps the table narrow."""
    factor, unit = (100, "%") if measure in RATES else (1, "")
    value = factor * figure["value"]
    error = factor * figure["mcse"]
    if error <= ROUNDING * abs(value):
        return number(value) + unit
    return f"{to_scale(value, 10 * error)}±{to_scale(error, 10 * error)}{unit}"


def hardest_cells(sweep: SweepReader, most: int) -> pd.DataFrame:
    diagnostics = sweep.result["diagnostics"]
    names = ("failed_fits", "rerun_fits", "divergences", "max_rhat", "min_ess")
    rows = pd.DataFrame({name: diagnostics[name].values for name in names})
    by_cell = rows.groupby(sweep.rows["cell"])
    cells = by_cell.max().assign(min_ess=by_cell["min_ess"].min())
    cells = cells.sort_values(["failed_fits", "rerun_fits", "max_rhat"], ascending=False).head(most)
    columns = {
        **_cell_columns(sweep, cells.index.to_series()),
        "all fits": sweep.replications,
        "failed": cells["failed_fits"],
        "run longer": cells["rerun_fits"],
        "divergences": cells["divergences"],
        "worst R-hat": cells["max_rhat"],
        "least ESS": cells["min_ess"].round(),
    }
    return pd.DataFrame(columns)
