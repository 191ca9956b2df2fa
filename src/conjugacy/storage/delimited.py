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


def _read_body(table: Table, body: Any, chosen: list[int], first_row: int) -> Table:
    width, delimiter = len(table.header), table.delimiter or _NO_DELIMITER
    names = [str(i) for i in range(width)]
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    try:
        batches = pyarrow.csv.open_csv(
            pa.BufferReader(pa.py_buffer(body if len(body) else b"\n")),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**23),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        parts, ending = [], []
        for batch in batches:
            parts.append(_keep(batch, chosen))
            ending = [column[-1].as_py() for column in batch.columns if len(column)]
    except pa.ArrowInvalid as error:
        raise ValueError(f"{table.source} is not a table: {error}") from None
    count = sum(len(part[0]) for part in parts) + len(ragged)
    # An unclosed quote swallows every row after it.
    if any("\n" in cell or "\r" in cell for cell in ending) and bytes(body).count(b'"') % 2:
        raise ValueError(f"{table.source}, row {first_row + count - 1}: {_OPEN_QUOTE}")
    positions = np.delete(np.arange(count), list(ragged))
    if ragged:
        mended = [_mend(text, table, first_row + position) for position, text in ragged.items()]
        parts.append(
            _keep(
                pa.record_batch([pa.array(cells) for cells in zip(*mended, strict=True)], names),
                chosen,
            )
        )
        positions = np.r_[positions, list(ragged)]
    filled = np.concatenate([part[1] for part in parts])
    kept = pa.Table.from_batches([part[0] for part in parts])
    if ragged or not filled.all():
        order = np.flatnonzero(filled)[np.argsort(positions[filled], kind="stable")]
        kept, positions = kept.take(order), positions[order]
    columns = {table.header[i]: kept[str(i)] for i in chosen}
    table = table._replace(columns=columns, rows=positions + first_row)
    last = (
        bytes(body[-4096:]).decode(errors="ignore").strip(f" \r\n{_DELIMITERS}").splitlines()[-1:]
    )
    inner_gaps = int(np.ptp(positions)) + 1 - positions.size if positions.size else 0
    return table._replace(empty_rows=inner_gaps, last_row=_split("".join(last), delimiter))


def _keep(batch: pa.RecordBatch, chosen: list[int]) -> tuple[pa.RecordBatch, np.ndarray]:
    """The chosen columns, and which rows have anything at all in them."""
    filled = np.zeros(len(batch), dtype=bool)
    for column in batch.columns:
        filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if filled.all():
            break
    return batch.select(chosen), filled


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
