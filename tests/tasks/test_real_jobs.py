"""Real fits, in threads and in workers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pymc as pm
import pytest

from conjugacy import BetaBernoulli, calibrate, sample_posterior, sweep
from conjugacy.pymc_models import Fitting, UserModel, fits_a_task
from conjugacy.sampling.fits import Mcmc
from conjugacy.tasks import machine, task_slices

X = np.linspace(-1, 1, 10)


def line():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * X, pm.HalfNormal("sigma"), observed=np.zeros(10))
    return model


def level():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("level"), observed=np.zeros(10))
    return model


@pytest.mark.parametrize("build", [line, level])
@pytest.mark.parametrize("sampler", ["batched", "pymc-nuts", "nutpie"])
def test_a_thousand_fits_fill_sixteen_cores_and_128_split_evenly(build, sampler):
    problem = Fitting(UserModel(build())).problem()

    def sizes(fits):
        size = fits_a_task(problem, Mcmc.checked(sampler), fits)
        return [some.stop - some.start for some in task_slices(fits, size)]

    assert max(sizes(1000)) <= 64
    assert len(sizes(1000)) >= 16
    assert len(set(sizes(128))) == 1
    assert len(sizes(128)) % 2 == 0


def test_threads_give_the_same_draws_and_leave_jaxs_settings(monkeypatch):
    model = BetaBernoulli(alpha=2, beta=5)
    data = {"n": 20, "successes": np.arange(800) % 9 + 4}
    one = sample_posterior(model, **data, workers=1)
    monkeypatch.setattr(machine, "available_cores", lambda: 2)
    before = dict(jax.config.values)
    assert sample_posterior(model, **data).identical(one)
    assert jax.config.values == before
    exact = model.posterior(**data).mean()
    assert np.abs((one["fits"]["mean"] - exact) / one["fits"]["mcse_mean"]).max() < 5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_any_workers_give_the_same_numbers():
    data = {"y": np.random.default_rng(0).normal(size=(100, 10))}
    rivals = {"ols": lambda y: {"slope": X @ y / (X @ X)}}
    jobs = [
        lambda **where: sample_posterior(line(), data=data, **where),
        lambda **where: calibrate(line(), replications=100, **where),
        lambda **where: sweep(line(), replications=100, estimators=rivals, **where),
    ]
    for job in jobs:
        assert job(workers=2).equals(job(workers=1))
    with ThreadPoolExecutor(3) as pool:
        assert jobs[1](executor=pool).equals(jobs[1](workers=1))


def printed_by(script, **environment):
    own = {key: value for key, value in os.environ.items() if "JAX_COMPILATION" not in key}
    command = [sys.executable, "-c", script]
    options = {"env": own | environment, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.check_output(command, **options)


@pytest.mark.slow
def test_one_worker_compiles_and_the_other_loads():
    script = """
from conjugacy import BetaBernoulli, sample_posterior
sample_posterior(BetaBernoulli(alpha=20, beta=20), n=20, successes=[9] * 1024, workers=2)
"""
    log = printed_by(script, JAX_LOG_COMPILES="1")
    wanted = log.count("Finished XLA compilation of jit(_advance)")
    loaded = log.count("cache hit for 'jit__advance'")
    assert wanted == 2 * loaded > 0


@pytest.mark.slow
def test_sampling_ignores_the_users_default_device_and_leaves_it():
    script = """
import jax, numpy as np, pymc as pm
from conjugacy import sample_posterior
from conjugacy.sampling.hmc import chains
first, second = jax.devices("cpu")
jax.config.update("jax_default_device", second)
used = set()
positions = chains._positions
def watched(progress):
    used.update(progress.state.position.devices())
    return positions(progress)
chains._positions = watched
with pm.Model() as model:
    pm.Normal("y", pm.Normal("level"), observed=np.zeros(3))
sample_posterior(model, data={"y": np.zeros((128, 3))})
assert used == {first}, used
assert all(array.devices() == {first} for array in jax.live_arrays())
assert jax.numpy.ones(2).devices() == {second}
assert jax.config.jax_compilation_cache_dir is None
print("placed")
"""
    assert printed_by(script, JAX_NUM_CPU_DEVICES="2").endswith("placed\n")
