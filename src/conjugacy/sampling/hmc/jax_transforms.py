"""Two transformations of a JAX function that suit a CPU's vector registers.

`jax.vmap` moves the batch to the first axis, so the innermost loops run over a model's few
unknowns. With the batch last they run over the fits, and fill the registers. Both
transformations replay the function's operations one by one. An operation that they have no
rule for is left to JAX, so they change the speed of any function and never its meaning.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from conjugacy.sampling.hmc import small_matrices

type Function = Callable[..., Sequence[Array]]

_SHORT_SUM = 8
_SHORT_ARRAY = 32
_SHORT_PRODUCT = 48  # terms, up to which writing out the sum beats a batched product
_SHORT_WALK = 256  # up to this length, a triangular matrix makes running totals the fastest
_SMALL_MATRIX = 16  # rows; LAPACK takes a microsecond a call, however small the matrix
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
_SOLVING = frozenset({"cholesky", "triangular_solve"})
_REDUCING = {"reduce_sum": jnp.add, "reduce_max": jnp.maximum}
_CHEAP = frozenset({"add", "sub", "mul", "neg"})
_ELEMENTWISE = frozenset(
    "abs add add_any and cos cosh digamma div eq erf erfc exp expm1 ge gt integer_pow le lgamma "
    "log log1p logistic lt max min mul ne neg not or pow rsqrt select_n sign sin sinh sqrt "
    "square sub tanh".split()
)
_REARRANGING = frozenset(
    "broadcast_in_dim concatenate cumsum gather pad reduce_max reduce_sum reshape slice split "
    "squeeze transpose".split()
)


class _Value(NamedTuple):
    array: Array
    batched: bool


type _Rule = Callable[[JaxprEqn, list[_Value]], list[_Value]]


def _type(variable: Var | Literal) -> ShapedArray:
    return cast(ShapedArray, variable.aval)


def _replay(
    jaxpr: Jaxpr, constants: Sequence[Array], inputs: list[_Value], rule: _Rule
) -> list[_Value]:
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    for variable, constant in zip(jaxpr.constvars, constants, strict=True):
        known[variable] = _Value(constant, batched=False)

    def read(variables: Sequence[Var | Literal]) -> list[_Value]:
        return [
            _Value(jnp.asarray(v.val, _type(v).dtype), False)
            if isinstance(v, Literal)
            else known[v]
            for v in variables
        ]

    for operation in jaxpr.eqns:
        operands = read(operation.invars)
        if operation.primitive.name in _CALLS:
            called = operation.params[_CALLS[operation.primitive.name]]
            results = _replay(called.jaxpr, called.consts, operands, rule)
        else:
            results = rule(operation, operands)
        known.update(zip(operation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _apply(operation: JaxprEqn, *operands: Array, **changes: object) -> list[Array]:
    parameters = operation.primitive.get_bind_params(operation.params | changes)
    result = operation.primitive.bind(*operands, **parameters)
    return list(result) if operation.primitive.multiple_results else [result]


def narrowed(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype == np.float64 else array


def in_single_precision(function: Function, originals: Sequence[jax.ShapeDtypeStruct]) -> Function:
    """A function of arguments like `originals`, with its common operations in 32-bit floats."""
    traced = jax.make_jaxpr(function)(*originals)

    def rule(operation: JaxprEqn, operands: list[_Value]) -> list[_Value]:
        name = operation.primitive.name
        arrays = [narrowed(operand.array) for operand in operands]
        if name in _ELEMENTWISE or name in _REARRANGING or name in _SOLVING:
            results = _apply(operation, *arrays)
        elif name == "convert_element_type" and operation.params["new_dtype"] == np.float64:
            results = [arrays[0].astype(np.float32)]
        elif name == "dot_general":
            left, right = arrays
            results = [lax.dot_general(left, right, operation.params["dimension_numbers"])]
        elif name == "scatter-add":
            layout = operation.params["dimension_numbers"]
            target, indices, updates = arrays
            results = [
                lax.scatter_add(target, indices, updates, layout, mode=operation.params["mode"])
            ]
        else:
            pairs = zip(operands, operation.invars, strict=True)
            results = _apply(operation, *(o.array.astype(_type(v).dtype) for o, v in pairs))
        return [_Value(result, False) for result in results]

    def transformed(*arrays: Array) -> list[Array]:
        inputs = [_Value(array, False) for array in arrays]
        return [narrowed(v.array) for v in _replay(traced.jaxpr, traced.consts, inputs, rule)]

    return transformed


def over_last_axis(function: Function, batched: Sequence[bool]) -> Function:
    """As `jax.vmap`, over the last axis of the results and of the `batched` arguments."""

    def transformed(*arrays: Array) -> list[Array]:
        inputs = [_Value(*pair) for pair in zip(arrays, batched, strict=True)]
        width = next(value.array.shape[-1] for value in inputs if value.batched)
        one = [value.array[..., 0] if value.batched else value.array for value in inputs]
        traced = jax.make_jaxpr(function)(*one)
        shared = _long_and_shared(traced.jaxpr)

        def rule(operation: JaxprEqn, operands: list[_Value]) -> list[_Value]:
            if not any(operand.batched for operand in operands):
                results = _apply(operation, *(operand.array for operand in operands))
                return [_Value(result, False) for result in results]
            results = _batched(operation, operands, width)
            if operation.primitive.name in _CHEAP and operation.outvars[0] in shared:
                results = lax.optimization_barrier(results)
            return [_Value(result, True) for result in results]

        return [_spread(v, width) for v in _replay(traced.jaxpr, traced.consts, inputs, rule)]

    return transformed


def _long_and_shared(jaxpr: Jaxpr) -> set[Var]:
    """Such as residuals, which XLA would compute afresh for each operation that uses them."""
    uses = Counter(v for operation in jaxpr.eqns for v in operation.invars if isinstance(v, Var))
    return {v for v, count in uses.items() if count > 1 and _type(v).size > _SHORT_ARRAY}


def _spread(value: _Value, width: int, shape: tuple[int, ...] | None = None) -> Array:
    array = value.array if value.batched else jnp.asarray(value.array)[..., None]
    return jnp.broadcast_to(array, (*(array.shape[:-1] if shape is None else shape), width))


def _reduced(combine: Callable[[Array, Array], Array], terms: Array) -> Array:
    """Along the first axis. XLA's own reductions are slower than either of these ways."""
    if len(terms) <= _SHORT_SUM:
        return lax.optimization_barrier(reduce(combine, terms))
    return jnp.tensordot(jnp.ones(len(terms), terms.dtype), terms, axes=1)


