"""Evaluating small PyTensor graphs with NumPy, one array operation a node.

A prior's density is a dozen such operations. Compiling them takes seconds and gains little, and
a compiled function reuses its buffers, so threads cannot share it.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import cast

import numpy as np
import scipy
from pymc.distributions.dist_math import SplineWrapper
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scalar.basic import Add, Mul, Sub
from pytensor.scalar.math import Softplus
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.special import LogAddExp, LogSumExp, XLog1PY, XLogY

from conjugacy_models.checks import Array

_UFUNCS: dict[type, Callable[..., Array]] = {
    Softplus: partial(np.logaddexp, 0.0),
    LogAddExp: np.logaddexp,
    XLogY: scipy.special.xlogy,
    XLog1PY: scipy.special.xlog1py,
}


_ARITHMETIC: dict[type, np.ufunc] = {Add: np.add, Sub: np.subtract, Mul: np.multiply}


def _fold(ufunc: np.ufunc, *operands: Array) -> Array:
    # With a mixture's few components last, column order gives NumPy long inner loops.
    return reduce(partial(ufunc, order="F", dtype=float), operands)


def _log_sum_exp(terms: Array, axes: tuple[int, ...]) -> Array:
    # NumPy reduces a short axis several times faster when it comes first in memory.
    leading = tuple(range(len(axes)))
    terms = np.ascontiguousarray(np.moveaxis(terms, axes, leading))
    largest = np.nan_to_num(terms.max(axis=leading), neginf=0.0)
    return largest + np.log(np.exp(terms - largest).sum(axis=leading))


def _array_function(node: Apply) -> Callable[..., Array] | None:
    """A stand-in for an operation that PyTensor would compile, or apply point by point."""
    op = node.op
    batch_axes = 0
    if isinstance(op, Blockwise):
        batch_axes = op.batch_ndim(node)
        op = op.core_op
    if isinstance(op, LogSumExp):
        return partial(_log_sum_exp, axes=tuple(batch_axes + axis for axis in op.axis))
    if isinstance(op, SplineWrapper):
        return op.spline
    kind = type(op.scalar_op if isinstance(op, Elemwise) else op)
    if kind in _ARITHMETIC and node.outputs[0].type.dtype == "float64":
        return partial(_fold, _ARITHMETIC[kind])
    return _UFUNCS.get(kind)


def _step(node: Apply) -> Callable[[list[Array]], list[Array]]:
    if function := _array_function(node):
        return lambda inputs: [np.asarray(function(*inputs))]
    node.op.prepare_node(node, None, None, "py")

    def perform(inputs: list[Array]) -> list[Array]:
        cells: list[list[Array | None]] = [[None] for _ in node.outputs]
        node.op.perform(node, inputs, cells)
        return [cast(Array, cell[0]) for cell in cells]

    return perform


def as_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> Callable[..., list[Array]]:
    """Like `pytensor.function`, with nothing compiled."""
    fixed = {}
    for leaf in graph_inputs(outputs):
        if isinstance(leaf, Constant):
            fixed[leaf] = leaf.data
        elif isinstance(leaf, SharedVariable):
            fixed[leaf] = leaf.get_value()
    steps = [(node, _step(node)) for node in toposort(outputs)]

    def function(*arguments: Array) -> list[Array]:
        values = fixed | dict(zip(inputs, arguments, strict=True))
        with np.errstate(all="ignore"):
            for node, step in steps:
                results = step([values[variable] for variable in node.inputs])
                values.update(zip(node.outputs, results, strict=True))
        return [values[variable] for variable in outputs]

    return function


def evaluate(*variables: Variable) -> list[Array]:
    """The values of variables that depend on constants alone."""
    return [np.asarray(value, dtype=float) for value in as_function([], variables)()]
