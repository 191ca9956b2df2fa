"""From a table's cells to numbers, outcomes and names. Missing values become NaN."""

from collections.abc import Mapping
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from conjugacy.reading.records import matching
from conjugacy.reading.table import Column, Table
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.options import option

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "-nan", "null", "<na>"])
_OUTCOMES = {
    **dict.fromkeys(["1,0", "1,00", "true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["0,0", "0,00", "false", "f", "no", "n"], 0.0),
}
_GAPS = " \u00a0\u202f'’"  # thousands separators that are never decimal marks
_OTHER_MARK = {".": ",", ",": "."}
_LARGEST = 1e100


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    padded = pc.utf8_trim(cells.cast(pa.string()), "\x00")  # as fixed-width exports leave it
    return pc.utf8_trim_whitespace(padded).fill_null("")


def _folded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lower-case text, with missing values as nulls."""
    text = pc.replace_substring(pc.utf8_lower(_trimmed(cells)), "−", "-")
    return pc.if_else(pc.is_in(text, _MISSING), None, text)


def _text_to_parse(column: Column) -> pa.ChunkedArray:
    """Nulls stand for the cells that are missing, or are numbers already."""
    if column.typed is None:
        return _folded(column.cells)
    return _folded(pc.if_else(np.isnan(column.typed), column.cells, None))


def _misfits(text: pa.ChunkedArray, decimal: str, digit: str = r"\d") -> Array:
    """Which cells are not numbers. `digit` is what may follow the decimal mark."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]}{_GAPS}]\d{{3}})+)"
    number = rf"({whole}([{decimal}]{digit}*)?|[{decimal}]{digit}+)(e[+-]?\d+)?"
    fits = pc.match_substring_regex(text, rf"^[+-]?({number}|inf|infinity)$")
    return ~fits.fill_null(True).to_numpy()


def _has(text: pa.ChunkedArray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(text, mark)).as_py())


def _decimal_mark(
    table: Table, texts: Mapping[str, pa.ChunkedArray], kinds: Mapping[str, str]
) -> str:
    """The one convention under which all the numbers make sense."""
    commas = [name for name, text in texts.items() if _has(text, ",")]
    semicolons = table.delimiter == ";"
    if not commas and not semicolons:
        return "."
    points = [name for name, text in texts.items() if _has(text, ".")]
    digits = {name: "0" if kind == "count" else r"\d" for name, kind in kinds.items()}
    misfits = {
        mark: sum(_misfits(text, mark, digits[name]).sum() for name, text in texts.items())
        for mark in ".,"
    }
    if any(misfits.values()) or not (commas or points):
        return min(misfits, key=misfits.__getitem__)
    if semicolons and not points and all(kinds[name] != "count" for name in commas):
        return ","
    mark = "," if commas else "."
    name = (commas or points)[0]
    problem = (
        f"is ambiguous: {mark!r} may be a decimal mark or separate thousands. "
        f"Pass {option('decimal', '.')} or {option('decimal', ',')}"
    )
    raise table.bad_cell(name, int(matching(texts[name], f"[{mark}]").argmax()), problem)


def read_numbers(table: Table, kinds: Mapping[str, str], decimal: str | None) -> dict[str, Array]:
    """Columns of the kinds "real", "positive", "count" and "draw", which may be infinite."""
    columns = {name: table.column(name) for name in kinds}
    texts = {name: _text_to_parse(column) for name, column in columns.items()}
    decimal = checks.choice("decimal", decimal or _decimal_mark(table, texts, kinds), _OTHER_MARK)
    numbers = {}
    for name, kind in kinds.items():
        problem = f"is not a number with the decimal mark {decimal!r}"
        table.refuse(name, _misfits(texts[name], decimal), problem)
        bare = pc.replace_substring_regex(texts.pop(name), f"[{_OTHER_MARK[decimal]}{_GAPS}+]", "")
        values = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
        if (typed := columns[name].typed) is not None:
            values = np.where(np.isnan(values), typed, values)
        if kind != "draw":
            table.refuse(name, np.abs(values) > _LARGEST, "is not a finite number of a usable size")
        if kind == "count":
            is_no_count = (values < 0) | (values > np.floor(values))
            table.refuse(name, is_no_count, "is not a whole number of 0 or more")
        if kind == "positive":
            table.refuse(name, values < 1 / _LARGEST, "is not positive")
        numbers[name] = values
    return numbers


def spells_nan(table: Table, name: str) -> Array:
    """Which cells hold NaN in so many letters, as opposed to being empty or marked as missing."""
    return matching(_trimmed(table.column(name).cells), r"(?i)^[+-]?nan$")


def read_outcomes(table: Table, name: str, success: str | None) -> tuple[Array, list[str]]:
    """1, 0 or NaN for each row, and the labels that counted as failures beside `success`."""
    codes, labels = _encode(_folded(table.column(name).cells))
    if success is None:
        outcomes = np.array([*map(_outcome, labels), np.nan], dtype=float)[codes]
        problem = f"is not 0/1, true/false or yes/no. For others, pass {option('success', ...)}"
        table.refuse(name, np.isnan(outcomes) & (codes >= 0), problem)
        return outcomes, []
    wanted = str(success).strip().lower()
    if wanted not in labels:
        raise ValueError(
            f"{option('success')} {success!r} is not in column {name!r}, which holds {labels[:10]}"
        )
    others = [label for label in labels if label != wanted]
    errors = [labels.index(label) for label in others if label[0] == "#" and label[-1] in "!?"]
    table.refuse(name, np.isin(codes, errors), "is a spreadsheet's error, not an outcome")
    return np.array([*(float(label == wanted) for label in labels), np.nan])[codes], others


def _outcome(label: str) -> float | None:
    try:
        return {0.0: 0.0, 1.0: 1.0}.get(float(label))
    except ValueError:
        return _OUTCOMES.get(label)


def read_names(table: Table, name: str) -> tuple[Array, list[str]]:
    """A code for each row, −1 where the cell is empty, and the names in order of appearance."""
    text = _trimmed(table.column(name).cells)
    codes, spellings = _encode(pc.if_else(pc.equal(text, ""), None, text))
    # An accent may be stored with its letter or after it, and looks the same either way.
    same, _ = pd.factorize(np.array([normalize("NFC", s) for s in spellings], dtype=object))
    names = [spellings[i] for i in np.unique(same, return_index=True)[1]]
    return np.r_[same, -1].astype(np.int32)[codes], names


def _encode(text: pa.ChunkedArray) -> tuple[Array, list[str]]:
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
