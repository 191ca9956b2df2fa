"""From a table's cells to numbers, outcomes and names. Missing values become NaN."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conjugacy.storage.table import Table
from conjugacy_models import checks
from conjugacy_models.checks import Array

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "<na>"])
_OUTCOMES = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "true", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "false", "f", "no", "n"], 0.0),
}
_GAPS = " \u00a0\u202f'’"  # thousands separators that are never decimal marks
_OTHER_MARK = {".": ",", ",": "."}
_LARGEST = 1e100


def _pattern(decimal: str, digit: str) -> str:
    """`digit` is what may follow the decimal mark."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]}{_GAPS}]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{decimal}]{digit}*)?|[{decimal}]{digit}+)(e[+-]?\d+)?|inf|infinity)$"


def _trimmed(column: Any) -> Any:
    padded = pc.utf8_trim(column.cast(pa.string()), "\x00")  # as fixed-width exports leave it
    return pc.utf8_trim_whitespace(padded).fill_null("")


def _folded(column: Any) -> Any:
    """Lower-case text, with missing values as nulls."""
    text = pc.replace_substring(pc.utf8_lower(_trimmed(column)), "−", "-")
    return pc.if_else(pc.is_in(text, _MISSING), None, text)


def _misfits(text: Any, decimal: str, digit: str = r"\d") -> Array:
    return np.flatnonzero(
        ~pc.match_substring_regex(text, _pattern(decimal, digit)).fill_null(True).to_numpy()
    )


def _first_with(text: Any, mark: str) -> int:
    return pc.index(pc.match_substring(text, mark), True).as_py()


def _decimal_mark(table: Table, texts: Mapping[str, Any], kinds: Mapping[str, str]) -> str:
    """The one convention under which all the numbers make sense."""
    marked = [
        (mark, name, i)
        for mark in ",."
        for name, text in texts.items()
        if (i := _first_with(text, mark)) >= 0
    ]
    marks, semicolons = {mark for mark, *_ in marked}, table.delimiter == ";"
    if not marks or (marks == {"."} and not semicolons):
        return "."
    digits = {name: "0" if kind == "count" else r"\d" for name, kind in kinds.items()}
    misfits = {
        mark: sum(_misfits(t, mark, digits[name]).size for name, t in texts.items())
        for mark in ".,"
    }
    if any(misfits.values()):
        return min(misfits, key=misfits.__getitem__)
    if marks == {","} and semicolons and not any(kinds[name] == "count" for _, name, _ in marked):
        return ","
    mark, name, index = marked[0]
    raise table.bad_cell(
        name,
        index,
        f"is ambiguous: {mark!r} may be a decimal mark or separate thousands. Pass --decimal . "
        "or --decimal ,",
    )


def read_numbers(table: Table, kinds: Mapping[str, str], decimal: str | None) -> dict[str, Array]:
    """Columns of the kinds "real", "positive", "count" and "draw", which may be infinite."""
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    texts = {
        name: _folded(table.columns[name])
        for name in kinds
        if not any(is_type(table.columns[name].type) for is_type in numeric)
    }
    decimal = (
        checks.choice("decimal", decimal, _OTHER_MARK)
        if decimal
        else _decimal_mark(table, texts, kinds)
    )
    found = {}
    for name, kind in kinds.items():
        column = table.columns[name]
        if name in texts:
            if (misfits := _misfits(texts[name], decimal)).size:
                raise table.bad_cell(
                    name, misfits[0], f"is not a number with the decimal mark {decimal!r}"
                )
            column = pc.replace_substring_regex(
                texts[name], f"[{_OTHER_MARK[decimal]}{_GAPS}+]", ""
            )
            column = pc.replace_substring(column, ",", ".")
        values = found[name] = column.cast(pa.float64(), safe=False).to_numpy()
        rules = {
            "is not a finite number of a usable size": kind != "draw" and np.abs(values) > _LARGEST,
            "is not a whole number of 0 or more": kind == "count"
            and (values < 0) | (values > np.floor(values)),
            "is not positive": kind == "positive" and values < 1 / _LARGEST,
        }
        for problem, broken in rules.items():
            if np.any(broken):
                raise table.bad_cell(name, int(np.argmax(broken)), problem)
    return found


def read_outcomes(table: Table, name: str, success: str | None) -> tuple[Array, list[str]]:
    """1, 0 or NaN for each row, and the labels that counted as failures beside `success`."""
    codes, labels = _encode(_folded(table.columns[name]))
    if success is None:
        meanings = [_OUTCOMES.get(label, _numeric_outcome(label)) for label in labels]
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
    return np.array([*(float(label == wanted) for label in labels), np.nan])[codes], others


def _numeric_outcome(label: str) -> float | None:
    try:
        return {0.0: 0.0, 1.0: 1.0}.get(float(label))
    except ValueError:
        return None


def read_names(table: Table, name: str) -> tuple[Array, list[str]]:
    """A code for each row, −1 where the cell is empty, and the names in order of appearance."""
    text = _trimmed(table.columns[name])
    return _encode(pc.if_else(pc.equal(text, ""), None, text))


def _encode(text: Any) -> tuple[Array, list[str]]:
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
