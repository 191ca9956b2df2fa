import numpy as np
import pytest
from scipy import stats

from conjugacy import (
    BetaBernoulli,
    GammaPoisson,
    NormalNormal,
    best_strength,
    best_weight,
    sample_size,
)

BETA = BetaBernoulli(alpha=3, beta=7)
NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)


def enumerated_power(n, theta, null=0.3):
    k = np.arange(n + 1)
    return stats.binom.pmf(k, n, theta) @ (stats.beta.sf(null, 3 + k, 7 + n - k) > 0.975)


@pytest.mark.parametrize("n", [0, 1, 20, 500])
@pytest.mark.parametrize("theta", [0, 0.3, 0.5, 1])
def test_power_matches_enumeration(n, theta):
    found = BETA.power(n=n, theta=theta, null=0.3, threshold=0.975)
    assert float(found) == pytest.approx(enumerated_power(n, theta), abs=1e-12)


def test_normal_power_matches_the_formula():
    critical = stats.norm.ppf(0.975) * 2 * np.sqrt(24) / 20
    expected = stats.norm.sf(critical, [0, 1], 2 / np.sqrt(20))
    np.testing.assert_allclose(NORMAL.power(n=20, theta=[0, 1], null=0), expected, rtol=1e-10)


@pytest.mark.parametrize(("theta", "horizon"), [(0.5, 300), (0.32, 9000)])
def test_sample_size_is_past_the_last_dip(theta, horizon):
    sizes = np.arange(1, horizon)
    short = BETA.power(n=sizes, theta=theta, null=0.3).values < 0.8
    assert sample_size(BETA, theta=theta, null=0.3, power=0.8) == sizes[short][-1] + 1
    assert sizes[~short][0] < sizes[short][-1]


def test_sample_size_looks_past_a_hopeful_priors_early_power():
    hopeful, sizes = NormalNormal.from_strength(2, 50, noise_sd=1), np.arange(1, 300_000)
    critical = (stats.norm.ppf(0.975) * np.sqrt(sizes + 50) - 50 * 2) / sizes
    short = stats.norm.sf(critical, 0.005, sizes**-0.5) < 0.8
    assert not short[:500].any()
    assert sample_size(hopeful, theta=0.005, null=0) == sizes[short][-1] + 1


def test_best_strength_matches_theory():
    # The best fixed weight treats the worst, or the mean, squared distance as the prior variance.
    assert best_strength(NORMAL, n=10, theta=(-0.2, 0.5)).value == pytest.approx(4 / 0.25, rel=1e-5)
    average = best_strength(NORMAL, n=10, theta=(-1, 1), criterion="average")
    assert average.value == pytest.approx(4 * 3, rel=1e-5)


def test_a_floor_on_coverage_holds_at_every_theta():
    goal = {"n": 30, "theta": (0.15, 0.5), "criterion": "average"}
    free, floored = (best_strength(BETA, **goal, min_coverage=floor) for floor in (0, 0.88))
    assert free.min_coverage < 0.88 <= floored.min_coverage
    assert floored.average_mse > free.average_mse
    dense = floored.model.coverage(n=30, theta=np.linspace(0.15, 0.5, 20_001))
    assert float(dense.min()) == pytest.approx(floored.min_coverage, abs=2e-4)
    with pytest.raises(ValueError, match="no choice reaches"):
        best_strength(BETA, n=5, theta=(0.01, 0.99), min_coverage=0.99)


def test_best_weight_beats_a_grid():
    model, thetas = BetaBernoulli(alpha=12, beta=28), np.linspace(0.1, 0.6, 201)
    found = best_weight(model, n=25, theta=(0.1, 0.6))
    worst = [
        model.robustify(w).risk("posterior_mean", n=25, theta=thetas).mse.max()
        for w in np.linspace(0, 1, 23)
    ]
    assert found.worst_mse <= min(worst) * (1 + 1e-4)
    assert float(found.model.risk("posterior_mean", n=25, theta=thetas).mse.max()) == pytest.approx(
        found.worst_mse, rel=1e-4
    )


@pytest.mark.parametrize(
    ("model", "theta", "null"),
    [
        (BetaBernoulli(alpha=30, beta=20), 0.5, 0.3),
        (BetaBernoulli(alpha=9, beta=6), 0.45, 0.3),
        (BetaBernoulli(alpha=30, beta=20).robustify(0.02), 0.5, 0.3),
        (GammaPoisson(shape=40, rate=20), 2, 1),
        (NormalNormal(prior_mean=1, prior_sd=0.4, noise_sd=2), 0.8, 0),
    ],
)
def test_sample_size_refuses_a_prior_that_decides_alone(model, theta, null):
    with pytest.raises(ValueError, match=r"the prior alone meets the rule.*type I error"):
        sample_size(model, theta=theta, null=null)


def test_best_strength_for_a_billion_possible_counts():
    n = 10**7
    found = best_strength(GammaPoisson(shape=2, rate=1), n=n, theta=(1, 100))
    # The worst θ is 100, for which the best strength is its variance over its squared distance.
    assert found.value == pytest.approx(100 / 98**2, rel=0.01)
    assert found.worst_mse == pytest.approx(100 / n, rel=1e-6)
    assert found.min_coverage == pytest.approx(0.95, abs=1e-4)


def test_least_coverage_among_many_outcomes_matches_trying_them_all():
    n, low, high = 4000, 1, 6
    found = best_strength(GammaPoisson(shape=2, rate=1), n=n, theta=(low, high))
    k = np.arange(30_000)
    lower, upper = stats.gamma(found.model.shape + k, scale=1 / (found.value + n)).interval(0.95)
    thetas = np.r_[lower * (1 - 1e-10), upper * (1 + 1e-10)]
    thetas = thetas[(thetas >= low) & (thetas <= high)]
    first, last = np.searchsorted(upper, thetas), np.searchsorted(lower, thetas) - 1
    coverage = stats.poisson.cdf(last, n * thetas) - stats.poisson.cdf(first - 1, n * thetas)
    assert found.min_coverage == pytest.approx(coverage.min(), abs=5e-5)


def test_best_weight_sees_the_narrow_peak_of_risk_beside_a_strong_prior():
    n = 10**6
    model = NormalNormal.from_strength(2.345, n, noise_sd=1)
    found = best_weight(model, n=n, theta=(1, 100))
    near = 2.345 + np.linspace(0, 0.01, 101)

    def peak(model):
        return float(model.risk("posterior_mean", n=n, theta=near).mse.max())

    assert peak(model.robustify(0.5)) > 1.1 / n
    assert peak(found.model) <= found.worst_mse * (1 + 1e-4)
