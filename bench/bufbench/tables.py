"""The main run's tables, and the words around them."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

from . import machine, report, stats
from .plan import CONTROL, STRETCH_SECONDS, Case, Disk, Plan, margins
from .report import Table, number, size
from .results import Results
from .summary import FEW_MISSES, PERCENTILES, Row

_MANY_MISSES = 0.02  # for a pool that is meant to hold the data
_UNEQUAL_MISSES = 1.1  # of one side to another in a cold run


def dimensions(plan: Plan, case: Case) -> dict[str, str]:
    """What tells a case from the others."""
    return {"workload": case.workload, "pool": size(case.pool_mb), "clients": str(case.clients),
            **{name: getattr(case, name) for name in ("protocol", "pin", "cpus")
               if len({getattr(other, name) for other in plan.cases}) > 1}}


def label(plan: Plan, case: Case, clients: bool = True) -> str:
    """The workload and the pool, and whatever else tells it from that workload's other cases."""
    forms = {"clients": "{} client" + "s" * (case.clients > 1), "protocol": "{}", "pin": "pin {}",
             "cpus": f"CPU{'s' * (len(case.cpu_list) > 1)} {{}}"}
    kin = [other for other in plan.cases if other.workload == case.workload]
    words = [form.format(getattr(case, name)) for name, form in forms.items()
             if len({getattr(other, name) for other in kin}) > 1 and (clients or name != "clients")]
    return f"{case.workload} ({', '.join([f'{size(case.pool_mb)} pool', *words])})"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _compared(row: Row, pairs: Sequence[Sequence[str]]) -> list[str]:
    """The cells of each pair's ratio, and then the row's note."""
    ratios = [row.ratio(*pair) for pair in pairs]
    notes = (report.disagreement(row.sides[one.side].tps, row.sides[one.against].tps, one.median)
             for one in ratios)
    return [*(cell for one in ratios for cell in report.ratio_cells(one.estimate, one.verdict)),
            "; ".join(dict.fromkeys(filter(None, notes)))]


def _side_by_side(plan: Plan, rows: Sequence[Row], sides: Sequence[str],
                  pairs: Sequence[Sequence[str]]) -> list[list[str]]:
    heading = [*dimensions(plan, plan.cases[0]), *(f"{side} tps" for side in sides),
               *(cell for pair in pairs for cell in ("/".join(pair), "95% interval", "verdict"))]
    return [[*heading, "note"],
            *([*dimensions(plan, row.case).values(),
               *(number(row.sides[side].tps) for side in sides), *_compared(row, pairs)]
              for row in rows)]


def _ladder(plan: Plan, rows: Sequence[Row], sides: Sequence[str]) -> list[list[str]]:
    return [[*dimensions(plan, plan.cases[0]), "side", "tps", "/previous", "95% interval",
             "verdict", "/stock", "95% interval", "verdict", "note"],
            *([*dimensions(plan, row.case).values(), side, number(row.sides[side].tps),
               *(_compared(row, [(side, previous), (side, sides[0])]) if previous else [""] * 7)]
              for row in rows for previous, side in zip(["", *sides], sides))]


def _scripts(plan: Plan, rows: Sequence[Row]) -> Table:
    side, against = plan.headline()[-1]
    table = [[*dimensions(plan, plan.cases[0]), "script", "share",
              *(f"{name} {figure}" for figure in ("p99", "mean") for name in (against, side)),
              f"{side}/{against}", "95% interval", "verdict", "note"]]
    for row in rows:
        for i, (ours, theirs) in enumerate(zip(row.sides[side].scripts,
                                               row.sides[against].scripts)):
            ratio = row.changes.get(f"script{i}")
            table.append([
                *dimensions(plan, row.case).values(),
                plan.workloads[row.case.workload].parts[i].name, _percent(theirs.share),
                *map(number, [theirs.p99_us, ours.p99_us, theirs.mean_us, ours.mean_us]),
                *(report.ratio_cells(ratio.estimate, ratio.verdict) if ratio else ["-"] * 3),
                report.disagreement(ours.mean_us or 0, theirs.mean_us or 0, ratio.median)
                if ratio else "too rare to compare"])
    return report.noted("Scripts", table, "The weights fix each script's share of the tps, so this "
                        "compares their mean time, in microseconds: below 1 is faster.")


