"""From the records of a text file or a sheet to a table: the header, the data, and the rest."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conjugacy.reading.table import Column, Table, normal_form
from conjugacy_models.checks import Array

HEAD = 500
"""The header is among this many first records."""

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,\s'’]*(e[-+]?\d+)?", re.IGNORECASE)
_VALUE = re.compile(rf"{_NUMBER.pattern}|true|false|yes|no|#?n/?a|nan|null|-?inf", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_REMARK_AMONG_NAMES = r"^\s*#+($|\s+\D)"  # "#1" and "#red" are names
_REMARK_AMONG_NUMBERS = r"^\s*#($|[^\dA-Z]|[A-Z][a-z])"  # "#DIV/0!" is a bad value


class Records(NamedTuple):
    cells: pa.Table
    """Text, with nulls past the end of a short record."""
    numbers: Array
    """Each record's place in the file, from 1. They may be in any order."""

    def head(self) -> list[list[str]]:
        early = self.numbers <= HEAD
        columns = [column.to_pylist() for column in self.cells.filter(early).columns]
        rows = [[cell for cell in row if cell is not None] for row in zip(*columns, strict=True)]
        return [rows[i] for i in np.argsort(self.numbers[early])]


class Header(NamedTuple):
    labels: list[str]
    number: int
    """Its place in the file, or 0 if there is no header."""


def filled(record: list[str]) -> list[str]:
    return [cell.strip() for cell in record if cell.strip()]


def is_plain(record: list[str]) -> bool:
    """Neither empty nor a remark."""
    return bool(filled(record)) and not re.match(_REMARK_AMONG_NUMBERS, record[0])


def is_value(cell: str) -> bool:
    """A number, an outcome or a missing value, as opposed to a name."""
    return bool(_VALUE.fullmatch(cell))


def _is_data(record: list[str]) -> bool:
    cells = filled(record)
    has_number = any(_NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in cells)
    return has_number or all(map(is_value, cells))


def _may_be_labels(cells: list[str]) -> bool:
    """A lone number is a value, unless it is a year or the 0 that pandas writes."""
    return len(cells) > 1 or cells == ["0"] or bool(_YEAR.fullmatch(cells[0]))


def find_header(head: list[list[str]], wanted: Sequence[str]) -> Header:
    """The record that names the wanted columns, or else the first that is as full as the rest."""
    fullness = {i: len(filled(record)) for i, record in enumerate(head) if is_plain(record)}
    if not fullness:
        fullness = {i: 1 for i, record in enumerate(head) if filled(record)}
    if not fullness:
        return Header([], 0)
    usual = np.median(list(fullness.values()))
    first_full = next(i for i, count in fullness.items() if count >= usual)

    names = {normal_form(name) for name in wanted}
    naming = [i for i, record in enumerate(head) if names and names <= {*map(normal_form, record)}]
    if all(map(is_value, names)):  # such names also occur among the data
        naming = [i for i in naming if i <= first_full and _may_be_labels(filled(head[i]))]

    def doubt(i: int) -> tuple[bool, bool, bool]:
        """A row of data, a remark or a title in one cell may hold the names too."""
        return _is_data(head[i]), i not in fullness, filled(head[i]) == head[i][:1]

    if naming:
        at = min(naming, key=doubt)
    elif not _is_data(head[first_full]):
        at = first_full
    elif first_full > min(fullness):
        at = max(i for i in fullness if i < first_full)
    else:
        return Header([f"column {i + 1}" for i in range(len(head[first_full]))], 0)
    return Header(head[at], at + 1)


def matching(text: pa.ChunkedArray, pattern: str) -> Array:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy()


def _any_filled(columns: Sequence[pa.ChunkedArray], among: Array) -> Array:
    """Which of the records marked in `among` have something in these columns."""
    blank = among.copy()
    for column in columns:
        if blank.any():
            blank &= pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
    return among & ~blank


def make_table(source: str, records: Records, header: Header) -> Table:
    """Each record below the header is a row, a remark or empty, or else the table is refused."""
    head = records.head()
    columns = records.cells.columns
    width = len(header.labels)
    first_row = next(filter(is_plain, head[header.number :]), [""])
    numbers_first = width == 1 or _NUMBER.fullmatch(first_row[0].strip())
    below = _any_filled(columns, among=records.numbers > header.number)
    remark = matching(columns[0], _REMARK_AMONG_NUMBERS if numbers_first else _REMARK_AMONG_NAMES)
    is_row = below & ~remark

    if np.any(too_long := _any_filled(columns[width:], among=is_row)):
        index = int(too_long.argmax())
        raise ValueError(
            f"{source}, row {records.numbers[index]}: {sum(c[index].is_valid for c in columns)} "
            f"fields, but the header has {width}. A value that holds the delimiter needs quotes"
        )
    order = np.flatnonzero(is_row)
    rows = records.numbers[order]
    in_order = np.all(rows[:-1] < rows[1:])
    if not in_order:
        order = order[np.argsort(rows, kind="stable")]
        rows = records.numbers[order]
    in_place = in_order and order.size and order[-1] - order[0] + 1 == order.size

    def fetch(i: int) -> Column:
        return Column(columns[i][order[0] : order[-1] + 1] if in_place else columns[i].take(order))

    above = head[: header.number - 1] if header.number else head[: rows.min(initial=HEAD) - 1]
    titles = sum(bool(filled(record)) for record in above) if header.number else 0
    among_rows = (records.numbers > header.number) & (records.numbers < rows.max(initial=0))
    return Table(
        source,
        header.labels,
        rows,
        fetch,
        has_header=header.number > 0,
        above=above,
        remarks=titles + int(np.sum(below & remark)),
        empty_rows=int(np.sum(among_rows & ~below)),
    )
