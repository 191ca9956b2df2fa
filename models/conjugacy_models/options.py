"""How a message names an option, and how it joins several names.

An option is a keyword in Python, or is spelled as the running interface spells it. Only the name
is spelled, at the moment when the message is made. The finished message is an ordinary string, so
a user's own text in it is never rewritten.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Spelling = Callable[[str, object], str]


def as_keyword(name: str, value: object) -> str:
    if value is None:
        return name
    if value is ...:
        return f"{name}=..."
    return f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_keyword)


def option(name: str, value: object = None) -> str:
    """An option as its user writes it: alone, with a value, or with `...` for any value.

    >>> option("prior_mean"), option("overwrite", True), option("sheet", ...)
    ('prior_mean', 'overwrite=True', 'sheet=...')
    """
    return _spelling.get()(name, value)


def listed(names: Iterable[str], most: int | None = None) -> str:
    """All the names or, if there are more than `most`, the first few and a count.

    >>> listed("abc"), listed("abcdef", most=3)
    ('a, b and c', 'a, b and 4 more')
    """
    shown = list(names)
    if most is not None and len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def option_list(names: Iterable[str]) -> str:
    return listed(map(option, names))


@contextmanager
def spelled_by(spelling: Spelling) -> Iterator[None]:
    """Within the block, messages name options in this way."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