def _disk(plan: Plan, rows: Sequence[Row]) -> Table:
    side, against = plan.headline()[-1]
    table = [[*dimensions(plan, plan.cases[0]), *(
        f"{name} {figure}" for figure in ("n", "p99", "kB") for name in (against, side)),
        "kB ratio"]]
    for row in rows:
        if (ours := row.sides[side].cold) and (theirs := row.sides[against].cold):
            table.append([
                *dimensions(plan, row.case).values(),
                *map(number, [theirs.transactions, ours.transactions]),
                *(number((one.p99_us or 0) / 1000) for one in (theirs, ours)),
                *(number(one.disk_bytes / 1024) for one in (theirs, ours)),
                f"{ours.disk_bytes / theirs.disk_bytes:.2f}" if theirs.disk_bytes else "-"])
    return Table("Disk", table,
                 "n is the number of measured transactions, and p99 the 99th percentile of their "
                 "time in milliseconds. Of fewer than 100, that is the slowest. kB is what all of "
                 "the server's processes really read from the disk, per transaction.")


def _details(plan: Plan, rows: Sequence[Row]) -> Table:
    table = [[*dimensions(plan, plan.cases[0]), "side", *(f"p{p}" for p in PERCENTILES), "CPU",
              "PTE kB", "misses", "round CV", "client CV", "waits"]]
    for row in rows:
        for side, one in row.sides.items():
            waits = [f"{event} {share:.0%}" for event, share in one.waits.items() if event != "CPU"]
            table.append([*dimensions(plan, row.case).values(), side,
                          *map(number, [*one.latency_us, one.cpu_us, one.page_tables_kb]),
                          *map(_percent, [one.miss_ratio, one.round_spread, one.client_spread]),
                          ", ".join(waits[:2])])
    return Table("Details", table,
                 "Latency and the server's CPU time are in microseconds per transaction. CV is the "
                 "spread (coefficient of variation) of tps between rounds and between clients. "
                 "PTE is the size of a backend's page tables. "
                 "Waits are shares of the samples of backends. - means no or too few samples.")


def tables(plan: Plan, rows: Sequence[Row]) -> list[Table]:
    """The main one first."""
    sides = [arm.name for arm in plan.arms if arm.name != CONTROL]
    count = len(rows) * len(plan.pairs)
    note = (f"Figures are medians over the rounds. Each interval stands alone; the verdicts allow "
            f"for {count} comparison(s) by Holm's method, and ~ means no difference shown.")
    if any(row.ratios[0].verdict == "?" for row in rows):
        note += f" ? means no verdict, which takes {stats.blocks_needed(count)} blocks."
    made = [report.noted("Throughput", _ladder(plan, rows, sides) if plan.ladder else
                         _side_by_side(plan, rows, sides, plan.pairs), note)]
    if plan.disk:
        made.append(_disk(plan, rows))
    if any(row.sides[sides[0]].scripts for row in rows):
        made.append(_scripts(plan, rows))
    if controls := [row for row in rows if row.case.control]:
        made.append(report.noted(
            "Control", _side_by_side(plan, controls, [sides[0], CONTROL], [[CONTROL, sides[0]]]),
            f"The control is {sides[0]} again, so its ratio shows the noise."))
    return [*made, _details(plan, rows)]


def numa(line: str | None, nodes: int) -> str:
    """The patched server's line, with a warning if it left several nodes unused."""
    text = line or "The patched server logged nothing on NUMA placement."
    if nodes > 1 and not text.startswith("bufscale: NUMA placement on"):
        text += (f"\nwarning: this host has {nodes} NUMA nodes and the patched server ran "
                 "unplaced, so the figures do not show what placement does.")
    return text


def _where(disk: Disk) -> str:
    return (f"an emulated volume with a latency of {disk.latency_us / 1000:g} ms"
            if disk.latency_us else f"the disk of {disk.directory}")


