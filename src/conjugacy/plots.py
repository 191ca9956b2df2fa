"""Every figure, as a function that returns a Matplotlib `Figure`.

Each makes a new figure, or draws into the axes that `ax=` gives it.
`panels` draws your own figure in the same style, from `Panel`s of `Line`s and `Points`.
"""

import xarray as xr
from matplotlib.figure import Figure

from conjugacy.calibration.figures import plot_calibration
from conjugacy.fitting.report import figures as fit_figures
from conjugacy.fitting.report.figures import (
    plot_densities,
    plot_estimates,
    plot_pooling,
    plot_sensitivity,
)
from conjugacy.pages import chains
from conjugacy.pages.grid import GivenAxes, require_kind
from conjugacy.pages.panels import (
    Histogram,
    Layer,
    Level,
    Line,
    Panel,
    Points,
    panels,
    posterior_panel,
)
from conjugacy.sequential_plots import plot_boundaries, plot_outcomes
from conjugacy.storage.results import kind_of
from conjugacy.sweeping.report import family_plots
from conjugacy.sweeping.report.family_plots import (
    layers,
    plot_measure,
    plot_posteriors,
    plot_priors,
    plot_shrinkage,
)
from conjugacy.sweeping.report.plot_quantities import plot_quantities
from conjugacy.sweeping.report.plot_recovery import plot_recovery
from conjugacy.sweeping.report.plot_trends import plot_trends
from conjugacy.sweeping.report.plot_zip import plot_zip
from conjugacy.validation.figures import plot_draws, plot_ecdf

__all__ = [
    "Histogram",
    "Layer",
    "Level",
    "Line",
    "Panel",
    "Points",
    "layers",
    "panels",
    "plot_boundaries",
    "plot_calibration",
    "plot_densities",
    "plot_draws",
    "plot_ecdf",
    "plot_estimates",
    "plot_measure",
    "plot_outcomes",
    "plot_pooling",
    "plot_posteriors",
    "plot_priors",
    "plot_quantities",
    "plot_rank",
    "plot_recovery",
    "plot_sensitivity",
    "plot_shrinkage",
    "plot_trace",
    "plot_trends",
    "plot_zip",
    "posterior_panel",
]


def plot_trace(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw ArviZ's trace plot of a few kept fits, with one colour for each chain.

    Parameters
    ----------
    result : DataTree
        What `sweep` or `fit` returned, with MCMC.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> result = fit(pd.DataFrame({"cured": [1, 0, 0, 1]}), BetaBernoulli(alpha=2, beta=5))
    >>> plots.plot_trace(result).axes[0].get_xlabel()
    'draw'
    """
    return chains.trace_figure(_shown_draws(result), ax)


def plot_rank(result: xr.DataTree, *, ax: GivenAxes | None = None) -> Figure:
    """Draw ArviZ's rank plot of the fits that `plot_trace` shows.

    Parameters
    ----------
    result : DataTree
        What `sweep` or `fit` returned, with MCMC.
    ax : Axes or sequence of Axes, optional
        Where to draw: one Axes for each panel. By default a new figure is made.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from conjugacy import BetaBernoulli, fit, plots
    >>> result = fit(pd.DataFrame({"cured": [1, 0, 0, 1]}), BetaBernoulli(alpha=2, beta=5))
    >>> plots.plot_rank(result).axes[0].get_xlabel()
    'fractional rank'
    """
    return chains.rank_figure(_shown_draws(result), ax)


def _shown_draws(result: xr.DataTree) -> chains.Draws:
    require_kind(result, "sweep", "fit")
    if "posterior" not in result:
        raise ValueError("this result has no MCMC draws: it was run with exact_only")
    if kind_of(result) == "sweep":
        return family_plots.kept_draws(result)
    return chains.first_of(fit_figures.kept_draws(result))
