"""A user's estimators: their measures by hand, their failures, and the list of replications."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from conjugacy import (
    BetaBernoulli,
    Estimate,
    comparison_table,
    paper_table,
    replication_table,
    summary_table,
    sweep,
)
from conjugacy.sweeping.for_pymc import replications
from conjugacy.sweeping.report.model_findings import findings
from sweeping.plain_models import NOISE_SD, average, means, z_interval

R = 600  # more than one task
OSLO = "quantity == 'effect[Oslo]'"


def swept(estimators, **options):
    usual = {"theta": {"effect": [1, 0]}, "exact_only": True, "replications": R}
    return sweep(means, estimators=estimators, **usual | options)


def shrunken_t(y):
    mean = 0.7 * y.mean(axis=0)
    se = y.std(axis=0, ddof=1) / len(y) ** 0.5
    return {"effect": Estimate(mean, se=se, lower=mean - se, upper=mean + 2 * se)}


def failing(y):
    """In each way that it can, whenever the first value for Oslo is above its true value."""
    if y[0, 0] < 1:
        return shrunken_t(y)
    ways = [
        np.nan,
        {"effect": np.nan},
        {"effect": [np.inf, 0]},
        {"effect": Estimate([0, 0], se=[np.nan, 1])},
        {"effect": Estimate([0, 0], lower=[np.nan, -1], upper=1)},
    ]
    return ways[int(1e6 * y[0, 0]) % len(ways)]


@pytest.fixture(scope="module")
def result():
    estimators = {"t": shrunken_t, "failing": failing, "z": z_interval, "plain": average}
    return swept(estimators, null={"effect": 0.2})


def by_hand(rows):
    """Morris, White and Crowther's formulas."""
    error = rows["estimate"] - rows["truth"]
    return {
        "bias": error.mean(),
        "variance": rows["estimate"].var(),
        "mse": (error**2).mean(),
        "empirical_se": rows["estimate"].std(),
        "mean_absolute_error": error.abs().mean(),
        "model_se": (rows["se"] ** 2).mean() ** 0.5,
        "coverage": rows["truth"].between(rows["lower"], rows["upper"]).mean(),
        "bias_eliminated_coverage": rows.eval("lower <= estimate.mean() <= upper").mean(),
        "width": (rows["upper"] - rows["lower"]).mean(),
        "power": (rows["lower"] > 0.2).mean(),
    }


def listed(result, estimator):
    rows = replication_table(result).query(f"{OSLO} and estimator == '{estimator}'")
    return rows.set_index("replication")


def figures(table, estimator):
    return table.query(f"{OSLO} and estimator == '{estimator}'").set_index("measure")


def test_every_measure_follows_from_the_replications(result):
    found = figures(summary_table(result), "t")
    assert found["value"].to_dict() == pytest.approx(by_hand(listed(result, "t")) | {"failures": 0})
    assert (found["replications"] == R).all()
    plain = figures(summary_table(result), "plain").index
    assert {"coverage", "width", "power", "model_se"}.isdisjoint(plain)


def test_a_known_interval_has_its_known_figures(result):
    se = NOISE_SD / 8**0.5
    exact = {"coverage": 0.95, "empirical_se": se, "model_se": se, "bias_eliminated_coverage": 0.95}
    exact |= {
        "power": stats.norm.sf(1.96 - 0.8 / se),
        "mean_absolute_error": se * (2 / np.pi) ** 0.5,
    }
    found = figures(summary_table(result), "z").loc[list(exact)]
    assert (abs(found["value"] - list(exact.values())) < 4 * found["mcse"] + 1e-12).all()
    # Their formula for Normal estimates, whose kurtosis is known here to about 7%.
    assert found.loc["empirical_se", "mcse"] == pytest.approx(se / (2 * (R - 1)) ** 0.5, rel=0.25)


def test_failures_are_counted_and_each_figure_says_what_it_rests_on(result):
    rows = listed(result, "failing")
    kept = rows[rows["converged"]]
    assert abs(len(kept) - R / 2) < 4 * (R / 4) ** 0.5
    assert rows.loc[~rows["converged"], ["estimate", "se", "lower", "upper"]].isna().all(axis=None)
    found = figures(summary_table(result), "failing")
    assert found["value"].to_dict() == pytest.approx(
        by_hand(kept) | {"failures": 1 - len(kept) / R}
    )
    assert set(found.drop("failures")["replications"]) == {len(kept)}
    assert f"{R - len(kept)} of {R} data sets" in " ".join(findings(result))
    assert ("failures", "failing") in paper_table(result, "bias")


