"""The main run's tables, and the words around them."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

from . import machine, report, stats
from .cold.turns import equal_work
from .plan import CONTROL, STRETCH_SECONDS, Case, Disk, Plan, margins
from .report import Table, figure, number, size
from .results import Results
from .summary import FEW_MISSES, PERCENTILES, Row

_MANY_MISSES = 0.02  # for a pool that is meant to hold the data
_UNEQUAL_MISSES = 1.1  # of one side to another in a cold run


def dimensions(plan: Plan, case: Case) -> dict[str, str]:
    """What tells a case from the others."""
    return {"workload": case.workload, "pool": size(case.pool_mb), "clients": str(case.clients),
            **({"data": "cold" if plan.cold(case) else "cached"} if plan.partly_cold else {}),
            **{name: getattr(case, name) for name in ("protocol", "pin", "cpus")
               if len({getattr(other, name) for other in plan.cases}) > 1}}


def label(plan: Plan, case: Case, clients: bool = True) -> str:
    """The workload and the pool, and whatever else tells it from that workload's other cases."""
    forms = {"clients": "{} client" + "s" * (case.clients > 1), "protocol": "{}", "pin": "--pin {}",
             "cpus": f"CPU{'s' * (len(case.cpu_list) > 1)} {{}}"}
    kin = [other for other in plan.cases if other.workload == case.workload]
    words = [form.format(getattr(case, name)) for name, form in forms.items()
             if len({getattr(other, name) for other in kin}) > 1 and (clients or name != "clients")]
    words += ["cold" if plan.cold(case) else "cached"] * plan.partly_cold
    mix = "the mix " * (len(plan.workloads[case.workload].parts) > 1)
    return f"{mix}{case.workload} ({', '.join([f'{size(case.pool_mb)} pool', *words])})"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _compared(row: Row, pairs: Sequence[Sequence[str]]) -> list[str]:
    ratios = [row.ratio(*pair) for pair in pairs]
    return [cell for one in ratios for cell in report.ratio_cells(one.estimate, one.shown)]


def _side_by_side(plan: Plan, rows: Sequence[Row], sides: Sequence[str],
                  pairs: Sequence[Sequence[str]]) -> list[list[str]]:
    heading = [*dimensions(plan, plan.cases[0]), *(f"{side} tps" for side in sides),
               *(cell for pair in pairs for cell in ("/".join(pair), "95% interval", "verdict"))]
    return [heading,
            *([*dimensions(plan, row.case).values(),
               *(figure(row.paired_tps(pairs)[side]) for side in sides), *_compared(row, pairs)]
              for row in rows)]


def _ladder(plan: Plan, rows: Sequence[Row], sides: Sequence[str]) -> list[list[str]]:
    return [[*dimensions(plan, plan.cases[0]), "side", "tps", "side/previous", "95% interval",
             "verdict", "side/stock", "95% interval", "verdict"],
            *([*dimensions(plan, row.case).values(), side,
               *(["", *_compared(row, [(side, previous), (side, sides[0])])] if previous else
                 [figure(row.sides[side].tps), *[""] * 6])]
              for row in rows for previous, side in zip(["", *sides], sides))]


def _scripts(plan: Plan, rows: Sequence[Row]) -> Table:
    side, against = plan.headline()[-1]
    table = [[*dimensions(plan, plan.cases[0]), "script", "share",
              *(f"{name} {kind}" for kind in ("p99", "mean") for name in (against, side)),
              "speed-up", "95% interval", "verdict"]]
    for row in rows:
        for i, (ours, theirs) in enumerate(zip(row.sides[side].scripts,
                                               row.sides[against].scripts)):
            ratio = row.changes.get(f"script{i}")
            mean = theirs.mean_us * ratio.median if ratio and theirs.mean_us else ours.mean_us
            table.append([
                *dimensions(plan, row.case).values(),
                plan.workloads[row.case.workload].parts[i].name, _percent(theirs.share),
                *map(number, [theirs.p99_us, ours.p99_us]),
                *(figure(value) if value else "-" for value in (theirs.mean_us, mean)),
                *(report.ratio_cells(ratio.estimate.inverse(), ratio.shown) if ratio
                  else report.ratio_cells(None))])
    return Table("Scripts", table, (
        "A mix runs its scripts in fixed proportions, so their tps all rise and fall together. "
        "This table compares their latency instead, in microseconds. share is the script's part "
        "of all transactions, and p99 the 99th percentile. The speed-up is that of the mean "
        f"latency: above 1, {side} is faster. A script that ran too seldom has none."))


