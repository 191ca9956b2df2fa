"""CSV and its relatives, split into records by Arrow's reader."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from conjugacy.reading.records import (
    HEAD,
    Header,
    Records,
    filled,
    find_header,
    is_plain,
    is_value,
    make_table,
    matching,
)
from conjugacy.reading.table import Table, normal_form

_ONE_COLUMN = "\x1f"  # a delimiter that never occurs, so that commas can be decimal marks
_DELIMITERS = "\t;|, " + _ONE_COLUMN


class _Dialect(NamedTuple):
    delimiter: str
    header: Header
    width: int
    """How many fields most rows have."""
    merit: tuple[bool, bool, bool]
    """In order of weight: it finds the wanted columns, its rows match its header, it splits."""


def _unpadded(text: pa.LargeStringScalar, delimiter: str) -> pa.Buffer:
    """Without the spaces that line columns up, or that would hide an opening quote."""
    if delimiter == " ":
        text = pc.replace_substring_regex(text, r"[ \t]+", " ")
        return pc.replace_substring_regex(text, r" ?(^|[\r\n]|$) ?", r"\1").as_buffer()
    padded_quote = rf'([{delimiter}]) +("[^"]|""[{delimiter}\r\n])'
    if pc.match_substring_regex(text, padded_quote).as_py():  # else spare the copy
        text = pc.replace_substring_regex(text, padded_quote, r"\1\2")
    return text.as_buffer()


def _split(content: pa.Buffer, delimiter: str, width: int) -> Records:
    """Arrow reads one width at a time, so records of other widths are read afterwards."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    def read(buffer: pa.Buffer, fields: int) -> pa.Table:
        names = [str(i) for i in range(fields)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    parts = [read(content, width)]
    aside = np.array([number for texts in others.values() for number in texts], dtype=np.uint32)
    for fields, texts in others.items():
        parts.append(read(pa.scalar("\n".join(texts.values()) + "\n").as_buffer(), fields))
    regular = np.delete(np.arange(1, len(parts[0]) + aside.size + 1, dtype=aside.dtype), aside - 1)
    return Records(pa.concat_tables(parts, promote_options="default"), np.r_[regular, aside])


def _try_delimiter(start: pa.LargeStringScalar, delimiter: str, wanted: Sequence[str]) -> _Dialect:
    head = _split(_unpadded(start, delimiter), delimiter, width=1).head()
    header = find_header(head, wanted)
    labels = header.labels
    rows = list(filter(is_plain, head[header.number :])) or [labels]
    width = mode(map(len, rows))
    if width == len(labels) + 1 and _has_row_names(rows, delimiter, start.as_py()):
        labels = ["", *labels]
    splits = len(labels) > 1 or delimiter == _ONE_COLUMN
    regular = splits and mode(len(filled(row)) for row in rows) <= len(labels)
    regular = regular and width >= len(filled(labels))
    named = splits and {*map(normal_form, wanted)} <= {*map(normal_form, labels)}
    if delimiter == " " or not wanted:  # spaces also stand between the words of one name
        named = named and regular
    merit = (named, regular, splits)
    return _Dialect(delimiter, header._replace(labels=labels), max(width, 1), merit)


def _has_row_names(rows: list[list[str]], delimiter: str, text: str) -> bool:
    """R and pandas put a name or a number before each row, and give that column no heading.

    A delimiter within a value also adds a field, so the first one must look like a row's name.
    """
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in rows):
        return False
    if all(f'\n"{name}"{delimiter}' in text for name in names):
        return True
    if delimiter not in " \t":
        return False
    numberings = ([str(first + i) for i in range(len(rows))] for first in (0, 1))
    may_be_one_name = delimiter == " " and not all(is_value(row[1]) for row in rows if row[1:])
    return names in numberings or not (may_be_one_name or any(map(is_value, names)))


def _swallowed_rows(records: Records, dialect: _Dialect) -> np.ndarray:
    """The records in which a stray quote, such as a ditto mark, runs on over the next row."""
    found = []
    field = rf"([^{dialect.delimiter}\r\n]*[{dialect.delimiter}])"
    for before, column in enumerate(records.cells.columns[: dialect.width]):
        blocks = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
        if any(b"\n" in block or b"\r" in block for block in blocks):  # quicker than cell by cell
            broken = matching(column, r"[\r\n]")
            after = dialect.width - 1 - before
            two_rows = rf"(?s)^{field}{{{min(after, 50)}}}.*[\r\n]{field}{{{min(before, 50)}}}"
            no_prose = pc.replace_substring_regex(column.filter(broken), r"\pL[,;] \pL", "")
            found += records.numbers[broken][matching(no_prose, two_rows)].tolist()
    first = dialect.header.number + 1 if dialect.width == 1 else dialect.header.number
    return np.array(sorted(number for number in found if number >= first))


def read_text(source: str, text: pa.LargeStringScalar, wanted: Sequence[str]) -> Table:
    lines = text.as_buffer()[: 2**22].to_pybytes().splitlines(keepends=True)[:HEAD]
    start = b"".join(lines).decode(errors="ignore")
    if not start.strip():
        raise ValueError(f"{source} is empty")
    if re.match(r"\s*(#.*\s+)*[\"`]?[\w.]+[\"`]?\s*<-", start):
        raise ValueError(f"{source} is in R's dump format: save it as CSV or as Stan's JSON")
    sample = pa.scalar(start + "\n", pa.large_string())
    try:
        dialects = [_try_delimiter(sample, delimiter, wanted) for delimiter in _DELIMITERS]
        dialect = max(dialects, key=lambda dialect: dialect.merit)
        records = _split(_unpadded(text, dialect.delimiter), dialect.delimiter, dialect.width)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{source} is not a table, or a quote is never closed: {error}") from None
    if (swallowed := _swallowed_rows(records, dialect)).size:
        raise ValueError(
            f"{source}, row {swallowed[0]}: a quote runs on over the next row. Close it, or if "
            "it is a ditto mark, write the value out"
        )
    table = make_table(source, records, dialect.header)
    if dialect.delimiter == " " and (last := table.fetch(len(table.header) - 1).cells).null_count:
        raise ValueError(
            f"{source}, row {table.rows[pc.index(last.is_null(), True).as_py()]}: too few "
            "fields. Where spaces separate the columns, write NA for a missing value"
        )
    return table._replace(delimiter=dialect.delimiter)
