"""A table from a file or a DataFrame. A file's content says its format, not its name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import chardet
import pandas as pd
import pyarrow as pa

from conjugacy.reading import frames, workbooks
from conjugacy.reading.table import Table
from conjugacy.reading.text import read_text
from conjugacy_models.options import option

type Source = str | os.PathLike[str] | pd.DataFrame

MAX_BYTES = 4 * 2**30

_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1251 cp932".split()
# A few accented letters can pass for Cyrillic or Japanese, by a confidence of up to 0.02.
_HEAD_START = {"Windows-1252": 0.025}
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(\{|\[\s*[-\d"{\[\]])')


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


def read_table(
    source: Source, wanted: Sequence[str], reading: Reading, groups: Sequence[str] = ()
) -> Table:
    """The table that has the `wanted` columns, if any does. Those in `groups` hold names."""
    if isinstance(source, pd.DataFrame):
        return frames.read_frame("the DataFrame", source)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"data must be a path or a DataFrame, got {type(source).__name__}")
    path = existing_file(source)
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return frames.read_parquet(path, content)
    if content.startswith(_WORKBOOK_MARKS):
        return workbooks.read_workbook(path, content, wanted, groups, reading.sheet)

    encoding = reading.encoding or _encoding_of(content)
    if encoding is None:
        raise ValueError(f"{path} is not a table, a workbook, Parquet or JSON")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        advice = f"name its encoding with {option('encoding', ...)}"
        raise ValueError(f"cannot read {path} as {encoding}; {advice}: {error}") from None
    del content  # each copy of a large file goes as soon as it can
    if _JSON_START.match(text):
        return frames.read_json(path, text, wanted)._replace(encoding=encoding)
    # Arrow's reader thread may outlive the call, and aborts at exit if it holds Python's memory.
    arrow_text = pa.scalar(text, pa.large_string())
    del text
    return read_text(str(path), arrow_text, wanted)._replace(encoding=encoding)


def _encoding_of(content: bytes) -> str | None:
    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda g: g["confidence"] + _HEAD_START.get(str(g["encoding"]), 0))
    return best["encoding"]
