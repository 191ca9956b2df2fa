"""A PyTensor graph, random or not, evaluated for many replications with no compilation.

Compiling takes seconds, and vectorising a random graph leaves a variable whose parameters are
constant with one draw for all replications. Here each random node draws for every replication,
from the caller's generator.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile import SharedVariable, ViewOp
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.xtensor.basic import XOp, XTypeCastOp, xtensor_from_tensor
from pytensor.xtensor.type import XTensorType

from conjugacy_models.checks import Array
from conjugacy_models.graphs import array_ops, random_ops
from conjugacy_models.graphs.array_ops import (
    RaggedError,
    Value,
    Varying,
    row_of,
    rows_of,
    with_axes,
)
from conjugacy_models.graphs.internals import is_users_own
from conjugacy_models.graphs.lock import using_pytensor
from conjugacy_models.numerics.arrays import batch_slices, items_at_once

# Beside the univariate distributions, these draw independently along any leading axes.
_BROADCASTING = ("categorical", "dirichlet", "multinomial", "multivariate_normal")
_VALUES_AT_ONCE = 2**19  # in the largest array of a graph


class VariableError(ValueError):
    """One of the model's variables could not be drawn or computed."""

    def __init__(self, name: str, cause: Exception) -> None:
        super().__init__(name, cause)
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.name!r} cannot be computed: {self.cause}"


def repeated(values: Mapping[str, Array], count: int) -> dict[str, Array]:
    """The same in every replication, which `run` sees, and so computes with them once."""
    return {name: np.broadcast_to(own, (count, *np.shape(own))) for name, own in values.items()}


def run(
    outputs: Mapping[str, Variable],
    given: Mapping[Variable, Array],
    count: int,
    rng: np.random.Generator | None = None,
) -> dict[str, Array]:
    """The outputs, in their order, for `count` replications of the given values."""
    widest = max(
        math.prod(length or 1 for length in getattr(variable.type, "shape", ()))
        for variable in ancestors(outputs.values())
    )
    graph = stabilised(tuple(given), tuple(outputs.values()))
    outputs = dict(zip(outputs, graph.outputs, strict=True))
    given = dict(zip(graph.inputs, given.values(), strict=True))
    try:
        return _in_pieces(outputs, given, count, rng, items_at_once(widest, _VALUES_AT_ONCE))
    except RaggedError:
        return _in_pieces(outputs, given, count, rng, 1)


def _in_pieces(
    outputs: Mapping[str, Variable],
    given: Mapping[Variable, Array],
    count: int,
    rng: np.random.Generator | None,
    at_once: int,
) -> dict[str, Array]:
    pieces: dict[str, list[Array]] = {name: [] for name in outputs}
    steady: dict[Variable, Value] = {}
    for some in batch_slices(count, at_once):
        own = {variable: _as_value(rows[some]) for variable, rows in given.items()}
        evaluation = Evaluation(some.stop - some.start, rng, steady | own)
        for name, variable in outputs.items():
            try:
                pieces[name].append(evaluation.rows(variable))
            except RaggedError:
                raise
            except Exception as error:  # NumPy, SciPy and the user's code can raise anything
                raise VariableError(name, error) from error
        if some.start == 0 and some.stop < count:
            steady = _steady(evaluation.known, outputs.values(), own)
    return {name: np.concatenate(parts) for name, parts in pieces.items()}


def _steady(
    known: Mapping[Variable, Value], outputs: Iterable[Variable], given: Mapping[Variable, Value]
) -> dict[Variable, Value]:
    """What the later pieces need not compute again, such as a covariance's Cholesky factor."""
    moving = {variable for variable, value in given.items() if isinstance(value, Varying)}
    for node in toposort(list(outputs)):
        if any(each in moving or isinstance(each.type, RandomType) for each in node.inputs):
            moving.update(node.outputs)
    return {variable: value for variable, value in known.items() if variable not in moving}


def _as_value(rows: Array) -> Value:
    return rows[0, ...] if rows.strides[0] == 0 else Varying(rows)


