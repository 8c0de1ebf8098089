"""Time DROP, TRUNCATE and their replay with a small and a large pool, stock against patched."""

from __future__ import annotations

import argparse
import sys
import time
from typing import Sequence

from bufscale import paths
from bufscale.cli import Failure, run_main, say

from .. import machine, options, results, sides, stats
from ..report import size
from . import tables
from .plan import CASES, Plan
from .servers import Stage

VERSION = 1
_FILE = "drop.json"
_MIN_CYCLES = 50  # replay is timed by polling, which could miss fewer


def _cases(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    if not names or not set(names) <= set(CASES):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list from {', '.join(CASES)}")
    return names


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, Plan]:
    flags = options.parser("bench/run.sh drop", __doc__, "docs/drop.md explains the cases.")
    flags.add_argument("--case", type=_cases, action="extend", metavar="NAME[,NAME]",
                       help=f"from {', '.join(CASES)} (default: all)")
    for flag, pool, text in (("--pool", "16GB", "the large pool"),
                             ("--small-pool", "128MB", "the pool that growth is measured from")):
        flags.add_argument(flag, type=options.megabytes, default=pool, metavar="SIZE",
                           help=f"{text} (default: {pool})")
    for flag, count, text in (("--blocks", stats.MIN_BLOCKS, "times that everything is measured"),
                              ("--cycles", 100, "of a short load, in each block"),
                              ("--tables", 5000, "that the case 'many' drops")):
        flags.add_argument(flag, type=options.count, default=count, metavar="N",
                           help=f"{text} (default: {count})")
    args = flags.parse_args(argv)
    if args.pool <= args.small_pool:
        flags.error(f"--pool must be larger than --small-pool, which is {size(args.small_pool)}")
    if args.cycles < _MIN_CYCLES:
        flags.error(f"--cycles: fewer than {_MIN_CYCLES} are over too soon to be timed")
    return args, Plan([case for case in CASES if case in (args.case or CASES)],
                      args.small_pool, args.pool, args.blocks, args.cycles, args.tables)


def main() -> None:
    args, plan = parse(sys.argv[1:])
    results.check_unused(args.out, _FILE)
    plan.check_memory(machine.available_memory())
    baseline, patched = sides.prepare(args.baseline, args.patched, args.source, third=False)
    if baseline.install.major != patched.install.major:
        raise Failure(f"both servers replay the same WAL, so the baseline must be of version "
                      f"{patched.install.major}, and it is {baseline.install.version}.")
    installs = {side.name: side.install for side in (baseline, patched)}

    measured: list[tables.Measured] = []
    record = {"version": VERSION, "started": results.now(),
              "arguments": sys.argv[1:], "machine": machine.describe(), "plan": plan,
              "sides": {side.name: side.describe() for side in (baseline, patched)},
              "summary": None, "turns": measured}

    with paths.scratch_dir() as scratch:
        say("Making the tables, and recording the WAL")
        stage = Stage(plan, baseline.install, scratch)
        file = results.new_file(args.out, _FILE)
        for turn in plan.turns(list(installs)):
            began = time.monotonic()
            measured.append(tables.Measured(turn, stage.take(turn, installs[turn.side])))
            results.save(file, record)
            say(f"block {turn.block + 1}/{plan.blocks}: {turn.side}, {size(turn.pool_mb)}, "
                f"{'full' if turn.full else 'empty'}, took {time.monotonic() - began:.1f} s")

    record["summary"] = summaries = tables.summarise(plan, measured, baseline.name)
    results.save(file, record)
    print(f"\n{tables.table(plan, summaries, baseline.name)}\nThe raw results are in {file}")


if __name__ == "__main__":
    run_main(main)
