"""Draws of the variables that have PyMC's `ordered` transform, from the density that MCMC scores.

The transform cuts the joint density down to the part that is in order, and does not rescale it for
each value of the parents. So parents that make the order likely gain weight, and a draw that is out
of order must be rejected whole, with its parents.

Independent elements of one distribution are in order with the same chance whatever the parents.
Sorting them is then exact, and loses no draw.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import ChainedTransform, LogOddsTransform, LogTransform, Transform
from pytensor.graph.basic import Variable
from pytensor.tensor.random.op import RandomVariable

from conjugacy.pymc_models import graphs
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.refusals import FROM_ELSEWHERE, from_posterior
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.internals import is_users_own
from conjugacy_models.graphs.interpreter import broadcasts, repeated, run
from conjugacy_models.graphs.lock import using_pytensor
from conjugacy_models.options import listed

FIRST_DRAWS = 32
"""So many are drawn at the start, to find what cannot be drawn."""

_VALUES_AT_ONCE = 2**20
_MOST_VALUES_A_DRAW = 2**18  # that are drawn for each draw that is kept
_MOST_ATTEMPTS_A_DRAW = 2**16
_SLOW_ATTEMPTS_A_DRAW = 2**8  # if each is a call of its own
_FEWEST_ATTEMPTS_A_DRAW = 2**6  # however many values each has
_SPARE = 4  # the first draws are held to the limit, so that later ones do not pass it by chance

type Rows = dict[str, Array]
"""By variable, with the replications first."""


class Parts(NamedTuple):
    """A free variable's transform, taken apart."""

    before: Transform | None
    """What is applied before the order, such as a positive variable's log."""
    order: Ordered | None


def parts(user: UserModel, name: str) -> Parts:
    transform = user.pymc.rvs_to_transforms[user.pymc[name]]
    *first, last = _steps(transform) or [None]
    if type(last) is not Ordered:
        return Parts(transform, None)
    if len(first) > 1:
        return Parts(ChainedTransform(first), last)
    return Parts(first[0] if first else None, last)


def _steps(transform: Transform | None) -> list[Transform]:
    if isinstance(transform, ChainedTransform):
        return [step for each in transform.transform_list for step in _steps(each)]
    return [] if transform is None else [transform]


class _Step(NamedTuple):
    name: str
    order: Ordered
    needs: list[str]
    """The variable and all its random ancestors, parents first."""
    can_be_sorted: bool


