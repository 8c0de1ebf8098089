"""The tables and the words around them, for the terminal, Markdown and HTML alike."""

from __future__ import annotations

import re
import shlex
from typing import Iterator, NamedTuple, Sequence

from . import stats
from .plan import CONTROL, Case, Plan, margins
from .results import Results
from .summary import PERCENTILES, Ratio, Row


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the heading first
    note: str


def size(megabytes: int) -> str:
    return f"{megabytes}MB" if megabytes % 1024 else f"{megabytes // 1024}GB"


def dimensions(plan: Plan, case: Case) -> dict[str, str]:
    """What tells a case from the others."""
    return {"workload": case.workload, "pool": size(case.pool_mb), "clients": str(case.clients),
            **{name: getattr(case, name) for name in ("protocol", "pin", "cpus")
               if len({getattr(other, name) for other in plan.cases}) > 1}}


def label(plan: Plan, case: Case, clients: bool = True) -> str:
    forms = {"clients": "{} client" + "s" * (case.clients > 1), "pin": "pin {}", "cpus": "CPUs {}"}
    return ", ".join(forms.get(name, "{}").format(value) for name, value
                     in dimensions(plan, case).items() if clients or name != "clients")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{0 if value >= 100 or value % 1 == 0 else 1}f}"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _ratio(ratio: Ratio) -> list[str]:
    interval = "{:.3f} to {:.3f}".format(*ratio.interval) if ratio.interval else "none"
    return [f"{ratio.median:.3f}", interval, ratio.verdict]


def _side_by_side(plan: Plan, rows: Sequence[Row], sides: Sequence[str],
                  pairs: Sequence[Sequence[str]]) -> list[list[str]]:
    heading = [*dimensions(plan, plan.cases[0]), *(f"{side} tps" for side in sides),
               *(cell for pair in pairs for cell in ("/".join(pair), "95% interval", "verdict"))]
    return [heading, *([*dimensions(plan, row.case).values(),
                        *(_number(row.sides[side].tps) for side in sides),
                        *(cell for pair in pairs for cell in _ratio(row.ratio(*pair)))]
                       for row in rows)]


def _ladder(plan: Plan, rows: Sequence[Row], sides: Sequence[str]) -> list[list[str]]:
    table = [[*dimensions(plan, plan.cases[0]), "side", "tps", "/previous", "95% interval",
              "verdict", "/stock", "95% interval", "verdict"]]
    for row in rows:
        for previous, side in zip(["", *sides], sides):
            ratios = (_ratio(row.ratio(side, previous)) + _ratio(row.ratio(side, sides[0]))
                      if previous else [""] * 6)
            table.append([*dimensions(plan, row.case).values(), side,
                          _number(row.sides[side].tps), *ratios])
    return table


def _details(plan: Plan, rows: Sequence[Row]) -> Table:
    table = [[*dimensions(plan, plan.cases[0]), "side", *(f"p{p}" for p in PERCENTILES), "CPU",
              "PTE kB", "misses", "rounds", "clients", "waits"]]
    for row in rows:
        for side, one in row.sides.items():
            waits = [f"{event} {share:.0%}" for event, share in one.waits.items() if event != "CPU"]
            table.append([*dimensions(plan, row.case).values(), side,
                          *map(_number, [*one.latency_us, one.cpu_us, one.page_tables_kb]),
                          *map(_percent, [one.miss_ratio, one.round_spread, one.client_spread]),
                          ", ".join(waits[:2])])
    table[0][-3:-1] = "round CV", "client CV"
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
    made = [Table("Throughput", _ladder(plan, rows, sides) if plan.ladder else
                  _side_by_side(plan, rows, sides, plan.pairs), note)]
    if controls := [row for row in rows if row.case.control]:
        made.append(Table("Control", _side_by_side(plan, controls, [sides[0], CONTROL],
                                                   [[CONTROL, sides[0]]]),
                          f"The control is {sides[0]} again, so its ratio shows the noise."))
    return [*made, _details(plan, rows)]


def numa(line: str | None, nodes: int) -> str:
    """The patched server's line, with a warning if it left several nodes unused."""
    text = line or "The patched server logged nothing on NUMA placement."
    if nodes > 1 and not text.startswith("bufscale: NUMA placement on"):
        text += (f"\nwarning: this host has {nodes} NUMA nodes and the patched server ran "
                 "unplaced, so the figures do not show what placement does.")
    return text


