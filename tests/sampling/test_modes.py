"""A fit has each mode at its right weight, or says that there are several."""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import model_zoo
from conjugacy import report, sample_posterior, summary_table, sweep
from multimodal import KINDS, basins, with_several_modes


def errors_in_weights(name, data, exact):
    """And whether each fit is marked converged."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* several modes")
        result = sample_posterior(model_zoo.built(KINDS[name].fill), data=data)
    draws = result["posterior"]["a"].transpose("fit", ...).to_numpy()
    errors = np.array([own.greatest_error(each) for own, each in zip(exact, draws, strict=True)])
    return errors, result["fits"]["converged"].to_numpy()


@pytest.mark.parametrize(
    "names", [["outliers"], pytest.param(list(KINDS), marks=pytest.mark.slow)], ids=["one", "all"]
)
def test_random_posteriors_have_the_weights_that_quadrature_gives(names):
    rng = np.random.default_rng(1)
    found = [errors_in_weights(name, *with_several_modes(KINDS[name], 48, rng)) for name in names]
    errors, converged = np.concatenate(found, axis=1)
    assert np.mean((errors > 0.05) & (converged == 1)) <= 0.01
    assert np.mean((errors <= 0.05) & (converged == 1)) >= 0.9


def test_the_heavier_mode_is_found_far_from_the_initial_point():
    y = np.array([0, 0.5, 60, 60.3, 59.5, 60])
    errors, converged = errors_in_weights(
        "outliers", {"y": np.tile(y, (16, 1))}, [basins(KINDS["outliers"], {"y": y})] * 16
    )
    assert converged.all()
    assert errors.max() < 0.01


@pytest.mark.slow
def test_an_improper_prior_is_searched_widely():
    with pm.Model() as model:
        pm.StudentT("y", nu=3, mu=pm.Flat("a"), sigma=1, observed=[0, 0.5, 600, 600.3, 599.5])
    result = sample_posterior(model)
    assert result["fits"]["converged"]
    assert float(result["posterior"]["a"].median()) == pytest.approx(599.9, abs=0.2)


@pytest.mark.slow
def test_a_sweep_has_the_bias_and_the_coverage_of_both_modes():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("a", 0, 100) - 30), 1, observed=np.zeros(10))
    table = summary_table(sweep(model, theta={"a": 50}, replications=128))
    table = table.query("estimator == 'posterior_mean' and protocol == 'fixed'").set_index(
        "measure"
    )
    weights = special.softmax(stats.norm.logpdf([10, 50], 0, 100))
    bias, coverage = table.loc["bias"], table.loc["coverage"]
    assert abs(bias["value"] - (weights @ [10, 50] - 50)) < 4 * bias["mcse"]
    assert abs(coverage["value"] - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 128)


@pytest.mark.slow
def test_two_modes_are_weighed_among_many_effects():
    group = np.arange(120) % 30
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=30)
        mean = pm.Normal("a", 0.5, 2) ** 2 + effects[group]
        pm.Normal("y", mean, 1, observed=rng.normal(9 + rng.normal(size=30)[group]))
    result = sample_posterior(model)
    assert result["fits"]["converged"]
    # The likelihood is even in a, so given its size, its sign follows the prior alone.
    a = result["posterior"]["a"].to_numpy()
    chance = special.expit(2 * 0.5 * np.abs(a) / 2**2).mean()
    assert abs(np.mean(a > 0) - chance) < 4 * np.sqrt(0.25 / float(result["fits"]["min_ess"]))


def unlabelled_mixture(components):
    rng = np.random.default_rng(0)
    y = rng.normal(np.repeat(6.0 * np.arange(components) - 3 * components, 25), 0.5)
    with pm.Model() as model:
        means = pm.Normal("means", 0, 10, shape=components)
        pm.Deterministic("highest", means.max())
        pm.NormalMixture("y", np.ones(components) / components, means, 0.5, observed=y)
    return model, y[-25:].mean()


@pytest.mark.slow
def test_few_labellings_each_get_their_share():
    model, _ = unlabelled_mixture(3)
    result = sample_posterior(model)
    assert result["fits"]["converged"]
    highest = result["posterior"]["means"].argmax("means_dim_0").to_numpy().ravel()
    error = np.sqrt(2 / 9 / float(result["fits"]["min_ess"]))
    np.testing.assert_allclose(np.bincount(highest) / highest.size, 1 / 3, atol=4 * error)


@pytest.mark.slow
def test_too_many_labellings_fail_only_the_quantities_that_they_change():
    model, highest = unlabelled_mixture(4)
    with pytest.warns(UserWarning, match="several modes.*'means'"):
        result = sample_posterior(model)
    assert not result["fits"]["converged"]
    assert result["fits"]["attempts"] == 1

    shared = sample_posterior(model, quantities="highest")
    assert shared["fits"]["converged"]
    assert float(shared["posterior"]["highest"].mean()) == pytest.approx(highest, abs=0.02)


@pytest.mark.slow
@pytest.mark.usefixtures("unpainted")
def test_a_sweeps_report_says_that_there_are_several_modes():
    model, _ = unlabelled_mixture(4)
    result = sweep(model, theta={"means": [-9, -3, 3, 9]}, replications=4)
    assert "In 4 fits, there are signs of several modes" in report(result).html()