class Ordering:
    """The ordered variables among `drawn`, which come parents first, with `theta` set."""

    def __init__(self, user: UserModel, drawn: Sequence[str], theta: Mapping[str, Array]) -> None:
        self._user = user
        self._theta = theta
        self._groups: list[list[_Step]] = []
        """Those that share no random ancestor are rejected apart, which keeps more draws."""
        for name in drawn:
            if name in user.free and (order := parts(user, name).order):
                needs = self._needed_for(name, drawn)
                self._join(_Step(name, order, needs, self._is_exchangeable(name)))

    def draw(self, count: int, rng: np.random.Generator, is_first: bool = False) -> Rows:
        """Of those variables and their random ancestors. The rest follow from these."""
        drawn: Rows = {}
        for group in self._groups:
            drawn |= self._by_rejection(group, count, rng, 1 if is_first else _SPARE)
        return drawn

    def _needed_for(self, name: str, drawn: Sequence[str]) -> list[str]:
        model = self._user.pymc
        found = ancestry.sources([model[name]], [model[each] for each in self._theta])
        nodes = {variable.owner for variable in found}  # one node may draw data and their gaps
        return [each for each in drawn if model[each].owner in nodes]

    def _join(self, step: _Step) -> None:
        related = [group for group in self._groups if _names_in(group) & set(step.needs)]
        others = [group for group in self._groups if group not in related]
        self._groups = [*others, [*(each for group in related for each in group), step]]

    def _is_exchangeable(self, name: str) -> bool:
        """Whether it has independent elements of one distribution along its last axis."""
        variable = self._user.pymc[name]
        node = variable.owner
        if not isinstance(node.op, RandomVariable) or is_users_own(node.op):
            return False
        if node.op.ndim_supp or any(node.op.ndims_params):
            return False
        before = parts(self._user, name).before
        is_plain = before is None or isinstance(before, LogTransform | LogOddsTransform)
        if not (is_plain or graphs.is_default_transform(variable, before)):
            return False
        return all(map(self._is_shared, node.op.dist_params(node)))

    def _is_shared(self, parameter: Variable) -> bool:
        if all(parameter.type.broadcastable[-1:]):
            return True
        given = self._by_variable(repeated(self._theta, 1))
        if graphs.is_random([parameter], blockers=given):
            return False
        values = run({"parameter": parameter}, given, 1)["parameter"]
        return bool((values == values[..., :1]).all())

    def _by_rejection(
        self, group: Sequence[_Step], count: int, rng: np.random.Generator, spare: int
    ) -> Rows:
        size = sum(self._user.variable(name).size for name in _names_in(group))
        most_attempts = spare * max(count, FIRST_DRAWS) * self._attempts_a_draw(group, size)
        pieces: list[Rows] = []
        kept = attempts = 0
        while kept < count:
            if attempts >= most_attempts:
                raise ValueError(_too_rare(group, kept, attempts))
            expected = math.ceil((count - kept) * (attempts + 1) / (kept + 1))
            trying = min(expected, most_attempts - attempts, max(_VALUES_AT_ONCE // size, 1))
            attempts += trying
            if piece := self._attempt(group, trying, rng):
                pieces.append(piece)
                kept += len(piece[group[0].name])
        return {name: np.concatenate([each[name] for each in pieces])[:count] for name in pieces[0]}

    def _attempts_a_draw(self, group: Sequence[_Step], size: int) -> int:
        variables = [self._user.pymc[name] for name in _names_in(group)]
        random = [op for op in graphs.operations(variables) if isinstance(op, RandomVariable)]
        most = _MOST_ATTEMPTS_A_DRAW if all(map(broadcasts, random)) else _SLOW_ATTEMPTS_A_DRAW
        return int(np.clip(_MOST_VALUES_A_DRAW // size, _FEWEST_ATTEMPTS_A_DRAW, most))

    def _attempt(self, group: Sequence[_Step], count: int, rng: np.random.Generator) -> Rows | None:
        """Those of `count` joint draws that are in order. No child sees a parent that is not."""
        model = self._user.pymc
        drawn: Rows = {}
        for step in group:
            set_values = repeated(self._theta, count)
            new = {name: model[name] for name in step.needs if name not in drawn}
            drawn |= run(new, self._by_variable(set_values | drawn), count, rng)
            keys = self._keys(step.name, set_values | drawn, rng)
            if step.can_be_sorted:
                places = np.argsort(keys if step.order.ascending else -keys, axis=-1)
                drawn[step.name] = np.take_along_axis(drawn[step.name], places, axis=-1)
                keys = np.take_along_axis(keys, places, axis=-1)
            is_kept = _is_in_order(keys, step.order)
            count = int(is_kept.sum())
            if not count:
                return None
            drawn = {name: rows[is_kept] for name, rows in drawn.items()}
        return drawn

    def _keys(self, name: str, known: Rows, rng: np.random.Generator) -> Array:
        """The values on the scale where the order applies."""
        scaled = _before_order(self._user, name)
        return run({name: scaled}, self._by_variable(known), len(known[name]), rng)[name]

    def _by_variable(self, rows: Rows) -> dict[Variable, Array]:
        return {self._user.pymc[name]: values for name, values in rows.items()}


@lru_cache(maxsize=256)
def _before_order(user: UserModel, name: str) -> Variable:
    variable = user.pymc[name]
    before = parts(user, name).before
    with using_pytensor():
        return variable if before is None else before.forward(variable, *variable.owner.inputs)


def _names_in(group: Sequence[_Step]) -> set[str]:
    return {name for step in group for name in step.needs}


def _is_in_order(keys: Array, order: Ordered) -> Array:
    """A tie is only rounding. A NaN is kept too, so that it is reported."""
    if not order.ascending:
        keys = keys[..., ::-1]
    is_wrong = (keys[..., 1:] < keys[..., :-1]).any(axis=-1)
    if order.positive:
        is_wrong |= keys[..., 0] < 0
    return ~is_wrong.reshape(len(keys), -1).any(axis=1)


def _too_rare(group: Sequence[_Step], kept: int, attempts: int) -> str:
    names = listed([repr(step.name) for step in group])
    return (
        f"{names} cannot be simulated: the transform 'ordered' allows only {kept:,} of "
        f"{attempts:,} draws from the prior. Give all the elements the same prior, or priors that "
        "overlap less, or use a cumulative sum of positive steps. Or set the true value in theta, "
        f"{from_posterior()}, or {FROM_ELSEWHERE}"
    )
