"""What a user's type checker sees. This file is checked against the installed wheel, never run.

Each `type: ignore` marks an error that must be found, since an unused one fails the check.
"""

from pathlib import Path
from typing import assert_type

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

import conjugacy
from conjugacy import (
    Beta,
    BetaBernoulli,
    Distribution,
    Mixture,
    Model,
    Page,
    Target,
    check_draws,
    fit,
    plots,
    report,
    sample_posterior,
    sample_size,
    sweep,
    validate,
    write_report,
)
from conjugacy.testing import assert_correct

# isort: split
from conjugacy import nonsense  # type: ignore[attr-defined]


def my_sampler(target: Target, *, chains: int, draws: int, seed: int) -> NDArray[np.float64]:
    return np.random.default_rng(seed).normal(size=(chains, draws, target.dim))


def sampler_without_seed(target: Target, *, chains: int, draws: int) -> NDArray[np.float64]:
    return np.zeros((chains, draws, target.dim))


model = BetaBernoulli(alpha=2, beta=5)
posterior: Distribution = model.posterior(n=20, successes=6)
priors: dict[str, Model] = {"plain": model, "robust": model.robustify(0.2)}
result = sweep(priors, n=[5, 20], theta=np.linspace(0.1, 0.9, 5), exact_only=True)

assert_type(conjugacy.__version__, str)
assert_type(model.posterior([1, 0, 1]), Beta)
assert_type(model.risk("map", n=[5, 20], theta=0.3), xr.Dataset)
assert_type(model.with_strength(4), BetaBernoulli)
assert_type(model.robustify(0.2), Mixture)
assert_type(sample_size(model, theta=0.5, null=0.3), int)
assert_type(result, xr.DataTree)
assert_type(fit("ab.csv", model, column="converted", by=["variant", "day"]), xr.DataTree)
assert_type(sample_posterior(model, n=45, successes=[18, 11]), xr.DataTree)
assert_type(validate([my_sampler, "nutpie"], targets=[(model, {"n": 0})]), xr.DataTree)
assert_type(assert_correct(my_sampler, tolerance=0.2), xr.DataTree)
assert_type(check_draws(Path("draws.csv"), posterior), xr.DataTree)
assert_type(report(result), Page)
assert_type(write_report(result, "out"), Path)
assert_type(plots.plot_measure(result, "bias", x="n", ax=Figure().add_subplot()), Figure)
assert_type(conjugacy.plots.plot_shrinkage(result), Figure)

print(nonsense, conjugacy.sweeps)  # type: ignore[attr-defined]
BetaBernoulli(alpha="2", beta=5)  # type: ignore[arg-type]
sweep(model, replicates=100)  # type: ignore[call-arg]
sweep(model, seed="one")  # type: ignore[arg-type]
fit("ab.csv", model, colum="converted")  # type: ignore[call-arg]
validate(sampler_without_seed)  # type: ignore[arg-type]
check_draws("draws.csv", model)  # type: ignore[arg-type]
plots.plot_measure(result, x="size")  # type: ignore[arg-type]
