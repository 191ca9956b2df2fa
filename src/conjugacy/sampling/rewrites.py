"""Graph rewrites that save exponentials and logarithms, which cost ten times other arithmetic."""

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.basic import get_underlying_scalar_constant_value


def _argument_of(op: Op, variable: Variable | None) -> Variable | None:
    if variable is not None and variable.owner and variable.owner.op == op:
        return variable.owner.inputs[0]
    return None


@node_rewriter([pt.switch])
def one_softplus(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A Bernoulli's log probability is −softplus(−x) or −softplus(x): choose the sign first."""
    condition, *branches = node.inputs
    arguments = [_argument_of(pt.softplus, _argument_of(pt.neg, branch)) for branch in branches]
    if any(argument is None for argument in arguments):
        return None
    merged = -pt.softplus(pt.switch(condition, *arguments))
    return [merged] if node.outputs[0].type.is_super(merged.type) else None


@node_rewriter([pt.softplus])
def shared_softplus(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """log θ and log(1 − θ) are softplus of −x and of x. Written so, they share their logarithm."""
    x = _argument_of(pt.neg, node.inputs[0])
    if x is None:
        return None
    return [pt.switch(x < 0, -x, 0) + pt.log1p(pt.exp(-pt.abs(x)))]


@node_rewriter([pt.le, pt.ge])
def true_by_range(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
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
