"""A bounded number of a cell's replications, one by one, and the true values where fits failed."""

from typing import NamedTuple

import numpy as np

from conjugacy.sampling.convergence import Fits
from conjugacy_models.checks import Array


class Listing(NamedTuple):
    """Replications are along the first axis of each array, and quantities along the second."""

    most_listed: Array
    lowest_truth: Array
    """Over all the replications, listed or not. This and the next have only the quantities."""
    highest_truth: Array
    listed_truth: Array
    estimate: Array
    lower: Array
    upper: Array
    converged: Array
    failed_truth: Array

    @classmethod
    def of(cls, truth: Array, fits: Fits | None, start: int, most: int) -> "Listing":
        """Of the replications from `start` on. Without fits, none is listed."""
        if fits is None:
            estimate = lower = upper = truth[:0]
            converged = np.ones(0, dtype=bool)
        else:
            estimate, lower, upper = fits.summary.mean, fits.summary.lower, fits.summary.upper
            converged = fits.converged
        listed = slice(int(np.clip(most - start, 0, len(converged))))
        return cls(
            most_listed=np.asarray(most),
            lowest_truth=truth.min(axis=0),
            highest_truth=truth.max(axis=0),
            listed_truth=truth[listed],
            estimate=estimate[listed],
            lower=lower[listed],
            upper=upper[listed],
            converged=converged[listed],
            failed_truth=truth[np.flatnonzero(~converged)[:most]],
        )

    def merge(self, later: "Listing") -> "Listing":
        def joined(own: Array, other: Array) -> Array:
            return np.concatenate([own, other])[: int(self.most_listed)]

        return Listing(
            most_listed=self.most_listed,
            lowest_truth=np.minimum(self.lowest_truth, later.lowest_truth),
            highest_truth=np.maximum(self.highest_truth, later.highest_truth),
            listed_truth=joined(self.listed_truth, later.listed_truth),
            estimate=joined(self.estimate, later.estimate),
            lower=joined(self.lower, later.lower),
            upper=joined(self.upper, later.upper),
            converged=joined(self.converged, later.converged),
            failed_truth=joined(self.failed_truth, later.failed_truth),
        )
