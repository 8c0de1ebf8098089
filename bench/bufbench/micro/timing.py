"""Blocks of rounds: fresh servers, which take shuffled turns at each case."""

from __future__ import annotations

import contextlib
import itertools
import random
import time
from dataclasses import dataclass, field
from typing import Iterator, Mapping, Sequence

from bufscale.cli import Failure

from ..client import Pipe, Session, ask_all
from ..machine import PAGES_PER_MB
from ..plan import orders
from .cases import FLOOR, LFHT, SLOWEST_MISS, Case
from .servers import Server

_LEAD_IN = 0.25  # of a turn's length, run before it and not measured


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    processes: list[int]
    cpus: list[int]  # of each process
    pool_pages: int
    blocks: int
    rounds: int  # in each block
    duration: float

    @property
    def small_pool_pages(self) -> int:
        return min(self.pool_pages, 128 * PAGES_PER_MB)

    def processes_for(self, case: Case) -> list[int]:
        return self.processes if case.several else [1]


@dataclass(frozen=True)
class Round:
    """One turn of every side."""

    case: str
    processes: int
    block: int
    order: list[str]
    ns: dict[str, float]  # for one operation in one process


@dataclass
class Timer:
    plan: Plan
    servers: Mapping[str, Server]
    _orders: dict[tuple[str, int], Iterator[Sequence[str]]] = field(default_factory=dict)
    _lfht: Pipe = field(init=False)

    def block(self, block: int) -> Iterator[Round]:
        for small, group in itertools.groupby(self.plan.cases, lambda case: case.small_pool):
            cases = list(group)
            pages = self.plan.small_pool_pages if small else self.plan.pool_pages
            with contextlib.ExitStack() as stack:
                sessions = {
                    name: stack.enter_context(self.servers[name].backends(pages, self.plan.cpus))
                    for name in random.sample(list(self.servers), len(self.servers))}
                if any(case.yardstick == LFHT for case in cases):
                    self._lfht = self.servers["patched"].lfht(pages, self.plan.cpus)
                    stack.enter_context(self._lfht).line()  # it says when its table is full
                for case in cases:
                    yield from (self._slowest_miss(block, case, sessions)
                                if case.name == SLOWEST_MISS else
                                self._rounds(block, case, sessions))

    def _order(self, case: Case, processes: int) -> list[str]:
        """A random order of the sides. Over the blocks, each comes up equally often."""
        fresh = orders([*self.servers, *filter(None, [case.yardstick])])
        return list(next(self._orders.setdefault((case.name, processes), fresh)))

    def _slowest_miss(self, block: int, case: Case,
                      sessions: Mapping[str, list[Session]]) -> Iterator[Round]:
        """One round, since only one can hold the first misses after the pool fills."""
        order = self._order(case, 1)
        for step in ("SELECT micro_slowest_miss();", "SELECT micro_heat();"):  # see pages.c
            ask_all([sessions[name][0] for name in order], step)
        yield Round(case.name, 1, block, order, {
            name: float(sessions[name][0].ask("SELECT micro_slowest_miss()")) for name in order})

    def _rounds(self, block: int, case: Case,
                sessions: Mapping[str, list[Session]]) -> Iterator[Round]:
        # The first backends fill their servers at once, so that none gets the better memory.
        for workers in (slice(1), slice(1, max(self.plan.processes_for(case)))):
            ask_all([session for name in self.servers for session in sessions[name][workers]],
                    f"SELECT micro_prepare('{case.name}');")
        for processes in self.plan.processes_for(case):
            for _ in range(self.plan.rounds):
                order = self._order(case, processes)
                yield Round(case.name, processes, block, order,
                            {name: self._turn(case, name, processes, sessions) for name in order})

    def _turn(self, case: Case, name: str, processes: int,
              sessions: Mapping[str, list[Session]]) -> float:
        length = self.plan.duration * 1e9
        start = time.monotonic_ns() + int(length * _LEAD_IN) + 100_000 * processes
        stop = start + int(length)
        if name == LFHT:
            self._lfht.write(f"{case.name} {processes} {start} {stop}\n".encode())
            answers = [self._lfht.line()]
        else:
            load = f"{case.name}-{FLOOR}" if name == FLOOR else case.name
            workers = sessions[next(iter(self.servers)) if name == FLOOR else name][:processes]
            for number, worker in enumerate(workers):
                worker.send(f"SELECT micro_turn('{load}', {number}, {processes}, {start}, {stop});")
            answers = [worker.receive() for worker in workers]
        return nanoseconds(case, name, answers)


def nanoseconds(case: Case, name: str, answers: Sequence[str]) -> float:
    """For one operation, from each worker's "nanoseconds operations misses"."""
    elapsed, operations, misses = (sum(map(int, column))
                                   for column in zip(*map(str.split, answers)))
    low, high = case.misses
    if not low <= misses / operations <= high:
        raise Failure(f"{case.name}: {name} missed in {misses:,} of {operations:,} operations, "
                      f"and the case is meant to miss in {low:.0%} to {high:.0%}.")
    return elapsed / operations
