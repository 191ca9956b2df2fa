"""The linear map that makes each posterior look like a standard Normal, and its estimate.

The metric is the geometric mean of the draws' covariance and the inverse covariance of their
gradients, which minimises the Fisher divergence from a standard Normal, as in nutpie. For a Normal
posterior it is exact from a few points, even while the chains are on their way in.

Points have shape (fit, dim, point).
"""

from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array

MOST_DENSE = 100  # unknowns; beyond this only a few directions have a scale of their own
_RANK = 8
_POWER_STEPS = 3
_PRIOR_DRAWS = 5  # how strongly correlations are pulled toward zero
_MOST_GROWTH = 30  # a window, for a scale in a tail where the gradient is constant


class Metric(NamedTuple):
    """A position is `centre + scale @ z`, once z is stretched by the gains in their directions."""

    centre: Array  # (fit, dim)
    scale: Array  # (fit, dim, dim), or (fit, dim) for a diagonal
    directions: Array  # (fit, dim, rank), orthonormal; a dense scale needs none
    gains: Array  # (fit, rank)

    @classmethod
    def diagonal(cls, centre: Array, sds: Array) -> "Metric":
        fits, dim = centre.shape
        scale = sds[..., None] * np.eye(dim) if 1 < dim <= MOST_DENSE else sds
        rank = _RANK if dim > MOST_DENSE else 0
        return cls(centre, scale, np.zeros((fits, dim, rank)), np.ones((fits, rank)))

    @property
    def is_dense(self) -> bool:
        return self.scale.ndim == 3

    @property
    def sds(self) -> Array:
        """The spread that it gives each unknown."""
        if self.is_dense:
            return np.linalg.norm(self.scale, axis=2)
        extra = np.sum(self.directions**2 * (self.gains[:, None] ** 2 - 1), axis=2)
        return self.scale * np.sqrt(1 + extra)

    def stretched(self, points: Array, power: int) -> Array:
        if not self.gains.size:
            return points
        along = self.directions.mT @ points
        return points + self.directions @ ((self.gains**power - 1)[..., None] * along)

    def unwhiten(self, z: Array) -> Array:
        if self.is_dense:
            return self.centre[..., None] + self.scale @ z
        return self.centre[..., None] + self.scale[..., None] * self.stretched(z, 1)

    def whiten(self, positions: Array) -> Array:
        offsets = positions - self.centre[..., None]
        if self.is_dense:
            return np.linalg.solve(self.scale, offsets)
        return self.stretched(offsets / self.scale[..., None], -1)

    def gradient(self, forces: Array) -> Array:
        """From forces on z, those on the position."""
        if self.is_dense:
            return np.linalg.solve(self.scale.mT, forces)
        return self.stretched(forces, -1) / self.scale[..., None]


class Estimate(NamedTuple):
    metric: Metric
    shrunk_by: Array
    """The least factor by which an unknown's scale has changed."""
    reach: Array
    """The greatest ratio of an unknown's sd among the draws to the one that the metric gives it."""


def estimate(old: Metric, z: Array, forces: Array, *, correlations: bool) -> Estimate:
    """From draws and their forces in the old metric's coordinates."""
    shift = z.mean(axis=2, keepdims=True)
    centre = old.unwhiten(shift)[..., 0]
    z = old.stretched(z - shift, 1)
    forces = old.stretched(forces - forces.mean(axis=2, keepdims=True), -1)
    spread = _root_mean_square(z)
    stretch = _diagonal_metric(spread, _root_mean_square(forces))
    scale = old.scale * (stretch[:, None] if old.is_dense else stretch)
    new = Metric(centre, scale, np.zeros_like(old.directions), np.ones_like(old.gains))
    reach = spread / stretch
    if correlations and old.is_dense:
        covariance = _covariance(z, 1 / stretch)
        root = _dense_metric(covariance, _covariance(forces, stretch), z.shape[2])
        new = new._replace(scale=scale @ root)
        reach = np.sqrt(np.vecdot(scale @ covariance, scale)) / new.sds
    elif correlations and old.gains.size:
        with np.errstate(all="ignore"):
            new = _with_directions(new, z / stretch[..., None], forces * stretch[..., None])
        reach = spread * old.scale / new.sds
    return Estimate(new, stretch.min(axis=1), np.nan_to_num(reach.max(axis=1)))


def _root_mean_square(values: Array) -> Array:
    return np.sqrt(np.vecdot(values, values) / values.shape[2])


def _diagonal_metric(spread: Array, force_spread: Array) -> Array:
    with np.errstate(all="ignore"):
        stretch = np.minimum(np.sqrt(spread / force_spread), _MOST_GROWTH * spread)
    return np.where(np.isfinite(stretch) & (stretch > 0), stretch, 1)


def _covariance(centred: Array, factor: Array) -> Array:
    """Of the values times `factor`, and the identity for a fit whose numbers overflowed."""
    identity = np.eye(centred.shape[1])
    with np.errstate(all="ignore"):
        products = centred @ centred.mT * factor[:, None] * factor[..., None]
    covariance = (products + _PRIOR_DRAWS * identity) / (centred.shape[2] + _PRIOR_DRAWS)
    return np.where(np.isfinite(covariance).all(axis=(1, 2), keepdims=True), covariance, identity)


def _dense_metric(covariance: Array, force_covariance: Array, draws: int) -> Array:
    """B, where M = B Bᵀ solves M · force_covariance · M = covariance."""
    force_root = _factor(force_covariance, power=1 / 2)
    inner_root = _factor(force_root.mT @ covariance @ force_root, power=1 / 4)
    # In the new coordinates the draws are uncorrelated, with these variances. A direction that
    # is wider than chance explains, such as a scale's long tail, would mix slowly: speed it up.
    variance = np.sum(inner_root**2, axis=1)
    by_chance = (1 + 1.2 * np.sqrt(variance.shape[1] / draws)) ** 2
    widening = np.where(variance > by_chance, np.minimum(variance, 25) ** 0.4, 1)
    return np.linalg.solve(force_root.mT, inner_root * widening[:, None])


def _factor(matrix: Array, power: float) -> Array:
    """The eigenvectors, each times this power of its eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-14 * values[:, -1:])
    return vectors * values[:, None] ** power


def _with_directions(metric: Metric, z: Array, forces: Array) -> Metric:
    """The dense metric, within the directions in which draws and forces differ most in spread."""
    draws = z.shape[2]
    z, forces = (np.clip(np.nan_to_num(each), -1e50, 1e50) for each in (z, forces))
    basis = np.random.default_rng(0).standard_normal(metric.directions.shape[1:])
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(z @ (z.mT @ basis) - forces @ (forces.mT @ basis)).Q
    ones = np.ones_like(metric.gains)
    of_draws, of_forces = (_covariance(basis.mT @ each, ones) for each in (z, forces))
    axes, gains, _ = np.linalg.svd(_dense_metric(of_draws, of_forces, draws))
    return metric._replace(directions=basis @ axes, gains=gains)
