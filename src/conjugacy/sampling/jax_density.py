"""A PyMC model's log density as JAX functions of a flat position and the model's data.

This goes through PyTensor's JAX backend directly, because importing `pymc.sampling.jax`
changes the number of XLA devices for the whole process.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from jax import Array
from jax.typing import ArrayLike
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, local_remove_check_parameter
from pytensor.compile import mode
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.jax.dispatch import jax_funcify

from conjugacy.sampling.compiled import once_per_structure
from conjugacy.sampling.jax_setup import set_up_jax
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.rewrites import (
    check_as_penalty,
    one_softplus,
    scalars_out_of_sums,
    shared_softplus,
    true_by_range,
)


class JaxDensity(NamedTuple):
    size: int
    """The number of unconstrained unknowns."""
    outputs: int
    """The number of values that `constrain` returns."""
    largest_array: int
    """The size of the largest array that the log density computes."""
    origin: np.ndarray
    """The position around which chains start."""
    own_inputs: dict[str, np.ndarray]
    """The data that the model was built with."""
    prepare: Callable[[Mapping[str, ArrayLike]], Sequence[Array]]
    """From one fit's inputs, the terms that stay the same at every position."""
    log_density: Callable[[Array, Sequence[Array]], Array]
    constrain: Callable[[Array, Sequence[Array]], Array]
    """The problem's variables, end to end."""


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
def jax_density(problem: Problem) -> JaxDensity:
    set_up_jax()
    model = problem.build()
    if discrete := [variable.name for variable in model.discrete_value_vars]:
        raise NotJaxError(f"{', '.join(discrete)} is discrete")
    graph = _rewritten_graph(model, problem)
    origin = _origin(model, problem)
    own_inputs = {name: model[name].get_value() for name in problem.inputs}
    try:
        return _translated(graph, own_inputs, origin, general=problem.general)
    except (NotImplementedError, TypeError, ValueError, IndexError) as error:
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
    """For each unknown. A family's prior changes from fit to fit, so it starts from zero."""
    shapes = [value.type.shape for value in model.value_vars]
    if not problem.general and not any(None in shape for shape in shapes):
        return [np.zeros(shape) for shape in shapes]
    with pytensor.config.change_flags(cxx=""):  # one evaluation is not worth a C compiler
        point = model.initial_point(random_seed=0)
    return [np.nan_to_num(point[value.name], posinf=0, neginf=0) for value in model.value_vars]


def _rewritten_graph(model: pm.Model, problem: Problem) -> FunctionGraph:
    """From the unknowns and then the inputs, to the log density and then the variables."""
    swaps = {model[name]: model[name].type(name) for name in problem.inputs}
    variables = model.replace_rvs_by_values([model[name] for name in problem.variables])
    tensors = [pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in variables]
    outputs = graph_replace([model.logp(), *tensors], swaps, strict=False)
    graph = FunctionGraph([*model.value_vars, *swaps.values()], outputs, clone=True)
    # JAX cannot raise from compiled code. A family's parameters were checked when it was made.
    if problem.general:
        in2out(check_as_penalty).rewrite(graph)
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    in2out(local_remove_check_parameter).rewrite(graph)
    in2out(true_by_range).rewrite(graph)
    mode.JAX.excluding("cxx_only").optimizer.rewrite(graph)  # or one looks for BLAS with g++
    in2out(one_softplus).rewrite(graph)
    in2out(shared_softplus).rewrite(graph)
    in2out(scalars_out_of_sums, ignore_newtrees=True).rewrite(graph)
    return graph


def _translated(
    graph: FunctionGraph,
    own_inputs: dict[str, np.ndarray],
    origin: list[np.ndarray],
    *,
    general: bool,
) -> JaxDensity:
    unknowns = graph.inputs[: len(origin)]
    inputs = graph.inputs[len(origin) :]
    fixed = _fixed_terms(graph, unknowns, inputs)
    from_inputs = jax_funcify(FunctionGraph(inputs, fixed, clone=True)) if fixed else None
    evaluate = jax_funcify(FunctionGraph([*unknowns, *fixed], graph.outputs, clone=True))
    cuts = np.cumsum([part.size for part in origin])

    def prepare(row: Mapping[str, ArrayLike]) -> Sequence[Array]:
        return from_inputs(*(row[name] for name in own_inputs)) if from_inputs else ()

    def at(position: Array, terms: Sequence[Array]) -> Sequence[Array]:
        parts = zip(jnp.split(position, cuts[:-1]), origin, strict=True)
        return evaluate(*(part.reshape(like.shape) for part, like in parts), *terms)

    def log_density(position: Array, terms: Sequence[Array]) -> Array:
        value = at(position, terms)[0]
        # Rounding can give +inf far out, as when a correlation reaches 1. No chain could leave it.
        return jnp.where(value < jnp.inf, value, -jnp.inf) if general else value

    def constrain(position: Array, terms: Sequence[Array]) -> Array:
        return jnp.concatenate([jnp.ravel(v).astype(float) for v in at(position, terms)[1:]])

    # Tracing once finds the sizes, and any operation that JAX cannot run or differentiate.
    start = np.concatenate([part.ravel() for part in origin])
    terms = jax.eval_shape(prepare, own_inputs)
    traced = jax.make_jaxpr(jax.grad(log_density))(start, terms)
    arrays = [value for operation in traced.eqns for value in operation.outvars]
    return JaxDensity(
        size=start.size,
        outputs=jax.eval_shape(constrain, start, terms).size,
        largest_array=max([1, *(math.prod(getattr(value.aval, "shape", ())) for value in arrays)]),
        origin=start,
        own_inputs=own_inputs,
        prepare=prepare,
        log_density=log_density,
        constrain=constrain,
    )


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
