import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

from conjugacy import BetaBernoulli, CustomPrior, NormalNormal, fit, load, summary_table
from conjugacy.cli.main import run
from conjugacy.fitting.report.findings import findings

AB = pd.DataFrame({"variant": ["A", "B"], "k": [12, 21], "n": [100, 110]})
COUNTS = {"successes": "k", "trials": "n"}
BETA = BetaBernoulli(alpha=2, beta=5)
# Rubin (1981), as in Bayesian Data Analysis.
SCHOOLS = pd.DataFrame({"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]})
EVENTS = pd.DataFrame(
    {"events": [0, 7, 30, 4, 11, 9, 2, 16], "years": [1.5, 4.25, 9, 3, 5, 2, 2, 7]}
)
ESTIMATES = [SCHOOLS, SCHOOLS[:3], SCHOOLS.assign(y=5.0), SCHOOLS.assign(se=0.5) * 1e-4]
SUCCESSES = [
    pd.DataFrame({"k": [0, 1, 4, 9, 3, 20], "n": [20, 15, 20, 30, 10, 40]}),
    pd.DataFrame({"k": [10] * 6, "n": 50}),
    pd.DataFrame({"k": [0, 3], "n": [8, 9]}),
]
LEARNED = {"learn_prior": True, "exact_only": True}


def assert_mcmc_agrees(result):
    table = summary_table(result)
    assert np.abs(table["mcmc_gap_in_mcse"].to_numpy()).max() < 4.5
    assert json.loads(result.notes)["divergences"] == 0


def test_two_groups():
    result = fit(AB, BETA, **COUNTS, by="variant")
    table, notes = summary_table(result), json.loads(result.notes)
    a, b = stats.beta(14, 93), stats.beta(23, 94)
    assert (
        list(table)[:8] == "group n mle posterior_mean posterior_sd lower upper shrinkage".split()
    )
    expected = [100, 0.12, a.mean(), a.std(), *a.interval(0.95), 7 / 107]
    np.testing.assert_allclose(table.iloc[0, 1:8].astype(float), expected, rtol=1e-12)
    tails = np.minimum(
        stats.betabinom.cdf(AB["k"], AB["n"], 2, 5), stats.betabinom.sf(AB["k"] - 1, AB["n"], 2, 5)
    )
    np.testing.assert_allclose(table["prior_predictive_tail"], tails, rtol=1e-8)

    def below(gap):
        return integrate.quad(
            lambda x: a.pdf(x) * b.cdf(x + gap), 0, 1, points=[0.13], epsabs=1e-12
        )[0]

    exact, mcmc = notes["difference"], notes["mcmc_difference"]
    assert [1 - below(0), below(exact["lower"]), below(exact["upper"])] == pytest.approx(
        [exact["prob_positive"], 0.025, 0.975]
    )
    assert abs(mcmc["prob_positive"] - exact["prob_positive"]) < 4.5 * mcmc["mcse"]
    assert_mcmc_agrees(result)
    at = result["sensitivity"].to_dataset().sel(group="A", strength=100)
    assert float(at["posterior_mean"]) == pytest.approx((12 + 100 * 2 / 7) / 200)


def test_three_ways_to_state_a_prior():
    ways = [
        {"alpha": 2, "beta": 5},
        {"prior_mean": 2 / 7, "strength": 7},
        {"prior_range": stats.beta(2, 5).interval(0.95)},
    ]
    for prior in ways:
        result = fit(AB, "beta-bernoulli", **COUNTS, **prior, exact_only=True)
        assert result["summary"]["posterior_mean"][0] == pytest.approx(14 / 107)
        assert "worth 7 observations" in " ".join(findings(result))
    with pytest.raises(ValueError, match="in one way"):
        fit(AB, "beta-bernoulli", **COUNTS, alpha=2, strength=3)


def test_the_noise_sd_is_asked_for_and_checked():
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(50, 3, 40)})
    prior = {"column": "y", "prior_mean": 0, "prior_sd": 10, "exact_only": True}
    with pytest.raises(ValueError, match=rf"needs noise_sd.*sample's sd is {frame['y'].std():.4g}"):
        fit(frame, "normal-normal", **prior)
    wrong, right = (fit(frame, "normal-normal", **prior, noise_sd=sd) for sd in (1, 3))
    assert "does NOT fit" in " ".join(findings(wrong))
    assert "fits the data" in " ".join(findings(right))
    assert "CONFLICT" in " ".join(findings(right))
    scatter = stats.chi2(39).cdf(39 * frame["y"].var() / 9)
    assert right["summary"]["noise_check_p"].item() == pytest.approx(2 * min(scatter, 1 - scatter))
    tail = stats.norm.sf(frame["y"].mean(), 0, np.sqrt(100 + 9 / 40))
    assert right["summary"]["prior_predictive_tail"].item() == pytest.approx(tail, rel=1e-4)


