"""Errors in a call to a public function, in the caller's terms."""

import os
import reprlib

import numpy as np

from conjugacy_models.model import Model

type FilePath = str | os.PathLike[str]


def wrong_kind(name: str, wanted: str, given: object) -> ValueError:
    return ValueError(f"{name} must be {wanted}, got {reprlib.repr(given)}")


def switch(name: str, given: object) -> bool:
    """Text is refused, since "no" would count as true."""
    if given is not None and not isinstance(given, int | np.bool):
        raise wrong_kind(name, "True or False", given)
    return bool(given)


def require_model(name: str, given: object) -> None:
    if isinstance(given, type) and issubclass(given, Model):
        raise ValueError(
            f"{name} is the class {given.__name__}: call it with its prior's parameters"
        )
    if not isinstance(given, Model):
        raise wrong_kind(name, "a model, such as BetaBernoulli(alpha=2, beta=5)", given)


def require_function(name: str, given: object) -> None:
    if given is not None and not callable(given):
        raise wrong_kind(name, "a function", given)


def stated[T](**keywords: T | None) -> dict[str, T]:
    """The keywords that were given a value."""
    return {name: value for name, value in keywords.items() if value is not None}


def require_path(name: str, given: object) -> None:
    if not isinstance(given, str | os.PathLike):
        raise wrong_kind(name, "a path", given)
