"""Any prior that PyMC can state, with reference values by quadrature of its density."""

import hashlib
import uuid
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.numerical import NumericalDistribution
from conjugacy_models.likelihood import Data, Likelihood, ScalarLikelihood
from conjugacy_models.model import Model
from conjugacy_models.numerics.arrays import distinct_pairs
from conjugacy_models.priors.conjugate_model import (
    ConjugateModel,
    check_takes_other_priors,
    vague_around,
)
from conjugacy_models.priors.mixture import MAX_COMPONENTS, Mixture, WeightedComponent, check_weight
from conjugacy_models.priors.numerical_prior import SCAN, Survey, elir, survey

if TYPE_CHECKING:
    import pymc as pm

    from conjugacy_models.priors.pymc_parts import Part
    from conjugacy_models.priors.pymc_prior import Density

_LIKELIHOOD_STEPS = np.array([-40, -16, -8, -5, -3, -1.5, 0, 1.5, 3, 5, 8, 16, 40])
_LARGEST_U = 1e100
_ROUNDING_OF_A_CENTRE = 1e-12  # as a share of the prior's width

# Relative errors of quadrature.
_PRECISE = 1e-8  # beyond this a closed form takes over, if there is one
_MISSING_MASS = 1e-6  # beyond this a prior is refused
_USABLE = 1e-3  # beyond this a posterior is refused


