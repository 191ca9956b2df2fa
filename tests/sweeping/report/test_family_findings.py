"""Each verdict of a sweep, on either side of its line."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from conjugacy import BetaBernoulli, GammaPoisson, NormalInverseGamma, NormalNormal, sweep
from conjugacy.sweeping.report.family_findings import findings, risk_table
from conjugacy.sweeping.report.rules import judge_simulation

NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
BETA = BetaBernoulli(alpha=2, beta=5)


def text(result):
    return " ".join(findings(result))


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        (0.9999, "in 1 of 1 cell; at worst its risk is 0.9998 times"),
        (1, "in 0 of 1 cell and ties in 1; at worst its risk is 1 times"),
        (1.0001, "in 0 of 1 cell; at worst its risk is 1.0002 times"),
    ],
)
def test_beating_the_mle(factor, expected):
    """With n = 1 the risk is (θ² + 1)/4 and the MLE's is 1, so they tie at √3."""
    assert expected in text(sweep(NORMAL, n=1, theta=(4 * factor**2 - 1) ** 0.5, replications=0))


def test_a_cell_where_the_mle_is_perfect_is_a_loss():
    found = text(sweep(BETA, n=[0, 7], theta=[0, 0.3], replications=0))
    assert "in 1 of 2 cells; at worst its risk is 0.0204 where the MLE's is 0" in found


def test_a_level_near_certainty_is_not_rounded_to_it():
    found = text(sweep(NORMAL, n=1, theta=4, prob=0.9999, replications=0))
    reach = stats.norm.ppf(0.99995) * 2**0.5
    coverage = stats.norm.cdf(reach + 4) - stats.norm.cdf(4 - reach)
    assert f"The 99.99% interval's lowest coverage is {100 * coverage:.4g}%" in found


def test_both_noise_sds_are_stated_when_they_differ():
    noisy = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=3)
    found = text(sweep(NORMAL, n=10, theta=0, truth=noisy, replications=0))
    assert "The data have noise sd 3, but the model assumes 1." in found
    assert "data have noise sd" not in text(
        sweep(NORMAL, n=10, theta=0, truth=NORMAL, replications=0)
    )


@pytest.mark.parametrize(
    ("noise_strength", "says"),
    [(2, ["are infinite"]), (2.1, ["no finite"]), (4, ["no finite"]), (4.1, [])],
)
def test_an_unknown_sd_is_stated_with_what_its_prior_leaves_out(noise_strength, says):
    model = NormalInverseGamma(
        prior_mean=0, strength=2, prior_noise_sd=1, noise_strength=noise_strength
    )
    found = text(sweep(model, n=8, theta=0, noise_sd=0.3, replications=0))
    assert "noise sd σ = 0.3, which the model does not know" in found
    assert [words for words in ("are infinite", "no finite") if words in found] == says
    assert ("risk is 80% of the MLE's" in found) == (noise_strength > 2)
    assert "beats the MLE in 1 of 1 cell; at worst its risk is 0.64 times" in found


def test_users_estimators_and_intervals_get_sentences_under_their_own_names():
    def wald(n, successes):
        rate = successes / n
        reach = stats.norm.ppf(0.975) * np.sqrt(rate * (1 - rate) / n)
        return rate - reach, rate + reach

    estimators = {
        "Wald": wald,
        "add_two": lambda n, successes: (successes + 2) / (n + 4),
        "the same": lambda n, successes: (successes + 2) / (n + 7),
    }
    result = sweep(BETA, n=40, theta=0.5, estimators=estimators, replications=0)
    found = text(result)
    ratio = (10 + 1.5**2) / 47**2 / (10 / 44**2)
    assert f"beats “add_two” in 0 of 1 cell; at worst its risk is {ratio:.2f} times that" in found
    assert "beats “the same” in 0 of 1 cell and ties in 1" in found
    assert "The lowest coverage of “Wald” is 91.9%" in found
    assert "beats “Wald”" not in found
    assert risk_table(result, 5)["“add_two”"][0] == pytest.approx(10 / 44**2)


def test_rounding_noise_is_no_miss():
    """At θ = 0 and 1 the data cannot vary, so those cells add no figure to the count."""
    grid = {"n": [2, 5, 10, 20, 50, 200], "strength": [1, 4, 16, 64], "exact_only": True}
    with_ends = findings(sweep(BETA, theta=[0, 0.3, 1], **grid))[-2]
    assert with_ends == findings(sweep(BETA, theta=0.3, **grid))[-2]
    share = re.match(r"Simulation agrees with the exact values: ([\d.]+)% of 576 ", with_ends)
    assert float(share[1]) > 100 * (0.95 - 4 * (0.95 * 0.05 / 48) ** 0.5)  # 48 independent cells


@pytest.fixture(scope="module")
def simulated():
    return sweep(NORMAL, n=range(1, 21), theta=0.5, exact_only=True)


def with_bias_off(result, cells, by):
    result = result.copy(deep=True)
    summary = result["summary"]
    at = {"cell": cells, "estimator": "mle", "measure": "bias"}
    mcse = np.maximum(summary["simulated_mcse"].loc[at], (summary["n"][cells] * 500.0) ** -0.5)
    summary["simulated"].loc[at] = by * mcse
    return result


