"""Compare the throughput of the patched server with stock PostgreSQL's."""

from __future__ import annotations

import argparse
import contextlib
import math
import sys
import time
from typing import Sequence

from bufscale import paths
from bufscale.cli import Failure, run_main, say

from . import data, machine, options, report, results, sides, stats, workloads
from .measure import Bench
from .pgbench import Pgbench
from .plan import POOLS, Plan

_FILE = "results.json"
_ROUNDS_PER_BLOCK = 16
_FEW_CPUS = 4  # below this, where the scheduler puts things outweighs what the server does


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0.01 <= float(text) <= 3600:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 0.01 to 3600")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.parser("bench/run.sh", __doc__)
    add = flags.add_argument
    add("--quick", action="store_true", help="2 minutes: scale 10 and few rounds")
    add("--workload", action="append", metavar="NAME[,NAME]",
        help=f"from {', '.join(workloads.names())} (default: all)")
    add("--rounds", type=options.count, metavar="N",
        help="paired rounds for each workload and pool (default: 160)")
    add("--blocks", type=options.count, metavar="N",
        help="among how many starts of the servers to divide the rounds (default: one for every "
             f"{_ROUNDS_PER_BLOCK} rounds, and at least the {stats.MIN_BLOCKS} of a verdict)")
    add("--duration", type=_seconds, default=0.1, metavar="SECONDS",
        help="of one server's turn in a round (default: 0.1)")
    add("--clients", type=options.count, metavar="N", help="default: one for each CPU in use")
    add("--pin", choices=("one-cpu", "none"),
        help=f"where the servers and pgbench run (default: one-cpu below {_FEW_CPUS} CPUs)")
    return flags.parse_args(argv)


def make_plan(args: argparse.Namespace, cpus: list[int], side_count: int) -> Plan:
    if args.pin == "one-cpu" or (args.pin is None and len(cpus) < _FEW_CPUS):
        cpus = cpus[-1:]  # the first usually serves more interrupts
    names = ",".join(args.workload or workloads.names()).split(",")
    # A third side gets fewer rounds, not more time.
    rounds = args.rounds or {2: (160, 24), 3: (96, 6)}[side_count][args.quick]
    blocks = args.blocks or max(min(rounds, stats.MIN_BLOCKS),
                                math.ceil(rounds / _ROUNDS_PER_BLOCK))
    if blocks > rounds:
        raise Failure(f"--blocks {blocks} needs at least as many --rounds, not {rounds}.")
    scale = args.scale or (10 if args.quick else 100)
    return Plan([workloads.find(name) for name in dict.fromkeys(names)], scale,
                args.clients or len(cpus), cpus, blocks, rounds, args.duration,
                warmup=max(0.1, min(scale / 150, 5)))  # a larger pool has more pages to map


def main() -> None:
    args = parse(sys.argv[1:])
    results.check_unused(args.out, _FILE)
    with paths.scratch_dir() as scratch:
        # What cannot fit is refused before the builds, and again once the sides are known.
        make_plan(args, machine.cpus(), 2).copies_directory(scratch, sides=2, loads=1)
        compared = sides.prepare(args.baseline, args.patched, args.source, third=True)
        names = [side.name for side in compared]
        plan = make_plan(args, machine.cpus(), len(names))
        copies = plan.copies_directory(scratch, len(names),
                                       loads=len({side.install.major for side in compared}))
        pool_mb = {pool: plan.pool_mb(pool) for pool in POOLS}
        pgbench = Pgbench(compared[-1].install.program("pgbench"),
                          plan.scale, plan.clients, plan.threads)
        say(f"Scale {plan.scale}, {plan.clients} client(s) on {len(plan.cpus)} CPU(s), "
            f"{plan.rounds} round(s) of {plan.duration:g} s in {plan.blocks} block(s): "
            f"about {report.clock(plan.seconds(len(names)))}")

        file = results.new_file(args.out, _FILE)
        rounds: list[results.Round] = []
        numa: dict[str, str | None] = {}
        record = {
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "arguments": sys.argv[1:], "machine": machine.describe(),
            "sides": {side.name: side.describe() for side in compared}, "numa": numa,
            "plan": {**vars(plan), "workloads": [workload.name for workload in plan.workloads],
                     "threads": plan.threads, "pool_mb": pool_mb, "settings": plan.settings(),
                     "copies_in_memory": copies != scratch},
            "summary": None, "rounds": rounds}
        templates = data.load(compared, pgbench.program, scratch, plan.scale)
        bench = Bench(plan, compared, pgbench, templates, scratch, copies, numa)
        with machine.pinned(plan.cpus), report.Progress(
                plan.blocks, len(plan.workloads) * len(POOLS), plan.seconds(len(names))) as bar:
            for block in range(plan.blocks):
                rounds += bench.block(block, bar.step)
                results.save(file, record)

    summary = results.summarise(rounds)
    results.save(file, {**record, "summary": summary})
    print(f"\n{report.table(summary, names, pool_mb)}")
    print(report.numa(numa["patched"], machine.numa_nodes()))
    print(f"Every round is in {file}")


if __name__ == "__main__":
    run_main(main)
