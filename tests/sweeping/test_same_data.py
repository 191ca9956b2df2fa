"""Cells whose data come from one process have the very same data sets, and no others do."""

import numpy as np
import pymc as pm
import pytest

from conjugacy import (
    comparison_table,
    load,
    replication_data,
    replication_table,
    summary_table,
    sweep,
)
from conjugacy.sweeping.for_pymc.adapter import ModelInference
from conjugacy.sweeping.report.model_findings import findings
from sweeping import plain_models
from sweeping.plain_models import average, means, noisier, wide_means

THETA = {"mu": 0.5, "tau": 0.3}


def first_value(y):
    return {"mu": y.flat[0]}


def swept(model, **options):
    """The estimates are the data's first values, so they tell one data set from another."""
    quick = {"estimators": {"first": first_value}, "exact_only": True, "replications": 300}
    return sweep(model, **quick | options)


def seen(result):
    """A row for each cell."""
    return replication_table(result)["estimate"].to_numpy().reshape(-1, 300)


def centred(scale=1.0):
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu"), pm.HalfNormal("tau", scale), shape=4)
        pm.Normal("y", effect, 0.2, observed=np.zeros(4))
    return model


def written_otherwise():
    """Non-centred, with a prior on the variance, and with a variable that makes no data."""
    with pm.Model() as model:
        pm.Gamma("idle", 2, 1, shape=3)
        tau = pm.Deterministic("tau", pm.InverseGamma("variance", 2, 1) ** 0.5)
        z = pm.Normal("z", shape=4)
        effect = pm.Deterministic("effect", pm.Cauchy("mu", 0, 1) + tau * z)
        pm.Normal("y", effect, pm.Data("se", np.full(4, 0.2)), observed=np.ones(4))
    return model


def fixed_effect():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 0.2, observed=np.zeros(4))
    return model


def test_models_grids_and_separate_calls_share_their_data():
    models = {"centred": centred, "otherwise": written_otherwise()}
    result = swept(models, grid={"scale": [0.5, 5]}, theta=THETA)
    assert summary_table(result)["model"].unique().tolist() == ["centred", "otherwise"]
    alone = seen(swept(centred(2.0), theta=THETA, quantities="mu"))
    np.testing.assert_array_equal(seen(result), np.tile(alone, (4, 1)))
    assert not np.isin(seen(swept(centred, theta=THETA, seed=2)), alone).any()


def test_other_processes_have_independent_data():
    cases = [THETA, THETA | {"mu": 0.6}]
    result = swept(centred, grid={"scale": [1, 1.1]}, theta=cases, protocol=["fixed", "prior"])
    distinct = np.unique(seen(result), axis=0)
    assert len(distinct) == 4
    assert np.abs(np.triu(np.corrcoef(distinct), 1)).max() < 4.5 / 300**0.5


@pytest.mark.parametrize("theta", [None, {"mu": 0.5}])
def test_models_that_would_make_other_data_are_refused(theta):
    with pytest.raises(ValueError, match=r"'a' and 'b' would simulate different data.*truth=.*tau"):
        swept({"a": centred(1.0), "b": centred(1.01)}, theta=theta)


def test_a_grid_of_priors_is_paired_only_under_fixed_true_values(caplog):
    grid = {"scale": [1, 2]}
    with pytest.raises(ValueError, match="cannot be paired"):
        comparison_table(swept(centred, grid=grid), {"scale": 2})
    both = swept(centred, grid=grid, theta=THETA, protocol=["fixed", "prior"])
    table = comparison_table(both, {"scale": 2})
    assert set(table["protocol"]) == {"fixed"}
    assert (table[["difference", "mcse"]] == 0).all(axis=None)
    assert "left out" in caplog.text


def test_each_model_is_studied_on_what_the_truth_knows():
    models = {"fixed": fixed_effect, "otherwise": written_otherwise}
    estimators = {"first": lambda y, se: {"mu": y[0], "tau": se[0]}}
    result = swept(models, truth=centred, theta=THETA, estimators=estimators, null={"tau": 0})
    rows = result["summary"].to_dataset()
    assert rows["variable"].values.tolist() == ["mu", "mu", "tau", *["effect"] * 4]
    np.testing.assert_array_equal(seen(result)[0], seen(result)[1])


def line(n=5):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(n))
        pm.Normal("y", pm.Normal("mu") * x, 1e-9, observed=np.zeros(n))
    return model


def flat(n=5):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=np.zeros(n))
    return model


def random_line(n=5):
    with pm.Model() as model:
        x = pm.Normal("x", shape=n)
        pm.Normal("y", pm.Normal("mu") * x, 1e-9, observed=np.zeros(n))
    return model


def simulated_line(rng, n=5, **unused):
    x = rng.normal(size=n)
    return {"mu": 2.0}, {"x": x, "y": 2 * x}


@pytest.mark.parametrize("maker", [{"truth": random_line}, {"simulate": simulated_line}])
def test_covariates_change_with_each_replication_and_any_can_be_had_again(maker):
    models = {"line": line, "flat": flat}
    estimators = {"ratio": lambda x, y: {"mu": y[0] / x[0]}, "x": lambda x: {"mu": x[0]}}
    result = swept(models, n=[3, 4], estimators=estimators, **maker)
    assert (
        summary_table(result).query("estimator == 'ratio' and measure == 'mse'")["value"].max()
        < 1e-9
    )
    rows = replication_table(result).query("estimator == 'x' and model == 'flat' and n == 4")
    assert rows["estimate"].nunique() == 300
    for index in (0, 299):
        data = replication_data(result, index, models, where={"n": 4}, **maker)
        assert data["x"][0] == rows["estimate"].iloc[index]
    assert "“flat” is fitted without the simulated x" in " ".join(findings(result))