def test_a_difference_rests_on_the_data_sets_that_both_have(result):
    ours = listed(result, "failing").query("converged")
    theirs = listed(result, "z").loc[ours.index]
    found = figures(comparison_table(result, baseline="z"), "failing").drop("failures")
    expected = {name: value - by_hand(theirs)[name] for name, value in by_hand(ours).items()}
    assert found["difference"].to_dict() == pytest.approx(expected)
    assert set(found["replications"]) == {len(ours)}
    gaps = (ours["estimate"] - 1) ** 2 - (theirs["estimate"] - 1) ** 2
    assert found.loc["mse", "mcse"] == pytest.approx(gaps.sem())


def test_paired_errors_match_the_spread_of_differences_over_independent_sweeps():
    """Each of many quantities has data of its own, and the same true value."""

    def many():
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("effect", shape=150), NOISE_SD, observed=np.zeros((8, 150)))
        return model

    estimators = {"t": shrunken_t, "z": z_interval}
    options = {"theta": {"effect": 1}, "null": {"effect": 0}, "replications": 200}
    table = comparison_table(sweep(many, estimators=estimators, exact_only=True, **options), "z")
    by_measure = table.query("measure != 'failures'").groupby("measure")
    ratios = by_measure["difference"].std() / by_measure["mcse"].mean()
    assert len(ratios) == 10
    assert (abs(ratios - 1) < 4 / (2 * 149) ** 0.5).all()


def test_an_estimator_that_always_fails_has_only_that_figure():
    result = swept({"never": lambda y: {"effect": np.nan}, "plain": average}, replications=20)
    assert figures(summary_table(result), "never")["value"].to_dict() == {"failures": 1}
    assert "Failures of never" in " ".join(findings(result))


def test_a_one_sided_interval_has_coverage_and_no_width():
    def above(y):
        return {"effect": Estimate(y.mean(axis=0), lower=z_interval(y, 1.645)["effect"].lower)}

    found = figures(summary_table(swept({"above": above})), "above")
    assert abs(found.loc["coverage", "value"] - 0.95) < 4 * found.loc["coverage", "mcse"]
    assert "width" not in found.index


def test_two_sides_add_up():
    def power(alternative):
        result = swept(
            {"z": partial(z_interval, reach=1)}, null={"effect": 1}, alternative=alternative
        )
        return figures(summary_table(result), "z").loc["power", "value"]

    sides = [power("greater"), power("less")]
    assert min(sides) > 0
    assert power("two-sided") == pytest.approx(sum(sides))


def test_past_the_limit_the_first_replications_are_listed(result, monkeypatch, caplog):
    monkeypatch.setattr(replications, "MAX_LISTED", 4 * 300)
    short = swept({"t": shrunken_t, "z": z_interval}, null={"effect": 0.2})
    assert "lists the first 300 of each cell's 600" in caplog.text
    assert listed(short, "t")["estimate"].equals(listed(result, "t")["estimate"][:300])
    counts = figures(summary_table(short), "t")["replications"]
    assert counts[counts < R].to_dict() == {"bias_eliminated_coverage": 300}
    assert set(comparison_table(short, "z")["replications"]) == {300}


def test_a_family_takes_an_estimate_as_it_takes_three_numbers():
    def as_tuple(n, successes):
        return successes / n, successes / n - 0.2, successes / n + 0.2

    def as_estimate(n, successes):
        value, lower, upper = as_tuple(n, successes)
        return Estimate(value, lower=lower, upper=upper)

    model = BetaBernoulli(alpha=2, beta=5)
    estimators = {"a": as_tuple, "b": as_estimate}
    result = sweep(model, n=9, theta=0.3, estimators=estimators, replications=0)
    table = comparison_table(result, "a").query("estimator == 'b'")
    assert {"bias", "coverage", "width"} <= set(table["measure"])
    assert (table["difference"] == 0).all()
