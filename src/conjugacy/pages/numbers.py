"""Numbers for reading."""

import math
from collections.abc import Iterable
from typing import SupportsFloat

_TYPED_DIGITS = 7
_ALL_DIGITS = 17  # these tell any two doubles apart


def number(value: SupportsFloat, digits: int = 3) -> str:
    value = float(value)
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if abs(value) < 1e12 and (value.is_integer() or abs(value) >= 10 ** (digits - 1)):
        return f"{value + 0.0:,.0f}".replace("-", "−")
    return f"{value:,.{digits}g}".replace("-", "−")


def digits_to_tell_apart(values: Iterable[float], least: int = 3) -> int:
    """The fewest significant digits at which different values read differently."""
    distinct = {float(value) for value in values if not math.isnan(value)}
    for digits in range(least, _ALL_DIGITS):
        if len({f"{value:.{digits}g}" for value in distinct}) == len(distinct):
            return digits
    return _ALL_DIGITS


def labels(values: Iterable[float]) -> dict[float, str]:
    """A different label for each setting. One that is short enough to have been typed is whole.

    >>> list(labels([250, 250.2, 1 / 3]).values())
    ['250', '250.2', '0.3333']
    """
    distinct = dict.fromkeys(float(value) for value in values if not math.isnan(value))

    def label(value: float, digits: int) -> str:
        typed = float(f"{value:.{_TYPED_DIGITS}g}") == value
        return number(value, _TYPED_DIGITS if typed else digits)

    for digits in range(digits_to_tell_apart(distinct), _ALL_DIGITS + 1):
        found = {value: label(value, digits) for value in distinct}
        if len(set(found.values())) == len(found):
            break
    return found


def to_scale(value: float, scale: float) -> str:
    """Rounded to the second digit of `scale`, such as an estimate's sd."""
    if not (0 < scale < math.inf and math.isfinite(value)):
        return number(value, 4)
    decimals = 1 - math.floor(math.log10(scale))
    if decimals > 8 and abs(value) < 1e-4:
        return number(value, max(2, 2 + round(math.log10(abs(value) / scale + 1))))
    return f"{round(value, decimals) + 0.0:,.{max(decimals, 0)}f}".replace("-", "−")


def span(lower: float, upper: float, scale: float) -> str:
    return f"{to_scale(lower, scale)} to {to_scale(upper, scale)}"


def with_error(value: float, error: float) -> str:
    if math.isnan(value):
        return "–"
    if error < 1e-14 * abs(value):  # rounding, where every replication is the same
        error = 0
    return f"{to_scale(value, error)} ± {to_scale(error, error)}"


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def level(prob: float) -> str:
    """An interval's probability as it was given: 0.9999 is not 100%."""
    return f"{100 * prob:.14g}%"


def percent_range(shares: Iterable[float]) -> str:
    known = [share for share in shares if not math.isnan(share)]
    low = percent(min(known, default=math.nan))
    high = percent(max(known, default=math.nan))
    return low if low == high else f"{low} to {high}"


def chance(probability: float) -> str:
    """A probability, never rounded to certainty."""
    if probability < 1e-6:
        return "under 1 in a million"
    if probability > 0.9999:
        return "over 99.99%"
    digits = 4 if probability > 0.99 else 3
    return f"{number(100 * probability, digits)}%"


def rough_chance(probability: float) -> str:
    """To two digits, which is all that a check's probability deserves.

    >>> rough_chance(0.01234), rough_chance(0.996)
    ('1.2%', 'over 99%')
    """
    return "over 99%" if probability > 0.99 else chance(float(f"{probability:.2g}"))


def some_of(shown: int, total: int, things: str, source: str) -> str:
    """What a caption must add if its figure or table leaves something out.

    >>> some_of(6, 8, "cells", "summary.csv"), some_of(8, 8, "cells", "summary.csv")
    (' These are 6 of 8 cells; summary.csv has them all.', '')
    """
    if shown >= total:
        return ""
    opening = "This is" if shown == 1 else "These are"
    return f" {opening} {shown:,} of {total:,} {things}; {source} has them all."


def plural(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if number(count) == '1' else 's'}"
