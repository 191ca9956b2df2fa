"""NormalInverseGamma against quadrature of prior × likelihood, simulation and classical results."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

from conjugacy import (
    CustomPrior,
    InverseChi,
    Mixture,
    NormalInverseGamma,
    NormalNormal,
    StudentT,
    best_strength,
)
from conjugacy_models.likelihood import Data

MODEL = NormalInverseGamma(prior_mean=1, strength=2, prior_noise_sd=1.5, noise_strength=7)
OTHER = NormalInverseGamma(prior_mean=2, strength=0.7, prior_noise_sd=0.8, noise_strength=9)
X = np.array([2.5, -0.3, 4.1, 1.7, 3.0])
SUMMARY = {"n": 5, "mean": X.mean(), "sd": X.std(ddof=1)}
REPLICATIONS = 40_000


def log_joint(theta, sigma):
    """Of θ, σ and the data, from SciPy's densities."""
    of_sigma = stats.invgamma.logpdf(sigma**2, 3.5, scale=3.5 * 1.5**2) + np.log(2 * sigma)
    of_theta = stats.norm.logpdf(theta, 1, sigma / 2**0.5)
    return of_sigma + of_theta + sum(stats.norm.logpdf(x, theta, sigma) for x in X)


def test_both_posteriors_and_the_predictive_match_quadrature():
    theta = np.linspace(-25, 29, 541)[:, None]
    sigma = np.geomspace(0.3, 60, 201)
    weights = np.exp(log_joint(theta, sigma)) * sigma
    weights /= weights.sum()
    for exact, values in ((MODEL.posterior(X), theta), (MODEL.noise_posterior(X), sigma)):
        mean = np.sum(weights * values)
        assert exact.mean() == pytest.approx(mean, rel=1e-9)
        assert exact.var() == pytest.approx(np.sum(weights * (values - mean) ** 2), rel=1e-8)
    np.testing.assert_allclose(
        MODEL.posterior(X).pdf(theta[250:300, 0]), weights.sum(axis=1)[250:300] / 0.1, rtol=1e-8
    )
    three_more = np.sum(weights * stats.norm.cdf(2, 3 * theta, 3**0.5 * sigma))
    assert MODEL.predictive(X, size=3).cdf(2) == pytest.approx(three_more, rel=1e-8)
    assert MODEL.posterior(**SUMMARY).std() == pytest.approx(MODEL.posterior(X).std())


@pytest.mark.parametrize("df", [0.5, 1, 2, 3.5, 40, 1e6])
def test_the_distributions_match_scipy(df):
    levels = np.array([1e-9, 0.025, 0.5, 0.9])
    theta = StudentT(df, 3, 2)
    points = stats.t.ppf(levels, df, 3, 2)
    np.testing.assert_allclose(theta.ppf(levels), points, rtol=1e-8)
    np.testing.assert_allclose(theta.cdf(points), levels, rtol=1e-7)
    np.testing.assert_allclose(theta.pdf(points), stats.t.pdf(points, df, 3, 2), rtol=1e-8)
    sigma = InverseChi(df, 2)
    variance = stats.invgamma(df / 2, scale=2 * df)
    points = variance.ppf(levels) ** 0.5
    np.testing.assert_allclose(sigma.ppf(levels), points, rtol=1e-8)
    np.testing.assert_allclose(sigma.cdf(points), levels, rtol=1e-7)
    np.testing.assert_allclose(sigma.pdf(points), 2 * points * variance.pdf(points**2), rtol=1e-7)
    assert np.isinf([theta.var(), sigma.var()]).tolist() == [df <= 2] * 2
    assert [np.isnan(theta.mean()), np.isinf(sigma.mean())] == [df <= 1] * 2


@pytest.mark.parametrize("data", [{"x": X}, SUMMARY])
def test_the_pymc_density_is_prior_times_likelihood(data):
    logp = MODEL.to_pymc(**data).compile_logp(mode="FAST_COMPILE")
    gaps = [
        logp({"theta": theta, "variance_log__": 2 * np.log(sigma)})
        - (log_joint(theta, sigma) + np.log(sigma))
        for theta, sigma in [(0.3, 1.0), (2.0, 2.5), (-1.0, 0.7)]
    ]
    assert np.ptp(gaps) < 1e-9


def drawn_from(model, rng, noise_sd=None):
    df = model.noise_strength
    sigma = noise_sd or model.prior_noise_sd * np.sqrt(df / rng.chisquare(df, REPLICATIONS))
    theta = model.prior_mean + sigma / model.strength**0.5 * rng.standard_normal(REPLICATIONS)
    return theta, sigma


