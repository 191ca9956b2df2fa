"""Exact risk, coverage, width and power where the sd σ is unknown.

The data are a mean and a scatter, so an average over them is a double integral. The posterior's
own estimates and interval need less: a formula, or a single integral.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, cast

import numpy as np
import scipy

from conjugacy_models.checks import MAX_SEARCHED_N, Array, Floats
from conjugacy_models.distributions.base import MAX_SCORE, interval_score
from conjugacy_models.distributions.beta import Beta
from conjugacy_models.distributions.gamma import Gamma
from conjugacy_models.distributions.inverse_chi import InverseChi
from conjugacy_models.distributions.student import StudentT, standard_quantile
from conjugacy_models.exact.intervals import Interval
from conjugacy_models.exact.power import Rule
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.exact.risk import Estimator, Risk, VarianceTerms
from conjugacy_models.exact.sizing import size_by_descent
from conjugacy_models.exact.truth import DrawnTruth, FixedTruth, Simulated
from conjugacy_models.likelihood import Data, Sample
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arithmetic import log_rising

_LARGEST_SD_RATIO = 1e50
"""A very weak prior allows a σ that no float holds. It is kept within this factor of its scale.

So far out the prior's scale no longer matters, and an interval covers θ exactly as often.
"""

_SCORES = np.array([-8.5, -5, -2.5, -1, 0, 1, 2.5, 5, 8.5])
_SCORES_OF_HEAVY_TAILS = np.array([-20, -13, *_SCORES, 13, 20])
# Well within the outer integral's tolerance, or it would chase the inner one's error.
_INNER_TOLERANCE = quadrature.TOLERANCE / 10
_NEGLIGIBLE_CHANCE = 1e-20


class UnknownSdModel(Protocol):
    """All that these calculations need to know of a `NormalInverseGamma`."""

    @property
    def prior_mean(self) -> float: ...

    @property
    def strength(self) -> float: ...

    @property
    def prior_noise_sd(self) -> float: ...

    @property
    def noise_strength(self) -> float: ...

    def update(self, data: Sample) -> StudentT: ...


class TrueValues(NamedTuple):
    theta: Array
    noise_sd: Array


class Scenario(NamedTuple):
    """Where θ and σ come from: a Normal–Inverse-Gamma, in which an infinite strength fixes one."""

    mean: float
    strength: float
    noise_sd: float
    noise_strength: float

    @classmethod
    def fixed(cls, theta: float, noise_sd: float) -> "Scenario":
        return cls(mean=theta, strength=np.inf, noise_sd=noise_sd, noise_strength=np.inf)

    @classmethod
    def prior_of(cls, model: UnknownSdModel) -> "Scenario":
        return cls(model.prior_mean, model.strength, model.prior_noise_sd, model.noise_strength)

    @property
    def fixes_theta(self) -> bool:
        return self.strength == np.inf

    @property
    def fixes_noise(self) -> bool:
        return self.noise_strength == np.inf

    def draw(self, rng: np.random.Generator, size: int) -> TrueValues:
        noise_sd = np.full(size, self.noise_sd)
        if not self.fixes_noise:
            log_ratio = InverseChi(self.noise_strength, 1.0).from_normal(rng.standard_normal(size))
            noise_sd *= np.exp(np.minimum(log_ratio, np.log(_LARGEST_SD_RATIO)))
        return TrueValues(rng.normal(self.mean, noise_sd / np.sqrt(self.strength)), noise_sd)

    def has_moment(self, power: int) -> bool:
        """Whether this power of σ, and so of an estimate's error, has a finite mean."""
        return self.noise_strength > power

    def mean_noise_variance(self) -> float:
        if self.fixes_noise:
            return self.noise_sd**2
        return float(InverseChi(self.noise_strength, self.noise_sd).mean_square())


def simulate_sample(rng: np.random.Generator, n: float, theta: Array, noise_sd: Floats) -> Sample:
    """A data set for each pair of true values."""
    mean = np.asarray(rng.normal(theta, noise_sd / np.sqrt(max(n, 1))))
    chi_squared = 2 * rng.standard_gamma(max(n - 1, 0) / 2, mean.shape)
    return Sample(np.full(mean.shape, float(n)), mean, noise_sd**2 * chi_squared)


