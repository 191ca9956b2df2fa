"""A mean whose noise is unknown too: each observation ~ Normal(θ, σ), with a prior on both."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self, cast

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers, Seed, Tensor
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.distributions.inverse_chi import InverseChi
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.exact.unknown_sd import Scenario, ThetaAndSd, simulate_sample
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.families.normal_normal import NormalNormal
from conjugacy_models.layouts import MEASUREMENTS
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood, Sample
from conjugacy_models.model import ESTIMATORS, takes_data
from conjugacy_models.options import option, option_list
from conjugacy_models.targets.base import Target

if TYPE_CHECKING:
    import pymc as pm


def pymc_model(
    prior_mean: Tensor,
    strength: Tensor,
    prior_noise_sd: Tensor,
    noise_strength: Tensor,
    *,
    n: Tensor = None,
    mean: Tensor = None,
    scatter: Tensor = None,
    x: Tensor = None,
) -> "pm.Model":
    """The model, for the mean and the sum of squares of n observations, or for each one x."""
    import pymc as pm

    with pm.Model() as model:
        variance = pm.InverseGamma(
            "variance", alpha=noise_strength / 2, beta=noise_strength * prior_noise_sd**2 / 2
        )
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        theta = pm.Normal("theta", mu=prior_mean, sigma=sigma / pm.math.sqrt(strength))
        if mean is not None:
            observe_summary(theta, sigma, n=n, mean=mean, scatter=scatter)
        if x is not None:
            pm.Normal("x", mu=theta, sigma=sigma, observed=x)
    return model


def observe_summary(
    theta: Tensor, sigma: Tensor, *, n: Tensor, mean: Tensor, scatter: Tensor
) -> None:
    """Add the likelihood of a mean and a sum of squares to the current PyMC model."""
    import pymc as pm

    pm.Normal("mean", mu=theta, sigma=sigma / pm.math.sqrt(n), observed=mean)
    # scatter / σ² is χ² with n − 1 degrees of freedom. Its kernel also holds for a scatter of 0.
    pm.Potential("spread", -(n - 1) * pm.math.log(sigma) - scatter / (2 * sigma**2))


class Margins(NamedTuple):
    theta: StudentT
    sigma: InverseChi


def closed_form(
    prior_mean: Floats,
    strength: Floats,
    prior_noise_sd: Floats,
    noise_strength: Floats,
    *,
    n: Floats,
    mean: Floats,
    scatter: Floats,
) -> Margins:
    """Its posterior: the data's squares add to the prior's, as does their gap from prior_mean."""
    total = strength + n
    centre = strength / total * prior_mean + n / total * mean
    surprise = strength * n / total * (mean - prior_mean) ** 2
    df = noise_strength + n
    noise_sd = np.sqrt((noise_strength * prior_noise_sd**2 + scatter + surprise) / df)
    return Margins(StudentT(df, centre, noise_sd / np.sqrt(total)), InverseChi(df, noise_sd))


@dataclass(frozen=True)
class UnknownSdLikelihood(Likelihood):
    """The mean and the scatter of n observations, each θ plus Normal noise whose sd σ is unknown.

    σ is averaged out of all that is said of θ, so its prior's parameters belong here. Its data
    are a `Sample`, which goes wherever the rest of the package passes `Data`.
    """

    prior_noise_sd: float
    noise_strength: float
    domain = REAL_LINE
    statistic_name = "mean"
    layouts = (MEASUREMENTS,)
    step = 0
    unknowns = ("theta", "sigma")
    has_stated_noise = False
    has_unknown_noise = True

    @property
    def scalar(self) -> NoReturn:
        """The mean has no distribution given θ alone."""
        raise ValueError(
            "this is not available for normal-inverse-gamma, whose sd is unknown. "
            "Use normal-normal, with a stated sd"
        )

    def mle(self, data: Data) -> Array:
        return np.where(data.n > 0, data.statistic, np.nan)[()]

    @classmethod
    def statistic_names(cls) -> tuple[str, ...]:
        return ("mean", "sd")

    def keywords(self, data: Data | Sample) -> dict[str, Array]:
        return Sample.of(data).keywords

    def from_keywords(self, keywords: Mapping[str, Array]) -> Data:
        n = keywords["n"]
        return _as_data(n, keywords["mean"], np.maximum(n - 1, 0) * keywords["sd"] ** 2)

    def from_sums(self, n: Array, total: Array, scatter: Array) -> Data:
        return _as_data(n, total / n, scatter)

    def check_observations(self, x: Array) -> None:
        """Any finite number is possible."""

    def _summarise(self, observations: Array) -> Data:
        mean = observations.mean() if observations.size else 0.0
        scatter = np.sum((observations - mean) ** 2)
        return _as_data(float(observations.size), mean, scatter)

    def _read_summary(self, given: Mapping[str, Numbers]) -> Data:
        if "n" not in given or not given.keys() <= {"n", "mean", "sd"}:
            raise self.wrong_keywords(given)
        n = checks.counts("n", given["n"])
        lacks_mean = "mean" not in given and np.any(n > 0)
        lacks_sd = "sd" not in given and np.any(n > 1)
        if lacks_mean or lacks_sd:
            raise self.wrong_keywords(given)
        mean = checks.finite("mean", given.get("mean", 0))
        sd = checks.finite("sd", given.get("sd", 0))
        checks.require(sd >= 0, "sd", "at least 0", sd)
        return self.from_keywords({"n": n, "mean": mean, "sd": sd})

    def wrong_keywords(self, names: Iterable[str]) -> ValueError:
        return ValueError(
            "give either the observations x, or their n, mean and sd; "
            f"got {', '.join(names) or 'neither'}"
        )

    def pymc_keywords(self, data: Data, x: Array | None) -> dict[str, Tensor]:
        import pymc as pm

        keywords = super().pymc_keywords(data, x)
        if "mean" in keywords:
            keywords["scatter"] = pm.Data("scatter", float(Sample.of(data).scatter))
        return keywords


def _as_data(n: Floats, mean: Floats, scatter: Floats) -> Data:
    return cast(Data, Sample(*np.broadcast_arrays(n, mean, scatter)))


@dataclass(frozen=True, kw_only=True)
class NormalInverseGamma(Conjugate):
    """A mean θ, learned together with the sd σ of the measurements' noise.

    Its data are the observations `x`, or their number `n`, `mean` and `sd`. Given σ, the prior of
    θ is Normal with the sd σ / √strength.

    Parameters
    ----------
    prior_mean : float
        The centre of θ's prior.
    strength : float
        The number of observations that `prior_mean` is worth.
    prior_noise_sd : float
        The prior's guess at σ.
    noise_strength : float
        The number of observations that this guess is worth.

    Examples
    --------
    >>> model = NormalInverseGamma(prior_mean=0, strength=4, prior_noise_sd=2, noise_strength=3)
    >>> model.prior, model.noise_prior
    (StudentT(3, 0, 1), InverseChi(3, 2))
    """

    prior_mean: float = field(metadata=parameter("the prior mean of θ", signed=True))
    strength: float = field(metadata=parameter("how many observations the prior is worth"))
    prior_noise_sd: float = field(metadata=parameter("the prior's guess at the unknown sd"))
    noise_strength: float = field(metadata=parameter("how many observations that guess is worth"))

    name = "normal-inverse-gamma"
    pymc_model = staticmethod(pymc_model)
    likelihood_type = UnknownSdLikelihood
    sweep_defaults = SweepDefaults(
        prior_mean=0.0,
        likelihood={"prior_noise_sd": 1.0, "noise_strength": 10.0},
        theta=(0.0, 0.5, 1.5),
    )

    @takes_data
    def posterior(  # type: ignore[override]  # only this family's statistics are offered
        self,
        x: Numbers | None = None,
        *,
        n: Numbers | None = None,
        mean: Numbers | None = None,
        sd: Numbers | None = None,
    ) -> StudentT:
        """The exact distribution of θ once the data are seen.

        Parameters
        ----------
        x : array_like, optional
            The observations.
        n, mean, sd : float or array_like, optional
            Their number, mean and sd, in place of `x`. The sd has n − 1 as its divisor, and one
            observation needs none. Arrays give many posteriors.

        Returns
        -------
        StudentT

        Examples
        --------
        >>> model = NormalInverseGamma(prior_mean=0, strength=4, prior_noise_sd=2, noise_strength=3)
        >>> model.posterior(n=12, mean=4, sd=1.5)
        StudentT(15, 3, 0.594243)
        """
        return self.update(self.likelihood.read(x, {"n": n, "mean": mean, "sd": sd}))

    @takes_data
    def noise_posterior(
        self,
        x: Numbers | None = None,
        *,
        n: Numbers | None = None,
        mean: Numbers | None = None,
        sd: Numbers | None = None,
    ) -> InverseChi:
        """The exact distribution of the noise's sd, σ, once the data are seen.

        Parameters
        ----------
        x, n, mean, sd : array_like, optional
            The data, as for `posterior`.

        Returns
        -------
        InverseChi

        Examples
        --------
        >>> model = NormalInverseGamma(prior_mean=0, strength=4, prior_noise_sd=2, noise_strength=3)
        >>> print(model.noise_posterior(n=12, mean=4, sd=1.5).median().round(2))
        2.43
        """
        return self.update_noise(self.likelihood.read(x, {"n": n, "mean": mean, "sd": sd}))

    @property
    def noise_prior(self) -> InverseChi:
        """The distribution of σ before any data are seen."""
        return self.update_noise(NO_DATA)

    @takes_data
    def predictive(  # type: ignore[override]  # as for `posterior`
        self,
        x: Numbers | None = None,
        *,
        size: float = 1,
        n: float | None = None,
        mean: float | None = None,
        sd: float | None = None,
    ) -> StudentT:
        """The distribution of the sum of future observations.

        Parameters
        ----------
        x, n, mean, sd : optional
            One data set, as for `posterior`. Give `n=0` to predict from the prior alone.
        size : int, default 1
            The number of future observations.

        Returns
        -------
        StudentT

        Examples
        --------
        >>> model = NormalInverseGamma(prior_mean=0, strength=4, prior_noise_sd=2, noise_strength=3)
        >>> model.predictive(n=12, mean=4, sd=1.5)
        StudentT(15, 3, 2.45013)
        """
        size = checks.count("size", size, 1, checks.MAX_N)
        return self.predict(self.read_one(x, {"n": n, "mean": mean, "sd": sd}), size)

    def simulate(
        self, *, n: float, theta: Numbers, seed: Seed, noise_sd: Numbers | None = None
    ) -> dict[str, Numbers]:
        """Draw a data set for each pair of true values.

        Parameters
        ----------
        n : int
            The number of observations in each data set.
        theta, noise_sd : float or array_like
            The true θ and σ. Both must be given.
        seed : int or numpy.random.Generator
            The same seed gives the same data.

        Returns
        -------
        dict
            `n`, `mean` and `sd`, as the keywords that `posterior` and `estimate` take.

        Examples
        --------
        >>> model = NormalInverseGamma(prior_mean=0, strength=4, prior_noise_sd=2, noise_strength=3)
        >>> model.simulate(n=10, theta=[0, 1, 2], noise_sd=2, seed=1)["sd"].shape
        (3,)
        """
        n = checks.count("n", n, 0, checks.MAX_N)
        thetas, noise = np.broadcast_arrays(
            checks.finite("theta", theta), self.check_true_noise(noise_sd)
        )
        sample = simulate_sample(np.random.default_rng(seed), n, thetas, noise)
        return {"n": n, "mean": sample.statistic[()], "sd": sample.sd}

    def beats_mle(
        self, estimator: str = "posterior_mean", *, n: float, noise_sd: float | None = None
    ) -> list[tuple[float, float]]:
        """As `Model.beats_mle`, at the true σ that `noise_sd` must give."""
        checks.choice("estimator", estimator, ESTIMATORS)
        n = checks.count("n", n, 1, checks.MAX_N)
        noise_sd = checks.number("noise_sd", self.check_true_noise(noise_sd))
        if estimator == "mle":
            return []
        reach = noise_sd * (1 / n + 2 / self.strength) ** 0.5
        return [(self.prior_mean - reach, self.prior_mean + reach)]

    @classmethod
    def from_strength(
        cls,
        prior_mean: float,
        strength: float,
        *,
        prior_noise_sd: float | None = None,
        noise_strength: float | None = None,
    ) -> Self:
        """The same as calling the class, since these are its own parameters."""
        noise = _required_noise_prior(prior_noise_sd, noise_strength)
        return cls(prior_mean=prior_mean, strength=strength, **vars(noise))

    @classmethod
    def from_range(
        cls,
        lower: float,
        upper: float,
        *,
        prior_noise_sd: float | None = None,
        noise_strength: float | None = None,
    ) -> Self:
        """The model whose prior puts the central 95% of θ between two values.

        Parameters
        ----------
        lower, upper : float
            The 2.5% and 97.5% quantiles of θ, with σ averaged out.
        prior_noise_sd, noise_strength : float
            The prior of σ. Both must be given.

        Returns
        -------
        NormalInverseGamma

        Examples
        --------
        >>> model = NormalInverseGamma.from_range(8, 12, prior_noise_sd=2, noise_strength=5)
        >>> print(f"{model.prior.cdf(12):.3f}")
        0.975
        """
        noise = _required_noise_prior(prior_noise_sd, noise_strength)
        low, high = checks.finite("prior_range", [lower, upper])
        if not low < high:
            raise ValueError(
                f"prior_range must be a lower and a greater value, got {low:g} and {high:g}"
            )
        worth_one = cls(prior_mean=(low + high) / 2, strength=1, **vars(noise))
        return worth_one.with_strength(float(worth_one.prior.width() / (high - low)) ** 2)

    def with_strength(self, strength: float) -> Self:
        return replace(self, strength=strength)

    # What the rest of the package asks of it.

    @property
    def likelihood(self) -> UnknownSdLikelihood:
        return UnknownSdLikelihood(self.prior_noise_sd, self.noise_strength)

    @property
    def prior_name(self) -> str:
        return (
            f"Normal–Inverse-Gamma({self.prior_mean:.6g}, {self.strength:.6g}, "
            f"{self.prior_noise_sd:.6g}, {self.noise_strength:.6g})"
        )

    def update(self, data: Data | Sample) -> StudentT:
        return self._margins(data).theta

    def update_noise(self, data: Data | Sample) -> InverseChi:
        return self._margins(data).sigma

    def _margins(self, data: Data | Sample) -> Margins:
        sample = Sample.of(data)
        return closed_form(
            self.prior_mean,
            self.strength,
            self.prior_noise_sd,
            self.noise_strength,
            n=sample.n,
            mean=sample.statistic,
            scatter=sample.scatter,
        )

    def predict(self, seen: Data | Sample, size: Floats) -> StudentT:
        """Of the sum of so many more observations."""
        theta, sigma = self._margins(seen)
        scale = np.hypot(size * theta.scale, np.sqrt(size) * sigma.scale)
        return StudentT(theta.df, size * theta.mu, scale)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        total = future.n * future.statistic
        return self.predict(seen, future.n).logpdf(total) + np.log(future.n)

    def linear_form(self, estimator: str) -> Linear | None:
        if estimator == "mle":
            return super().linear_form(estimator)
        # The posterior's mean, median and mode are all the same.
        return Linear(self.strength, pull=lambda theta: self.strength * (self.prior_mean - theta))

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        return self.update_noise(data).mean_square()

    def prior_ess(self, method: str = "elir") -> float:
        """The prior's worth in observations, which is `strength` by either method at any σ."""
        checks.choice("method", method, ("elir", "moments"))
        return self.strength

    def elir(self) -> float:
        return self.strength

    def pymc_inputs(self) -> dict[str, Array]:
        return {"prior_mean": np.array(self.prior_mean), "strength": np.array(self.strength)}

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        """None: the suites have an unknown sd among their targets with several unknowns."""
        return []

    @classmethod
    def population(cls, likelihood: Likelihood) -> NoReturn:
        raise ValueError(
            f"{option('learn_prior', True)} is not available for {cls.name}. Use normal-normal, "
            f"with each group's mean and its standard error ({option('se', ...)}), or with a known "
            f"{option('noise_sd')}"
        )

    # Where it differs from a family whose only unknown is θ.

    @property
    def guessed_noise_sd(self) -> float:
        return self.prior_noise_sd

    @property
    def typical_prior(self) -> Parametric:
        # With σ averaged out, the tails of θ can reach past any use.
        return NormalNormal.from_strength(
            self.prior_mean, self.strength, noise_sd=self.prior_noise_sd
        ).prior

    def margins(self, data: Data) -> Mapping[str, Parametric]:
        return self._margins(data)._asdict()

    def truth_at(self, thetas: Array, noise_sds: Array | None = None) -> ThetaAndSd:
        sds = [self.prior_noise_sd] if noise_sds is None else list(noise_sds)
        return ThetaAndSd([Scenario.fixed(theta, sd) for theta in thetas for sd in sds])

    def truth_from_prior(self, noise_sds: Array | None = None) -> ThetaAndSd:
        drawn = Scenario.prior_of(self)
        if noise_sds is None:
            return ThetaAndSd([drawn])
        return ThetaAndSd([drawn._replace(noise_sd=sd, noise_strength=np.inf) for sd in noise_sds])

    def check_true_noise(self, noise_sd: Numbers | None) -> Array:
        if noise_sd is None:
            raise ValueError(
                "noise_sd must be given: it is the true sd of one observation, which a "
                f"{self.family} model does not know"
            )
        values = checks.finite("noise_sd", noise_sd)
        checks.require(values > 0, "noise_sd", "positive", values)
        return values


def _required_noise_prior(
    prior_noise_sd: float | None, noise_strength: float | None
) -> UnknownSdLikelihood:
    if prior_noise_sd is None or noise_strength is None:
        names = option_list(["prior_noise_sd", "noise_strength"])
        raise ValueError(f"{names} must be given: they state the prior of the unknown sd")
    return UnknownSdLikelihood(prior_noise_sd, noise_strength)
