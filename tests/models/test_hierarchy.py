"""Learned priors against brute force, which sums textbook densities over a fixed, even grid."""

from functools import cache

import numpy as np
import pytest
from scipy import interpolate, optimize, special, stats

from conjugacy.sampling.fits import Mcmc, fast_generator, fit_all
from conjugacy.sampling.problem import Problem
from conjugacy_models.families.beta_bernoulli import BernoulliLikelihood, BetaPopulation
from conjugacy_models.families.gamma_poisson import GammaPopulation, PoissonLikelihood
from conjugacy_models.families.normal_normal import NormalLikelihood, NormalPopulation
from conjugacy_models.likelihood import Data
from conjugacy_models.priors.hierarchy import Hierarchy


def normal_hierarchy(y, se):
    return Hierarchy(NormalPopulation(NormalLikelihood(1.0)), Data(se**-2.0, y))


def beta_hierarchy(k, n):
    return Hierarchy(BetaPopulation(BernoulliLikelihood()), Data(n * 1.0, k * 1.0))


def gamma_hierarchy(k, n):
    return Hierarchy(GammaPopulation(PoissonLikelihood()), Data(n * 1.0, k * 1.0))


def assert_matches(hierarchy, group, weights, given, tolerance=1e-4):
    """`given` is the group's posterior at each node of the brute-force grid."""
    data = Data(*(column[[group]] for column in hierarchy.data))
    found = hierarchy.posterior(data)
    mean = weights @ given.mean()
    sd = np.sqrt(weights @ (given.var() + (given.mean() - mean) ** 2))
    assert found.mean()[0] == pytest.approx(mean, abs=tolerance * sd)
    assert found.std()[0] == pytest.approx(sd, rel=tolerance)
    for level in (0.025, 0.975):
        assert weights @ given.cdf(found.ppf(level)) == pytest.approx(level, abs=tolerance)
    return found, hierarchy.modes(data)[0], sd


def assert_is_the_mode(mode, found, sd, density):
    height = density(mode)
    rivals = found.ppf(np.linspace(0.05, 0.95, 5)[:, None]).ravel()
    assert height >= max(map(density, rivals)) * (1 - 1e-6)
    assert height > max(density(mode - 2e-3 * sd), density(mode + 2e-3 * sd))


class NormalByBruteForce:
    """Given τ, μ integrates out in closed form (Bayesian Data Analysis, section 5.4)."""

    def __init__(self, y, se):
        self.y, self.se = y, se
        self.tau = np.exp(np.arange(np.log(se.min()) - 18, np.log(se.max() + np.ptp(y)) + 20, 0.02))
        precisions = 1 / (se**2 + self.tau[:, None] ** 2)
        self.variance = 1 / precisions.sum(axis=1)
        self.centre = precisions @ y * self.variance
        squares = precisions * (y - self.centre[:, None]) ** 2
        self.profile = np.sum(np.log(precisions / (2 * np.pi)) - squares, axis=1) / 2
        self.weights = special.softmax(np.log(self.tau * self.variance**0.5) + self.profile)

    def given(self, group):
        y, se = self.y[group], self.se[group]
        own = self.tau**2 / (se**2 + self.tau**2)
        variance = se**2 * own + (1 - own) ** 2 * self.variance
        return stats.norm(self.centre + own * (y - self.centre), np.sqrt(variance))


def assert_normal_matches(y, se):
    hierarchy, brute = normal_hierarchy(y, se), NormalByBruteForce(y, se)
    for group in (0, -1):
        given = brute.given(group)
        found, mode, sd = assert_matches(hierarchy, group, brute.weights, given)
        assert_is_the_mode(mode, found, sd, lambda x, given=given: brute.weights @ given.pdf(x))
    location, spread = hierarchy.empirical_bayes()
    assert stats.norm.logpdf(y, location, np.hypot(se, spread)).sum() >= brute.profile.max() - 1e-5


def two_clusters(rng):
    """Precise groups that agree, and so many rough ones that disagree that both modes count."""
    precise, rough = rng.integers(3, 14), rng.integers(20, 140)
    se = np.r_[np.full(precise, 10 ** rng.uniform(-4, 0)), np.full(rough, 10.0)]
    noise = se * rng.standard_normal(se.size)
    effects = np.r_[np.zeros(precise), rng.choice([0, 1]) + rng.standard_normal(rough)]
    wanted = rng.uniform(0.05, 0.95)

    def excess(size):
        brute = NormalByBruteForce(noise + size * effects, se)
        return brute.weights[brute.tau > 2].sum() - wanted

    size = optimize.brentq(excess, 0, 300, xtol=0.01) if excess(0) < 0 else 0
    return noise + size * effects, se


