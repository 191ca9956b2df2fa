"""The finding that measurements are not Normal."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from conjugacy import fit
from conjugacy.fitting.normality import check_normality
from conjugacy.fitting.report.findings import findings
from fit_groups import groups_read

FAMILY = "normal-inverse-gamma"
OPTIONS = {"column": "y", "by": "g", "flat_prior": True, "exact_only": True}


def normal_scores(size):
    return stats.norm.ppf((np.arange(size) + 0.5) / size)


def fitted(y, groups="a", family=FAMILY, **options):
    return fit(pd.DataFrame({"y": y, "g": groups}), family, **OPTIONS, **options)


def is_normal(values):
    """A group for each row of the array."""
    frame = pd.DataFrame({"y": values.ravel(), "g": np.indices(values.shape)[0].ravel()})
    return check_normality(groups_read(frame, FAMILY, **OPTIONS), with_shape=True)["normal"]


@pytest.mark.parametrize("options", [{}, {"family": "normal-normal", "noise_sd": 5}], ids=str)
def test_a_code_for_a_missing_value_is_named_first(options):
    y = np.r_[np.nan, np.insert(70 + 5 * normal_scores(39), 15, -999)]
    first = findings(fitted(y, **options))[0]
    assert first.startswith("The data are NOT NORMAL: the value −999 in row 17 is an outlier")
    assert "have the mean 70.00" in first
    assert "Do not trust the estimate" in first


def test_a_repeated_code_does_not_hide_itself():
    y = np.r_[70 + 5 * normal_scores(25), 70 + 5 * normal_scores(25), np.full(15, -999)]
    first = findings(fitted(y, ["a"] * 25 + ["b"] * 40))[0]
    assert "in group b, the value −999 in row 51 and 14 other rows is an outlier" in first


def test_outliers_that_hide_each_other_are_heavy_tails():
    first = findings(fitted(np.r_[70 + 5 * normal_scores(40), -999, 999, -998, 998]))[0]
    assert "heavy tails" in first
    assert "the farthest is −999 in row 41" in first


@pytest.mark.parametrize(("p", "normal"), [(0.0021, True), (0.0019, False)])
def test_an_outlier_is_judged_as_grubbs_judges_it(p, normal):
    others = stats.zscore(normal_scores(9), ddof=1)
    outlier = stats.t.isf(p / 20, 8) * np.sqrt(1 + 1 / 9)
    result = fitted(np.r_[others, outlier], family="normal-normal", noise_sd=2)
    assert json.loads(result.notes)["normality"]["normal"] == normal


def test_skewed_values_spoil_sigma_and_with_many_values_spare_theta():
    y = stats.beta.ppf((np.arange(2000) + 0.5) / 2000, 1, 4)
    result = fitted(y)
    assert json.loads(result.notes)["normality"]["shape"]["skewness"] == pytest.approx(
        stats.skew(y)
    )
    first = findings(result)[0]
    assert "skewed to the right" in first
    assert "Do not trust σ's interval" in first
    assert "θ's interval depends much less" in first


def test_a_shape_too_slight_to_matter_is_let_pass():
    y = stats.gamma.ppf(stats.norm.cdf(normal_scores(50_000)), 100)
    assert stats.skewtest(y).pvalue < 1e-9
    assert is_normal(y[None])


def test_groups_too_small_to_judge_alone_are_judged_together():
    y = np.tile(np.exp(normal_scores(8)), 30)
    assert is_normal(y[None, :8])
    assert "taking the groups together" in findings(fitted(y, np.arange(y.size) // 8))[0]


def test_lognormal_values_are_usually_found():
    runs = 50
    values = np.random.default_rng(0).lognormal(0, 1, (runs, 1, 40))
    assert sum(map(is_normal, values)) <= stats.binom.isf(1e-3, runs, 0.1)


@pytest.mark.parametrize("shape", [(1, 3), (1, 40), (1, 5000), (200, 4)], ids=str)
def test_normal_values_seldom_raise_an_alarm_even_when_rounded(shape):
    runs = 60
    values = np.random.default_rng(0).normal(70, 3, (runs, *shape))
    if shape[0] > 1:
        values = values.round()
        values[..., 0] += np.ptp(values, axis=-1) == 0  # a flat prior needs some spread
    assert runs - sum(map(is_normal, values)) <= stats.binom.isf(1e-3, runs, 0.01)
