"""Interim looks, against every path, quadrature, simulation and published designs."""

import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import ndtr

from conjugacy import (
    Above,
    Below,
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    Hopeless,
    NormalInverseGamma,
    NormalNormal,
    Sequential,
    TwoArm,
)

FLAT = BetaBernoulli(alpha=1, beta=1)
ROBUST = BetaBernoulli(alpha=4, beta=10).robustify(0.2)
RATE = GammaPoisson(shape=3, rate=2)
NORMAL = NormalNormal(prior_mean=0.1, prior_sd=0.5, noise_sd=2)
VAGUE = NormalNormal(prior_mean=0, prior_sd=1e6, noise_sd=1)
BORROWING = TwoArm(control=ROBUST, treatment=FLAT)


def close(found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def holds(rules, posterior, keywords, look):
    """The rules as the manual words them."""
    if rules is None:
        return np.False_
    if isinstance(rules, tuple):
        each = [holds(rule, posterior, keywords, look) for rule in rules]
        return np.all(np.broadcast_arrays(*each), axis=0)
    if callable(rules):
        return np.vectorize(rules)(**keywords)
    threshold = rules.threshold[look] if isinstance(rules.threshold, tuple) else rules.threshold
    chance = posterior.sf(rules.value) if isinstance(rules, Above) else posterior.cdf(rules.value)
    return chance > (2 if threshold is None else threshold + 1e-13)


def first_stop(success, futility):
    """From flags of the shape (look, path): each path's last look, and its flags there."""
    stops = success | futility
    stops[-1] = True
    look = stops.argmax(axis=0)
    is_here = look == np.arange(len(stops))[:, None]
    return look, success & is_here, futility & ~success & is_here


def judge(trial, statistics, name):
    """For one arm's paths: the flags of each outcome, and the data at the stop."""
    flags = np.zeros((2, *statistics.shape), dtype=bool)
    for look, n in enumerate(trial.looks):
        data = {"n": n, name: statistics[look]}
        posterior = trial.model.posterior(**data)
        flags[0, look] = holds(trial.success, posterior, data, look)
        flags[1, look] = holds(trial.futility, posterior, data, look)
    look, success, futility = first_stop(*flags)
    at_stop = {"n": np.array(trial.looks)[look], name: statistics[look, np.arange(look.size)]}
    return success, futility, at_stop


def every_path(most):
    return np.array(list(itertools.product(*(range(count + 1) for count in most)))).T


def check_against_paths(trial, name, added, chances, theta):
    success, futility, at_stop = judge(trial, added.cumsum(axis=0), name)
    outcomes = trial.outcomes(theta=theta)
    close(outcomes.success, success @ chances)
    close(outcomes.futility, futility @ chances)
    close(outcomes.power, success.sum(axis=0) @ chances)
    close(outcomes.expected_n, at_stop["n"] @ chances)
    for estimator in ("mle", "posterior_mean"):
        errors = trial.model.estimate(estimator, **at_stop) - theta
        risk = trial.risk(estimator, theta=theta)
        close([risk.bias, risk.mse], [errors @ chances, errors**2 @ chances])
    lower, upper = trial.model.posterior(**at_stop).interval(0.8)
    close(trial.coverage(theta=theta, prob=0.8), ((lower <= theta) & (theta <= upper)) @ chances)


# Counts, against every path.

LEVELS = st.floats(0.05, 0.99) | st.tuples(*[st.none() | st.floats(0.05, 0.99)] * 3)
RULE = st.one_of(
    st.builds(Above, st.sampled_from([0, 0.13, 0.37, 0.81, 1]), LEVELS),
    st.builds(Below, st.sampled_from([0, 0.13, 0.37, 0.81, 1]), LEVELS),
    st.just(lambda n, successes: successes % 3 == 1),
    st.just(lambda n, successes: np.all([n > 2, successes == 1])),
    st.just(lambda n, successes: n > 4 and abs(successes - n / 2) > 1),
)
RULES = RULE | st.lists(RULE, min_size=2, max_size=2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    model=st.sampled_from([BetaBernoulli(alpha=0.3, beta=0.9), ROBUST]),
    added=st.tuples(*[st.integers(1, 6)] * 3),
    success=RULES,
    futility=st.none() | RULES,
    theta=st.sampled_from([0.0, 0.07, 0.43, 0.9, 1.0]),
)
def test_successes_follow_every_path(model, added, success, futility, theta):
    trial = Sequential(model, np.cumsum(added), success=success, futility=futility)
    paths = every_path(added)
    chances = stats.binom.pmf(paths, np.array(added)[:, None], theta).prod(axis=0)
    check_against_paths(trial, "successes", paths, chances, theta)


@pytest.mark.parametrize("theta", [0, 1.7])
def test_events_in_exposures_follow_every_path(theta):
    added = np.array([0.75, 1.5, 0.5])
    trial = Sequential(RATE, added.cumsum(), success=Below(1.5, 0.7), futility=Above(1.2, 0.85))
    paths = every_path([20, 25, 18])
    chances = stats.poisson.pmf(paths, added[:, None] * theta).prod(axis=0)
    check_against_paths(trial, "events", paths, chances, theta)


def test_a_drawn_theta_follows_every_path():
    added = np.array([5, 7, 4])
    trial = Sequential(ROBUST, added.cumsum(), success=Above(0.3, 0.8), futility=Below(0.3, 0.7))
    paths = every_path(added)
    total = paths.sum(axis=0)
    splits = stats.multivariate_hypergeom.pmf(paths.T, added, total)
    chances = stats.betabinom.pmf(total, 16, 3, 2) * splits
    given_all = stats.beta(3 + total, 2 + 16 - total)
    success, _, at_stop = judge(trial, paths.cumsum(axis=0), "successes")
    truth = BetaBernoulli(alpha=3, beta=2)

    close(trial.outcomes(truth=truth).success, success @ chances)
    errors = ROBUST.estimate("posterior_median", **at_stop) - given_all.mean()
    risk = trial.risk("posterior_median", truth=truth)
    close([risk.bias, risk.mse], [errors @ chances, (errors**2 + given_all.var()) @ chances])
    lower, upper = ROBUST.posterior(**at_stop).interval(0.95)
    close(trial.coverage(truth=truth), (given_all.cdf(upper) - given_all.cdf(lower)) @ chances)


def test_large_counts_follow_a_plain_convolution():
    """Most of these θ lie far from the boundaries, where no lattice reaches."""
    thetas = [0, 0.01, 0.29, 0.3, 0.32, 0.9, 1]
    trial = Sequential(FLAT, [1500, 3000, 4000], success=Above(0.3), futility=Below(0.28, 0.9))
    outcomes = trial.outcomes(theta=thetas)
    bias = trial.risk("mle", theta=thetas).bias
    for index, theta in enumerate(thetas):
        going, seen, mean = np.ones(1), 0, 0
        for look, n in enumerate(trial.looks):
            going = np.convolve(going, stats.binom.pmf(np.arange(n - seen + 1), n - seen, theta))
            seen, counts = n, np.arange(n + 1)
            posterior = stats.beta(1 + counts, 1 + n - counts)
            wins = posterior.sf(0.3) > 0.975
            ends = wins | (posterior.cdf(0.28) > 0.9) | (n == 4000)
            close(outcomes.success[index, look], going @ wins)
            mean += going @ (ends * counts / n)
            going = going * ~ends
        close(bias[index], mean - theta)


@pytest.mark.parametrize(
    "success", [Above(0.3, 0.9), Below(0.4, 0.8), lambda n, successes: abs(successes - 5) > 2]
)
def test_hopeless_is_the_predictive_chance(success):
    trial = Sequential(ROBUST, [3, 6, 9, 14], success=success, futility=Hopeless(0.2))
    final = {"n": 14, "successes": np.arange(15)}
    wins = holds(success, ROBUST.posterior(**final), final, 3)

    def hopeless(n, successes):
        if n == 14:
            return not wins[successes]
        future = ROBUST.predictive(n=n, successes=successes, size=14 - n)
        return future.pmf(np.arange(15) - successes) @ wins < 0.2

    by_hand = Sequential(ROBUST, trial.looks, success=success, futility=hopeless)
    assert trial.boundaries().equals(by_hand.boundaries())


@pytest.mark.parametrize(
    ("model", "name", "value"), [(NORMAL.robustify(0.3), "mean", 0.0), (RATE, "events", 1.5)]
)
def test_the_border_of_hopeless_has_the_stated_chance(model, name, value):
    trial = Sequential(model, [30, 80], success=Above(value, 0.9), futility=Hopeless([0.1, None]))
    table = trial.boundaries()
    border, needed = table.futility_to[1], table.success_from[2]
    assert np.isnan(table.futility_to[2])
    if name == "mean":
        close(model.predictive(n=30, mean=border, size=50).sf(80 * needed - 30 * border), 0.1, 1e-8)
        return
    at, past = (
        model.predictive(n=30, events=count, size=50).sf(needed - count - 1)
        for count in (border, border + 1)
    )
    assert at < 0.1 <= past


# Published designs. The figures were computed again by exact sums and quadrature.


def test_simon_1989():
    trial = Sequential(
        FLAT,
        looks=[10, 29],
        success=lambda n, successes: n == 29 and successes > 5,
        futility=lambda n, successes: (n == 10) & (successes <= 1),
    )
    outcomes = trial.outcomes(theta=[0.1, 0.3])
    close(outcomes.power, [0.0471, 0.8051], 5e-5)
    close(outcomes.futility.sel(theta=0.1, look=1), 0.7361, 5e-5)
    close(outcomes.expected_n[0], 15.01, 5e-3)
    expected = [[10, np.nan, np.nan, 0, 1], [29, 6, 29, np.nan, np.nan]]
    np.testing.assert_array_equal(trial.boundaries(), expected)


def test_lee_and_liu_2008():
    trial = Sequential(
        BetaBernoulli(alpha=0.2, beta=0.8),
        looks=range(10, 37),
        success=Above(0.2, [None] * 26 + [0.86]),
        futility=Hopeless(0.001),
    )
    steps = trial.boundaries().drop_duplicates("futility_to")
    assert steps.n.tolist() == [10, 17, 21, 24, 27, 29, 31, 33, 34, 35, 36]
    assert steps.futility_to.tolist() == list(range(11))
    outcomes = trial.outcomes(theta=[0.2, 0.4])
    close(outcomes.power, [0.0878, 0.9062], 5e-5)
    close(outcomes.futility[0, :-1].sum(), 0.8571, 5e-5)
    close(outcomes.expected_n[0], 27.668, 5e-4)


@pytest.mark.parametrize(
    ("looks", "stops", "z"), [(2, 0.0831, 2.1783), (5, 0.1417, 2.4132), (10, 0.1934, 2.5550)]
)
def test_armitage_1969_and_pocock_1977(looks, stops, z):
    sizes = 7 * np.arange(1, looks + 1)
    outcomes = Sequential(VAGUE, sizes, success=Above(0), futility=Below(0)).outcomes(theta=0)
    close((outcomes.success + outcomes.futility).sum(), stops, 5e-5)
    pocock = Sequential(VAGUE, sizes, success=Above(0)).with_type_i_error(0.025, theta=0)
    close(stats.norm.ppf(pocock.success.threshold), z, 5e-5)
    close([pocock.type_i_error, pocock.outcomes(theta=0).power], 0.025, 1e-7)


def test_gerber_and_gsponer_2016():
    arm = NormalNormal(prior_mean=0, prior_sd=1e6, noise_sd=88)
    trial = Sequential(
        TwoArm(control=arm, treatment=arm),
        looks=[(20, 20), (40, 40)],
        success=[Above(0, 0.975), Above(50, 0.5)],
        futility=Below(40, 0.9),
    )
    outcomes = trial.outcomes(theta=0, effect=[0, 50])
    close(outcomes.power, [0.0276, 0.5934], 5e-5)
    close(outcomes.futility.sum("look"), [0.8066, 0.0704], 5e-5)
    close(outcomes.expected_n, [56.5, 60.6], 0.05)
    errors = 88 * np.sqrt(2 / np.array([20, 40]))
    table = trial.boundaries(control=7)
    close(table.success_from - 7, np.maximum(stats.norm.ppf(0.975) * errors, 50), 1e-5)
    close(table.futility_to - 7, 40 - stats.norm.ppf(0.9) * errors, 1e-5)


# One look.


@pytest.mark.parametrize(
    ("model", "n", "thetas"),
    [
        (ROBUST, 25, [0, 0.3, 0.55, 1]),
        (FLAT, 10**6, [0.1, 0.3, 0.301]),
        (RATE, 7.5, [0, 0.3, 4]),
        (NORMAL.robustify(0.2), 12, [-40, 0.3, 2]),
    ],
)
def test_one_look_is_a_study_of_fixed_size(model, n, thetas):
    trial = Sequential(model, [n], success=Above(0.3, 0.9), futility=Below(0.3, 0.8))
    outcomes = trial.outcomes(theta=thetas)
    at = {"n": n, "theta": thetas}
    close(outcomes.power, model.power(**at, null=0.3, threshold=0.9), 1e-8)
    less = model.power(**at, null=0.3, threshold=0.8, alternative="less")
    close(outcomes.futility[:, 0], less, 1e-8)
    close(trial.coverage(theta=thetas), model.coverage(**at), 1e-8)
    estimators = ["mle", "posterior_mean"]
    for theta in (thetas, None):
        fixed = model.risk(estimators, n=n, theta=theta).drop_vars("n")
        xr.testing.assert_allclose(trial.risk(estimators, theta=theta), fixed, atol=1e-9)


@pytest.mark.parametrize(
    "design",
    [
        BORROWING,
        TwoArm(control=RATE.robustify(0.1), treatment=RATE),
        TwoArm(control=NORMAL.robustify(0.2), treatment=NORMAL.with_strength(1)),
    ],
)
@pytest.mark.parametrize("n_control", [0, 15])
def test_one_look_at_two_arms_is_a_trial_of_fixed_size(design, n_control):
    trial = Sequential(design, [(n_control, 30)], success=Above(0.05, 0.9))
    truth = {"theta": [0, 0.6], "effect": [0, 0.4]}
    fixed = {"n_control": n_control, "n_treatment": 30, **truth}
    close(trial.outcomes(**truth).power, design.power(**fixed, null=0.05, threshold=0.9), 1e-7)
    close(trial.coverage(**truth), design.coverage(**fixed), 1e-7)
    risk = trial.risk("posterior_mean", **truth)
    close(risk.to_dataarray(), design.risk("posterior_mean", **fixed).to_dataarray(), 1e-7)


def test_a_probability_that_equals_the_threshold_does_not_exceed_it():
    sizes = np.arange(2, 200, 2)
    table = Sequential(FLAT, sizes, success=Above(0.5, 0.5), futility=Below(0.5, 0.5)).boundaries()
    close([table.success_from, table.futility_to], [sizes / 2 + 1, sizes / 2 - 1])
    power = FLAT.power(n=sizes, theta=0.5, null=0.5, threshold=0.5)
    close(power, stats.binom.sf(sizes / 2, sizes, 0.5))


# Normal means, against quadrature.


def by_quadrature(trial, theta, noise_sd, function):
    """E[function(n, mean) at the stop], for two looks, given the design's own boundaries."""
    first, last = trial.looks
    low, high = trial.boundaries().loc[1, ["futility_to", "success_from"]]
    density = stats.norm(theta, noise_sd / np.sqrt(first)).pdf
    scores, weights = np.polynomial.hermite_e.hermegauss(60)

    def going_on(mean):
        later = theta + noise_sd / np.sqrt(last - first) * scores
        final = (first * mean + (last - first) * later) / last
        return density(mean) * (function(last, final) @ weights) / weights.sum()

    def stopping(mean):
        return density(mean) * function(first, mean)

    parts = [(stopping, theta - 9, low), (going_on, low, high), (stopping, high, theta + 9)]
    return sum(integrate.quad(*part, epsabs=1e-9)[0] for part in parts)


def test_the_risk_of_a_mean_under_another_noise():
    trial = Sequential(NORMAL, [20, 50], success=Above(0, 0.9), futility=Below(0, 0.7))
    truth = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=3)
    risk = trial.risk("posterior_mean", theta=0.3, truth=truth)

    def error(n, mean):
        return (16 * 0.1 + n * mean) / (16 + n) - 0.3

    close(risk.bias, by_quadrature(trial, 0.3, 3, error), 1e-7)
    close(risk.mse, by_quadrature(trial, 0.3, 3, lambda n, mean: error(n, mean) ** 2), 1e-7)


