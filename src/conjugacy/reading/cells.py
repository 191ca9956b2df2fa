"""From a table's cells to numbers, outcomes and names. Missing values become NaN."""

from collections.abc import Mapping
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from conjugacy.reading.table import Column, Table
from conjugacy_models import checks
from conjugacy_models.checks import Array

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "<na>"])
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


def _text_and_numbers(column: Column) -> tuple[pa.ChunkedArray, Array | float]:
    """The cells that need parsing, with nulls for the others, and the numbers that need none."""
    if pa.types.is_integer(column.cells.type) or pa.types.is_floating(column.cells.type):
        no_text = pa.chunked_array([pa.nulls(len(column.cells), pa.string())])
        return no_text, column.cells.cast(pa.float64(), safe=False).to_numpy()
    if column.typed is None:
        return _folded(column.cells), np.nan
    return pc.if_else(np.isnan(column.typed), _folded(column.cells), None), column.typed


def _misfits(text: pa.ChunkedArray, decimal: str, digit: str = r"\d") -> Array:
    """The cells that are not numbers. `digit` is what may follow the decimal mark."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]}{_GAPS}]\d{{3}})+)"
    number = rf"({whole}([{decimal}]{digit}*)?|[{decimal}]{digit}+)(e[+-]?\d+)?"
    fits = pc.match_substring_regex(text, rf"^[+-]?({number}|inf|infinity)$")
    return np.flatnonzero(~fits.fill_null(True).to_numpy())


def _decimal_mark(
    table: Table, texts: Mapping[str, pa.ChunkedArray], kinds: Mapping[str, str]
) -> str:
    """The one convention under which all the numbers make sense."""
    marked = [
        (mark, name, index)
        for mark in ",."
        for name, text in texts.items()
        if (index := pc.index(pc.match_substring(text, mark), True).as_py()) >= 0
    ]
    marks = {mark for mark, *_ in marked}
    semicolons = table.delimiter == ";"
    if not marks or (marks == {"."} and not semicolons):
        return "."
    digits = {name: "0" if kind == "count" else r"\d" for name, kind in kinds.items()}
    misfits = {
        mark: sum(_misfits(text, mark, digits[name]).size for name, text in texts.items())
        for mark in ".,"
    }
    if any(misfits.values()):
        return min(misfits, key=misfits.__getitem__)
    if marks == {","} and semicolons and not any(kinds[name] == "count" for _, name, _ in marked):
        return ","
    mark, name, index = marked[0]
    problem = f"is ambiguous: {mark!r} may be a decimal mark or separate thousands"
    raise table.bad_cell(name, index, f"{problem}. Pass --decimal . or --decimal ,")


def read_numbers(table: Table, kinds: Mapping[str, str], decimal: str | None) -> dict[str, Array]:
    """Columns of the kinds "real", "positive", "count" and "draw", which may be infinite."""
    texts, found = {}, {}
    for name in kinds:
        texts[name], found[name] = _text_and_numbers(table.column(name))
    decimal = checks.choice("decimal", decimal or _decimal_mark(table, texts, kinds), _OTHER_MARK)
    numbers = {}
    for name, kind in kinds.items():
        if (misfits := _misfits(texts[name], decimal)).size:
            problem = f"is not a number with the decimal mark {decimal!r}"
            raise table.bad_cell(name, misfits[0], problem)
        bare = pc.replace_substring_regex(texts.pop(name), f"[{_OTHER_MARK[decimal]}{_GAPS}+]", "")
        parsed = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
        values = numbers[name] = np.where(np.isnan(parsed), found[name], parsed)
        rules = {
            "is not a finite number of a usable size": kind != "draw" and np.abs(values) > _LARGEST,
            "is not a whole number of 0 or more": kind == "count"
            and (values < 0) | (values > np.floor(values)),
            "is not positive": kind == "positive" and values < 1 / _LARGEST,
        }
        for problem, broken in rules.items():
            if np.any(broken):
                raise table.bad_cell(name, int(np.argmax(broken)), problem)
    return numbers


def read_outcomes(table: Table, name: str, success: str | None) -> tuple[Array, list[str]]:
    """1, 0 or NaN for each row, and the labels that counted as failures beside `success`."""
    codes, labels = _encode(_folded(table.column(name).cells))
    if success is None:
        meanings = [_outcome(label) for label in labels]
        if None in meanings:
            problem = "is not 0/1, true/false or yes/no. For other labels, pass --success LABEL"
            raise table.bad_cell(name, int(np.argmax(codes == meanings.index(None))), problem)
        return np.array([*meanings, np.nan])[codes], []
    wanted = str(success).strip().lower()
    if wanted not in labels:
        raise ValueError(
            f"--success {success!r} is not in column {name!r}, which holds {labels[:10]}"
        )
    others = [label for label in labels if label != wanted]
    if errors := [label for label in others if label.startswith("#") and label[-1] in "!?"]:
        index = int(np.argmax(codes == labels.index(errors[0])))
        raise table.bad_cell(name, index, "is a spreadsheet's error, not an outcome")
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
