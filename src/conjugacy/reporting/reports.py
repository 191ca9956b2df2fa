"""From any result to its page and its files."""

import os
from importlib import import_module

import xarray as xr

from conjugacy.reporting.page import HTML_FILE, Page
from conjugacy.storage.folder import Folder, open_folder
from conjugacy.storage.results import FILE_NAMES, identity_of, kind_of, result_files


def report(result: xr.DataTree) -> Page:
    """The page for a result. It displays in a notebook, and printing it gives the findings."""
    kind = kind_of(result)
    module = "fit.report" if kind == "fit" else f"{kind}_report"
    return getattr(import_module(f"conjugacy.reporting.{module}"), f"{kind}_page")(result)


def file_names(kind: str) -> list[str]:
    return [HTML_FILE, *FILE_NAMES[kind]]


def save(result: xr.DataTree, folder: Folder) -> None:
    identity, inputs = identity_of(result), result.encoding.get("inputs", [])
    folder.claim(identity, file_names(kind_of(result)), inputs)
    folder.write(identity, result_files(result) | report(result).files(), inputs)


def write_report(
    result: xr.DataTree, out: str | os.PathLike[str], *, overwrite: bool = False
) -> os.PathLike[str]:
    """Write `report.html`, `results.nc` and `summary.csv`, and return the report's path."""
    kind_of(result)
    with open_folder(out, overwrite) as folder:
        save(result, folder)
    return folder.path / HTML_FILE
