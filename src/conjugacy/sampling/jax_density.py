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
import pytensor.tensor as pt
from jax import Array
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.typing import ArrayLike
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.link.jax.dispatch import jax_funcify

from conjugacy.sampling.problem import Problem
from conjugacy.sampling.rewrites import rewrite
from conjugacy.sampling.runtime import QUICKEST_TO_COMPILE, once_per_structure, set_up_jax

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

    return jax.jit(at, compiler_options=QUICKEST_TO_COMPILE)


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
    rewrite(graph, checks_parameters=problem.policy.checks_parameters)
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
