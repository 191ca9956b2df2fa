"""The groups against each other: which is best, and how each differs from a control."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugacy.fitting.analysis import Analysis, Part
from conjugacy.fitting.batches import Columns, distinct
from conjugacy.fitting.notes import DifferenceNotes
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.best import Block, best_of
from conjugacy_models.exact.contrasts import Pairs
from conjugacy_models.likelihood import Data, select

CONTROL_COLUMNS = [
    "prob_above_control",
    "difference",
    "difference_lower",
    "difference_upper",
    "lift",
    "lift_lower",
    "lift_upper",
]

# The error allowed in a probability.
_FEW_GROUPS = 10
_TOLERANCE_FOR_FEW = 1e-8
_TOLERANCE_FOR_MANY = 1e-5
_TOLERANCE_WITH_NODES = 1e-4


class Comparison(NamedTuple):
    """What the user asks of the groups."""

    control: int | None
    lower_is_better: bool

    @property
    def pair(self) -> tuple[int, int]:
        """Of two groups, the one to subtract and then the other."""
        return (1, 0) if self.control == 1 else (0, 1)


def best_columns(parts: Sequence[Part], data: Data, lower_is_better: bool) -> Columns:
    """Given a node of a learned prior the groups are independent, so the nodes are averaged."""
    kinds = [distinct(select(data, part.groups)) for part in parts]
    entry = np.empty(data.n.size, dtype=int)
    offset = 0
    for part, kind in zip(parts, kinds, strict=True):
        entry[part.groups] = offset + kind.inverse
        offset += kind.repeats.size

    probability = np.zeros(offset)
    loss = np.zeros(offset)
    for node, weight in enumerate(parts[0].analysis.node_weights):
        blocks = [
            Block(partial(_at_node, part.analysis, kind.data, node), kind.repeats)
            for part, kind in zip(parts, kinds, strict=True)
        ]
        found = best_of(blocks, lower_is_better)
        probability += weight * found.probability
        loss += weight * found.expected_loss
    return {"prob_best": probability[entry], "expected_loss": loss[entry]}


def _at_node(analysis: Analysis, data: Data, node: int, groups: Array) -> Distribution:
    return analysis.given(select(data, groups), node)


def _at_every_node(analysis: Analysis, data: Data, groups: Array) -> Distribution:
    return analysis.given(select(data, groups[:, None]), slice(None))


class _Against(NamedTuple):
    """Some groups against the control, and which of the distinct pairs each of them is."""

    groups: Array
    pairs: Pairs
    pair: Array


def _against(parts: Sequence[Part], data: Data, control: int) -> Iterator[_Against]:
    own = next(part.analysis for part in parts if control in part.groups)
    baseline = _at_every_node(own, data, np.array([control]))
    tolerance = _TOLERANCE_FOR_FEW if data.n.size <= _FEW_GROUPS else _TOLERANCE_FOR_MANY
    if own.node_weights.size > 1:
        tolerance = _TOLERANCE_WITH_NODES
    for part in parts:
        groups = part.groups[part.groups != control]
        if groups.size:
            kind = distinct(select(data, groups))
            distributions = partial(_at_every_node, part.analysis, kind.data)
            pairs = Pairs(distributions, kind.repeats.size, baseline, own.node_weights, tolerance)
            yield _Against(groups, pairs, kind.inverse)


def control_columns(
    parts: Sequence[Part], data: Data, own: Columns, control: int, prob: float
) -> Columns:
    """`own` has each group's mean and interval. The control's row is left empty."""
    columns = {name: np.full(data.n.size, np.nan) for name in CONTROL_COLUMNS}
    lower, upper = (1 - prob) / 2, (1 + prob) / 2
    has_lift = own["lower"][control] > 0 or own["upper"][control] < 0
    for groups, pairs, pair in _against(parts, data, control):
        found = {"prob_above_control": pairs.prob_above()}
        ends = pairs.difference_quantiles([lower, upper])
        found["difference_lower"], found["difference_upper"] = ends
        if has_lift:
            lifts = pairs.ratio_quantiles([0.5, lower, upper]) - 1
            found["lift"], found["lift_lower"], found["lift_upper"] = lifts
        for name, values in found.items():
            columns[name][groups] = values[pair]
        means = own["posterior_mean"]
        columns["difference"][groups] = means[groups] - means[control]
    return columns


def difference_of_two(
    parts: Sequence[Part], data: Data, means: Array, pair: tuple[int, int], prob: float
) -> DifferenceNotes:
    """The pair's second group less its first."""
    first, second = pair
    (against,) = _against(parts, data, first)
    lower, upper = against.pairs.difference_quantiles([(1 - prob) / 2, (1 + prob) / 2])
    return {
        "prob_positive": against.pairs.prob_above().item(),
        "mean": float(means[second] - means[first]),
        "lower": lower.item(),
        "upper": upper.item(),
    }
