"""Sums over all the ways in which a trial of one arm can end."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array, Floats
from conjugacy_models.designs.interim.carrying import NODES_AN_SD, Lattice, carry, sd_between
from conjugacy_models.designs.interim.regions import STENCIL, Region, interpolating_weights
from conjugacy_models.designs.interim.rules import Rules
from conjugacy_models.designs.interim.stopping import Lines
from conjugacy_models.exact import averages, intervals, risk
from conjugacy_models.exact.averages import QuantitiesAt, QuantitiesUnder, Total
from conjugacy_models.exact.intervals import Interval
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.exact.risk import Estimator, Risk
from conjugacy_models.exact.truth import DrawnTheta, FixedTheta
from conjugacy_models.likelihood import Data, ScalarLikelihood
from conjugacy_models.numerics import quadrature

MAX_NODES = 10_000_000
"""Of the lattice at one look."""
MAX_TERMS = 100_000_000_000
"""In carrying from each look to the next, over all the looks."""

PRIOR_SCORES = np.linspace(-8, 8, 129)
"""Where a prior's quantiles stand for the values of θ that it may give."""

_TERMS_A_NODE = 300  # a node's own work takes about as long as this many terms of a convolution
_NEGLIGIBLE = 1e-14
_PANELS_A_WINDOW = 8
_THETAS_AT_ONCE = 32
_FLOOR_WITH_JUMPS = 100.0  # which leaves an error of about 1e-9 at each jump
_OUTCOMES = 3  # success, futility and neither


class _Ending(NamedTuple):
    """A stretch of the statistic in which trials end, at one look and with one outcome."""

    look: int
    outcome: int
    low: float
    high: float
    reach: Array
    """At the lattice's nodes from `origin` on. Beyond the lattice, it is a single number."""
    origin: float = np.nan


