"""Root finding for many problems at once."""

from collections.abc import Callable

import numpy as np

from conjugacy_models.checks import Array

type IndexedFunction = Callable[[Array, Array], Array]
"""From `x` and `i` to the values at `x` of the problems numbered `i`."""

_NO_SIGN_CHANGE = -1  # SciPy's status
_LONGEST_REACH = 1e300
_HALVINGS = 46  # to about 1e-14 of the bracket


def find_roots(function: IndexedFunction, low: Array, high: Array) -> Array:
    """A root in each bracket."""
    from scipy.optimize.elementwise import find_root

    found = find_root(
        function,
        (low, high),
        args=(np.arange(low.size),),
        tolerances={"xatol": 1e-15 * np.min(high - low, initial=1.0), "xrtol": 1e-14},
        maxiter=200,
    )
    # Rounding can leave a root that sits on an end just outside its bracket.
    at_low, at_high = found.f_bracket
    nearer_end = np.where(np.abs(at_low) < np.abs(at_high), low, high)
    return np.where(found.status == _NO_SIGN_CHANGE, nearer_end, found.x)


def solve_increasing(function: IndexedFunction, start: Array, scale: Array) -> Array:
    """The root of each increasing function, searching outwards from `start`."""

    def bracket_end(side: int) -> Array:
        reach = np.maximum(scale, 4 * np.spacing(np.abs(start)))
        short = np.arange(start.size)
        while short.size:
            value = function(start[short] + side * reach[short], short)
            short = short[(side * value < 0) & (reach[short] < _LONGEST_REACH)]
            reach[short] *= 4
        return start + side * reach

    return find_roots(function, bracket_end(-1), bracket_end(1))


def bisect(holds: Callable[[Array], Array], low: Array, high: Array, *, whole: bool) -> Array:
    """The last point from `low` up to but not at `high` at which a monotone condition holds.

    With `whole`, only whole numbers are tried.
    """
    steps = int(np.ceil(np.log2(np.max(high - low, initial=1)))) if whole else _HALVINGS
    for _ in range(steps):
        middle = (low + high) / 2
        tried = middle
        if whole:
            middle = np.ceil(middle)
            tried = np.minimum(middle, high - 1)  # a bracket that has closed must not try `high`
        moves_up = holds(tried) & (middle < high)
        low = np.where(moves_up, middle, low)
        high = np.where(moves_up, high, middle)
    return low
