"""Any prior that PyMC can state, with reference values by quadrature of its density."""

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.mixture import check_weight
from conjugacy_models.model import Model
from conjugacy_models.numerical_distribution import NumericalDistribution

if TYPE_CHECKING:
    import pymc as pm

    from conjugacy_models.pymc_prior import Density

_LIKELIHOOD_STEPS = np.array([-40, -16, -8, -5, -3, -1.5, 0, 1.5, 3, 5, 8, 16, 40])


class _Prepared(NamedTuple):
    density: "Density"
    prior: NumericalDistribution
    edges: Array


_PREPARED: dict[str, _Prepared] = {}
"""By digest, so that a worker compiles once however often it is sent the prior."""


def _prepare(model: "pm.Model") -> _Prepared:
    from conjugacy_models.pymc_prior import compile_density

    density = compile_density(model)
    reach = 3.0 ** np.arange(-25, 38)
    search = np.r_[density.start - reach, density.start + reach, -reach, reach]
    prior = NumericalDistribution(
        density.domain, lambda _, u: density.log_density(u), search[None], np.array(0)
    )
    mass = np.exp(prior.log_normaliser())
    if not abs(mass - 1) < 1e-6:
        raise ValueError(
            f"the prior's density must integrate to 1 from {density.domain.lower:g} to "
            f"{density.domain.upper:g}, got {mass:.7g}. It is improper, or has mass outside that "
            "range (wrap it in pm.Truncated), or has a spike too narrow for quadrature to find"
        )
    bulk = prior.from_normal(np.array([-5, -3.5, -2, -1, 0, 1, 2, 3.5, 5]))
    tails = (bulk[5] - bulk[3]) * 6.0 ** np.arange(1, 23)
    peak = density.domain.unconstrain(prior.mode())  # where a Laplace prior has its kink
    edges = np.r_[bulk, bulk[4] - tails, bulk[4] + tails, peak]
    return _Prepared(density, prior, edges[np.isfinite(edges)])


