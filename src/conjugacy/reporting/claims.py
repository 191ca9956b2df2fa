"""Claims that set exact values against estimates, judged together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from conjugacy.reporting.numbers import number, to_scale, with_error
from conjugacy_models.checks import Array

FALSE_ALARM = 0.001


class Claim(NamedTuple):
    statement: str
    exact: Array
    estimate: Array
    mcse: Array
    method: str
    holds: bool
    """Whether the exact values bear out what the statement says of them."""

    @property
    def scores(self) -> Array:
        rounding = 1e-12 * np.abs(self.exact) + 1e-300
        return np.nan_to_num(
            np.abs(self.estimate - self.exact) / (self.mcse + rounding), nan=np.inf
        )


def comparisons(claims: Sequence[Claim]) -> int:
    return sum(claim.exact.size for claim in claims)


def critical_score(claims: Sequence[Claim]) -> float:
    """Bonferroni's, which holds however the comparisons depend on each other."""
    return float(-scipy.special.ndtri(FALSE_ALARM / 2 / comparisons(claims)))


def verdicts(claims: Sequence[Claim]) -> list[bool]:
    return [claim.holds and bool(claim.scores.max() <= critical_score(claims)) for claim in claims]


def claims_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """Each claim at the comparison where it does worst."""
    rows = []
    for claim, agrees in zip(claims, verdicts(claims), strict=True):
        worst = claim.scores.argmax()
        rows.append(
            {
                "claim": claim.statement,
                "verdict": "agrees" if agrees else "DISAGREES",
                "exact": to_scale(claim.exact[worst], claim.mcse[worst]),
                "estimate ± MCSE": with_error(claim.estimate[worst], claim.mcse[worst]),
                "by": claim.method,
                "gap in MCSE": number(round(claim.scores[worst], 1)),
                "worst of": claim.exact.size,
            }
        )
    return pd.DataFrame(rows)
