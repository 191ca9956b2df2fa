"""Each verdict of a fit, on both sides of its line."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    Mixture,
    NormalNormal,
    fit,
    summary_table,
)
from conjugacy.fitting.conflict import check_prior
from conjugacy.fitting.groups import choose_layout, read_groups
from conjugacy.fitting.report import figures as figures
from conjugacy.fitting.report.findings import findings
from conjugacy.fitting.scatter import check_scatter
from conjugacy.pages.style import short_names
from conjugacy.reading.sources import Reading
from conjugacy_models.exact.conflict import joint_check, prior_predictive_tail, surprise
from conjugacy_models.likelihood import Data

COLUMNS = {
    "beta-bernoulli": {"successes": "k", "trials": "n"},
    "gamma-poisson": {"events": "k", "exposure": "n"},
    "normal-normal": {"column": "k", "se": "n"},
}


def beta(a, b):
    return BetaBernoulli(alpha=a, beta=b)


def gamma(shape, rate):
    return GammaPoisson(shape=shape, rate=rate)


def normal(mean, sd):
    return NormalNormal(prior_mean=mean, prior_sd=sd, noise_sd=1)


def fitted(model, k, n, by=None):
    """For a Normal model, k is an estimate and n its standard error."""
    frame = pd.DataFrame({"k": np.atleast_1d(k), "n": n, "g": by})
    return fit(frame, model, **COLUMNS[model.family], by=by and "g", exact_only=True)


def said(*arguments, **keywords):
    return " ".join(findings(fitted(*arguments, **keywords)))


SPIKES = Mixture(components=[normal(-3, 0.1), normal(3, 0.1)], weights=[0.5, 0.5])


@pytest.mark.parametrize(
    ("model", "k", "n", "verdict"),
    [
        (
            beta(300, 700),
            3,
            10,
            "dominates: the interval is 0.272 to 0.329, against 0.109 to 0.610",
        ),
        (beta(3, 7), 300, 1000, "hardly matters:"),
        (beta(1, 1), 0, 3, "matters:"),
        (beta(1, 1), 2, 4, "matters a little:"),
        (gamma(300, 100), 6, 2, "dominates:"),
        (gamma(3, 1), 600, 200, "hardly matters:"),
        (beta(300, 700).robustify(0.01), 3, 10, "dominates:"),
        # At the prior's mean, the width is w = sd / √(1 + sd²) of the flat one's, and an end
        # moves by 1.96 (1 − w).
        (normal(0, 2.1), 0.0, 1, "hardly matters:"),
        (normal(0, 2.0), 0.0, 1, "matters a little:"),
        (normal(0, 1.15), 0.0, 1, "matters a little:"),
        (normal(0, 1.1), 0.0, 1, "matters:"),
        (normal(0, 0.59), 0.0, 1, "matters:"),
        (normal(0, 0.57), 0.0, 1, "dominates:"),
        (normal(0, 10), 380.0, 1, "matters:"),
        (normal(0, 10), 410.0, 1, "dominates:"),
        # Each moves by under 0.2 sd, but towards the other.
        (normal(0, 10), [-17.0, 17.0], 1, "matters a little:"),
        (normal(0, 10), [17.0, 17.0], 1, "hardly matters:"),
    ],
)
def test_whether_the_prior_matters(model, k, n, verdict):
    assert f"The prior {verdict}" in said(model, k, n)


@pytest.mark.parametrize(
    ("model", "k", "n", "conflicts"),
    [
        (beta(1, 1), 100, 10_000, False),
        (beta(1, 1), 0, 10**9, False),
        (beta(0.5, 0.5), 50, 100, False),
        (beta(0.001, 0.001), 50, 100, False),
        (beta(1.1, 1.1), 0, 10_000, False),
        (beta(30, 70), 70, 100, True),
        (beta(300, 700), 10, 10, True),
        (gamma(0.001, 0.001), 50, 10, False),
        (gamma(1, 0.001), 0, 10, False),
        (gamma(1e-6, 1e-6), [0, 0, 0], 10, False),
        (gamma(20, 10), 90, 10, True),
        (gamma(20, 10), 25, 10, False),
        (normal(0, 3), 2.55 * 10**0.5, 1, False),
        (normal(0, 3), -2.6 * 10**0.5, 1, True),
        (normal(0, 3), [0, 2.78 * 10**0.5], 1, False),
        (normal(0, 3), [0, 2.83 * 10**0.5], 1, True),
        (SPIKES, 0.0, 0.5, True),
        (SPIKES, 3.1, 0.5, False),
    ],
)
def test_whether_data_conflict_with_the_prior(model, k, n, conflicts):
    text = said(model, k, n)
    assert ("CONFLICT" in text) == conflicts
    assert ("conflict between" in text) != conflicts


def test_surprise_and_tails_match_enumeration():
    rng = np.random.default_rng(0)
    for _ in range(12):
        n = int(rng.choice([1, 7, 60, 5000]))
        shapes = np.exp(rng.uniform(-1, 7, (2, 2)))
        model = Mixture(components=[beta(*pair) for pair in shapes], weights=[0.7, 0.3])
        pmf = stats.betabinom.pmf(np.arange(n + 1)[:, None], n, *shapes.T) @ [0.7, 0.3]
        k = rng.choice(n + 1, p=pmf**0.3 / np.sum(pmf**0.3))
        assert surprise(model, n, k) == pytest.approx(pmf[pmf <= pmf[k]].sum(), abs=1e-6)
        tail = prior_predictive_tail(model, Data(np.array([1.0 * n]), np.array([1.0 * k])))
        assert tail == pytest.approx(min(pmf[: k + 1].sum(), pmf[k:].sum()), abs=1e-6)
    pmf = stats.nbinom.pmf(np.arange(3000), 4, 0.5 / 8)
    assert surprise(gamma(4, 0.5), 7.5, 9) == pytest.approx(pmf[pmf <= pmf[9]].sum(), abs=1e-6)
    assert surprise(normal(1, 2), 1, 7) == pytest.approx(2 * stats.norm.sf(6 / 5**0.5), rel=1e-4)


def test_groups_can_conflict_together():
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, 300)
    text = said(gamma(15.3, 3.4), counts, 1)
    assert "CONFLICT with the prior: taken together, the groups are lower" in text
    assert f"{counts.sum()} events in all where it expects 1,350" in text
    assert "groups are higher" in said(beta(30, 70), rng.binomial(20, 0.35, 200), 20)
    assert "more spread out" in said(normal(0, 1), np.tile([-2.0, 2.0], 50), 1)
    assert "CONFLICT" not in said(beta(1, 1), rng.binomial(10, 0.3, 200), 10)
    assert "CONFLICT" not in said(normal(0, 100), rng.normal(70, 5, 200), 1)
    assert "CONFLICT" not in said(gamma(0.001, 0.001), rng.poisson(50, 200), 1)


@pytest.mark.parametrize("custom", [False, True])
def test_a_mixture_states_its_weights(custom):
    informative = beta(30, 70)
    if custom:
        informative = CustomPrior(build=lambda: pm.Beta("theta", 30, 70), likelihood=informative)
    model = informative.robustify(0.15)
    for k, conflicts in ((16, False), (22, False), (23, True), (28, True)):
        factor = stats.betabinom.pmf(k, 40, 30, 70) * 41
        assert (factor < 1 / 20) == conflicts
        weight = 0.85 * factor / (0.85 * factor + 0.15)
        text = said(model, k, 40)
        assert f"weight from 0.85 to {weight:.2g}," in text
        assert ("CONFLICT" in text) == conflicts


@pytest.mark.parametrize("weight", [0.01, 0.05, 0.2])
def test_a_worth_means_something(weight):
    model = beta(1, 10).robustify(weight)
    mean = (1 - weight) / 11 + weight / 2
    variance = (1 - weight) / 66 + weight / 3 - mean**2
    assert f"worth {mean * (1 - mean) / variance - 1:.3g} observations" in said(model, 3, 40)


@pytest.mark.parametrize("model", [beta(2, 5), gamma(3, 2), normal(0, 2)], ids=str)
def test_a_right_prior_seldom_conflicts(model):
    rng = np.random.default_rng(0)
    alarms, runs = 0, 50
    for _ in range(runs):
        n = rng.integers(1, 100, 4).astype(float)
        statistic = model.likelihood.simulate(rng, n, model.prior.rvs(4, rng))
        found = check_prior(model, Data(n, statistic), list("abcd"))
        alarms += found["worst"]["conflict"] or found.get("together", {}).get("conflict", False)
    assert alarms <= stats.binom.isf(1e-3, runs, 0.02)


@pytest.mark.parametrize("model", [beta(6, 14), gamma(3, 2), normal(0, 1)], ids=str)
def test_the_probability_for_all_groups_is_uniform_under_the_prior(model):
    rng = np.random.default_rng(0)
    n = np.full(6, 20.0)
    statistics = model.likelihood.simulate(rng, n, model.prior.rvs((100, 6), rng))
    chances = [joint_check(model, Data(n, statistic)).p for statistic in statistics]
    assert stats.kstest(chances, "uniform").pvalue > 1e-3
    assert max(chances) < 1


def test_excess_scatter_leads_and_widens():
    k = np.array([50, 150, 60, 140])
    result = fitted(beta(1, 1), k, 1000, by="a")
    row = summary_table(result).iloc[0]
    dispersion = stats.chi2_contingency([k, 1000 - k]).statistic / 3
    discount = dispersion * (stats.t.ppf(0.975, 3) / stats.norm.ppf(0.975)) ** 2
    wide = stats.beta(1 + 400 / discount, 1 + 3600 / discount).interval(0.95)
    assert row["dispersion"] == pytest.approx(dispersion)
    assert (row["adjusted_lower"], row["adjusted_upper"]) == pytest.approx(wide)
    assert (row["lower"], row["upper"]) == pytest.approx(stats.beta(401, 3601).interval(0.95))
    first, second, *_ = findings(result)
    assert "SCATTER" in first
    assert f"{wide[0]:.3f} to {wide[1]:.3f}" in second


@pytest.mark.parametrize(
    ("rows", "prior_sd"),
    [(rows, sd) for rows in ([-5, 5], [10, 20], [6, 15, 24]) for sd in (10, 30, 1e4)],
)
def test_few_scattered_rows_do_not_hand_the_estimate_to_the_prior(rows, prior_sd):
    """With the noise unknown, θ has Student's t as its likelihood. A grid gives the rest."""
    theta = np.sinh(np.linspace(-12, 12, 40_001))
    likelihood = stats.t.pdf(theta, len(rows) - 1, np.mean(rows), stats.sem(rows))
    mass = likelihood * stats.norm.pdf(theta, 0, prior_sd) * np.gradient(theta)
    mass /= mass.sum()
    result = fit(pd.DataFrame({"y": rows}), normal(0, prior_sd), exact_only=True)
    row = summary_table(result).iloc[0]
    inside = (row["adjusted_lower"] < theta) & (theta < row["adjusted_upper"])
    assert 0.89 < mass[inside].sum() < 0.98  # the approximation's documented accuracy
    assert row["adjusted_mean"] == pytest.approx(mass @ theta, abs=0.3 * stats.sem(rows))


