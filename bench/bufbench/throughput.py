"""bench/run.sh: plan a run or take one up again, measure it, and publish it."""

from __future__ import annotations

import math
import os
import statistics
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bufscale import packages, paths, process
from bufscale.cli import Failure, clock, run_main, say
from bufscale.cluster import Install

from . import (data, flags, machine, planner, publish, results, room, sides, summary, sysbench,
               tables, trial)
from .cold import disk
from .command import Run
from .measure import Bench
from .plan import Case, Disk, Plan
from .results import Results
from .sides import Build


def _outline(plan: Plan, seconds: float) -> list[str]:
    needed = plan.blocks_needed()
    return [*tables.outline(plan), f"Estimated time of the measuring: {clock(seconds)}",
            *[f"notice: this run is too short to tell a difference from noise. That takes {needed} "
              "blocks."] * (plan.blocks < needed)]


def _build(args: Namespace) -> list[Build]:
    if args.ladder:
        return sides.ladder(len(planner.steps(args)), args.source)
    if args.toggle:
        return [sides.patched_build(args.patched, args.source, args.upto)]
    return sides.prepare(args.baseline, args.patched, args.source, third=True, upto=args.upto)


def _load(plan: Plan, builds: list[Build], scratch: Path) -> Bench:
    pgbench = builds[-1].install.program("pgbench")
    room.check_load(plan, scratch, len({build.install.major for build in builds}))
    return Bench(plan, {build.name: build.install for build in builds}, pgbench, data.load(
        builds, pgbench, scratch, plan.scale, list(plan.workloads.values()), plan.own,
        plan.settings.get("shared_preload_libraries", "")), scratch)


def prepare(args: Namespace, first: Plan, scratch: Path,
            major: int | None = None) -> tuple[list[Build], Bench]:
    """Build and load. The size of the data and the scripts' cost settle the first plan."""
    packages.require(*(sysbench.NEED for one in first.workloads.values() if one.sysbench))
    builds, cpus = _build(args), machine.cpus()
    sides.check_major(builds, major)
    names = [build.name for build in builds]
    plan = planner.make(args, names, cpus, first)
    if args.set:
        sides.try_settings(builds, {side.build: plan.users_settings(side) for side in plan.sides},
                           scratch)
    bench = _load(plan, builds, scratch)
    loaded = bench.templates[names[-1]]
    plan = replace(plan, data_mb=loaded.megabytes, scale=args.scale or loaded.scale)
    bench.plan = planner.fitted(args, names, cpus, plan, scratch)
    if plan.toggle:
        trial.check_toggle(bench)
    plan = replace(plan, workloads={
        name: trial.tried(bench, one, not args.protocol) if one.parts else one
        for name, one in plan.workloads.items()})
    bench.plan = planner.fitted(args, names, cpus, plan, scratch)
    return builds, bench


def _scratch(run: Run, plan: Plan) -> tuple[Path, int]:
    """The directory for the data, and the microseconds of a read from it if it is to be cold."""
    if not plan.disk:
        return run.scratch, 0
    scratch = run.enter_context(disk.scratch_dir(plan.disk))
    return scratch, disk.read_microseconds(scratch)


def _find_a_disk(args: Namespace) -> list[str]:
    """For the cold case of --quick, or else a warning. Many systems keep /tmp in memory."""
    directory = Path(os.environ.get("TMPDIR") or "/var/tmp")
    try:
        disk.check(Disk(str(directory), 0))
        with paths.scratch_dir(directory) as scratch:
            disk.read_microseconds(scratch)
    except Failure as failure:
        return [f"warning: the cold case is left out, as there is no disk to be cold on: {failure}"]
    args.cold = directory
    return []


def _begin(run: Run, args: Namespace) -> tuple[Results, Bench]:
    warnings = _find_a_disk(args) if args.overview and not disk.chosen(args) else []
    if cold := disk.chosen(args):
        disk.check(cold)
    place, cpus = Path(cold.directory) if cold else run.scratch, machine.cpus()
    planner.shrink_preset(args, place, cpus)
    first = plan = planner.make(args, planner.expected_builds(args), cpus)
    room.check_load(plan, place, 1)  # what cannot fit is refused before the builds
    run.announce(*_outline(plan, plan.seconds()), *warnings,
                 *["The pool sizes and the time are estimates until the data is loaded."]
                 * bool(plan.own))
    scratch, read_us = _scratch(run, plan)
    publish.want_plots()
    builds, bench = prepare(args, first, scratch)
    plan = bench.plan
    if plan.cases != first.cases or plan.sides != first.sides:
        say("\n".join(["The plan is now:", *_outline(plan, plan.seconds())]))
    described = {build.name: results.convert(results.BuildInfo, build.describe(), "")
                 for build in builds}
    return Results(run.record["started"], sys.argv[1:], run.record["machine"], described,
                   bench.numa, plan, [], restore_errors=bench.templates[builds[-1].name].errors,
                   disk_read_us=read_us, warnings=warnings), bench


