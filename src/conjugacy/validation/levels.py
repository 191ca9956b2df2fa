"""How the chance of a false alarm is divided among a sampler's tests.

A suspicion only asks for more draws. A failure needs evidence that is decisive over all rounds,
or an alarm. The levels of those add up to 0.04%, which leaves room below 0.1% for the tests being
approximate.
"""

from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array


class Levels(NamedTuple):
    """Chances under a right sampler, each over the whole suite."""

    targets: float
    pooled: float
    alarms: float


TO_FAIL = Levels(targets=2.5e-4, pooled=1e-4, alarms=0.5e-4)
TO_SUSPECT = Levels(targets=0.05, pooled=0.02, alarms=0.005)

# Errors are likeliest in the first of these, which therefore get the most.
_WEIGHTS = {
    "mean": 8,
    "variance": 8,
    "correlation": 6,
    "cdf": 4,
    "dependence": 4,
    "skew": 2,
    "tails": 2,
    "conditional mean": 2,
    "conditional variance": 2,
    "conditional shape": 1,
    "shared spread": 1,
    "start": 1,
}


def shares_of(kinds: Array) -> Array:
    """Each test's share of one target's level. Tests of one kind share equally."""
    names, index, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    weights = np.array([_WEIGHTS[name] for name in names])
    return (weights / weights.sum() / counts)[index]


def share_of_run(number: int) -> float:
    """For a test that is made on every run, counted from 1. These shares add up to 1."""
    return 1 / (number * (number + 1))
