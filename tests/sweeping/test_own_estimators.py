"""Users' estimators and intervals, and the HDI, in a sweep of a family."""

import numpy as np
import pytest

from conjugacy import BetaBernoulli, NormalInverseGamma, plots, summary_table, sweep

MODEL = BetaBernoulli(alpha=2, beta=5)
ADDED = {"successes": 2}


def add_two(n, successes):
    return (successes + ADDED["successes"]) / (n + 4)


def wald(n, successes):
    rate = successes / n
    reach = 1.96 * np.sqrt(rate * (1 - rate) / n)
    return rate - reach, rate + reach


def both(n, successes):
    return add_two(n, successes), *wald(n, successes)


def figures_of(result):
    keys = ["estimator", "n", "protocol", "measure"]
    return summary_table(result).pivot(index=keys, columns="method", values=["value", "mcse"])


def assert_simulation_agrees(figures):
    gaps = figures["value", "simulated"] - figures["value", "exact"]
    assert (gaps.abs() <= 4 * figures["mcse", "simulated"] + 1e-12).all()


@pytest.fixture(scope="module")
def result():
    estimators = {"add $two$": add_two, "Wald": wald, "both": both, "HDI": "hdi"}
    return sweep(MODEL, n=[0, 20], theta=0.3, estimators=estimators, exact_only=True)


def test_each_rule_has_the_exact_and_simulated_rows_that_suit_it(result):
    figures = figures_of(result).loc[["add $two$", "Wald", "both", "HDI"]]
    assert_simulation_agrees(figures.query("n > 0"))
    exact = figures["value", "exact"].xs(("fixed", 20), level=["protocol", "n"])
    assert set(exact["Wald"].index) == set(exact["HDI"].index) == {"coverage", "width"}
    assert exact["both"].to_dict() == {**exact["add $two$"], **exact["Wald"]}
    assert exact["both", "bias"] == pytest.approx(8 / 24 - 0.3)
    assert exact["HDI", "width"] == MODEL.width(n=20, theta=0.3, interval="hdi")
    assert set(figures.query("n == 0").index.unique("estimator")) == {"add $two$", "HDI"}


@pytest.mark.parametrize(
    ("measure", "names"),
    [
        ("mse", {r"add \$two\$", "both", "MLE"}),
        ("coverage", {"Wald", "HDI", "equal-tailed interval"}),
    ],
)
def test_the_figures_show_them(result, measure, names):
    [legend] = plots.plot_measure(result, measure).legends
    assert names <= {text.get_text() for text in legend.get_texts()}


def test_resuming_notices_a_change_in_what_a_function_reads(
    tmp_path, monkeypatch, caplog, blank_report
):
    def run(out):
        options = {"n": 9, "theta": 0.3, "replications": 10, "exact_only": True}
        return sweep(MODEL, **options, estimators={"mine": add_two}, out=out, overwrite=True)

    first = run(tmp_path / "out")
    assert run(tmp_path / "out").identical(first)
    assert not caplog.text
    monkeypatch.setitem(ADDED, "successes", 1)
    assert run(tmp_path / "out").identical(run(None))
    assert "Discarding the saved work of the estimator 'mine'" in caplog.text


@pytest.mark.slow
def test_an_unknown_sd_passes_its_sample_sd():
    model = NormalInverseGamma(prior_mean=0, strength=1, prior_noise_sd=1, noise_strength=12)

    def normal_interval(n, mean, sd):
        return mean, mean - 1.96 * sd / np.sqrt(n), mean + 1.96 * sd / np.sqrt(n)

    estimators = {"z": normal_interval, "HDI": "hdi"}
    result = sweep(model, n=5, theta=0.5, estimators=estimators, exact_only=True)
    assert_simulation_agrees(figures_of(result).loc[["z", "HDI"]])


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ({"mle": add_two}, "cannot be named 'mle'"),
        ({"mine": "hpd"}, "must be one of hdi"),
        ({"mine": lambda n, mean: mean}, "'mine'.*n and successes"),
        ({"mine": lambda n, successes: successes / successes}, "NaN for n=20, successes=0"),
        ([add_two], "a dict of functions"),
    ],
)
def test_bad_estimators_are_refused(estimators, message):
    with pytest.raises(ValueError, match=message):
        sweep(MODEL, n=20, theta=0.3, estimators=estimators, replications=0)
