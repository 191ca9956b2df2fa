import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import toy_samplers
from conjugacy import BetaBernoulli, NormalNormal, check_draws, load, suite, summary_table, validate
from conjugacy.cli.main import run
from conjugacy.sampling.registry import SAMPLERS
from conjugacy.testing import assert_correct
from conjugacy_models.targets.vector_normal import correlated_target
from toy_samplers import autoregressive, exact

MODEL = BetaBernoulli(alpha=2, beta=5)
POSTERIOR = MODEL.posterior(n=20, successes=6)
FLAGS = [
    "--model",
    "beta-bernoulli",
    "--alpha",
    "2",
    "--beta",
    "5",
    "--n",
    "20",
    "--successes",
    "6",
]
DRAWS = stats.beta(8, 19).rvs((4, 1000), random_state=0)


@pytest.mark.parametrize("target", suite() + suite("hard"), ids=lambda target: target.name)
def test_a_targets_numpy_density_is_its_pymc_density(target):
    u = target.domain.unconstrain(
        target.from_normal(np.random.default_rng(0).normal(size=(4, target.dim)))
    )
    (value,) = target.model.value_vars
    both = target.model.compile_fn([target.model.logp(), target.model.dlogp()], mode="FAST_COMPILE")
    logp, grad = zip(
        *(both({value.name: point.reshape(value.type.shape)}) for point in u), strict=True
    )
    assert np.ptp(logp - target.logp(u)) < 1e-6
    np.testing.assert_allclose(target.grad(u), grad, rtol=1e-6)


@pytest.mark.parametrize("sampler", [exact(-0.5), exact(0.5), toy_samplers.sticky_metropolis])
@pytest.mark.parametrize("targets", ["default", "hard"])
def test_a_right_sampler_passes(sampler, targets):
    result = assert_correct(sampler, targets=targets)
    assert 0 < result.detectable < 0.15


def test_a_slow_sampler_is_inconclusive_until_it_gets_the_draws_it_asks_for():
    result = validate(exact(0.99), targets=["normal-wide"])
    assert result.verdict == "inconclusive"
    with pytest.raises(AssertionError, match="more draws"):
        assert_correct(exact(0.99), targets=["normal-wide"])
    enough = (result.draws_needed + int(summary_table(result)["draws"][0])) // 16
    assert validate(exact(0.99), targets=["normal-wide"], draws=enough).verdict == "pass"


def test_particles_that_share_their_runs_error_are_not_taken_for_independent_draws():
    def resampled(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        ancestors = target.from_normal(rng.standard_normal((chains, draws // 20, target.dim)))
        return ancestors[:, rng.integers(draws // 20, size=draws)]

    assert validate(resampled).verdict != "fail"
    few_runs = resampled(suite()[0], chains=4, draws=2000, seed=0)
    assert check_draws(few_runs, suite()[0].exact, dependence="particles").verdict == "inconclusive"


def test_updating_one_coordinate_at_a_time_is_not_being_stuck():
    def in_turn(target, *, chains, draws, seed):
        z = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
        latest = (np.arange(draws)[:, None] + np.arange(target.dim)) // 3
        return target.exact.quantile_at(np.take_along_axis(z, latest[None], axis=1))

    apart = correlated_target("independent", scales=[1, 2, 3], correlation=0)
    assert validate(in_turn, targets=[apart]).verdict == "pass"


def test_walkers_that_move_together_are_not_taken_for_chains():
    z = np.sqrt(0.5) * (autoregressive(0.8, (1, 2000), 0) + autoregressive(0.8, (32, 2000), 1))
    assert check_draws(POSTERIOR.quantile_at(z), POSTERIOR, dependence="ensemble").verdict != "fail"
    assert (
        check_draws(POSTERIOR.quantile_at(z + 0.5), POSTERIOR, dependence="ensemble").verdict
        == "fail"
    )


def test_seeds_are_fresh_and_runs_repeat():
    seeds = []

    def sampler(target, *, chains, draws, seed):
        seeds.append(seed)
        return exact()(target, chains=chains, draws=draws, seed=seed)

    own = [
        (MODEL, [1, 0, 0]),
        (NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1), {"n": 3, "mean": 1}),
    ]
    first, second = (validate(sampler, targets=own, seed=5) for _ in range(2))
    assert first.message == second.message
    assert len(set(seeds)) == len(seeds) // 2
    assert all(type(seed) is int and 0 <= seed < 2**31 for seed in seeds)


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


def test_the_command_finds_a_sampler_in_the_working_directory_and_loads_no_compiler(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import sys, numpy as np\n"
        "def right(target, *, chains, draws, seed):\n"
        "    assert not {'pymc', 'jax'} & set(sys.modules)\n"
        "    return target.from_normal(np.random.default_rng(seed).normal(size=(chains, draws, "
        "target.dim)))\n"
        "def wrong(target, **run):\n"
        "    return right(target, **run) * 0.9\n"
    )
    command = [
        sys.executable,
        "-P",
        "-m",
        "conjugacy",
        "validate",
        "mine:right",
        "mine:wrong",
        "--out",
        "out",
    ]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    written = json.loads((tmp_path / "out" / "validation.json").read_text(encoding="utf-8"))
    assert {row["verdict"] for row in written["results"] if row["sampler"] == "mine:right"} == {
        "pass"
    }
    assert written["verdict"] == load(tmp_path / "out").verdict == "fail"


def test_a_missing_extra_names_its_install_command(monkeypatch, capsys):
    monkeypatch.setattr("conjugacy.sampling.registry.find_spec", lambda name: None)
    assert run(["validate", "emcee"]) == 2
    assert 'pip install ".[emcee]"' in capsys.readouterr().err


@pytest.mark.parametrize("name", SAMPLERS)
def test_every_named_sampler(name):
    result = validate(
        name,
        targets=["beta-skewed"],
        chains=4 if name != "pymc-smc" else 16,
        draws=300,
        tolerance=0.6,
    )
    assert result.verdict == ("fail" if name == "pymc-advi" else "pass"), result.message
    assert "raised" not in result.message
