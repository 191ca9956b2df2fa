"""Beta–Bernoulli results against 60-digit enumeration, at the edges of the stated ranges."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from conjugacy import BetaBernoulli, NormalNormal

ESTIMATORS = ["mle", "map", "posterior_mean", "posterior_median"]


@pytest.fixture(autouse=True)
def sixty_digits():
    with mp.workdps(60):
        yield


def beta_cdf(a, b, x):
    if x > 0.5:
        return 1 - beta_cdf(b, a, 1 - x)
    if a + b < 1e5:
        return mp.betainc(a, b, 0, x, regularized=True)
    mean, sd = a / (a + b), mp.sqrt(a * b / (a + b) ** 3)
    log_norm = mp.log(mp.beta(a, b))
    density = lambda t: mp.exp((a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - log_norm)  # noqa: E731
    with mp.workdps(36):
        return mp.quad(density, mp.linspace(max(mean - 14 * sd, 0), x, 5), method="gauss-legendre")


@cache
def beta_quantile(a, b, p):
    if a > b:
        with mp.workdps(400):
            return 1 - beta_quantile(b, a, 1 - p)
    x = mp.mpf(special.betaincinv(float(a), float(b), float(p)))
    if x < 1e-100:
        return (p * a * mp.beta(a, b)) ** (1 / a)
    for _ in range(2):
        x -= (beta_cdf(a, b, x) - p) * mp.beta(a, b) / (x ** (a - 1) * (1 - x) ** (b - 1))
    return x


def estimate(name, alpha, beta, n, k):
    a, b = mp.mpf(alpha) + k, mp.mpf(beta) + n - k
    if name == "map":
        return mp.mpf(0) if a <= 1 else mp.mpf(1) if b <= 1 else (a - 1) / (a + b - 2)
    if name == "posterior_median":
        return beta_quantile(a, b, mp.mpf(0.5))
    return mp.mpf(k) / n if name == "mle" else a / (a + b)


def binomial(n, theta):
    theta = mp.mpf(theta)
    weights = {k: mp.binomial(n, k) * theta**k * (1 - theta) ** (n - k) for k in range(n + 1)}
    return {k: w for k, w in weights.items() if w > 1e-45}


def beta_binomial(n, alpha, beta):
    a, b = mp.mpf(alpha), mp.mpf(beta)
    return {k: mp.binomial(n, k) * mp.beta(a + k, b + n - k) / mp.beta(a, b) for k in range(n + 1)}


def assert_risk(found, bias, mse):
    assert abs(float(found.bias) - bias) <= 1e-9 * mp.sqrt(mse) + 1e-300
    assert abs(float(found.mse) - mse) <= 1e-9 * mse + 1e-300
    assert (
        abs(float(found.variance) - (mse - bias**2))
        <= 1e-9 * (mse - bias**2) + 1e-55 * mse + 1e-300
    )


PRIORS = [(2, 5), (0.5, 0.5), (1, 1), (3e-7, 7e-7), (0.02, 4), (900, 0.05), (3e8, 7e8), (2e4, 1e9)]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("alpha", "beta"), PRIORS)
@pytest.mark.parametrize("n", [1, 6])
def test_risk_at_fixed_theta(estimator, alpha, beta, n):
    model = BetaBernoulli(alpha=alpha, beta=beta)
    for theta in (0, 1e-12, model.prior_mean, 0.6, 1 - 1e-9, 1):
        errors = [
            (w, estimate(estimator, alpha, beta, n, k) - theta)
            for k, w in binomial(n, theta).items()
        ]
        bias, mse = (mp.fsum(w * e**power for w, e in errors) for power in (1, 2))
        assert_risk(model.risk(estimator, n=n, theta=theta), bias, mse)


def risk_under(estimator, prior, truth, n):
    bias = mse = 0
    for k, weight in beta_binomial(n, *truth).items():
        a, b = mp.mpf(truth[0]) + k, mp.mpf(truth[1]) + n - k
        error = estimate(estimator, *prior, n, k) - a / (a + b)
        bias += weight * error
        mse += weight * (error**2 + a * b / ((a + b) ** 2 * (a + b + 1)))
    return bias, mse


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("truth", [None, (6, 2), (5e8, 5e8), (1e-6, 1e-6)])
def test_risk_with_theta_drawn(estimator, prior, truth):
    model = BetaBernoulli(alpha=prior[0], beta=prior[1])
    source = truth and BetaBernoulli(alpha=truth[0], beta=truth[1])
    found = model.risk(estimator, n=6, truth=source)
    assert_risk(found, *risk_under(estimator, prior, truth or prior, 6))


@pytest.mark.parametrize("truth", [(0.5, 0.5), (3e8, 7e8)])
@pytest.mark.slow
def test_map_at_ten_thousand(truth):
    found = BetaBernoulli(alpha=0.5, beta=0.5).risk(
        "map", n=10_000, truth=BetaBernoulli(alpha=truth[0], beta=truth[1])
    )
    assert_risk(found, *risk_under("map", (0.5, 0.5), truth, 10_000))


@pytest.mark.parametrize(("estimator", "theta"), [("map", 0.3), ("posterior_median", 2e-4)])
def test_fixed_theta_at_ten_thousand(estimator, theta):
    n, model = 10_000, BetaBernoulli(alpha=0.5, beta=0.5)
    weights = binomial(n, theta)
    errors = [(w, estimate(estimator, 0.5, 0.5, n, k) - theta) for k, w in weights.items()]
    bias, mse = (mp.fsum(w * e**power for w, e in errors) for power in (1, 2))
    assert_risk(model.risk(estimator, n=n, theta=theta), bias, mse)
    below = {k: special.betainc(k + 0.5, n - k + 0.5, theta) for k in weights}
    coverage = mp.fsum(w for k, w in weights.items() if 0.025 <= below[k] <= 0.975)
    assert float(model.coverage(n=n, theta=theta)) == pytest.approx(float(coverage), abs=1e-9)


@pytest.mark.parametrize(("alpha", "beta"), PRIORS[:6])
def test_coverage_and_width(alpha, beta):
    model, n, tail = BetaBernoulli(alpha=alpha, beta=beta), 7, mp.mpf(1) / 40
    a, b = mp.mpf(alpha), mp.mpf(beta)
    ends = [[beta_quantile(a + k, b + n - k, p) for p in (tail, 1 - tail)] for k in range(n + 1)]
    for theta in (0, 1e-4, 0.3, 0.97, 1):
        weights = binomial(n, theta).items()
        coverage = mp.fsum(
            w for k, w in weights if 0 < theta < 1 and ends[k][0] <= theta <= ends[k][1]
        )
        width = mp.fsum(w * (ends[k][1] - ends[k][0]) for k, w in weights)
        assert float(model.coverage(n=n, theta=theta)) == pytest.approx(float(coverage), abs=1e-9)
        assert float(model.width(n=n, theta=theta)) == pytest.approx(
            float(width), rel=1e-9, abs=1e-300
        )
    coverage = mp.fsum(
        w * (beta_cdf(6 + k, 2 + n - k, ends[k][1]) - beta_cdf(6 + k, 2 + n - k, ends[k][0]))
        for k, w in beta_binomial(n, 6, 2).items()
    )
    found = model.coverage(n=n, truth=BetaBernoulli(alpha=6, beta=2))
    assert float(found) == pytest.approx(float(coverage), abs=1e-9)


@pytest.mark.parametrize("prior", [(2, 5), (0.5, 0.5), (3e-7, 7e-7), (3e8, 7e8)])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_two_terms_of_the_variance(prior, estimator):
    n, (a, b) = 4, map(mp.mpf, prior)
    values = [estimate(estimator, *prior, n, k) for k in range(n + 1)]
    # E[(E[estimate | θ])²] is an average over two data sets that share θ.
    shared = mp.fsum(
        values[j]
        * values[k]
        * mp.binomial(n, j)
        * mp.binomial(n, k)
        * mp.beta(a + j + k, b + 2 * n - j - k)
        for j in range(n + 1)
        for k in range(n + 1)
    ) / mp.beta(a, b)
    sampling = mp.fsum(w * values[k] ** 2 for k, w in beta_binomial(n, a, b).items()) - shared
    bias, mse = risk_under(estimator, prior, prior, n)
    found = BetaBernoulli(alpha=prior[0], beta=prior[1]).variance_terms(estimator, n=n)
    assert float(found.sampling_variance) == pytest.approx(float(sampling), rel=1e-9, abs=0)
    expected = float(mse - bias**2 - sampling)
    assert float(found.variance_of_bias) == pytest.approx(expected, rel=1e-9, abs=1e-45)


def test_a_billion_observations_at_fixed_theta():
    # The median is within O(1/n²) of (k + α − ⅓)/(n + m − ⅔), whose moments are known.
    n, theta, model = 10**9, 0.3, BetaBernoulli(alpha=2, beta=5)
    total = n + 7 - mp.mpf(2) / 3
    bias = (2 - mp.mpf(1) / 3 - (total - n) * theta) / total
    found = model.risk("posterior_median", n=n, theta=theta)
    assert_risk(found, bias, bias**2 + n * theta * (1 - theta) / total**2)
    one_outcome = 1 / np.sqrt(n * theta * (1 - theta))
    assert float(model.coverage(n=n, theta=theta)) == pytest.approx(0.95, abs=one_outcome)
    assert float(model.width(n=n, theta=theta)) == pytest.approx(
        2 * 1.959964 * 0.21**0.5 / n**0.5, rel=1e-6
    )


def test_long_sums_match_term_by_term_sums():
    n, model = 300_000, BetaBernoulli(alpha=0.5, beta=0.7)
    k = np.arange(n + 1)
    posterior = stats.beta(0.5 + k, 0.7 + n - k)
    error = np.clip((k - 0.5) / (n - 0.8), 0, 1) - posterior.mean()
    expected = stats.betabinom.pmf(k, n, 0.5, 0.7) @ (error**2 + posterior.var())
    assert float(model.risk("map", n=n).mse) == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("strength", [1e-6, 4, 1e9])
@pytest.mark.parametrize("n", [1, 10_000, 10**9])
def test_normal_coverage_against_the_formula(strength, n):
    model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2).with_strength(strength)
    shrinkage, half = strength / (strength + n), 1.959963984540054 * 2 / np.sqrt(n + strength)
    noise = n / (n + strength) * 2 / np.sqrt(n)
    for theta in (0, model.prior_sd, 3):
        error = stats.norm(-shrinkage * theta, noise)
        expected = error.cdf(half) - error.cdf(-half)
        assert float(model.coverage(n=n, theta=theta)) == pytest.approx(expected, abs=1e-9)
    error = stats.norm(-shrinkage * 0.5, np.hypot(noise, shrinkage * 0.7))
    found = model.coverage(
        n=n, truth=NormalNormal(prior_mean=0.5, prior_sd=0.7, noise_sd=model.noise_sd)
    )
    assert float(found) == pytest.approx(error.cdf(half) - error.cdf(-half), abs=1e-9)


def test_predictive_sums_to_one_under_the_strongest_prior():
    predictive = BetaBernoulli(alpha=3e8, beta=7e8).predictive([1, 0], size=30)
    expected = [float(w) for w in beta_binomial(30, 3e8 + 1, 7e8 + 1).values()]
    np.testing.assert_allclose(predictive.pmf(np.arange(31)), expected, rtol=1e-11)
