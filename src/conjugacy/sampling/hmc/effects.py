"""Find a model's effects: the unknowns whose spread depends on other unknowns.

An effect's prior is `mean + root @ u`, with a standard u, and the rest of the model sees
`offset + factor @ x` of its value x. In a centred hierarchy the root is random, and in a
non-centred one the factor is. `centring` treats both alike. A mistake here changes the sampler's
speed, and never its target.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import RandomWalkRV
from pymc.distributions.transforms import Ordered, ZeroSumTransform
from pymc.logprob.transforms import LogTransform
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from conjugacy.sampling.hmc.links import anchor_of
from conjugacy.sampling.rewrites import is_scalar
from conjugacy_models.graphs.ancestry import readers, sources

MOST_ROTATED = 512  # values, since a rotation is a dense matrix
_MOST_IN_A_GROUP = 6

# The last two parameters of each are its location and its scale, or its covariance.
_UNIVARIATE = ("normal", "t", "cauchy", "laplace", "logistic")
_VAGUE_START = (0.0, 100.0)
_MULTIVARIATE = ("multivariate_normal", "multivariate_studentt")
_REARRANGING = (DimShuffle, Reshape, Subtensor, AdvancedSubtensor, CumOp)


class Affine(NamedTuple):
    """`shift + matrix @ values`, for each group. An axis of length 1 is shared by the groups."""

    shift: Variable  # (member, group)
    matrix: Variable  # (member, member, group)


class Grouping(NamedTuple):
    """How a variable's unconstrained values form groups, whose members are correlated."""

    shape: tuple[int, ...]
    member_axis: int | None = None
    is_walk: bool = False
    """If so, the root of its prior scales its first value and then its steps."""

    @property
    def members(self) -> int:
        return 1 if self.member_axis is None else self.shape[self.member_axis]

    @property
    def groups(self) -> int:
        return math.prod(self.shape) // self.members


class Effect(NamedTuple):
    variable: Variable
    grouping: Grouping
    prior: Affine
    """From standard values to its own."""
    use: Affine
    """From its own values to what the rest of the model sees."""
    noise: Variable
    """The sd of the data that inform it, if that is a single unknown, and otherwise 1."""

    @property
    def tensors(self) -> list[Variable]:
        return [*self.prior, *self.use, self.noise]


def find_effects(model: pm.Model, shapes: Mapping[Variable, tuple[int, ...]]) -> list[Effect]:
    """Each depends on no later one. `shapes` has each free variable's, unconstrained."""
    reading = readers([*model.basic_RVs, *model.potentials])
    effects: list[Effect] = []
    relied_on: set[Variable] = set()
    for index, variable in enumerate(model.free_RVs):
        if variable in relied_on or not isinstance(variable, pt.TensorVariable):
            continue
        later = {each for each in model.free_RVs[index + 1 :] if math.prod(shapes[each]) > 1}
        use = _Use(model, variable, shapes[variable], later)
        with suppress(TypeError, ValueError):  # shapes that do not line up as is usual
            prior = _prior(model, variable, shapes[variable])
            use.follow(reading)
            if prior and _unknowns_in(model, prior.scale, use.scale, use.factor):
                noise = _noise(model, variable)
                if effect := _in_groups(variable, shapes[variable], prior, use, noise):
                    effects.append(effect)
                    relied_on |= _unknowns_in(model, *effect.tensors)
    return effects


def _unknowns_in(model: pm.Model, *tensors: Variable | None) -> set[Variable]:
    given = [tensor for tensor in tensors if tensor is not None]
    return sources(given, model.basic_RVs).intersection(model.free_RVs)


# The prior


class _Prior(NamedTuple):
    """On the unconstrained scale."""

    mean: Variable
    scale: Variable
    is_multivariate: bool = False
    """Whether the scale is the root of a covariance along the last axis."""
    is_walk: bool = False


def _name(variable: Variable) -> str | None:
    return getattr(variable.owner.op, "name", None)


def _parameters(variable: Variable) -> list[Variable]:
    return list(variable.owner.op.dist_params(variable.owner))


