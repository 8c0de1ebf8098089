"""Reading pgbench's logs of transactions, in bounded memory and mostly without parsing them.

A line is: client, its transaction's number, latency in microseconds, script, and the end in
seconds and microseconds since 1970. Each thread has a file, in the order of the ends.
"""

from __future__ import annotations

import mmap
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

_SAMPLE_BYTES = 1 << 19  # of all logs together, parsed for latencies: some 15,000 lines
_PIECE = 1024


class Window(NamedTuple):
    """A turn, in seconds since 1970."""

    resumed: float
    start: float
    stop: float


@dataclass
class Digest:
    rates: list[float]  # for each window
    total: int = 0  # transactions, in and out of windows
    measured: float = 0  # those within windows
    latencies: Counter[int] = field(default_factory=Counter)  # a sample, within windows
    by_script: dict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    by_client: Counter[int] = field(default_factory=Counter)  # transactions within windows


def read(files: Sequence[Path], windows: Sequence[Window]) -> Digest:
    digest = Digest([0.0] * len(windows))
    # One stride for all, so that a slow turn or thread weighs no more than its transactions.
    stride = _PIECE * (1 + sum(path.stat().st_size for path in files) // _SAMPLE_BYTES)
    for path in files:
        if not path.stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            end = log.rfind(b"\n") + 1
            digest.total += _count_lines(log, 0, end)
            clients, spans = set(), []
            for i, window in enumerate(windows):
                first, done_before = _locate(log, end, window.start)
                last, done_within = _locate(log, end, window.stop)
                count = _count_lines(log, first, last) - done_before + done_within
                digest.measured += count
                digest.rates[i] += count / (window.stop - window.start)
                spans.append((first, last))
                for line in _sample(log, first, last, stride):
                    client, _, latency, script, seconds, micros = map(int, line[:6])
                    clients.add(client)
                    # One that began before the turn includes the pause.
                    if seconds + (micros - latency) / 1e6 >= window.resumed:
                        digest.latencies[latency] += 1
                        digest.by_script[script][latency] += 1
            for number in range(min(clients, default=0), max(clients, default=-1) + 1):
                digest.by_client[number] += sum(_count_client(log, number, *span) for span in spans)
                log.madvise(mmap.MADV_DONTNEED)
    return digest


def lines(files: Sequence[Path]) -> Iterator[bytes]:
    """All whole ones."""
    for path in files:
        with path.open("rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))


def _sample(log: mmap.mmap, first: int, last: int, stride: int) -> Iterator[list[bytes]]:
    """The fields of the lines that begin in a piece at each stride."""
    for at in range(first, last, stride):
        start = log.find(b"\n", at - 1) + 1 if at > first else at
        stop = log.find(b"\n", min(at + _PIECE, last) - 1) + 1
        yield from map(bytes.split, log[start:stop].splitlines())
        if stride > _PIECE:
            log.madvise(mmap.MADV_DONTNEED)


def _count_client(log: mmap.mmap, client: int, first: int, last: int) -> int:
    """From the numbers of its first and last transactions."""
    mark, start = b"\n%d " % client, max(first - 1, 0)
    places = log.find(mark, start, last), log.rfind(mark, start, last)
    if places[0] < 0:
        return 0
    low, high = (int(log[place:place + 40].split()[1]) for place in places)
    return high - low + 1


def _count_lines(log: mmap.mmap, start: int, end: int) -> int:
    count, step = 0, 1 << 20
    for at in range(start, end, step):
        count += log[at:min(at + step, end)].count(b"\n")
        log.madvise(mmap.MADV_DONTNEED)  # or the mapped pages add up in our resident size
    return count


def _locate(log: mmap.mmap, end: int, moment: float) -> tuple[int, float]:
    """The offset of the first transaction to end after a moment, and the part of it done by then.

    Whole transactions alone would make the rate of a slow workload move in steps of several
    percent.
    """
    low, high = 0, end
    before = after = None
    while low < high:
        line = log.rfind(b"\n", 0, (low + high) // 2) + 1
        following = log.find(b"\n", line) + 1
        seconds, microseconds = log[line:following].split()[4:6]
        ended = int(seconds) + int(microseconds) / 1e6
        if ended <= moment:
            low, before = following, ended
        else:
            high, after = line, ended
    return low, 0 if before is None or after is None else (moment - before) / (after - before)
