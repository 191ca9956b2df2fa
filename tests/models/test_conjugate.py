import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conjugacy import BetaBernoulli, GammaPoisson, NormalNormal

BETA = BetaBernoulli(alpha=2, beta=5)
NORMAL = NormalNormal(prior_mean=1, prior_sd=0.5, noise_sd=2)
strengths = st.floats(-6, 9).map(lambda power: 10**power)
means = st.floats(0.001, 0.999)


@given(means, strengths, st.integers(1, 10**9), st.floats(0, 1))
def test_posterior_mean_is_a_weighted_average(mean, strength, n, share):
    for family in (BetaBernoulli, GammaPoisson):
        model, total = family.from_strength(mean, strength), round(n * share)
        weight = model.shrinkage(n)
        found = model.estimate("posterior_mean", n=n, **{model.likelihood.statistic_name: total})
        assert found == pytest.approx(n / (n + strength) * total / n + weight * mean, rel=1e-12)


@given(
    means, strengths, st.integers(0, 10**9), st.sampled_from([0, 1e-9, 0.4, 1]), st.floats(-6, 6)
)
def test_quantiles_invert_the_cdf_even_where_theta_rounds(mean, strength, n, share, z):
    posterior = BetaBernoulli.from_strength(mean, strength).posterior(
        n=n, successes=round(n * share)
    )
    assert posterior.to_normal(posterior.from_normal(z)) == pytest.approx(z, abs=1e-6)


@given(means, strengths, st.integers(1, 10**9), st.floats(0, 1))
def test_risk_is_symmetric_in_success_and_failure(mean, strength, n, theta):
    theta = 1 - (1 - theta)
    model = BetaBernoulli.from_strength(mean, strength)
    mirror = BetaBernoulli(alpha=model.beta, beta=model.alpha)
    for estimator in ("map", "posterior_median"):
        one, other = (
            model.risk(estimator, n=n, theta=theta),
            mirror.risk(estimator, n=n, theta=1 - theta),
        )
        assert float(one.mse) == pytest.approx(float(other.mse), rel=1e-7, abs=1e-300)


def test_the_range_in_which_the_prior_helps():
    reach = np.sqrt(4 / 10 + 2 * 0.25)
    np.testing.assert_allclose(NORMAL.beats_mle(n=10), [(1 - reach, 1 + reach)], rtol=1e-12)
    assert NORMAL.beats_mle("mle", n=10) == []
    thetas = np.linspace(0.0005, 0.9995, 1000)
    for model in (BETA, BetaBernoulli(alpha=0.5, beta=0.5)):
        for estimator in ("map", "posterior_mean", "posterior_median"):
            ranges = model.beats_mle(estimator, n=10)
            inside = [any(low < theta < high for low, high in ranges) for theta in thetas]
            mse = [model.risk(name, n=10, theta=thetas).mse for name in (estimator, "mle")]
            np.testing.assert_array_equal(inside, mse[0] < mse[1])


@pytest.mark.parametrize(
    ("alpha", "beta", "x", "mode"),
    [
        (0.5, 0.5, [0, 0], 0),
        (0.5, 0.5, [1], 1),
        (1, 1, [0], 0),
        (0.5, 1, [], 0),
        (1, 0.2, [], 1),
        (1, 3, [], 0),
    ],
)
def test_map_at_the_boundary(alpha, beta, x, mode):
    assert BetaBernoulli(alpha=alpha, beta=beta).estimate("map", x) == mode


@pytest.mark.parametrize(
    ("family", "ends", "extra"),
    [
        (BetaBernoulli, (0.1, 0.4), {}),
        (BetaBernoulli, (1e-5, 0.999), {}),
        (BetaBernoulli, (0.0200, 0.0201), {}),
        (GammaPoisson, (0.01, 300), {}),
        (NormalNormal, (-3e4, 7e5), {"noise_sd": 0.1}),
    ],
)
def test_a_prior_from_its_range(family, ends, extra):
    assert family.from_range(*ends, **extra).prior.interval() == pytest.approx(ends, rel=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BETA.posterior([0, 0.9]), "0 or 1, got 0.9"),
        (lambda: BETA.to_pymc([2]), "0 or 1, got 2"),
        (lambda: BETA.posterior(["1"]), "x must be numeric"),
        (lambda: NORMAL.posterior([1, np.nan]), "x must be finite, got nan"),
        (lambda: NORMAL.posterior([[1, 2]]), "one-dimensional"),
        (
            lambda: NormalNormal(prior_mean=0, prior_sd=-1, noise_sd=1),
            "prior_sd must be positive, got -1",
        ),
        (lambda: BetaBernoulli(alpha=0, beta=1), "alpha must be positive, got 0"),
        (lambda: BETA.posterior(n=3, successes=4), "successes must be at most n.*got 4"),
        (lambda: BETA.posterior(n=2.5, successes=1), "n must be a whole number, got 2.5"),
        (lambda: BETA.posterior(n=3, mean=1), "both n and successes; got n, mean"),
        (lambda: BETA.risk("mode", n=3), "estimator must be one of .* got 'mode'"),
        (lambda: BETA.risk("map", n=3, theta=1.2), "theta must be between 0 and 1, got 1.2"),
        (lambda: BETA.risk("map", n=3, theta=0.2, truth=BETA), "theta or truth, not both"),
        (lambda: BETA.risk("map", n=3, truth=NORMAL), "truth must be a beta-bernoulli model"),
        (lambda: BETA.risk("map", n=1e10), "n must be at most 1,000,000,000"),
        (lambda: BETA.coverage(n=3, prob=95), "prob must be strictly between 0 and 1, got 95"),
        (lambda: BetaBernoulli(alpha=1, beta=1).estimate("map", []), "no single mode"),
        (lambda: BetaBernoulli(alpha=0.5, beta=0.7).risk("map", n=0), "no single mode"),
        (lambda: BetaBernoulli.from_range(0.4, 0.2), "prior_range"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
