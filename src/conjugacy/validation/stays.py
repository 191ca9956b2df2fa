"""Stretches in which a chain does not move. Scores have shape (chain, dim, draw).

A right sampler can be sticky in a tail, as MALA is against a steep wall: it seldom gets in, and
then stays for long. Most runs of it lack that tail, which is no proof of a fault.
"""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array

_BEYOND_CHANCE = 1.5  # times the longest stay that a steady rate of rejection would give
_UNSEEN_IN_STAYS = 12  # set from the runs of adaptive MALA on `beta-near-0` that lack most
_MOST_UNSEEN = 0.01
_TAIL = 1.0


class Stay(NamedTuple):
    length: int
    score: float


def longest_stay(series: Array) -> Stay:
    lasts = np.append(np.flatnonzero(series[1:] != series[:-1]), series.size - 1)
    lengths = np.diff(lasts, prepend=-1)
    longest = lengths.argmax()
    return Stay(int(lengths[longest]), float(series[lasts[longest]]))


def unseen_draws(z: Array) -> float:
    """How many draws may be missing from a tail in which the chains were seen to stick."""
    chains, _, length = z.shape
    draws = chains * length
    repeat_rates = np.count_nonzero(z[..., 1:] == z[..., :-1], axis=2) / length
    excess = np.zeros(chains)
    for chain, coordinate in np.argwhere(repeat_rates > 0):
        stay = longest_stay(z[chain, coordinate])
        by_chance = np.log(draws) / -np.log(repeat_rates[chain, coordinate])
        if abs(stay.score) > _TAIL:
            excess[chain] = max(excess[chain], stay.length - _BEYOND_CHANCE * by_chance)
    if not excess.any():
        return 0.0
    # No more can be missing than lies beyond the point that a typical chain reaches.
    reach = np.median([z.max(axis=2), -z.min(axis=2)], axis=1).min()
    share = min(scipy.special.ndtr(-reach), _MOST_UNSEEN)
    return min(_UNSEEN_IN_STAYS * excess.sum(), share * draws)