TRUTHS = {
    "fixed": ({"theta": 2.4, "noise_sd": 2.0}, lambda rng: (np.full(REPLICATIONS, 2.4), 2.0)),
    "prior": ({}, lambda rng: drawn_from(MODEL, rng)),
    "other prior": ({"truth": OTHER}, lambda rng: drawn_from(OTHER, rng)),
    "fixed sd": ({"noise_sd": 3.0}, lambda rng: drawn_from(MODEL, rng, 3.0)),
}


def simulated(name, n):
    """True values, and the summaries of raw observations."""
    rng = np.random.default_rng(0)
    theta, sigma = TRUTHS[name][1](rng)
    x = theta + sigma * rng.standard_normal((n, REPLICATIONS))
    sd = x.std(axis=0, ddof=1) if n > 1 else 0
    return theta, {"n": n, "mean": x.mean(axis=0), "sd": sd}


def assert_mean_is(values, exact):
    assert abs(values.mean() - float(exact)) < 4.5 * stats.sem(values.astype(float))


@pytest.mark.parametrize("n", [1, 2, 9])
@pytest.mark.parametrize("name", TRUTHS)
def test_exact_measures_match_simulation(name, n):
    theta, data = simulated(name, n)
    where = {"n": n, **TRUTHS[name][0]}
    posterior = MODEL.posterior(**data)
    assert_mean_is(abs(posterior.cdf(theta) - 0.5) < 0.45, MODEL.coverage(**where, prob=0.9))
    assert_mean_is(posterior.width(0.9), MODEL.width(**where, prob=0.9))
    for estimator in ("mle", "map", "posterior_mean", "posterior_median"):
        error = MODEL.estimate(estimator, **data) - theta
        risk = MODEL.risk(estimator, **where)
        assert_mean_is(error, risk.bias)
        assert_mean_is(error**2, risk.mse)


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.9])
@pytest.mark.parametrize("n", [1, 9])
def test_power_matches_simulation(n, threshold):
    _, data = simulated("fixed", n)
    above = MODEL.posterior(**data).sf(1.5)
    where = {"n": n, "theta": 2.4, "noise_sd": 2.0, "null": 1.5, "threshold": threshold}
    assert_mean_is(above > threshold, MODEL.power(**where))
    assert_mean_is(1 - above > threshold, MODEL.power(**where, alternative="less"))


@pytest.mark.parametrize("n", [2, 5, 40, 10**6])
def test_a_very_weak_prior_has_the_power_of_a_t_test(n):
    weak = NormalInverseGamma(prior_mean=0, strength=1e-14, prior_noise_sd=1, noise_strength=1e-14)
    # Its posterior has n degrees of freedom, and divides the squares by n.
    critical = stats.t.ppf(0.975, n) * np.sqrt((n - 1) / n)
    shifts = np.array([0, 1, 2.8])
    power = weak.power(n=n, theta=shifts * 3 / n**0.5, noise_sd=3, null=0)
    np.testing.assert_allclose(power, stats.nct.sf(critical, n - 1, shifts), rtol=1e-7)
    coverage = weak.coverage(n=n, theta=5, noise_sd=3)
    assert coverage == pytest.approx(1 - 2 * stats.t.sf(critical, n - 1), rel=1e-7)


def test_a_very_sure_prior_on_the_sd_is_a_known_sd():
    sure = NormalInverseGamma(prior_mean=1, strength=4, prior_noise_sd=2, noise_strength=1e12)
    known = NormalNormal.from_strength(1, 4, noise_sd=2)
    where = {"n": [1, 30], "theta": [-1, 1.5, 4]}
    for measure in ("coverage", "width"):
        found = getattr(sure, measure)(**where, noise_sd=2)
        np.testing.assert_allclose(found, getattr(known, measure)(**where), atol=1e-8)
    found = sure.power(**where, noise_sd=2, null=0)
    np.testing.assert_allclose(found, known.power(**where, null=0), atol=1e-8)
    np.testing.assert_allclose(sure.beats_mle(n=9, noise_sd=2), known.beats_mle(n=9))


@pytest.mark.parametrize("noise_strength", [0.002, 1, 1.5, 2, 2.5])
def test_risk_under_the_prior_is_infinite_up_to_two_degrees_of_freedom(noise_strength):
    def model(prior_mean):
        return NormalInverseGamma(
            prior_mean=prior_mean, strength=2, prior_noise_sd=1, noise_strength=noise_strength
        )

    risk = model(0).risk(["mle", "posterior_mean"], n=6)
    expected = [5 / 6, 5 / 8] if noise_strength > 2 else [np.inf, np.inf]
    np.testing.assert_allclose(risk.mse, expected)
    assert np.isnan(risk.bias).all() == (noise_strength <= 1)
    assert np.isinf(model(0).width(n=6)) == (noise_strength <= 1)
    # A truth that is all but the prior itself goes by quadrature, and must give the same.
    assert model(0).coverage(n=6, truth=model(1e-9)) == pytest.approx(0.95, rel=1e-7)
    assert model(0).width(n=6, truth=model(1e-9)) == pytest.approx(float(model(0).width(n=6)))