def _disk(plan: Plan, rows: Sequence[Row]) -> Table:
    side, against = plan.headline()[-1]
    table = [[*dimensions(plan, plan.cases[0]), *(
        f"{name} {kind}" for kind in ("xacts", "p99", "kB") for name in (against, side)),
        f"{against}/{side} kB"]]
    for row in rows:
        if (ours := row.sides[side].cold) and (theirs := row.sides[against].cold):
            table.append([
                *dimensions(plan, row.case).values(),
                *map(number, [theirs.transactions, ours.transactions]),
                *(number((one.p99_us or 0) / 1000) for one in (theirs, ours)),
                *(figure(one.disk_bytes / 1024) for one in (theirs, ours)),
                f"{theirs.disk_bytes / ours.disk_bytes:.2f}" if ours.disk_bytes else "-"])
    return Table("Disk", table,
                 "xacts is the number of measured transactions. p99 is the 99th percentile of "
                 "their latency in milliseconds; with fewer than 100 transactions it is the "
                 "slowest one. kB is what the server read from the disk for each transaction. "
                 f"A ratio above 1 means that {side} read less.")


def _details(plan: Plan, rows: Sequence[Row]) -> Table:
    table = [[*dimensions(plan, plan.cases[0]), "side", *(f"p{p}" for p in PERCENTILES), "CPU",
              "page tables", "misses", "round spread", "client spread", "top waits"]]
    for row in rows:
        for side, one in row.sides.items():
            waits = [f"{event} {share:.0%}" for event, share in one.waits.items() if event != "CPU"]
            table.append([*dimensions(plan, row.case).values(), side,
                          *map(number, [*one.latency_us, one.cpu_us, one.page_tables_kb]),
                          *map(_percent, [one.miss_ratio, one.round_spread, one.client_spread]),
                          ", ".join(waits[:2])])
    return Table("Details", table,
                 "p50, p99 and p99.9 are percentiles of latency, and CPU is the server's CPU time "
                 "for each transaction, all in microseconds. page tables is the most memory, in "
                 "kB, that the kernel used to map one backend. misses is the share of page "
                 "requests not found in shared_buffers. The spreads tell how much tps varied from "
                 "round to round and from client to client (standard deviation over mean). top "
                 "waits are the commonest wait events in pg_stat_activity, with their share of the "
                 "backends' time. - means that there was too little to measure.")


def tables(plan: Plan, rows: Sequence[Row]) -> list[Table]:
    """The main one first."""
    sides = [side.name for side in plan.sides if side.name != CONTROL]
    count = len(rows) * len(plan.pairs)
    note = ("pool is the size of shared_buffers, and a side is one of the compared servers. In "
            "each round every side runs briefly. A "
            f"ratio A/B above 1 means that A is faster. {report.PAIRED} {report.VERDICTS}")
    if count > 1:
        note += (f" Among {count} comparisons one could stand out by luck, so a difference that "
                 "does not also pass a stricter test (Holm's method) is called unconfirmed.")
    if plan.ladder:
        note += " uptoN has the first N patches, and previous is the side in the row above."
    if any(row.ratios[0].verdict == "?" for row in rows):
        note += f" To confirm one takes at least --blocks {stats.blocks_needed(count)}."
    made = [Table("Throughput", _ladder(plan, rows, sides) if plan.ladder else
                  _side_by_side(plan, rows, sides, plan.pairs), note)]
    if any(plan.cold(row.case) for row in rows):
        made.append(_disk(plan, rows))
    if any(row.sides[sides[0]].scripts for row in rows):
        made.append(_scripts(plan, rows))
    if controls := [row for row in rows if row.case.control]:
        made.append(Table(
            "Control", _side_by_side(plan, controls, [sides[0], CONTROL], [[CONTROL, sides[0]]]),
            f"The control is {sides[0]} measured a second time. Its ratio would be 1 without "
            "noise, so it shows how large the noise is."))
    return [*made, _details(plan, rows)]


def numa(line: str | None, nodes: int) -> str:
    """The patched server's line, with a warning if it left several nodes unused."""
    text = line or "The patched server did not log whether it placed its memory on NUMA nodes."
    if nodes > 1 and not text.startswith("bufscale: NUMA placement on"):
        text += (f"\nwarning: this host has {nodes} NUMA nodes, but the patched server did not "
                 "place its memory on them, so the figures do not show the effect of placement.")
    return text


def _where(disk: Disk) -> str:
    return (f"an emulated volume with a latency of {disk.latency_us / 1000:g} ms"
            if disk.latency_us else f"the disk of {disk.directory}")


