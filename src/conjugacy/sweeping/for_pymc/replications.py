"""Keep every replication of every estimator for the result, and note which cells share data."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import xarray as xr

from conjugacy.sweeping.estimators import PosteriorMean
from conjugacy.sweeping.for_pymc.rivals import UserEstimator
from conjugacy.sweeping.moments import Moments, moments_of
from conjugacy.sweeping.plan import Cell, Plan
from conjugacy.sweeping.protocols import Series
from conjugacy.sweeping.records import Listing, Records, Whose
from conjugacy_models.checks import Array

MAX_LISTED = 10**7
"""Replications × the estimators of each quantity of each cell. Each takes at most 45 bytes."""

_MOST_FAILURES = 200
_ROUNDING = 1e-12  # between the totals of the same data, added up in another order


class ReplicationStore:
    """Takes the cells one at a time, and fills its arrays in place.

    Each estimator of each of the summary's rows has a line in them. The posterior means come first.
    """

    def __init__(self, plan: Plan) -> None:
        rows = sum(len(cell.inference.quantities) for cell in plan.cells)
        lines = sum(map(_lines_of, plan.cells))
        self._replications = plan.settings.replications
        self._listed = min(self._replications, MAX_LISTED // lines)
        for note in self.notes():
            logging.getLogger("conjugacy").warning(note)

        shape = (lines, self._listed)
        self._truth = np.full((rows, self._listed), np.nan)
        self._fields = {name: np.empty(shape) for name in ("estimate", "se", "lower", "upper")}
        self._fields["rejected"] = np.empty(shape, dtype=np.float32)
        self._fields["converged"] = np.empty(shape, dtype=bool)
        self._posterior_lines = rows if plan.settings.mcmc else 0
        self._other_rows: list[int] = []
        self._other_estimators: list[str] = []
        self._lowest_truth = np.full(rows, np.inf)
        self._highest_truth = np.full(rows, -np.inf)
        self._totals_by_key: dict[str, list[dict[str, float]]] = defaultdict(list)
        self.data_keys: list[str] = []
        """By row. Two cells have the same one only if they had the same data."""

    def notes(self) -> list[str]:
        if self._listed == self._replications:
            return []
        return [
            f"A result lists at most {MAX_LISTED:,} estimates, so this one lists the first "
            f"{self._listed:,} of each cell's {self._replications:,} replications. Paired "
            "differences and bias-eliminated coverage rest on those alone. To keep more, name "
            "fewer quantities or split the grid."
        ]

    def begin_cell(self, cell: Cell, rows: Mapping[str, int]) -> None:
        """`rows` are the summary's, by quantity."""
        self._data_key = cell.data_key
        self._rows = rows
        self._lines: dict[Whose, int] = {}
        self._totals: dict[str, float] = defaultdict(float)

    def add(self, start: int, listing: Listing) -> None:
        for name, total in listing.data_totals.items():
            self._totals[name] += total
        for whose, records in listing.records.items():
            row = self._rows[whose.quantity]
            self._lowest_truth[row] = min(self._lowest_truth[row], records.truth.min())
            self._highest_truth[row] = max(self._highest_truth[row], records.truth.max())
            if start < self._listed:
                kept = records.take(slice(self._listed - start))
                place = slice(start, start + kept.truth.size)
                self._truth[row, place] = kept.truth
                for name, values in self._fields.items():
                    values[self._line(whose), place] = getattr(kept, name)

    def _line(self, whose: Whose) -> int:
        row = self._rows[whose.quantity]
        if whose not in self._lines and whose.estimator == PosteriorMean.name:
            self._lines[whose] = row
        elif whose not in self._lines:
            self._lines[whose] = self._posterior_lines + len(self._other_rows)
            self._other_rows.append(row)
            self._other_estimators.append(whose.estimator)
        return self._lines[whose]

    def coverage_less_bias(self) -> dict[Series, Moments]:
        """Of the current cell's intervals."""
        kind = "covered_less_bias"
        found = {}
        for whose, line in self._lines.items():
            fields = {name: values[line] for name, values in self._fields.items()}
            records = Records(truth=self._truth[self._rows[whose.quantity]], **fields)
            given = records.gives(kind)
            if given.any():
                found[Series(*whose, kind)] = moments_of(records.take(given).series(kind))
        return found

    def constant_truths(self) -> dict[int, float]:
        """By row, the current cell's true values that were the same in every replication."""
        lowest, highest = self._lowest_truth, self._highest_truth
        return {row: lowest[row] for row in self._rows.values() if lowest[row] == highest[row]}

    def finish_cell(self) -> None:
        """A key comes from a few trial data sets, and two processes may part only in rare ones."""
        variants = self._totals_by_key[self._data_key]
        matches = [index for index, other in enumerate(variants) if _agree(self._totals, other)]
        variant = matches[0] if matches else len(variants)
        if not matches:
            variants.append(self._totals)
        self.data_keys += [f"{self._data_key}-{variant}"] * len(self._rows)

    def groups(self, labels: xr.Coordinates) -> dict[str, xr.Dataset]:
        split = self._posterior_lines
        estimates = {"truth": self._truth}
        groups = {}
        if split:
            estimates |= {name: values[:split] for name, values in self._fields.items()}
            if not estimates["converged"].all():
                failures = {"truth": _first_failures(self._truth, estimates["converged"])}
                groups["failures"] = _labelled(labels, failures, "failure")
        groups["estimates"] = _labelled(labels, estimates, "replication")
        groups["other_estimates"] = xr.Dataset(
            {name: (("line", "replication"), each[split:]) for name, each in self._fields.items()},
            coords={
                "row": ("line", self._other_rows),
                "estimator": ("line", np.array(self._other_estimators, dtype=object)),
            },
        )
        return groups


def _lines_of(cell: Cell) -> int:
    return sum(
        len(each.quantities if isinstance(each, UserEstimator) else cell.inference.quantities)
        for each in cell.estimators
    )


def _agree(totals: Mapping[str, float], others: Mapping[str, float]) -> bool:
    shared = totals.keys() & others.keys()
    return all(math.isclose(totals[name], others[name], rel_tol=_ROUNDING) for name in shared)


def _first_failures(truth: Array, converged: Array) -> Array:
    """For each row, the true values at which its first fits failed, and then NaN."""
    most = min(np.count_nonzero(~converged, axis=1).max(), _MOST_FAILURES)
    failures = np.full((len(truth), most), np.nan)
    for row in np.flatnonzero(~converged.all(axis=1)):
        values = truth[row, ~converged[row]][:most]
        failures[row, : values.size] = values
    return failures


def _labelled(labels: xr.Coordinates, arrays: Mapping[str, Array], dim: str) -> xr.Dataset:
    """An axis of the grid gives way to a variable of the same name, such as `lower`."""
    labelled = labels.to_dataset().drop_vars(list(arrays), errors="ignore")
    return labelled.assign({name: (("cell", dim), values) for name, values in arrays.items()})
