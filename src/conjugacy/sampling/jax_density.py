"""A PyMC model's log density as JAX functions of a flat position and the model's data.

This goes through PyTensor's JAX backend directly, because importing `pymc.sampling.jax`
changes the number of XLA devices for the whole process.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from jax import Array
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.typing import ArrayLike
from pymc.logprob.utils import (
    CheckParameterValue,
    local_check_parameter_to_ninf_switch,
    local_remove_check_parameter,
)
from pytensor.compile import mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph, Output
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.tensor.basic import Alloc, MakeVector, get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape, SpecifyShape

from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import once_per_structure, set_up_jax

UNTRANSLATABLE = (NotImplementedError, TypeError, ValueError, IndexError, AssertionError)

_FACTORISING = ("cholesky", "lu", "eigh", "svd", "qr")
_SMALL_MATRIX = 16  # values

type Terms = Sequence[Any]
"""Arrays, nested in any way. They come from a fit's inputs, and are the same at each position."""


class JaxDensity(NamedTuple):
    size: int
    """The number of unconstrained unknowns."""
    outputs: int
    """The number of values that `constrain` returns."""
    largest_array: int
    """The size of the largest array that the log density computes."""
    factorises: bool
    """Whether it factorises a matrix too large to be safe in single precision."""
    origin: np.ndarray
    """The position around which chains start."""
    own_inputs: dict[str, np.ndarray]
    """The data that the model was built with."""
    prepare: Callable[[Mapping[str, ArrayLike]], Terms]
    log_density: Callable[[Array, Terms], Array]
    constrain: Callable[[Array, Terms], Array]
    """The problem's variables, end to end."""


class Translation(NamedTuple):
    """Some of a model's tensors, in JAX."""

    prepare: Callable[[Mapping[str, ArrayLike]], Terms]
    evaluate: Callable[[Array, Terms], Sequence[Array]]


class Source(NamedTuple):
    """A problem's PyMC model, from which to translate."""

    problem: Problem
    model: pm.Model
    origin: list[np.ndarray]
    """For each free variable."""

    def translate(self, tensors: Sequence[Variable]) -> Translation:
        """The tensors are functions of the model's value variables and the problem's inputs."""
        names = list(self.problem.inputs)
        shapes = [part.shape for part in self.origin]
        cuts = np.cumsum([part.size for part in self.origin])[:-1]
        graph = _rewritten_graph(self.model, self.problem, tensors)
        unknowns = graph.inputs[: len(shapes)]
        inputs = graph.inputs[len(shapes) :]
        fixed = _fixed_terms(graph, unknowns, inputs)
        from_inputs = jax_funcify(FunctionGraph(inputs, fixed, clone=True)) if fixed else None
        from_parts = jax_funcify(FunctionGraph([*unknowns, *fixed], graph.outputs, clone=True))

        def prepare(row: Mapping[str, ArrayLike]) -> Terms:
            return list(from_inputs(*(row[name] for name in names))) if from_inputs else []

        def evaluate(position: Array, terms: Terms) -> Sequence[Array]:
            parts = zip(jnp.split(position, cuts), shapes, strict=True)
            return from_parts(*(part.reshape(shape) for part, shape in parts), *terms)

        return Translation(prepare, evaluate)


