"""CSV and its relatives as people save them: titles above the header, gaps and ragged rows."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from conjugacy.storage.table import HeaderError, Table, normal_form

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a single column, whose commas are decimal marks
_HEAD_LINES = 500
_OPEN_QUOTE = "a quote is opened and never closed"
_NUMBER = re.compile(r"\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*")


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _header_at(lines: list[str], index: int) -> tuple[str, list[str]]:
    """The delimiter and the cells, if this line is the header."""
    line = lines[index]
    used = [mark for mark in _DELIMITERS if len(_split(line, mark)) > 1]
    if len(used) > 1:
        dialect = clevercsv.Detector().detect("".join(lines[index : index + 30]), delimiters=used)
        used = [dialect.delimiter] if dialect and dialect.delimiter in used else used
    delimiter = used[0] if used else _NO_DELIMITER
    return delimiter, _split(line, delimiter)


def _find_header(lines: list[str], wanted: Sequence[str]) -> int | None:
    """The line that names the wanted columns, or else the first that is as full as the rest."""
    names = [normal_form(name) for name in wanted]
    remarks = [line.lstrip(' "').startswith("#") for line in lines]
    for index in sorted(range(len(lines)), key=remarks.__getitem__):
        if all(name in normal_form(lines[index]).replace('""', '"') for name in names):
            cells = {normal_form(cell) for cell in _header_at(lines, index)[1]}
            if cells.issuperset(names):
                return index
    plain = [
        i for i, line in enumerate(lines) if not remarks[i] and line.strip(f" \r\n{_DELIMITERS}")
    ][:20]
    filled = [sum(bool(cell.strip()) for cell in _header_at(lines, i)[1]) for i in plain]
    if plain and filled[0] == 1 and all(_NUMBER.fullmatch(lines[i]) for i in plain[1:]):
        return plain[0]
    return plain[int(np.argmax(np.array(filled) >= np.median(filled)))] if plain else None


def read_delimited(source: str, content: bytes, wanted: Sequence[str], whole: bool) -> Table:
    """`content` is UTF-8. With `whole`, `#` lines are comments wherever they stand."""
    raw = content[: 2**22].splitlines(keepends=True)[:_HEAD_LINES]
    lines = [line.decode(errors="ignore") for line in raw]
    try:
        at = _find_header(lines, wanted)
        if at is None:
            raise HeaderError(f"{source} is empty")
        delimiter, header = _header_at(lines, at)
    except csv.Error as error:
        raise ValueError(f"{source} is not a table: {error}") from None
    if whole and all(_NUMBER.fullmatch(cell) for cell in header):  # bare draws, a column a chain
        header, at = [f"chain {i}" for i in range(len(header))], at - 1
    table = Table(
        source, header, {}, np.arange(0), delimiter, comments="".join(lines[: max(at, 0)])
    )
    chosen = table.choose(wanted, whole)
    body: Any = memoryview(content)[sum(map(len, raw[: at + 1])) :]
    if whole:
        body = re.sub(rb"(?m)^#[^\r\n]*", b"", body)
    return _read_body(table, body, chosen, first_row=at + 2)


def _parse(table: Table, body: pa.Buffer, read: Sequence[int]) -> tuple[pa.Table, dict[int, str]]:
    """These columns of the regular rows as text, and the ragged rows by position."""
    names = [str(i) for i in range(len(table.header))]
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    layout = {"delimiter": table.delimiter, "newlines_in_values": True, "ignore_empty_lines": False}
    text = dict.fromkeys(names, pa.string())
    try:
        regular = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**23),
            pyarrow.csv.ParseOptions(**layout, invalid_row_handler=set_aside),
            pyarrow.csv.ConvertOptions(column_types=text, include_columns=[names[i] for i in read]),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(f"{table.source} is not a table: {error}") from None
    return regular, ragged


def _filled(rows: pa.Table) -> np.ndarray:
    filled = np.zeros(len(rows), dtype=bool)
    for column in rows.columns:
        if not filled.all():
            filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
    return filled


def _read_body(table: Table, body: Any, chosen: list[int], first_row: int) -> Table:
    # Arrow's reader thread may outlive the call, and aborts at exit if it holds Python's memory.
    copy = pa.BufferOutputStream()
    copy.write(body or b"\n")
    buffer = copy.getvalue()
    open_quote = np.count_nonzero(np.frombuffer(buffer, dtype=np.uint8) == ord('"')) % 2
    rows, ragged = _parse(table, buffer, chosen)
    if open_quote or ragged or not _filled(rows).all():
        # Only the other columns can tell an empty row from a missing value.
        rows, _ = _parse(table, buffer, range(len(table.header)))
    count = len(rows) + len(ragged)
    if open_quote and len(rows) and any(re.search(r"[\r\n]", c[-1].as_py()) for c in rows.columns):
        raise ValueError(f"{table.source}, row {first_row + count - 1}: {_OPEN_QUOTE}")
    positions = np.delete(np.arange(count), list(ragged))
    if ragged:
        mended = [_mend(text, table, first_row + position) for position, text in ragged.items()]
        rows = pa.concat_tables(
            [rows, pa.table(list(zip(*mended, strict=True)), rows.schema.names)]
        )
        positions = np.r_[positions, list(ragged)]
    filled, rows = _filled(rows), rows.select([str(i) for i in chosen])
    if ragged or not filled.all():
        order = np.flatnonzero(filled)[np.argsort(positions[filled], kind="stable")]
        rows, positions = rows.take(order), positions[order]
    last_line = (
        bytes(body[-4096:]).decode(errors="ignore").strip(f" \r\n{_DELIMITERS}").splitlines()[-1:]
    )
    return table._replace(
        columns={table.header[i]: rows[str(i)] for i in chosen},
        rows=positions + first_row,
        empty_rows=int(np.ptp(positions)) + 1 - positions.size if positions.size else 0,
        last_row=_split("".join(last_line), table.delimiter or _NO_DELIMITER),
    )


def _mend(text: str, table: Table, row: int) -> list[str]:
    """Pad a short row, and trim a long one if nothing is lost."""
    width, cells = len(table.header), _split(text, table.delimiter or _NO_DELIMITER)
    if text.count('"') % 2 and len(text.splitlines()) > 1:
        raise ValueError(f"{table.source}, row {row}: {_OPEN_QUOTE}")
    if text.startswith("# "):
        return [""] * width
    if any(cell.strip() for cell in cells[width:]):
        raise ValueError(
            f"{table.source}, row {row}: {len(cells)} fields, but the header has {width}. "
            f"A value that holds {table.delimiter!r} must be in quotes"
        )
    return (cells + [""] * width)[:width]