@cache
def groups(make, seed):
    return make(np.random.default_rng(seed))


def scattered_sizes(rng):
    se = 10 ** rng.uniform(-3, 3, rng.integers(3, 12))
    y = 1e3 + se * rng.standard_t(2, se.size) + 10 ** rng.uniform(-4, 3) * rng.normal(size=se.size)
    order = np.argsort(se)
    return y[order], se[order]


@pytest.mark.parametrize("make", [two_clusters, scattered_sizes])
@pytest.mark.parametrize("seed", range(6))
def test_normal_groups_match_brute_force(make, seed):
    assert_normal_matches(*groups(make, seed))


def test_twelve_precise_estimates_that_agree_among_many_rough_ones_that_do_not():
    se = np.r_[np.full(12, 0.01), np.full(130, 10.0)]
    scores = stats.norm.ppf(np.r_[np.arange(0.5, 12) / 12, np.arange(0.5, 130) / 130])
    y = scores * np.r_[np.full(12, 0.01), np.full(130, 18.1)]
    brute = NormalByBruteForce(y, se)
    assert 0.05 < brute.weights[brute.tau > 2].sum() < 0.95
    assert_normal_matches(y, se)


def test_precise_groups_far_from_the_rest_are_found():
    y = np.r_[0, 1e-4, -1e-4, np.full(9, 500.0)]
    assert_normal_matches(y, np.r_[np.full(3, 1e-4), np.full(9, 1e3)])


def awkward_counts(rng):
    """A few large groups with one rate, and small ones scattered about another."""
    large, small = rng.integers(2, 7), rng.integers(3, 25)
    n = np.r_[np.full(large, rng.integers(300, 1500)), np.full(small, rng.integers(4, 12))]
    scattered = rng.normal(rng.uniform(-1, 1), rng.uniform(0.5, 2), small)
    k = rng.binomial(n, special.expit(np.r_[np.full(large, -0.8), scattered]))
    k[-1] = np.clip(k[-1], 1, n[-1] - 1)
    return k, n


class BetaByBruteForce:
    build = staticmethod(beta_hierarchy)
    link = staticmethod(special.logit)

    def __init__(self, location, spread):
        mean, rest = special.expit(location), special.expit(-location)
        self.a, self.b = mean / spread**2, rest / spread**2
        self.log_hyperprior = np.log(mean * rest)
        self.log_beta = special.betaln(self.a, self.b)

    def log_pmf(self, k, n):
        return special.betaln(self.a + k, self.b + (n - k)) - self.log_beta

    def given(self, k, n):
        return stats.beta(self.a + k, self.b + (n - k))


class GammaByBruteForce:
    build = staticmethod(gamma_hierarchy)
    link = staticmethod(np.log)
    log_hyperprior = 0

    def __init__(self, location, spread):
        self.shape, self.rate = spread**-2.0, np.exp(-location) / spread**2
        self.distinct_shapes, self.which_shape = np.unique(self.shape, return_inverse=True)

    def log_pmf(self, k, n):
        odds = n / self.rate
        # The shape depends on the spread alone, which has few distinct values.
        shapes = self.distinct_shapes
        ways = (-special.betaln(shapes, k + 1) - np.log(shapes + k))[self.which_shape]
        return ways + k * np.log(odds) - (self.shape + k) * np.log1p(odds)

    def given(self, k, n):
        return stats.gamma(self.shape + k, scale=1 / (self.rate + n))


def log_likelihood(priors, k, n):
    pairs, repeats = np.unique(np.c_[k, n], axis=0, return_counts=True)
    return sum(count * priors.log_pmf(*pair) for pair, count in zip(pairs, repeats, strict=True))


