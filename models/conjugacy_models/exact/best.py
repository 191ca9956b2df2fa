"""Which of several independent unknowns is the greatest, and what choosing each would cost.

The greatest has the CDF G = ∏ Fᵢ. Unknown i is the greatest with probability ∫ (G / Fᵢ) dFᵢ, and
its expected loss is the greatest's mean less its own. Panels that resolve G serve all of these
integrals, since a step in any Fᵢ shows in G by just as much as it counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE, Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import batch_slices, finite_unique, items_at_once

_REACH = 6.5  # a normal score, beyond which 4e-11 lies
_FAR_REACH = 24.0  # a heavy tail adds to the mean long after its probability has gone
_LOG_NEGLIGIBLE = np.log(1e-10)
_TOLERANCE = 1e-7  # on a cautious bound: the error itself is far less
_NARROWINGS = 7
_FEWEST_TO_NARROW = 16
_POINTS_EACH = 100
_LARGEST_V = 600  # its sinh is still a float


class Block(NamedTuple):
    """Unknowns of one kind. One entry may stand for several that have the same distribution."""

    distributions: Callable[[Array], Distribution]
    """From the numbers of some entries to their distributions."""
    repeats: Array


class Best(NamedTuple):
    """One value for each entry of the blocks, in their order."""

    probability: Array
    expected_loss: Array


class _Piece(NamedTuple):
    """As many of a block's entries as are worked on at once."""

    block: Block
    entries: Array
    offset: int
    """Where the block starts among all the entries."""
    distribution: Distribution

    def keeping(self, wanted: Array) -> "_Piece":
        if wanted.all():
            return self
        entries = self.entries[wanted]
        return self._replace(entries=entries, distribution=self.block.distributions(entries))


@dataclass(frozen=True)
class _Axis:
    """The variable of integration, `v`. It rises towards the better end of θ's range.

    It is linear in `u` near the centre and logarithmic far away, which tames heavy tails.
    """

    domain: Support
    sign: int
    centre: float = 0.0
    scale: float = 1.0

    def u(self, v: Array) -> Array:
        return self.sign * (self.centre + self.scale * np.sinh(v))

    def v(self, signed_u: Array) -> Array:
        return np.arcsinh((signed_u - self.centre) / self.scale)

    def slope(self, v: Array) -> Array:
        """|dθ/dv|."""
        return np.exp(self.domain.log_jacobian(self.u(v))) * self.scale * np.cosh(v)

    def signed_quantiles(self, distribution: Distribution, scores: Sequence[float]) -> Array:
        u = distribution.from_normal(self.sign * np.array(scores)[:, None])
        return self.sign * self.domain.convert(u, distribution.domain)

    def log_cdf(self, distribution: Distribution, v: Array) -> Array:
        """With the distributions along a new last axis."""
        u = distribution.domain.convert(self.u(v)[..., None], self.domain)
        scores = self.sign * distribution.to_normal(u)
        return scipy.special.log_ndtr(np.maximum(scores, -MAX_SCORE))

    def log_cdf_of_best(self, pieces: Sequence[_Piece], v: Array) -> Array:
        total = np.zeros(v.shape)
        for piece in pieces:
            total += self.log_cdf(piece.distribution, v) @ piece.block.repeats[piece.entries]
        return total