def _cold_remarks(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    """Where a cache other than the disk's may have decided the figures."""
    refilled, unequal = [], []
    for row in (row for row in rows if plan.cold(row.case)):
        seconds = equal_work(row.case.duration, {name: one.tps for name, one in row.sides.items()})
        # The kernel has what a turn has read. Until that is more than a pool, the pool has it too.
        turn = max(one.cold.disk_bytes * one.tps * min(seconds[name], STRETCH_SECONDS)
                   for name, one in row.sides.items() if one.cold) / machine.MB
        if turn > max(row.case.pool_mb, plan.megabytes / 4):
            refilled.append(label(plan, row.case))
        misses = [one.miss_ratio or 0 for one in row.sides.values()]
        if max(misses) > max(FEW_MISSES, _UNEQUAL_MISSES * min(misses)):
            unequal.append(label(plan, row.case))
    if refilled:
        yield (f"warning: in {report.listed(refilled)}, a server read so much between two "
               "flushes of the kernel's cache that some reads may have come from that cache and "
               "not from the disk. Give more data or a shorter --duration.")
    if unequal:
        yield (f"warning: in {report.listed(unequal)}, one server found more of its pages in "
               "shared_buffers than the other, and so read less. If that is only because it warmed "
               "up sooner, more --blocks or a smaller --pool will even it out.")


def remarks(saved: Results, rows: Sequence[Row]) -> Iterator[str]:
    """What a reader must know before believing the figures."""
    plan = saved.plan
    yield from saved.warnings
    if plan.disk:
        yield (f"The data{' of the cold case' * plan.partly_cold} was kept out of the kernel's "
               f"cache, on {_where(plan.disk)}. A single read took "
               f"{saved.disk_read_us / 1000:.2f} ms.")
        yield from _cold_remarks(plan, rows)
    if not saved.finished:
        yield (f"warning: the run is unfinished: {len(saved.blocks)} of its "
               f"{plan.blocks * len(plan.cases)} parts are measured. --resume continues it.")
    taken = sum(len(one.orders) for one in saved.blocks)
    planned = sum(plan.rounds_in(one.block, plan.cases[one.case]) for one in saved.blocks)
    if taken < planned:
        yield f"To finish on time, the run measured only {taken} of the {planned} planned rounds."
    yield from machine.disturbed(saved.other_cpus, saved.machine["cpus"])
    if saved.restore_errors:
        yield (f"warning: {saved.restore_errors} statement(s) of the dump failed, so the copy "
               "lacks some objects. It has all tables, indexes and triggers.")
    for row in rows:
        misses = max(side.miss_ratio or 0 for side in row.sides.values())
        if row.case.pool_mb == plan.pools.get("large") and misses > _MANY_MISSES:
            yield (f"warning: the large pool did not hold the data of {label(plan, row.case)}: "
                   f"{misses:.0%} of the requested pages were not in shared_buffers. Give a "
                   "larger --pool.")
        if row.case.pool_mb == plan.pools.get("small") and misses < FEW_MISSES:
            yield (f"The small pool held all the data of {label(plan, row.case)}, so that case "
                   "does not measure eviction.")
        if row.case.control and row.ratios[-1].shown:
            yield (f"warning: identical servers differed by {row.ratios[-1].verdict} in "
                   f"{label(plan, row.case)}. Distrust differences of that size.")
    latencies = {row.case: row.case.clients / min(side.tps for side in row.sides.values())
                 for row in rows if not plan.cold(row.case)}
    if slow := [case for case in latencies if latencies[case] > margins(case.duration)[0]]:
        yield (f"warning: in {report.listed([label(plan, case) for case in slow])}, transactions "
               "were so slow that one server was still working while the next was measured. "
               f"Give --duration {10 * max(latencies[case] for case in slow):.2f} or more.")
    if huge := {side for one in saved.blocks for side in one.sides if one.sides[side].huge_pages}:
        yield f"These servers ran on reserved huge pages: {', '.join(sorted(huge))}."
    yield from numa(saved.numa.get(list(saved.builds)[-1]),
                    saved.machine["numa_nodes"]).splitlines()


def outline(plan: Plan) -> list[str]:
    def values(name: str) -> str:
        return ", ".join(map(str, dict.fromkeys(getattr(case, name) for case in plan.cases)))

    pools = ", ".join(dict.fromkeys(size(case.pool_mb) for case in plan.cases))
    return [f"Sides (the compared servers): {', '.join(side.name for side in plan.sides)}",
            f"Workloads: {values('workload')}",
            f"Data: {Path(plan.own.path).name if plan.own else f'scale {plan.scale}'}, about "
            f"{plan.megabytes:,}MB" + ", with real commits and checkpoints" * plan.durable
            + (f", uncached{' in the cold case' * plan.partly_cold}, on {_where(plan.disk)}"
               if plan.disk else ""),
            f"Pool {pools}; clients {values('clients')}; protocol {values('protocol')}; "
            f"CPUs {values('cpus')}; pin {values('pin')}",
            f"{len(plan.cases)} case(s) of {plan.rounds} round(s), in {plan.blocks} block(s). Each "
            f"block starts the servers afresh; in a round each runs for {values('duration')} s"
            + (". Some cases have half as many rounds"
               if any(c.minor for c in plan.cases) else "")]


def settings(plan: Plan) -> list[str]:
    given = {"all sides": plan.settings, **{side.name: side.settings for side in plan.sides}}
    return [f"Settings of {who}: {' '.join(map('='.join, values.items()))}"
            for who, values in given.items() if values]


def setup(saved: Results) -> list[str]:
    """What it takes to repeat the run."""
    plan = saved.plan
    return [*report.circumstances(vars(saved)), *outline(plan),
            *(f"{name}: {workload.title}" for name, workload in plan.workloads.items()),
            *(f"{name}: PostgreSQL {build.version}, sha256 {build.sha256[:12]}"
              for name, build in saved.builds.items()),
            *(f"upto{step + 1} adds {patch}" for step, patch in enumerate(plan.ladder)),
            *settings(plan)]
