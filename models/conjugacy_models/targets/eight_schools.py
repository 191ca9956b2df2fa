"""The eight schools (Rubin 1981), centred. θ holds τ, μ and the schools' effects, in that order.

As τ nears 0 the effects are squeezed onto μ, in a funnel whose neck few samplers enter. Given τ
everything is Normal, so one quadrature over τ makes the posterior exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.base import score_of_tails
from conjugacy_models.distributions.normal import Normal
from conjugacy_models.distributions.support import POSITIVE, REAL_LINE
from conjugacy_models.targets.base import Target
from conjugacy_models.targets.margins import Margin, Tabulated

if TYPE_CHECKING:
    import pymc as pm

ESTIMATES = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
STANDARD_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
TAU_SCALE = 5.0
MU_SD = 5.0

# Less than 1e-19 of the posterior lies outside this range of log τ.
_LOG_TAU = np.linspace(-45, 9, 5401)


def _mu_given(tau: Array) -> Normal:
    """With the effects integrated out. `tau` ends in an axis of length 1, as the result does."""
    precisions = 1 / (STANDARD_ERRORS**2 + tau**2)
    precision = MU_SD**-2 + precisions.sum(axis=-1, keepdims=True)
    mean = np.sum(precisions * ESTIMATES, axis=-1, keepdims=True) / precision
    return Normal(mean, precision**-0.5)


def _shrinkage(tau: Array) -> Array:
    return STANDARD_ERRORS**2 / (STANDARD_ERRORS**2 + tau**2)


def _effects_given(tau: Array, mu: Array) -> Normal:
    shrinkage = _shrinkage(tau)
    return Normal(mu + (1 - shrinkage) * (ESTIMATES - mu), tau * np.sqrt(shrinkage))


def _density_of_log_tau(log_tau: Array) -> Array:
    """Up to a constant. At any μ, p(y | τ) = p(y | μ, τ) p(μ) / p(μ | y, τ); here μ = 0."""
    tau = np.exp(log_tau)[..., None]
    zero = np.zeros(1)
    of_data = Normal(zero, np.hypot(STANDARD_ERRORS, tau)).log_density(ESTIMATES).sum(axis=-1)
    of_mu = _mu_given(tau).log_density(zero)[..., 0]
    of_prior = log_tau - np.log1p((tau[..., 0] / TAU_SCALE) ** 2)
    return np.exp(of_prior + of_data - of_mu)


def _tau_margin() -> Margin:
    nodes, weights = scipy.special.roots_sh_legendre(4)
    step = _LOG_TAU[1] - _LOG_TAU[0]
    masses = _density_of_log_tau(_LOG_TAU[:-1, None] + step * nodes) @ weights
    masses /= masses.sum()
    below = np.cumsum(masses)[:-1]
    above = np.cumsum(masses[::-1])[::-1][1:]
    return Tabulated(POSITIVE, _LOG_TAU[1:-1], score_of_tails(below, above))


def _mixture_margin(weights: Array, means: Array, sds: Array) -> Margin:
    reach = 10 * sds.max()
    points = np.linspace(means.min() - reach, means.max() + reach, 1001)
    scores = (points[:, None] - means) / sds
    below = scipy.special.ndtr(scores) @ weights
    above = scipy.special.ndtr(-scores) @ weights
    return Tabulated(REAL_LINE, points, score_of_tails(below, above))


def _split(point: Numbers) -> list[Array]:
    """τ (or its log, or its score), μ and the effects, each with a last axis."""
    return np.split(np.asarray(point, dtype=float), [1, 2], axis=-1)


@dataclass(frozen=True, eq=False, repr=False)
class EightSchoolsTarget(Target):
    @property
    def description(self) -> str:
        return "Rubin's eight schools, a hierarchical model in its centred form: a deep funnel"

    @property
    def coordinate_names(self) -> Sequence[str]:
        return ["τ", "μ", *(f"effect {school + 1}" for school in range(ESTIMATES.size))]

    def build(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            tau = pm.HalfCauchy("tau", TAU_SCALE)
            mu = pm.Normal("mu", 0, MU_SD)
            effects = pm.Normal("effects", mu, tau, shape=ESTIMATES.size)
            pm.Normal("y", effects, STANDARD_ERRORS, observed=ESTIMATES)
            pm.Deterministic("theta", pm.math.concatenate([[tau], [mu], effects]))
        return model

    @property
    def dim(self) -> int:
        return 2 + ESTIMATES.size

    def logp(self, u: Numbers) -> Array:
        log_tau, mu, effects = _split(u)
        of_tau = log_tau - np.logaddexp(0, 2 * (log_tau - np.log(TAU_SCALE)))
        of_mu = -((mu / MU_SD) ** 2) / 2
        with np.errstate(over="ignore"):  # a wild proposal has no density
            of_effects = -log_tau - (effects - mu) ** 2 * np.exp(-2 * log_tau) / 2
        of_data = -(((ESTIMATES - effects) / STANDARD_ERRORS) ** 2) / 2
        return (of_tau + of_mu)[..., 0] + np.sum(of_effects + of_data, axis=-1)

    def grad(self, u: Numbers) -> Array:
        log_tau, mu, effects = _split(u)
        with np.errstate(over="ignore", invalid="ignore"):
            pull = (effects - mu) * np.exp(-2 * log_tau)
            by_log_tau = np.sum(pull * (effects - mu) - 1, axis=-1, keepdims=True)
            by_mu = pull.sum(axis=-1, keepdims=True) - mu / MU_SD**2
        by_log_tau -= np.tanh(log_tau - np.log(TAU_SCALE))
        by_effects = (ESTIMATES - effects) / STANDARD_ERRORS**2 - pull
        return np.concatenate([by_log_tau, by_mu, by_effects], axis=-1)

    def from_normal(self, z: Numbers) -> Array:
        tau_score, mu_score, effect_scores = _split(z)
        tau = np.exp(self.margins[0].from_normal(tau_score))
        mu = _mu_given(tau).from_normal(mu_score)
        effects = _effects_given(tau, mu).from_normal(effect_scores)
        return np.concatenate([tau, mu, effects], axis=-1)

    def to_normal(self, theta: Numbers) -> Array:
        tau, mu, effects = _split(theta)
        tau_score = self.margins[0].to_normal(np.log(tau))
        mu_score = _mu_given(tau).to_normal(mu)
        effect_scores = _effects_given(tau, mu).to_normal(effects)
        return np.concatenate([tau_score, mu_score, effect_scores], axis=-1)

    @cached_property
    def margins(self) -> Sequence[Margin]:
        """μ and each effect are mixtures of Normals over τ, summed by the trapezoid rule."""
        log_tau = _LOG_TAU[::20]
        weights = _density_of_log_tau(log_tau)
        weights /= weights.sum()
        tau = np.exp(log_tau)[:, None]
        mu = _mu_given(tau)
        effects = _effects_given(tau, mu.mean())
        means = np.hstack([mu.mean(), effects.mean()])
        sds = np.hstack([mu.std(), np.hypot(effects.std(), _shrinkage(tau) * mu.std())])
        mixtures = [_mixture_margin(weights, *own) for own in zip(means.T, sds.T, strict=True)]
        return [_tau_margin(), *mixtures]

    @cached_property
    def correlation(self) -> Array:
        """Given τ and μ the effects are independent, so a product's mean needs only theirs."""
        nodes = np.linspace(-6, 6, 49)
        weights = scipy.special.softmax(-(nodes**2) / 2)
        grid = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij"), axis=-1)
        one_score_for_all_effects = np.repeat(grid, [1, 1, ESTIMATES.size], axis=-1)
        u = self.unconstrain(self.from_normal(one_score_for_all_effects))
        given = np.array(
            [margin.to_normal(u[..., i]) @ weights for i, margin in enumerate(self.margins)]
        )
        correlation = np.einsum("itm,jtm,t,m->ij", given, given, weights, weights)
        np.fill_diagonal(correlation, 1)
        return correlation
