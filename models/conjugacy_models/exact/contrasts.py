"""Unknowns against a control: the chance of exceeding it, and quantiles of difference and ratio.

Each CDF is an average, over the narrower of a pair, of the wider one's CDF, which keeps the
integrand smooth. The average is over normal scores, by ever finer rules until two of them agree.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.mixture import MixtureDistribution
from conjugacy_models.numerics.arrays import batch_slices, items_at_once

_GAUSS_SIZES = (8, 13, 32)
# Each has a prime number of gaps. Rules that shared points could agree on a false leap.
_EVEN_SIZES = (102, 402, 1602, 6398, 25_604)
_SIZES_OVER_THE_WIDER = (38, 72)
_LARGEST_SCORE = 6.5
_CONTROL_PREFERRED = 1.3  # its quantiles serve every pair, so it may be this much the wider
_FEW_STEPS = 6
_MOST_STEPS = 80
_MOST_POINTS = 60_000  # for one pair, over all its nodes
_TOLERANCE_A_POINT = 2e-10
_SKETCH_SCORE = 2.0
_LARGEST_LOG = 700.0
_USUAL_TAIL = 0.025  # a smaller tail gets a finer tolerance
_TINY = 1e-300


class _Rule(NamedTuple):
    scores: Array
    weights: Array
    most_steps: int
    """A rough pair is not worth many steps of a search on a rule too coarse for it."""
    over_wider: bool = False
    """An end of θ's range puts a kink in one of the two averages, but seldom in both."""

    @classmethod
    def gauss(cls, size: int) -> "_Rule":
        scores, weights = scipy.special.roots_hermitenorm(size)
        return cls(scores, weights / weights.sum(), _FEW_STEPS)

    @classmethod
    def even(cls, size: int, most_steps: int) -> "_Rule":
        scores, step = np.linspace(-_LARGEST_SCORE, _LARGEST_SCORE, size, retstep=True)
        scores += step / 4  # all symmetric rules would give ½ for a step near the middle
        return cls(scores, scipy.special.softmax(-(scores**2) / 2), most_steps)


@cache
def _rules() -> list[_Rule]:
    """In the order in which they are tried."""
    return [
        *map(_Rule.gauss, _GAUSS_SIZES),
        *(_Rule.even(size, _FEW_STEPS)._replace(over_wider=True) for size in _SIZES_OVER_THE_WIDER),
        *(_Rule.even(size, _MOST_STEPS) for size in _EVEN_SIZES),
    ]


@dataclass(frozen=True)
class Pairs:
    """Each of several unknowns with one control. The two are independent given a node.

    Nodes stand for the values of a shared prior's parameters. A given prior has a single one.
    """

    distributions: Callable[[Array], Distribution]
    """From the numbers of some unknowns to their distributions: (unknown, node)."""
    count: int
    control: Distribution
    """With the shape (1, node)."""
    node_weights: Array
    tolerance: float
    """How far two rules may differ in a probability."""

    def prob_above(self) -> Array:
        """The probability that each unknown exceeds the control."""
        found = np.full(self.count, np.inf)
        for over_control, active in self._by_narrower(lambda u, _: u[2] - u[0]):
            for rule in self._affordable_rules:
                before = found[active]
                for some, average in self._averages(active, rule, over_control):
                    found[some] = average.prob_above()
                active = active[np.abs(found[active] - before) > self._tolerance_at(rule)]
        return np.clip(found, 0, 1)

    def difference_quantiles(self, levels: Sequence[float]) -> Array:
        """Of each unknown less the control: (level, unknown)."""
        return self._quantiles(_Difference(), levels)

    def ratio_quantiles(self, levels: Sequence[float]) -> Array:
        """Of each unknown over the control: (level, unknown)."""
        if min(self.control.domain.lower, self._own_sketch.theta.min()) < 0:
            return self._quantiles(_Ratio(), levels)
        logs = self._quantiles(_LogRatio(), levels)
        return np.exp(np.minimum(logs, _LARGEST_LOG))

    @cached_property
    def _affordable_rules(self) -> list[_Rule]:
        most = max(_MOST_POINTS // self.node_weights.size, _EVEN_SIZES[0])
        return [rule for rule in _rules() if rule.scores.size <= most]

    def _tolerance_at(self, rule: _Rule) -> float:
        """What a fine rule still lacks is often only the rounding noise of a billion trials."""
        return max(self.tolerance, _TOLERANCE_A_POINT * rule.scores.size)

    @cached_property
    def _own_sketch(self) -> "_Sketch":
        unknowns = np.arange(self.count)
        parts = [
            _Sketch.of(self.distributions(unknowns[some]))
            for some in batch_slices(self.count, items_at_once(100 * self.node_weights.size))
        ]
        return _Sketch(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))

    @cached_property
    def _control_sketch(self) -> "_Sketch":
        return _Sketch.of(self.control)

    def _by_narrower(self, width: Callable[[Array, Array], Array]) -> list[tuple[bool, Array]]:
        """The unknowns to average over the control, and then those to average over themselves."""
        own = width(*self._own_sketch) @ self.node_weights
        control = width(*self._control_sketch) @ self.node_weights
        over_control = control <= _CONTROL_PREFERRED * own
        return [(True, np.flatnonzero(over_control)), (False, np.flatnonzero(~over_control))]

    def _averages(
        self, unknowns: Array, rule: _Rule, over_control: bool
    ) -> Iterator[tuple[Array, "_Average"]]:
        over_control = over_control != rule.over_wider
        for some in batch_slices(
            unknowns.size, items_at_once(rule.scores.size * self.node_weights.size)
        ):
            own = self.distributions(unknowns[some])
            narrow, wide = (self.control, own) if over_control else (own, self.control)
            u, weights = _points(narrow, rule)
            average = _Average(narrow, wide, u, weights, self.node_weights, over_control)
            yield unknowns[some], average

    def _searches(
        self, contrast: "_Contrast", levels: Array, unknowns: Array, rule: _Rule, over_control: bool
    ) -> Iterator[tuple[Array, "_Search"]]:
        tails = np.minimum(levels, 1 - levels)
        tolerance = self._tolerance_at(rule) * np.minimum(1, tails / _USUAL_TAIL)
        for some, average in self._averages(unknowns, rule, over_control):
            yield some, _Search(contrast, average, levels, tolerance, rule.most_steps)

    def _quantiles(self, contrast: "_Contrast", levels: Sequence[float]) -> Array:
        return np.concatenate([self._quantile(contrast, level) for level in levels])

    def _quantile(self, contrast: "_Contrast", level: float) -> Array:
        wanted = np.array([[level]])
        centres, widths = contrast.roughly(self._own_sketch.theta, self._control_sketch.theta)
        centre = centres @ self.node_weights
        scale = np.hypot(widths, centres - centre[:, None]) @ self.node_weights
        scale = np.maximum(scale, np.spacing(np.abs(centre)))
        found = centre + scale * scipy.special.ndtri(wanted)

        for over_control, active in self._by_narrower(lambda _, theta: contrast.width(theta)):
            for rule in self._affordable_rules:
                if rule is not _rules()[0]:
                    searches = self._searches(contrast, wanted, active, rule, over_control)
                    unsettled = [
                        some[~search.is_near(found[:, some], scale[some])]
                        for some, search in searches
                    ]
                    active = np.concatenate([active[:0], *unsettled])
                for some, search in self._searches(contrast, wanted, active, rule, over_control):
                    found[:, some] = search.run(found[:, some], scale[some])
        return found


