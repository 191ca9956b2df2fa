"""Centre each offset as far as its data call for.

With `effect = tau * z`, data that pin the effect down leave z and tau on a thin, curved ridge,
which no metric can straighten. Given tau, the precision of z is its prior's times
1 + information · tau². So the sampler moves z · √(1 + information · tau²), whose spread is the same
at every tau. That is z where the data say little, and a multiple of the effect where they say much.
Warm-up measures the information of each offset in each fit; see `recentring`.
"""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from conjugacy.sampling.hmc.offsets import Offsets
from conjugacy.sampling.jax_density import JaxDensity


def centred(density: JaxDensity, offsets: Offsets) -> JaxDensity:
    """The same posterior in the new coordinates. The information is the last of its terms."""

    def prepare(row: Mapping[str, ArrayLike]) -> Sequence[jax.Array]:
        return [*density.prepare(row), jnp.zeros(density.size)]

    def uncentred(position: jax.Array, information: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The model's own position, and the log Jacobian."""
        gain = 1 + information * offsets.squared_scale(position, jnp)
        return position * jax.lax.rsqrt(gain), -jnp.sum(jnp.log(gain)) / 2

    def log_density(position: jax.Array, terms: Sequence[jax.Array]) -> jax.Array:
        own_position, log_jacobian = uncentred(position, terms[-1])
        return density.log_density(own_position, terms[:-1]) + log_jacobian

    def constrain(position: jax.Array, terms: Sequence[jax.Array]) -> jax.Array:
        own_position, _ = uncentred(position, terms[-1])
        return density.constrain(own_position, terms[:-1])

    return density._replace(prepare=prepare, log_density=log_density, constrain=constrain)
