"""How often the posterior probability that the effect exceeds a gap is above some level.

Under any priors that probability rises with the treatment's statistic and falls with the
control's, because the likelihood ratios are monotone. So one boundary divides the outcomes.

Each arm's posteriors are tabulated once and serve every pair of outcomes, which is what makes a
whole design quick to judge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from conjugacy_models.checks import Array
from conjugacy_models.designs.effect import (
    Grid,
    densities_of,
    joint_rule,
    landmarks_of,
    resolving_grid,
)
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import batch_slices, items_at_once
from conjugacy_models.numerics.roots import bisect

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_COUNT_SD = 1000
"""The largest sd of an arm's count. The work grows in proportion to it."""

MEANS_A_STANDARD_ERROR = 16
"""How finely a sample mean is tabulated."""

_TERMS = quadrature.ANTIDERIVATIVE_TERMS
_ACROSS_THE_LIKELIHOOD = np.array([-40, -8, 0, 8, 40])
_PROBES = 24
_PROBES_A_WINDOW = 5
_NEGLIGIBLE = 1e-16
_OUTCOMES_IN_A_TABLE = 1024
_WIDEST_TABLE = 1.5  # in multiples of the range of outcomes at one θ
_SPLINE_ORDER = 5


# The posterior that follows each of an arm's outcomes.


class Table(NamedTuple):
    """Posterior CDFs, as a Chebyshev series on each panel of a grid."""

    statistics: Array
    """The outcomes, which are evenly spaced."""
    grid: Grid
    series: Array
    """A row for each outcome, which holds the terms of one panel after another."""

    def basis(self, u: Array, *, derivative: bool = False) -> "csr_array":
        """The matrix that turns a row of `series` into its values at these points."""
        edges = self.grid.edges
        u = np.clip(u, edges[0], edges[-1])
        panel = np.minimum(np.searchsorted(edges, u, "right"), edges.size - 1) - 1
        half_width = np.diff(edges)[panel] / 2
        terms = chebyshev.chebvander((u - edges[panel]) / half_width - 1, _TERMS - 1)
        if derivative:
            terms = terms[:, :-1] @ chebyshev.chebder(np.eye(_TERMS)) / half_width[:, None]
        columns = panel[:, None] * _TERMS + np.arange(_TERMS)
        row_starts = _TERMS * np.arange(u.size + 1)
        return scipy.sparse.csr_array(
            (terms.ravel(), columns.ravel(), row_starts), shape=(u.size, self.series.shape[1])
        )


def weights_against(control: Table, treatment: Table, gap: float) -> Array:
    """A row for each control outcome. Times a row of the treatment's series: P(effect ≤ gap)."""
    rule = joint_rule(control.grid, treatment.grid, np.array([gap]))
    density = control.basis(rule.control[0], derivative=True)
    cdf = treatment.basis(rule.treatment[0])
    coupling = density.multiply(rule.weights[0][:, None]).T @ cdf
    return np.ascontiguousarray(control.series @ coupling)


