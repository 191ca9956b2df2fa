"""How a user's model is scored, judged and run again."""

from collections import Counter

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import model_zoo
from conjugacy.pymc_models import Fitting, UserModel
from conjugacy.sampling.fits import Mcmc, fast_generator, fit_all
from conjugacy.sampling.hmc.chains import Runner, steps_needed
from conjugacy.sampling.hmc.kernel import hmc_kernel
from conjugacy.sampling.hmc.warm_up import warm_up
from conjugacy.sampling.jax_density import jax_density, why_not_jax
from conjugacy.sampling.policies import CAUTIOUS
from conjugacy.sampling.problem import Draws, Problem, Run
from conjugacy.sampling.samplers import Sampler


def test_the_density_is_pymcs_also_where_a_parameter_is_out_of_range():
    def build():
        with pm.Model() as model:
            weights = pm.Normal("weights", shape=(2, 2))
            rate = pm.Normal("rate")
            pm.Bernoulli("y", logit_p=weights.sum(axis=0), observed=[0, 1])
            pm.Binomial("k", 5, pm.math.sigmoid(weights[0, 0]), observed=2)
            pm.Bernoulli("z", rate, observed=1)
        return model

    density = jax_density(Problem(build, variables=("weights", "rate"), policy=CAUTIOUS))
    point = np.array([-0.3, 0.8, -1.1, 0.2, 0.6])
    logits = np.array([-1.4, 1.0])
    expected = (
        stats.norm.logpdf(point).sum()
        + stats.bernoulli.logpmf([0, 1], stats.logistic.cdf(logits)).sum()
        + stats.binom.logpmf(2, 5, stats.logistic.cdf(-0.3))
        + np.log(0.6)
    )
    assert float(density.log_density(point, ())) == pytest.approx(expected)
    np.testing.assert_array_equal(density.constrain(point, ()), point)
    assert density.log_density(np.r_[point[:4], 1.5], ()) == -np.inf


def test_a_mixture_survives_one_component_out_of_range_as_in_pymc():
    def build():
        with pm.Model() as model:
            parts = [pm.Normal.dist(0, pm.Normal("theta")), pm.Normal.dist(0, 1)]
            pm.Mixture("y", [0.5, 0.5], parts, observed=0.3)
        return model

    density = jax_density(Problem(build, policy=CAUTIOUS))
    expected = stats.norm.logpdf([-1, 0.3]).sum() + np.log(0.5)
    assert float(density.log_density(np.array([-1.0]), ())) == pytest.approx(expected)


def test_a_density_that_overflows_traps_no_chain():
    def build():
        with pm.Model() as model:
            pm.Potential("rounded", -pm.math.log(1 - pm.math.tanh(pm.Normal("theta")) ** 2))
        return model

    density = jax_density(Problem(build, policy=CAUTIOUS))
    assert density.log_density(np.array([40.0]), ()) == -np.inf


def test_a_discrete_unknown_is_named():
    def build():
        with pm.Model() as model:
            pm.Poisson("theta", 3)
        return model

    assert why_not_jax(Problem(build, policy=CAUTIOUS)) == "theta is discrete"


def fit_with(monkeypatch, fits, draw):
    """Fit with made-up draws, and count the fits of each sampler and attempt."""
    effort = Counter()

    def sample(sampler, problem, run, rng):
        effort[sampler.name, run.attempt] += problem.fits
        shape = (run.chains, run.draws)
        return Draws.stack([draw(row["number"], run, rng, shape) for row in problem.rows()])

    monkeypatch.setattr(Sampler, "sample", sample)
    problem = Problem(pm.Model, inputs={"number": np.arange(fits)}, fits=fits, policy=CAUTIOUS)
    found = fit_all(
        problem,
        Mcmc.checked(),
        fast_generator(1),
        keep=2,
        reduce=lambda index, draws: {"mean": draws.mean(axis=(1, 2))[:, 0]},
    )
    return found, effort


def apart(rng, shape):
    return rng.standard_normal(shape) + np.arange(shape[0])[:, None]


def test_a_hopeless_model_gets_a_bounded_effort_and_keeps_every_fit(monkeypatch):
    fits, effort = fit_with(monkeypatch, 100, lambda _, run, rng, shape: (apart(rng, shape), None))
    assert effort == {
        ("batched", 0): 100,
        ("batched", 1): 32,
        ("batched", 2): 8,
        ("last-resort", 3): 1,
    }
    assert not fits.converged.any()
    np.testing.assert_allclose(fits.reduced["mean"], 1.5, atol=5 / np.sqrt(4000))


def test_each_fit_is_run_again_until_it_converges(monkeypatch):
    def draw(number, run, rng, shape):
        mixed = run.attempt >= {5: 1, 6: 1, 7: 2, 8: 3}.get(int(number), 0)
        return number + (rng.standard_normal(shape) if mixed else apart(rng, shape)), None

    fits, _ = fit_with(monkeypatch, 10, draw)
    assert fits.converged.all()
    assert fits.attempts.tolist() == [1, 1, 1, 1, 1, 2, 2, 3, 4, 1]
    np.testing.assert_allclose(fits.reduced["mean"], np.arange(10), atol=5 / np.sqrt(4000))


def test_heavy_tails_and_constants_converge_but_stuck_or_diverging_chains_do_not(monkeypatch):
    def draw(number, run, rng, shape):
        moving = rng.standard_cauchy(shape) if number != 1 else np.zeros(shape)
        diverging = rng.random(shape) < (0.05 if number == 2 else 0.0005)
        return np.stack([moving, np.ones(shape)], axis=-1), diverging

    fits, _ = fit_with(monkeypatch, 3, draw)
    assert fits.converged.tolist() == [True, False, False]
    # A report shows the figures that decided, which for independent draws are near 1 and 4,000.
    assert fits.verdict.rhat[0, 0] == fits.verdict.max_rhat[0] < 1.01
    assert fits.verdict.ess[0, 0] == fits.verdict.min_ess[0] > 3000


@pytest.mark.parametrize("fill", [model_zoo.regression, model_zoo.matrix, model_zoo.series])
def test_rewritten_sums_leave_the_density_as_pymc_has_it(fill):
    model = model_zoo.built(fill)
    density = jax_density(Fitting(UserModel(model)).problem())
    rng = np.random.default_rng(0)
    point = {name: rng.normal(size=like.shape) for name, like in model.initial_point().items()}
    flat = np.concatenate([point[value.name].ravel() for value in model.value_vars])
    found = density.log_density(flat, density.prepare(density.own_inputs))
    assert float(found) == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point), rel=1e-12)


def test_warm_up_finishes_the_long_climb_to_many_precise_observations():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 4))
    with pm.Model() as model:
        line = x @ pm.Normal("slope", shape=4)
        pm.Normal("y", line, pm.HalfNormal("sigma"), observed=np.zeros(len(x)))
    data = rng.normal(x @ [1, -2, 3, 0], 0.002, (4, len(x)))
    problem = Fitting(UserModel(model)).problem({"y": data})
    runner = Runner(hmc_kernel(problem, attempt=0), rng, unimodal=True, precise=False)
    chains = warm_up(runner, problem, Run(chains=4, tune=500, draws=1000))

    # The prior is worth a tiny part of one observation, so least squares gives the posterior.
    standard_error = 0.002 / np.sqrt(len(x))
    gaps = chains.centre[:, :4] - np.linalg.lstsq(x, data.T)[0].T
    assert (abs(gaps) < standard_error).all()
    assert (steps_needed(chains) < 3).all()
