"""The curves that a report draws for the first few groups, at points for plotting."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from conjugacy.fitting.analysis import GivenPrior, Part
from conjugacy.fitting.batches import columns_in_order
from conjugacy.fitting.influence import FlatFit
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.likelihood import Data, select

_PLOTTED_GROUPS = 6
_POINTS = 201
_WIDEST_PLOT = 15  # in scales of a t distribution
_FARTHEST_LIKELIHOOD = 4  # in widths of the posterior's plot
_DIMS = ("point", "plotted")


def densities(parts: Sequence[Part], data: Data) -> xr.Dataset:
    """The posteriors, and a given prior."""
    each = []
    plotted = []
    for analysis, groups in parts:
        first = groups[groups < _PLOTTED_GROUPS]
        if first.size:
            posterior = analysis.posterior(select(data, first))
            x = _plotted_points(posterior)
            curves = {"x": x.T, "posterior": posterior.pdf(x).T}
            if isinstance(analysis, GivenPrior) and analysis.is_proper:
                curves["prior"] = analysis.model.prior.pdf(x).T
            each.append(curves)
            plotted.append(first)
    joined = columns_in_order(each, plotted)
    return xr.Dataset({name: (_DIMS, values.T) for name, values in joined.items()})


def _plotted_points(posterior: Distribution) -> Array:
    low, high = posterior.ppf(0.0005), posterior.ppf(0.9995)
    if isinstance(posterior, StudentT):  # a heavy tail would leave the peak a sliver
        low = np.maximum(low, posterior.mu - _WIDEST_PLOT * posterior.scale)
        high = np.minimum(high, posterior.mu + _WIDEST_PLOT * posterior.scale)
    return np.linspace(low, high, _POINTS)


def likelihoods(flat: FlatFit, posterior_points: Array) -> xr.Dataset:
    """Scaled to an area of 1, each is the posterior under a flat prior. NaN where there is none."""
    points, plotted = posterior_points.shape
    x = np.full((2 * points, plotted), np.nan)
    scaled = x.copy()
    for group in np.flatnonzero(flat.comparable[:plotted]).tolist():
        posterior = flat.posterior(group)
        lower, upper = (end.item() for end in posterior.interval(0.95))
        if not lower < upper:
            continue
        # It is followed to where it lies, but not so far that the posterior would become a spike.
        near = posterior_points[:, group]
        reach = _FARTHEST_LIKELIHOOD * np.ptp(near)
        first, last = np.clip([lower, upper], near[0] - reach, near[-1] + reach)
        x[:, group] = np.sort(np.r_[near, np.linspace(first, last, points)])
        scaled[:, group] = posterior.pdf(x[:, [group]])[:, 0]
    return xr.Dataset({"x": (_DIMS, x), "scaled": (_DIMS, scaled)})
