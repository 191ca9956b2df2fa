"""Figures that are described as panels of lines and points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from conjugacy.arguments import wrong_kind
from conjugacy.pages import style
from conjugacy.pages.drawing import (
    Dashes,
    Handles,
    Look,
    draw_bars,
    draw_level,
    draw_line,
    draw_points,
    use_log_scale,
)
from conjugacy.pages.grid import ROW_HEIGHT, GivenAxes, add_legend, make_grid
from conjugacy_models import checks

MOST_LOOKS = 32
"""Of lines that differ in colour or in dashes."""

_SOLID: Dashes = "-"
_DASHED = (0, (5, 1.5))
_DOTTED = (0, (1.5, 1.2))
_DASH_DOTTED = (0, (6, 1.5, 1.5, 1.5))
_DASHES: tuple[Dashes, ...] = (_SOLID, _DASHED, _DOTTED, _DASH_DOTTED)
_ESTIMATOR_DASHES: dict[str, Dashes] = {
    "mle": _DASHED,
    "map": _DASH_DOTTED,
    "posterior_mean": _SOLID,
    "posterior_median": _DOTTED,
}


class _Method(NamedTuple):
    name: str
    look: Look


# The two often coincide, so the small one is drawn within the large one.
_METHODS = {
    "simulated": _Method("simulated ± 2 MCSE", Look("black", marker="o", size=5.5, face="white")),
    "mcmc": _Method("MCMC ± 2 MCSE", Look("black", marker="D", size=2.8)),
}


class Line(NamedTuple):
    """A curve. An estimator's name as its label, such as "mle", gives it that one's colour."""

    label: str
    x: ArrayLike
    y: ArrayLike


class Points(NamedTuple):
    """Estimates ± 2 MCSE, which take the colour of the line with the same label.

    `method` chooses the marker, and is "simulated" or "mcmc".
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    mcse: ArrayLike
    method: str = "simulated"


class Level(NamedTuple):
    """A horizontal line for reference."""

    y: float


class Histogram(NamedTuple):
    """The density of draws, between the two ends of `span`."""

    label: str
    draws: ArrayLike
    span: tuple[float, float]


type Layer = Line | Points | Level | Histogram


class Panel(NamedTuple):
    """One pair of axes, and what is drawn in it.

    `log` names the axes to put on a log scale: "x", "y" or "xy". `heading` stands above the title.
    """

    title: str
    xlabel: str
    ylabel: str
    layers: Sequence[Layer]
    log: str = ""
    ylim: tuple[float, float] | None = None
    heading: str = ""


def panels(
    specs: Sequence[Panel | None], columns: int = 2, *, ax: GivenAxes | None = None
) -> Figure:
    """Draw a figure of panels with one legend. Estimators keep their own colours throughout.

    Parameters
    ----------
    specs : sequence of Panel
        The panels, row by row. In a new figure, `None` leaves a place empty.
    columns : int
        The number of panels in a row of a new figure.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import plots
    >>> risk = plots.Line("mle", [1, 10, 100], [1, 0.1, 0.01])
    >>> figure = plots.panels([plots.Panel("Normal data", "n", "risk", [risk], log="xy")])
    >>> figure.axes[0].get_xscale()
    'log'
    """
    drawn = [spec for spec in specs if spec is not None]
    if not drawn or not all(isinstance(spec, Panel) for spec in drawn):
        raise wrong_kind("specs", "a list with at least one Panel", specs)
    columns = checks.count("columns", columns, least=1)
    places = specs if ax is None else drawn
    is_crowded = columns > 3
    text_width = 120 // max(2, min(columns, len(places))) - 4
    headings = style.plain_names(
        (spec.heading for spec in drawn if spec.heading), text_width - 5, lines=3
    )
    row_height = 2.5 if is_crowded else ROW_HEIGHT
    if headings:
        row_height += 0.35
    grid = make_grid(len(places), ax=ax, columns=columns, row_height=row_height)

    looks = looks_of([curve.label for spec in drawn for curve in _curves(spec)])
    handles: Handles = {label: look.key() for label, look in looks.items()}
    for axes, spec in zip(grid.axes, places, strict=True):
        if spec is None:
            axes.remove()
            continue
        _set_scales(axes, spec)
        for layer in spec.layers:
            handles |= _draw(axes, layer, looks)
        style.label_axes(axes, spec.title, spec.xlabel, spec.ylabel, text_width)
        if is_crowded:
            axes.title.set_fontsize(9)
        if spec.heading:
            axes.title.set_text(f"{headings[spec.heading]}\n{axes.get_title()}".strip())
        if spec.ylim:
            axes.set_ylim(spec.ylim)
    add_legend(grid, handles)
    return grid.figure


