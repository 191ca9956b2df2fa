"""Test statistics for one target's normal scores, with errors that allow for dependence.

Each statistic is an average with expectation 0 under a right sampler. Its p-value is the
greater of two: Student's t over independent batches, and a Normal test with the variance that
the statistic must at least have. The second guards rare events, whose batches can all be empty.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.sampling.diagnostics import rhat_and_ess
from conjugacy_models.checks import Array

LEVELS = np.r_[0.001, 0.01, np.arange(1, 20) / 20, 0.99, 0.999]
"""The exact CDF's values at which the empirical one is compared."""

DEPENDENCE = ("chains", "ensemble", "particles")
MANY_CHAINS = 16
"""With this many, whole chains are the batches, and nothing is assumed within a chain."""

EITHER_WAY = (-1,)
"""The `where` of a pooled statistic that ignores the direction of each target's error."""

_BATCH_IN_TAUS = 20
_MIN_ESS_FOR_SHAPE = 100  # below this only the mean is near enough to Normal
_CUTS = scipy.special.ndtri(LEVELS)


class Statistic(NamedTuple):
    kind: str
    where: tuple[int, ...]
    """The coordinates, or () for their average; for "cdf" the level's index comes last."""
    estimate: float
    se: float
    p: float


class Evidence(NamedTuple):
    statistics: list[Statistic]
    degrees: int
    ess: float
    draws: int

    def of(self, kind: str) -> list[Statistic]:
        return [
            statistic for statistic in self.statistics if statistic.kind == kind and statistic.where
        ]


def _times(z: Array, group: int = 1) -> Array:
    """Autocorrelation times of z and z² for each coordinate, in draws. Shape (2, dim)."""
    chains, draws, dim = z.shape
    series = np.moveaxis(np.array([z, z * z]), -1, 1).reshape(2 * dim, chains, -1, group)
    averaged = series.mean(axis=-1)
    ess = rhat_and_ess(averaged)[1]
    inflation = group * averaged.var(axis=(1, 2)) / np.maximum(series.var(axis=(1, 2, 3)), 1e-300)
    return np.nan_to_num(inflation * averaged[0].size / ess, nan=draws).reshape(2, dim)


