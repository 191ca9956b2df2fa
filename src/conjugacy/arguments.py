"""Errors in a call to a public function, in the caller's terms."""

import difflib
import functools
import inspect
import os
import reprlib
from collections.abc import Callable, Sequence

import numpy as np

from conjugacy_models.model import Model

type FilePath = str | os.PathLike[str]

# What other libraries, and our own command line, call the same things.
_OTHER_NAMES = {
    "executor": ("cores", "n_jobs", "scheduler", "workers"),
    "prob": ("ci_prob", "hdi_prob", "level"),
    "replications": ("reps", "simulations"),
    "seed": ("random_seed", "random_state", "rng"),
    "draws": ("samples", "num_samples"),
    "tune": ("burn_in", "num_warmup", "warmup"),
    "by": ("group", "groupby"),
    "out": ("output", "path"),
    "targets": ("suite",),
}


def explains_wrong_calls[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Answer an unknown keyword with the nearest one, and a misplaced argument with the way."""
    parameters = inspect.signature(function).parameters
    positional = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        __tracebackhide__ = True
        for keyword in keywords:
            if keyword not in parameters:
                advice = _suggestion(keyword, list(parameters))
                raise TypeError(f"{function.__name__}() has no keyword {keyword!r}. {advice}")
        if len(arguments) > len(positional):
            raise TypeError(
                f"{function.__name__}() takes only {' and '.join(positional)} by position. "
                f"Give the rest by keyword: {', '.join(list(parameters)[len(positional) :])}"
            )
        return function(*arguments, **keywords)

    return checked


def _suggestion(keyword: str, known: Sequence[str]) -> str:
    meant = [name for name in known if keyword in _OTHER_NAMES.get(name, ())]
    meant += difflib.get_close_matches(keyword.lower(), known, n=1)
    if meant:
        return f"Did you mean {meant[0]!r}?"
    return f"Its keywords are {', '.join(known)}."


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
