"""A table whose columns are fetched on demand, and which can point at a bad cell."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from conjugacy_models.checks import Array

_FIRST_COLUMN = "column 1"


class Column(NamedTuple):
    cells: pa.ChunkedArray
    """All numbers, or all text."""
    typed: Array | None = None
    """The values of the cells that are numbers already, and are never parsed. NaN elsewhere."""


def normal_form(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def listing(names: Sequence[str], most: int) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown}, …" if len(names) > most else shown


class Table(NamedTuple):
    source: str
    header: list[str]
    rows: Array
    """The number by which the user would find each row."""
    fetch: Callable[[int], Column]
    has_header: bool = True
    above: Sequence[list[str]] = ()
    """The records above the header."""
    remarks: int = 0
    empty_rows: int = 0
    delimiter: str = ""
    encoding: str = ""

    @property
    def names(self) -> list[str]:
        """The header, with a name for the rows' names where R or pandas has left them none."""
        if self.header and not self.header[0].strip() and _FIRST_COLUMN not in self.header:
            return [_FIRST_COLUMN, *self.header[1:]]
        return self.header

    def matches(self, name: str) -> list[int]:
        """Stan data often have both `n` and `N`, so an exact match comes first."""
        exact = [i for i, label in enumerate(self.header) if label.strip() == name.strip()]
        loose = normal_form(name)
        return exact or [i for i, label in enumerate(self.names) if normal_form(label) == loose]

    def column(self, name: str) -> Column:
        matches = self.matches(name)
        if not matches:
            raise ValueError(self.lacks(name))
        if len(matches) > 1:
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {name!r}: rename all but one"
            )
        column = self.fetch(matches[0])
        if pa.types.is_nested(column.cells.type):
            raise ValueError(f"{self.source}: column {name!r} holds lists, not single values")
        return column

    def lacks(self, name: str) -> str:
        labels = listing([label.strip() for label in self.names if label.strip()], 40)
        why = "" if self.has_header else "it has no header row, so "
        return f"{self.source} has no column {name!r}; {why}its columns are {labels or 'none'}"

    def refuse(self, name: str, is_bad: Array, problem: str) -> None:
        if is_bad.any():
            raise self.bad_cell(name, int(is_bad.argmax()), problem)

    def bad_cell(self, name: str, index: int, problem: str) -> ValueError:
        value = str(self.column(name).cells[int(index)].cast(pa.string()).as_py() or "").strip()
        shown = value if len(value) <= 60 else value[:60] + "…"
        return ValueError(
            f"{self.source}, row {self.rows[index]}, column {name.strip()!r}: {shown!r} {problem}"
        )
