"""Bring a batch of fits to their posteriors, whiten those, and tune the step sizes."""

import numpy as np

from conjugacy.sampling.hmc.approach import APPROACH_END, approach
from conjugacy.sampling.hmc.chains import Chains, Runner, Window
from conjugacy.sampling.hmc.effort import FEWEST_STEPS, effort_of, size_to_turn, steps_needed
from conjugacy.sampling.hmc.kernel import Steps
from conjugacy.sampling.hmc.metric import rewhiten
from conjugacy.sampling.problem import Problem, Run

# Where each window ends, as a share of the warm-up. What is left tunes the step size alone.
_MEASURING_ENDS = (0.45, 0.85)
_EARLY_FINISH = 0.05


def warm_up(runner: Runner, problem: Problem, run: Run) -> Chains:
    effort = effort_of(run.attempt)
    chains = approach(runner, problem, run)
    done = round(APPROACH_END * run.tune)

    def adapt(chains: Chains, length: int, kept: int) -> Window:
        needed = np.ceil(np.median(steps_needed(chains)))
        count = int(np.clip(needed, FEWEST_STEPS, effort.most_warm_up_steps))
        greatest = size_to_turn(1.5 * chains.duration / count)
        steps = Steps(
            greatest,
            count,
            effort.jitter,
            near_normal=True,
            adapt=True,
            target_accept=effort.target_accept,
        )
        return runner.adapt(chains, steps, length, kept)

    for share in _MEASURING_ENDS:
        length = round(share * run.tune) - done
        chains = rewhiten(adapt(chains, length, kept=length), dense=True)
        done += length
        if not run.attempt and _nearly_normal(chains):
            return adapt(chains, round(_EARLY_FINISH * run.tune), kept=0).chains
    return adapt(chains, run.tune - done, kept=0).chains


def _nearly_normal(chains: Chains) -> bool:
    """Whether the fewest steps already serve nine fits in ten, so that little is left to tune."""
    return bool(np.quantile(steps_needed(chains), 0.9) <= FEWEST_STEPS + 0.25)