@dataclass(frozen=True)
class Arm:
    """The outcomes of one arm, at any size. `name` is for messages."""

    model: ExactModel
    name: str

    @cached_property
    def _prior_landmarks(self) -> Array:
        return landmarks_of(self.model.prior)

    def count_sd(self, n: float, thetas: Array) -> Array:
        return np.sqrt(n * self.model.likelihood.scalar.unit_variance(thetas))

    def spacing(self, n: float) -> float:
        likelihood = self.model.likelihood.scalar
        if likelihood.step:
            return likelihood.step
        standard_error = np.sqrt(likelihood.unit_variance(0.0) / max(n, 1))
        return float(standard_error / MEANS_A_STANDARD_ERROR)

    def check_size(self, n: float, thetas: Array) -> None:
        sd = self.count_sd(n, thetas).max()
        if self.model.likelihood.step and sd > MAX_COUNT_SD:
            raise ValueError(
                f"n_{self.name} is too large for an exact sum: at {n:,.10g}, the count has an sd "
                f"of {sd:,.0f}, and the limit is {MAX_COUNT_SD:,}. A Normal model serves at that "
                "size"
            )

    def groups(
        self, n: float, thetas: Array, outcomes: int = _OUTCOMES_IN_A_TABLE
    ) -> Iterator[Array]:
        """The indices of values of θ that are near enough to share a table of about this size."""
        order = np.argsort(thetas)
        low, high = self.model.likelihood.scalar.window(n, thetas[order])
        least_span = outcomes * self.spacing(n)
        start = 0
        while start < order.size:
            span = max(least_span, _WIDEST_TABLE * (high[start] - low[start]))
            size = int(np.count_nonzero(high[start:] <= low[start] + span))
            yield order[start : start + size]
            start += size

    def chances(self, n: float, statistics: Array, thetas: Array) -> Array:
        """The probability of each outcome, with a row for each θ."""
        likelihood = self.model.likelihood.scalar
        # Without data, a mean is one that the posterior ignores.
        data = Data(np.asarray(n if likelihood.step else max(n, 1)), statistics)
        u = likelihood.domain.unconstrain(thetas[:, None])
        log_chances = likelihood.log_kernel(u, data) + likelihood.log_constant(data)
        return scipy.special.softmax(log_chances, axis=1)

    def table(self, n: float, statistics: Array) -> Table:
        """The posteriors that follow these outcomes."""
        grid = self._grid(n, statistics)
        posteriors = self.model.update(Data(np.asarray(n), statistics[:, None]))
        panels = quadrature.Pieces.between(grid.edges).panels(densities_of(posteriors))
        series = panels.antiderivatives
        mass = series.sum(axis=-1)  # every Chebyshev polynomial is 1 at the panel's right end
        series[..., 0] += np.cumsum(mass, axis=1) - mass
        series /= mass.sum(axis=1)[:, None, None]
        return Table(statistics, grid, series.reshape(statistics.size, -1))

    def outcomes(self, n: float, thetas: Array, spacing: float | None = None) -> Array:
        """Those that have any probability at one of these values of θ, or between them."""
        low, high = self.model.likelihood.scalar.window(n, thetas)
        spacing = spacing or self.spacing(n)
        count = round((high.max() - low.min()) / spacing) + 1
        statistics = low.min() + spacing * np.arange(count)
        at_extremes = self.chances(n, statistics, np.array([thetas.min(), thetas.max()]))
        possible = np.flatnonzero(at_extremes.max(axis=0) > _NEGLIGIBLE)
        return statistics[possible[0] : possible[-1] + 1]

    def _grid(self, n: float, statistics: Array) -> Grid:
        """It resolves a selection of the posteriors, each of which overlaps its neighbours."""
        likelihood = self.model.likelihood.scalar
        last = statistics.size - 1
        middle = Data(np.asarray(max(n, 1)), statistics[last // 2])
        low, high = likelihood.window(middle.n, likelihood.mle(middle))
        across = _PROBES_A_WINDOW * np.ptp(statistics) / (high - low)
        evenly = np.linspace(0, last, max(2 * _PROBES, int(across)))
        from_an_end = np.geomspace(1, last + 1, _PROBES) - 1  # small counts differ the most
        places = np.r_[from_an_end, last - from_an_end, evenly]
        probes = statistics[np.unique(np.round(places).astype(int))]
        posteriors = self.model.update(Data(np.asarray(n), probes[:, None]))

        centre, scale = likelihood.locate(Data(np.full(2, n), probes[[0, -1]]))
        near_data = (centre[:, None] + scale[:, None] * _ACROSS_THE_LIKELIHOOD).ravel()
        near_data = posteriors.domain.convert(near_data, likelihood.domain)
        return resolving_grid(posteriors, np.r_[self._prior_landmarks, near_data])


# The boundary between the outcomes of both arms.


class Scenarios(NamedTuple):
    """The true θ of each arm, and the value that the effect is compared with. All are flat."""

    control: Array
    treatment: Array
    gap: Array

    def take(self, index: Array | slice) -> "Scenarios":
        return Scenarios(self.control[index], self.treatment[index], self.gap[index])


class Sizes(NamedTuple):
    control: float
    treatment: float


class Arms(NamedTuple):
    control: Arm
    treatment: Arm


def chance_above(arms: Arms, n: Sizes, scenarios: Scenarios, levels: Sequence[float]) -> Array:
    """The chance that P(effect > gap | data) is above each level: (level, scenario)."""
    arms.control.check_size(n.control, scenarios.control)
    arms.treatment.check_size(n.treatment, scenarios.treatment)
    over_outcomes = _over_counts if arms.control.model.likelihood.step else _over_means
    found = np.empty((len(levels), scenarios.gap.size))
    for by_control in arms.control.groups(n.control, scenarios.control):
        outcomes = arms.control.outcomes(n.control, scenarios.control[by_control])
        control = arms.control.table(n.control, outcomes)
        for by_treatment in arms.treatment.groups(n.treatment, scenarios.treatment[by_control]):
            group = by_control[by_treatment]
            outcomes = arms.treatment.outcomes(n.treatment, scenarios.treatment[group])
            treatment = arms.treatment.table(n.treatment, outcomes)
            for gap in np.unique(scenarios.gap[group]):
                members = group[scenarios.gap[group] == gap]
                pairs = Pairs(control, treatment, weights_against(control, treatment, gap))
                for row, level in enumerate(levels):
                    found[row, members] = over_outcomes(
                        arms, n, pairs, scenarios.take(members), level
                    )
    return found


class Pairs(NamedTuple):
    """Every outcome of the control with every outcome of the treatment, at one gap."""

    control: Table
    treatment: Table
    weights: Array

    def first_counts_above(self, level: float) -> Array:
        """For each control count, the treatment's row from which the level is passed."""

        def falls_short(index: Array) -> Array:
            series = self.treatment.series[np.maximum(index, 0).astype(int)]
            return 1 - np.vecdot(self.weights, series) <= level

        before_first = np.full(self.control.statistics.size, -1.0)
        past_last = np.full(before_first.size, float(self.treatment.statistics.size))
        return bisect(falls_short, before_first, past_last, whole=True).astype(int) + 1

    def critical_means(self, level: float) -> Array:
        """For each sum of both arms' rows, the treatment's row past which the level is passed.

        That changes gently from one sum to the next, even where one arm's data dominate.
        """
        above = 1 - self.weights @ self.treatment.series.T
        spline = scipy.ndimage.spline_filter(above, _SPLINE_ORDER)
        last_control = above.shape[0] - 1
        last_treatment = above.shape[1] - 1
        sums = np.arange(last_control + last_treatment + 1.0)

        def falls_short(treatment_row: Array) -> Array:
            rows = [sums - treatment_row, treatment_row]
            between = scipy.ndimage.map_coordinates(
                spline, rows, order=_SPLINE_ORDER, mode="mirror", prefilter=False
            )
            return between <= level

        lowest = np.maximum(sums - last_control, 0)
        highest = np.minimum(sums, last_treatment)
        return bisect(falls_short, lowest, highest, whole=False)


def _over_counts(arms: Arms, n: Sizes, pairs: Pairs, scenarios: Scenarios, level: float) -> Array:
    """For each control count, the treatment's counts above a critical one pass the level."""
    control_counts = pairs.control.statistics
    treatment_counts = pairs.treatment.statistics
    first_to_pass = pairs.first_counts_above(level)

    found = np.empty(scenarios.gap.size)
    for some in batch_slices(
        found.size, items_at_once(control_counts.size + treatment_counts.size)
    ):
        part = scenarios.take(some)
        of_control = arms.control.chances(n.control, control_counts, part.control)
        of_treatment = arms.treatment.chances(n.treatment, treatment_counts, part.treatment)
        at_least = np.cumulative_sum(of_treatment[:, ::-1], axis=1, include_initial=True)[:, ::-1]
        found[some] = np.vecdot(of_control, at_least[:, first_to_pass])
    return found


def _over_means(arms: Arms, n: Sizes, pairs: Pairs, scenarios: Scenarios, level: float) -> Array:
    """Measure each mean by its row in its table, so that both have the same sd.

    The sum and the difference of the two rows are then independent Normals. At each sum the
    boundary is one critical difference.
    """
    treatment_rows = pairs.critical_means(level)
    sums = np.arange(treatment_rows.size)
    critical = 2 * treatment_rows - sums

    def row_at(table: Table, thetas: Array) -> Array:
        return np.interp(thetas, table.statistics, np.arange(table.statistics.size))[:, None]

    sd = MEANS_A_STANDARD_ERROR * np.sqrt(2)
    found = np.empty(scenarios.gap.size)
    for some in batch_slices(found.size, items_at_once(sums.size)):
        control = row_at(pairs.control, scenarios.control[some])
        treatment = row_at(pairs.treatment, scenarios.treatment[some])
        of_sums = scipy.special.softmax(-(((sums - control - treatment) / sd) ** 2) / 2, axis=1)
        found[some] = np.vecdot(of_sums, scipy.special.ndtr((treatment - control - critical) / sd))
    return found
