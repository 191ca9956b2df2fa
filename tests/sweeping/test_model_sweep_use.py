"""Arguments, the command line and saved work for a user's model. None of this needs MCMC."""

import pickle
from concurrent.futures import Executor, Future

import numpy as np
import pandas as pd
import pymc as pm
import pytest

from conjugacy import BetaBernoulli, Estimate, defaults, load, summary_table, sweep
from conjugacy.cli.main import run
from conjugacy.storage.results import settings_of
from sweeping import plain_models
from sweeping.plain_models import average, means, noisier

QUICK = {"estimators": {"average": average}, "exact_only": True, "replications": 20}
MODULE = "sweeping.plain_models"


def table(model=means, **options):
    return summary_table(sweep(model, **QUICK | options))


def test_each_axis_and_case_has_a_column():
    theta = [{"effect": 0}, {"effect": [1, 2]}]
    rows = table(n=[8, 4], grid={"scale": [0.5, 5]}, theta=theta, protocol=["fixed", "prior"])
    assert len(rows.drop_duplicates(["n", "scale", "case", "quantity"])) == 2 * 2 * 3 * 2
    assert set(rows.query("case == 1 and quantity == 'effect[Lima]'")["theta"]) == {2}
    alone = table(n=8, grid={"scale": 5}, theta=theta[1])
    within = rows.query("n == 8 and scale == 5 and case == 1")
    assert alone["value"].tolist() == within["value"].tolist()


def test_default_sizes_go_only_to_a_function_that_needs_n():
    assert table()["n"].isna().all()
    assert tuple(table(lambda n: means(n))["n"].unique()) == defaults.SWEEP_SIZES


def test_estimators_see_the_same_data_and_cannot_change_it():
    def spoiling(y):
        y[:] = 0
        return {"effect[Oslo]": 0, "gap": 0}

    rows = table(estimators={"spoiling": spoiling, "average": average})
    assert rows.query("estimator == 'average'")["value"].tolist() == table()["value"].tolist()


def test_an_estimator_may_name_the_models_data_and_arguments():
    def line(n):
        with pm.Model() as model:
            x = pm.Data("x", np.arange(n, dtype=float))
            pm.Normal("y", pm.Normal("slope") * x, 1e-9, observed=pm.Data("seen", np.zeros(n)))
        return model

    rows = table(line, n=4, estimators={"last": lambda y, x, n: {"slope": y[n - 1] / x[-1]}})
    assert rows["value"].abs().max() < 1e-8
    with pytest.raises(ValueError, match="needs 'seen'"):
        table(line, n=4, estimators={"placeholder": lambda seen: {"slope": seen[0]}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": means(), "n": 5}, "'n' cannot vary"),
        ({"model": lambda: None}, "must return a pm.Model"),
        ({"model": lambda width: None}, "needs 'width'"),
        ({"model": BetaBernoulli(alpha=1, beta=1), "null": {}}, "only with a PyMC model"),
        ({"grid": {"scael": [1]}}, "takes an argument 'scael'"),
        ({"grid": {"scale": []}}, "at least one value"),
        ({"grid": {"method": ["a"]}}, "the result uses that name"),
        ({"grid": {"scale": range(1, 100)}, "n": range(1, 100)}, "the limit is 2,000"),
        ({"n": 2.5}, "whole number"),
        ({"theta": 0.5}, "a dict of true values"),
        ({"theta": {"efect": 1}}, "Did you mean 'effect'"),
        ({"theta": {"effect": 1}, "protocol": "prior"}, "only by the protocol 'fixed'"),
        ({"protocol": "fixed"}, "needs true values"),
        ({"protocol": "priors"}, "one of fixed, prior, posterior"),
        ({"simulate": noisier, "truth": means}, "not both"),
        ({"simulate": noisier, "theta": {"effect": 1}}, "gives the true values itself"),
        ({"simulate": lambda rng: {}}, "must return two dicts"),
        ({"simulate": lambda rng: ({}, noisier(rng)[1])}, "no true value for 'effect'"),
        ({"simulate": lambda rng: noisier(rng, 3)}, r"'y' the shape \(3, 2\)"),
        ({"truth": means(n=3)}, r"'y' the shape \(3, 2\)"),
        ({"estimators": {"bad": lambda y: 1.0}}, "must return a dict"),
        ({"estimators": {"bad": lambda y: {"efect": 1}}}, "Did you mean 'effect'"),
        ({"estimators": {"bad": lambda y: {"effect": 1}}}, r"its shape is \(2,\)"),
        ({"estimators": {"bad": lambda y: {"effect[Oslo]": "1"}}}, "must be numeric"),
        ({"estimators": {"bad": lambda y: {"effect[Oslo]": (1, 0, 2)}}}, "in an Estimate"),
        ({"estimators": {"bad": lambda y: {"effect": Estimate(y[0], se=-1)}}}, "negative"),
        ({"estimators": {"bad": lambda y: {"effect": Estimate(y[0], 1, 2, 1)}}}, "is above its"),
        ({"estimators": {"bad": lambda y: np.nan}}, "does not say what it estimates"),
        ({"estimators": {"bad": lambda y: {"gap": 0}}}, "estimates none of the quantities"),
        ({"model": {"a": means, "b": BetaBernoulli(alpha=1, beta=1)}}, "'b' must be a pm.Model"),
        ({"model": {"a": means, "average": means}}, "cannot be named 'average'"),
        ({"model": {"a": means, "b": lambda: 1}}, "for the model 'b', .*must return a pm.Model"),
        ({"estimators": {"bad": lambda y: 1 / 0}}, "'bad' failed in .*ZeroDivisionError"),
        ({"estimators": {"posterior_mean": average}}, "cannot be named"),
        ({"estimators": None}, "no exact posterior"),
        ({"replications": 0}, "no exact values"),
        ({"exact_only": False, "null": {"gap": 0}}, "not among the quantities"),
        ({"alternative": "both"}, "one of greater, less, two-sided"),
    ],
)
def test_a_bad_request_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        table(**options)


