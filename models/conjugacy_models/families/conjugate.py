"""What a conjugate family declares, and what follows from that alone."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Parametric, interval_score
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood
from conjugacy_models.model import Model

if TYPE_CHECKING:
    import pymc as pm

    from conjugacy_models.priors.hierarchy import Population
    from conjugacy_models.priors.mixture import Mixture
    from conjugacy_models.targets.base import Target


def parameter(help: str, signed: bool = False) -> Any:
    """A model parameter, which is also a command-line flag. It is positive unless signed."""
    return field(metadata={"help": help, "check": checks.number if signed else checks.positive})


class SweepDefaults(NamedTuple):
    prior_mean: float
    likelihood: Mapping[str, float]
    theta: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Conjugate(Model):
    name: ClassVar[str]
    likelihood_type: ClassVar[type[Likelihood]]
    population_type: ClassVar[type["Population"]]
    sweep_defaults: ClassVar[SweepDefaults]
    unimodal = True

    def __post_init__(self) -> None:
        for declared in fields(self):
            checked = declared.metadata["check"](declared.name, getattr(self, declared.name))
            object.__setattr__(self, declared.name, checked)
        if not 1e-100 <= self.strength <= 1e100:
            raise ValueError(f"strength must be between 1e-100 and 1e100, got {self.strength:g}")

    @property
    @abstractmethod
    def strength(self) -> float:
        """The number of observations that the prior is worth."""

    @classmethod
    @abstractmethod
    def from_strength(cls, prior_mean: float, strength: float, **likelihood: float) -> Self: ...

    @classmethod
    @abstractmethod
    def targets(cls, suite: str) -> list["Target"]:
        """This family's part of the "default" or the "hard" validation suite."""

    @abstractmethod
    def update(self, data: Data) -> Parametric: ...

    @property
    def prior(self) -> Parametric:
        return self.update(NO_DATA)

    @property
    def family(self) -> str:
        return self.name

    @property
    def prior_name(self) -> str:
        return str(self.prior)

    @property
    def label(self) -> str:
        return "conjugate"

    @property
    def fixed_strength(self) -> float:
        return self.strength

    @property
    def likelihood(self) -> Likelihood:
        names = [declared.name for declared in fields(self.likelihood_type)]
        return self.likelihood_type(**{name: getattr(self, name) for name in names})

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        return replace(self, **vars(likelihood))

    def with_strength(self, strength: float) -> Self:
        """The same prior mean, worth this many observations."""
        strength = checks.positive("strength", strength)
        return self.from_strength(float(self.prior.mean()), strength, **vars(self.likelihood))

    def shrinkage(self, n: Any) -> Array:
        """The posterior mean's weight on the prior mean."""
        return (self.strength / (self.strength + checks.counts("n", n)))[()]

    @classmethod
    def from_range(cls, lower: float, upper: float, **likelihood: float) -> Self:
        """The prior whose central 95% runs from `lower` to `upper`."""
        sampling = cls.likelihood_type(**likelihood)
        domain = sampling.domain
        ends = domain.unconstrain(domain.check("prior_range", [lower, upper]))
        if not -np.inf < ends[0] < ends[1] < np.inf:
            raise ValueError(
                f"prior_range must be a lower and a greater value strictly between "
                f"{domain.lower:g} and {domain.upper:g}, got {lower:g} and {upper:g}"
            )
        scores = np.array([-1, 1]) * interval_score(0.95)
        spread = (upper - lower) / np.ptp(scores)
        guess = sampling.unit_variance((lower + upper) / 2) / spread**2

        def candidate(step: Array) -> Any:
            mean = domain.constrain(
                domain.unconstrain((lower + upper) / 2) + step[0] * np.ptp(ends)
            )
            return cls.from_strength(float(mean), guess * np.exp(step[1]), **likelihood)

        def miss(step: Array) -> Array:
            return (candidate(step).prior.from_normal(scores) - ends) / np.ptp(ends)

        tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
        found = scipy.optimize.least_squares(miss, [0, 0], bounds=([-1, -20], [1, 20]), **tight)
        if np.abs(found.fun).max() > 1e-7:
            raise ValueError(f"no {cls.name} prior has the prior_range {lower:g} to {upper:g}")
        return candidate(found.x)

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        # True of every conjugate prior on an exponential family's mean.
        return (self.strength + data.n) * self.update(data).var()

    def vague(self) -> Self:
        """The component that `robustify` adds."""
        return self.with_strength(1)

    def robustify(self, weight: float) -> "Mixture":
        from conjugacy_models.priors.mixture import Mixture

        return Mixture(components=[self], weights=[1]).robustify(weight)

    @property
    def pymc_structure(self) -> str:
        return repr(self.likelihood)

    def pymc_inputs(self) -> dict[str, Any]:
        return self.prior.pymc_inputs()

    def pymc_prior(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            inputs = [pm.Data(name, value) for name, value in self.pymc_inputs().items()]
            model.register_rv(self.prior.pymc(*inputs), "theta")
        return model
