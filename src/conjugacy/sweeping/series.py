"""A series has one number for each replication. Every simulated figure summarises a series."""

from collections.abc import Callable, Mapping

from conjugacy.sweeping import moments
from conjugacy.sweeping.moments import Moments, SimulatedFigure
from conjugacy.sweeping.plan import Cell
from conjugacy.sweeping.protocols import Estimator, Posterior, Replications, Series
from conjugacy_models.checks import Array

MEASURES_OF: dict[str, dict[str, Callable[[Moments], SimulatedFigure]]] = {
    "error": {"bias": moments.mean, "variance": moments.variance, "mse": moments.mean_square},
    "covered": {"coverage": moments.rate},
    "width": {"width": moments.mean},
    "squared_mcmc_error": {"excess_variance": moments.mean},
    "rejected": {"power": moments.rate},
    "posterior_variance": {"posterior_variance": moments.mean},
    "excess_squared_error": {"excess_mse": moments.mean},
}


def simulated_series(
    cell: Cell, replications: Replications, exact: Mapping[str, Posterior]
) -> dict[Series, Array]:
    """Of every estimator that can do with the data and the exact posteriors."""
    series: dict[Series, Array] = {}
    for estimator in cell.estimators:
        series |= _series_of(estimator, "simulated", replications, exact)
    return series


def mcmc_series(
    cell: Cell,
    replications: Replications,
    sampled: Mapping[str, Posterior],
    simulated: Mapping[Series, Array],
) -> dict[Series, Array]:
    """Of the estimators that use posteriors, and of their gaps from the `simulated` estimates."""
    series: dict[Series, Array] = {}
    for estimator in cell.estimators:
        if estimator.uses_posteriors:
            series |= _series_of(estimator, "mcmc", replications, sampled)
    for name, values in list(series.items()):
        without_mcmc = simulated.get(name._replace(method="simulated"))
        if name.kind == "error" and without_mcmc is not None:
            series[name._replace(kind="squared_mcmc_error")] = (values - without_mcmc) ** 2
    return series


def _series_of(
    estimator: Estimator,
    method: str,
    replications: Replications,
    posteriors: Mapping[str, Posterior],
) -> dict[Series, Array]:
    series = {}
    for quantity, estimate in estimator.estimate(replications.data, posteriors).items():
        truth = replications.truth[quantity]
        by_kind = {"error": estimate.error(truth)}
        if estimate.interval is not None:
            by_kind["covered"] = estimate.interval.covers(truth).astype(float)
            by_kind["width"] = estimate.interval.width()
        for kind, values in by_kind.items():
            series[Series(quantity, estimator.name, method, kind)] = values
    return series
