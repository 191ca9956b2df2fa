import json
import re
import subprocess
import sys
import traceback
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import real_samplers
import toy_samplers
from conjugacy import BetaBernoulli, NormalNormal, check_draws, load, suite, summary_table, validate
from conjugacy.cli.main import run
from conjugacy.sampling.samplers import SAMPLERS
from conjugacy.testing import assert_correct
from conjugacy.validation.evidence import Estimates, Evidence
from conjugacy.validation.features import Label, marginal_scores
from conjugacy.validation.measurement import measure
from conjugacy.validation.report import error_table
from conjugacy_models.targets.gaussian import correlated_target
from toy_samplers import exact

MODEL = BetaBernoulli(alpha=2, beta=5)
SOME_TARGETS = ["normal-wide", "beta-near-1", "normal-unknown-sd", "regression-correlated"]


@pytest.mark.parametrize("name", toy_samplers.RIGHT)
def test_a_right_sampler_passes(name):
    result = assert_correct(toy_samplers.RIGHT[name], targets=SOME_TARGETS)
    assert 0 < result.detectable <= 0.1


@pytest.mark.parametrize("targets", ["default", "hard"])
def test_a_right_sampler_passes_a_whole_suite(targets):
    assert validate(exact(), targets=targets).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("langevin", [False, True])
def test_a_textbook_sampler_passes_where_it_mixes_worst(langevin):
    sampler = real_samplers.adaptive(langevin)
    assert validate(sampler, targets="correlated-10d", chains=64, draws=500).verdict == "pass"


def counted(sampler):
    """The sampler, and the draws that it has been asked for by target."""
    asked = Counter()

    def counting(target, *, chains, draws, seed):
        asked[target.name] += chains * draws
        return sampler(target, chains=chains, draws=draws, seed=seed)

    return counting, asked


def test_only_the_targets_that_need_more_draws_get_them():
    def slow_on_one(target, **run):
        return exact(0.99 if target.name == "normal-wide" else 0)(target, **run)

    sampler, asked = counted(slow_on_one)
    result = assert_correct(sampler, targets=["normal-narrow", "normal-wide"])
    assert asked["normal-narrow"] == 32_000
    assert asked["normal-wide"] > 200_000
    assert summary_table(result)["draws"].tolist() == list(asked.values())


@pytest.mark.parametrize("budget", [3000, 100_000])
def test_a_spent_budget_names_the_one_that_settles_it(budget):
    targets = ["normal-wide", "beta-skewed"]
    sampler, asked = counted(exact(0.995))
    with pytest.raises(AssertionError, match=r"inconclusive.* pass budget=\d+") as raised:
        assert_correct(sampler, targets=targets, budget=budget)
    assert asked.total() <= budget
    enough = int(re.findall(r"budget=(\d+)", str(raised.value))[0])
    assert validate(exact(0.995), targets=targets, budget=enough).verdict == "pass"


def test_the_command_names_its_flag_for_a_larger_budget(capsys):
    slow = ["validate", "toy_samplers:sticky_metropolis", "--targets", "normal-wide"]
    assert run([*slow, "--budget", "1e3"]) == 3
    assert re.search(r"--budget\s+\d+", capsys.readouterr().out)
    assert run([*slow, "--budget", "100"]) == 2
    assert "at least 160" in capsys.readouterr().err


def seldom_moves(target, *, chains, draws, seed):
    rng = np.random.default_rng(seed)
    moves = np.cumsum(rng.random((chains, draws, 1)) < 1e-4, axis=1)
    z = rng.standard_normal((chains, moves.max() + 1, target.dim))
    return target.from_normal(np.take_along_axis(z, moves, axis=1))


@pytest.mark.parametrize("hopeless", [exact(1 - 1e-5), exact(1 - 1e-10), seldom_moves])
def test_a_hopeless_chain_is_soon_left_inconclusive(hopeless):
    sampler, asked = counted(hopeless)
    result = validate(sampler, targets=["normal-wide", "correlated-2d"])
    assert result.verdict == "inconclusive", result.message
    assert asked.total() < 10_000_000
    assert result.budget_needed > 100_000_000


def test_a_slow_chain_that_the_budget_can_settle_is_not_taken_for_a_hopeless_one():
    """Its autocorrelation time is about 2,000 draws, a third of its second run's length."""
    target = next(target for target in suite() if target.name == "correlated-10d")
    for seed in range(5):
        theta = exact(0.999)(target, chains=16, draws=6000, seed=seed)
        scores = marginal_scores(theta, target, np.random.default_rng(0))
        assert measure(theta, scores, target, "chains").creeping_time < 2 * 2000


def test_no_run_outgrows_memory(monkeypatch):
    monkeypatch.setattr("conjugacy.validation.run._MOST_VALUES_A_RUN", 130_000)
    sizes = []

    def sampler(target, *, chains, draws, seed):
        sizes.append(chains * draws * target.dim)
        return exact(0.99)(target, chains=chains, draws=draws, seed=seed)

    result = assert_correct(sampler, targets="correlated-2d")
    assert max(sizes) <= 130_000 < sum(sizes) / 3
    assert summary_table(result)["draws"][0] == sum(sizes) / 2


