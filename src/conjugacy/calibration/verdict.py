"""From the replications' ranks to a verdict, its message and its tables."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from conjugacy.calibration import uniformity
from conjugacy.calibration.ranks import Ranks, allowance
from conjugacy.calibration.uniformity import (
    EXPECTED,
    IS_INTERVAL,
    LEVELS,
    MEDIAN,
    USUAL_INTERVAL,
    Tests,
)
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy_models.checks import Array
from conjugacy_models.options import option

FEWEST_REPLICATIONS = 100
MOST_UNCONVERGED = 0.01
CONSTANT = "constant"
"""In place of a verdict, for a quantity that never differs from its true value."""

_MOST_FINDINGS = 8

type Verdict = Literal["pass", "fail", "inconclusive"]

_LOG_LIKELIHOOD_IN_WORDS = "the joint log likelihood"


class Judgement(NamedTuple):
    verdict: Verdict
    message: str
    summary: xr.Dataset
    ecdf: xr.Dataset
    detectable: uniformity.Detectable


def judge(
    labels: Sequence[str],
    ranks: Ranks,
    converged: Array,
    truth_is_sound: bool = True,
    from_prior: bool = False,
    causes: Sequence[str] = (),
) -> Judgement:
    """Every fit counts, since dropping those that failed would itself bend the ranks.

    If the true values are not sound, ranks that are not uniform show nothing about the refits.
    `from_prior` says that they were drawn from the prior of the model that is fitted, and
    `causes` why fits failed.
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
            counts = _Counts(
                thinned[row], as_sampled[row], failed[row], evidence[row], replications
            )
            findings[labels[row]] = _finding(labels[row], counts)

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
        lines = [f"Pass: no error was found in {scope}.", _sensitivity(detectable)]
    if _has_too_many_failures(converged) and causes:
        lines.append(" ".join(causes))
    if from_prior and _has_too_many_failures(converged):
        lines.append(
            "A vague prior can simulate data that no sampler can fit. To test the model near your "
            f"real data instead, use {option('protocol', 'posterior')}."
        )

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


def _has_too_many_failures(converged: Array) -> bool:
    return bool(np.count_nonzero(~converged) > MOST_UNCONVERGED * len(converged))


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


# What was found, in words.


class _Counts(NamedTuple):
    """One quantity's ranks in each range of the tests."""

    thinned: Array
    as_sampled: Array
    failed: Array
    evidence: Array
    replications: int

    def is_excess(self, test: int) -> bool:
        return bool(self.thinned[test] > EXPECTED[test] * self.replications)

    def measured(self, test: int) -> str:
        """The figure for the draws as a user would get them, without thinning."""
        count = self.as_sampled[test]
        error = uniformity.standard_error(count, self.replications)
        return share_with_error(count / self.replications, float(error))


def _finding(label: str, counts: _Counts) -> str:
    """The fault with the most evidence, quoted at the median or the 95% interval if that fails."""
    name = _LOG_LIKELIHOOD_IN_WORDS if label == LOG_LIKELIHOOD else label
    test = int(np.argmax(np.where(counts.failed, counts.evidence, -1)))
    usual = USUAL_INTERVAL if IS_INTERVAL[test] else MEDIAN
    if counts.failed[usual] and counts.is_excess(usual) == counts.is_excess(test):
        test = usual
    measured = counts.measured(test)

    if IS_INTERVAL[test]:
        fault = "wide" if counts.is_excess(test) else "narrow"
        return f"intervals for {name} are too {fault}: {_level(test)} covers {measured}"
    fault = "high" if counts.is_excess(test) else "low"
    if test != MEDIAN:
        return (
            f"the posterior's {_level(test)} point for {name} is too {fault}: the true value is "
            f"below it in {measured} of fits"
        )
    seen = f"is below the posterior median in {measured} of fits, not 50%"
    if label == LOG_LIKELIHOOD:
        comparison = "better" if counts.is_excess(test) else "worse"
        return (
            f"the draws fit the data {comparison} than the true values do: the true joint log "
            f"likelihood {seen}"
        )
    return f"estimates of {name} are too {fault}: the true value {seen}"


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


def _sensitivity(detectable: uniformity.Detectable) -> str:
    """The smallest errors that the tests would find."""
    errors = []
    if math.isfinite(detectable.bias):
        errors.append(f"a bias of {detectable.bias:g} posterior sd")
    if math.isfinite(detectable.narrowing):
        covered = uniformity.coverage_when_narrowed(detectable.narrowing)
        errors.append(
            f"intervals {detectable.narrowing:.0%} too narrow "
            f"({_level(USUAL_INTERVAL)} covering {covered:.1%})"
        )
    if math.isfinite(detectable.widening):
        errors.append(f"intervals {detectable.widening:.0%} too wide")
    if not errors:
        return "No error of a usual kind would be found reliably."
    return (
        f"The smallest errors that it would find at least {10 * uniformity.POWER:g} times in 10, "
        f"in any one quantity with a Normal posterior: {'; '.join(errors)}."
    )


def _in_words(labels: Sequence[str]) -> str:
    names = [label for label in labels if label != LOG_LIKELIHOOD]
    parts = names if len(names) == 1 else [f"{len(names):,} quantities"]
    if LOG_LIKELIHOOD in labels:
        parts = [*parts, _LOG_LIKELIHOOD_IN_WORDS]
    return " and ".join(parts)


def _unconverged(converged: Array) -> str:
    return f"{np.count_nonzero(~converged):,} of {len(converged):,} fits did not converge"


def _level(test: int) -> str:
    return f"{100 * EXPECTED[test]:g}%"


def share_with_error(share: float, error: float) -> str:
    """
    >>> share_with_error(0.881, 0.0102), share_with_error(0.9512, 0.0068)
    ('88% ± 1%', '95.1% ± 0.7%')
    """
    places = max(0, -math.floor(math.log10(float(f"{100 * error:.1g}"))))
    return f"{share:.{places}%} ± {error:.{places}%}"
