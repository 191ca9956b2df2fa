"""A batch of posteriors in whitened coordinates, where each is close to a standard Normal.

Points have shape (dim, chain, fit). The barriers keep XLA from merging a cheap step into the
loop over the observations, where it would be repeated for each of them.
"""

from collections.abc import Sequence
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
from conjugacy.sampling.jax_density import JaxDensity

_MOST_UNROLLED = 48  # beyond this many unknowns, XLA's batched product is the faster


class Posteriors(NamedTuple):
    """Each fit's data, and its map from whitened z to the unconstrained `centre + scale @ z`."""

    terms: list[Array]
    centre: Array  # (dim, fit)
    scale: Array  # (dim, dim, fit), or (dim, fit) for a diagonal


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
    for column in range(1, len(scale)):
        product += scale[:, column, None] * points[column]
    return product


def _at_each(function: Function, points: Array, terms: Sequence[Array]) -> Array:
    """A function of one point and its fit's terms, at every point."""
    dim, chains, fits = points.shape
    batched = over_last_axis(function, [True] * (1 + len(terms)))
    (result,) = batched(barrier(points.reshape(dim, chains * fits)), *terms)
    return barrier(result).reshape(*result.shape[:-1], chains, fits)


class Whitened:
    def __init__(self, density: JaxDensity, posteriors: Posteriors, chains: int) -> None:
        self._density = density
        self._centre = posteriors.centre[:, None]
        scale = posteriors.scale
        self._scale = _laid_out(scale)
        self._transposed = _laid_out(scale.swapaxes(0, 1) if scale.ndim == 3 else scale)
        self._terms = barrier([jnp.tile(term, chains) for term in posteriors.terms])
        self._single = barrier(
            jax.tree.map(narrowed, (self._centre, self._scale, self._transposed, self._terms))
        )

    def _unwhiten(self, z: Array) -> Array:
        return barrier(self._centre + _times(self._scale, z))

    def log_density(self, z: Array) -> Array:
        def at_one(position: Array, *terms: Array) -> list[Array]:
            return [self._density.log_density(position, terms)]

        return _at_each(at_one, self._unwhiten(z), self._terms)

    def values(self, z: Array) -> Array:
        """The model's variables, end to end along the first axis."""

        def at_one(position: Array, *terms: Array) -> list[Array]:
            return [self._density.constrain(position, terms)]

        return _at_each(at_one, self._unwhiten(z), self._terms)

    def force(self, z: Array, precise: bool) -> Array:
        """The log density's gradient, which unless `precise` is found in single precision.

        The force only steers a proposal. Any fixed function of the position would do, since the
        proposal is then accepted or not by the density itself, which is in double precision.
        """
        if precise:
            gradient = _at_each(self._gradient, self._unwhiten(z), self._terms)
            force = _times(self._transposed, gradient)
        else:
            centre, scale, transposed, terms = self._single
            position = barrier(centre + _times(scale, barrier(narrowed(z))))
            gradient = _at_each(self._single_gradient(), position, terms)
            force = _times(transposed, gradient)
        return barrier(jnp.where(jnp.isfinite(force), force, 0)).astype(float)

    def _gradient(self, position: Array, *terms: Array) -> list[Array]:
        return [jax.grad(self._density.log_density)(position, terms)]

    def _single_gradient(self) -> Function:
        position = jax.ShapeDtypeStruct((self._density.size,), float)
        terms = [jax.ShapeDtypeStruct(term.shape[:-1], term.dtype) for term in self._terms]
        return in_single_precision(self._gradient, [position, *terms])
