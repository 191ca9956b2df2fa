import arviz as az
import numpy as np
import pytest
from scipy import stats

from conjugacy import BetaBernoulli, Mixture, NormalNormal, sample_posterior, validate
from conjugacy.sampling.diagnostics import (
    moments_converged,
    rank_normalised,
    rhat_and_ess,
    summarise,
)
from toy_samplers import autoregressive

AXES = {"chain_axis": 1, "draw_axis": 2}


@pytest.mark.parametrize("rho", [-0.5, 0, 0.6, 0.97])
@pytest.mark.parametrize("length", [1000, 1001])
def test_diagnostics_match_arviz(rho, length):
    draws = np.exp(autoregressive(rho, (20, length), seed=0).reshape(5, 4, length) / 2)
    rhat, ess = rhat_and_ess(draws)
    np.testing.assert_allclose(rhat, az.rhat(draws, method="split", **AXES), rtol=1e-12)
    np.testing.assert_allclose(ess, az.ess(draws, method="mean", **AXES), rtol=2e-3)
    rhat, ess = rank_normalised(draws)
    np.testing.assert_allclose(rhat, az.rhat(draws, **AXES), rtol=1e-3 if length % 2 else 1e-12)
    np.testing.assert_allclose(ess, az.ess(draws, **AXES), rtol=2e-3)
    found = summarise(draws, 0.95)
    np.testing.assert_allclose(found.ess_sd, az.ess(draws, method="sd", **AXES), rtol=2e-3)
    np.testing.assert_allclose(found.mcse_sd, az.mcse(draws, method="sd", **AXES), rtol=2e-3)


def test_drift_constant_draws_and_nan_do_not_converge():
    draws = np.random.default_rng(0).standard_normal((4, 4, 1000))
    draws[1] += np.linspace(0, 1, 1000)
    draws[2], draws[3, 0, 0] = 1, np.nan
    assert moments_converged(summarise(draws, 0.95)).tolist() == [True, False, False, False]


@pytest.mark.slow
def test_the_batched_sampler_passes_the_default_suite():
    assert validate("batched").verdict == "pass"


@pytest.mark.slow
def test_the_batched_sampler_passes_the_hard_suite():
    result = validate("batched", targets="hard")
    assert result.verdict == "pass", result.message


def test_the_sampler_never_sees_the_closed_form(monkeypatch):
    """With the closed form made wrong, the draws still follow the PyMC model."""
    model, honest = BetaBernoulli(alpha=2, beta=5), BetaBernoulli.update
    monkeypatch.setattr(
        BetaBernoulli, "update", lambda self, data: honest(self, data._replace(n=3 * data.n))
    )
    fit = sample_posterior(model, n=20, successes=6)["fits"]
    assert model.posterior(n=20, successes=6).mean() < 0.15
    assert abs(fit["mean"] - 8 / 27) < 4.5 * fit["mcse_mean"]


def test_some_fits_may_have_no_data():
    fits = sample_posterior(BetaBernoulli(alpha=2, beta=5), n=[10, 0, 4], successes=[9, 0, 0])[
        "fits"
    ]
    assert np.all(np.abs(fits["mean"] - [11 / 17, 2 / 7, 2 / 11]) < 4.5 * fits["mcse_mean"])


def two_spikes(apart, noise_sd):
    parts = [NormalNormal(prior_mean=mean, prior_sd=0.1, noise_sd=noise_sd) for mean in (0, apart)]
    return Mixture(components=parts, weights=[0.7, 0.3])


def test_chains_cross_between_modes():
    model = two_spikes(1.5, 1)
    draws = sample_posterior(model, n=1, mean=np.full(16, 0.75))["posterior"]["theta"]
    shares = (draws > 0.75).mean(["chain", "draw"])
    assert abs(shares.mean() - 0.3) < 5 * stats.sem(shares)


def test_a_mode_that_is_out_of_reach_is_an_error():
    with pytest.raises(ValueError, match="missed a mode"):
        sample_posterior(two_spikes(1000, 1000), n=1, mean=500)
