"""How hard each attempt at a fit tries, and how that sets its trajectories."""

from typing import NamedTuple

import numpy as np

from conjugacy.sampling.hmc.chains import Chains
from conjugacy_models.checks import Array

FEWEST_STEPS = 2


class Effort(NamedTuple):
    target_accept: float
    duration: float
    """In multiples of what warm-up finds to be enough."""
    jitter: float
    most_steps: int
    most_warm_up_steps: int


# A skewed posterior needs many small steps: its wall sets their size, and its long tail the
# distance to cover. Long trajectories vary more, so that they do not resonate.
_BY_ATTEMPT = (
    Effort(target_accept=0.9, duration=1.0, jitter=0.3, most_steps=16, most_warm_up_steps=4),
    Effort(target_accept=0.95, duration=2.0, jitter=1.0, most_steps=32, most_warm_up_steps=12),
    Effort(target_accept=0.98, duration=2.5, jitter=1.0, most_steps=64, most_warm_up_steps=36),
    Effort(target_accept=0.99, duration=3.0, jitter=1.0, most_steps=128, most_warm_up_steps=90),
    Effort(target_accept=0.99, duration=4.0, jitter=1.0, most_steps=300, most_warm_up_steps=300),
)


def effort_of(attempt: int) -> Effort:
    return _BY_ATTEMPT[min(attempt, len(_BY_ATTEMPT) - 1)]


def steps_needed(chains: Chains) -> Array:
    """For each fit, how many steps of its tuned size make up its trajectory."""
    turn_a_step = 2 * np.arctan(chains.step_size / 2)
    return chains.duration / np.maximum(turn_a_step, 1e-12)


def size_to_turn(angle: Array) -> Array:
    """The step that turns a standard Normal's orbit by this angle, up to a quarter turn."""
    return 2 * np.tan(np.minimum(angle, np.pi / 2) / 2)
