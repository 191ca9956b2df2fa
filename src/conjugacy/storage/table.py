"""Columns as they were read, with enough about their source to point at a bad cell."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from conjugacy_models.checks import Array

_MOST_LISTED = 40


class HeaderError(ValueError):
    """The wanted columns are not there."""


def normal_form(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def same_name(first: str, second: str) -> bool:
    return normal_form(first) == normal_form(second)


class Table(NamedTuple):
    source: str
    header: list[str]
    columns: dict[str, Any]
    """Arrow arrays by their names in the header."""
    rows: Array
    """The number by which the user would find each row."""
    delimiter: str | None = None
    typed: bool = False
    """Whether numbers came as numbers, so that their decimal mark is not in doubt."""
    encoding: str = ""
    comments: str = ""
    empty_rows: int = 0
    last_row: Sequence[str] = ()

    def _matches(self, name: str) -> list[int]:
        """Stan data often have both `n` and `N`, so an exact match comes first."""
        exact = [i for i, label in enumerate(self.header) if label.strip() == name.strip()]
        return exact or [i for i, label in enumerate(self.header) if same_name(label, name)]

    def find(self, name: str) -> str | None:
        matches = self._matches(name)
        if len(matches) > 1:
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {name!r}: rename all but one"
            )
        return self.header[matches[0]] if matches else None

    def choose(self, wanted: Sequence[str], whole: bool) -> list[int]:
        """The positions of the columns to read."""
        if whole:
            return list(range(len(self.header)))
        for name in wanted:
            if self.find(name) is None:
                raise self.unknown_column(name)
        return sorted({self._matches(name)[0] for name in wanted})

    def unknown_column(self, name: str, flag: str | None = None) -> HeaderError:
        names = [repr(label.strip()) for label in self.header if label.strip()]
        listed = ", ".join(names[:_MOST_LISTED]) + ", …" * (len(names) > _MOST_LISTED)
        advice = f". Choose one with {flag}" if flag else ""
        return HeaderError(
            f"{self.source} has no column {name!r}; its columns are {listed or 'none'}{advice}"
        )

    def bad_cell(self, column: str, index: int, problem: str) -> ValueError:
        value = str(self.columns[column][int(index)].as_py()).strip()
        shown = value if len(value) <= 60 else value[:60] + "…"
        return ValueError(
            f"{self.source}, row {self.rows[index]}, column {column.strip()!r}: {shown!r} {problem}"
        )
