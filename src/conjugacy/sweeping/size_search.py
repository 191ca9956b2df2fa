"""Find the n at which a simulated power reaches its goal, in as few tries as can be.

The normal score of a study's power is close to a straight line in √n. Each try improves that line,
and the next is made where it meets the goal.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.options import listed

MAX_N = 100_000
MOST_TRIES = 8
_MOST_GROWTH = 10  # of n, from one try to the next


class Try(NamedTuple):
    n: int
    power: float
    mcse: float


def search(
    power_at: Callable[[int], Try], first: int, goal: float, replications: int, no_data: float
) -> tuple[Try, list[Try]]:
    """The smallest n that had enough power, and all the tries in order.

    They end when one has a power from the goal to two standard errors above it.
    `no_data` is about the power at n = 0, from which the first line is drawn.
    """
    error = math.sqrt(goal * (1 - goal) / replications)
    aim = min(goal + error, (1 + goal) / 2)
    tries = [power_at(first)]
    while len(tries) < MOST_TRIES:
        best = _smallest_enough(tries, goal)
        too_large = best.n if best else MAX_N + 1
        too_small = max((each.n for each in tries if each.n < too_large), default=0)
        if too_large - too_small == 1 or (best and best.power <= goal + 2 * error):
            break
        wanted = _where_line_meets(tries, aim, replications, no_data)
        if not best and wanted > MAX_N and too_small >= _MOST_GROWTH**2 * first:
            break  # the power has levelled off, or grows too slowly
        lowest = too_small + 1 if too_small else math.ceil(too_large / _MOST_GROWTH)
        highest = too_large - 1 if best else min(_MOST_GROWTH * too_small, MAX_N)
        tries.append(power_at(math.ceil(np.clip(wanted, lowest, highest))))
    if (best := _smallest_enough(tries, goal)) is None:
        found = [f"{each.power:.1%} at n = {each.n:,}" for each in tries]
        raise ValueError(
            f"no n that was tried gives a power of {goal:g}: it is {listed(found)}. The search "
            f"makes at most {MOST_TRIES} tries, up to n = {MAX_N:,}. Check that the true value "
            "lies on the alternative's side of the null, and that a larger n says more about it"
        )
    return best, tries


def _smallest_enough(tries: Sequence[Try], goal: float) -> Try | None:
    return min((each for each in tries if each.power >= goal), default=None)


def _where_line_meets(tries: Sequence[Try], aim: float, replications: int, no_data: float) -> float:
    """Tries count for more the more precise they are, and the nearer they come to the aim."""
    sizes = np.array([0, *(each.n for each in tries)])
    edge = 0.5 / replications
    powers = np.clip([no_data, *(each.power for each in tries)], edge, 1 - edge)
    scores = scipy.special.ndtri(powers)
    target = scipy.special.ndtri(aim)
    noise = np.sqrt(powers * (1 - powers) / replications) / scipy.stats.norm.pdf(scores)
    bending = 0.1 * (scores - target) ** 2  # how far off a straight line may be at that distance
    bending[0] *= 3
    slope, intercept = np.polyfit(np.sqrt(sizes), scores, 1, w=1 / np.hypot(noise, bending))
    if slope <= 0:
        return math.inf if powers[1:].max() < aim else 0.0
    return float(max((target - intercept) / slope, 0) ** 2)
