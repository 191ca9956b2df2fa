"""Whether a group's rows scatter more than one shared θ allows, and what they are then worth."""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.fitting.groups import Groups, Rows, Sums
from conjugacy.fitting.notes import NoiseNotes, ScatterNotes
from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.base import interval_score
from conjugacy_models.likelihood import Data, Likelihood

LEVEL = 0.005
FEWEST_FOR_TOO_LITTLE_NOISE = 6  # in a smaller group, rounding alone can make the values equal
MATERIAL = 1.1
"""A variance raised by less than this factor would widen an interval by under 5%."""

_LEVEL_ONCE_FOUND = 0.1
_WEIGHT_KEPT = 0.8
_MOST_STEPS = 50
_TOLERANCE = 1e-4  # on the relative change in the variance of a group's estimate


class Pearson(NamedTuple):
    """Pearson's statistic for each group, and its cumulants if the rows share one θ."""

    statistic: Array
    degrees: Array
    variance: Array
    third_cumulant: Array
    step: Array
    """The spacing of the statistic's possible values, which matters where events are rare."""

    @property
    def dispersion(self) -> Array:
        return self.statistic / np.where(self.degrees > 0, self.degrees, np.nan)

    def pooled(self, chosen: Array) -> "Pearson":
        sums = Pearson(*(column[chosen].sum() for column in self))
        return sums._replace(step=self.step[chosen].min())

    def upper_tail(self) -> Array:
        """From the Gamma distribution with these three cumulants, which is χ² for Normal data."""
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = self.third_cumulant / (2 * self.variance)
            shape = self.variance / scale**2
            excess = self.statistic - self.step / 2 - self.degrees
            return scipy.special.gammaincc(shape, np.maximum(shape + excess / scale, 0))

    def tail_beside_the_rest(self) -> Array:
        """The chance of so large a dispersion beside that of all the other groups, by F."""
        degrees = self.degrees.sum() - self.degrees
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = self.dispersion * degrees / (self.statistic.sum() - self.statistic)
        return scipy.special.fdtrc(self.degrees, degrees, ratio)


class _Weighted(NamedTuple):
    """One value a group."""

    n: Array
    """What the rows are worth together, if ρ is as estimated."""
    mean: Array
    between_sd: Array
    degrees: Array
    """Of freedom, with which the variance of the mean is known (Satterthwaite 1946)."""


class Widening(NamedTuple):
    """One value a group. Those that show no excess keep their data."""

    discount: Array
    """What n is divided by."""
    between_sd: Array
    data: Data
    """The weighted estimates from fewer observations: a quasi-likelihood (Wedderburn 1974)."""


class Scatter(NamedTuple):
    dispersion: Array
    notes: ScatterNotes | None
    widening: Widening | None = None


def pearson(groups: Groups, likelihood: Likelihood) -> Pearson:
    unit_variance = likelihood.scalar.unit_variance(
        groups.total / np.where(groups.n > 0, groups.n, 1)
    )
    rows = groups.informative_rows
    measurable = (rows > 1) & (unit_variance > 0)
    events = groups.total
    if all(likelihood.domain.bounded):
        measurable &= groups.n > rows  # single outcomes always scatter just as the model says
        events = np.minimum(events, groups.n - events)
    degrees = np.where(measurable, rows - 1, 0)
    statistic = np.where(measurable, groups.scatter / np.where(measurable, unit_variance, 1), 0)
    if likelihood.has_stated_noise:
        return Pearson(statistic, degrees, 2 * degrees, 8 * degrees, np.zeros(degrees.shape))

    # Given their total, rare events are multinomial, with these cumulants (Haldane 1937).
    # Successes that are not rare vary less, so there the test errs on the safe side.
    events = np.where(measurable, events, np.inf)
    first = groups.n * groups.inverse_worth
    second = groups.n**2 * groups.inverse_squared_worth
    variance = 2 * degrees + (first - rows**2 - 2 * rows + 2) / events
    third = (
        8 * degrees
        + (22 * first - 18 * rows**2 - 36 * rows + 32) / events
        + (second - (3 * rows + 22) * first + 2 * rows**3 + 18 * rows**2 + 28 * rows - 24)
        / events**2
    )
    variance = np.maximum(variance, degrees)  # one or two events leave next to none
    third = np.maximum(third, 2 * variance**2 / np.maximum(degrees, 1))
    return Pearson(statistic, degrees, variance, third, 2 * rows / events)


