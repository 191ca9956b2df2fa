"""PyTensor's operations in NumPy, on values that may differ from one replication to the next.

Any operation can be applied to one replication after another. The common ones have a rule that
does them all at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from importlib import import_module
from typing import Any

import numpy as np
import scipy
from pymc.distributions.dist_math import SplineWrapper
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.scalar.basic import Add, Cast, Clip, Identity, Mul, ScalarOp, Second, Sub
from pytensor.scalar.math import Log1mexp, Softplus
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import All, Dot, Max, Sum
from pytensor.tensor.math import Any as AnyOf
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.special import LogAddExp, LogSumExp, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from conjugacy_models.checks import Array

_SHORT_AXIS = 8


@dataclass(frozen=True)
class Varying:
    """A value for each replication, along the first axis."""

    rows: Array


type Value = Varying | Array | None
"""A bare array is the same in every replication. None is a random generator, or an absent size."""


class RaggedError(Exception):
    """The replications cannot be evaluated together, as when their shapes differ."""


def rows_of(value: Value, count: int) -> Array:
    if isinstance(value, Varying):
        return value.rows
    return np.broadcast_to(np.asarray(value), (count, *np.shape(np.asarray(value))))


def row_of(value: Value, index: int) -> Array | None:
    return value.rows[index, ...] if isinstance(value, Varying) else value


def bare(value: Value) -> Array:
    """An array that NumPy broadcasts rightly against others of the same number of own axes."""
    return value.rows if isinstance(value, Varying) else np.asarray(value)


def with_axes(value: Value, ndim: int) -> Array:
    """As `bare`, against arrays that have `ndim` axes of their own."""
    if not isinstance(value, Varying):
        return np.asarray(value)
    return np.expand_dims(value.rows, tuple(range(1, 2 + ndim - value.rows.ndim)))


def stack(results: Sequence[Array]) -> Varying:
    if len({np.shape(result) for result in results}) > 1:
        raise RaggedError
    return Varying(np.stack(results))


def perform(node: Apply, inputs: Sequence[object]) -> list[Array]:
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), cells)
    return [cell[0] for cell in cells]


def is_matrix_product(node: Apply) -> bool:
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    return isinstance(op, Dot)


def has_array_function(op: Op) -> bool:
    """Whether one call of NumPy or SciPy does this operation, which PyTensor builds from others."""
    return isinstance(op, LogSumExp | SplineWrapper) or type(op) in _COMPOSITE_FUNCTIONS


def by_array_function(node: Apply, inputs: Sequence[Value]) -> Value:
    op = node.op
    ndim = max(variable.type.ndim for variable in node.inputs)
    operands = [with_axes(value, ndim).astype(float, copy=False) for value in inputs]
    if isinstance(op, LogSumExp):
        result = _log_sum_exp(operands[0], tuple(axis - ndim for axis in op.axis))
    elif isinstance(op, SplineWrapper):
        result = op.spline(*operands)
    else:
        result = _COMPOSITE_FUNCTIONS[type(op)](*operands)
    result = np.asarray(result, node.outputs[0].type.dtype)
    return Varying(result) if any(isinstance(value, Varying) for value in inputs) else result


def apply(node: Apply, inputs: Sequence[Value], count: int) -> list[Value]:
    """The outputs of an operation that is not random and has no graph inside it."""
    varies = any(isinstance(value, Varying) for value in inputs)
    if isinstance(node.op, Elemwise) or is_matrix_product(node):
        operands = [bare(value) for value in inputs]
        if isinstance(node.op, Elemwise):
            results = _elementwise(node, operands)
        else:
            results = [np.matmul(*operands, dtype=node.outputs[0].type.dtype)]
        return [Varying(result) if varies else result for result in results]
    if not varies:
        return [*perform(node, inputs)]
    together = _all_at_once(node, inputs, count)
    if together is not None:
        return [together]
    each = [perform(node, [row_of(value, index) for value in inputs]) for index in range(count)]
    return [stack(results) for results in zip(*each, strict=True)]


def _fold(ufunc: np.ufunc, *operands: Array) -> Array:
    # With a short axis last, such as a mixture's components, columns give NumPy long inner loops.
    is_short = max(operand.shape[-1] if operand.ndim else 1 for operand in operands) <= _SHORT_AXIS
    return reduce(partial(ufunc, order="F" if is_short else "K"), operands)


def _log_sum_exp(terms: Array, axes: tuple[int, ...]) -> Array:
    # NumPy reduces a short axis several times faster when it comes first in memory.
    leading = tuple(range(len(axes)))
    terms = np.ascontiguousarray(np.moveaxis(terms, axes, leading))
    largest = np.nan_to_num(terms.max(axis=leading), neginf=0.0)
    return largest + np.log(np.exp(terms - largest).sum(axis=leading))


def _log_one_minus_exp(x: Array) -> Array:
    return np.where(x < np.log(0.5), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_COMPOSITE_FUNCTIONS: dict[type, Callable[..., Array]] = {
    LogAddExp: np.logaddexp,
    XLogY: scipy.special.xlogy,
    XLog1PY: scipy.special.xlog1py,
}
_SCALAR_FUNCTIONS: dict[type, Callable[..., Array]] = {
    Add: partial(_fold, np.add),
    Sub: partial(_fold, np.subtract),
    Mul: partial(_fold, np.multiply),
    Cast: np.asarray,
    Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    Identity: np.asarray,
    Log1mexp: _log_one_minus_exp,
    Second: lambda first, second: np.broadcast_arrays(first, second)[1],
    Softplus: partial(np.logaddexp, 0.0),
}


@lru_cache(maxsize=256)
def _array_function(op: ScalarOp, operands: int) -> Callable[..., Array]:
    if type(op) in _SCALAR_FUNCTIONS:
        return _SCALAR_FUNCTIONS[type(op)]
    path, arity, _ = getattr(op, "nfunc_spec", None) or ("", None, None)
    if arity != operands:
        return np.frompyfunc(op.impl, operands, op.nout)
    module, _, name = path.rpartition(".")
    return getattr(import_module(module or "numpy"), name)


def _elementwise(node: Apply, operands: list[Array]) -> list[Array]:
    dtypes = [output.type.dtype for output in node.outputs]
    # PyTensor keeps small constants in small types, in which NumPy would lose digits or overflow.
    if dtypes[0] == "float64" or isinstance(node.op.scalar_op, Add | Mul):
        operands = [operand.astype(dtypes[0], copy=False) for operand in operands]
    elif dtypes[0] == "float32":
        operands = [operand.astype(float) for operand in operands]
    result = _array_function(node.op.scalar_op, len(operands))(*operands)
    results = result if len(dtypes) > 1 else [result]
    return [np.asarray(each, dtype) for each, dtype in zip(results, dtypes, strict=True)]


def _all_at_once(node: Apply, inputs: Sequence[Value], count: int) -> Value:
    """The one output of an operation that has a rule, and otherwise None."""
    op = node.op
    first, *others = inputs
    if isinstance(op, Join):
        parts = [rows_of(value, count) for value in inputs]
        return Varying(np.concatenate(parts, op.axis + 1, dtype=node.outputs[0].type.dtype))
    if isinstance(op, MakeVector):
        return Varying(np.stack([rows_of(value, count) for value in inputs], 1, dtype=op.dtype))
    if isinstance(op, SolveTriangular) and not isinstance(first, Varying):
        sides = np.moveaxis(rows_of(others[0], count), 0, -1)
        (solved,) = perform(node, [first, sides.reshape(len(sides), -1)])
        return Varying(np.moveaxis(solved.reshape(sides.shape), -1, 0))
    if not isinstance(first, Varying) or any(isinstance(value, Varying) for value in others):
        return None
    if isinstance(op, Shape | Shape_i):
        return perform(node, [first.rows[0, ...]])[0]
    if isinstance(op, ScalarFromTensor | TensorFromScalar):
        return first
    if isinstance(op, DimShuffle):
        (one,) = perform(node, [first.rows[0, ...]])
        order = [axis + 1 for axis in (*op.shuffle, *op.drop)]
        return Varying(first.rows.transpose(0, *order).reshape(count, *one.shape))
    if isinstance(op, Sum | All | AnyOf | Max) and op.axis is None and first.rows.size:
        flat = first.rows.reshape(count, first.rows[0].size)
        return Varying(op.ufunc.reduce(flat, axis=1, dtype=node.outputs[0].type.dtype))
    reduces_some_axes = isinstance(op, CAReduce) and op.axis is not None
    if reduces_some_axes or isinstance(op, Subtensor | AdvancedSubtensor):
        # These count axes from the front, and so leave an extra one at the back alone.
        (result,) = perform(node, [np.moveaxis(first.rows, 0, -1), *others])
        return Varying(np.moveaxis(result, -1, 0))
    return None
