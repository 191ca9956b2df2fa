"""Two-arm designs, against enumeration, quadrature and classical results."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    NormalInverseGamma,
    NormalNormal,
    TwoArm,
    sample_size,
)

FLAT = BetaBernoulli(alpha=1, beta=1)
JEFFREYS = BetaBernoulli(alpha=0.5, beta=0.5)
HISTORICAL = BetaBernoulli(alpha=11, beta=32)
BORROWING = TwoArm(control=HISTORICAL, treatment=FLAT)
SIZES = {"n_control": 20, "n_treatment": 40}


@pytest.mark.parametrize(
    ("control", "expected"),
    [
        (HISTORICAL, [0.01040, 0.25309, 0.77398]),
        (HISTORICAL.robustify(0.2), [0.01369, 0.11764, 0.72054]),
    ],
    ids=["plain", "robust"],
)
def test_borrowing_has_the_power_that_scipy_gives(control, expected):
    design = TwoArm(control=control, treatment=FLAT)
    power = design.power(**SIZES, theta=[0.25, 0.45], effect=[0, 0.25]).values
    np.testing.assert_allclose([power[0, 0], power[1, 0], power[0, 1]], expected, atol=5e-6)


def prob_above(control, treatment, gap):
    """For every pair of outcomes, as a sum over thin slices of the control's θ."""
    edges = np.linspace(0, 1, 1001)
    middles = (edges[1:] + edges[:-1]) / 2
    return np.diff(control.cdf(edges)) @ treatment.sf(middles + gap).T


@pytest.mark.parametrize("seed", range(6))
def test_rates_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    a, b, c, d = np.exp(rng.uniform(-1, 2.5, 4))
    design = TwoArm(
        control=BetaBernoulli(alpha=a, beta=b), treatment=BetaBernoulli(alpha=c, beta=d)
    )
    theta, effect, null = rng.uniform([0.2, -0.2, -0.2], [0.8, 0.2, 0.2])
    i = np.arange(8)[:, None]
    j = np.arange(12)[:, None]
    control = stats.beta(a + i, b + 7 - i)
    treatment = stats.beta(c + j, d + 11 - j)
    chances = stats.binom.pmf(i, 7, theta) * stats.binom.pmf(j, 11, theta + effect).T
    case = {"n_control": 7, "n_treatment": 11, "theta": theta, "effect": effect}

    above = prob_above(control, treatment, null)
    greater = design.power(**case, null=null, threshold=0.8)
    assert greater == pytest.approx(chances[above > 0.8].sum(), abs=1e-12)
    less = design.power(**case, null=null, threshold=0.8, alternative="less")
    assert less == pytest.approx(chances[above < 0.2].sum(), abs=1e-12)
    covers = np.abs(prob_above(control, treatment, effect) - 0.5) <= 0.4
    assert design.coverage(**case, prob=0.8) == pytest.approx(chances[covers].sum(), abs=1e-12)

    errors = treatment.mean().T - control.mean() - effect
    risk = design.risk("posterior_mean", **case)
    assert risk.bias == pytest.approx(np.sum(chances * errors))
    assert risk.mse == pytest.approx(np.sum(chances * errors**2))


@pytest.mark.parametrize("shape", [0.01, 2])
def test_event_rates_match_enumeration(shape):
    model = GammaPoisson(shape=shape, rate=0.5)
    thetas = np.array([0, 0.05, 3, 40])
    power = TwoArm(control=model, treatment=model).power(
        n_control=5, n_treatment=8, theta=thetas, effect=0.9
    )
    i = np.arange(350)[:, None]
    j = np.arange(500)
    # The share of two Gammas in their sum is a Beta.
    succeeds = stats.beta.cdf(5.5 / 14, shape + i, shape + j) > 0.975
    for theta, found in zip(thetas, power.values, strict=True):
        chances = stats.poisson.pmf(i, 5 * theta) * stats.poisson.pmf(j, 8 * (theta + 0.9))
        assert found == pytest.approx(chances[succeeds].sum(), abs=1e-10)


def test_a_probability_that_only_equals_the_threshold_is_no_success():
    design = TwoArm(control=JEFFREYS, treatment=JEFFREYS)
    level = np.sum(stats.binom.pmf(np.arange(11), 10, 0.3) ** 2)
    for alternative in ("greater", "less"):
        power = design.power(
            n_control=10,
            n_treatment=10,
            theta=0.3,
            effect=0,
            threshold=0.5,
            alternative=alternative,
        )
        assert power == pytest.approx((1 - level) / 2)


