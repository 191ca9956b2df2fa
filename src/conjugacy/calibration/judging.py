"""From the replications' ranks to a verdict, its message and its tables."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from conjugacy.calibration import uniformity, wording
from conjugacy.calibration.ranks import Ranks, allowance
from conjugacy.calibration.uniformity import LEVELS, MEDIAN, USUAL_INTERVAL, Tests
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy_models.checks import Array
from conjugacy_models.options import option

FEWEST_REPLICATIONS = 100
MOST_UNCONVERGED = 0.01
CONSTANT = "constant"
"""In place of a verdict, for a quantity that never differs from its true value."""

_MOST_FINDINGS = 8

type Verdict = Literal["pass", "fail", "inconclusive"]


class Judgement(NamedTuple):
    verdict: Verdict
    message: str
    summary: xr.Dataset
    ecdf: xr.Dataset
    detectable: uniformity.Detectable


def judge(
    labels: Sequence[str], ranks: Ranks, converged: Array, truth_is_sound: bool = True
) -> Judgement:
    """Every fit counts, since dropping those that failed would itself bend the ranks.

    If the true values are not sound, ranks that are not uniform show nothing about the refits.
    """
    replications = len(converged)
    varies = ~ranks.all_tied.all(axis=0)
    tests = Tests(replications, int(varies.sum()), allowance(ranks.independent_draws))
    thinned = uniformity.count_ranks(ranks.thinned)
    as_sampled = uniformity.count_ranks(ranks.as_sampled)
    failed = tests.failed(thinned) & varies[:, None] & truth_is_sound
    evidence = tests.evidence(thinned)

    findings = {}
    for row in np.argsort(-evidence.max(axis=1), kind="stable"):
        if failed[row].any():
            counts = wording.Counts(
                thinned[row], as_sampled[row], failed[row], evidence[row], replications
            )
            findings[labels[row]] = wording.finding(labels[row], counts)

    doubts = _doubts(converged, truth_is_sound, tests)
    otherwise: Verdict = "inconclusive" if doubts else "pass"
    verdict: Verdict = "fail" if findings else otherwise
    detectable = tests.detectable()
    tested = _in_words(
        [label for label, is_tested in zip(labels, varies, strict=True) if is_tested]
    )
    scope = f"{replications:,} replication{'' if replications == 1 else 's'} of {tested}"
    if findings:
        lines = _failure(scope, list(findings.values()), converged)
    elif doubts:
        lines = [f"Inconclusive: no error is shown by {scope}, but that does not clear them."]
        lines += doubts
    else:
        lines = [f"Pass: no error was found in {scope}.", wording.sensitivity(detectable)]

    def tested_only(values: Array) -> Array:
        return np.where(varies, values, np.nan)

    errors = uniformity.standard_error(as_sampled, replications)
    columns = {
        "verdict": np.select([failed.any(axis=1), varies], ["fail", otherwise], CONSTANT),
        "coverage": tested_only(as_sampled[:, USUAL_INTERVAL] / replications),
        "coverage_mcse": tested_only(errors[:, USUAL_INTERVAL]),
        "below_median": tested_only(as_sampled[:, MEDIAN] / replications),
        "below_median_mcse": tested_only(errors[:, MEDIAN]),
        "p_value": tested_only(tests.p_values(thinned)),
        "evidence": tested_only(evidence.max(axis=1)),
        "finding": np.array([findings.get(label, "") for label in labels]),
    }
    summary = xr.Dataset(
        {name: ("quantity", column) for name, column in columns.items()}, {"quantity": list(labels)}
    )
    return Judgement(verdict, "\n".join(lines), summary, _ecdf(labels, thinned, tests), detectable)


def _in_words(labels: Sequence[str]) -> str:
    names = [label for label in labels if label != LOG_LIKELIHOOD]
    parts = names if len(names) == 1 else [f"{len(names):,} quantities"]
    if LOG_LIKELIHOOD in labels:
        parts = [*parts, wording.LOG_LIKELIHOOD_IN_WORDS]
    return " and ".join(parts)


def _has_too_many_failures(converged: Array) -> bool:
    return bool(np.count_nonzero(~converged) > MOST_UNCONVERGED * len(converged))


def _unconverged(converged: Array) -> str:
    return f"{np.count_nonzero(~converged):,} of {len(converged):,} fits did not converge"


def _doubts(converged: Array, truth_is_sound: bool, tests: Tests) -> list[str]:
    """The reasons, short of an error, why this cannot be a pass."""
    doubts = []
    if not truth_is_sound:
        doubts.append(
            "The fit to the real data did not converge, so the true values may not follow the "
            f"posterior. Reparametrise the model, or use {option('protocol', 'prior')}."
        )
    if _has_too_many_failures(converged):
        doubts.append(
            f"{_unconverged(converged)}, and a pass allows {MOST_UNCONVERGED:.0%}. Reparametrise "
            f"the model, narrow a vague prior, or raise {option('tune')} and {option('draws')}."
        )
    if tests.replications < FEWEST_REPLICATIONS:
        doubts.append(f"A pass needs at least {FEWEST_REPLICATIONS} replications.")
    if not tests.quantities:
        doubts.append("No draw differs from its true value, so there is nothing to rank.")
    return doubts


def _failure(scope: str, findings: Sequence[str], converged: Array) -> list[str]:
    lines = [f"Fail: an error is shown by {scope}.", *findings[:_MOST_FINDINGS]]
    if len(findings) > _MOST_FINDINGS:
        lines.append(f"The summary has {len(findings) - _MOST_FINDINGS:,} more.")
    if _has_too_many_failures(converged):
        lines.append(
            f"{_unconverged(converged)}, so the cause may be chains that miss part of the "
            "posterior, or runs that are too short."
        )
    return lines


def _ecdf(labels: Sequence[str], counts: Array, tests: Tests) -> xr.Dataset:
    """The share of ranks below each level, and the least and the most that pass."""
    levels = slice(LEVELS.size)
    return xr.Dataset(
        {
            "share": (("quantity", "level"), counts[:, levels] / tests.replications),
            "lower": ("level", tests.fewest[levels] / tests.replications),
            "upper": ("level", tests.most[levels] / tests.replications),
        },
        {"quantity": list(labels), "level": LEVELS},
    )


def worst_first(summary: xr.Dataset, most: int) -> Array:
    """Rows of a summary: the log likelihood, and then the quantities furthest from uniform."""
    evidence = summary["evidence"].fillna(-1).values
    priority = np.where(summary["quantity"].values == LOG_LIKELIHOOD, np.inf, evidence)
    return np.argsort(-priority, kind="stable")[:most]
