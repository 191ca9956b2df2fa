"""Simulated figures and their Monte Carlo standard errors, from moments that merge by block.

The standard errors follow Morris, White and Crowther (2019).
"""

from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array

_FEW_REPLICATIONS = 10
_USUAL_KURTOSIS = 6  # twice a Normal's


class SimulatedFigure(NamedTuple):
    value: float
    mcse: float


class Moments(NamedTuple):
    size: float
    mean: float
    squares: float
    """The sum of the squared deviations from the mean. The next two fields are such sums too."""
    cubes: float
    fourth_powers: float


def moments_of(values: Array) -> Moments:
    mean = values.mean()
    deviations = values - mean
    squares = deviations * deviations
    return Moments(
        size=values.size,
        mean=mean,
        squares=squares.sum(),
        cubes=np.dot(squares, deviations),
        fourth_powers=np.dot(squares, squares),
    )


def merge(first: Moments, second: Moments) -> Moments:
    """The moments of two sets of values taken together."""
    size = first.size + second.size
    mean = first.mean + (second.mean - first.mean) * second.size / size
    squares = cubes = fourth_powers = 0.0
    for part in (first, second):
        # The binomial theorem restates each part's sums about the common mean.
        shift = part.mean - mean
        squares += part.size * shift**2 + part.squares
        cubes += part.size * shift**3 + 3 * part.squares * shift + part.cubes
        fourth_powers += (
            part.size * shift**4
            + 6 * part.squares * shift**2
            + 4 * part.cubes * shift
            + part.fourth_powers
        )
    return Moments(size, mean, squares, cubes, fourth_powers)


def mean(moments: Moments) -> SimulatedFigure:
    sample_variance = moments.squares / (moments.size - 1)
    return SimulatedFigure(moments.mean, np.sqrt(sample_variance / moments.size))


def variance(moments: Moments) -> SimulatedFigure:
    size = moments.size
    second = moments.squares / size
    fourth = moments.fourth_powers / size
    # The finite-sample term is all the uncertainty there is for two equally likely outcomes.
    spread = fourth - second**2 * (size - 3) / (size - 1)
    return SimulatedFigure(moments.squares / (size - 1), np.sqrt(max(spread, 0) / size))


def mean_square(moments: Moments) -> SimulatedFigure:
    size = moments.size
    centre = moments.mean
    second = moments.squares / size
    third = moments.cubes / size
    fourth = moments.fourth_powers / size
    spread = fourth - second**2 + 4 * centre * third + 4 * centre**2 * second
    return SimulatedFigure(centre**2 + second, np.sqrt(max(spread, 0) / (size - 1)))


def sd(moments: Moments) -> SimulatedFigure:
    return _root(variance(moments))


def root_mean_square(moments: Moments) -> SimulatedFigure:
    return _root(mean_square(moments))


def _root(figure: SimulatedFigure) -> SimulatedFigure:
    """Its error is by the delta method."""
    root = np.sqrt(figure.value)
    return SimulatedFigure(root, figure.mcse / (2 * root) if root else 0.0)


def is_dominated(moments: Moments, about: float = 0.0) -> bool:
    """Whether a few replications carry the sum of the squared distances d from `about`.

    In effect (Σd²)² / Σd⁴ of them do: a third for Normal values, but about two for Cauchy values,
    however many there are. Few means under 10, and under a sixth of them all.
    """
    size = moments.size
    shift = moments.mean - about
    squares = size * shift**2 + moments.squares
    fourth_powers = (
        size * shift**4
        + 6 * moments.squares * shift**2
        + 4 * moments.cubes * shift
        + moments.fourth_powers
    )
    few = min(_FEW_REPLICATIONS, size / _USUAL_KURTOSIS)
    return bool(squares**2 < few * fourth_powers)


def rate(moments: Moments) -> SimulatedFigure:
    """A rate seen as 0 or 1 gets the error that one contrary replication would give it."""
    size = moments.size
    value = np.round(moments.mean * size) / size
    away_from_ends = np.clip(value, 1 / (size + 1), size / (size + 1))
    return SimulatedFigure(value, np.sqrt(away_from_ends * (1 - away_from_ends) / size))