def _prior(model: pm.Model, variable: Variable, shape: tuple[int, ...]) -> _Prior | None:
    transform = model.rvs_to_transforms[variable]
    name = _name(variable)
    is_plain = transform is None and name in _UNIVARIATE
    if is_plain or (isinstance(transform, LogTransform) and name == "lognormal"):
        mean, scale = _parameters(variable)[-2:]
        return _Prior(mean, scale)
    is_rising = isinstance(transform, Ordered) and transform.ascending and not transform.positive
    if is_rising and name in _UNIVARIATE and len(shape) == 1:
        mean, scale = _parameters(variable)[-2:]
        return _ordered(mean, scale, shape)
    if isinstance(transform, ZeroSumTransform) and name == "ZeroSumNormal":
        return _Prior(pt.zeros(()), _parameters(variable)[0])
    if transform is None and name in _MULTIVARIATE:
        mean, covariance = _parameters(variable)[-2:]
        if not all(covariance.type.broadcastable[:-2]):
            return None
        root = pt.linalg.cholesky(covariance)
        return _Prior(mean, root.squeeze(range(root.ndim - 2)), is_multivariate=True)
    if transform is None and isinstance(variable.owner.op, RandomWalkRV):
        return _walk(variable, shape)
    return None


def _ordered(mean: Variable, scale: Variable, shape: tuple[int, ...]) -> _Prior:
    """Roughly, for its anchor and the logarithms of its gaps."""
    means, scales = (pt.broadcast_to(each, shape) for each in (mean, scale))
    gaps = pt.maximum(pt.diff(means), 0) + scales[1:]
    anchor = [anchor_of(shape[0])]
    return _Prior(
        pt.concatenate([means[anchor], pt.log(gaps)]),
        pt.concatenate([scales[anchor], math.sqrt(2) * scales[1:] / gaps]),
    )


def _walk(variable: Variable, shape: tuple[int, ...]) -> _Prior | None:
    first, step = variable.owner.inputs[:2]
    if _name(step) not in _UNIVARIATE or not 1 < shape[-1] <= math.prod(shape) <= MOST_ROTATED:
        return None
    of_steps = _parameters(step)[-2:]
    of_first = _parameters(first)[-2:] if _name(first) in _UNIVARIATE else _VAGUE_START
    if not is_scalar(of_steps[1]):
        return None

    def joined(start: Variable, rest: Variable) -> Variable:
        """PyMC gives these their time on the first axis."""
        starts = pt.broadcast_to(start, (1, *shape[:-1]))
        later = pt.broadcast_to(rest, (shape[-1] - 1, *shape[:-1]))
        return pt.moveaxis(pt.concatenate([starts, later]), 0, -1)

    drifts, scales = map(joined, of_first, of_steps)
    return _Prior(drifts.cumsum(axis=-1), scales, is_walk=True)


def _noise(model: pm.Model, variable: Variable) -> Variable:
    children = [
        each for each in model.basic_RVs if variable in sources(each.owner.inputs, model.basic_RVs)
    ]
    if len(children) != 1 or children[0] not in model.observed_RVs:
        return pt.ones(())
    if _name(children[0]) not in _UNIVARIATE:
        return pt.ones(())
    scale = _parameters(children[0])[-1]
    unknowns = _unknowns_in(model, scale)
    is_shared = is_scalar(scale) and unknowns and variable not in unknowns
    return scale.squeeze() if is_shared else pt.ones(())


# What the rest of the model sees


