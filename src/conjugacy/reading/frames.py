"""DataFrames, and the files that become one: Parquet and JSON. A number stays a number."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import python_calamine as calamine

from conjugacy.reading.table import Column, Table, normal_form


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool | np.timedelta64)


def as_text(cell: object) -> str:
    """A workbook holds the group 7 as the number 7.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)


def _may_not_fit_python(kind: pa.DataType) -> bool:
    """Python's dates end in 9999, and its times have no nanoseconds. Lists may hold either."""
    return pa.types.is_date(kind) or kind == pa.time64("ns") or pa.types.is_nested(kind)


def typed_column(values: pd.Series) -> Column:
    if isinstance(values.dtype, pd.ArrowDtype) and _may_not_fit_python(values.dtype.pyarrow_dtype):
        return Column(pa.chunked_array(pa.array(values)))
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    kind = pd.api.types.infer_dtype(values)
    with suppress(OverflowError, pa.ArrowException):  # such as an integer beyond 64 bits
        if kind in ("string", "boolean", "datetime64"):
            return Column(pa.chunked_array(pa.array(values, from_pandas=True)))
        if kind in ("floating", "integer"):
            numbers = pa.chunked_array(pa.array(values, from_pandas=True))
            return Column(numbers, numbers.cast(pa.float64(), safe=False).to_numpy())
    cells = values.astype(object).where(values.notna(), "").tolist()
    if any(map(pd.api.types.is_list_like, cells)):
        return Column(pa.chunked_array([pa.nulls(len(cells), pa.list_(pa.null()))]))
    typed = [float(str(cell)) if _is_number(cell) else np.nan for cell in cells]
    return Column(pa.chunked_array([map(as_text, cells)], pa.string()), np.array(typed))


def read_frame(source: str, frame: pd.DataFrame) -> Table:
    """The index counts as columns, since it may name the groups or label a row of totals."""
    header = [str(label) for label in frame.columns]
    columns = [column for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        header.append("" if name is None or str(name) in header else str(name))
        columns.append(frame.index.get_level_values(level).to_series())
    return Table(source, header, np.arange(1, len(frame) + 1), lambda i: typed_column(columns[i]))


def read_parquet(path: Path, content: bytes) -> Table:
    def left_to_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
        return pd.ArrowDtype(kind) if _may_not_fit_python(kind) else None

    try:
        table = pq.read_table(pa.BufferReader(content))
        frame = table.to_pandas(integer_object_nulls=True, types_mapper=left_to_arrow)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file: {error}") from error
    return read_frame(str(path), frame)


def read_json(path: Path, text: str, wanted: Sequence[str]) -> Table:
    """Stan's data format, or any of the layouts that pandas writes."""
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):  # a record a line
        text = "[" + ",".join(filter(str.strip, text.split("\n"))) + "]"
    try:
        document = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    names = {normal_form(name) for name in wanted}
    match document:
        case {"columns": [*labels], "data": [*rows]} if all(
            isinstance(row, list) and len(row) == len(labels) for row in rows
        ):
            frame = pd.DataFrame(rows, document.get("index"), labels, dtype=object)
        case [*rows] | {"data": [dict(), *_] as rows}:
            records = [row if isinstance(row, dict) else {"value": row} for row in rows]
            frame = pd.DataFrame(records, dtype=object)
        case _ if all(isinstance(value, dict) for value in document.values()):
            frame = pd.DataFrame(document, dtype=object)
            if names - {*map(normal_form, frame)} and names <= {*map(normal_form, frame.index)}:
                frame = frame.T
        case _:
            frame = _stan_frame(path, document, wanted)
    return read_frame(str(path), frame)


def _stan_frame(path: Path, variables: dict[str, object], wanted: Sequence[str]) -> pd.DataFrame:
    """Each array is a column. A single number stands for the same value in every row."""
    lengths = {name: len(value) for name, value in variables.items() if isinstance(value, list)}
    loose = {normal_form(name) for name in wanted if name not in variables}
    chosen = [name for name in variables if name in wanted or normal_form(name) in loose]
    sizes = {name: lengths[name] for name in chosen or lengths if name in lengths}
    if chosen and len(set(sizes.values())) > 1:
        raise ValueError(f"the columns of {path} differ in length: {sizes}")
    size = max(sizes.values(), default=1)
    columns = {
        name: value if lengths.get(name) == size else [value] * size
        for name, value in variables.items()
        if wanted or name in lengths
    }
    return pd.DataFrame(columns, dtype=object)
