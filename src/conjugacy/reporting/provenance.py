"""The closing section of a report: what reproduces it."""

import json

import xarray as xr

from conjugacy.reporting.page import Block, Code, Heading, Text
from conjugacy.storage.results import settings_of


def provenance(result: xr.DataTree) -> list[Block]:
    versions = json.loads(result.attrs["versions"])
    settings = [
        f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in settings_of(result).items()
    ]
    command = [Code(result.attrs["command"])] if "command" in result.attrs else []
    return [
        Heading("To reproduce this"),
        *command,
        Code("\n".join(settings)),
        Text(
            "Made with "
            + ", ".join(f"{name} {version}" for name, version in versions.items())
            + "."
        ),
    ]
