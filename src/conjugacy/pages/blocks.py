"""The pieces that a page is made of. All their text is plain text."""

import io
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from conjugacy.pages.numbers import number

_SHORT_CELL = 16  # letters; a longer cell may wrap
_CELL_PADDING = 2  # in letters


class Heading(NamedTuple):
    text: str
    level: int = 2


class Text(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


class Bullets(NamedTuple):
    items: Sequence[str]
    answer: bool = False
    """Whether these are findings, which printing the page also gives."""
    look: Literal["boxed", "alarm", "plain"] = "boxed"
    """Of findings."""


class Links(NamedTuple):
    items: Sequence[tuple[str, str, str]]
    """The folder of another page, its name, and a line about it."""


class Jump(NamedTuple):
    heading: str
    name: str
    text: str


class Jumps(NamedTuple):
    """Findings that each link to a heading of this page."""

    items: Sequence[Jump]
    look: Literal["boxed", "alarm", "plain"] = "boxed"


class Formula(NamedTuple):
    tex: str

    def svg(self) -> bytes:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        figure = Figure()
        image = io.BytesIO()
        displayed = self.tex.replace(r"\frac", r"\dfrac")
        figure.text(0, 0, f"${displayed}$", size=15, math_fontfamily="cm")
        with rc_context({"svg.hashsalt": "", "svg.fonttype": "path"}):
            figure.savefig(
                image, format="svg", bbox_inches="tight", pad_inches=0.05, metadata={"Date": None}
            )
        return image.getvalue()


class PanelImage(NamedTuple):
    svg: str
    phone_svg: str = ""
    """A narrower drawing, if `svg` is too wide for a phone."""
    column: int = 0


class KeyEntry(NamedTuple):
    label: str
    svg: str


class Picture(NamedTuple):
    alt: str
    panels: Sequence[PanelImage]
    columns: int
    key: Sequence[KeyEntry]
    draw_png: Callable[[], bytes]
    """The whole figure, which only Markdown needs."""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    verdicts: Collection[str] = ("verdict",)
    """The columns whose words are coloured as verdicts."""

    @classmethod
    def of(
        cls, frame: pd.DataFrame, digits: int = 4, verdicts: Collection[str] = ("verdict",)
    ) -> "Table":
        numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
        rows = [
            [
                number(cell, digits) if is_number else str(cell)
                for cell, is_number in zip(row, numeric, strict=True)
            ]
            for row in frame.itertuples(index=False)
        ]
        return cls([str(name) for name in frame.columns], rows, numeric, verdicts)

    def may_wrap(self, column: int) -> bool:
        is_long = any(len(row[column]) > _SHORT_CELL for row in self.rows)
        return is_long and not self.numeric[column]

    def letters_across(self) -> int:
        """The least width at which only headers and long cells wrap. It sets the font's size."""
        total = 0
        for column, name in enumerate(self.header):
            widths = [len(word) for word in name.replace("-", "- ").split()]
            if self.may_wrap(column):
                widths.append(_SHORT_CELL)
            else:
                widths.extend(len(row[column]) for row in self.rows)
            total += max(widths, default=0) + _CELL_PADDING
        return total


class Widget(NamedTuple):
    """Markup that a template of ours has made. Only the HTML page has it."""

    html: str


class Folded(NamedTuple):
    """One line, which opens to show its detail."""

    line: str
    blocks: Sequence["Block"]


type Block = (
    Heading | Text | Code | Bullets | Links | Jumps | Formula | Picture | Table | Widget | Folded
)
