"""Quadrature finds all of a prior's mass and all of a posterior's, or refuses."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

from conjugacy import BetaBernoulli, CustomPrior, GammaPoisson, Mixture, NormalNormal
from conjugacy_models.distributions.numerical import NumericalDistribution

NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
BETA = BetaBernoulli(alpha=1, beta=1)
GAMMA = GammaPoisson(shape=1, rate=1)


def normal_mixtures(weights, means, sds):
    """The same prior as PyMC states it and in closed form."""
    custom = CustomPrior(
        build=lambda: pm.NormalMixture("theta", weights, means, sds), likelihood=NORMAL
    )
    components = [
        NormalNormal(prior_mean=mean, prior_sd=sd, noise_sd=1)
        for mean, sd in np.broadcast(means, sds)
    ]
    return custom, Mixture(components=components, weights=weights)


def assert_same_posterior(custom, closed, **data):
    found, expected = custom.posterior(**data), closed.posterior(**data)
    np.testing.assert_allclose(found.mean(), expected.mean(), rtol=1e-12, atol=1e-6)
    np.testing.assert_allclose(found.std(), expected.std(), rtol=1e-5)
    return found


@pytest.mark.parametrize("count", [30, pytest.param(200, marks=pytest.mark.slow)])
def test_random_normal_mixtures_match_the_closed_form(count):
    rng = np.random.default_rng(0)
    by_quadrature = 0
    for _ in range(count):
        size = rng.integers(2, 7)
        weights = 10 ** rng.uniform(rng.choice([-1, -9]), 0, size)
        means = rng.normal(size=size) * 10 ** rng.uniform(-1, rng.choice([1, 6]), size)
        sds = 10 ** rng.uniform(-6, 1, size)
        custom, closed = normal_mixtures(weights / weights.sum(), means, sds)
        n = int(10 ** rng.uniform(0, 4))
        near = rng.choice(means) + 3 * rng.normal()
        between = rng.uniform(means.min(), means.max())
        found = assert_same_posterior(custom, closed, n=n, mean=near)
        assert_same_posterior(custom, closed, n=n, mean=between)
        by_quadrature += isinstance(found, NumericalDistribution)
    assert by_quadrature > count / 2  # the closed form must not be what is compared with itself


@pytest.mark.parametrize(
    ("weights", "means", "sds", "n", "mean"),
    [
        ([0.6, 0.2, 0.2], [0, 1, 3], 0.01, 5, 1.3),
        ([0.9, 0.1], [0, 6], 0.05, 5, 3.1),
        ([1 - 1e-9, 1e-9], [0, 7], [1, 1e-6], 1, 10),
        ([1 - 1e-9, 1e-9], [0, 1e6], 1, 4, 1e6),
        ([0.4, 0.6], [-1, 1], 1e-3, 10**7, 0),
    ],
)
def test_quadrature_finds_light_narrow_and_distant_components(weights, means, sds, n, mean):
    found = assert_same_posterior(*normal_mixtures(weights, means, sds), n=n, mean=mean)
    assert isinstance(found, NumericalDistribution)


def test_components_narrower_than_floats_can_resolve():
    custom, closed = normal_mixtures([0.5, 0.5], [1e6, 1e6 + 1], 1e-12)
    assert_same_posterior(custom, closed, n=3, mean=1e6 + 0.4)


def test_averages_under_a_prior_with_a_component_between_whole_scores():
    weights, means = np.array([0.6, 0.05, 0.35]), np.array([0, 130, 1000])
    custom, closed = normal_mixtures(weights, means, 0.1)
    # So far apart, each component acts alone.
    variance = 1 / (100 + 4)
    for model in (custom, closed):
        assert model.prior.average(lambda u: u) == pytest.approx(weights @ means, rel=1e-8)
        assert float(model.risk("posterior_mean", n=4).mse) == pytest.approx(variance, rel=1e-7)
        shrunk = weights @ (means**2 + 0.01) / 25 + 4 / 25
        risk = NORMAL.risk("posterior_median", n=4, truth=model)
        assert float(risk.mse) == pytest.approx(shrunk, rel=1e-7)
        z = stats.norm.ppf(0.975)
        covered = 0.6 * (2 * stats.norm.cdf(z * 0.2**0.5, scale=(4.01 / 25) ** 0.5) - 1)
        assert float(NORMAL.coverage(n=4, truth=model)) == pytest.approx(covered, rel=1e-7)
        assert model.predictive(n=0).cdf(500) == pytest.approx(0.65, rel=1e-7)
        assert model.prior_ess() == pytest.approx(100, rel=1e-5)


@pytest.mark.slow
def test_risk_coverage_and_width_under_narrow_components():
    custom, closed = normal_mixtures([0.6, 0.2, 0.2], [0, 1, 3], 0.01)
    for measure in (
        lambda model: model.risk("map", n=5, theta=1).mse,
        lambda model: model.risk("posterior_mean", n=5).mse,
        lambda model: model.coverage(n=5, theta=1),
        lambda model: model.width(n=5, theta=0),
    ):
        assert float(measure(custom)) == pytest.approx(float(measure(closed)), rel=1e-6)


def test_nested_mixtures_of_betas():
    def build():
        inner = pm.Mixture.dist([1 - 1e-9, 1e-9], pm.Beta.dist([2e6, 9e6], [8e6, 1e6]))
        pm.Mixture("theta", [0.7, 0.3], [inner, pm.Beta.dist(0.05, 3000)])

    shapes = [(2e6, 8e6), (9e6, 1e6), (0.05, 3000)]
    closed = Mixture(
        components=[BetaBernoulli(alpha=a, beta=b) for a, b in shapes],
        weights=[0.7 * (1 - 1e-9), 0.7e-9, 0.3],
    )
    custom = CustomPrior(build=build, likelihood=BETA)
    assert_same_posterior(custom, closed, n=40, successes=[0, 8, 29, 30, 40])
    assert_same_posterior(custom, closed, n=10**7, successes=[0, 10**6, 5 * 10**6, 10**7])


def test_mixtures_of_gammas():
    shapes, rates, weights = [0.1, 1e6, 1e4], [10, 1e5, 0.01], [0.5, 0.5 - 1e-9, 1e-9]
    custom = CustomPrior(
        build=lambda: pm.Mixture("theta", weights, pm.Gamma.dist(shapes, rates)), likelihood=GAMMA
    )
    components = [GammaPoisson(shape=a, rate=b) for a, b in zip(shapes, rates, strict=True)]
    closed = Mixture(components=components, weights=weights)
    assert_same_posterior(custom, closed, n=3, events=[0, 10, 30, 3000, 10**5])


def posterior_mean_by_scipy(density, points):
    pieces = list(pairwise(points))
    mass, moment = (
        sum(
            integrate.quad(lambda t, k: t**k * density(t), *ends, args=power, epsabs=0)[0]
            for ends in pieces
        )
        for power in (0, 1)
    )
    return moment / mass


def test_a_truncated_gamma():
    def build():
        pm.Truncated("theta", pm.Gamma.dist(0.5, 0.1), upper=50)

    model = CustomPrior(build=build, likelihood=GAMMA)
    assert model.prior.support() == (0, 50)
    assert CustomPrior(build=build, likelihood=NORMAL).prior.support() == (0, 50)
    for events in (0, 100, 300):
        shape, scale = 0.5 + events, 1 / 2.1
        kept = stats.gamma.cdf(50, [shape + 1, shape], scale=scale)
        found = model.posterior(n=2, events=events).mean()
        assert found == pytest.approx(shape * scale * kept[0] / kept[1], rel=1e-8)


def test_a_gap_in_the_support():
    def build():
        left = pm.Truncated.dist(pm.Laplace.dist(0, 1), lower=-1, upper=1)
        pm.Mixture("theta", [1 - 1e-9, 1e-9], [left, pm.Uniform.dist(5, 5.001)])

    def density(t):
        left = (1 - 1e-9) * stats.laplace.pdf(t) / (1 - np.exp(-1)) * (abs(t) < 1)
        return (left + 1e-9 * stats.uniform.pdf(t, 5, 0.001)) * stats.norm.pdf(3.45, t, 10**-0.5)

    model = CustomPrior(build=build, likelihood=NORMAL)
    expected = posterior_mean_by_scipy(density, [-1, 0, 1, 5, 5.001])
    assert 2 < expected < 4.9
    assert model.posterior(n=10, mean=3.45).mean() == pytest.approx(expected, rel=1e-7)


def test_a_table_with_a_spike():
    points = np.array([0, 1, 2, 7, 7 + 1e-6, 7 + 2e-6, 10])
    heights = np.array([0, 1, 0, 0, 1e-3, 0, 0])
    model = CustomPrior(build=lambda: pm.Interpolated("theta", points, heights), likelihood=NORMAL)
    expected = posterior_mean_by_scipy(
        lambda t: np.interp(t, points, heights) * stats.norm.pdf(5, t, 1 / 7**0.5), points
    )
    assert 3 < expected < 6.99
    assert model.posterior(n=7, mean=5).mean() == pytest.approx(expected, rel=1e-7)


def test_a_mixture_that_the_user_wrote_out():
    def logp(value):
        bulk = np.log1p(-1e-9) + pm.logp(pm.Normal.dist(0, 1), value)
        return pm.math.logaddexp(bulk, np.log(1e-9) + pm.logp(pm.Normal.dist(7, 1e-5), value))

    custom = CustomPrior(build=lambda: pm.CustomDist("theta", logp=logp), likelihood=NORMAL)
    _, closed = normal_mixtures([1 - 1e-9, 1e-9], [0, 7], [1, 1e-5])
    assert_same_posterior(custom, closed, n=1, mean=[0, 8, 10, 14])


def test_a_posterior_far_in_the_tail_is_found_or_refused():
    model = CustomPrior(build=lambda: pm.HalfNormal("theta", 0.01), likelihood=NORMAL)
    posterior = model.posterior(n=10**4, mean=100)
    assert [posterior.mean(), posterior.std()] == pytest.approx([50, 0.01 / 2**0.5], rel=1e-7)
    with pytest.raises(ValueError, match="cannot resolve"):
        model.posterior(n=10**4, mean=1e7)
