"""Plots drawn into a user's own axes, and a measure along one axis."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from conjugacy import BetaBernoulli, load, plots, sweep

RELEASED = Path(__file__).parents[1] / "released"
MODEL = BetaBernoulli(alpha=2, beta=5)
GRID = {"n": [5, 20, 80], "strength": [1, 4, 16], "theta": [0.1, 0.3, 0.6]}


@pytest.fixture(scope="module")
def result():
    return sweep(MODEL, **GRID, replications=0)


@pytest.mark.parametrize(
    ("plot", "file"),
    [
        (plots.plot_shrinkage, "sweep"),
        (plots.plot_posteriors, "sweep"),
        (plots.plot_trace, "fit"),
        (plots.plot_estimates, "fit"),
        (plots.plot_pooling, "fit"),
        (plots.plot_densities, "fit"),
        (plots.plot_sensitivity, "fit"),
        (plots.plot_ecdf, "validate"),
        (plots.plot_draws, "check"),
    ],
)
def test_given_axes_get_the_same_curves_and_keep_their_figure(plot, file):
    saved = load(RELEASED / f"{file}.nc")
    own = plot(saved).axes
    figure = Figure(figsize=(7, 3))
    ax = figure.subplots(1, len(own))
    assert plot(saved, ax=ax) is figure
    assert tuple(figure.get_size_inches()) == (7, 3)
    assert not figure.legends
    for given, expected in zip(figure.axes, own, strict=True):
        assert given.lines
        for line, expected_line in zip(given.lines, expected.lines, strict=True):
            np.testing.assert_array_equal(line.get_xydata(), expected_line.get_xydata())


@pytest.mark.parametrize("x", GRID)
def test_a_measure_along_one_axis_is_the_formula(result, x):
    held = {"n": 80, "strength": 16, "theta": 0.1 + 0.2}
    del held[x]
    ax = Figure().add_subplot()
    plots.plot_measure(result, "bias", x=x, **held, ax=ax)
    at = {**held, x: np.array(GRID[x])}
    bias = at["strength"] / (at["strength"] + at["n"]) * (2 / 7 - at["theta"])
    (line,) = [line for line in ax.lines if line.get_color() == "#0072B2"]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([GRID[x], bias]))
    assert "posterior mean" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ax": Figure().add_subplot()}, "8 panels, so ax must be a sequence of 8 Axes; got 1"),
        ({"x": "n", "ax": Figure().subplots(2)}, "ax must be one Axes; got 2"),
        ({"ax": Figure()}, "ax must be a Matplotlib Axes"),
        ({"x": "size"}, "x must be one of n, strength, theta"),
        ({"x": "theta", "n": 6}, "n must be one of the sweep's values, 5, 20, 80; got 6"),
        ({"x": "n", "n": 5}, "only with x='theta' or x='strength'"),
    ],
)
def test_what_cannot_be_drawn_is_refused(result, options, message):
    with pytest.raises(ValueError, match=message):
        plots.plot_measure(result, **options)


def test_a_mixture_has_no_strength_to_draw_along():
    mixed = sweep(MODEL.robustify(0.2), n=5, theta=0.3, replications=0)
    assert plots.plot_measure(mixed, x="theta").axes[0].get_title() == "n = 5"
    with pytest.raises(ValueError, match="has no strength"):
        plots.plot_measure(mixed, x="strength")


def test_a_result_of_another_kind_is_refused(result):
    with pytest.raises(ValueError, match="needs a result of fit, got one of sweep"):
        plots.plot_estimates(result)
