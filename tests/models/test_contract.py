"""What every model must do, checked against SciPy's quadrature of prior × likelihood."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    Mixture,
    NormalInverseGamma,
    NormalNormal,
    make_target,
)

ESTIMATORS = ["mle", "map", "posterior_mean", "posterior_median"]
NORMAL = NormalNormal(prior_mean=1, prior_sd=0.7, noise_sd=2)
BETA = BetaBernoulli(alpha=2, beta=5)
GAMMA = GammaPoisson(shape=3, rate=2)


class Family(NamedTuple):
    x: list
    summary: dict
    observation: object
    total_of_three: object
    span: tuple
    theta: float
    true_noise: tuple = ()
    """What goes with a true θ, as (keyword, value) pairs."""


REALS = Family(
    [2.5, -0.3, 4.1, 1.7],
    {"n": 4, "mean": 2.0},
    lambda x, t: stats.norm.pdf(x, t, 2),
    lambda x, t: stats.norm.cdf(x, 3 * t, 2 * 3**0.5),
    (-20, 20),
    1.8,
)
BINARY = Family(
    [1, 0, 0, 1, 1, 1],
    {"n": 6, "successes": 4},
    stats.bernoulli.pmf,
    lambda x, t: stats.binom.cdf(x, 3, t),
    (0, 1),
    0.45,
)
COUNTS = Family(
    [0, 3, 1],
    {"n": 3, "events": 4},
    stats.poisson.pmf,
    lambda x, t: stats.poisson.cdf(x, 3 * t),
    (0, 30),
    2.2,
)
UNKNOWN_SD = NormalInverseGamma(prior_mean=1, strength=2, prior_noise_sd=1.5, noise_strength=12)
SIGMAS = np.geomspace(0.2, 200, 150)
SIGMA_WEIGHTS = stats.invgamma.pdf(SIGMAS**2, 6, scale=6 * 1.5**2) * SIGMAS**2


def weights_given(t, x):
    """Of each σ: in proportion to its prior, the density of θ, and that of the data."""
    sds = np.outer([2**-0.5, *np.ones(len(x))], SIGMAS)
    return SIGMA_WEIGHTS * stats.norm.pdf(np.c_[[1, *x]], t, sds).prod(axis=0)


# σ is summed out, so this "observation" is the joint density of θ and all the data.
REALS_OF_UNKNOWN_SD = Family(
    REALS.x,
    {**REALS.summary, "sd": np.std(REALS.x, ddof=1)},
    lambda x, t: weights_given(t, x).sum(),
    lambda x, t: np.average(
        stats.norm.cdf(x, 3 * t, SIGMAS * 3**0.5), weights=weights_given(t, REALS.x)
    ),
    (-25, 25),
    1.8,
    (("noise_sd", 2.0),),
)
CASES = {
    "unknown sd": (lambda: UNKNOWN_SD, lambda t: 1, REALS_OF_UNKNOWN_SD),
    "normal": (lambda: NORMAL, stats.norm(1, 0.7).pdf, REALS),
    "beta": (lambda: BETA, stats.beta(2, 5).pdf, BINARY),
    "gamma": (lambda: GAMMA, stats.gamma(3, scale=0.5).pdf, COUNTS),
    "normal mixture": (
        lambda: NORMAL.robustify(0.3),
        lambda t: 0.7 * stats.norm.pdf(t, 1, 0.7) + 0.3 * stats.norm.pdf(t, 1, 2),
        REALS,
    ),
    "beta mixture": (
        lambda: Mixture(components=[BETA, BetaBernoulli(alpha=9, beta=3)], weights=[0.6, 0.4]),
        lambda t: 0.6 * stats.beta.pdf(t, 2, 5) + 0.4 * stats.beta.pdf(t, 9, 3),
        BINARY,
    ),
    "student": (
        lambda: CustomPrior(build=lambda: pm.StudentT("theta", nu=4), likelihood=NORMAL),
        stats.t(4).pdf,
        REALS,
    ),
    "truncated": (
        lambda: CustomPrior(
            build=lambda: pm.TruncatedNormal("theta", 0.4, 0.2, lower=0.1, upper=0.9),
            likelihood=BETA,
        ),
        stats.truncnorm(-1.5, 2.5, 0.4, 0.2).pdf,
        BINARY._replace(span=(0.1, 0.9)),
    ),
}


@cache
def build(name):
    make, prior_pdf, family = CASES[name]

    def joint(t):
        return prior_pdf(t) * np.prod(family.observation(family.x, t))

    def integral(function, upper=family.span[1]):
        found = integrate.quad(
            lambda t: function(t) * joint(t), family.span[0], upper, epsabs=0, epsrel=1e-10
        )
        return found[0]

    evidence = integral(lambda t: 1)
    return make(), family, joint, lambda *args: integral(*args) / evidence


@pytest.fixture(params=CASES)
def case(request):
    return build(request.param)


@pytest.fixture(params=[name for name in CASES if name != "unknown sd"])
def case_of_one_unknown(request):
    """test_unknown_sd.py checks the PyMC density that has two."""
    return build(request.param)


def test_posterior_is_prior_times_likelihood(case):
    model, family, joint, expect = case
    posterior, mean = model.posterior(family.x), expect(lambda t: t)
    assert posterior.mean() == pytest.approx(mean, rel=1e-8)
    assert posterior.var() == pytest.approx(expect(lambda t: (t - mean) ** 2), rel=1e-8)
    points = posterior.ppf([0.025, 0.5, 0.9])
    np.testing.assert_allclose(
        [expect(lambda t: 1, x) for x in points], [0.025, 0.5, 0.9], rtol=1e-8
    )
    np.testing.assert_allclose(posterior.cdf(points), [0.025, 0.5, 0.9], rtol=1e-9)
    ratio = posterior.pdf(points) / [joint(x) for x in points]
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-9)


def test_raw_observations_and_sufficient_statistics_agree(case):
    model, family, *_ = case
    for estimator in ESTIMATORS:
        summarised = model.estimate(estimator, **family.summary)
        assert model.estimate(estimator, family.x) == pytest.approx(summarised, rel=1e-8)


@pytest.mark.parametrize("raw", [True, False])
def test_pymc_density_is_the_exact_posterior(case_of_one_unknown, raw):
    model, family, *_ = case_of_one_unknown
    pymc_model = model.to_pymc(family.x) if raw else model.to_pymc(**family.summary)
    logp, (value,) = pymc_model.compile_logp(mode="FAST_COMPILE"), pymc_model.value_vars
    u, target = np.array([-1.3, 0.2, 1.1]), make_target(model, family.x)
    values = np.array([logp({value.name: x}) for x in u])
    assert np.ptp(values - model.posterior(family.x).log_density(u)) < 1e-9
    assert np.ptp(values - target.logp(u[:, None])) < 1e-9


def test_find_map_agrees(case_of_one_unknown):
    model, family, *_ = case_of_one_unknown
    found = pm.find_MAP(
        model=model.to_pymc(family.x),
        return_inferencedata=True,
        jitter=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    assert found["posterior"]["theta"].item() == pytest.approx(
        model.estimate("map", family.x), abs=1e-4
    )


def test_predictive(case):
    model, family, _, expect = case
    predictive = model.predictive(family.x, size=3)
    expected = expect(lambda t: family.total_of_three(2, t))
    assert predictive.cdf(2) == pytest.approx(expected, rel=1e-7)
    assert predictive.sf(2) == pytest.approx(1 - expected, rel=1e-7)
    assert predictive.ppf(expected - 1e-9) == pytest.approx(2, abs=1e-5)
    draws = predictive.rvs(4000, random_state=0)
    assert abs(draws.mean() - predictive.mean()) < 4.5 * predictive.std() / 4000**0.5
    squares = (draws - predictive.mean()) ** 2
    assert abs(squares.mean() - predictive.var()) < 4.5 * stats.sem(squares)


@pytest.mark.parametrize("fixed", [True, False])
def test_exact_risk_matches_simulation(case, fixed):
    model, family, *_ = case
    rng, n, size = np.random.default_rng(0), 9, 3000
    theta = np.full(size, family.theta) if fixed else model.prior.rvs(size, rng)
    noise = dict(family.true_noise)
    where = {"n": n, "theta": family.theta, **noise} if fixed else {"n": n}
    if noise and not fixed:
        noise = {"noise_sd": model.noise_prior.rvs(size, rng)}
        theta = rng.normal(model.prior_mean, noise["noise_sd"] / model.strength**0.5)
    data = model.simulate(n=n, theta=theta, seed=rng, **noise)
    lower, upper = model.posterior(**data).interval(0.9)
    pairs = [
        ((lower <= theta) & (theta <= upper), model.coverage(**where, prob=0.9)),
        (upper - lower, model.width(**where, prob=0.9)),
    ]
    for estimator in ESTIMATORS:
        error, exact = model.estimate(estimator, **data) - theta, model.risk(estimator, **where)
        pairs += [(error, exact.bias), (error**2, exact.mse)]
    for values, exact in pairs:
        assert abs(values.mean() - float(exact)) <= 4.5 * values.std() / size**0.5 + 1e-12


def test_no_estimator_beats_the_posterior_mean_under_the_prior(case):
    model, *_ = case
    best = model.risk("posterior_mean", n=5)
    assert abs(float(best.bias)) < 1e-8
    for estimator in ESTIMATORS:
        assert float(model.risk(estimator, n=5).mse) >= float(best.mse) * (1 - 1e-9)


def test_no_data_gives_the_prior(case):
    model, family, *_ = case
    assert model.posterior([]).mean() == pytest.approx(model.prior.mean())
    assert model.to_pymc([]).observed_RVs == []
    risk = model.risk("posterior_mean", n=0, theta=family.theta, **dict(family.true_noise))
    assert (float(risk.bias), float(risk.variance)) == pytest.approx(
        (model.prior.mean() - family.theta, 0)
    )
    assert float(model.risk("posterior_mean", n=0).mse) == pytest.approx(model.prior.var())
    with pytest.raises(ValueError, match="no MLE without data"):
        model.estimate("mle", [])


def test_lists_become_dimensions(case):
    model, family, *_ = case
    thetas = [family.theta, 0.2]
    grid = model.risk("posterior_median", n=[3, 8, 5], theta=thetas, **dict(family.true_noise))
    assert dict(grid.sizes) == {"n": 3, "theta": 2}
    one = model.risk("posterior_median", n=8, theta=0.2, **dict(family.true_noise))
    assert float(grid.mse.sel(n=8, theta=0.2)) == pytest.approx(float(one.mse), rel=1e-8)
