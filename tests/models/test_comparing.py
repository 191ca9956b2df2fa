"""The best of several unknowns, and their contrasts with a control, against independent sums."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, special, stats

from conjugacy_models.distributions.base import Parametric, score_of_tails
from conjugacy_models.distributions.beta import Beta
from conjugacy_models.distributions.gamma import Gamma
from conjugacy_models.distributions.mixture import MixtureDistribution
from conjugacy_models.distributions.normal import Normal
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.exact.best import Block, best_of
from conjugacy_models.exact.contrasts import Pairs

LEVELS = [0.025, 0.5, 0.975]


@dataclass(frozen=True, eq=False, repr=False)
class HeavyTailed(Parametric):
    """Student's t, with no more of the interface than a comparison may use."""

    degrees: float
    centre: float
    scale: float
    domain = REAL_LINE
    var = mode = logpdf = log_density = log_density_slope = pymc = None

    def mean(self):
        return np.where(self.degrees > 1, self.centre, np.nan)

    def to_normal(self, u):
        t = (u - self.centre) / self.scale
        return score_of_tails(special.stdtr(self.degrees, t), special.stdtr(self.degrees, -t))

    def from_normal(self, z):
        t = special.stdtrit(self.degrees, special.ndtr(-np.abs(z)))
        return self.centre - np.sign(z) * self.scale * t


def best(kind, *parameters, repeats=None, **options):
    arms = kind(*np.array(np.broadcast_arrays(*parameters), dtype=float))
    repeats = np.ones(arms.mean().size) if repeats is None else np.array(repeats)
    return best_of([Block(arms.take, repeats)], **options)


def pair(kind, own, control):
    own, control = (kind(*np.reshape(each, (-1, 1, 1)).astype(float)) for each in (own, control))
    return Pairs(own.take, 1, control, np.ones(1), tolerance=1e-8)


