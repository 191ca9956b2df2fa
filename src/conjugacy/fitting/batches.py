"""Working on many groups at once. `Data` here has one entry for each group."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data

type Columns = dict[str, Array]


class Distinct(NamedTuple):
    data: Data
    first: Array
    """For each distinct entry, the first group that has it."""
    which: Array
    """For each group, its distinct entry."""


def select(data: Data, groups: Array | slice) -> Data:
    return Data(*(array[groups] for array in data))


def observed(data: Data) -> Data:
    return select(data, data.n > 0)


def slices(groups: int, size: int = 256) -> Iterator[slice]:
    """A few groups at a time, so that memory does not grow with their number."""
    for first in range(0, groups, size):
        yield slice(first, first + size)


def pieces(data: Data, size: int = 256) -> Iterator[Data]:
    for some in slices(data.n.size, size):
        yield select(data, some)


def distinct(data: Data) -> Distinct:
    pairs = data.n + 1j * data.statistic  # NumPy sorts complex numbers faster than rows
    _, first, which = np.unique(pairs, return_index=True, return_inverse=True)
    return Distinct(select(data, first), first, which)


def for_each_group(data: Data, compute: Callable[[Data], Columns]) -> Columns:
    """Groups with the same data share one calculation."""
    shared = distinct(data)
    parts = [compute(piece) for piece in pieces(shared.data)]
    return {name: np.concatenate([part[name] for part in parts])[shared.which] for name in parts[0]}
