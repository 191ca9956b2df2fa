"""What is tested: the draws as normal scores, and features of those scores.

The scores are standard normal exactly when the draws are right, and then every feature averages 0.
Those of the marginal scores measure errors in terms that a user knows. Those of the conditional
scores, which should be independent, see the joint shape. Scores have shape (batch, dim, draw).
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE
from conjugacy_models.targets.margins import Margin

LEVELS = np.r_[0.001, 0.01, np.arange(1, 20) / 20, 0.99, 0.999]
"""The exact CDF's values at which the empirical one is compared."""

MOMENTS = ("mean", "variance", "skew", "tails")

AT_3_SD = {
    "mean": 3,
    "variance": 8,
    "skew": 18,
    "tails": 30,
    "cdf": 1,
    "correlation": 8,
    "conditional mean": 3,
    "conditional variance": 8,
    "conditional shape": 2,
    "dependence": 3,
    "shared spread": 2,
}
"""About how large each kind of feature is, for a draw 3 sd into a tail."""

_CUTS = scipy.special.ndtri(LEVELS)
_FEW_COORDINATES = 12

# As shares of a bound: what six digits cannot tell from it, and what arithmetic cannot.
_NEAR_A_BOUND = (1e-5, 1e-13)
_LITTLE_MASS = 0.05


# Scores.


class Reference(Protocol):
    """What draws are judged against. See `Target`."""

    @property
    def name(self) -> str: ...

    @property
    def coordinate_names(self) -> Sequence[str]: ...

    @property
    def margins(self) -> Sequence[Margin]: ...

    @property
    def correlation(self) -> Array: ...

    def to_normal(self, theta: Array) -> Array: ...


class ExactOnly(NamedTuple):
    """The reference for draws of one θ that were made elsewhere."""

    name: str
    margins: Sequence[Margin]
    correlation: Array = np.eye(1)

    @property
    def coordinate_names(self) -> Sequence[str]:
        return [self.name]

    def to_normal(self, theta: Array) -> Array:
        return score_at(theta, self.margins[0])


def score_at(theta: Array, margin: Margin) -> Array:
    return margin.to_normal(margin.domain.unconstrain(theta))


def marginal_scores(theta: Array, reference: Reference, rng: np.random.Generator) -> Array:
    """Each coordinate through its own CDF: from (chain, draw, dim) to (chain, dim, draw)."""
    z = theta.transpose(0, 2, 1).copy()
    for index, margin in enumerate(reference.margins):
        z[:, index] = _scores(z[:, index], margin, rng)
    return np.clip(z, -MAX_SCORE, MAX_SCORE, out=z)


def conditional_scores(theta: Array, reference: Reference) -> Array:
    """Each coordinate through its CDF given the earlier ones, which makes them independent."""
    with np.errstate(all="ignore"):  # a draw on a bound may leave the next CDF undefined
        z = reference.to_normal(theta)
    z = np.nan_to_num(np.clip(z, -MAX_SCORE, MAX_SCORE), copy=False)
    return np.ascontiguousarray(z.transpose(0, 2, 1))


def _scores(theta: Array, margin: Margin, rng: np.random.Generator) -> Array:
    """Right draws can round onto a bound. Those next to it are spread over the mass there."""
    z = np.array(score_at(theta, margin))
    for side, bound in ((-1, margin.domain.lower), (1, margin.domain.upper)):
        if not np.isfinite(bound) or not np.any(theta == bound):
            continue
        for share in _NEAR_A_BOUND:
            edge = bound - side * max(share * abs(bound), 1e-300)
            mass = scipy.special.ndtr(-side * score_at(np.array([edge]), margin))
            if mass < _LITTLE_MASS:
                break
        beyond = side * (theta - edge) > 0
        tails = mass * (1 - rng.random(np.count_nonzero(beyond)))
        z[beyond] = -side * scipy.special.ndtri(tails)
    return z


# Features.


class Label(NamedTuple):
    kind: str
    coordinates: tuple[int, ...] = ()
    """Empty for an average over all of them."""
    detail: tuple[int, ...] = ()
    """The index of a CDF's level, or the order of each coordinate's wave."""


class Times(NamedTuple):
    """Autocorrelation times in draws, one for each coordinate. None is below 1."""

    of_score: Array
    of_square: Array


class Features(NamedTuple):
    """Features of one kind. Their labels are made only when asked for."""

    labels: Iterator[Label]
    means: Array
    """Shape (batch, feature)."""
    least_variance: Array
    """A floor on the variance of a draw's share, autocorrelation included. Shape (feature,)."""


def marginal_features(z: Array, correlation: Array, times: Times) -> Iterator[Features]:
    length = z.shape[2]
    squares = z * z
    first = z.mean(axis=2)
    second = squares.mean(axis=2)
    third = np.vecdot(squares, z) / length
    fourth = np.vecdot(squares, squares) / length
    # Hermite polynomials, whose variances are 1!, 2!, 3! and 4!.
    yield from _each_and_average("mean", first, times.of_score)
    yield from _each_and_average("variance", second - 1, 2 * times.of_square)
    yield from _each_and_average("skew", third - 3 * first, 6 * times.of_square)
    yield from _each_and_average("tails", fourth - 6 * second + 3, 24 * times.of_square)
    yield _cdf(z, times)
    if len(correlation) > 1:
        yield _correlations(z, correlation, times)


