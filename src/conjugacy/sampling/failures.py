"""Why fits of a user's model did not converge, in words."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from conjugacy.sampling.diagnostics import HOPELESS_ESS, MAX_RHAT, MIN_ESS
from conjugacy_models.checks import Array
from conjugacy_models.options import listed

_MOST_NAMED = 3


def are_hopeless(by_fit: Mapping[str, Array]) -> Array:
    """For the columns of `Verdict.by_fit`."""
    is_stuck = np.nan_to_num(by_fit["min_ess"]) < HOPELESS_ESS
    return is_stuck & ~by_fit["converged"] & ~by_fit["several_modes"]


def causes(by_fit: Mapping[str, Array], labels: Sequence[str]) -> list[str]:
    """A sentence for each kind of failure that there is. The labels are those of a draw."""
    failed = ~by_fit["converged"]
    has_modes = failed & by_fit["several_modes"]
    hopeless = are_hopeless(by_fit)
    has_mixed = (by_fit["min_ess"] >= MIN_ESS) & (by_fit["max_rhat"] <= MAX_RHAT)
    others = failed & ~has_modes & ~hopeless
    kinds = (
        (
            has_modes,
            "the posterior has several modes, which the draws may not weigh rightly (see {}). "
            "Order or constrain such variables, or ask only for quantities that the modes share",
        ),
        (
            hopeless,
            "the chains did not settle on {}. Check that the data or a proper prior pin that down",
        ),
        (others & ~has_mixed, "the chains mixed too slowly, worst for {}"),
        (
            others & has_mixed,
            "too many trajectories diverged, which marks a wall or a narrow neck in the posterior",
        ),
    )
    sentences = []
    for chosen, cause in kinds:
        if chosen.any():
            names = Counter(labels[place].partition("[")[0] for place in by_fit["worst"][chosen])
            named = listed(repr(name) for name, _ in names.most_common(_MOST_NAMED))
            opening = f"In {np.count_nonzero(chosen):,}," if failed.sum() > 1 else "In it,"
            sentences.append(f"{opening} {cause.format(named)}.")
    return sentences
