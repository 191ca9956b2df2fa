"""A model sweep's tables, for the terminal and for the page."""

from collections.abc import Collection

import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import labels, level, number, some_of, to_scale
from conjugacy.sweeping.report import methods, model_highlights
from conjugacy.sweeping.report.reader import (
    RATES,
    SweepReader,
)
from conjugacy.sweeping.report.rules import ROUNDING

_DOMINATED = "*"
_UNCONVERGED = "†"
_FEWER = "‡"
_HEADINGS = {"mse": "MSE", "empirical_se": "empirical SE", "model_se": "model SE"}
_SHORT_MEASURES = ("bias", "mse", "coverage", "power")
ALL_MEASURES = (
    *("bias", "empirical_se", "model_se", "mse", "coverage", "width", "power", "shrinkage"),
)
_LEAST_QUANTITIES = 3


def short_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    """The main figures, narrow enough for a terminal."""
    sweep = SweepReader(result)
    return figure_table(sweep, shown_entries(sweep, most), _SHORT_MEASURES)


def short_table_title(result: xr.DataTree, most: int) -> str:
    sweep = SweepReader(result)
    return caption(sweep, shown_entries(sweep, most), _SHORT_MEASURES)


def _all_entries(sweep: SweepReader) -> pd.DataFrame:
    entries = methods.entries(sweep, sweep.cells)
    return entries.join(sweep.rows[["quantity", "cell", "theta"]], on="row")


def shown_entries(sweep: SweepReader, most: int) -> pd.DataFrame:
    """Quantity by quantity and then setting by setting, with all the methods of each."""
    entries = _all_entries(sweep)
    if len(entries) > most:
        room = max(most // entries["method"].nunique(), 1)  # for quantities × settings
        count = min(room, max(room // entries["setting"].nunique(), _LEAST_QUANTITIES))
        among = pd.Index(entries["row"].unique())
        quantities = model_highlights.notable_quantities(sweep, count, among)
        room //= len(quantities)
        axes = methods.method_axes(sweep, sweep.cells)
        notable = model_highlights.ranked_cells(sweep, room)
        names = [sweep.cell_name(cell, without=axes) for cell in notable]
        settings = list(dict.fromkeys([*names, *entries["setting"]]))[:room]
        entries = entries[entries["quantity"].isin(quantities) & entries["setting"].isin(settings)]
    by_row = entries.sort_values("row", kind="stable")
    order = [by_row.groupby(name, sort=False).ngroup() for name in ("quantity", "setting")]
    ranks = pd.concat(order, axis=1).sort_index().sort_values([0, 1], kind="stable")
    return entries.loc[ranks.index].head(most)


def caption(
    sweep: SweepReader, entries: pd.DataFrame, measures: tuple[str, ...] = ALL_MEASURES
) -> str:
    """Whose figures a table holds, and what its marks mean."""
    available = _all_entries(sweep)
    subject = f"The estimator {sweep.estimators[0]}"
    if sweep.has_mcmc:
        subject = f"The posterior mean and its {level(sweep.prob)} interval"
    if available["method"].nunique() > 1:
        subject = "Each method's figures"
    opening = f"{subject}, ± 1 MCSE.{some_of(len(entries), len(available), 'rows', 'summary.csv')}"
    shown = pd.concat(methods.figures_of(sweep, entries, measure) for measure in measures)
    sentences = [opening]
    if shown["unconverged"].any():
        sentences.append(f"{_UNCONVERGED} Includes fits that did not converge (mcmc_unconverged).")
    if shown["dominated"].any():
        sentences.append(f"{_DOMINATED} Dominated by a few replications.")
    if (shown["replications"] < sweep.replications).any():
        sentences.append(f"{_FEWER} Without the data sets on which the estimator failed.")
    return " ".join(sentences)


def figure_table(
    sweep: SweepReader, entries: pd.DataFrame, measures: tuple[str, ...] = ALL_MEASURES
) -> pd.DataFrame:
    axes = methods.method_axes(sweep, sweep.cells)
    columns = {"quantity": entries["quantity"].tolist()}
    columns |= _cell_columns(sweep, entries["cell"], without=axes)
    if entries["theta"].notna().any():
        columns["truth"] = entries["theta"].map(labels(entries["theta"])).fillna("drawn").tolist()
    if axes or len(sweep.estimators) > 1:
        columns["method"] = entries["method"].tolist()
    if methods.figures_of(sweep, entries, "failures")["value"].any():
        measures = (*measures, "failures")
    for measure in measures:
        texts = [
            _entry(sweep, row, estimator, measure)
            for row, estimator in zip(entries["row"], entries["estimator"], strict=True)
        ]
        if set(texts) != {"–"}:
            columns[_HEADINGS.get(measure, measure)] = texts
    return pd.DataFrame(columns)


def _cell_columns(
    sweep: SweepReader, cells: pd.Series, without: Collection[str] = ()
) -> dict[str, list[str]]:
    """An axis that has the name of one of our own columns is told apart by a word."""
    ours = {*ALL_MEASURES, "failures", "MSE", "truth", "failed", "divergences"}
    return {
        f"{name} (grid)" if name in ours else name: sweep.axes[name].labels[cells].tolist()
        for name in sweep.varying
        if name not in without
    }


def _entry(sweep: SweepReader, row: int, estimator: str, measure: str) -> str:
    figures = sweep.figures(measure, estimator)
    if row not in figures.index:
        return "–"
    figure = figures.loc[row]
    if figure["dominated"]:  # its MCSE is no more reliable than it is
        text = number(figure["value"], 2) + _DOMINATED
    else:
        text = _with_error(figure, measure)
    if figure["replications"] < sweep.replications:
        text += _FEWER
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
