"""Faults that need no statistical test."""

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE
from conjugacy_models.distributions.support import Support

_LONG_ENOUGH = 200  # a working sampler does not sit still for this many draws and half its chain
_COARSE = 0.03  # in sd; finer rounding is what saving draws as text can do


def invalid_values(theta: Array, domain: Support) -> str | None:
    if count := np.count_nonzero(~np.isfinite(theta)):
        return f"{count:,} draws are NaN or infinite"
    outside = (theta < domain.lower) | (theta > domain.upper)
    if outside.any():
        return (
            f"{np.count_nonzero(outside):,} draws lie outside the support "
            f"[{domain.lower:g}, {domain.upper:g}], such as {theta[outside][0]:.6g}"
        )
    return None


def broken_chains(z: Array) -> str | None:
    """Lost, stuck or identical chains, from normal scores of shape (chain, draw, dim)."""
    draws = z.shape[1]
    if np.mean(np.abs(z) >= MAX_SCORE) > 0.1:
        return (
            f"{np.mean(np.abs(z) >= MAX_SCORE):.0%} of draws lie over {MAX_SCORE:g} sd into a tail"
        )
    steps = np.diff(z, axis=1)
    moves = np.count_nonzero(steps, axis=1).min(axis=-1)
    if draws >= _LONG_ENOUGH // 2:
        barely_moves = np.ptp(z, axis=1).min(axis=-1) < 0.01
        for chain in np.flatnonzero(barely_moves | (moves < draws / 2)):
            if barely_moves[chain] or _longest_stay(steps[chain]) >= max(_LONG_ENOUGH, draws / 2):
                return f"chain {chain} is stuck"
    # Steps, unlike positions, are nearly uncorrelated in independent chains however slow.
    lively = np.flatnonzero(moves >= 20)[:256]
    directions = steps[lively, :, 0] / np.linalg.norm(steps[lively, :, 0], axis=1, keepdims=True)
    twins = np.argwhere(np.triu(directions @ directions.T, 1) > 0.98)
    if twins.size:
        first, second = lively[twins[0]]
        return f"chains {first} and {second} are identical, as if they shared a seed"
    return None


def coarse_values(z: Array) -> str | None:
    """Independent runs of a continuous sampler do not keep landing on the same values."""
    runs = z if len(z) > 1 else z[:, : z.shape[1] // 2 * 2].reshape(2, -1, z.shape[2])
    for coordinate in np.moveaxis(runs, -1, 0):
        values = np.unique(coordinate)
        if not 3 <= values.size <= 1000:
            continue
        counts = np.array(
            [np.bincount(np.searchsorted(values, run), minlength=values.size) for run in coordinate]
        )
        shared = counts.sum(axis=0) ** 2 - np.sum(counts**2, axis=0)
        tie_chance = shared.sum() / (coordinate.size * (coordinate.size - coordinate.shape[1]))
        # Two standard normals rounded to a step h tie with probability h / (2√π).
        step = 2 * np.sqrt(np.pi) * tie_chance
        if np.count_nonzero(shared) >= 3 and step > _COARSE:
            return f"draws are rounded to about {step:.1g} sd, and take only {values.size} values"
    return None


def _longest_stay(steps: Array) -> int:
    """Of any one coordinate, since a sampler may update them one at a time."""
    return max(np.diff(np.r_[-1, np.flatnonzero(own), len(own)]).max() for own in steps.T)
