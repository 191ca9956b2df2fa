"""Working on many groups at once. `Data` here has one entry for each group."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data, Sample, select
from conjugacy_models.numerics.arrays import batch_slices, distinct_pairs

GROUPS_AT_ONCE = 256
"""Few enough that memory does not grow with the number of groups."""

type Columns = dict[str, Array]


def observed(data: Data) -> Data:
    return select(data, data.n > 0)


def pieces(data: Data, size: int = GROUPS_AT_ONCE) -> Iterator[Data]:
    for some in batch_slices(data.n.size, size):
        yield select(data, some)


class Distinct(NamedTuple):
    """Each data set once, which of them each group has, and how many groups have each."""

    data: Data
    inverse: Array
    repeats: Array


def distinct(data: Data) -> Distinct:
    if isinstance(data, Sample):  # measurements hardly ever agree in both mean and scatter
        return Distinct(data, np.arange(data.n.size), np.ones(data.n.size, dtype=int))
    pairs = distinct_pairs(data.n, data.statistic)
    return Distinct(Data(pairs.left, pairs.right), pairs.inverse, pairs.repeats)


def for_each_group(data: Data, compute: Callable[[Data], Columns]) -> Columns:
    """Groups with the same data share one calculation."""
    kinds = distinct(data)
    parts = [compute(piece) for piece in pieces(kinds.data)]
    return {
        name: np.concatenate([part[name] for part in parts])[kinds.inverse] for name in parts[0]
    }


def in_order(values: Sequence[Array], groups: Sequence[Array]) -> Array:
    """Join arrays whose first axes run over these groups."""
    if len(values) == 1:
        return values[0]
    return np.concatenate(values)[np.argsort(np.concatenate(groups))]


def columns_in_order(parts: Sequence[Columns], groups: Sequence[Array]) -> Columns:
    return {name: in_order([part[name] for part in parts], groups) for name in parts[0]}


def by_group(columns: Columns, names: list[str]) -> xr.Dataset:
    variables = {name: ("group", values) for name, values in columns.items()}
    return xr.Dataset(variables, coords={"group": np.array(names, dtype=object)})
