"""The figures of a design with interim looks show its own numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from conjugacy import Above, Below, BetaBernoulli, NormalNormal, Sequential, TwoArm, plots

SIMON = Sequential(
    BetaBernoulli(alpha=1, beta=1),
    looks=[10, 29],
    success=lambda n, successes: n == 29 and successes > 5,
    futility=lambda n, successes: n == 10 and successes <= 1,
)
VAGUE = NormalNormal(prior_mean=3, prior_sd=1e6, noise_sd=1)
TWO_ARMS = Sequential(
    TwoArm(control=VAGUE, treatment=VAGUE), [(2, 2), (8, 8)], success=Above(0), futility=Below(0)
)


def points(line):
    drawn = line.get_xydata()
    return drawn[np.isfinite(drawn[:, 1])]


def test_the_boundaries_of_one_arm_are_observed_rates():
    ax = Figure().add_subplot()
    plots.plot_boundaries(SIMON, ax=ax)
    success, futility = map(points, ax.lines)
    np.testing.assert_allclose([success, futility], [[[29, 6 / 29]], [[10, 0.1]]])


def test_the_boundaries_of_two_arms_are_observed_effects():
    [axes] = plots.plot_boundaries(TWO_ARMS).axes
    z = stats.norm.ppf(0.975)
    np.testing.assert_allclose(points(axes.lines[0]), [[4, z], [16, z / 2]], rtol=1e-6)
    assert axes.get_title().endswith("about 3")


def test_outcomes_are_drawn_in_order_of_theta():
    chances, sizes = plots.plot_outcomes(SIMON, theta=[0.3, 0.1]).axes
    success, futility, neither = (line.get_ydata() for line in chances.lines)
    np.testing.assert_allclose(success, [0.0471, 0.8051], atol=5e-5)
    np.testing.assert_allclose(futility, stats.binom.cdf(1, 10, [0.1, 0.3]))
    np.testing.assert_allclose(success + futility + neither, 1)
    np.testing.assert_allclose(sizes.lines[0].get_ydata(), 29 - 19 * futility)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="exactly one of theta and effect"):
        plots.plot_outcomes(TWO_ARMS, theta=[0, 1], effect=[0, 1])
    with pytest.raises(ValueError, match="trial must be a Sequential"):
        plots.plot_boundaries(VAGUE)
