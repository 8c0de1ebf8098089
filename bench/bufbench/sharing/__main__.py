"""Count the writes to the cache lines that backends share, and name those lines."""

from __future__ import annotations

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Sequence

from bufscale.cli import Failure, run_main, say

from .. import command, flags, machine, options, planner, room, sides, throughput
from ..options import Whole
from ..plan import Plan
from . import tables, tracing
from .lines import SHARERS

_CLIENTS = 4
# Quick to load, and yet more than a pool of 128MB holds. A smaller pool would be untypical.
_SCALE, _POOLS = 20, ["large", 128]


def parse(argv: Sequence[str]) -> Namespace:
    parser = options.Parser("bench/run.sh sharing", __doc__)
    flags.add_cases(parser, "select1", f"{_CLIENTS} unless given, and at least {SHARERS}", "one",
                    f"{_SCALE}, and then the small pool is {_POOLS[1]}MB")
    parser.add_argument("--standby", action="store_true", help="count on hot standbys")
    parser.add("--transactions", Whole(1, 10_000_000), "N",
               "to trace in each case: 2000 one-key selects, and fewer of what takes longer")
    parser.add("--lines", Whole(1, tracing.MOST_LINES), "N", "to list for each side", 6)
    args = flags.parse(argv, parser)
    # On one CPU backends seldom meet, so the slowness of tracing adds few waits to the count.
    if not args.cpus or "cpus" in args.shrinkable:
        args.cpus = [machine.cpus()[-1:]]
    if not (args.scale or args.dump or args.data or args.preset):
        args.scale, args.pool = _SCALE, args.pool or _POOLS
    args.workload = args.workload or ([] if args.mix else ["select1"])
    args.clients = args.clients or [_CLIENTS]
    args.pin, args.duration, args.control, args.rounds = None, None, "none", 1
    return args


def _countable(plan: Plan, standby: bool) -> Plan:
    cases = [case for case in plan.cases if case.clients >= SHARERS]
    if not cases:
        raise Failure(f"it takes {SHARERS} clients to tell which lines are shared. "
                      "Give more --clients.")
    if any(map(plan.needs_huge_pages, plan.sides)):
        raise Failure("tracing needs small memory pages. Leave out --set huge_pages.")
    for workload in plan.workloads.values():
        if standby and workload.writes:
            raise Failure(f"workload {workload.name} writes, which a standby cannot. Leave out "
                          "the workload or --standby.")
    return replace(plan, cases=cases)


def _report(run: command.Run, counts: Sequence[tracing.Count], planned: int, lines: int,
            plan: Plan) -> None:
    run.record["other_cpus"] = 0  # other work disturbs no count
    summaries = [tables.summarise(one) for one in counts]
    run.finish(summaries, tables.tables(counts, lines, plan.ladder), tables.conclusion(summaries),
               list(tables.remarks(counts, planned)))


def main() -> None:
    args = parse(sys.argv[1:])
    tracing.check_platform()
    with command.Run(args, "sharing") as run:
        planner.shrink_preset(args, run.scratch, machine.cpus())
        whole = planner.make(args, planner.expected_builds(args), machine.cpus())
        plan = _countable(whole, args.standby)
        room.check_load(plan, run.scratch, 1)
        if plan.cases != whole.cases:
            say(f"notice: leaving out the cases with fewer than {SHARERS} clients.")
        run.announce(f"Tracing {len(plan.cases)} case(s) on {len(plan.sides)} servers:",
                     *(f"  {tables.label(case)}" for case in plan.cases))
        builds, bench = throughput.prepare(args, plan, run.scratch, sides.STOCK_MAJOR)
        plan = _countable(bench.plan, args.standby)
        if args.standby:
            tracing.make_standbys(bench)
        modules = tracing.build_modules(builds, run.scratch)

        counts: list[tracing.Count] = []
        run.record.update(counts=counts, scale=plan.scale, ladder=plan.ladder)
        run.record["sides"] = {
            build.name: {**build.describe(), "settings": plan.users_settings(side)}
            for build, side in zip(builds, plan.sides)}
        steps = [(case, side) for case in plan.cases for side in plan.sides]
        try:
            for case, side in run.steps(
                    steps, lambda step: f"{tables.label(step[0])}: {step[1].name}"):
                counts.append(
                    tracing.count(bench, case, side, modules[side.build], args.transactions))
        finally:  # an interrupted run reports what it has
            if counts:
                _report(run, counts, len(steps), args.lines, plan)


if __name__ == "__main__":
    run_main(main)
