"""Hand a result over. With `out`, check first that its report can be written, and then write it."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import xarray as xr

from conjugacy.arguments import FilePath, require_path, switch
from conjugacy.pages.page import HTML_FILE, Page
from conjugacy.storage.folder import Folder, open_folder
from conjugacy.storage.results import FILE_NAMES, identity_of, kind_of, result_files

type PageOf = Callable[[xr.DataTree], Page]

_command: ContextVar[str | None] = ContextVar("command", default=None)


@contextmanager
def recording_command(command: str) -> Iterator[None]:
    """Results made within the block record the command line that reproduces them."""
    token = _command.set(command)
    try:
        yield
    finally:
        _command.reset(token)


def deliver(
    compute: Callable[[Folder | None], xr.DataTree],
    page: PageOf,
    *,
    kind: str,
    identity: Collection[str],
    out: FilePath | None,
    overwrite: bool,
    inputs: Collection[str] = (),
) -> xr.DataTree:
    """`compute` may save its work in the folder. `inputs` are files never to be overwritten."""
    overwrite = switch("overwrite", overwrite)
    if out is None:
        return _with_origin(compute(None), inputs)
    require_path("out", out)
    with open_folder(out, overwrite) as folder:
        folder.claim(identity, _file_names(kind), inputs)
        result = _with_origin(compute(folder), inputs)
        save(result, page, folder)
    return result


def save(result: xr.DataTree, page: PageOf, folder: Folder) -> None:
    identity = identity_of(result)
    inputs = result.encoding.get("inputs", [])
    folder.claim(identity, _file_names(kind_of(result)), inputs)
    folder.write(identity, result_files(result) | page(result).files(), inputs)


def _file_names(kind: str) -> list[str]:
    return [HTML_FILE, *FILE_NAMES[kind]]


def _with_origin(result: xr.DataTree, inputs: Collection[str]) -> xr.DataTree:
    result.encoding["inputs"] = [os.path.abspath(os.path.expanduser(path)) for path in inputs]
    if command := _command.get():
        result.attrs["command"] = command
    return result
