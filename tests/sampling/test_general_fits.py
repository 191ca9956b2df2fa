"""How a user's model is scored, judged and run again."""

from collections import Counter

import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import model_zoo
from conjugacy import calibrate, sample_posterior, sweep
from conjugacy.pymc_models import Fitting, UserModel
from conjugacy.sampling.failures import should_give_up
from conjugacy.sampling.fits import Mcmc, fast_generator, fit_all
from conjugacy.sampling.jax_density import jax_density, why_not_jax
from conjugacy.sampling.policies import CAUTIOUS
from conjugacy.sampling.problem import Draws, Problem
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


def wandering(rng, shape, persistence=1.0):
    return signal.lfilter([1], [1, -persistence], rng.standard_normal(shape))


def test_a_hopeless_model_gets_a_bounded_effort_and_keeps_every_fit(monkeypatch):
    def draw(number, run, rng, shape):
        return 1e6 * number + wandering(rng, shape), None

    fits, effort = fit_with(monkeypatch, 100, draw)
    assert effort["batched", 0] == 100
    assert effort.total() <= 100 + 16 + 8
    assert not fits.converged.any()
    assert not fits.verdict.several_modes.any()
    np.testing.assert_array_equal(np.round(fits.reduced["mean"] / 1e6), np.arange(100))


def test_each_fit_is_run_again_until_it_converges(monkeypatch):
    def draw(number, run, rng, shape):
        mixed = run.attempt >= {5: 1, 6: 1, 7: 2, 8: 3}.get(int(number), 0)
        slow = 1 - 100 / shape[1]  # an ESS of about 200
        return number + wandering(rng, shape, 0 if mixed else slow), None

    fits, _ = fit_with(monkeypatch, 10, draw)
    assert fits.converged.all()
    assert fits.attempts.tolist() == [1, 1, 1, 1, 1, 2, 2, 3, 4, 1]
    np.testing.assert_allclose(fits.reduced["mean"], np.arange(10), atol=5 / np.sqrt(4000))


def test_chains_in_separate_modes_get_no_second_chance_to_miss_one(monkeypatch):
    def draw(number, run, rng, shape):
        modes = 0 if run.attempt else 10 * (np.arange(shape[0])[:, None] % 2)
        return modes + rng.standard_normal(shape), None

    fits, effort = fit_with(monkeypatch, 3, draw)
    assert effort == {("batched", 0): 3}
    assert not fits.converged.any()
    assert fits.verdict.several_modes.all()


def test_a_fit_that_is_only_short_of_draws_keeps_them():
    problem = Fitting(UserModel(model_zoo.built(model_zoo.regression))).problem()
    seen = []
    fits = fit_all(
        problem,
        Mcmc.checked(draws=70),
        fast_generator(1),
        keep=1,
        reduce=lambda index, draws: seen.append(draws.copy()) or {},
    )
    assert fits.attempts[0] > 1
    assert fits.converged[0]
    # A longer run is thinned to the first length.
    np.testing.assert_array_equal(seen[1][:, :, :35], seen[0][:, :, ::2])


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


@pytest.mark.slow
def test_the_long_climb_to_many_precise_observations_needs_no_rerun():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 4))
    with pm.Model() as model:
        line = x @ pm.Normal("slope", shape=4)
        pm.Normal("y", line, pm.HalfNormal("sigma"), observed=np.zeros(len(x)))
    data = rng.normal(x @ [1, -2, 3, 0], 1e-5, (4, len(x)))
    result = sample_posterior(model, data={"y": data})
    assert (result["fits"]["attempts"] == 1).all()

    # The prior is worth a tiny part of one observation, so least squares gives the posterior.
    error = 1e-5 / np.sqrt(len(x) * float(result["fits"]["min_ess"].min()))
    means = result["posterior"]["slope"].mean(("chain", "draw"))
    assert (abs(means - np.linalg.lstsq(x, data.T)[0].T) < 5 * error).all()


@pytest.mark.slow
def test_a_latent_gaussian_process_with_a_tiny_jitter_is_in_double_precision_at_once():
    x = np.linspace(0, 5, 12)[:, None]
    with pm.Model() as model:
        kernel = pm.gp.cov.ExpQuad(1, pm.LogNormal("length", 1, 0.1))
        level = pm.gp.Latent(cov_func=kernel).prior("level", X=x, jitter=1e-10)
        pm.Normal("y", level, 1, observed=np.sin(x[:, 0]))
    result = sample_posterior(model, data={"y": np.tile(np.sin(x[:, 0]), (4, 1))})
    assert result["fits"]["converged"].all()
    assert (result["fits"]["attempts"] == 1).all()


@pytest.mark.slow
def test_a_thousand_correlated_unknowns_converge_at_once():
    with pm.Model() as model:
        means = pm.Normal("level", 0, 10) + pm.Normal("effects", shape=999)
        pm.Normal("y", means, 0.1, observed=np.random.default_rng(0).normal(3, 1, 999))
    result = sample_posterior(model)
    assert result["fits"]["attempts"] == 1
    exact_sd = (1 / 100 + 999 / 1.01) ** -0.5
    error = exact_sd / np.sqrt(2 * float(result["fits"]["min_ess"]))
    assert float(result["posterior"]["level"].std()) == pytest.approx(exact_sd, abs=4 * error)


@pytest.mark.parametrize(
    ("fits", "adrift", "slow", "sampler", "gives_up"),
    [
        (64, 63, 1, "batched", True),  # a chain that wanders can look merely slow by chance
        (64, 63, 0, "batched", False),
        (64, 10, 54, "batched", False),
        (8, 8, 0, "batched", False),
        (64, 64, 0, "nutpie", False),
    ],
)
def test_when_a_job_is_given_up(fits, adrift, slow, sampler, gives_up):
    blamed = np.array([("adrift", "x")] * adrift + [("slow", "x")] * slow)
    assert should_give_up(Sampler(sampler), fits, blamed) == gives_up


@pytest.mark.slow
def test_a_hopeless_model_ends_early_and_names_the_variable():
    with pm.Model() as model:
        pm.Flat("adrift")
        pm.Normal("y", pm.Normal("mu"), 1, observed=np.zeros(5))
    with pytest.warns(UserWarning, match="did not settle on 'adrift'"):
        result = sample_posterior(model)
    assert result["fits"]["attempts"] <= 2

    def simulate(rng):
        mu = rng.normal()
        return {"mu": mu, "adrift": 0.0}, {"y": rng.normal(mu, 1, 5)}

    result = calibrate(model, simulate=simulate, replications=10_000)
    assert result["fits"].sizes["replication"] < 1000
    assert result.attrs["verdict"] != "pass"
    assert "'adrift'" in result.attrs["message"]

    with pytest.raises(ValueError, match=r"sweep was stopped.*did not settle on 'adrift'"):
        sweep(model, simulate=simulate, replications=10_000)
