"""Whether each variable's forward draws follow its own density, given its parents.

Take two nearby distributions, with the densities p₀ and p₁, and let a fair coin L choose which to
draw from. If draws and densities agree, then L = 1 with the chance r = p₁/(p₀ + p₁) at the draw,
so L − r and (L − r)(r − ½) have mean zero. Both are bounded, and Bernstein's inequality gives a
test whose level holds for any distribution.

One pair moves a parent, which tests all that a likelihood says about that parent. A free variable
is also shifted and stretched on the unconstrained scale, which tests the shape of its prior.

An ordered variable is tested before its order is imposed, which `ordering.py` then does exactly.
Data and gaps that PyMC draws as one are tested as one.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.random.op import RandomVariable
from scipy.special import expit

from conjugacy.pymc_models import gaps, graphs, ordering, probes
from conjugacy.pymc_models.evaluation import log_densities
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.refusals import FROM_ELSEWHERE
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.interpreter import VariableError, broadcasts, repeated, run
from conjugacy_models.graphs.lock import using_pytensor

_FALSE_ALARMS = 1e-5  # for a whole model
_MOST_DRAWS = 24_000  # for one variable
_MOST_SINGLE_DRAWS = 6000  # if each is drawn, or scored, by a call of its own
_VALUES = 10**6  # a long variable has fewer draws
_FEWEST_DRAWS = 1000
_FEWEST_A_PAIR = 100
_STEPS = 2.0 ** np.arange(-24, 0.5, 0.5)  # how far apart a pair may be, as a share of the most
_APART = 1.5  # the log ratio of densities at which a pair tells most
_MOST_SHIFT = 16.0  # in gaps between two draws
_IMPOSSIBLE_SHARE = 0.03
_ROUNDING_DRAWS = 400
_NUDGE = 1e-12
_ORDINARY = (1e-100, 1e100)  # beyond these, squares overflow and draws are clipped

type Values = Mapping[str, Array]
"""One value for each random variable."""


@np.errstate(all="ignore")  # a draw may have no density
def require_draws_follow_densities(
    user: UserModel, names: Sequence[str], simulated: Sequence[Values], rng: np.random.Generator
) -> None:
    """The parents' values are taken from `simulated`, and from near PyMC's initial point."""
    near, *_, far = _around_origin(user, rng)
    for name in names:
        if name in user.drawn_rightly:
            continue
        pairs: list[_Pair] = []
        for values in (*simulated, near):
            with suppress(VariableError):  # these values may be too extreme to draw with
                pairs += _pairs(_Given.of(user, name, values), far, rng)
        if pairs and _disagrees(pairs, rng):
            raise ValueError(_refusal(user, name))
        user.drawn_rightly.add(name)


def _refusal(user: UserModel, name: str) -> str:
    ways = f"or {FROM_ELSEWHERE}"
    if name in user.free:
        ways = f"set its true value in theta, {ways}"
    return (
        f"{name!r} cannot be simulated as it is scored: its random draws do not follow its own log "
        "density, as happens with weights, or where the code for one of them has a fault. Use a "
        f"distribution whose draws and density agree, {ways}"
    )


def _around_origin(user: UserModel, rng: np.random.Generator) -> list[Values]:
    """An observed variable keeps its own values if it cannot be drawn there."""
    model = user.pymc
    free = probes.free_values(user, probes.nearby(user))
    count = len(free[user.free[0]])
    data = repeated(user.observed, count)
    with suppress(VariableError):
        given = {model[name]: rows for name, rows in free.items()}
        data = run({name: model[name] for name in user.observed}, given, count, rng)
    return [{name: rows[row] for name, rows in (free | data).items()} for row in range(count)]


class _Distribution(Protocol):
    def draw(self, count: int, rng: np.random.Generator) -> Array: ...

    def score(self, draws: Array) -> Array:
        """The log density of each draw."""


@dataclass(frozen=True)
class _Given:
    """A variable's distribution, given one row of its parents, or a row for each draw."""

    user: UserModel
    name: str
    parents: Mapping[str, Array]
    parts: tuple[str, ...]
    """The variable alone, or data and their gaps, whose draws are laid end to end."""

    @classmethod
    def of(cls, user: UserModel, name: str, values: Values) -> "_Given":
        model = user.pymc
        used = ancestry.sources(model[name].owner.inputs, model.basic_RVs)
        parents = {each.name: values[each.name][None] for each in model.basic_RVs if each in used}
        return cls(user, name, parents, gaps.drawn_together(model, name))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        outputs = {name: self.user.pymc[name] for name in self.parts}
        drawn = run(outputs, self._given(count), count, rng)
        return drawn[self.name] if len(drawn) == 1 else np.hstack([*drawn.values()])

    def score(self, draws: Array) -> Array:
        return self.terms(draws).sum(axis=1)

    def terms(self, draws: Array) -> Array:
        ends = np.cumsum([self.user.variable(name).size for name in self.parts[:-1]], dtype=int)
        pieces = np.split(draws, ends, axis=1) if ends.size else [draws]
        known = self._parents_for(len(draws)) | dict(zip(self.parts, pieces, strict=True))
        densities = log_densities(self.user, self.parts, known)
        return np.hstack([_flat(each) for each in densities.values()])

    def compute(
        self,
        output: Variable,
        given: Mapping[Variable, Array],
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        return run({self.name: output}, self._given(count) | dict(given), count, rng)[self.name]

    def toward(self, parent: str, target: Array, steps: Array) -> "_Given":
        """Supports are convex, so a value between two possible ones is possible."""
        start = self.parents[parent]
        between = start + _along(steps, start) * (target - start.astype(float))
        if start.dtype.kind != "f":
            between = np.round(between)
        return replace(self, parents={**self.parents, parent: between.astype(start.dtype)})

    def _given(self, count: int) -> dict[Variable, Array]:
        return {self.user.pymc[name]: rows for name, rows in self._parents_for(count).items()}

    def _parents_for(self, count: int) -> dict[str, Array]:
        return {
            name: np.broadcast_to(rows, (count, *rows.shape[1:]))
            for name, rows in self.parents.items()
        }


class _Transform(NamedTuple):
    value: Variable
    forward: Variable
    """Of the variable itself. The others are of `value`."""
    backward: Variable
    log_jacobian: Variable


@lru_cache(maxsize=256)
def _transform(user: UserModel, name: str) -> _Transform:
    variable = user.pymc[name]
    transform = ordering.parts(user, name).before
    assert transform is not None
    value = user.pymc.rvs_to_values[variable]
    parameters = variable.owner.inputs
    with using_pytensor():
        return _Transform(
            value,
            forward=transform.forward(variable, *parameters),
            backward=transform.backward(value, *parameters),
            log_jacobian=transform.log_jac_det(value, *parameters),
        )


@dataclass(frozen=True)
class _Unconstrained:
    """A free variable's distribution on the scale where MCMC moves."""

    given: _Given

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._forward(self.given.draw(count, rng))

    def score(self, draws: Array) -> Array:
        """It is NaN where the transform does not return: past a period, or where it rounds."""
        transform = _transform(self.given.user, self.given.name)
        values = self._compute(transform.backward, transform.value, draws)
        log_jacobian = self._compute(transform.log_jacobian, transform.value, draws)
        returns = _flat(np.isclose(self._forward(values), draws, rtol=1e-6, atol=1e-6)).all(axis=1)
        return np.where(returns, self.given.score(values) + _flat(log_jacobian).sum(axis=1), np.nan)

    def _forward(self, values: Array) -> Array:
        user, name = self.given.user, self.given.name
        return self._compute(_transform(user, name).forward, user.pymc[name], values)

    def _compute(self, output: Variable, argument: Variable, rows: Array) -> Array:
        unused = np.random.default_rng(0)  # for components that only lend their bounds
        return self.given.compute(output, {argument: rows}, len(rows), unused)


@dataclass(frozen=True)
class _Shifted:
    base: _Distribution
    shift: Array

    @classmethod
    def by(cls, base: _Distribution, most: Array, steps: Array) -> "_Shifted":
        shift = _along(steps, most) * most
        if most.dtype.kind != "f":
            shift = np.round(shift)
        return cls(base, shift.astype(most.dtype))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.base.draw(count, rng) + self.shift

    def score(self, draws: Array) -> Array:
        return self.base.score(draws - self.shift)


@dataclass(frozen=True)
class _Stretched:
    base: _Distribution
    centre: Array
    steps: Array

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._scaled(self.base.draw(count, rng), power=1)

    def score(self, draws: Array) -> Array:
        log_jacobian = -self.centre.size * self._log_factor
        return self.base.score(self._scaled(draws, power=-1)) + log_jacobian

    @property
    def _log_factor(self) -> Array:
        return 2 * self.steps

    def _scaled(self, draws: Array, power: int) -> Array:
        factor = np.exp(power * _along(self._log_factor, draws))
        return (self.centre + factor * (draws - self.centre)).astype(draws.dtype)


class _Pair(NamedTuple):
    given: _Given
    first: _Distribution
    second: _Distribution


def _pairs(given: _Given, far: Values, rng: np.random.Generator) -> Iterator[_Pair]:
    def pair(first: _Distribution, draws: Array, at: Callable[[Array], _Distribution]) -> _Pair:
        # Each draw tries one step, so counting the short ones averages over the draws.
        is_short = np.abs(at(_STEPS).score(draws) - first.score(draws)) < _APART
        longest = max(int(is_short.sum()) - 1, 0)
        return _Pair(given, first, at(_STEPS[longest, None]))

    user, name = given.user, given.name
    draws = given.draw(len(_STEPS), rng)
    for parent in given.parents:
        yield pair(given, draws, partial(given.toward, parent, far[parent]))

    is_continuous = draws.dtype.kind == "f"
    if name in user.observed:
        # A likelihood may omit a term in the data alone, and a point mass cannot be shifted.
        has_point_mass = is_continuous and np.unique(draws).size < draws.size
        if given.parents or has_point_mass:
            return
    own: _Distribution = given
    if name in user.free and ordering.parts(user, name).before is not None:
        own = _Unconstrained(given)
        draws = own.draw(len(_STEPS), rng)
    # Discrete draws are often equal, so take the two that differ most.
    gaps = draws[1:] - draws[:-1]
    gap = gaps[0 if is_continuous else int(np.abs(_flat(gaps)).sum(axis=1).argmax()), None]
    yield pair(own, draws, partial(_Shifted.by, own, (_MOST_SHIFT * gap).astype(draws.dtype)))
    if is_continuous and name in user.free:
        yield pair(own, draws, partial(_Stretched, own, np.median(draws, axis=0)))


class _Tally(NamedTuple):
    """The sums of the two statistics, and their variances if all is right."""

    sums: Array
    variances: Array
    impossible_share: float
    """Of the draws, those with no density under the distribution that they came from."""


def _tally(pair: _Pair, count: int, rng: np.random.Generator) -> _Tally:
    firsts = int(np.clip(rng.binomial(count, 0.5), 1, count - 1))
    draws = np.concatenate([pair.first.draw(firsts, rng), pair.second.draw(count - firsts, rng)])
    coin = np.arange(count) >= firsts
    first, second = pair.first.score(draws), pair.second.score(draws)
    impossible = np.where(coin, second, first) == -np.inf

    # Any rule that looks at the draw alone may leave it out.
    chance = expit(second - first)
    is_kept = ~np.isnan(chance) & (np.maximum(first, second) < np.inf)
    chance = chance[is_kept]
    weights = np.array([np.ones_like(chance), 2 * chance - 1])
    return _Tally(
        sums=weights @ (coin[is_kept] - chance),
        variances=weights**2 @ (chance * (1 - chance)),
        impossible_share=impossible.mean(),
    )


def _disagrees(pairs: Sequence[_Pair], rng: np.random.Generator) -> bool:
    user, name = pairs[0].given.user, pairs[0].given.name
    count = max(_draws_for(user, name) // len(pairs), _FEWEST_A_PAIR)
    tallies = {}
    for index, pair in enumerate(pairs):
        with suppress(VariableError):
            tallies[index] = _tally(pair, count, rng)
    level = _FALSE_ALARMS / (len(user.pymc.basic_RVs) * (2 * len(pairs) + 2))
    if not _rejects(list(tallies.values()), level):
        return False
    sound = [tally for index, tally in tallies.items() if _is_resolved(pairs[index].given, rng)]
    return _rejects(sound, level)


def _draws_for(user: UserModel, name: str) -> int:
    variable = user.pymc[name]
    own = graphs.operations([variable], set(user.pymc.basic_RVs) - set(variable.owner.outputs))
    at_once = all(broadcasts(op) for op in own if isinstance(op, RandomVariable))
    is_univariate = not getattr(variable.owner.op, "ndim_supp", 0)
    most = _MOST_DRAWS if at_once and is_univariate else _MOST_SINGLE_DRAWS
    size = sum(user.variable(part).size for part in gaps.drawn_together(user.pymc, name))
    return int(np.clip(_VALUES // max(size, 1), _FEWEST_DRAWS, most))


def _rejects(tallies: Sequence[_Tally], level: float) -> bool:
    """Each pair alone, and all together, since a wrong spread moves them all one way."""
    if not tallies:
        return False
    if max(tally.impossible_share for tally in tallies) > _IMPOSSIBLE_SHARE:
        return True
    sums = np.array([tally.sums for tally in tallies])
    variances = np.array([tally.variances for tally in tallies])
    sums = np.vstack([sums, sums.sum(axis=0)])
    variances = np.vstack([variances, variances.sum(axis=0)])
    surprise = sums**2 / (2 * variances + 2 * np.abs(sums) / 3 + 1e-300)
    return bool((surprise > math.log(2 / level)).any())


def _is_resolved(given: _Given, rng: np.random.Generator) -> bool:
    """Whether floats can hold this distribution. If not, rounding parts draws from the density."""
    draws = given.draw(_ROUNDING_DRAWS, rng)
    sizes = np.abs(draws[draws != 0], dtype=float)
    most = _ORDINARY[1] if draws.dtype.kind == "f" else 1 / _NUDGE
    terms = given.terms(draws)
    if not (np.all((sizes > _ORDINARY[0]) & (sizes < most)) and np.isfinite(terms).any()):
        return False

    def nudged(values: Array, times: int) -> Array:
        if values.dtype.kind != "f":
            return values
        nudge = max(_NUDGE, 4 * float(np.finfo(values.dtype).eps))
        return (values * (1 + times * nudge)).astype(values.dtype)

    def same(first: Array, second: Array) -> bool:
        return np.allclose(first, second, rtol=0, atol=0.01)

    parents = {name: nudged(rows, 1) for name, rows in given.parents.items()}
    # A point mass makes the density jump at a draw, which is no fault, so look just beside it.
    beside = [given.terms(nudged(draws, times)) for times in (-2, -1, 1, 2)]
    return (
        same(terms, replace(given, parents=parents).terms(draws))
        and same(*beside[:2])
        and same(*beside[2:])
    )


def _flat(rows: Array) -> Array:
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))


def _along(steps: Array, rows: Array) -> Array:
    """One step for each of the rows."""
    return steps.reshape(-1, *[1] * (rows.ndim - 1))
