"""Where each true value lies among its fit's draws (Talts et al. 2018).

A rank is given as a fraction, (draws below + a uniform number × (ties + 1)) / (draws + 1). Among
any number of independent draws from the right posterior it is exactly uniform on (0, 1), so each
fit can be thinned by its own autocorrelation time.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array

_LEAST_TRUSTED_ESS = 25


class Ranks(NamedTuple):
    """Fits along the first axis, and quantities along any second."""

    thinned: Array
    """Among nearly independent draws. The tests use these."""
    as_sampled: Array
    """Among all the draws, from which a user would take an interval."""
    independent_draws: Array
    all_tied: Array
    """Whether no draw differs from the true value."""


def count_draws(truth: Array, draws: Array) -> dict[str, Array]:
    """How many draws lie below and above the truth, when thinned by 1, 2, 4, … down to one draw.

    The truth is (fit, quantity), the draws are (fit, quantity, draw), and the counts are
    (fit, quantity, thinning). Only these need be kept until a fit's ESS is known.
    """
    tolerance = _rounding(truth, draws)
    latest_first = draws[..., ::-1]
    steps = _thinnings(draws.shape[-1])

    def counts(beyond: Array) -> Array:
        return np.stack([np.count_nonzero(beyond[..., ::step], axis=-1) for step in steps], axis=-1)

    return {
        "below": counts(latest_first < (truth - tolerance)[..., None]),
        "above": counts(latest_first > (truth + tolerance)[..., None]),
    }


def _rounding(truth: Array, draws: Array) -> Array:
    """The gap that counts as a tie, since two libraries compute the truth and the draws.

    It shrinks for a quantity whose spread is tiny beside its size, such as a timestamp.
    """
    size = np.where(np.isfinite(truth), np.abs(truth), 0.0)
    with np.errstate(invalid="ignore"):
        spread = np.nan_to_num(np.ptp(draws, axis=-1))
    return np.clip(1e-6 * spread, 1e-12 * size, 1e-9 * size)


def _thinnings(draws: int) -> list[int]:
    return [2**power for power in range((draws - 1).bit_length() + 1)]


def rank(counts: Mapping[str, Array], draws: int, ess: Array, rng: np.random.Generator) -> Ranks:
    """From `count_draws` on this many draws a fit, and each fit's least ESS.

    A fit keeps no more draws than its ESS. A very small ESS cannot be estimated, so such a fit
    keeps a single draw, which needs no independence.
    """
    lengths = np.array([len(range(0, draws, step)) for step in _thinnings(draws)])
    most_kept = np.where(ess >= _LEAST_TRUSTED_ESS, ess, 1)
    chosen = np.argmax(lengths <= most_kept[:, None], axis=1)
    fits = np.arange(len(ess))
    below = counts["below"]
    above = counts["above"]
    uniform = rng.uniform(size=below.shape[:2])

    def fraction(thinning: Array) -> Array:
        length = lengths[thinning][:, None]
        lower = below[fits, :, thinning]
        ties = length - lower - above[fits, :, thinning]
        return (lower + uniform * (ties + 1)) / (length + 1)

    return Ranks(
        thinned=fraction(chosen),
        as_sampled=fraction(np.zeros_like(chosen)),
        independent_draws=lengths[chosen],
        all_tied=below[..., 0] + above[..., 0] == 0,
    )


def allowance(independent_draws: Array) -> float:
    """How far the autocorrelation that thinning leaves can move the chance of a rank below a level.

    Thinning by the autocorrelation time leaves a time under 2, so that L draws are worth at least
    L/2. That moves a sample quantile's level by about half a rank at most.
    """
    return float(np.mean(0.5 / (independent_draws + 1)))
