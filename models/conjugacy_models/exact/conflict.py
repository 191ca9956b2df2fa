"""Whether data are at odds with the prior: in one group, or over many."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score
from conjugacy_models.distributions.beta import Beta
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.exact.protocols import ExactModel, robust_sd
from conjugacy_models.exact.unknown_sd import UnknownSdModel
from conjugacy_models.likelihood import Data, Sample, ScalarLikelihood
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import finite_unique
from conjugacy_models.numerics.roots import solve_increasing

_ACROSS_THE_LIKELIHOOD = np.array([-40, -16, -8, -4, -2, 0, 2, 4, 8, 16, 40])
_LARGEST_SCORE = 7.0
_MASS_TOLERANCE = 1e-7
_LEVEL_TAIL = 1e-13
_TINY = 1e-300

_GRID_SCORES = np.linspace(-6, 6, 401)
_REFINEMENTS = 4
_SIMULATED_VALUES = 2_000_000
_FEWEST_REPLICATES = 40
_MOST_REPLICATES = 4000
_LARGEST_RESIDUAL = 4.0
_TIE = 1e-9
_FEWEST_AS_EXTREME = 40  # replicates, whose share is then known to about 15%

# A prior is vague if its central 95% is any one of these.
_VAGUE_SHARE_OF_RANGE = 0.8
_VAGUE_RATIO_OF_ENDS = 1e8
_VAGUE_WIDTH_IN_SDS = 12  # of the groups' estimates


# What the prior predicts of each data set.


class Tails(NamedTuple):
    """The chances of a statistic this low or lower, and of one this high or higher."""

    at_most: Array
    at_least: Array


def prior_predictive_tails(model: ExactModel, data: Data) -> Tails:
    """Each data set's tails at a given θ, averaged over the prior."""
    likelihood = model.likelihood.scalar
    prior = model.prior
    pieces = _pieces_for_each(model, data)
    u = quadrature.nodes(pieces.left, pieces.right)
    widths = (pieces.right - pieces.left)[:, None]
    weights = np.exp(prior.log_density(u)) * quadrature.WEIGHTS * widths
    mass = np.bincount(pieces.row, weights.sum(axis=1))

    def over_prior(values: Array) -> Array:
        return np.bincount(pieces.row, np.vecdot(weights, values)) / mass

    each = Data(data.n[pieces.row, None], data.statistic[pieces.row, None])
    at_most, above = _tails_at_nodes(likelihood, each, prior.domain.constrain(u))
    exactly = likelihood.point_mass(likelihood.domain.convert(u, prior.domain), each)
    return Tails(at_most=over_prior(at_most), at_least=over_prior(above + exactly))


def prior_predictive_tail(model: ExactModel, data: Data) -> Array:
    """The lesser of the prior's chances of a statistic this low or this high."""
    tails = prior_predictive_tails(model, data)
    return np.minimum(tails.at_most, tails.at_least)


def _prior_edges(prior: Distribution) -> Array:
    """Panels that resolve the prior: each is halved until it holds the mass that it should."""
    quantiles = prior.from_normal(np.arange(-_LARGEST_SCORE, _LARGEST_SCORE + 1))
    edges = finite_unique(np.r_[quantiles, prior.domain.unconstrain(prior.mode())])

    def misses_mass(panels: quadrature.Panels) -> Array:
        below, up_to = scipy.special.ndtr(prior.to_normal(np.array([panels.left, panels.right])))
        return np.abs(panels.integrals - (up_to - below)) > _MASS_TOLERANCE

    panels = quadrature.subdivide(
        lambda _, u: np.exp(prior.log_density(u)), quadrature.Pieces.between(edges), misses_mass
    )
    return np.union1d(panels.left, panels.right)


def _pieces_for_each(model: ExactModel, data: Data) -> quadrature.Pieces:
    """For each data set, pieces of `u` that resolve both the prior and its likelihood."""
    prior_edges = _prior_edges(model.prior)
    centre, scale = model.likelihood.scalar.locate(data)
    own = centre[:, None] + scale[:, None] * _ACROSS_THE_LIKELIHOOD
    own = model.prior.domain.convert(own, model.likelihood.domain)
    own = np.clip(own, prior_edges[0], prior_edges[-1])
    shared = np.broadcast_to(prior_edges, (len(own), prior_edges.size))
    return quadrature.Pieces.between(np.sort(np.c_[shared, own], axis=1))


def _tails_at_nodes(likelihood: ScalarLikelihood, data: Data, theta: Array) -> Array:
    """`likelihood.tails`, stacked, where θ has a row of nodes for each panel."""
    # A tail is monotone in θ, so only a panel whose ends differ needs its other nodes.
    at_ends = np.array(likelihood.tails(data, theta[:, [0, -1]]))
    varies = np.ptp(at_ends[0], axis=1) > _LEVEL_TAIL
    tails = np.repeat(at_ends.mean(axis=-1, keepdims=True), theta.shape[1], axis=-1)
    tails[:, varies] = likelihood.tails(Data(data.n[varies], data.statistic[varies]), theta[varies])
    return tails


