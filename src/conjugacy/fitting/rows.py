"""The rows that the groups are made of, for the checks that totals cannot serve."""

from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array, Floats


class Sums(NamedTuple):
    """One value a group."""

    n: Array
    total: Array
    mean: Array
    """0 for a group without data."""


class Rows(NamedTuple):
    group: Array
    """Each row's group, by its number. Every group has a row."""
    worth: Array
    total: Array
    place: Array
    """Each row's number in the user's table."""

    def add_up(self, values: Array) -> Array:
        return np.bincount(self.group, values)

    def sums(self, share: Floats = 1.0) -> Sums:
        """With each row counted at this share of its worth."""
        n = self.add_up(share * self.worth)
        total = self.add_up(share * self.total)
        return Sums(n, total, total / np.where(n > 0, n, 1))

    def squares_about(self, means: Array) -> Array:
        """Each row's squared distance from its group's mean, times its worth."""
        deviations = self.total - self.worth * means[self.group]
        return deviations**2 / np.where(self.worth > 0, self.worth, 1)
