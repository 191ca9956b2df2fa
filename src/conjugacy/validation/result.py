"""Judgements as a result tree: a row for each sampler and target, and what to plot."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from conjugacy.sampling.diagnostics import rank_normalised
from conjugacy.storage.results import make_result
from conjugacy.validation import findings
from conjugacy.validation.evidence import Bounds
from conjugacy.validation.features import LEVELS, score_at
from conjugacy.validation.verdicts import Judgement, Trial, worst
from conjugacy_models.checks import Array

_BINS = 40
_PLOTTED_SCORES = np.array([-2.88, 2.88])  # all but 0.4% of the posterior
_ERROR_NAMES = {"mean": "mean", "variance": "sd", "cdf": "cdf", "correlation": "correlation"}
_ERROR_PARTS = ("", "_lower", "_upper", "_se")
_NUMBERS = [
    "draws",
    *(f"{name}_error{part}" for name in _ERROR_NAMES.values() for part in _ERROR_PARTS),
    *("bound", "detectable", "draws_needed", "r_hat", "ess_bulk", "ess_per_second"),
]


def tabulate(
    judgements: list[Judgement], settings: Mapping[str, object], identity: list[str]
) -> xr.DataTree:
    names = [judgement.sampler for judgement in judgements]
    verdicts = [judgement.verdict for judgement in judgements]
    trials = [trial for judgement in judgements for trial in judgement.trials]
    tables = []
    messages = []
    for judgement in judgements:
        table = pd.DataFrame([_row(trial, judgement.tolerance) for trial in judgement.trials])
        table.insert(0, "sampler", judgement.sampler)
        tables.append(table)
        messages.append(findings.message(judgement, table))
    rows = pd.concat(tables, ignore_index=True)
    groups = {
        "summary": xr.Dataset({name: ("row", column.to_numpy()) for name, column in rows.items()}),
        "samplers": xr.Dataset(
            {"verdict": ("name", verdicts), "message": ("name", messages)}, {"name": names}
        ),
        "pictures": _picture_group(trials),
    }
    if len(names) > 1:
        messages = [f"{name}: {message}" for name, message in zip(names, messages, strict=True)]
    result = make_result(
        "validation",
        groups,
        settings,
        identity,
        verdict=worst(verdicts),
        message="\n".join(messages),
        detectable=rows["detectable"].max(),
        draws_needed=int(rows["draws_needed"].fillna(0).max()),
        budget_needed=max(judgement.next_budget for judgement in judgements),
    )
    # An exception belongs to this process, and is not saved with the result.
    result.encoding["raised"] = next((trial.raised for trial in trials if trial.raised), None)
    return result


def _row(trial: Trial, tolerance: float) -> dict[str, str | float]:
    numbers = dict.fromkeys(_NUMBERS, np.nan)
    if trial.bounds and trial.kept is not None and not trial.defect:
        rhats, kept_ess = rank_normalised(np.moveaxis(trial.kept, -1, 0))
        all_are_kept = trial.kept[..., 0].size == trial.draws
        ess = kept_ess.min() if all_are_kept else trial.bounds.ess
        numbers |= _errors(trial, trial.bounds)
        numbers |= {
            "draws": trial.draws,
            "bound": trial.bounds.reach(),
            "detectable": trial.detectable,
            "draws_needed": trial.draws_needed(tolerance),
            "r_hat": rhats.max(),
            "ess_bulk": ess,
            "ess_per_second": ess / trial.seconds if trial.seconds else np.nan,
        }
    return {
        "target": trial.target.name,
        "verdict": trial.verdict(tolerance),
        **numbers,
        "finding": findings.finding(trial),
    }


def _errors(trial: Trial, bounds: Bounds) -> dict[str, float]:
    """Of each kind, the error that the finding names, or else the largest."""
    named = {error.label.kind: error for error in findings.named_errors(trial.errors)}
    columns = {}
    for kind, name in _ERROR_NAMES.items():
        if measured := bounds.statistics(kind):
            error = named.get(kind) or findings.largest(measured)
            half = bounds.critical_value() * error.se
            columns[f"{name}_error"] = error.estimate
            columns[f"{name}_error_lower"] = error.estimate - half
            columns[f"{name}_error_upper"] = error.estimate + half
            columns[f"{name}_error_se"] = error.se
    return columns


class _Pictures(NamedTuple):
    ecdf_difference: Array = np.full(LEVELS.size, np.nan)
    band: Array = np.full(LEVELS.size, np.nan)
    x: Array = np.full(_BINS, np.nan)
    drawn: Array = np.full(_BINS, np.nan)
    exact: Array = np.full(_BINS, np.nan)


def _picture_group(trials: list[Trial]) -> xr.Dataset:
    pictures = [_pictures(trial) for trial in trials]
    variables = {}
    for name in _Pictures._fields:
        axis = "level" if name in ("ecdf_difference", "band") else "bin"
        variables[name] = (("row", axis), np.array([getattr(own, name) for own in pictures]))
    names = [trial.target.coordinate_names[_worst_coordinate(trial)] for trial in trials]
    return xr.Dataset(variables, {"level": LEVELS}).assign(coordinate=("row", names))


def _pictures(trial: Trial) -> _Pictures:
    """For the worst coordinate: the ECDF's difference and band, and a histogram."""
    pictures = _Pictures()
    if trial.kept is None:
        return pictures
    coordinate = _worst_coordinate(trial)
    if trial.bounds and not trial.defect:
        cdf = trial.bounds.statistics("cdf")
        own = [statistic for statistic in cdf if statistic.label.coordinates == (coordinate,)]
        simultaneous = trial.bounds.critical_value(0.01 / LEVELS.size)
        pictures = pictures._replace(
            ecdf_difference=np.array([statistic.estimate for statistic in own]),
            band=simultaneous * np.array([statistic.se for statistic in own]),
        )
    margin = trial.target.margins[coordinate]
    low, high = margin.domain.constrain(margin.from_normal(_PLOTTED_SCORES))
    edges = np.linspace(low, high, _BINS + 1)
    widths = np.diff(edges)
    if not np.all(widths > 0):
        return pictures
    draws = trial.kept[..., coordinate]
    counts, _ = np.histogram(draws, edges)
    return pictures._replace(
        x=edges[:-1] + widths / 2,
        drawn=counts / draws.size / widths,
        exact=np.diff(scipy.special.ndtr(score_at(edges, margin))) / widths,
    )


def _worst_coordinate(trial: Trial) -> int:
    """That of the largest error in the CDF, among the demonstrated ones if there are any."""
    if trial.bounds is None or trial.defect:
        return 0
    shown = [error for error in trial.errors if error.label.kind == "cdf"]
    return findings.largest(shown or trial.bounds.statistics("cdf")).label.coordinates[0]
