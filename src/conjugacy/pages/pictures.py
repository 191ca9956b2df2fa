"""A figure as a page shows it: an SVG for each panel, so that panels can reflow, and a key."""

import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from conjugacy.pages.blocks import KeyEntry, PanelImage, Picture
from conjugacy.pages.export import NotebookFigure, any_script, as_png, as_svg
from conjugacy.pages.grid import PHONE_WIDTH

# A panel's width in inches, by the number of columns. At these widths 9-point text has at least
# 11 px, both in a row on a desk and alone on a phone.
_PANEL_WIDTHS = {1: 7.0, 2: 3.95, 3: 3.4, 4: 2.65}
_LEAST_FONT_SIZE = 9
_LETTERS_AN_INCH = 12.5
_PADDING = 0.06  # inches


class _Margins(NamedTuple):
    """Around the data, in inches."""

    left: float
    bottom: float
    right: float
    top: float


def picture(figure: Figure, alt: str) -> Picture:
    draw_png = partial(as_png, figure)
    if not isinstance(figure, NotebookFigure):  # a user's own layout is kept as it is
        whole = PanelImage(as_svg(figure, salt=alt))
        return Picture(alt, [whole], columns=1, key=[], draw_png=draw_png)
    rows, columns = figure.axes[0].get_subplotspec().get_gridspec().get_geometry()  # type: ignore[union-attr]
    height = (figure.get_figheight() - 0.55) / rows - 0.85
    if columns == 1:
        desk = _panels(figure, _PANEL_WIDTHS[1], height + 0.2, alt)
        phone = _panels(figure, PHONE_WIDTH, height + 0.2, alt)
        images = [PanelImage(*versions) for versions in zip(desk, phone, strict=True)]
    else:
        width = _PANEL_WIDTHS[min(columns, 4)]
        data_height = min(max(height, 1.2), 0.56 * width)
        drawn = _panels(figure, width, data_height, alt)
        places = [axes.get_subplotspec().colspan.start for axes in figure.axes]  # type: ignore[union-attr]
        images = [PanelImage(svg, column=place) for svg, place in zip(drawn, places, strict=True)]
    return Picture(alt, images, columns, _key(figure, alt), draw_png)


def unbroken_picture(desk: Figure, phone: Figure, alt: str) -> Picture:
    """For panels that cannot reflow. The legend becomes the key, so that it is read first."""
    key = _key(desk, alt)
    with ExitStack() as undo:
        for figure in (desk, phone):
            undo.callback(figure.legends.extend, list(figure.legends))
            figure.legends.clear()
        whole = PanelImage(as_svg(desk, alt), as_svg(phone, f"{alt} phone"))
    return Picture(alt, [whole], columns=1, key=key, draw_png=partial(as_png, desk))


def _panels(figure: Figure, width: float, data_height: float, salt: str) -> list[str]:
    """Each of the axes alone. They share their margins, so that they line up in a row."""
    with _taken_apart(figure), any_script():
        figure.set_size_inches(width, data_height + 1)
        for axes in figure.axes:
            axes.set_position((0.2, 0.2, 0.75, data_height / (data_height + 1)))
            _fit_text(axes, width)
        margins = _Margins(*np.max([_margins(axes) for axes in figure.axes], axis=0) + _PADDING)
        height = margins.bottom + data_height + margins.top
        data_width = max(width - margins.left - margins.right, 1)
        figure.set_size_inches(width, height)
        place = (
            margins.left / width,
            margins.bottom / height,
            data_width / width,
            data_height / height,
        )
        for axes in figure.axes:
            axes.set_visible(False)
        drawn = []
        for number, axes in enumerate(figure.axes):
            axes.set_position(place)
            axes.set_visible(True)
            drawn.append(as_svg(figure, f"{salt} {number} {width}"))
            axes.set_visible(False)
        return drawn


@contextmanager
def _taken_apart(figure: Figure) -> Iterator[None]:
    """Without its layout and legend, which it gets back afterwards."""
    with ExitStack() as undo:
        undo.callback(figure.set_size_inches, figure.get_figwidth(), figure.get_figheight())
        undo.callback(figure.set_layout_engine, figure.get_layout_engine())
        figure.set_layout_engine(None)
        for artist in (*figure.legends, *figure.axes):
            undo.callback(artist.set_visible, True)
        for legend in figure.legends:
            legend.set_visible(False)
        for axes in figure.axes:
            undo.callback(axes.set_in_layout, True)
            undo.callback(axes.title.set_text, axes.get_title())
            undo.callback(axes.set_xlabel, axes.get_xlabel())
        yield


def _fit_text(axes: Axes, width: float) -> None:
    letters = int((width - 0.6) * _LETTERS_AN_INCH)
    for label in (axes.title, axes.xaxis.label):
        text = label.get_text()
        if max(map(len, text.split("\n"))) > letters:
            label.set_text("\n".join(textwrap.fill(line, letters) for line in text.split("\n")))
    offsets = (axes.xaxis.get_offset_text(), axes.yaxis.get_offset_text())
    for label in (*axes.texts, *offsets):
        label.set_fontsize(max(float(label.get_fontsize()), _LEAST_FONT_SIZE))


def _margins(axes: Axes) -> _Margins:
    whole = axes.get_tightbbox(bbox_extra_artists=axes.texts, for_layout_only=True) or axes.bbox
    data = axes.bbox
    dpi = axes.figure.dpi
    return _Margins(
        left=(data.x0 - whole.x0) / dpi,
        bottom=(data.y0 - whole.y0) / dpi,
        right=max((whole.x1 - data.x1) / dpi, 0.1),  # the last tick may move when it is resized
        top=(whole.y1 - data.y1) / dpi,
    )


def _key(figure: Figure, salt: str) -> list[KeyEntry]:
    entries = []
    for legend in figure.legends:
        for handle, text in zip(legend.legend_handles, legend.texts, strict=True):
            label = " ".join(text.get_text().replace(r"\$", "$").split())
            entries.append(KeyEntry(label, swatch(handle or Line2D([], []), f"{salt} {label}")))
    return entries


def swatch(handle: Artist, salt: str) -> str:
    """What a legend shows for this line, marker or patch."""
    figure = Figure(figsize=(0.36, 0.16))
    figure.legend(
        [handle], [""], loc="center", frameon=False, fontsize=9, borderpad=0, handletextpad=0
    )
    return as_svg(figure, salt)