def check_scatter(
    groups: Groups, likelihood: Likelihood, prob: float, prior_worth: Floats
) -> Scatter:
    """A group that stands out has its own variance between rows. The others share a pooled one."""
    if likelihood.has_unknown_noise:  # then the model allows any scatter
        return Scatter(np.full(groups.n.shape, np.nan), notes=None)
    each = pearson(groups, likelihood)
    measured = each.degrees > 0
    if not measured.any():
        return Scatter(each.dispersion, notes=None)
    between = _BetweenRows(groups.each_row, likelihood, each.degrees)

    def inflation(pools: Array) -> Array:
        """A large row can spoil the plain estimate while it hardly raises the dispersion."""
        return 1 + between.by_moments(each.statistic, pools) * between.typical_size

    level = LEVEL if measured.sum() == 1 else LEVEL / 2
    p = each.upper_tail()
    own_pools = 1 + np.arange(measured.size)
    stands_out = (p < level / measured.sum()) & (inflation(own_pools) > MATERIAL)
    others = measured & ~stands_out
    pooled = each.pooled(others if others.any() else measured)
    pooled_level = _LEVEL_ONCE_FOUND if stands_out.any() else level
    # To leave out every group that stands out would leave only those that seem calm by chance.
    is_apart = stands_out & (each.tail_beside_the_rest() < level / measured.sum())
    shared_pools = np.where(is_apart, own_pools, 0)
    shared_inflation = inflation(shared_pools)
    shares = ~stands_out & (pooled.upper_tail() < pooled_level) & (shared_inflation > MATERIAL)
    is_widened = stands_out | shares

    notes: ScatterNotes = {
        "excess": bool(is_widened.any()),
        "widened_groups": int(is_widened.sum()),
        "group": None,
        "dispersion": float(pooled.dispersion),
        "p": float(pooled.upper_tail()),
        "inflation": float(shared_inflation[measured].max()),
    }
    if stands_out.any():
        worst = np.where(stands_out, each.dispersion, 0).argmax()
        notes["group"] = groups.names[worst]
        notes["dispersion"] = float(each.dispersion[worst])
        notes["p"] = float(p[worst])
    if not is_widened.any():
        return Scatter(each.dispersion, notes)

    weighted = between.weigh(each.statistic, own_pools if stands_out.any() else shared_pools)
    if stands_out.any() and shares.any():
        shared = between.weigh(each.statistic, shared_pools)
        weighted = _Weighted(*np.where(shares, shared, weighted))
    discount = np.where(is_widened, _discount(groups.n, weighted, prob, prior_worth), 1)
    total = np.where(is_widened, groups.n * weighted.mean, groups.total)
    data = likelihood.scalar.from_total(groups.n / discount, total / discount)
    return Scatter(
        each.dispersion, notes, Widening(discount, is_widened * weighted.between_sd, data)
    )


def _discount(n: Array, weighted: _Weighted, prob: float, prior_worth: Floats) -> Array:
    """What the rows lose by their scatter, raised for its uncertainty as Student's t would.

    From two or three rows, t allows for a scatter so vast that only a flat prior leaves room for
    it. Under any other it would hand the estimate to the prior, so the raise stops where the
    data have lost a set share of their weight. `prior_worth` is NaN for a prior that has none.
    """
    loss = np.divide(n, weighted.n, out=np.ones(n.shape), where=n > 0)
    t = scipy.special.stdtrit(weighted.degrees, (1 + prob) / 2)
    raised = loss * (t / interval_score(prob)) ** 2
    # The data's weight is n / (n + prior_worth × discount).
    most = ((n + prior_worth * loss) / _WEIGHT_KEPT - n) / prior_worth
    return np.fmin(raised, most)


def check_noise(groups: Groups, likelihood: Likelihood) -> tuple[Array, NoiseNotes]:
    """Two-sided probabilities of Normal rows' scatter: for each group, and pooled."""
    each = pearson(groups, likelihood)
    pooled = each.pooled(each.degrees > 0)

    def two_sided(found: Pearson) -> Array:
        degrees = np.where(found.degrees > 0, found.degrees, np.nan)
        return 2 * np.minimum(scipy.special.chdtr(degrees, found.statistic), found.upper_tail())

    stated_sd = float(np.sqrt(likelihood.scalar.unit_variance(0.0)))
    return two_sided(each), {
        "degrees": int(pooled.degrees),
        "sample_sd": stated_sd * float(np.sqrt(pooled.dispersion)),
        "stated_sd": stated_sd,
        "p": float(two_sided(pooled)),
    }


