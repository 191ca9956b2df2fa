"""Judgements as a result tree: a row for each sampler and target, and what to plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.sampling.diagnostics import rank_normalised
from conjugacy.storage.results import make_result
from conjugacy.validation import bounds, wording
from conjugacy.validation.evidence import EITHER_WAY, LEVELS
from conjugacy.validation.judging import Judgement, Trial, worst

_BINS = 40
_ERROR_NAMES = dict(zip(bounds.BOUNDED, ("mean", "sd", "cdf", "correlation"), strict=True))
_NUMBERS = [
    "draws",
    *(f"{name}_error{part}" for name in _ERROR_NAMES.values() for part in ("", "_lower", "_upper")),
    *("bound", "detectable", "draws_needed", "r_hat", "ess_bulk", "ess_per_second"),
]


def _row(trial: Trial, tolerance: float) -> dict[str, Any]:
    verdict = trial.verdict(tolerance)
    row = {"target": trial.target.name, "verdict": verdict, **dict.fromkeys(_NUMBERS, np.nan)}
    if (evidence := trial.evidence) and trial.theta is not None:
        for kind, name in _ERROR_NAMES.items():
            if errors := [bounds.error_of(statistic) for statistic in evidence.of(kind)]:
                estimate, se = max(errors, key=lambda error: abs(error.estimate))
                half = bounds.critical_value(evidence) * se
                row |= {
                    f"{name}_error": estimate,
                    f"{name}_error_lower": estimate - half,
                    f"{name}_error_upper": estimate + half,
                }
        rhat, ess = rank_normalised(np.moveaxis(trial.theta, -1, 0))
        row |= {
            "draws": evidence.draws,
            "bound": bounds.bound(evidence),
            "detectable": trial.detectable,
            "draws_needed": bounds.draws_needed(evidence, tolerance)
            if verdict == "inconclusive"
            else 0,
            "r_hat": rhat.max(),
            "ess_bulk": ess.min(),
            "ess_per_second": ess.min() / trial.seconds,
        }
    return row | {"finding": trial.finding()}


def _pictures(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """For the coordinate that looks worst: the ECDF's difference and band, and a histogram."""
    ecdf, histogram = np.full((2, LEVELS.size), np.nan), np.full((3, _BINS), np.nan)
    if trial.theta is None:
        return ecdf, histogram
    coordinate, exact = 0, trial.target.exact
    if evidence := trial.evidence:
        coordinate = min(evidence.of("cdf"), key=lambda statistic: statistic.p).where[0]
        own = np.array([s[2:4] for s in evidence.of("cdf") if s.where[0] == coordinate]).T
        ecdf = own * [[1], [bounds.critical_value(evidence, 0.01 / LEVELS.size)]]
    ends = exact.ppf(np.array([[0.002], [0.998]]))[:, coordinate]
    edges = np.linspace(ends[0], ends[1], _BINS + 1)
    if np.all(np.diff(edges) > 0):
        draws = trial.theta[..., coordinate]
        shares = (
            np.histogram(draws, edges)[0] / draws.size,
            np.diff(exact.cdf(edges[:, None])[:, coordinate]),
        )
        histogram = np.array([(edges[1:] + edges[:-1]) / 2, *(shares / np.diff(edges))])
    return ecdf, histogram


def _message(judgement: Judgement, rows: pd.DataFrame) -> str:
    verdict, tolerance = judgement.verdict, judgement.tolerance
    if verdict == "pass":
        return (
            f"pass: every error is within {rows['bound'].max():.3f} sd (tolerance {tolerance:g}). "
            f"A shift of {rows['detectable'].max():.3f} sd on any one target would have been found."
        )
    if verdict == "inconclusive":
        needs = rows.loc[rows["draws_needed"].idxmax()]
        return (
            f"inconclusive: no error was found, but errors within {tolerance:g} sd are not shown. "
            f"About {needs['draws_needed']:,.0f} more draws are needed on {needs['target']}, "
            f"which has {needs['draws']:,.0f}."
        )
    failed = rows[rows["verdict"] == "fail"].groupby("finding", sort=False)["target"]
    lines = [f"{finding} on {', '.join(names)}" for finding, names in failed]
    # An average adds nothing once most targets are named, nor without a direction once any is.
    pooled = [s for s in judgement.pooled_errors if not lines or s.where != EITHER_WAY]
    if pooled and np.mean(rows["verdict"] == "fail") <= 0.5:
        lines.insert(0, f"{wording.describe(pooled)} on average over the targets")
    return "fail: " + "\n      ".join(lines)


def tabulate(
    judgements: list[Judgement], settings: Mapping[str, Any], identity: list[str]
) -> xr.DataTree:
    tables = [
        pd.DataFrame([{"sampler": j.sampler, **_row(trial, j.tolerance)} for trial in j.trials])
        for j in judgements
    ]
    messages = [_message(*pair) for pair in zip(judgements, tables, strict=True)]
    rows = pd.concat(tables, ignore_index=True)
    ecdf, histogram = map(
        np.array, zip(*(_pictures(t) for j in judgements for t in j.trials), strict=True)
    )
    names = [judgement.sampler for judgement in judgements]
    groups = {
        "summary": xr.Dataset({name: ("row", column.to_numpy()) for name, column in rows.items()}),
        "samplers": xr.Dataset(
            {"verdict": ("name", [j.verdict for j in judgements]), "message": ("name", messages)},
            {"name": names},
        ),
        "pictures": xr.Dataset(
            {
                name: (("row", "level"), ecdf[:, i])
                for i, name in enumerate(("ecdf_difference", "band"))
            }
            | {
                name: (("row", "bin"), histogram[:, i])
                for i, name in enumerate(("x", "drawn", "exact"))
            },
            {"level": LEVELS},
        ),
    }
    labelled = (
        messages if len(names) == 1 else [f"{n}: {m}" for n, m in zip(names, messages, strict=True)]
    )
    return make_result(
        "validation",
        groups,
        settings,
        identity,
        verdict=worst(judgement.verdict for judgement in judgements),
        message="\n".join(labelled),
        detectable=rows["detectable"].max(),
        draws_needed=int(rows["draws_needed"].fillna(0).max()),
    )
