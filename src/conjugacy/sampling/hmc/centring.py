"""Sample each effect on a scale between its centred and its non-centred form.

Let the data act on what they see of an effect, e = m + L u, roughly as a Normal with the precision
C, so that their force on e is h − C e. Given the other unknowns, the standard values u then have
the precision P = I + Lᵀ C L and the mean P⁻¹ b, with b = Lᵀ (h − C m). With U Uᵀ = P⁻¹, the sampler
moves w in u = U (Uᵀ b + w), which is near a standard Normal whatever m and L are (Kleppe 2019;
Tan 2021). C = 0 gives the non-centred form, and a large C the centred one. Any C and h leave the
posterior exact, so the warm-up measures them for each fit.

Vectors have shape (member, group), and matrices (member, member, group).
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from pytensor.graph.basic import Variable

from conjugacy.sampling.hmc.effects import MOST_ROTATED, Effect, Grouping, find_effects
from conjugacy.sampling.hmc.links import Links, find_links, written
from conjugacy.sampling.jax_density import (
    UNTRANSLATABLE,
    JaxDensity,
    Source,
    Terms,
    Translation,
    jax_density,
    never_infinite,
    source_of,
)
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import QUICK_TO_COMPILE, QUICKEST_TO_COMPILE

_NUDGE = 1e-4
_ENTANGLED = 0.3  # the least eigenvalue of the data's precision, once its diagonal is 1


class Information(NamedTuple):
    """What one fit's data say of an effect, for a noise sd of 1."""

    precision: ArrayLike  # C
    pull: ArrayLike  # h


class EffectTerms(NamedTuple):
    of_shape: Terms
    of_prior: Terms
    information: Information


class CentredTerms(NamedTuple):
    own: Terms
    effects: list[EffectTerms]


class Sighting(NamedTuple):
    """An effect at one position, from which to measure the `Information`."""

    seen: Array  # e
    reach: Array  # L
    force: Array
    """Of the data on the standard values, for a noise sd of 1."""


class _Conditional(NamedTuple):
    """An effect given the other unknowns."""

    mean: Array
    root: Array
    location: Array  # m
    reach: Array  # L
    noise: Array
    precision: Array  # P
    spread: Array  # U
    middle: Array  # Uᵀ b


def _times(matrix: Array, vector: Array) -> Array:
    return matrix[0] * vector if len(matrix) == 1 else jnp.einsum("ijg,jg->ig", matrix, vector)


def _product(left: Array, right: Array) -> Array:
    return left * right if len(left) == 1 else jnp.einsum("ijg,jkg->ikg", left, right)