def _pending(saved: Results) -> list[tuple[int, list[Case]]]:
    done = {(one.block, saved.plan.cases[one.case]) for one in saved.blocks}
    groups = saved.plan.groups()
    return [(block, cases) for block in range(saved.plan.blocks) for group in groups
            if (cases := [case for case in group if (block, case) not in done])]


def _work(saved: Results) -> float:
    return sum(saved.plan.group_seconds(*step) for step in _pending(saved))


def _builds(saved: Results) -> list[Build]:
    """Provided that they are still what the run began with."""
    builds = [Build(name, Install(Path(info.prefix))) for name, info in saved.builds.items()]
    for build in builds:
        if build.checksum() != saved.builds[build.name].sha256:
            raise Failure(f"the {build.name} server in {build.install.prefix} has changed since "
                          "the run began. Start a new run.")
    return builds


def _resume(run: Run, saved: Results) -> tuple[Results, Bench]:
    here, plan = machine.describe(), saved.plan
    for key in ("cpu", "cpus", "numa_nodes", "kernel"):
        if here[key] != saved.machine[key]:
            raise Failure(f"cannot resume {run.file}: the machine's {key} was "
                          f"{saved.machine[key]}, and is now {here[key]}.")
    if any(results.WITHHELD in given.values()
           for given in (plan.variables, *map(plan.users_settings, plan.sides))):
        raise Failure(f"cannot resume {run.file}: it does not keep the value of a setting or "
                      "variable that might be a secret. Start a new run.")
    if plan.disk:
        disk.check(plan.disk)
    if plan.own and data.own(Path(plan.own.path), plan.own.is_dump, plan.own.dbname) != plan.own:
        raise Failure(f"{plan.own.path} has changed since the run began. Start a new run.")
    plan = replace(plan, workloads={name: one.read_again() for name, one in plan.workloads.items()})
    run.announce(*_outline(plan, _work(saved)))
    bench = _load(plan, _builds(saved), _scratch(run, plan)[0])
    bench.numa = saved.numa
    return replace(saved, plan=plan), bench


def _measure(run: Run, saved: Results, bench: Bench) -> None:
    plan, pending = saved.plan, _pending(saved)
    share = _work(saved) / plan.block_seconds(range(plan.blocks))  # below 1 when resuming
    deadline = time.monotonic() + share * ((plan.time_limit or math.inf) - plan.fixed_seconds())
    overruns: list[float] = []  # of each group so far, beyond its forecast
    for i, (block, group) in enumerate(run.steps(
            pending, lambda step: f"block {step[0] + 1}/{plan.blocks}",
            lambda step: plan.group_seconds(*step))):
        began = time.monotonic()
        if i and block > pending[i - 1][0]:  # on a slow machine, later blocks give up rounds
            overrun = statistics.fmean(overruns) * (len(pending) - i)
            bench.plan = plan.shortened(block, deadline - began - overrun)
        measured = bench.group(block, group)
        _builds(saved)
        saved.blocks.extend(measured)
        overruns.append(time.monotonic() - began - bench.plan.group_seconds(block, group))


def main() -> None:
    args = flags.parse(sys.argv[1:])
    file = results.locate(args.out) if args.resume else None
    saved = results.load(file) if file else None
    with Run(args, "results", file) as run:
        if not saved or not saved.finished:
            saved, bench = _resume(run, saved) if saved else _begin(run, args)
            run.record.update(vars(saved))
            try:
                _measure(run, saved, bench)
            finally:
                if saved.blocks and not saved.finished:
                    say("The finished rounds are kept. To go on: "
                        + process.show(["bench/run.sh", "--resume", run.file.parent]))
    saved = results.load(run.file)  # as others will see it, without the user's secrets
    rows = summary.summarise(saved)
    if not args.dry_run:
        results.save(run.file, {**vars(saved), "summary": rows})
        publish.publish(run.file, saved, rows)


if __name__ == "__main__":
    run_main(main)
