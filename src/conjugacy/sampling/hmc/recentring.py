"""Measure how far to centre each offset, and move the chains into those coordinates.

This is for the early warm-up, while the metric is still diagonal.
"""

import numpy as np

from conjugacy.sampling.hmc.chains import Chains, Window
from conjugacy.sampling.hmc.offsets import Offsets
from conjugacy_models.checks import Array

_BY_CHANCE = 1.5  # a gain in precision that a short window can show without any data


def measured_information(offsets: Offsets, window: Window) -> Array:
    """With shape (fit, dim). The variance of a force is its unknown's precision given the rest."""
    chains = window.chains
    squared_scale = _squared_scale(offsets, _unwhitened(chains, window.positions))
    with np.errstate(all="ignore"):
        stretch = np.sqrt(1 + chains.terms[-1][..., None] * squared_scale)
        own_forces = window.forces * stretch / _diagonal(chains)
        gain = own_forces.var(axis=2) / offsets.prior_precision
        information = (gain - 1) / squared_scale.mean(axis=2)
    return np.where((gain > _BY_CHANCE) & np.isfinite(information), information, 0)


def recentred(offsets: Offsets, chains: Chains, information: Array) -> Chains:
    """The same points of the model, in the coordinates that this information gives."""
    *own_terms, old_information = chains.terms
    positions = _unwhitened(chains, chains.positions)
    squared_scale = _squared_scale(offsets, positions)
    with np.errstate(all="ignore"):
        new_gain = 1 + information[..., None] * squared_scale
        old_gain = 1 + old_information[..., None] * squared_scale
        stretch = np.nan_to_num(np.sqrt(new_gain / old_gain), nan=1, posinf=1)
    typical = np.median(stretch, axis=2)
    moved = chains._replace(
        terms=[*own_terms, information],
        centre=chains.centre * typical,
        scale=chains.scale * (typical if chains.scale.ndim == 2 else typical[..., None]),
    )
    whitened = (positions * stretch - moved.centre[..., None]) / _diagonal(moved)
    return moved._replace(positions=whitened)


def _diagonal(chains: Chains) -> Array:
    """The scale, with shape (fit, dim, 1)."""
    if chains.scale.ndim == 2:
        return chains.scale[..., None]
    return np.diagonal(chains.scale, axis1=1, axis2=2)[..., None]


def _unwhitened(chains: Chains, positions: Array) -> Array:
    return chains.centre[..., None] + _diagonal(chains) * positions


def _squared_scale(offsets: Offsets, positions: Array) -> Array:
    with np.errstate(all="ignore"):  # a chain may still be far out
        return offsets.squared_scale(positions.swapaxes(0, 1), np).swapaxes(0, 1)