def posterior_panel(
    title: str,
    x: ArrayLike,
    density: ArrayLike,
    draws: ArrayLike | None,
    others: Sequence[Layer] = (),
) -> Panel:
    """Describe a panel with an exact posterior density, over any MCMC draws.

    Parameters
    ----------
    title : str
        The panel's title.
    x, density : array_like
        Rising values of θ, and the exact density at each.
    draws : array_like or None
        Draws of θ, of any shape, for a histogram.
    others : sequence of Line
        Further curves, such as the prior.

    Returns
    -------
    Panel

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, plots
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> theta = np.linspace(0, 1, 101)
    >>> figure = plots.panels([plots.posterior_panel("6 of 20", theta, posterior.pdf(theta), None)])
    """
    theta = np.asarray(x)
    layers: list[Layer] = []
    if draws is not None and theta[0] < theta[-1]:
        layers.append(Histogram("MCMC draws", draws, span=(theta[0], theta[-1])))
    layers.append(Line("exact posterior", x, density))
    layers.extend(others)
    # A density that is unbounded at an end would flatten the rest.
    inner = np.asarray(density)[1:-1]
    top = 1.25 * inner[np.isfinite(inner)].max(initial=1e-300)
    return Panel(title, "θ", "density", layers, ylim=(0, top))


def _curves(spec: Panel) -> list[Line | Points]:
    return [layer for layer in spec.layers if isinstance(layer, Line | Points)]


def looks_of(labels: Sequence[str]) -> dict[str, Look]:
    looks = {}
    others = 0
    for label in dict.fromkeys(labels):
        if label in style.ESTIMATOR_COLOURS:
            looks[label] = Look(style.ESTIMATOR_COLOURS[label], _ESTIMATOR_DASHES[label])
            continue
        # Each round of the colours starts one dash pattern later, so no look comes back.
        rounds, colour = divmod(others, len(style.OTHER_COLOURS))
        looks[label] = Look(style.OTHER_COLOURS[colour], _DASHES[(others + rounds) % len(_DASHES)])
        others += 1
    return looks


def _set_scales(axes: Axes, spec: Panel) -> None:
    curves = _curves(spec)
    if curves and "x" in spec.log:
        use_log_scale(axes, "x", np.concatenate([np.ravel(curve.x) for curve in curves]))
    if curves and "y" in spec.log:
        use_log_scale(axes, "y", np.concatenate([np.ravel(curve.y) for curve in curves]))


def _draw(axes: Axes, layer: Layer, looks: dict[str, Look]) -> Handles:
    """Returns any legend entry that the layer needs besides its label's."""
    match layer:
        case Level():
            draw_level(axes, layer.y)
        case Line():
            _draw_curve(axes, layer, looks[layer.label])
        case Histogram():
            counts, edges = np.histogram(np.asarray(layer.draws), 40, layer.span)
            density = counts / np.size(layer.draws) / np.diff(edges)
            return {layer.label: axes.stairs(density, edges, fill=True, color=style.PALE_BLUE)}
        case Points():
            return _draw_estimates(axes, layer, looks[layer.label])
    return {}


def _draw_curve(axes: Axes, line: Line, look: Look) -> None:
    drawn = draw_line(axes, line.x, line.y, look, width=1.6)
    if np.size(line.x) == 1:  # a line through one point would not show
        drawn.set(marker="_", markersize=26, markeredgewidth=1.6)


def _draw_estimates(axes: Axes, points: Points, line_look: Look) -> Handles:
    method = _METHODS[checks.choice("method", points.method, _METHODS)]
    look = method.look._replace(colour=line_look.colour)
    y = np.asarray(points.y)
    reach = 2 * np.asarray(points.mcse)
    depth = 9 - look.size
    draw_bars(axes, points.x, y - reach, y + reach, look, width=0.9).set_zorder(depth)
    draw_points(axes, points.x, y, look).set_zorder(depth + 0.1)
    return {method.name: method.look.key()}