def test_two_scattered_rates_give_an_estimate_near_them():
    row = summary_table(fitted(beta(1, 1), [50, 150], 1000, by="a")).iloc[0]
    weight_of_data = 0.8 * 2000 / (2000 + 2 * row["dispersion"])
    assert row["adjusted_mean"] == pytest.approx(0.5 - 0.4 * weight_of_data)
    assert row["adjusted_lower"] < 0.05 < 0.15 < row["adjusted_upper"]


def test_a_flat_prior_is_not_compared_with_itself():
    text = said(beta(1, 1), [12, 21], [100, 110])
    assert "it acts as a flat prior, but it still puts the estimate 0.23 sd from the MLE" in text
    assert "ith a flat prior" not in text
    assert "no other data would have been more probable" in text
    assert "group 2 exceeds group 1" in text


def test_a_group_without_data_is_called_so():
    text = said(beta(2, 9), [0, 5, 7], [0, 50, 50], by=list("abc"))
    assert "no data) for group a" in text
    assert "It alone decides 1 group without data" in text


def test_scatter_widens_a_comparison_and_is_no_conflict():
    result = fitted(beta(40, 360), [50, 150, 60, 140, 110, 290, 120, 240], 1000, list("aaaabbbb"))
    notes = json.loads(result.notes)
    assert notes["difference"]["lower"] > 0 > notes["adjusted"]["difference"]["lower"]
    text = " ".join(findings(result))
    assert f"exceeds a is {100 * notes['adjusted']['difference']['prob_positive']:.3g}%" in text
    assert "CONFLICT" not in text


