"""A verdict and the errors behind it, in words. What follows ± is one standard error."""

from collections.abc import Sequence

import pandas as pd

from conjugacy.validation.evidence import Statistic
from conjugacy.validation.features import LEVELS
from conjugacy.validation.verdicts import Judgement, Trial
from conjugacy_models.distributions.base import MAX_SCORE
from conjugacy_models.options import listed, option

# The first tier that has an error explains the ones below it.
_TIERS = (
    ("start", "chain", "mean", "variance", "correlation"),
    ("conditional mean", "conditional variance"),
)
_RESTATED = ("variance", "correlation")


def message(judgement: Judgement, rows: pd.DataFrame) -> str:
    """The verdict on one sampler and its reasons, from its rows of the summary."""
    if judgement.verdict == "fail":
        return "fail: " + "\n      ".join(_failures(judgement, rows))
    if judgement.verdict == "inconclusive":
        return f"inconclusive: {_what_is_lacking(judgement, rows)}."
    bound = rows["bound"].max()
    return (
        f"pass: no error was found, and every error is within {bound:.2g} sd "
        f"(tolerance {judgement.tolerance:g})."
    )


def _what_is_lacking(judgement: Judgement, rows: pd.DataFrame) -> str:
    if obstacle := judgement.trials[0].obstacle:
        return obstacle
    neediest = rows.loc[rows["draws_needed"].idxmax()]
    lacking = (
        f"no error was found, but errors within {judgement.tolerance:g} sd are not shown. "
        f"About {neediest['draws_needed']:,.0f} more draws are needed on {neediest['target']}, "
        f"which has {neediest['draws']:,.0f}"
    )
    if judgement.budget is None:
        return lacking
    return f"{lacking}. To settle it, pass {option('budget', judgement.next_budget)}"


def _failures(judgement: Judgement, rows: pd.DataFrame) -> list[str]:
    failed = rows[rows["verdict"] == "fail"]
    lines = []
    for finding, names in failed.groupby("finding", sort=False)["target"]:
        where = "every target" if len(names) == len(rows) > 2 else ", ".join(names)
        lines.append(f"{finding} on {where}")
    # An average adds nothing once most targets are named.
    if judgement.pooled_errors and len(failed) <= len(rows) / 2:
        others = "other targets" if lines else "targets"
        lines.append(f"{_describe(judgement.pooled_errors)} on average over the {others}")
    return lines


def finding(trial: Trial) -> str:
    """What is wrong on one target, if anything is."""
    if trial.errors and not trial.defect:
        return _describe(trial.errors, trial.target.coordinate_names)
    return trial.defect or trial.obstacle or ""


def largest(errors: Sequence[Statistic]) -> Statistic:
    return max(errors, key=lambda error: abs(error.estimate))


def named_errors(errors: Sequence[Statistic]) -> list[Statistic]:
    """The errors that a finding names, at most one of a kind."""
    by_kind = _one_of_each_kind(errors)
    if len(by_kind) > 1 and "start" in by_kind and not _start_stands_out(by_kind):
        del by_kind["start"]
    tiers = ([by_kind[kind] for kind in tier if kind in by_kind] for tier in _TIERS)
    chosen = next(filter(None, tiers), list(by_kind.values())[:1])
    extreme = by_kind.get("extreme")
    if extreme and extreme.estimate >= MAX_SCORE and extreme not in chosen:
        chosen.insert(0, extreme)  # such a draw alone can explain the rest
    return chosen


def _describe(errors: Sequence[Statistic], coordinate_names: Sequence[str] = ()) -> str:
    return "; ".join(_sentence(error, coordinate_names) for error in named_errors(errors))


def _one_of_each_kind(errors: Sequence[Statistic]) -> dict[str, Statistic]:
    """The clearest kind first. A wrong mean alone also trips the tests of squares and products."""
    by_kind: dict[str, list[Statistic]] = {}
    has_wrong_mean = any(error.label.kind == "mean" for error in errors)
    for error in sorted(errors, key=lambda error: -abs(error.score)):
        is_an_echo = error.label.kind in _RESTATED and abs(error.estimate) < 4 * error.se
        if not (has_wrong_mean and is_an_echo):
            by_kind.setdefault(error.label.kind, []).append(error)
    return {kind: _representative(own) for kind, own in by_kind.items()}


