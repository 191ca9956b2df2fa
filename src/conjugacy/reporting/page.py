"""A report as a list of blocks, rendered to HTML or to Markdown. All text is plain text."""

import base64
import html
import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import pandas as pd

from conjugacy.reporting.numbers import number
from conjugacy.storage.folder import Writer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HTML_FILE = "report.html"
MARKDOWN_FILE = "README.md"

_DPI = 130
_CSS_PIXELS_AN_INCH = 96
_COLOURS = 96
_TONES = {
    "pass": "good",
    "agrees": "good",
    "fail": "bad",
    "DISAGREES": "bad",
    "inconclusive": "unsure",
}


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


class Links(NamedTuple):
    items: Sequence[tuple[str, str, str]]
    """The folder of another page, its name, and a line about it."""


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


class Picture(NamedTuple):
    png: bytes
    width: int
    alt: str

    @classmethod
    def of(cls, figure: "Figure", alt: str) -> "Picture":
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        figure.set_dpi(_DPI)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show the name
            pixels, size = FigureCanvasAgg(figure).print_to_buffer()
        # Plots have few colours, and a palette makes them a third of the size.
        image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
        png = io.BytesIO()
        image.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
            png, "PNG"
        )
        return cls(png.getvalue(), round(figure.get_figwidth() * _CSS_PIXELS_AN_INCH), alt)


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]

    @classmethod
    def of(cls, frame: pd.DataFrame, digits: int = 4) -> "Table":
        numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
        rows = [
            [
                number(cell, digits) if is_number else str(cell)
                for cell, is_number in zip(row, numeric, strict=True)
            ]
            for row in frame.itertuples(index=False)
        ]
        return cls([str(name) for name in frame.columns], rows, numeric)


class Widgets(NamedTuple):
    """Markup from a plotting library. Only the HTML page has it."""

    key: Mapping[str, str]
    groups: Sequence[Sequence[str]]
    scripts: str


type Block = Heading | Text | Code | Bullets | Links | Formula | Picture | Table | Widgets


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("conjugacy.reporting"),
        autoescape=jinja2.select_autoescape(),
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["plain"] = lambda text: re.sub(
        r"([\\`*_\[\]<>|$&~#])", r"\\\1", " ".join(text.split())
    )
    return environment.get_template(name)


@dataclass
class Page:
    title: str
    blocks: list[Block]

    def html(self) -> str:
        return _template("page.html").render(title=self.title, blocks=self.blocks, tones=_TONES)

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" style="width: 100%; height: 80vh; '
            'border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        answers = [
            item
            for block in self.blocks
            if isinstance(block, Bullets) and block.answer
            for item in block.items
        ]
        return "\n".join([self.title, *(f"- {answer}" for answer in answers)])

    def files(self, markdown: bool = False) -> dict[str, Writer]:
        contents = {HTML_FILE: self.html().encode()}
        if markdown:
            names: dict[int, str] = {}
            for place, block in enumerate(self.blocks):
                if isinstance(block, Picture):
                    names[place] = f"figure-{len(names) + 1}.png"
                    contents[names[place]] = block.png
            template = _template("page.md")
            text = template.render(title=self.title, blocks=self.blocks, picture_names=names)
            contents[MARKDOWN_FILE] = text.encode()
        return {name: partial(_write, content) for name, content in contents.items()}


def _write(content: bytes, path: Path) -> None:
    path.write_bytes(content)