def test_only_groups_that_scatter_are_widened():
    k = [0, 0, 1, 0, 0, 18, 2, 0, 7, 0, 3, 2, 4, 3, 1, 5, 3, 2, 4, 3]
    table = summary_table(fitted(gamma(1, 0.1), k, 1, ["a"] * 10 + ["b"] * 10))
    assert table["dispersion"][0] == pytest.approx(np.var(k[:10], ddof=1) / 2.8)
    assert (table["adjusted_upper"] > table["upper"]).tolist() == [True, False]


def test_single_outcomes_have_no_dispersion():
    result = fit(pd.DataFrame({"y": [0, 1, 1, 0]}), beta(1, 1), column="y", exact_only=True)
    assert summary_table(result)["dispersion"].isna().all()


@pytest.mark.parametrize(
    ("rows", "p", "verdict", "widened"),
    [
        (20, 0.006, "fits the data", False),
        (20, 0.004, "does NOT fit", True),
        (20, 0.994, "fits the data", False),
        (20, 0.996, "does NOT fit", False),
        (50_000, 1e-9, "within 5%", False),
    ],
)
def test_whether_the_noise_sd_fits(rows, p, verdict, widened):
    sd = np.sqrt(stats.chi2.isf(p, rows - 1) / (rows - 1))
    frame = pd.DataFrame({"y": sd * stats.zscore(np.arange(rows), ddof=1)})
    text = " ".join(findings(fit(frame, normal(0, 5), column="y", exact_only=True)))
    assert verdict in text
    assert ("SCATTER" in text) == widened


