"""All that is kept of a stretch of replications. Stretches merge, and give a cell's figures."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugacy.storage.folder import digest
from conjugacy.storage.work import Arrays
from conjugacy.sweeping.fit_checks import FitChecks, KeptFits
from conjugacy.sweeping.listing import Listing
from conjugacy.sweeping.moments import Moments, SimulatedFigure, is_dominated, merge, moments_of
from conjugacy.sweeping.protocols import DataSets, FigureName, Series
from conjugacy.sweeping.series import MEASURES_OF
from conjugacy_models.checks import Array

_RATES = ("covered", "rejected")


class MethodFigure(NamedTuple):
    name: FigureName
    method: str
    figure: SimulatedFigure
    dominated: bool = False


class Tally(NamedTuple):
    moments: Mapping[Series, Moments]
    only_outcome: str
    """A digest of the data if every replication gave the same, and otherwise empty."""
    checks: FitChecks | None = None
    kept: KeptFits | None = None
    listing: Listing | None = None

    def merge(self, later: "Tally") -> "Tally":
        moments = {name: merge(own, later.moments[name]) for name, own in self.moments.items()}
        only_outcome = self.only_outcome if self.only_outcome == later.only_outcome else ""
        checks = self.checks.merge(later.checks) if self.checks and later.checks else None
        listing = self.listing.merge(later.listing) if self.listing and later.listing else None
        return Tally(moments, only_outcome, checks, self.kept, listing)

    def figures(self, unseen: Mapping[Series, Array]) -> list[MethodFigure]:
        """`unseen` holds the series at an outcome that could have occurred, and never did."""
        any_fit_failed = self.checks is not None and self.checks.failed_fits > 0
        figures = []
        for series, seen in self.moments.items():
            missed = unseen.get(series._replace(method="simulated"))
            for measure, summarise in MEASURES_OF[series.kind].items():
                figure = summarise(seen)
                # A rate's own error already allows for one contrary replication.
                if missed is not None and series.kind not in _RATES:
                    with_missed = summarise(merge(seen, moments_of(missed)))
                    figure = figure._replace(mcse=with_missed.mcse)
                name = FigureName(series.quantity, series.estimator, measure)
                centre = seen.mean if measure == "variance" else 0.0
                dominated = series.kind not in _RATES and is_dominated(seen, centre)
                method = series.method
                # Dropping the fits that failed would bias the figure.
                if method == "mcmc" and any_fit_failed:
                    figures.append(MethodFigure(name, method, SimulatedFigure(np.nan, np.nan)))
                    method = "mcmc_unconverged"
                figures.append(MethodFigure(name, method, figure, dominated))
        return figures

    def to_arrays(self) -> Arrays:
        arrays = {
            "series": np.array(list(self.moments)),
            "moments": np.array(list(self.moments.values())),
            "only_outcome": np.array(self.only_outcome),
        }
        for record in (self.checks, self.kept, self.listing):
            if record:
                arrays |= record._asdict()
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Tally":
        rows = zip(arrays["series"].tolist(), arrays["moments"], strict=True)
        moments = {Series(*name): Moments(*values) for name, values in rows}
        only_outcome = arrays["only_outcome"].item()
        checks = _record(FitChecks, arrays)
        kept = _record(KeptFits, arrays)
        return cls(moments, only_outcome, checks, kept, _record(Listing, arrays))


def with_shrinkage(
    figures: list[MethodFigure], prior_variances: Mapping[str, SimulatedFigure]
) -> list[MethodFigure]:
    """Each mean posterior variance becomes its share of the prior's, or is left out."""
    result = []
    for each in figures:
        if each.name.measure != "posterior_variance":
            result.append(each)
        elif prior := prior_variances.get(each.name.quantity):
            share = each.figure.value / prior.value
            mcse = np.hypot(each.figure.mcse, share * prior.mcse) / prior.value
            name = each.name._replace(measure="shrinkage")
            result.append(each._replace(name=name, figure=SimulatedFigure(share, mcse)))
    return result


def _record[R: (FitChecks, KeptFits, Listing)](kind: type[R], arrays: Arrays) -> R | None:
    if not arrays.keys() >= set(kind._fields):
        return None
    return kind(**{field: arrays[field] for field in kind._fields})


def only_outcome_of(data: DataSets) -> str:
    if any(np.any(values != values[0]) for values in data.values()):
        return ""
    return digest({name: values[0].tolist() for name, values in data.items()})
