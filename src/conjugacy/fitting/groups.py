"""From a table to each group's sufficient statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjugacy.priors import flags
from conjugacy.storage import cells
from conjugacy.storage.table import Table, normal_form
from conjugacy.storage.tables import Reading, read_table
from conjugacy_models.checks import Array
from conjugacy_models.conjugate import Conjugate
from conjugacy_models.likelihood import Layout

MAX_GROUPS = 200_000

_TOTAL_LABELS = {"total", "totals", "total:", "grand total", "sum", "all"}


@dataclass(frozen=True)
class Groups:
    names: list[str]
    rows: Array
    n: Array
    """What each group's data are worth in observations, which need not be whole."""
    total: Array
    scatter: Array
    """The sum of squares about each group's mean, weighted as `n` is."""
    implied: dict[str, float]
    missing: int
    notes: list[str]


def choose_layout(family: type[Conjugate], columns: Mapping[str, str]) -> Layout:
    layouts = family.likelihood_type.layouts
    for layout in layouts:
        if set(layout.columns) == set(columns):
            return layout
    ways = "; or ".join(flags(layout.columns) for layout in layouts)
    raise ValueError(
        f"name the data's columns for {family.name}: {ways}. Got {flags(columns) or 'none'}"
    )


def read_groups(
    source: Any,
    layout: Layout,
    columns: Mapping[str, str],
    by: str | None,
    success: str | None,
    reading: Reading,
) -> Groups:
    table = read_table(source, [*columns.values(), *filter(None, [by])], reading)
    headers = {role: str(table.find(name)) for role, name in columns.items()}
    values, notes = _read_values(table, layout, headers, success, reading.decimal)
    if by:
        codes, names = cells.read_names(table, str(table.find(by)))
    elif layout.row_is_group:
        codes, names = np.arange(table.rows.size), None
    else:
        codes, names = np.zeros(table.rows.size, dtype=int), ["all"]
    count = len(names) if names is not None else codes.size
    if count > MAX_GROUPS:
        raise ValueError(
            f"{table.source} has {count:,} groups, and the limit is {MAX_GROUPS:,}: pool rows "
            "with --by"
        )

    complete = (codes >= 0) & ~np.any([np.isnan(column) for column in values.values()], axis=0)
    missing = int(np.count_nonzero(~complete))
    if missing == complete.size:
        raise ValueError(
            f"{table.source} has no row with a value in {' and '.join(map(repr, columns.values()))}"
        )
    if missing:
        codes, values = codes[complete], {role: column[complete] for role, column in values.items()}
        notes.append(
            f"Left out {missing:,} of {complete.size:,} rows for a missing value; the first is "
            f"row {table.rows[~complete][0]}."
        )
    if table.encoding == "Windows-1252" and not all(map(str.isascii, names or [])):
        notes.append("Read the file as Windows-1252. If names look wrong, pass --encoding.")
    if table.empty_rows:
        notes.append(
            f"Skipped {table.empty_rows:,} empty {'row' if table.empty_rows == 1 else 'rows'}."
        )

    worth, total = np.broadcast_arrays(*layout.contribution(**values))
    rows, n, totals = (np.bincount(codes, weights, count) for weights in (None, worth, total))
    deviations = total - worth * (totals / np.where(n > 0, n, 1))[codes]
    scatter = np.bincount(codes, deviations**2 / np.where(worth > 0, worth, 1), count)
    used = np.flatnonzero(rows)
    return Groups(
        [str(i + 1) if names is None else names[i] for i in used],
        rows[used],
        n[used],
        totals[used],
        scatter[used],
        layout.implied(**values) if layout.implied else {},
        missing,
        notes,
    )


def _read_values(
    table: Table,
    layout: Layout,
    headers: Mapping[str, str],
    success: str | None,
    decimal: str | None,
) -> tuple[dict[str, Array], list[str]]:
    kinds = {headers[role]: column.kind for role, column in layout.columns.items()}
    binary = [name for name, kind in kinds.items() if kind == "binary"]
    if success is not None and not binary:
        raise ValueError("--success is for a column of outcomes, and there is none")
    read, notes = (
        cells.read_numbers(table, {n: k for n, k in kinds.items() if n not in binary}, decimal),
        [],
    )
    for name in binary:
        read[name], failures = cells.read_outcomes(table, name, success)
        if failures:
            listed = ", ".join(map(repr, failures[:10])) + ", …" * (len(failures) > 10)
            notes.append(f"Counted {success!r} as a success, and {listed} as a failure.")
    if layout.at_most:
        part, whole = (headers[role] for role in layout.at_most)
        if np.any(too_many := read[part] > read[whole]):
            index = int(too_many.argmax())
            roles = " than ".join(layout.at_most)
            raise table.bad_cell(
                part, index, f"is more {roles} ({read[whole][index]:g} in {whole.strip()!r})"
            )
    if _TOTAL_LABELS.intersection(map(normal_form, table.last_row)):
        for name, column in read.items():
            if (
                column.size > 2
                and column[-1]
                and np.isclose(np.nansum(column[:-1]), column[-1], rtol=1e-3)
            ):
                raise table.bad_cell(
                    name, column.size - 1, "is the total of the rows above: delete that row"
                )
    return {role: read[name] for role, name in headers.items()}, notes
