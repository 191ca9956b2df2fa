"""How much of the machine this process may use. joblib and psutil load on first use."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_ROOT = Path("/")


class _CgroupFiles(NamedTuple):
    folder: str
    limit: str
    usage: str
    reclaimable: str
    """The line of memory.stat that counts cached files."""


_MEMORY_FILES = {
    "": _CgroupFiles("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": _CgroupFiles(
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}
"""By the controller's name in /proc/self/cgroup, which is empty in version 2."""


def available_cores() -> int:
    """By this process's affinity, a container's quota, and LOKY_MAX_CPU_COUNT."""
    import joblib

    return joblib.cpu_count()


def free_memory() -> int:
    """In bytes, within the limits of any container or batch job that this process is in."""
    import psutil

    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def own_memory() -> int:
    import psutil

    return psutil.Process().memory_info().rss


def _room_in_cgroups() -> Iterator[int]:
    try:
        memberships = (_ROOT / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controller, path = membership.split(":", 2)
        if files := _MEMORY_FILES.get(controller):
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # it is hidden, or its limit is "max"
                    yield _room_in(_ROOT / files.folder / group, files)


def _room_in(group: Path, files: _CgroupFiles) -> int:
    limit = int((group / files.limit).read_text())
    usage = int((group / files.usage).read_text())
    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return limit - usage + int(counts.get(files.reclaimable, 0))


def is_a_worker() -> bool:
    """Of multiprocessing, joblib or Dask. Whoever started it has shared out the cores already."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return bool(distributed.get_worker())
    return multiprocessing.parent_process() is not None
