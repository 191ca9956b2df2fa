"""Working on many groups at once. `Data` here has one entry for each group."""

from collections.abc import Callable, Iterator

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics.arrays import distinct_pairs

type Columns = dict[str, Array]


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


def for_each_group(data: Data, compute: Callable[[Data], Columns]) -> Columns:
    """Groups with the same data share one calculation."""
    pairs = distinct_pairs(data.n, data.statistic)
    parts = [compute(piece) for piece in pieces(Data(pairs.left, pairs.right))]
    return {
        name: np.concatenate([part[name] for part in parts])[pairs.inverse] for name in parts[0]
    }
