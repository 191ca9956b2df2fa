"""A batch of posteriors in whitened coordinates, where each is close to a standard Normal.

Points have shape (dim, chain, fit). The barriers keep XLA from merging a cheap step into the
loop over the observations, where it would be repeated for each of them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier as barrier

from conjugacy.sampling.hmc.jax_transforms import (
    Function,
    in_single_precision,
    narrowed,
    over_last_axis,
)
from conjugacy.sampling.hmc.metric import Metric
from conjugacy.sampling.jax_density import JaxDensity, Terms

_MOST_UNROLLED = 48  # beyond this many unknowns, XLA's batched product is the faster
_BLOCKS = 8


class Posteriors(NamedTuple):
    """Each fit's data and its `Metric`, with the fits along the last axis."""

    terms: Terms
    metric: Metric


class _Map(NamedTuple):
    """A metric, laid out for the points. A further coordinate passes through, with no force."""

    centre: Array
    scale: Array
    transposed: Array
    directions: Array
    stretched: Array

    @classmethod
    def of(cls, metric: Metric) -> "_Map":
        centre, scale, directions, gains = map(jnp.asarray, metric)
        transposed = scale.swapaxes(0, 1) if scale.ndim == 3 else scale
        stretched = directions * (gains - 1)
        return cls(centre[:, None], _laid_out(scale), _laid_out(transposed), directions, stretched)

    def _corrected(self, points: Array) -> Array:
        if not self.directions.size:
            return points
        along = barrier(_along(self.directions, points))
        return barrier(points + _times(self.stretched, along))

    def position(self, z: Array) -> Array:
        dim = len(self.centre)
        moved = self.centre + _times(self.scale, self._corrected(z[:dim]))
        return barrier(jnp.concatenate([moved, z[dim:]]))

    def force(self, gradient: Array) -> Array:
        dim = len(self.centre)
        moved = self._corrected(_times(self.transposed, gradient[:dim]))
        return jnp.concatenate([moved, jnp.zeros_like(gradient[dim:])])


def _along(directions: Array, points: Array) -> Array:
    """The einsum "drf,dcf->rcf". Summed by blocks of unknowns, it takes a quarter of the time."""
    length = len(points) // _BLOCKS
    in_blocks = length * _BLOCKS

    def products(some: slice) -> Array:
        return directions[some, :, None] * points[some, None]

    overlaid = barrier(sum(products(slice(i, i + length)) for i in range(0, in_blocks, length)))
    total = jnp.tensordot(jnp.ones(length, points.dtype), overlaid, axes=1)
    return sum((products(slice(i, i + 1))[0] for i in range(in_blocks, len(points))), total)


def _laid_out(scale: Array) -> Array:
    """As `_times` wants it. XLA would otherwise move a large one's axes at every step."""
    if scale.ndim == 3 and len(scale) > _MOST_UNROLLED:
        return barrier(jnp.moveaxis(scale, -1, 0))
    return scale


def _times(scale: Array, points: Array) -> Array:
    if scale.ndim == 2:
        return scale[:, None] * points
    if len(points) > _MOST_UNROLLED:
        return jnp.einsum("fij,jcf->icf", scale, points)
    product = scale[:, 0, None] * points[0]
    for column in range(1, len(points)):
        product += scale[:, column, None] * points[column]
    return product


def _at_each(function: Function, points: Array, terms: Sequence[Array]) -> Array:
    """A function of one point and its fit's terms, at every point."""
    dim, chains, fits = points.shape
    batched = over_last_axis(function, [True] * (1 + len(terms)))
    (result,) = batched(barrier(points.reshape(dim, chains * fits)), *terms)
    return barrier(result).reshape(*result.shape[:-1], chains, fits)


def _finite(force: Array) -> Array:
    return barrier(jnp.where(jnp.isfinite(force), force, 0))


class Whitened:
    def __init__(self, density: JaxDensity, posteriors: Posteriors, chains: int) -> None:
        self._density = density
        self._map = _Map.of(posteriors.metric)
        terms, self._nesting = jax.tree.flatten(posteriors.terms)
        self._terms = barrier([jnp.tile(term, chains) for term in terms])
        self._single = barrier(jax.tree.map(narrowed, (self._map, self._terms)))

    @property
    def is_folded(self) -> bool:
        """If so, the last coordinate chooses a mode, as `folding` describes."""
        return self._density.size > len(self._map.centre)

    def _of_flat_terms(self, function: Callable[[Array, Terms], Array]) -> Function:
        return lambda position, *terms: [
            function(position, jax.tree.unflatten(self._nesting, terms))
        ]

    def log_density(self, z: Array) -> Array:
        at_one = self._of_flat_terms(self._density.log_density)
        return _at_each(at_one, self._map.position(z), self._terms)

    def values(self, z: Array) -> Array:
        """The model's variables, end to end along the first axis."""
        at_one = self._of_flat_terms(self._density.constrain)
        return _at_each(at_one, self._map.position(z), self._terms)

    def log_density_and_force(self, z: Array) -> tuple[Array, Array]:
        """Both in double precision, for the price of the force."""

        def both(position: Array, terms: Terms) -> Array:
            value, gradient = jax.value_and_grad(self._density.log_density)(position, terms)
            return jnp.append(gradient, value)

        found = _at_each(self._of_flat_terms(both), self._map.position(z), self._terms)
        return found[-1], _finite(self._map.force(found[:-1]))

    def force(self, z: Array, precise: bool) -> Array:
        """The log density's gradient, which unless `precise` is found in single precision.

        The force only steers a proposal. Any fixed function of the position would do, since the
        proposal is then accepted or not by the density itself, which is in double precision.
        """
        at_one = self._of_flat_terms(jax.grad(self._density.log_density))
        linear, terms = self._map, self._terms
        if not precise:
            position = jax.ShapeDtypeStruct((self._density.size,), float)
            originals = [jax.ShapeDtypeStruct(term.shape[:-1], term.dtype) for term in terms]
            at_one = in_single_precision(at_one, [position, *originals])
            linear, terms = self._single
            z = barrier(narrowed(z))
        force = linear.force(_at_each(at_one, linear.position(z), terms))
        return _finite(force).astype(float)
