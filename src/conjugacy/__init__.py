"""Shrinkage, bias and risk of Bayesian estimators: exact, simulated and by MCMC.

Start with a model, such as `BetaBernoulli(alpha=2, beta=5)`, and ask it for a `posterior` or its
`risk`. `sweep` compares estimators over a grid, `fit` analyses your own data, and `validate` and
`check_draws` test samplers against exact posteriors. `report` presents any of their results.
"""

import lazy_loader as _lazy_loader

# The stub beside this file lists the public names. Each loads its module on first use.
_load, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":  # looked up late, since reading the metadata takes a while
        from importlib.metadata import version

        return version(__name__)
    return _load(name)
