"""What every model offers: a prior joined to a likelihood."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self, cast

import numpy as np

from conjugacy_models import checks
from conjugacy_models.axes import Axes
from conjugacy_models.checks import Array, Numbers, Seed, Tensor
from conjugacy_models.distributions.base import DEFAULT_PROB, Distribution
from conjugacy_models.exact import dominance, intervals
from conjugacy_models.exact.power import power_at
from conjugacy_models.exact.predictive import Predictive
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.exact.risk import Risk, risk_at, risk_under, variance_terms
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

ESTIMATORS = ("mle", "map", "posterior_mean", "posterior_median")

DEFAULT_THRESHOLD = 0.975
"""The posterior probability above which θ is declared to exceed a null value."""


class SplitEstimate(NamedTuple):
    """An estimate as the sum of two floats, which holds more digits than one can."""

    value: Array
    rest: Array


class LikelihoodSource(Protocol):
    """A conjugate model, whose PyMC likelihood also serves under other priors."""

    def pymc_with_own_prior(self, **observed: Tensor) -> "pm.Model": ...


def takes_data[Method: Callable[..., object]](method: Method) -> Method:
    """Answer a wrong keyword with the keywords in which this model takes its data."""
    known = inspect.signature(method).parameters.keys()

    @functools.wraps(method)
    def checked(self: "Model", *arguments: object, **keywords: object) -> object:
        if not keywords.keys() <= known:
            raise self.likelihood.wrong_keywords(keywords)
        return method(self, *arguments, **keywords)

    return cast(Method, checked)


class Model(ABC):
    """A prior for one unknown, θ, joined to a likelihood.

    Data come as raw observations `x`, or as their number `n` with one statistic: `successes` for
    a success rate, `events` for an event rate, or `mean` for a Normal mean.

    `risk`, `coverage`, `width` and `power` say how the analysis does over all the data that could
    arise. They are sums and integrals, and involve no simulation.
    """

    reference: ClassVar[str] = "closed form"
    """Where this model's exact posterior comes from."""
    unimodal: ClassVar[bool] = False
    """Whether every posterior is certain to have one mode on the unconstrained scale."""

    # Analysing one data set.

    @property
    def prior(self) -> Distribution:
        """The distribution of θ before any data are seen."""
        return self.update(NO_DATA)

    @takes_data
    def posterior(
        self,
        x: Numbers | None = None,
        *,
        n: Numbers | None = None,
        successes: Numbers | None = None,
        events: Numbers | None = None,
        mean: Numbers | None = None,
    ) -> Distribution:
        """The exact distribution of θ once the data are seen.

        Parameters
        ----------
        x : array_like, optional
            The raw observations.
        n : int or array_like, optional
            The number of observations, in place of `x`.
        successes, events, mean : float or array_like, optional
            With `n`, the one statistic of this model's family. Arrays give many posteriors.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> robust = BetaBernoulli(alpha=4, beta=10).robustify(0.5)
        >>> print(robust.posterior(n=20, successes=18).mean().round(2))
        0.86
        """
        summary = {"n": n, "successes": successes, "events": events, "mean": mean}
        return self.update(self.likelihood.read(x, summary))

    @takes_data
    def estimate(
        self,
        estimator: str,
        x: Numbers | None = None,
        *,
        n: Numbers | None = None,
        successes: Numbers | None = None,
        events: Numbers | None = None,
        mean: Numbers | None = None,
    ) -> Array:
        """A single best guess of θ.

        Parameters
        ----------
        estimator : {"mle", "map", "posterior_mean", "posterior_median"}
            The maximum-likelihood estimate ignores the prior. The MAP is the posterior's mode.
        x, n, successes, events, mean : array_like, optional
            The data, as for `posterior`.

        Returns
        -------
        float or array

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> print(BetaBernoulli(alpha=2, beta=5).estimate("posterior_mean", n=13, successes=3))
        0.25
        """
        summary = {"n": n, "successes": successes, "events": events, "mean": mean}
        data = self.likelihood.read(x, summary)
        self._check_estimator(estimator, data.n)
        return self.point_estimate(estimator, data)[()]

    @takes_data
    def predictive(
        self,
        x: Numbers | None = None,
        *,
        size: int = 1,
        n: int | None = None,
        successes: float | None = None,
        events: float | None = None,
        mean: float | None = None,
    ) -> Predictive:
        """The distribution of the sum of future observations.

        Parameters
        ----------
        x, n, successes, events, mean : optional
            One data set, as for `posterior`. Give `n=0` to predict from the prior alone.
        size : int, default 1
            The number of future observations.

        Returns
        -------
        Predictive
            It is used like a frozen SciPy distribution.

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> print(BetaBernoulli(alpha=2, beta=5).predictive(n=13, successes=3, size=8).mean())
        2.0
        """
        size = checks.count("size", size, 1, checks.MAX_N)
        summary = {"n": n, "successes": successes, "events": events, "mean": mean}
        return Predictive(self, self.read_one(x, summary), size)

    @takes_data
    def to_pymc(
        self,
        x: Numbers | None = None,
        *,
        n: int | None = None,
        successes: float | None = None,
        events: float | None = None,
        mean: float | None = None,
    ) -> "pm.Model":
        """This model and its data as an ordinary PyMC model.

        Parameters
        ----------
        x, n, successes, events, mean : optional
            One data set, as for `posterior`.

        Returns
        -------
        pymc.Model
            Its one unknown is named "theta".

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> model = BetaBernoulli(alpha=2, beta=5).to_pymc(n=20, successes=6)
        >>> model.free_RVs, model.observed_RVs
        ([theta], [successes])
        """
        summary = {"n": n, "successes": successes, "events": events, "mean": mean}
        data = self.read_one(x, summary)
        observations = None if x is None else np.atleast_1d(np.asarray(x, dtype=float))
        return self.pymc_given(data, observations)

    def simulate(self, *, n: int, theta: Numbers, seed: Seed) -> dict[str, Numbers]:
        """Draw a data set for each true value.

        Parameters
        ----------
        n : int
            The number of observations in each data set.
        theta : float or array_like
            The true values.
        seed : int or numpy.random.Generator
            The same seed gives the same data.

        Returns
        -------
        dict
            `n` and the statistic, as the keywords that `posterior` and `estimate` take.

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> BetaBernoulli(alpha=2, beta=5).simulate(n=10, theta=[0, 1], seed=1)
        {'n': 10, 'successes': array([ 0., 10.])}
        """
        n = checks.count("n", n, 0, checks.MAX_N)
        thetas = self.likelihood.domain.check("theta", theta)
        statistic = self.likelihood.simulate(np.random.default_rng(seed), n, thetas)
        return {"n": n, self.likelihood.statistic_name: statistic}

    # Judging the analysis over all the data that could arise.

    def risk(
        self,
        estimator: str | Iterable[str],
        *,
        n: Numbers,
        theta: Numbers | None = None,
        truth: "Model | None" = None,
    ) -> "xr.Dataset":
        """The exact bias, variance and mean squared error of estimators.

        Parameters
        ----------
        estimator : str or list of str
            Any of "mle", "map", "posterior_mean" and "posterior_median".
        n : int or list of int
            The number of observations.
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
        """
        import xarray as xr

        if isinstance(estimator, str) or not isinstance(estimator, Iterable):
            return self._risk_of_one(estimator, n, theta, truth)
        names = list(estimator)
        if not names:
            raise ValueError(f"estimator must name at least one of {', '.join(ESTIMATORS)}")
        tables = [self._risk_of_one(name, n, theta, truth) for name in names]
        return xr.concat(tables, dim="estimator").assign_coords(estimator=names)

    def _risk_of_one(
        self, estimator: str, n: Numbers, theta: Numbers | None, truth: "Model | None"
    ) -> "xr.Dataset":
        self._check_estimator(estimator, checks.counts("n", n))
        axes = Axes.checked(n, theta, self.likelihood.domain)
        source = self._source_of_data(theta, truth)
        if theta is None:
            each = [risk_under(self, estimator, size, source) for size in axes.ns]
            found = Risk(
                bias=np.array([risk.bias for risk in each]),
                variance=np.array([risk.variance for risk in each]),
            )
        else:
            found = risk_at(self, estimator, axes.ns, axes.thetas, source.likelihood)
        table = axes.label(bias=found.bias, variance=found.variance, mse=found.mse)
        return table.assign_attrs(reference=self.reference)

    def variance_terms(
        self, estimator: str, *, n: Numbers, truth: "Model | None" = None
    ) -> "xr.Dataset":
        """The two parts of the error's variance when θ is drawn from the prior.

        Parameters
        ----------
        estimator : str
            As for `estimate`.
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
        self._check_estimator(estimator, checks.counts("n", n))
        axes = Axes.checked(n, None, self.likelihood.domain)
        source = self.as_truth(truth)
        each = [variance_terms(self, estimator, size, source) for size in axes.ns]
        table = axes.label(
            sampling_variance=[terms.sampling_variance for terms in each],
            variance_of_bias=[terms.variance_of_bias for terms in each],
        )
        return table.assign_attrs(reference=self.reference)

    def coverage(
        self,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        truth: "Model | None" = None,
        prob: float = DEFAULT_PROB,
    ) -> "xr.DataArray":
        """How often the posterior's equal-tailed interval holds the true θ.

        Parameters
        ----------
        n, theta, truth
            As for `risk`.
        prob : float, default 0.95
            The interval's posterior probability.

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
        axes = Axes.checked(n, theta, self.likelihood.domain)
        source = self._source_of_data(theta, truth)
        if theta is None:
            found = np.array(
                [intervals.coverage_under(self, size, source, prob) for size in axes.ns]
            )
        else:
            found = intervals.coverage_at(self, axes.ns, axes.thetas, prob, source.likelihood)
        return axes.label(coverage=found)["coverage"]

    def width(
        self,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        truth: "Model | None" = None,
        prob: float = DEFAULT_PROB,
    ) -> "xr.DataArray":
        """The mean width of the posterior's equal-tailed interval.

        Parameters
        ----------
        n, theta, truth, prob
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
        axes = Axes.checked(n, theta, self.likelihood.domain)
        source = self._source_of_data(theta, truth)
        if theta is None:
            found = np.array([intervals.width_under(self, size, source, prob) for size in axes.ns])
        else:
            found = intervals.width_at(self, axes.ns, axes.thetas, prob, source.likelihood)
        return axes.label(width=found)["width"]

    def power(
        self, *, n: Numbers, theta: Numbers, null: float, threshold: float = DEFAULT_THRESHOLD
    ) -> "xr.DataArray":
        """How often the analysis concludes that θ is above a null value.

        Parameters
        ----------
        n : int or list of int
            The number of observations.
        theta : float or list of float
            The true value. Where it equals `null`, the result is the type I error.
        null : float
            The value that θ is to exceed.
        threshold : float, default 0.975
            The conclusion is drawn when P(θ > null | data) is above this.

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
        axes = Axes.checked(n, checks.finite("theta", theta), domain)
        return axes.label(power=power_at(self, axes.ns, axes.thetas, null, threshold))["power"]

    def beats_mle(self, estimator: str = "posterior_mean", *, n: int) -> list[tuple[float, float]]:
        """The true values at which an estimator has a lower mean squared error than the MLE.

        Parameters
        ----------
        estimator : str, default "posterior_mean"
            As for `estimate`.
        n : int
            The number of observations.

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
        return dominance.beats_mle(self, estimator, checks.count("n", n, 1, checks.MAX_N))

    # Describing and changing the prior.

    def prior_ess(self, method: str = "elir") -> float:
        """The prior's effective sample size: how many observations it is worth.

        Parameters
        ----------
        method : {"elir", "moments"}, default "elir"
            The expected local information ratio (Neuenschwander et al. 2020), or the strength of
            the conjugate prior that has the same mean and variance.

        Returns
        -------
        float

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> BetaBernoulli(alpha=2, beta=5).prior_ess()
        7.0
        """
        if checks.choice("method", method, ("elir", "moments")) == "elir":
            size = self.elir()
            why = "its information diverges at an end, as with a shape below 1"
        else:
            spread = float(self.prior.var())
            size = float(self.mean_unit_variance()) / spread if spread < np.inf else np.inf
            why = "its variance is infinite"
        if not np.isfinite(size):
            raise ValueError(f"{self.prior_name} has no sample size by method={method!r}: {why}")
        return size

    @abstractmethod
    def robustify(self, weight: float) -> "Model":
        """The same model, with a vague component of this weight added to its prior."""

    def with_strength(self, strength: float) -> Self:
        """The same prior mean, worth this many observations. Only a conjugate prior has one."""
        raise ValueError(f"model must be a conjugate model to have a strength, got {self!r}")

    # What each kind of prior must provide. From here on, methods take checked data.

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    @property
    @abstractmethod
    def likelihood_source(self) -> LikelihoodSource:
        """A conjugate model with this likelihood."""

    @property
    @abstractmethod
    def family(self) -> str:
        """The name of the conjugate family whose likelihood this is."""

    @property
    @abstractmethod
    def prior_name(self) -> str: ...

    @abstractmethod
    def update(self, data: Data) -> Distribution:
        """The posterior, for arrays of data."""

    @abstractmethod
    def log_predictive(self, seen: Data, future: Data) -> Array:
        """The log density of the future statistic, given what has been seen."""

    @abstractmethod
    def with_likelihood(self, likelihood: Likelihood) -> Self: ...

    @abstractmethod
    def elir(self) -> float:
        """The expected local information ratio, or inf if there is none."""

    @property
    @abstractmethod
    def pymc_structure(self) -> str:
        """Equal for models whose PyMC graphs differ only in their `pymc_inputs`."""

    @abstractmethod
    def pymc_inputs(self) -> Mapping[str, Array]:
        """The values of the `pm.Data` in `pymc_prior`."""

    @abstractmethod
    def pymc_prior(self) -> "pm.Model":
        """A new PyMC model that holds only the prior on "theta"."""

    # What a kind of prior may replace, where it knows better.

    @property
    def fingerprint(self) -> str:
        """Text that is equal for two models only if they are the same model.

        It seeds a sweep's random streams and names its saved work, so it must never change.
        """
        return repr(self)

    @property
    def label(self) -> str:
        """What a sweep calls this prior when the user gives it no name."""
        return self.prior_name

    @property
    def fixed_strength(self) -> float | None:
        """The observations that the prior is worth, or None if that depends on the data."""
        return None

    def log_evidence(self, data: Data) -> Array:
        """The log density of the statistic, before any data are seen."""
        return self.log_predictive(NO_DATA, data)

    def point_estimate(self, estimator: str, data: Data) -> Array:
        if estimator == "mle":
            return self.likelihood.mle(data)
        posterior = self.update(data)
        summaries = {
            "map": posterior.mode,
            "posterior_mean": posterior.mean,
            "posterior_median": posterior.median,
        }
        return summaries[estimator]()

    def split_estimate(self, estimator: str, data: Data) -> SplitEstimate:
        value = self.point_estimate(estimator, data)
        return SplitEstimate(value, rest=np.zeros_like(value))

    def linear_form(self, estimator: str) -> Linear | None:
        """The estimator's formula, if it is linear in the data."""
        return Linear(strength=0.0, pull=np.zeros_like) if estimator == "mle" else None

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        """The variance of one observation, averaged over a posterior."""
        posterior = self.update(data)
        return posterior.average(
            lambda u: self.likelihood.unit_variance(posterior.domain.constrain(u))
        )

    def pymc_given(self, data: Data, x: Array | None = None) -> "pm.Model":
        """The PyMC model for one data set, which observes `x` if given and else the statistic.

        It is the family's own PyMC model, with this prior's "theta" in place of the conjugate one.
        """
        from pytensor.graph.replace import graph_replace

        with self.pymc_prior() as model:
            observed = self.likelihood.pymc_keywords(data, x)
        conjugate = self.likelihood_source.pymc_with_own_prior(**observed)
        for variable in conjugate.observed_RVs:
            under_this_prior = graph_replace(variable, {conjugate["theta"]: model["theta"]})
            model.register_rv(under_this_prior, variable.name, observed=observed[variable.name])
        return model

    # Checks of arguments.

    def read_one(self, x: Numbers | None, summary: Mapping[str, Numbers | None]) -> Data:
        """Check a user's data, which must be a single data set."""
        data = self.likelihood.read(x, summary)
        if data.n.ndim:
            raise ValueError(f"n and {self.likelihood.statistic_name} must be single numbers here")
        return data

    def as_truth(self, truth: "Model | None") -> "Model":
        """The model that generates the data: `truth` if there is one, and otherwise this one."""
        if truth is None:
            return self
        if not isinstance(truth, Model) or truth.family != self.family:
            raise ValueError(f"truth must be a {self.family} model, got {truth!r}")
        return truth

    def _source_of_data(self, theta: Numbers | None, truth: "Model | None") -> "Model":
        """`as_truth`, refusing a truth that could have no effect."""
        source = self.as_truth(truth)
        if theta is not None and truth is not None and not self.likelihood.has_stated_noise:
            raise ValueError(
                f"give theta or truth, not both: a {self.family} truth only says where θ is "
                "drawn from"
            )
        return source

    def _check_estimator(self, estimator: str, n: Array) -> None:
        checks.choice("estimator", estimator, ESTIMATORS)
        if np.any(n == 0) and np.isnan(self.point_estimate(estimator, NO_DATA)):
            why = {
                "mle": "there is no MLE without data",
                "map": f"{self.prior_name} has no single mode, so there is no MAP without data",
                "posterior_mean": f"{self.prior_name} has no mean",
            }
            raise ValueError(f"n is 0, and {why[estimator]}")
