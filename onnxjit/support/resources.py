"""The cores and memory that this process may use, within its container's quotas."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_settings("", "cpu.max"),
        *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


@functools.cache
def max_memory() -> int:
    """In bytes. The system would promise more, and kill the process when that was used."""
    quotas = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    has_sysconf = hasattr(os, "sysconf")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if has_sysconf else 1 << 46
    return min([physical, *(quota for (quota,) in quotas)])


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group above the process that sets a limit.

    Version 2 of Linux's control groups has one hierarchy, whose controller is "".
    """
    try:
        lines = (ROOT / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (ROOT / "sys/fs/cgroup" / controller / g for g in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # no limit is "max" or -1
                numbers = [int(word) for f in files for word in (folder / f).read_text().split()]
                if min(numbers) > 0:
                    yield numbers
