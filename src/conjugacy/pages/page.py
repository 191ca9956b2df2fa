"""A report as a list of blocks, rendered to HTML or to Markdown."""

import base64
import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jinja2

from conjugacy.pages.blocks import Block, Bullets, Folded, Heading, Jumps, Picture
from conjugacy.storage.folder import Writer

HTML_FILE = "report.html"
MARKDOWN_FILE = "README.md"

_FEWEST_CONTENTS = 3
_TONES = {
    "pass": "good",
    "agrees": "good",
    "fail": "bad",
    "DISAGREES": "bad",
    "inconclusive": "unsure",
}


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("conjugacy.pages"),
        autoescape=jinja2.select_autoescape(),
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["plain"] = lambda text: re.sub(
        r"([\\`*_\[\]<>|$&~#])", r"\\\1", " ".join(text.split())
    )
    environment.filters["anchor"] = _anchor
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template(name)


def _anchor(heading: str) -> str:
    """As Git hosts name a heading, so that one link serves both forms of the page."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def printed(blocks: Sequence[Block]) -> Iterator[str]:
    """The findings among these blocks, folded ones included."""
    for block in blocks:
        match block:
            case Bullets(answer=True):
                yield from block.items
            case Jumps():
                yield from (f"{jump.name}: {jump.text}" for jump in block.items)
            case Folded():
                yield from printed(block.blocks)


@dataclass
class Page:
    """A report. It shows in a notebook, and printing it gives its findings.

    What stands before the first heading opens the page, and a list of contents follows it.
    """

    title: str
    blocks: list[Block]
    index: str | None = None
    """The title of a page in the folder above, to link back to."""

    def html(self) -> str:
        return self._render("page.html", tones=_TONES)

    def _render(self, name: str, **values: object) -> str:
        anchors = {}
        seen: Counter[str] = Counter()
        sections: dict[int, list[int]] = {}  # the places of the headings under each
        for place, block in enumerate(self.blocks):
            if isinstance(block, Heading):
                anchor = _anchor(block.text)
                anchors[place] = f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
                seen[anchor] += 1
                if block.level == 2:
                    sections[place] = []
                elif sections:
                    sections[max(sections)].append(place)
        contents = sections if len(sections) >= _FEWEST_CONTENTS else {}
        return template(name).render(page=self, anchors=anchors, contents=contents, **values)

    def _repr_html_(self) -> str:
        # A link within a `srcdoc` would otherwise lead to the notebook's own address.
        framed = self.html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe srcdoc="{html.escape(framed)}" style="width: 100%; height: 80vh; '
            'border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"- {finding}" for finding in printed(self.blocks))])

    def files(self, markdown: bool = False) -> dict[str, Writer]:
        contents = {HTML_FILE: self.html().encode()}
        if markdown:
            pngs: dict[str, bytes] = {}

            def png_file(picture: Picture) -> str:
                name = f"figure-{len(pngs) + 1}.png"
                pngs[name] = picture.draw_png()
                return name

            contents[MARKDOWN_FILE] = self._render("page.md", png_file=png_file).encode()
            contents |= pngs
        return {name: partial(_write, content) for name, content in contents.items()}


def _write(content: bytes, path: Path) -> None:
    path.write_bytes(content)
