"""Sums over all the ways in which a trial of two arms can end.

Both arms' statistics are carried forward, in a table with the control's along its rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.designs.boundary import Arm, Arms, Pairs, Scenarios, Table, weights_against
from conjugacy_models.designs.effect import EffectDistribution, Observed
from conjugacy_models.designs.interim.carrying import NODES_AN_SD, Lattice, carry, sd_between
from conjugacy_models.designs.interim.regions import Region, Stops, all_of
from conjugacy_models.designs.interim.rules import Condition, PosteriorRule, Rules, levels_of
from conjugacy_models.designs.interim.stopping import Lines
from conjugacy_models.designs.two_arm import TIE, TwoArm, arms_of, level_of, levels_of_interval
from conjugacy_models.exact.own_rules import OwnCondition
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.exact.risk import Risk
from conjugacy_models.likelihood import Data, Likelihood

MAX_ARM_OUTCOMES = 6200
"""In one arm at one look."""
MAX_PAIRS = 500_000_000
"""Of both arms' outcomes, over all the looks."""

_PRIOR_SCORES = np.array([-7.0, 7.0])
_OUTCOMES_IN_A_GROUP = 480
_LEAST_SLANT = 0.2  # crossings of the lines by a function's border, for each one across them

# The fewest means across a lattice. At a corner in a border, the error falls only as their square.
_MEANS_WITHOUT_CORNERS = 200
_MEANS_WITH_CORNERS = 900


class _Source(NamedTuple):
    """Where one arm's data come from: its likelihood at each θ or, if drawn, its whole model."""

    arm: Arm
    thetas: Array
    is_drawn: bool = False

    @classmethod
    def drawn(cls, arm: Arm) -> "_Source":
        return cls(arm, arm.model.prior.quantile_at(_PRIOR_SCORES), is_drawn=True)

    def spacings(self, looks: Array, least_means: int) -> Array:
        likelihood = self.arm.model.likelihood.scalar
        if likelihood.step:
            return np.ones(looks.size)
        # Without data, a mean is one that the posterior ignores.
        sizes, inverse = np.unique(np.maximum(looks, 1), return_inverse=True)
        to_next = sd_between(likelihood, sizes, np.r_[sizes[1:], 2 * sizes[-1]])
        finest = np.minimum(to_next, np.r_[np.inf, to_next[:-1]])
        return np.minimum(finest[inverse] / NODES_AN_SD, self.spans(looks) / least_means)

    def spans(self, looks: Array) -> Array:
        low, high = self.arm.model.likelihood.scalar.window(looks[:, None], self.thetas)
        return high.max(axis=1) - low.min(axis=1)

    def lattices(self, looks: Array, least_means: int) -> Iterator[Lattice]:
        for n, spacing in zip(looks, self.spacings(looks, least_means), strict=True):
            statistics = self.arm.outcomes(n, self.thetas, spacing)
            yield Lattice(n, statistics[0], spacing, statistics.size)

    def chances(self, lattice: Lattice) -> Array:
        """The probability of each outcome, with a row for each scenario."""
        if not self.is_drawn:
            return self.arm.chances(lattice.n, lattice.statistics, self.thetas)
        data = Data(np.asarray(lattice.n or 1), lattice.statistics)
        return scipy.special.softmax(self.arm.model.log_evidence(data))[None]

    def error_moments(self, model: ExactModel, estimator: str, lattice: Lattice) -> list[Array]:
        """The chances times the mean of the error's power 0, 1 and 2, given each outcome."""
        data = Data(np.asarray(lattice.n), lattice.statistics)
        estimates = model.point_estimate(estimator, data)
        chances = self.chances(lattice)
        if self.is_drawn:
            actual = self.arm.model.update(data)
            errors = estimates - actual.mean()
            squares = errors**2 + actual.var()
        else:
            errors = estimates - self.thetas[:, None]
            squares = errors**2
        return [chances, chances * errors, chances * squares]


