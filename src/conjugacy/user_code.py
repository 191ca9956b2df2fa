"""A function of the user's: what it takes, what identifies it, and what its errors say."""

import inspect
import os
import reprlib
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from types import CodeType

from conjugacy.arguments import wrong_kind
from conjugacy.storage.folder import digest

_ONE_AT_A_TIME = threading.RLock()  # nothing says that the user's code is safe in threads
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class UserFunction:
    role: str
    """What it is for, as errors name it."""
    function: Callable[..., object]
    by_position: int = 0
    """How many of its first arguments are passed by position."""

    @classmethod
    def of(cls, role: str, given: object, by_position: int = 0) -> "UserFunction":
        if not callable(given):
            raise wrong_kind(role, "a function", given)
        return cls(role, given, by_position)

    @property
    def name(self) -> str:
        named = self.function.func if isinstance(self.function, partial) else self.function
        return getattr(named, "__name__", type(named).__name__)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with its code and the plain values bound to it, but not with where it stands.

        What else it reads is left to a spot check of saved work.
        """
        return digest(_content(self.function))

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
            given = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in keywords.items())
            raise ValueError(
                f"{self.role} failed in {self.name}({given}): {type(error).__name__}: {error}"
            ) from error

    @cached_property
    def _signature(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @cached_property
    def _named(self) -> list[inspect.Parameter]:
        return [each for each in self._signature[self.by_position :] if each.kind in _BY_NAME]

    @cached_property
    def _takes_any_name(self) -> bool:
        return any(each.kind == each.VAR_KEYWORD for each in self._signature)


def _content(value: object) -> object:
    """What a value is, in terms that are the same in every process."""
    if isinstance(value, partial):
        return _content((value.func, value.args, *value.keywords.items()))
    if inspect.isfunction(value):
        captured = inspect.getclosurevars(value).nonlocals.values()
        plain = [each for each in captured if isinstance(each, str | int | float)]
        defaults = (value.__defaults__, *(value.__kwdefaults__ or {}).items())
        return _content((value.__code__, defaults, *plain))
    if isinstance(value, CodeType):
        return value.co_code.hex(), value.co_names, _content(value.co_consts)
    if isinstance(value, tuple):
        return [_content(each) for each in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return type(value).__name__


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
