"""Lay a posterior's modes on top of each other, so that a chain need not travel between them.

Mode k has the map x = cₖ + Sₖ z, and a share rₖ(x) of each point. If (k, z) has the density
π(x) rₖ(x) |Sₖ|, then x follows π exactly, however poor the maps are (the Warp-U transformation of
Wang, Jones and Meng 2022). Trajectories move z, and jumps propose another k at the same z.

A position has one more coordinate than the metric covers. It chooses k, and a jump draws it afresh
from a standard Normal.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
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
    log_chances: ArrayLike
    """With which a jump proposes each."""
    thresholds: ArrayLike
    """Of a standard Normal, between one mode's chance and the next's."""


class _Unfolded(NamedTuple):
    mode: Array
    is_chosen: Array
    point: Array


def folded(density: JaxDensity) -> JaxDensity:
    """Its terms are the density's own and the `Folds`. Its last value is the mode's number."""

    def unfolded(position: Array, folds: Folds) -> _Unfolded:
        mode = jnp.sum(folds.thresholds < position[-1])
        is_chosen = jnp.arange(np.size(folds.log_chances)) == mode
        points = folds.centres + folds.scales @ position[:-1]
        point = jnp.sum(jnp.where(is_chosen[:, None], points, 0), axis=0)
        return _Unfolded(mode, is_chosen, point)

    def log_density(position: Array, terms: Terms) -> Array:
        """Over the chance with which its mode is proposed."""
        own_terms, folds = terms
        _, is_chosen, point = unfolded(position, folds)
        standard = jnp.einsum("kij,kj->ki", folds.inverses, point - folds.centres)
        distances = jnp.sum(standard**2, axis=-1)
        falls = (_DEGREES + density.size) / 2 * jnp.log1p(distances / _DEGREES)
        log_shares = jax.nn.log_softmax(folds.log_weights - folds.log_volumes - falls)
        log_factors = log_shares + folds.log_volumes - folds.log_chances
        return density.log_density(point, own_terms) + jnp.sum(jnp.where(is_chosen, log_factors, 0))

    def constrain(position: Array, terms: Terms) -> Array:
        own_terms, folds = terms
        mode, _, point = unfolded(position, folds)
        return jnp.append(density.constrain(point, own_terms), mode)

    return density._replace(
        size=density.size + 1,
        outputs=density.outputs + 1,
        log_density=log_density,
        constrain=constrain,
    )
