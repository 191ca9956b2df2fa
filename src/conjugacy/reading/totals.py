"""Rows that summarise the others are not data. Such a row has both the label and the value."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conjugacy.reading.records import matching
from conjugacy.reading.table import Table
from conjugacy_models.checks import Array

_WORDS = "(sub|grand)?total(s|e|es|t)?|sums?|all|overall|combined|pooled|(ins)?gesamt|summe|итого"
_LABEL = rf"(?i)(^|\PL)({_WORDS})(\PL|$)|合計|合计|总计"
_MEAN_LABEL = r"(?i)^\PL*((grand|overall) )?(mean|average|avg|mittelwert|moyenne)\PL*$"
_ROUNDING = 1e-3
_MOST_ROUNDING = 0.02


def _labelled(table: Table, values: Mapping[str, Array], label: str) -> Array:
    labelled = np.zeros(table.rows.size, dtype=bool)
    numeric = {table.matches(name)[0] for name in values}
    for position in set(range(len(table.header))) - numeric:
        cells = table.fetch(position).cells
        is_text = cells.type in (pa.string(), pa.large_string())
        if is_text and not pc.all(pc.ascii_is_decimal(cells)).as_py():  # digits name nothing
            labelled |= matching(cells, label)
    return labelled


def _are_subtotals(column: Array, labelled: Array) -> bool:
    """Subtotals add up to the data's sum once for each level: by one name, another, and in all."""
    parts = column[~labelled]
    repeats = np.nansum(column[labelled]) / (np.nansum(parts) or np.nan)
    return any(
        abs(repeats - levels) < 1e-6 and 2 * labelled.sum() <= levels * parts.size + 1
        for levels in (1, 2, 3)
    )


def _shows(cells: Array, exact: Array, noise: float) -> Array:
    """Which cells hold the exact value, perhaps rounded for display."""
    rounded = np.any([cells == np.round(exact, decimals) for decimals in (0, 1, 2)], axis=0)
    tolerance = np.where(rounded, _MOST_ROUNDING, _ROUNDING)
    return np.abs(cells - exact) <= tolerance * np.abs(exact) + noise


def refuse_mean(table: Table, values: Mapping[str, Array]) -> None:
    """Only in the last row, since "average" in the middle is often a rating."""
    size = table.rows.size
    if size < 3:
        return
    for column in values.values():
        others = column[:-1]
        known = ~np.isnan(others)
        mean = others.sum(where=known) / max(np.count_nonzero(known), 1)
        if not _shows(column[-1:], mean, noise=0).all() or np.all(others == mean):
            return
    if _labelled(table, values, _MEAN_LABEL)[-1]:
        problem = "is the mean of the rows above: delete that row"
        raise table.bad_cell(next(iter(values)), size - 1, problem)


def refuse_totals(table: Table, values: Mapping[str, Array]) -> None:
    if all(np.nanmax(np.abs(c), initial=0) <= 1 and np.nansum(c) > 3 for c in values.values()):
        return  # no cell is large enough to hold the total
    labelled = _labelled(table, values, _LABEL)
    if not labelled.any() or labelled.size < 2:
        return
    for name, column in values.items():
        others = np.nansum(column) - column
        noise = 1e-12 * np.nansum(np.abs(column))  # for values that cancel
        is_total = labelled & _shows(column, others, noise)
        if labelled.sum() > 1 or len(values) > 1:  # zeros add up by chance
            is_total &= column != 0
        if is_total.any():
            problem = "is the total of the rows above or below: delete that row"
            raise table.bad_cell(name, int(is_total.argmax()), problem)
    if all(_are_subtotals(column, labelled) for column in values.values()):
        problem = "is a subtotal of other rows: delete the rows of totals"
        raise table.bad_cell(next(iter(values)), int(labelled.argmax()), problem)