def test_a_covariate_that_no_model_holds_as_data_is_refused():
    with pytest.raises(ValueError, match="must have the name of one of its"):
        swept(flat, simulate=simulated_line, estimators={"x": lambda x: {"mu": x[0]}})


def test_a_simulator_is_known_by_its_data_and_not_by_its_arguments():
    def now_and_then(rng, outliers, **unused):
        y = rng.normal(size=4) + 100 * (rng.random() < outliers)
        return {"mu": 0}, {"y": y}

    grid = {"scale": [1, 2], "outliers": [0, 0.03]}
    result = swept(centred, grid=grid, simulate=now_and_then, quantities="mu")
    assert len(comparison_table(result, {"scale": 1}).drop_duplicates("outliers")) == 2
    with pytest.raises(ValueError, match="cannot be paired"):
        comparison_table(result, {"outliers": 0})


def test_a_simulator_that_ignores_its_rng_cannot_serve_two_models():
    own = np.random.default_rng(0)
    with pytest.raises(ValueError, match="Take all its randomness from the rng"):
        swept(
            {"a": means, "b": wide_means},
            simulate=lambda rng: noisier(own),
            estimators={"average": average},
        )


def test_a_replication_that_cannot_be_had_says_why():
    result = swept(centred, theta=[THETA, {"mu": 0}])
    for arguments, where, message in [
        ((0, centred), {}, "choose their case"),
        ((300, centred), {"case": 1}, "at most 299"),
        ((0, centred(2.0)), {"case": 1}, "other data than the sweep's"),
    ]:
        with pytest.raises(ValueError, match=message):
            replication_data(result, *arguments, where=where)


def test_a_model_that_is_added_is_the_only_one_fitted(tmp_path, blank_report, monkeypatch, caplog):
    fitted = []
    fit = ModelInference.fit

    def counting(inference, problem, *others):
        fitted.append(problem.fits)
        return fit(inference, problem, *others)

    monkeypatch.setattr(ModelInference, "fit", counting)
    estimators = {"shifted": lambda y: {"effect": y.mean(axis=0) + plain_models.OFFSET}}
    monkeypatch.setattr(plain_models, "OFFSET", 0, raising=False)
    options = {
        "theta": {"effect": 1},
        "estimators": estimators,
        "replications": 100,
        "out": tmp_path,
    }
    sweep(means, **options)
    result = sweep({"wide": wide_means, "narrow": means}, **options)
    assert sum(fitted) == 2 * 100
    assert load(tmp_path).identical(result)

    monkeypatch.setattr(plain_models, "OFFSET", 5)  # which no hash of the estimator sees
    rows = summary_table(sweep({"wide": wide_means, "narrow": means}, **options))
    assert "Discarding the saved work" in caplog.text
    assert (rows.query("estimator == 'shifted' and measure == 'bias'")["value"] > 4).all()


def correlated(**keywords):
    with pm.Model() as model:
        sd = pm.Exponential.dist(1)
        chol, corr, sds = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=sd, **keywords)
        if keywords:
            pm.Deterministic("rho", corr[0, 1])
            pm.Deterministic("sigma", sds)
        pm.MvNormal("y", np.zeros(2), chol=chol, observed=np.zeros((10, 2)))
    return model


@pytest.mark.parametrize(
    ("keywords", "theta"),
    [
        ({}, {"cov_stds": [1, 3], "cov_corr": [[1, -0.5], [-0.5, 1]]}),
        ({"store_in_trace": False}, {"sigma": [1, 3], "rho": -0.5}),
        ({"store_in_trace": False}, {"cov_stds": [1, 3], "cov_corr": -0.5}),
    ],
)
def test_theta_takes_the_sds_and_correlations_of_a_covariance(keywords, theta):
    products = []

    def record(y):
        products.append(y.T @ y / len(y))
        return {"cov[0]": 1.0}

    model = correlated(**keywords)
    result = swept(model, theta=theta, estimators={"record": record})
    error = np.std(products, axis=0) / len(products) ** 0.5
    assert (abs(np.mean(products, axis=0) - [[1, -1.5], [-1.5, 9]]) < 4 * error).all()
    summary = result["summary"].to_dataset()
    for name in theta.keys() & model.named_vars.keys():
        np.testing.assert_allclose(
            summary["theta"][summary["variable"] == name], np.ravel(theta[name])
        )
    assert not summary["cut_off"].any()


@pytest.mark.parametrize(
    ("theta", "message"),
    [
        ({"cov_stds": [1, 3]}, "must also set the correlations of 'cov', as 'cov_corr'"),
        ({"cov_stds": [1, 0], "cov_corr": 0}, "must be positive"),
        ({"cov_stds": 1, "cov_corr": 1}, "strictly between"),
        ({"cov_stds": 1, "cov_corr": [[1, 0.2], [0.3, 1]]}, "symmetric"),
        ({"cov_stds": [1, 2, 3], "cov_corr": 0}, r"its shape is \(2,\)"),
    ],
)
def test_a_covariance_that_cannot_be_is_refused(theta, message):
    with pytest.raises(ValueError, match=message):
        swept(correlated(), theta=theta)
