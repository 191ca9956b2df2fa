"""Mixtures of many components, and counts too large for plain arithmetic."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from conjugacy import BetaBernoulli, GammaPoisson, Mixture
from conjugacy_models.likelihood import Data


def random_mixture(rng, size):
    means, strengths = rng.uniform(0.1, 0.9, size), 10 ** rng.uniform(1.1, 4, size)
    components = list(map(BetaBernoulli.from_strength, means, strengths))
    return Mixture(components=components, weights=rng.dirichlet(np.full(size, 0.3)))


@pytest.mark.parametrize("size", [2, 10, 100])
def test_the_map_is_the_highest_point_of_a_dense_grid(size):
    model = random_mixture(np.random.default_rng(size), size)
    a, b = np.array([[part.alpha, part.beta] for part in model.components]).T
    successes = np.arange(0, 31, 5)
    for k, mode in zip(successes, model.estimate("map", n=30, successes=successes), strict=True):
        theta = np.r_[mode, np.linspace(0, 1, 3001)]
        prior = stats.beta.pdf(theta[:, None], a, b) @ model.weights
        density = prior * stats.binom.pmf(k, 30, theta)
        assert density[0] >= density.max() * (1 - 1e-9)


def test_memory_does_not_grow_as_points_times_components():
    model = random_mixture(np.random.default_rng(0), 100)
    theta = np.linspace(0.01, 0.99, 30_000).reshape(3, -1)
    tracemalloc.start()
    model.risk("map", n=2000, theta=0.4)
    density = model.prior.pdf(theta)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    np.testing.assert_allclose(density[:, ::999], model.prior.pdf(theta[:, ::999]), rtol=1e-12)


def test_counts_too_large_to_hold_are_not_simulated():
    model = GammaPoisson(shape=2, rate=1)
    with pytest.raises(ValueError, match=r"n × theta is 1e\+21 events"):
        model.simulate(n=10**9, theta=[1, 1e12], seed=1)
    largest = model.simulate(n=10**9, theta=9e6, seed=1)
    assert model.estimate("mle", **largest) == pytest.approx(9e6, rel=1e-6)


@pytest.mark.parametrize("expected", [1000, 1e6, 1e11])
def test_the_poisson_probability_keeps_its_digits(expected):
    likelihood = GammaPoisson(shape=2, rate=1).likelihood
    k = np.round(expected + np.sqrt(expected) * np.array([-3, -0.01, 0, 2]))
    found = likelihood.density(Data(np.array(1.0), k), np.array(expected))
    by_difference = special.pdtr(k, expected) - special.pdtr(k - 1, expected)
    np.testing.assert_allclose(found, by_difference, rtol=1e-8)
