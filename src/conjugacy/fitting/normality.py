"""Whether measurements are Normal: outliers, skewness and heavy tails.

Each check takes a few passes over the rows, and no sorting.
"""

from typing import NamedTuple

import numpy as np
import scipy

from conjugacy.fitting.groups import Groups, Rows
from conjugacy.fitting.notes import FarthestNotes, NormalityNotes, ShapeNotes
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Sample

_OUTLIER_LEVEL = 0.002
_SKEWNESS_LEVEL = 0.004
_KURTOSIS_LEVEL = 0.001
_MATERIAL_SKEWNESS = 0.5
_MATERIAL_KURTOSIS = 0.2  # less would widen σ's interval by under 5%

_FEWEST_FOR_SHAPE = 4
_VALUES_FOR_RESOLUTION = 10_000
_TINY = 1e-9


class _Farthest(NamedTuple):
    """Each group's value that is farthest from its mean, beside the group's other values."""

    value: Array
    copies: Array
    others_mean: Array
    others_sd: Array
    p: Array
    """Of so far a value among all the rows. It is 1 where the others are too few."""


class _Moment(NamedTuple):
    """A sample's skewness or kurtosis less its mean, with its cumulants for Normal data."""

    excess: Array
    variance: Array
    higher: Array
    """The first cumulant above the variance that is not zero."""

    def summed(self) -> "_Moment":
        return _Moment(*(column.sum(keepdims=True) for column in self))


class _Shape(NamedTuple):
    """Of each group, or of all together."""

    skewness: Array
    kurtosis: Array
    is_skewed: Array
    is_heavy: Array

    @property
    def fails(self) -> Array:
        return self.is_skewed | self.is_heavy

    def notes(self, entry: int) -> ShapeNotes:
        return {
            "skewness": float(self.skewness[entry]),
            "kurtosis": float(self.kurtosis[entry]),
            "skewed": bool(self.is_skewed[entry]),
        }


def check_normality(groups: Groups, with_shape: bool) -> NormalityNotes | None:
    """For rows that are one measurement each. None if no group has enough of them."""
    rows = groups.each_row
    data = Sample(groups.n, groups.total / groups.n, groups.scatter)
    judged = (data.n > 2) & data.has_spread
    if not judged.any():
        return None
    spread = np.where(judged, np.sqrt(data.scatter / data.n), np.inf)
    farthest = _farthest(rows, data, judged)
    added_kurtosis = farthest.copies * ((farthest.value - data.statistic) / spread) ** 4 / data.n
    has_outlier = (farthest.p < _OUTLIER_LEVEL) & (added_kurtosis > _MATERIAL_KURTOSIS)

    notes: NormalityNotes = {"normal": True, "groups": []}
    fails = has_outlier.copy()
    shaped = np.flatnonzero(judged & (data.n >= _FEWEST_FOR_SHAPE) & with_shape)
    if shaped.size:
        each, together = _shapes(rows, data, spread, shaped)
        fails[shaped] |= each.fails
        if each.fails.any():
            worst = int(np.where(each.fails, each.kurtosis, -np.inf).argmax())
            notes["shape"] = each.notes(worst)
            notes["shape"]["farthest"] = _describe(rows, farthest, int(shaped[worst]))
        # One odd group can carry the sum, so the rest are blamed only if most of them lean too.
        if together.fails[0] and (not fails.any() or _most_lean(each, together)):
            notes["shape"] = together.notes(0)
    if has_outlier.any():
        worst = int(np.where(has_outlier, farthest.p, np.inf).argmin())
        notes["outlier"] = _describe(rows, farthest, worst)
    notes["groups"] = np.flatnonzero(fails).tolist()
    notes["normal"] = not ("shape" in notes or "outlier" in notes)
    return notes


def _farthest(rows: Rows, data: Sample, judged: Array) -> _Farthest:
    """Grubbs' test. Copies of the value are set aside too, or a repeated code would hide itself."""
    least = np.full(data.n.size, np.inf)
    most = np.full(data.n.size, -np.inf)
    np.minimum.at(least, rows.group, rows.total)
    np.maximum.at(most, rows.group, rows.total)
    value = np.where(most - data.statistic > data.statistic - least, most, least)
    is_other = rows.total != value[rows.group]
    others = rows.sums(is_other)
    judged = judged & (others.n > 1)
    degrees = np.where(judged, others.n - 1, 1)
    variance = rows.add_up(is_other * rows.squares_about(others.mean)) / degrees
    # Rounding can make a few values equal, and any other would then seem infinitely far away.
    unrounded = variance + _resolution(rows.total) ** 2 / 4
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(value - others.mean) / np.sqrt(unrounded * (1 + 1 / others.n))
    p = 2 * data.n[judged].sum() * scipy.special.stdtr(degrees, -t)
    return _Farthest(
        value=value,
        copies=data.n - others.n,
        others_mean=others.mean,
        others_sd=np.sqrt(variance),
        p=np.where(judged, p, 1),
    )


