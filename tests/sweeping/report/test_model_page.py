"""The page and the plots for a sweep of a PyMC model."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from conjugacy import BetaBernoulli, plots, report, sweep
from conjugacy.pages.blocks import Heading, Picture, Table
from conjugacy.sweeping.report.model_findings import findings
from conjugacy.sweeping.report.model_tables import short_table
from synthetic_sweeps import put, synthetic

AWKWARD = r"<u>$\nope$"


@pytest.fixture(scope="module")
def result():
    return synthetic(
        ["slope", "beta[0]", "beta[1]"],
        n=[10, 40],
        grid={"scale": [0.5, 5]},
        theta=[{"slope": 0.8}],
        estimators=["ols"],
        null={"slope": 0},
    )


def headings(page):
    return [block.text for block in page.blocks if isinstance(block, Heading) and block.level == 2]


def picture_under(page, heading):
    place = [getattr(block, "text", None) for block in page.blocks].index(heading)
    return page.blocks[place + 1]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def marked(axes, marker):
    lines = [line for line in axes.lines if line.get_marker() == marker]
    return np.concatenate([line.get_xydata() for line in lines])


def test_sections_appear_where_the_result_has_their_data(result, unpainted):
    opening = ["Estimates against the truth", "Every quantity"]
    comparing = ["Which method does best", "Each method by itself"]
    trends = ["Against n", "Against scale"]
    assert headings(report(result))[:7] == [*comparing, *opening, *trends, "The figures"]
    assert headings(report(synthetic()))[:3] == [*opening, "The figures"]
    failing = synthetic(fails=lambda truth, rng: truth > 2)
    assert headings(report(failing))[:3] == ["Fits that failed", *opening]


def test_without_mcmc_the_page_is_about_the_users_estimators(unpainted):
    result = synthetic(n=[10, 40], estimators=["ols"]).drop_nodes(["diagnostics", "estimates"])
    page = report(result)
    assert "Bias of ols: none shows" in repr(page)
    assert "posterior" not in repr(page)
    assert headings(page) == ["Against n", "The figures", "To reproduce this"]


@pytest.mark.parametrize("pattern", ["beta[{}]", pytest.param("beta{}", marks=pytest.mark.slow)])
def test_a_thousand_quantities_make_a_page_of_bounded_size(pattern):
    page = report(synthetic([pattern.format(index) for index in range(1000)], replications=20))
    assert len(repr(page)) < 1500
    for block in page.blocks:
        if isinstance(block, Table):
            assert len(block.rows) <= 24
        if isinstance(block, Picture):
            assert len(block.panels) <= 9
    assert len(page.html()) < 2_000_000


def unbiased(quantities, cells, **settings):
    result = synthetic(quantities, n=range(10, 10 + cells), theta=[{"a": 0, "b": 0}], **settings)
    for row in range(cells * len(quantities)):
        put(result, "bias", 0, 0.01, row)
        put(result, "coverage", 0.95, 0.01, row)
    return result


@pytest.mark.parametrize(
    ("cells", "biased", "caption"),
    [
        (8, range(8), ""),
        (30, [3, 4, 5, 6, 7, 11, 17, 22, 23], "This shows 10 of the 30 cells"),
        (30, range(20), "can draw the others. The findings also concern 9 of those."),
    ],
)
def test_every_quantity_draws_the_biased_cells_and_counts_the_rest(
    unpainted, cells, biased, caption
):
    result = unbiased(["a", "b"], cells)
    for cell in biased:
        put(result, "bias", 0.1 + cell / 1000, 0.01, row=2 * cell)
        put(result, "mse", 0.1, 0.01, row=2 * cell)
    picture = picture_under(report(result), "Every quantity")
    drawn = [*biased[-11:], cells - 1]  # the finding also gives the bias at the largest n
    assert {entry.label for entry in picture.key} >= {f"n = {10 + cell}" for cell in drawn}
    assert caption in picture.alt
    assert ("This shows" in picture.alt) == (cells > 8)


def test_the_figures_that_findings_name_are_drawn_though_others_are_worse_in_sum():
    names = [f"a[{index}]" for index in range(20)]
    result = unbiased(names, 2, grid={"scale": list(range(1, 10))})
    for row in range(18 * 20):
        put(result, "mse", 1, 0.01, row)
        put(result, "bias", 0.7, 0.01, row)
        put(result, "coverage", 0.8, 0.01, row)
    lowest = 15 * 20 + 13
    put(result, "bias", 0, 0.01, lowest)
    put(result, "coverage", 0.7, 0.01, lowest)
    assert "for a[13] at n = 11, scale = 7." in " ".join(findings(result))
    trends = plots.plot_trends(result, "coverage")
    (panel,) = [axes for axes in trends.axes if axes.get_title() == "a[13]"]
    assert any([11, 0.7] in line.get_xydata().tolist() for line in panel.lines)
    assert "n = 11, scale = 7" in legend(plots.plot_quantities(result))
    assert "n = 11, scale = 7" in "".join(a.get_title() for a in plots.plot_recovery(result).axes)
    assert "70±1%" in short_table(result, 12)["coverage"].tolist()


@pytest.mark.slow
def test_captions_count_the_quantities_lines_and_estimators_left_out(unpainted):
    result = synthetic(
        list("abcde"), n=[5, 9], grid={"scale": [1, 2, 3, 4]}, estimators=list("stuvwxyz")
    )
    page = report(result)
    recovery = picture_under(page, "Estimates against the truth")
    assert "3 of the 8 cells and 4 of the 5 variables" in recovery.alt
    assert "2 of the 5 quantities and 8 of the 9 lines" in picture_under(page, "Bias").alt
    assert "6 estimators (u, v, w and 3 more)" in picture_under(page, "Every quantity").alt
    assert "of 360 rows" in picture_under(page, "The figures").text


def test_users_names_stay_text():
    result = synthetic(
        [AWKWARD], grid={AWKWARD: [AWKWARD, "b"]}, estimators=[AWKWARD], model=AWKWARD
    )
    html = report(result).html()  # Matplotlib would fail on the name as mathematics
    assert "<u>" not in html
    assert "&lt;u&gt;" in html


def test_trends_draw_the_summarys_figures(result):
    ax = Figure().add_subplot()
    plots.plot_trends(result, "bias", x="scale", quantities="slope", where={"n": 40}, ax=ax)
    rows = result["summary"].to_dataset().sel(measure="bias").query(cell="quantity == 'slope'")
    rows = rows.query(cell="n == 40")
    for marker, values in [("o", rows["mcmc"][:, 0]), ("s", rows["simulated"][:, 1])]:
        np.testing.assert_allclose(marked(ax, marker), np.column_stack([[0.5, 5], values]))


def test_cases_are_drawn_against_the_true_value_where_it_differs():
    cases = [{"slope": value, "sigma": 1} for value in (0.6, 0, 0.3)]
    result = synthetic(["slope", "sigma"], theta=cases, protocol=["fixed", "prior"])
    slope, sigma = plots.plot_trends(result, "coverage").axes
    assert marked(slope, "o")[:, 0].tolist() == [0, 0.3, 0.6]
    assert sigma.get_xticklabels()[0].get_text() == "slope = 0.6"


def test_unreliable_figures_look_different():
    result = synthetic(n=[10, 40], fails=lambda truth, rng: truth > 2)
    put(result, "bias", 0, 1, row=1)
    put(result, "bias", 3, 1, dominated=True)
    figure = plots.plot_trends(result, "bias")
    assert marked(figure.axes[0], "x").tolist() == [[10, 3]]
    assert marked(figure.axes[0], "o")[:, 0].tolist() == [40]
    for each in (figure, plots.plot_quantities(result)):
        assert {"includes unconverged fits", "dominated by a few replications"} <= {*legend(each)}


def test_a_dominated_figure_does_not_flatten_the_rest():
    result = synthetic(n=[10, 40])
    put(result, "bias", 1e6, 1e6, dominated=True)
    figure = plots.plot_trends(result, "bias")
    assert figure.axes[0].get_ylim()[1] < 1
    assert "dominated, and off the scale" in legend(figure)


def test_recovery_marks_the_intervals_that_miss_and_the_fits_that_failed():
    result = synthetic(fails=lambda truth, rng: truth > 1.5)
    fits = result["estimates"].to_dataset().isel(cell=0).to_dataframe()
    (axes,) = plots.plot_recovery(result).axes
    missed = fits.query("converged and not lower <= truth <= upper")
    assert sorted(marked(axes, "s")[:, 0]) == sorted(missed["truth"])
    assert sorted(marked(axes, "^")[:, 1]) == sorted(fits.query("not converged")["estimate"])


def test_a_huge_true_value_does_not_flatten_the_rest():
    result = synthetic()
    result["estimates"]["truth"].values[0, 0] = 1e6
    (axes,) = plots.plot_recovery(result).axes
    assert axes.get_xlim()[1] < 10
    assert "1 far out" in axes.get_xlabel()


@pytest.mark.parametrize(
    ("plot", "keywords", "message"),
    [
        (plots.plot_trends, {"quantities": "slop"}, "no figures for 'slop'; it has slope"),
        (plots.plot_trends, {"x": "case"}, "n.*scale"),
        (plots.plot_trends, {"measure": "shrinkage"}, "no shrinkage"),
        (plots.plot_recovery, {"where": {"n": 11}}, "values of n are 10 and 40"),
        (plots.plot_quantities, {"where": {"size": 10}}, "where can name n, scale"),
        (plots.plot_measure, {}, "plot_trends"),
        (plots.plot_trace, {}, "ArviZ"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(result, plot, keywords, message):
    with pytest.raises(ValueError, match=message):
        plot(result, **keywords)


def test_a_familys_sweep_is_refused():
    with pytest.raises(ValueError, match="PyMC model"):
        plots.plot_recovery(sweep(BetaBernoulli(alpha=2, beta=5), n=5, replications=0))
