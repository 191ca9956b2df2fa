"""ArviZ's checks of a model run on what `sample_posterior` returns, and give the right answers."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import model_zoo as zoo
from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    NormalInverseGamma,
    NormalNormal,
    sample_posterior,
)
from conjugacy.sampling.checking_groups import checking_groups
from conjugacy.user_models import checking_groups as users
from conjugacy.user_models.model import UserModel

RNG = np.random.default_rng(0)
OUTCOMES = RNG.binomial(1, 0.3, 30)
COUNTS = RNG.poisson(3, 30)
MEASUREMENTS = RNG.normal(1, 2, 30)
BETA = BetaBernoulli(alpha=2, beta=5)
CUSTOM = CustomPrior(build=lambda: pm.Beta("theta", 2, 5), likelihood=BETA)


def exact_loo(model, x):
    """From the predictive of each observation given all the others."""
    density = "logpmf" if model.likelihood.step else "logpdf"
    return sum(getattr(model.predictive(np.delete(x, i)), density)(x[i]) for i in range(x.size))


def assert_loo(tree, expected):
    """The Monte Carlo error is about p √(2 / ESS), and each ESS here is at least 1,000."""
    found = az.loo(tree)
    assert found.elpd == pytest.approx(expected, abs=5 * found.p * np.sqrt(2 / 1000))


def test_all_four_functions_with_an_unknown_sd():
    model = NormalInverseGamma(prior_mean=0, strength=2, prior_noise_sd=2, noise_strength=6)
    tree = sample_posterior(model, MEASUREMENTS)
    assert_loo(tree, exact_loo(model, MEASUREMENTS))
    theta, sigma = (tree["posterior"][name].values for name in ("theta", "sigma"))
    expected = stats.norm.logpdf(theta, 0, sigma / np.sqrt(2))
    expected += stats.invgamma.logpdf(sigma**2, 3, scale=12) + np.log(2 * sigma)
    np.testing.assert_allclose(sum(tree["log_prior"].data_vars.values()), expected)
    assert stats.kstest(tree["prior"]["theta"][0], stats.t(6, 0, np.sqrt(2)).cdf).pvalue > 1e-4
    assert 0 < az.psense(tree)["theta"] < az.psense(tree, group="likelihood")["theta"]
    az.plot_ppc_dist(tree, num_samples=3)
    az.plot_prior_posterior(tree)
    plt.close("all")

    summary = {"n": 30, "mean": MEASUREMENTS.mean(), "sd": MEASUREMENTS.std(ddof=1)}
    assert set(sample_posterior(model, **summary)) == {"posterior", "sample_stats", "fits"}


@pytest.mark.slow
def test_a_posterior_without_a_fourth_moment_is_sampled():
    model = NormalInverseGamma(prior_mean=0, strength=1, prior_noise_sd=1, noise_strength=1)
    tree = sample_posterior(model, [1.0, 2.5])
    exact = {"theta": model.posterior([1.0, 2.5]), "sigma": model.noise_posterior([1.0, 2.5])}
    for name, posterior in exact.items():
        uniform = posterior.cdf(tree["posterior"][name].values)
        assert abs(uniform.mean() - 0.5) < 4.5 * np.sqrt(1 / 12 / az.ess(uniform))


def with_exact_draws(model, x):
    rng = np.random.default_rng(1)
    theta = model.posterior(x).rvs((4, 1000), rng)
    coords = {"chain": range(4), "draw": range(1000)}
    posterior = xr.Dataset({"theta": (("chain", "draw"), theta)}, coords)
    groups = checking_groups(model, x.astype(float), posterior, rng)
    return xr.DataTree.from_dict({"posterior": posterior, **groups})


@pytest.mark.parametrize(
    ("model", "reference", "x"),
    [
        (BETA, None, OUTCOMES),
        (GammaPoisson(shape=2, rate=1), None, COUNTS),
        (NormalNormal(prior_mean=0, prior_sd=3, noise_sd=2).robustify(0.2), None, MEASUREMENTS),
        (CUSTOM, BETA, OUTCOMES),
    ],
)
def test_each_kind_of_model(model, reference, x):
    reference = reference or model
    tree = with_exact_draws(model, x)
    assert_loo(tree, exact_loo(reference, x))
    theta = tree["posterior"]["theta"].values
    np.testing.assert_allclose(tree["log_prior"]["theta"], reference.prior.logpdf(theta), atol=1e-7)
    assert stats.kstest(tree["prior"]["theta"][0], reference.prior.cdf).pvalue > 1e-4
    assert tree["observed_data"]["x"].dtype.kind == x.dtype.kind
    errors = tree["posterior_predictive"]["x"].values - theta[..., None]
    errors /= np.sqrt(model.likelihood.unit_variance(theta))[..., None]
    assert abs(errors.mean()) < 4.5 / np.sqrt(errors.size)
    assert errors.std() == pytest.approx(1, abs=4.5 / np.sqrt(errors.size))
    assert az.psense(tree)["theta"] > 0


def test_rounded_draws_no_data_and_too_many():
    tree = with_exact_draws(BetaBernoulli(alpha=0.001, beta=0.001), np.ones(5))
    assert (tree["posterior"]["theta"] == 1).any()
    assert np.isfinite(tree["log_prior"]["theta"]).all()
    assert np.isfinite(tree["log_likelihood"]["x"]).all()
    assert set(with_exact_draws(BETA, np.ones(0))) == {"posterior", "prior", "log_prior"}
    assert "log_likelihood" not in with_exact_draws(BETA, np.ones(5001))


@pytest.mark.slow
def test_a_users_model_on_its_own_data():
    tree = sample_posterior(BETA.to_pymc(OUTCOMES))
    assert_loo(tree, exact_loo(BETA, OUTCOMES))
    theta = tree["posterior"]["theta"]
    np.testing.assert_allclose(tree["log_prior"]["theta"], stats.beta(2, 5).logpdf(theta))
    assert stats.kstest(tree["prior"]["theta"][0], stats.beta(2, 5).cdf).pvalue > 1e-4
    assert tree["posterior_predictive"]["x"].shape == (4, 1000, 30)
    assert az.psense(tree)["theta"] > 0


def test_a_users_model_gets_only_the_groups_that_it_can_give():
    def improper():
        level = pm.Flat("level", shape=2)
        pm.MvNormal("y", level, np.eye(2), observed=np.zeros((3, 2)))

    def with_potential():
        level = pm.Normal("level", shape=2)
        pm.Normal("y", level, observed=np.zeros(2))
        pm.Potential("more", -(level**2).sum())

    level = RNG.normal(size=(2, 5, 2))
    posterior = xr.Dataset({"level": (("chain", "draw", "level_dim_0"), level)})
    user = UserModel(zoo.built(improper))
    groups = users.checking_groups(user, posterior, user.layout(), RNG)
    assert set(groups) == {"observed_data", "log_prior", "log_likelihood", "posterior_predictive"}
    expected = stats.norm.logpdf(level).sum(axis=-1, keepdims=True).repeat(3, axis=-1)
    np.testing.assert_allclose(groups["log_likelihood"]["y"], expected)
    groups = users.checking_groups(
        UserModel(zoo.built(with_potential)), posterior, user.layout(), RNG
    )
    assert set(groups) == {"observed_data"}
