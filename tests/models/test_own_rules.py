"""Users' estimators and intervals, the highest-density interval, and the lower alternative."""

import numpy as np
import pytest
from scipy import optimize, stats

from conjugacy import Beta, BetaBernoulli, Gamma, GammaPoisson, Mixture, NormalNormal

FLAT = BetaBernoulli(alpha=1, beta=1)
NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)


def wald(n, successes):
    rate = successes / n
    reach = stats.norm.ppf(0.975) * np.sqrt(rate * (1 - rate) / n)
    return rate - reach, rate + reach


def test_the_wald_interval_has_its_known_coverage_and_width():
    assert FLAT.coverage(n=40, theta=0.5, interval=wald) == pytest.approx(0.91931, abs=5e-6)
    k = np.arange(41)
    lower, upper = wald(40, k)
    width = stats.binom.pmf(k, 40, 0.2) @ (upper - lower)
    assert FLAT.width(n=40, theta=0.2, interval=wald) == pytest.approx(width)
    posterior = stats.beta(k + 1, 41 - k)
    covered = np.mean(posterior.cdf(upper) - posterior.cdf(lower))
    assert FLAT.coverage(n=40, interval=wald) == pytest.approx(covered)


@pytest.mark.parametrize("theta", [0.3, None])
def test_a_function_has_the_risk_of_the_estimator_that_it_equals(theta):
    model = BetaBernoulli(alpha=2, beta=2)
    named = {"ours": "posterior_mean", "own": lambda n, successes: (successes + 2) / (n + 4)}
    table = model.risk(named, n=[0, 20], theta=theta).to_dataarray()
    np.testing.assert_allclose(table.sel(estimator="own"), table.sel(estimator="ours"), atol=1e-12)


def test_a_long_sum_visits_every_count():
    def parity(n, successes):
        return successes % 2

    assert FLAT.risk(parity, n=4_000_000, theta=0.5).variance == pytest.approx(0.25)
    assert FLAT.risk(parity, n=30_000).bias == pytest.approx(15_000 / 30_001 - 0.5, abs=1e-9)


@pytest.mark.parametrize("cut", [0.01, 1.96])
def test_a_thresholded_mean_has_the_moments_of_a_cut_normal(cut):
    thetas = np.array([0, 0.7, 3])
    risk = NORMAL.risk(lambda n, mean: np.where(abs(mean) > cut, mean, 0), n=4, theta=thetas)
    for theta, bias, mse in zip(thetas, risk.bias.values, risk.mse.values, strict=True):
        inside = stats.norm(theta).expect
        assert bias == pytest.approx(-inside(lambda x: x, lb=-cut, ub=cut), abs=1e-10)
        gain = inside(lambda x, theta=theta: theta**2 - (x - theta) ** 2, lb=-cut, ub=cut)
        assert mse == pytest.approx(1 + gain, abs=1e-9)


def test_hundreds_of_jumps_are_integrated():
    # Sheppard's correction is exact to rounding for a Normal on so fine a lattice.
    for theta in (0.013, None):
        risk = NORMAL.risk(lambda n, mean: np.round(mean, 1), n=4, theta=theta)
        assert risk.mse == pytest.approx(1 + 0.1**2 / 12, abs=1e-8)


def test_an_interval_need_not_move_up_with_the_data():
    def folded(n, mean):
        return abs(mean) - 0.25, abs(mean) + 0.25

    data = stats.norm(1)
    expected = data.cdf(1.25) - data.cdf(0.75) + data.cdf(-0.75) - data.cdf(-1.25)
    assert NORMAL.coverage(n=4, theta=1, interval=folded) == pytest.approx(expected, abs=1e-9)


def test_an_interval_may_have_one_end():
    def bound(n, mean):
        return -np.inf, mean + 1

    for theta in (2, None):
        coverage = NORMAL.coverage(n=4, theta=theta, interval=bound)
        assert coverage == pytest.approx(stats.norm.cdf(1))
        assert NORMAL.width(n=4, theta=theta, interval=bound) == np.inf


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n, successes: successes / successes, "NaN for n=10, successes=0"),
        (lambda n, successes: 1 / successes, "infinite estimate for n=10, successes=0"),
        (lambda n, successes: successes[:3], "one value for each data set"),
        (lambda n, successes: np.mean(successes / n), "returned a single number"),
        (lambda n, successes: None, "must return numbers"),
        (lambda n, k: k / n, "must take the keywords n and successes"),
        (lambda n, successes: 1 if successes else 0, "numpy.vectorize"),
        (wald, "one value for each data set"),
    ],
)
def test_a_faulty_estimator_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        FLAT.risk(function, n=10, theta=0.3)


