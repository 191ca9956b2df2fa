"""Whiten each posterior, from its draws and the gradients at them.

The metric is the geometric mean of the draws' covariance and the inverse covariance of their
gradients, which minimises the Fisher divergence from a standard Normal, as in nutpie. For a Normal
posterior it is exact from a few points, even while the chains are still on their way in.
"""

import numpy as np

from conjugacy.sampling.hmc.chains import Chains, Window
from conjugacy_models.checks import Array

QUARTER_TURN = np.pi / 2

_PRIOR_DRAWS = 5  # how strongly correlations are pulled toward zero
_MOST_GROWTH = 30  # a window, for a scale in a tail where the gradient is constant
_MOST_TURNS = 4


def rewhiten(window: Window, *, dense: bool) -> Chains:
    """The same chains in better coordinates. Only with `dense` are correlations removed."""
    chains = window.chains
    shift = window.positions.mean(axis=2, keepdims=True)
    positions = window.positions - shift
    forces = window.forces - window.forces.mean(axis=2, keepdims=True)
    spread = np.sqrt(np.vecdot(positions, positions) / positions.shape[2])
    stretch = _diagonal_metric(spread, np.sqrt(np.vecdot(forces, forces) / forces.shape[2]))
    current = (chains.positions - shift) / stretch[..., None]

    if chains.scale.ndim == 2:
        centre = chains.centre + chains.scale * shift[..., 0]
        scale = chains.scale * stretch
    else:
        centre = chains.centre + (chains.scale @ shift)[..., 0]
        scale = chains.scale * stretch[:, None]
    reach = spread / stretch
    if dense and scale.ndim == 3:
        covariance = _covariance(positions, 1 / stretch)
        root = _dense_metric(covariance, _covariance(forces, stretch), positions.shape[2])
        unconstrained_sd = np.sqrt(np.vecdot(scale @ covariance, scale))
        scale = scale @ root
        current = np.linalg.solve(root, current)
        reach = unconstrained_sd / np.linalg.norm(scale, axis=2)

    # Where a posterior is not Normal, some unknown is wider than its scale and takes longer.
    duration = QUARTER_TURN * np.clip(np.nan_to_num(reach.max(axis=1)), 1, _MOST_TURNS)
    step_size = np.clip(chains.step_size / stretch.min(axis=1), 1e-3, 1)
    return Chains(chains.terms, centre, scale, current, step_size, duration)


def _diagonal_metric(spread: Array, force_spread: Array) -> Array:
    with np.errstate(all="ignore"):
        stretch = np.minimum(np.sqrt(spread / force_spread), _MOST_GROWTH * (1 + spread))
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
