"""The methods of `Model` that judge an analysis over all the data that could arise."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np

from conjugacy_models import checks
from conjugacy_models.axes import Axes
from conjugacy_models.checks import Numbers
from conjugacy_models.distributions.base import DEFAULT_PROB
from conjugacy_models.exact import dominance, intervals
from conjugacy_models.exact import risk as exact_risk
from conjugacy_models.exact.own_rules import (
    EstimatorFunction,
    IntervalFunction,
    OwnEstimator,
    name_of,
)
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, Alternative, check_alternative, power_at
from conjugacy_models.exact.risk import Estimator, Risk, risk_at, risk_under
from conjugacy_models.model_core import ESTIMATORS, ModelCore

if TYPE_CHECKING:
    import xarray as xr

type Estimators = Iterable[str | EstimatorFunction] | Mapping[str, str | EstimatorFunction]


def risk(
    self: ModelCore,
    estimator: str | EstimatorFunction | Estimators,
    *,
    n: Numbers,
    theta: Numbers | None = None,
    truth: ModelCore | None = None,
) -> "xr.Dataset":
    """The exact bias, variance and mean squared error of estimators.

    Parameters
    ----------
    estimator : str, function, or a list or dict of them
        Any of "mle", "map", "posterior_mean" and "posterior_median", or your own function. That
        gets `n` and the statistic by keyword, as arrays, and returns an estimate for each data set.
        A dict gives the estimators their names.
    n : float or list of float
        The number of observations. For an event rate it is the exposure, which need not be whole.
    theta : float or list of float, optional
        The true value. Without it, θ is drawn from the prior.
    truth : Model, optional
        Another model that generates the data. Its prior gives θ unless `theta` fixes it, and
        its noise sd holds in place of this model's.

    Returns
    -------
    xarray.Dataset
        `bias`, `variance` and `mse`, with a dimension for each argument that was a list.

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
    >>> model.risk(["mle", "posterior_mean"], n=4).mse.values
    array([1. , 0.5])
    >>> print(f"{model.risk(lambda n, mean: mean / 2, n=4, theta=1).bias:.2f}")
    -0.50
    """
    import xarray as xr

    if isinstance(estimator, str) or not isinstance(estimator, Iterable):
        return _risk_of_one(self, estimator, n, theta, truth)
    named = _by_name(estimator)
    tables = [_risk_of_one(self, one, n, theta, truth) for one in named.values()]
    return xr.concat(tables, dim="estimator").assign_coords(estimator=list(named))


def _by_name(estimators: Estimators) -> Mapping[str, str | EstimatorFunction]:
    if isinstance(estimators, Mapping):
        named = dict(estimators)
    else:
        named = {}
        for one in estimators:
            name = name_of(one) if callable(one) else checks.choice("estimator", one, ESTIMATORS)
            if named.setdefault(name, one) != one:
                raise ValueError(f"two estimators are called {name!r}: give a dict that names each")
    if not named:
        raise ValueError(f"estimator must name at least one of {', '.join(ESTIMATORS)}")
    return named


def _risk_of_one(
    model: ModelCore,
    given: str | EstimatorFunction,
    n: Numbers,
    theta: Numbers | None,
    truth: ModelCore | None,
) -> "xr.Dataset":
    estimator = _checked_estimator(model, given, n)
    axes = Axes.checked(n, theta, model.likelihood)
    source = model._source_of_data(theta, truth)
    if theta is None:
        each = [risk_under(model, estimator, size, source) for size in axes.ns]
        found = Risk(
            bias=np.array([risk.bias for risk in each]),
            variance=np.array([risk.variance for risk in each]),
        )
    else:
        found = risk_at(model, estimator, axes.ns, axes.thetas, source.likelihood)
    table = axes.label(bias=found.bias, variance=found.variance, mse=found.mse)
    return table.assign_attrs(reference=model.reference)


def variance_terms(
    self: ModelCore,
    estimator: str | EstimatorFunction,
    *,
    n: Numbers,
    truth: ModelCore | None = None,
) -> "xr.Dataset":
    """The two parts of the error's variance when θ is drawn from the prior.

    Parameters
    ----------
    estimator : str or function
        One estimator, as for `risk`.
    n, truth
        As for `risk`.

    Returns
    -------
    xarray.Dataset
        `sampling_variance` is the variance at a fixed θ, averaged over θ. `variance_of_bias`
        is how much the bias differs from one θ to another.

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
    >>> float(model.variance_terms("posterior_mean", n=4).variance_of_bias)
    0.25
    """
    checked = _checked_estimator(self, estimator, n)
    axes = Axes.checked(n, None, self.likelihood)
    source = self.as_truth(truth)
    each = [exact_risk.variance_terms(self, checked, size, source) for size in axes.ns]
    table = axes.label(
        sampling_variance=[terms.sampling_variance for terms in each],
        variance_of_bias=[terms.variance_of_bias for terms in each],
    )
    return table.assign_attrs(reference=self.reference)


def coverage(
    self: ModelCore,
    *,
    n: Numbers,
    theta: Numbers | None = None,
    truth: ModelCore | None = None,
    prob: float = DEFAULT_PROB,
    interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
) -> "xr.DataArray":
    """How often an interval holds the true θ.

    Parameters
    ----------
    n, theta, truth
        As for `risk`.
    prob : float, default 0.95
        The interval's posterior probability. Your own function sets its own level.
    interval : {"eti", "hdi"} or function, default "eti"
        The posterior's equal-tailed or highest-density interval, or your own function. That gets
        the same keywords as an estimator, and returns (lower, upper). The ends count as inside.

    Returns
    -------
    xarray.DataArray

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
    >>> model.coverage(n=4, theta=[0, 3]).values.round(2)
    array([0.99, 0.41])
    """
    prob = checks.probability("prob", prob)
    kind = intervals.check_interval(interval)
    axes = Axes.checked(n, theta, self.likelihood)
    source = self._source_of_data(theta, truth)
    if theta is None:
        found = np.array(
            [intervals.coverage_under(self, size, source, prob, kind) for size in axes.ns]
        )
    else:
        found = intervals.coverage_at(self, axes.ns, axes.thetas, prob, source.likelihood, kind)
    return axes.label(coverage=found)["coverage"]


def width(
    self: ModelCore,
    *,
    n: Numbers,
    theta: Numbers | None = None,
    truth: ModelCore | None = None,
    prob: float = DEFAULT_PROB,
    interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
) -> "xr.DataArray":
    """The mean width of an interval.

    Parameters
    ----------
    n, theta, truth, prob, interval
        As for `coverage`.

    Returns
    -------
    xarray.DataArray

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
    >>> model.width(n=[0, 12]).values.round(2)
    array([3.92, 1.96])
    """
    prob = checks.probability("prob", prob)
    kind = intervals.check_interval(interval)
    axes = Axes.checked(n, theta, self.likelihood)
    source = self._source_of_data(theta, truth)
    if theta is None:
        found = np.array(
            [intervals.width_under(self, size, source, prob, kind) for size in axes.ns]
        )
    else:
        found = intervals.width_at(self, axes.ns, axes.thetas, prob, source.likelihood, kind)
    return axes.label(width=found)["width"]


def power(
    self: ModelCore,
    *,
    n: Numbers,
    theta: Numbers,
    null: float,
    threshold: float = DEFAULT_THRESHOLD,
    alternative: Alternative = "greater",
) -> "xr.DataArray":
    """How often the analysis concludes that θ is above, or below, a null value.

    Parameters
    ----------
    n : float or list of float
        The number of observations. For an event rate it is the exposure, which need not be whole.
    theta : float or list of float
        The true value. Where it equals `null`, the result is the type I error.
    null : float
        The value that θ is compared with.
    threshold : float, default 0.975
        The conclusion is drawn when P(θ > null | data) is above this.
    alternative : {"greater", "less"}, default "greater"
        With "less", the probability is P(θ < null | data).

    Returns
    -------
    xarray.DataArray

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> vague = NormalNormal(prior_mean=0, prior_sd=100, noise_sd=1)
    >>> vague.power(n=32, theta=[0, 0.5], null=0).values.round(3)
    array([0.025, 0.807])
    """
    domain = self.likelihood.domain
    null = float(domain.check("null", checks.number("null", null)))
    threshold = checks.probability("threshold", threshold)
    axes = Axes.checked(n, checks.finite("theta", theta), self.likelihood)
    found = power_at(self, axes.ns, axes.thetas, null, threshold, check_alternative(alternative))
    return axes.label(power=found)["power"]


def beats_mle(
    self: ModelCore, estimator: str = "posterior_mean", *, n: float
) -> list[tuple[float, float]]:
    """The true values at which an estimator has a lower mean squared error than the MLE.

    Parameters
    ----------
    estimator : str, default "posterior_mean"
        As for `estimate`.
    n : float
        The number of observations, or the exposure.

    Returns
    -------
    list of (float, float)
        The lower and upper end of each range of θ.

    Examples
    --------
    >>> from conjugacy_models import NormalNormal
    >>> [(lower, upper)] = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2).beats_mle(n=4)
    >>> print(f"{lower:.2f} to {upper:.2f}")
    -1.73 to 1.73
    """
    checks.choice("estimator", estimator, ESTIMATORS)
    return dominance.beats_mle(self, estimator, self.likelihood.check_size("n", n, may_be_0=False))


def _checked_estimator(
    model: ModelCore, estimator: str | EstimatorFunction, n: Numbers
) -> Estimator:
    if callable(estimator):
        return OwnEstimator(estimator, f"the estimator {name_of(estimator)!r}")
    model._check_estimator(estimator, model.likelihood.check_sizes("n", n))
    return estimator
