"""The figures of an experiment with interim looks: where it stops, and how often."""

import numpy as np
from matplotlib.figure import Figure

from conjugacy.arguments import wrong_kind
from conjugacy.models import Sequential, TwoArm
from conjugacy.pages.drawing import Handles, Look, draw_bars, draw_points
from conjugacy.pages.grid import GivenAxes, add_legend, make_grid
from conjugacy.pages.panels import Line, Panel, looks_of, panels
from conjugacy.pages.style import label_axes
from conjugacy_models import checks
from conjugacy_models.checks import Numbers
from conjugacy_models.likelihood import Data

_OUTCOMES = ("success", "futility")
_BARS_TOGETHER = 300  # points of width
_WIDEST_BAR = 8


def plot_boundaries(
    trial: Sequential, *, theta: float | None = None, ax: GivenAxes | None = None
) -> Figure:
    """Draw the observed rates or means at which a trial stops, against its size at each look.

    Parameters
    ----------
    trial : Sequential
        The design.
    theta : float, optional
        For two arms, the control's θ, as for `Sequential.boundaries`. The figure then shows the
        treatment's observed value less the control's.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import Above, BetaBernoulli, Hopeless, Sequential, plots
    >>> flat = BetaBernoulli(alpha=1, beta=1)
    >>> trial = Sequential(flat, [10, 20, 30], success=Above(0.2), futility=Hopeless(0.05))
    >>> plots.plot_boundaries(trial).axes[0].get_ylabel()
    'observed rate'
    """
    _require_trial(trial)
    table = trial.boundaries(theta=None if theta is None else checks.number("theta", theta))
    title = "Where the trial stops"
    if isinstance(trial.model, TwoArm):
        likelihood = trial.model.control.likelihood.scalar
        n = table["n_treatment"].to_numpy()
        sizes = n + table["n_control"].to_numpy()
        statistic = table[f"{likelihood.statistic_name}_control"].to_numpy()
        baseline = likelihood.mle(Data(table["n_control"].to_numpy(), statistic))
        title += f", if the control shows about {baseline[-1]:.3g}"
        labels = ("size of both arms", "observed effect")
    else:
        likelihood = trial.model.likelihood.scalar
        sizes = n = table["n"].to_numpy()
        baseline = np.zeros(n.size)
        labels = ("n", "observed rate" if likelihood.step else "observed mean")

    # Each outcome's ranges of the statistic, as (range, end, look).
    ranges = {
        outcome: table.filter(regex=f"^{outcome}_").to_numpy().T.reshape(-1, 2, n.size)
        for outcome in _OUTCOMES
    }
    least, most = likelihood.possible(n)
    grid = make_grid(1, ax=ax)
    [axes] = grid.axes
    width = min(_BARS_TOGETHER / n.size, _WIDEST_BAR)
    looks = {
        name: Look(look.colour, marker="o", size=max(0.6 * width, 1.5))
        for name, look in looks_of(_OUTCOMES).items()
    }
    for outcome, ends in ranges.items():
        borders = np.where(ends == [least, most], np.nan, ends)
        observed = likelihood.mle(Data(n, borders)) - baseline
        draw_points(
            axes, np.broadcast_to(sizes, ends.shape).ravel(), observed.ravel(), looks[outcome]
        )

    # The borders set the scale, and the bars run from them to the edge.
    axes.margins(y=0.35)
    bottom, top = axes.set_ylim(axes.get_ylim())
    handles: Handles = {}
    for outcome, ends in ranges.items():
        for low, high in np.clip(likelihood.mle(Data(n, ends)) - baseline, bottom, top):
            draw_bars(axes, sizes, low, high, looks[outcome], width).set_alpha(0.3)
        if not np.isnan(ends).all():
            handles[f"stop for {outcome}"] = looks[outcome]._replace(size=5).key()
    label_axes(axes, title, *labels, width=70)
    add_legend(grid, handles)
    return grid.figure


def plot_outcomes(
    trial: Sequential, *, theta: Numbers, effect: Numbers | None = None, ax: GivenAxes | None = None
) -> Figure:
    """Draw the chance of each outcome, and the expected size, against the true θ or effect.

    Parameters
    ----------
    trial : Sequential
        The design.
    theta, effect : float or list of float
        As for `Sequential.outcomes`. Exactly one of them is a list, which runs along the figure.
    ax : sequence of Axes, optional
        Where to draw: one Axes for each of the two panels. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from conjugacy import Above, BetaBernoulli, Sequential, plots
    >>> trial = Sequential(BetaBernoulli(alpha=1, beta=1), [20, 40], success=Above(0.2))
    >>> plots.plot_outcomes(trial, theta=np.linspace(0, 0.6, 31)).axes[1].get_title()
    'Expected size'
    """
    _require_trial(trial)
    outcomes = trial.outcomes(theta=theta, effect=effect)
    if outcomes["power"].ndim != 1:
        raise ValueError("exactly one of theta and effect must be a list, to run along the figure")
    [along] = outcomes["power"].dims
    outcomes = outcomes.sortby(along)
    x = outcomes[along].values
    xlabel = "true effect" if along == "effect" else "true θ"
    if along == "theta" and effect is not None:
        xlabel = "the control's true θ"
    chances = {outcome: outcomes[outcome].sum("look").values for outcome in _OUTCOMES}
    chances["neither"] = 1 - chances["success"] - chances["futility"]
    lines = [Line(name, x, values) for name, values in chances.items()]
    size = Line("expected size", x, outcomes["expected_n"].values)
    return panels(
        [
            Panel("How the trial ends", xlabel, "chance", lines),
            Panel("Expected size", xlabel, "n" if effect is None else "size of both arms", [size]),
        ],
        ax=ax,
    )


def _require_trial(trial: object) -> None:
    if not isinstance(trial, Sequential):
        raise wrong_kind("trial", "a Sequential design", trial)
