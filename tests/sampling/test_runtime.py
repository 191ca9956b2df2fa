"""Samplers in the process that a user really has: interrupted, configured, or used before."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pymc as pm
import pytensor
import pytest
from jax.experimental.compilation_cache import compilation_cache

from conjugacy import BetaBernoulli, NormalNormal, sweep, validate
from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.runtime import set_up_jax
from conjugacy.sampling.samplers import Sampler
from conjugacy_models.likelihood import Data

BETA = BetaBernoulli(alpha=2, beta=5)
SHORT = Run(chains=2, tune=50, draws=20)


def draw(sampler, problem):
    return Sampler.resolve(sampler).sample(problem, SHORT, np.random.default_rng(1)).values


def problem_of(model):
    return Problem.of_data(model, Data(np.array(10.0), np.array(3.0)))


@pytest.fixture(autouse=True)
def uncompiled():
    """PyMC's samplers take only a few steps here, which is quicker in Python."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture
def ctrl_c():
    """A test runner may ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def interrupt(monkeypatch, owner, method, at_call, ctrl_c):
    calls = []
    usual = getattr(owner, method)

    def counted(*args, **kwargs):
        calls.append(method)
        if len(calls) == at_call:
            ctrl_c()
        return usual(*args, **kwargs)

    monkeypatch.setattr(owner, method, counted)
    return calls


@pytest.mark.parametrize(
    ("sampler", "owner", "method"),
    [
        ("pymc-advi", pm.progress_bar.CustomProgress, "update"),
        ("pymc-smc", pm.smc.kernels.IMH, "mutate"),
    ],
)
def test_ctrl_c_stops_a_sweep_and_saves_no_fit(
    sampler, owner, method, ctrl_c, monkeypatch, tmp_path
):
    calls = interrupt(monkeypatch, owner, method, 2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        sweep(BETA, n=5, theta=0.3, replications=2, sampler=sampler, out=tmp_path)
    assert len(calls) == 2
    assert len(list(tmp_path.glob(".conjugacy/work/*.npz"))) == 1  # the cell's exact values


def test_ctrl_c_in_one_chains_warm_up_is_no_verdict(ctrl_c, monkeypatch):
    calls = interrupt(monkeypatch, pm.Slice, "astep", 5, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        validate("pymc-slice")
    assert len(calls) == 5


@pytest.mark.parametrize("raises", [False, True])
def test_a_users_sampler_cannot_hide_ctrl_c(raises, ctrl_c):
    def stubborn(target, *, chains, draws, seed):
        try:
            ctrl_c()
        except BaseException as error:
            if raises:
                raise RuntimeError("the chain is too short") from error
        return np.zeros((chains, draws, target.dim))

    with pytest.raises(KeyboardInterrupt):
        validate(stubborn)


@pytest.mark.slow
def test_nutpie_starts_from_the_prior_in_hand():
    """Priors of one family share compiled code, which must not remember the first of them."""
    far, near = (NormalNormal(prior_mean=m, prior_sd=1, noise_sd=1.75) for m in (1e6, 0))
    draw("nutpie", problem_of(far))
    after_far = draw("nutpie", problem_of(near))
    alone = draw("nutpie", replace(problem_of(near), structure="compiled for this prior"))
    np.testing.assert_array_equal(after_far, alone)


def fine_model():
    """Single precision has steps of 1e-5 near 100, and cannot hold this mean."""
    with pm.Model() as model:
        pm.Deterministic("theta", pm.Data("mean", 100.000003) + 1e-7 * pm.Normal("z"))
    return model


def test_pymcs_samplers_keep_double_precision():
    with pytensor.config.change_flags(floatX="float32"):
        theta = draw("pymc-slice", Problem(fine_model))
        assert pytensor.config.floatX == "float32"
    np.testing.assert_allclose(theta - 100, 3e-6, atol=6e-7)


def test_the_first_sweep_leaves_numpys_state_and_ignores_float32():
    script = """
import numpy as np
from conjugacy import BetaBernoulli, sweep
np.random.seed(5)
result = sweep(BetaBernoulli(alpha=2, beta=5), n=5, theta=0.3, replications=16)
assert np.random.random() == np.random.RandomState(5).random()
print(result["posterior"]["theta"].sum().item())
"""
    environment = os.environ | {"PYTENSOR_FLAGS": "floatX=float32"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    here = sweep(BETA, n=5, theta=0.3, replications=16)
    assert float(printed) == here["posterior"]["theta"].sum()


@pytest.fixture
def jax_cache(tmp_path):
    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in settings}

    def use(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    use(settings)
    yield tmp_path
    use(before)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_off_cache_entry_is_compiled_afresh(jax_cache, kept):
    def compile_and_run():
        assert jax.jit(lambda x: 3 * x + 1)(2.0) == 7

    set_up_jax()
    compile_and_run()
    (entry,) = jax_cache.glob("*lambda*-cache")
    cut = entry.read_bytes()[: int(kept * entry.stat().st_size)]
    entry.write_bytes(cut)
    with pytest.warns(UserWarning, match="Error reading persistent compilation cache"):
        compile_and_run()


def test_smc_says_that_it_needs_a_prior_to_draw_from():
    def flat():
        with pm.Model() as model:
            pm.Potential("data", -(pm.Flat("theta") ** 2))
        return model

    with pytest.raises(ValueError, match=r"pymc-smc starts from draws of the prior.*flat"):
        draw("pymc-smc", Problem(flat))