class _Sketch(NamedTuple):
    """Quantiles at the normal scores −2, 0 and 2: (score, unknown, node)."""

    u: Array
    theta: Array

    @classmethod
    def of(cls, distribution: Distribution) -> "_Sketch":
        u = distribution.from_normal(_SKETCH_SCORE * np.array([-1, 0, 1])[:, None, None])
        return cls(u, distribution.domain.constrain(u))


def _points(distribution: Distribution, rule: _Rule) -> tuple[Array, Array]:
    """Values of `u` and their weights, both (point, unknown, node)."""
    scores = rule.scores[:, None, None]
    weights = rule.weights[:, None, None]
    if not isinstance(distribution, MixtureDistribution):
        return distribution.from_normal(scores), weights
    # A mixture's own quantiles are costly, and leap from one component to the next.
    u = distribution.components.from_normal(scores[..., None])
    u, weights = np.broadcast_arrays(u, weights[..., None] * distribution.weights)
    return np.concatenate(np.moveaxis(u, -1, 0)), np.concatenate(np.moveaxis(weights, -1, 0))


@dataclass(frozen=True)
class _Average:
    """Over the narrower of each pair. Its CDFs take and give arrays of (level, unknown)."""

    narrow: Distribution
    wide: Distribution
    u: Array
    weights: Array
    node_weights: Array
    over_control: bool

    @cached_property
    def _theta(self) -> Array:
        return self.narrow.domain.constrain(self.u)

    def _of(self, values: Array) -> Array:
        return np.sum(self.weights * values, axis=-3) @ self.node_weights

    def prob_above(self) -> Array:
        scores = self.wide.to_normal(self.wide.domain.convert(self.u, self.narrow.domain))
        return self._of(scipy.special.ndtr(-scores if self.over_control else scores))

    def difference_cdf(self, gap: Array) -> Array:
        gap = gap[:, None, :, None]
        if self.over_control:
            return self._of(self.wide.cdf(self._theta + gap))
        return self._of(self.wide.sf(self._theta - gap))

    def ratio_cdf(self, ratio: Array) -> Array:
        """The inequality turns round where θ is negative. That jump is taken out of the average."""
        wide_negative = self.wide.cdf(0.0)
        factor = np.where(ratio == 0, _TINY, ratio)[:, None, :, None]
        with np.errstate(over="ignore"):
            bound = self._theta * factor if self.over_control else self._theta / factor
            from_zero = self._of(np.sign(self._theta) * (self.wide.cdf(bound) - wide_negative))
        if not self.over_control:
            return np.where(ratio < 0, 0, 1) - from_zero
        narrow_negative = self.narrow.cdf(0.0)
        signs_differ = narrow_negative + wide_negative - 2 * narrow_negative * wide_negative
        return signs_differ @ self.node_weights + from_zero


