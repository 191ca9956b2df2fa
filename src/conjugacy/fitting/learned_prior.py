"""`learned_prior`: what a hierarchical fit says of a new group, as a prior for its data."""

from typing import NamedTuple

import numpy as np
import scipy
import xarray as xr

from conjugacy.fitting.batches import observed
from conjugacy.fitting.report.record import FitRecord
from conjugacy.storage.results import kind_of
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import NO_DATA, Likelihood
from conjugacy_models.priors.hierarchy import Hierarchy
from conjugacy_models.priors.mixture import Mixture

TOLERANCE = 0.005
"""The most by which the mixture's CDF may differ from a new group's."""
MOST_COMPONENTS = 8

_ALLOWED = 0.0035  # which leaves room for the error of the quadrature, and between the points
_SCORES = np.linspace(-3.25, 3.25, 14)
_POINTS_A_GAP = 8
_LARGEST_LOCATION = 30.0  # on a log or a logit scale
_STRENGTHS = np.array([1e-6, 1e9])
_EVALUATIONS = 60


def learned_prior(result: xr.DataTree, *, noise_sd: float | None = None) -> Mixture:
    """Turn what was learned from earlier groups into the prior of a new one.

    In clinical trials this is known as the meta-analytic-predictive prior. It allows for the
    differences among the groups, and for the doubt about their mean and their spread.

    Parameters
    ----------
    result : DataTree
        What `fit` returned, with `learn_prior=True`.
    noise_sd : float, optional
        For Normal data, the sd of one observation in the new group. It must be given after a fit
        with `se=`. Otherwise the default is that of the fit.

    Returns
    -------
    Mixture
        Of the fewest components, up to 8, whose CDF is within 0.005 of that of a new group's θ.

    Raises
    ------
    ValueError
        If the tails of that distribution are too heavy for such a mixture.

    Examples
    --------
    >>> import pandas as pd
    >>> from conjugacy import fit
    >>> trials = pd.DataFrame({"cured": [21, 15, 18, 8, 35], "treated": [98, 52, 49, 41, 130]})
    >>> columns = {"successes": "cured", "trials": "treated"}
    >>> result = fit(trials, "beta-bernoulli", **columns, learn_prior=True, exact_only=True)
    >>> print(f"{learned_prior(result).prior.median():.2f}")
    0.27
    """
    if kind_of(result) != "fit" or not FitRecord(result).settings["learn_prior"]:
        raise ValueError("learned_prior needs the result of a fit with learn_prior=True")
    record = FitRecord(result)
    likelihood = _new_likelihood(record, noise_sd)
    population = record.family.population(record.likelihood)
    found = _fewest_components(Hierarchy(population, observed(record.data)))

    order = np.argsort(-found.weights)
    means = likelihood.domain.constrain(found.location)[order]
    strengths = population.strength(found.location, found.spread)[order]
    components = [
        record.family.from_strength(mean, strength, **vars(record.likelihood))
        for mean, strength in zip(means, strengths, strict=True)
    ]
    mixture = Mixture(components=components, weights=found.weights[order].tolist())
    return mixture.with_likelihood(likelihood)


def _new_likelihood(record: FitRecord, noise_sd: float | None) -> Likelihood:
    if noise_sd is None:
        if record.settings["noise_from_se"]:
            raise ValueError(
                "noise_sd must be given after a fit with se=: it is the sd of one observation in "
                "the new group, which the standard errors do not tell"
            )
        return record.likelihood
    if not record.likelihood.has_stated_noise:
        raise ValueError(f"noise_sd is for Normal data, and not for {record.family.name}")
    return record.family.likelihood_type(**{"noise_sd": noise_sd})


class _Components(NamedTuple):
    """Each is a shared prior at one value of the hyperparameters."""

    weights: Array
    location: Array
    spread: Array


def _fewest_components(hierarchy: Hierarchy) -> _Components:
    quantiles = hierarchy.new_group_points(scipy.special.ndtr(_SCORES))
    points = np.unique(np.linspace(quantiles[:-1], quantiles[1:], _POINTS_A_GAP + 1))
    target = hierarchy.new_group_cdf(points)
    least_error = np.inf
    for count in range(1, MOST_COMPONENTS + 1):
        components, error = _closest(hierarchy, _start(hierarchy, count), points, target)
        if error <= _ALLOWED:
            return components
        least_error = min(least_error, error)
    raise ValueError(
        f"the tails of a new group's θ are too heavy for a mixture of up to {MOST_COMPONENTS} "
        f"components to be sure of a CDF within {TOLERANCE:g}: the closest found is off by "
        f"{least_error:.2g}. These {hierarchy.data.n.size:,} groups say too little about their "
        "spread. Add groups, or state a prior yourself"
    )


def _start(hierarchy: Hierarchy, count: int) -> _Components:
    """A component for each band of the spread. The wider ones, which make the tails, weigh less."""
    grid = hierarchy.grid
    chances = np.exp(grid.log_weights)
    weights = 2.0 ** -np.arange(count)
    weights /= weights.sum()
    middles = np.cumsum(weights) - weights / 2
    spread = np.quantile(grid.spread, middles, weights=chances, method="inverted_cdf")
    location = np.quantile(grid.location, 0.5, weights=chances, method="inverted_cdf")
    return _Components(weights, np.full(count, location), spread * 1.1 ** np.arange(count))


def _closest(
    hierarchy: Hierarchy, start: _Components, points: Array, target: Array
) -> tuple[_Components, float]:
    """By least squares on the CDF, with the greatest error that is left."""
    population = hierarchy.population
    scatter = population.scatter(start.location, start.spread)
    is_bounded = any(population.likelihood.domain.bounded)
    largest_location = _LARGEST_LOCATION if is_bounded else np.inf

    def moved(steps: Array) -> _Components:
        to_weights, to_location, to_spread = steps.reshape(3, -1)
        location = start.location + np.minimum(scatter, 1 if is_bounded else np.inf) * to_location
        location = np.clip(location, -largest_location, largest_location)
        # A prior's strength falls as the square of its spread.
        widest, narrowest = np.sqrt(population.strength(location, 1.0) / _STRENGTHS[:, None])
        spread = np.clip(start.spread * np.exp(to_spread), narrowest, widest)
        return _Components(
            scipy.special.softmax(np.log(start.weights) + to_weights), location, spread
        )

    def errors(steps: Array) -> Array:
        weights, location, spread = moved(steps)
        priors = population.given(location, spread, NO_DATA)
        return scipy.special.ndtr(priors.to_normal(points[:, None])) @ weights - target

    found = scipy.optimize.least_squares(
        errors, np.zeros(3 * start.weights.size), bounds=(-20, 20), ftol=1e-4, max_nfev=_EVALUATIONS
    )
    return moved(found.x), float(np.abs(found.fun).max())
