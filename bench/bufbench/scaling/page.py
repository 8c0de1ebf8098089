"""The one page of a scaling run, and the same as plain text for the body of a mail.

Both are meant for strangers, so they hold none of the user's paths.
"""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Iterator, Sequence

from .. import report, tables
from ..plan import CONTROL, Plan
from ..report import Table, figure
from ..results import Results
from ..summary import Row

_MAIL_WIDTH = 72
_FEW_CPUS = 16
_PATH = re.compile(r"(?<![\w.])(~|\.{0,2})/\S*")
_PATH_FLAGS = ("--source", "--baseline", "--patched", "--out")


def curves(rows: Sequence[Row]) -> dict[str, list[Row]]:
    made: dict[str, list[Row]] = {}
    for row in rows:
        made.setdefault(row.case.curve, []).append(row)
    return made


def _ratio(row: Row, side: str, against: str) -> str:
    median, interval, _ = report.ratio_cells(row.ratio(side, against).estimate)
    return f"{median} ({interval})" if interval != "none" else median


def _conclusion(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    side, against = plan.headline()[-1]
    cpus = len(plan.cases[0].cpu_list)
    yield (f"This compares PostgreSQL with the bufscale patches ({side}) and without them "
           f"({against}), on {cpus} CPU(s) and with up to "
           f"{max(row.case.clients for row in rows)} clients.")
    points = sorted(((row.ratio(side, against).estimate, row) for row in rows),
                    key=lambda point: point[0].median)
    if not all(ratio.interval for ratio, _ in points):
        yield "The run is too short to tell a difference from noise."
        return
    slower = [row for ratio, row in points if report.shown(ratio) and ratio.median < 1]
    faster = [row for ratio, row in reversed(points) if report.shown(ratio) and ratio.median > 1]
    yield (f"By their 95% intervals, {side} is faster at {len(faster)} of the {len(rows)} points "
           f"and slower at {len(slower)}. Luck alone would make up to one point in 20 differ.")
    for word, chosen in ("best", faster), ("worst", slower):
        for row in chosen[:1]:
            yield (f"The {word} ratio is {_ratio(row, side, against)}, with {row.case.clients} "
                   f"client(s) in: {row.case.curve}.")


def _remarks(saved: Results, rows: Sequence[Row]) -> Iterator[str]:
    plan = saved.plan
    if (cpus := len(plan.cases[0].cpu_list)) < _FEW_CPUS:
        yield f"warning: {cpus} CPU(s) are too few to show how the servers scale."
    for row in rows:
        if row.case.control:
            yield (f"As a measure of the noise, {plan.sides[0].name} against itself gave "
                   f"{_ratio(row, CONTROL, plan.sides[0].name)}, with {row.case.clients} client(s) "
                   f"in: {row.case.curve}.")
    if not any(one.huge_pages for block in saved.blocks for one in block.sides.values()):
        yield ("No server had reserved huge pages. The patches ask for transparent ones, so a "
               "part of a gain may come from those.")
    yield from tables.remarks(saved, rows)


def _tables(plan: Plan, rows: Sequence[Row]) -> Iterator[Table]:
    side, against = plan.headline()[-1]
    for title, curve in curves(rows).items():
        lines = [["clients", f"{against} tps", f"{side} tps", "ratio", "95% interval"]]
        for row in curve:
            tps = row.paired_tps(plan.pairs)
            lines.append([str(row.case.clients), figure(tps[against]), figure(tps[side]),
                          *report.ratio_cells(row.ratio(side, against).estimate)[:2]])
        yield Table(title[0].upper() + title[1:], lines, "")


def _without_paths(arguments: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *arguments], arguments):
        flag, equals, _ = word.partition("=")
        yield "DIR" if before in _PATH_FLAGS else (
            f"{flag}=DIR" if equals and flag in _PATH_FLAGS else _PATH.sub("PATH", word))


def _setup(saved: Results) -> Iterator[str]:
    plan, host = saved.plan, saved.machine
    yield from report.circumstances(
        {**vars(saved), "arguments": list(_without_paths(saved.arguments))})
    yield from map(str, host.get("layout", []))
    kernel = (name + " " + re.sub(r".*\[|\].*", "", str(host[name]))  # a list marks one in brackets
              for name in ("governor", "numa_balancing", "shmem_huge_pages") if host.get(name))
    yield f"Kernel: {'; '.join([*kernel, str(host.get('huge_pages', 0)) + ' reserved huge pages'])}"
    for name, build in saved.builds.items():
        flags = [flag for flag in shlex.split(build.configure or "")
                 if "/" not in flag and not flag.startswith("LDFLAGS")]
        yield (f"{name}: PostgreSQL {build.version}, sha256 {build.sha256[:12]}"
               + f", configured with {shlex.join(flags)}" * bool(flags))
    yield (f"Data: pgbench's scale {plan.scale}, {plan.megabytes:,}MB, with checksums. A page that "
           "is not in the pool comes from the kernel's cache. The names in the titles are those of "
           "the proposals on pgsql-hackers whose workloads these are, with the pool at about the "
           "same share of the data.")
    yield (f"Method: pgbench runs on the same CPUs ({plan.cases[0].cpus}), with up to half as many "
           "threads, or one for each CPU if pinned. The protocol is prepared unless the title says "
           f"otherwise. The servers take turns of {plan.cases[0].duration:g} s or more in random "
           f"order, for {plan.rounds} round(s) over {plan.blocks} start(s). A ratio above 1 means "
           f"that {plan.headline()[-1][0]} is faster. {report.PAIRED}")
    for line in tables.settings(plan):
        yield _PATH.sub("PATH", line)


def _mail(made: report.Report) -> str:
    def item(line: str) -> str:
        return "- " + report.wrapped(line, _MAIL_WIDTH - 2).replace("\n", "\n  ")

    return "\n\n".join([
        *(report.wrapped(line, _MAIL_WIDTH) for line in made.conclusion + made.remarks),
        *(report.text(table, _MAIL_WIDTH) for table in made.tables),
        "\n".join(["Set-up", *map(item, made.setup)])]) + "\n"


def publish(file: Path, saved: Results, rows: Sequence[Row], plots: Sequence[report.Plot]) -> None:
    made = report.Report(list(_conclusion(saved.plan, rows)), list(_remarks(saved, rows)),
                         list(_tables(saved.plan, rows)), list(_setup(saved)))
    file.with_name("mail.txt").write_text(_mail(made), "utf-8", "replace")
    report.publish(file, made, plots, "report")
    print("To post it, attach report.html, and take mail.txt as the body.")
