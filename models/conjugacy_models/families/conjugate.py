"""What a conjugate family declares, and what follows from that alone."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, cast

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Numbers, Tensor
from conjugacy_models.distributions.base import Parametric, interval_score
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood
from conjugacy_models.model import Model
from conjugacy_models.priors.hierarchy import Population
from conjugacy_models.priors.mixture import Mixture
from conjugacy_models.targets.base import Target

if TYPE_CHECKING:
    import pymc as pm

_RANGE_PROB = 0.95


def parameter(help: str, signed: bool = False) -> dict[str, object]:
    """The metadata of a model's field, which is also a flag. It is positive unless signed."""
    return {"help": help, "check": checks.number if signed else checks.positive}


class SweepDefaults(NamedTuple):
    """What the command line sweeps when it is given only the family's name."""

    prior_mean: float
    likelihood: Mapping[str, float]
    theta: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Conjugate(Model):
    """A model whose posterior is the same kind of distribution as its prior."""

    name: ClassVar[str]
    pymc_model: ClassVar[Callable[..., "pm.Model"]]
    """The function that opens the family's file. It takes the fields, and then the data.

    Each observed variable has the name of the keyword that holds its values.
    """
    likelihood_type: ClassVar[type[Likelihood]]
    sweep_defaults: ClassVar[SweepDefaults]
    unimodal = True

    def __post_init__(self) -> None:
        for declared in fields(self):
            checked = declared.metadata["check"](declared.name, getattr(self, declared.name))
            object.__setattr__(self, declared.name, checked)
        if not 1e-100 <= self.strength <= 1e100:
            raise ValueError(f"strength must be between 1e-100 and 1e100, got {self.strength:g}")

    # What each family provides.

    if TYPE_CHECKING:  # a real property could not be replaced by a family's field

        @property
        def strength(self) -> float:
            """The number of observations that the prior is worth."""

    @classmethod
    @abstractmethod
    def from_strength(cls, prior_mean: float, strength: float) -> Self:
        """The prior with this mean and worth. A likelihood's parameters follow as keywords."""

    @abstractmethod
    def update(self, data: Data) -> Parametric: ...

    @classmethod
    @abstractmethod
    def population(cls, likelihood: Likelihood) -> Population:
        """The hierarchical model by which this family's prior is learned from groups."""

    @classmethod
    @abstractmethod
    def targets(cls, suite: str) -> list[Target]:
        """This family's part of the "default" or the "hard" validation suite."""

    # What users can then do with any family.

    @property
    def prior(self) -> Parametric:
        """The distribution of θ before any data are seen."""
        return self.update(NO_DATA)

    def shrinkage(self, n: Numbers) -> Array:
        """The weight that the posterior mean gives the prior mean. The MLE gets the rest.

        Parameters
        ----------
        n : float or array_like
            The number of observations.

        Returns
        -------
        float or array
            strength / (strength + n).

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> BetaBernoulli(alpha=2, beta=8).shrinkage([10, 90])
        array([0.5, 0.1])
        """
        sizes = self.likelihood.check_sizes("n", n, most=checks.MAX_COUNT)
        return (self.strength / (self.strength + sizes))[()]

    def with_strength(self, strength: float) -> Self:
        """The model whose prior has the same mean, and another worth.

        Parameters
        ----------
        strength : float
            The number of observations that the new prior is worth.

        Returns
        -------
        Model

        Examples
        --------
        >>> from conjugacy_models import GammaPoisson
        >>> GammaPoisson(shape=6, rate=2).with_strength(10).prior
        Gamma(30, 10)
        """
        strength = checks.positive("strength", strength)
        return self.from_strength(float(self.prior.mean()), strength, **vars(self.likelihood))

    def robustify(self, weight: float) -> Mixture:
        """Add a vague component to the prior, which takes over if the data contradict the rest.

        Parameters
        ----------
        weight : float
            The vague component's prior probability, from 0 to 1.

        Returns
        -------
        Mixture

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> BetaBernoulli(alpha=4, beta=10).robustify(0.2).prior_name
        '0.8 Beta(4, 10) + 0.2 Beta(1, 1)'
        """
        return Mixture(components=[self], weights=[1]).robustify(weight)

    @classmethod
    def from_range(cls, lower: float, upper: float) -> Self:
        """The model whose prior puts its central 95% between two values.

        Parameters
        ----------
        lower, upper : float
            The prior's 2.5% and 97.5% quantiles.

        Returns
        -------
        Model

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> print(f"{BetaBernoulli.from_range(0.1, 0.4).prior.cdf(0.4):.3f}")
        0.975
        """
        return cls._fit_range(lower, upper, cls.likelihood_type())

    @classmethod
    def _fit_range(cls, lower: float, upper: float, likelihood: Likelihood) -> Self:
        domain = likelihood.domain
        ends = domain.unconstrain(domain.check("prior_range", [lower, upper]))
        if not -np.inf < ends[0] < ends[1] < np.inf:
            raise ValueError(
                f"prior_range must be a lower and a greater value strictly between "
                f"{domain.lower:g} and {domain.upper:g}, got {lower:g} and {upper:g}"
            )
        span = np.ptp(ends)
        scores = np.array([-1, 1]) * interval_score(_RANGE_PROB)

        # The search starts from the prior that would fit if it were Normal.
        middle = (lower + upper) / 2
        sd = (upper - lower) / np.ptp(scores)
        first_strength = likelihood.scalar.unit_variance(middle) / sd**2

        def candidate(step: Array) -> Conjugate:
            shift, log_factor = step
            mean = domain.constrain(domain.unconstrain(middle) + shift * span)
            strength = first_strength * np.exp(log_factor)
            return cls.from_strength(float(mean), float(strength), **vars(likelihood))

        def miss(step: Array) -> Array:
            return (candidate(step).prior.from_normal(scores) - ends) / span

        found = scipy.optimize.least_squares(
            miss, [0, 0], bounds=([-1, -20], [1, 20]), xtol=1e-15, ftol=1e-15, gtol=1e-15
        )
        if np.abs(found.fun).max() > 1e-7:
            raise ValueError(f"no {cls.name} prior has the prior_range {lower:g} to {upper:g}")
        return cast(Self, candidate(found.x))

    # What the rest of the package asks of any model.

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
    def fingerprint(self) -> str:
        parameters = ", ".join(f"{name}={value!r}" for name, value in asdict(self).items())
        return f"{type(self).__qualname__}({parameters})"

    @property
    def fixed_strength(self) -> float:
        return self.strength

    @property
    def likelihood(self) -> Likelihood:
        names = [declared.name for declared in fields(self.likelihood_type)]
        return self.likelihood_type(**{name: getattr(self, name) for name in names})

    @property
    def likelihood_source(self) -> Self:
        return self

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        return replace(self, **vars(likelihood))

    def with_normal_prior(self, mean: float, sd: float) -> Self | None:
        """The same likelihood with this Normal prior, if that pair is conjugate."""
        return None

    def vague(self) -> Self:
        """The component that `robustify` adds."""
        return self.with_strength(1)

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        # True of every conjugate prior on an exponential family's mean.
        return (self.strength + data.n) * self.update(data).var()

    # Running `pymc_model`. An outer model collects the variables of one that is made within it.

    @property
    def pymc_structure(self) -> str:
        return repr(self.likelihood)

    def pymc_inputs(self) -> dict[str, Array]:
        return self.prior.pymc_inputs()

    def pymc_prior(self) -> "pm.Model":
        return self.pymc_given(NO_DATA)

    def pymc_given(self, data: Data, x: Array | None = None) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            # As pm.Data, the prior can change without the model being compiled again.
            prior = [pm.Data(name, value) for name, value in self.pymc_inputs().items()]
            observed = self.likelihood.pymc_keywords(data, x)
            type(self).pymc_model(*prior, **vars(self.likelihood), **observed)
        return model

    def pymc_with_own_prior(self, **observed: Tensor) -> "pm.Model":
        """`pymc_model` with constant parameters, apart from any model that is being built."""
        import pymc as pm

        with pm.Model(model=None) as model:
            type(self).pymc_model(**asdict(self), **observed)
        return model