def _batched(operation: JaxprEqn, operands: list[_Value], width: int) -> list[Array]:
    """The operation on a batch, in ways that leave the batch where it is."""
    name, parameters = operation.primitive.name, operation.params
    shape = _type(operation.outvars[0]).shape
    arrays = [operand.array for operand in operands]
    is_float = arrays[0].dtype.kind == "f"
    if name == "div" and is_float and _type(operation.invars[1]).size < math.prod(shape):
        # One division and many products, as for residuals over a common sd.
        inverse = _Value(lax.optimization_barrier(1 / arrays[1]), operands[1].batched)
        return [_spread(operands[0], width, shape) * _spread(inverse, width, shape)]
    if name in _REDUCING and is_float and arrays[0].size:
        axes = parameters["axes"]
        count = math.prod(arrays[0].shape[axis] for axis in axes)
        if name == "reduce_sum" or count <= _SHORT_SUM:
            whole = lax.optimization_barrier(arrays[0])  # or each slice would be computed afresh
            terms = jnp.moveaxis(whole, axes, range(len(axes))).reshape(count, *shape, width)
            return [_reduced(_REDUCING[name], terms)]
    if name == "cumsum" and is_float and shape[parameters["axis"]] <= _SHORT_WALK:
        axis = parameters["axis"]
        before = np.tri(shape[axis], dtype=arrays[0].dtype)
        sums = jnp.tensordot(before.T if parameters["reverse"] else before, arrays[0], (1, axis))
        return [jnp.moveaxis(sums, 0, axis)]
    if name in _ELEMENTWISE:
        return _apply(operation, *(_spread(operand, width, shape) for operand in operands))
    if name == "concatenate":
        return _apply(operation, *(_spread(operand, width) for operand in operands))
    if name == "reshape" and parameters["dimensions"] is None:
        return [arrays[0].reshape(*shape, width)]
    if name == "broadcast_in_dim":
        kept = (*parameters["broadcast_dimensions"], len(shape))
        return [lax.broadcast_in_dim(arrays[0], (*shape, width), kept)]
    if name == "gather" and not operands[1].batched:
        layout = parameters["dimension_numbers"]
        layout = layout._replace(offset_dims=(*layout.offset_dims, len(shape)))
        sizes = (*parameters["slice_sizes"], width)
        return _apply(operation, *arrays, dimension_numbers=layout, slice_sizes=sizes)
    if name == "scatter-add" and not operands[1].batched:
        target, updates = _spread(operands[0], width), _spread(operands[2], width)
        layout = parameters["dimension_numbers"]
        layout = layout._replace(update_window_dims=(*layout.update_window_dims, updates.ndim - 1))
        return _apply(operation, target, arrays[1], updates, dimension_numbers=layout)
    if name == "dot_general" and not operands[1].batched:
        (left, right), (paired, _) = parameters["dimension_numbers"]
        if not paired:  # with the shared matrix first, the batch needs no transposing
            product = lax.dot_general(arrays[1], arrays[0], ((right, left), ((), ())))
            shared_axes = range(arrays[1].ndim - len(right))
            places = [len(shape) - len(shared_axes) + axis for axis in shared_axes]
            return [jnp.moveaxis(product, shared_axes, places)]
    if name == "dot_general" and operands[0].batched and operands[1].batched:
        (left, right), paired = parameters["dimension_numbers"]
        if len(left) == 1 and arrays[0].shape[left[0]] <= _SHORT_PRODUCT:
            return [small_matrices.product(arrays[0], arrays[1], (left[0], right[0]), paired)]
    if name in _SOLVING and _type(operation.invars[0]).shape[-1] <= _SMALL_MATRIX:
        spread = [_spread(operand, width) for operand in operands]
        if name == "cholesky":
            return [small_matrices.cholesky(*spread)]
        if not parameters["unit_diagonal"]:
            sides = {key: parameters[key] for key in ("left_side", "lower", "transpose_a")}
            return [small_matrices.triangular_solve(*spread, **sides)]
    axes = tuple(-1 if operand.batched else None for operand in operands)
    return jax.vmap(lambda *each: _apply(operation, *each), axes, -1)(*arrays)
