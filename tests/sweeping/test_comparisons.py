"""Two Normal priors as PyMC models, against the closed forms; and the tables of a comparison."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from conjugacy import (
    BetaBernoulli,
    NormalNormal,
    comparison_table,
    load,
    paper_table,
    replication_data,
    replication_table,
    report,
    summary_table,
    sweep,
)
from conjugacy.cli.main import run
from sweeping.plain_models import NOISE_SD, means, wide_means, z_interval

MODELS = {"narrow": means, "wide": wide_means}
DESIGN = {"theta": {"effect": [2, -1]}, "null": {"effect": 0}, "alternative": "two-sided"}
MODULE = "sweeping.plain_models"
SE = NOISE_SD / 8**0.5


def closed_forms(scale, theta):
    weight = 1 / (1 + SE**2 / scale**2)  # on the data
    error = stats.norm((weight - 1) * theta, weight * SE)
    posterior_sd = weight**0.5 * SE
    reach = stats.norm.ppf(0.975) * posterior_sd
    return {
        "bias": error.mean(),
        "variance": error.var(),
        "mse": error.moment(2),
        "empirical_se": error.std(),
        "mean_absolute_error": error.std() * stats.foldnorm(abs(error.mean()) / error.std()).mean(),
        "model_se": posterior_sd,
        "width": 2 * reach,
        "coverage": error.cdf(reach) - error.cdf(-reach),
        "bias_eliminated_coverage": 2 * stats.norm.cdf(reach / error.std()) - 1,
        "power": error.sf(reach - theta) + error.cdf(-reach - theta),
    }


def against_closed_forms(result):
    table = comparison_table(result, baseline="narrow").query("estimator != 'posterior_median'")
    scales = np.where(table["estimator"] == "z", np.inf, 3)
    exact = [
        closed_forms(scale, row.theta)[row.measure] - closed_forms(1, row.theta)[row.measure]
        for scale, row in zip(scales, table.itertuples(), strict=True)
    ]
    return table.assign(exact=exact)


@pytest.fixture(scope="module")
def result():
    return sweep(MODELS, estimators={"z": z_interval}, replications=300, **DESIGN)


def test_paired_differences_match_the_closed_forms(result):
    table = against_closed_forms(result)
    assert table.groupby(["model", "estimator"]).size().to_dict() == {
        ("narrow", "z"): 20,
        ("wide", "posterior_mean"): 20,
    }
    ends_from_draws = 0.002 * 4 * SE * (table["measure"] == "width")
    # A run in which two methods seldom disagree understates the error of a difference in rates,
    # which is at least that of a rate of its size.
    rate = table["exact"].abs().where(table["measure"].str.contains("coverage|power"), 0)
    mcse = np.maximum(table["mcse"], np.sqrt(rate * (1 - rate) / 300))
    assert (abs(table["difference"] - table["exact"]) < 4 * mcse + ends_from_draws).all()


@pytest.mark.slow
def test_paired_errors_match_the_spread_over_seeds():
    seeds = 60
    table = pd.concat(
        against_closed_forms(sweep(MODELS, replications=200, seed=seed, **DESIGN))
        for seed in range(seeds)
    )
    # Almost every interval holds the mean of the estimates, so that error is at its floor.
    by_figure = table.query("measure != 'bias_eliminated_coverage'").groupby(
        ["quantity", "measure"]
    )
    ratios = by_figure["difference"].std() / by_figure["mcse"].mean()
    print(ratios.round(2).tolist())
    assert (abs(ratios - 1) < 4 / (2 * (seeds - 1)) ** 0.5).all()


def test_a_comparison_has_the_summarys_columns_and_much_smaller_errors(result):
    summary = summary_table(result)
    table = comparison_table(result)
    assert list(table) == ["difference" if name == "value" else name for name in summary]
    bias = "estimator == 'posterior_mean' and measure == 'bias' and quantity == 'effect[Oslo]'"
    narrow, wide = summary.query(bias).itertuples()
    (paired,) = table.query(bias).itertuples()
    assert paired.difference == pytest.approx(wide.value - narrow.value)
    assert paired.mcse < np.hypot(narrow.mcse, wide.mcse) / 3


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        ("wide", {"narrow posterior_mean", "narrow posterior_median", "wide z"}),
        ("z", {f"{model} posterior_{kind}" for model in MODELS for kind in ("mean", "median")}),
        (
            {"model": "wide", "estimator": "posterior_median"},
            {"narrow posterior_mean", "narrow posterior_median", "wide posterior_mean", "wide z"},
        ),
    ],
)
def test_each_method_is_set_against_the_baseline_once(result, baseline, expected):
    rows = comparison_table(result, baseline).query("measure == 'mse' and theta == 2")
    assert sorted(rows["model"] + " " + rows["estimator"]) == sorted(expected)


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ("narow", r"neither a model \(narrow and wide\) nor an estimator"),
        ({"scale": 5}, "can name model"),
        ({"model": "flat"}, "has 'narrow' and 'wide'"),
        (5, "a model's or an estimator's name"),
    ],
)
def test_a_wrong_baseline_is_named(result, baseline, message):
    with pytest.raises(ValueError, match=message):
        comparison_table(result, baseline)


def test_every_replication_is_listed_and_its_data_come_back(result):
    table = replication_table(result)
    assert len(table) == 2 * 2 * 3 * 300
    last = table.query("model == 'wide' and replication == 299").set_index("estimator")
    y = replication_data(result, 299, MODELS)["y"]
    np.testing.assert_allclose(last.loc["z", "estimate"], y.mean(axis=0))
    weight = 1 / (1 + SE**2 / 9)
    # An ESS of 400 or more gives a mean to 0.05 sd, and an sd to 3.5%.
    np.testing.assert_allclose(
        last.loc["posterior_mean", "estimate"], weight * y.mean(axis=0), atol=0.2 * SE
    )
    np.testing.assert_allclose(last.loc["posterior_mean", "se"], weight**0.5 * SE, rtol=0.14)


def test_a_table_for_a_paper_rounds_the_summary(result):
    table = paper_table(result, measures=["bias", "coverage"])
    assert list(table) == [(m, each) for m in ("bias", "coverage") for each in (*MODELS, "z")]
    summary = summary_table(result).query("estimator == 'posterior_mean' and model == 'wide'")
    for row in summary.query("measure in ['bias', 'coverage']").itertuples():
        text = table.loc[row.quantity, (row.measure, "wide")]
        assert re.fullmatch(r"-?\d\.\d{2,4} \(0\.\d{2,4}\)", text)
        shown = [float(part) for part in text[:-1].split(" (")]
        assert shown == pytest.approx([row.value, row.mcse], abs=row.mcse / 4)
    assert r"\begin{tabular}" in table.to_latex()
    with pytest.raises(ValueError, match="no figures for shrinkage"):
        paper_table(result, "shrinkage")


def test_the_report_opens_with_the_best_method(result, unpainted):
    opening = repr(report(result)).splitlines()[1]
    assert opening.startswith("- Lowest risk (MSE) for the elements of effect:")
    assert "narrow for effect[Lima], by" in opening


def test_a_familys_differences_are_exact():
    priors = {
        name: NormalNormal(prior_mean=0, prior_sd=sd, noise_sd=NOISE_SD)
        for name, sd in {"narrow": 1, "wide": 3}.items()
    }
    priors["noisier"] = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=5)
    table = comparison_table(sweep(priors, n=8, theta=2, replications=0), "narrow")
    assert set(table["protocol"][table["prior"] == "wide"]) == {"fixed"}
    assert "noisier" not in set(table["prior"])
    for estimator, scale in {"posterior_mean": 3, "mle": np.inf}.items():
        rows = table.query(f"estimator == '{estimator}' and protocol == 'fixed'")
        for row in rows.query("measure != 'shrinkage'").itertuples():
            exact = closed_forms(scale, 2)[row.measure] - closed_forms(1, 2)[row.measure]
            assert row.difference == pytest.approx(exact)
        assert "mse" in set(rows["measure"])


def test_a_familys_strengths_are_paired_and_its_sizes_are_not():
    model = BetaBernoulli(alpha=2, beta=2)
    result = sweep(model, n=[5, 10], strength=[2, 10], theta=0.2, replications=0)
    bias = "estimator == 'posterior_mean' and measure == 'bias' and n == 10"
    difference = comparison_table(result, {"strength": 2}).query(bias)["difference"].item()
    assert difference == pytest.approx(0.3 * (10 / 20 - 2 / 12))
    with pytest.raises(ValueError, match="cannot be paired"):
        comparison_table(result, {"n": 5})
    with pytest.raises(ValueError, match="figures are exact"):
        replication_table(result)


def test_the_commands_give_what_python_gives(tmp_path, blank_report, capsys):
    models = ["--model", f"narrow={MODULE}:means,{MODULE}:wide_means"]
    flags = ["--theta", "effect=[2,-1]", "--estimators", f"z={MODULE}:z_interval"]
    assert run(["sweep", *models, *flags, "--replications", "100", "--out", str(tmp_path)]) == 0
    assert "Lowest risk" in capsys.readouterr().out
    result = load(tmp_path)
    assert set(summary_table(result)["model"]) == {"narrow", "wide_means"}

    def printed(*words):
        assert run(["table", str(tmp_path), *words]) == 0
        return capsys.readouterr().out

    def column(name, *words):
        return pd.read_csv(io.StringIO(printed(*words)))[name]

    differences = column("difference", "comparison", "--baseline", "z")
    np.testing.assert_allclose(differences, comparison_table(result, "z")["difference"])
    np.testing.assert_allclose(column("upper", "replications"), replication_table(result)["upper"])
    assert column("mse: z", "paper").tolist() == paper_table(result)["mse", "z"].tolist()
    assert r"wide\_means" in printed("paper", "--latex", "--measures", "model_se")
    data = json.loads(printed("data", "--replication", "7", *models))
    np.testing.assert_array_equal(data["y"], replication_data(result, 7, means)["y"])
    assert run(["table", str(tmp_path), "replications", "--latex"]) == 2
    assert "takes no --latex" in capsys.readouterr().err