@pytest.mark.parametrize(("n_control", "n_treatment"), [(10, 25), (0, 9), (3, 10**6)])
def test_normal_means_match_the_formula(n_control, n_treatment):
    control = NormalNormal.from_strength(100, 30, noise_sd=2)
    treatment = NormalNormal.from_strength(101, 2, noise_sd=2)
    design = TwoArm(control=control, treatment=treatment)
    thetas = np.array([99, 100, 100.6, 140])
    case = {"n_control": n_control, "n_treatment": n_treatment, "theta": thetas, "effect": 0.8}
    mean = (202 + n_treatment * (thetas + 0.8)) / (2 + n_treatment)
    mean -= (3000 + n_control * thetas) / (30 + n_control)
    sd = 2 * np.sqrt(n_treatment / (2 + n_treatment) ** 2 + n_control / (30 + n_control) ** 2)
    reach = stats.norm.ppf(0.975) * 2 * np.sqrt(1 / (2 + n_treatment) + 1 / (30 + n_control))
    estimate = stats.norm(mean, sd)
    np.testing.assert_allclose(design.power(**case), estimate.sf(reach), atol=1e-7)
    covered = estimate.cdf(0.8 + reach) - estimate.cdf(0.8 - reach)
    np.testing.assert_allclose(design.coverage(**case), covered, atol=1e-7)


def test_a_normal_mixture_matches_quadrature():
    control = NormalNormal.from_strength(0, 50, noise_sd=1).robustify(0.2)
    treatment = NormalNormal.from_strength(0, 1, noise_sd=1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)

    def critical(mean):
        mixture = control.posterior(n=10, mean=mean)
        sds = np.sqrt(mixture.components.var() + 1 / 21)

        def excess(x):
            return (
                mixture.weights @ stats.norm.cdf((20 * x / 21 - mixture.components.mu) / sds)
                - 0.975
            )

        return optimize.brentq(excess, -20, 20)

    boundary = np.array([critical(0.5 + node / np.sqrt(10)) for node in nodes])
    expected = weights @ stats.norm.sf(boundary, 0.9, 20**-0.5) / weights.sum()
    design = TwoArm(control=control, treatment=treatment)
    power = design.power(n_control=10, n_treatment=20, theta=0.5, effect=0.4)
    assert power == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_a_custom_prior_gives_what_the_same_conjugate_prior_does():
    import pymc as pm

    custom = CustomPrior(build=lambda: pm.Beta("theta", 11, 32), likelihood=FLAT)
    design = TwoArm(control=custom, treatment=FLAT)
    case = {**SIZES, "theta": [0.25, 0.45], "effect": 0.1}
    np.testing.assert_allclose(design.power(**case), BORROWING.power(**case))
    np.testing.assert_allclose(design.coverage(**case), BORROWING.coverage(**case))


def test_the_effects_posterior_matches_quadrature():
    design = TwoArm(control=HISTORICAL.robustify(0.2), treatment=JEFFREYS)
    effect = design.posterior(control={"n": 20, "successes": 12}, treatment=[0] * 6)

    def over_treatment(function):
        return integrate.quad(lambda p: function(stats.beta.ppf(p, 0.5, 6.5)), 0, 1)[0]

    lower, upper = effect.interval(0.9)
    assert over_treatment(lambda t: effect.control.sf(t - lower)) == pytest.approx(0.05)
    assert over_treatment(lambda t: effect.control.cdf(t - upper)) == pytest.approx(0.05)
    assert effect.pdf(-0.4) == pytest.approx(over_treatment(lambda t: effect.control.pdf(t + 0.4)))
    assert effect.support() == (-1, 1)
    np.testing.assert_array_equal(effect.cdf([-np.inf, -1, 1, 2]), [0, 0, 1, 1])


def test_the_effect_of_normal_arms_is_normal():
    model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
    effect = TwoArm(control=model, treatment=model).posterior(
        control={"n": 12, "mean": [4, 0]}, treatment={"n": 4, "mean": 2}
    )
    expected = stats.norm([-2, 1], np.sqrt(0.75))
    np.testing.assert_allclose(effect.sf(0), expected.sf(0))
    np.testing.assert_allclose(effect.std(), expected.std())
    np.testing.assert_allclose(effect.mode(), expected.mean(), atol=1e-6)
    np.testing.assert_allclose(effect.interval(), expected.interval(0.95))
    assert effect.rvs((5, 2), 1).shape == (5, 2)