@dataclass(frozen=True)
class _Plane:
    """Every pair of outcomes at one look.

    For counts, a region's lines are the rows. For means, each line holds the pairs whose rows in
    both lattices have one sum, since no border of `Above` or `Below` can run along such a line.
    """

    arms: Arms
    control: Lattice
    treatment: Lattice

    @property
    def _likelihood(self) -> Likelihood:
        return self.arms.control.model.likelihood

    @property
    def lines(self) -> int:
        return self.control.size + (0 if self._likelihood.step else self.treatment.size - 1)

    @cached_property
    def _tables(self) -> list[Table]:
        lattices = (self.control, self.treatment)
        return [
            arm.table(lattice.n, lattice.statistics)
            for arm, lattice in zip(self.arms, lattices, strict=True)
        ]

    def above(self, gap: float, levels: list[float]) -> Iterator[Region]:
        """Where P(effect > gap | data) is above each level."""
        control, treatment = self._tables
        pairs = Pairs(control, treatment, weights_against(control, treatment, gap))
        for level in levels:
            if self._likelihood.step:
                yield Region.past(pairs.first_counts_above(level) - 0.5)
            else:
                yield Region.past(pairs.critical_means(level))

    def where(self, rule: OwnCondition) -> Region:
        is_count = self._likelihood.step == 1

        def holds(line: Array, place: Array) -> Array:
            row = line if is_count else line - place
            control = self.control.first + self.control.spacing * row
            treatment = self.treatment.first + self.treatment.spacing * place
            return rule(
                _summary(
                    self._likelihood,
                    Data(np.asarray(self.control.n), control),
                    Data(np.asarray(self.treatment.n), treatment),
                )
            )

        row, column = np.indices((self.control.size, self.treatment.size)).reshape(2, -1)
        if is_count:
            return Region.scanned(holds, row, column, whole=True)
        order = np.lexsort((column, row + column))
        region = Region.scanned(holds, (row + column)[order], column[order], whole=False)
        inside = holds(row + column, column).reshape(self.control.size, -1)
        if region.line.size < _LEAST_SLANT * np.count_nonzero(inside[1:, 1:] != inside[:-1, :-1]):
            raise ValueError(
                f"{rule.label} must compare the arms' means, or rest on one of them: a rule on "
                "their sum cannot be integrated precisely"
            )
        return region

    def weights(self, region: Region) -> Array:
        """For a sum over the region: (control, treatment)."""
        if self._likelihood.step:
            return region.weights(self.treatment.size, is_smooth=False)
        columns = np.arange(self.treatment.size)
        lines = np.arange(self.control.size)[:, None] + columns
        return region.weights(self.treatment.size, is_smooth=True)[lines, columns]


class _Stage(NamedTuple):
    """One look, for some scenarios whose outcomes are near each other."""

    scenarios: Array
    control: _Source
    treatment: _Source
    look: int
    plane: _Plane
    reach: Array
    stops: Stops
    ends: Region

    def chance_of(self, region: Region) -> Array:
        """In each scenario, of reaching this look and being in the region."""
        of_control = self.control.chances(self.plane.control)
        of_treatment = self.treatment.chances(self.plane.treatment)
        return np.vecdot(of_control @ (self.reach * self.plane.weights(region)), of_treatment)


