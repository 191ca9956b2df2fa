"""Each public function on a small and a large input: from a cold Python start, and called again."""

import subprocess
import sys
import time

SETUP = """
import numpy as np, conjugacy as c
beta = c.BetaBernoulli(alpha=0.5, beta=2)
normal = c.NormalNormal(prior_mean=0, prior_sd=0.3, noise_sd=1)
flat = c.BetaBernoulli(alpha=1, beta=1)
trial = c.TwoArm(control=c.BetaBernoulli(alpha=11, beta=32).robustify(0.2), treatment=flat)
unknown = c.NormalInverseGamma(prior_mean=0, strength=1, prior_noise_sd=1, noise_strength=3)
def student():
    import pymc as pm
    return c.CustomPrior(build=lambda: pm.StudentT("theta", nu=3), likelihood=normal)
def exact(target, *, chains, draws, seed):
    return target.from_normal(np.random.default_rng(seed).normal(size=(chains, draws, target.dim)))
"""
WIDE = "n=np.arange(1, 1001), theta=np.linspace(0, 1, 1000)"
RATES = (
    "n_control=500, n_treatment=500, theta=np.linspace(0.02, 0.78, 50), "
    "effect=np.linspace(0, 0.2, 20)"
)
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
    "own estimator, n = 1e9": "beta.risk(lambda n, successes: successes / n, n=10**9, theta=0.3)",
    "own estimator with jumps, 100 cells": (
        "normal.risk(lambda n, mean: mean * (abs(mean) > 0.4), n=20, theta=np.linspace(0, 2, 100))"
    ),
    "HDI's coverage, 10,000 cells": (
        "beta.coverage(n=np.arange(1, 101), theta=np.linspace(0, 1, 100), interval='hdi')"
    ),
    "unknown sd, coverage, 100 cells": (
        "unknown.coverage(n=20, theta=np.linspace(0, 2, 100), noise_sd=1)"
    ),
    "two arms, the effect's interval": (
        "trial.posterior(control=dict(n=20, successes=5), treatment=dict(n=40, successes=21))"
        ".interval()"
    ),
    "two arms of 500, power, 50 × 20 rates": f"trial.power({RATES})",
    "two arms of 500, coverage, 50 × 20 rates": f"trial.coverage({RATES})",
    "two arms of 500, risk, 50 × 20 rates": f"trial.risk('posterior_mean', {RATES})",
    "two arms, sample_size, about 80": "c.sample_size(trial, theta=0.25, effect=0.25, ratio=2)",
    "two arms, sample_size, about 1e5": (
        "c.sample_size(c.TwoArm(control=flat, treatment=flat), theta=0.1, effect=0.005)"
    ),
    "two arms, unknown sd, power, 1 cell": (
        "c.TwoArm(control=unknown, treatment=unknown)"
        ".power(n_control=20, n_treatment=20, theta=0, effect=1, noise_sd=1)"
    ),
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
