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


def _changes(plan: Plan, rows: Sequence[Row], key: str, least: float) -> tuple[int, list[str]]:
    """In how many cases a figure could be compared, and where it changed, the most first."""
    compared = sorted(((row.changes[key], row) for row in rows if key in row.changes),
                      key=lambda one: -abs(one[0].median - 1))
    return sum(ratio.verdict != "?" for ratio, _ in compared), [
        f"{ratio.median - 1:+.0%} in {label(plan, row.case)}" for ratio, row in compared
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
        return f"A verdict takes at least --minutes {minutes}."
    if minutes > MINUTES.high:
        return "No run of a sensible length would tell, with so much noise. Quieten the machine."
    return (f"A run of about --minutes {minutes} would probably tell, down to differences of "
            f"{report.SAME:.0%}; fewer cases would take less.")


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

    if scripts := [f"{own.median - 1:+.0%} for {part.name} in {label(plan, row.case)}"
                   for row in rows for i, part in enumerate(plan.workloads[row.case.workload].parts)
                   if (own := row.changes.get(f"script{i}")) and own.shown]:
        yield f"The mean time of single scripts: {report.listed(scripts)}."
    count, changes = _changes(plan, rows, "reads", _READS)
    missing = any((one.miss_ratio or 0) > FEW_MISSES
                  for row in rows for one in row.sides.values())
    yield (f"Pages read from outside the pool: {report.listed(changes)}." if changes else
           "No case shows a change in the pages read from outside the pool." if count else
           "The run is too short to compare reads." if missing else
           "Next to no page was read from outside the pool.")
    tails = {share: _changes(plan, rows, key, _LATENCY)
             for key, share in (("p99", "1%"), ("p90", "10%"))}
    for share, (_, changes) in tails.items():
        if changes:
            yield f"The time of the slowest {share} of transactions: {report.listed(changes)}."
    if not any(changes for _, changes in tails.values()):
        yield ("No case shows a change in the time of the slowest transactions."
               if any(count for count, _ in tails.values()) else
               "The run is too short to compare the slowest transactions.")
