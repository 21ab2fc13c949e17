"""How many cores this process may use."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_CPU_MOUNTS = "cpu,cpuacct", "cpuacct,cpu", "cpu"


def usable_cores() -> int:
    """Those that it may run on, or fewer under a container's quota of CPU time."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *_quotas()])


@functools.cache
def _quotas(root: str = "/") -> list[int]:
    """In cores, from the process's control groups and those above them, in either version."""
    quotas = []
    for folder, files in _groups(Path(root)):
        with suppress(OSError, ValueError):  # no such file, or the quota is "max"
            quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
            quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def _groups(root: Path) -> Iterator[tuple[Path, list[str]]]:
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = PurePosixPath(path.lstrip("/"))
            # The folder need not be named in the order that the kernel lists the controllers.
            for mount in dict.fromkeys([controllers, *_CPU_MOUNTS] if controllers else [""]):
                for group in own, *own.parents:
                    yield root / "sys/fs/cgroup" / mount / group, files
