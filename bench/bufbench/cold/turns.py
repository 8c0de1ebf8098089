"""Turns that read from the disk.

A cold query can outlast a turn, and stopping pgbench does not stop its backends. So a turn goes on
until they have finished what they began. Then all servers are idle, and the kernel's cache is
emptied at nobody's cost. Emptying it under load would throw away pages that were read ahead.
The pools are not emptied, so a faster side gets shorter turns, and all of them warm up alike.

A stopped pgbench logs a transaction's end only when it runs again. Each client's pause, from the
moment at which its backend fell idle, is therefore taken out of the logged time.
"""

from __future__ import annotations

import bisect
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple, Sequence

from .. import logs
from ..client import PATIENCE
from ..pgbench import Turns, cpu_clocks
from ..plan import STRETCH_SECONDS
from . import cache

_LEAST_POLL, _MOST_POLL = 0.002, 0.05  # looking at the backends takes some of their CPU
_LEAST_SECONDS = 0.05  # for pgbench to wake up and begin a transaction


class Stretch(NamedTuple):
    """A time for which pgbench ran, in seconds since 1970."""

    turn: int
    resumed: float
    idle: Mapping[int, float]  # from when on, by client


def equal_work(seconds: float, speeds: Mapping[str, float]) -> dict[str, float]:
    """The length of each side's turn, such that all do about as much as the slowest does.

    In equal times, the faster side would warm its pool sooner, and seem faster still.
    """
    return {side: max(min(seconds, _LEAST_SECONDS), seconds * min(speeds.values()) / speed)
            for side, speed in speeds.items()}


def digest(lines: Iterable[bytes], stretches: Sequence[Stretch], finished: float) -> logs.Digest:
    """A transaction belongs to the turn in which it began. pgbench last resumed at `finished`.

    A turn in which none began has the rate of the turn before, whose transactions filled it.
    The first turns, which those of the warm-up may fill, have the first rate that is known.
    """
    resumes = [*(one.resumed for one in stretches), finished]
    turns = stretches[-1].turn + 1
    made, counts, microseconds = logs.Digest([]), [0] * turns, [0] * turns
    for line in lines:
        made.total += 1
        client, _, latency, script, seconds, micros = map(int, line.split()[:6])
        ended = seconds + micros / 1e6
        first, last = (bisect.bisect(resumes, at) - 1 for at in (ended - latency / 1e6, ended))
        if 0 <= first < len(stretches):
            latency = max(1, latency - round(1e6 * sum(
                resumes[i + 1] - stretches[i].idle[client] for i in range(first, last))))
            counts[stretches[first].turn] += 1
            microseconds[stretches[first].turn] += latency
            made.latencies[latency] += 1
            made.by_script[script][latency] += 1
            made.by_client[client] += 1
    clients = len(stretches[0].idle)  # each is always within a transaction
    rates = [1e6 * clients * count / max(1, spent) for count, spent in zip(counts, microseconds)]
    latest = next(filter(None, rates), 0)
    for rate in rates:
        latest = rate or latest
        made.rates.append(latest)
    made.measured = sum(counts)
    return made


@dataclass
class ColdTurns(Turns):
    """Its pgbench must identify the clients' backends."""

    stretches: list[Stretch] = field(default_factory=list)
    seen: Mapping[int, float] = field(default_factory=dict)  # the last answer of idle_since()

    def settle(self) -> dict[int, float]:
        """Wait for the backends of the stopped pgbench. Return when each client's fell idle."""
        stopped, poll, before = self._now(), _LEAST_POLL, None
        # It takes two looks that agree, since a backend may have yet to wake up for a query.
        while (since := self.monitor.idle_since(self.run.application)) is None or since != before:
            if self._now() > stopped + PATIENCE:
                raise self.run.failure(f"did not finish a statement in {PATIENCE} s")
            before = since
            poll = _LEAST_POLL if since else min(2 * poll, _MOST_POLL)
            time.sleep(poll)
        now, self.seen = self._now(), since
        shift = now - time.time()
        return {client: max(stopped, moment + shift) if moment else now
                for client, moment in since.items()}

    def _stretch(self, turn: int, seconds: float, processes: list[int], checkpoint: bool) -> float:
        """Return how long it took, or 0 if pgbench did not get as far as a statement."""
        cache.evict(self.run.cluster.datadir.parent)  # all servers' files
        read, first = cache.bytes_read(self.run.cluster), cpu_clocks(processes)
        resumed = self._now()
        self.run.child.send_signal(signal.SIGCONT)
        if checkpoint:
            self.monitor.ask("CHECKPOINT")
        time.sleep(max(0, resumed + seconds - self._now()))
        self.waits += self.monitor.waits(self.run.application)
        self._pause()
        before, idle = self.seen, self.settle()
        last = cpu_clocks(processes)
        self.cpu_seconds += sum(last[pid] - first[pid] for pid in first if pid in last)
        self.disk_bytes = (self.disk_bytes or 0) + cache.bytes_read(self.run.cluster) - read
        self.stretches.append(Stretch(turn, resumed, idle))
        if before and before == self.seen and all(before.values()):
            return 0
        return max(idle.values(), default=self._now()) - resumed

    def take(self, seconds: float, processes: list[int], checkpoint: bool) -> None:
        turn = self.stretches[-1].turn + 1 if self.stretches else 0
        while seconds > 0:
            seconds -= self._stretch(turn, min(seconds, STRETCH_SECONDS), processes, checkpoint)
            checkpoint = False
        self._count_pages()

    def _digest(self, files: Sequence[Path], finished: float) -> logs.Digest:
        return digest(logs.lines(files), self.stretches, finished)
