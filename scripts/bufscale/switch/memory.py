"""Whether the machine can hold what bufscale.pool_size leaves unused.

Any other server ignores that setting, and in time fills the whole of shared_buffers.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

_BLOCK = 8192
_UNITS = {"": _BLOCK, "B": 1, "kB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}


class Room(NamedTuple):
    """In bytes."""

    total: int
    available: int


def size(setting: str | None) -> int:
    """The bytes of a setting that counts blocks, or 0 if it has no such value."""
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*(B|kB|MB|GB|TB|)\s*", setting or "")
    return int(float(match[1]) * _UNITS[match[2]]) if match else 0


def _shown(amount: int) -> str:
    return f"{amount // 2**20}MB" if amount < 10 * 2**30 else f"{amount / 2**30:.0f}GB"


def room(pid: int | None, root: Path = Path("/")) -> Room:
    """The memory of the machine, or of the control groups of a process if that is less."""
    info = {name: int(value) for name, value in
            re.findall(r"^(\w+):\s+(\d+)", (root / "proc/meminfo").read_text(), re.M)}
    total = info["MemTotal"] * 1024
    groups = (root / f"proc/{pid}/cgroup").read_text() if pid else ""
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", groups, re.M):
        for level in (Path(group), *Path(group).parents):
            limit = (root / "sys/fs/cgroup" / controller / level
                     / ("memory.limit_in_bytes" if controller else "memory.max"))
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                total = min(total, int(text))
    reserved = info.get("HugePages_Free", 0) * info.get("Hugepagesize", 0)
    return Room(total, (info["MemAvailable"] + reserved) * 1024)


def warning(ceiling: int, pool: int, held: int, memory: Room) -> str | None:
    """What to tell someone who leaves bufscale. `held` is what the server will free as it stops."""
    if not 0 < pool < ceiling:
        return None
    text = (f"bufscale.pool_size holds the pool to {_shown(pool)}, but stock ignores it and will "
            f"use all {_shown(ceiling)} of shared_buffers")
    free = min(memory.total, memory.available + held)
    if ceiling < free:
        return f"{text}. There is room for that at present."
    return (f"{text}. This machine cannot hold that: it has {_shown(free)} to give, so the server "
            f"may not start, or be killed as the pool fills. Set shared_buffers = {_shown(pool)}.")
