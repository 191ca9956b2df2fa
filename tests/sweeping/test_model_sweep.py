"""The figures of a sweep of a user's model, against those of two Normal means."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

from conjugacy import load, summary_table, sweep, write_report
from conjugacy.storage.results import settings_of
from conjugacy.sweeping.for_pymc import grid
from conjugacy.sweeping.for_pymc.adapter import ModelInference
from sweeping.plain_models import NOISE_SD, average, means, noisier

N = 8
SAMPLING_VARIANCE = NOISE_SD**2 / N
SHRINKAGE = SAMPLING_VARIANCE / (SAMPLING_VARIANCE + 1)
POSTERIOR_VARIANCE = SHRINKAGE
Z = 4.5  # for about a hundred comparisons


@pytest.fixture(scope="module")
def result():
    return sweep(
        means,
        theta=[{"effect": [2, -1]}],
        protocol=["fixed", "prior", "posterior"],
        quantities=["effect", "gap"],
        estimators={"average": average},
        null={"effect": 0},
        replications=300,
    )


def figure(result, measure, estimator="posterior_mean", quantity="effect[Oslo]", **labels):
    rows = summary_table(result)
    wanted = {"measure": measure, "estimator": estimator, "quantity": quantity, **labels}
    for column, value in wanted.items():
        rows = rows[rows[column] == value]
    assert len(rows) == 1
    return rows.iloc[0]


def assert_near(row, exact):
    assert abs(row["value"] - exact) < Z * row["mcse"]


def power_at(effect, threshold=0.975):
    critical = stats.norm.ppf(threshold) * np.sqrt(POSTERIOR_VARIANCE) / (1 - SHRINKAGE)
    return stats.norm.sf(critical, effect, np.sqrt(SAMPLING_VARIANCE))


def test_fixed_true_values(result):
    for quantity, truth in {"effect[Oslo]": 2, "effect[Lima]": -1, "gap": 3}.items():
        bias = figure(result, "bias", quantity=quantity, protocol="fixed")
        assert (bias["theta"], bias["case"]) == (truth, 0)
        assert_near(bias, -SHRINKAGE * truth)
    assert_near(figure(result, "power", protocol="fixed"), power_at(2))
    assert_near(figure(result, "mse", "average", protocol="fixed"), SAMPLING_VARIANCE)


def test_true_values_from_the_prior(result):
    assert_near(figure(result, "mse", protocol="prior"), POSTERIOR_VARIANCE)
    assert_near(figure(result, "coverage", protocol="prior"), 0.95)
    excess = figure(result, "excess_mse", "average", protocol="prior")
    assert_near(excess, SAMPLING_VARIANCE - POSTERIOR_VARIANCE)
    shrinkage = summary_table(result).query("measure == 'shrinkage'")
    assert shrinkage["protocol"].tolist() == ["prior"] * 3
    assert shrinkage[["theta", "case"]].isna().all(axis=None)
    for _, row in shrinkage.iterrows():
        assert_near(row, SHRINKAGE)


def test_true_values_from_the_posterior_and_refits_without_the_real_data(result):
    centre = 1 - SHRINKAGE  # the model's own data are all 1
    assert_near(figure(result, "bias", protocol="posterior"), -SHRINKAGE * centre)
    variance = (1 - SHRINKAGE) ** 2 * SAMPLING_VARIANCE + SHRINKAGE**2 * POSTERIOR_VARIANCE
    assert_near(figure(result, "variance", protocol="posterior"), variance)
    truth = result["estimates"]["truth"].sel(cell=6)
    assert stats.kstest(truth, stats.norm(centre, np.sqrt(POSTERIOR_VARIANCE)).cdf).pvalue > 1e-4


def test_the_result_is_saved_whole_and_arviz_reads_it(result, tmp_path, blank_report):
    write_report(result, tmp_path)
    assert load(tmp_path).identical(result)
    summary = az.summary(result, coords={"cell": 3, "fit": 1}, round_to="none")
    assert summary.index.tolist() == ["effect[Oslo]", "effect[Lima]", "gap"]
    listed = result["estimates"]["estimate"].sel(cell=[3, 4, 5]).isel(replication=1)
    np.testing.assert_allclose(summary["mean"], listed)
    assert result["estimates"].sizes["replication"] == 300


def test_power_on_the_lower_side():
    options = {"null": {"effect[Lima]": 0}, "threshold": 0.9, "alternative": "less"}
    result = sweep(means(), theta={"effect": -1}, replications=200, **options)
    assert_near(figure(result, "power", quantity="effect[Lima]"), power_at(1, 0.9))
    assert len(summary_table(result).query("measure == 'power'")) == 1


def test_data_from_a_function_with_more_noise_than_the_model_assumes():
    result = sweep(means, grid={"extra": [2]}, simulate=noisier, replications=200)
    variance = (1 - SHRINKAGE) ** 2 * 4 * SAMPLING_VARIANCE + SHRINKAGE**2
    covered = 2 * stats.norm.cdf(1.96 * np.sqrt(POSTERIOR_VARIANCE / variance)) - 1
    assert_near(figure(result, "coverage", quantity="effect[Lima]", extra=2), covered)
    np.testing.assert_array_equal(result["summary"]["theta"], [1, np.nan])
    assert "shrinkage" not in set(summary_table(result)["measure"])


def test_data_from_another_model():
    result = sweep(means, truth=lambda: means(scale=3.0), replications=200)
    risk = (1 - SHRINKAGE) ** 2 * SAMPLING_VARIANCE + SHRINKAGE**2 * 9
    assert_near(figure(result, "mse"), risk)
    assert "shrinkage" not in set(summary_table(result)["measure"])


def test_failed_fits_are_kept_apart_and_their_true_values_listed(monkeypatch):
    whole = sweep(means, replications=100)
    fit = ModelInference.fit

    def failing_when_high(*arguments):
        fits = fit(*arguments)
        return fits._replace(verdict=fits.verdict._replace(converged=fits.summary.mean[:, 0] < 1))

    monkeypatch.setattr(ModelInference, "fit", failing_when_high)
    result = sweep(means, replications=100)
    rows = summary_table(result)
    assert rows.query("method == 'mcmc'")["value"].isna().all()
    as_sampled = rows.query("method == 'mcmc_unconverged'")
    assert as_sampled["value"].tolist() == summary_table(whole)["value"].tolist()
    listed = whole["estimates"].to_dataset()
    failed_truth = listed["truth"].values[:, listed["estimate"].values[0] >= 1]
    assert failed_truth.size
    np.testing.assert_array_equal(result["failures"]["truth"], failed_truth)
    assert result["diagnostics"]["failed_fits"][0] == failed_truth.shape[1]
    assert "failures" not in whole.children


def test_a_large_grid_keeps_the_draws_of_its_first_cells(monkeypatch):
    monkeypatch.setattr(grid, "_KEPT_VALUES", 2 * 3 * 2 * 4000)
    result = sweep(means, theta=[{"effect": value} for value in range(3)], replications=100)
    assert result["posterior"]["cell"].values.tolist() == [0, 2]
    assert result["summary"]["first_row"].values.tolist() == [0, 0, 2, 2, 4, 4]


def test_a_half_cauchy_prior_marks_the_figures_that_it_dominates():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfCauchy("sigma", 1), observed=np.zeros(5))
    estimators = {"mean": lambda y: {"mu": y.mean()}, "zero": lambda y: {"mu": 0}}
    rows = summary_table(sweep(model, estimators=estimators, exact_only=True))
    dominated = rows.query("measure != 'failures'").groupby("estimator")["dominated"]
    assert dominated.mean().to_dict() == {"mean": 1, "zero": 0}


def test_a_variable_that_theta_cuts_off_is_noted():
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu"))
        pm.Normal("y", effect, observed=np.zeros(5))
    estimators = {"mean": lambda y: {"mu": y.mean()}}
    result = sweep(model, theta={"effect": 1}, estimators=estimators, exact_only=True)
    assert result["summary"]["cut_off"].values.tolist() == [True, False]
    assert "cut mu off" in settings_of(result)["notes"][0]
