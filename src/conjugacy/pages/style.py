"""One style for every figure: its colours, its axes, and users' text in it."""

import textwrap
from collections import Counter
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from conjugacy_models.checks import Array

# Okabe and Ito's palette for the estimators, and Paul Tol's muted one for everything else.
ESTIMATOR_COLOURS = {
    "mle": "#444444",
    "map": "#E69F00",
    "posterior_mean": "#0072B2",
    "posterior_median": "#009E73",
}
ESTIMATOR_NAMES = {
    "mle": "MLE",
    "map": "MAP",
    "posterior_mean": "posterior mean",
    "posterior_median": "posterior median",
}
OTHER_COLOURS = (
    "#332288",
    "#CC6677",
    "#44AA99",
    "#999933",
    "#AA4499",
    "#88CCEE",
    "#882255",
    "#117733",
)
GREY = "#8a939c"
PALE_BLUE = "#c9dcec"


def plain(text: object, width: int = 40, lines: int = 2) -> str:
    """A user's text for Matplotlib, which would read $…$ as mathematics."""
    wrapped = textwrap.fill(str(text), width, max_lines=lines, placeholder="…")
    if wrapped == "…":  # one long word
        wrapped = str(text)[: width - 1] + "…"
    return wrapped.replace("$", r"\$")


def plain_names(names: Iterable[str], width: int = 40, lines: int = 2) -> dict[str, str]:
    """As `plain`, but names that differ still do once they are shortened."""
    names = list(dict.fromkeys(names))
    short = short_names(names, width * lines - width // 4)
    # With lines to spare, wrapping cuts nothing more.
    return {name: plain(text, width, 2 * lines) for name, text in zip(names, short, strict=True)}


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


def style_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=9, color=GREY)
    axes.grid(color="#e9ecef", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.locator_params(nbins=5)


def label_axes(axes: Axes, title: str, xlabel: str, ylabel: str, width: int = 40) -> None:
    axes.set_title(plain(title, width, 3), size=10, y=1.0, pad=12)
    axes.set_xlabel(plain(xlabel, width), size=9.5)
    axes.set_ylabel(plain(ylabel, 32), size=9.5)


def spaced(values: ArrayLike, most: int) -> Array:
    """At most this many of the distinct values, spread evenly from the least to the greatest."""
    distinct = np.unique(values)
    positions = np.linspace(0, distinct.size - 1, min(most, distinct.size))
    return distinct[np.unique(positions.round().astype(int))]
