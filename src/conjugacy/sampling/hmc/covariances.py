"""Sample an `LKJCholeskyCov` by its sds and correlations.

PyMC moves the entries of the Cholesky factor, with the log of its diagonal. The other entries of a
row shrink with that row's sd, which makes a funnel. Here a row is exp(s) (sinh y, 1), scaled so
that exp(s) is its length. With two variables, y is Fisher's transform of the correlation.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Covariance(NamedTuple):
    place: slice
    """Of its lower triangle in a position, row by row."""

    def _rows(self, position: Array) -> list[Array]:
        ends = np.cumsum(np.arange(1, self.place.stop - self.place.start + 1))
        return jnp.split(position[self.place], ends[ends < self.place.stop - self.place.start])

    def _written(self, position: Array, rows: list[Array]) -> Array:
        return jnp.concatenate([position[: self.place.start], *rows, position[self.place.stop :]])

    def to_model(self, position: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        first, *others = self._rows(position)
        rows = [first]
        log_jacobian = jnp.zeros(())
        for row in others:
            ratios = jnp.sinh(row[:-1])
            log_diagonal = row[-1] - jnp.log1p(jnp.sum(ratios**2)) / 2
            rows.append(jnp.append(ratios * jnp.exp(log_diagonal), log_diagonal))
            log_jacobian += jnp.sum(jnp.log1p(ratios**2)) / 2 + len(ratios) * log_diagonal
        return self._written(position, rows), log_jacobian

    def from_model(self, own: Array) -> Array:
        first, *others = self._rows(own)
        rows = [first]
        for row in others:
            ratios = row[:-1] * jnp.exp(-row[-1])
            rows.append(
                jnp.append(jnp.arcsinh(ratios), row[-1] + jnp.log1p(jnp.sum(ratios**2)) / 2)
            )
        return self._written(own, rows)
