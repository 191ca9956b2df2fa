"""Draws made elsewhere."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import real_samplers
import toy_samplers
from conjugacy import BetaBernoulli, check_draws, suite, summary_table
from conjugacy.cli.main import run
from toy_samplers import autoregressive

POSTERIOR = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
FLAGS = "--model beta-bernoulli --alpha 2 --beta 5 --n 20 --successes 6".split()
DRAWS = stats.beta(8, 19).rvs((4, 1000), random_state=0)


def test_walkers_that_move_together_are_not_taken_for_chains():
    z = np.sqrt(0.5) * (autoregressive(0.8, (1, 2000), 0) + autoregressive(0.8, (32, 2000), 1))
    assert check_draws(POSTERIOR.quantile_at(z), POSTERIOR, dependence="ensemble").verdict != "fail"
    assert (
        check_draws(POSTERIOR.quantile_at(z + 0.5), POSTERIOR, dependence="ensemble").verdict
        == "fail"
    )


def test_draws_that_round_to_one_are_no_fault():
    posterior = BetaBernoulli(alpha=0.05, beta=0.05).posterior(n=5, successes=5)
    draws = stats.beta(5.05, 0.05).rvs((4, 2000), random_state=0)
    assert np.mean(draws == 1) > 0.1
    assert check_draws(draws, posterior).verdict == "pass"
    six_digits = stats.beta(20.5, 0.5).rvs((4, 2000), random_state=0).round(6)
    assert (
        check_draws(six_digits, BetaBernoulli(alpha=0.5, beta=0.5).posterior([1] * 20)).verdict
        == "pass"
    )


def test_check_draws_verdicts():
    assert check_draws(DRAWS, POSTERIOR).verdict == "pass"
    assert check_draws(DRAWS.ravel(), POSTERIOR).verdict == "pass"
    assert check_draws(DRAWS[:, :30], POSTERIOR).verdict == "inconclusive"
    assert "too high" in check_draws(DRAWS + 0.02, POSTERIOR).message
    assert "chain 2" in check_draws(DRAWS + 0.05 * (np.arange(4) == 2)[:, None], POSTERIOR).message
    with pytest.raises(ValueError, match=r"shape \(chains, draws\)"):
        check_draws(DRAWS.T, POSTERIOR)


def cmdstan(folder):
    for i, chain in enumerate(DRAWS):
        settings = (
            "# method = sample\n#     num_warmup = 50\n#     save_warmup = true\n#     thin = 2\n"
        )
        rows = [f"-7.1,0.9,{value:.6g}\n" for value in [*np.linspace(0.99, 0.9, 25), *chain]]
        rows.insert(25, "# Adaptation terminated\n# Step size = 0.9\n# 1, 2, 3\n")
        (folder / f"{i}.csv").write_text(
            f"{settings}lp__,accept_stat__,theta\n{''.join(rows)}# \n#  Elapsed Time: 0.1\n"
        )


def netcdf(folder):
    posterior = xr.Dataset({"theta": (("draw", "chain"), DRAWS.T)})
    xr.DataTree.from_dict({"posterior": posterior}).to_netcdf(folder / "trace.nc")


def long_form(folder):
    rows = [
        f"{chain + 1};{draw};{DRAWS[chain, draw]:.8f}".replace(".", ",")
        for draw in range(1000)
        for chain in range(4)
    ]
    (folder / "draws.csv").write_text("Chain;Draw;Theta\n" + "\n".join(rows), encoding="utf-16")


def bare(folder):
    np.savetxt(folder / "draws.csv", DRAWS.T, delimiter=",")


@pytest.mark.parametrize("write", [cmdstan, netcdf, long_form, bare])
def test_files_of_draws(write, tmp_path):
    write(tmp_path)
    files = sorted(tmp_path.iterdir())
    found, expected = (summary_table(check_draws(source, POSTERIOR)) for source in (files, DRAWS))
    for column in ("draws", "mean_error", "sd_error", "ess_bulk"):
        assert found[column][0] == pytest.approx(expected[column][0], rel=1e-3)
    assert run(["check", *map(str, files), *FLAGS, "--var", "theta"]) == 0
    assert run(["check", *map(str, files), *FLAGS[:-1], "9"]) == 1
    assert run(["check", *map(str, files), *FLAGS, "--tolerance", "0.01"]) == 3


def assert_same_figures(found, expected):
    columns = ["draws", "mean_error", "sd_error", "cdf_error", "ess_bulk"]
    np.testing.assert_allclose(summary_table(found)[columns], summary_table(expected)[columns])


def test_a_scipy_distribution_is_the_same_answer():
    assert_same_figures(check_draws(DRAWS, stats.beta(8, 19)), check_draws(DRAWS, POSTERIOR))


@pytest.mark.parametrize("exact", [stats.cauchy(3, 2), stats.pareto(1.5), stats.uniform(-1, 3)])
def test_a_scipy_distribution_needs_no_moments(exact):
    z = autoregressive(0, (4, 1000), seed=0)
    assert check_draws(exact.ppf(stats.norm.cdf(z)), exact).verdict == "pass"
    assert "too high" in check_draws(exact.ppf(stats.norm.cdf(z + 0.2)), exact).message


@pytest.mark.parametrize(
    "unusable", [stats.poisson(3), stats.norm, stats.norm([0, 1]), stats.norm(0, -1), "beta"]
)
def test_an_answer_that_is_not_one_continuous_distribution_is_refused(unusable):
    with pytest.raises(ValueError, match="one continuous SciPy distribution"):
        check_draws(DRAWS, unusable)


LONG = xr.DataArray(DRAWS, dims=["chain", "draw"], name="theta").to_dataframe()


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG.reset_index().sample(frac=1, random_state=0),
        LONG.reset_index().set_axis(["chain__", "iter__", "theta"], axis="columns"),
        pd.DataFrame(DRAWS.T),
        pd.DataFrame(DRAWS.T).add_prefix("chain "),
        pd.DataFrame(DRAWS),
    ],
)
def test_a_dataframe_is_the_same_draws(frame):
    assert_same_figures(check_draws(frame, POSTERIOR), check_draws(DRAWS, POSTERIOR))


def test_a_dataframe_without_the_variable_lists_its_columns():
    with pytest.raises(ValueError, match=r"no column 'theta'.*'p'.*var="):
        check_draws(LONG.rename(columns={"theta": "p"}), POSTERIOR)


@pytest.mark.parametrize("name", toy_samplers.RIGHT)
def test_right_draws_never_fail(name):
    target = suite()[0]
    for seed in range(5):
        draws = toy_samplers.RIGHT[name](target, chains=4, draws=1000, seed=seed)
        assert check_draws(draws, target.exact).verdict != "fail"


@pytest.mark.parametrize(
    ("exact", "text", "verdict"),
    [
        (stats.beta(1000.5, 0.5), "%.6g", "pass"),
        (stats.norm(1000, 0.05), "%.6g", "pass"),
        (stats.norm(-1000, 0.05), "%.6g", "pass"),
        (stats.gamma(0.5, scale=0.01), "%.5f", "pass"),
        (stats.norm(0, 0.01), "%.3f", "pass"),
        (stats.norm(1000, 0.005), "%.6g", "inconclusive"),
        (stats.norm(2000, 1e-5), "%.6g", "inconclusive"),
        (stats.beta(5.05, 0.05), "%.6g", "inconclusive"),
    ],
)
def test_a_files_rounding_is_allowed_for(exact, text, verdict, tmp_path):
    np.savetxt(tmp_path / "a.csv", exact.rvs((5000, 4), random_state=0), text, delimiter=",")
    result = check_draws(tmp_path / "a.csv", exact)
    assert result.verdict == verdict, result.message
    assert ("sig_figs" in result.message) == (verdict == "inconclusive")


def test_rounding_hides_no_error():
    shifted = stats.norm(1000.01, 0.05).rvs((1000, 4), random_state=0)
    saved = pd.DataFrame(np.char.mod("%.6g", shifted).astype(float))
    assert "too high" in check_draws(saved, stats.norm(1000, 0.05)).message
    assert "rounded" in check_draws(DRAWS.round(2), POSTERIOR).message
    assert "stuck" in check_draws(np.full((4, 1000), 0.3), POSTERIOR).message


def test_a_tail_in_which_a_right_sampler_sticks_may_be_missing():
    """MALA seldom gets up the steep side of this target, and then stays for long."""
    target = next(target for target in suite() if target.name == "beta-near-0")
    mala = real_samplers.adaptive(langevin=True, warm_up=500)
    runs = mala(target, chains=40 * 16, draws=2000, seed=0).reshape(40, 16, 2000)
    in_top_percent = np.mean(runs > target.exact.ppf(0.99), axis=(1, 2))
    assert in_top_percent.min() < 0.003
    assert check_draws(runs[in_top_percent.argmin()], target.exact).verdict != "fail"
    without_sticking = target.exact.ppf(np.random.default_rng(0).uniform(0, 0.993, (16, 2000)))
    assert check_draws(without_sticking, target.exact).verdict == "fail"


@pytest.mark.parametrize(("centre", "sd"), [(2000, 0.02), (-1, 1e-6), (1e9, 0.5), (0.25, 1e-9)])
def test_narrow_draws_near_a_round_number_are_not_taken_for_rounded_ones(centre, sd):
    exact = stats.norm(centre, sd)
    draws = exact.rvs((4, 1000), random_state=0)
    assert check_draws(draws, exact).verdict == "pass"
    assert "too high" in check_draws(draws + sd, exact).message


def test_angles_are_judged_within_one_turn_and_refused_beyond_it():
    exact = stats.vonmises(2, loc=3)
    about_zero = stats.vonmises(2).rvs((4, 1000), random_state=0)
    assert check_draws(3 + about_zero, exact).verdict == "pass"
    assert check_draws(3 + about_zero / 2, exact).verdict == "fail"
    with pytest.raises(ValueError, match=r"no probability.*wrap the draws"):
        check_draws(exact.rvs((4, 1000), random_state=0), exact)