def test_standard_errors_weigh_rows():
    model = NormalNormal(prior_mean=2, prior_sd=5, noise_sd=1)
    table = summary_table(
        fit(SCHOOLS.assign(g=list("aaabbbbc")), model, column="y", se="se", by="g")
    )
    precision = np.r_[1 / 25, 1 / SCHOOLS["se"][:3] ** 2]
    assert table["posterior_mean"][0] == pytest.approx(
        np.average([2, 28, 8, -3], weights=precision)
    )
    assert table["posterior_sd"][0] == pytest.approx(precision.sum() ** -0.5)
    assert table["n"].tolist() == [3, 4, 1]
    assert table["mcmc_gap_in_mcse"].abs().max() < 4.5


@pytest.mark.slow
def test_robust_and_custom_priors():
    robust = fit(AB, "beta-bernoulli", **COUNTS, alpha=30, beta=70, robust_weight=0.2)
    expected = BetaBernoulli(alpha=30, beta=70).robustify(0.2).posterior(n=100, successes=12).mean()
    assert robust["summary"]["posterior_mean"][0] == pytest.approx(expected)
    custom = fit(AB, CustomPrior(build=lambda: pm.Beta("theta", 2, 5), likelihood=BETA), **COUNTS)
    closed = fit(AB, BETA, **COUNTS, exact_only=True)
    for column in ("posterior_mean", "lower", "map", "prior_predictive_tail"):
        np.testing.assert_allclose(custom["summary"][column], closed["summary"][column], rtol=1e-7)
    assert json.loads(custom.notes)["difference"] == pytest.approx(
        json.loads(closed.notes)["difference"]
    )
    assert "quadrature" in " ".join(findings(custom))
    assert_mcmc_agrees(robust)
    assert_mcmc_agrees(custom)


def test_event_rates():
    result = fit(EVENTS[:3], "gamma-poisson", events="events", exposure="years", shape=2, rate=1)
    np.testing.assert_allclose(
        result["summary"]["upper"],
        stats.gamma.ppf(0.975, [2, 9, 32], scale=1 / np.array([2.5, 5.25, 10])),
    )
    assert result["summary"]["prior_predictive_tail"][0] == pytest.approx(
        stats.nbinom.pmf(0, 2, 1 / 2.5)
    )
    assert_mcmc_agrees(result)
    learned = fit(EVENTS, "gamma-poisson", events="events", exposure="years", **LEARNED)
    log_mean, cv = np.meshgrid(np.linspace(-3, 7, 900), np.geomspace(1e-4, 30, 150))
    shape, rate = cv**-2, np.exp(-log_mean) / cv**2
    height = np.log(cv) + sum(
        stats.nbinom.logpmf(k, shape, rate / (rate + n)) for k, n in EVENTS.values
    )
    assert_matches(
        summary_table(learned).iloc[0],
        special.softmax(height),
        stats.gamma(shape, scale=1 / (rate + 1.5)),
    )


def assert_matches(row, weights, given):
    """Against a brute-force grid of hyperparameters, at the documented accuracy."""
    weights = weights / weights.sum()
    mean = np.sum(weights * given.mean())
    sd = np.sqrt(np.sum(weights * (given.var() + (given.mean() - mean) ** 2)))
    assert (row["posterior_mean"], row["posterior_sd"]) == pytest.approx((mean, sd), abs=1e-3 * sd)
    for end, level in (("lower", 0.025), ("upper", 0.975)):
        assert np.sum(weights * given.cdf(row[end])) == pytest.approx(level, abs=3e-4)
    return sd


@pytest.mark.parametrize("rows", ESTIMATES)
def test_a_learned_normal_prior(rows):
    result = fit(rows, "normal-normal", column="y", se="se", **LEARNED)
    y, se = rows["y"].to_numpy(), rows["se"].to_numpy()
    # Given τ, μ integrates out in closed form (Bayesian Data Analysis, section 5.4).
    tau = se[0] * np.geomspace(1e-6, 1e7, 4000)
    precisions = 1 / (se**2 + tau[:, None] ** 2)
    variance, centre = 1 / precisions.sum(axis=1), precisions @ y / precisions.sum(axis=1)
    fit_term = np.sum(np.log(precisions) - precisions * (y - centre[:, None]) ** 2, axis=1) / 2
    weights, pull = (
        special.softmax(np.log(tau * variance**0.5) + fit_term),
        se[0] ** 2 * precisions[:, 0],
    )
    given = stats.norm(
        y[0] + pull * (centre - y[0]), np.sqrt(se[0] ** 2 * (1 - pull) + pull**2 * variance)
    )
    row = summary_table(result).iloc[0]
    sd = assert_matches(row, weights, given)
    assert row["shrinkage"] == pytest.approx(weights @ pull, abs=1e-3)
    peak = optimize.minimize_scalar(
        lambda x: -weights @ given.pdf(x),
        bounds=(row["lower"], row["upper"]),
        options={"xatol": 1e-4 * sd},
    )
    assert row["map"] == pytest.approx(peak.x, abs=0.1 * sd)


