"""What a run measures, for how long, and with which settings."""

from __future__ import annotations

import itertools
import math
import random
from dataclasses import dataclass, field, replace
from typing import Iterator, Optional, Sequence

from . import machine, stats
from .sides import Side
from .workloads import Workload

CONTROL = "control"

# The same for every side. docs/benchmark.md gives the reasons.
SETTINGS = {"fsync": "off", "full_page_writes": "off", "wal_init_zero": "off",
            "checkpoint_timeout": "1d", "max_wal_size": "1TB", "autovacuum": "off",
            "jit": "off", "max_parallel_workers_per_gather": "0", "lc_messages": "C"}
DURABLE = {"fsync": "on", "full_page_writes": "on", "wal_init_zero": "on"}

STRETCH_SECONDS = 0.5  # a longer cold turn is cut up, or it would fill the kernel's cache again

_LOCKS_PER_CONNECTION = 64  # max_locks_per_transaction, which also sizes the fast path


def margins(seconds: float) -> tuple[float, float]:
    """The unmeasured time before and after a turn.

    Before it, the other side finishes what it had begun and the CPU's caches refill. After it,
    the last measured transactions end.
    """
    return max(seconds / 5, 0.02), max(seconds / 10, 0.01)


def pool_mb(pool: str, data_mb: int, clients: int) -> int:
    """2GB and 128MB at pgbench's scale 100, and in proportion, but with room for clients' pins."""
    scale = max(1, round(data_mb / 15))
    if pool == "large":
        return max(2048 * scale // 100, 15 * scale + 32)
    return max(128 * scale // 100, 1 + clients // 8)


def orders(sides: Sequence[str]) -> Iterator[Sequence[str]]:
    """Endless random orders of the sides. Of up to three, each order comes up equally often."""
    while len(sides) > 3:
        yield random.sample(sides, len(sides))
    every = list(itertools.permutations(sides))
    while True:
        yield from random.sample(every, len(every))


@dataclass(frozen=True)
class Case:
    """A point in all the dimensions."""

    workload: str
    pool_mb: int
    clients: int
    protocol: str
    pin: str
    cpus: str
    duration: float  # measured seconds of one side's turn
    minor: bool  # has half the rounds
    control: bool
    cached: bool = False  # although the plan has a disk
    curve: str = ""  # the title of the scaling curve on which it lies

    @property
    def cpu_list(self) -> list[int]:
        return machine.cpu_list(self.cpus)

    @property
    def threads(self) -> int:
        """pgbench's. Pinned, each CPU has one."""
        share = 1 if self.pin in ("random", "colocated") else 2
        return max(1, min(self.clients, len(self.cpu_list) // share))


@dataclass(frozen=True)
class Own:
    """The user's data."""

    path: str
    is_dump: bool  # or else a cluster or a base backup
    dbname: Optional[str]
    megabytes: int  # a forecast of the room that it takes
    fingerprint: str  # changes when it does


@dataclass(frozen=True)
class Disk:
    """Where a cold run has its data."""

    directory: str
    latency_us: int  # of an emulated volume whose image lies there; 0 for the disk itself


@dataclass(frozen=True)
class Plan:
    workloads: dict[str, Workload]
    sides: list[Side]  # the baseline first, the control last
    pairs: list[list[str]]  # to compare, as the ratio of the first to the second
    cases: list[Case]
    toggle: Optional[str]
    ladder: list[str]  # each step's patch
    scale: int
    blocks: int
    rounds: int  # of each case, over all blocks
    settings: dict[str, str]
    time_limit: Optional[float] = None  # in seconds, if the rounds were chosen to fit one
    data_mb: int = 0  # the tables and indexes; a forecast until they are loaded
    pools: dict[str, int] = field(default_factory=dict)  # the sizes of "large" and "small"
    own: Optional[Own] = None
    durable: bool = False
    disk: Optional[Disk] = None
    variables: dict[str, str] = field(default_factory=dict)  # for pgbench, from -D

    @property
    def megabytes(self) -> int:
        return self.data_mb or 15 * self.scale  # older results have only the scale

    def cold(self, case: Case) -> bool:
        return bool(self.disk) and not case.cached

    @property
    def partly_cold(self) -> bool:
        return len(set(map(self.cold, self.cases))) > 1

    def blocks_needed(self) -> int:
        """For a verdict on every ratio of tps, and on every script of a mix."""
        if self.cases[0].curve:  # its points have intervals, and no verdicts
            return stats.MIN_BLOCKS
        scripts = sum(len(self.workloads[case.workload].parts) for case in self.cases)
        return stats.blocks_needed(max(len(self.cases) * len(self.pairs), scripts))

    def headline(self) -> list[list[str]]:
        """The pairs that the conclusion speaks of."""
        if self.ladder:
            return [[self.pairs[-1][0], self.sides[0].name]]
        return self.pairs if self.toggle else self.pairs[-1:]

    def users_settings(self, side: Side) -> dict[str, str]:
        return {name: value for name, value in {**self.settings, **side.settings}.items()
                if SETTINGS.get(name) != value}

    def sides_in(self, cases: Sequence[Case]) -> list[Side]:
        control = any(case.control for case in cases)
        sides = [side for side in self.sides if control or side.name != CONTROL]
        if self.toggle and self.writes(cases):
            # A side that is paused in a transaction would hold its locks against the others.
            sides[1:] = [replace(side, server=f"{side.server}-{n}")
                         for n, side in enumerate(sides[1:], 1)]
        return sides

    def servers(self, group: Sequence[Case]) -> list[Side]:
        """A side for each server."""
        return list({side.server: side for side in self.sides_in(group)}.values())

    def writes(self, group: Sequence[Case]) -> bool:
        return self.workloads[group[0].workload].writes

    def groups(self) -> list[list[Case]]:
        """The cases that share a start of the servers: readers can, and a writer is alone."""
        groups: dict[object, list[Case]] = {}
        for case in self.cases:
            # Many locks raise max_connections, which must not bear on other workloads.
            key = case if self.writes([case]) else (case.pool_mb, case.cpus, case.cached,
                                                    self._connections_per_client(case))
            groups.setdefault(key, []).append(case)
        return list(groups.values())

    def _connections_per_client(self, case: Case) -> int:
        """max_connections sizes the lock table too."""
        return max(len(self.sides) if self.toggle else 1,
                   math.ceil(self.workloads[case.workload].locks / _LOCKS_PER_CONNECTION))

    def server_settings(self, side: Side, group: Sequence[Case]) -> dict[str, str]:
        connections = max(case.clients * self._connections_per_client(case) for case in group)
        return {"max_connections": str(max(100, connections + 20)), **self.settings,
                **side.settings, "shared_buffers": f"{group[0].pool_mb}MB"}

    def needs_huge_pages(self, side: Side) -> bool:
        return {**self.settings, **side.settings}.get("huge_pages", "").lower() in (
            "on", "true", "yes", "1")

    def rounds_in(self, block: int, case: Case) -> int:
        rounds = len(range(block, self.rounds, self.blocks))
        return math.ceil(rounds / 2) if case.minor else rounds

    def warmup(self, case: Case) -> float:
        """Seconds for each side in each block. A larger pool has more pages to map."""
        if case.curve:  # each backend maps them for itself, in its share of a CPU
            crowding = max(1, case.clients / len(case.cpu_list))
            return max(case.duration, crowding * min(self.megabytes, case.pool_mb) / 1000)
        return 0.1 if self.cold(case) else max(0.1, min(self.megabytes / 2250, 5), case.duration)

    def busy_seconds(self, block: int, case: Case) -> float:
        """Of one side."""
        turns = [self.warmup(case) / 2] * 2 + [case.duration] * self.rounds_in(block, case)
        if self.disk and not case.cached:
            # A turn ends with its last transaction, which reads a page for each 10 us.
            cached = self.workloads[case.workload].milliseconds / 1000
            last = min(1.5, cached * (self.disk.latency_us + 100) / 10 * (1 + case.clients / 16))
            return sum(max(turn, last / 2) + 0.06 for turn in turns[1:])
        return sum(turn + sum(margins(turn)) + 0.002 for turn in turns)

    def group_seconds(self, block: int, group: Sequence[Case]) -> float:
        """A forecast. Only the turns take a fixed time; the rest depends on the machine."""
        # To copy the data, and to fill the pool, whose memory is touched for the first time.
        start = (0.15 + 0.0007 * self.megabytes * (self.writes(group) and not self.cold(group[0]))
                 + 0.002 * min(group[0].pool_mb, self.megabytes))
        seconds = len(self.servers(group)) * start
        for case in group:
            connect = 0.05 + case.clients * (0.001 + 0.004 / len(case.cpu_list))
            seconds += len(self.sides_in([case])) * (connect + self.busy_seconds(block, case))
        return seconds

    def fixed_seconds(self) -> float:
        """To draw the report, and to load the data unless it is the user's."""
        return 8 + (0 if self.own else self.megabytes / 75)

    def seconds(self) -> float:
        return self.fixed_seconds() + self.block_seconds(range(self.blocks))

    def block_seconds(self, blocks: range) -> float:
        longer = sum(block < self.rounds % self.blocks for block in blocks)  # by a round
        return sum(longer * self.group_seconds(0, group) + (len(blocks) - longer)
                   * self.group_seconds(self.blocks - 1, group) for group in self.groups())

    def shortened(self, block: int, seconds: float) -> Plan:
        """With as many rounds as let the blocks from this one on end in time, but one in each."""
        plan = self
        while plan.rounds > plan.blocks and plan.block_seconds(range(block, plan.blocks)) > seconds:
            plan = replace(plan, rounds=max(plan.blocks, plan.rounds - 1 - plan.rounds // 50))
        return plan
