"""Rewrite the graph of a log density, so that JAX can run it, and run it fast.

Most of these save exponentials and logarithms, which cost ten times a product.
"""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import (
    CheckParameterValue,
    local_check_parameter_to_ninf_switch,
    local_remove_check_parameter,
)
from pytensor.compile import mode
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph, Output
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.basic import Alloc, Join, MakeVector, get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, get_constant_idx

_NARROW = range(1, 18)  # columns, each of which costs an operation


def rewrite(graph: FunctionGraph, *, checks_parameters: bool) -> None:
    if checks_parameters:  # JAX cannot raise from compiled code, so they give −∞
        in2out(_check_as_penalty).rewrite(graph)
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    in2out(local_remove_check_parameter).rewrite(graph)
    in2out(_true_by_range).rewrite(graph)
    mode.JAX.excluding("cxx_only").optimizer.rewrite(graph)  # or one looks for BLAS with g++
    in2out(_one_softplus).rewrite(graph)
    in2out(_shared_softplus).rewrite(graph)
    in2out(_only_observed_categories, ignore_newtrees=True).rewrite(graph)
    in2out(_scalars_out_of_sums, ignore_newtrees=True).rewrite(graph)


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


def is_scalar(variable: Variable) -> bool:
    return all(variable.type.broadcastable)


def _total(terms: Variable, count: int) -> Variable:
    """The sum of the terms, when they are broadcast to `count` values."""
    if is_scalar(terms):
        return count * terms.squeeze()
    scalar_op = getattr(terms.owner.op, "scalar_op", None) if terms.owner else None
    operands = [each.astype("float64") for each in terms.owner.inputs] if scalar_op else []
    scalars = [operand.squeeze() for operand in operands if is_scalar(operand)]
    arrays = [operand for operand in operands if not is_scalar(operand)]
    if scalars and len(arrays) == 1:
        if scalar_op == ps.add:
            return pt.add(_total(arrays[0], count), *(count * each for each in scalars))
        if scalar_op == ps.sub:
            return _total(operands[0], count) - _total(operands[1], count)
        if scalar_op == ps.mul:
            return pt.mul(_total(arrays[0], count), *scalars)
    if scalar_op == ps.sqr and _argument_of(pt.true_div, operands[0]) is not None:
        residuals, sd = (each.astype("float64") for each in operands[0].owner.inputs)
        if is_scalar(sd):
            return pt.sum(pt.sqr(residuals)) * pt.sqr(1 / sd.squeeze())
    return pt.sum(terms)


@node_rewriter([AdvancedSubtensor])
def _only_observed_categories(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A Categorical reads one chance from each row, so the others need not be computed."""
    if node.op.idx_list != (0, 1):
        return None
    chances, rows, columns = node.inputs
    if not _are_narrow([chances]) or not chances.type.shape[0] or not isinstance(rows, Constant):
        return None
    count, categories = chances.type.shape
    is_each_row = np.array_equal(rows.data, np.arange(count)[:, None])
    if not is_each_row or columns.type.shape != (count, 1):
        return None
    return [pt.broadcast_to(_in_columns(chances, columns % categories), (count, 1))]


def _in_columns(matrix: Variable, columns: Variable) -> Variable:
    """Each row's entry in its own column, from as few entries of the operands as that needs."""
    width = matrix.type.shape[1]
    if width == 1:
        return matrix
    op = matrix.owner.op if matrix.owner else None
    operands = matrix.owner.inputs if matrix.owner else []
    if isinstance(op, Elemwise) and op.scalar_op.nout == 1 and _are_narrow(operands):
        return op(*(_in_columns(operand, columns) for operand in operands))
    if isinstance(op, Join) and op.axis == 1 and _are_narrow(operands):
        return _in_joined_columns(operands, columns)
    if isinstance(op, Subtensor) and _are_narrow(operands[:1]):
        match get_constant_idx(op.idx_list, operands, allow_partial=True):
            case [slice(start=None, stop=None, step=None), slice(step=None) as kept]:
                if not isinstance(kept.start, Variable):
                    first = range(operands[0].type.shape[1])[kept.start or 0 :][0]
                    return _in_columns(operands[0], columns + first)
    return _in_joined_columns([matrix[:, k : k + 1] for k in range(width)], columns)


def _are_narrow(tensors: Sequence[Variable]) -> bool:
    return all(each.ndim == 2 and each.type.shape[1] in _NARROW for each in tensors)


def _in_joined_columns(parts: Sequence[Variable], columns: Variable) -> Variable:
    first, *others = parts
    width = first.type.shape[1]
    in_first = _in_columns(first, pt.clip(columns, 0, width - 1))
    if not others:
        return in_first
    return pt.switch(columns < width, in_first, _in_joined_columns(others, columns - width))