def _cold_remarks(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    """Where a cache other than the disk's may have decided the figures."""
    refilled, unequal = [], []
    for row in rows:
        # The kernel has what a turn has read. Until that is more than a pool, the pool has it too.
        turn = max(one.cold.disk_bytes * one.tps for one in row.sides.values() if one.cold) * min(
            row.case.duration, STRETCH_SECONDS) / machine.MB
        if turn > max(row.case.pool_mb, plan.megabytes / 4):
            refilled.append(label(plan, row.case))
        misses = [one.miss_ratio or 0 for one in row.sides.values()]
        if max(misses) > max(FEW_MISSES, _UNEQUAL_MISSES * min(misses)):
            unequal.append(label(plan, row.case))
    if refilled:
        yield (f"warning: in {report.listed(refilled)}, one turn read so much of the data that the "
               "kernel's cache may have served some twice. Give more data or a shorter --duration.")
    if unequal:
        yield (f"warning: in {report.listed(unequal)}, one side found more in its pool. If that is "
               "because it warmed up sooner, more --blocks or a smaller --pool will even it out.")


def remarks(saved: Results, rows: Sequence[Row]) -> Iterator[str]:
    """What a reader must know before believing the figures."""
    plan = saved.plan
    if plan.disk:
        yield (f"The data was kept out of the kernel's cache, on {_where(plan.disk)}. A single "
               f"read took {saved.disk_read_us / 1000:.2f} ms.")
        yield from _cold_remarks(plan, rows)
    if not saved.finished:
        yield (f"warning: the run is unfinished, with {len(saved.blocks)} of "
               f"{plan.blocks * len(plan.cases)} blocks of its cases. --resume goes on with it.")
    taken = sum(len(one.orders) for one in saved.blocks)
    planned = sum(plan.rounds_in(one.block, plan.cases[one.case]) for one in saved.blocks)
    if taken < planned:
        yield f"To keep to its time, the run took {taken} of the {planned} rounds planned in all."
    yield from machine.disturbed(saved.other_cpus, saved.machine["cpus"])
    if saved.restore_errors:
        yield (f"warning: {saved.restore_errors} statement(s) of the dump failed, so the copy "
               "lacks some objects. It has all tables, indexes and triggers.")
    for row in rows:
        misses = max(side.miss_ratio or 0 for side in row.sides.values())
        if row.case.pool_mb == plan.pools.get("large") and misses > _MANY_MISSES:
            yield (f"warning: the large pool did not hold the data of {label(plan, row.case)}: "
                   f"{misses:.0%} of its pages were read from outside. Give a larger --pool.")
        if row.case.pool_mb == plan.pools.get("small") and misses < FEW_MISSES:
            yield f"The small pool held all that {label(plan, row.case)} reads."
        if row.case.control and row.ratios[-1].shown:
            yield (f"warning: identical servers differed by {row.ratios[-1].verdict} in "
                   f"{label(plan, row.case)}. Distrust differences of that size.")
        latency = row.case.clients / min(side.tps for side in row.sides.values())
        if not plan.disk and latency > margins(row.case.duration)[0]:
            yield (f"warning: in {label(plan, row.case)}, a side's last transactions ran into the "
                   f"next turn. Give --duration {10 * latency:.2f} or more.")
    if huge := {side for one in saved.blocks for side in one.sides if one.sides[side].huge_pages}:
        yield f"On reserved huge pages: {', '.join(sorted(huge))}."
    yield from numa(saved.numa.get(list(saved.builds)[-1]),
                    saved.machine["numa_nodes"]).splitlines()


def outline(plan: Plan) -> list[str]:
    def values(name: str) -> str:
        return ", ".join(map(str, dict.fromkeys(getattr(case, name) for case in plan.cases)))

    pools = ", ".join(dict.fromkeys(size(case.pool_mb) for case in plan.cases))
    return [f"Sides: {', '.join(arm.name for arm in plan.arms)}",
            f"Workloads: {values('workload')}",
            f"Data: {Path(plan.own.path).name if plan.own else f'scale {plan.scale}'}, about "
            f"{plan.megabytes:,}MB" + ", with real commits and checkpoints" * plan.durable
            + (f", cold on {_where(plan.disk)}" if plan.disk else ""),
            f"Pool {pools}; clients {values('clients')}; protocol {values('protocol')}; "
            f"CPUs {values('cpus')}; pin {values('pin')}",
            f"{len(plan.cases)} case(s) of {plan.rounds} round(s) in {plan.blocks} block(s), with "
            f"turns of {values('duration')} s"
            + ("; some have half the rounds" if any(c.minor for c in plan.cases) else "")]


def setup(saved: Results) -> list[str]:
    """What it takes to repeat the run."""
    plan = saved.plan
    settings = {"all sides": plan.settings, **{arm.name: arm.settings for arm in plan.arms}}
    return [*report.circumstances(vars(saved)), *outline(plan),
            *(f"{name}: {workload.title}" for name, workload in plan.workloads.items()),
            *(f"{name}: PostgreSQL {build.version}, sha256 {build.sha256[:12]}"
              for name, build in saved.builds.items()),
            *(f"upto{step + 1} adds {patch}" for step, patch in enumerate(plan.ladder)),
            *(f"Settings of {who}: {' '.join(map('='.join, values.items()))}"
              for who, values in settings.items() if values)]
