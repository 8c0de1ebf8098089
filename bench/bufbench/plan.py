"""How much is measured, with which settings, and whether the machine has room for it."""

from __future__ import annotations

import itertools
import random
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from bufscale.cli import Failure

from . import machine
from .machine import MB
from .workloads import Workload

POOLS = ("large", "small")

# The same for every side. docs/benchmark.md gives the reasons.
SETTINGS = {"fsync": "off", "full_page_writes": "off", "wal_init_zero": "off",
            "checkpoint_timeout": "1d", "max_wal_size": "1TB", "autovacuum": "off",
            "jit": "off", "max_parallel_workers_per_gather": "0", "lc_messages": "C"}


def margins(seconds: float) -> tuple[float, float]:
    """The unmeasured time before and after a turn.

    Before it, the other side finishes what it had begun and the CPU's caches refill. After it,
    the last measured transactions end.
    """
    return max(seconds / 5, 0.02), max(seconds / 10, 0.01)


def data_bytes(scale: int) -> int:
    """The size of a data directory: pgbench's tables, the catalogs and some WAL."""
    return (15 * scale + 60) * MB


def pool_mb(pool: str, scale: int, clients: int) -> int:
    """2GB and 128MB at scale 100, and in proportion, but with room for the clients' pins."""
    if pool == "large":
        return max(2048 * scale // 100, 15 * scale + 32)
    return max(128 * scale // 100, 1 + clients // 8)


def require_memory(needed: int) -> None:
    _require("memory", needed, machine.available_memory())


def require_disk(directory: Path, needed: int) -> None:
    _require(f"disk space in {directory} (TMPDIR)", needed, shutil.disk_usage(directory).free)


def _require(what: str, needed: int, available: int) -> None:
    if needed > available:
        raise Failure(f"too little {what}: this run needs {needed // MB:,}MB and "
                      f"{available // MB:,}MB is available. Try a smaller --scale.")


def orders(sides: Sequence[str]) -> Iterator[Sequence[str]]:
    """Endless random orders of the sides, in which each comes up as often as any other."""
    every = list(itertools.permutations(sides))
    while True:
        yield from random.sample(every, len(every))


@dataclass(frozen=True)
class Plan:
    workloads: list[Workload]
    scale: int
    clients: int
    cpus: list[int]
    blocks: int
    rounds: int  # of each case, over all blocks
    duration: float  # measured seconds of one side's turn
    warmup: float  # seconds for each side, in each block and case

    @property
    def threads(self) -> int:
        """pgbench's."""
        return max(1, min(self.clients, len(self.cpus) // 2))

    def rounds_in(self, block: int) -> int:
        return len(range(block, self.rounds, self.blocks))

    def pool_mb(self, pool: str) -> int:
        return pool_mb(pool, self.scale, self.clients)

    def settings(self) -> dict[str, str]:
        # Twice the clients, since one workload's backends may outlast the start of the next's.
        return {**SETTINGS, "max_connections": str(max(100, 2 * self.clients + 10))}

    def groups(self) -> list[list[Workload]]:
        """The workloads that can share a server: all that only read; each writer alone."""
        readers = [workload for workload in self.workloads if not workload.writes]
        writers = [[workload] for workload in self.workloads if workload.writes]
        return [readers, *writers] if readers else writers

    def _busy_seconds(self, block: int) -> float:
        """Of one side, in one case."""
        turns = [self.warmup] + [self.duration] * self.rounds_in(block)
        return sum(turn + sum(margins(turn)) for turn in turns)

    def seconds(self, sides: int) -> float:
        """A rough forecast."""
        load = len(self.workloads) * sum(map(self._busy_seconds, range(self.blocks)))
        starts = self.blocks * len(self.groups()) * (0.3 + 0.025 * self.scale)
        return sides * len(POOLS) * (load + starts) + 0.2 * self.scale

    def copies_directory(self, scratch: Path, sides: int, loads: int) -> Path:
        """Where the writers' copies of the data go. Refuses a plan that has no room."""
        data = data_bytes(self.scale)
        # WAL or pgbench's log, at a generous 5MB a second from each busy CPU.
        logs = sides * int(5 * MB * min(self.clients, len(self.cpus)) * self._busy_seconds(0))
        writes = any(workload.writes for workload in self.workloads)
        copies = sides * data + logs if writes else 0
        require_memory(loads * data + copies + sides * self.pool_mb("large") * MB)
        tmpfs = machine.SHARED_MEMORY
        in_memory = tmpfs.is_dir() and shutil.disk_usage(tmpfs).free > copies + 64 * MB
        require_disk(scratch, loads * data + sides * data_bytes(0) + logs
                     + (0 if in_memory else copies))
        return tmpfs if in_memory else scratch
