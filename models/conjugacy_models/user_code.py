"""The user's own code: finding it by name, calling it, and telling when it has been edited."""

import hashlib
import inspect
import os
import reprlib
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType

import numpy as np

_ONE_AT_A_TIME = threading.RLock()  # nothing says that the user's code is safe in threads
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_DEEPEST = 6  # how far to follow what one thing holds of another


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


@dataclass(frozen=True)
class UserFunction:
    role: str
    """What it is for, as errors name it."""
    function: Callable[..., object]
    by_position: int = 0
    """How many of its first arguments are passed by position."""
    advice: str = ""
    """Added to the message if it raises."""

    @classmethod
    def of(cls, role: str, given: object, by_position: int = 0) -> "UserFunction":
        if not callable(given):
            raise ValueError(f"{role} must be a function, got {reprlib.repr(given)}")
        return cls(role, given, by_position)

    @property
    def name(self) -> str:
        return name_of(self.function)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with its code and the plain values bound to it, but not with where it stands.

        What else it reads is left to a spot check of saved work.
        """
        hasher = Hasher()
        return hasher.digest(hasher.describe(self.function))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """Those that it takes by name."""
        return tuple(parameter.name for parameter in self._named)

    def needs(self, name: str) -> bool:
        return any(each.name == name and each.default is each.empty for each in self._named)

    def takes(self, name: str) -> bool:
        return name in self.parameters or self._takes_any_name

    def taken[T](self, offered: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in offered.items() if self.takes(name)}

    def lacking(self, offered: Iterable[str]) -> list[str]:
        """The arguments that it needs, and that are not among these."""
        names = set(offered)
        return [name for name in self.parameters if self.needs(name) and name not in names]

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        try:
            with _ONE_AT_A_TIME:
                return self.function(*arguments, **keywords)
        except Exception as error:  # the user's code can raise anything
            if keywords and not self._accepts(arguments, keywords):
                names = " and ".join(keywords)
                raise ValueError(f"{self.role} must take the keywords {names}: {error}") from None
            given = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in keywords.items())
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(
                f"{self.role} failed in {self.name}({given}): {cause}{self.advice}"
            ) from error

    def _accepts(self, arguments: tuple[object, ...], keywords: Mapping[str, object]) -> bool:
        try:
            inspect.signature(self.function).bind(*arguments, **keywords)
        except (TypeError, ValueError):
            return False
        return True

    @cached_property
    def _signature(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @cached_property
    def _named(self) -> list[inspect.Parameter]:
        return [each for each in self._signature[self.by_position :] if each.kind in _BY_NAME]

    @cached_property
    def _takes_any_name(self) -> bool:
        return any(each.kind == each.VAR_KEYWORD for each in self._signature)


def name_of(function: Callable[..., object]) -> str:
    named = function.func if isinstance(function, partial) else function
    return getattr(named, "__name__", type(named).__name__)


class Hasher:
    """Of numbers, text and code. It gives the same hash in every process."""

    is_complete = True
    """Whether it has met nothing that it could not look into."""

    def digest(self, description: object) -> str:
        return hashlib.sha256(repr(description).encode()).hexdigest()

    def describe(self, thing: object, depth: int = 0) -> object:
        """In plain terms, without any address in memory."""
        deeper = partial(self.describe, depth=depth + 1)
        if depth > _DEEPEST:
            return self._unseen(thing)
        if thing is None or isinstance(thing, str | bytes | int | float | slice | range):
            return repr(thing)
        match thing:
            case np.ndarray() | np.generic():
                array = np.asarray(thing)
                is_boxed = array.dtype.hasobject
                content = repr(array.tolist()).encode() if is_boxed else array.tobytes()
                return [array.dtype.str, array.shape, hashlib.sha256(content).hexdigest()]
            case list() | tuple():
                return [deeper(each) for each in thing]
            case Mapping():
                return [[deeper(key), deeper(value)] for key, value in thing.items()]
            case partial():
                return deeper([thing.func, thing.args, thing.keywords])
            case FunctionType():
                self.is_complete = False  # it may read anything
                return deeper([thing.__code__, thing.__defaults__, *_bound_values(thing)])
            case CodeType():
                return [thing.co_code, thing.co_names, deeper(thing.co_consts)]
        return self._unseen(thing)

    def _unseen(self, thing: object) -> str:
        self.is_complete = False
        return type(thing).__name__


def _bound_values(function: FunctionType) -> list[object]:
    """Only plain values are taken from a closure, since a list or an array may hold its state."""
    captured = inspect.getclosurevars(function).nonlocals.values()
    plain = [each for each in captured if isinstance(each, str | int | float)]
    return [function.__kwdefaults__, *plain]
