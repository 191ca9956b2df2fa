"""A weighted sum of conjugate priors, whose posterior is again such a sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.distributions.mixture import MixtureDistribution
from conjugacy_models.exact.risk import Linear
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood
from conjugacy_models.model import Model
from conjugacy_models.numerics.arrays import distinct_pairs, slices
from conjugacy_models.priors.conjugate_model import ConjugateModel

if TYPE_CHECKING:
    import pymc as pm

MAX_COMPONENTS = 100


def check_weight(weight: float) -> float:
    weight = checks.number("weight", weight)
    checks.require(0 <= weight <= 1, "weight", "between 0 and 1", weight)
    return weight


@dataclass(frozen=True, kw_only=True)
class Mixture(Model):
    """Components share one likelihood. `posterior(...).weights` are the updated weights.

    >>> from conjugacy_models import BetaBernoulli
    >>> model = BetaBernoulli(alpha=4, beta=10).robustify(weight=0.5)
    >>> model.posterior(n=20, successes=18).weights.round(4).tolist()
    [0.0027, 0.9973]
    """

    components: Sequence[ConjugateModel]
    weights: Sequence[float]

    def __post_init__(self) -> None:
        components, weights = tuple(self.components), checks.finite("weights", self.weights)
        checks.count("the number of components", len(components), 1, MAX_COMPONENTS)
        for component in components:
            if not isinstance(component, ConjugateModel):
                raise ValueError(f"components must be conjugate models, got {component!r}")
            if component.likelihood != components[0].likelihood:
                raise ValueError(
                    f"components must share one likelihood, got {components[0]} and {component}"
                )
        if weights.shape != (len(components),):
            raise ValueError(f"weights must have one entry a component, got {self.weights}")
        checks.require(weights >= 0, "weights", "at least 0", weights)
        if abs(weights.sum() - 1) > 1e-6:
            raise ValueError(f"weights must sum to 1, got {weights.tolist()}")
        object.__setattr__(self, "components", components)
        object.__setattr__(self, "weights", tuple(weights.tolist()))

    @property
    def likelihood(self) -> Likelihood:
        return self.components[0].likelihood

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
    def _active(self) -> list[tuple[ConjugateModel, float]]:
        return [pair for pair in zip(self.components, self.weights, strict=True) if pair[1] > 0]

    @property
    def _sole_component(self) -> ConjugateModel | None:
        return self._active[0][0] if len(self._active) == 1 else None

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        return replace(self, components=[c.with_likelihood(likelihood) for c in self.components])

    def robustify(self, weight: float) -> "Mixture":
        weight = check_weight(weight)
        centred = self._sole_component or self.components[0].from_strength(
            float(self.prior.mean()), 1, **vars(self.likelihood)
        )
        return Mixture(
            components=[*self.components, centred.vague()],
            weights=[*((1 - weight) * w for w in self.weights), weight],
        )

    def _log_weights(self, data: Data) -> Array:
        seen = data.n > 0
        some = Data(np.where(seen, data.n, 1), data.statistic)
        evidence = np.stack([part.log_evidence(some) * seen for part in self.components], axis=-1)
        with np.errstate(divide="ignore"):
            return scipy.special.log_softmax(np.log(self.weights) + evidence, axis=-1)

    def update(self, data: Data) -> MixtureDistribution:
        posteriors = [part.update(data) for part in self.components]
        return MixtureDistribution(posteriors[0].stack(posteriors), self._log_weights(data))

    def point_estimate(self, estimator: str, data: Data) -> Array:
        """A few data sets at a time, so that memory does not grow as data sets × components."""
        n, statistic = np.broadcast_arrays(*data)
        distinct, index = np.unique(n + 1j * statistic, return_inverse=True)
        estimates = np.empty(distinct.size)
        for part in slices(distinct.size, len(self.components)):
            piece = Data(distinct[part].real, distinct[part].imag)
            estimates[part] = super().point_estimate(estimator, piece)
        return estimates[index.reshape(n.shape)]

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
            shares, slopes = (
                prior.responsibilities(u),
                prior.components.log_density_slope(u[:, None]),
            )
            spread = np.sum(shares * (slopes - prior.log_density_slope(u)[:, None]) ** 2, axis=-1)
            noise = self.likelihood.unit_variance(prior.domain.constrain(u))
            return spread * noise * np.exp(-2 * prior.domain.log_jacobian(u))

        between = sum(weight * part.prior.average(disagreement) for part, weight in self._active)
        return within - float(between)

    @property
    def pymc_structure(self) -> str:
        return f"mixture of {len(self._active)} with {self.likelihood}"

    def pymc_inputs(self) -> dict[str, Any]:
        priors: list[Parametric] = [part.prior for part, _ in self._active]
        weights = np.array([weight for _, weight in self._active])
        return {"prior_weights": weights / weights.sum(), **priors[0].stack(priors).pymc_inputs()}

    def pymc_prior(self) -> "pm.Model":
        import pymc as pm

        size = len(self._active)
        with pm.Model(model=None) as model:
            weights, *parameters = (
                cast(Any, pm.Data(name, value, shape=(size,)))
                for name, value in self.pymc_inputs().items()
            )
            parts = [
                self.components[0].prior.pymc(*(p[k] for p in parameters)) for k in range(size)
            ]
            if size == 1:
                model.register_rv(parts[0], "theta")
            else:
                pm.Mixture("theta", weights, parts)
        return model