@pytest.mark.parametrize("sds", [(1, 1), (1e-7, 1), (1, 1e-7), (1e4, 0.01)])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_two_normals_of_any_widths(sds, lower_is_better):
    sd = np.hypot(*sds)
    found = best(Normal, [5, 5 + 0.7 * sd], sds, lower_is_better=lower_is_better)
    lead = -0.7 if lower_is_better else 0.7
    np.testing.assert_allclose(found.probability, special.ndtr([-lead, lead]), atol=1e-8)
    losses = [sd * (stats.norm.pdf(z) + z * stats.norm.cdf(z)) for z in (lead, -lead)]
    np.testing.assert_allclose(found.expected_loss, losses, rtol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_powers_and_exponentials_have_closed_forms(seed):
    """The greatest of Beta(a, 1)s is Beta(Σa, 1), and the least exponential has the summed rate."""
    rng = np.random.default_rng(seed)
    a = 10 ** rng.uniform(-3, rng.uniform(-2, 3), size=rng.choice([2, 5, 60]))
    repeats = rng.integers(1, 4, a.size)
    total = a @ repeats
    found = best(Beta, a, 1, repeats=repeats)
    np.testing.assert_allclose(found.probability, a / total, atol=1e-7)
    np.testing.assert_allclose(found.expected_loss, total / (total + 1) - a / (a + 1), atol=1e-8)
    found = best(Gamma, 1, a, repeats=repeats, lower_is_better=True)
    np.testing.assert_allclose(found.probability, a / total, atol=1e-7)
    np.testing.assert_allclose(found.expected_loss, 1 / a - 1 / total, rtol=1e-5)


def test_heavy_tails():
    # The difference of two Cauchy variables is Cauchy, with the sum of their scales.
    found = best(HeavyTailed, 1, [0, 2], [1, 0.01])
    assert found.probability[1] == pytest.approx(stats.cauchy.cdf(2 / 1.01), abs=1e-7)
    assert np.isnan(found.expected_loss).all()
    gaps = pair(HeavyTailed, (1, 2, 0.5), (1, 0, 1)).difference_quantiles(LEVELS)
    np.testing.assert_allclose(gaps[:, 0], stats.cauchy(2, 1.5).ppf(LEVELS), rtol=1e-5)
    # The mean of the greater of two t variables is half their Gini mean difference.
    v = 1.2
    gini = 4 * v**0.5 / (v - 1) * special.beta(0.5, v - 0.5) / special.beta(0.5, v / 2) ** 2
    assert best(HeavyTailed, v, [0, 0], 1).expected_loss == pytest.approx(gini / 2, rel=1e-6)


@pytest.mark.parametrize("shapes", [(0.05, 0.5), (0.3, 4000), (4000, 0.3), (12, 20)])
def test_the_ratio_of_gammas_is_beta_prime(shapes):
    own, control = shapes
    pairs = pair(Gamma, (own, 2), (control, 3))
    ratio = stats.betaprime(own, control, scale=3 / 2)
    np.testing.assert_allclose(ratio.cdf(pairs.ratio_quantiles(LEVELS)[:, 0]), LEVELS, atol=1e-6)
    assert pairs.prob_above()[0] == pytest.approx(ratio.sf(1), abs=1e-7)


@pytest.mark.parametrize("own", [(0.2, 1), (5, 0.01), (-3, 0.5)])
@pytest.mark.parametrize("control", [(2.1, 1), (-2.1, 1)])
def test_a_ratio_allows_for_a_control_of_the_other_sign(own, control):
    def cdf(ratio):
        def given(y):
            below = special.ndtr(np.sign(y) * (ratio * y - own[0]) / own[1])
            return below * np.exp(-((y - control[0]) ** 2) / 2) / np.sqrt(2 * np.pi)

        step = np.clip((own[0] + own[1] * np.array([-6, 0, 6])) / ratio, -11, 11)
        return integrate.quad(given, -12, 12, points=[0, *step], limit=200)[0]

    found = pair(Normal, own, control).ratio_quantiles(LEVELS)[:, 0]
    np.testing.assert_allclose([cdf(ratio) for ratio in found], LEVELS, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_rare_events_whose_densities_are_infinite_at_zero(seed):
    rng = np.random.default_rng(seed)
    own, control = ((0.5 + rng.integers(2), 10 ** rng.uniform(1, 4)) for _ in range(2))

    def cdf(gap):
        """Over the control's probability, from where the unknown can first be below it."""

        def below(p):
            return special.betainc(*own, np.clip(special.betaincinv(*control, p) + gap, 0, 1))

        start = special.betainc(*control, max(-gap, 0))
        return integrate.quad(below, start, 1, points=start + np.geomspace(1e-8, 0.01, 7))[0]

    found = pair(Beta, own, control).difference_quantiles(LEVELS)[:, 0]
    np.testing.assert_allclose([cdf(gap) for gap in found], LEVELS, atol=1e-5)


def test_mixtures_with_far_modes():
    weights = np.array([0.97, 0.03])
    means = np.array([[0.0, 40.0], [0.5, -25.0]])
    sds = np.array([[0.1, 3.0], [1.0, 0.01]])

    def arms(index):
        log_weights = np.broadcast_to(np.log(weights), means[index].shape)
        return MixtureDistribution(Normal(means[index], sds[index]), log_weights)

    gap = stats.norm(np.subtract.outer(means[1], means[0]), np.hypot.outer(sds[1], sds[0]))
    above = weights @ gap.sf(0) @ weights
    assert best_of([Block(arms, np.ones(2))]).probability == pytest.approx([1 - above, above])
    pairs = Pairs(lambda i: arms(i[:, None] + 1), 1, arms(np.array([[0]])), np.ones(1), 1e-8)
    assert pairs.prob_above()[0] == pytest.approx(above)
    reached = [weights @ gap.cdf(x) @ weights for x in pairs.difference_quantiles(LEVELS)[:, 0]]
    assert reached == pytest.approx(LEVELS, abs=1e-7)
