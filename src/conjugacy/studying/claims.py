"""Claims that set exact values against estimates, judged together."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from conjugacy.pages.numbers import number, plural, to_scale, with_error
from conjugacy_models.checks import Array

FALSE_ALARM = 0.001
"""The chance that a page of true claims has one that disagrees."""

_METHOD_NAMES = {"simulated": "simulation", "mcmc": "MCMC"}


class Estimates(NamedTuple):
    """Estimates with their Monte Carlo standard errors, and the method that gave them."""

    values: ArrayLike
    mcse: ArrayLike
    method: str

    @classmethod
    def of_replications(cls, replications: ArrayLike, method: str) -> Self:
        """The means along the last axis.

        >>> Estimates.of_replications([1, 3], "simulation").mcse.item()
        1.0
        """
        values = np.atleast_1d(np.asarray(replications, dtype=float))
        count = values.shape[-1]
        if count < 2:
            raise ValueError("an estimate needs its mcse, or at least 2 replications")
        mcse = values.std(axis=-1, ddof=1) / np.sqrt(count)
        return cls(values.mean(axis=-1), mcse, method)

    @classmethod
    def of_rows(cls, rows: pd.DataFrame) -> Self:
        """The estimates in rows of a sweep's summary."""
        methods = [_METHOD_NAMES.get(method, method) for method in rows["method"].unique()]
        return cls(rows["value"].to_numpy(), rows["mcse"].to_numpy(), " and ".join(methods))


class Claim(NamedTuple):
    """A statement, with the exact values that it rests on and an estimate of each.

    Examples
    --------
    >>> claim = Claim.of("The coin is fair.", 0.5, Estimates(0.52, 0.01, "simulation"))
    >>> claim.gaps.round(1).tolist()
    [2.0]
    >>> verdicts([claim])
    [True]
    """

    statement: str
    exact: Array
    estimate: Array
    mcse: Array
    method: str
    holds: bool
    """Whether the exact values bear out what the statement says of them."""

    @classmethod
    def of(cls, statement: str, exact: ArrayLike, found: Estimates, holds: bool = True) -> Self:
        """Pair each exact value with its estimate, by NumPy's broadcasting."""
        exact, estimate, mcse = np.broadcast_arrays(
            np.asarray(exact, dtype=float),
            np.asarray(found.values, dtype=float),
            np.asarray(found.mcse, dtype=float),
        )
        if not exact.size:
            raise ValueError(f"the claim {statement!r} has nothing to compare")
        return cls(statement, exact.ravel(), estimate.ravel(), mcse.ravel(), found.method, holds)

    @property
    def gaps(self) -> Array:
        """How far each estimate is from its exact value, in MCSE. A missing one is far off."""
        rounding = 1e-12 * np.abs(self.exact) + 1e-300  # all that is allowed where the MCSE is 0
        gaps = np.abs(self.estimate - self.exact) / (self.mcse + rounding)
        return np.nan_to_num(gaps, nan=np.inf)


def comparisons(claims: Sequence[Claim]) -> int:
    return sum(claim.exact.size for claim in claims)


def largest_gap_allowed(claims: Sequence[Claim]) -> float:
    """Bonferroni's limit, in MCSE, which holds however the comparisons depend on each other."""
    each_tail = FALSE_ALARM / 2 / comparisons(claims)
    return float(-scipy.special.ndtri(each_tail))


def verdicts(claims: Sequence[Claim]) -> list[bool]:
    """Whether each claim agrees."""
    if not claims:
        return []
    limit = largest_gap_allowed(claims)
    return [claim.holds and bool(claim.gaps.max() <= limit) for claim in claims]


def rule(claims: Sequence[Claim]) -> str:
    """How these claims are judged, for the reader of the page."""
    return (
        "A claim agrees if its exact values bear it out, and every estimate is within "
        f"{largest_gap_allowed(claims):.2f} Monte Carlo standard errors (MCSE) of its exact value. "
        f"That limit allows for {plural(comparisons(claims), 'comparison')}, so that chance alone "
        f"fails this page about once in {1 / FALSE_ALARM:,.0f} runs. "
        "Each row shows its worst comparison."
    )


def claims_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """Each claim at the comparison where it does worst."""
    rows = []
    for claim, agrees in zip(claims, verdicts(claims), strict=True):
        worst = claim.gaps.argmax()
        rows.append(
            {
                "claim": claim.statement,
                "verdict": "agrees" if agrees else "DISAGREES",
                "exact": to_scale(claim.exact[worst], claim.mcse[worst]),
                "estimate ± MCSE": with_error(claim.estimate[worst], claim.mcse[worst]),
                "by": claim.method,
                "gap in MCSE": number(round(claim.gaps[worst], 1)),
                "worst of": claim.exact.size,
            }
        )
    return pd.DataFrame(rows)
