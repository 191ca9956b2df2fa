"""A weighted sum of conjugate priors, whose posterior is again such a sum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.mixture import MixtureDistribution
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood, ScalarLikelihood
from conjugacy_models.model import Model
from conjugacy_models.numerics.arrays import batch_slices, distinct_pairs, items_at_once
from conjugacy_models.priors.conjugate_model import (
    ConjugateModel,
    check_takes_other_priors,
    vague_around,
)

if TYPE_CHECKING:
    import pymc as pm

MAX_COMPONENTS = 100

_WEIGHT_TOLERANCE = 1e-6


def check_weight(weight: float) -> float:
    weight = checks.number("weight", weight)
    checks.require(0 <= weight <= 1, "weight", "between 0 and 1", weight)
    return weight


class WeightedComponent(NamedTuple):
    component: ConjugateModel
    weight: float


@dataclass(frozen=True, kw_only=True)
class Mixture(Model):
    """A prior that is a weighted sum of conjugate priors.

    Its posterior is the sum of their posteriors, and the data move the weight towards the
    components that predicted them best. `model.robustify(weight)` makes the most usual mixture.

    Parameters
    ----------
    components : list of NormalNormal, BetaBernoulli or GammaPoisson
        Up to 100 conjugate models, which share one likelihood.
    weights : list of float
        The prior probability of each component. They sum to 1.

    Examples
    --------
    >>> from conjugacy_models import BetaBernoulli
    >>> low = BetaBernoulli(alpha=4, beta=10)
    >>> flat = BetaBernoulli(alpha=1, beta=1)
    >>> model = Mixture(components=[low, flat], weights=[0.5, 0.5])
    >>> model.posterior(n=20, successes=18).weights.round(4).tolist()
    [0.0027, 0.9973]
    """

    components: Sequence[ConjugateModel]
    weights: Sequence[float]

    def __post_init__(self) -> None:
        if not isinstance(self.components, Iterable):
            raise ValueError(f"components must be a list of models, got {self.components!r}")
        components = tuple(self.components)
        weights = checks.finite("weights", self.weights)
        checks.count("the number of components", len(components), 1, MAX_COMPONENTS)
        for component in components:
            if not isinstance(component, ConjugateModel):
                raise ValueError(f"components must be conjugate models, got {component!r}")
            check_takes_other_priors(component)
            if component.likelihood != components[0].likelihood:
                raise ValueError(
                    f"components must share one likelihood, got {components[0]} and {component}"
                )
        if weights.shape != (len(components),):
            raise ValueError(f"weights must have one entry a component, got {self.weights}")
        checks.require(weights >= 0, "weights", "at least 0", weights)
        if abs(weights.sum() - 1) > _WEIGHT_TOLERANCE:
            raise ValueError(f"weights must sum to 1, got {weights.tolist()}")
        object.__setattr__(self, "components", components)
        object.__setattr__(self, "weights", tuple(weights.tolist()))

    @property
    def likelihood(self) -> ScalarLikelihood:
        return self.components[0].likelihood.scalar

    @property
    def likelihood_source(self) -> ConjugateModel:
        return self.components[0]

    @property
    def family(self) -> str:
        return self.components[0].family

    @property
    def prior_name(self) -> str:
        return " + ".join(f"{weight:.6g} {part.prior_name}" for part, weight in self._active)

    @property
    def fingerprint(self) -> str:
        # This text seeds a sweep's random streams, so any change to it changes the figures.
        parts = ", ".join(part.fingerprint for part in self.components)
        if len(self.components) == 1:
            parts += ","
        return f"Mixture(components=({parts}), weights={self.weights})"

    @property
    def _active(self) -> list[WeightedComponent]:
        pairs = zip(self.components, self.weights, strict=True)
        return [WeightedComponent(part, weight) for part, weight in pairs if weight > 0]

    @property
    def _sole_component(self) -> ConjugateModel | None:
        return self._active[0].component if len(self._active) == 1 else None

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        return replace(self, components=[c.with_likelihood(likelihood) for c in self.components])

    def robustify(self, weight: float) -> "Mixture":
        """Add a vague component with this weight, and scale the others down to make room.

        Parameters
        ----------
        weight : float
            The prior probability, from 0 to 1, that the present prior is wrong.

        Returns
        -------
        Mixture
            A new model with the same likelihood.
        """
        weight = check_weight(weight)
        if sole := self._sole_component:
            vague = sole.vague()
        else:
            vague = vague_around(self.components[0], float(self.prior.mean()))
        scaled = [(1 - weight) * own for own in self.weights]
        return Mixture(components=[*self.components, vague], weights=[*scaled, weight])

    def _log_weights(self, data: Data) -> Array:
        """Bayes' rule: each weight times the probability that its component gave to the data."""
        has_data = data.n > 0
        # No data leave the weights as they are, but the formulas need n above 0.
        padded = Data(np.where(has_data, data.n, 1), data.statistic)
        log_evidence = [
            np.where(has_data, part.log_evidence(padded), 0) for part in self.components
        ]
        with np.errstate(divide="ignore"):
            log_prior = np.log(self.weights)
            return scipy.special.log_softmax(log_prior + np.stack(log_evidence, axis=-1), axis=-1)

    def update(self, data: Data) -> MixtureDistribution:
        posteriors = [part.update(data) for part in self.components]
        return MixtureDistribution(posteriors[0].stack(posteriors), self._log_weights(data))

    def point_estimate(self, estimator: str, data: Data) -> Array:
        """A few data sets at a time, so that memory does not grow as data sets × components."""
        distinct = distinct_pairs(data.n, data.statistic)
        estimates = np.empty(distinct.left.size)
        for part in batch_slices(estimates.size, items_at_once(len(self.components))):
            piece = Data(distinct.left[part], distinct.right[part])
            estimates[part] = super().point_estimate(estimator, piece)
        return estimates[distinct.inverse]

    def log_predictive(self, seen: Data, future: Data) -> Array:
        terms = np.stack([part.log_predictive(seen, future) for part in self.components], axis=-1)
        return np.logaddexp.reduce(self._log_weights(seen) + terms, axis=-1)

    def linear_form(self, estimator: str) -> Linear | None:
        sole = self._sole_component
        return sole.linear_form(estimator) if sole else super().linear_form(estimator)

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        each = np.stack([part.mean_unit_variance(data) for part in self.components], axis=-1)
        return np.sum(np.exp(self._log_weights(data)) * each, axis=-1)

    def elir(self) -> float:
        """The components' own information, less the variance of their scores."""
        within = sum(weight * part.elir() for part, weight in self._active)
        if np.isinf(within):
            return np.inf
        prior = self.update(NO_DATA)

        def disagreement(u: Array) -> Array:
            shares = prior.responsibilities(u)
            slopes = prior.components.log_density_slope(u[:, None])
            spread = np.sum(shares * (slopes - prior.log_density_slope(u)[:, None]) ** 2, axis=-1)
            noise = self.likelihood.unit_variance(prior.domain.constrain(u))
            return spread * noise * np.exp(-2 * prior.domain.log_jacobian(u))

        between = sum(weight * part.prior.average(disagreement) for part, weight in self._active)
        return within - float(between)

    @property
    def pymc_structure(self) -> str:
        return f"mixture of {len(self._active)} with {self.likelihood}"

    def pymc_inputs(self) -> dict[str, Array]:
        priors = [part.prior for part, _ in self._active]
        weights = np.array([weight for _, weight in self._active])
        return {"prior_weights": weights / weights.sum(), **priors[0].stack(priors).pymc_inputs()}

    def pymc_prior(self) -> "pm.Model":
        import pymc as pm

        size = len(self._active)
        with pm.Model(model=None) as model:
            inputs = self.pymc_inputs().items()
            weights, *parameters = [pm.Data(name, value, shape=(size,)) for name, value in inputs]
            distribution = self.components[0].prior.pymc
            parts = [distribution(*(column[k] for column in parameters)) for k in range(size)]
            if size == 1:
                model.register_rv(parts[0], "theta")
            else:
                pm.Mixture("theta", weights, parts)
        return model
