"""Short labels for long names, which still tell the names apart."""

from collections import Counter
from collections.abc import Iterable


def short_names(names: Iterable[str], width: int) -> list[str]:
    """At most `width` characters each. A long name keeps its start and the part that is its own.

    >>> short_names(["County General Hospital, north wing", "County General Hospital, east"], 20)
    ['County Ge…north wing', 'County Ge…ital, east']
    """
    tidy = [" ".join(str(name).split()) for name in names]
    labels = [_shorten(name, tidy, width) for name in tidy]
    counts = Counter(labels)
    for i, label in enumerate(labels):
        if counts[label] > 1:
            number = f" ({i + 1})"
            labels[i] = label[: width - len(number)] + number
    return labels


def _shared_start(first: str, second: str) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _shorten(name: str, names: list[str], width: int) -> str:
    if len(name) <= width:
        return name
    head = (width - 1) // 2
    tail = width - 1 - head
    shared = max((_shared_start(name, other) for other in names if other != name), default=0)
    if shared < head or shared >= len(name) - tail:
        return f"{name[:head]}…{name[-tail:]}"
    start = max(shared - tail // 3, head)
    return f"{name[:head]}…{name[start : start + tail - 1]}…"
