"""Find a model's non-centred terms, and centre each as far as its data call for.

In `effect = tau * z` with `z ~ Normal(0, 1)`, `z` is an offset and `tau` its scale. Data that pin
the effect down leave z and tau on a thin, curved ridge, which no metric can straighten. Given tau,
the precision of z is its prior's times 1 + information · tau². So the sampler moves
z · √(1 + information · tau²), whose spread is the same at every tau. That is z where the data say
little, and a multiple of the effect where they say much. The warm-up measures the information of
each offset in each fit.
"""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from conjugacy.sampling.jax_density import JaxDensity, jax_density
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import once_per_structure
from conjugacy_models.checks import Array

_LOG_OF_NOTHING = -100
_ROUNDING = 1e-8
_NUDGE = 1e-3
_MOST_SCALES = 2  # an offset, as in a horseshoe prior

type _Gradient = Callable[[Array], Array]


class Offsets(NamedTuple):
    scales: Array
    """Which unknowns are the logarithms of scales."""
    scale_of: Array
    """Places in `scales`, with shape (factor, unknown). One past the end stands for no scale."""
    prior_precision: Array
    """For each unknown. It is infinite for those that are not offsets."""
    informed: bool
    """Whether, where chains start, the data say more about some offset than its prior does."""

    def squared_scale[Values: (Array, jax.Array)](self, position: Values, xp: ModuleType) -> Values:
        """Of each unknown, for unknowns along the first axis. `xp` is NumPy or JAX's NumPy."""
        squares = xp.exp(2 * position[self.scales])
        squares = xp.concat([squares, xp.ones_like(squares[:1])])
        product: Values = squares[self.scale_of[0]]
        for places in self.scale_of[1:]:
            product = product * squares[places]
        return product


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


@once_per_structure
def find_offsets(problem: Problem) -> Offsets | None:
    """Two things in the density mark an offset and its scale, however they are written.

    When the scale is zero, only a Normal prior around zero acts on the offset. And the rest of the
    model sees only their product. A mistake either way changes the speed, and not the target.
    """
    density = jax_density(problem)
    if not problem.policy.centres_offsets or density.size == 1:
        return None
    # Any points would do. These are fixed, so that every process finds the same offsets.
    rng = np.random.default_rng(0)
    points = density.origin + rng.uniform(0.1, 0.5, (2, density.size))
    gradient = _gradient(density, rng)
    scales: list[int] = []
    scale_of = np.full((_MOST_SCALES, density.size), -1)
    prior_precision = np.full(density.size, np.inf)
    for unknown in range(density.size):
        with np.errstate(all="ignore"):
            precision = _precision_of_offsets(gradient, points, unknown)
        factors = np.count_nonzero(scale_of >= 0, axis=0)
        offsets = np.flatnonzero(np.isfinite(precision) & (factors < _MOST_SCALES))
        if offsets.size:
            scale_of[factors[offsets], offsets] = len(scales)
            prior_precision[offsets] = precision[offsets]
            scales.append(unknown)
    if not scales:
        return None
    # The change of coordinates leaves the scales alone, which keeps its Jacobian simple.
    prior_precision[scales] = np.inf
    scale_of = scale_of[(scale_of >= 0).any(axis=1)]
    scale_of[scale_of < 0] = len(scales)
    informed = _is_informed(gradient, density.origin, prior_precision)
    return Offsets(np.array(scales), scale_of, prior_precision, informed)


def _gradient(density: JaxDensity, rng: np.random.Generator) -> _Gradient:
    """On the model's own data, nudged, since placeholders of zero would pass for a prior's mean."""
    row = {
        name: values + _NUDGE * rng.random(values.shape) if values.dtype.kind == "f" else values
        for name, values in density.own_inputs.items()
    }

    @jax.jit
    def evaluate(position: Array, row: dict[str, Array]) -> jax.Array:
        return jax.grad(density.log_density)(position, density.prepare(row))

    return lambda position: np.asarray(evaluate(position, row))


def _precision_of_offsets(gradient: _Gradient, points: Array, scale: int) -> Array:
    """The prior precision of each unknown that this one scales, and NaN for the others."""
    without_scale = points.copy()
    without_scale[:, scale] = _LOG_OF_NOTHING
    precision, elsewhere = (-gradient(point) / point for point in without_scale)
    is_offset = np.abs(precision - elsewhere) < _ROUNDING * precision
    is_offset[scale] = False
    if not is_offset.any():
        return np.full(precision.shape, np.nan)

    def pull_of_data(position: Array) -> Array:
        return gradient(position) + precision * position

    pull = pull_of_data(points[0])
    is_offset &= np.abs(pull) > _ROUNDING * precision
    # Twice the scale and half the offsets make the same product, so the pull on them doubles.
    traded = np.where(is_offset, points[0] / 2, points[0])
    traded[scale] += np.log(2)
    is_offset &= np.isclose(pull_of_data(traded), 2 * pull, rtol=1e-5, atol=0)
    return np.where(is_offset, precision, np.nan)


def _is_informed(gradient: _Gradient, origin: Array, prior_precision: Array) -> bool:
    step = _NUDGE * np.isfinite(prior_precision)
    precision = (gradient(origin) - gradient(origin + step)) / _NUDGE
    return bool(np.any(precision > 2 * prior_precision))