class _Contrast(ABC):
    """A function of an unknown and the control. `theta` is a sketch's quantiles."""

    @abstractmethod
    def width(self, theta: Array) -> Array:
        """A distribution's width, on the scale that matters to this contrast."""

    @abstractmethod
    def roughly(self, own: Array, control: Array) -> tuple[Array, Array]:
        """The contrast's centre and sd at each node, from which the search starts."""

    @abstractmethod
    def cdf(self, average: _Average, x: Array) -> Array: ...


class _Difference(_Contrast):
    def width(self, theta: Array) -> Array:
        return (theta[2] - theta[0]) / (2 * _SKETCH_SCORE)

    def roughly(self, own: Array, control: Array) -> tuple[Array, Array]:
        return own[1] - control[1], np.hypot(self.width(own), self.width(control))

    def cdf(self, average: _Average, x: Array) -> Array:
        return average.difference_cdf(x)


class _Ratio(_Contrast):
    def width(self, theta: Array) -> Array:
        return (theta[2] - theta[0]) / _size(theta) / (2 * _SKETCH_SCORE)

    def roughly(self, own: Array, control: Array) -> tuple[Array, Array]:
        size = _size(own) / _size(control)
        centre = own[1] * np.sign(control[1]) / _size(control)
        return centre, size * np.hypot(self.width(own), self.width(control))

    def cdf(self, average: _Average, x: Array) -> Array:
        return average.ratio_cdf(x)


def _size(theta: Array) -> Array:
    return np.maximum(np.abs(theta).mean(axis=0), _TINY)


class _LogRatio(_Difference):
    def width(self, theta: Array) -> Array:
        return super().width(np.log(np.maximum(theta, _TINY)))

    def roughly(self, own: Array, control: Array) -> tuple[Array, Array]:
        centre = np.log(np.maximum(own[1], _TINY)) - np.log(np.maximum(control[1], _TINY))
        return centre, np.hypot(self.width(own), self.width(control))

    def cdf(self, average: _Average, x: Array) -> Array:
        found = average.ratio_cdf(np.exp(np.clip(x, -_LARGEST_LOG, _LARGEST_LOG)))
        # A quantile beyond the range of floats is put at its end.
        return np.select([x < -_LARGEST_LOG, x > _LARGEST_LOG], [0, 1], found)


class _Search(NamedTuple):
    """The secant method on normal scores, in which these CDFs are nearly straight.

    It usually needs three evaluations, where a search that first brackets the root needs ten.
    """

    contrast: _Contrast
    average: _Average
    levels: Array
    tolerance: Array
    most_steps: int

    def is_near(self, x: Array, scale: Array) -> Array:
        """Whether all of an unknown's quantiles are near enough, in probability or in value.

        Under a very weak prior much of the mass rounds to one float, so the CDF leaps.
        """
        miss = self.contrast.cdf(self.average, x) - self.levels
        is_near = np.abs(miss) <= self.tolerance
        if not is_near.all():
            nudged = x - np.sign(miss) * self._resolution(x, scale)
            is_near |= miss * (self.contrast.cdf(self.average, nudged) - self.levels) <= 0
        return is_near.all(axis=0)

    def _resolution(self, x: Array, scale: Array) -> Array:
        return np.maximum(self.tolerance * scale, 8 * np.spacing(np.abs(x)))

    def run(self, x: Array, scale: Array) -> Array:
        low = np.full(x.shape, -np.inf)
        high = np.full(x.shape, np.inf)
        last_x = last_miss = np.full(x.shape, np.nan)
        reach = np.broadcast_to(scale, x.shape)
        for step in range(self.most_steps):
            cdf = self.contrast.cdf(self.average, x)
            miss = scipy.special.ndtri(np.clip(cdf, 0, 1)) - scipy.special.ndtri(self.levels)
            low = np.where(miss < 0, x, low)
            high = np.where(miss < 0, high, x)
            is_done = np.abs(cdf - self.levels) <= self.tolerance / 2
            is_done |= high - low <= self._resolution(x, scale) / 2
            if is_done.all():
                break
            with np.errstate(all="ignore"):  # a step that is not finite is replaced below
                slope = (x - last_x) / (miss - last_miss) if step else scale
                secant = x - np.clip(miss * slope, -4 * reach, 4 * reach)
                is_bracketed = np.isfinite(high - low)
                cautious = np.where(is_bracketed, (low + high) / 2, x - np.sign(miss) * reach)
            is_sound = (low < secant) & (secant < high)
            if step > _FEW_STEPS and step % 2:  # the secant may be creeping
                is_sound &= ~is_bracketed
            last_x = x
            last_miss = miss
            x = np.where(is_done, x, np.where(is_sound, secant, cautious))
            reach = (3 + step) * reach
        return x
