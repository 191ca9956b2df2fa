"""How often a sweep of a PyMC model finds a bias or a wrong coverage when there is none.

With true values from the model's own prior, a right fit has no bias and covers as stated.
"""

import argparse

from any_model import eight_schools, linear, logistic
from conjugacy import sweep
from conjugacy.sweeping.report.model_findings import findings

MODELS = {"linear regression": linear(), "logistic": logistic(), "eight schools": eight_schools()}
REPLICATIONS = (20, 200)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=50)
options = parser.parse_args()

for name, model in MODELS.items():
    for replications in REPLICATIONS:
        biases = 0
        coverages = 0
        for seed in range(options.seeds):
            text = " ".join(findings(sweep(model, replications=replications, seed=seed)))
            biases += "shows a bias" in text
            coverages += "cover too rarely" in text or "cover more often" in text
        counts = f"bias {biases}, coverage {coverages}, of {options.seeds}"
        print(f"{name}, {replications} replications: {counts}", flush=True)
