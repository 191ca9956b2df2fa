"""From a table to each group's sufficient statistics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from conjugacy.reading import cells
from conjugacy.reading.sources import Reading, Source, read_table
from conjugacy.reading.table import Table, listing, normal_form
from conjugacy.reading.totals import refuse_mean, refuse_totals
from conjugacy_models.checks import Array, Floats
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.layouts import Layout
from conjugacy_models.options import listed, option, option_list

MAX_GROUPS = 200_000

_CROSS = " / "


class Sums(NamedTuple):
    """One value a group."""

    n: Array
    total: Array
    mean: Array
    """0 for a group without data."""


class Rows(NamedTuple):
    """The rows that the groups are made of, for the checks that totals cannot serve."""

    group: Array
    """Each row's group, by its number. Every group has a row."""
    worth: Array
    total: Array
    place: Array
    """Each row's number in the user's table."""

    def add_up(self, values: Array) -> Array:
        return np.bincount(self.group, values)

    def sums(self, share: Floats = 1.0) -> Sums:
        """With each row counted at this share of its worth."""
        n = self.add_up(share * self.worth)
        total = self.add_up(share * self.total)
        return Sums(n, total, total / np.where(n > 0, n, 1))

    def squares_about(self, means: Array) -> Array:
        """Each row's squared distance from its group's mean, times its worth."""
        deviations = self.total - self.worth * means[self.group]
        return deviations**2 / np.where(self.worth > 0, self.worth, 1)


class _Values(NamedTuple):
    by_role: dict[str, Array]
    notes: list[str]
    """What the user should know of how they were read."""


@dataclass(frozen=True)
class Groups:
    names: list[str]
    each_row: Rows
    rows: Array
    n: Array
    """What each group's data are worth in observations, which need not be whole."""
    total: Array
    scatter: Array
    """The sum of squares about each group's mean, weighted as `n` is."""
    informative_rows: Array
    """The rows that have any worth. The next two are sums over them."""
    inverse_worth: Array
    inverse_squared_worth: Array
    implied: dict[str, float]
    missing: int
    notes: list[str]


def choose_layout(family: type[Conjugate], columns: Mapping[str, str]) -> Layout:
    layouts = family.likelihood_type.layouts
    for layout in layouts:
        if set(layout.columns) == (set(columns) or {"column"}):
            return layout
    ways = "; or ".join(option_list(layout.columns) for layout in layouts)
    raise ValueError(
        f"name the data's columns for {family.name}: {ways}. Got {option_list(columns) or 'none'}"
    )


def read_groups(
    source: Source,
    layout: Layout,
    columns: Mapping[str, str],
    by: Sequence[str],
    success: str | None,
    reading: Reading,
) -> Groups:
    table = read_table(source, [*columns.values(), *by], reading, groups=by)
    notes = []
    if not columns:
        columns = {"column": _only_column(table, by)}
        if table.has_header:
            notes.append(f"Read the only column, whose header is {columns['column']!r}.")
    pa.default_memory_pool().release_unused()  # the file's text, now that it is split
    values, value_notes = _read_values(table, layout, columns, success, reading.decimal)
    notes += value_notes
    names: list[str] | None
    if by:
        codes, names = _crossed_names(table, by)
    elif layout.row_is_group:
        codes = np.arange(table.rows.size)
        names = None  # numbered below, once the empty ones are known
    else:
        codes = np.zeros(table.rows.size, dtype=int)
        names = ["all"]
    count = len(names) if names is not None else codes.size
    if count > MAX_GROUPS:
        raise ValueError(
            f"{table.source} has {count:,} groups, and the limit is {MAX_GROUPS:,}: pool rows "
            f"with {option('by', ...)}"
        )

    complete = (codes >= 0) & ~np.any([np.isnan(column) for column in values.values()], axis=0)
    missing = int(np.count_nonzero(~complete))
    if missing == complete.size:
        raise ValueError(
            f"{table.source} has no row with a value in {listed(map(repr, columns.values()))}"
        )
    places = table.rows
    if missing:
        places = places[complete]
        codes = codes[complete]
        values = {role: column[complete] for role, column in values.items()}
        notes.append(
            f"Left out {missing:,} of {complete.size:,} rows for a missing value; the first is "
            f"row {table.rows[~complete][0]}."
        )
    notes += _reading_notes(table, names or [])
    del table  # its text is several times the size of the values
    pa.default_memory_pool().release_unused()

    worth, total = np.broadcast_arrays(*layout.contribution(**values))
    rows = np.bincount(codes, minlength=count)
    used = np.flatnonzero(rows)
    codes = (np.cumsum(rows > 0) - 1)[codes]  # groups without a row get no number
    each_row = Rows(codes, worth, total, places)
    sums = each_row.sums()
    scatter = each_row.add_up(each_row.squares_about(sums.mean))
    inverse = np.divide(1, worth, out=np.zeros(worth.shape), where=worth > 0)
    return Groups(
        names=[str(i + 1) if names is None else names[i] for i in used],
        each_row=each_row,
        rows=rows[used],
        n=sums.n,
        total=sums.total,
        scatter=scatter,
        informative_rows=each_row.add_up(worth > 0),
        inverse_worth=each_row.add_up(inverse),
        inverse_squared_worth=each_row.add_up(inverse**2),
        implied=layout.implied(**values) if layout.implied else {},
        missing=missing,
        notes=notes,
    )