def count_grid(family, k, n, centre, unit, step):
    """Locations, spreads and log weights. Locations are `unit` × `step` apart near the centre."""
    even, log_spread = np.meshgrid(np.arange(-8, 8, step), np.arange(-8, 5, 0.15))
    spread = np.exp(log_spread)
    location = centre + unit(spread) * np.sinh(even)
    log_cell = np.log(unit(spread) * np.cosh(even) * spread)
    log_cell[0] -= np.log(-np.expm1(-0.15))  # the first row stands for all smaller spreads too
    priors = family(location, spread)
    log_weights = log_likelihood(priors, k, n) + priors.log_hyperprior + log_cell
    return location.ravel(), spread.ravel(), log_weights.ravel()


def assert_counts_match(family, k, n):
    hierarchy = family.build(k, n)
    pooled = family.link(k.sum() / n.sum())
    location, spread, log_weights = count_grid(family, k, n, pooled, lambda _: 0.03, 0.04)
    weights = special.softmax(log_weights)
    used = weights > 1e-13
    priors = family(location[used], spread[used])
    given = priors.given(k[-1], n[-1])
    found, mode, sd = assert_matches(hierarchy, -1, weights[used], given, tolerance=1e-3)

    def density(theta):
        # A small spread ties the location to θ, so the grid must close in on θ.
        *nodes, near = count_grid(
            family, k, n, family.link(theta), lambda spread: np.minimum(spread, 0.03), 0.12
        )
        shares = np.exp(near - log_weights.max())
        counted = shares > 1e-30
        nearby = family(*(column[counted] for column in nodes))
        return shares[counted] @ nearby.given(k[-1], n[-1]).pdf(theta)

    assert_is_the_mode(mode, found, sd, density)
    best_location, best_spread = hierarchy.empirical_bayes()
    best = family(best_location, max(best_spread, 1e-4))
    assert log_likelihood(best, k, n) >= log_likelihood(priors, k, n).max() - 1e-3
    return weights[spread > 0.1].sum()


@pytest.mark.parametrize("family", [BetaByBruteForce, GammaByBruteForce])
@pytest.mark.parametrize("seed", range(3))
def test_counts_match_brute_force(family, seed):
    assert_counts_match(family, *awkward_counts(np.random.default_rng(seed)))


@pytest.mark.parametrize(("family", "large"), [(BetaByBruteForce, 15), (GammaByBruteForce, 8)])
def test_counts_whose_spread_has_two_modes(family, large):
    k = np.r_[np.full(large, 600), np.repeat([0, 1, 3, 6, 8, 5], [14, 6, 2, 4, 3, 1])]
    n = np.r_[np.full(large, 2000), np.full(30, 8)]
    share_of_wide_mode = assert_counts_match(family, k, n)
    assert 0.05 < share_of_wide_mode < 0.95


def test_two_groups_of_events_keep_the_long_tail_of_their_mean_rate():
    # With equal exposures the mean rate integrates out, and leaves the split of the events.
    spread = np.exp(np.arange(-7, 25, 0.02))
    shape = spread**-2.0
    log_split = special.betaln(shape + 3, shape + 9) - special.betaln(shape, shape)
    log_cell = np.log(spread)
    log_cell[0] -= np.log(-np.expm1(-0.02))
    weights = special.softmax(log_split + log_cell)
    # The two rates' sum is Gamma(12, 1), and the first has a Beta share of it.
    mean = 12 * weights @ ((shape + 3) / (2 * shape + 12))
    hierarchy = gamma_hierarchy(np.array([3, 9]), np.ones(2))
    assert hierarchy.posterior(hierarchy.data).mean()[0] == pytest.approx(mean, rel=1e-5)


def test_a_count_of_zero_peaks_at_zero_only_if_the_groups_allow_it():
    n = np.full(40, 10)
    alike = beta_hierarchy(np.r_[0, np.tile([2, 3, 4], 13)], n)
    assert 0.2 < alike.modes(alike.data)[0] < 0.3
    apart = beta_hierarchy(np.tile([0, 0, 4, 10], 10), n)
    np.testing.assert_array_equal(apart.modes(apart.data)[[0, 3]], [0, 1])


LEVELS = np.array([0.025, 0.5, 0.975])