def _transposed(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def _inverse_root(precision: Array) -> Array:
    """The upper triangular U with U Uᵀ = P⁻¹."""
    if len(precision) == 1:
        return jax.lax.rsqrt(precision)
    root = jax.lax.linalg.cholesky(jnp.moveaxis(precision, -1, 0), symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(len(precision)), root.shape)
    return jax.lax.linalg.triangular_solve(root, identity, left_side=True, lower=True).T


def _log_determinant(triangle: Array, groups: int) -> Array:
    diagonal = jnp.sum(triangle * np.eye(len(triangle))[..., None], axis=0)
    return jnp.sum(jnp.log(diagonal)) * (groups // triangle.shape[-1])


class Centred(NamedTuple):
    """One effect's part of the change of variables."""

    place: slice
    """Of its variable in a position."""
    grouping: Grouping
    shape_given_others: Translation
    log_prior: Translation
    basis: np.ndarray | None = None
    """Where groups share a scale: standard values in which the data keep them independent."""

    def read(self, position: Array) -> Array:
        grouping = self.grouping
        values = position[self.place].reshape(grouping.shape)
        if grouping.member_axis is not None:
            values = jnp.moveaxis(values, grouping.member_axis, 0)
        return values.reshape(grouping.members, grouping.groups)

    def written(self, position: Array, vector: Array) -> Array:
        shape, axis, _ = self.grouping
        if axis is not None:
            vector = vector.reshape(shape[axis], *np.delete(shape, axis))
            vector = jnp.moveaxis(vector, 0, axis)
        return written(position, self.place, vector)

    def _in_basis(self, vector: Array) -> Array:
        if self.basis is None:
            return vector
        inverse = np.linalg.inv(self.basis)
        return vector * inverse.sum(axis=1) if vector.size == 1 else vector @ inverse.T

    def _given(self, position: Array, terms: EffectTerms) -> _Conditional:
        parts = self.shape_given_others.evaluate(position, terms.of_shape)
        mean, root, offset, factor, noise = (jnp.asarray(part, float) for part in parts)
        location = self._in_basis(offset + _times(factor, mean))
        reach = _product(factor, root)
        weighted = _transposed(reach) / noise**2
        data_precision, pull = map(jnp.asarray, terms.information)
        identity = jnp.eye(len(reach))[..., None]
        precision = identity + _product(weighted, _product(data_precision, reach))
        spread = _inverse_root(precision)
        drawn_to = _times(weighted, pull - _times(data_precision, location))
        middle = _times(_transposed(spread), drawn_to)
        return _Conditional(mean, root, location, reach, noise, precision, spread, middle)

    def to_model(self, position: Array, terms: EffectTerms) -> tuple[Array, Array]:
        """The position with this effect's own values in place of w, and the log Jacobian."""
        given = self._given(position, terms)
        standard = _times(given.spread, given.middle + self.read(position))
        offsets = _times(given.root, standard)
        values = given.mean + (offsets if self.basis is None else offsets @ self.basis.T)
        groups = self.grouping.groups
        log_jacobian = _log_determinant(given.spread, groups) + _log_determinant(given.root, groups)
        return self.written(position, values), log_jacobian

    def _standard(self, own: Array, given: _Conditional) -> Array:
        """The root is lower triangular, so each member follows from those before it."""
        left = self._in_basis(self.read(own) - given.mean)
        members = []
        for member in range(len(left)):
            members.append(left[member] / given.root[member, member])
            left = left - given.root[:, member] * members[-1]
        return jnp.stack(members)

    def from_model(self, own: Array, terms: EffectTerms) -> Array:
        given = self._given(own, terms)
        pulled = _times(given.precision, self._standard(own, given))
        return _times(_transposed(given.spread), pulled) - given.middle

    def prior_force(self, own: Array, terms: EffectTerms) -> Array:
        return self.read(jax.grad(lambda at: self.log_prior.evaluate(at, terms.of_prior)[0])(own))

    def sighting(self, own: Array, force_on_w: Array, terms: EffectTerms) -> Sighting:
        given = self._given(own, terms)
        of_prior = self.prior_force(own, terms)
        if self.basis is not None:
            of_prior = of_prior @ self.basis
        of_prior = _times(_transposed(given.root), of_prior)
        total = _times(given.precision, _times(given.spread, force_on_w))
        seen = given.location + _times(given.reach, self._standard(own, given))
        reach = jnp.broadcast_to(given.reach, given.precision.shape)
        return Sighting(seen, reach, (total - of_prior) * given.noise**2)

    def prepare(self, row: Mapping[str, ArrayLike]) -> EffectTerms:
        members, groups = self.grouping.members, self.grouping.groups
        nothing = Information(jnp.zeros((members, members, groups)), jnp.zeros((members, groups)))
        return EffectTerms(
            self.shape_given_others.prepare(row), self.log_prior.prepare(row), nothing
        )


class Centring:
    """The change of variables for a whole model: effects, parents first, and then links."""

    def __init__(self, effects: Sequence[Centred], links: Links) -> None:
        self.effects = effects
        self.links = links
        # For the warm-up. They take points of shape (fit, dim, point).
        self.to_model = _for_batches(lambda position, terms: self._to_model(position, terms)[0])
        self.from_model = _for_batches(self._from_model)
        self.sightings = _for_batches(self._sightings)

    def _past_effects(self, position: Array, terms: CentredTerms) -> tuple[Array, Array]:
        total = jnp.zeros(())
        for effect, own_terms in zip(self.effects, terms.effects, strict=True):
            position, log_jacobian = effect.to_model(position, own_terms)
            total += log_jacobian
        return position, total

    def _to_model(self, position: Array, terms: CentredTerms) -> tuple[Array, Array]:
        position, of_effects = self._past_effects(position, terms)
        position, of_links = self.links.to_model(position)
        return position, of_effects + of_links

    def _from_model(self, own: Array, terms: CentredTerms) -> Array:
        own = self.links.from_model(own)
        position = own
        for effect, own_terms in zip(self.effects, terms.effects, strict=True):
            position = effect.written(position, effect.from_model(own, own_terms))
        return position

    def _sightings(self, state: tuple[Array, Array], terms: CentredTerms) -> list[Sighting]:
        """Of all the effects, since a function for each would be compiled for each."""
        position, force = state
        own, _ = self._past_effects(position, terms)
        return [
            effect.sighting(own, effect.read(force), own_terms)
            for effect, own_terms in zip(self.effects, terms.effects, strict=True)
        ]

    def applied_to(self, density: JaxDensity) -> JaxDensity:
        """The same posterior in the new coordinates."""

        def prepare(row: Mapping[str, ArrayLike]) -> CentredTerms:
            return CentredTerms(density.prepare(row), [each.prepare(row) for each in self.effects])

        def log_density(position: Array, terms: Terms) -> Array:
            own, log_jacobian = self._to_model(position, CentredTerms(*terms))
            return never_infinite(density.log_density(own, terms[0]) + log_jacobian)

        def constrain(position: Array, terms: Terms) -> Array:
            own, _ = self._to_model(position, CentredTerms(*terms))
            return density.constrain(own, terms[0])

        return density._replace(prepare=prepare, log_density=log_density, constrain=constrain)


def _for_batches[T](function: Callable[..., T]) -> Callable[..., T]:
    """For fits along the first axis of all arrays, and points along the last of the first's."""
    batched = jax.vmap(jax.vmap(function, (-1, None), -1))
    return jax.jit(batched, compiler_options=QUICK_TO_COMPILE)


@np.errstate(all="ignore")
def measured(ahead: Sighting, behind: Sighting) -> Information:
    """From pairs of points that differ in this effect alone.

    Their arrays have a fit on the first axis, and a point on the last.
    """
    seen, force = np.stack([_as_seen(ahead), _as_seen(behind)], axis=1)
    moves, responses = seen[0] - seen[1], force[0] - force[1]
    slopes = _solve(moves.mT @ moves, -moves.mT @ responses)
    values, vectors = np.linalg.eigh(_finite_or_zero((slopes + slopes.mT) / 2))
    values = np.maximum(values, 0)[..., None, :]
    precision = vectors * values @ vectors.mT
    pull = np.mean(force + seen @ precision, axis=(0, 3))[..., None, :]
    # Where no precision holds it, a pull would move the effect without limit.
    pull = _finite_or_zero(pull @ vectors * (values > 0) @ vectors.mT)
    return Information(np.moveaxis(precision, 1, -1), np.moveaxis(pull[:, :, 0], 1, -1))


def _as_seen(sighting: Sighting) -> tuple[np.ndarray, np.ndarray]:
    """e, and the data's force on it, each with shape (fit, group, point, member)."""
    seen, reach, force = (np.moveaxis(np.asarray(each), (-2, -1), (1, 2)) for each in sighting)
    return seen, _solve(reach.mT, force[..., None])[..., 0]


def _solve(matrices: np.ndarray, given: np.ndarray) -> np.ndarray:
    """NaN for a matrix that is singular, since NumPy would refuse them all."""
    if matrices.shape[-1] == 1:
        return given / matrices
    is_regular = np.linalg.slogdet(matrices).sign != 0
    return np.linalg.solve(np.where(is_regular[..., None, None], matrices, np.nan), given)


def _finite_or_zero(matrices: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(matrices).all(axis=(-2, -1), keepdims=True), matrices, 0)


def find_centring(problem: Problem) -> Centring | None:
    density = jax_density(problem)
    if not problem.policy.centres_effects or density.size == 1:
        return None
    source = source_of(problem)
    variables = source.model.free_RVs
    shapes = {each: part.shape for each, part in zip(variables, source.origin, strict=True)}
    ends = np.cumsum([part.size for part in source.origin]).tolist()
    places = dict(zip(variables, map(slice, [0, *ends], ends), strict=True))
    links = find_links(source, places)
    linked = density._replace(log_density=_after(links, density.log_density))
    effects = []
    for effect in find_effects(source.model, shapes):
        with suppress(*UNTRANSLATABLE):  # the effect is then sampled as it is written
            centred = _translated(source, links, effect, places[effect.variable])
            effects.append(centred._replace(basis=_basis(centred, linked)))
    return Centring(effects, links) if effects or links.each else None


def _after[T](links: Links, function: Callable[[Array, Terms], T]) -> Callable[[Array, Terms], T]:
    return lambda position, terms: function(links.to_model(position)[0], terms)


def _translated(source: Source, links: Links, effect: Effect, place: slice) -> Centred:
    def translated(tensors: Sequence[Variable]) -> Translation:
        found = source.translate(tensors)
        return found._replace(evaluate=_after(links, found.evaluate))

    model = source.model
    shape_given_others = translated(model.replace_rvs_by_values(effect.tensors))
    log_prior = translated([model.logp(effect.variable)])
    return Centred(place, effect.grouping, shape_given_others, log_prior)


def _basis(effect: Centred, density: JaxDensity) -> np.ndarray | None:
    """Data on a random walk, or on a spline's weights, tie the groups together.

    If the groups share one scale, the eigenvectors of the data's precision untie them at every
    value of that scale. They are found once, from the model's own data.
    """
    grouping = effect.grouping
    terms = jax.eval_shape(effect.prepare, density.own_inputs)
    given = jax.eval_shape(effect._given, density.origin, terms)
    if grouping.is_walk:
        return _basis_of_walk(effect, density)
    if given.reach.size > 1 or not 1 < grouping.groups <= MOST_ROTATED:
        return None
    precision = _precisions(effect, density).of_data
    informed = np.diag(precision) > 0
    sds = np.sqrt(np.diag(precision)[informed])
    correlations = precision[np.ix_(informed, informed)] / np.outer(sds, sds)
    if np.linalg.eigvalsh(correlations).min(initial=1) > _ENTANGLED:
        return None
    return np.linalg.eigh(precision).eigenvectors


def _basis_of_walk(effect: Centred, density: JaxDensity) -> np.ndarray:
    """In place of its first value it has its level, and its steps leave the level alone."""
    groups, length = effect.grouping.groups, effect.grouping.shape[-1]
    basis = np.kron(np.eye(groups // length), np.tri(length))
    is_step = np.arange(groups) % length > 0
    levels, steps = basis[:, ~is_step], basis[:, is_step]
    of_data, of_prior = _precisions(effect, density)
    of_levels = levels.T @ (of_data + of_prior) @ levels
    shifts = np.linalg.lstsq(of_levels, levels.T @ of_data @ steps)[0]
    left_over = steps.T @ of_data @ (steps - levels @ shifts)
    basis[:, is_step] = (steps - levels @ shifts) @ np.linalg.eigh(left_over).eigenvectors
    return basis


class _Precisions(NamedTuple):
    of_data: np.ndarray
    of_prior: np.ndarray


def _precisions(effect: Centred, density: JaxDensity) -> _Precisions:
    """Of the effect's own values, where the chains start."""

    def forces(nudge: Array, row: Mapping[str, Array]) -> Array:
        origin = jnp.asarray(density.origin)
        own = effect.written(origin, effect.read(origin) + nudge)
        total = effect.read(jax.grad(density.log_density)(own, density.prepare(row)))
        of_prior = effect.prior_force(own, effect.prepare(row))
        return jnp.concatenate([total - of_prior, of_prior])

    compiled = jax.jit(forces, compiler_options=QUICKEST_TO_COMPILE)
    groups = effect.grouping.groups
    nudges = _NUDGE * np.eye(groups + 1, groups, k=-1)
    found = np.stack([compiled(nudge, density.own_inputs) for nudge in nudges], axis=1)
    slopes = np.nan_to_num((found[:, :1] - found[:, 1:]) / _NUDGE, posinf=0, neginf=0)
    return _Precisions(*((slopes + slopes.mT) / 2))
