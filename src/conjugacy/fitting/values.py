"""Which columns hold the data, and their checked values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from conjugacy.fitting.totals import refuse_mean, refuse_totals
from conjugacy.reading import cells
from conjugacy.reading.table import Table, listing
from conjugacy_models.checks import Array
from conjugacy_models.layouts import Layout
from conjugacy_models.options import option


class Values(NamedTuple):
    by_role: dict[str, Array]
    notes: list[str]
    """What the user should know of how they were read."""


def only_column(table: Table, by: Sequence[str]) -> str:
    grouping = {position for name in by for position in table.matches(name)}
    labels = [
        label.strip() for i, label in enumerate(table.header) if label.strip() and i not in grouping
    ]
    if len(labels) != 1:
        raise ValueError(
            f"name the data's columns, with {option('column', ...)} or the model's other options: "
            f"{table.source} has {listing(labels, 40) or 'none'}"
        )
    (label,) = labels
    if table.delimiter and not by:
        _refuse_doubtful_header(table, label)
    return label


def _refuse_doubtful_header(table: Table, label: str) -> None:
    """In a text file of one column, only its look tells a header from the first value."""
    below = [cell.strip().lower() for cell in table.column(label).cells[:1000].to_pylist() if cell]
    if table.has_header:
        first = label
        doubtful = label.lower() in below or {label.lower(), *below} in ({"y", "n"}, {"t", "f"})
    else:
        first = "0"  # pandas' name for a column without one
        doubtful = below[:1] == [first] and {"." in cell for cell in below[1:]} == {True}
    if doubtful:
        raise ValueError(
            f"{table.source} starts with {first!r}, which may be a header or a value. If it is a "
            f"header, pass {option('column', first)}; if not, add a header"
        )


def read_values(
    table: Table,
    layout: Layout,
    columns: Mapping[str, str],
    success: str | None,
    decimal: str | None,
) -> Values:
    notes = []
    kinds = {columns[role]: column.kind for role, column in layout.columns.items()}
    binary = [name for name, kind in kinds.items() if kind == "binary"]
    if success is not None and not binary:
        raise ValueError(f"{option('success')} is for a column of outcomes, and there is none")
    numeric = {name: kind for name, kind in kinds.items() if name not in binary}
    read = cells.read_numbers(table, numeric, decimal)
    for name in binary:
        read[name], failures = cells.read_outcomes(table, name, success)
        if failures:
            listed = listing(failures, 10)
            notes.append(f"Counted {success!r} as a success, and {listed} as a failure.")
    if layout.at_most:
        part, whole = (columns[role] for role in layout.at_most)
        too_many = read[part] > read[whole]
        if too_many.any():
            index = int(too_many.argmax())
            roles = " than ".join(layout.at_most)
            problem = f"is more {roles} ({read[whole][index]:g} in {whole.strip()!r})"
            raise table.bad_cell(part, index, problem)
    refuse_totals(table, read)
    refuse_mean(table, read)
    return Values({role: read[name] for role, name in columns.items()}, notes)
