"""The cores and the memory that this process may use, inside a container too."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """`NUMBA_NUM_THREADS`, or else as many as the processor and any quota allow."""
    if (named := os.environ.get("NUMBA_NUM_THREADS", "")).isdigit():
        return max(int(named), 1)
    is_linux = hasattr(os, "sched_getaffinity")
    count = len(os.sched_getaffinity(0)) if is_linux else os.cpu_count() or 1
    return min([count, *_core_quotas()])


@functools.cache
def _core_quotas() -> list[int]:
    quotas = *_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [math.ceil(time / period) for time, period in quotas if time > 0]


def free_memory() -> int:
    """Bytes. A container's file cache is given up when needed, so only this process counts."""
    import psutil

    limits = *_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(max(limit - used, 0) for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in some files, for our control group and each above it that sets a limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue  # Version 1 has a line for each controller, and version 2 has one for all.
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with contextlib.suppress(OSError, ValueError):  # It is missing, or says "max".
                texts = [(CGROUPS / controllers / folder / name).read_text() for name in files]
                yield list(map(int, " ".join(texts).split()))