@dataclass(frozen=True)
class _Stated:
    """What one run of `build` made. It equals only its own copies, such as those in workers."""

    model: "pm.Model" = field(compare=False)
    parts: "list[Part]" = field(compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


class _Prepared(NamedTuple):
    density: "Density"
    survey: Survey


@lru_cache(maxsize=64)
def _prepare(stated: _Stated) -> _Prepared:
    """Cached, so that a worker does this once however often it is sent the prior."""
    from conjugacy_models.priors.pymc_prior import read_density

    density = read_density(stated.model)
    return _Prepared(density, survey(density.log_density, density.domain, stated.parts))


def _is_precise(distribution: NumericalDistribution) -> bool:
    return bool(np.all(distribution.error() < _PRECISE))


class CustomPrior(Model):
    """Any prior on θ that PyMC can state. Its exact values come from numerical integration.

    Parameters
    ----------
    build : function
        It takes no arguments, and creates one continuous PyMC variable named "theta". It runs
        once, inside a model context, when the prior is made.
    likelihood : NormalNormal, BetaBernoulli or GammaPoisson
        A model whose likelihood to use. Its own prior plays no part.

    Raises
    ------
    ValueError
        If the prior is improper, is not on θ alone, or has mass outside the likelihood's range.

    Examples
    --------
    A heavy tail lets data that are far from the prior overrule it.

    >>> import pymc as pm
    >>> from conjugacy_models import NormalNormal
    >>> normal = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
    >>> heavy = CustomPrior(build=lambda: pm.StudentT("theta", nu=3), likelihood=normal)
    >>> [round(float(model.posterior([10]).mean()), 1) for model in (normal, heavy)]
    [5.0, 9.6]
    """

    reference = "quadrature"
    vague_part: WeightedComponent | None = None
    """The component that `robustify` added, and its weight."""

    _source: ConjugateModel
    _beyond_quadrature: bool
    _stated: _Stated

    def __init__(self, *, build: Callable[[], object], likelihood: ConjugateModel) -> None:
        from conjugacy_models.priors.pymc_prior import build_model

        if not isinstance(likelihood, ConjugateModel):
            raise ValueError(f"likelihood must be a conjugate model, got {likelihood!r}")
        check_takes_other_priors(likelihood)
        model, parts = build_model(build, likelihood.likelihood.domain)
        self._set(_source=likelihood, _stated=_Stated(model, parts))
        self._set(_beyond_quadrature=not self._integrates_to_one())

    def _set(self, **attributes: object) -> None:
        """The one way past `__setattr__`, for a prior that is still being made."""
        vars(self).update(attributes)

    def _integrates_to_one(self) -> bool:
        """Whether quadrature resolves the prior. If not, refuse unless a closed form takes over."""
        prior = self._prepared.survey.prior
        with np.errstate(over="ignore"):
            mass = float(np.exp(prior.log_normaliser()))
        if abs(mass - 1) < _PRECISE and _is_precise(prior):
            return True
        if self._closed_form:
            return False
        if abs(mass - 1) < _MISSING_MASS:
            return True
        raise ValueError(
            f"the prior's density must integrate to 1 from {prior.domain.lower:g} to "
            f"{prior.domain.upper:g}, got {mass:.7g}. It is improper, or has invalid parameters, "
            "or has mass outside that range (wrap it in pm.Truncated), or has a spike too narrow "
            "for quadrature to find"
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a CustomPrior cannot be changed")

    def __repr__(self) -> str:
        return f"CustomPrior({self.prior_name}, {self.likelihood})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomPrior) and other.fingerprint == self.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @property
    def _prepared(self) -> _Prepared:
        return _prepare(self._stated)

    @property
    def _closed_form(self) -> Mixture | None:
        """The same model as a mixture of Normals, for where floats are too coarse to integrate."""
        parts = self._stated.parts
        if len(parts) > MAX_COMPONENTS or any(self._prepared.density.domain.bounded):
            return None
        components = []
        for part in parts:
            normal = part.is_normal and self._source.with_normal_prior(part.centre, part.scale)
            if not normal:
                return None
            components.append(normal)
        return Mixture(components=components, weights=[part.weight for part in parts])

    @cached_property
    def _graph_digest(self) -> str | None:
        from conjugacy_models.priors.pymc_prior import digest

        return digest(self._stated.model)

    @cached_property
    def _digest(self) -> str:
        """A hash of the graph or, where that hides code or a table, of the density's values."""
        if self._graph_digest:
            return self._graph_digest
        density, found = self._prepared
        # Nine digits, since the last few depend on the processor.
        values = [f"{value:.9g}" for value in density.log_density(np.r_[SCAN, found.edges])]
        return hashlib.sha256(f"{density.domain} {values}".encode()).hexdigest()[:20]

    @property
    def likelihood(self) -> ScalarLikelihood:
        return self._source.likelihood.scalar

    @property
    def likelihood_source(self) -> ConjugateModel:
        return self._source

    @property
    def family(self) -> str:
        return self._source.family

    @property
    def prior_name(self) -> str:
        from conjugacy_models.priors.pymc_parts import describe

        parts = self._stated.parts
        if all(part.fully_named for part in parts):
            return describe(parts)
        return f"{describe(parts)} [{self._digest[:6]}]"

    @property
    def fingerprint(self) -> str:
        return f"{self._digest} with {self.likelihood}"

    @property
    def prior(self) -> Distribution:
        if self._beyond_quadrature and (closed_form := self._closed_form):
            return closed_form.prior
        return self._prepared.survey.prior

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        changed = copy(self)
        changed._set(_source=self._source.with_likelihood(likelihood))
        if self.vague_part:
            vague = self.vague_part.component.with_likelihood(likelihood)
            changed._set(vague_part=WeightedComponent(vague, self.vague_part.weight))
        return changed

    def update(self, data: Data) -> Distribution:
        posterior = self._solve(data)
        return posterior.update(data) if isinstance(posterior, Mixture) else posterior

    def _solve(self, data: Data) -> NumericalDistribution | Mixture:
        """The posteriors by quadrature or, if that is imprecise, the closed form that has them."""
        if self._beyond_quadrature and (closed_form := self._closed_form):
            return closed_form
        posterior = self._integrate(data)
        if _is_precise(posterior):
            return posterior
        if closed_form := self._closed_form:
            return closed_form
        # Averages over outcomes give one n for many statistics. Under a heavy-tailed truth they
        # reach data this extreme, which then have no weight.
        is_observed = np.shape(data.n) == np.shape(data.statistic)
        if is_observed and not np.all(posterior.error() < _USABLE):
            raise ValueError(
                f"quadrature cannot resolve the posterior under {self.prior_name}: the data are "
                "millions of standard errors from the prior, or it is too narrow for floats"
            )
        return posterior

    def _integrate(self, data: Data) -> NumericalDistribution:
        # Counts repeat, and each distinct data set needs one quadrature.
        distinct = distinct_pairs(data.n, data.statistic)
        each = Data(distinct.left, distinct.right)
        density, found = self._prepared
        likelihood = self.likelihood

        def log_likelihood(row: Array, u: Array) -> Array:
            converted = likelihood.domain.convert(u, density.domain)
            # The edges run out to where θ rounds to an end, and 0 × inf is not a number.
            converted = np.nan_to_num(converted, posinf=_LARGEST_U, neginf=-_LARGEST_U)
            given = Data(each.n[row], each.statistic[row])
            with np.errstate(over="ignore", invalid="ignore"):
                kernel = likelihood.log_kernel(converted, given)
            return np.where(given.n > 0, np.fmax(kernel, -np.inf), 0)

        return NumericalDistribution(
            domain=density.domain,
            factors=[lambda _, u: density.log_density(u), log_likelihood],
            edges=self._edges(each),
            rows=distinct.inverse,
            landmarks=found.landmarks,
        )

    def _edges(self, data: Data) -> Array:
        """Where the prior changes, and where each likelihood does."""
        prior_edges = self._prepared.survey.edges
        likelihood = self.likelihood
        centre, scale = likelihood.locate(data)
        around = centre[:, None] + scale[:, None] * _LIKELIHOOD_STEPS
        around = self._prepared.density.domain.convert(around, likelihood.domain)
        around = np.where(np.isfinite(around), around, prior_edges[0])
        return np.c_[np.broadcast_to(prior_edges, (len(around), prior_edges.size)), around]

    def log_predictive(self, seen: Data, future: Data) -> Array:
        # Bayes' rule at any one θ: p(future | seen) = p(future | θ) p(θ | seen) / p(θ | both).
        likelihood = self.likelihood
        both = self._solve(likelihood.pool(seen, future))
        if isinstance(both, Mixture):
            return both.log_predictive(seen, future)
        u = both.densest()
        before = self.update(seen) if np.any(seen.n) else self.prior
        kernel = likelihood.log_kernel(likelihood.domain.convert(u, both.domain), future)
        log_likelihood = kernel + likelihood.log_constant(future)
        return log_likelihood + before.log_density(u) - both.log_density(u)

    def robustify(self, weight: float) -> "CustomPrior":
        """Add a vague component with this weight, centred on the prior's median.

        Parameters
        ----------
        weight : float
            The prior probability, from 0 to 1, that the present prior is wrong.

        Returns
        -------
        CustomPrior
            A new model with the same likelihood.
        """
        import pymc as pm

        from conjugacy_models.priors.pymc_prior import unnamed_distribution

        weight = check_weight(weight)
        centre = float(self.prior.median())
        rounding = _ROUNDING_OF_A_CENTRE * self.prior.width(0.5)
        if not any(self.prior.domain.bounded) and abs(centre) < rounding:
            centre = 0.0  # the rest is rounding, which would show in the name
        vague = vague_around(self._source, centre)

        def build() -> None:
            own = unnamed_distribution(self.pymc_prior())
            parts = [own, vague.prior.pymc(*vague.prior.parameters)]
            pm.Mixture("theta", [1 - weight, weight], parts, default_transform=None)

        robust = CustomPrior(build=build, likelihood=self._source)
        robust._set(vague_part=WeightedComponent(vague, weight))
        return robust

    def elir(self) -> float:
        if self._beyond_quadrature and (closed_form := self._closed_form):
            return closed_form.elir()
        return elir(self._prepared.survey.prior, self.likelihood)

    @property
    def pymc_structure(self) -> str:
        # Equal values at the probes do not prove two functions equal, so those share nothing.
        return f"{self._graph_digest or self._stated.token} with {self.likelihood}"

    def pymc_inputs(self) -> dict[str, Array]:
        return {}

    def pymc_prior(self) -> "pm.Model":
        return self._stated.model.copy()