def gather(z: Array, correlation: Array, dependence: str = "chains") -> Evidence:
    """`z` has shape (chain, draw, dim); for an ensemble, its walkers are the chains."""
    group = len(z) if dependence == "ensemble" else 1
    if dependence == "ensemble":  # one run, in the order of time
        z = z.transpose(1, 0, 2).reshape(1, -1, z.shape[2])
    chains, draws, dim = z.shape
    times = _times(z, group)
    whole_chains = chains >= MANY_CHAINS or dependence == "particles"
    fitting = int(draws / (_BATCH_IN_TAUS * max(times.max(), group)))
    per_chain = 1 if whole_chains else int(np.clip(fitting, 1 + (chains == 1), 64 // chains))
    batches = z[:, draws % per_chain :].reshape(chains * per_chain, -1, dim)
    ess = chains * draws / times.max()

    labels, means, floors = _batch_means(batches, correlation, times)
    count = len(batches)
    estimate, se = means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(count)
    floor = np.sqrt(floors / batches[..., 0].size)
    size = np.abs(estimate)
    p = 2 * np.maximum(
        scipy.special.stdtr(count - 1, -size / np.maximum(se, 1e-300)),
        scipy.special.ndtr(-size / floor),
    )
    if ess < _MIN_ESS_FOR_SHAPE:
        p[[kind != "mean" for kind, _ in labels]] = 1
    rows = zip(labels, estimate.tolist(), np.maximum(se, floor).tolist(), p.tolist(), strict=True)
    statistics = [Statistic(*label, *numbers) for label, *numbers in rows]
    statistics.append(_extreme(z))
    if dependence == "chains":
        statistics += [_start(z, correlation), _stray_chain(z)]
    return Evidence(statistics, count - 1, ess, chains * draws)


def _batch_means(batches: Array, correlation: Array, times: Array) -> tuple[list, Array, Array]:
    """Labels, means of shape (batch, statistic), and each statistic's least variance a draw."""
    count, length, dim = batches.shape
    z = np.ascontiguousarray(batches.transpose(2, 0, 1))
    centred = z - z.mean(axis=(1, 2), keepdims=True)
    squares = centred * centred
    second, slow = squares.mean(axis=2), np.maximum(times[1], 1)
    moments = {  # Hermite polynomials, whose variances are 1!, 2!, 3! and 4!
        "mean": (z.mean(axis=2), times[0]),
        "variance": (second - 1, 2 * slow),
        "skew": (np.vecdot(squares, centred) / length - 3 * centred.mean(axis=2), 6 * slow),
        "tails": (np.vecdot(squares, squares) / length - 6 * second + 3, 24 * slow),
    }
    labels: list[tuple[str, tuple[int, ...]]] = []
    means, floors = [], []
    for kind, (values, floor) in moments.items():
        labels += [(kind, (i,)) for i in range(dim)] + [(kind, ())]
        means += [*values, values.mean(axis=0)]
        floors += [*floor, floor.mean() / dim]

    bins = np.searchsorted(_CUTS, z) + (_CUTS.size + 1) * np.arange(dim * count).reshape(
        dim, count, 1
    )
    counts = np.bincount(bins.ravel(), minlength=dim * count * (_CUTS.size + 1)).reshape(
        dim, count, -1
    )
    excess = counts.cumsum(axis=2)[..., :-1] / length - LEVELS
    for i in range(dim):
        labels += [("cdf", (i, level)) for level in range(LEVELS.size)]
        means += list(excess[i].T)
        floors += list(LEVELS * (1 - LEVELS) * slow[i])

    standard = centred / np.sqrt(np.maximum(second.mean(axis=1), 1e-300))[:, None, None]
    products = standard.transpose(1, 0, 2) @ standard.transpose(1, 2, 0) / length
    for i, j in combinations(range(dim), 2):
        labels.append(("correlation", (i, j)))
        means.append(
            products[:, i, j] - correlation[i, j] * (products[:, i, i] + products[:, j, j]) / 2
        )
        floors.append((1 - correlation[i, j] ** 2) ** 2 * min(slow[i], slow[j]))
    return labels, np.array(means).T, np.array(floors)


def _extreme(z: Array) -> Statistic:
    """The union bound holds under any dependence."""
    farthest = float(np.abs(z).max())
    return Statistic(
        "extreme", (), farthest, 0.0, min(1.0, 2 * z.size * scipy.special.ndtr(-farthest))
    )


def _start(z: Array, correlation: Array) -> Statistic:
    """After a warm-up, the chains' first draws are independent draws from the posterior."""
    first = z[:, 0]
    total = float(np.sum(first * np.linalg.solve(correlation, first.T).T))
    return Statistic(
        "start", (), np.sqrt(total / first.size), 0.0, scipy.special.chdtrc(first.size, total)
    )


def _stray_chain(z: Array) -> Statistic:
    """One wrong chain inflates the spread between batches, which would otherwise hide it."""
    chains, draws, _ = z.shape
    series = z.mean(axis=2)
    means = series.mean(axis=1)
    if chains >= MANY_CHAINS:  # against the other chains (Grubbs' test)
        worst = int(np.abs(means - means.mean()).argmax())
        others = np.delete(means, worst)
        gap, se, degrees = (
            means[worst] - others.mean(),
            others.std(ddof=1) * np.sqrt(chains / (chains - 1)),
            chains - 2,
        )
    else:  # against its own error, if it mixes well enough to know that
        ess = np.nan_to_num(rhat_and_ess(series[:, None])[1])
        errors = np.where(ess >= _MIN_ESS_FOR_SHAPE, 1 / np.sqrt(np.clip(ess, 1, draws)), np.inf)
        worst = int(np.abs(means / errors).argmax())
        gap, se, degrees = means[worst], errors[worst], max(ess[worst] / 10, 1)
    p = 2 * chains * scipy.special.stdtr(degrees, -abs(gap) / max(se, 1e-300))
    return Statistic("chain", (worst,), float(gap), float(se), min(1.0, p))


def pool(evidence: list[Evidence]) -> list[Statistic]:
    """Small errors that run through all the targets, whose draws are independent."""
    pooled = []
    for kind in ("mean", "variance", "skew", "tails", "start"):
        each = [s for e in evidence for s in e.statistics if s.kind == kind and not s.where]
        estimate, se, p = np.array([statistic[2:] for statistic in each]).T
        p, error = np.maximum(p, 1e-300), float(np.linalg.norm(se) / se.size)
        fisher = scipy.special.chdtrc(2 * p.size, -2 * np.log(p).sum())
        pooled.append(
            Statistic(kind, EITHER_WAY, float(np.sqrt(np.mean(estimate**2))), error, fisher)
        )
        if kind != "start":
            stouffer = np.sum(-np.sign(estimate) * scipy.special.ndtri(p / 2)) / np.sqrt(p.size)
            pooled.append(
                Statistic(
                    kind, (), float(estimate.mean()), error, 2 * scipy.special.ndtr(-abs(stouffer))
                )
            )
    return pooled
