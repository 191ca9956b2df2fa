"""Rows of unequal size whose own θ varies."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from conjugacy import BetaBernoulli, GammaPoisson, NormalNormal, fit, summary_table
from conjugacy.fitting.report.findings import findings

SIZES = {
    "equal": np.full(30, 1000),
    "skewed": 20_000 // np.arange(1, 31),
    "dominated": np.r_[30_000, np.full(29, 1000)],
}
COLUMNS = {
    "beta-bernoulli": {"successes": "y", "trials": "n"},
    "gamma-poisson": {"events": "y", "exposure": "n"},
    "normal-normal": {"column": "y", "se": "se"},
}
POPULATIONS = [
    BetaBernoulli(alpha=20, beta=180),
    GammaPoisson(shape=20, rate=200),
    NormalNormal(prior_mean=0.1, prior_sd=0.02, noise_sd=0.3),
]


def fitted(family, y, n, groups="a"):
    frame = pd.DataFrame({"y": y, "n": n, "se": 0.3 / np.sqrt(np.maximum(n, 1)), "g": groups})
    return fit(frame, family, **COLUMNS[family], by="g", flat_prior=True, exact_only=True)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("population", POPULATIONS, ids=str)
def test_the_widened_interval_covers_and_identical_arms_seldom_differ(population, sizes):
    groups = 1000
    rng = np.random.default_rng(0)
    n = np.tile(SIZES[sizes], groups)
    y = population.likelihood.simulate(rng, n, population.prior.rvs(n.size, rng))
    table = fitted(population.family, y, n, np.arange(n.size) // 30)["adjusted"]
    covered = np.sum((table["lower"].values < 0.1) & (table["upper"].values > 0.1))
    assert stats.binomtest(covered, groups, 0.95).pvalue > 1e-4
    gaps = np.diff(table["posterior_mean"].values.reshape(-1, 2)).ravel()
    errors = np.hypot(*table["posterior_sd"].values.reshape(-1, 2).T)
    assert np.sum(np.abs(gaps) > 1.96 * errors) <= stats.binom.isf(1e-4, gaps.size, 0.05)


def test_groups_that_seem_calm_by_chance_share_the_scatter_of_the_rest():
    groups = 1000
    rng = np.random.default_rng(0)
    y = rng.normal(0.1, 0.07, 2 * groups)
    table = fitted("normal-normal", y, 1000, np.arange(y.size) // 2)["adjusted"]
    covered = np.sum((table["lower"].values < 0.1) & (table["upper"].values > 0.1))
    assert covered >= stats.binom.ppf(1e-4, groups, 0.95)


def test_the_variance_between_rows_maximises_the_restricted_likelihood():
    n = SIZES["skewed"]
    y = np.random.default_rng(0).normal(0.1, np.sqrt(0.02**2 + 0.09 / n))

    def loss(sd):
        weights = 1 / (sd**2 + 0.09 / n)
        squares = weights @ (y - np.average(y, weights=weights)) ** 2
        return squares + np.log(weights.sum()) - np.log(weights).sum()

    sd = optimize.minimize_scalar(loss, bounds=(0, 0.1), options={"xatol": 1e-9}).x
    result = fitted("normal-normal", y, n)
    assert result["adjusted"]["between_sd"].item() == pytest.approx(sd, rel=1e-3)
    (row,) = summary_table(result).itertuples()
    weighted = np.average(y, weights=1 / (sd**2 + 0.09 / n))
    assert row.adjusted_mean == pytest.approx(weighted, abs=1e-6)
    assert row.mle == pytest.approx(np.average(y, weights=n))
    first, *others = findings(result)
    assert "Rows count as independent" in first
    assert f"weighted MLE {weighted:.4f}" in " ".join(others)


@pytest.mark.parametrize("family", ["beta-bernoulli", "gamma-poisson"])
def test_awkward_rows_give_an_interval_around_their_rates(family):
    """Rows of all or nothing, rows of one trial, and groups of one row or without an event."""
    rng = np.random.default_rng(0)
    for _ in range(10):
        n = rng.choice([1, 2, 50, 10**6], 24)
        y = rng.binomial(n, rng.choice([0, 1, 0.01, 0.5], n.size))
        groups = rng.geometric(0.4, n.size)
        table = fitted(family, y, n, groups)["adjusted"].to_dataset().to_dataframe()
        rates = pd.Series(y / n).groupby(groups.astype(str))
        assert table["mle"].sort_index().between(rates.min() - 1e-12, rates.max() + 1e-12).all()
        assert (table["discount"] >= 1).all()
        assert (table["lower"] < table["upper"]).all()


def test_a_group_of_one_row_takes_the_scatter_of_the_others():
    result = fitted(
        "beta-bernoulli", [50, 150, 60, 140, 0, 1000], [1000] * 4 + [0, 10_000], list("aaaaab")
    )
    sd_of_a, sd_of_b = result["adjusted"]["between_sd"].values
    assert sd_of_b == pytest.approx(sd_of_a)
    assert result["adjusted"]["posterior_sd"].values[1] > sd_of_a


def test_scatter_too_slight_to_prove_gets_a_caution_only_where_large_rows_dominate():
    y = np.r_[100, np.tile([88, 112], 15)[:29]]
    assert "few large rows" not in " ".join(findings(fitted("beta-bernoulli", y, SIZES["equal"])))
    y[0] = 3000
    result = fitted("beta-bernoulli", y, SIZES["dominated"])
    assert "adjusted" not in result
    assert "few large rows" in " ".join(findings(result))
