"""Which method a report calls best, and its figures for several methods. None needs MCMC."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from conjugacy import Estimate, plots, replication_table, sweep
from conjugacy.sweeping.report import contests, model_winners
from conjugacy.sweeping.report.model_failures import gatherings
from conjugacy.sweeping.report.reader import SweepReader
from sweeping.plain_models import NOISE_SD, average, means, z_interval
from synthetic_sweeps import synthetic


def swept(estimators, model=means, **options):
    usual = {"theta": {"effect": 1}, "exact_only": True, "replications": 500}
    return sweep(model, estimators=estimators, **usual | options)


def said(result, opening):
    found = model_winners.sentences(SweepReader(result))
    return " ".join(text for text in found if text.startswith(opening))


def shrunken(y, weight, towards=0.0):
    """With the interval of the average about it."""
    mean = towards + weight * (y.mean(axis=0) - towards)
    reach = 1.96 * NOISE_SD / len(y) ** 0.5
    return {"effect": Estimate(mean, lower=mean - reach, upper=mean + reach)}


def test_a_narrow_interval_that_covers_too_rarely_is_not_best():
    reaches = {"narrow": 1.2, "right": 2.1, "wide": 3}
    estimators = {name: partial(z_interval, reach=reach) for name, reach in reaches.items()}
    result = swept(estimators, null={"effect": 0})
    text = said(result, "Narrowest")
    assert ": right in both comparisons, by 30% over the next best (wide)" in text
    assert "Passed over where its coverage is low: narrow (7" in text
    assert ": right in both" in said(result, "Highest power")
    assert "narrow, right and wide agree on every data set" in said(result, "Lowest risk")
    too_narrow = {"a": estimators["narrow"], "b": partial(z_interval, reach=1)}
    assert "no method covers often enough" in said(swept(too_narrow), "Narrowest")


def test_power_that_is_bought_with_false_successes_is_not_best():
    hopeful = partial(shrunken, weight=0.2, towards=2.0)
    estimators = {"hopeful": hopeful, "z": partial(z_interval, reach=2.1)}
    cases = [{"effect": 0}, {"effect": 2}]
    text = said(swept(estimators, theta=cases, null={"effect": 0}), "Highest power")
    assert ": z in both comparisons at effect = 2, as no other covers often enough" in text


def test_the_winner_is_named_where_it_wins():
    estimators = {"half": partial(shrunken, weight=0.5), "plain": average}
    cases = [{"effect": 0}, {"effect": 3}]
    text = said(swept(estimators, theta=cases, n=[8, 16]), "Lowest risk")
    assert "half at effect = 0, by 75% over the next best (plain); plain at effect = 3, by" in text


def test_biases_of_one_size_and_opposite_signs_are_too_close_to_call():
    def shifted(y, by):
        return {"effect": y.mean(axis=0) + by}

    up, down = partial(shifted, by=1), partial(shifted, by=-1)
    assert "too close to call" in said(swept({"up": up, "down": down}), "Least bias")
    further = partial(shifted, by=-2)
    assert ": up in both" in said(swept({"up": up, "down": further}), "Least bias")


def test_a_trifling_lead_is_not_called():
    estimators = {"a": partial(z_interval, reach=2.5), "b": partial(z_interval, reach=2.51)}
    assert "a difference of up to 0.4% could remain" in said(swept(estimators), "Narrowest")


def test_between_equal_methods_none_wins_and_the_stated_bound_holds():
    def many():
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("effect", shape=100), NOISE_SD, observed=np.zeros((9, 100)))
        return model

    thirds = {f"third {k}": partial(z_interval, rows=slice(k, None, 3)) for k in range(3)}
    result = swept(thirds, many, null={"effect": 0}, replications=100)
    outcomes = contests.outcomes(SweepReader(result))
    assert len(outcomes) == 4 * 100
    assert not any(each.beaten or each.has_winner for each in outcomes)
    assert all(lead.most > abs(lead.value) for each in outcomes for lead in each.close)


def test_failures_on_shared_data_count_once():
    """The same four failures in ten cells would otherwise seem to gather, wherever they lie."""
    one = synthetic(fails=lambda truth, rng: np.isin(stats.rankdata(truth), [300, 350, 400, 450]))
    assert not gatherings(SweepReader(one))[0].where
    ten = synthetic(n=range(10, 20), fails=lambda truth, rng: np.arange(500) < 4)
    for group, names in {"estimates": ["truth", "converged"], "failures": ["truth"]}.items():
        for name in names:
            ten[group][name].values[:] = one[group][name].values
    assert gatherings(SweepReader(ten))[0].where == "high"
    ten["summary"]["data_key"].values[:] = "0"
    assert not gatherings(SweepReader(ten))[0].where


@pytest.fixture(scope="module")
def six():
    estimators = {f"w{weight}": partial(shrunken, weight=weight / 6) for weight in range(1, 7)}
    cases = [{"effect": 0}, {"effect": 2}]
    return swept(estimators, theta=cases, n=[8, 16], grid={"scale": [1, 2]}, replications=100)


def test_trends_give_each_of_six_methods_its_own_look_in_every_facet(six):
    figure = plots.plot_trends(six, "bias", quantities="effect[Oslo]")
    assert [axes.get_title() for axes in figure.axes] == [
        f"effect[Oslo]\neffect = {k}" for k in (0, 2)
    ]
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    handles = figure.legends[0].legend_handles
    assert (
        len({each.get_color() for each in handles})
        == len({each.get_marker() for each in handles})
        == 6
    )
    alone = plots.plot_trends(six, "bias", methods="w4").legends[0].legend_handles
    assert [each.get_color() for each in alone] == [handles[3].get_color()]


def test_a_zip_plot_has_every_interval_with_the_misses_on_top(six):
    where = {"n": 16, "case": 1, "scale": 2}
    (axes,) = plots.plot_zip(six, "effect[Oslo]", where=where, methods="w4").axes
    holds, misses = (np.array(each.get_segments()) for each in axes.collections)
    rows = replication_table(six).query(
        "quantity == 'effect[Oslo]' and estimator == 'w4' and n == 16 and case == 1 and scale == 2"
    )
    assert sorted(misses[:, 0, 0]) == sorted(rows.query("not lower <= truth <= upper")["lower"])
    assert len(holds) + len(misses) == 100
    assert holds[:, 0, 1].max() < misses[:, 0, 1].min()
    assert (np.diff(abs(holds[:, :, 0].mean(axis=1) - 2)) > 0).all()
    assert len(plots.plot_zip(six).axes) == 6
