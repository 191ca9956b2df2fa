"""The posterior of the effect, which is the difference of two independent posteriors.

Its CDF is an integral over the control's θ. The grids and the rule for that integral end the file.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats, Numbers, Seed, Size
from conjugacy_models.distributions.base import MAX_SCORE, Distribution, score_of_tails
from conjugacy_models.distributions.support import Support
from conjugacy_models.exact.protocols import ExactModel, robust_sd
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import batch_slices, finite_unique, items_at_once
from conjugacy_models.numerics.roots import solve_increasing

_NODES_A_GAP = 2000  # roughly, to size the batches
_MODE_CANDIDATES = 201
_MODE_SCORES = np.array([-5.0, -3.0, 3.0, 5.0])
_LARGEST_LOG = 600.0

# For a search in `u`, where the effect's range has an end.
_LARGEST_START = 30.0
_LEAST_STEP = 1e-15

# For the grids on which posteriors are smooth.
_LANDMARK_SCORES = np.arange(-8.0, 9, 2)
_MISSING_MASS = 1e-7
_NEGLIGIBLE = 1e-16
_TOWARDS_AN_END = np.arange(-30.0, 31, 2)
_GAUSS_POINTS = 16


class Observed(NamedTuple):
    """An arm's model and its data."""

    model: ExactModel
    data: Data

    def posterior(self, shape: tuple[int, ...], place: int | None = None) -> Distribution:
        """With the data broadcast to this shape: all the posteriors, or the one at a place."""
        fields = [np.broadcast_to(field, shape) for field in self.data]
        if place is not None:
            fields = [np.asarray(field.flat[place]) for field in fields]
        return self.model.update(type(self.data)(*fields))


class EffectDistribution(Distribution):
    """The posterior of the treatment's θ minus the control's, used like any other posterior.

    Attributes
    ----------
    control, treatment : Distribution
        The posterior of each arm's own θ.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, TwoArm
    >>> flat = BetaBernoulli(alpha=1, beta=1)
    >>> effect = TwoArm(control=flat, treatment=flat).posterior(control=[0], treatment=[1])
    >>> print(f"{effect.sf(0):.4f}", effect.control)
    0.8333 Beta(1, 2)
    """

    def __init__(self, control: Observed, treatment: Observed) -> None:
        shape = np.broadcast_shapes(control.data.n.shape, treatment.data.n.shape)
        self.control = control.posterior(shape)
        self.treatment = treatment.posterior(shape)
        self.domain = Support(
            lower=self.treatment.domain.lower - self.control.domain.upper,
            upper=self.treatment.domain.upper - self.control.domain.lower,
        )
        self._places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        self._observed = control, treatment
        self._pairs: dict[int, _Pair] = {}

    def _each(self, method: Callable[["_Pair", Array], Array], points: Numbers) -> Array:
        """Apply a method of one pair of posteriors to each pair's own points."""
        places, values = np.broadcast_arrays(self._places, np.asarray(points, dtype=float))
        found = np.empty(values.shape)
        for place in np.unique(places):
            found[places == place] = method(self._pair(int(place)), values[places == place])
        return found[()]

    def _pair(self, place: int) -> "_Pair":
        if place not in self._pairs:
            control, treatment = (
                arm.posterior(self._places.shape, place) for arm in self._observed
            )
            self._pairs[place] = _Pair(control, treatment, self.domain)
        return self._pairs[place]

    def mean(self) -> Array:
        return self.treatment.mean() - self.control.mean()

    def var(self) -> Array:
        return self.treatment.var() + self.control.var()

    def mode(self) -> Array:
        modes = [self._pair(int(place)).mode() for place in self._places.flat]
        return np.reshape(modes, self._places.shape)[()]

    def logpdf(self, x: Numbers) -> Array:
        return self._each(_Pair.logpdf, x)

    def cdf(self, x: Numbers) -> Array:
        return scipy.special.ndtr(self._each(_Pair.score, x))

    def sf(self, x: Numbers) -> Array:
        return scipy.special.ndtr(-self._each(_Pair.score, x))

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        rng = np.random.default_rng(random_state)
        return self.treatment.rvs(size, rng) - self.control.rvs(size, rng)

    def to_normal(self, u: Floats) -> Array:
        return self._each(_Pair.score, self.domain.constrain(u))

    def from_normal(self, z: Floats) -> Array:
        return self._each(_Pair.quantile, z)

    def log_density(self, u: Floats) -> Array:
        return self.logpdf(self.domain.constrain(u)) + self.domain.log_jacobian(u)


