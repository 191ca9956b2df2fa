"""The table in an Excel or OpenDocument workbook. A number stays a number."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from conjugacy.reading.frames import as_text, typed_column
from conjugacy.reading.records import Records, find_header, make_table
from conjugacy.reading.table import Table
from conjugacy_models.checks import Array
from conjugacy_models.options import option

_STYLED_NUMBER = re.compile(
    rb'(?P<start><c\b[^>]*) s="\d+"(?P<rest>[^>]*>(<f\b[^<]*(</f>)?)?<v>(?P<value>-?\d[\d.eE+-]*)<)'
)


class _Sheet(NamedTuple):
    grid: Array
    merges: list[tuple[tuple[int, int], tuple[int, int]]]
    """The row and column of the first and the last cell of each."""


def read_workbook(
    path: Path, content: bytes, wanted: Sequence[str], groups: Sequence[str], sheet: str | None
) -> Table:
    tables = {
        name: _as_table(f"{path} (sheet {name})", cells, wanted, groups)
        for name, cells in _read_sheets(path, content, sheet).items()
    }
    having = [name for name, table in tables.items() if all(map(table.matches, wanted))]
    if len(having) > 1:
        choice = f"choose one with {option('sheet', ...)}"
        raise ValueError(f"the sheets {having} of {path} all have these columns: {choice}")
    if having or len(tables) == 1:
        return tables[(having or list(tables))[0]]
    misses = [t.lacks(name) for t in tables.values() for name in wanted if not t.matches(name)]
    raise ValueError("; ".join(misses) or f"{path} is empty")


def _as_table(source: str, sheet: _Sheet, wanted: Sequence[str], groups: Sequence[str]) -> Table:
    """A name that is merged down belongs to each of its rows. A measurement counts once."""
    grid, merges = sheet
    named = grid.copy()
    for (top, left), (bottom, _) in merges:
        if top < grid.shape[0] and left < grid.shape[1]:
            named[top : bottom + 1, left] = grid[top, left]
            if isinstance(grid[top, left], str):
                grid[top : bottom + 1, left] = grid[top, left]
    text = {str(i): [as_text(cell) for cell in column] for i, column in enumerate(named.T)}
    records = Records(pa.table(text), np.arange(1, len(grid) + 1))
    table = make_table(source, records, find_header(records.head(), wanted))
    for name in groups:
        grid[:, table.matches(name)] = named[:, table.matches(name)]
    return table._replace(
        fetch=lambda i: typed_column(pd.Series(grid[table.rows - 1, i], dtype=object))
    )


def _read_sheets(path: Path, content: bytes, chosen: str | None) -> dict[str, _Sheet]:
    """Those that are not empty, or the chosen one alone."""
    try:
        try:
            return _sheets(path, content, chosen)
        except OverflowError:
            return _sheets(path, _without_huge_durations(content), chosen)
    except (calamine.CalamineError, zipfile.BadZipFile, OverflowError) as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}") from error


def _sheets(path: Path, content: bytes, chosen: str | None) -> dict[str, _Sheet]:
    knows_merges = b"opendocument" not in content[:200]
    book = calamine.load_workbook(io.BytesIO(content))
    if chosen not in (None, *book.sheet_names):
        raise ValueError(f"{path} has no sheet {chosen!r}; its sheets are {book.sheet_names}")
    sheets = {}
    for name in book.sheet_names if chosen is None else [chosen]:
        cells = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
        grid = _grid(cells)
        if grid.size:
            sheets[name] = _Sheet(grid, cells.merged_cell_ranges if knows_merges else [])
    return sheets


def _grid(cells: calamine.CalamineSheet) -> Array:
    try:
        return np.array(cells.to_python(skip_empty_area=False, preserve_errors=True), dtype=object)
    except BaseException as error:
        # Rust panics at a huge negative time, with an exception whose class cannot be imported.
        if not isinstance(error, OverflowError) and type(error).__name__ != "PanicException":
            raise
        raise OverflowError(
            "a cell's date or duration is out of range. Format it as a number"
        ) from error


def _without_huge_durations(content: bytes) -> bytes:
    """An .xlsx file in which numbers too large to be durations have lost their format.

    Calamine converts whole rows, so one such cell would make every column unreadable.
    """

    def unstyled(cell: re.Match[bytes]) -> bytes:
        is_huge = abs(float(cell["value"])) >= timedelta.max.days
        return cell["start"] + cell["rest"] if is_huge else cell[0]

    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as given, zipfile.ZipFile(copy, "w") as mended:
        for name in given.namelist():
            mended.writestr(name, _STYLED_NUMBER.sub(unstyled, given.read(name)))
    return copy.getvalue()
