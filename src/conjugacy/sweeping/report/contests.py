"""Which method does best on each measure, for each quantity in each setting.

A method is best if paired differences show it to beat every other. All the tests of a sweep share
one rate of false alarms, by Bonferroni's rule, which holds however much data they share.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from conjugacy.sweeping.report import methods, rules
from conjugacy.sweeping.report.paired import Side, difference
from conjugacy.sweeping.report.reader import SweepReader

MEASURES = ("mse", "bias", "width", "power")
NEGLIGIBLE = 0.01
"""No method wins by less. Finite chains can bias a width or a risk by a fraction of this."""

MOST_MISSES = 1.5
"""Intervals can be best only if they miss no more than this many times as often as stated."""

_TESTS_A_PAIR = 6  # the bias has two, and the coverage has one
_RATES = ("coverage", "power")


class _Coverage(NamedTuple):
    side: Side
    value: float
    is_enough: bool


class Entrant(NamedTuple):
    method: str
    side: Side
    value: float
    scale: float
    """What a lead over it is a share of."""
    unconverged: bool
    coverages: Mapping[str, _Coverage]
    """By setting, those that must be enough for it to be best."""

    @property
    def covers(self) -> bool:
        return all(each.is_enough for each in self.coverages.values())


class Lead(NamedTuple):
    """The leader's over another method, as shares of that one's `scale`."""

    over: Entrant
    value: float
    mcse: float
    least: float
    """That the Monte Carlo error leaves possible."""
    most: float
    """In either direction."""

    @property
    def is_shown(self) -> bool:
        return self.least > 0 and self.value > NEGLIGIBLE


class Outcome(NamedTuple):
    """Of one contest. Every entrant but the leader is in one of the last five fields."""

    measure: str
    quantity: str
    variable: str
    setting: str
    cell: int
    unconverged: bool
    left_out: list[str]
    """The methods whose figures are unreliable."""
    leader: Entrant | None
    """None if no method covers often enough."""
    equal: list[Entrant]
    """They give the leader's very figure on every data set."""
    close: list[Lead]
    beaten: list[Lead]
    covering_less: list[Entrant]
    """They cover too rarely to be best, and less often than the leader if there is one."""
    in_doubt: list[Entrant]
    """They seem to cover too rarely to be best, but are not shown to be worse than the leader."""

    @property
    def has_winner(self) -> bool:
        is_ahead = bool(self.beaten or self.covering_less)
        return self.leader is not None and is_ahead and not (self.close or self.in_doubt)


