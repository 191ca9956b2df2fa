"""Shrinkage, bias and risk of Bayesian estimators: exact, simulated and by MCMC.

Each name loads its module on first use, so that an exact answer does not wait for PyMC or JAX.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "conjugacy_models": ["BetaBernoulli", "GammaPoisson", "NormalNormal"],
    "conjugacy_models.priors.mixture": ["Mixture"],
    "conjugacy_models.priors.custom_prior": ["CustomPrior"],
    "conjugacy_models.exact.choosing": ["best_strength", "best_weight"],
    "conjugacy_models.exact.sizing": ["sample_size"],
    "conjugacy.sampling.posterior": ["sample_posterior"],
    "conjugacy.api": ["sweep", "validate", "check_draws", "fit"],
    "conjugacy.validation.suites": ["make_target", "suite"],
    "conjugacy.storage.results": ["load", "summary_table"],
    "conjugacy.reporting.reports": ["report", "write_report"],
    "conjugacy.reporting.study": ["Study"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBMODULES = ("plots", "testing")

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _SUBMODULES:
        return import_module(f"conjugacy.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("conjugacy")
    raise AttributeError(f"module 'conjugacy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
