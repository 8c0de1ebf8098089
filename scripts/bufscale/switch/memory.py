"""How much memory the machine would have for a server, once the present one has stopped.

The rule is the server's own, in machine/memory_room.c: the least of the machine's available
memory and of what every enclosing control group has left, less a reserve for the backends.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

from .instance import Segment

_RESERVE_DIVISOR, _MAX_RESERVE = 16, 2**30
_LARGEST_LIMIT = 2**60  # version 1 has a number even for no limit


class _GroupFiles(NamedTuple):
    limits: tuple[str, ...]
    usage: str
    # These are keys in memory.stat, and include the groups below.
    cache: tuple[str, ...]  # it counts as used, but gives way
    shared: str


# By the controller that /proc/PID/cgroup names, which is none in version 2.
_GROUP_FILES = {"": _GroupFiles(("memory.max", "memory.high"), "memory.current",
                                ("active_file", "inactive_file", "slab_reclaimable"), "shmem"),
                "memory": _GroupFiles(("memory.limit_in_bytes",), "memory.usage_in_bytes",
                                      ("total_active_file", "total_inactive_file"), "total_shmem")}


class Limit(NamedTuple):
    """That of a control group, or the least of several, in bytes."""

    size: int
    left: int  # by all but the server's shared memory


class Room(NamedTuple):
    """In bytes."""

    fillable: int  # without being killed or throttled
    mappable: int  # the kernel refuses a larger segment
    strict: bool  # and does so even under MAP_NORESERVE
    huge: int  # on reserved huge pages
    machine: int  # fillable, were there no control group
    limit: Limit | None


def _number(path: Path) -> int | None:
    """None for a file that is missing, or says "max"."""
    text = path.read_text().strip() if path.exists() else ""
    return int(text) if text.isdigit() else None


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) * (1024 if unit else 1) for name, value, unit in
            re.findall(r"^(\w+):?\s+(\d+)( kB)?", path.read_text(), re.M)}


def _spare(available: int, total: int) -> int:
    return max(available - min(total // _RESERVE_DIVISOR, _MAX_RESERVE), 0)


def _groups(root: Path, pid: int, held: int) -> Iterator[Limit]:
    """Each control group that limits a process."""
    listed = (root / f"proc/{pid}/cgroup").read_text()
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", listed, re.M):
        files = _GROUP_FILES[controller]
        for level in (Path(group), *Path(group).parents):
            directory = root / "sys/fs/cgroup" / controller / level
            if limits := [limit for name in files.limits if (limit := _number(directory / name))]:
                stat = _table(directory / "memory.stat")
                # Version 1 also tells of the groups above, which a container cannot see.
                limit = min(*limits, stat.get("hierarchical_memory_limit", sys.maxsize))
                used = ((_number(directory / files.usage) or 0)
                        - sum(stat.get(key, 0) for key in files.cache)
                        - min(held, stat.get(files.shared, 0)))
                if limit <= _LARGEST_LIMIT:
                    yield Limit(limit, limit - max(used, 0))


def _huge(root: Path, page: int, held: int) -> int:
    directory = root / f"sys/kernel/mm/hugepages/hugepages-{page // 1024}kB"
    total, free, promised, allowed, surplus = (
        page * (_number(directory / f"{name}_hugepages") or 0)
        for name in ("nr", "free", "resv", "nr_overcommit", "surplus"))
    return min(free - promised + held, total) + max(allowed - surplus, 0)


def room(pid: int, segment: Segment, huge_page_size: int = 0, root: Path = Path("/")) -> Room:
    """For a successor of the process `pid`, which gives `segment` back as it ends.

    A segment that is partly used gives back less than its size. It cannot be more than all the
    shared memory that the kernel counts.
    """
    info = _table(root / "proc/meminfo")
    mapped, held = (0, 0) if segment.huge else (segment.size, segment.most_used)
    machine = _spare(info["MemAvailable"], info["MemTotal"]) + min(held, info["Shmem"])
    overcommit = _number(root / "proc/sys/vm/overcommit_memory") or 0
    mappable = (info["MemTotal"] + info["SwapTotal"], sys.maxsize,
                max(info["CommitLimit"] - info["Committed_AS"] + mapped, 0))[overcommit]
    groups = list(_groups(root, pid, held))
    limit = Limit(min(size for size, _ in groups),
                  min(left for _, left in groups)) if groups else None
    return Room(min(machine, _spare(limit.left, limit.size)) if limit else machine,
                mappable, overcommit == 2,
                _huge(root, huge_page_size or info.get("Hugepagesize", 0), segment.size - mapped),
                machine, limit)