def best_of(blocks: Sequence[Block], lower_is_better: bool = False) -> Best:
    """Each unknown's probability of being the best, and its mean distance from the best.

    >>> from conjugacy_models.distributions.beta import Beta
    >>> arms = Beta(np.array([41, 53, 48]), np.array([461, 449, 434]))
    >>> best_of([Block(arms.take, np.ones(3))]).probability.round(3).tolist()
    [0.045, 0.597, 0.359]
    """
    pieces = _pieces(blocks)
    means = np.concatenate([piece.distribution.mean() for piece in pieces])
    domains = [piece.distribution.domain for piece in pieces]
    domain = Support(min(each.lower for each in domains), max(each.upper for each in domains))
    axis = _Axis(domain, sign=-1 if lower_is_better else 1)

    quantiles = [axis.signed_quantiles(p.distribution, [-_REACH, 0, 1, _REACH]) for p in pieces]
    low, centre, above_centre, high = np.fmax.reduce(np.hstack(quantiles), axis=1)
    scale = max(above_centre - centre, np.spacing(abs(centre)))
    axis = _Axis(domain, axis.sign, centre, scale)
    start, end = np.clip(axis.v(np.array([low, high])), -_LARGEST_V, _LARGEST_V)
    if means.size >= _FEWEST_TO_NARROW:
        start = _narrowed_start(axis, pieces, start, end)

    may_win = [~(axis.v(each[-1]) < start) for each in quantiles]
    contenders = [p.keeping(may) for p, may in zip(pieces, may_win, strict=True) if may.any()]
    pivot = max(start, 0.0)
    panels = _resolve(axis, contenders, _edges(axis, contenders, start, pivot, end), pivot)

    probability = np.zeros(means.size)
    for piece in contenders:
        probability[piece.offset + piece.entries] = _chances(axis, piece.distribution, panels)
    beyond_pivot = _excess(axis, panels, pivot).integrals.sum()
    loss = axis.sign * (domain.constrain(axis.u(np.array(pivot))) - means) + beyond_pivot
    if not np.isfinite(means).all():  # then the best has no mean either
        loss = np.full(means.size, np.nan)
    return Best(np.clip(probability, 0, 1), np.maximum(loss, 0))


def _pieces(blocks: Sequence[Block]) -> list[_Piece]:
    pieces = []
    offset = 0
    for block in blocks:
        entries = np.arange(block.repeats.size)
        for some in batch_slices(entries.size, items_at_once(_POINTS_EACH)):
            pieces.append(_Piece(block, entries[some], offset, block.distributions(entries[some])))
        offset += entries.size
    return pieces


def _narrowed_start(axis: _Axis, pieces: Sequence[_Piece], start: float, end: float) -> float:
    """The best of many lies far above the lower tail of any one, and most then have no chance."""
    for _ in range(_NARROWINGS):
        middle = (start + end) / 2
        if axis.log_cdf_of_best(pieces, np.array([middle]))[0] < _LOG_NEGLIGIBLE:
            start = middle
        else:
            end = middle
    return start


def _edges(axis: _Axis, pieces: Sequence[_Piece], start: float, pivot: float, end: float) -> Array:
    edges = [start, (start + pivot) / 2, *np.linspace(pivot, end, 5)]
    if all(axis.domain.bounded):
        # Under very weak priors, θ crosses its whole range within a sliver of the axis.
        return np.unique([*edges, np.clip(axis.v(np.zeros(())), start, end)])
    far = max(axis.signed_quantiles(piece.distribution, [_FAR_REACH]).max() for piece in pieces)
    return finite_unique(np.array([*edges, np.clip(axis.v(far), end, _LARGEST_V)]))


def _resolve(
    axis: _Axis, pieces: Sequence[_Piece], edges: Array, pivot: float
) -> quadrature.Panels:
    """Panels of log G, on which G and the integrand of the best's mean are smooth."""

    def too_rough(panels: quadrature.Panels) -> Array:
        cdf = panels._replace(values=np.exp(panels.values))
        excess = _excess(axis, panels, pivot)
        size = np.abs(excess.integrals).sum()
        rough_cdf = cdf.errors > _TOLERANCE * panels.half_width
        return rough_cdf | (excess.errors > _TOLERANCE * size)

    return quadrature.subdivide(
        lambda _, v: axis.log_cdf_of_best(pieces, v), quadrature.Pieces.between(edges), too_rough
    )


def _excess(axis: _Axis, log_cdf: quadrature.Panels, pivot: float) -> quadrature.Panels:
    """The integrand of the best's mean less the pivot: 1 − G above the pivot, and −G below it."""
    is_above = log_cdf.middle[:, None] > pivot
    tail = np.where(is_above, -np.expm1(log_cdf.values), -np.exp(log_cdf.values))
    slope = axis.slope(quadrature.nodes(log_cdf.left, log_cdf.right))
    return log_cdf._replace(values=tail * slope)


def _chances(axis: _Axis, distribution: Distribution, log_cdf: quadrature.Panels) -> Array:
    rises = np.ptp(np.exp(log_cdf.values), axis=1) > 0
    panels = log_cdf.take(rises)
    own = axis.log_cdf(distribution, quadrature.nodes(panels.left, panels.right))
    others = np.exp(np.minimum(panels.values[..., None] - own, 0))
    density = quadrature.TO_SLOPES @ np.exp(own)
    return np.sum(quadrature.WEIGHTS @ (others * density), axis=0)
