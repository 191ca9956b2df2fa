"""`learned_prior`, against a new group's CDF from a plain grid over the hyperparameters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from conjugacy import BetaBernoulli, Mixture, TwoArm, fit, learned_prior, load

TRIALS = {"k": [21, 15, 18, 8, 35, 7, 10, 11], "n": [98, 52, 49, 41, 130, 24, 75, 38]}
# The eight schools of Rubin (1981).
SCHOOLS = {"k": [28, 8, -3, 7, -1, 1, 18, 12], "n": [15, 10, 16, 11, 9, 11, 10, 18]}
COLUMNS = {
    "beta-bernoulli": {"successes": "k", "trials": "n"},
    "gamma-poisson": {"events": "k", "exposure": "n"},
    "normal-normal": {"column": "k", "se": "n"},
}
LEVELS = np.r_[0.001, np.linspace(0.01, 0.99, 25), 0.999]


def learned(family, data):
    return fit(pd.DataFrame(data), family, **COLUMNS[family], learn_prior=True, exact_only=True)


def check_cdf(prior, log_weights, cdf):
    weights = special.softmax(log_weights)
    matters = weights > 1e-9
    found = [cdf(theta, matters) @ weights[matters] for theta in prior.prior.ppf(LEVELS)]
    assert np.abs(found - LEVELS).max() < 0.005


def check_quantiles(prior, result):
    quantiles = result["population"].to_dataset().sel(quantity="new_group").to_dataarray()
    np.testing.assert_allclose(prior.prior.cdf(quantiles), [0.5, 0.025, 0.975], atol=0.005)


@pytest.mark.parametrize("data", [TRIALS, {"k": [0, 3, 1], "n": [12, 20, 9]}])
def test_successes(data):
    prior = learned_prior(learned("beta-bernoulli", data))
    logit, log_spread = np.mgrid[-7:5:200j, -6:5:80j].reshape(2, -1)
    mean, strength = special.expit(logit), np.exp(-2 * log_spread)
    a, b = mean * strength, (1 - mean) * strength
    log_weights = np.log(mean * (1 - mean)) + log_spread
    for k, n in zip(*data.values(), strict=True):
        log_weights += special.betaln(a + k, b + n - k) - special.betaln(a, b)
    check_cdf(prior, log_weights, lambda theta, at: special.betainc(a[at], b[at], theta))
    assert isinstance(prior, Mixture)
    assert len(prior.components) <= 4


def test_events():
    data = {"k": [4, 11, 2, 19, 7], "n": [10.5, 20, 8, 22, 16]}
    prior = learned_prior(learned("gamma-poisson", data))
    log_mean, log_spread = np.mgrid[-4:4:200j, -6:2:80j].reshape(2, -1)
    shape = np.exp(-2 * log_spread)
    rate = shape / np.exp(log_mean)
    log_weights = log_spread.copy()
    for k, n in zip(*data.values(), strict=True):
        log_weights += stats.nbinom.logpmf(k, shape, rate / (rate + n))
    check_cdf(prior, log_weights, lambda theta, at: special.gammainc(shape[at], rate[at] * theta))


@pytest.mark.parametrize("groups", [8, 4])
def test_estimates_with_standard_errors(groups):
    y, se = (np.array(column[:groups]) for column in SCHOOLS.values())
    prior = learned_prior(learned("normal-normal", {"k": y, "n": se}), noise_sd=88)
    assert {part.noise_sd for part in prior.components} == {88}
    tau = np.geomspace(1e-3, 1e6, 2000)
    precisions = 1 / (se**2 + tau[:, None] ** 2)
    total = precisions.sum(axis=1)
    mean = precisions @ y / total
    squares = (precisions * (y - mean[:, None]) ** 2).sum(axis=1)
    log_weights = np.log(tau) + (np.log(precisions).sum(axis=1) - np.log(total) - squares) / 2
    sd = np.sqrt(tau**2 + 1 / total)
    check_cdf(prior, log_weights, lambda theta, at: special.ndtr((theta - mean[at]) / sd[at]))


def test_it_serves_as_a_robust_control():
    history = learned_prior(learned("beta-bernoulli", TRIALS))
    flat = BetaBernoulli(alpha=1, beta=1)
    at = {"n_control": 6, "n_treatment": 24, "theta": 0.25, "effect": 0.35}
    borrowing = TwoArm(control=history.robustify(0.2), treatment=flat).power(**at)
    assert borrowing > TwoArm(control=flat, treatment=flat).power(**at) + 0.2


def test_a_saved_fit_of_an_earlier_release_gives_its_own_new_group():
    saved = load(Path(__file__).parents[1] / "released/format2/fit-learned.nc")
    noise = {"noise_sd": 1} if "normal" in saved.attrs["settings"] else {}
    check_quantiles(learned_prior(saved, **noise), saved)


def test_rows_that_scatter_are_discounted_as_in_the_fit():
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(6), 8)
    rows = pd.DataFrame({"g": groups, "y": rng.normal(groups / 2, 3)})
    options = {"column": "y", "by": "g", "noise_sd": 1, "learn_prior": True, "exact_only": True}
    result = fit(rows, "normal-normal", **options)
    assert "adjusted" in result
    check_quantiles(learned_prior(result), result)


def test_refusals():
    with pytest.raises(ValueError, match=r"tails .* too heavy"):
        learned_prior(learned("gamma-poisson", {"k": [1, 40], "n": [10, 1]}))
    with pytest.raises(ValueError, match="noise_sd must be given"):
        learned_prior(learned("normal-normal", SCHOOLS))
    with pytest.raises(ValueError, match="noise_sd is for Normal data"):
        learned_prior(learned("beta-bernoulli", TRIALS), noise_sd=1)
    stated = fit(pd.DataFrame({"y": [0, 1]}), BetaBernoulli(alpha=1, beta=1), exact_only=True)
    with pytest.raises(ValueError, match="learn_prior=True"):
        learned_prior(stated)