def test_with_an_unknown_sd_trials_are_simulated():
    # A prior this sure of σ all but knows it.
    unknown = NormalInverseGamma(prior_mean=0, strength=5, prior_noise_sd=2, noise_strength=1e7)
    known = NormalNormal.from_strength(0, 5, noise_sd=2)
    simulated = TwoArm(control=unknown, treatment=unknown)
    exact = TwoArm(control=known, treatment=known)
    case = {**SIZES, "theta": 1, "effect": [0, 1.5]}
    for method in (TwoArm.power, TwoArm.coverage):
        found = method(simulated, **case, noise_sd=2)
        assert (abs(found - method(exact, **case)) < 4 * found.mcse).all()
        np.testing.assert_allclose(found.mcse, np.sqrt(found * (1 - found) / 10_000))
    risk = simulated.risk("posterior_mean", **case, noise_sd=[2, 3])
    np.testing.assert_allclose(risk.mse.sel(noise_sd=2), exact.risk("posterior_mean", **case).mse)


def test_simulated_decisions_follow_the_effects_posterior():
    model = NormalInverseGamma(prior_mean=0, strength=0.1, prior_noise_sd=1, noise_strength=1)
    design = TwoArm(control=model, treatment=model)
    streams = np.random.default_rng(3).spawn(2)
    effect = design.posterior(
        control=model.simulate(n=3, theta=np.zeros(40), noise_sd=2, seed=streams[0]),
        treatment=model.simulate(n=6, theta=np.full(40, 3), noise_sd=2, seed=streams[1]),
    )
    power = design.power(
        n_control=3, n_treatment=6, theta=0, effect=3, noise_sd=2, replications=40, seed=3
    )
    assert 0 < power == np.mean(effect.sf(0) > 0.975)


def test_the_sample_size_is_where_power_starts_to_hold():
    size = sample_size(BORROWING, theta=0.25, effect=0.3, ratio=1.5)

    def power(n, effect=0.3):
        return BORROWING.power(n_control=n, n_treatment=np.ceil(1.5 * n), theta=0.25, effect=effect)

    assert power(size.n_control - 1) < 0.8
    assert all(power(n) >= 0.8 for n in range(size.n_control, 2 * size.n_control))
    assert size.n_treatment == np.ceil(1.5 * size.n_control)
    assert size.power == power(size.n_control)
    assert size.type_i_error == power(size.n_control, effect=0)


def test_one_arms_size_for_the_lower_alternative_and_for_an_unknown_sd():
    size = sample_size(FLAT, theta=0.1, null=0.3, alternative="less")
    assert type(size) is int
    assert size == sample_size(FLAT, theta=0.9, null=0.7)
    # The one-sample t test needs 34 observations for half an sd.
    vague = NormalInverseGamma(prior_mean=0, strength=1e-6, prior_noise_sd=1, noise_strength=1)
    assert sample_size(vague, theta=0.5, null=0, noise_sd=1) in (33, 34)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TwoArm(control=FLAT, treatment=GammaPoisson(shape=1, rate=1)), "one likelihood"),
        (lambda: TwoArm(control=FLAT, treatment="flat"), "treatment must be a model"),
        (lambda: BORROWING.posterior(control={"n": 2}, treatment=[1]), "control: give either"),
        (lambda: BORROWING.posterior(control=[1], treatment=1), "treatment: give a dict"),
        (lambda: BORROWING.power(**SIZES, theta=[0.2, 0.9], effect=0.2), "theta=0.9 and effect"),
        (lambda: BORROWING.power(**SIZES, theta=0.2, effect=[]), "effect must be a number or"),
        (lambda: BORROWING.power(**SIZES, theta=0.2, effect=0, noise_sd=1), "an unknown sd"),
        (lambda: BORROWING.power(**SIZES, theta=0.2, effect=0, alternative="both"), "alternative"),
        (lambda: BORROWING.risk("map", **SIZES, theta=0.2, effect=0), "mle, posterior_mean"),
        (lambda: BORROWING.power(n_control=1e8, n_treatment=1, theta=0.5, effect=0), "too large"),
        (lambda: sample_size(BORROWING, theta=0.2), "effect must be given"),
        (lambda: sample_size(BORROWING, theta=0.2, effect=-0.1), "effect must be above null"),
        (lambda: sample_size(BORROWING, theta=0.2, effect=0.1, ratio=0), "ratio must be positive"),
        (lambda: sample_size(FLAT, theta=0.5, null=0.2, ratio=2), "for a TwoArm design"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