# One group.


def surprise(model: ExactModel, n: float, statistic: float) -> float:
    """The prior's probability of a statistic no more probable than this one (Box 1980).

    >>> from conjugacy_models import BetaBernoulli
    >>> surprise(BetaBernoulli(alpha=1, beta=1), n=10_000, statistic=100)
    1.0
    """
    likelihood = model.likelihood.scalar

    def log_density(points: Array) -> Array:
        return model.log_evidence(Data(np.full(points.shape, float(n)), points))

    def possible(points: Array) -> Array:
        return np.unique(likelihood.nearest_possible(points))

    # Find where the density crosses the observed statistic's, and close in on each crossing.
    line = log_density(np.array([float(statistic)]))[0] + likelihood.log_density_rounding(n)
    points = possible(np.r_[_spanning_statistics(model, n), statistic])
    is_rare = log_density(points) <= line
    for _ in range(_REFINEMENTS):
        change = np.flatnonzero(np.diff(is_rare))
        if not change.size:
            return 1.0
        points = possible(np.linspace(points[change], points[change + 1], 17))
        is_rare = log_density(points) <= line

    change = np.flatnonzero(np.diff(is_rare))
    if not change.size:
        return 1.0
    crossings = Data(np.full(change.size, n), points[change])
    stretch_mass = np.diff(np.r_[0, prior_predictive_tails(model, crossings).at_most, 1])
    stretch_is_rare = np.r_[is_rare[change], is_rare[-1]]
    return float(np.clip(stretch_mass[stretch_is_rare].sum(), 0, 1))


def _spanning_statistics(model: ExactModel, n: float) -> Array:
    """Statistics that are dense where the prior is, and that cross its gaps and the noise."""
    likelihood = model.likelihood.scalar
    theta = model.prior.quantile_at(_GRID_SCORES)
    low, high = likelihood.window(n, theta)
    expected = likelihood.expected_statistic(n, theta)
    points = np.r_[expected, np.linspace(low[0], high[-1], 101)]
    return points[np.isfinite(points)]


def _central_range(model: ExactModel) -> Array:
    """The prior's central 95%, on the likelihood's unconstrained scale."""
    score = interval_score(0.95)
    ends = model.prior.from_normal(np.array([-score, score]))
    return model.likelihood.domain.convert(ends, model.prior.domain)


def log_evidence_over_flat(model: ExactModel, data: Data) -> Array:
    """How much better the prior predicts each group than a flat prior of the same width does.

    The flat prior is as wide as the prior's central 95%. It is flat in θ or, like a very vague
    Beta or Gamma, in θ's logit or log: whichever the prior does better against.
    """
    likelihood = model.likelihood.scalar
    low, high = _central_range(model)
    centre, _ = likelihood.locate(data)
    with np.errstate(divide="ignore"):  # a very weak prior's range can round to nothing
        flat_in_theta = np.log(likelihood.domain.distance(low, high))
        flat_in_u = np.log(high - low) + likelihood.domain.log_jacobian(centre)
    log_width = np.maximum(flat_in_theta, flat_in_u)
    return model.log_evidence(data) - likelihood.log_area(data) + log_width


# Many groups together.


def is_vague_for(model: ExactModel, data: Data) -> bool:
    """Whether the prior merely covers these groups, and so makes no claim about their total."""
    likelihood = model.likelihood.scalar
    domain = likelihood.domain
    width = float(model.prior.width())
    if width >= _VAGUE_SHARE_OF_RANGE * (domain.upper - domain.lower):
        return True
    if any(domain.bounded) and np.ptp(_central_range(model)) > np.log(_VAGUE_RATIO_OF_ENDS):
        return True
    mle = likelihood.mle(data)
    noise = np.median(likelihood.unit_variance(mle.mean()) / data.n)
    return bool(width > _VAGUE_WIDTH_IN_SDS * np.sqrt(max(mle.var(ddof=1), noise)))


class JointCheck(NamedTuple):
    """Of all the groups together, against what the prior predicts."""

    shift_p: float
    """The probability of estimates so far to one side, two-sided."""
    higher: bool
    spread_p: float
    """The probability of estimates so far from the prior's centre, on either side."""
    p: float
    """The probability that the lesser of those two is so small. It is uniform under the prior."""


def chance_of_least(least: float, count: int) -> float:
    """The probability that the least of `count` independent uniform values is this small."""
    return float(-scipy.special.expm1(scipy.special.xlog1py(count, -least)))


