"""Running a workload on one server, while the module counts what its backends write."""

from __future__ import annotations

import math
import platform
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

from bufscale import packages, process
from bufscale.cli import Failure, say
from bufscale.cluster import Cluster

from .. import client, command, data, machine, measure
from ..client import Session
from ..pgbench import Pgbench
from ..plan import Case
from ..sides import Build, Side
from ..workloads import Workload
from . import lines
from .lines import Line

MOST_LINES = 100  # of the busiest, in the result file

# Work is measured in the milliseconds that it would take untraced, by the workload's own account.
_TRACED_MS = 200  # of all clients together
_SETTLING_MS = 30  # of each backend before it is traced: its caches fill, and its claims grow
_WARMING_MS, _MOST_WARMING_RUNS = 2500, 12  # one run is enough for hot pages to be noticed
_TURNOVERS = 3  # of a pool that the data does not fit, for the policy to settle

_PGBENCH = r"""\set bufbench_begun :bufbench_begun + 1
\if :bufbench_begun = {first}
SET bufsharing.session = on;
\endif
"""
_SYSBENCH = """
local uncounted, begun = event, 0
function event(thread)
   begun = begun + 1
   if begun == {first} then con:query("SET bufsharing.session = on") end
   if begun > {last} then return true end
   uncounted(thread)
end
"""


@dataclass(frozen=True)
class Structure:
    """Per transaction."""

    writes: float  # to all its lines, shared or not
    busiest: float  # to the busiest of its shared lines


@dataclass(frozen=True)
class Commits:
    """Those of the whole server, from the end of one transaction of a backend to its next."""

    mean: float = 0
    share: float = 0  # of those gaps, that have any


@dataclass(frozen=True)
class Count:
    case: Case
    side: str
    max_connections: int
    transactions: int
    reads: float  # pages per transaction
    lines: list[Line]  # the busiest, and then the busiest of each other structure
    structures: dict[str, Structure]
    commits: Commits = Commits()
    standby: bool = False


def check_platform() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise Failure(f"tracing steps through writes with the trap flag of x86-64 under Linux, and "
                      f"this is {platform.machine()} under {platform.system()}. The counts depend "
                      "little on the machine, so take them on any x86-64 one.")


def build_modules(builds: Sequence[Build], scratch: Path) -> dict[str, Path]:
    """By build. The installations are only read."""
    packages.require(packages.program("cc", "gcc", "gcc"), packages.program("make"))
    say("Building the module for each side")
    homes = {build.name: scratch / f"module-{build.name}" for build in builds}
    for build in builds:
        command.copy_module("sharing", homes[build.name])
        command.make(build.install, homes[build.name], "all")
    return {name: home / "bufsharing.so" for name, home in homes.items()}


