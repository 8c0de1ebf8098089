"""The figures that follow from the rounds and the replays, and their tables."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Sequence

from .. import report, stats
from .cases import FLOOR
from .timing import Round


@dataclass(frozen=True)
class Summary:
    case: str
    processes: int
    ns: dict[str, float]  # each side's median
    speedups: dict[str, stats.Estimate]  # each other side's time over the patched server's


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


def conclusion(summaries: Sequence[Summary], baseline: str) -> list[str]:
    return list(report.conclude([
        report.Finding(f"{one.case} with {one.processes} process(es)", one.speedups[baseline],
                       report.shown(one.speedups[baseline])) for one in summaries],
        "patched", baseline))


def timings(summaries: Sequence[Summary], baseline: str) -> report.Table:
    rows = [["case", "processes", "against", "other ns", "patched ns", "speed-up", "95% interval",
             "verdict", "floor ns"]]
    for one in summaries:
        floor, ours = f"{one.ns[FLOOR]:,.1f}" if FLOOR in one.ns else "", one.ns["patched"]
        for side in sorted(one.speedups, key=lambda name: name != baseline):
            rows.append([one.case, str(one.processes), side,
                         *map(report.figure, (ours * one.speedups[side].median, ours)),
                         *report.ratio_cells(one.speedups[side]), floor])
    return report.Table("Operations", rows, (
        "Times are median nanoseconds for one operation in one process; "
        "bench/bufbench/micro/cases.py describes each case's operation. "
        "The patched server is compared against another server, "
        "or against cds_lfht, liburcu's lock-free hash table. speed-up is the other's time divided "
        "by the patched server's. floor is the time to read the same pages with no lookup, pin or "
        f"lock, which no server can beat. {report.PAIRED} {report.INTERVALS}"))


def miss_ratios(replays: Sequence[Replay], baseline: str) -> report.Table:
    names = (baseline, "patched", "optimum")
    rows = [["trace", "pool pages", *names, *(f"{baseline}/{name}" for name in names[1:])]]
    rows += [[one.trace, f"{one.pool_pages:,}",
              *(f"{one.misses[name] / one.references:.4f}" for name in names),
              *(f"{one.misses[baseline] / one.misses[name]:.3f}" for name in names[1:])]
             for one in replays]
    return report.Table("Traces", rows, (
        "The share of the trace's page requests that were not found in shared_buffers, which "
        f"began empty. A ratio above 1 means fewer misses than {baseline} has. optimum is the "
        "least that any replacement policy could reach, if it knew all future requests."))
