"""The figures that follow from the turns, and their tables.

Within a block, drop and truncate take the median cycle, and the replays the mean. A speed-up pairs
the two servers' turns of one block.
"""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Mapping, Sequence

from .. import report, stats
from ..report import size
from .plan import Plan, Turn

_CASES = {"drop": "create a table, insert a row and drop the table",
          "truncate": "insert a row and truncate the table",
          "replay": "a standby replays the creation, filling and dropping of a one-row table",
          "replay-toast": "a standby replays the creation, filling and dropping of a one-row "
                          "table that has a TOAST table",
          "many": "drop many one-row tables in one statement",
          "huge": "drop a table that fills the pool"}


@dataclass(frozen=True)
class Measured:
    turn: Turn
    ms: dict[str, float]  # by case


@dataclass(frozen=True)
class Summary:
    case: str
    pool_mb: int
    full: bool
    ms: dict[str, float]  # each side's median
    speedup: stats.Estimate  # the baseline's time over the patched server's
    growth: dict[str, stats.Estimate]  # each side's time over its own with the small pool


def _ratio(above: Mapping[int, float], below: Mapping[int, float]) -> stats.Estimate:
    """Times are paired by block."""
    return stats.estimate([[above[block] / below[block]] for block in above])


def summarise(plan: Plan, measured: Sequence[Measured], baseline: str) -> list[Summary]:
    times: dict[tuple[str, bool, int], dict[str, dict[int, float]]] = {}
    for one in measured:
        for case, ms in one.ms.items():
            by_side = times.setdefault((case, one.turn.full, one.turn.pool_mb), {})
            by_side.setdefault(one.turn.side, {})[one.turn.block] = ms
    summaries = []
    for case, full, pool_mb in sorted(times, key=lambda key: (plan.cases.index(key[0]), key)):
        by_side = times[case, full, pool_mb]
        small = times.get((case, full, plan.small_mb), {}) if pool_mb != plan.small_mb else {}
        summaries.append(Summary(
            case, pool_mb, full,
            {side: statistics.median(blocks.values()) for side, blocks in by_side.items()},
            _ratio(by_side[baseline], by_side["patched"]),
            {side: _ratio(by_side[side], blocks) for side, blocks in small.items()}))
    return summaries


def _where(one: Summary) -> list[str]:
    return [one.case, size(one.pool_mb), "full" if one.full else "empty"]


def conclusion(summaries: Sequence[Summary], baseline: str) -> list[str]:
    return list(report.conclude([
        report.Finding("{} ({} pool, {})".format(*_where(one)), one.speedup,
                       report.shown(one.speedup)) for one in summaries], "patched", baseline))


def table(plan: Plan, summaries: Sequence[Summary], baseline: str) -> report.Table:
    rows = [["case", "pool", "state", f"{baseline} ms", "patched ms", "speed-up", "95% interval",
             "verdict", f"against {size(plan.small_mb)}", "95% interval"]]
    rows += [[*_where(one),
              *map(report.figure, (one.ms[baseline], one.ms[baseline] / one.speedup.median)),
              *report.ratio_cells(one.speedup),
              *(report.ratio_cells(one.growth["patched"].inverse())[:2] if one.growth
                else ["", ""])]
             for one in summaries]
    return report.Table("Dropping and truncating", rows,
                        " ".join(f"{case}: {_CASES[case]}." for case in plan.cases)
                        + " pool is the size of shared_buffers, and state tells whether it was "
                        "first filled with another table's pages. speed-up is "
                        f"{baseline}'s time divided by the patched server's. The last ratio is the "
                        f"patched server's speed with this pool against {size(plan.small_mb)}: "
                        f"below 1, this pool slows it. {report.PAIRED} {report.INTERVALS}")
