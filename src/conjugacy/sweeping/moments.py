"""Simulated figures and their Monte Carlo standard errors, from moments that merge by block.

The standard errors follow Morris, White and Crowther (2019).
"""

from math import comb
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array


class Estimate(NamedTuple):
    value: float
    mcse: float


def moments_of(values: Array) -> Array:
    """The count, the mean, and the sums of the deviations' second to fourth powers."""
    mean = values.mean()
    deviations = values - mean
    squares = deviations * deviations
    return np.array([values.size, mean, squares.sum(), squares @ deviations, squares @ squares])


def merge(first: Array, second: Array) -> Array:
    count = first[0] + second[0]
    mean = first[1] + (second[1] - first[1]) * second[0] / count
    merged = np.array([count, mean, 0, 0, 0])
    for part in (first, second):
        sums, shift = [part[0], 0, *part[2:]], part[1] - mean
        for power in (2, 3, 4):
            merged[power] += sum(
                comb(power, j) * sums[j] * shift ** (power - j) for j in range(power + 1)
            )
    return merged


def mean(moments: Array) -> Estimate:
    count = moments[0]
    return Estimate(moments[1], np.sqrt(moments[2] / (count - 1) / count))


def variance(moments: Array) -> Estimate:
    count, second, fourth = moments[0], moments[2] / moments[0], moments[4] / moments[0]
    # The finite-sample term is all the uncertainty there is for two equally likely outcomes.
    spread = fourth - second**2 * (count - 3) / (count - 1)
    return Estimate(moments[2] / (count - 1), np.sqrt(max(spread, 0) / count))


def mean_square(moments: Array) -> Estimate:
    count, centre = moments[:2]
    second, third, fourth = moments[2:] / count
    spread = fourth - second**2 + 4 * centre * third + 4 * centre**2 * second
    return Estimate(centre**2 + second, np.sqrt(max(spread, 0) / (count - 1)))


def rate(moments: Array) -> Estimate:
    """A rate seen as 0 or 1 gets the error that one contrary replication would give it."""
    count = moments[0]
    value = np.round(moments[1] * count) / count
    away_from_ends = np.clip(value, 1 / (count + 1), count / (count + 1))
    return Estimate(value, np.sqrt(away_from_ends * (1 - away_from_ends) / count))
