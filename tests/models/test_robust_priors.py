import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from conjugacy import BetaBernoulli, CustomPrior, Mixture, NormalNormal
from conjugacy_models.numerics import quadrature

BETA = BetaBernoulli(alpha=20, beta=80)
NORMAL = NormalNormal(prior_mean=0, prior_sd=0.1, noise_sd=1)
ESTIMATORS = ["map", "posterior_mean", "posterior_median"]


@given(
    st.lists(st.floats(1.01, 200), min_size=4, max_size=4),
    st.floats(0.01, 0.99),
    st.integers(0, 12),
)
def test_the_map_of_a_mixture_is_the_global_mode(shapes, weight, successes):
    parts = [BetaBernoulli(alpha=a, beta=b) for a, b in (shapes[:2], shapes[2:])]
    model = Mixture(components=parts, weights=[weight, 1 - weight])

    def height(t):
        prior = weight * stats.beta.pdf(t, *shapes[:2]) + (1 - weight) * stats.beta.pdf(
            t, *shapes[2:]
        )
        return prior * stats.binom.pmf(successes, 12, t)

    found = model.estimate("map", n=12, successes=successes)
    assert height(found) >= height(np.linspace(0, 1, 20_001)).max() * (1 - 1e-9)


@pytest.mark.parametrize("base", [BETA, NORMAL, BetaBernoulli(alpha=0.5, beta=0.5)])
def test_a_zero_weight_or_single_component_changes_nothing(base):
    for model in (
        base.robustify(0),
        Mixture(components=[base], weights=[1]),
        Mixture(components=[base] * 2, weights=[0.3, 0.7]),
    ):
        for estimator in ESTIMATORS:
            for theta in (0.3, None):
                found, expected = (m.risk(estimator, n=12, theta=theta) for m in (model, base))
                assert float(found.mse) == pytest.approx(float(expected.mse), rel=1e-9)


def test_data_far_from_every_component():
    posterior = NORMAL.robustify(0.1).posterior(n=50, mean=1e5)
    assert posterior.weights.tolist() == [0, 1]
    for value in (posterior.mean(), posterior.median(), posterior.mode()):
        assert value == pytest.approx(1e5 * 50 / 51, rel=1e-13)
    for successes, mode in ((0, 0), (100_000, 1)):
        posterior = BETA.robustify(0.1).posterior(n=100_000, successes=successes)
        assert posterior.mode() == mode
        assert posterior.median() == pytest.approx(
            stats.beta.median(successes + 1, 100_001 - successes)
        )


def test_risk_of_a_map_that_jumps():
    model, n, theta = NORMAL.robustify(0.3), 10, 0.8
    means = np.linspace(theta - 2.5, theta + 2.5, 20_001)
    errors = model.estimate("map", n=n, mean=means) - theta
    assert np.diff(errors).max() > 0.3
    weights = stats.norm.pdf(means, theta, n**-0.5)
    # The trapezoid rule misplaces the jump by at most half a step.
    slack = np.abs(np.diff(weights * errors**2)).max() * (means[1] - means[0])
    expected = integrate.trapezoid(weights * errors**2, means)
    assert float(model.risk("map", n=n, theta=theta).mse) == pytest.approx(expected, abs=slack)


