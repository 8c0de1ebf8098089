"""One start of the servers, which then take turns in each case of a group.

Pools are prewarmed and connections stay open, since a new backend spends its time on page faults.
In a read-only workload the servers share hard-linked files, since one copy can be faster than
another.

Short turns have two drawbacks. A stall that outlasts a turn lowers tps but is missing from the
latencies, and one side's background writer may run during another's turn.
"""

from __future__ import annotations

import contextlib
import itertools
import random
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from bufscale import paths, process
from bufscale.cluster import Cluster, Install

from . import client, data, machine, pinning, room, stats, workloads
from .client import Session
from .cold.turns import ColdTurns, equal_work
from .pgbench import Pgbench, Turns
from .plan import Case, Plan, orders
from .results import Block, Measurement
from .sides import Side

_WARMUP_TURNS = 2


def numa_line(log: str) -> str | None:
    """What a server said about NUMA placement. Stock says nothing."""
    match = re.search(r"bufscale: NUMA placement.*", log)
    return match[0] if match else None


def _histogram(latencies: Counter[int]) -> dict[str, int]:
    buckets: Counter[str] = Counter()
    for latency, count in latencies.items():
        buckets[str(stats.bucket(latency))] += count
    return dict(buckets)


def _measurement(turns: Turns, clients: int) -> Measurement:
    page_tables = max((machine.process_kb(pid, "VmPTE") for pid in turns.backends), default=None)
    digest = turns.finish()
    parts = len(turns.run.workload.parts)
    return Measurement(
        digest.rates, digest.measured, turns.cpu_seconds, turns.hits, turns.reads,
        _histogram(digest.latencies), dict(turns.waits),
        stats.spread([digest.by_client[number] for number in range(clients)]),
        page_tables, [_histogram(digest.by_script[i]) for i in range(parts) if parts > 1],
        turns.monitor.ask("SELECT current_setting('huge_pages_status', true)") == "on",
        turns.disk_bytes)


def prewarm(clusters: Sequence[Cluster], cpus: int) -> None:
    """All at once, so that no side gets the better memory."""
    parts = min(cpus, 64)  # within the least max_connections
    script = (workloads.DIRECTORY / "data/prewarm.sql").read_text()
    with contextlib.ExitStack() as stack:
        client.ask_all([stack.enter_context(Session(cluster, None, f"--set=part={part}",
                                                    f"--set=parts={parts}"))
                        for cluster in clusters for part in range(parts)], script)


@dataclass
class Bench:
    plan: Plan
    installs: Mapping[str, Install]  # by build
    pgbench: Path
    templates: Mapping[str, data.Template]  # by build
    scratch: Path
    numa: dict[str, str] = field(default_factory=dict)  # by build, as of its first start
    speeds: dict[Case, dict[str, float]] = field(default_factory=dict)  # by side, in the last block

    def group(self, block: int, group: Sequence[Case]) -> list[Block]:
        with machine.pinned(group[0].cpu_list), self.servers(group) as monitors:
            prewarm([one.cluster for one in monitors.values()], len(group[0].cpu_list))
            return [self._rounds(block, case, monitors) for case in group]

    @contextlib.contextmanager
    def servers(self, group: Sequence[Case]) -> Iterator[dict[str, Session]]:
        writes, sides = self.plan.writes(group), self.plan.servers(group)
        lasting = writes and self.plan.cold(group[0])  # a copy on a disk would outlast the turns
        random.shuffle(sides)
        # A server that only tries for reserved huge pages must not take them from one that insists.
        sides.sort(key=lambda side: not self.plan.needs_huge_pages(side))
        with contextlib.ExitStack() as stack:
            if lasting:
                parent = self.scratch / "writers"
                parent.mkdir(exist_ok=True)
                process.give_to_server(parent)
            else:
                parent = stack.enter_context(paths.scratch_dir(
                    room.check(self.plan, self.scratch) if writes else self.scratch))
            data.clone({side.server: self.templates[side.build] for side in sides
                        if not (parent / side.server).exists()}, parent, link_tables=not writes)
            if writes and self.plan.durable:
                process.run(["sync", "--file-system", parent])
            monitors = {}
            for side in sides:
                cluster = stack.enter_context(Cluster(
                    self.installs[side.build], parent / side.server,
                    self.plan.server_settings(side, group)))
                cluster.database = self.templates[side.build].database
                data.start(cluster, self.plan.own)
                monitors[side.server] = stack.enter_context(client.watch(cluster))
                if line := numa_line(cluster.log.read_text(errors="replace")):
                    self.numa.setdefault(side.build, line)
            yield monitors
            for one in monitors.values():
                # A checkpoint brings to light what a reader has dirtied. A spent copy needs none.
                one.cluster.stop("immediate" if writes and not lasting else "fast")
        for template in self.templates.values():
            template.check_unchanged()

    def _rounds(self, block: int, case: Case, monitors: Mapping[str, Session]) -> Block:
        plan, cold = self.plan, self.plan.cold(case)
        sides = {side.name: side for side in plan.sides_in([case])}
        schedule = list(itertools.islice(orders(list(sides)), plan.rounds_in(block, case)))
        pgbench = Pgbench(self.pgbench, plan.scale, case.clients, case.threads, case.protocol,
                          case.pin == "colocated" or cold, plan.variables)
        places = pinning.layout(case.pin, case.cpu_list, case.clients, case.threads)
        turns: dict[str, Turns] = {}
        seconds = (equal_work(case.duration, self.speeds[case]) if cold and case in self.speeds
                   else dict.fromkeys(sides, case.duration))

        def switch_to(side: Side) -> Turns:
            if plan.toggle and side.toggled is not None:
                monitors[side.server].reload(plan.toggle, side.toggled)
            return turns[side.name]

        with contextlib.ExitStack() as stack:
            shuffled = random.sample(list(sides.values()), len(sides))
            for side in shuffled:
                one = turns[side.name] = stack.enter_context(pgbench.start_paused(
                    monitors[side.server], plan.workloads[case.workload],
                    ColdTurns if cold else Turns))
                if case.pin != "none":
                    pinning.apply(places, one.run.child.pid, one.backends)
            for side in shuffled * _WARMUP_TURNS:
                switch_to(side).warm_up(plan.warmup(case) / _WARMUP_TURNS
                                        * seconds[side.name] / case.duration)
            for one in turns.values():
                if isinstance(one, ColdTurns):
                    one.settle()
            processes = {name: [one.monitor.cluster.pid, *one.monitor.cluster.children()]
                         for name, one in turns.items()}
            for order in schedule:
                for name in order:
                    switch_to(sides[name]).take(seconds[name], processes[name],
                                                plan.durable and plan.writes([case]))
            measured = {name: _measurement(turns[name], case.clients) for name in sides}
        self.speeds[case] = {name: statistics.median(one.tps) for name, one in measured.items()}
        return Block(plan.cases.index(case), block, [list(order) for order in schedule], measured)
