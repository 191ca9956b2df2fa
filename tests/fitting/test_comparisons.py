"""Several arms, a prior for each, and the population behind a learned prior."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

from conjugacy import (
    BetaBernoulli,
    CustomPrior,
    GammaPoisson,
    NormalNormal,
    fit,
    plots,
    summary_table,
)
from conjugacy.fitting.report.findings import findings
from conjugacy.storage.results import identity_of, result_files

ARMS = pd.DataFrame({"arm": ["old", "b", "c"], "k": [40, 52, 47], "n": [500, 500, 480]})
COUNTS = {"successes": "k", "trials": "n", "by": "arm"}
FLAT = BetaBernoulli(alpha=1, beta=1)
# Rubin (1981), as in Bayesian Data Analysis.
SCHOOLS = pd.DataFrame({"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]})
DRAWS = 400_000


def assert_rate(events, expected):
    error = np.sqrt(expected * (1 - expected) / events.size)
    assert abs(events.mean() - expected) <= 4.5 * error + 1e-6


def assert_matches_draws(table, theta, control, sign=1):
    """`theta` has a row of joint draws for each group."""
    best = np.max(sign * theta, axis=0)
    for group, row in table.iterrows():
        loss = best - sign * theta[group]
        assert_rate(loss == 0, row["prob_best"])
        assert abs(loss.mean() - row["expected_loss"]) < 4.5 * loss.std() / np.sqrt(loss.size)
        if group == control:
            assert row.filter(regex="control|difference|lift").isna().all()
            continue
        gap = theta[group] - theta[control]
        assert_rate(gap > 0, row["prob_above_control"])
        assert_rate(gap < row["difference_lower"], 0.025)
        assert_rate(gap < row["difference_upper"], 0.975)
        if not np.isnan(row["lift"]):
            for column, level in {"lift_lower": 0.025, "lift": 0.5, "lift_upper": 0.975}.items():
                assert_rate(gap / theta[control] < row[column], level)


def assert_quantiles(population, draws):
    assert population["quantity"].tolist() == list(draws)
    for row in population.itertuples():
        for value, level in ((row.median, 0.5), (row.lower, 0.025), (row.upper, 0.975)):
            assert_rate(draws[row.quantity] < value, level)


def test_three_arms_exactly_and_by_mcmc():
    result = fit(ARMS, FLAT, **COUNTS, control="old")
    table = summary_table(result)
    # From SciPy's quad.
    np.testing.assert_allclose(table["prob_best"], [0.04452, 0.59651, 0.35897], atol=6e-6)
    np.testing.assert_allclose(table["expected_loss"], [0.029294, 0.005390, 0.011383], atol=6e-7)
    theta = np.random.default_rng(0).beta([41, 53, 48], [461, 449, 434], (DRAWS, 3)).T
    assert_matches_draws(table, theta, control=0)
    assert table["lift"][1:].notna().all()
    gaps = (table["mcmc_prob_best"] - table["prob_best"]) / table["mcmc_prob_best_mcse"]
    assert gaps.abs().max() < 4.5
    assert result["sample_stats"]["diverging"].shape == (4, 1000)
    text = " ".join(findings(result))
    assert "highest θ is 59.7% for b, 35.9% for c and 4.45% for old." in text
    assert "Choosing b has the least expected loss" in text
    assert "The difference, c − old, is 0.018" in text


def test_a_prior_for_each_group_even_of_different_kinds():
    robust = BetaBernoulli(alpha=60, beta=240).robustify(0.2)
    capped = CustomPrior(build=lambda: pm.Uniform("theta", 0, 0.1), likelihood=FLAT)
    models = {"c": capped, "old": BetaBernoulli(alpha=300, beta=700), "b": robust}
    result = fit(ARMS, models, **COUNTS, control="b", lower_is_better=True, exact_only=True)
    table = summary_table(result)
    rng = np.random.default_rng(1)
    log_odds = np.log(4) + special.betaln(112, 688) - special.betaln(60, 240)
    vague = robust.components[1]
    a, b = vague.alpha + 52, vague.beta + 448
    log_odds -= special.betaln(a, b) - special.betaln(vague.alpha, vague.beta)
    is_informed = rng.random(DRAWS) < special.expit(log_odds)
    uncapped = rng.beta(48, 434, 3 * DRAWS)
    theta = np.array(
        [
            rng.beta(340, 1160, DRAWS),
            np.where(is_informed, rng.beta(112, 688, DRAWS), rng.beta(a, b, DRAWS)),
            uncapped[uncapped < 0.1][:DRAWS],
        ]
    )
    assert_matches_draws(table, theta, control=1, sign=-1)
    assert table["shrinkage"][0] == pytest.approx(1000 / 1500)
    text = " ".join(findings(result))
    assert "The prior for old, Beta(300, 700), puts" in text
    assert "For old: The data CONFLICT" in text
    assert "For c: No conflict" in text
    assert "lowest θ" in text
    at = result["densities"].to_dataset().isel(plotted=0)
    np.testing.assert_allclose(at["prior"], stats.beta(300, 700).pdf(at["x"]))


def test_draws_stay_with_their_groups_when_priors_interleave():
    strong = BetaBernoulli(alpha=300, beta=700)
    result = fit(ARMS, {"old": strong, "b": FLAT, "c": strong}, **COUNTS)
    means = result["posterior"]["theta"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, [340 / 1500, 53 / 502, 347 / 1480], atol=0.002)
    assert "The prior for old and c," in " ".join(findings(result))
    assert "MCMC agrees" in " ".join(findings(result))


def test_of_two_groups_the_control_is_the_one_subtracted():
    plain, turned = (
        fit(ARMS[:2], FLAT, **COUNTS, control=control, exact_only=True) for control in (None, "b")
    )
    assert "The difference, old − b, is −0.024" in " ".join(findings(turned))
    above = json.loads(plain.notes)["difference"]["prob_positive"]
    assert summary_table(turned)["prob_above_control"][0] == pytest.approx(1 - above)
    assert summary_table(plain)["prob_best"][1] == pytest.approx(above)
    assert identity_of(plain) != identity_of(turned)


def test_scatter_widens_the_comparisons():
    rng = np.random.default_rng(2)
    days = pd.DataFrame({"arm": list("abc") * 20, "n": 1000})
    days["k"] = rng.binomial(1000, rng.beta(10, 90, 60))
    result = fit(days, FLAT, **COUNTS, control="a", exact_only=True)
    table = summary_table(result)
    n = table["n"].to_numpy() / result["adjusted"]["discount"].values
    assert n.max() < 5000
    k = n * table["mle"].to_numpy()
    assert_matches_draws(table, rng.beta(1 + k, 1 + n - k, (DRAWS, 3)).T, control=0)


def test_eight_schools_against_brute_force(tmp_path):
    options = {"column": "y", "se": "se", "learn_prior": True, "exact_only": True}
    result = fit(SCHOOLS, "normal-normal", **options, control=3)
    y, se = SCHOOLS.to_numpy().T[..., None]
    tau = np.sinh(np.linspace(0, 8, 40_001))
    precision = 1 / (se**2 + tau**2)
    centre = np.sum(precision * y, axis=0) / precision.sum(axis=0)
    log_density = np.sum(np.log(precision) - precision * (y - centre) ** 2, axis=0) / 2
    weights = np.exp(log_density) / np.sqrt(precision.sum(axis=0)) * np.hypot(1, tau)
    rng = np.random.default_rng(3)
    at = rng.choice(np.arange(1, tau.size), DRAWS, p=weights[1:] / weights[1:].sum())
    mu = rng.normal(centre[at], precision.sum(axis=0)[at] ** -0.5)
    shrinkage = se**2 * precision[:, at]
    theta = rng.normal(y + shrinkage * (mu - y), np.sqrt(shrinkage) * tau[at])
    table = summary_table(result)
    assert_matches_draws(table, theta, control=2)
    assert table["lift"].isna().all()

    result_files(result)["population.csv"](tmp_path / "population.csv")
    population = pd.read_csv(tmp_path / "population.csv")
    assert list(population) == ["quantity", "median", "lower", "upper"]
    draws = {"mean": mu, "sd": tau[at], "new_group": rng.normal(mu, tau[at])}
    assert_quantiles(population, draws)
    text = " ".join(findings(result))
    assert "A new study's true effect" in text
    assert "There is no lift" in text
    labels = [label.get_text() for label in plots.plot_estimates(result).axes[0].get_yticklabels()]
    assert labels[-2:] == ["pooled effect", "a new study"]


@pytest.mark.parametrize("family", ["beta-bernoulli", "gamma-poisson"])
def test_few_counts_under_a_learned_prior_against_brute_force(family):
    counts = pd.DataFrame({"k": [0, 4, 9, 20], "n": [5, 20, 30, 40]})
    k, n = counts.to_numpy().T[..., None]
    rng = np.random.default_rng(4)
    # Importance sampling. Both hyperpriors are flat in the spread.
    location = stats.cauchy.rvs(-1, 0.5, size=2 * DRAWS, random_state=rng).clip(-300, 300)
    spread = np.abs(rng.standard_cauchy(2 * DRAWS)).clip(1e-4, 1e4)
    log_weights = np.log1p(spread**2) - stats.cauchy.logpdf(location, -1, 0.5)
    if family == "beta-bernoulli":
        columns = {"successes": "k", "trials": "n"}
        a, b = special.expit([location, -location]) / spread**2
        log_weights += np.sum(special.betaln(a + k, b + n - k) - special.betaln(a, b), axis=0)
        log_weights += stats.logistic.logpdf(location)
    else:
        columns = {"events": "k", "exposure": "n"}
        a, b = spread**-2, np.exp(-location) / spread**2
        log_weights += np.sum(
            special.gammaln(a + k) - special.gammaln(a) + a * np.log(b) - (a + k) * np.log(b + n),
            axis=0,
        )
    # Rejection leaves independent draws.
    kept = np.log(rng.random(log_weights.size)) < log_weights - log_weights.max()
    a, b = a[kept], b[kept]
    assert a.size > 20_000
    if family == "beta-bernoulli":
        theta = rng.beta(a + k, b + n - k)
        prior = stats.beta(a, b)
    else:
        theta = rng.gamma(a + k, 1 / (b + n))
        prior = stats.gamma(a, scale=1 / b)
    result = fit(counts, family, **columns, learn_prior=True, control=2, exact_only=True)
    assert_matches_draws(summary_table(result), theta, control=1)
    draws = {"mean": prior.mean(), "sd": prior.std(), "new_group": prior.rvs(random_state=rng)}
    assert_quantiles(result["population"].to_dataset().to_dataframe().reset_index(), draws)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (FLAT, {"control": "Old"}, "must name a group.*'old', 'b'"),
        (FLAT, {"control": ["old"]}, "the name of one group"),
        (FLAT, {"lower_is_better": "no"}, "True or False"),
        ({"old": FLAT, "b": FLAT}, {}, "no prior for 'c'"),
        (dict.fromkeys(["old", "b", "c", "d"], FLAT), {}, "no group named 'd'"),
        ({"old": FLAT, "b": 3}, {}, "the model for group 'b' must be a model"),
        ({}, {}, "one for each group"),
        ({"old": FLAT, "b": GammaPoisson(shape=1, rate=1)}, {}, "one family"),
        ({"old": FLAT}, {"learn_prior": True}, "one prior for all"),
        ({"old": FLAT}, {"alpha": 2}, "leave out alpha"),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(ValueError, match=message):
        fit(ARMS, model, **COUNTS, **options)


def test_one_group_has_no_control_and_groups_share_their_noise():
    with pytest.raises(ValueError, match="at least two groups"):
        fit(ARMS[:1], FLAT, **COUNTS, control="old")
    models = {
        arm: NormalNormal(prior_mean=0, prior_sd=9, noise_sd=sd)
        for sd, arm in enumerate(ARMS["arm"], 1)
    }
    with pytest.raises(ValueError, match="differ only in their priors"):
        fit(ARMS, models, column="k", by="arm")