@lru_cache(maxsize=1)  # the findings and a table both ask
def outcomes(sweep: SweepReader) -> list[Outcome]:
    chosen = methods.entries_by_protocol(sweep)
    quantities = sweep.rows.loc[chosen["row"], "quantity"].to_numpy()
    sizes = chosen.groupby(["setting", quantities]).size()
    tests = _TESTS_A_PAIR * int((sizes * (sizes - 1) // 2).sum())
    if not tests:
        return []
    judge = _Judge(sweep, tests)
    coverages = _coverages(sweep, chosen)
    found = []
    for measure in MEASURES:
        for figures in _contests(sweep, chosen, measure):
            usable = [each for each in figures if each.is_usable]
            if len(usable) < 2:
                continue
            entrants = [_entrant(each, measure, coverages) for each in usable]
            first = usable[0]
            opening = Outcome(
                measure,
                first.quantity,
                first.variable,
                first.setting,
                first.cell,
                unconverged=any(each.unconverged for each in entrants),
                left_out=[each.method for each in figures if not each.is_usable],
                leader=None,
                equal=[],
                close=[],
                beaten=[],
                covering_less=[],
                in_doubt=[],
            )
            found.append(judge.decided(opening, entrants))
    return found


class _Figure(NamedTuple):
    row: int
    estimator: str
    method: str
    setting: str
    cell: int
    quantity: str
    variable: str
    value: float
    scale: float
    unconverged: bool
    is_usable: bool


def _contests(sweep: SweepReader, chosen: pd.DataFrame, measure: str) -> list[list[_Figure]]:
    """The figures of each quantity in each setting."""
    figures = methods.figures_of(sweep, chosen, measure).reset_index(names="row")
    is_usable = figures.index.isin(rules.usable(figures, sweep.replications).index)
    figures = figures.assign(is_usable=is_usable, scale=figures["value"])
    if measure == "bias":  # it is weighed against the risk
        risks = rules.usable(methods.figures_of(sweep, chosen, "mse"), sweep.replications)
        roots = risks.set_index("estimator", append=True)["value"] ** 0.5
        whose = pd.MultiIndex.from_frame(figures[["row", "estimator"]])
        figures["scale"] = roots.reindex(whose).to_numpy()
        figures["is_usable"] &= figures["scale"].notna()
    if measure == "power":  # elsewhere a success is not to be wished for
        figures = figures[sweep.is_beyond_null[figures["row"]].to_numpy()].assign(scale=1.0)
    by_contest = defaultdict(list)
    for fields in figures.sort_values("row", kind="stable")[list(_Figure._fields)].to_numpy(object):
        figure = _Figure(*fields)
        by_contest[figure.setting, figure.quantity].append(figure)
    return list(by_contest.values())


class _Coverages(NamedTuple):
    """By method and quantity, and then by setting."""

    everywhere: Mapping[tuple[str, str], Mapping[str, _Coverage]]
    at_the_null: Mapping[tuple[str, str], Mapping[str, _Coverage]]


def _coverages(sweep: SweepReader, chosen: pd.DataFrame) -> _Coverages:
    figures = methods.figures_of(sweep, chosen, "coverage").reset_index(names="row")
    everywhere: dict[tuple[str, str], dict[str, _Coverage]] = defaultdict(dict)
    at_the_null: dict[tuple[str, str], dict[str, _Coverage]] = defaultdict(dict)
    if not figures.empty:
        rates = figures["value"]
        too_rare = rules.against_stated_rate(rates, sweep.prob, figures["replications"]).below
        is_enough = ~too_rare & (rates >= least_coverage(sweep.prob) - rules.ROUNDING)
        is_null = (sweep.rows["theta"] == sweep.nulls).to_numpy()
        for each, enough in zip(figures.itertuples(), is_enough, strict=True):
            coverage = _Coverage(Side(each.row, each.estimator), each.value, enough)
            everywhere[each.method, each.quantity][each.setting] = coverage
            if is_null[each.row]:
                at_the_null[each.method, each.quantity][each.setting] = coverage
    return _Coverages(everywhere, at_the_null)


def least_coverage(prob: float) -> float:
    return 1 - MOST_MISSES * (1 - prob)


def _entrant(figure: _Figure, measure: str, coverages: _Coverages) -> Entrant:
    key = (figure.method, figure.quantity)
    needed = {}
    if measure in ("width", "power"):
        needed[figure.setting] = coverages.everywhere[key][figure.setting]
    if measure == "power":  # a prior that favours the alternative covers well where that holds
        needed |= coverages.at_the_null[key]
    side = Side(figure.row, figure.estimator)
    return Entrant(figure.method, side, figure.value, figure.scale, figure.unconverged, needed)


class _Gap(NamedTuple):
    value: float
    mcse: float
    margin: float
    """How far chance could have moved it."""


class _Judge(NamedTuple):
    sweep: SweepReader
    tests: int

    def decided(self, outcome: Outcome, entrants: Sequence[Entrant]) -> Outcome:
        """`outcome` has no leader yet, and its lists are filled in place."""
        measure = outcome.measure
        covering = [each for each in entrants if each.covers]
        if not covering:
            return outcome._replace(covering_less=list(entrants))
        leader, *others = covering
        for other in others:  # by paired differences, since a figure may rest on fewer data sets
            if self._lead(leader, other, measure).value < 0:
                leader = other
        for other in entrants:
            if other is leader:
                continue
            if not other.covers and self._covers_more(leader, other):
                outcome.covering_less.append(other)
                continue
            lead = self._lead(leader, other, measure)
            if lead.is_shown:
                outcome.beaten.append(lead)
            elif not other.covers:
                outcome.in_doubt.append(other)
            elif lead.most <= rules.ROUNDING:
                outcome.equal.append(other)
            else:
                outcome.close.append(lead)
        return outcome._replace(leader=leader)

    def _covers_more(self, leader: Entrant, other: Entrant) -> bool:
        for setting, theirs in other.coverages.items():
            if not theirs.is_enough and (ours := leader.coverages.get(setting)):
                gap = self._gap(ours.side, theirs.side, "coverage")
                if gap.value > gap.margin:
                    return True
        return False

    def _lead(self, leader: Entrant, other: Entrant, measure: str) -> Lead:
        """One bias is the smaller in size if both their difference and their sum say so."""
        gaps = [self._gap(other.side, leader.side, measure)]
        if measure == "bias":
            gaps.append(self._gap(other.side, leader.side, measure, sign=-1))
        worse = -1 if measure == "power" else np.sign(other.value) or 1
        nearest = min(gaps, key=lambda gap: worse * gap.value)
        scale = other.scale or 1.0  # an estimator may have no error at all
        return Lead(
            other,
            value=worse * nearest.value / scale,
            mcse=nearest.mcse / scale,
            least=min(worse * gap.value - gap.margin for gap in gaps) / scale,
            most=min(abs(gap.value) + gap.margin for gap in gaps) / scale,
        )

    def _gap(self, first: Side, second: Side, measure: str, sign: int = 1) -> _Gap:
        found = difference(self.sweep, first, second, measure, sign)
        if found is None:
            return _Gap(0.0, np.inf, np.inf)
        limit = rules.limit_in_mcse(self.tests, found.replications)
        margin = limit * found.mcse
        if measure in _RATES and found.mcse:  # so many contrary replications could go unseen
            margin = max(margin, limit**2 / 2 / found.replications)
        return _Gap(found.value, found.mcse, margin)
