"""How often a sweep says DISAGREES when nothing is wrong.

python benchmarks/sweep_false_alarms.py simulation --seeds 25 --first-seed 100
python benchmarks/sweep_false_alarms.py mcmc --seeds 5
"""

import argparse

from conjugacy import BetaBernoulli, GammaPoisson, NormalNormal, sweep
from conjugacy.sweeping.report.rules import judge_simulation, mcmc_disagreements

GRIDS = {
    "Normal": (NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1), [0, 2]),
    "Beta(2, 5)": (BetaBernoulli(alpha=2, beta=5), [0, 0.002, 0.5]),
    "Jeffreys' Beta": (BetaBernoulli(alpha=0.5, beta=0.5), [0.02, 1]),
    "Gamma(0.2, 4)": (GammaPoisson(shape=0.2, rate=4), [0.004, 0.5]),
}
REPLICATIONS = {"simulation": [3, 30, 500, 4000], "mcmc": [4, 128]}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("verdict", choices=REPLICATIONS)
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--first-seed", type=int, default=0)
options = parser.parse_args()

for name, (model, theta) in GRIDS.items():
    for replications in REPLICATIONS[options.verdict]:
        alarms = 0
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            result = sweep(
                model,
                n=[1, 20],
                theta=theta,
                replications=replications,
                seed=seed,
                exact_only=options.verdict == "simulation",
            )
            if options.verdict == "simulation":
                alarms += not judge_simulation(result["summary"].to_dataset(), replications).agrees
            else:
                cells = result["diagnostics"].to_dataset()
                converged = cells.where(cells["failed_fits"] == 0)
                alarms += bool(mcmc_disagreements(converged, replications).any())
        print(f"{name}, {replications} replications: {alarms} of {options.seeds}", flush=True)