def _each_and_average(kind: str, means: Array, least_variance: Array) -> Iterator[Features]:
    dim = means.shape[1]
    yield Features((Label(kind, (i,)) for i in range(dim)), means, least_variance)
    if dim > 1:
        yield _average(kind, means, least_variance)


def _average(kind: str, means: Array, least_variance: Array) -> Features:
    floor = least_variance.mean(keepdims=True) / least_variance.size
    return Features(iter([Label(kind)]), means.mean(axis=1, keepdims=True), floor)


def _cdf(z: Array, times: Times) -> Features:
    batches, dim, length = z.shape
    single = z.astype(np.float32)  # ample for a comparison, and twice as fast
    counts = [np.count_nonzero(single <= np.float32(cut), axis=2) for cut in _CUTS]
    excess = np.stack(counts, axis=-1) / length - LEVELS
    return Features(
        (Label("cdf", (i,), (level,)) for i in range(dim) for level in range(LEVELS.size)),
        excess.reshape(batches, -1),
        np.outer(times.of_square, LEVELS * (1 - LEVELS)).ravel(),
    )


def _correlations(z: Array, correlation: Array, times: Times) -> Features:
    """Subtracting the squares makes these blind to a small error in either sd."""
    _, dim, length = z.shape
    i, j = np.triu_indices(dim, 1)
    products = z @ z.mT / length
    exact = correlation[i, j]
    return Features(
        (Label("correlation", pair) for pair in combinations(range(dim), 2)),
        products[:, i, j] - exact * (products[:, i, i] + products[:, j, j]) / 2,
        (1 - exact**2) ** 2 * np.minimum(times.of_square[i], times.of_square[j]),
    )


def joint_features(z: Array, times: Times) -> Iterator[Features]:
    """From conditional scores. The first coordinate's is its marginal one, tested already."""
    _, dim, length = z.shape
    later = range(1, dim)
    yield Features(
        (Label("conditional mean", (i,)) for i in later),
        z[:, 1:].mean(axis=2),
        times.of_square[1:],
    )
    excess = np.vecdot(z, z)[:, 1:] / length - 1
    least_variance = 2 * times.of_square[1:]
    yield Features((Label("conditional variance", (i,)) for i in later), excess, least_variance)
    yield _average("conditional variance", excess, least_variance)

    waves = _waves(z)
    orders = range(1, waves.shape[2] + 1)
    quickest = times.of_square.min()
    alone = waves[:, 1:].mean(axis=3, dtype=float).reshape(len(z), -1)
    yield Features(
        (Label("conditional shape", (i,), (order,)) for i in later for order in orders),
        alone,
        np.full(alone.shape[1], quickest),
    )
    yield from _pairs(waves, quickest)
    if dim > 2:
        yield _triples(waves[:, :, 0], quickest)


def _waves(z: Array) -> Array:
    """√2·cos(kπΦ(z)) for k = 1, 2, …, with shape (batch, dim, k, draw).

    They are bounded and orthonormal, and any dependence shows in the products of enough of them.
    Fewer are taken in more dimensions, where there are more pairs.
    """
    dim = z.shape[1]
    count = 8 if dim <= 3 else 4
    if dim > _FEW_COORDINATES:
        count = 2
    angles = np.float32(np.pi) * scipy.special.ndtr(z.astype(np.float32))
    waves = angles[:, :, None] * np.arange(1, count + 1, dtype=np.float32)[:, None]
    np.cos(waves, out=waves)
    waves *= np.float32(np.sqrt(2))
    return waves


def _pairs(waves: Array, time: float) -> Iterator[Features]:
    batches, dim, count, length = waves.shape
    flat = waves.reshape(batches, dim * count, length)
    products = (flat @ flat.mT).astype(float).reshape(batches, dim, count, dim, count) / length
    i, j = np.triu_indices(dim, 1)
    by_pair = products.transpose(0, 1, 3, 2, 4)[:, i, j]
    orders = list(product(range(1, count + 1), repeat=2))
    yield Features(
        (Label("dependence", pair, own) for pair in combinations(range(dim), 2) for own in orders),
        by_pair.reshape(batches, -1),
        np.full(i.size * count**2, time),
    )
    # The second wave is high in both tails, so these products rise when all spread together.
    yield _average("shared spread", by_pair[:, :, 1, 1], np.full(i.size, time))


def _triples(wave: Array, time: float) -> Features:
    """Three coordinates can depend on each other though no two do."""
    _, dim, length = wave.shape
    if dim <= _FEW_COORDINATES:
        triples = list(combinations(range(dim), 3))
    else:
        triples = [(i, i + 1, i + 2) for i in range(dim - 2)]
    members = np.array(triples)
    pairs, pair_of_triple = np.unique(members[:, :2], axis=0, return_inverse=True)
    products = (wave[:, pairs[:, 0]] * wave[:, pairs[:, 1]]) @ wave.mT
    return Features(
        (Label("dependence", triple, (1, 1, 1)) for triple in triples),
        products[:, pair_of_triple, members[:, 2]].astype(float) / length,
        np.full(len(triples), time),
    )
