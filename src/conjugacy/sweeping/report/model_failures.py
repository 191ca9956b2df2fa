"""Where the fits that failed gather: in which cells, and at which true values."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from conjugacy.pages.numbers import number, percent, plural
from conjugacy.sweeping.report import rules
from conjugacy.sweeping.report.reader import (
    MOST_NAMED,
    SweepReader,
)
from conjugacy_models.checks import Array
from conjugacy_models.options import listed, option

FALSE_LEAD = 0.01
"""The chance of naming a quantity when failures have nothing to do with the true values."""

_MOST_CONVERGED = 200  # of a cell's fits, against which its failures are ranked


class TrueValues(NamedTuple):
    """Of one quantity in one cell."""

    failed: Array
    converged: Array


class Gathering(NamedTuple):
    quantity: str
    where: str
    """Such as "low". Empty if chance can explain the difference."""
    could_show: bool
    """Whether it would if the failed fits had the highest true values of all."""
    score: float
    failed: Array
    converged: Array


def gatherings(sweep: SweepReader) -> list[Gathering]:
    """For each quantity whose true value varies in a cell with failures, the clearest first."""
    by_quantity = _true_values(sweep)
    if not by_quantity:
        return []
    tests = 2 * len(by_quantity)
    limit = -scipy.special.ndtri(FALSE_LEAD / 2 / tests)
    found = [_gathering(quantity, cells, limit) for quantity, cells in by_quantity.items()]
    return sorted(found, key=lambda each: -each.score)


def _true_values(sweep: SweepReader) -> dict[str, list[TrueValues]]:
    if "failures" not in sweep.result:
        return {}
    failed = sweep.result["failures"].to_dataset()["truth"].values
    estimates = sweep.result["estimates"].to_dataset()
    truth = estimates["truth"].values
    converged = estimates["converged"].values.astype(bool)
    by_quantity: dict[str, list[TrueValues]] = {}
    # Cells that share their data tend to fail on the same data sets, which must count only once.
    hardest = sweep.rows.sort_values("failed_fits", ascending=False, kind="stable")
    distinct = hardest.drop_duplicates(["data_key", "quantity"]).index.sort_values()
    for row in distinct[np.isfinite(failed[distinct]).any(axis=1)]:
        others = truth[row][converged[row]][:_MOST_CONVERGED]
        values = TrueValues(failed[row][np.isfinite(failed[row])], others)
        if values.converged.size and np.ptp(np.concatenate(values)) > 0:
            by_quantity.setdefault(sweep.summary["quantity"].values[row], []).append(values)
    return by_quantity


def _gathering(quantity: str, cells: list[TrueValues], limit: float) -> Gathering:
    higher = _rank_score(cells)
    further = _rank_score([_distances(cell) for cell in cells])
    where = ""
    if abs(higher) > limit:
        where = "high" if higher > 0 else "low"
    elif abs(further) > limit:
        where = "far from its median" if further > 0 else "near its median"
    failed = np.concatenate([cell.failed for cell in cells])
    converged = np.concatenate([cell.converged for cell in cells])
    at_the_top = [cell._replace(failed=np.full(cell.failed.size, np.inf)) for cell in cells]
    could_show = _rank_score(at_the_top) > limit
    return Gathering(quantity, where, could_show, max(abs(higher), abs(further)), failed, converged)


def _distances(cell: TrueValues) -> TrueValues:
    centre = np.median(np.concatenate(cell))
    return TrueValues(abs(cell.failed - centre), abs(cell.converged - centre))


def _rank_score(cells: list[TrueValues]) -> float:
    """Wilcoxon's rank sum, added over cells, in standard deviations from what chance gives."""
    excess = 0.0
    variance = 0.0
    for cell in cells:
        excess += np.sign(cell.failed[:, None] - cell.converged).sum() / 2
        pairs = cell.failed.size * cell.converged.size
        variance += pairs * (cell.failed.size + cell.converged.size + 1) / 12
    return float(excess / np.sqrt(variance))


def _middle_half(values: Array) -> str:
    low, high = np.quantile(values, [0.25, 0.75])
    return number(low) if low == high else f"{number(low)} to {number(high)}"


def _no_place(gathering: Gathering) -> str:
    return "no more than by chance" if gathering.could_show else "too few to tell"


def gathering_table(found: list[Gathering]) -> pd.DataFrame:
    columns = {
        "quantity": [each.quantity for each in found],
        "failures gather where it is": [each.where or _no_place(each) for each in found],
        "failed fits": [_middle_half(each.failed) for each in found],
        "converged fits": [_middle_half(each.converged) for each in found],
    }
    return pd.DataFrame(columns)


def about_failures(sweep: SweepReader) -> list[str]:
    failed = sweep.failed_fits
    if not failed.any():
        return []
    count = f"MCMC FAILED in {failed.sum():,} of {failed.size * sweep.replications:,} fits"
    scope = "The posterior's figures"
    if failed.size > 1:
        worst = sweep.cell_name(failed.idxmax())
        count += (
            f", in {(failed > 0).sum():,} of {failed.size:,} cells "
            f"(at worst {failed.max():,} of {sweep.replications:,}, with {worst})"
        )
        scope += " there"
    sentences = [
        f"{count}.",
        f"{scope} are over all fits as sampled (mcmc_unconverged), and may be wrong.",
    ]
    if hopeless := (failed > rules.MOST_FAILED * sweep.replications).sum():
        reason = ", as" if failed.size == 1 else f" in {plural(hopeless, 'cell')}, where"
        most = percent(rules.MOST_FAILED)
        sentences.append(f"No finding rests on them{reason} over {most} failed.")
    sentences += sweep.settings.get("causes", [])
    sentences += _about_true_values(gatherings(sweep))
    if _fails_under_own_prior(sweep):
        sentences.append(
            "A vague prior can simulate data that no sampler can fit. To study data like your real "
            f"ones instead, use {option('protocol', 'posterior')}."
        )
    return [" ".join(sentences)]


def _fails_under_own_prior(sweep: SweepReader) -> bool:
    if sweep.settings.get("truth") or sweep.settings.get("simulate"):
        return False
    under_prior = sweep.rows.query("protocol == 'prior'")
    return bool((under_prior["failed_fits"] > rules.MOST_FAILED * sweep.replications).any())


def _about_true_values(found: list[Gathering]) -> list[str]:
    if not found:
        return []
    shown = [each for each in found if each.where]
    if not shown:
        if not any(each.could_show for each in found):
            return ["The failures are too few for a test to show where they gather."]
        return [
            "No true value sets the failures apart by more than chance would, though a weak link "
            "could be missed."
        ]
    first, *others = shown
    sentences = [
        f"The failures gather where the true {first.quantity} is {first.where}: its middle half "
        f"is {_middle_half(first.failed)} in failed fits, and {_middle_half(first.converged)} in "
        "the others."
    ]
    if others:
        names = listed([each.quantity for each in others], MOST_NAMED)
        sentences.append(f"They also depend on {names}.")
    return sentences