@pytest.mark.parametrize(
    ("interval", "message"),
    [
        (lambda n, successes: successes / n, "a pair"),
        (lambda n, successes: wald(n, successes)[::-1], "lower end above its upper end"),
        ("hpd", "interval must be one of eti, hdi"),
    ],
)
def test_a_faulty_interval_is_refused(interval, message):
    with pytest.raises(ValueError, match=message):
        FLAT.coverage(n=10, theta=0.3, interval=interval)


def test_the_hdi_has_equal_densities_at_its_ends():
    shapes = np.exp(np.random.default_rng(1).uniform(0.2, 12, size=(2, 40)))
    for distribution in (Beta(*shapes), Gamma(*shapes)):
        lower, upper = distribution.hdi(0.9)
        np.testing.assert_allclose(distribution.cdf(upper) - distribution.cdf(lower), 0.9)
        heights = distribution.logpdf(np.array([lower, upper]))
        np.testing.assert_allclose(*heights, atol=1e-6)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (Beta(1, 10), (0, stats.beta.ppf(0.95, 1, 10))),
        (Beta(7.5, 0.5), (stats.beta.ppf(0.05, 7.5, 0.5), 1)),
        (Beta(0.5, 0.5), (0, stats.beta.ppf(0.95, 0.5, 0.5))),
        (Beta(0.7, 0.4), (stats.beta.ppf(0.05, 0.7, 0.4), 1)),
        (Beta(1, 1), (0.025, 0.975)),
        (Gamma(0.5, 2), (0, stats.gamma.ppf(0.95, 0.5, scale=0.5))),
        (NORMAL.prior, stats.norm.interval(0.95)),
    ],
    ids=str,
)
def test_the_hdi_of_awkward_shapes(distribution, expected):
    np.testing.assert_allclose(distribution.hdi(), expected, rtol=1e-9)


@pytest.mark.parametrize("prob", [0.3, 0.6, 0.95])
def test_with_several_modes_the_hdi_is_the_shortest_single_interval(prob):
    parts = [BetaBernoulli(alpha=a, beta=b) for a, b in [(4, 40), (200, 200), (60, 5)]]
    prior = Mixture(components=parts, weights=[0.35, 0.33, 0.32]).prior
    below = np.linspace(0, 1 - prob, 2001)
    lower, upper = prior.hdi(prob)
    assert prior.cdf(upper) - prior.cdf(lower) == pytest.approx(prob)
    assert upper - lower <= np.min(prior.isf(below[::-1]) - prior.ppf(below)) + 1e-12


@pytest.mark.parametrize(
    "model",
    [BetaBernoulli(alpha=0.5, beta=0.5), FLAT, BetaBernoulli(alpha=11, beta=32).robustify(0.2)],
    ids=lambda model: model.prior_name,
)
def test_the_coverage_of_the_hdi_matches_enumeration(model):
    k = np.arange(26)
    thetas = np.array([0, 0.004, 0.11, 0.5, 0.93, 1])
    lower, upper = model.posterior(n=25, successes=k).hdi()
    chances = stats.binom.pmf(k, 25, thetas[:, None])
    covered = (lower <= thetas[:, None]) & (thetas[:, None] <= upper)
    coverage = model.coverage(n=25, theta=thetas, interval="hdi")
    np.testing.assert_allclose(coverage, np.sum(chances * covered, axis=1), atol=1e-12)
    width = model.width(n=25, theta=thetas, interval="hdi")
    np.testing.assert_allclose(width, chances @ (upper - lower))


def test_the_hdi_matches_a_direct_search():
    posterior = stats.gamma(5, scale=1 / 3)
    best = optimize.minimize_scalar(
        lambda p: posterior.ppf(p + 0.95) - posterior.ppf(p), bounds=(0, 0.05), method="bounded"
    )
    lower, upper = GammaPoisson(shape=2, rate=1).posterior(n=2, events=3).hdi()
    assert upper - lower == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize("threshold", [0.5, 0.975])
def test_the_lower_alternative_mirrors_the_upper(threshold):
    thetas = np.array([0, 0.1, 0.5, 1])
    rule = {"n": [0, 7, 40], "null": 0.5, "threshold": threshold}
    less = BetaBernoulli(alpha=2, beta=4).power(theta=thetas, alternative="less", **rule)
    greater = BetaBernoulli(alpha=4, beta=2).power(theta=1 - thetas, **rule)
    np.testing.assert_allclose(less, greater, rtol=1e-9)


def test_without_data_the_width_is_the_priors_at_every_theta():
    np.testing.assert_allclose(NORMAL.width(n=0, theta=[-1, 1.5, 4]), 2 * stats.norm.ppf(0.975))
