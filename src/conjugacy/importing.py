"""The user's own objects, named as `module:name`."""

import os
import sys
from importlib import import_module


def import_named(role: str, path: str) -> object:
    """The module may be in the working folder. `role` says what the object is for, in errors."""
    module, _, name = path.rpartition(":")
    if not module or not name:
        raise ValueError(f"{role} must be given as module:name, such as my_module:f; got {path!r}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:  # the user's module can raise anything
        raise ValueError(f"cannot load {role} {path!r}: {type(error).__name__}: {error}") from error
