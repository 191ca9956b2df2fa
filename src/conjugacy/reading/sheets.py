"""The cells of a workbook's sheets, as Python's values."""

import io
import re
import zipfile
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import python_calamine as calamine

from conjugacy_models.checks import Array

_STYLED_NUMBER = re.compile(
    rb'(?P<start><c\b[^>]*) s="\d+"(?P<rest>[^>]*>(<f\b[^<]*(</f>)?)?<v>(?P<value>-?\d[\d.eE+-]*)<)'
)


class Sheet(NamedTuple):
    grid: Array
    merges: list[tuple[tuple[int, int], tuple[int, int]]]
    """The row and column of the first and the last cell of each."""


def read_sheets(path: Path, content: bytes, chosen: str | None) -> dict[str, Sheet]:
    """Those that are not empty, or the chosen one alone."""
    try:
        try:
            return _sheets(path, content, chosen)
        except OverflowError:
            return _sheets(path, _without_huge_durations(content), chosen)
    except (calamine.CalamineError, zipfile.BadZipFile, OverflowError) as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}") from error


def _sheets(path: Path, content: bytes, chosen: str | None) -> dict[str, Sheet]:
    knows_merges = b"opendocument" not in content[:200]
    book = calamine.load_workbook(io.BytesIO(content))
    if chosen not in (None, *book.sheet_names):
        raise ValueError(f"{path} has no sheet {chosen!r}; its sheets are {book.sheet_names}")
    sheets = {}
    for name in book.sheet_names if chosen is None else [chosen]:
        cells = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
        grid = _grid(cells)
        if grid.size:
            sheets[name] = Sheet(grid, cells.merged_cell_ranges if knows_merges else [])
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