@dataclass(frozen=True)
class TwoArmTrials:
    """All the trials that a design can lead to, when the data come from one truth."""

    design: TwoArm
    looks: Array
    """Each arm's size: (look, arm)."""
    rules: Rules
    truth: TwoArm
    scenarios: Scenarios | None
    """Without any, each arm's θ is drawn from its prior in `truth`."""

    @property
    def _size(self) -> int:
        return 1 if self.scenarios is None else self.scenarios.gap.size

    @property
    def _least_means(self) -> int:
        """Under conjugate priors, the borders of `Above` and `Below` at a look are parallel."""
        is_conjugate = self.design.control.fixed_strength and self.design.treatment.fixed_strength
        has_function = any(isinstance(rule, OwnCondition) for rule in chain(*self.rules))
        return _MEANS_WITHOUT_CORNERS if is_conjugate and not has_function else _MEANS_WITH_CORNERS

    def chances(self) -> Array:
        """Of success and of futility: (outcome, scenario, look)."""
        chances = np.empty((2, self._size, len(self.looks)))
        for stage in self._stages():
            for outcome, region in enumerate(stage.stops):
                chances[outcome, stage.scenarios, stage.look] = stage.chance_of(region)
        return chances

    def risk(self, estimator: str) -> Risk:
        """The effect's error is the treatment's less the control's."""
        bias = np.zeros(self._size)
        mse = np.zeros(self._size)
        for stage in self._stages():
            plane = stage.plane
            ended = stage.reach * plane.weights(stage.ends)
            control = stage.control.error_moments(self.design.control, estimator, plane.control)
            treatment = stage.treatment.error_moments(
                self.design.treatment, estimator, plane.treatment
            )
            moments = np.einsum("ist,jst->ijs", np.array(control) @ ended, treatment)
            bias[stage.scenarios] += moments[0, 1] - moments[1, 0]
            mse[stage.scenarios] += moments[0, 2] - 2 * moments[1, 1] + moments[2, 0]
        return Risk(bias, np.maximum(mse - bias**2, 0))

    def coverage(self, prob: float) -> Array:
        levels = levels_of_interval(prob)
        if self.scenarios is None:
            if self.truth != self.design:
                raise ValueError(
                    "for two arms, coverage is not available with θ drawn from another truth. "
                    "Give theta and effect"
                )
            return np.array(prob)  # it is so given any data, and so wherever the trial stops
        coverage = np.zeros(self._size)
        for stage in self._stages():
            effects = self.scenarios.gap[stage.scenarios]
            for effect in np.unique(effects):
                ends_above, starts_above = stage.plane.above(effect, levels)
                covered = stage.chance_of(stage.ends & ends_above & ~starts_above)
                coverage[stage.scenarios] += np.where(effects == effect, covered, 0)
        return coverage

    def _groups(self) -> Iterator[tuple[Array, _Source, _Source]]:
        """The scenarios that can share their tables, and where each arm's data come from."""
        control, treatment = arms_of(self.truth)
        if self.scenarios is None:
            yield np.zeros(1, dtype=int), _Source.drawn(control), _Source.drawn(treatment)
            return
        n_control, n_treatment = self.looks[-1]
        thetas = self.scenarios
        for by_control in control.groups(n_control, thetas.control, _OUTCOMES_IN_A_GROUP):
            treated = thetas.treatment[by_control]
            for by_treatment in treatment.groups(n_treatment, treated, _OUTCOMES_IN_A_GROUP):
                group = by_control[by_treatment]
                yield (
                    group,
                    _Source(control, thetas.control[group]),
                    _Source(treatment, thetas.treatment[group]),
                )

    def _stages(self) -> Iterator[_Stage]:
        groups = list(self._groups())
        for _, control, treatment in groups:
            self._check_size(control, treatment)
        for group, control, treatment in groups:
            yield from self._stages_of(group, control, treatment)

    def _stages_of(self, group: Array, control: _Source, treatment: _Source) -> Iterator[_Stage]:
        sampling = self.truth.control.likelihood.scalar
        n_control, n_treatment = self.looks.T
        lattices = zip(
            control.lattices(n_control, self._least_means),
            treatment.lattices(n_treatment, self._least_means),
            strict=True,
        )
        arms = arms_of(self.design)
        before = None
        for look, (of_control, of_treatment) in enumerate(lattices):
            if before is None:
                reach = np.ones((of_control.size, of_treatment.size))
            else:
                going = before.reach * before.plane.weights(before.stops.neither)
                reach = carry(sampling, before.plane.treatment, of_treatment, going.T)
                reach = carry(sampling, before.plane.control, of_control, reach.T)
            plane = _Plane(arms, of_control, of_treatment)
            stops = self._stops(plane, look)
            ends = ~stops.neither
            if look == len(self.looks) - 1:
                ends = Region.whole_lines(np.ones(plane.lines, dtype=bool))
            before = _Stage(group, control, treatment, look, plane, reach, stops, ends)
            yield before

    def _stops(self, plane: _Plane, look: int) -> Stops:
        def region(rule: Condition) -> Region:
            if isinstance(rule, OwnCondition):
                return plane.where(rule)
            assert isinstance(rule, PosteriorRule)
            threshold = levels_of(rule, len(self.looks))[look]
            if np.isnan(threshold):
                return all_of([], plane.lines)
            [above] = plane.above(rule.value, [level_of(threshold, rule.alternative)])
            return ~above if rule.alternative == "less" else above

        success, futility = (all_of(map(region, rules), plane.lines) for rules in self.rules)
        return Stops.with_success_first(success, futility)

    def _check_size(self, control: _Source, treatment: _Source) -> None:
        outcomes = [
            source.spans(sizes) / source.spacings(sizes, self._least_means) + 1
            for source, sizes in zip((control, treatment), self.looks.T, strict=True)
        ]
        most = np.max(outcomes)
        pairs = np.vecdot(*outcomes)
        if most <= MAX_ARM_OUTCOMES and pairs <= MAX_PAIRS:
            return
        advice = (
            "Take fewer or more evenly spaced looks. For very large counts, a Normal model serves"
        )
        if control.is_drawn:
            advice = "Give theta and effect, or a truth whose priors are narrower"
        raise ValueError(
            f"this design is too large for exact sums: it has {most:,.0f} outcomes in an arm and "
            f"{pairs:.3g} pairs of them over all its looks, and the limits are "
            f"{MAX_ARM_OUTCOMES:,} and {MAX_PAIRS:.0e}. {advice}"
        )


def lines_of_treatment(design: TwoArm, looks: Array, look: Array, control: Array) -> Lines:
    """The treatment's statistic at some looks, at each of which the control's is as given."""
    likelihood = design.control.likelihood
    n_control, n_treatment = looks[look].T
    estimates = design.control.update(Data(n_control, control)).median()

    def data_at(line: Array, statistic: Array) -> tuple[Data, Data]:
        return Data(n_control[line], control[line]), Data(n_treatment[line], statistic)

    def effect(line: Array, statistic: Array) -> EffectDistribution:
        of_control, of_treatment = data_at(line, statistic)
        return EffectDistribution(
            Observed(design.control, of_control), Observed(design.treatment, of_treatment)
        )

    return Lines(
        design.treatment,
        looks[:, 1],
        look,
        thetas=np.unique(estimates),
        posterior=effect,
        summary=lambda line, statistic: _summary(likelihood, *data_at(line, statistic)),
        baseline=estimates,
        tie=TIE,
    )


def _summary(likelihood: Likelihood, control: Data, treatment: Data) -> Mapping[str, Array]:
    """Each arm's keywords with its name after them, as in n_control."""
    return {
        f"{keyword}_{arm}": values
        for arm, data in (("control", control), ("treatment", treatment))
        for keyword, values in likelihood.keywords(data).items()
    }