def _only_column(table: Table, by: Sequence[str]) -> str:
    grouping = {position for name in by for position in table.matches(name)}
    labels = [
        label.strip() for i, label in enumerate(table.header) if label.strip() and i not in grouping
    ]
    if len(labels) != 1:
        raise ValueError(
            f"name the data's columns, with {option('column', ...)} or the model's other options: "
            f"{table.source} has {listing(labels, 40) or 'none'}"
        )
    (label,) = labels
    if table.delimiter and not by:
        _refuse_doubtful_header(table, label)
    return label


def _refuse_doubtful_header(table: Table, label: str) -> None:
    """In a text file of one column, only its look tells a header from the first value."""
    below = [cell.strip().lower() for cell in table.column(label).cells[:1000].to_pylist() if cell]
    if table.has_header:
        first = label
        doubtful = label.lower() in below or {label.lower(), *below} in ({"y", "n"}, {"t", "f"})
    else:
        first = "0"  # pandas' name for a column without one
        doubtful = below[:1] == [first] and {"." in cell for cell in below[1:]} == {True}
    if doubtful:
        raise ValueError(
            f"{table.source} starts with {first!r}, which may be a header or a value. If it is a "
            f"header, pass {option('column', first)}; if not, add a header"
        )


def _read_values(
    table: Table,
    layout: Layout,
    columns: Mapping[str, str],
    success: str | None,
    decimal: str | None,
) -> _Values:
    notes = []
    kinds = {columns[role]: column.kind for role, column in layout.columns.items()}
    binary = [name for name, kind in kinds.items() if kind == "binary"]
    if success is not None and not binary:
        raise ValueError(f"{option('success')} is for a column of outcomes, and there is none")
    numeric = {name: kind for name, kind in kinds.items() if name not in binary}
    read = cells.read_numbers(table, numeric, decimal)
    for name in binary:
        read[name], failures = cells.read_outcomes(table, name, success)
        if failures:
            listed = listing(failures, 10)
            notes.append(f"Counted {success!r} as a success, and {listed} as a failure.")
    if layout.at_most:
        part, whole = (columns[role] for role in layout.at_most)
        too_many = read[part] > read[whole]
        if too_many.any():
            index = int(too_many.argmax())
            roles = " than ".join(layout.at_most)
            problem = f"is more {roles} ({read[whole][index]:g} in {whole.strip()!r})"
            raise table.bad_cell(part, index, problem)
    refuse_totals(table, read)
    refuse_mean(table, read)
    return _Values({role: read[name] for role, name in columns.items()}, notes)


def _crossed_names(table: Table, by: Sequence[str]) -> tuple[Array, list[str]]:
    """A group for each combination that occurs, and −1 for a row that lacks any of its names."""
    codes, names = cells.read_names(table, by[0])
    if len(by) > 1:
        names = [_set_off(name) for name in names]
    for column in by[1:]:
        inner_codes, inner = cells.read_names(table, column)
        named = (codes >= 0) & (inner_codes >= 0)
        pairs = codes[named].astype(np.int64) * len(inner) + inner_codes[named]
        codes = np.full(named.size, -1)
        codes[named], distinct = pd.factorize(pairs)
        names = [
            names[pair // len(inner)] + _CROSS + _set_off(inner[pair % len(inner)])
            for pair in distinct.tolist()
        ]
    return codes, names


def crossed_name(names: Sequence[str]) -> str:
    """The name of the group that has these values in the columns that are crossed."""
    return _CROSS.join(map(_set_off, names)) if len(names) > 1 else "".join(names)


def _set_off(name: str) -> str:
    """Quoted where it could make two combinations read the same."""
    return repr(name) if "/" in name.split() else name


def _reading_notes(table: Table, names: Sequence[str]) -> list[str]:
    notes = []
    code_page = table.encoding and not table.encoding.lower().startswith("utf")
    if code_page and not all(map(str.isascii, names)):
        advice = f"If names look wrong, pass {option('encoding', ...)}"
        notes.append(f"Read the file as {table.encoding}. {advice}.")
    spellings = defaultdict(list)
    for name in names:
        spellings[normal_form(name).rstrip(".")].append(name)
    if alike := next((found for found in spellings.values() if len(found) > 1), None):
        notes.append(f"Names that differ only slightly are separate groups: {listing(alike, 5)}.")
    for count, kind in ((table.remarks, "title or comment"), (table.empty_rows, "empty")):
        if count:
            notes.append(f"Skipped {count:,} {kind} {'row' if count == 1 else 'rows'}.")
    return notes
