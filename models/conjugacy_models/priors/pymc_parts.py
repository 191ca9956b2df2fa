"""What a PyMC distribution is made of: each component's name, range, place and width."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import InterpolatedRV
from pymc.distributions.distribution import support_point
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform, Transform
from pymc.logprob.utils import ParameterValueError
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.variable import TensorVariable

from conjugacy_models.checks import Array
from conjugacy_models.distributions.support import POSITIVE, REAL_LINE, UNIT_INTERVAL, Support
from conjugacy_models.graphs.internals import default_transform, distribution_name
from conjugacy_models.graphs.interpreter import constant_values

_SHORT_TABLE = 1000
_SHARP_BEND = 0.01  # as a share of the density nearby
_BY_RATE = {"Gamma", "Exponential"}
"""PyMC's users give these a rate, and its graphs hold the scale as the last parameter."""


class Part(NamedTuple):
    """One component of a mixture, or the whole of any other distribution."""

    weight: float
    name: str
    support: Support
    centre: float
    scale: float
    """The sd of a Normal as high as this component is at its centre."""
    breaks: Array
    """Where the density may jump or bend sharply."""
    is_normal: bool
    fully_named: bool
    """Whether the name says all there is to say. It cannot for a table or for the user's code."""


def read_parts(distribution: TensorVariable) -> list[Part]:
    """The components of a scalar distribution that have weight, however they are nested."""
    (parts,) = _read_each(distribution)
    total = sum(part.weight for part in parts)
    if not np.isclose(total, 1) or min(part.weight for part in parts) < 0:
        raise ValueError(f"a mixture's weights must be at least 0 and sum to 1, got {total:g}")
    return [part._replace(weight=part.weight / total) for part in parts if part.weight]


def describe(parts: list[Part]) -> str:
    if len(parts) == 1:
        return parts[0].name
    return " + ".join(f"{_number(part.weight)} {part.name}" for part in parts)


def transform_range(transform: Transform | None, distribution: TensorVariable) -> list[Support]:
    """The range onto which the transform maps, for each element of the distribution."""
    if isinstance(transform, LogTransform):
        return [POSITIVE]
    if isinstance(transform, LogOddsTransform):
        return [UNIT_INTERVAL]
    if not isinstance(transform, IntervalTransform):
        return [REAL_LINE]
    lower, upper = transform.args_fn(*distribution.owner.inputs)
    ends = constant_values(
        pt.as_tensor(-np.inf if lower is None else lower),
        pt.as_tensor(np.inf if upper is None else upper),
    )
    return [Support(float(low), float(high)) for low, high in np.broadcast(*ends)]


def _element[T](items: list[T], index: int) -> T:
    """Indexing under which a list of one is broadcast."""
    return items[index % len(items)]


def _read_each(distribution: TensorVariable) -> list[list[Part]]:
    """The parts of each element of a distribution that may be a vector."""
    op = distribution.owner.op
    if isinstance(op, MixtureRV):
        return _read_mixture(distribution)
    if isinstance(op, TruncatedRV):
        return [[part] for part in _read_truncated(distribution)]
    return [[part] for part in _read_plain(distribution)]


def _read_mixture(mixture: TensorVariable) -> list[list[Part]]:
    _, weights, *components = mixture.owner.inputs
    (table,) = constant_values(weights)
    size = table.shape[-1]
    weight_rows = table.reshape(-1, size).tolist()
    read = [_read_each(component) for component in components]
    if len(read) == 1:  # one vector, whose last axis runs over the components
        read = [read[0][k % len(read[0]) :: size] for k in range(size)]
    return [
        [
            part._replace(weight=weight * part.weight)
            for weight, component in zip(_element(weight_rows, index), read, strict=True)
            for part in _element(component, index)
        ]
        for index in range(len(read[0]))
    ]


