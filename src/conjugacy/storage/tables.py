"""Named columns from a file or a DataFrame. A file's content says its format, not its name."""

import csv
import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa

from conjugacy.storage.delimited import read_delimited
from conjugacy.storage.table import HeaderError, Table, same_name

MAX_BYTES = 4 * 2**30

# A few accented letters cannot tell the one-byte code pages apart, so only the commonest is tried.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Reading(NamedTuple):
    """Answers for files that are ambiguous."""

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None


def existing_file(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser()
    if file.is_dir() or not file.exists():
        raise ValueError(f"there is no file {file}")
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_BYTES // 2**30} GiB")
    return file


def read_table(source: Any, wanted: Sequence[str], reading: Reading, whole: bool = False) -> Table:
    """The `wanted` columns. With `whole`, every column, whether or not the wanted ones exist."""
    if isinstance(source, pd.DataFrame):
        labelled = (
            source.reset_index()
            if any(source.index.names) and not set(source.index.names) & set(source)
            else source
        )
        return _from_columns(
            "the DataFrame", [(str(k), v) for k, v in labelled.items()], wanted, whole
        )
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"data must be a path or a DataFrame, got {type(source).__name__}")
    path = existing_file(source)
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return _read_parquet(path, wanted, whole)
    if content.startswith(_WORKBOOK_MARKS):
        return _read_workbook(path, content, wanted, reading.sheet, whole)
    content, encoding = _decode(path, content, reading.encoding)
    if content[:1000].lstrip().startswith(b"{"):
        return _read_stan_json(path, content, wanted, whole)
    return read_delimited(str(path), content, wanted, whole)._replace(encoding=encoding)


def _decode(path: Path, content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The content as UTF-8, and the encoding that it had."""
    encoding = (
        encoding
        or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
            "encoding"
        ]
    )
    if encoding is None:
        raise ValueError(f"{path} is not a table, a workbook, Parquet or JSON")
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"cannot read {path} as {encoding}; name its encoding with --encoding: {error}"
        ) from None


def _from_columns(
    name: str, columns: Sequence[tuple[str, Any]], wanted: Sequence[str], whole: bool
) -> Table:
    header = [label for label, _ in columns]
    table = Table(name, header, {}, np.arange(0))
    chosen = table.choose(wanted, whole)
    lengths = {
        header[i]: len(columns[i][1])
        for i in chosen
        if not np.isscalar(columns[i][1]) and columns[i][1] is not None
    }
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns of {name} differ in length: {lengths}")
    size = max(lengths.values(), default=1)
    arrays = {
        header[i]: _as_arrow(columns[i][1] if header[i] in lengths else [columns[i][1]] * size)
        for i in chosen
    }
    return table._replace(columns=arrays, rows=np.arange(1, size + 1), typed=True)


def _as_arrow(values: Any) -> pa.ChunkedArray:
    if isinstance(values, pa.ChunkedArray):
        return values
    try:
        array = pa.array(values, from_pandas=True)
        array[:1].cast(pa.string())
    except (pa.ArrowException, OverflowError):  # mixed or nested values are judged as text
        array = pa.array(
            pd.Series(list(values), dtype=object).map(str, na_action="ignore"),
            pa.string(),
            from_pandas=True,
        )
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _read_parquet(path: Path, wanted: Sequence[str], whole: bool) -> Table:
    import pyarrow.parquet as pq

    try:
        names = pq.read_schema(path).names
        read = pq.read_table(
            path, columns=[n for n in names if whole or any(same_name(n, w) for w in wanted)]
        )
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file: {error}") from error
    return _from_columns(
        str(path), [(n, read[n] if n in read.column_names else None) for n in names], wanted, whole
    )


def _read_stan_json(path: Path, content: bytes, wanted: Sequence[str], whole: bool) -> Table:
    """Each array is a column. A single number stands for the same value in every row."""
    try:
        variables: Mapping[str, Any] = json.loads(content)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    return _from_columns(str(path), list(variables.items()), wanted, whole)


def _read_workbook(
    path: Path, content: bytes, wanted: Sequence[str], sheet: str | None, whole: bool
) -> Table:
    import python_calamine

    try:
        book = python_calamine.load_workbook(io.BytesIO(content))
        names = [name for name in book.sheet_names if sheet in (None, name)]
        sheets = {name: _sheet_rows(book, name, content) for name in names}
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a workbook that can be read: {error}") from error
    if not sheets:
        raise ValueError(f"{path} has no sheet {sheet!r}; its sheets are {book.sheet_names}")
    tables, misses = {}, []
    for name, rows in sheets.items():
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(
            [_as_typed(cell) for cell in row] for row in rows
        )
        try:
            tables[name] = read_delimited(
                f"{path} (sheet {name})", text.getvalue().encode(), wanted, whole
            )
        except HeaderError as error:
            misses.append(str(error))
    if len(tables) > 1:
        raise ValueError(
            f"the sheets {list(tables)} of {path} all have these columns: choose one with --sheet"
        )
    if not tables:
        raise ValueError("; ".join(misses))
    return tables.popitem()[1]._replace(typed=True)


def _sheet_rows(book: Any, name: str, content: bytes) -> list[list[Any]]:
    """A name that is merged down several rows belongs to each of them."""
    knows_merges = b"opendocument" not in content[:200]
    sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in (sheet.merged_cell_ranges if knows_merges else None) or []:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and isinstance(rows[top][left], str):
                row[left] = rows[top][left]
    return rows


def _as_typed(cell: Any) -> Any:
    """A workbook holds the group 7 as the number 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell
