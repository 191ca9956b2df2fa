"""Each finding on a sweep of a PyMC model, on either side of its line."""

import numpy as np
import pytest
from scipy import stats

from conjugacy.sweeping.report.model_failures import gatherings
from conjugacy.sweeping.report.model_findings import findings
from conjugacy.sweeping.report.model_tables import short_table, short_table_title
from conjugacy.sweeping.report.reader import SweepReader
from synthetic_sweeps import put, synthetic

FIXED = [{"slope": 0.8}]
PAIR_LIMIT = stats.t(499).isf(0.0005 / 6)  # for the six tests of two methods


def finding(result, opening):
    return " ".join(text for text in findings(result) if text.startswith(opening))


def elements(count):
    return [f"beta[{index}]" for index in range(count)]


def test_the_findings_open_with_what_was_studied():
    result = synthetic(
        ["slope", *elements(3)], n=[20, 50], grid={"scale": [0.5, 5]}, theta=FIXED, truth="heavy"
    )
    assert findings(result)[0].startswith(
        "Studied the model “means” on 500 simulated data sets in each of 4 cells (n = 20 and 50; "
        "scale = 0.5 and 5), with fixed true values (slope = 0.8; the rest are drawn). The data "
        "come from heavy. The figures are for slope and 3 elements of beta. "
        "All 2,000 fits converged."
    )


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_bias_shows_past_a_limit_that_grows_with_the_figures(count, sign):
    result = synthetic(elements(count), theta=[{"beta": 0}])
    limit = stats.t(499).isf(0.0005 / count)
    put(result, "bias", sign * 0.99 * limit * 0.01, 0.01)
    assert "none shows" in finding(result, "Bias")
    put(result, "bias", sign * 1.01 * limit * 0.01, 0.01)
    assert "shows a bias for beta[0]." in finding(result, "Bias")


def test_the_worst_bias_is_the_largest_share_of_its_risk():
    result = synthetic(n=[20, 50], grid={"scale": [0.2, 100]}, theta=FIXED)
    put(result, "bias", -0.4, 0.01, row=0)
    put(result, "mse", 0.2, 0.01, row=0)
    put(result, "bias", -0.6, 0.01, row=2)
    put(result, "mse", 0.9, 0.01, row=2)
    text = finding(result, "Bias")
    assert "for slope, in 2 of 4 cells" in text
    assert "at n = 20, scale = 0.2, where it is −0.400 ± 0.010 on a true value of 0.8" in text
    assert "80% of the risk (MSE). At n = 50 that bias is −0.600 ± 0.010." in text


def test_no_bias_comes_with_the_most_that_could_be_hidden():
    result = synthetic(theta=FIXED)
    put(result, "mse", 4, 0.1)
    put(result, "bias", 0.1, 0.1)
    assert f"at most {np.ceil(5 + 5 * stats.t(499).isf(0.0005)):.0f}%" in finding(result, "Bias")
    assert "could hide one of any size" in finding(synthetic(replications=4), "Bias")


@pytest.mark.parametrize(
    ("settings", "blames_the_fit"),
    [({}, True), ({"truth": "other"}, False), ({"protocol": ["posterior"]}, False)],
)
def test_only_the_models_own_prior_promises_no_bias_and_right_coverage(settings, blames_the_fit):
    result = synthetic(**settings)
    put(result, "bias", 0.1, 0.01)
    put(result, "coverage", 0.8, 0.02)
    assert ("calibrate" in finding(result, "Bias")) == blames_the_fit
    assert ("calibrate" in finding(result, "Coverage")) == blames_the_fit


@pytest.mark.parametrize("count", [1, 100])
def test_coverage_is_judged_by_the_binomial_count(count):
    result = synthetic(elements(count), theta=[{"beta": 0}])
    covered = stats.binom(500, 0.95)
    fewest = covered.ppf(0.0005 / count)
    most = covered.isf(0.0005 / count)
    for hits, words in [
        (fewest - 1, "cover too rarely for beta[0]"),
        (fewest, "not shown to differ"),
        (most, "not shown to differ"),
        (most + 1, "more often than stated for beta[0]"),
    ]:
        put(result, "coverage", hits / 500, 0.01)
        assert words in finding(result, "Coverage")


def test_the_coverage_ruled_out_is_clopper_and_pearsons():
    result = synthetic()
    put(result, "coverage", 0.94, 0.01)
    low = stats.binomtest(470, 500).proportion_ci(0.999).low
    assert f"below {np.floor(100 * low):.0f}% is ruled out" in finding(result, "Coverage")


def always_covering(replications):
    """Two of eight cells, with 16 figures in all."""
    result = synthetic(
        ["slope", "sigma"], n=range(10, 18), theta=[{"slope": 0}], replications=replications
    )
    for row in range(16):
        put(result, "coverage", 1 if row in (0, 2) else 0.95, 0.01, row)
        put(result, "width", row + 1, 0.01, row)
    return finding(result, "Coverage")


def test_intervals_that_always_cover_come_with_the_tests_limit_and_their_widths():
    needed = next(
        count for count in range(1, 999) if stats.binom.pmf(count, count, 0.95) < 0.0005 / 16
    )
    text = always_covering(200)
    assert "not shown to be below 95%" in text
    assert f"too high a coverage, even 200 of 200: that takes {needed} replications" in text
    assert "for slope, in 2 of 8 cells, with a mean width of 1 to 3 for slope." in text
    assert "Elsewhere the mean width is 2 to 16 for sigma and 5 to 15 for slope." in text
    assert "more often than stated" not in always_covering(needed - 1)
    assert "more often than stated" in always_covering(needed)
    assert "could not have found" not in always_covering(needed)


def test_a_close_comparison_gives_the_difference_that_could_be_hidden():
    result = synthetic(estimators=["ols"])
    put(result, "mse", 2, 0.1)
    put(result, "mse", 2.1, 0.1, estimator="ols")
    put(result, "excess_mse", 0.1, 0.2, estimator="ols")
    hidden = np.ceil(100 * (0.1 + 0.2 * PAIR_LIMIT) / 2.1)
    assert f"a difference of up to {hidden:.0f}% could remain" in finding(result, "Lowest risk")


def test_two_failures_are_too_few_to_show_where_they_gather():
    result = synthetic(fails=lambda truth, rng: truth >= np.sort(truth)[-2])
    assert "too few for a test" in finding(result, "MCMC FAILED")


def test_a_trifling_gap_in_coverage_is_no_finding():
    result = synthetic(replications=100_000)
    put(result, "coverage", 0.9451, 0.0007)
    assert "too rarely" not in finding(result, "Coverage")
    put(result, "coverage", 0.9449, 0.0007)
    assert "too rarely" in finding(result, "Coverage")


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        (1.01, ": posterior mean, by"),
        (0.99, "too close"),
        (-0.99, "too close"),
        (-1.01, ": ols, by"),
    ],
)
def test_risks_are_compared_by_their_paired_error(limits, words):
    result = synthetic(estimators=["ols"])
    excess = limits * PAIR_LIMIT * 0.01
    put(result, "mse", 1, 0.1)
    put(result, "mse", 1 + excess, 0.1, estimator="ols")
    put(result, "excess_mse", excess, 0.01, estimator="ols")
    assert words in finding(result, "Lowest risk")
    put(result, "excess_mse", excess, 0.01, estimator="ols", dominated=True)
    assert "too close" in finding(result, "Lowest risk")


def test_the_posterior_mean_wins_near_the_prior_mean_and_loses_far_from_it():
    result = synthetic(grid={"scale": [0.2]}, theta=[{"slope": 0}, *FIXED], estimators=["ols"])
    text = finding(result, "Lowest risk")
    near, far = text.split("; ")
    assert "posterior mean at slope = 0, by 80." in near  # 1 − (20 / 45)², on any data
    assert far.startswith("ols at slope = 0.8, by")


def test_no_finding_rests_on_a_dominated_figure():
    result = synthetic(["slope", "tau"], theta=[{"slope": 0, "tau": 0}], estimators=["ols"])
    put(result, "bias", 50, 1, row=1, dominated=True)
    put(result, "mse", 1e6, 1, row=1, dominated=True)
    put(result, "mse", 1e6, 1, row=0, estimator="ols", dominated=True)
    assert "none shows" in finding(result, "Bias")
    assert "leaves out 1 unreliable figure" in finding(result, "Bias")
    assert not finding(result, "Lowest risk")
    assert "(bias and risk (MSE)) for slope and tau" in finding(result, "Unreliable")
    assert short_table(result, 10)["bias"].tolist()[2] == "50*"
    assert "* Dominated" in short_table_title(result, 10)


def test_a_bias_is_not_weighed_against_a_dominated_risk():
    result = synthetic()
    put(result, "bias", 1, 0.01)
    assert "shows a bias" in finding(result, "Bias")
    put(result, "mse", 1e6, 1, dominated=True)
    assert not finding(result, "Bias")


