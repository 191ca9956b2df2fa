"""What the checks of a user's model cost, and how often the check of draws refuses a right one.

python benchmarks/model_checks.py [number of right models]
"""

import sys
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import pymc as pm

from conjugacy import sweep
from conjugacy.pymc_models import (
    Simulator,
    UserModel,
    data_check,
    draw_check,
    sampler_choice,
    simulation,
)
from conjugacy.pymc_models.fitting import Fitting

CHECKS = [
    (Fitting, "_behaviour"),
    (data_check, "require_computable"),
    (sampler_choice, "require_same_as_pymc"),
    (simulation, "require_draws_follow_densities"),
]


def regression(n=20):
    x = np.linspace(-1, 1, n)
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 1)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal("y", slope * x, sigma, observed=np.zeros(n))
    return model


def hierarchy():
    with pm.Model() as model:
        spread = pm.HalfCauchy("spread", 1)
        effect = pm.StudentT("effect", nu=4, sigma=spread, shape=4)
        weights = pm.Dirichlet("weights", np.ones(4))
        pm.Binomial("y", 20, logit_p=effect * weights, observed=np.zeros(4))
    return model


@contextmanager
def timed(owner, name, seconds):
    function = getattr(owner, name)

    def with_a_clock(*arguments, **keywords):
        start = time.process_time()
        result = function(*arguments, **keywords)
        seconds[name] = seconds.get(name, 0) + time.process_time() - start
        return result

    with patch.object(owner, name, with_a_clock):
        yield


def cost():
    seconds = {}
    with ExitStack() as stack:
        for owner, name in CHECKS:
            stack.enter_context(timed(owner, name, seconds))
        start = time.process_time()
        sweep(regression, n=20, theta={"slope": 0.8, "sigma": 1.0}, replications=200)
        whole = time.process_time() - start
    print(f"The README's regression: {sum(seconds.values()):.2f} of {whole:.1f} CPU seconds")
    for name, own in seconds.items():
        print(f"  {name}: {own:.2f}")


def false_alarms(runs):
    """At the real level, and at one high enough for refusals to be counted."""
    users = [UserModel(regression()), UserModel(hierarchy())]
    simulators = [Simulator(user) for user in users]
    for level in (draw_check._FALSE_ALARMS, 0.5):
        refused = 0
        for seed in range(runs):
            simulator = simulators[seed % len(simulators)]
            user = simulator.user
            rng = np.random.default_rng(seed)
            values, data = simulator.draw(2, rng)
            examples = [
                {name: rows[row] for name, rows in (values | data).items()} for row in (0, 1)
            ]
            user.drawn_rightly.clear()
            try:
                with patch.object(draw_check, "_FALSE_ALARMS", level):
                    draw_check.require_draws_follow_densities(user, [*examples[0]], examples, rng)
            except ValueError:
                refused += 1
        print(f"At the level {level:g}: {refused} of {runs:,} right models refused")


if __name__ == "__main__":
    cost()
    false_alarms(int(sys.argv[1]) if sys.argv[1:] else 500)
