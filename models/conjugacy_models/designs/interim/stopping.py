"""The values of one statistic at which each rule holds, at every look at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.designs.interim.regions import Region, Stops, all_of
from conjugacy_models.designs.interim.rules import (
    Condition,
    Hopeless,
    PosteriorRule,
    Rules,
    levels_of,
)
from conjugacy_models.distributions.base import MAX_SCORE, Distribution
from conjugacy_models.exact.averages import MAX_OUTCOMES, TooManyOutcomes
from conjugacy_models.exact.power import margin_of
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.roots import find_roots

type OfOutcomes[T] = Callable[[Array, Array], T]
"""A function of some lines, and of a value of the statistic on each."""

_WIDENINGS = 14  # each to five times the width
_FEW_COUNTS = 2000
_POINTS_A_WINDOW = 1024
_POINTS_BETWEEN_WINDOWS = 8
_OUTWARDS = np.geomspace(1e-3, 1e4, 100)  # in multiples of the range that is scanned in full
_NOISE_SCORES = np.linspace(-8, 8, 5)
_TOLERANCE = 1e-9
_TIE = 1e-9  # a predictive chance is equal to a level if they differ by this share


@dataclass(frozen=True)
class Lines:
    """One arm's statistic at each look. Any other arm's data are held fixed along a line."""

    model: ExactModel
    looks: Array
    """The arm's size at each look."""
    look: Array
    """The look to which each line belongs."""
    thetas: Array
    """Values of the arm's θ in order, about which a function is scanned in full."""
    posterior: OfOutcomes[Distribution]
    """Of what the rules speak of: θ, or the effect."""
    summary: OfOutcomes[Mapping[str, Array]]
    baseline: Array | float = 0.0
    """The arm's θ at which what the rules speak of is about 0."""
    tie: float = 0.0
    """By how much a posterior probability must exceed its threshold."""

    @classmethod
    def of_one_arm(cls, model: ExactModel, looks: Array, thetas: Array) -> "Lines":
        return cls(
            model,
            looks,
            look=np.arange(looks.size),
            thetas=np.unique(thetas),
            posterior=lambda line, statistic: model.update(Data(looks[line], statistic)),
            summary=lambda line, statistic: model.likelihood.keywords(Data(looks[line], statistic)),
        )

    @property
    def n(self) -> Array:
        return self.looks[self.look]

    def stops(self, rules: Rules) -> Stops:
        lines = self.look.size
        success = all_of((self._region(rule) for rule in rules.success), lines)
        futility = all_of((self._region(rule, success) for rule in rules.futility), lines)
        return Stops.with_success_first(success, futility)

    def _region(self, rule: Condition, success: Region | None = None) -> Region:
        if isinstance(rule, PosteriorRule):
            return self._of_posterior(rule)
        if isinstance(rule, Hopeless):
            assert success is not None
            return self._hopeless(rule, success)
        return self._scanned(lambda line, statistic: rule(self.summary(line, statistic)))

    def _of_posterior(self, rule: PosteriorRule) -> Region:
        """Under any prior, a larger statistic moves the posterior up, so one value divides them."""
        thresholds = levels_of(rule, self.looks.size)[self.look] + self.tie
        is_judged = ~np.isnan(thresholds)

        def margin(line: Array, statistic: Array) -> Array:
            posterior = self.posterior(line, statistic)
            return margin_of(posterior, rule.value, thresholds[line], rule.alternative)

        likelihood = self.model.likelihood.scalar
        at_value = self.baseline + np.full(self.n.size, rule.value)
        thetas = np.clip(at_value, likelihood.domain.lower, likelihood.domain.upper)
        first = np.zeros(1, dtype=int)
        typical = self.posterior(first, likelihood.typical_data(self.n[:1], thetas[:1]).statistic)
        least, greatest = typical.support()
        if not least < rule.value < greatest:  # no data can change the answer
            holds = rule.value >= greatest if rule.alternative == "less" else rule.value <= least
            return Region.whole_lines(is_judged & holds)
        return self._one_sided(margin, is_judged, thetas, rises=rule.alternative == "greater")

    def _hopeless(self, rule: Hopeless, success: Region) -> Region:
        levels = levels_of(rule, self.looks.size) * (1 - _TIE)
        is_judged = ~np.isnan(levels)
        is_last = self.look == self.look[-1]
        is_early = is_judged & ~is_last
        wins = success.on(self.look[-1])

        def margin(line: Array, statistic: Array) -> Array:
            seen = Data(self.n[line], statistic)
            chance = _chance_of_ending_in(wins, self.model, seen, self.looks[-1])
            return scipy.special.ndtri(levels[line]) - scipy.special.ndtri(chance)

        def holds(line: Array, statistic: Array) -> Array:
            found = np.zeros(line.size, dtype=bool)
            early = is_early[line]
            found[early] = margin(line[early], statistic[early]) > 0
            return found

        if not wins.place.size or not is_early.any():
            early = Region.whole_lines(is_early & ~wins.starts_inside)
        elif wins.place.size == 1:
            theta = self.model.likelihood.mle(Data(self.looks[-1], wins.place[0]))
            thetas = np.full(self.n.size, theta)
            early = self._one_sided(margin, is_early, thetas, rises=wins.starts_inside[0])
        else:
            early = self._scanned(holds)
        return early | (Region.whole_lines(is_judged & is_last) & ~success)

    def _one_sided(
        self, margin: OfOutcomes[Array], is_judged: Array, thetas: Array, *, rises: bool
    ) -> Region:
        """Where a monotone margin is positive. Each line's search starts about its θ."""
        line = np.flatnonzero(is_judged)
        crossings = np.full(is_judged.size, np.inf if rises else -np.inf)

        def rising(statistic: Array, which: Array) -> Array:
            margins = np.clip(margin(line[which], statistic), -MAX_SCORE, MAX_SCORE)
            return margins if rises else -margins

        if line.size:
            crossings[line] = self._crossings(rising, self.n[line], thetas[line])
        return Region.past(crossings) if rises else ~Region.past(crossings)

    def _crossings(self, rising: Callable[[Array, Array], Array], n: Array, thetas: Array) -> Array:
        """Where each function turns positive, which is −inf or inf if it always or never is."""
        likelihood = self.model.likelihood.scalar
        low, high = likelihood.window(n, thetas)
        every = np.arange(n.size)
        always = rising(low, every) > 0
        never = rising(high, every) <= 0
        least, most = likelihood.possible(n)
        for _ in range(_WIDENINGS):
            step = 4 * (high - low)
            if (down := np.flatnonzero(always & (low > least))).size:
                low[down] = np.maximum(low - step, least)[down]
                always[down] = rising(low[down], down) > 0
            if (up := np.flatnonzero(never & (high < most))).size:
                high[up] = np.minimum(high + step, most)[up]
                never[up] = rising(high[up], up) <= 0

        crossings = np.where(always, -np.inf, np.inf)
        some = np.flatnonzero(~always & ~never)
        if some.size and likelihood.step:
            last = likelihood.last_statistic(lambda k: rising(k, some) <= 0, low[some], high[some])
            crossings[some] = last + 0.5
        elif some.size:
            crossings[some] = find_roots(lambda x, i: rising(x, some[i]), low[some], high[some])
        return crossings

    def _scanned(self, holds: OfOutcomes[Array]) -> Region:
        likelihood = self.model.likelihood.scalar
        low, high = likelihood.window(self.n[:, None], self.thetas)
        outcomes = np.sum(high[:, -1] - low[:, 0])
        if likelihood.step and outcomes > MAX_OUTCOMES:
            raise TooManyOutcomes(
                f"a function as a rule must be tried on {outcomes:.3g} possible counts, and the "
                f"limit is {MAX_OUTCOMES:,}. Use Above or Below, or fewer looks or values of theta"
            )
        points = list(map(self._scan, self.n, low, high))
        line = np.repeat(np.arange(self.n.size), [each.size for each in points])
        return Region.scanned(holds, line, np.concatenate(points), whole=likelihood.step == 1)

    def _scan(self, n: float, low: Array, high: Array) -> Array:
        """Every count that the windows span, or many means in each; then ever fewer beyond."""
        likelihood = self.model.likelihood.scalar
        least, most = likelihood.possible(n)
        if most <= _FEW_COUNTS:
            return np.arange(float(most) + 1)
        beyond = (high[-1] - low[0]) * _OUTWARDS
        far = np.clip(np.r_[low[0] - beyond, 0, high[-1] + beyond], least, most)
        if likelihood.step:
            return np.union1d(np.round(far), np.arange(low[0], high[-1] + 1))
        spacing = (high[0] - low[0]) / _POINTS_A_WINDOW
        starts = np.maximum(low, np.r_[low[0], high[:-1]])  # windows may overlap
        near = [np.arange(start, end, spacing) for start, end in zip(starts, high, strict=True)]
        between = np.linspace(high[:-1], starts[1:], _POINTS_BETWEEN_WINDOWS)
        return np.unique(np.concatenate([far, between.ravel(), *near]))


