"""The rules that say when a figure rests on a few replications, and when a variance exists."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from conjugacy.sweeping.for_pymc.adapter import finite_variance
from conjugacy.sweeping.moments import is_dominated, merge, moments_of


@pytest.mark.parametrize("replications", [100, 500, 5000])
def test_cauchy_errors_are_marked_and_normal_errors_are_not(replications):
    rng = np.random.default_rng(replications)

    def share_marked(draw):
        return np.mean([is_dominated(moments_of(draw(size=replications))) for _ in range(200)])

    assert share_marked(rng.standard_cauchy) > 0.95
    assert share_marked(rng.normal) == 0


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=200), st.integers(-50, 50))
def test_the_rule_from_merged_moments_is_the_stated_one(numbers, about):
    values = np.array(numbers, dtype=float)
    squares = (values - about) ** 2
    margin = min(10, values.size / 6) * np.sum(squares**2) - squares.sum() ** 2
    if abs(margin) > 1e-6 * squares.sum() ** 2:
        merged = merge(moments_of(values[:1]), moments_of(values[1:]))
        assert is_dominated(merged, about) == (margin > 0)


@pytest.mark.parametrize(
    "prior",
    [
        stats.norm(1e6, 2),
        stats.expon(),
        stats.lognorm(1),
        stats.t(5),
        stats.beta(0.5, 0.5),
        stats.bernoulli(0.01),
        stats.poisson(3),
    ],
)
def test_a_finite_variance_is_found(prior):
    found = finite_variance(prior.rvs(200_000, random_state=1).astype(float))
    assert abs(found.value - prior.var()) < 4.5 * found.mcse


@pytest.mark.parametrize(
    "prior", [stats.halfcauchy(), stats.t(2), stats.invgamma(2), stats.pareto(2), stats.binom(1, 1)]
)
@pytest.mark.parametrize("draws", [10_000, 200_000])
def test_an_infinite_or_zero_variance_is_not(prior, draws):
    assert finite_variance(prior.rvs(draws, random_state=1).astype(float)) is None
