"""What an estimator gave in each replication, and the series that its measures summarise."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from conjugacy.storage.work import Arrays
from conjugacy_models.checks import Array

_ROUNDING = 1e-12  # between a true value from NumPy and the same value from a sampler


class Records(NamedTuple):
    """Of one estimator and one quantity, by replication. NaN stands for what it did not give."""

    truth: Array
    estimate: Array
    se: Array
    lower: Array
    upper: Array
    rejected: Array
    """1 where it rejects the null value, and otherwise 0."""
    converged: Array
    """False where the fit did not converge, or where the user's estimator failed."""

    def take(self, replications: Array | slice) -> "Records":
        return Records(*(field[replications] for field in self))

    def gives(self, kind: str) -> Array:
        """Whether each replication has a value in this series."""
        match kind:
            case "failed":
                return np.ones(self.truth.shape, dtype=bool)
            case "se" | "posterior_variance":
                return ~np.isnan(self.se)
            case "covered" | "covered_less_bias" | "width":
                return ~np.isnan(self.lower)
            case "rejected":
                return ~np.isnan(self.rejected)
        return ~np.isnan(self.estimate)

    def series(self, kind: str) -> Array:
        """`kind` is a key of `MEASURES_OF`."""
        match kind:
            case "error":
                return self.estimate - self.truth
            case "absolute_error":
                return np.abs(self.series("error"))
            case "se":
                return self.se
            case "posterior_variance":
                return self.se**2
            case "covered":
                return self._holds(self.truth)
            case "covered_less_bias":
                return self._holds(self.truth + self.series("error").mean())
            case "width":  # an infinite one has no Monte Carlo error, and so no figure
                widths = self.upper - self.lower
                return np.where(np.isinf(widths), np.nan, widths)
            case "rejected":
                return self.rejected.astype(float)
            case "failed":
                return np.isnan(self.estimate).astype(float)
        raise KeyError(kind)

    def _holds(self, values: Array) -> Array:
        """An interval includes its ends, since a quantity may be discrete or constant."""
        slack = _ROUNDING * np.abs(values)
        return ((self.lower - slack <= values) & (values <= self.upper + slack)).astype(float)


class Whose(NamedTuple):
    quantity: str
    estimator: str
    method: str
    """Either "simulated", which needs no sampler, or "mcmc"."""


class Listing(NamedTuple):
    """A stretch of a cell's replications, one by one."""

    records: Mapping[Whose, Records]
    data_totals: Mapping[str, float]
    """The sum of each variable's absolute values, which shows if two cells had other data."""

    def to_arrays(self) -> Arrays:
        return {
            "whose": np.array(list(self.records)),
            "records": np.array(list(self.records.values())),
            "data_names": np.array(list(self.data_totals)),
            "data_totals": np.array(list(self.data_totals.values())),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        if "records" not in arrays:
            return None
        records = zip(arrays["whose"].tolist(), arrays["records"], strict=True)
        totals = zip(arrays["data_names"].tolist(), arrays["data_totals"].tolist(), strict=True)
        return cls({Whose(*whose): Records(*fields) for whose, fields in records}, dict(totals))