def t_interval(n, mean, sd):
    half = stats.t.ppf(0.975, n[0] - 1) * sd / np.sqrt(n)
    return mean - half, mean + half


@pytest.mark.parametrize("n", [2, 30])
def test_a_users_t_interval_is_exact(n):
    assert MODEL.coverage(n=n, theta=7, noise_sd=3, interval=t_interval) == pytest.approx(0.95)
    assert MODEL.coverage(n=n, interval=t_interval) == pytest.approx(0.95)
    mean_sd = 3 * stats.chi.mean(n - 1) / np.sqrt(n - 1)
    width = MODEL.width(n=n, theta=7, noise_sd=3, interval=t_interval)
    assert width == pytest.approx(2 * stats.t.ppf(0.975, n - 1) * mean_sd / n**0.5)


@pytest.mark.parametrize("name", ["fixed", "other prior"])
def test_a_users_estimator_may_jump(name):
    def zero_unless_significant(n, mean, sd):
        return np.where(abs(mean) > 2 * sd / np.sqrt(n), mean, 0)

    theta, data = simulated(name, 4)
    error = zero_unless_significant(**data) - theta
    risk = MODEL.risk(zero_unless_significant, n=4, **TRUTHS[name][0])
    assert_mean_is(error, risk.bias)
    assert_mean_is(error**2, risk.mse)


def test_the_highest_density_interval_is_the_equal_tailed_one():
    posterior = MODEL.posterior(X)
    np.testing.assert_allclose(posterior.hdi(0.9), posterior.interval(0.9), rtol=1e-7)
    where = {"n": 5, "theta": 3, "noise_sd": 1}
    assert MODEL.coverage(**where, interval="hdi") == MODEL.coverage(**where)


def test_no_data_gives_the_prior():
    assert MODEL.posterior([]).var() == pytest.approx(MODEL.prior.var())
    assert MODEL.to_pymc([]).observed_RVs == []
    assert MODEL.risk("posterior_mean", n=0).mse == pytest.approx(MODEL.prior.var())
    with pytest.raises(ValueError, match="no MLE without data"):
        MODEL.risk("mle", n=0)
    area, _ = integrate.quad(MODEL.noise_prior.pdf, 0, np.inf)
    assert area == pytest.approx(1)


def test_lists_become_dimensions():
    grid = MODEL.coverage(n=[3, 8], theta=[0, 1, 4], noise_sd=[1, 2, 3, 4])
    assert dict(grid.sizes) == {"n": 2, "theta": 3, "noise_sd": 4}
    assert grid.sel(n=8, theta=4, noise_sd=2) == MODEL.coverage(n=8, theta=4, noise_sd=2)


def test_simulated_summaries_have_the_right_distributions():
    data = MODEL.simulate(n=4, theta=np.full(5000, 2.0), noise_sd=3, seed=0)
    assert stats.kstest(data["mean"], stats.norm(2, 1.5).cdf).pvalue > 1e-4
    assert stats.kstest(3 * data["sd"] ** 2 / 9, stats.chi2(3).cdf).pvalue > 1e-4


def test_a_model_that_knows_its_sd_takes_no_true_one():
    known = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
    with pytest.raises(ValueError, match="noise_sd is for models with an unknown sd"):
        known.coverage(n=5, theta=1, noise_sd=2)


def test_the_evidence_is_the_density_of_the_mean():
    data = Data(n=np.array(4.0), statistic=np.array(2.5))
    expected = stats.t.logpdf(2.5, 7, 1, 1.5 * np.sqrt(1 / 2 + 1 / 4))
    assert MODEL.log_evidence(data) == pytest.approx(expected)


def standard_normal():
    return pm.Normal("theta")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.posterior(n=5, mean=1), "their n, mean and sd; got n, mean"),
        (lambda: MODEL.posterior(n=5, successes=1), "their n, mean and sd"),
        (lambda: MODEL.posterior(n=5, mean=1, sd=-1), "sd must be at least 0"),
        (lambda: MODEL.risk("mle", n=5, theta=1), "noise_sd must be given"),
        (lambda: MODEL.coverage(n=5, theta=1, noise_sd=0), "noise_sd must be positive"),
        (lambda: MODEL.robustify(0.2), "takes no mixture"),
        (lambda: Mixture(components=[MODEL, MODEL], weights=[0.5] * 2).posterior(X), "is unknown"),
        (lambda: Mixture(components=[MODEL], weights=[1]).to_pymc(X), "sd is unknown"),
        (lambda: CustomPrior(build=standard_normal, likelihood=MODEL).posterior(X), "is unknown"),
        (lambda: best_strength(MODEL, n=5, theta=(0, 1)), "sd is unknown"),
        (lambda: NormalInverseGamma.from_strength(0, 1), "prior_noise_sd and noise_strength"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