@pytest.mark.parametrize("rows", SUCCESSES)
def test_a_learned_beta_prior(rows):
    result = fit(rows, "beta-bernoulli", **COUNTS, **LEARNED)
    k, n = rows["k"].tolist(), rows["n"].tolist()
    logit, log_strength = np.meshgrid(np.linspace(-9, 7, 900), np.linspace(-16, 20, 150))
    a, b = np.exp(log_strength) * special.expit(logit), np.exp(log_strength) * special.expit(-logit)
    height = (
        np.log(a * b)
        - 2.5 * log_strength
        + sum(stats.betabinom.logpmf(*pair, a, b) for pair in zip(k, n, strict=True))
    )
    table = summary_table(result)
    assert_matches(table.iloc[1], special.softmax(height), stats.beta(a + k[1], b + n[1] - k[1]))
    if len(set(k)) == 1:
        assert "finds no spread" in " ".join(findings(result))
        assert table["empirical_bayes"][0] == pytest.approx(0.2, abs=1e-4)
        assert table["posterior_sd"][0] > stats.beta(61, 241).std()
    elif len(k) > 2:
        best = optimize.minimize(lambda x: -stats.betabinom.logpmf(k, n, *np.exp(x)).sum(), [0, 1])
        a, b = np.exp(best.x)
        assert table["empirical_bayes"][1] == pytest.approx((a + k[1]) / (a + b + n[1]), rel=1e-3)


NORMAL_FLAGS = "--model normal-normal --column y --se se"
BETA_FLAGS = "--model beta-bernoulli --successes k --trials n"
GAMMA_FLAGS = "--model gamma-poisson --events events --exposure years"


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        (NORMAL_FLAGS, ESTIMATES[0]),
        (BETA_FLAGS, SUCCESSES[0]),
        *(pytest.param(NORMAL_FLAGS, rows, marks=pytest.mark.slow) for rows in ESTIMATES[1:]),
        *(pytest.param(BETA_FLAGS, rows, marks=pytest.mark.slow) for rows in SUCCESSES[1:]),
        pytest.param(GAMMA_FLAGS, EVENTS, marks=pytest.mark.slow),
    ],
)
def test_the_command_learns_a_prior_and_mcmc_agrees(flags, rows, tmp_path, unpainted):
    file = tmp_path / "groups.csv"
    out = tmp_path / "out"
    rows.to_csv(file, index=False)
    assert run(["fit", str(file), *flags.split(), "--learn-prior", "--out", str(out)]) == 0
    result = load(out)
    assert "population" in result
    assert_mcmc_agrees(result)


@pytest.mark.slow
def test_a_learned_prior_with_another_sampler_and_interval():
    spread_out = SCHOOLS.assign(se=3)
    options = {"column": "y", "se": "se", "learn_prior": True, "prob": 0.5, "sampler": "pymc-nuts"}
    result = fit(spread_out, "normal-normal", **options)
    assert_mcmc_agrees(result)
    # With equal errors, the most likely τ² is the estimates' variance less se².
    sd = 3 * np.sqrt(1 - 9 / spread_out["y"].var(ddof=0))
    row = summary_table(result).iloc[0]
    width = row["empirical_bayes_upper"] - row["empirical_bayes_lower"]
    assert width == pytest.approx(2 * stats.norm.ppf(0.75) * sd, rel=1e-4)


def test_an_improper_posterior_is_refused():
    with pytest.raises(ValueError, match=r"improper.*at least 3 groups"):
        fit(SCHOOLS[:2], "normal-normal", column="y", se="se", learn_prior=True)
    with pytest.raises(ValueError, match=r"improper.*both a success and a failure"):
        fit(
            pd.DataFrame({"k": [0, 5, 0], "n": [5, 5, 9]}),
            "beta-bernoulli",
            **COUNTS,
            learn_prior=True,
        )