class _Pair:
    """One posterior for each arm. Its methods take flat arrays."""

    def __init__(self, control: Distribution, treatment: Distribution, domain: Support) -> None:
        self.control = control
        self.treatment = treatment
        self.domain = domain
        self.control_grid = resolving_grid(control, landmarks_of(control))
        self.treatment_grid = resolving_grid(treatment, landmarks_of(treatment))

    def _average(self, of_treatment: Callable[[Array], Array], gaps: Array) -> Array:
        """Over the control's θ, of a function of the treatment's `u` at θ + gap."""
        averages = []
        for some in batch_slices(gaps.size, items_at_once(_NODES_A_GAP)):
            rule = joint_rule(self.control_grid, self.treatment_grid, gaps[some])
            weights = rule.weights * np.exp(self.control.log_density(rule.control))
            averages.append(np.vecdot(weights, of_treatment(rule.treatment)) / weights.sum(axis=1))
        return np.concatenate(averages, axis=-1)

    def score(self, gaps: Array) -> Array:
        def tails(u: Array) -> Array:
            z = self.treatment.to_normal(u)
            return scipy.special.ndtr(np.array([z, -z]))

        is_finite = np.isfinite(gaps)
        below, above = self._average(tails, np.where(is_finite, gaps, 0))
        return np.where(is_finite, score_of_tails(below, above), gaps)

    def logpdf(self, gaps: Array) -> Array:
        def density(u: Array) -> Array:
            is_inside = np.isfinite(u)
            u = np.where(is_inside, u, 0)
            height = self.treatment.log_density(u) - self.treatment.domain.log_jacobian(u)
            return np.where(is_inside, np.exp(np.minimum(height, _LARGEST_LOG)), 0)

        is_finite = np.isfinite(gaps)
        with np.errstate(divide="ignore"):
            heights = np.log(self._average(density, np.where(is_finite, gaps, 0)))
        return np.where(is_finite, heights, -np.abs(gaps))

    def quantile(self, scores: Array) -> Array:
        """On the unconstrained scale of the effect."""
        wanted = np.clip(np.nan_to_num(scores), 1 - MAX_SCORE, MAX_SCORE - 1)
        centre = self.domain.unconstrain(self.treatment.median() - self.control.median())
        scale = np.hypot(robust_sd(self.control), robust_sd(self.treatment))
        if any(self.domain.bounded):
            centre = np.clip(centre, -_LARGEST_START, _LARGEST_START)
            scale = np.clip(scale * np.exp(-self.domain.log_jacobian(centre)), _LEAST_STEP, 1)

        def overshoot(u: Array, i: Array) -> Array:
            found = self.score(self.domain.constrain(u))
            return np.clip(found, -MAX_SCORE, MAX_SCORE) - wanted[i]

        roots = solve_increasing(
            overshoot, centre + scale * wanted, np.full(wanted.size, scale / 2)
        )
        return np.where(np.isfinite(scores), roots, scores)

    def mode(self) -> float:
        far_low, low, high, far_high = self.domain.constrain(self.quantile(_MODE_SCORES))
        # Where the arms' densities pile up at their ends, the effect's does so at 0 or far out.
        gaps = np.union1d(np.linspace(low, high, _MODE_CANDIDATES), [far_low, 0.0, far_high])
        heights = self.logpdf(gaps)
        best = int(np.argmax(heights))
        climbed = scipy.optimize.minimize_scalar(
            lambda gap: -np.exp(self.logpdf(np.array([gap]))[0] - heights[best]),
            bounds=(gaps[max(best - 1, 0)], gaps[min(best + 1, gaps.size - 1)]),
            method="bounded",
            options={"xatol": 1e-9 * (high - low)},
        )
        return float(climbed.x if climbed.fun < -1 else gaps[best])