def rectangle(mean, covariance, low, high):
    """The chance that a pair of Normals is in a box, by one integral."""
    sd = np.sqrt(covariance[0][0])
    slope = covariance[0][1] / sd**2
    rest = np.sqrt(covariance[1][1] - slope**2 * sd**2)

    def given_first(x):
        centre = mean[1] + slope * (x - mean[0])
        inside = ndtr((high[1] - centre) / rest) - ndtr((low[1] - centre) / rest)
        return np.exp(-(((x - mean[0]) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi) * inside

    return integrate.quad(given_first, low[0], high[0], epsabs=1e-11)[0]


@pytest.mark.parametrize("looks", [[10, 30], [200, 201], [1, 400]])
def test_the_coverage_of_a_mean_and_a_rule_with_two_sides(looks):
    trial = Sequential(VAGUE, looks, success=lambda n, mean: abs(mean) * n**0.5 > 2)
    theta = 0.08
    errors = 1 / np.sqrt(looks)
    covariance = [[errors[0] ** 2, errors[1] ** 2], [errors[1] ** 2, errors[1] ** 2]]
    reach = stats.norm.ppf(0.975) * errors

    def later(low, high):
        return rectangle([theta] * 2, covariance, [-2 * errors[0], low], [2 * errors[0], high])

    second = later(-np.inf, np.inf) - later(-2 * errors[1], 2 * errors[1])
    close(trial.outcomes(theta=theta).success[1], second, 1e-7)
    cdf = stats.norm(theta, errors[0]).cdf
    goes_on_covering = np.diff(
        cdf(np.clip([theta - reach[0], theta + reach[0]], *(errors[0] * np.array([-2, 2]))))
    )
    coverage = 0.95 - goes_on_covering[0] + later(theta - reach[1], theta + reach[1])
    close(trial.coverage(theta=theta), coverage, 1e-7)
    close(trial.boundaries()[["success_to", "success_from_2"]], np.outer(errors, [-2, 2]), 1e-8)


@pytest.mark.parametrize("is_drawn", [False, True])
@pytest.mark.parametrize(
    "looks", [[(10, 20), (40, 45)], [(30, 5), (30, 60)], [(0, 10), (25, 11)], [(3, 900), (9, 999)]]
)
def test_two_means_with_unequal_priors_and_sizes(looks, is_drawn):
    """The effect's posterior mean is linear in the data, so it is Normal at both looks."""
    design = TwoArm(control=NORMAL, treatment=NormalNormal.from_strength(0.4, 60, noise_sd=2))
    n = np.array(looks, dtype=float)
    strengths, prior_means, signs = np.array([[16, 60], [0.1, 0.4], [-1, 1]])
    thetas = prior_means if is_drawn else np.array([0.2, 0.7])
    mean = (strengths * prior_means + n * thetas) / (strengths + n) @ signs
    of_totals = 4 * np.minimum(n[:, None], n) + is_drawn * 4 / strengths * n[:, None] * n
    covariance = (of_totals / (strengths + n[:, None]) / (strengths + n)).sum(axis=-1)
    sd = np.sqrt((4 / (strengths + n)).sum(axis=1))
    high = stats.norm.ppf(0.9) * sd
    low = 0.3 - stats.norm.ppf(0.6) * sd

    trial = Sequential(design, looks, success=Above(0, 0.9), futility=Below(0.3, 0.6))
    outcomes = trial.outcomes() if is_drawn else trial.outcomes(theta=0.2, effect=0.5)
    first = stats.norm.sf(high[0], mean[0], np.sqrt(covariance[0, 0]))
    second = rectangle(mean, covariance, [low[0], high[1]], [high[0], np.inf])
    close(outcomes.success, [first, second], 1e-6)


def test_many_looks_at_two_flat_arms_are_those_at_their_difference():
    sizes = 10 * np.arange(1, 13)
    rules = {"success": Above(0, 0.99), "futility": Below(0.1, 0.8)}
    both = Sequential(TwoArm(control=VAGUE, treatment=VAGUE), np.c_[sizes, 3 * sizes], **rules)
    difference = NormalNormal(prior_mean=0, prior_sd=1e6, noise_sd=np.sqrt(1 + 1 / 3))
    one_arm = Sequential(difference, sizes, **rules)
    truth = {"theta": 5, "effect": 0.2}
    close(both.outcomes(**truth).futility, one_arm.outcomes(theta=0.2).futility, 1e-7)
    close(both.risk("mle", **truth).mse, one_arm.risk("mle", theta=0.2).mse, 1e-7)
    close(both.coverage(**truth), one_arm.coverage(theta=0.2), 1e-7)


def test_a_function_of_two_means_is_the_rule_that_it_spells_out():
    design = TwoArm(control=VAGUE, treatment=VAGUE)
    looks = [(10, 20), (30, 40)]

    def behind(mean_control, mean_treatment):
        return mean_treatment < mean_control

    by_rule, by_function = (
        Sequential(design, looks, success=Above(0), futility=rule).outcomes(theta=1, effect=0.3)
        for rule in (Below(0, 0.5), behind)
    )
    xr.testing.assert_allclose(by_rule, by_function, atol=1e-7)


# Two arms of counts, against every path.


@pytest.mark.parametrize(
    "futility",
    [
        Below(0.1, [0.6, None, 0.7]),
        lambda n_control, successes_control, successes_treatment, n_treatment: (
            successes_control == successes_treatment
        ),
    ],
)
def test_two_arms_follow_every_path(futility):
    added = np.array([(2, 3), (0, 2), (3, 2)])
    trial = Sequential(BORROWING, added.cumsum(axis=0), success=Above(0, 0.9), futility=futility)
    paths = every_path(added.ravel()).reshape(3, 2, -1)
    counts = paths.cumsum(axis=0)
    effect = 0.3
    flags = np.zeros((3, 3, counts.shape[-1]), dtype=bool)
    errors = np.zeros(flags.shape[1:])
    for look, (n_control, n_treatment) in enumerate(trial.looks):
        (control, treated), inverse = np.unique(counts[look], axis=1, return_inverse=True)
        posterior = BORROWING.posterior(
            control={"n": n_control, "successes": control},
            treatment={"n": n_treatment, "successes": treated},
        )
        keywords = {"n_control": n_control, "successes_control": control}
        keywords |= {"n_treatment": n_treatment, "successes_treatment": treated}
        flags[0, look] = holds(trial.success, posterior, keywords, look)[inverse]
        flags[1, look] = holds(trial.futility, posterior, keywords, look)[inverse]
        flags[2, look] = (abs(posterior.cdf(effect) - 0.5) <= 0.4)[inverse]
        errors[look] = posterior.mean()[inverse] - effect
    look, success, stopped = first_stop(*flags[:2])
    at_stop = look, np.arange(look.size)

    for theta in (0, 0.35, 0.7):
        rates = np.array([theta, theta + effect])[:, None]
        chances = stats.binom.pmf(paths, added[..., None], rates).prod(axis=(0, 1))
        truth = {"theta": theta, "effect": effect}
        outcomes = trial.outcomes(**truth)
        close([outcomes.success, outcomes.futility], [success @ chances, stopped @ chances])
        close(outcomes.expected_n, added.sum(axis=1).cumsum()[look] @ chances)
        risk = trial.risk("posterior_mean", **truth)
        close([risk.bias, risk.mse], [errors[at_stop] @ chances, errors[at_stop] ** 2 @ chances])
        close(trial.coverage(**truth, prob=0.8), flags[2][at_stop] @ chances)

    chances = 1
    for arm, (alpha, beta) in enumerate([(2, 5), (3, 3)]):
        total = counts[-1, arm]
        chances *= stats.betabinom.pmf(total, added[:, arm].sum(), alpha, beta)
        chances *= stats.multivariate_hypergeom.pmf(paths[:, arm].T, added[:, arm], total)
    source = TwoArm(
        control=BetaBernoulli(alpha=2, beta=5), treatment=BetaBernoulli(alpha=3, beta=3)
    )
    close(trial.outcomes(truth=source).success, success @ chances)


def test_the_boundaries_of_two_arms_are_where_the_posterior_passes():
    trial = Sequential(BORROWING, [(3, 20), (6, 40)], success=Above(0, 0.9))
    table = trial.boundaries(control=[0, 2, 5])
    assert table.index.tolist() == [1, 1, 2, 2, 2]
    for row in table.itertuples():
        before, at = BORROWING.posterior(
            control={"n": row.n_control, "successes": row.successes_control},
            treatment={"n": row.n_treatment, "successes": [row.success_from - 1, row.success_from]},
        ).sf(0)
        assert before <= 0.9 < at


def test_a_large_ab_test_agrees_with_simulation():
    """With a rule on the counts, so that the simulation needs none of the package."""

    def leads(n_control, successes_control, successes_treatment):
        return successes_treatment - successes_control > 2 * np.sqrt(0.095 * n_control)

    sizes = 5000 * np.arange(1, 5)
    trial = Sequential(TwoArm(control=FLAT, treatment=FLAT), np.c_[sizes, sizes], success=leads)
    trials = 100_000
    rates = np.array([0.05, 0.054])[:, None, None]
    counts = np.random.default_rng(1).binomial(5000, rates, (2, 4, trials)).cumsum(axis=1)
    wins = leads(sizes[:, None], *counts)
    _, success, _ = first_stop(wins, np.zeros_like(wins))
    exact = trial.outcomes(theta=0.05, effect=0.004).success.values
    assert np.all(abs(success.mean(axis=1) - exact) < 4 * np.sqrt(exact * (1 - exact) / trials))


# With θ drawn from the prior.


def peeking(model, value):
    return Sequential(model, [5, 12, 30], success=Above(value, 0.9), futility=Below(value, 0.95))


@pytest.mark.parametrize(
    ("model", "value"), [(ROBUST, 0.3), (RATE, 2), (NORMAL.robustify(0.3), 0), (VAGUE, 0)]
)
def test_coverage_is_exact_wherever_the_trial_stops(model, value):
    """An own function is summed over the stops, with no short cut for the model's own prior."""
    trial = peeking(model, value)
    close(trial.coverage(interval=lambda **data: model.posterior(**data).interval(0.9)), 0.9, 1e-6)
    # The error of a constant has the prior's moments only if the stops are weighted rightly.
    risk = trial.risk(lambda **data: float(model.prior.mean()))
    close([risk.bias / model.prior.std(), risk.mse / model.prior.var()], [0, 1], 1e-6)


def test_a_drawn_theta_is_the_average_of_fixed_ones():
    trial = peeking(NORMAL, 0)
    scores, weights = np.polynomial.hermite_e.hermegauss(80)
    thetas, weights = 0.1 + 0.5 * scores, weights / weights.sum()
    close(trial.outcomes().futility, weights @ trial.outcomes(theta=thetas).futility.values, 1e-8)
    estimators = ["mle", "posterior_mean"]
    averaged = trial.risk(estimators, theta=thetas).bias.values @ weights
    close(trial.risk(estimators).bias, averaged, 1e-8)
    close(averaged[1], 0, 1e-8)
    assert abs(averaged[0]) > 0.01


def test_a_prior_that_spans_millions_of_counts():
    model = GammaPoisson(shape=0.5, rate=1e-5)
    trial = peeking(model, 2)
    needed = trial.boundaries().success_from[1]
    close(trial.outcomes().success[0], stats.nbinom.sf(needed - 1, 0.5, 1e-5 / (5 + 1e-5)), 1e-8)


def test_the_bayes_risk_of_a_mean_is_the_posterior_variance_at_the_stop():
    trial = Sequential(NORMAL, [5, 12, 30], success=Above(0, 0.8), futility=Below(0, 0.7))
    outcomes = trial.outcomes()
    early = (outcomes.success + outcomes.futility).values[:2]
    variances = 4 / (16 + np.array(trial.looks))
    close(trial.risk("posterior_mean").mse, np.r_[early, 1 - early.sum()] @ variances, 1e-9)


def test_a_heavy_tailed_prior_agrees_with_simulation():
    import pymc as pm

    model = CustomPrior(build=lambda: pm.Cauchy("theta", 0, 0.3), likelihood=NORMAL)
    trial = Sequential(model, [20, 60], success=Above(0, 0.95), futility=Hopeless(0.1))
    table = trial.boundaries()
    close(model.posterior(n=table.n, mean=table.success_from).sf(0), 0.95, 1e-8)

    trials = 200_000
    rng = np.random.default_rng(1)
    added = np.array([[20], [40]])
    totals = rng.normal(0.3 * rng.standard_cauchy(trials) * added, 2 * np.sqrt(added))
    means = totals.cumsum(axis=0) / added.cumsum(axis=0)
    wins = means > table[["success_from"]].to_numpy()
    _, *simulated = first_stop(wins, means < table[["futility_to"]].to_numpy())
    exact = trial.outcomes()[["success", "futility"]].to_dataarray().values
    errors = np.sqrt(exact * (1 - exact) / trials)
    assert np.all(abs(np.mean(simulated, axis=-1) - exact) < 4 * errors)
    conjugate = Sequential(NORMAL, [20, 60], success=Above(0, 0.95))
    assert conjugate.risk("posterior_mean", truth=model).mse == np.inf


# Setting the threshold.


def test_counts_reach_the_largest_error_that_is_allowed():
    def design(threshold):
        rule = Above(0.2, [threshold, None, threshold])
        return Sequential(FLAT, [8, 14, 20], success=rule, futility=Hopeless(0.05))

    found = design(0.9).with_type_i_error(0.05, theta=0.2)
    steps = np.concatenate([FLAT.posterior(n=n, successes=range(n + 1)).sf(0.2) for n in (8, 20)])
    steps = steps[(steps > 0.8) & (steps < 0.9999)]
    errors = np.array([design(step + 1e-9).outcomes(theta=0.2).power for step in steps])
    close([found.type_i_error, found.outcomes(theta=0.2).power], errors[errors <= 0.05].max())
    threshold, nothing, _ = found.success.threshold
    assert nothing is None
    assert threshold == round(threshold, 3)
    assert design(0.9).type_i_error is None


def test_two_arms_hold_the_error_at_every_rate_of_a_list():
    trial = Sequential(BORROWING, [(5, 10), (10, 20)], success=Above(-0.1))
    found = trial.with_type_i_error(0.1, theta=[0.3, 0.5])
    assert 0.08 < found.type_i_error <= 0.1
    close(found.outcomes(theta=[0.3, 0.5], effect=-0.1).power.max(), found.type_i_error)


# Refusals.

UNKNOWN_SD = NormalInverseGamma(prior_mean=0, strength=1, prior_noise_sd=1, noise_strength=2)
PAIRS = [(10, 10), (20, 20)]


def one(model=FLAT, looks=(10, 20), success=Above(0.2), **more):  # noqa: B008
    return Sequential(model, looks, success=success, **more)


def two(looks=PAIRS, **more):
    return one(BORROWING, looks, **more)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: one(UNKNOWN_SD), "need a known sd"),
        (lambda: one(TwoArm(control=UNKNOWN_SD, treatment=UNKNOWN_SD), PAIRS), "need a known sd"),
        (lambda: one("beta-bernoulli"), "model must be a model"),
        (lambda: one(looks=[20, 10]), "increasing order.*got 10 after 20"),
        (lambda: one(looks=[10, 10]), "increasing order"),
        (lambda: two([(10, 10), (9, 30)]), "increasing order"),
        (lambda: one(looks=[]), "number of looks must be at least 1"),
        (lambda: one(looks=[0, 10]), "looks must be at least 1"),
        (lambda: one(looks=[2.5, 10]), "whole number"),
        (lambda: one(looks=PAIRS), "for one arm, looks must be a list"),
        (lambda: two([10, 20]), "list of pairs"),
        (lambda: one(looks=range(1, 10_002)), "at most 10,000"),
        (lambda: one(success=None), "give a rule"),
        (lambda: one(success=0.975), "success must be a rule"),
        (lambda: one(success=[]), "success must be a rule"),
        (lambda: one(success=Above), "success must be a rule"),
        (lambda: one(success=Above(20)), "between 0 and 1"),
        (lambda: Above(0.2, 97.5), "strictly between 0 and 1"),
        (lambda: one(success=Above(0.2, [0.9])), "each of the 2 looks, got 1"),
        (lambda: two(success=Above(0, 1 - 1e-9)), "at least 1e-06 from"),
        (lambda: two(futility=Hopeless(0.1)), "Hopeless is for one arm"),
        (lambda: one(success=Hopeless(0.1)), "rule of futility"),
        (lambda: one(success=Above(0.2, [0.9, None]), futility=Hopeless(0.1)), "at the last look"),
        (lambda: one(success=lambda k: k > 3).outcomes(), "keywords n and successes"),
        (lambda: one(success=lambda successes: successes).outcomes(), "neither True nor False"),
        (lambda: one(success=lambda n: {10: True}[n]).outcomes(), r"n=20\): KeyError"),
        (lambda: one().outcomes(theta=0.2, effect=0), "effect is for a TwoArm"),
        (lambda: one().outcomes(theta=0.2, truth=ROBUST), "theta or truth, not both"),
        (lambda: one().boundaries(theta=0.2), "are for two arms"),
        (lambda: two().outcomes(theta=0.2), "give both theta"),
        (lambda: two().outcomes(theta=0.9, effect=0.2), "theta \\+ effect"),
        (lambda: two().outcomes(truth=FLAT), "truth must be a TwoArm"),
        (lambda: two().coverage(truth=TwoArm(control=FLAT, treatment=FLAT)), "another truth"),
        (lambda: two().coverage(theta=0.2, effect=0, interval="hdi"), "interval must be one of"),
        (lambda: two([(0, 5), (5, 5)]).risk("mle", theta=0.2, effect=0), "no MLE without data"),
        (lambda: two().with_type_i_error(0.05), "theta must be given"),
        (lambda: one(success=Above(0.2, [0.99, 0.9])).with_type_i_error(0.05), "single threshold"),
        (lambda: one(success=[Above(0.2), Above(0.3)]).with_type_i_error(0.05), "single threshold"),
        (lambda: one().with_type_i_error(0.05, theta=0.95), "no threshold brings"),
        (lambda: one(success=Above(0.95)).with_type_i_error(0.05, theta=0), "no threshold brings"),
        (lambda: one(looks=[10**8, 10**9]).outcomes(theta=[0.1, 0.3]), "too large"),
        (lambda: one(VAGUE, [1, 10**7, 10**7 + 1]).outcomes(theta=0), "too large"),
        (lambda: one(looks=[10**9], success=lambda n: n > 0).outcomes(), "possible counts"),
        (lambda: two([(10**7, 10**7)]).outcomes(theta=0.5, effect=0), "too large"),
        (lambda: one(TwoArm(control=VAGUE, treatment=VAGUE), PAIRS).outcomes(), "narrower"),
        (
            lambda: one(
                TwoArm(control=VAGUE, treatment=VAGUE),
                PAIRS,
                success=lambda mean_control, mean_treatment: mean_control + mean_treatment > 0.01,
            ).outcomes(theta=0, effect=0),
            "a rule on their sum",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
