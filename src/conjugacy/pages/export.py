"""A figure as a small PNG, or as an SVG whose text the browser draws, in any script."""

import hashlib
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_PNG_DPI = 130
_PNG_COLOURS = 96
_MOST_VECTOR_MARKS = 3000


class NotebookFigure(Figure):
    """A figure of our own. It shows in a notebook without pyplot, whose state is left alone."""

    def _repr_png_(self) -> bytes:
        return as_png(self)

    def _repr_svg_(self) -> str:
        return as_svg(self, salt=str(id(self)))


def as_png(figure: Figure) -> bytes:
    figure.set_dpi(_PNG_DPI)
    with any_script():
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    # Plots have few colours, and a palette makes them a third of the size.
    image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
    png = io.BytesIO()
    paletted = image.quantize(_PNG_COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    paletted.save(png, "PNG")
    return png.getvalue()


def as_svg(figure: Figure, salt: str) -> str:
    """Markup to put in a page. Different `salt` keeps the ids of two drawings apart."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": hashlib.sha256(salt.encode()).hexdigest()}
    # Matplotlib would name every sans-serif font that it knows in each piece of text.
    settings["font.sans-serif"] = ["DejaVu Sans"]  # type: ignore[assignment]
    if isinstance(figure, NotebookFigure):  # a user's own figure is kept as it is
        _rasterise_crowds(figure)
    text = io.StringIO()
    with any_script(), matplotlib.rc_context(settings):  # type: ignore[arg-type]
        figure.savefig(text, format="svg", dpi=200, bbox_inches=None)
    svg = text.getvalue()
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg, flags=re.DOTALL)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    svg = re.sub(r'(?<= d=")[^"<>]*', _shorter_path, svg)
    return re.sub(r">\s+<(?!tspan)", "><", svg)


def _rasterise_crowds(figure: Figure) -> None:
    """Thousands of points and bars make a page large and slow."""
    shown = [axes for axes in figure.axes if axes.get_visible()]
    lines = [line for axes in shown for line in axes.lines]
    collections = [collection for axes in shown for collection in axes.collections]
    marks = sum(np.size(line.get_xdata()) for line in lines)
    marks += sum(
        max(np.shape(each.get_offsets())[0], len(each.get_paths())) for each in collections
    )
    if marks > _MOST_VECTOR_MARKS:
        for artist in (*lines, *collections):
            artist.set_rasterized(True)


def _shorter_path(path: re.Match[str]) -> str:
    return " ".join(re.sub(r"(\.\d\d)\d+", r"\1", path[0]).split())


@contextmanager
def any_script() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