@dataclass(frozen=True)
class ThetaAndSd(FixedTruth, DrawnTruth):
    """The truth where σ is unknown too. One formula serves whether θ is fixed or drawn."""

    scenarios: Sequence[Scenario]
    shares_sums = False

    def risk(self, model: ExactModel, estimator: Estimator, ns: Array) -> Risk:
        return Risk(*self._table(partial(_risk, _own(model), estimator), ns))

    def variance_terms(self, model: ExactModel, estimator: Estimator, ns: Array) -> VarianceTerms:
        if not isinstance(estimator, str):
            raise ValueError(
                f"estimator must be one of the model's own where the sd is unknown; got "
                f"{estimator.label}"
            )
        return VarianceTerms(*self._table(partial(_variance_terms, _own(model), estimator), ns))

    def coverage(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array:
        return self._table(partial(_coverage, _own(model), prob=prob, interval=interval), ns)

    def width(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array:
        return self._table(partial(_width, _own(model), prob=prob, interval=interval), ns)

    def power(self, model: ExactModel, ns: Array, rule: Rule) -> Array:
        side = 1 if rule.alternative == "greater" else -1
        score = float(scipy.special.ndtri(rule.threshold))
        chance = partial(
            _chance_of_conclusion, _own(model), point=rule.null, side=side, score=score
        )
        return self._table(chance, ns)

    def sample_size(self, model: ExactModel, rule: Rule, goal: float) -> int:
        def power(n: int) -> float:
            return self.power(model, np.array([float(n)]), rule).item()

        horizon = max(_own(model).strength, _own(model).noise_strength)
        return size_by_descent(power, goal, horizon, MAX_SEARCHED_N)

    def has_moment(self, power: int) -> bool:
        return all(scenario.has_moment(power) for scenario in self.scenarios)

    def simulate(self, rng: np.random.Generator, n: float, size: int) -> Simulated:
        [scenario] = self.scenarios
        theta, noise_sd = scenario.draw(rng, size)
        sample = simulate_sample(rng, n, theta, noise_sd)
        return Simulated(theta, unconstrained=theta, data=cast(Data, sample))

    def key(self, model: ExactModel) -> list[object]:
        [scenario] = self.scenarios
        return [list(scenario)]

    def _table(self, measure: Callable[[Scenario, float], object], ns: Array) -> Array:
        """Of the shape (n, scenario), after an axis for the measure's parts if it has several."""
        values = np.array([[measure(scenario, n) for scenario in self.scenarios] for n in ns])
        return np.moveaxis(values, (0, 1), (-2, -1))


def _own(model: ExactModel) -> UnknownSdModel:
    """A truth is of the same family as the model that analyses its data."""
    return cast(UnknownSdModel, model)


# The model's own estimates. The posterior's mean, median and mode are all the same.


def _shrinkage(model: UnknownSdModel, estimator: str, n: float) -> float:
    return 0.0 if estimator == "mle" else model.strength / (model.strength + n)


def _variance_terms(
    model: UnknownSdModel, estimator: str, truth: Scenario, n: float
) -> VarianceTerms:
    shrinkage = _shrinkage(model, estimator, n)
    noise_variance = truth.mean_noise_variance()
    # A term that has no weight plays no part, even if σ² has no mean.
    from_data = 0.0
    if estimator == "mle":
        from_data = noise_variance / n if n else np.nan
    elif n:
        from_data = noise_variance * n / (model.strength + n) ** 2
    from_theta = noise_variance * shrinkage**2 / truth.strength if shrinkage else 0.0
    return VarianceTerms(np.array(from_data), np.array(from_theta))


def _risk(model: UnknownSdModel, estimator: Estimator, truth: Scenario, n: float) -> Risk:
    if not isinstance(estimator, str):
        return _averaged_risk(lambda sample: estimator(sample.keywords), truth, n)
    terms = _variance_terms(model, estimator, truth, n)
    variance = terms.sampling_variance + terms.variance_of_bias
    bias = _shrinkage(model, estimator, n) * (model.prior_mean - truth.mean) + 0.0  # never −0
    has_bias = truth.has_moment(1) and not np.isnan(variance)
    return Risk(np.array(bias if has_bias else np.nan), variance)


# The posterior's own interval.


def _chance_of_conclusion(
    model: UnknownSdModel, truth: Scenario, n: float, *, point: float, side: int, score: float
) -> float:
    """How often, at fixed θ and σ, the posterior is sure enough that θ is beyond the point.

    `side` is 1 for above and −1 for below, and `score` is the normal score of how sure. Given the
    data's mean, the conclusion is drawn when their scatter is below a critical value.
    """
    if n == 0:
        return float(-side * model.update(_NOTHING).to_normal(point).item() > score)
    if score < 0:  # being at least so sure is not being surer still of the other side
        return 1 - _chance_of_conclusion(model, truth, n, point=point, side=-side, score=-score)

    # Lengths are in standard errors towards that side, and z is the data's mean less θ.
    standard_error = side * truth.noise_sd / np.sqrt(n)
    total = model.strength + n
    shrinkage = model.strength / total
    z = np.polynomial.Polynomial([0, 1])
    from_prior_mean = z + (truth.mean - model.prior_mean) / standard_error
    typical_centre = truth.mean - point + shrinkage * (model.prior_mean - truth.mean)
    centre = n / total * z + typical_centre / standard_error
    (at_point,) = centre.roots()
    if score == 0 or at_point > MAX_SCORE:
        return float(scipy.special.ndtr(-at_point))

    df = model.noise_strength + n
    allowed_squares = centre**2 * df * total / (n * float(standard_quantile(df, score)) ** 2)
    prior_squares = model.noise_strength * (model.prior_noise_sd / truth.noise_sd) ** 2
    critical = allowed_squares - shrinkage * from_prior_mean**2 - prior_squares  # in units of σ²

    def weighted(points: Array) -> Array:
        room = np.maximum(critical(points), 0)
        is_below = scipy.special.chdtr(n - 1, room) if n > 1 else room > 0
        return is_below * _normal_density(points)

    # With many data the scatter hardly varies, so the integrand rises within a sliver of z.
    levels = np.unique([0.0, *_chi_squared(n - 1, _SCORES)])
    crossings = np.concatenate([(critical - level).roots().real for level in levels])
    start = max(at_point, _SCORES[0])
    end = max(start, 0) + _SCORES[-1]
    edges = np.clip([start, end, *_SCORES, *crossings], start, end)
    return min(float(quadrature.integrate(weighted, edges, floor=_NEGLIGIBLE_CHANCE)), 1.0)


def _coverage(
    model: UnknownSdModel, truth: Scenario, n: float, prob: float, interval: Interval
) -> float:
    """The posterior is symmetric, so its highest-density interval is the equal-tailed one."""
    if not isinstance(interval, str):
        return _averaged_coverage(lambda sample: interval(sample.keywords), truth, n)
    if truth == Scenario.prior_of(model):
        return prob
    if not truth.fixes_theta:
        return _averaged_coverage(lambda sample: model.update(sample).interval(prob), truth, n)
    z = interval_score(prob)
    too_high = _chance_of_conclusion(model, truth, n, point=truth.mean, side=1, score=z)
    too_low = _chance_of_conclusion(model, truth, n, point=truth.mean, side=-1, score=z)
    return max(1 - too_high - too_low, 0.0)


def _width(
    model: UnknownSdModel, truth: Scenario, n: float, prob: float, interval: Interval
) -> float:
    if not isinstance(interval, str):
        return _averaged_width(lambda sample: np.ptp(interval(sample.keywords), axis=0), truth, n)
    if truth != Scenario.prior_of(model) or n == 0 or not truth.has_moment(1):
        return _averaged_width(lambda sample: model.update(sample).width(prob), truth, n)
    # The prior's sum of squares, as a share of the posterior's, is Beta(ν / 2, n / 2).
    shape = (model.noise_strength - 1) / 2
    growth = np.exp(log_rising(shape + n / 2, 0.5) - log_rising(shape, 0.5))
    no_surprise = Sample(np.array(n), np.array(model.prior_mean), np.zeros(()))
    return float(model.update(no_surprise).width(prob) * growth)


# Any function of the data.


def _averaged_risk(estimate: Callable[[Sample], Array], truth: Scenario, n: float) -> Risk:
    if not truth.has_moment(2):  # θ's posterior variance alone has an infinite mean
        return Risk(bias=np.array(np.nan), variance=np.array(np.inf))
    # Distances from a typical error keep the variance's digits when the bias dwarfs it.
    typical = Sample(
        np.array(n), np.array([truth.mean]), np.array([truth.noise_sd**2 * max(n - 1, 0)])
    )
    anchor = np.ravel(estimate(typical))[0] - truth.mean

    def error_and_square(sample: Sample) -> list[Array]:
        theta = _theta_given(truth, sample)
        error = estimate(sample) - theta.centre - anchor
        return [error, error**2 + theta.variance]

    mean, mean_square = _average(error_and_square, truth, n)
    return Risk(bias=mean + anchor, variance=np.maximum(mean_square - mean**2, 0))


def _averaged_coverage(
    interval: Callable[[Sample], Sequence[Array]], truth: Scenario, n: float
) -> float:
    # A narrow interval could hide between the nodes, but neither of its ends can.
    def chances_below_ends(sample: Sample) -> list[Array]:
        lower, upper = interval(sample)
        theta = _theta_given(truth, sample)
        return [theta.cdf(np.nextafter(lower, -np.inf)), theta.cdf(upper)]

    below, up_to = _average(chances_below_ends, truth, n)
    return float(np.clip(up_to - below, 0, 1))


def _averaged_width(width_given: Callable[[Sample], Array], truth: Scenario, n: float) -> float:
    if n and not truth.has_moment(1):
        # σ has no mean, and so neither has a width that grows with it.
        noise_sd = truth.noise_sd * np.array([1, _LARGEST_SD_RATIO])
        usual, far = width_given(Sample(np.array(n), truth.mean + noise_sd, (n - 1) * noise_sd**2))
        if far > np.sqrt(_LARGEST_SD_RATIO) * usual:
            return np.inf

    def finite_and_infinite(sample: Sample) -> list[Array]:
        widths = width_given(sample)
        is_finite = np.isfinite(widths)
        return [np.where(is_finite, widths, 0), ~is_finite]

    mean, chance_of_infinite = _average(finite_and_infinite, truth, n)
    return np.inf if chance_of_infinite else float(mean)


def _average(quantities: Callable[[Sample], Sequence[Array]], truth: Scenario, n: float) -> Array:
    """E[quantity] over the normal scores of the scatter, and of the mean given the scatter.

    Each scatter has panels of its own, so a quantity may jump anywhere.
    """
    if n == 0:
        return np.array([np.ravel(value)[0] for value in quantities(_NOTHING)])
    scores = _SCORES if truth.fixes_noise else _SCORES_OF_HEAVY_TAILS

    def over_means(scatter_scores: Array) -> Array:
        scatters = _scatter_at(truth, n, scatter_scores)

        def weighted(row: Array, mean_scores: Array) -> Array:
            sample = _sample_with(truth, n, scatters[row, None], mean_scores)
            values = [np.broadcast_to(value, mean_scores.shape) for value in quantities(sample)]
            return np.array(values) * _normal_density(mean_scores)

        edges = np.tile(scores, (scatter_scores.size, 1))
        return quadrature.integrate_rows(weighted, edges, _INNER_TOLERANCE)

    if n == 1:
        return over_means(np.zeros(1))[:, 0]
    return quadrature.integrate(lambda z: over_means(z) * _normal_density(z), scores)


# The data that a truth generates, and what they say of its θ.

_NOTHING = Sample(np.zeros(1), np.zeros(1), np.zeros(1))


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _chi_squared(df: float, z: Array) -> Array:
    return Gamma(df / 2, 0.5).quantile_at(z) if df else np.zeros(z.shape)


def _scatter_at(truth: Scenario, n: float, z: Array) -> Array:
    if truth.fixes_noise or n == 1:
        return truth.noise_sd**2 * _chi_squared(n - 1, z)
    log_ratio = Beta((n - 1) / 2, truth.noise_strength / 2).from_normal(z)
    ratio = np.exp(np.minimum(log_ratio, 2 * np.log(_LARGEST_SD_RATIO)))
    return truth.noise_strength * truth.noise_sd**2 * ratio


def _noise_variance(truth: Scenario, df: Floats, squares: Array) -> Floats:
    """The square of σ's scale, once these squares have been seen."""
    if truth.fixes_noise:
        return truth.noise_sd**2
    return (truth.noise_strength * truth.noise_sd**2 + squares) / (truth.noise_strength + df)


def _sample_with(truth: Scenario, n: float, scatter: Array, mean_scores: Array) -> Sample:
    variance = _noise_variance(truth, n - 1, scatter) * (1 / truth.strength + 1 / n)
    t = mean_scores
    if not truth.fixes_noise:
        # Rows share most of their scores, and Student's quantiles are slow.
        distinct, index = np.unique(mean_scores, return_inverse=True)
        t = standard_quantile(truth.noise_strength + n - 1, distinct)[index]
        t = np.clip(t, -_LARGEST_SD_RATIO, _LARGEST_SD_RATIO)
    mean = truth.mean + np.sqrt(variance) * t
    return Sample(np.array(float(n)), mean, np.broadcast_to(scatter, mean.shape))


class _Theta(NamedTuple):
    """The true θ given the data: Student's t, which may be Normal or a single point."""

    df: float
    centre: Array
    scale: Array

    @property
    def variance(self) -> Array:
        return self.scale**2 / (1 - 2 / self.df)

    def cdf(self, points: Array) -> Array:
        if not np.any(self.scale):
            return self.centre <= points
        return scipy.special.stdtr(self.df, (points - self.centre) / self.scale)


def _theta_given(truth: Scenario, sample: Sample) -> _Theta:
    n = sample.n.item()
    total = truth.strength + n
    gap = sample.statistic - truth.mean
    squares = sample.scatter + n * (1 - n / total) * gap**2
    return _Theta(
        df=truth.noise_strength + n,
        centre=truth.mean + n / total * gap,
        scale=np.sqrt(_noise_variance(truth, n, squares) / total),
    )
