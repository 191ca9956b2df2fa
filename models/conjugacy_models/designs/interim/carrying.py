"""From one look to the next: the average of a function of the earlier statistic, given the later.

Given the later statistic, the earlier one is hypergeometric for successes, binomial for events, and
Normal for a mean. None of those depends on θ.
"""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data, ScalarLikelihood
from conjugacy_models.numerics.arrays import batch_slices

NODES_AN_SD = 5
"""The fewest values of a mean that a lattice has within the sd of anything that it must resolve."""

_REACH_IN_SD = 9
_ROWS_IN_A_BLOCK = 256
_LEAST_LOG_CHANCE = -500  # well clear of underflow


class Lattice(NamedTuple):
    """Evenly spaced values of the statistic at one look."""

    n: float
    first: float
    spacing: float
    size: int

    @property
    def statistics(self) -> Array:
        return self.first + self.spacing * np.arange(self.size)

    @property
    def last(self) -> float:
        return self.first + self.spacing * (self.size - 1)


def sd_between(likelihood: ScalarLikelihood, earlier: Array | float, later: Array | float) -> Array:
    """The sd of the mean at the earlier size, given the mean at the later one."""
    return np.sqrt(likelihood.unit_variance(0.0) * (later - earlier) / (earlier * later))


def carry(likelihood: ScalarLikelihood, before: Lattice, after: Lattice, values: Array) -> Array:
    """The values have the lattice along their first axis. Past its ends they stay as they are."""
    # Without data, a mean is that of one observation which the posterior ignores.
    if after.n == (before.n if likelihood.step else max(before.n, 1)) or after.n == 0:
        return values
    if not likelihood.step and values.ndim == 1:
        return _blurred(likelihood, before, after, values)
    carry_block = _block_of_counts if likelihood.step else _block_of_means
    carried = np.empty((after.size, *values.shape[1:]))
    statistics = after.statistics
    for rows in batch_slices(after.size, after.size if values.ndim == 1 else _ROWS_IN_A_BLOCK):
        later = Data(np.asarray(after.n), statistics[rows])
        carried[rows] = carry_block(likelihood, before, later, values)
    return carried


def _block_of_counts(
    likelihood: ScalarLikelihood, before: Lattice, later: Data, values: Array
) -> Array:
    """A ratio of two convolutions, at any θ that makes none of the later counts too unlikely."""
    totals = later.statistic
    u, _ = likelihood.locate(Data(later.n, totals[totals.size // 2]))

    def log_chances(n: Array, counts: Array) -> Array:
        is_possible = (counts >= 0) & (counts <= likelihood.possible(n).high)
        data = Data(n, np.where(is_possible, counts, 0))
        found = likelihood.log_kernel(u, data) + likelihood.log_constant(data)
        return np.where(is_possible, found, -np.inf)

    ends = totals[[0, -1]]
    if totals.size > 1 and log_chances(later.n, ends).min() < _LEAST_LOG_CHANCE:
        halves = [Data(later.n, half) for half in np.array_split(totals, 2)]
        return np.concatenate([_block_of_counts(likelihood, before, x, values) for x in halves])

    more = later.n - before.n
    low, high = likelihood.window(more, ends / later.n)
    added = np.arange(low[0], high[1] + 1)
    earlier = np.arange(totals[0] - added[-1], totals[-1] - added[0] + 1)
    of_added = np.exp(log_chances(more, added))
    of_earlier = np.exp(log_chances(np.asarray(before.n), earlier))
    given = np.take(values, (earlier - before.first).astype(int), axis=0, mode="clip")
    if values.ndim == 1:
        of_totals = np.convolve(of_earlier, of_added, "valid")
        return np.convolve(of_earlier * given, of_added, "valid") / of_totals
    joint = scipy.linalg.convolution_matrix(of_added, earlier.size, "valid") * of_earlier
    return joint / joint.sum(axis=1, keepdims=True) @ given


def _block_of_means(
    likelihood: ScalarLikelihood, before: Lattice, later: Data, values: Array
) -> Array:
    sd = sd_between(likelihood, max(before.n, 1), later.n) / before.spacing
    centres = (later.statistic - before.first) / before.spacing
    nodes = np.arange(int(centres[0] - _REACH_IN_SD * sd), int(centres[-1] + _REACH_IN_SD * sd))
    weights = scipy.special.softmax(-(((nodes - centres[:, None]) / sd) ** 2) / 2, axis=1)
    return weights @ np.take(values, nodes, axis=0, mode="clip")


def _blurred(likelihood: ScalarLikelihood, before: Lattice, after: Lattice, values: Array) -> Array:
    """For one arm, whose lattices are all parts of one. The average is then a convolution."""
    sd = sd_between(likelihood, before.n, after.n) / before.spacing
    margin = int(_REACH_IN_SD * sd) + 1
    size = scipy.fft.next_fast_len(after.size + 2 * margin, real=True)
    start = round((after.first - before.first) / before.spacing) - margin
    padded = np.take(values, start + np.arange(size), mode="clip")
    spectrum = scipy.ndimage.fourier_gaussian(scipy.fft.rfft(padded), sd, n=size)
    return scipy.fft.irfft(spectrum, size)[margin : margin + after.size]