def make_standbys(bench: measure.Bench) -> None:
    """From now on the servers start as hot standbys, which wait for WAL and get none."""
    for build in {one.directory: build for build, one in bench.templates.items()}.values():
        template = bench.templates[build]
        # The data was loaded with too low a wal_level for a standby. This start raises it.
        with Cluster(bench.installs[build], template.directory, bench.plan.settings) as cluster:
            cluster.database = template.database
            data.start(cluster, bench.plan.own)
            client.ask(cluster, "CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        (template.directory / "standby.signal").touch()


def _switching_on(workload: Workload, first: int, last: int) -> Workload:
    """Each client has its backend traced from its transaction number `first`, or never for 0."""
    if workload.sysbench:
        return replace(workload, script=workload.script + _SYSBENCH.format(first=first, last=last))
    prefix = _PGBENCH.format(first=first)
    return replace(workload, script=prefix + workload.script,
                   variables=[*workload.variables, "bufbench_begun=0"],
                   parts=[replace(part, script=prefix + part.script) for part in workload.parts])


def _run(pgbench: Pgbench, monitor: Session, workload: Workload, first: int, last: int) -> None:
    """Each client runs `last` transactions. Wait for the backends too, which report at exit."""
    others = set(monitor.cluster.children())
    with pgbench.start(monitor.cluster, _switching_on(workload, first, last),
                       f"--transactions={last}", "--random-seed=rand") as run:
        run.wait()
    client.wait("the backends to exit", lambda: set(monitor.cluster.children()) <= others, 0.05)


def _warm_up(pgbench: Pgbench, monitor: Session, workload: Workload, pool_pages: int) -> None:
    """Until the pool has turned over a few times, or next to nothing is read."""
    pgbench = replace(pgbench, clients=min(pgbench.clients, 4), threads=1)
    each, total = math.ceil(_WARMING_MS / workload.milliseconds / pgbench.clients), 0
    monitor.new_pages()
    for _ in range(_MOST_WARMING_RUNS):
        _run(pgbench, monitor, workload, 0, each)
        hits, reads = monitor.new_pages()
        total += reads
        if total >= _TURNOVERS * pool_pages or reads <= hits / 100:
            break


def _structures(found: Sequence[Line], counts: dict[int, list[int]],
                transactions: int) -> dict[str, Structure]:
    structures: dict[str, Structure] = {}
    for line in found:  # the busiest comes first
        so_far = structures.get(line.structure, Structure(0, line.writes))
        structures[line.structure] = replace(
            so_far, writes=so_far.writes + sum(counts[line.offset]) / transactions)
    return structures


def _commits(file: Path) -> Commits:
    rows = (map(int, line.split()) for line in file.read_text().splitlines())
    gaps, commits, gaps_with_commits = map(sum, zip(*rows))
    return Commits(commits / gaps, gaps_with_commits / gaps) if gaps else Commits()


def count(bench: measure.Bench, case: Case, side: Side, module: Path, wanted: int | None) -> Count:
    """Trace about `wanted` transactions, on a server of their own."""
    workload = bench.plan.workloads[case.workload]
    preloaded = bench.plan.users_settings(side).get("shared_preload_libraries")
    side = replace(side, settings={
        **side.settings, "huge_pages": "off",
        "shared_preload_libraries": ",".join(filter(None, [preloaded, f'"{module}"']))})
    bench = replace(bench, plan=replace(bench.plan, sides=[side], cases=[case]))
    pgbench = Pgbench(bench.pgbench, bench.plan.scale, case.clients, case.threads, case.protocol,
                      variables=bench.plan.variables)
    each = math.ceil((wanted or _TRACED_MS / workload.milliseconds) / case.clients)
    settling = 0 if workload.connect else math.ceil(_SETTLING_MS / workload.milliseconds)
    with machine.pinned(case.cpu_list), bench.servers([case]) as monitors:
        monitor = monitors[side.server]
        output = monitor.cluster.datadir / "sharing"
        shutil.rmtree(output, ignore_errors=True)  # the user's cluster may have anything
        output.mkdir()
        process.give_to_server(output)
        measure.prewarm([monitor.cluster], 1)
        _warm_up(pgbench, monitor, workload, case.pool_mb * machine.PAGES_PER_MB)
        with Session(monitor.cluster) as session:
            standby = session.ask("SELECT pg_is_in_recovery()") == "t"
            session.ask("SELECT pg_stat_force_next_flush()")
            if workload.connect:
                monitor.reload("bufsharing.new_processes", "on")
            monitor.new_pages()
            _run(pgbench, monitor, workload, settling + 1, settling + each)
            reads = monitor.new_pages()[1] / (settling + each) / case.clients
            counts, transactions = lines.read(output), each * case.clients
            commits = _commits(output.with_suffix(".commits"))
            if standby:  # naming the lines takes a function
                session.ask("SELECT pg_promote()")
            found = lines.Namer(session, module).lines(counts, transactions, MOST_LINES)
            connections = int(session.ask("SHOW max_connections"))
    shared = [line for line in found if line.writes]
    leaders = {line.structure: line for line in reversed(shared)}
    return Count(case, side.name, connections, transactions, reads,
                 [line for i, line in enumerate(shared)
                  if i < MOST_LINES or leaders[line.structure] is line],
                 _structures(found, counts, transactions), commits, standby)