class OneArmTrials:
    """All the trials that a design can lead to, when the data come from one truth."""

    def __init__(
        self, model: ExactModel, looks: Array, rules: Rules, truth: FixedTheta | DrawnTheta
    ) -> None:
        self.model = model
        self.looks = looks
        self.truth = truth
        if isinstance(truth, FixedTheta):
            self.sampling = truth.likelihood
            thetas = truth.thetas
        else:
            self.sampling = truth.source.likelihood.scalar
            thetas = truth.source.prior.quantile_at(PRIOR_SCORES)
        stops = Lines.of_one_arm(model, looks, thetas).stops(rules)
        is_last = Region.whole_lines(np.arange(looks.size) == looks.size - 1)
        goes_on = stops.neither & ~is_last
        regions = [stops.success, stops.futility, stops.neither & is_last]
        lattices = _lattices(self.sampling, looks, goes_on, thetas)
        self.spacing = lattices[0].spacing
        endings = list(self._endings(lattices, regions, goes_on, thetas))
        self.within = [ending for ending in endings if ending.reach.ndim]
        self.beyond = [ending for ending in endings if not ending.reach.ndim]

    def chances(self) -> Array:
        """Of success and of futility: (outcome, scenario, look)."""
        if isinstance(self.truth, FixedTheta):
            totals = self._totals_at(self.truth.thetas, _no_quantities, "", jumps=False)[0]
        else:
            totals = self._totals_under(self.truth.source, "", lambda _: [], [])
        chances = np.zeros((_OUTCOMES, len(totals), self.looks.size))
        for ending, total in zip([*self.within, *self.beyond], totals.T, strict=True):
            chances[ending.outcome, :, ending.look] += total
        return chances[:2] / totals.sum(axis=1, keepdims=True)

    def risk(self, estimator: Estimator) -> Risk:
        n = self.looks[-1]
        if isinstance(self.truth, DrawnTheta):
            source = self.truth.source
            under = partial(self._average_under, source, estimator)
            return risk.averaged_risk_under(self.model, estimator, n, source, under)
        thetas = self.truth.thetas
        at = partial(self._average_at, thetas, rule=estimator, jumps=False)
        return risk.averaged_risk_at(self.model, estimator, n, thetas, at)

    def coverage(self, prob: float, interval: Interval) -> Array:
        if isinstance(self.truth, DrawnTheta):
            source = self.truth.source
            under = partial(self._average_under, source, interval)
            return intervals.averaged_coverage_under(self.model, source, prob, interval, under)
        thetas = self.truth.thetas
        at = partial(self._average_at, thetas, rule=interval, jumps=True)
        return intervals.averaged_coverage_at(self.model, thetas, prob, interval, at)

    # Where trials end.

    def _endings(
        self, lattices: list[Lattice], regions: list[Region], goes_on: Region, thetas: Array
    ) -> Iterator[_Ending]:
        step = self.sampling.step
        lows = self.sampling.window(self.looks, thetas.min()).low
        highs = self.sampling.window(self.looks, thetas.max()).high
        stretches: list[list[tuple[int, float, float]]] = [[] for _ in lattices]
        for outcome, region in enumerate(regions):
            for look, left, right in zip(*region.pieces(), strict=True):
                low = max(left + step / 2, lows[look])
                high = min(right - step / 2, highs[look])
                stretches[look].append((outcome, low, high))

        reach = np.ones(lattices[0].size)
        for look, lattice in enumerate(lattices):
            if look:
                reach = carry(self.sampling, lattices[look - 1], lattice, reach)
            for outcome, low, high in stretches[look]:
                whole = _Ending(look, outcome, low, high, reach)
                for part in _reached_parts(whole, lattice, step):
                    if part.high + step > part.low:
                        yield part
            on_lattice = goes_on.on(look, lattice.first, lattice.spacing)
            reach = reach * on_lattice.weights(lattice.size, is_smooth=not step)[0]

    # Totals over each ending, with the endings along the last axis. The `rule` is the estimator or
    # the interval on which the quantities rest.

    def _average_at(
        self, thetas: Array, quantities: QuantitiesAt, *, rule: Estimator | Interval, jumps: bool
    ) -> Array:
        totals = self._totals_at(thetas, quantities, rule, jumps=jumps)
        return averages.averages_of(totals.sum(axis=-1))

    def _average_under(
        self,
        source: ExactModel,
        rule: Estimator | Interval,
        quantities: QuantitiesUnder,
        floors: Sequence[float],
    ) -> Array:
        totals = self._totals_under(source, rule, quantities, floors)
        return averages.averages_of(totals.sum(axis=-1))

    def _totals_at(
        self, thetas: Array, quantities: QuantitiesAt, rule: Estimator | Interval, *, jumps: bool
    ) -> Array:
        """Quantities with `jumps` are 0 or 1."""

        def weighted(index: Array, data: Data) -> Array:
            density = self.sampling.density(data, thetas[index, None])
            return averages.weighted_at(density, quantities(data, index))

        totals = []
        if self.within:
            add_up = self._total_within(rule)
            floor = _FLOOR_WITH_JUMPS if jumps else 0.0
            batches = np.array_split(np.arange(thetas.size), thetas.size // _THETAS_AT_ONCE + 1)
            each = [add_up(partial(weighted, index), floor) for index in batches]
            totals.append(np.concatenate(each, axis=1))
        for ending in self.beyond:
            n = self.looks[ending.look]
            total = averages.total_for_rule(self.sampling, n, rule)
            if jumps and isinstance(rule, str):
                total = averages.total_with_jumps(self.sampling)
            total = _over(ending, total, self.sampling.step)
            part = averages.totals_at(self.sampling, n, thetas, quantities, total)
            totals.append(part[..., None])
        return np.concatenate(totals, axis=-1)

    def _totals_under(
        self,
        source: ExactModel,
        rule: Estimator | Interval,
        quantities: QuantitiesUnder,
        floors: Sequence[float],
    ) -> Array:
        totals = []
        if self.within:
            weighted = partial(averages.weighted_under, source, quantities=quantities)
            totals.append(self._total_within(rule)(weighted, np.array([0.0, *floors])))
        for ending in self.beyond:
            n = self.looks[ending.look]
            total = _over(
                ending, averages.total_for_rule(self.sampling, n, rule), self.sampling.step
            )
            part = averages.totals_under(self.model, source, n, quantities, floors, total)
            totals.append(part[..., None])
        return np.concatenate(totals, axis=-1)

    def _total_within(
        self, rule: Estimator | Interval
    ) -> Callable[[Callable[[Data], Array], Floats], Array]:
        """It takes all the endings on the lattices at once, since there may be thousands."""
        endings = self.within
        n = self.looks[[ending.look for ending in endings]]
        origins = np.array([ending.origin for ending in endings])
        reaches = np.concatenate([ending.reach for ending in endings])
        offsets = np.cumsum([0, *(ending.reach.size for ending in endings)])
        edges = [self._edges(ending, rule) for ending in endings]
        pieces = quadrature.Pieces(
            row=np.repeat(np.arange(len(edges)), [each.size - 1 for each in edges]),
            left=np.concatenate([each[:-1] for each in edges]),
            right=np.concatenate([each[1:] for each in edges]),
        )

        def reach_at(row: Array, statistic: Array) -> Array:
            position = (statistic - origins[row]) / self.spacing
            node = offsets[row] + position.astype(int)
            if self.sampling.step:
                return reaches[node]
            return np.vecdot(interpolating_weights(position % 1), reaches[node[:, None] + STENCIL])

        def total(weighted: Callable[[Data], Array], floor: Floats) -> Array:
            def integrand(row: Array, points: Array) -> Array:
                row = np.repeat(row, points.shape[1])
                statistic = points.ravel()
                values = weighted(Data(n[row], statistic)) * reach_at(row, statistic)
                return values.reshape(*values.shape[:-1], *points.shape)

            if self.sampling.step:
                return quadrature.sum_rows(integrand, pieces)
            return quadrature.integrate_rows_across_jumps(integrand, pieces, floor)

        return total

    def _edges(self, ending: _Ending, rule: Estimator | Interval) -> Array:
        if self.sampling.step:
            return np.array([ending.low, ending.high])
        n = self.looks[ending.look]
        windows = (ending.high - ending.low) / np.ptp(self.sampling.window(n, 0.0))
        edges = np.linspace(ending.low, ending.high, int(_PANELS_A_WINDOW * windows) + 2)
        if isinstance(rule, str):
            return edges
        return averages.edges_for_rule(self.sampling, n, rule, edges)


def _no_quantities(data: Data, index: Array) -> Array:
    return np.empty((0, index.size, data.statistic.size))


def _over(ending: _Ending, total: Total, step: int) -> Total:
    """The same total, over the trials that end in one stretch beyond a lattice."""

    def over_ending(integrand: quadrature.Integrand, edges: Array, floor: Floats) -> Array:
        if min(edges.max(), ending.high) + step <= max(edges.min(), ending.low):
            return np.zeros(integrand(edges[:1]).shape[:-1])
        return ending.reach * total(integrand, np.clip(edges, ending.low, ending.high), floor)

    return over_ending


def _reached_parts(ending: _Ending, lattice: Lattice, step: int) -> Iterator[_Ending]:
    """The parts that trials reach: below the lattice, above it, and on it. Some may be empty."""
    reach = ending.reach
    if reach[0] > _NEGLIGIBLE:
        yield ending._replace(high=min(ending.high, lattice.first - step), reach=reach[0])
    if reach[-1] > _NEGLIGIBLE:
        yield ending._replace(low=max(ending.low, lattice.last + step), reach=reach[-1])

    ends = (np.array([ending.low, ending.high]) - lattice.first) / lattice.spacing
    start, stop = np.clip([np.floor(ends[0]), np.ceil(ends[1]) + 1], 0, lattice.size).astype(int)
    reached = start + np.flatnonzero(reach[start:stop] > _NEGLIGIBLE)
    if reached.size:
        nodes = np.arange(reached[0] - STENCIL.size, reached[-1] + STENCIL.size)
        yield ending._replace(
            low=max(ending.low, lattice.first + lattice.spacing * reached[0]),
            high=min(ending.high, lattice.first + lattice.spacing * reached[-1]),
            reach=np.take(reach, nodes, mode="clip"),
            origin=lattice.first + lattice.spacing * nodes[0],
        )


def _lattices(
    sampling: ScalarLikelihood, looks: Array, goes_on: Region, thetas: Array
) -> list[Lattice]:
    """They span the outcomes of these θ. Far from every border none is needed: trials are alike."""
    span = np.array([thetas.min(), thetas.max()])
    near_borders = np.median(thetas, keepdims=True)
    if goes_on.line.size:
        n = looks[goes_on.line]
        at_borders = sampling.mle(Data(n, goes_on.place))
        near_borders = sampling.mle(Data(n, np.array(sampling.window(n, at_borders))))
    least, greatest = np.clip(span, near_borders.min(), near_borders.max())
    low = sampling.window(looks, least).low
    high = sampling.window(looks, greatest).high

    if sampling.step:
        spacing = 1.0
        added = np.diff(looks, prepend=looks[0])
        widths = [np.ptp(sampling.window(added, theta), axis=0) for theta in (least, greatest)]
        terms_a_node = np.max(widths, axis=0) + _TERMS_A_NODE
    else:
        finest = sd_between(sampling, looks, np.r_[looks[1:], 2 * looks[-1]]).min()
        spacing = finest / NODES_AN_SD
        low = least + spacing * np.floor((low - least) / spacing)  # parts of one lattice
        terms_a_node = _TERMS_A_NODE
    sizes = np.ceil((high - low) / spacing) + 1
    terms = np.sum(sizes * terms_a_node)
    if sizes.max() > MAX_NODES or terms > MAX_TERMS:
        raise ValueError(
            f"this design is too large for exact sums: it needs {sizes.max():.3g} values of the "
            f"statistic at a look and {terms:.3g} terms in all, and the limits are {MAX_NODES:.0e} "
            f"and {MAX_TERMS:.0e}. Take fewer or more evenly spaced looks, or a narrower range of "
            "theta. For very large counts, a Normal model serves"
        )
    return [
        Lattice(float(n), float(first), spacing, int(size))
        for n, first, size in zip(looks, low, sizes, strict=True)
    ]
