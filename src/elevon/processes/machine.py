"""The cores and memory of the machine, or of the container or scheduler's job that this process is in."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller; version 2 names none


def usable_cores() -> int:
    """A quota of 1.5 cores counts as 2. LOKY_MAX_CPU_COUNT lowers the count, as a sweep does for each of its runs."""
    from loky import cpu_count  # here, since importing it renames multiprocessing's semaphores

    return cpu_count()


def usable_memory() -> int:
    """In bytes: the least that the machine and each Linux control group around this process allow."""
    limits = [psutil.virtual_memory().total]
    memberships = _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []
    for line in memberships:
        _, controller, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):  # a container may see only its own group, as the root
            with suppress(KeyError, OSError, ValueError):  # another controller, no such file, or `max` for no limit
                limits.append(int((_GROUPS / controller / group / _LIMIT_FILES[controller]).read_text()))
    return min(limits)
