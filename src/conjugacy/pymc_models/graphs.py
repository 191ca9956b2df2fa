"""Questions about a model's graph: what lies in it, and what depends on what."""

from collections.abc import Iterable, Iterator, Sequence

import pymc as pm
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import Transform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.basic import Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from conjugacy_models.graphs.internals import default_transform
from conjugacy_models.graphs.lock import using_pytensor


def operations(outputs: Iterable[Variable], blockers: Iterable[Variable] = ()) -> Iterator[Op]:
    """Every operation that the outputs need, those inside other operations too."""
    for node in toposort(list(outputs), blockers=list(blockers)):
        yield node.op
        op = getattr(node.op, "core_op", node.op)
        if op is not node.op:
            yield op
        if isinstance(op, HasInnerGraph):
            yield from operations(op.fgraph.outputs)


def is_random(outputs: Iterable[Variable], blockers: Iterable[Variable] = ()) -> bool:
    return any(isinstance(op, RandomVariable) for op in operations(outputs, blockers))


def is_default_transform(variable: Variable, transform: Transform) -> bool:
    """Whether it is the one that PyMC would choose, which covers the variable's support."""
    with using_pytensor():
        default = default_transform(variable)
    # An Interval's bounds come from a function, which tells PyMC's own from a user's.
    own, usual = (
        getattr(getattr(each, "args_fn", None), "__code__", None) for each in (transform, default)
    )
    return type(transform) is type(default) and own == usual


def plain_densities(
    model: pm.Model, variables: Sequence[Variable]
) -> tuple[dict[Variable, Variable], list[Variable]]:
    """A placeholder for each random variable, and these ones' log densities in terms of them.

    No transform plays any part.
    """
    values = {variable: variable.type(name=variable.name) for variable in model.basic_RVs}
    densities = transformed_conditional_logp(variables, rvs_to_values=values, rvs_to_transforms={})
    return values, densities


def unchecked(densities: Sequence[Variable]) -> list[Variable]:
    """Copies that give −∞ for a parameter out of bounds, as compiled ones do, and do not raise."""
    to_infinity = in2out(local_check_parameter_to_ninf_switch)
    return rewrite_graph(list(densities), include=(), custom_rewrite=to_infinity, clone=True)
