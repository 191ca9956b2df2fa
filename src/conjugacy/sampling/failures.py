"""Why fits of a user's model did not converge, in words."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from conjugacy import defaults
from conjugacy.sampling.diagnostics import HOPELESS_ESS, MAX_RHAT, MIN_ESS
from conjugacy.sampling.samplers import Sampler
from conjugacy_models.checks import Array
from conjugacy_models.options import listed

FITS_TO_GIVE_UP = 32

_MOST_NAMED = 3
_CAUSES = {
    "modes": (
        "there are signs of several modes, which the draws may not weigh rightly (see {}). Order "
        "or constrain such variables, or ask only for quantities that the modes share"
    ),
    "adrift": (
        "the chains did not settle on {}. Check that the data or a proper prior pin that down"
    ),
    "slow": "the chains mixed too slowly, worst for {}",
    "diverged": "too many trajectories diverged, as they do at a wall or in a narrow neck",
}


def blame(by_fit: Mapping[str, Array], labels: Sequence[str]) -> Array:
    """For each fit that failed: the cause, and the variable at fault. The labels are a draw's."""
    has_mixed = (by_fit["min_ess"] >= MIN_ESS) & (by_fit["max_rhat"] <= MAX_RHAT)
    is_stuck = np.nan_to_num(by_fit["min_ess"]) < HOPELESS_ESS
    conditions = [by_fit["several_modes"], is_stuck, ~has_mixed]
    kinds = np.select(conditions, ["modes", "adrift", "slow"], "diverged")
    failed = np.flatnonzero(~by_fit["converged"])
    pairs = [(kinds[fit], labels[by_fit["worst"][fit]].partition("[")[0]) for fit in failed]
    return np.array(pairs, dtype=str).reshape(-1, 2)


def should_give_up(sampler: Sampler, fits: int, blamed: Array) -> bool:
    """Whether a job's first fits all failed, and in most the chains did not even settle.

    Any sampler but the default may be on trial, and its results are wanted however it fails.
    """
    adrift = sum(kind == "adrift" for kind, _ in blamed)
    have_all_failed = len(blamed) == fits >= FITS_TO_GIVE_UP
    return have_all_failed and 2 * adrift > fits and sampler == Sampler(defaults.SAMPLER)


def causes(blamed: Iterable[Array]) -> list[str]:
    """A sentence for each cause among rows of `blame`."""
    names: dict[str, Counter[str]] = {kind: Counter() for kind in _CAUSES}
    for kind, variable in blamed:
        names[kind][str(variable)] += 1
    sentences = []
    for kind, counts in names.items():
        if counts:
            fits = "1 fit" if counts.total() == 1 else f"{counts.total():,} fits"
            named = listed(repr(name) for name, _ in counts.most_common(_MOST_NAMED))
            sentences.append(f"In {fits}, {_CAUSES[kind].format(named)}.")
    return sentences
