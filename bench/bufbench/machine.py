"""What the host has: CPUs, NUMA nodes and memory."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from pathlib import Path
from typing import Iterator

MB = 1 << 20
SHARED_MEMORY = Path("/dev/shm")


def cpus() -> list[int]:
    """Those that we may run on."""
    return sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def pinned(to: list[int]) -> Iterator[None]:
    """Keep this process, and those that it starts meanwhile, on some CPUs."""
    before = cpus()
    os.sched_setaffinity(0, to)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def numa_nodes() -> int:
    return max(1, len(list(Path("/sys/devices/system/node").glob("node[0-9]*"))))


def _field(file: str, name: str) -> str:
    match = re.search(rf"^{name}\s*: *(.*)", Path(file).read_text(), re.MULTILINE)
    return match[1] if match else ""


def _cgroup_limits() -> Iterator[int]:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (Path(group), *Path(group).parents):
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    yield int(Path(f"/sys/fs/cgroup/{controllers}/{level}/{name}").read_text())


def available_memory() -> int:
    """In bytes, within a container's limit."""
    return min([int(_field("/proc/meminfo", "MemAvailable").split()[0]) * 1024, *_cgroup_limits()])


def describe() -> dict[str, object]:
    return {"cpu": _field("/proc/cpuinfo", "model name") or platform.machine(),
            "cpus": len(cpus()), "numa_nodes": numa_nodes(),
            "memory_mb": int(_field("/proc/meminfo", "MemTotal").split()[0]) // 1024,
            "kernel": platform.release()}