def _read_truncated(truncated: TensorVariable) -> list[Part]:
    op = truncated.owner.op
    *inputs, _, _ = truncated.owner.inputs
    whole = _read_plain(op.base_rv_op.make_node(*inputs).default_output())
    ranges = transform_range(default_transform(truncated), truncated)
    parts = []
    for index, part in enumerate(whole):
        kept = _element(ranges, index)
        limits = [f"{end}={_number(at)}" for end, at in vars(kept).items() if np.isfinite(at)]
        parts.append(
            part._replace(
                name=f"Truncated({', '.join([part.name, *limits])})",
                support=part.support.within(kept),
                is_normal=False,
            )
        )
    return parts


def _read_plain(distribution: TensorVariable) -> list[Part]:
    op = distribution.owner.op
    family = distribution_name(op)
    supports = transform_range(default_transform(distribution), distribution)
    (centres,) = constant_values(support_point(distribution))
    is_custom = not hasattr(pm, family)
    is_table = isinstance(op, InterpolatedRV)

    scales = np.ones(())
    breaks = np.empty(0)
    if is_custom:
        breaks = _numbers_in(pm.logp(distribution, distribution.type(), warn_rvs=False))
        names = [family.removesuffix("_theta")]
    elif is_table:
        points, heights, _ = constant_values(*op.dist_params(distribution.owner))
        breaks = _corners(points, heights)
        ends = f"from {_number(points[0])} to {_number(points[-1])}"
        names = [f"{family}({points.size} points {ends})"]
    else:
        scales = _scales(distribution, centres)
        names = _names(family, constant_values(*op.dist_params(distribution.owner)), centres.shape)
    return [
        Part(
            weight=1.0,
            name=_element(names, index),
            support=_element(supports, index),
            centre=float(centre),
            scale=float(scale),
            breaks=breaks,
            is_normal=type(op) is NormalRV,
            fully_named=not (is_custom or is_table),
        )
        for index, (centre, scale) in enumerate(np.broadcast(centres, scales))
    ]


def _scales(distribution: TensorVariable, centres: Array) -> Array:
    try:
        (log_heights,) = constant_values(pm.logp(distribution, centres, warn_rvs=False))
    except ParameterValueError as error:
        raise ValueError(f"the prior's parameters must satisfy {error}") from None
    with np.errstate(over="ignore"):
        return np.exp(-log_heights) / np.sqrt(2 * np.pi)


def _corners(points: Array, heights: Array) -> Array:
    """All the points of a short table; of a long one, its peaks and its sharpest bends."""
    if points.size <= _SHORT_TABLE:
        return points
    before, here, after = heights[:-2], heights[1:-1], heights[2:]
    slopes = np.diff(heights) / np.diff(points)
    bend = np.abs(np.diff(slopes)) * (points[2:] - points[:-2])
    level = np.maximum(before + here + after, np.finfo(float).tiny)
    is_peak = (here > before) & (here >= after)
    is_sharp = bend > _SHARP_BEND * level
    return np.r_[points[0], points[1:-1][is_peak | is_sharp], points[-1]]


def _numbers_in(graph: TensorVariable) -> Array:
    """A density that the user wrote has its peaks and steps at numbers that the user wrote."""
    numbers = [
        np.ravel(leaf.data)
        for leaf in graph_inputs([graph])
        if isinstance(leaf, Constant) and isinstance(leaf, TensorVariable)
    ]
    return np.unique(np.concatenate([np.empty(0), *numbers]))


def _names(family: str, parameters: list[Array], shape: tuple[int, ...]) -> list[str]:
    if family in _BY_RATE:
        with np.errstate(divide="ignore"):
            parameters = [*parameters[:-1], 1 / parameters[-1]]
    if family == "HalfNormal":  # its graph holds a location of 0 that users never give
        parameters = parameters[-1:]
    columns = [np.broadcast_to(parameter, shape).ravel() for parameter in parameters]
    return [
        f"{family}({', '.join(_number(column[index]) for column in columns)})"
        for index in range(int(np.prod(shape)))
    ]


def _number(value: float) -> str:
    """A typed number in full, and a computed one such as 1/3 to six digits."""
    in_full = f"{value:.12g}"
    return in_full if float(in_full) == float(f"{value:.15g}") else f"{value:.6g}"
