"""When MCMC is said to agree, and what `r_hat` is."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    Mixture,
    NormalNormal,
    fit,
    sample_posterior,
    summary_table,
)
from conjugacy.fitting.analysis import GivenPrior, Sampled
from conjugacy.fitting.report.findings import findings
from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import moments_converged, rank_rhat, summarise

NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
SPIKES = Mixture(
    components=[NormalNormal(prior_mean=mean, prior_sd=0.1, noise_sd=1) for mean in (-3, 3)],
    weights=[0.5, 0.5],
)
BETA = BetaBernoulli(alpha=2, beta=5)


def failures(draws, exact):
    found = summarise(draws, 0.95)
    scores = agreement.gaps(found, exact, 0.95)[1]
    return agreement.missed_a_mode(scores) & moments_converged(found)


def test_a_missed_mode_fails_though_the_mean_is_close():
    draws = SPIKES.components[1].posterior([1]).rvs((20, 4, 1000), random_state=0)
    assert failures(draws, SPIKES.posterior(n=np.ones(20), mean=1)).all()


@pytest.mark.parametrize(("a", "b", "successes"), [(2, 5, 3), (0.05, 1, 0), (1, 0.05, 5)])
def test_right_draws_do_not_fail(a, b, successes):
    exact = BetaBernoulli(alpha=a, beta=b).posterior(n=np.full(500, 5), successes=successes)
    draws = np.moveaxis(exact.rvs((4, 1000, 500), random_state=0), -1, 0)
    assert not failures(draws, exact).any()


def said_of(monkeypatch, model, distort):
    """The findings when the sampler's draws are the posterior's, distorted."""

    def sample(self, data, mcmc, rng, keep, prob):
        posterior = self.posterior(data)
        z = distort(rng.standard_normal((1, 4, 1000)))
        draws = posterior.quantile_at(z)
        found = summarise(draws, prob)
        return Sampled(
            found,
            moments_converged(found),
            rank_rhat(draws),
            0,
            draws,
            np.zeros((4, 1000), bool),
            {},
        )

    monkeypatch.setattr(GivenPrior, "sample", sample)
    return " ".join(findings(fit(pd.DataFrame({"y": [1.0]}), model, column="y")))


@pytest.mark.parametrize(
    ("distort", "verdict"),
    [
        (lambda z: z, "MCMC agrees"),
        (lambda z: z + 0.15, "MCMC DISAGREES"),
        (lambda z: z * 0.85, "MCMC DISAGREES"),
        # The right mean and sd, with the wrong ends.
        (lambda z: np.tanh(z) / np.tanh(z).std(), "MCMC DISAGREES"),
    ],
)
def test_the_verdict_covers_mean_sd_and_ends(monkeypatch, distort, verdict):
    assert verdict in said_of(monkeypatch, NORMAL, distort)


def test_quadrature_is_not_declared_right(monkeypatch):
    custom = CustomPrior(build=lambda: pm.StudentT("theta", nu=4), likelihood=NORMAL)
    text = said_of(monkeypatch, custom, lambda z: z + 1)
    assert "rely on neither" in text
    assert "figures stand" not in text
    text = said_of(monkeypatch, custom, np.sort)
    assert "MCMC FAILED" in text
    assert "figures stand" not in text
    assert "figures stand" in said_of(monkeypatch, SPIKES, lambda z: np.maximum(z, -2.7))


@pytest.mark.parametrize("length", [200, 201])
def test_rank_rhat_is_arviz_r_hat_with_ties(length):
    rng = np.random.default_rng(0)
    draws = rng.standard_cauchy((6, 4, length)) * rng.uniform(0.5, 2, (6, 4, 1))
    draws[3:] = np.round(draws[3:])
    expected = az.rhat(draws, chain_axis=1, draw_axis=2)
    np.testing.assert_allclose(rank_rhat(draws), expected, rtol=1e-10)


def test_results_hold_arviz_r_hat():
    tree = sample_posterior(BETA, n=[10, 0, 4], successes=[9, 0, 0])
    np.testing.assert_allclose(tree["fits"]["r_hat"], az.rhat(tree)["theta"], rtol=1e-10)
    result = fit(pd.DataFrame({"k": [1, 5], "n": 9}), BETA, successes="k", trials="n")
    expected = az.rhat(result)["theta"]
    np.testing.assert_allclose(summary_table(result)["r_hat"], expected, rtol=1e-10)