@pytest.mark.parametrize(
    ("distort", "words"),
    [
        (None, "^pass"),
        (lambda z: z + 0.005, r"mean 0\.00[3-7]\d* ± 0\.00\d+ sd too high"),
        (lambda z: z * 0.995, r"sd 0\.[3-7]\d*% ± 0\.\d+% too small"),
    ],
)
def test_a_fine_tolerance_finds_half_of_it(distort, words):
    message = validate(exact(distort=distort), targets="normal-wide", tolerance=0.01).message
    assert re.search(words, message), message


def test_the_boundary_holds_however_often_it_is_tried():
    """A fixed test at this level is crossed by over a tenth of these paths."""
    paths, level = 20_000, 0.02
    rng = np.random.default_rng(0)

    def one_round(draws):
        score = rng.standard_normal(paths)
        return Estimates(score, np.ones(paths), score, draws)

    evidence = Evidence([Label("mean")] * paths, one_round(1))
    decisive = evidence.is_decisive(level)
    unusual = evidence.is_unusual(level)
    for draws in 2 ** np.arange(14):
        evidence.add(one_round(draws))
        decisive |= evidence.is_decisive(level)
        unusual |= evidence.is_unusual(level)
    assert decisive.mean() < level < 0.1 < unusual.mean()


def test_a_pooled_finding_states_the_evidence_that_decided_it():
    def wrong_where_it_mixes_well(target, **run):
        if target.dim > 1:
            return exact(0.99)(target, **run)
        return exact(0, lambda z: 0.992 * z)(target, **run)

    message = validate(wrong_where_it_mixes_well).message
    size, se = re.findall(r"sd ([\d.]+)% ± ([\d.]+)% too small on average", message)[0]
    assert float(size) > 4.5 * float(se)
    assert abs(float(size) - 0.8) < 4 * float(se)


def test_the_table_has_the_error_that_the_message_names():
    result = validate(exact(distort=lambda z: 0.97 * z), targets="correlated-10d")
    (stated,) = re.findall(r"([\d.]+% ± [\d.]+%) too small", result.message)
    (shown,) = error_table(summary_table(result))["sd"]
    assert shown == f"-{stated}"


def test_a_samplers_traceback_is_kept():
    def broken_factorisation(target, *, chains, draws, seed):
        raise RuntimeError("the mass matrix is singular")

    with pytest.raises(AssertionError, match="RuntimeError: the mass matrix") as raised:
        assert_correct(broken_factorisation)
    shown = "".join(traceback.format_exception(raised.value))
    assert "in broken_factorisation" in shown


def test_particles_that_share_their_runs_error_are_not_taken_for_independent_draws():
    def resampled(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        ancestors = target.from_normal(rng.standard_normal((chains, draws // 20, target.dim)))
        return ancestors[:, rng.integers(draws // 20, size=draws)]

    assert validate(resampled, targets="normal-wide").verdict != "fail"
    few_runs = resampled(suite()[0], chains=4, draws=2000, seed=0)
    assert check_draws(few_runs, suite()[0].exact, dependence="particles").verdict == "inconclusive"


def test_updating_one_coordinate_at_a_time_is_not_being_stuck():
    def in_turn(target, *, chains, draws, seed):
        z = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
        latest = (np.arange(draws)[:, None] + np.arange(target.dim)) // 3
        return target.from_normal(np.take_along_axis(z, latest[None], axis=1))

    apart = correlated_target("independent", scales=[1, 2, 3], correlation=0)
    assert validate(in_turn, targets=[apart]).verdict == "pass"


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
        "--targets",
        "normal-conflict,normal-unknown-sd",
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
    monkeypatch.setattr("conjugacy.sampling.samplers.find_spec", lambda name: None)
    assert run(["validate", "emcee"]) == 2
    assert 'pip install ".[emcee]"' in capsys.readouterr().err


SLOW_TO_COMPILE = ("numpyro", "nutpie", "blackjax", "pymc-advi")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in SLOW_TO_COMPILE else [])
        for name in SAMPLERS
    ],
)
def test_the_command_tries_every_named_sampler(name, capsys):
    """One round, which shows only gross errors. The study of samplers looks closely."""
    chains = 16 if name == "pymc-advi" else 4
    one_round = f"--chains {chains} --draws 300 --budget {chains * 300}"
    status = run(f"validate {name} --targets beta-skewed --tolerance 0.6 {one_round}".split())
    printed = capsys.readouterr().out
    assert status == (1 if name == "pymc-advi" else 0), printed
    assert ("fail" if status else "pass") in printed
    assert "raised" not in printed


def test_the_table_has_the_largest_errors_of_a_gross_shift():
    targets = [target for target in suite() if target.name in ("beta-skewed", "correlated-10d")]
    table = summary_table(validate(exact(distort=lambda z: z - 1), targets=targets))
    for target, row in zip(targets, table.itertuples(), strict=True):
        shift = np.abs(np.linalg.cholesky(target.correlation).sum(axis=1)).max()
        assert abs(row.mean_error + shift) < 4 * row.mean_error_se
        # Two Normal CDFs are farthest apart halfway between their centres.
        assert abs(row.cdf_error - (2 * stats.norm.cdf(shift / 2) - 1)) < 4 * row.cdf_error_se


def test_a_finding_calls_a_coordinate_by_its_name():
    def wide_tau(z):
        return z + 0.5 * (np.arange(z.shape[-1]) == 0)

    result = validate(exact(distort=wide_tau), targets="eight-schools-centred")
    assert result.message.startswith("fail: mean of τ 0.")
    assert result["pictures"]["coordinate"].item() == "τ"
