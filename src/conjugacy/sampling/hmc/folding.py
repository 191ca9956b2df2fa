"""Lay a posterior's modes on top of each other, so that a chain need not travel between them.

Mode k has the map x = cₖ + Sₖ z, and a share rₖ(x) of each point. Then z has the density
Σₖ π(x) rₖ(x) |Sₖ|, with one hump, and given z, mode k has a chance in proportion to its term. The x
so drawn follows π exactly, however poor the maps are (the Warp-U transformation of Wang, Jones and
Meng 2022). One further coordinate, a standard Normal, makes the choice of mode.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from conjugacy.sampling.jax_density import JaxDensity, Terms

_DEGREES = 10  # of the Student densities that share out a point; a mode may have heavy tails


class Folds(NamedTuple):
    """One fit's modes, along the first axis."""

    centres: ArrayLike
    scales: ArrayLike
    inverses: ArrayLike
    log_volumes: ArrayLike
    log_weights: ArrayLike


def folded(density: JaxDensity) -> JaxDensity:
    """Its terms are the density's own and the `Folds`. Its last value is the mode's number."""

    def unfolded(z: Array, terms: Terms) -> tuple[Array, Array]:
        """The point in each mode, and the log of that mode's term."""
        centres, scales, inverses, log_volumes, log_weights = terms[1]
        points = centres + jnp.sum(scales * z, axis=-1)
        offsets = points[:, None] - centres
        distances = jnp.sum(jnp.sum(inverses * offsets[:, :, None], axis=-1) ** 2, axis=-1)
        falls = (_DEGREES + density.size) / 2 * jnp.log1p(distances / _DEGREES)
        claims = log_weights - log_volumes - falls
        own_claims = jnp.sum(claims * jnp.eye(len(points)), axis=1)
        log_shares = own_claims - jax.nn.logsumexp(claims, axis=1)
        heights = jax.vmap(density.log_density, (0, None))(points, terms[0])
        return points, heights + log_shares + log_volumes

    def log_density(position: Array, terms: Terms) -> Array:
        _, log_terms = unfolded(position[:-1], terms)
        return jax.nn.logsumexp(log_terms) - position[-1] ** 2 / 2

    def constrain(position: Array, terms: Terms) -> Array:
        points, log_terms = unfolded(position[:-1], terms)
        below = jnp.cumsum(jax.nn.softmax(log_terms))[:-1]
        mode = jnp.sum(below < jax.scipy.special.ndtr(position[-1]))
        is_chosen = jnp.arange(len(points)) == mode
        point = jnp.sum(jnp.where(is_chosen[:, None], points, 0), axis=0)
        return jnp.append(density.constrain(point, terms[0]), mode)

    return density._replace(
        size=density.size + 1,
        outputs=density.outputs + 1,
        log_density=log_density,
        constrain=constrain,
    )