def test_a_long_sum_places_a_jump_of_the_map_exactly():
    parts = [BetaBernoulli(alpha=a, beta=2e6 - a) for a in (990_000, 1_010_000)]
    model, n, theta = Mixture(components=parts, weights=[0.3, 0.7]), 2_000_000, 0.5001
    counts = np.arange(round(n * theta) - 6000, round(n * theta) + 6000)
    errors = model.estimate("map", n=n, successes=counts) - theta
    assert np.diff(errors).max() > 0.004
    expected = stats.binom.pmf(counts, n, theta) @ errors
    assert float(model.risk("map", n=n, theta=theta).bias) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("build", "base", "theta"),
    [
        (lambda: pm.Beta("theta", 0.5, 0.5), BetaBernoulli(alpha=0.5, beta=0.5), 0.05),
        (lambda: pm.Beta("theta", 20, 80), BETA, 0.6),
        (lambda: pm.Normal("theta", 0, 0.1), NORMAL, 4),
        pytest.param(
            lambda: pm.NormalMixture("theta", [0.7, 0.3], 0, [0.1, 1]),
            NORMAL.robustify(0.3),
            0.8,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_custom_prior_matches_the_closed_forms(build, base, theta):
    source = base.components[0] if isinstance(base, Mixture) else base
    model = CustomPrior(build=build, likelihood=source)
    for where in ({"n": 15, "theta": theta}, {"n": 15}, {"n": 10**6, "theta": theta}):
        for estimator in ESTIMATORS:
            found, expected = (m.risk(estimator, **where) for m in (model, base))
            assert float(found.mse) == pytest.approx(float(expected.mse), rel=1e-7, abs=0)
        assert float(model.coverage(**where)) == pytest.approx(
            float(base.coverage(**where)), abs=1e-7
        )
        assert float(model.width(**where)) == pytest.approx(float(base.width(**where)), rel=1e-7)
    assert model.prior_ess("moments") == pytest.approx(base.prior_ess("moments"), rel=1e-7)
    assert model.risk("map", n=2).attrs["reference"] == "quadrature"
    if base is not BETA and source.family == "beta-bernoulli":
        with pytest.raises(ValueError, match="diverges"):
            model.prior_ess()
    else:
        assert model.prior_ess() == pytest.approx(base.prior_ess(), rel=1e-5)


def test_the_laplace_map_is_soft_thresholding():
    model = CustomPrior(build=lambda: pm.Laplace("theta", 0, 0.5), likelihood=NORMAL)
    means = np.array([-3, -0.4, 0.1, 0.6, 2])
    expected = np.sign(means) * np.maximum(np.abs(means) - 1 / (4 * 0.5), 0)
    np.testing.assert_allclose(model.estimate("map", n=4, mean=means), expected, atol=1e-6)
    assert model.prior_ess() == pytest.approx(1 / 0.5**2, rel=1e-3)


def test_what_a_cauchy_prior_lacks():
    model = CustomPrior(build=lambda: pm.Cauchy("theta", 0, 1), likelihood=NORMAL)
    with pytest.raises(ValueError, match="variance is infinite"):
        model.prior_ess("moments")
    assert float(model.risk("mle", n=4).mse) == pytest.approx(0.25)
    assert 0.15 < float(model.risk("posterior_mean", n=4).mse) < 0.25
    for assumed in (NORMAL, NORMAL.robustify(0.2)):
        assert float(assumed.risk("posterior_mean", n=4, truth=model).mse) == np.inf


def half_normal_half(other):
    return lambda: pm.Mixture("theta", [0.5, 0.5], [pm.Normal.dist(), other()])


@pytest.mark.parametrize(
    ("build", "mean"),
    [
        (lambda: pm.Cauchy("theta", 1e6, 1e-3), np.nan),
        (
            lambda: pm.Mixture("theta", [1 - 1e-4, 1e-4], [pm.Normal.dist(), pm.Cauchy.dist(0, 1)]),
            np.nan,
        ),
        (lambda: pm.StudentT("theta", nu=2, mu=1e6), 1e6),
    ],
)
def test_a_heavy_tail_is_seen_however_distant_or_light(build, mean):
    prior = CustomPrior(build=build, likelihood=NORMAL).prior
    assert prior.mean() == pytest.approx(mean, nan_ok=True)
    assert prior.var() == np.inf


@pytest.mark.parametrize("other", [lambda: pm.Gamma.dist(0.5, 1), lambda: pm.Uniform.dist(0, 1)])
def test_a_density_that_is_infinite_or_jumps_has_no_elir(other):
    model = CustomPrior(build=half_normal_half(other), likelihood=NORMAL)
    assert model.elir() == np.inf


def test_a_floor_stops_quadrature_from_refining_noise():
    rng = np.random.default_rng(0)
    calls = []

    def noise(x):
        calls.append(x.size)
        return 1e-14 * rng.standard_normal(x.size)

    assert abs(quadrature.integrate(noise, np.array([0.0, 1.0]), floor=1.0)) < 1e-13
    assert len(calls) == 1


def test_a_mixture_keeps_the_fingerprint_that_seeds_its_sweeps():
    part = "BetaBernoulli(alpha=20.0, beta=80.0)"
    flat = "BetaBernoulli(alpha=1.0, beta=1.0)"
    alone = Mixture(components=[BETA], weights=[1])
    assert alone.fingerprint == f"Mixture(components=({part},), weights=(1.0,))"
    robust = BETA.robustify(0.2)
    assert robust.fingerprint == f"Mixture(components=({part}, {flat}), weights=(0.8, 0.2))"


def test_robustifying_a_custom_prior():
    model = CustomPrior(build=lambda: pm.Beta("theta", 20, 80), likelihood=BETA).robustify(0.2)
    expected = BETA.robustify(0.2).posterior(n=24, successes=11)
    assert model.posterior(n=24, successes=11).interval() == pytest.approx(
        expected.interval(), rel=1e-8
    )


def test_a_flat_prior_is_proper_only_on_a_bounded_range():
    uniform = CustomPrior(build=lambda: pm.Flat("theta"), likelihood=BETA)
    assert uniform.posterior(n=8, successes=2).mean() == pytest.approx(3 / 10)
    with pytest.raises(ValueError, match="improper"):
        CustomPrior(build=lambda: pm.Flat("theta"), likelihood=NORMAL)


def test_a_custom_prior_is_fixed_when_it_is_made():
    models = [
        CustomPrior(build=lambda: pm.HalfNormal("theta", sd), likelihood=NORMAL)  # noqa: B023
        for sd in (1, 3)
    ]
    assert [m.prior.mean() for m in models] == pytest.approx(
        [(2 / np.pi) ** 0.5 * sd for sd in (1, 3)]
    )
    assert models[0] != models[1]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: pm.Normal("mu"), "named 'theta'"),
        (lambda: pm.Beta("theta", pm.Exponential("a", 1), 1), "exactly one"),
        (lambda: pm.Beta("theta", 1, 1, shape=2), "single number"),
        (lambda: pm.Bernoulli("theta", 0.5), "continuous"),
        (lambda: pm.Normal("theta"), "pm.Truncated"),
    ],
)
def test_a_prior_that_cannot_be_handled_is_refused(build, reason):
    with pytest.raises(ValueError, match=reason):
        CustomPrior(build=build, likelihood=BETA)


@pytest.mark.parametrize(
    ("components", "weights", "reason"),
    [
        ([BETA, BETA], [0.5, 0.6], "sum to 1"),
        ([BETA, BETA], [1.5, -0.5], "at least 0"),
        ([BETA, NORMAL], [0.5, 0.5], "one likelihood"),
        ([BETA], [0.5, 0.5], "one entry a component"),
    ],
)
def test_a_bad_mixture_is_refused(components, weights, reason):
    with pytest.raises(ValueError, match=reason):
        Mixture(components=components, weights=weights)
