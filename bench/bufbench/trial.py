"""Trying the user's scripts and a toggle on the loaded data, before anything is measured."""

from __future__ import annotations

import re
import statistics
from dataclasses import replace

from bufscale.cli import Failure, say

from .client import PATIENCE, literal
from .measure import Bench
from .pgbench import Pgbench
from .plan import Case
from .workloads import Workload


def check_toggle(bench: Bench) -> None:
    plan = bench.plan
    assert plan.toggle
    with bench.servers([replace(plan.cases[0], pool_mb=16, control=False)]) as servers:
        server = servers[plan.sides[0].server]
        context = server.ask("SELECT context FROM pg_settings "
                             f"WHERE lower(name) = {literal(plan.toggle)}")
        if context not in ("sighup", "superuser", "user"):
            raise Failure(f"--toggle {plan.toggle}: " + (
                f"a reload does not change it. Use --set patched:{plan.toggle}=VALUE." if context
                else "the patched server has no such setting."))
        for side in plan.sides:
            server.reload(plan.toggle, side.toggled or "")


def _milliseconds(bench: Bench, case: Case, workload: Workload) -> float:
    """Run each of its scripts on each server. A rare slow one counts, or it would overrun turns."""
    case = replace(case, control=False)
    bench = replace(bench, plan=replace(bench.plan, workloads={case.workload: workload},
                                        cases=[case]))
    pgbench = Pgbench(bench.pgbench, bench.plan.scale, 1, 1, workload.protocol or case.protocol,
                      variables=bench.plan.variables)
    times = []
    with bench.servers([case]) as servers:
        for part in workload.parts:
            latencies = []
            for server in servers.values():
                with pgbench.start(server.cluster, replace(workload, name=part.name, parts=[part]),
                                   "--transactions=3") as run:
                    run.wait(PATIENCE)
                    latencies.append(run.figure("latency average ="))
            times.append(statistics.fmean(latencies))
    weights = [part.weight for part in workload.parts]
    mean = sum(time * weight for time, weight in zip(times, weights)) / sum(weights)
    return max(mean, max(times) / 2, workload.milliseconds)


def tried(bench: Bench, workload: Workload, any_protocol: bool) -> Workload:
    """With what running it has taught: its cost, whether it writes, and a protocol that works."""
    case = min((case for case in bench.plan.cases if case.workload == workload.name),
               key=lambda case: case.pool_mb)
    try:
        return replace(workload, milliseconds=_milliseconds(bench, case, workload))
    except Failure as failure:
        denied = all(re.search(r"(?i)--\s*writes\s*:", part.script) for part in workload.parts)
        if "read-only transaction" in str(failure) and not workload.writes and not denied:
            found, lesson = tried(bench, replace(workload, writes=True), any_protocol), "writes"
        elif any_protocol and not workload.protocol and "did not finish" not in str(failure):
            # That is pgbench's default, in which a variable may stand anywhere in a statement.
            found = tried(bench, replace(workload, protocol="simple"), False)
            lesson = "cannot be prepared, so it runs with the simple protocol"
        else:
            raise
    say(f"notice: workload {workload.name} {lesson}.")
    return found
