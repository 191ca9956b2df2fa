"""Sweeps, MCMC and checks of draws where the sd is unknown."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from conjugacy import NormalInverseGamma, NormalNormal, sample_posterior, summary_table, sweep
from conjugacy.cli.main import run
from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import summarise
from conjugacy.sweeping.report.family_findings import findings


def model(noise_strength):
    return NormalInverseGamma(
        prior_mean=1.9, strength=2, prior_noise_sd=0.1, noise_strength=noise_strength
    )


def test_simulation_agrees_with_the_exact_figures_at_the_true_sd():
    result = sweep(
        model(12), n=[0, 1, 8], theta=2, noise_sd=0.3, replications=4000, exact_only=True
    )
    assert "Simulation agrees" in " ".join(findings(result))
    rows = summary_table(result).query("method == 'exact' and n == 8 and measure == 'mse'")
    assert rows.query("estimator == 'mle'")["value"].tolist() == pytest.approx(
        [0.09 / 8, 0.012 / 8]
    )


@pytest.mark.parametrize(
    ("noise_strength", "simulated"),
    [(0.002, {"coverage"}), (2, {"coverage"}), (3, {"coverage", "width"})],
)
def test_figures_that_do_not_converge_are_not_simulated(noise_strength, simulated):
    result = sweep(model(noise_strength), n=8, replications=2000, exact_only=True)
    rows = summary_table(result).query("protocol == 'prior'").dropna(subset="value")
    assert set(rows.query("method == 'simulated'")["measure"]) == simulated
    risks = rows.query("method == 'exact' and measure == 'mse'")["value"]
    assert np.isinf(risks).tolist() == [noise_strength <= 2] * 4
    assert "Simulation agrees" in " ".join(findings(result))


def test_only_a_model_that_does_not_know_the_sd_takes_a_true_one():
    with pytest.raises(ValueError, match="state the true sd in truth"):
        sweep(NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1), noise_sd=2)


@pytest.mark.parametrize("noise_strength", [0.5, 2, 5])
def test_heavy_tails_raise_no_false_alarm_and_hide_no_fault(noise_strength):
    exact = model(noise_strength).posterior(n=np.ones(200), mean=2)
    draws = exact.mu[0] + exact.scale[0] * np.random.default_rng(0).standard_t(
        exact.df[0], (200, 4, 1000)
    )
    _, right = agreement.gaps(summarise(draws, 0.95), exact, 0.95)
    np.testing.assert_allclose(np.sqrt(np.mean(right**2, axis=1)), 1, atol=4.5 / 400**0.5)
    narrow = exact.mu[0] + 0.6 * (draws - exact.mu[0])
    _, wrong = agreement.gaps(summarise(narrow, 0.95), exact, 0.95)
    assert wrong[1].mean() < -4


@pytest.mark.slow
def test_mcmc_agrees_in_a_sweep_with_few_degrees_of_freedom():
    result = sweep(model(1), n=[2, 10], theta=2, noise_sd=0.3, replications=32)
    assert "MCMC agrees with the exact posteriors:" in " ".join(findings(result))


@pytest.mark.slow
def test_sample_posterior_draws_both_unknowns():
    data = {"n": 9, "mean": 1.8, "sd": 0.13}
    draws = sample_posterior(model(1), **data)["posterior"]
    exact = {"theta": model(1).posterior(**data), "sigma": model(1).noise_posterior(**data)}
    for name, posterior in exact.items():
        thinned = draws[name].values[:, ::10].ravel()
        assert stats.kstest(thinned, posterior.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("flags", "status"),
    [([], 0), (["--var", "sigma"], 0), (["--var", "theta", "--quantity", "sigma"], 1)],
)
def test_check_takes_draws_of_either_unknown(tmp_path, flags, status):
    rng = np.random.default_rng(0)
    squares = 0.1**2 + 8 * 0.13**2 + 2 * 9 / 11 * 0.1**2
    sigma = np.sqrt(squares / rng.chisquare(10, 20_000))
    theta = rng.normal((2 * 1.9 + 9 * 1.8) / 11, sigma / 11**0.5)
    file = tmp_path / "draws.csv"
    chain = np.repeat(range(4), 5000)
    pd.DataFrame({"chain": chain, "theta": theta, "sigma": sigma}).to_csv(file, index=False)
    prior = "--prior-mean 1.9 --strength 2 --prior-noise-sd 0.1 --noise-strength 1"
    options = f"--model normal-inverse-gamma {prior} --n 9 --mean 1.8 --sd 0.13".split()
    assert run(["check", str(file), *options, *flags]) == status