class NotJaxError(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"this model cannot run in JAX ({self.reason}): try the sampler 'pymc-nuts'"


def why_not_jax(problem: Problem) -> str | None:
    try:
        jax_density(problem)
    except NotJaxError as error:
        return error.reason
    return None


@once_per_structure
def source_of(problem: Problem) -> Source:
    set_up_jax()
    model = problem.build()
    if discrete := [variable.name for variable in model.discrete_value_vars]:
        raise NotJaxError(f"{', '.join(discrete)} is discrete")
    return Source(problem.take(np.arange(0)), model, _origin(model, problem))


@once_per_structure
def jax_density(problem: Problem) -> JaxDensity:
    source = source_of(problem)
    model = source.model
    variables = model.replace_rvs_by_values([model[name] for name in problem.variables])
    tensors = [pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in variables]
    outputs = [model.logp(), *tensors]
    try:
        return _density(source, source.translate(outputs))
    except UNTRANSLATABLE as error:
        raise NotJaxError(str(error).partition("\n")[0]) from error


@once_per_structure
def density_and_values(problem: Problem) -> Callable[..., tuple[Array, Array]]:
    """Of one position and one row of inputs, by the functions that the samplers are given."""
    density = jax_density(problem)

    def at(position: Array, row: Mapping[str, ArrayLike]) -> tuple[Array, Array]:
        terms = density.prepare(row)
        return density.log_density(position, terms), density.constrain(position, terms)

    return jax.jit(at, compiler_options={"xla_backend_optimization_level": 0})


def _origin(model: pm.Model, problem: Problem) -> list[np.ndarray]:
    """For each unknown: zero or PyMC's initial point. Only the latter can find a shape."""
    shapes = [value.type.shape for value in model.value_vars]
    if problem.policy.start == "zero" and not any(None in shape for shape in shapes):
        return [np.zeros(shape) for shape in shapes]
    with pytensor.config.change_flags(cxx=""):  # one evaluation is not worth a C compiler
        point = model.initial_point(random_seed=0)
    return [np.nan_to_num(point[value.name], posinf=0, neginf=0) for value in model.value_vars]


def _rewritten_graph(
    model: pm.Model, problem: Problem, tensors: Sequence[Variable]
) -> FunctionGraph:
    """From the unknowns and then the inputs."""
    swaps = {model[name]: model[name].type(name) for name in problem.inputs}
    outputs = graph_replace(list(tensors), swaps, strict=False)
    graph = FunctionGraph([*model.value_vars, *swaps.values()], outputs, clone=True)
    if problem.policy.checks_parameters:  # JAX cannot raise from compiled code, so they give −∞
        in2out(_check_as_penalty).rewrite(graph)
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    in2out(local_remove_check_parameter).rewrite(graph)
    in2out(_true_by_range).rewrite(graph)
    mode.JAX.excluding("cxx_only").optimizer.rewrite(graph)  # or one looks for BLAS with g++
    in2out(_one_softplus).rewrite(graph)
    in2out(_shared_softplus).rewrite(graph)
    in2out(_scalars_out_of_sums, ignore_newtrees=True).rewrite(graph)
    return graph


def _density(source: Source, translation: Translation) -> JaxDensity:
    """The translation gives the log density, and then the problem's variables."""
    own_inputs = {name: source.model[name].get_value() for name in source.problem.inputs}

    def log_density(position: Array, terms: Terms) -> Array:
        value = translation.evaluate(position, terms)[0]
        return never_infinite(value) if source.problem.policy.checks_parameters else value

    def constrain(position: Array, terms: Terms) -> Array:
        variables = translation.evaluate(position, terms)[1:]
        return jnp.concatenate([jnp.ravel(each).astype(float) for each in variables])

    # Tracing once finds the sizes, and any operation that JAX cannot run or differentiate.
    start = np.concatenate([part.ravel() for part in source.origin])
    terms = jax.eval_shape(translation.prepare, own_inputs)
    traced = jax.make_jaxpr(jax.grad(log_density))(start, terms)
    sizes = [(name, math.prod(shape)) for name, shape in _results_of(traced.jaxpr)]
    return JaxDensity(
        size=start.size,
        outputs=jax.eval_shape(constrain, start, terms).size,
        largest_array=max([1, *(size for _, size in sizes)]),
        factorises=any(name in _FACTORISING and size > _SMALL_MATRIX for name, size in sizes),
        origin=start,
        own_inputs=own_inputs,
        prepare=translation.prepare,
        log_density=log_density,
        constrain=constrain,
    )


def _results_of(jaxpr: Jaxpr) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name of every operation, within calls and loops too, with the shape of its result."""
    for operation in jaxpr.eqns:
        for result in operation.outvars:
            yield operation.primitive.name, getattr(result.aval, "shape", ())
        for inner in jaxprs_in_params(operation.params):
            yield from _results_of(inner)


@jax.custom_jvp
def never_infinite(log_density: Array) -> Array:
    """Rounding can give +inf far out, as when a correlation reaches 1. No chain could leave it."""
    return jnp.where(log_density < jnp.inf, log_density, -jnp.inf)


# The gradient would otherwise need the density's value, which is often the dearer of the two.
never_infinite.defjvps(lambda tangent, *_: tangent)


def _fixed_terms(
    graph: FunctionGraph, unknowns: Sequence[Variable], inputs: Sequence[Variable]
) -> list[Variable]:
    """The largest pieces of the graph that depend on the data alone, such as log Γ terms.

    XLA would otherwise compute them again at every leapfrog step.
    """
    moving = set(unknowns)
    from_data = set(inputs)
    fixed: dict[Variable, None] = {}
    for node in graph.toposort():
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
            fixed |= dict.fromkeys(term for term in node.inputs if term in from_data)
        elif from_data.intersection(node.inputs):
            from_data.update(node.outputs)
    fixed |= dict.fromkeys(output for output in graph.outputs if output in from_data)
    return list(fixed)


# Rewrites of the graph. Most save exponentials and logarithms, which cost ten times a product.


def _argument_of(op: Op, variable: Variable | None) -> Variable | None:
    if variable is not None and variable.owner and variable.owner.op == op:
        return variable.owner.inputs[0]
    return None


@node_rewriter([CheckParameterValue])
def _check_as_penalty(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A failed check adds −∞, so the gradient does not depend on the check.

    Some checks hold only in double precision, such as that a ZeroSumNormal sums to zero.
    """
    if not node.op.can_be_replaced_by_ninf or not _only_added(graph, node.outputs[0]):
        return None
    log_density, *conditions = node.inputs
    penalty = pt.switch(pt.all(conditions), 0, -np.inf)
    return [log_density + penalty.astype(log_density.dtype)]


def _only_added(graph: FunctionGraph, term: Variable) -> bool:
    """If so, a NaN in it rejects a point just as −∞ does. In a mixture's component it would not."""
    users = [node for node, _ in graph.clients[term] if not isinstance(node.op, Output | Shape)]
    adding = (Sum, Alloc, SpecifyShape, MakeVector, DimShuffle, CheckParameterValue)
    return all(
        (node.op == pt.add or isinstance(node.op, adding)) and _only_added(graph, node.outputs[0])
        for node in users
    )


@node_rewriter([pt.switch])
def _one_softplus(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A Bernoulli's log probability is −softplus(−x) or −softplus(x): choose the sign first."""
    condition, *branches = node.inputs
    arguments = [_argument_of(pt.softplus, _argument_of(pt.neg, branch)) for branch in branches]
    if any(argument is None for argument in arguments):
        return None
    merged = -pt.softplus(pt.switch(condition, *arguments))
    return [merged] if node.outputs[0].type.is_super(merged.type) else None


@node_rewriter([pt.softplus])
def _shared_softplus(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """log θ and log(1 − θ) are softplus of −x and of x. Written so, they share their logarithm."""
    x = _argument_of(pt.neg, node.inputs[0])
    if x is None:
        return None
    return [pt.switch(x < 0, -x, 0) + pt.log1p(pt.exp(-pt.abs(x)))]


@node_rewriter([pt.le, pt.ge])
def _true_by_range(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """PyMC checks that 0 ≤ sigmoid(x) ≤ 1 and that 0 ≤ exp(x), which always hold."""
    lesser, greater = node.inputs if node.op == pt.le else node.inputs[::-1]

    def equals(variable: Variable, number: int) -> bool:
        constant = get_underlying_scalar_constant_value(variable, raise_not_constant=False)
        return not isinstance(constant, Variable) and constant == number

    if equals(greater, 1):
        argument = _argument_of(pt.sigmoid, lesser)
    elif equals(lesser, 0):
        argument = _argument_of(pt.sigmoid, greater)
        if argument is None:
            argument = _argument_of(pt.exp, greater)
    else:
        return None
    if argument is None:
        return None
    always = pt.ones_like(argument, dtype=bool)
    return [always] if node.outputs[0].type.is_super(always.type) else None


@node_rewriter([Sum])
def _scalars_out_of_sums(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Σ (r / σ)² + log σ becomes (Σ r²) / σ² + n log σ, so σ's gradient needs one pass over r."""
    terms = node.inputs[0]
    total = node.outputs[0]
    # A length that is unknown or zero leaves the sum as it is.
    if total.ndim or terms.dtype != "float64" or not all(terms.type.shape):
        return None
    return [_total(terms, math.prod(terms.type.shape))]


def _is_scalar(variable: Variable) -> bool:
    return all(variable.type.broadcastable)


def _total(terms: Variable, count: int) -> Variable:
    """The sum of the terms, when they are broadcast to `count` values."""
    if _is_scalar(terms):
        return count * terms.squeeze()
    scalar_op = getattr(terms.owner.op, "scalar_op", None) if terms.owner else None
    operands = [each.astype("float64") for each in terms.owner.inputs] if scalar_op else []
    scalars = [operand.squeeze() for operand in operands if _is_scalar(operand)]
    arrays = [operand for operand in operands if not _is_scalar(operand)]
    if scalars and len(arrays) == 1:
        if scalar_op == ps.add:
            return pt.add(_total(arrays[0], count), *(count * each for each in scalars))
        if scalar_op == ps.sub:
            return _total(operands[0], count) - _total(operands[1], count)
        if scalar_op == ps.mul:
            return pt.mul(_total(arrays[0], count), *scalars)
    if scalar_op == ps.sqr and _argument_of(pt.true_div, operands[0]) is not None:
        residuals, sd = (each.astype("float64") for each in operands[0].owner.inputs)
        if _is_scalar(sd):
            return pt.sum(pt.sqr(residuals)) * pt.sqr(1 / sd.squeeze())
    return pt.sum(terms)