def _representative(errors: Sequence[Statistic]) -> Statistic:
    """The largest, or the average over the coordinates if the largest is no different."""
    worst = largest(errors)
    average = next((error for error in errors if not error.label.coordinates), worst)
    return average if abs(worst.estimate - average.estimate) < 3 * worst.se else worst


def _start_stands_out(by_kind: dict[str, Statistic]) -> bool:
    """Draws that are wrong throughout are wrong at the start too, which is no sign of warm-up."""

    def error_in(*kinds: str) -> float:
        return max((abs(by_kind[kind].estimate) for kind in kinds if kind in by_kind), default=0)

    shift = error_in("mean", "conditional mean")
    spread = 1 + error_in("variance", "conditional variance")
    if shift == 0 and spread == 1:
        return True
    return 1 + by_kind["start"].estimate > 2.4 * (shift**2 + spread**2) ** 0.5


def _sentence(statistic: Statistic, coordinate_names: Sequence[str]) -> str:
    label = statistic.label
    estimate = statistic.estimate
    se = statistic.se
    of = ""
    if len(coordinate_names) > 1 and label.coordinates:
        of = f" of {listed(coordinate_names[index] for index in label.coordinates)}"
    in_sd = f"{abs(estimate):.{decimal_places(se)}f} ± {se:.{decimal_places(se)}f}"
    percent = f"{abs(estimate):.{decimal_places(se) - 2}%} ± {se:.{decimal_places(se) - 2}%}"
    signed = f"{estimate:+.{decimal_places(se)}f} ± {se:.{decimal_places(se)}f}"
    height = "too high" if estimate > 0 else "too low"
    size = "too large" if estimate > 0 else "too small"
    given = "given the coordinates before it"

    match label.kind:
        case "mean":
            return f"mean{of} {in_sd} sd {height}"
        case "variance":
            return f"sd{of} {percent} {size}"
        case "correlation":
            return f"correlation{of} {in_sd} {height}"
        case "skew":
            return f"draws{of} skewed to the {'right' if estimate > 0 else 'left'} by {in_sd}"
        case "tails":
            return f"tails{of} too {'heavy' if estimate > 0 else 'light'} (kurtosis {signed})"
        case "cdf":
            level = LEVELS[label.detail[0]]
            places = decimal_places(se) - 2
            return (
                f"CDF{of} wrong: {level + estimate:z.{places}%} ± {se:.{places}%} of draws are "
                f"below the exact {level:.1%} point"
            )
        case "conditional mean":
            return f"joint shape wrong: mean{of}, {given}, {in_sd} sd {height}"
        case "conditional variance":
            return f"joint shape wrong: sd{of or ' of each'}, {given}, {percent} {size}"
        case "conditional shape":
            return f"joint shape wrong: distribution{of}, {given} (its test is {signed}, not 0)"
        case "dependence":
            return f"joint shape wrong: dependence{of} (its test is {signed}, not 0)"
        case "shared spread":
            how = "often" if estimate > 0 else "seldom"
            return f"joint shape wrong: coordinates are extreme together too {how} ({signed})"
        case "mean either way" | "variance either way":
            what = "mean" if label.kind == "mean either way" else "sd"
            return f"{what} off in either direction by {estimate:.1f} standard errors"
        case "extreme":
            return f"a draw lies {estimate:.1f} sd or more into a tail, too far for this many draws"
        case "start":
            return (
                f"chains start {1 + estimate:.1f} sd from the centre, "
                "as if warm-up were returned as draws"
            )
    return f"chain {label.detail[0]} is {in_sd} sd {height}"


def decimal_places(se: float) -> int:
    """Decimal places: three, or as many as show the standard error."""
    return next((places for places in range(3, 8) if se >= 2 * 10.0**-places), 8)
