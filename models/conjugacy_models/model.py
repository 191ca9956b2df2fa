"""What every model offers: a prior joined to a likelihood.

`Model` has first the methods for users, and then those that a kind of prior provides for them.
"""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol, Self, cast

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Numbers, Seed, Tensor
from conjugacy_models.distributions.base import DEFAULT_PROB, Distribution
from conjugacy_models.exact.axes import Axes
from conjugacy_models.exact.intervals import check_interval
from conjugacy_models.exact.own_rules import EstimatorFunction, IntervalFunction, OwnEstimator
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, Alternative, Rule
from conjugacy_models.exact.predictive import Predictive
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.exact.risk import Estimator, Risk, beats_mle
from conjugacy_models.exact.truth import DrawnTheta, DrawnTruth, FixedTheta, FixedTruth, Truth
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood
from conjugacy_models.user_code import name_of

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

type Estimators = Iterable[str | EstimatorFunction] | Mapping[str, str | EstimatorFunction]

ESTIMATORS = ("mle", "map", "posterior_mean", "posterior_median")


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
    a success rate, `events` for an event rate, or `mean` for a Normal mean. For an event rate,
    `n` is the exposure, which need not be a whole number. An unknown sd needs the data's `sd` too.

    `risk`, `coverage`, `width` and `power` say how the analysis does over all the data that could
    arise. They are sums and integrals, and involve no simulation.
    """

    reference: ClassVar[str] = "closed form"
    """Where this model's exact posterior comes from."""
    unimodal: ClassVar[bool] = False
    """Whether every posterior is certain to have one mode on the unconstrained scale."""

    @property
    def has_closed_form(self) -> bool:
        """Whether the exact posterior is a formula. If not, it comes from quadrature."""
        return self.reference == "closed form"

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
        sd: Numbers | None = None,
    ) -> Distribution:
        """The exact distribution of θ once the data are seen.

        Parameters
        ----------
        x : array_like, optional
            The raw observations.
        n : float or array_like, optional
            The number of observations, or the exposure, in place of `x`.
        successes, events, mean, sd : float or array_like, optional
            With `n`, the statistics of this model's family. Arrays give many posteriors.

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
        summary = {"n": n, "successes": successes, "events": events, "mean": mean, "sd": sd}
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
        sd: Numbers | None = None,
    ) -> Array:
        """A single best guess of θ.

        Parameters
        ----------
        estimator : {"mle", "map", "posterior_mean", "posterior_median"}
            The maximum-likelihood estimate ignores the prior. The MAP is the posterior's mode.
        x, n, successes, events, mean, sd : array_like, optional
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
        summary = {"n": n, "successes": successes, "events": events, "mean": mean, "sd": sd}
        data = self.likelihood.read(x, summary)
        self._check_estimator(estimator, data.n)
        return self.point_estimate(estimator, data)[()]

    @takes_data
    def predictive(
        self,
        x: Numbers | None = None,
        *,
        size: float = 1,
        n: float | None = None,
        successes: float | None = None,
        events: float | None = None,
        mean: float | None = None,
        sd: float | None = None,
    ) -> Predictive:
        """The distribution of the sum of future observations.

        Parameters
        ----------
        x, n, successes, events, mean, sd : optional
            One data set, as for `posterior`. Give `n=0` to predict from the prior alone.
        size : float, default 1
            The number of future observations, or the future exposure.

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
        size = self.likelihood.check_size("size", size, may_be_0=False)
        summary = {"n": n, "successes": successes, "events": events, "mean": mean, "sd": sd}
        return Predictive(self, self.read_one(x, summary), size)

    @takes_data
    def to_pymc(
        self,
        x: Numbers | None = None,
        *,
        n: float | None = None,
        successes: float | None = None,
        events: float | None = None,
        mean: float | None = None,
        sd: float | None = None,
    ) -> "pm.Model":
        """This model and its data as an ordinary PyMC model.

        Parameters
        ----------
        x, n, successes, events, mean, sd : optional
            One data set, as for `posterior`.

        Returns
        -------
        pymc.Model
            Its unknown is named "theta", and an unknown sd is "sigma".

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> model = BetaBernoulli(alpha=2, beta=5).to_pymc(n=20, successes=6)
        >>> model.free_RVs, model.observed_RVs
        ([theta], [successes])
        """
        summary = {"n": n, "successes": successes, "events": events, "mean": mean, "sd": sd}
        data = self.read_one(x, summary)
        observations = None if x is None else np.atleast_1d(np.asarray(x, dtype=float))
        return self.pymc_given(data, observations)

    def simulate(self, *, n: float, theta: Numbers, seed: Seed) -> dict[str, Numbers]:
        """Draw a data set for each true value.

        Parameters
        ----------
        n : float
            The number of observations, or the exposure, in each data set.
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
        n = self.likelihood.check_size("n", n)
        thetas = self.likelihood.domain.check("theta", theta)
        statistic = self.likelihood.scalar.simulate(np.random.default_rng(seed), n, thetas)
        return {"n": n, self.likelihood.statistic_name: statistic}

    # Judging the analysis over all the data that could arise.

    def risk(
        self,
        estimator: str | EstimatorFunction | Estimators,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        noise_sd: Numbers | None = None,
        truth: "Model | None" = None,
    ) -> "xr.Dataset":
        """The exact bias, variance and mean squared error of estimators.

        Parameters
        ----------
        estimator : str, function, or a list or dict of them
            Any of "mle", "map", "posterior_mean" and "posterior_median", or your own function.
            That gets `n` and the statistics by keyword, as arrays, and returns an estimate for
            each data set. A dict gives the estimators their names.
        n : float or list of float
            The number of observations, or for an event rate the exposure, which need not be whole.
        theta : float or list of float, optional
            The true value. Without it, θ is drawn from the prior.
        noise_sd : float or list of float, optional
            The true σ, for a model whose sd is unknown. It must be given with `theta`. Without
            it, σ is drawn from the prior.
        truth : Model, optional
            Another model that generates the data. Its prior gives θ unless `theta` fixes it, and
            its noise sd holds in place of this model's.

        Returns
        -------
        xarray.Dataset
            `bias`, `variance` and `mse`, with a dimension for each argument that was a list. Under
            an unknown sd's prior whose `noise_strength` is at most 2, the last two are infinite.
            At 1 or less the bias does not exist, and is NaN.

        Examples
        --------
        >>> from conjugacy_models import NormalNormal
        >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
        >>> model.risk(["mle", "posterior_mean"], n=4).mse.values
        array([1. , 0.5])
        >>> print(f"{model.risk(lambda n, mean: mean / 2, n=4, theta=1).bias:.2f}")
        -0.50
        """
        axes = self._axes(n, theta, noise_sd)
        actual = self.truth_for(axes, truth)

        def risk_of(given: str | EstimatorFunction) -> Risk:
            return actual.risk(self, self.checked_estimator(given, axes.ns), axes.ns)

        return risk_table(estimator, axes, risk_of).assign_attrs(reference=self.reference)

    def variance_terms(
        self,
        estimator: str | EstimatorFunction,
        *,
        n: Numbers,
        noise_sd: Numbers | None = None,
        truth: "Model | None" = None,
    ) -> "xr.Dataset":
        """The two parts of the error's variance when θ is drawn from the prior.

        Parameters
        ----------
        estimator : str or function
            One estimator, as for `risk`. With an unknown sd it must be one of the model's own.
        n, noise_sd, truth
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
        axes = self._axes(n, None, noise_sd)
        actual = self.as_truth(truth).truth_from_prior(axes.noise_sds)
        terms = actual.variance_terms(self, self.checked_estimator(estimator, axes.ns), axes.ns)
        return axes.label(**terms._asdict()).assign_attrs(reference=self.reference)

    def coverage(
        self,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        noise_sd: Numbers | None = None,
        truth: "Model | None" = None,
        prob: float = DEFAULT_PROB,
        interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
    ) -> "xr.DataArray":
        """How often an interval holds the true θ.

        Parameters
        ----------
        n, theta, noise_sd, truth
            As for `risk`.
        prob : float, default 0.95
            The interval's posterior probability. Your own function sets its own level.
        interval : {"eti", "hdi"} or function, default "eti"
            The posterior's equal-tailed or highest-density interval, or your own function. That
            gets the same keywords as an estimator, and returns (lower, upper). The ends count as
            inside.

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
        kind = check_interval(interval)
        axes = self._axes(n, theta, noise_sd)
        found = self.truth_for(axes, truth).coverage(self, axes.ns, prob, kind)
        return axes.label(coverage=found)["coverage"]

    def width(
        self,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        noise_sd: Numbers | None = None,
        truth: "Model | None" = None,
        prob: float = DEFAULT_PROB,
        interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
    ) -> "xr.DataArray":
        """The mean width of an interval.

        Parameters
        ----------
        n, theta, noise_sd, truth, prob, interval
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
        kind = check_interval(interval)
        axes = self._axes(n, theta, noise_sd)
        found = self.truth_for(axes, truth).width(self, axes.ns, prob, kind)
        return axes.label(width=found)["width"]

    def power(
        self,
        *,
        n: Numbers,
        theta: Numbers,
        null: float,
        noise_sd: Numbers | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        alternative: Alternative = "greater",
    ) -> "xr.DataArray":
        """How often the analysis concludes that θ is above, or below, a null value.

        Parameters
        ----------
        n : float or list of float
            The number of observations, or for an event rate the exposure, which need not be whole.
        theta : float or list of float
            The true value. Where it equals `null`, the result is the type I error.
        null : float
            The value that θ is compared with.
        noise_sd : float or list of float, optional
            The true σ, which must be given for a model whose sd is unknown.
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
        rule = Rule.checked(null, threshold, alternative)
        self.likelihood.domain.check("null", rule.null)
        axes = self._axes(n, checks.finite("theta", theta), noise_sd)
        found = self.truth_at(axes.thetas, axes.noise_sds).power(self, axes.ns, rule)
        return axes.label(power=found)["power"]

    def beats_mle(
        self, estimator: str = "posterior_mean", *, n: float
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
        return beats_mle(self, estimator, self.likelihood.check_size("n", n, may_be_0=False))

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

    # What each kind of prior must provide. From here on, methods take data that are checked.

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
            lambda u: self.likelihood.scalar.unit_variance(posterior.domain.constrain(u))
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

    # What a family with a second unknown, the noise's sd, replaces.

    @property
    def guessed_noise_sd(self) -> float | None:
        """The prior's guess at σ, where that is unknown."""
        return None

    @property
    def typical_prior(self) -> Distribution:
        """The prior of θ at that guess, from which typical true values are chosen."""
        return self.prior

    def margins(self, data: Data) -> Mapping[str, Distribution]:
        """The posterior of each of the likelihood's `unknowns`."""
        return {"theta": self.update(data)}

    def truth_at(self, thetas: Array, noise_sds: Array | None = None) -> FixedTruth:
        """Data from this likelihood at each θ and, if σ is unknown, at each σ or at the guess."""
        return FixedTheta(self.likelihood.scalar, thetas)

    def truth_from_prior(self, noise_sds: Array | None = None) -> DrawnTruth:
        """Data from this whole model. If σ is unknown, it is drawn too unless it is given."""
        return DrawnTheta(self)

    def check_true_noise(self, noise_sd: Numbers | None) -> Array | None:
        """The true σ that goes with a true θ. Only a model that does not know σ takes one."""
        if noise_sd is not None:
            raise ValueError(
                f"noise_sd is for models with an unknown sd, and not for {self.family}"
            )
        return None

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

    def _axes(self, n: Numbers, theta: Numbers | None, noise_sd: Numbers | None) -> Axes:
        is_all_drawn = theta is None and noise_sd is None
        return Axes.checked(
            n=self.likelihood.check_sizes("n", n),
            theta=None if theta is None else self.likelihood.domain.check("theta", theta),
            noise_sd=None if is_all_drawn else self.check_true_noise(noise_sd),
        )

    def truth_for(self, axes: Axes, truth: "Model | None") -> Truth:
        """Where the data come from. A `truth` that could have no effect is refused."""
        source = self.as_truth(truth)
        if "theta" not in axes.coords:
            return source.truth_from_prior(axes.noise_sds)
        if truth is not None and not self.likelihood.has_stated_noise:
            raise ValueError(
                f"give theta or truth, not both: a {self.family} truth only says where θ is "
                "drawn from"
            )
        return source.truth_at(axes.thetas, axes.noise_sds)

    def checked_estimator(self, estimator: str | EstimatorFunction, n: Array) -> Estimator:
        if callable(estimator):
            return OwnEstimator.of("estimator", estimator)
        self._check_estimator(estimator, n)
        return estimator

    def _check_estimator(self, estimator: str, n: Array) -> None:
        checks.choice("estimator", estimator, ESTIMATORS)
        if np.any(n == 0) and np.isnan(self.point_estimate(estimator, NO_DATA)):
            why = {
                "mle": "there is no MLE without data",
                "map": f"{self.prior_name} has no single mode, so there is no MAP without data",
                "posterior_mean": f"{self.prior_name} has no mean",
            }
            raise ValueError(f"n is 0, and {why[estimator]}")


def risk_table(
    estimator: str | EstimatorFunction | Estimators,
    axes: Axes,
    risk_of: Callable[[str | EstimatorFunction], Risk],
) -> "xr.Dataset":
    """The risk of one estimator, or of several along a dimension of their own."""
    import xarray as xr

    if isinstance(estimator, str) or not isinstance(estimator, Iterable):
        return axes.label(**risk_of(estimator).measures)
    named = _by_name(estimator)
    tables = [axes.label(**risk_of(one).measures) for one in named.values()]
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
