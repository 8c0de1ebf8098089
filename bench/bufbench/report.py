"""What the terminal shows: progress, the table and the word on NUMA placement."""

from __future__ import annotations

import sys
import time
from typing import Mapping, Sequence

from bufscale.cli import say

from .results import Case
from .stats import MIN_BLOCKS, Estimate


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


class Progress:
    """A bar at a terminal; elsewhere a line for each block."""

    def __init__(self, blocks: int, cases: int, forecast: float) -> None:
        self._blocks, self._cases, self._forecast = blocks, cases, forecast
        self._steps = 0
        self._started = time.monotonic()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def step(self, label: str) -> None:
        """A case begins."""
        block, case = divmod(self._steps, self._cases)
        done = self._steps / (self._blocks * self._cases)
        total = (time.monotonic() - self._started) / done if block else self._forecast
        status = f"block {block + 1}/{self._blocks}, about {clock(total * (1 - done))} left"
        self._draw(f"[{'#' * int(20 * done):.<20}] {status}: {label}")
        if case == 0 and not sys.stderr.isatty():
            say(status)
        self._steps += 1

    @staticmethod
    def _draw(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def verdict(ratio: Estimate) -> str:
    if ratio.interval is None:
        return "?"
    low, high = ratio.interval
    return "~" if low <= 1 <= high else f"{ratio.median - 1:+.1%}"


def columns(rows: Sequence[Sequence[str]]) -> str:
    """The first column flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
                     .rstrip() for row in rows)


def table(cases: Sequence[Case], sides: Sequence[str], pool_mb: Mapping[str, int]) -> str:
    others = [side for side in sides if side != "patched"]
    rows = [["workload", "pool", *(f"{side} tps" for side in sides)]]
    for side in others:
        rows[0] += [f"patched/{side}", "95% interval", ""]
    for case in cases:
        row = [case.workload, f"{pool_mb[case.pool]}MB", *(f"{case.tps[s]:,.0f}" for s in sides)]
        for ratio in (case.ratios[side] for side in others):
            interval = "{:.3f} to {:.3f}".format(*ratio.interval) if ratio.interval else "none"
            row += [f"{ratio.median:.3f}", interval, verdict(ratio)]
        rows.append(row)
    legend = ("~ means no difference shown." if cases[0].ratios[others[0]].interval else
              f"? means no verdict, which takes at least {MIN_BLOCKS} rounds in as many blocks.")
    return f"{columns(rows)}\n\nFigures are medians over the rounds; {legend}"


def numa(line: str | None, nodes: int) -> str:
    """The patched server's line, with a warning if it left several nodes unused."""
    text = line or "The patched server logged nothing on NUMA placement: is it patched?"
    if nodes > 1 and not text.startswith("bufscale: NUMA placement on"):
        text += (f"\nwarning: this host has {nodes} NUMA nodes and the patched server ran "
                 "unplaced, so the figures do not show what placement does.")
    return text
