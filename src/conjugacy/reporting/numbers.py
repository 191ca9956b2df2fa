"""Numbers for reading."""

import math
from typing import Any


def number(value: Any, digits: int = 3) -> str:
    value = float(value)
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if abs(value) < 1e12 and (value.is_integer() or abs(value) >= 10 ** (digits - 1)):
        return f"{value + 0.0:,.0f}".replace("-", "−")
    return f"{value:.{digits}g}".replace("-", "−")


def to_scale(value: float, scale: float) -> str:
    """Rounded to the second digit of `scale`, such as an estimate's sd."""
    if not (0 < scale < math.inf and math.isfinite(value)):
        return number(value, 4)
    decimals = 1 - math.floor(math.log10(scale))
    if decimals > 8 and abs(value) < 1e-4:
        return number(value, max(2, 2 + round(math.log10(abs(value) / scale + 1))))
    return f"{round(value, decimals) + 0.0:,.{max(decimals, 0)}f}".replace("-", "−")


def with_error(value: float, error: float) -> str:
    return "–" if math.isnan(value) else f"{to_scale(value, error)} ± {to_scale(error, error)}"


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def percent_range(shares: Any) -> str:
    low, high = percent(shares.min()), percent(shares.max())
    return low if low == high else f"{low} to {high}"


def chance(probability: float) -> str:
    """A probability, never rounded to certainty."""
    if probability < 1e-6:
        return "under 1 in a million"
    return (
        "over 99.99%"
        if probability > 0.9999
        else f"{number(100 * probability, 4 if probability > 0.99 else 3)}%"
    )


def plural(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if number(count) == '1' else 's'}"
