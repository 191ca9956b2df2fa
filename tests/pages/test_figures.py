from itertools import pairwise

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex

from conjugacy import BetaBernoulli, NormalNormal, fit, plots, report, sweep
from conjugacy.pages.numbers import number, to_scale

BETA = BetaBernoulli(alpha=2, beta=5)
LONG = "a prior with a very long name, which goes on and on past any sensible length $x$"
SWEEPS = {
    "one cell": lambda: sweep(BETA, n=10, theta=0.3, replications=16),
    "hundreds": lambda: sweep(
        BETA,
        n=[0, 1, 3, 10, 100, 10**4, 10**9],
        strength=np.logspace(-6, 9, 6),
        theta=np.linspace(0, 1, 6),
        replications=0,
    ),
    "named": lambda: sweep(
        {LONG: BETA, "_b": BETA.robustify(0.2)},
        n=[5, 9],
        theta=[0.2, 0.7],
        replications=16,
        exact_only=True,
    ),
    "far away": lambda: sweep(
        NormalNormal(prior_mean=1e6, prior_sd=1e-3, noise_sd=1e-2), n=[1, 7], replications=16
    ),
}


def assert_tidy(figure):
    """Axes are labelled, and no panel or legend is clipped or overlaps another."""
    FigureCanvasAgg(figure).draw()
    boxes = [artist.get_tightbbox() for artist in (*figure.axes, *figure.legends)]
    for i, box in enumerate(boxes):
        assert figure.bbox.padded(1).contains(*box.min)
        assert figure.bbox.padded(1).contains(*box.max)
        assert not any(box.padded(-1).overlaps(other) for other in boxes[:i])
    for axes in figure.axes:
        assert axes.get_xlabel()
        assert axes.get_ylabel()
        low, high = axes.get_xlim()
        ticks = [
            t.get_window_extent()
            for t in axes.get_xticklabels()
            if low <= t.get_position()[0] <= high
        ]
        assert not any(first.overlaps(second) for first, second in pairwise(ticks))


@pytest.mark.parametrize(
    "name", ["one cell", "named", "far away", pytest.param("hundreds", marks=pytest.mark.slow)]
)
def test_sweep_figures_are_tidy(name, unpainted):
    result, style = SWEEPS[name](), dict(matplotlib.rcParams)
    figures = [
        plots.plot_measure(result, "mse"),
        plots.plot_shrinkage(result),
        plots.plot_priors(result),
    ]
    if "posterior" in result:
        figures += [
            plots.plot_posteriors(result),
            plots.plot_trace(result),
            plots.plot_rank(result),
        ]
    for figure in figures:
        assert_tidy(figure)
    assert "nan" not in repr(report(result)).lower()
    assert (plt.get_fignums(), dict(matplotlib.rcParams)) == ([], style)


def test_lines_are_the_exact_values_in_each_estimators_colour():
    sizes = [3, 10, 30]
    figure = plots.plot_measure(sweep(BETA, n=sizes, theta=0.6, replications=0), "bias")
    (line,) = (line for line in figure.axes[0].lines if to_hex(line.get_color()) == "#0072b2")
    np.testing.assert_allclose(line.get_ydata(), [7 / (7 + n) * (2 / 7 - 0.6) for n in sizes])
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("count", [1, 3, 500])
def test_fit_figures_are_tidy(count):
    frame = pd.DataFrame(
        {"g": [f"{i} {LONG}" for i in range(count)], "k": np.arange(count) % 9, "n": 20}
    )
    result = fit(frame, BETA, successes="k", trials="n", by="g", exact_only=True)
    for plot in (
        plots.plot_estimates,
        plots.plot_pooling,
        plots.plot_densities,
        plots.plot_sensitivity,
    ):
        assert_tidy(plot(result))


def test_findings_come_from_the_result(unpainted):
    text = repr(report(sweep(BETA, n=7, theta=0.9, replications=0)))
    assert "The prior mean gets 50% of the weight" in text
    assert "risk is 50% of the MLE's" in text
    assert "beats the MLE in 0 of 1 cell" in text


def test_numbers_for_reading():
    assert [number(x) for x in (1234.5, 0.012345, -0.0, np.nan, 2e-9)] == [
        "1,234",
        "0.0123",
        "0",
        "–",
        "2e−09",
    ]
    assert [to_scale(*pair) for pair in ((1e6 + 0.1234, 0.02), (-4567.8, 300), (-1e-5, 0.2))] == [
        "1,000,000.123",
        "−4,570",
        "0.00",
    ]


def test_a_bias_that_is_only_rounding_is_drawn_and_worded_as_zero(unpainted):
    model = BetaBernoulli(alpha=3, beta=7)
    result = sweep(model, n=[5, 10], strength=16, theta=0.3, replications=0)
    (axes,) = plots.plot_measure(result, "bias", x="n").axes
    sizes = np.abs([line.get_ydata() for line in axes.lines])
    assert not ((sizes > 0) & (sizes < 1e-6)).any()
    assert "with bias 0 (" in repr(report(result))


def test_a_sweeps_page_counts_what_it_does_not_draw(unpainted):
    thetas = [0.1, 0.2, 0.4, 0.5, 0.9]
    result = sweep(BETA, n=[2, 5, 9], strength=[1, 4], theta=thetas, replications=0)
    html = report(result).html()
    assert "These are 6 of 36 cells" in html
    assert "4 of the 6 pairs of n and m and 3 of the 5 fixed values of θ" in html


@pytest.mark.parametrize("thetas", [[0.1, 0.3, 0.6], [0.001, 0.002], [0.97]])
def test_the_explorers_rate_runs_from_zero_to_one(thetas):
    model = BetaBernoulli.from_strength(thetas[0], 10)
    points = np.unique(sweep(model, n=5, theta=thetas, replications=0)["curves"]["theta"])
    assert {0, 1, *thetas} <= set(points)
    assert np.diff(points).max() < 0.021
    assert np.diff(points).min() > 1e-6
