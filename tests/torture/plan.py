"""What each round does. It follows from the seed, the round's number and the I/O methods."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from typing import Sequence, TypeVar

T = TypeVar("T")

FAULTS = ("kill backend", "kill background writer", "kill postmaster", "write errors")
CYCLE = len(FAULTS)  # so many rounds cover every fault, shape, I/O method and writer

MAX_CONNECTIONS = 250
SPARE_CONNECTIONS = 20  # for second sessions and the checks, and those that are still leaving
PARALLEL_WORKERS = 4
AUTOVACUUM_WORKERS = 2
STANDBY_CLIENTS = 3
# More than any of our statements pins at a time, catalog look-ups included. Read-ahead is on
# top of that, but takes no more than a backend's share of the pool by max_connections.
PINS_PER_PROCESS = 12

# Ranges of the pool's size and of the number of clients.
_SHAPES = (
    ((16, 40), (2, 5)),  # the smallest pools that PostgreSQL allows
    ((41, 160), (20, 60)),  # too few buffers to go round
    ((200, 500), (200, 200)),  # a crowd
    ((340, 500), (8, 16)),  # never exhausted, so that a false alarm shows
)

# How hard the background writer works, on both servers. It wakes up every 10 ms.
BGWRITERS = {
    "lively": {"bgwriter_lru_maxpages": 1000, "bgwriter_lru_multiplier": 10},
    "steady": {"bgwriter_lru_maxpages": 100, "bgwriter_lru_multiplier": 2},
    "idle": {"bgwriter_lru_maxpages": 0},
}


@dataclass(frozen=True)
class Plan:
    seed: int
    number: int
    fault: str
    io_method: str
    buffers: int
    partitions: int
    clients: int
    standby_buffers: int
    standby_partitions: int
    standby_feedback: bool
    bgwriter: str
    resizing: bool  # Do both servers' pools change size all the time?
    forced_marks: bool  # Do they mark pages as hot at every opportunity?
    guarded: bool  # Does their memory limit change all the time too?

    @property
    def max_connections(self) -> int:
        """The least pool_size grows with this, so resizing rounds have no more than needed.

        The guard goes down to that size, which must then be no less than `buffers`.
        """
        if not self.resizing:
            return MAX_CONNECTIONS
        return max(self.clients + SPARE_CONNECTIONS, -(-self.buffers // 4) if self.guarded else 0)

    def sizes(self, buffers: int, partitions: int) -> range:
        """What a pool may be resized to: no less than `buffers` or than the server allows."""
        if not self.resizing:
            return range(buffers, buffers + 1)
        least = max(buffers, partitions, 128, 4 * self.max_connections)
        return range(least, 3 * least + 1)

    @property
    def can_exhaust(self) -> bool:
        """Whether the primary's processes can pin its whole pool. The standby's cannot."""
        others = PARALLEL_WORKERS + AUTOVACUUM_WORKERS + 6  # auxiliary processes, second sessions
        return self.buffers < PINS_PER_PROCESS * (self.clients + others)

    def random(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed} {self.number} {purpose}")

    def __str__(self) -> str:
        return (f"{self.fault}, {self.clients} clients, {self.buffers} buffers, "
                f"bufscale.partitions={self.partitions}, io_method={self.io_method}, "
                f"{self.bgwriter} background writer{', resizing' if self.resizing else ''}"
                f"{', memory limits' if self.guarded else ''}"
                f"{', forced marks' if self.forced_marks else ''}")


def _partitions(rng: random.Random) -> int:
    return rng.choice([0, 1, rng.randint(2, 8), rng.randint(2, 8), rng.randint(9, 64), 1024])


def make(seed: int, number: int, io_methods: Sequence[str]) -> Plan:
    """The plan of a round. They are numbered from 1."""
    cycle, place = divmod(number - 1, CYCLE)
    dealer, rng = random.Random(f"{seed} cycle {cycle}"), random.Random(f"{seed} {number}")

    def deal(cards: Sequence[T]) -> T:
        return dealer.sample(cards, len(cards))[place % len(cards)]

    buffers, clients = deal(_SHAPES)
    todo = Plan(seed, number, fault=deal(FAULTS), io_method=deal(io_methods),
                buffers=rng.randint(*buffers), partitions=_partitions(rng),
                clients=rng.randint(*clients),
                standby_buffers=PINS_PER_PROCESS * (STANDBY_CLIENTS + 4) + rng.randrange(200),
                standby_partitions=_partitions(rng), standby_feedback=rng.random() < 0.5,
                bgwriter=deal(("lively", *BGWRITERS)), resizing=deal((True, False)),
                forced_marks=deal((True, True, True, False)), guarded=False)
    # Each half of a cycle has one resizing round.
    return replace(todo, guarded=todo.resizing and place // 2 == dealer.randrange(2))