@pytest.mark.parametrize(("model", "theta"), [(beta(1, 1), 0.3), (gamma(1, 1), 0.002)], ids=str)
def test_rows_that_share_theta_seldom_scatter(model, theta):
    rng = np.random.default_rng(0)
    alarms, runs = 0, 40
    for _ in range(runs):
        n = np.ceil(rng.lognormal(3, 1.5, 100))
        frame = pd.DataFrame({"k": model.likelihood.simulate(rng, n, theta), "n": n, "g": "a"})
        columns = COLUMNS[model.family]
        layout = choose_layout(type(model), columns)
        groups = read_groups(frame, layout, columns, ["g"], None, Reading())
        alarms += check_scatter(groups, model.likelihood, 0.95, model.strength).notes["excess"]
    assert alarms <= stats.binom.isf(1e-3, runs, 0.005)


def test_a_learned_prior_tells_one_story():
    frame = pd.DataFrame({"k": [3, 0, 17, 5], "n": [120, 45, 230, 80]})
    options = {**COLUMNS["beta-bernoulli"], "learn_prior": True, "exact_only": True}
    result = fit(frame, "beta-bernoulli", **options)
    text, table = " ".join(findings(result)), summary_table(result)
    assert "worth" not in text
    least, most = json.loads(result.notes)["prior"]["worth_range"]
    assert f"strength between {least:.2g} and " in text
    assert np.all(least / (least + frame["n"]) < table["shrinkage"])
    assert np.all(table["shrinkage"] < most / (most + frame["n"]))
    for axes in figures.plot_sensitivity(result).axes:
        row = table.set_index("group").loc[axes.get_title()]
        (line,) = axes.collections[-1].get_segments()
        assert line[:, 1] == pytest.approx(row["posterior_mean"])
        curve = axes.lines[0].get_ydata()
        assert curve.min() < row["posterior_mean"] < curve.max()


def test_long_names_get_labels_that_differ():
    rng = np.random.default_rng(0)
    for _ in range(200):
        stem = "".join(rng.choice(list("ab "), rng.integers(1, 90)))
        cuts = rng.integers(0, len(stem), 6)
        names = {stem[:cut] + rng.choice(["x", "y", " "]) + stem[cut:] for cut in cuts}
        labels = short_names(names, 28)
        assert len(set(labels)) == len(names)
        assert max(map(len, labels)) <= 28
    names = [f"{'Regional hospital ' * 8}{side} {'of the county ' * 8}" for side in ("N", "S")]
    result = fitted(beta(2, 5), [3, 9], 20, names)
    ticks = figures.plot_estimates(result).axes[0].get_yticklabels()
    assert ["N" in tick.get_text().split() for tick in ticks] == [True, False]
    for plot in (figures.plot_densities, figures.plot_sensitivity):
        assert len({axes.get_title() for axes in plot(result).axes}) == 2
