"""Argument checks. Every error names the argument and what was given."""

import reprlib
from collections.abc import Collection, Sequence
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
"""A NumPy array of floats, indices or flags."""
type Floats = float | Array
"""A checked number or array of numbers, ready for arithmetic."""
type Numbers = ArrayLike
"""A number, a list or an array, as a user gives it."""
type Seed = int | np.random.SeedSequence | np.random.Generator | None
type Size = int | Sequence[int] | None
"""The shape of an array of random draws."""
type Index = int | slice | Array | tuple[int | slice | Array | EllipsisType | None, ...]
"""What goes between the brackets of an array."""
type Tensor = Any
"""A PyTensor variable, or an array in code that serves both. PyMC gives these no type."""

MAX_N = 10**9
"""The largest sample size for which exact results are computed."""
MAX_SEARCHED_N = 10**7
"""The largest that a search for a size or for a prior tries."""
MAX_COUNT = 2**53
"""Past this, a float cannot hold every whole number."""


def require(holds: Numbers, name: str, rule: str, values: Numbers) -> None:
    """Raise unless `holds` is true everywhere, quoting the first value that breaks the rule."""
    broken = np.logical_not(holds)
    if np.any(broken):
        first = np.broadcast_to(values, broken.shape)[broken][0]
        raise ValueError(f"{name} must be {rule}, got {first:.15g}")


def numeric(name: str, values: object) -> Array:
    """The values as an array of floats. Text, dates and masked entries are refused."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or values is None or np.ma.is_masked(values):
            raise TypeError
        return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be numeric, got {reprlib.repr(values)}") from None


def finite(name: str, values: object) -> Array:
    array = numeric(name, values)
    require(np.isfinite(array), name, "finite", array)
    return array


def number(name: str, value: object) -> float:
    array = finite(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be a single number, got {reprlib.repr(value)}")
    return float(array)


def positive(name: str, value: object) -> float:
    checked = number(name, value)
    require(checked > 0, name, "positive", checked)
    return checked


def probability(name: str, value: object) -> float:
    checked = number(name, value)
    require(0 < checked < 1, name, "strictly between 0 and 1", checked)
    return checked


def counts(name: str, values: object, least: float = 0, most: float = MAX_COUNT) -> Array:
    array = finite(name, values)
    require(array == np.round(array), name, "a whole number", array)
    require(array >= least, name, f"at least {least:,}", array)
    require(array <= most, name, f"at most {most:,}", array)
    return array


def count(name: str, value: object, least: float = 0, most: float = MAX_COUNT) -> int:
    return int(counts(name, number(name, value), least, most))


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def seed(value: object) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, got {value!r}")
    return int(value)