class Pickling(Executor):
    """Tasks reach it as they reach a worker process."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*pickle.loads(pickle.dumps(arguments))))
        return future


@pytest.mark.parametrize("options", [{}, {"simulate": noisier}, {"truth": means(scale=2.0)}])
def test_tasks_travel_to_workers(options):
    pd.testing.assert_frame_equal(table(executor=Pickling(), **options), table(**options))


def test_saved_work_is_used_until_the_users_code_gives_other_numbers(
    tmp_path, blank_report, monkeypatch, caplog
):
    done = []
    options = {"model": means(), "simulate": noisier, "replications": 300}
    saving = {"out": tmp_path, "progress": lambda *work: done.append(work), **options}
    first = table(**saving)
    done.clear()
    pd.testing.assert_frame_equal(table(**saving), first)
    assert not done

    monkeypatch.setattr(plain_models, "NOISE_SD", 5.0)  # which the simulator reads
    again = table(**saving)
    assert "Discarding the saved work of the simulator noisier" in caplog.text
    pd.testing.assert_frame_equal(again, table(**options))
    assert again["value"].tolist() != first["value"].tolist()


def test_a_folder_is_not_replaced_by_a_run_that_lacks_part_of_it(tmp_path, blank_report):
    table(out=tmp_path)
    both = {"average": average, "first": lambda y: {"effect": y[0]}}
    table(out=tmp_path, estimators=both)
    for lacking in ({}, {"estimators": both, "quantities": ["effect", "gap"]}):
        with pytest.raises(ValueError, match="a different run's results"):
            table(out=tmp_path, **lacking)


def command(folder, *flags):
    quick = ["--estimators", f"{MODULE}:average", "--exact-only", "--replications", "20"]
    return run(["sweep", "--model", f"{MODULE}:means", *quick, "--out", str(folder), *flags])


def test_the_command_gives_what_python_gives(tmp_path, blank_report):
    flags = ["--n", "4,8", "--grid", "scale=0.5,5", "--theta", "effect=[1,2],[-1,0]"]
    assert command(tmp_path, *flags, "--protocol", "fixed,prior") == 0
    theta = [{"effect": [1, 2]}, {"effect": [-1, 0]}]
    expected = table(n=[4, 8], grid={"scale": [0.5, 5]}, theta=theta, protocol=["fixed", "prior"])
    pd.testing.assert_frame_equal(summary_table(load(tmp_path)), expected)
    assert settings_of(load(tmp_path))["theta"] == theta


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--theta", "0.5"], "--theta takes one NAME=VALUE"),
        (["--theta", "effect=1,gap=2"], "is repeated for each name"),
        (["--theta", "effect=1,2"], "as in effect=[1,2]"),
        (["--prior-mean", "1"], "only for a built-in family"),
        (["--simulate", f"{MODULE}:absent"], "cannot load --simulate"),
        (["--protocol", "fixed"], "needs true values in --theta"),
    ],
)
def test_bad_flags_name_their_cause(tmp_path, capsys, flags, message):
    assert command(tmp_path, *flags) == 2
    assert message in capsys.readouterr().err
