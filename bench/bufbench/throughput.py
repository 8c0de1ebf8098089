"""bench/run.sh: plan a run or take one up again, measure it, and publish it."""

from __future__ import annotations

import math
import statistics
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Sequence

from bufscale import paths, process
from bufscale.cli import Failure, run_main, say
from bufscale.cluster import Install

from . import (data, flags, machine, planner, publish, report, results, room, sides, stats,
               summary, trial)
from .measure import Bench
from .plan import Case, Plan
from .progress import Progress, clock
from .results import Results
from .sides import Side


def _announce(plan: Plan, seconds: float) -> None:
    for line in report.outline(plan):
        say(line)
    say(f"Estimated time once the servers are built: {clock(seconds)}")
    needed = stats.blocks_needed(len(plan.cases) * len(plan.pairs))
    if plan.blocks < needed:
        say(f"notice: a verdict would take {needed} blocks.")
    for line in machine.advice():
        say(f"notice: {line}")


def _build(args: Namespace) -> list[Side]:
    if args.ladder:
        return sides.ladder(len(planner.steps(args)), args.source)
    if args.toggle:
        return [sides.patched_side(args.patched, args.source, args.upto)]
    return sides.prepare(args.baseline, args.patched, args.source, third=True, upto=args.upto)


def _check_room(plan: Plan, builds: Sequence[Side], scratch: Path) -> Path:
    copies = room.check(plan, scratch, len({side.install.major for side in builds}) or 1)
    room.raise_limits(plan)
    return copies


def _begin(args: Namespace, scratch: Path) -> tuple[Path, Results] | None:
    results.check_unused(args.out, results.FILE)
    planner.shrink_preset(args, scratch, machine.cpus())
    expected = planner.expected_builds(args)
    plan = planner.make(args, expected, machine.cpus())
    _check_room(plan, [], scratch)  # what cannot fit is refused before the builds
    _announce(plan, plan.seconds())
    if args.dry_run:
        return None
    builds = _build(args)
    if len(builds) != len(expected):
        say("The baseline is of another major version, so the plan changes.")
        plan = planner.make(args, [side.name for side in builds], machine.cpus())
        _check_room(plan, builds, scratch)
        _announce(plan, plan.seconds())
    trial.check(plan, builds, builds[-1].install.program("pgbench"), scratch)
    described = {side.name: results.Build(str(side.install.prefix), side.install.version,
                                          side.checksum(), side.describe()["configure"])
                 for side in builds}
    return results.new_file(args.out, results.FILE), Results(
        results.now(), sys.argv[1:], machine.describe(),
        described, {}, plan, [])


def _pending(saved: Results) -> list[tuple[int, list[Case]]]:
    done = {(one.block, saved.plan.cases[one.case]) for one in saved.blocks}
    return [(block, cases) for block in range(saved.plan.blocks) for group in saved.plan.groups()
            if (cases := [case for case in group if (block, case) not in done])]


def _work(saved: Results) -> float:
    return sum(saved.plan.group_seconds(*step) for step in _pending(saved))


def _resume(args: Namespace) -> tuple[Path, Results] | None:
    file = results.locate(args.out)
    saved = results.load(file)
    if not saved.finished:
        here = machine.describe()
        for key in ("cpu", "cpus", "numa_nodes", "kernel"):
            if here[key] != saved.machine[key]:
                raise Failure(f"cannot resume {file}: the machine's {key} was "
                              f"{saved.machine[key]}, and is now {here[key]}.")
        _announce(saved.plan, saved.plan.fixed_seconds() + _work(saved))
    return None if args.dry_run else (file, saved)


def _builds(saved: Results) -> list[Side]:
    """Provided that they are still what the run began with."""
    builds = [Side(name, Install(Path(build.prefix))) for name, build in saved.builds.items()]
    for side in builds:
        if side.checksum() != saved.builds[side.name].sha256:
            raise Failure(f"the {side.name} server in {side.install.prefix} has changed since the "
                          "run began. Start a new run.")
    return builds


def _measure(file: Path, saved: Results, scratch: Path) -> None:
    plan, builds = saved.plan, _builds(saved)
    share = _work(saved) / plan.block_seconds(range(plan.blocks))  # below 1 when resuming
    deadline = time.monotonic() + share * (plan.time_limit or math.inf)
    copies = _check_room(plan, builds, scratch)
    pgbench = builds[-1].install.program("pgbench")
    bench = Bench(plan, {side.name: side.install for side in builds}, pgbench,
                  data.load(builds, pgbench, scratch, plan.scale, plan.workloads.values()),
                  scratch, copies, saved.numa)
    with Progress(plan.blocks, _work(saved)) as bar:
        overruns: list[float] = []  # of each group so far, beyond its forecast
        pending = _pending(saved)
        for i, (block, group) in enumerate(pending):
            began = time.monotonic()
            if i and block > pending[i - 1][0]:  # on a slow machine, later blocks give up rounds
                overrun = statistics.fmean(overruns) * (len(pending) - i)
                bench.plan = plan.shortened(block, deadline - began - overrun)
            measured = bench.group(block, group,
                                   lambda case: bar.show(block, report.label(plan, case)))
            _builds(saved)
            saved.blocks.extend(measured)
            results.save(file, {**vars(saved), "summary": None}, indent=None)  # indenting is slow
            overruns.append(time.monotonic() - began - bench.plan.group_seconds(block, group))
            bar.advance(plan.group_seconds(block, group))


def main() -> None:
    args = flags.parse(sys.argv[1:])
    with paths.scratch_dir() as scratch:
        run = _resume(args) if args.resume else _begin(args, scratch)
        if not run:
            return
        file, saved = run
        try:
            if not saved.finished:
                _measure(file, saved, scratch)
        finally:
            if saved.blocks and not saved.finished:
                say("The finished rounds are kept. To go on: "
                    + process.show(["bench/run.sh", "--resume", file.parent]))
    rows = summary.summarise(saved)
    results.save(file, {**vars(saved), "summary": rows})
    publish.publish(file, saved, rows)


if __name__ == "__main__":
    run_main(main)