class _Evidence(NamedTuple):
    """What each group says of ρ, at one value of it."""

    sums: Sums
    unit_variance: Array
    pearson: Array
    score: Array
    """Twice the slope of the restricted log likelihood."""
    information: Array
    """Twice the expected curvature."""
    growth: Array
    """The slope of the log variance of the weighted mean."""


class _BetweenRows:
    """What a group's data are worth when each row has a θ of its own.

    Let the rows' θ have the variance ρ·v, where v is the variance of one observation. A row of n
    observations then counts for n / (1 + ρ·n), so that a large row loses far more than a small one
    (Williams 1982). For successes v already holds that variance, and n − 1 takes the place of n.
    """

    def __init__(self, rows: Rows, likelihood: Likelihood, degrees: Array) -> None:
        """`degrees` is 0 for a group whose rows say nothing of ρ."""
        self.rows = rows
        self.likelihood = likelihood
        self.degrees = degrees
        is_share = all(likelihood.domain.bounded)
        self.size = np.maximum(rows.worth - 1, 0) if is_share else rows.worth
        self.largest_rho = 1.0 if is_share else np.inf
        n = rows.add_up(rows.worth)
        self.typical_size = rows.add_up(self.size * rows.worth) / np.where(n > 0, n, 1)
        """Of the row that an observation is in. The plain mean's variance grows by ρ times this."""
        self.rise = np.where(degrees > 0, rows.add_up(self.size) - self.typical_size, 0)
        """Pearson's statistic is expected to grow by ρ times this."""

    def by_moments(self, pearson: Array, pools: Array) -> Array:
        """Each group's ρ. Groups with the same number in `pools` share one."""
        excess = _pooled(pearson - self.degrees, pools)
        return np.clip(_ratio(excess, _pooled(self.rise, pools)), 0, self.largest_rho)

    def weigh(self, pearson: Array, pools: Array) -> _Weighted:
        """By restricted likelihood, in which small rows add less noise than they do to moments."""
        rho = self.by_moments(pearson, pools)
        step = np.zeros(rho.shape)
        damping = np.ones(rho.shape)
        for _ in range(_MOST_STEPS):
            found = self._evidence(rho)
            information = _pooled(found.information, pools)
            wanted = _ratio(_pooled(found.score, pools), information)
            damping[wanted * step < 0] /= 2  # Fisher's scoring can swing for ever
            step = np.clip(rho + damping * wanted, 0, self.largest_rho) - rho
            if np.all(np.abs(step) * found.growth < _TOLERANCE):
                break
            rho = rho + step
        degrees = np.maximum(_pooled(self.degrees, pools), 1)
        # Scatter that ρ leaves unexplained still widens the interval (Knapp and Hartung 2003).
        unexplained = np.maximum(_pooled(found.pearson, pools) / degrees, 1)
        known_to = np.divide(
            information, found.growth**2, out=degrees * 1.0, where=found.growth > 0
        )
        return _Weighted(
            n=found.sums.n / unexplained,
            mean=found.sums.mean,
            between_sd=np.sqrt(rho * found.unit_variance),
            degrees=np.clip(known_to, 1, degrees),
        )

    def _evidence(self, rho: Array) -> _Evidence:
        rows = self.rows
        share = 1 / (1 + rho[rows.group] * self.size)
        sums = rows.sums(share)
        unit_variance = self.likelihood.scalar.unit_variance(sums.mean)
        squares = share * rows.squares_about(sums.mean)
        leverage = _ratio(share * rows.worth, sums.n[rows.group])
        slope = share * self.size  # of each row's log variance
        growth = rows.add_up(slope * leverage)
        seen = _ratio(rows.add_up(slope * squares), unit_variance)
        expected = rows.add_up(slope) - growth
        information = rows.add_up(slope**2 * (1 - 2 * leverage)) + growth**2
        is_measured = self.degrees > 0
        return _Evidence(
            sums=sums,
            unit_variance=unit_variance,
            pearson=is_measured * _ratio(rows.add_up(squares), unit_variance),
            score=is_measured * (seen - expected),
            information=is_measured * information,
            growth=growth,
        )


def _pooled(values: Array, pools: Array) -> Array:
    """For each group, the sum over its pool."""
    return np.bincount(pools, values)[pools]


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