def test_one_simulated_figure_either_side_of_the_line(simulated):
    line = stats.t.isf(0.001 / 2 / (40 * 13) / 2, 499)  # 13 figures in each of 40 cells
    assert "Simulation agrees" in text(with_bias_off(simulated, [2], 0.99 * line))
    found = text(with_bias_off(simulated, [2], 1.01 * line))
    assert "Simulation DISAGREES" in found
    assert re.search(r"the MLE's bias, .* against 0 \(normal-normal: θ = 0.5, n = 2,", found)


@pytest.mark.parametrize(("by", "verdict"), [(1.9, "agrees"), (2.1, "DISAGREES")])
def test_a_small_error_in_every_cell(simulated, by, verdict):
    assert f"Simulation {verdict}" in text(with_bias_off(simulated, list(range(40)), by))


@pytest.mark.parametrize(
    ("measure", "factor"), [("variance", 0.5), ("variance", 2), ("mse", 2), ("coverage", 0.85)]
)
def test_a_wrong_exact_value_is_found(simulated, measure, factor):
    result = simulated.copy(deep=True)
    result["summary"]["exact"].loc[1, "posterior_mean", measure] *= factor
    assert "Simulation DISAGREES" in text(result)


def test_a_figure_without_monte_carlo_error_must_match():
    result = sweep(BETA, n=5, theta=0, exact_only=True)
    result["summary"]["simulated"].loc[0, "posterior_mean", "bias"] *= 1 + 1e-6
    assert "Simulation DISAGREES" in text(result)


@pytest.mark.parametrize("replications", [3, 30, 500])
@pytest.mark.parametrize("model", [BETA, GammaPoisson(shape=0.2, rate=4)])
def test_rare_events_raise_no_false_alarm(model, replications):
    grid = {"n": [1, 4], "theta": [0.0005, 0.004, 0.02, 0.5], "replications": replications}
    for seed in range(2):
        summary = sweep(model, **grid, seed=seed, exact_only=True)["summary"].to_dataset()
        assert judge_simulation(summary, replications).agrees


def test_an_unseen_count_that_holds_most_of_the_variance_is_no_alarm():
    """The MAP moves far only after two events, which a fifth of these simulations never see."""
    unseen = 0
    for seed in range(12):
        result = sweep(
            GammaPoisson(shape=0.2, rate=4), n=20, theta=0.004, seed=seed, exact_only=True
        )
        summary = result["summary"].to_dataset()
        variance = summary.sel(cell=0, estimator="map", measure="variance")
        unseen += bool(variance["simulated"] < variance["exact"] / 2)
        assert judge_simulation(summary, 500).agrees
    assert unseen


def test_a_wrong_variance_is_found_for_counts_too():
    result = sweep(BETA, n=20, theta=0.3, exact_only=True)
    result["summary"]["exact"].loc[0, "posterior_mean", "variance"] *= 2
    assert "Simulation DISAGREES" in text(result)


def posterior_draws(shift=0.0, scale=1.0, shape=lambda z: z):
    def sampler(target, *, chains, draws, seed):
        z = np.random.default_rng(seed).standard_normal((chains, draws, 1))
        return target.exact.mean() + target.exact.std() * (shift + scale * shape(z))

    return sampler


def uniform(z):
    return 12**0.5 * (stats.norm.cdf(z) - 0.5)


def sampled(sampler):
    return sweep(NORMAL, n=4, theta=0.5, replications=16, sampler=sampler)


@pytest.fixture(scope="module")
def right():
    return sampled(posterior_draws())


def test_right_draws_agree(right):
    assert "MCMC agrees with the exact posteriors: all 32 fits converged" in text(right)


@pytest.mark.parametrize(
    ("sampler", "which"),
    [
        (posterior_draws(shift=0.1), "mean"),
        (posterior_draws(scale=0.9), "sd"),
        (posterior_draws(shape=uniform), "lower end, upper end."),
    ],
)
def test_wrong_draws_that_converge_disagree(sampler, which):
    found = text(sampled(sampler))
    assert f"DISAGREES with the exact posteriors in 2 cells, on the posterior's {which}" in found
    assert "MCMC agrees" not in found


@pytest.mark.parametrize("quantity", ["mean", "sd", "lower", "upper"])
@pytest.mark.parametrize(
    ("column", "cells", "line"),
    [
        ("max", [1], 1.5 * stats.norm.isf(0.001 / 12 / 32 / 2)),
        ("rms", [1], 1.5 * (stats.chi2.isf(0.001 / 12 / 2, 16) / 16) ** 0.5),
        ("rms", [0, 1], 1.5 * (stats.chi2.isf(0.001 / 12, 32) / 32) ** 0.5),
    ],
)
def test_mcmc_either_side_of_each_line(right, quantity, column, cells, line):
    result = right.copy(deep=True)
    gaps = result["diagnostics"][f"{column}_{quantity}_gap_in_mcse"]
    gaps[cells] = 0.99 * line
    assert "MCMC agrees" in text(result)
    gaps[cells] = 1.01 * line
    assert "MCMC DISAGREES" in text(result)


@pytest.mark.parametrize("failed_fits", [0, 3])
def test_neither_quadrature_nor_mcmc_is_declared_right(right, failed_fits):
    result = right.copy(deep=True)
    settings = json.loads(result.attrs["settings"])
    settings["models"][0]["reference"] = "quadrature"
    result.attrs["settings"] = json.dumps(settings)
    result["diagnostics"]["max_mean_gap_in_mcse"][0] = 30
    result["diagnostics"]["failed_fits"][0] = failed_fits
    found = text(result)
    assert "MCMC and quadrature DISAGREE in 1 cell" in found
    assert "Either may be wrong" in found
    assert "MCMC agrees" not in found
