"""Telling a PyMC or Bambi model from anything else, without importing either library."""

import sys


def _is_model_of(library: str, candidate: object) -> bool:
    module = sys.modules.get(library)  # nobody holds a model of a library that is not loaded
    return module is not None and isinstance(candidate, module.Model)


def is_bambi_model(candidate: object) -> bool:
    return _is_model_of("bambi", candidate)


def is_pymc_model(candidate: object) -> bool:
    """Whether `UserModel` can read it."""
    core = sys.modules.get("pymc.model.core")
    return (core is not None and isinstance(candidate, core.BaseModel)) or is_bambi_model(candidate)