def _resolution(values: Array) -> float:
    """The step to which the values seem to be rounded, if some of them are equal."""
    some = values[:: 1 + values.size // _VALUES_FOR_RESOLUTION]
    distinct = np.unique(some)
    return float(np.diff(distinct).min()) if 1 < distinct.size < some.size else 0.0


def _describe(rows: Rows, farthest: _Farthest, group: int) -> FarthestNotes:
    first = np.argmax((rows.group == group) & (rows.total == farthest.value[group]))
    return {
        "group": group,
        "value": float(farthest.value[group]),
        "row": int(rows.place[first]),
        "copies": int(farthest.copies[group]),
        "others_mean": float(farthest.others_mean[group]),
        "others_sd": float(farthest.others_sd[group]),
    }


def _shapes(rows: Rows, data: Sample, spread: Array, shaped: Array) -> tuple[_Shape, _Shape]:
    """Of each of these groups, and of them together. The two share the false alarms."""
    scores = (rows.total - data.statistic[rows.group]) / spread[rows.group]
    cubes = scores * scores * scores
    n = data.n[shaped]
    skewness = _skewness(rows.add_up(cubes)[shaped] / n, n)
    kurtosis = _kurtosis(rows.add_up(cubes * scores)[shaped] / n, n)
    share = 1.0 if n.size == 1 else 0.5
    each = _judge(skewness, kurtosis, share / n.size, count=1)
    together = _judge(skewness.summed(), kurtosis.summed(), share, count=n.size)
    return each, together


def _skewness(third_moment: Array, n: Array) -> _Moment:
    """With the exact moments of Fisher (1930), as for the kurtosis."""
    variance = 6 * (n - 2) / ((n + 1) * (n + 3))
    peakedness = 36 * (n - 7) * (n**2 + 2 * n - 5) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    return _Moment(third_moment, variance, peakedness * variance**2)


def _kurtosis(fourth_moment: Array, n: Array) -> _Moment:
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    third = 72 * variance * (n**2 - 5 * n + 2) / ((n + 1) * (n + 7) * (n + 9))
    return _Moment(fourth_moment - 3 * (n - 1) / (n + 1), variance, third)


def _judge(skewness: _Moment, kurtosis: _Moment, share: float, count: int) -> _Shape:
    """The moments are sums over `count` groups, and have this share of the false alarms."""
    is_skewed = _chance_of_skewness(skewness) < share * _SKEWNESS_LEVEL
    is_heavy = _chance_of_kurtosis(kurtosis) < share * _KURTOSIS_LEVEL
    mean_skewness = skewness.excess / count
    mean_kurtosis = kurtosis.excess / count
    return _Shape(
        skewness=mean_skewness,
        kurtosis=mean_kurtosis,
        is_skewed=is_skewed & (np.abs(mean_skewness) > _MATERIAL_SKEWNESS),
        is_heavy=is_heavy & (mean_kurtosis > _MATERIAL_KURTOSIS),
    )


def _chance_of_skewness(found: _Moment) -> Array:
    """Two-sided, from Student's t with the same variance and kurtosis."""
    degrees = 4 + 6 / np.maximum(found.higher / found.variance**2, _TINY)
    scale = np.sqrt(found.variance * (degrees - 2) / degrees)
    return 2 * scipy.special.stdtr(degrees, -np.abs(found.excess) / scale)


def _chance_of_kurtosis(found: _Moment) -> Array:
    """The upper tail of an inverse χ² with the same three moments (Anscombe and Glynn 1983)."""
    lean = np.maximum(found.higher / found.variance**1.5, np.sqrt(_TINY))
    degrees = 6 + 8 / lean * (2 / lean + np.sqrt(1 + 4 / lean**2))
    score = np.maximum(found.excess, 0) / np.sqrt(found.variance)
    return scipy.special.chdtr(degrees, (degrees - 2) / (1 + score * np.sqrt(2 / (degrees - 4))))


def _most_lean(each: _Shape, together: _Shape) -> bool:
    if each.skewness.size < 3:
        return False
    if together.is_skewed[0]:
        return bool(np.median(each.skewness * np.sign(together.skewness)) > _MATERIAL_SKEWNESS)
    return bool(np.median(each.kurtosis) > _MATERIAL_KURTOSIS)