def _chance_of_ending_in(region: Region, model: ExactModel, seen: Data, size: float) -> Array:
    """The predictive chance that the statistic lies in a region of one line, at this later size."""
    chance_below = _count_below if model.likelihood.step else _mean_below
    chance = np.full(seen.n.size, float(region.starts_inside[0]))
    for place, sign in zip(region.place, region.signs, strict=True):
        chance += sign * (1 - chance_below(model, seen, size, place))
    return np.clip(chance, 0, 1)


def _count_below(model: ExactModel, seen: Data, size: float, place: float) -> Array:
    likelihood = model.likelihood.scalar
    more = size - seen.n
    thetas = model.update(seen).quantile_at(_NOISE_SCORES[[0, -1], None])
    low, high = likelihood.window(more, thetas)
    allowed = np.floor(place) - seen.statistic
    chances = np.where(allowed >= high[1], 1.0, 0.0)
    some = np.flatnonzero((allowed >= low[0]) & (allowed < high[1]))

    def term(row: Array, count: Array) -> Array:
        index = some[row, None]
        so_far = Data(seen.n[index], seen.statistic[index])
        return np.exp(model.log_predictive(so_far, Data(more[index], count)))

    if some.size:
        pieces = quadrature.Pieces(np.arange(some.size), low[0, some], allowed[some])
        chances[some] = quadrature.sum_rows(term, pieces)
    return chances


def _mean_below(model: ExactModel, seen: Data, size: float, place: float) -> Array:
    """The future mean is θ plus noise, so this averages the posterior's CDF over that noise."""
    more = size - seen.n
    allowed = place + (place - seen.statistic) * seen.n / more
    noise_sd = np.sqrt(model.likelihood.scalar.unit_variance(0.0) / more)

    def weighted(row: Array, score: Array) -> Array:
        index = row[:, None]
        posterior = model.update(Data(seen.n[index], seen.statistic[index]))
        below = posterior.cdf(allowed[index] - noise_sd[index] * score)
        density = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
        return (1 + below) * density  # the 1 makes the tolerance an absolute one

    edges = np.broadcast_to(_NOISE_SCORES, (more.size, _NOISE_SCORES.size))
    return quadrature.integrate_rows(weighted, edges, _TOLERANCE) - 1
