"""Trying the user's scripts and settings on a tiny server, before the real data is loaded."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Sequence

from bufscale import paths
from bufscale.cli import Failure, say

from . import data, workloads
from .client import PATIENCE, Session, literal
from .measure import Bench
from .pgbench import Pgbench
from .plan import SETTINGS, Plan
from .sides import Side


def _context(server: Session, name: str) -> str:
    """When a setting can change, or "" if there is none."""
    return server.ask(f"SELECT max(context) FROM pg_settings WHERE lower(name) = {literal(name)}")


def _check_settings(plan: Plan, server: Session) -> None:
    """Of the patched server. It starts with a misspelt bufscale.* setting, and only warns."""
    for name in server.cluster.settings:
        if name.startswith("bufscale.") and not _context(server, name):
            raise Failure(f"--set {name}: the patched server has no such setting.")
    if plan.toggle:
        context = _context(server, plan.toggle)
        if context not in ("sighup", "superuser", "user"):
            raise Failure(f"--toggle {plan.toggle}: " + (
                f"a reload does not change it. Use --set patched:{plan.toggle}=VALUE." if context
                else "the patched server has no such setting."))
        for arm in plan.arms:
            server.reload(plan.toggle, arm.toggled or "")


def check(plan: Plan, builds: Sequence[Side], pgbench: Path, scratch: Path) -> None:
    cases = {(case.workload, case.protocol): case for case in plan.cases
             if not workloads.is_ours(plan.workloads[case.workload])}
    if not (cases or plan.toggle or plan.settings != SETTINGS
            or any(arm.settings for arm in plan.arms)):
        return
    say("Trying the scripts and settings")
    patched = next(arm for arm in plan.arms if arm.build == builds[-1].name)
    with paths.scratch_dir(scratch) as home:
        bench = Bench(plan, {side.name: side.install for side in builds}, pgbench,
                      data.load(builds, pgbench, home, 1, plan.workloads.values()), home, home, {})
        for case in cases.values() or plan.cases[:1]:
            with bench.servers([replace(case, pool_mb=16, control=False)]) as servers:
                _check_settings(plan, servers[patched.server])
                with Pgbench(pgbench, 1, 1, 1, case.protocol).start(
                        servers[patched.server].cluster, plan.workloads[case.workload],
                        "--transactions=1") as run:
                    run.wait(PATIENCE)