def test_a_quantity_that_is_cut_off_or_constant_has_no_finding():
    result = synthetic(["slope", "mu", "one"], theta=[{"slope": 0, "mu": 30}])
    result["summary"]["cut_off"].values[1] = True
    for measure in ("bias", "mse", "width", "coverage"):
        put(result, measure, 0, 0, row=2)
    assert "The figures are for slope." in findings(result)[0]
    assert "none shows" in finding(result, "Bias")
    assert "too rarely" not in finding(result, "Coverage")


@pytest.mark.parametrize(("alternative", "true", "false"), [("greater", 1, -1), ("less", -1, 1)])
def test_power_is_told_from_false_successes(alternative, true, false):
    cases = [{"slope": true}, {"slope": false}, {"slope": 0}]
    result = synthetic(theta=cases, null={"slope": 0}, alternative=alternative)
    for row, power in enumerate([0.8, 0.01, 0.03]):
        put(result, "power", power, 0.01, row=row)
    text = finding(result, "Power")
    assert "truly is, the chance of success is 80.0% ± 1.0%" in text
    assert "false success is from 1.0% ± 1.0%" in text
    assert "to 3.0% ± 1.0% (slope at slope = 0)" in text


def test_each_element_is_judged_against_its_own_null():
    result = synthetic(elements(2), theta=[{"beta": 1}], null={"beta": 0})
    result.attrs["settings"] = result.attrs["settings"].replace('{"beta": 0}', '{"beta": [0, 2]}')
    believed, doubted = finding(result, "Power").split("Where it is not")
    assert "(beta[0])" in believed
    assert "(beta[1])" in doubted


@pytest.mark.parametrize(
    ("fails", "where"),
    [
        (lambda truth, rng: truth < -1.5, "low"),
        (lambda truth, rng: truth > 1.5, "high"),
        (lambda truth, rng: abs(truth) > 1.8, "far from its median"),
        (lambda truth, rng: abs(truth) < 0.1, "near its median"),
    ],
)
def test_failures_come_first_with_the_true_values_at_which_they_gather(fails, where):
    result = synthetic(["tau", "mu"], fails=fails)
    failed = result["diagnostics"]["failed_fits"].values[0]
    text = findings(result)[1]
    assert text.startswith(f"MCMC FAILED in {failed} of 500 fits.")
    assert "mcmc_unconverged" in text
    assert f"the true tau is {where}:" in text
    assert "also depend" not in text
    assert "converged." not in findings(result)[0]
    assert finding(result, "Coverage").startswith("Coverage (unconverged fits included)")
    assert short_table(result, 10)["coverage"].str.endswith("†").all()


@pytest.mark.parametrize(("failed", "has_findings"), [(50, True), (51, False)])
def test_no_finding_rests_on_a_cell_where_over_a_tenth_failed(failed, has_findings):
    result = synthetic(fails=lambda truth, rng: np.arange(500) < failed)
    assert bool(finding(result, "Bias")) == has_findings
    assert ("No finding rests" in finding(result, "MCMC FAILED")) != has_findings


@pytest.mark.parametrize("theta", [[], [{"mu": 0}]])
def test_many_failures_under_the_prior_point_to_the_posterior(theta):
    result = synthetic(theta=theta, fails=lambda truth, rng: np.arange(500) < 100)
    assert ("protocol='posterior'" in finding(result, "MCMC FAILED")) == (not theta)


def test_a_sweep_with_nothing_wrong_in_it_rarely_raises_an_alarm():
    alarms = 0
    leads = 0
    runs = 10
    for seed in range(runs):
        result = synthetic(elements(40), seed=seed, fails=lambda truth, rng: rng.random(500) < 0.05)
        alarms += "calibrate" in " ".join(findings(result))
        leads += any(each.where for each in gatherings(SweepReader(result)))
    assert alarms <= stats.binom(runs, 0.002).isf(0.001)
    assert leads <= stats.binom(runs, 0.01).isf(0.001)


def test_a_short_table_has_the_worst_of_many_quantities():
    result = synthetic(["mu", *elements(100)], n=[5, 20, 80], theta=[{"mu": 0, "beta": 0}])
    put(result, "coverage", 0.5, 0.02, row=101 + 38)
    table = short_table(result, 12)
    assert len(table) == 12
    assert table.query("quantity == 'beta[37]' and n == '20'")["coverage"].item() == "50±2%"
    assert "mu" in table["quantity"].tolist()
    assert "12 of 303 rows" in short_table_title(result, 12)
