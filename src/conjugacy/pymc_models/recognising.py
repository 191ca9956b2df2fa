"""Telling a PyMC or Bambi model from anything else, without importing either library."""

import sys
from collections.abc import Mapping

from conjugacy_models.model import Model


def _is_model_of(library: str, candidate: object) -> bool:
    module = sys.modules.get(library)  # nobody holds a model of a library that is not loaded
    return module is not None and isinstance(candidate, module.Model)


def is_bambi_model(candidate: object) -> bool:
    return _is_model_of("bambi", candidate)


def is_pymc_model(candidate: object) -> bool:
    """Whether `UserModel` can read it."""
    core = sys.modules.get("pymc.model.core")
    return (core is not None and isinstance(candidate, core.BaseModel)) or is_bambi_model(candidate)


def is_users_model(given: object) -> bool:
    """Whether it is a PyMC model, a function that may return one, or a dict that holds either.

    A family's class is callable too, and is a slip that has its own message.
    """
    if isinstance(given, Mapping):
        return any(map(is_users_model, given.values()))
    is_family = isinstance(given, type) and issubclass(given, Model)
    return is_pymc_model(given) or (callable(given) and not is_family)
