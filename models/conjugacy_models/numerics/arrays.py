"""Ways to do less work on large arrays, and a name for the library that holds them."""

from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from conjugacy_models.checks import Array

type Namespace = ModuleType
"""`numpy` or `pytensor.tensor`, for a formula that runs on both. It is always called `xp`."""

_VALUES_AT_ONCE = 200_000


def batch_slices(count: int, size: int) -> Iterator[slice]:
    """Cut `count` items into batches of `size`, of which the last may be shorter.

    >>> [(some.start, some.stop) for some in batch_slices(5, 2)]
    [(0, 2), (2, 4), (4, 5)]
    """
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def items_at_once(values_each: int, room: int = _VALUES_AT_ONCE) -> int:
    """The size of a batch whose arrays hold at most `room` values. It is at least one."""
    return max(1, room // values_each)


class DistinctPairs(NamedTuple):
    """Each pair once, sorted by its left member and then by its right."""

    left: Array
    right: Array
    inverse: Array
    """For each pair given, which distinct one it is. It has the shape of the input."""
    first_seen: Array
    """For each distinct pair, where it first stands in the flattened input."""
    repeats: Array
    """For each distinct pair, how often it was given."""


def distinct_pairs(left: ArrayLike, right: ArrayLike) -> DistinctPairs:
    """Find the pairs that repeat, so that each needs only one calculation.

    >>> pairs = distinct_pairs([9, 5, 9], [2, 1, 2])
    >>> pairs.left.tolist(), pairs.right.tolist(), pairs.inverse.tolist()
    ([5.0, 9.0], [1.0, 2.0], [1, 0, 1])
    """
    # NumPy sorts complex numbers several times faster than it sorts the rows of a table.
    packed = np.asarray(left) + 1j * np.asarray(right)
    distinct, first_seen, inverse, repeats = np.unique(
        packed, return_index=True, return_inverse=True, return_counts=True
    )
    return DistinctPairs(
        left=distinct.real,
        right=distinct.imag,
        inverse=inverse.reshape(packed.shape),
        first_seen=first_seen,
        repeats=repeats,
    )


def finite_unique(points: Array) -> Array:
    """The finite points, in increasing order and each once."""
    return np.unique(points[np.isfinite(points)])


def greatest_by_row(row: Array, values: Array, row_count: int) -> Array:
    """The greatest of the values that belong to each row, or −inf if it has none."""
    greatest = np.full(row_count, -np.inf)
    np.maximum.at(greatest, row, values)
    return greatest
