"""The figures that follow from the rounds and the replays, and their tables."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Sequence

from .. import stats
from ..report import columns
from .cases import FLOOR
from .timing import Round


@dataclass(frozen=True)
class Summary:
    case: str
    processes: int
    ns: dict[str, float]  # each contender's median
    speedups: dict[str, stats.Estimate]  # each rival's time over the patched server's


@dataclass(frozen=True)
class Replay:
    trace: str
    references: int
    pages: int
    pool_pages: int
    misses: dict[str, int]  # by side, and "optimum"


def summarise(rounds: Sequence[Round]) -> list[Summary]:
    grouped: dict[tuple[str, int], dict[int, list[dict[str, float]]]] = {}
    for one in rounds:
        grouped.setdefault((one.case, one.processes), {}).setdefault(one.block, []).append(one.ns)
    summaries = []
    for (case, processes), by_block in grouped.items():
        blocks = list(by_block.values())
        names = sorted(blocks[0][0])
        summaries.append(Summary(
            case, processes,
            {name: statistics.median(ns[name] for block in blocks for ns in block)
             for name in names},
            {name: stats.estimate([[ns[name] / ns["patched"] for ns in block] for block in blocks])
             for name in names if name not in ("patched", FLOOR)}))
    return summaries


def _speedup(estimate: stats.Estimate) -> list[str]:
    if estimate.interval is None:
        return [f"{estimate.median:.3f}", "none", "?"]
    low, high = estimate.interval
    return [f"{estimate.median:.3f}", f"{low:.3f} to {high:.3f}", "~" if low <= 1 <= high else ""]


def timings(summaries: Sequence[Summary], baseline: str) -> str:
    rows = [["case", "processes", "against", "its ns", "patched ns", "speed-up", "95% interval", "",
             "floor ns"]]
    for one in summaries:
        floor = f"{one.ns[FLOOR]:,.1f}" if FLOOR in one.ns else ""
        for rival in sorted(one.speedups, key=lambda name: name != baseline):
            rows.append([one.case, str(one.processes), rival, f"{one.ns[rival]:,.1f}",
                         f"{one.ns['patched']:,.1f}", *_speedup(one.speedups[rival]), floor])
    return (f"{columns(rows)}\n\nTimes are medians, for one operation in one process. ~ means no "
            f"difference shown, and ? fewer than the {stats.MIN_BLOCKS} blocks of a verdict.")


def miss_ratios(replays: Sequence[Replay], baseline: str) -> str:
    names = (baseline, "patched", "optimum")
    rows = [["trace", "pool pages", *names, *(f"{name}/{baseline}" for name in names[1:])]]
    rows += [[one.trace, f"{one.pool_pages:,}",
              *(f"{one.misses[name] / one.references:.4f}" for name in names),
              *(f"{one.misses[name] / one.misses[baseline]:.3f}" for name in names[1:])]
             for one in replays]
    return f"{columns(rows)}\n\nFigures are miss ratios, from a cold start."