class CustomPrior(Model):
    """`build` creates "theta" in a PyMC model; `likelihood` is a model whose likelihood to keep.

    For example `CustomPrior(build=lambda: pm.StudentT("theta", nu=3), likelihood=model)`.
    """

    reference = "quadrature"

    _source: Conjugate
    _pymc: "pm.Model"
    _digest: str
    _name: str

    def __init__(self, *, build: Callable[[], Any], likelihood: Conjugate) -> None:
        from conjugacy_models import pymc_prior

        if not isinstance(likelihood, Conjugate):
            raise ValueError(f"likelihood must be a conjugate model, got {likelihood!r}")
        model = pymc_prior.build_model(build, likelihood.likelihood.domain)
        digest, name = pymc_prior.digest(model), pymc_prior.describe(model)
        vars(self).update(_source=likelihood, _pymc=model, _digest=digest, _name=name)
        own, allowed = self.prior.domain, self.likelihood.domain
        if own.lower < allowed.lower or own.upper > allowed.upper:
            raise ValueError(
                f"{name} runs from {own.lower:g} to {own.upper:g}, but this likelihood needs θ "
                f"between {allowed.lower:g} and {allowed.upper:g}: wrap it in pm.Truncated"
            )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a CustomPrior cannot be changed")

    def __repr__(self) -> str:
        return f"CustomPrior({self._name}, {self.likelihood})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomPrior) and other.fingerprint == self.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @property
    def _prepared(self) -> _Prepared:
        if self._digest not in _PREPARED:
            _PREPARED[self._digest] = _prepare(self._pymc)
        return _PREPARED[self._digest]

    @property
    def likelihood(self) -> Likelihood:
        return self._source.likelihood

    @property
    def family(self) -> str:
        return self._source.family

    @property
    def prior_name(self) -> str:
        return self._name

    @property
    def fingerprint(self) -> str:
        return f"{self._digest} with {self.likelihood}"

    @property
    def prior(self) -> NumericalDistribution:
        return self._prepared.prior

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        changed = copy(self)
        vars(changed)["_source"] = self._source.with_likelihood(likelihood)
        return changed

    def update(self, data: Data) -> NumericalDistribution:
        n, statistic = np.broadcast_arrays(*data)
        # Counts repeat, and each distinct data set needs one quadrature.
        distinct, rows = np.unique(n + 1j * statistic, return_inverse=True)
        each = Data(distinct.real, distinct.imag)
        density, likelihood = self._prepared.density, self.likelihood

        def log_kernel(row: Array, u: Array) -> Array:
            converted = likelihood.domain.convert(u, density.domain)
            given = Data(each.n[row], each.statistic[row])
            with np.errstate(over="ignore", invalid="ignore"):  # the edges run out to θ = ±inf
                kernel = np.where(given.n > 0, likelihood.log_kernel(converted, given), 0)
            return density.log_density(u) + kernel

        return NumericalDistribution(
            density.domain, log_kernel, self._edges(each), rows.reshape(n.shape)
        )

    def _edges(self, data: Data) -> Array:
        """Where the prior changes, and where each likelihood does."""
        prior_edges, likelihood = self._prepared.edges, self.likelihood
        centre, scale = likelihood.locate(data)
        around = centre[:, None] + scale[:, None] * _LIKELIHOOD_STEPS
        around = self.prior.domain.convert(around, likelihood.domain)
        around = np.where(np.isfinite(around), around, prior_edges[0])
        return np.c_[np.broadcast_to(prior_edges, (len(around), prior_edges.size)), around]

    def log_predictive(self, seen: Data, future: Data) -> Array:
        # Bayes' rule at any one θ: p(future | seen) = p(future | θ) p(θ | seen) / p(θ | both).
        likelihood = self.likelihood
        both = self.update(likelihood.pool(seen, future))
        u = both.from_normal(0.0)
        before = self.update(seen) if np.any(seen.n) else self.prior
        kernel = likelihood.log_kernel(likelihood.domain.convert(u, both.domain), future)
        return (
            kernel + likelihood.log_constant(future) + before.log_density(u) - both.log_density(u)
        )

    def robustify(self, weight: float) -> "CustomPrior":
        import pymc as pm

        from conjugacy_models.pymc_prior import unnamed_distribution

        weight = check_weight(weight)
        centre = float(self.prior.median())
        vague = self._source.from_strength(centre, 1, **vars(self.likelihood)).vague()
        parts = [unnamed_distribution(self.pymc_prior()), vague.prior.pymc(*vague.prior.parameters)]
        robust = CustomPrior(
            build=lambda: pm.Mixture("theta", [1 - weight, weight], parts, default_transform=None),
            likelihood=self._source,
        )
        vars(robust)["_name"] = f"{1 - weight:.6g} {self._name} + {weight:.6g} {vague.prior_name}"
        return robust

    def elir(self) -> float:
        """−∫ p(θ)·Var(x | θ) d(score), summed on a fine grid so that a kink counts too."""
        prior = self.prior
        u = np.unique(prior.from_normal(np.linspace(-6, 6, 24_001)))
        theta, log_pdf = (
            prior.domain.constrain(u),
            prior.log_density(u) - prior.domain.log_jacobian(u),
        )
        score = np.diff(log_pdf) / prior.domain.distance(u[:-1], u[1:])
        terms = -np.diff(score) * (np.exp(log_pdf) * self.likelihood.unit_variance(theta))[1:-1]
        outermost = abs(terms[:1000].sum()) + abs(terms[-1000:].sum())
        return np.inf if outermost > 0.01 * max(abs(terms.sum()), 1) else float(terms.sum())

    @property
    def pymc_structure(self) -> str:
        return self.fingerprint

    def pymc_inputs(self) -> dict[str, Any]:
        return {}

    def pymc_prior(self) -> "pm.Model":
        return self._pymc.copy()
