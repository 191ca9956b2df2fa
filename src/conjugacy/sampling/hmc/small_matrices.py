"""Linear algebra on many small matrices at once, with the batch along the last axis.

Each does what the operation of `jax.lax` does, by whole rows of the batch, which fill a CPU's
vector registers. A matrix has shape (..., row, column, batch).
"""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

_MOST_UNROLLED = 4


def _for_each[T](count: int, step: Callable[[Array, T], T], start: T) -> T:
    return lax.fori_loop(0, count, step, start, unroll=count <= _MOST_UNROLLED)


def _part(matrix: Array, index: Array, axis: int) -> Array:
    return lax.dynamic_index_in_dim(matrix, index, matrix.ndim + axis)


def product(
    left: Array, right: Array, summed: tuple[int, int], paired: Sequence[Sequence[int]]
) -> Array:
    """As `lax.dot_general`, over one axis of each."""
    shared = len(paired[0])
    left = jnp.moveaxis(left, (summed[0], *paired[0]), range(1 + shared))
    right = jnp.moveaxis(right, (summed[1], *paired[1]), range(1 + shared))
    own_left, own_right = (each.ndim - shared - 2 for each in (left, right))
    left = jnp.expand_dims(left, range(left.ndim - 1, left.ndim - 1 + own_right))
    right = jnp.expand_dims(right, range(1 + shared, 1 + shared + own_left))
    total = left[0] * right[0]
    for index in range(1, len(left)):
        total += left[index] * right[index]
    return lax.optimization_barrier(total)


def cholesky(matrix: Array) -> Array:
    """Of its lower triangle. One that is not positive definite gives some NaN."""
    rows = jnp.arange(matrix.shape[-2])[:, None, None]

    def take_column(index: Array, left: Array) -> Array:
        """The columns before it are finished, and those after it are what is left to factorise."""
        column = _part(left, index, -2)
        column = jnp.where(rows >= index, column * lax.rsqrt(_part(column, index, -3)), 0)
        as_row = jnp.where(rows > index, column, 0).swapaxes(-3, -2)
        return jnp.where(rows[..., 0] == index, column, left - column * as_row)

    return _for_each(matrix.shape[-2], take_column, matrix)


def triangular_solve(
    matrix: Array, given: Array, *, left_side: bool, lower: bool, transpose_a: bool
) -> Array:
    if not left_side:
        flipped = given.swapaxes(-3, -2)
        solved = triangular_solve(
            matrix, flipped, left_side=True, lower=lower, transpose_a=not transpose_a
        )
        return solved.swapaxes(-3, -2)
    if transpose_a:
        matrix, lower = matrix.swapaxes(-3, -2), not lower
    count = matrix.shape[-2]
    rows = jnp.arange(count)[:, None, None]

    def solve_row(step: Array, left: Array) -> Array:
        index = step if lower else count - 1 - step
        column = _part(matrix, index, -2)
        row = _part(left, index, -3) / _part(column, index, -3)
        is_to_come = rows > index if lower else rows < index
        return jnp.where(rows == index, row, jnp.where(is_to_come, left - column * row, left))

    return _for_each(count, solve_row, given)
