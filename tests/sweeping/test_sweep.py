import json
import random

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    NormalNormal,
    load,
    summary_table,
    sweep,
)
from conjugacy.cli.main import run
from conjugacy.sweeping import moments

BETA, NORMAL = (
    BetaBernoulli(alpha=3, beta=7),
    NormalNormal(prior_mean=0.3, prior_sd=1, noise_sd=0.5),
)
REPLICATIONS = 256  # one whole batch of the sampler's
GRID = {
    "n": [3, 10, 100],
    "strength": [2, 10, 300],
    "theta": [0.2, 0.6],
    "replications": REPLICATIONS,
}
LEVEL = 1e-4


@pytest.fixture(scope="module")
def result():
    return sweep({"beta": BETA, "normal": NORMAL}, **GRID)


def assert_standard_normal(z):
    z = np.ravel(z)
    assert abs(z.mean()) < stats.norm.isf(LEVEL / 2) / np.sqrt(z.size)
    assert LEVEL / 2 < stats.chi2.cdf(np.sum(z**2), z.size) < 1 - LEVEL / 2


@pytest.mark.parametrize("measure", ["bias", "variance", "mse"])
@pytest.mark.parametrize("estimator", ["mle", "map", "posterior_mean", "posterior_median"])
def test_standard_errors_are_right(result, estimator, measure):
    at = result["summary"].to_dataset().sel(estimator=estimator)
    found = at.sel(measure=measure)
    assert_standard_normal((found["simulated"] - found["exact"]) / found["simulated_mcse"])
    if estimator.startswith("posterior"):
        excess = at["mcmc"].sel(measure="excess_variance") * (measure != "bias")
        assert_standard_normal((found["mcmc"] - excess - found["exact"]) / found["mcmc_mcse"])


def test_the_excess_variance_is_the_posterior_variance_over_the_ess(result):
    cells = (
        result["summary"].to_dataset().sel(estimator="posterior_mean", measure="excess_variance")
    )
    normal = (cells["model"] == "normal-normal").values
    draws = result["posterior"]["theta"].isel(cell=normal)
    ess = az.ess(draws, method="mean").mean()
    ratio = (cells["mcmc"] * (cells["n"] + cells["strength"]) / 0.5**2 * float(ess))[normal]
    # ArviZ's ESS is truncated, and so about 2% low for draws that are nearly independent.
    assert float(ratio.mean()) == pytest.approx(0.98, abs=0.02 + 4 * stats.sem(ratio))


def test_simulated_coverage_by_an_exact_binomial_test(result):
    found = result["summary"].to_dataset().sel(estimator="posterior_mean", measure="coverage")
    hits = np.round(found["simulated"].values * REPLICATIONS).astype(int)
    p = [
        stats.binomtest(k, REPLICATIONS, c).pvalue
        for k, c in zip(hits, found["exact"].values, strict=True)
    ]
    assert min(p) > LEVEL / len(p)
    assert (found["simulated_mcse"] > 0).all()


@pytest.mark.parametrize("quantity", ["mean", "sd", "lower", "upper"])
def test_mcmc_posteriors_are_as_close_as_their_errors_say(result, quantity):
    found = result["diagnostics"]
    assert found["failed_fits"].sum() == 0
    assert found["max_rhat"].max() <= 1.01
    assert found["min_ess"].min() >= 400
    # Each rms has a standard error of 0.044; estimating the MCSE adds a little more.
    assert np.abs(found[f"rms_{quantity}_gap_in_mcse"] - 1).max() < 0.2
    assert abs(found[f"rms_{quantity}_gap_in_mcse"].mean() - 1) < 0.03


def test_arviz_takes_the_kept_draws_and_agrees(result):
    assert len(az.summary(result, coords={"cell": [0, 5]})) == 2 * 3
    once = (result["kept_fits"]["attempts"] == 1).values
    ess = az.ess(result, method="mean")["theta"].values
    np.testing.assert_allclose(ess[once], result["kept_fits"]["ess"].values[once], rtol=2e-3)
    assert az.rhat(result)["theta"].max() < 1.012


