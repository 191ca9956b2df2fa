"""How often the posterior probability that the effect exceeds a gap is above some level.

Under any priors that probability rises with the treatment's statistic and falls with the
control's, because the likelihood ratios are monotone. So one boundary divides the outcomes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.designs.tables import MEANS_A_STANDARD_ERROR, Arm, Table, weights_against
from conjugacy_models.numerics.arrays import slices
from conjugacy_models.numerics.roots import bisect

_SPLINE_ORDER = 5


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
        control = arms.control.table(n.control, scenarios.control[by_control])
        for by_treatment in arms.treatment.groups(n.treatment, scenarios.treatment[by_control]):
            group = by_control[by_treatment]
            treatment = arms.treatment.table(n.treatment, scenarios.treatment[group])
            for gap in np.unique(scenarios.gap[group]):
                members = group[scenarios.gap[group] == gap]
                weights = weights_against(control, treatment, gap)
                pairs = _Pairs(arms, n, control, treatment, weights)
                for row, level in enumerate(levels):
                    found[row, members] = over_outcomes(pairs, scenarios.take(members), level)
    return found


class _Pairs(NamedTuple):
    """Every outcome of the control with every outcome of the treatment."""

    arms: Arms
    n: Sizes
    control: Table
    treatment: Table
    weights: Array


def _over_counts(pairs: _Pairs, scenarios: Scenarios, level: float) -> Array:
    """For each control count, the treatment's counts above a critical one pass the level."""
    control_counts = pairs.control.statistics
    treatment_counts = pairs.treatment.statistics

    def falls_short(index: Array) -> Array:
        series = pairs.treatment.series[np.maximum(index, 0).astype(int)]
        return 1 - np.vecdot(pairs.weights, series) <= level

    before_first = np.full(control_counts.size, -1.0)
    past_last = np.full(control_counts.size, float(treatment_counts.size))
    first_to_pass = bisect(falls_short, before_first, past_last, whole=True).astype(int) + 1

    found = np.empty(scenarios.gap.size)
    for some in slices(found.size, control_counts.size + treatment_counts.size):
        part = scenarios.take(some)
        of_control = pairs.arms.control.chances(pairs.n.control, control_counts, part.control)
        of_treatment = pairs.arms.treatment.chances(
            pairs.n.treatment, treatment_counts, part.treatment
        )
        at_least = np.cumulative_sum(of_treatment[:, ::-1], axis=1, include_initial=True)[:, ::-1]
        found[some] = np.vecdot(of_control, at_least[:, first_to_pass])
    return found


def _over_means(pairs: _Pairs, scenarios: Scenarios, level: float) -> Array:
    """Measure each mean by its row in its table, so that both have the same sd.

    The sum and the difference of the two rows are then independent Normals. At each sum the
    boundary is one critical difference, which changes gently even where one arm's data dominate.
    """
    above = 1 - pairs.weights @ pairs.treatment.series.T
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
    critical = 2 * bisect(falls_short, lowest, highest, whole=False) - sums

    def row_at(table: Table, thetas: Array) -> Array:
        return np.interp(thetas, table.statistics, np.arange(table.statistics.size))[:, None]

    sd = MEANS_A_STANDARD_ERROR * np.sqrt(2)
    found = np.empty(scenarios.gap.size)
    for some in slices(found.size, sums.size):
        control = row_at(pairs.control, scenarios.control[some])
        treatment = row_at(pairs.treatment, scenarios.treatment[some])
        of_sums = scipy.special.softmax(-(((sums - control - treatment) / sd) ** 2) / 2, axis=1)
        found[some] = np.vecdot(of_sums, scipy.special.ndtr((treatment - control - critical) / sd))
    return found
