"""Each family's flat prior, with which `fit` needs no prior to be stated.

Beta(1, 1) is an ordinary prior. The others are improper: they have a posterior, but no
distribution of their own, so they predict nothing and nothing can be drawn from them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NoReturn, Self

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.distributions.gamma import Gamma
from conjugacy_models.distributions.inverse_chi import InverseChi
from conjugacy_models.distributions.normal import Normal
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.families.beta_bernoulli import BetaBernoulli
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.families.gamma_poisson import GammaPoisson
from conjugacy_models.families.normal_inverse_gamma import (
    NormalInverseGamma,
    UnknownSdLikelihood,
    observe_summary,
)
from conjugacy_models.families.normal_normal import NormalNormal
from conjugacy_models.likelihood import Data, Likelihood, Sample
from conjugacy_models.model import Model

if TYPE_CHECKING:
    import pymc as pm

NO_NOISE_PRIOR = UnknownSdLikelihood(prior_noise_sd=0.0, noise_strength=0.0)


def flat_prior(family: type[Conjugate], likelihood: Likelihood) -> Model:
    """A known sd is kept. A prior on an unknown one is not, since that becomes flat too."""
    flat: dict[type[Conjugate], Model] = {
        BetaBernoulli: BetaBernoulli(alpha=1, beta=1),
        NormalNormal: FlatMean(likelihood),
        GammaPoisson: FlatRate(likelihood),
        NormalInverseGamma: FlatMeanAndSd(NO_NOISE_PRIOR),
    }
    return flat[family]


@dataclass(frozen=True)
class ImproperPrior(Model):
    own_likelihood: Likelihood

    conjugate: ClassVar[type[Conjugate]]
    """The family of whose priors this is the limit."""
    density: ClassVar[str] = "a constant density"
    unimodal = True

    def has_posterior(self, data: Data) -> Array:
        """Whether each data set says enough for its posterior to be a distribution."""
        return data.n > 0

    @property
    def likelihood(self) -> Likelihood:
        return self.own_likelihood

    @property
    def likelihood_source(self) -> Conjugate:
        return self.conjugate.from_strength(1, 1, **vars(self.likelihood))

    @property
    def family(self) -> str:
        return self.conjugate.name

    @property
    def prior_name(self) -> str:
        return self.density

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        return type(self)(likelihood)

    def elir(self) -> float:
        return 0.0

    @property
    def pymc_structure(self) -> str:
        return repr(self)

    def pymc_inputs(self) -> dict[str, Array]:
        return {}

    @property
    def prior(self) -> NoReturn:
        raise self._improper()

    def log_predictive(self, seen: Data, future: Data) -> NoReturn:
        raise self._improper()

    def robustify(self, weight: float) -> NoReturn:
        raise self._improper()

    def _improper(self) -> ValueError:
        return ValueError(f"this needs a proper prior, and {self.family}'s flat one is improper")


class FlatMean(ImproperPrior):
    conjugate = NormalNormal

    def pymc_prior(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            pm.Flat("theta")
        return model

    def update(self, data: Data) -> Normal:
        noise_variance = self.likelihood.scalar.unit_variance(0.0)
        return Normal(data.statistic, np.sqrt(noise_variance / data.n))


class FlatRate(ImproperPrior):
    conjugate = GammaPoisson

    def pymc_prior(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            pm.HalfFlat("theta")
        return model

    def update(self, data: Data) -> Gamma:
        return Gamma(data.statistic + 1, data.n)


class FlatMeanAndSd(ImproperPrior):
    """Its intervals are the classical ones: Student's for θ, and the χ² one for σ."""

    conjugate = NormalInverseGamma
    density = "p(θ, σ²) ∝ 1/σ²"

    def pymc_prior(self) -> "pm.Model":
        """Of σ alone, since θ's scale depends on the data."""
        import pymc as pm

        with pm.Model(model=None) as model:
            pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
        return model

    def pymc_given(self, data: Data, x: Array | None = None) -> "pm.Model":
        import pymc as pm

        with self.pymc_prior() as model:
            summary = self.likelihood.pymc_keywords(data, x=None)
            sigma = model["sigma"]
            # With few data θ and σ form a funnel, so θ is measured from the data in units of σ.
            theta = pm.Deterministic("theta", summary["mean"] + sigma * pm.Flat("offset"))
            pm.Potential("jacobian", pm.math.log(sigma))
            observe_summary(theta, sigma, **summary)
        return model

    def update(self, data: Data) -> StudentT:
        return StudentT(data.n - 1, data.statistic, Sample.of(data).sd / np.sqrt(data.n))

    def update_noise(self, data: Data) -> InverseChi:
        return InverseChi(data.n - 1, Sample.of(data).sd)

    def has_posterior(self, data: Data) -> Array:
        return (data.n > 1) & Sample.of(data).has_spread
