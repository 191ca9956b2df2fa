"""Every figure, as a function that returns a Matplotlib `Figure`.

Each makes a new figure, or draws into the axes that `ax=` gives it.
`panels` draws your own figure in the same style, from `Panel`s of `Line`s and `Points`.
"""

from conjugacy.reporting.figures.calibration import plot_calibration
from conjugacy.reporting.figures.chains import plot_rank, plot_trace
from conjugacy.reporting.figures.fit import (
    plot_densities,
    plot_estimates,
    plot_pooling,
    plot_sensitivity,
)
from conjugacy.reporting.figures.kept_fits import plot_posteriors
from conjugacy.reporting.figures.panels import (
    Histogram,
    Layer,
    Level,
    Line,
    Panel,
    Points,
    panels,
    posterior_panel,
)
from conjugacy.reporting.figures.sweep import (
    layers,
    plot_measure,
    plot_priors,
    plot_shrinkage,
)
from conjugacy.reporting.figures.validation import plot_draws, plot_ecdf
from conjugacy.reporting.model_sweep.plot_quantities import plot_quantities
from conjugacy.reporting.model_sweep.plot_recovery import plot_recovery
from conjugacy.reporting.model_sweep.plot_trends import plot_trends

__all__ = [
    "Histogram",
    "Layer",
    "Level",
    "Line",
    "Panel",
    "Points",
    "layers",
    "panels",
    "plot_calibration",
    "plot_densities",
    "plot_draws",
    "plot_ecdf",
    "plot_estimates",
    "plot_measure",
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
    "posterior_panel",
]