def assert_normal_quantiles_match(y, se):
    hierarchy, brute = normal_hierarchy(y, se), NormalByBruteForce(y, se)
    log_tau = np.log(brute.tau)
    density = brute.weights / (log_tau[1] - log_tau[0])
    below_log_tau = interpolate.CubicSpline(log_tau, density).antiderivative()

    def below(values, variance):
        return stats.norm.cdf(values[:, None], brute.centre, variance**0.5) @ brute.weights

    found = {
        "mean": below(hierarchy.mean_quantiles(LEVELS), brute.variance),
        "new group": below(hierarchy.new_group_quantiles(LEVELS), brute.variance + brute.tau**2),
        "sd": below_log_tau(np.log(hierarchy.sd_quantiles(LEVELS))),
        "strength": 1 - below_log_tau(np.log(hierarchy.strength_quantiles(LEVELS)) / -2),
    }
    for name, levels in found.items():
        np.testing.assert_allclose(levels, LEVELS, atol=1e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize("make", [two_clusters, scattered_sizes])
@pytest.mark.parametrize("seed", range(2))
def test_the_hyperparameters_quantiles_match_brute_force(make, seed):
    assert_normal_quantiles_match(*groups(make, seed))


@pytest.mark.parametrize("studies", [3, 5, 13, 60])
@pytest.mark.parametrize("tau", [0, 3])
def test_a_meta_analysis_has_exact_tails(studies, tau):
    rng = np.random.default_rng(studies)
    se = rng.lognormal(0, 0.7, studies)
    assert_normal_quantiles_match(rng.normal(0, np.hypot(se, tau)), se)


@pytest.mark.parametrize("family", [BetaByBruteForce, GammaByBruteForce])
@pytest.mark.parametrize("count", [5, 13])
def test_the_hyperparameters_quantiles_for_counts(family, count):
    rng = np.random.default_rng(count)
    n = rng.integers(10, 60, count)
    k = rng.binomial(n, rng.beta(4, 8, count))
    # No two points of a Fibonacci lattice share a coordinate, so sums over it have no large steps.
    index = np.arange(196_418) + 0.5
    across = 12 * (index / index.size - 0.5)
    along = 5 * (index * 121_393 / index.size % 1)
    location = family.link(k.sum() / n.sum()) + 0.1 * np.sinh(across)
    spread = 0.15 * np.sinh(along)
    priors = family(location, spread)
    log_cell = np.log(np.cosh(across) * np.cosh(along))
    weights = special.softmax(log_likelihood(priors, k, n) + priors.log_hyperprior + log_cell)
    strength = priors.rate if family is GammaByBruteForce else priors.a + priors.b

    hierarchy = family.build(k, n)
    for values, quantiles in [
        (location, family.link(hierarchy.mean_quantiles(LEVELS))),
        (priors.given(0, 0).std(), hierarchy.sd_quantiles(LEVELS)),
        (strength, hierarchy.strength_quantiles(LEVELS)),
    ]:
        np.testing.assert_allclose((values <= quantiles[:, None]) @ weights, LEVELS, atol=1e-3)


def sample(hierarchy, sampler="batched"):
    variables = ("scaled_location", "log_spread")
    problem = Problem(hierarchy.to_pymc, variables=variables, unimodal=False)
    fits = fit_all(problem, Mcmc.checked(sampler), fast_generator(1), keep=1)
    location, spread, _ = hierarchy.unscale(*np.moveaxis(fits.kept[0], -1, 0))
    assert fits.converged[0]
    return location, spread, fits


def assert_share(draws, expected, fits):
    mcse = np.sqrt(expected * (1 - expected) / fits.summary.ess.min())
    assert draws.mean() == pytest.approx(expected, abs=4 * mcse)


@pytest.mark.slow
@pytest.mark.parametrize(("sampler", "seed"), [("batched", 1), ("pymc-smc", 4)])
def test_mcmc_weighs_both_modes(sampler, seed):
    y, se = groups(two_clusters, seed)
    brute = NormalByBruteForce(y, se)
    _, spread, fits = sample(normal_hierarchy(y, se), sampler)
    assert_share(spread > 2, brute.weights[brute.tau > 2].sum(), fits)


@pytest.mark.slow
def test_mcmc_on_two_groups_of_events_does_not_diverge():
    hierarchy = gamma_hierarchy(np.array([3, 9]), np.array([1.5, 4]))
    location, spread, fits = sample(hierarchy)
    assert fits.divergences[0] == 0
    assert_share(location > np.log(hierarchy.mean_quantiles([0.5])), 0.5, fits)
    strength = hierarchy.population.strength(location, spread)
    assert_share(strength > hierarchy.strength_quantiles([0.5]), 0.5, fits)