class _Use:
    """`offset + scale * (values @ factor.T)`, found by following a variable's only reader."""

    def __init__(
        self, model: pm.Model, variable: Variable, shape: tuple[int, ...], later: set[Variable]
    ) -> None:
        self._model = model
        self._variable = variable
        self._later = later
        self._shape = shape
        self._axes: list[int | None] | None = None
        """Which of the variable's axes each of the present ones is. Once its values have lost
        their places this is None, and only scalars can be followed."""
        if model.rvs_to_transforms[variable] is None:
            self._axes = list(range(len(shape)))
        self._is_summed = False
        """Whether what is seen is the running total of the values."""
        self.offset: Variable = pt.zeros(())
        self.scale: Variable = pt.ones(())
        self.factor: Variable | None = None
        self.factor_axis: int | None = None

    def follow(self, reading: Mapping[Variable, set[Apply]]) -> None:
        seen = self._variable
        if isinstance(self._model.rvs_to_transforms[seen], LogTransform):
            return  # products are sums on its unconstrained scale
        while len(reading[seen]) == 1:
            (node,) = reading[seen]
            others = [operand for operand in node.inputs if operand is not seen]
            is_linear = len(others) == len(node.inputs) - 1
            if not is_linear or self._variable in _unknowns_in(self._model, *others):
                return
            if not self._take_in(node, seen, others):
                return
            seen = node.outputs[0]

    def _take_in(self, node: Apply, seen: Variable, others: list[Variable]) -> bool:
        """Whether to go on past this operation."""
        op = node.op
        if isinstance(op, TypeCastingOp):
            return True
        if isinstance(op, DimShuffle) and self._axes is not None:
            self._axes = [None if axis == "x" else self._axes[axis] for axis in op.new_order]
            return True
        if isinstance(op, CumOp) and op.mode == "add" and self._axes == [0]:
            self._is_summed = True
            self._axes = None
            return True
        if isinstance(op, _REARRANGING):
            self._is_summed = False
            self._axes = None
            return node.inputs[0] is seen
        if op == pt.mul:
            return self._multiply(math.prod(others))
        if op == pt.true_div and node.inputs[0] is seen:
            return self._multiply(1 / others[0])
        if isinstance(getattr(op, "core_op", op), Dot):
            return self._dot(others[0], is_on_left=node.inputs[1] is seen)
        if op == pt.add and not _unknowns_in(self._model, *others) & self._later:
            self._add(sum(others))
        return False

    def _aligned(self, operand: Variable) -> Variable | None:
        """With the variable's own axes, if it has at most one number for each of its values."""
        if is_scalar(operand):
            return operand.squeeze()
        if self._axes is None:
            return None
        for axis, length in zip(self._axes, operand.type.shape, strict=True):
            if length != 1 and (axis is None or self._shape[axis] == 1):
                return None
        own_axes = range(len(self._shape))
        return operand.dimshuffle(
            [self._axes.index(a) if a in self._axes else "x" for a in own_axes]
        )

    def _multiply(self, operand: Variable) -> bool:
        aligned = self._aligned(operand)
        if aligned is None:
            self._axes = None
            self._is_summed = False
        else:
            self.scale = self.scale * aligned
        return True

    def _add(self, operand: Variable) -> None:
        aligned = self._aligned(operand)
        if aligned is not None and self._axes is not None:
            self.offset = aligned
        elif aligned is not None and self._is_summed:  # a level is as a step before the first
            self.offset = aligned * np.eye(1, self._shape[0])[0]

    def _dot(self, matrix: Variable, is_on_left: bool) -> bool:
        axis = None if self._axes is None else self._axes[-2 if is_on_left else -1]
        is_first = self.factor is None and is_scalar(self.scale)
        if axis is not None and is_first and _unknowns_in(self._model, matrix):
            members = self._shape[axis]
            if _may_have_shape(matrix, (members, members)):
                self.factor = matrix if is_on_left else matrix.T
                self.factor_axis = axis
                return True
        self._axes = None
        self._is_summed = False
        return True


def _may_have_shape(tensor: Variable, shape: tuple[int, ...]) -> bool:
    return tensor.ndim == len(shape) and all(
        length in (None, wanted) for length, wanted in zip(tensor.type.shape, shape, strict=True)
    )


# One layout for every kind


def _in_groups(
    variable: Variable, shape: tuple[int, ...], prior: _Prior, use: _Use, noise: Variable
) -> Effect | None:
    if use.factor is not None and (prior.is_walk or prior.is_multivariate):
        return None
    if prior.is_walk and not is_scalar(use.scale):
        return None
    axis = -1 if prior.is_multivariate else use.factor_axis
    grouping = Grouping(shape, axis, prior.is_walk)
    members = grouping.members
    if members > _MOST_IN_A_GROUP:
        return None

    def vector(tensor: Variable) -> Variable:
        if is_scalar(tensor):
            return pt.broadcast_to(tensor.squeeze(), (members, 1))
        whole = pt.broadcast_to(tensor, shape)
        if axis is not None:
            whole = pt.moveaxis(whole, axis, 0)
        return whole.reshape((members, grouping.groups))

    identity = np.eye(members)
    if prior.is_multivariate:
        root = prior.scale[..., None]
    else:
        root = vector(prior.scale)[:, None] * identity[..., None]
    factor = identity if use.factor is None else pt.specify_shape(use.factor, identity.shape)
    return Effect(
        variable,
        grouping,
        prior=Affine(vector(prior.mean), root),
        use=Affine(vector(use.offset), vector(use.scale)[:, None] * factor[..., None]),
        noise=noise,
    )
