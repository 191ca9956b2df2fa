"""Values from outside this project, each with its source."""

import numpy as np
import pytest

from conjugacy import BetaBernoulli, Mixture, NormalNormal

JEFFREYS = BetaBernoulli(alpha=0.5, beta=0.5)


def test_bayesrules_documentation():
    beta = BetaBernoulli(alpha=3, beta=13).posterior(n=10, successes=5)
    assert (beta.mean(), beta.mode(), beta.std()) == pytest.approx(
        (0.3076923, 0.2916667, 0.08882312), abs=5e-8
    )
    normal = NormalNormal(prior_mean=3.8, prior_sd=1.12, noise_sd=5.8).posterior(n=8, mean=3.35)
    assert (normal.mean(), normal.std()) == pytest.approx((3.696604, 0.9829435), abs=5e-7)


@pytest.mark.parametrize(
    ("strength", "printed"),
    [
        (2, (0.415, 0.446, 0.477)),
        (20, (0.416, 0.447, 0.478)),
        (100, (0.420, 0.450, 0.479)),
        (200, (0.424, 0.453, 0.481)),
    ],
)
def test_placenta_previa_in_bayesian_data_analysis(strength, printed):
    posterior = BetaBernoulli.from_strength(0.485, strength).posterior(n=980, successes=437)
    np.testing.assert_allclose(posterior.ppf([0.025, 0.5, 0.975]), printed, atol=5e-4)


def test_jeffreys_limits_of_brown_cai_and_dasgupta():
    assert JEFFREYS.posterior(n=7, successes=2).interval() == pytest.approx(
        (0.065, 0.648), abs=5e-4
    )


def test_the_minimax_prior_has_constant_risk():
    risk = BetaBernoulli(alpha=3, beta=3).risk("posterior_mean", n=36, theta=np.linspace(0, 1, 9))
    np.testing.assert_allclose(risk.mse, 1 / (4 * 7**2), rtol=1e-13)


def test_the_map_formula_fails_at_the_boundary():
    assert float(JEFFREYS.risk("map", n=10, theta=0.05).bias) == pytest.approx(-0.016737, abs=5e-7)


def test_rbest_documentation():
    flat = BetaBernoulli(alpha=1, beta=1)
    robust = BetaBernoulli(alpha=4, beta=10).robustify(weight=0.5)
    assert robust.posterior(n=20, successes=18).weights[0] == pytest.approx(0.002672948, abs=5e-10)
    prior = Mixture(components=[flat, BetaBernoulli(alpha=10, beta=2)], weights=[0.2, 0.8])
    assert prior.prior_ess(method="elir") == pytest.approx(7.65152, abs=5e-5)
    assert prior.prior_ess(method="moments") == pytest.approx(3.161034, abs=5e-7)
    assert flat.prior_ess() == 0
    with pytest.raises(ValueError, match="diverges"):
        JEFFREYS.robustify(0.1).prior_ess()
