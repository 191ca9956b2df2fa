"""A truth's noise sd generates the data, while the model goes on assuming its own."""

import numpy as np
import pytest
from scipy import stats

from conjugacy import NormalNormal, summary_table, sweep

MODEL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
TRUTH = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=3)
N = 10
WEIGHT_ON_DATA = N / (N + 1)
HALF_WIDTH = stats.norm.ppf(0.975) / np.sqrt(N + 1)


def test_with_theta_drawn():
    assert MODEL.coverage(n=N, truth=TRUTH) == pytest.approx(0.504, abs=5e-4)
    assert MODEL.risk("mle", n=N, truth=TRUTH).mse == pytest.approx(0.9)
    terms = MODEL.variance_terms("posterior_mean", n=N, truth=TRUTH)
    assert terms.sampling_variance == pytest.approx(WEIGHT_ON_DATA**2 * 0.9)


def test_with_theta_fixed():
    error = stats.norm(-(1 - WEIGHT_ON_DATA) * 2, WEIGHT_ON_DATA * 3 / np.sqrt(N))
    covered = error.cdf(HALF_WIDTH) - error.cdf(-HALF_WIDTH)
    assert MODEL.coverage(n=N, theta=2, truth=TRUTH) == pytest.approx(covered)
    assert MODEL.risk("map", n=N, theta=2, truth=TRUTH).mse == pytest.approx(error.moment(2))


def test_a_sweep_simulates_that_noise_in_every_cell():
    priors = {"plain": MODEL, "robust": MODEL.with_strength(9).robustify(0.3)}
    result = sweep(priors, n=N, theta=2, truth=TRUTH, replications=4000, exact_only=True)
    rows = summary_table(result)
    mle = rows.query("estimator == 'mle' and measure == 'mse' and method == 'exact'")
    np.testing.assert_allclose(mle["value"], [0.9] * 4)
    summary = result["summary"].to_dataset().sel(measure=["bias", "mse", "coverage", "width"])
    gaps = abs(summary["simulated"] - summary["exact"]) / (summary["simulated_mcse"] + 1e-9)
    assert gaps.max() < stats.norm.isf(1e-4 / gaps.count())
