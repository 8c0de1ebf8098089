"""The few sentences with which the report of the main run opens."""

from __future__ import annotations

import math
from typing import Iterator, Sequence

from . import report
from .flags import MINUTES
from .plan import Plan
from .report import Finding
from .results import Results
from .summary import FEW_MISSES, Ratio, Row
from .tables import label

# The smallest changes that are worth a mention, since either figure is coarse.
_READS, _LATENCY = 0.03, 0.05


def _change(ratio: Ratio) -> str:
    return f"{abs(ratio.median - 1):.0%} {'lower' if ratio.median < 1 else 'higher'}"


def _changes(plan: Plan, rows: Sequence[Row], key: str, least: float) -> tuple[int, list[str]]:
    """In how many cases a figure could be compared, and where it changed, the most first."""
    compared = sorted(((row.changes[key], row) for row in rows if key in row.changes),
                      key=lambda one: -abs(one[0].median - 1))
    return sum(ratio.verdict != "?" for ratio, _ in compared), [
        f"{_change(ratio)} in {label(plan, row.case)}" for ratio, row in compared
        if ratio.shown and abs(ratio.median - 1) >= least]


def _longer(saved: Results, unknown: Sequence[Ratio]) -> str:
    """An interval narrows with the square root of the time."""
    plan = saved.plan
    blocks = len(saved.blocks) / len(plan.cases)
    times = max(1.5, plan.blocks_needed() / blocks)
    for ratio in unknown:
        if ratio.interval:  # half as wide again, for Holm's method
            margin = 1.5 * (ratio.interval[1] - ratio.interval[0]) / 2
            times = max(times, (margin / max(abs(ratio.median - 1), report.SAME)) ** 2)
    taken = plan.block_seconds(range(plan.blocks)) * blocks / plan.blocks
    minutes = math.ceil((plan.fixed_seconds() + times * taken) / 60)
    if not all(ratio.interval for ratio in unknown):
        return f"To find out, run again with at least --minutes {minutes}."
    if minutes > MINUTES.high:
        return "With this much noise, a longer run would not help. Stop other work on the machine."
    return (f"A run of about --minutes {minutes} would probably settle that. With fewer cases it "
            "would take less time.")


def sentences(saved: Results, rows: Sequence[Row]) -> Iterator[str]:
    plan, unknown = saved.plan, []
    for side, against in plan.headline():
        ratios = [row.ratio(side, against) for row in rows]
        findings = [Finding(label(plan, row.case), ratio.estimate, ratio.shown)
                    for row, ratio in zip(rows, ratios)]
        yield from report.conclude(findings, side, against)
        unknown += [ratio for ratio, one in zip(ratios, findings) if not (one.shown or one.same)]
    if unknown:
        yield _longer(saved, unknown)

    side, against = plan.headline()[-1]
    compared = f"Compared with {against}, the {side} server's"
    for row in rows:
        if scripts := [f'{_change(own)} for the script "{part.name}"'
                       for i, part in enumerate(plan.workloads[row.case.workload].parts)
                       if (own := row.changes.get(f"script{i}")) and own.shown]:
            yield (f"{compared} mean latency in {label(plan, row.case)} is "
                   f"{report.listed(scripts)}.")
    count, changes = _changes(plan, rows, "reads", _READS)
    missing = any((one.miss_ratio or 0) > FEW_MISSES
                  for row in rows for one in row.sides.values())
    misses = "miss ratio (the share of page requests not found in shared_buffers)"
    yield (f"{compared} {misses} is {report.listed(changes)}." if changes else
           f"No case shows a change in the {misses}." if count else
           f"The run is too short to compare the {misses}." if missing else
           "Nearly every page that was requested was found in shared_buffers.")
    tails = {percent: _changes(plan, rows, f"p{percent}", _LATENCY) for percent in (99, 90)}
    for percent, (_, changes) in tails.items():
        if changes:
            yield f"{compared} {percent}th-percentile latency is {report.listed(changes)}."
    if not any(changes for _, changes in tails.values()):
        yield ("No case shows a change in the latency of the slowest transactions."
               if any(count for count, _ in tails.values()) else
               "The run is too short to compare the latency of the slowest transactions.")
