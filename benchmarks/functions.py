"""Each public function on a small and a large input: from a cold Python start, and called again."""

import subprocess
import sys
import time

SETUP = """
import numpy as np, conjugacy as c
beta = c.BetaBernoulli(alpha=0.5, beta=2)
normal = c.NormalNormal(prior_mean=0, prior_sd=0.3, noise_sd=1)
def student():
    import pymc as pm
    return c.CustomPrior(build=lambda: pm.StudentT("theta", nu=3), likelihood=normal)
def exact(target, *, chains, draws, seed):
    return target.from_normal(np.random.default_rng(seed).normal(size=(chains, draws, target.dim)))
"""
WIDE = "n=np.arange(1, 1001), theta=np.linspace(0, 1, 1000)"
CALLS = {
    "posterior interval": "beta.posterior(n=20, successes=6).interval()",
    "estimate, 100,000 medians": (
        "beta.estimate('posterior_median', n=10**5, successes=np.arange(10**5))"
    ),
    "predictive interval, size 1e6": "beta.predictive([1, 0], size=10**6).interval()",
    "risk by formula, 1 cell": "beta.risk('posterior_mean', n=20, theta=0.3)",
    "risk by formula, 1e6 cells": f"beta.risk('posterior_mean', {WIDE})",
    "risk by summing, 10,000 cells": (
        "beta.risk('posterior_median', n=np.arange(1, 101), theta=np.linspace(0, 1, 100))"
    ),
    "risk by summing, n = 1e9": "beta.risk('posterior_median', n=10**9, theta=0.3)",
    "risk under the prior, n = 1e6": "beta.risk('posterior_median', n=10**6)",
    "variance_terms by summing, n = 1e4": "beta.variance_terms('posterior_median', n=10**4)",
    "coverage, 10,000 cells": "beta.coverage(n=np.arange(1, 101), theta=np.linspace(0, 1, 100))",
    "width, n = 1e9": "beta.width(n=10**9, theta=0.3)",
    "power, 10,000 sizes": "beta.power(n=np.arange(1, 10_001), theta=0.32, null=0.3)",
    "beats_mle, median, n = 1,000": "beta.beats_mle('posterior_median', n=1000)",
    "mixture, MAP's risk, 100 cells": (
        "normal.robustify(0.2).risk('map', n=20, theta=np.linspace(0, 2, 100))"
    ),
    "mixture, prior_ess": "normal.robustify(0.2).prior_ess()",
    "custom prior, risk, 100 cells": (
        "student().risk('posterior_mean', n=20, theta=np.linspace(0, 2, 100))"
    ),
    "best_strength, with a floor": (
        "c.best_strength(beta, n=100, theta=(0.1, 0.4), min_coverage=0.9)"
    ),
    "best_weight, with a floor": "c.best_weight(normal, n=100, theta=(-1, 1), min_coverage=0.93)",
    "sample_size, about 40": "c.sample_size(beta, theta=0.5, null=0.3)",
    "sample_size, about 1.6e6": "c.sample_size(beta, theta=0.301, null=0.3)",
    "sample_posterior, 1 fit": "c.sample_posterior(beta, n=20, successes=6)",
    "sample_posterior, 1,000 fits": "c.sample_posterior(beta, n=1000, successes=np.arange(1000))",
    "validate, a NumPy sampler": "c.validate(exact)",
    "check_draws, 4,000 draws": "c.check_draws(beta.prior.rvs((4, 1000), 0), beta.prior)",
}


def main():
    print("| Call | With Python's start, s | Again, s |\n|---|--:|--:|")
    for label, call in CALLS.items():
        if any(part in label for part in sys.argv[1:] or [""]):
            script = (
                f"{SETUP}\n{call}\nimport time; t = time.time(); {call}; print(t, time.time() - t)"
            )
            started = time.time()
            first_done, again = map(
                float, subprocess.check_output([sys.executable, "-c", script]).split()
            )
            print(f"| {label} | {first_done - started:.1f} | {again:.3f} |", flush=True)


if __name__ == "__main__":
    main()
