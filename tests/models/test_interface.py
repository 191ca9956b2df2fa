"""What users see of a model: its PyMC code, its keywords, its reprs and its tables."""

import inspect

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

from conjugacy import BetaBernoulli, GammaPoisson, NormalNormal
from conjugacy_models.exact.conflict import joint_check
from conjugacy_models.likelihood import Data

BETA = BetaBernoulli(alpha=2, beta=5)
GAMMA = GammaPoisson(shape=3, rate=2)
NORMAL = NormalNormal(prior_mean=1, prior_sd=0.7, noise_sd=2)
FAMILIES = pytest.mark.parametrize(
    ("model", "statistic"), [(BETA, "successes"), (GAMMA, "events"), (NORMAL, "mean")]
)


def log_likelihood(model, theta):
    """Of a PyMC model's one observed variable, evaluated without a compiler."""
    [observed] = model.observed_RVs
    log_density = pm.logp(observed, model.rvs_to_values[observed]).sum()
    return float(log_density.eval({model["theta"]: theta}, mode="FAST_COMPILE"))


@pytest.mark.parametrize("model", [BETA, BETA.robustify(0.2)])
def test_the_pymc_model_that_a_family_shows_is_the_one_that_runs(model, monkeypatch):
    def misreading(alpha, beta, *, n, successes):
        with pm.Model():
            theta = pm.Beta("theta", alpha, beta)
            pm.Binomial("successes", n, theta / 2, observed=successes)

    monkeypatch.setattr(BetaBernoulli, "pymc_model", misreading)
    found = log_likelihood(model.to_pymc(n=9, successes=4), theta=0.6)
    assert found == pytest.approx(stats.binom.logpmf(4, 9, 0.3))


@pytest.mark.parametrize("model", [GAMMA, GAMMA.robustify(0.2)])
@pytest.mark.parametrize("data", [{"n": 1, "events": 5e9}, {"x": [5e9]}])
def test_counts_past_32_bits_reach_pymc_whole(model, data):
    found = log_likelihood(model.to_pymc(**data), theta=5e9)
    assert found == pytest.approx(-np.log(2 * np.pi * 5e9) / 2, abs=1e-3)


@pytest.mark.parametrize("model", [NORMAL, NORMAL.robustify(0.2)])
def test_to_pymc_leaves_a_model_that_is_being_built_alone(model):
    with pm.Model() as own:
        made = model.to_pymc([0.5, 1.5])
    assert not own.named_vars
    assert [variable.name for variable in made.basic_RVs] == ["theta", "x"]


@FAMILIES
def test_posterior_offers_only_the_keywords_of_its_family(model, statistic):
    assert list(inspect.signature(model.posterior).parameters) == ["x", "n", statistic]


@FAMILIES
@pytest.mark.parametrize("method", ["posterior", "predictive", "to_pymc"])
def test_a_wrong_keyword_is_answered_with_the_right_ones(model, statistic, method):
    another = "mean" if statistic == "events" else "events"
    for owner in (model, model.robustify(0.1)):
        for wrong in ("total", another):
            with pytest.raises(ValueError, match=f"both n and {statistic}; got n, {wrong}"):
                getattr(owner, method)(n=5, **{wrong: 2})


def test_a_normal_prior_asks_for_its_noise():
    for build in (NormalNormal.from_strength, NormalNormal.from_range):
        with pytest.raises(ValueError, match="noise_sd must be given"):
            build(1, 4)


def test_reprs_are_plain():
    assert repr(BETA.posterior(n=20, successes=6)) == "Beta(8, 19)"
    assert repr(GAMMA.posterior(n=4, events=[0, 7])) == "Gamma([3, 10], [6, 6])"
    assert len(repr(NORMAL.posterior(n=3, mean=np.arange(1e5)))) < 150


def test_fingerprints_keep_the_text_that_seeds_sweeps():
    assert BETA.fingerprint == "BetaBernoulli(alpha=2.0, beta=5.0)"
    assert GAMMA.fingerprint == "GammaPoisson(shape=3.0, rate=2.0)"
    assert NORMAL.fingerprint == "NormalNormal(prior_mean=1.0, prior_sd=0.7, noise_sd=2.0)"


@pytest.mark.parametrize("where", [{"n": 5}, {"n": [5, 20], "theta": [0.1, 0.4, 0.9]}])
@pytest.mark.parametrize("estimators", [["map"], ("posterior_median", "mle")])
def test_a_list_of_estimators_becomes_a_dimension(estimators, where):
    table = BETA.risk(estimators, **where)
    assert table.mse.dims[0] == "estimator"
    assert list(table.estimator) == list(estimators)
    for name in estimators:
        xr.testing.assert_identical(table.sel(estimator=name, drop=True), BETA.risk(name, **where))


@pytest.mark.parametrize("estimators", [[], ["mle", "mode"], [["mle"]], None])
def test_a_bad_list_of_estimators_is_refused(estimators):
    with pytest.raises(ValueError, match=r"estimator must .* mle, map"):
        BETA.risk(estimators, n=5)


def test_a_prior_that_expects_counts_too_large_to_simulate_is_still_checked():
    few_events = Data(n=np.array([5.0, 6.0, 7.0]), statistic=np.array([1.0, 2.0, 3.0]))
    found = joint_check(GammaPoisson(shape=1, rate=1e-16), few_events)
    assert not found.higher
    assert found.shift_p < 0.01
