"""What every model offers: a prior joined to a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact import dominance, intervals, risk
from conjugacy_models.exact.power import power_at
from conjugacy_models.exact.predictive import Predictive
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

ESTIMATORS = ("mle", "map", "posterior_mean", "posterior_median")


class Model(ABC):
    """Data come as raw observations `x`, or as `n=` with the statistic, such as `successes=`.

    For the operating characteristics, a list of `n` or `theta` becomes a dimension. Without
    `theta`, θ is drawn from the prior. With `truth`, that model generates the data: its prior
    gives θ unless `theta` fixes it, and its noise sd holds in place of this model's.
    """

    reference: ClassVar[str] = "closed form"
    """Where this model's exact posterior comes from."""
    unimodal: ClassVar[bool] = False
    """Whether every posterior is certain to have one mode on the unconstrained scale."""

    # What a kind of prior provides. These methods take checked data.

    if TYPE_CHECKING:  # a field in some subclasses and a property in others

        @property
        def likelihood(self) -> Likelihood: ...

    @property
    @abstractmethod
    def family(self) -> str:
        """The name of the conjugate family whose likelihood this is."""

    @property
    @abstractmethod
    def prior_name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Text that is equal for two models only if they are the same model."""
        return repr(self)

    @abstractmethod
    def update(self, data: Data) -> Distribution:
        """The posterior, for arrays of data."""

    @abstractmethod
    def log_predictive(self, seen: Data, future: Data) -> Array:
        """The log density of the future statistic, given what has been seen."""

    @abstractmethod
    def with_likelihood(self, likelihood: Likelihood) -> Self: ...

    @property
    @abstractmethod
    def pymc_structure(self) -> str:
        """Equal for models whose PyMC graphs differ only in their `pymc_inputs`."""

    @abstractmethod
    def pymc_inputs(self) -> Mapping[str, Any]:
        """The values of the `pm.Data` in `pymc_prior`."""

    @abstractmethod
    def pymc_prior(self) -> "pm.Model":
        """A new PyMC model that holds only the prior on "theta"."""

    @abstractmethod
    def robustify(self, weight: float) -> "Model":
        """Add a vague component with this weight."""

    @abstractmethod
    def elir(self) -> float:
        """The expected local information ratio (Neuenschwander et al. 2020); inf if none."""

    @property
    def label(self) -> str:
        """What a sweep calls this prior when the user gives it no name."""
        return self.prior_name

    @property
    def fixed_strength(self) -> float | None:
        """The observations that the prior is worth, or None if that depends on the data."""
        return None

    def with_strength(self, strength: float) -> Self:
        """The same prior mean, worth this many observations. Only a conjugate prior has one."""
        raise ValueError(f"model must be a conjugate model to have a strength, got {self!r}")

    def with_normal_prior(self, mean: float, sd: float) -> Self | None:
        """This likelihood under a Normal prior, or None unless that is this conjugate family."""
        return None

    def linear_form(self, estimator: str) -> risk.Linear | None:
        return risk.Linear(0.0, np.zeros_like) if estimator == "mle" else None

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        """The variance of one observation, averaged over a posterior."""
        posterior = self.update(data)
        return posterior.average(
            lambda u: self.likelihood.unit_variance(posterior.domain.constrain(u))
        )

    def split_estimate(self, estimator: str, data: Data) -> tuple[Array, Array]:
        """The estimate as a sum of two floats, for families that know more digits than one."""
        value = self.point_estimate(estimator, data)
        return value, np.zeros_like(value)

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

    def log_evidence(self, data: Data) -> Array:
        return self.log_predictive(NO_DATA, data)

    # What follows for all of them.

    @property
    def prior(self) -> Distribution:
        return self.update(NO_DATA)

    def posterior(self, x: Any = None, **summary: Any) -> Distribution:
        """The exact posterior.

        >>> from conjugacy_models import BetaBernoulli
        >>> float(BetaBernoulli(alpha=2, beta=5).posterior(n=13, successes=3).mean())
        0.25
        """
        return self.update(self.likelihood.read(x, summary))

    def estimate(self, estimator: str, x: Any = None, **summary: Any) -> Array:
        """One of "mle", "map", "posterior_mean" and "posterior_median"."""
        data = self.likelihood.read(x, summary)
        self._check_estimator(estimator, data.n)
        return self.point_estimate(estimator, data)[()]

    def predictive(self, x: Any = None, *, size: int = 1, **summary: Any) -> Predictive:
        """The distribution of the sum of the next `size` observations."""
        size = checks.count("size", size, 1, checks.MAX_N)
        return Predictive(self, self.read_one(x, summary), size)

    def simulate(self, *, n: int, theta: Any, seed: Any) -> dict[str, Any]:
        """A data set for each θ, as the keywords that `posterior` and `estimate` take."""
        n, likelihood = checks.count("n", n, 0, checks.MAX_N), self.likelihood
        theta = likelihood.domain.check("theta", theta)
        statistic = likelihood.simulate(np.random.default_rng(seed), n, theta)
        return {"n": n, likelihood.statistic_name: statistic}

    def to_pymc(self, x: Any = None, **summary: Any) -> "pm.Model":
        """An ordinary PyMC model whose unknown is "theta"."""
        data = self.read_one(x, summary)
        if x is None or not data.n:
            return self.pymc_given(data)
        with self.pymc_prior() as model:
            self.likelihood.observe_each(model["theta"], np.atleast_1d(np.asarray(x, dtype=float)))
        return model

    def pymc_given(self, data: Data) -> "pm.Model":
        """The PyMC model for one sufficient statistic, with "n" and "statistic" as `pm.Data`."""
        import pymc as pm

        with self.pymc_prior() as model:
            if data.n > 0:
                n, statistic = (pm.Data(name, float(v)) for name, v in data._asdict().items())
                self.likelihood.observe(model["theta"], n, statistic)
        return model

    def risk(
        self, estimator: str, *, n: Any, theta: Any = None, truth: "Model | None" = None
    ) -> "xr.Dataset":
        """Exact bias, variance and MSE.

        >>> from conjugacy_models import NormalNormal
        >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
        >>> float(model.risk("posterior_mean", n=4).mse)
        0.5
        """
        self._check_estimator(estimator, checks.counts("n", n))

        def measures(found: risk.Risk) -> list[Array]:
            return [found.bias, found.variance, found.mse]

        return self._tabulate(
            ["bias", "variance", "mse"],
            (n, theta, truth),
            lambda ns, thetas, noise: measures(risk.risk_at(self, estimator, ns, thetas, noise)),
            lambda size, source: measures(risk.risk_under(self, estimator, size, source)),
        )

    def variance_terms(
        self, estimator: str, *, n: Any, truth: "Model | None" = None
    ) -> "xr.Dataset":
        """E[variance given θ] and Var[bias given θ], which sum to the variance under the prior."""
        self._check_estimator(estimator, checks.counts("n", n))
        return self._tabulate(
            risk.VarianceTerms._fields,
            (n, None, truth),
            under=lambda size, source: risk.variance_terms(self, estimator, size, source),
        )

    def coverage(
        self, *, n: Any, theta: Any = None, truth: "Model | None" = None, prob: float = 0.95
    ) -> "xr.DataArray":
        """How often the equal-tailed interval holds θ."""
        prob = checks.probability("prob", prob)
        return self._tabulate(
            ["coverage"],
            (n, theta, truth),
            lambda ns, thetas, noise: [intervals.coverage_at(self, ns, thetas, prob, noise)],
            lambda size, source: [intervals.coverage_under(self, size, source, prob)],
        )["coverage"]

    def width(
        self, *, n: Any, theta: Any = None, truth: "Model | None" = None, prob: float = 0.95
    ) -> "xr.DataArray":
        """The mean width of the equal-tailed interval."""
        prob = checks.probability("prob", prob)
        return self._tabulate(
            ["width"],
            (n, theta, truth),
            lambda ns, thetas, noise: [intervals.width_at(self, ns, thetas, prob, noise)],
            lambda size, source: [intervals.width_under(self, size, source, prob)],
        )["width"]

    def power(self, *, n: Any, theta: Any, null: float, threshold: float = 0.975) -> "xr.DataArray":
        """How often P(θ > null | data) exceeds the threshold: the type I error at θ = null."""
        null = float(self.likelihood.domain.check("null", checks.number("null", null)))
        threshold = checks.probability("threshold", threshold)
        return self._tabulate(
            ["power"],
            (n, checks.finite("theta", theta), None),
            lambda ns, thetas, _: [power_at(self, ns, thetas, null, threshold)],
        )["power"]

    def beats_mle(self, estimator: str = "posterior_mean", *, n: int) -> list[tuple[float, float]]:
        """The ranges of θ in which the estimator has a lower MSE than the MLE."""
        checks.choice("estimator", estimator, ESTIMATORS)
        return dominance.beats_mle(self, estimator, checks.count("n", n, 1, checks.MAX_N))

    def prior_ess(self, method: str = "elir") -> float:
        """The prior's worth in observations, by "elir" or by "moments"."""
        if checks.choice("method", method, ("elir", "moments")) == "elir":
            size, why = self.elir(), "its information diverges at an end, as with a shape below 1"
        else:
            spread = float(self.prior.var())
            size = float(self.mean_unit_variance()) / spread if spread < np.inf else np.inf
            why = "its variance is infinite"
        if not np.isfinite(size):
            raise ValueError(f"{self.prior_name} has no sample size by method={method!r}: {why}")
        return size

    def as_truth(self, truth: "Model | None") -> "Model":
        """The model that generates the data: `truth` if there is one, and otherwise this one."""
        if truth is None:
            return self
        if not isinstance(truth, Model) or truth.family != self.family:
            raise ValueError(f"truth must be a {self.family} model, got {truth!r}")
        return truth

    def read_one(self, x: Any, summary: Mapping[str, Any]) -> Data:
        data = self.likelihood.read(x, summary)
        if data.n.ndim:
            raise ValueError(f"n and {self.likelihood.statistic_name} must be single numbers here")
        return data

    def _check_estimator(self, estimator: str, n: Array) -> None:
        checks.choice("estimator", estimator, ESTIMATORS)
        if np.any(n == 0) and np.isnan(self.point_estimate(estimator, NO_DATA)):
            why = {
                "mle": "there is no MLE without data",
                "map": f"{self.prior_name} has no single mode, so there is no MAP without data",
                "posterior_mean": f"{self.prior_name} has no mean",
            }
            raise ValueError(f"n is 0, and {why[estimator]}")

    def _tabulate(
        self,
        names: Sequence[str],
        question: tuple[Any, Any, "Model | None"],
        at: Callable[[Array, Array, Likelihood], Sequence[Array]] | None = None,
        under: Callable[[float, "Model"], Sequence[Array]] | None = None,
    ) -> "xr.Dataset":
        """Label measures computed `at` fixed θ, or `under` a prior when there is no θ."""
        import xarray as xr

        n, theta, truth = question
        axes = {"n": checks.counts("n", n, most=checks.MAX_N).astype(np.int64)}
        if theta is not None:
            axes["theta"] = self.likelihood.domain.check("theta", theta)
        for name, values in axes.items():
            if values.ndim > 1 or not values.size:
                raise ValueError(f"{name} must be a number or a flat list, got {values.tolist()}")
        ns = np.atleast_1d(axes["n"]).astype(float)
        source = self.as_truth(truth)
        if theta is None and under:
            columns = list(np.array([under(size, source) for size in ns]).T)
        elif at and (truth is None or vars(source.likelihood)):
            columns = list(at(ns, np.atleast_1d(axes["theta"]), source.likelihood))
        else:
            raise ValueError(
                f"give theta or truth, not both: a {self.family} truth only says where θ is "
                "drawn from"
            )
        dims = [name for name, values in axes.items() if values.ndim]
        shape = [axes[name].size for name in dims]
        variables = {k: (dims, v.reshape(shape)) for k, v in zip(names, columns, strict=True)}
        return xr.Dataset(variables, coords=axes, attrs={"reference": self.reference})