# Panels on which an arm's posteriors are all smooth, and a rule that resolves both arms.


class Grid(NamedTuple):
    """The edges of panels, on the unconstrained scale of `domain`."""

    edges: Array
    domain: Support


def landmarks_of(distribution: Distribution) -> Array:
    """Values of `u` that span a single distribution, and each of its peaks."""
    return np.r_[distribution.from_normal(_LANDMARK_SCORES), distribution.landmarks()]


def densities_of(posteriors: Distribution) -> quadrature.RowIntegrand:
    """With a first axis for the distributions, even if there is only one."""
    return quadrature.in_every_row(lambda u: np.atleast_2d(np.exp(posteriors.log_density(u))))


def resolving_grid(posteriors: Distribution, candidates: Array) -> Grid:
    """For one distribution or a column of them, starting from edges that span them all."""

    def too_rough(panels: quadrature.Panels) -> Array:
        is_rough = panels.errors > quadrature.TOLERANCE
        is_complete = np.allclose(panels.integrals.sum(axis=-1), 1, rtol=0, atol=_MISSING_MASS)
        if not is_rough.any() and not is_complete:
            # A narrow peak hides between the nodes of some panel.
            below = scipy.special.ndtr(posteriors.to_normal(panels.left))
            up_to = scipy.special.ndtr(posteriors.to_normal(panels.right))
            is_rough = np.abs(panels.integrals - (up_to - below)) > _MISSING_MASS
        return is_rough

    pieces = quadrature.Pieces.between(finite_unique(candidates))
    panels = quadrature.subdivide(densities_of(posteriors), pieces, too_rough)
    matters = panels.integrals.max(axis=0) > _NEGLIGIBLE
    return Grid(np.union1d(panels.left[matters], panels.right[matters]), posteriors.domain)


class Rule(NamedTuple):
    """Nodes for an integral over the control's `u`, with a row for each gap."""

    control: Array
    treatment: Array
    """The treatment's `u` where its θ is the control's plus the gap."""
    weights: Array


def joint_rule(control: Grid, treatment: Grid, gaps: Array) -> Rule:
    """It resolves both arms, and serves every pair of posteriors that their grids resolve."""
    gaps = gaps[:, None]
    own = _shiftable_edges(control)
    other = _shifted(_shiftable_edges(treatment), treatment.domain, -gaps, control.domain)
    edges = np.c_[np.broadcast_to(own, (len(gaps), own.size)), other]
    edges = np.sort(np.clip(edges, control.edges[0], control.edges[-1]), axis=1)
    is_used = np.any(np.diff(edges) > 0, axis=0)
    left = edges[:, :-1][:, is_used, None]
    half_width = np.diff(edges)[:, is_used, None] / 2

    # Gauss's nodes avoid the edges, where a density may be infinite.
    nodes, weights = scipy.special.roots_legendre(_GAUSS_POINTS)
    u = (left + half_width * (nodes + 1)).reshape(len(gaps), -1)
    return Rule(
        control=u,
        treatment=_shifted(u, control.domain, gaps, treatment.domain),
        weights=(half_width * weights).reshape(u.shape),
    )


def _shiftable_edges(grid: Grid) -> Array:
    """Near an end of θ's range, what is smooth in `u` is no longer so once θ is shifted."""
    if not any(grid.domain.bounded):
        return grid.edges
    return np.union1d(grid.edges, np.clip(_TOWARDS_AN_END, grid.edges[0], grid.edges[-1]))


def _shifted(u: Array, source: Support, gaps: Array, target: Support) -> Array:
    """Without a gap there is no need to pass through θ, which may round to an end."""
    moved = target.unconstrain(source.constrain(u) + gaps)
    return np.where(gaps == 0, target.convert(u, source), moved)
