"""A PyMC model's log density as JAX functions of a flat position and the model's data.

This goes through PyTensor's JAX backend directly, because importing `pymc.sampling.jax`
changes the number of XLA devices for the whole process.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.compile import mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.jax.dispatch import jax_funcify

from conjugacy.sampling.compiled import once_per_structure
from conjugacy.sampling.problem import Problem


class JaxDensity(NamedTuple):
    size: int
    prepare: Callable[[Mapping[str, Any]], Sequence[Any]]
    """From one fit's inputs, the terms that stay the same at every position."""
    log_density: Callable[[Any, Sequence[Any]], Any]
    constrain: Callable[[Any, Sequence[Any]], Any]
    """The problem's variables, end to end."""


@once_per_structure
def jax_density(problem: Problem) -> JaxDensity:
    model = problem.build()
    names = list(problem.inputs)
    data = [model[name].type(name) for name in names]
    variables = model.replace_rvs_by_values([model[name] for name in problem.variables])
    swaps = {model[name]: variable for name, variable in zip(names, data, strict=True)}
    outputs = graph_replace([model.logp(), *map(pt.as_tensor, variables)], swaps, strict=False)
    graph = FunctionGraph([*model.value_vars, *data], outputs, clone=True)
    # Parameters were checked when the model was made, and JAX cannot raise from compiled code.
    in2out(local_remove_check_parameter).rewrite(graph)
    mode.JAX.optimizer.rewrite(graph)

    values, data = graph.inputs[: len(model.value_vars)], graph.inputs[len(model.value_vars) :]
    fixed = _fixed_terms(graph, values, data)
    try:
        prepare = jax_funcify(FunctionGraph(data, fixed, clone=True)) if fixed else lambda *_: ()
        evaluate = jax_funcify(FunctionGraph([*values, *fixed], graph.outputs, clone=True))
    except NotImplementedError as error:
        raise ValueError(
            f"this prior cannot run in JAX ({error}): try sampler='pymc-nuts'"
        ) from None
    shapes = [value.type.shape for value in values]
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def at(position: Any, terms: Sequence[Any]) -> Sequence[Any]:
        parts = jnp.split(position, cuts[:-1])
        return evaluate(*(p.reshape(shape) for p, shape in zip(parts, shapes, strict=True)), *terms)

    return JaxDensity(
        size=int(cuts[-1]),
        prepare=lambda row: prepare(*(row[name] for name in names)),
        log_density=lambda position, terms: at(position, terms)[0],
        constrain=lambda position, terms: jnp.hstack(at(position, terms)[1:]),
    )


def _fixed_terms(graph: FunctionGraph, values: Sequence[Any], data: Sequence[Any]) -> list[Any]:
    """The largest pieces of the graph that depend on the data alone, such as log Γ terms.

    XLA would otherwise compute them again at every leapfrog step.
    """
    moving, from_data = set(values), set(data)
    fixed: dict[Any, None] = {}
    for node in graph.toposort():
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
            fixed |= dict.fromkeys(term for term in node.inputs if term in from_data)
        elif from_data.intersection(node.inputs):
            from_data.update(node.outputs)
    return list(fixed)
