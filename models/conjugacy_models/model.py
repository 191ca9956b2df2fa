"""What every model offers: a prior joined to a likelihood."""

import functools
import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from conjugacy_models import checks, judging
from conjugacy_models.checks import Array, Numbers, Seed
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.predictive import Predictive
from conjugacy_models.likelihood import NO_DATA
from conjugacy_models.model_core import ESTIMATORS, ModelCore, SplitEstimate

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["ESTIMATORS", "Model", "SplitEstimate", "takes_data"]


def takes_data[Method: Callable[..., object]](method: Method) -> Method:
    """Answer a wrong keyword with the keywords in which this model takes its data."""
    known = inspect.signature(method).parameters.keys()

    @functools.wraps(method)
    def checked(self: "Model", *arguments: object, **keywords: object) -> object:
        if not keywords.keys() <= known:
            raise self.likelihood.wrong_keywords(keywords)
        return method(self, *arguments, **keywords)

    return cast(Method, checked)


class Model(ModelCore):
    """A prior for one unknown, θ, joined to a likelihood.

    Data come as raw observations `x`, or as their number `n` with one statistic: `successes` for
    a success rate, `events` for an event rate, or `mean` for a Normal mean. For an event rate,
    `n` is the exposure, which need not be a whole number.

    `risk`, `coverage`, `width` and `power` say how the analysis does over all the data that could
    arise. They are sums and integrals, and involve no simulation.
    """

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
        n : float or array_like, optional
            The number of observations, or the exposure, in place of `x`.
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
        size: float = 1,
        n: float | None = None,
        successes: float | None = None,
        events: float | None = None,
        mean: float | None = None,
    ) -> Predictive:
        """The distribution of the sum of future observations.

        Parameters
        ----------
        x, n, successes, events, mean : optional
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
        summary = {"n": n, "successes": successes, "events": events, "mean": mean}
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
        statistic = self.likelihood.simulate(np.random.default_rng(seed), n, thetas)
        return {"n": n, self.likelihood.statistic_name: statistic}

    # Judging the analysis over all the data that could arise.

    risk = judging.risk
    variance_terms = judging.variance_terms
    coverage = judging.coverage
    width = judging.width
    power = judging.power
    beats_mle = judging.beats_mle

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
