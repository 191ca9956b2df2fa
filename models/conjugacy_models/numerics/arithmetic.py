"""Arithmetic that keeps its digits at extreme strengths."""

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats, Tensor
from conjugacy_models.numerics.arrays import Namespace

_STIRLING_FROM = 100.0
_SPLITTER = 2.0**27 + 1  # it cuts a float's 53 bits into two halves


def log_rising(base: Tensor, steps: Tensor, xp: Namespace = np) -> Tensor:
    """log Γ(base + steps) − log Γ(base), without cancellation for a large base."""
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


def softplus(x: Tensor, xp: Namespace = np) -> Tensor:
    """log(1 + eˣ). PyTensor's `logaddexp` would round it to 0 where it is tiny."""
    return np.logaddexp(0, x) if xp is np else xp.softplus(x)


def stirling_remainder(x: Tensor) -> Tensor:
    """log x! less Stirling's formula, for x of 100 or more."""
    inverse = 1 / x
    return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))


def minus_product(total: Floats, *products: tuple[Floats, Floats]) -> Array:
    """total − Σ a·b, keeping the digits that survive when the terms cancel (Dekker 1971)."""
    lost: Floats = 0.0
    for a, b in products:
        lost = lost - _lost_in_product(a, b) + _lost_in_difference(total, a * b)
        total = total - a * b
    return np.asarray(total + lost)


def _lost_in_product(a: Floats, b: Floats) -> Floats:
    """The exact a·b less the rounded one."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return (a_high * b_high - a * b) + a_high * b_low + a_low * b_high + a_low * b_low


def _lost_in_difference(a: Floats, b: Floats) -> Floats:
    """The exact a − b less the rounded one."""
    difference = a - b
    taken = a - difference
    return (a - (difference + taken)) + (taken - b)


def _halves(x: Floats) -> tuple[Floats, Floats]:
    """Two floats that sum to x, and are so short that their products are exact."""
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def gauss_rule(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """A few nodes and weights with the same first 2·size − 1 moments (Golub and Welsch 1969)."""
    basis, _ = np.linalg.qr(np.sqrt(weights)[:, None] * np.vander(points, size, increasing=True))
    nodes, vectors = np.linalg.eigh(basis.T @ (points[:, None] * basis))
    return nodes, vectors[0] ** 2
