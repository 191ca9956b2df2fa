"""Different things have different labels, and no sign is lost on the way out."""

import io
import json
import re
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from conjugacy import BetaBernoulli, NormalNormal, Study, load, plots, sweep
from conjugacy.cli.main import run
from conjugacy.pages.numbers import labels, with_error
from conjugacy.pages.style import plain_names
from conjugacy.sweeping.report.family_explorer import explorer
from conjugacy.sweeping.report.family_findings import findings, risk_table
from conjugacy.sweeping.report.reader import SweepReader

BETA = BetaBernoulli(alpha=2, beta=5)
NEAR_250 = NormalNormal(prior_mean=250, prior_sd=0.5, noise_sd=0.5)


def titles(figure):
    return [axes.get_title() for axes in figure.axes]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@given(st.floats(-1e15, 1e15), st.integers(-17, 0), st.lists(st.integers(0, 99), max_size=6))
def test_different_numbers_read_differently(centre, power, steps):
    values = {centre * (1 + step * 10.0**power) for step in steps}
    found = labels(values)
    assert len(set(found.values())) == len(values)
    for value, label in found.items():
        assert float(label.replace("−", "-").replace(",", "")) == pytest.approx(value, rel=0.005)


@given(st.text("ab ", max_size=200), st.sets(st.text("ab $", max_size=60), max_size=5))
def test_different_names_read_differently(start, ends):
    assert len(set(plain_names(start + end for end in ends).values())) == len(ends)


def test_an_error_that_is_only_rounding_reads_as_zero():
    assert with_error(0.19321338, 6.6e-18) == "0.1932 ± 0"


def test_close_thetas_have_a_panel_and_a_curve_each():
    thetas, sizes = [250, 250.2, 250.4], np.array([2, 5])
    result = sweep(NEAR_250, n=sizes, theta=thetas, replications=0)
    figure = plots.plot_measure(result, "bias")
    assert titles(figure)[:3] == [f"θ = {theta}, m = 1" for theta in thetas]
    for axes, theta in zip(figure.axes, thetas, strict=False):
        np.testing.assert_allclose(axes.lines[-1].get_ydata(), (250 - theta) / (1 + sizes))
    assert list(risk_table(result, 16)["θ"][:3]) == ["250", "250.2", "250.4"]
    assert "(θ = 250.4, n = 5, strength = 1)" in findings(result)[-1]


def test_close_strengths_and_sizes_differ_in_tables_legends_and_the_explorer():
    model = NormalNormal(prior_mean=1e6, prior_sd=1, noise_sd=1)
    sizes = [10**9 - 1, 10**9]
    result = sweep(model, n=sizes, strength=[100.1, 100.2], theta=1e6, replications=0)
    assert not risk_table(result, 16)[["n", "m", "θ"]].duplicated().any()
    assert {"strength = 100.1", "strength = 100.2"} < set(legend(plots.plot_shrinkage(result)))
    scripts = explorer(SweepReader(result)).html
    assert '["100.1", "100.2"]' in scripts
    (thetas,) = re.findall(r'"theta_labels": (\[.*?\])', scripts)
    assert len(set(json.loads(thetas))) == result["curves"].sizes["point"]


@pytest.mark.parametrize(
    "x", [[250, 250.2, 250.4], np.arange(1000, 1009), [1e5, 1.5e5], [1e9, 1e9 + 1], [0, 1.5e5]]
)
def test_a_log_axis_has_ticks_that_differ(x):
    figure = plots.panels([plots.Panel("", "x", "y", [plots.Line("a", x, x)], "x")])
    FigureCanvasAgg(figure).draw()
    (axes,) = figure.axes
    low, high = axes.get_xlim()
    ticks = [t.get_text() for t in axes.get_xticklabels() if low <= t.get_position()[0] <= high]
    assert len(set(ticks)) == len(ticks) > 1


def test_every_prior_is_drawn_and_named():
    priors = {"weak": BETA, "firm": BETA.with_strength(70), "level": NEAR_250}
    result = sweep(priors, n=[3, 30], theta=0.5, replications=0)
    names = ["beta-bernoulli, weak", "beta-bernoulli, firm", "normal-normal, level"]
    for plot in (plots.plot_measure, plots.plot_shrinkage):
        assert list(dict.fromkeys(t.split("\n")[0] for t in titles(plot(result)))) == names
        assert {t.split("\n")[0] for t in titles(plot(result, prior="level"))} == {names[2]}
    (firm,) = plots.plot_shrinkage(result).axes[1].lines
    np.testing.assert_allclose(firm.get_ydata(), [70 / 73, 70 / 100])
    assert legend(plots.plot_priors(result)) == list(priors)
    assert list(risk_table(result, 6)["prior"].unique()) == names


def test_too_many_priors_for_a_figure_are_refused():
    priors = {str(m): NEAR_250.with_strength(m) for m in range(1, 34)}
    with pytest.raises(ValueError, match="at most 32 priors"):
        plots.plot_priors(sweep(priors, n=1, theta=250, replications=0))


def redirect(monkeypatch, name):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, name, stream)
    return lambda: stream.buffer.getvalue().decode("cp1252")


def test_a_sweep_under_windows_1252_with_close_strengths(monkeypatch, tmp_path):
    printed = redirect(monkeypatch, "stdout")
    flags = (
        "sweep --model normal-normal --n 1 --strength 1,1.0000001 --robust-weight 0 --theta=-0.001"
        " --replications 0"
    )
    assert run([*flags.split(), "--out", str(tmp_path)]) == 0
    assert "theta = -0.001" in printed()
    assert "?" not in printed()
    assert len(set(load(tmp_path)["summary"]["prior"].values)) == 2


def test_errors_keep_their_signs_under_windows_1252(monkeypatch):
    printed = redirect(monkeypatch, "stderr")
    assert run(["validate", "−θ±東"]) == 2
    assert r"-theta±\u6771" in printed()


def test_a_study_keeps_its_signs_under_windows_1252(monkeypatch, tmp_path):
    printed = redirect(monkeypatch, "stdout")
    study = Study("Is θ ≤ 0?", args=["--out", str(tmp_path)])
    study.answer("It is −0.001.")
    study.write()
    assert "Is theta <= 0?\n- It is -0.001." in printed()
