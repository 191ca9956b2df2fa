"""How a problem is fitted: where its chains start, what is checked, and what follows a failure.

`REGULAR` suits a family, whose posteriors are known to be well behaved. `CAUTIOUS` suits a user's
model, of which nothing is known, and tails that are too heavy for moments.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from conjugacy.sampling.diagnostics import (
    HOPELESS_ESS,
    Rule,
    Verdict,
    by_moments,
    by_moments_or_ranks,
)
from conjugacy_models.checks import Array


class Rung(NamedTuple):
    """One attempt after the first."""

    longer: int
    """Its warm-up and draws, in multiples of the first attempt's."""
    at_once: int
    least_helped: float = 0.0
    """It is given up once less than this share of the fits that it has tried have converged,
    or come much nearer to it."""
    least_ess: float = 0.0
    """A fit whose last attempt fell below this is hopeless."""
    most_diverging: float = 1.0
    """So is one in which a greater share of the draws diverged, as they do at a wall."""


class Policy(NamedTuple):
    start: Literal["zero", "initial point"]
    """Where chains start on the unconstrained scale, give or take a random offset.

    PyMC's initial point is compiled in, so it does not suit a prior that changes from fit to fit.
    """
    allows_failed_starts: bool
    """Whether a fit that nutpie cannot start counts as unconverged, and is not an error."""
    checks_parameters: bool
    """Whether a position has no density if it puts a parameter out of range, or overflows."""
    centres_effects: bool
    """Whether the default sampler looks for hierarchies, and changes their variables."""
    searches_for_modes: bool
    """Whether it looks for modes from all over the prior."""
    goes_on: bool
    """Whether it goes on from a failed attempt, and does not start afresh."""
    narrows_batches: bool
    """Whether few fits get a narrow batch. That is compiled anew, and pays if fits are costly."""
    compiles_pymc_once: bool
    """Whether PyMC's step methods are compiled once for all fits, and not by `pm.sample`."""
    judge: Rule
    to_rerun: Callable[[Verdict, Array, int], Array]
    """From the verdict, each fit's divergences and the attempt: which fits get it, in order."""
    ladder: tuple[Rung, ...]


def _failed_or_diverged(verdict: Verdict, divergences: Array, attempt: int) -> Array:
    """Divergences may go with the smaller steps of a later attempt."""
    reruns_for_divergences = 2 if verdict.rhat.shape[1] > 1 else 1
    diverged = (divergences > 0) & (attempt <= reruns_for_divergences)
    return np.flatnonzero(~verdict.converged | diverged)


def _most_promising_failures(verdict: Verdict, divergences: Array, attempt: int) -> Array:
    """The greatest ESS comes first, since an attempt that keeps failing is given up.

    No length of run weighs modes that chains do not cross between, and a new one may miss some.
    """
    failed = np.flatnonzero(~verdict.converged & ~verdict.has_unweighed_modes)
    return failed[np.argsort(-verdict.min_ess[failed], kind="stable")]


REGULAR = Policy(
    start="zero",
    allows_failed_starts=False,
    checks_parameters=False,  # a family's were checked when it was made
    centres_effects=False,
    searches_for_modes=False,
    goes_on=False,
    narrows_batches=False,
    compiles_pymc_once=False,
    judge=by_moments,
    to_rerun=_failed_or_diverged,
    ladder=(
        Rung(longer=2, at_once=64),
        Rung(longer=4, at_once=32),
        Rung(longer=8, at_once=16),
        Rung(longer=16, at_once=16),
    ),
)

CAUTIOUS = Policy(
    start="initial point",
    allows_failed_starts=True,
    checks_parameters=True,
    centres_effects=True,
    searches_for_modes=True,
    goes_on=True,
    narrows_batches=True,
    compiles_pymc_once=True,
    judge=by_moments_or_ranks,
    to_rerun=_most_promising_failures,
    # Some models never converge, so the effort is bounded.
    ladder=(
        Rung(longer=2, at_once=16, least_helped=0.25),
        Rung(longer=4, at_once=8, least_helped=0.25, least_ess=HOPELESS_ESS, most_diverging=0.1),
        Rung(longer=8, at_once=4, least_helped=0.5, least_ess=100, most_diverging=0.01),
    ),
)
