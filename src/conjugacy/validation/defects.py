"""Faults that need no statistical test. Scores have shape (chain, dim, draw)."""

from collections.abc import Sequence

import numpy as np
import scipy

from conjugacy.validation.measurement import longest_stay
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE
from conjugacy_models.targets.margins import Margin

_LONG_ENOUGH = 200  # a working sampler does not sit still for this many draws and half its chain
_FROZEN = 0.01  # in sd, the range of a chain that has all but stopped
_COARSE = 0.03  # in sd; finer rounding is what saving draws as text can do
_OPENING = 4000  # this many draws of a chain show whether it is rounded, or copies another
_MOST_COMPARED = 256


def invalid_values(theta: Array, margins: Sequence[Margin]) -> str | None:
    """`theta` has shape (chain, draw, dim)."""
    if count := np.count_nonzero(~np.isfinite(theta)):
        return f"{count:,} draws are NaN or infinite"
    for index, margin in enumerate(margins):
        domain = margin.domain
        if not any(domain.bounded):
            continue
        own = theta[..., index]
        outside = own[(own < domain.lower) | (own > domain.upper)]
        if outside.size:
            return (
                f"{outside.size:,} draws lie outside the support "
                f"[{domain.lower:g}, {domain.upper:g}], such as {outside[0]:.6g}"
            )
    return None


def broken_chains(z: Array) -> str | None:
    return _lost(z) or _collapsed(z) or _identical(z[:, 0, :_OPENING])


def _lost(z: Array) -> str | None:
    share = (np.count_nonzero(z >= MAX_SCORE) + np.count_nonzero(z <= -MAX_SCORE)) / z.size
    if share > 0.1:
        return f"{share:.0%} of draws lie over {MAX_SCORE:g} sd into a tail"
    return None


def _collapsed(z: Array) -> str | None:
    if z.shape[2] >= _LONG_ENOUGH // 2 and np.ptp(z, axis=(0, 2)).min() < _FROZEN:
        return "every chain is stuck at one point"
    return None


def stuck_chain(z: Array) -> str | None:
    """Chains that all move little or seldom are only slow. Bad luck can make a right one stick."""
    length = z.shape[2]
    if length < _LONG_ENOUGH // 2:
        return None
    moves = np.count_nonzero(z[..., 1:] != z[..., :-1], axis=2).min(axis=1)
    if not moves.any():
        return "every chain is stuck"
    ranges = np.ptp(z, axis=2).min(axis=1)
    others_are_lively = ranges.max() > 2 and moves.max() >= _LONG_ENOUGH / 2
    if not others_are_lively:
        return None
    for chain in np.flatnonzero((ranges < _FROZEN) | (moves < length / 2)):
        # Of any one coordinate, since a sampler may update them one at a time.
        longest = max(longest_stay(series).length for series in z[chain])
        if ranges[chain] < _FROZEN or longest >= max(_LONG_ENOUGH, length / 2):
            return f"chain {chain} is stuck"
    return None


def _identical(chains: Array) -> str | None:
    """Steps, unlike positions, are nearly uncorrelated in independent chains however slow."""
    steps = np.diff(chains[:_MOST_COMPARED], axis=1)
    lively = np.flatnonzero(np.count_nonzero(steps, axis=1) >= 20)
    directions = steps[lively] / np.linalg.norm(steps[lively], axis=1, keepdims=True)
    for first, second in lively[np.argwhere(np.triu(directions @ directions.T, 1) > 0.98)]:
        # Two quasi-random sequences can share their coarse pattern, but not their values.
        if not _is_quasi_random(chains[first]) or np.allclose(chains[first], chains[second]):
            return f"chains {first} and {second} are identical, as if they shared a seed"
    return None


def _is_quasi_random(chain: Array) -> bool:
    """Whether the draws fill 20 equally likely bins far more evenly than chance would."""
    counts, _ = np.histogram(scipy.special.ndtr(chain), bins=20, range=(0, 1))
    return bool(counts.var() < counts.mean() / 3)


def coarse_values(z: Array) -> str | None:
    """Independent runs of a continuous sampler do not keep landing on the same values."""
    runs = z[..., :_OPENING]
    if len(z) == 1:
        half = min(z.shape[2] // 2, _OPENING)
        runs = np.concatenate([z[..., :half], z[..., -half:]])
    for coordinate in runs.swapaxes(0, 1):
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


class Openings:
    """How each run began. Runs with different seeds never begin alike, even on two targets."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()

    def repeats(self, z: Array) -> bool:
        opening = z[0, 0, :_LONG_ENOUGH].round(4) + 0.0  # the sum makes −0 into 0
        if np.unique(opening).size < 5:
            return False
        seen_before = opening.tobytes() in self._seen
        self._seen.add(opening.tobytes())
        return seen_before
