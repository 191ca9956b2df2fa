"""Random posteriors with several modes, and their modes' weights by quadrature.

Each kind is one PyMC model with many data sets. Its density is written again here, in SciPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import special, stats


class Kind(NamedTuple):
    fill: Callable
    """Adds the variables to the open model. The first unknown, "a", has the modes."""
    data: Callable
    log_density: Callable
    """Of a alone, on a grid, for one data set."""
    reach: float


def _clusters(rng):
    centres = rng.uniform(-80, 80, 3)
    sizes = [[2, 2, 2], [3, 3, 0], [3, 2, 1]][rng.integers(3)]
    return {"y": np.repeat(centres, sizes) + rng.normal(0, 0.6, 6)}


def _outliers():
    pm.StudentT("y", nu=3, mu=pm.Normal("a", 0, 100), sigma=1, observed=np.zeros(6))


def _fold():
    distance = abs(pm.Normal("a", 0, 30) - pm.Data("edge", 0.0))
    pm.Normal("y", distance, 1, observed=np.zeros(5))


def _square():
    level = pm.Normal("a", pm.Data("centre", 0.0), 2) ** 2
    pm.Normal("y", level, pm.HalfNormal("s"), observed=np.zeros(10))


def _square_density(a, y, centre):
    s = np.geomspace(0.02, 8, 200)
    scatter = len(y) * (a[:, None] ** 2 - y.mean()) ** 2 + np.sum((y - y.mean()) ** 2)
    joint = -scatter / (2 * s**2) - (len(y) - 1) * np.log(s) - s**2 / 2
    return special.logsumexp(joint, axis=1) + stats.norm.logpdf(a, centre, 2)


def _cubic():
    """Its modes differ in width."""
    a = pm.Normal("a", 0, 2)
    pm.Normal("y", a**3 - pm.Data("bend", 1.0) * a, 0.3, observed=np.zeros(4))


def _wave():
    pm.Normal("y", pm.math.sin(pm.Normal("a", 0, 2)), 0.3, observed=np.zeros(8))


def _normal(y, level, sd):
    return stats.norm.logpdf(y, level[:, None], sd).sum(axis=1)


KINDS = {
    "outliers": Kind(
        _outliers,
        _clusters,
        lambda a, y: stats.t.logpdf(y - a[:, None], 3).sum(axis=1) + stats.norm.logpdf(a, 0, 100),
        reach=200,
    ),
    "fold": Kind(
        _fold,
        lambda rng: {"y": rng.normal(rng.uniform(3, 40), 1, 5), "edge": rng.normal(0, 20)},
        lambda a, y, edge: _normal(y, abs(a - edge), 1) + stats.norm.logpdf(a, 0, 30),
        reach=150,
    ),
    "square": Kind(
        _square,
        lambda rng: {"y": rng.normal(rng.uniform(2, 9), 0.7, 10), "centre": rng.normal()},
        _square_density,
        reach=6,
    ),
    "cubic": Kind(
        _cubic,
        lambda rng: {"y": rng.normal(rng.normal(0, 1.5), 0.3, 4), "bend": rng.uniform(3, 12)},
        lambda a, y, bend: _normal(y, a**3 - bend * a, 0.3) + stats.norm.logpdf(a, 0, 2),
        reach=6,
    ),
    "wave": Kind(
        _wave,
        lambda rng: {"y": rng.normal(rng.uniform(-0.7, 0.7), 0.3, 8)},
        lambda a, y: _normal(y, np.sin(a), 0.3) + stats.norm.logpdf(a, 0, 2),
        reach=14,
    ),
}


class Basins(NamedTuple):
    edges: np.ndarray
    weights: np.ndarray

    def greatest_error(self, draws):
        return np.abs(np.histogram(draws, self.edges)[0] / np.size(draws) - self.weights).max()


def basins(kind, data):
    grid = np.linspace(-kind.reach, kind.reach, 8001)
    heights = kind.log_density(grid, **data)
    valleys = 1 + np.flatnonzero((heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:]))
    weights = np.add.reduceat(special.softmax(heights), [0, *valleys])
    return Basins(np.array([-np.inf, *grid[valleys], np.inf]), weights)


def with_several_modes(kind, count, rng):
    """Data sets on which at least two modes hold over 1% each, and their basins."""
    found = []
    while len(found) < count:
        data = kind.data(rng)
        own = basins(kind, data)
        if np.count_nonzero(own.weights > 0.01) > 1:
            found.append((data, own))
    rows, exact = zip(*found, strict=True)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}, exact
