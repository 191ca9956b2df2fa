"""The flags that say where a long job runs."""

import argparse
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext

from conjugacy.cli import flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    where = parser.add_argument_group("where it runs").add_mutually_exclusive_group()
    flags.add_count(where, "workers", "local processes")
    flags.add_text(where, "scheduler", "a Dask scheduler", "ADDRESS")


def take_executor(options: flags.Options) -> AbstractContextManager[Executor | None]:
    from conjugacy import tasks
    from conjugacy.cli import terminal

    if "workers" in options:
        return tasks.local_workers(options.pop("workers"))
    if "scheduler" in options:
        return tasks.dask_cluster(options.pop("scheduler"), terminal.notify)
    return nullcontext()