def constant_values(*variables: Variable) -> list[Array]:
    """Of variables that depend on constants alone, as floats."""
    evaluation = Evaluation(1, np.random.default_rng(0), {})  # a draw may lend its shape
    return [evaluation.rows(variable)[0, ...].astype(float) for variable in variables]


class Graph(NamedTuple):
    inputs: list[Variable]
    outputs: list[Variable]


class Evaluation:
    """One pass over a graph. Each node is evaluated once, when it is first needed."""

    def __init__(
        self, count: int, rng: np.random.Generator | None, given: Mapping[Variable, Value]
    ) -> None:
        self.count = count
        self.rng = rng
        self.known = dict(given)
        self._given = frozenset(given)

    def rows(self, variable: Variable) -> Array:
        """Its value in each replication."""
        with np.errstate(all="ignore"):
            (value,) = self.values([variable])
        return rows_of(value, self.count)

    def values(self, variables: Sequence[Variable]) -> list[Value]:
        for node in _in_order(tuple(variables), self._given):
            if all(output in self.known for output in node.outputs):
                continue
            results = self._apply(node, [self._look_up(variable) for variable in node.inputs])
            for output, result in zip(node.outputs, results, strict=True):
                self.known.setdefault(output, result)
        return [self._look_up(variable) for variable in variables]

    def _look_up(self, variable: Variable) -> Value:
        if variable in self.known:
            return self.known[variable]
        if isinstance(variable.type, RandomType):
            return None
        if isinstance(variable, Constant):
            return variable.data
        if isinstance(variable, SharedVariable):
            return variable.get_value(borrow=True)
        raise ValueError(f"there is no value for {variable}")

    def _apply(self, node: Apply, inputs: list[Value]) -> list[Value]:
        op = node.op
        if isinstance(op, ViewOp | XTypeCastOp):
            return inputs
        if isinstance(op, RandomVariable):
            return [None, self._draw(node, inputs)]
        if isinstance(op, TruncatedRV) and _rejects(op):
            return [self._truncated(node, inputs), *[None] * (len(node.outputs) - 1)]
        if array_ops.has_array_function(op):
            return [array_ops.by_array_function(node, inputs)]
        if isinstance(op, OpFromGraph):
            return self._inside(_inner_graph(op), inputs)
        if isinstance(op, XOp):
            return self._inside(_lowered(node), inputs)
        if isinstance(op, IfElse):
            return self._choose(inputs)
        if isinstance(op, Scan):
            return self._scan(op, inputs)
        if isinstance(op, Blockwise) and not array_ops.is_matrix_product(node):
            return self._blockwise(node, inputs)
        return array_ops.apply(node, inputs, self.count)

    def _inside(self, graph: Graph, values: Sequence[Value]) -> list[Value]:
        given = dict(zip(graph.inputs, values, strict=True))
        return Evaluation(self.count, self.rng, given).values(graph.outputs)

    def _choose(self, inputs: list[Value]) -> list[Value]:
        condition, *branches = inputs
        if_true, if_false = branches[: len(branches) // 2], branches[len(branches) // 2 :]
        if not isinstance(condition, Varying):
            return if_true if condition else if_false
        chosen: list[Value] = []
        for first, second in zip(if_true, if_false, strict=True):
            rows = [
                rows_of(first if holds else second, self.count)[index]
                for index, holds in enumerate(condition.rows)
            ]
            chosen.append(array_ops.stack(rows))
        return chosen

    def _draw(self, node: Apply, inputs: list[Value]) -> Varying:
        op = node.op
        _, size, *parameters = inputs
        if self.rng is None:
            raise ValueError(f"it draws from {op.name}, which is not a variable of the model")
        if not broadcasts(op) or isinstance(size, Varying):
            draws = []
            for index in range(self.count):
                own_size = row_of(size, index)
                own = [row_of(parameter, index) for parameter in parameters]
                shape = None if own_size is None else tuple(own_size)
                draws.append(np.asarray(op.rng_fn(self.rng, *own, shape), dtype=op.dtype))
            return array_ops.stack(draws)
        if size is None:
            shapes = []
            for parameter, core in zip(parameters, op.ndims_params, strict=True):
                own_shape = rows_of(parameter, self.count).shape[1:]
                shapes.append(own_shape[: len(own_shape) - core])
            size = np.array(np.broadcast_shapes(*shapes), dtype=int)
        # PyTensor has given each parameter as many axes as the size has, before its core ones.
        arrays = [array_ops.bare(parameter) for parameter in parameters]
        drawn = random_ops.draw(op, self.rng, arrays, (self.count, *size.tolist()))
        return Varying(np.asarray(drawn, dtype=op.dtype))

    def _truncated(self, node: Apply, inputs: list[Value]) -> Varying:
        """Rejection sampling. PyMC's own loop would keep every attempt of every replication."""
        *base_inputs, lower, upper = inputs
        base = _untruncated(node)
        drawn = Evaluation(self.count, self.rng, dict(zip(base.inputs, base_inputs, strict=True)))
        values = drawn.rows(base.default_output()).copy()
        lowest, highest = (with_axes(bound, values.ndim - 1) for bound in (lower, upper))
        for _ in range(node.op.max_n_steps):
            outside = (values < lowest) | (values > highest)
            pending = np.flatnonzero(outside.reshape(self.count, -1).any(axis=1))
            if not pending.size:
                return Varying(values)
            own = [_among(value, pending) for value in base_inputs]
            drawn = Evaluation(pending.size, self.rng, dict(zip(base.inputs, own, strict=True)))
            fresh = drawn.rows(base.default_output())
            values[pending] = np.where(outside[pending], fresh, values[pending])
        raise ValueError(f"no draw fell between its bounds in {node.op.max_n_steps} attempts")

    def _blockwise(self, node: Apply, inputs: list[Value]) -> list[Value]:
        """The operation's own leading axes are treated as further replications."""
        varies = any(isinstance(value, Varying) for value in inputs)
        count = self.count if varies else 1
        leading = 1 + node.op.batch_ndim(node)
        arrays = [rows_of(value, count) for value in inputs]
        shape = np.broadcast_shapes(*(array.shape[:leading] for array in arrays))
        total = int(np.prod(shape))
        core = _core_of(node)
        given: dict[Variable, Value] = {}
        for variable, array in zip(core.inputs, arrays, strict=True):
            own = array.shape[leading:]
            whole = np.broadcast_to(array, shape + own)
            if total and not any(whole.strides[:leading]):
                given[variable] = whole[(0,) * leading + (...,)]
            else:
                given[variable] = Varying(whole.reshape(total, *own))
        results: list[Value] = []
        for value in Evaluation(total, self.rng, given).values(core.outputs):
            flat = rows_of(value, total)
            result = flat.reshape(shape + flat.shape[1:])
            results.append(Varying(result) if varies else result[0])
        return results

    def _scan(self, op: Scan, inputs: list[Value]) -> list[Value]:
        """A loop. Each state's input is a buffer that opens with its initial values."""
        info = op.info
        if info.n_mit_mot:
            raise ValueError("it uses the gradient of a scan")
        if self.count > 1 and (info.as_while or isinstance(inputs[0], Varying)):
            raise RaggedError
        taps = info.tap_array
        buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
        histories: list[list[Value]] = [
            [_step_of(buffer, step) for step in range(-min(lags))]
            for buffer, lags in zip(buffers, taps, strict=True)
        ]
        histories += [[] for _ in range(info.n_nit_sot)]
        inner = _inner_graph(op)
        carried = op.outer_untraced_sit_sot(inputs)
        for step in range(int(rows_of(inputs[0], self.count)[0])):
            current = [_step_of(sequence, step) for sequence in op.outer_seqs(inputs)]
            for history, lags in zip(histories, taps, strict=False):
                current += [history[lag] for lag in lags]
            current += [*carried, *op.outer_non_seqs(inputs)]
            results = self._inside(inner, current)
            for history, result in zip(histories, results, strict=False):
                history.append(result)
            carried = results[len(histories) : len(histories) + len(carried)]
            if info.as_while and rows_of(results[-1], self.count)[0]:
                break
        return [*(self._joined(history) for history in histories), *carried]

    def _joined(self, steps: list[Value]) -> Value:
        if any(isinstance(step, Varying) for step in steps):
            return Varying(np.stack([rows_of(step, self.count) for step in steps], axis=1))
        return np.array(steps)


@lru_cache(maxsize=1024)
def _in_order(variables: tuple[Variable, ...], given: frozenset[Variable]) -> list[Apply]:
    return list(toposort(variables, blockers=given))


@lru_cache(maxsize=1024)
def stabilised(inputs: tuple[Variable, ...], outputs: tuple[Variable, ...]) -> Graph:
    """A copy with PyTensor's guards against overflow, such as sigmoid(x) for eˣ / (1 + eˣ)."""
    with using_pytensor():
        placeholders = {variable: variable.type() for variable in inputs}
        rewritten = rewrite_graph(
            graph_replace(list(outputs), placeholders, strict=False),
            clone=True,
            include=("lower_xtensor", "canonicalize", "stabilize"),
            exclude=("cxx_only",),  # one of them runs the C compiler to look for BLAS
        )
    return Graph([placeholders[variable] for variable in inputs], rewritten)


@lru_cache(maxsize=256)
def _inner_graph(op: OpFromGraph | Scan) -> Graph:
    if type(op).__module__.startswith("pytensor.tensor."):
        return Graph(op.inner_inputs, op.inner_outputs)  # rewriting softmax's would give softmax
    with using_pytensor():
        graph = op.fgraph.unfreeze()
    return stabilised(tuple(graph.inputs), tuple(graph.outputs))


def broadcasts(op: RandomVariable) -> bool:
    """Whether it draws for all the replications in one call."""
    if is_users_own(op):
        return False  # a user's function may know nothing of further axes
    return op.name in _BROADCASTING or not (op.ndim_supp or any(op.ndims_params))


def _step_of(value: Value, step: int) -> Value:
    if isinstance(value, Varying):
        return Varying(value.rows[:, step])
    return np.asarray(value)[step, ...]


def _among(value: Value, replications: Array) -> Value:
    return Varying(value.rows[replications]) if isinstance(value, Varying) else value


def _rejects(op: TruncatedRV) -> bool:
    return any(isinstance(node.op, Scan) for node in op.fgraph.apply_nodes)


@lru_cache(maxsize=256)
def _untruncated(node: Apply) -> Apply:
    with using_pytensor():
        return node.op.base_rv_op.make_node(*node.inputs[:-2])


@lru_cache(maxsize=256)
def _core_of(node: Apply) -> Apply:
    leading = node.op.batch_ndim(node)
    with using_pytensor():
        inputs = [
            pt.tensor(dtype=each.dtype, shape=each.type.shape[leading:]) for each in node.inputs
        ]
        return node.op.core_op.make_node(*inputs)


@lru_cache(maxsize=1024)
def _lowered(node: Apply) -> Graph:
    """The inputs and outputs of a plain graph that does the work of a node of `pymc.dims`."""
    with using_pytensor():
        inputs, labelled = [], []
        for variable in node.inputs:
            if isinstance(variable.type, XTensorType):
                inputs.append(pt.tensor(dtype=variable.type.dtype, shape=variable.type.shape))
                labelled.append(xtensor_from_tensor(inputs[-1], variable.type.dims))
            else:
                inputs.append(variable.type())
                labelled.append(variable if isinstance(variable, Constant) else inputs[-1])
        outputs = [
            output.values if isinstance(output.type, XTensorType) else output
            for output in node.op.make_node(*labelled).outputs
        ]
        return Graph(inputs, rewrite_graph(outputs, include=("lower_xtensor",)))