def test_a_cell_does_not_depend_on_the_grid_or_touch_global_state(result):
    before = np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
    alone = summary_table(
        sweep({"beta": BETA}, n=10, strength=10, theta=0.6, replications=REPLICATIONS)
    )
    assert before == (np.random.get_state()[1].tolist(), random.getstate())  # noqa: NPY002
    within = summary_table(result).query(
        "prior == 'beta' and n == 10 and strength == 10 and (theta == 0.6 or protocol == 'prior')"
    )
    pd.testing.assert_frame_equal(alone, within.reset_index(drop=True), check_exact=True)
    other = summary_table(
        sweep({"beta": BETA}, n=10, strength=10, theta=0.6, replications=REPLICATIONS, seed=2)
    )
    assert not other["value"].equals(alone["value"])


@pytest.mark.parametrize("replications", [16, pytest.param(128, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_no_cell_fails_under_jeffreys_prior(replications):
    found = sweep(
        BetaBernoulli(alpha=0.5, beta=0.5), n=[0, 1, 1000], theta=[0, 1], replications=replications
    )
    assert found["diagnostics"]["failed_fits"].sum() == 0
    assert "mle" not in set(summary_table(found).query("n == 0")["estimator"])


def test_a_failed_fit_empties_its_cell_and_is_counted(tmp_path, capsys):
    flags = (
        "--model beta-bernoulli --prior-mean 0.5 --strength 1e-6 --n 3 --theta 0 --replications "
        "4 --draws 100"
    )
    assert run(["sweep", *flags.split(), "--out", str(tmp_path)]) == 0
    assert "MCMC FAILED in 8 of 8 fits" in capsys.readouterr().out
    rows = pd.read_csv(tmp_path / "summary.csv").groupby("method")["value"]
    assert rows.size()["mcmc"] > 0
    assert rows.count()["mcmc"] == 0
    assert rows.count()["simulated"] == rows.size()["simulated"]


def test_coverage_is_right_when_theta_rounds_to_an_end():
    found = sweep(BETA, n=5, strength=1e-6, theta=0.5, replications=4000, exact_only=True)
    row = summary_table(found).query(
        "measure == 'coverage' and method == 'simulated' and protocol == 'prior'"
    )
    assert stats.binomtest(round(row["value"].item() * 4000), 4000, 0.95).pvalue > LEVEL


def test_an_outcome_that_was_never_seen_leaves_an_error():
    found = sweep(BETA, n=2, theta=1e-4, replications=100, exact_only=True)["summary"].to_dataset()
    fixed = found.isel(cell=0).sel(measure=["bias", "variance", "mse"])
    assert (np.abs(fixed["simulated"] - fixed["exact"]) < fixed["simulated_mcse"]).all()


def test_theta_from_a_truth():
    truth = BetaBernoulli(alpha=8, beta=2)
    rows = summary_table(
        sweep(BETA, n=10, theta=0.3, truth=truth, replications=2000, exact_only=True)
    )
    rows = rows.query(
        "protocol == 'prior' and estimator == 'posterior_mean' and measure == 'bias'"
    ).set_index("method")
    assert rows["value"]["exact"] == pytest.approx(0.5 * (0.3 - 0.8))
    assert abs(rows["value"]["simulated"] + 0.25) < 4.5 * rows["mcse"]["simulated"]


def test_theta_by_family_must_name_each_family():
    with pytest.raises(ValueError, match="no values for the family 'beta-bernoulli'"):
        sweep(BETA, theta={"normal-normal": [0.5]})


@pytest.mark.slow
def test_other_priors_and_families_in_one_sweep():
    priors = {
        "robust": BetaBernoulli(alpha=20, beta=80).robustify(0.2),
        "logit-normal": CustomPrior(
            build=lambda: pm.LogitNormal("theta", -1, 0.5), likelihood=BETA
        ),
        "counts": GammaPoisson(shape=2, rate=4),
    }
    found = sweep(priors, n=24, theta=[0.2, 0.45], replications=128)
    at = (
        found["summary"]
        .to_dataset()
        .sel(estimator=["posterior_mean", "posterior_median"], measure=["bias", "mse"])
    )
    assert np.abs((at["mcmc"] - at["exact"]) / at["mcmc_mcse"]).values.max() < 4.5
    assert np.isnan(at["strength"].values).tolist() == [True] * 6 + [False] * 3
    with pytest.raises(ValueError, match="strength cannot be set for 'robust'"):
        sweep(priors, strength=[1])


@pytest.mark.parametrize("sampler", ["pymc-nuts", "nutpie"])
@pytest.mark.slow
def test_other_samplers_see_the_same_data(sampler):
    grid = {"n": 10, "strength": [4, 40], "theta": 0.7, "replications": 3}
    ours, theirs = (sweep(BETA, **grid, sampler=name) for name in ("batched", sampler))
    np.testing.assert_allclose(
        ours["summary"]["simulated"], theirs["summary"]["simulated"], rtol=1e-12
    )
    assert theirs["diagnostics"]["max_mean_gap_in_mcse"].max() < 4.5


def test_the_command_writes_what_load_reads(tmp_path, blank_report):
    flags = (
        "--model normal-normal --noise-sd 2 --prior-mean -1 --n 5,20 --strength 2 --theta -1,0.5 "
        "--replications 20 --seed 7"
    )
    assert run(["sweep", *flags.split(), "--out", str(tmp_path)]) == 0
    saved = load(tmp_path)
    written = pd.read_csv(tmp_path / "summary.csv")
    assert (
        list(written)
        == (
            "model prior prior_mean n strength protocol theta estimator method measure value mcse "
            "quantity case"
        ).split()
    )
    pd.testing.assert_frame_equal(written, summary_table(saved), check_exact=True)
    assert written.query("method == 'exact'")["mcse"].isna().all()
    assert written.query("measure == 'shrinkage' and n == 5")["value"].tolist() == [2 / 7] * 3
    assert (saved.format_version, saved.seed) == (3, 7)
    assert json.loads(saved.versions)["pymc"] == pm.__version__


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--n 2.5", "n must be a whole number"),
        ("--model beta-bernoulli --theta 2", "theta must be between 0 and 1, got 2"),
        ("--strength -1", "strength must be positive"),
        ("--model normal-normal --noise-sd 0", "noise_sd must be positive"),
        ("--model beta-bernoulli --noise-sd 1", "--noise-sd"),
        ("--replications 100000000", "at most 10,000,000"),
        ("--replications 10000000", "the limit is 1,000,000,000"),
        ("--draws 1000000", "would keep"),
        ("--model gamma-poisson --n 1e9 --theta 1e12", "counts this large"),
        ("--sampler nuts", "sampler must be"),
        ("--seed -1", "seed must be"),
        ("--workers 0", "workers must be at least 1"),
    ],
)
def test_bad_flags_get_one_message_and_write_nothing(flags, message, tmp_path, capsys):
    assert run(["sweep", *flags.split(), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@given(st.integers(0, 10**6), st.integers(1, 48))
def test_merged_moments_are_the_moments_of_the_whole(seed, cut):
    values = 1e3 + np.random.default_rng(seed).exponential(size=50)
    merged = moments.merge(moments.moments_of(values[:cut]), moments.moments_of(values[cut:]))
    assert moments.mean(merged) == pytest.approx((values.mean(), stats.sem(values)))
    assert moments.mean_square(merged) == pytest.approx((np.mean(values**2), stats.sem(values**2)))
    assert moments.variance(merged).value == pytest.approx(values.var(ddof=1))
    assert merged.fourth_powers / 50 == pytest.approx(stats.moment(values, 4))
