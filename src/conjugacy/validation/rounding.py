"""Draws that were saved as text, and so stand for any value that rounds to them.

Each is given a score at random within its interval, in proportion to the exact probability.
Right draws then have exactly standard normal scores again, however they were rounded.
"""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.validation.scores import score_at
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE
from conjugacy_models.targets.margins import Margin

USUAL_DIGITS = 6
"""What CmdStan and C's `%g` write."""

_MOST_DIGITS = 14
_ARITHMETIC = 1e-15  # the relative error that parsing and dividing can leave
_DECIMAL_STEPS = [10.0**-places for places in range(16)]
_INSPECTED = 10_000
_SMALLEST = 1e-290


class Rounding(NamedTuple):
    """A writer fixes one of these. The other is then too fine to matter."""

    digits: int
    decimal_step: float

    def step_at(self, values: Array) -> Array:
        return np.maximum(_last_place(values, self.digits), self.decimal_step)


class Unrounded(NamedTuple):
    scores: Array
    widest: float
    """The greatest probability that one saved value stands for."""


def _last_place(values: Array, digits: int) -> Array:
    exponent = np.floor(np.log10(np.maximum(np.abs(values), _SMALLEST)))
    return 10.0 ** (exponent - digits + 1)


def _are_multiples(values: Array, step: Array | float) -> bool:
    multiples = values / step
    return np.allclose(multiples, np.round(multiples), rtol=_ARITHMETIC, atol=0)


def find_rounding(theta: Array, from_file: bool) -> Rounding | None:
    """A file may have any number of digits. Elsewhere, fewer than usual is the sampler's doing."""
    values = np.unique(theta.flat[:: max(1, theta.size // _INSPECTED)])
    if values.size < 3:  # too few to show a format
        return Rounding(USUAL_DIGITS, decimal_step=0.0)
    lengths = range(1, _MOST_DIGITS + 1)
    digits = next((n for n in lengths if _are_multiples(values, _last_place(values, n))), None)
    if digits is None:
        return None
    # A step far above a value would pass for one that it is a multiple of.
    smallest = np.abs(values[values != 0]).min()
    steps = [step for step in _DECIMAL_STEPS if step <= 1.001 * smallest]
    decimal_step = next((step for step in steps if _are_multiples(values, step)), 0.0)
    is_usual = digits >= USUAL_DIGITS or decimal_step <= 10.0**-USUAL_DIGITS
    return Rounding(digits, decimal_step) if from_file or is_usual else None


def unround(
    theta: Array, rounding: Rounding, margin: Margin, rng: np.random.Generator
) -> Unrounded:
    # The step towards zero is ten times finer at a power of ten.
    inward = rounding.step_at(theta * (1 - 1e-12))
    outward = rounding.step_at(theta)
    low = score_at(theta - np.where(theta > 0, inward, outward) / 2, margin)
    high = score_at(theta + np.where(theta > 0, outward, inward) / 2, margin)
    side = np.where(high > -low, -1, 1)  # probabilities are precise in the lower tail
    start = scipy.special.ndtr(side * low)
    span = scipy.special.ndtr(side * high) - start
    scores = side * scipy.special.ndtri(start + span * rng.random(theta.shape))
    return Unrounded(np.clip(scores, -MAX_SCORE, MAX_SCORE), float(np.abs(span).max()))
