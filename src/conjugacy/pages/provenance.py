"""The closing section of a report: what reproduces it."""

import json

import xarray as xr

from conjugacy.pages.blocks import Block, Code, Folded, Heading, Text
from conjugacy.storage.results import settings_of


def provenance(result: xr.DataTree) -> list[Block]:
    versions = json.loads(result.attrs["versions"])
    settings = [
        f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in settings_of(result).items()
    ]
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items())
    blocks: list[Block] = [Heading("To reproduce this")]
    if "command" in result.attrs:
        blocks.append(Code(result.attrs["command"]))
    return [
        *blocks,
        Folded("All the settings", [Code("\n".join(settings))]),
        Text(f"Made with {libraries}."),
    ]