def remarks(saved: Results, rows: Sequence[Row]) -> Iterator[str]:
    """What a reader must know before believing the figures."""
    plan = saved.plan
    if not saved.finished:
        yield (f"warning: the run is unfinished, with {len(saved.blocks)} of "
               f"{plan.blocks * len(plan.cases)} blocks of its cases. --resume goes on with it.")
    taken = sum(len(one.orders) for one in saved.blocks)
    planned = sum(plan.rounds_in(one.block, plan.cases[one.case]) for one in saved.blocks)
    if taken < planned:
        yield f"To keep to its time, the run took {taken} of the {planned} rounds planned in all."
    for row in rows:
        if row.case.control and row.ratios[-1].verdict not in "~?":
            yield (f"warning: identical servers differed by {row.ratios[-1].verdict} in "
                   f"{label(plan, row.case)}. Distrust differences of that size.")
        latency = row.case.clients / min(side.tps for side in row.sides.values())
        if latency > margins(row.case.duration)[0]:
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
            f"Scale {plan.scale}; pool {pools}; clients {values('clients')}; protocol "
            f"{values('protocol')}; CPUs {values('cpus')}; pin {values('pin')}",
            f"{len(plan.cases)} case(s) of {plan.rounds} round(s) in {plan.blocks} block(s), with "
            f"turns of {values('duration')} s"
            + ("; the sweep has half the rounds" if any(c.minor for c in plan.cases) else "")]


def setup(saved: Results) -> list[str]:
    """What it takes to repeat the run."""
    host, plan = saved.machine, saved.plan
    settings = {"all sides": plan.settings, **{arm.name: arm.settings for arm in plan.arms}}
    return [f"Command: {shlex.join(['bench/run.sh', *saved.arguments])}",
            f"Started: {saved.started}",
            f"Machine: {host['cpu']}, {host['cpus']} CPU(s), {host['numa_nodes']} NUMA node(s), "
            f"{host['memory_mb'] / 1024:.0f}GB, Linux {host['kernel']}", *outline(plan),
            *(f"{name}: {workload.title}" for name, workload in plan.workloads.items()),
            *(f"{name}: PostgreSQL {build.version}, sha256 {build.sha256[:12]}"
              for name, build in saved.builds.items()),
            *(f"upto{step + 1} adds {patch}" for step, patch in enumerate(plan.ladder)),
            *(f"Settings of {who}: {' '.join(map('='.join, values.items()))}"
              for who, values in settings.items() if values)]


def flush_left(heading: str) -> bool:
    return heading in ("workload", "side", "protocol", "pin", "waits")


def _padded(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [[cell.ljust(width) if i == 0 or flush_left(rows[0][i]) else cell.rjust(width)
             for i, (cell, width) in enumerate(zip(row, widths))] for row in rows]


def columns(rows: Sequence[Sequence[str]]) -> str:
    """The first column and those of words flush left, the others flush right."""
    return "\n".join("  ".join(row).rstrip() for row in _padded(rows))


def _plain(text: str) -> str:
    """Such that Markdown finds no markup in it."""
    return re.sub(r"([\\`*\[\]<>|&$]|(?<![^\W_])_|_(?![^\W_])|~(?=\S))", r"\\\1",
                  " ".join(text.split()))


def markdown(saved: Results, rows: Sequence[Row]) -> str:
    """Aligned, so that it also reads as plain text in a mail."""
    lines = ["# Benchmark results", "", *(f"- {_plain(line)}" for line in setup(saved)), ""]
    for remark in remarks(saved, rows):
        lines += [_plain(remark), ""]
    for table in tables(saved.plan, rows):
        heading, *body = _padded([[_plain(cell) for cell in row] for row in table.rows])
        rule = ["-" * (len(cell) - 1) + ("-" if flush_left(cell.strip()) else ":")
                for cell in heading]
        lines += [f"## {table.title}", "",
                  *(f"| {' | '.join(row)} |" for row in [heading, rule, *body]),
                  "", _plain(table.note), ""]
    return "\n".join(lines)
