"""Better coordinates for two of PyMC's transforms. Each link maps one variable's values alone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from pymc.distributions.transforms import CholeskyCovPacked, Ordered
from pytensor.graph.basic import Variable

from conjugacy.sampling.jax_density import Source


def written(position: Array, place: slice, values: Array) -> Array:
    return jnp.concatenate([position[: place.start], values.ravel(), position[place.stop :]])


class Covariance(NamedTuple):
    """An `LKJCholeskyCov`, by its sds and correlations.

    PyMC moves the entries of the Cholesky factor, with the log of its diagonal. The other entries
    of a row shrink with that row's sd, which makes a funnel. Here a row is exp(s) (sinh y, 1),
    scaled so that exp(s) is its length. With two variables, y is Fisher's transform of the
    correlation.
    """

    place: slice
    """Of its lower triangle in a position, row by row."""

    def _rows(self, position: Array) -> list[Array]:
        ends = np.cumsum(np.arange(1, self.place.stop - self.place.start + 1))
        return jnp.split(position[self.place], ends[ends < self.place.stop - self.place.start])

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
        return written(position, self.place, jnp.concatenate(rows)), log_jacobian

    def from_model(self, own: Array) -> Array:
        first, *others = self._rows(own)
        rows = [first]
        for row in others:
            ratios = row[:-1] * jnp.exp(-row[-1])
            rows.append(
                jnp.append(jnp.arcsinh(ratios), row[-1] + jnp.log1p(jnp.sum(ratios**2)) / 2)
            )
        return written(own, self.place, jnp.concatenate(rows))


def anchor_of(length: int) -> int:
    return (length - 1) // 2


class Anchored(NamedTuple):
    """Ordered values, by the middle one and the logarithms of the gaps.

    PyMC starts from the first, which is often a cutpoint that few data inform. Those that they
    pin down are then curved functions of it and of the gaps, and lie along a narrow bend.
    """

    place: slice
    length: int

    def _shifted(self, position: Array, sign: int) -> Array:
        rows = position[self.place].reshape(-1, self.length)
        below = jnp.exp(rows[:, 1 : 1 + anchor_of(self.length)]).sum(axis=1, keepdims=True)
        rows = jnp.concatenate([rows[:, :1] + sign * below, rows[:, 1:]], axis=1)
        return written(position, self.place, rows)

    def to_model(self, position: Array) -> tuple[Array, Array]:
        return self._shifted(position, -1), jnp.zeros(())

    def from_model(self, own: Array) -> Array:
        return self._shifted(own, 1)


class Links(NamedTuple):
    each: Sequence[Covariance | Anchored]

    def to_model(self, position: Array) -> tuple[Array, Array]:
        """With the log Jacobian."""
        total = jnp.zeros(())
        for link in self.each:
            position, log_jacobian = link.to_model(position)
            total += log_jacobian
        return position, total

    def from_model(self, own: Array) -> Array:
        for link in self.each:
            own = link.from_model(own)
        return own


def find_links(source: Source, places: Mapping[Variable, slice]) -> Links:
    links: list[Covariance | Anchored] = []
    for variable, origin in zip(source.model.free_RVs, source.origin, strict=True):
        transform = source.model.rvs_to_transforms[variable]
        if isinstance(transform, CholeskyCovPacked) and origin.ndim == 1:
            links.append(Covariance(places[variable]))
        if isinstance(transform, Ordered) and not transform.positive and origin.shape[-1] > 2:
            links.append(Anchored(places[variable], origin.shape[-1]))
    return Links(links)
