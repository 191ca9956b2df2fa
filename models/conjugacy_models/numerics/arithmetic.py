"""Arithmetic that keeps its digits at extreme strengths, and root finding over arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy

from conjugacy_models.checks import Array

type IndexedFunction = Callable[[Array, Array], Array]

_STIRLING_FROM = 100.0
_VALUES_AT_ONCE = 200_000


def slices(count: int, values_each: int) -> Iterator[slice]:
    """Cut `count` items into pieces whose arrays stay small."""
    size = max(1, _VALUES_AT_ONCE // values_each)
    return (slice(first, first + size) for first in range(0, count, size))


def log_rising(base: Any, steps: Any, xp: Any = np) -> Any:
    """log Γ(base + steps) − log Γ(base), without cancellation for a large base.

    `xp` is NumPy or `pytensor.tensor`.
    """
    gammaln = scipy.special.gammaln if xp is np else xp.gammaln
    small = xp.minimum(base, _STIRLING_FROM)
    directly = gammaln(small + steps) - gammaln(small)
    if xp is np and np.all(base < _STIRLING_FROM):
        return directly
    large = xp.maximum(base, _STIRLING_FROM)
    by_stirling = (
        (large - 0.5) * xp.log1p(steps / large)
        + steps * (xp.log(large + steps) - 1)
        + (stirling_remainder(large + steps) - stirling_remainder(large))
    )
    return xp.where(base < _STIRLING_FROM, directly, by_stirling)


def softplus(x: Any, xp: Any = np) -> Any:
    """log(1 + eˣ). PyTensor's `logaddexp` would round it to 0 where it is tiny."""
    return np.logaddexp(0, x) if xp is np else xp.softplus(x)


def stirling_remainder(x: Any) -> Any:
    """log x! less Stirling's formula, for x of 100 or more."""
    inverse = 1 / x
    return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))


def minus_product(total: Any, *products: tuple[Any, Any]) -> Array:
    """total − Σ a·b, keeping the digits that survive when the terms cancel (Dekker 1971)."""
    lost = 0.0
    for a, b in products:
        rounded = a * b
        (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
        lost -= (a_high * b_high - rounded) + a_high * b_low + a_low * b_high + a_low * b_low
        difference = total - rounded
        taken = total - difference
        lost += (total - (difference + taken)) + (taken - rounded)
        total = difference
    return np.asarray(total + lost)


def _halves(x: Any) -> tuple[Any, Any]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def gauss_rule(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """A few nodes and weights with the same first 2·size − 1 moments (Golub and Welsch 1969)."""
    basis, _ = np.linalg.qr(np.sqrt(weights)[:, None] * np.vander(points, size, increasing=True))
    nodes, vectors = np.linalg.eigh(basis.T @ (points[:, None] * basis))
    return nodes, vectors[0] ** 2


def find_roots(function: IndexedFunction, low: Array, high: Array) -> Array:
    """A root in each bracket. `function(x, i)` evaluates the problems numbered `i`."""
    from scipy.optimize.elementwise import find_root

    found = find_root(
        function,
        (low, high),
        args=(np.arange(low.size),),
        tolerances={"xatol": 1e-15 * np.min(high - low, initial=1.0), "xrtol": 1e-14},
        maxiter=200,
    )
    # Rounding can leave a root that sits on an end just outside its bracket.
    nearer_end = np.where(np.abs(found.f_bracket[0]) < np.abs(found.f_bracket[1]), low, high)
    return np.where(found.status == -1, nearer_end, found.x)


def solve_increasing(function: IndexedFunction, start: Array, scale: Array) -> Array:
    """The root of each increasing function, searching outwards from `start`."""
    ends = []
    for side in (-1, 1):
        reach = np.maximum(scale, 4 * np.spacing(np.abs(start)))
        short = np.arange(start.size)
        while short.size:
            value = function(start[short] + side * reach[short], short)
            short = short[(side * value < 0) & (reach[short] < 1e300)]
            reach[short] *= 4
        ends.append(start + side * reach)
    return find_roots(function, *ends)


def bisect(is_below: Callable[[Array], Array], low: Array, high: Array, whole: bool) -> Array:
    """The last point from `low` up to `high` at which a monotone condition holds."""
    steps = int(np.ceil(np.log2(np.max(high - low, initial=1)))) if whole else 46
    for _ in range(steps):
        middle = np.ceil((low + high) / 2) if whole else (low + high) / 2
        below = is_below(np.minimum(middle, high - 1) if whole else middle) & (middle < high)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low