def joint_check(model: ExactModel, data: Data) -> JointCheck:
    """Against sets of groups simulated from the prior. The same data give the same answer."""
    likelihood = model.likelihood.scalar
    prior = model.prior
    order = np.argsort(data.n)
    n = data.n[order]
    centre = prior.median()
    scale = np.sqrt(robust_sd(prior) ** 2 + likelihood.unit_variance(centre) / n)

    def shift_and_spread(statistic: Array) -> Array:
        residuals = (likelihood.mle(Data(n, statistic)) - centre) / scale
        # Clipping keeps a heavy tail or one odd group from deciding for all.
        residuals = np.clip(residuals, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        return np.array([residuals.sum(axis=-1), np.sum(residuals**2, axis=-1)])

    rng = np.random.default_rng(0)
    replicates = int(np.clip(_SIMULATED_VALUES // n.size, _FEWEST_REPLICATES, _MOST_REPLICATES))
    # Interpolating between quantiles is far cheaper than solving for one at each draw.
    drawn = np.interp(
        rng.standard_normal((replicates, n.size)), _GRID_SCORES, prior.from_normal(_GRID_SCORES)
    )
    theta = likelihood.clip_for_simulation(n, prior.domain.constrain(drawn))
    shifts, spreads = shift_and_spread(likelihood.simulate(rng, n, theta))
    shift, spread = shift_and_spread(data.statistic[order])
    above = _upper_tail(shift, shifts)
    below = _upper_tail(-shift, -shifts)
    shift_p = min(1.0, 2 * min(above, below))
    spread_p = _upper_tail(spread, spreads)
    p = _share_as_extreme(np.r_[shift, shifts], np.r_[spread, spreads])
    if p * replicates < _FEWEST_AS_EXTREME:
        # The two tend to be small together, so to take them as independent errs on the safe side.
        p = chance_of_least(min(shift_p, spread_p), count=2)
    return JointCheck(shift_p=shift_p, higher=above < below, spread_p=spread_p, p=p)


def _share_as_extreme(shifts: Array, spreads: Array) -> float:
    """The share of these sets of groups that are as extreme as the first, by either measure."""

    def share_below(values: Array) -> Array:
        """Ties count by half, or rare counts would nearly always seem ordinary."""
        return (scipy.stats.rankdata(values) - 0.5) / values.size

    lower = share_below(shifts)
    least = np.minimum(2 * np.minimum(lower, 1 - lower), share_below(-spreads))
    return float(share_below(least)[0])


def _upper_tail(value: float, simulated: Array) -> float:
    """The share at least this large. Student's t takes over beyond the simulation's reach."""
    share = float(np.mean(simulated >= value - _TIE))
    sd = max(float(simulated.std(ddof=1)), _TIE)
    beyond = scipy.special.stdtr(simulated.size - 1, (simulated.mean() - value) / sd)
    return max(share, float(beyond))


# Normal data whose sd is unknown. The sd is judged by itself, and the mean given the sd (Evans and
# Moshonov 2006). Under the prior the two probabilities are independent and uniform, and a wrong
# guess at σ is not blamed on θ.


def predicted_mean(model: UnknownSdModel, data: Sample) -> StudentT:
    """What the prior predicts of each data set's mean, once its scatter is known."""
    df = model.noise_strength + data.n - 1
    variance = (model.noise_strength * model.prior_noise_sd**2 + data.scatter) / df
    return StudentT(df, model.prior_mean, np.sqrt(variance * (1 / model.strength + 1 / data.n)))


def surprise_of_sd(model: UnknownSdModel, data: Sample) -> Array:
    """The prior's probability of a log sd no more probable than each of these (Box 1980).

    Equal tails would condemn a vague prior, nearly all of which lies above any real sd.
    """
    from_data = (data.n - 1) / 2
    from_prior = model.noise_strength / 2
    # This is the distribution of log(scatter / the prior's sum of squares).
    predicted = Beta(from_data, from_prior)
    squares = model.noise_strength * model.prior_noise_sd**2
    seen = np.log(np.maximum(data.scatter / squares, _TINY))
    peak = np.log(from_data / from_prior)
    other_side = np.where(seen > peak, -1, 1)
    height = predicted.log_density(seen)

    def fall_below_height(distance: Array, index: Array) -> Array:
        point = peak[index] + other_side[index] * np.maximum(distance, 0)
        fall = height[index] - predicted.take(index).log_density(point)
        return fall + np.minimum(distance, 0)

    distance = solve_increasing(fall_below_height, np.abs(seen - peak), np.ones(seen.shape))
    low, high = np.sort([seen, peak + other_side * distance], axis=0)
    below = scipy.special.ndtr(predicted.to_normal(low))
    above = scipy.special.ndtr(-predicted.to_normal(high))
    return np.minimum(below + above, 1)
