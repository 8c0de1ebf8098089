"""Time DROP, TRUNCATE and their replay with a small and a large pool, stock against patched."""

from __future__ import annotations

import argparse
import sys
from typing import Sequence

from bufscale.cli import run_main, say

from .. import command, machine, options, stats
from ..options import ListOf, OneOf, Size, Whole
from ..report import size
from ..sides import STOCK_MAJOR
from . import tables
from .plan import CASES, HUGE, STATES, Plan, Turn
from .servers import Stage


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, Plan]:
    flags = options.Parser("bench/run.sh drop", __doc__, "drop")
    flags.add("--case", ListOf(OneOf(CASES)), "LIST", "all, unless given", action="extend")
    flags.add("--state", ListOf(OneOf(STATES)), "LIST", "of the pools: both, unless given",
              action="extend")
    flags.add("--pool", Size(16), "SIZE", "the large pool", "16GB")
    flags.add("--small-pool", Size(16), "SIZE", "the pool that growth is measured from", "128MB")
    flags.add("--blocks", options.BLOCKS, "N", "times that all is measured", stats.MIN_BLOCKS)
    # Replay is timed by polling, which could miss fewer cycles.
    flags.add("--cycles", Whole(50, 100_000), "N",
              "of a short load, in each block; 'replay' has 20 times as many", 100)
    flags.add("--tables", Whole(1, 100_000), "N", "that the case 'many' drops", 5000)
    args = flags.parse_args(argv)
    if args.pool <= args.small_pool:
        flags.error(f"--pool must be larger than --small-pool, which is {size(args.small_pool)}")
    states = [state for state in STATES if state in (args.state or STATES)]
    if HUGE in (args.case or ()) and "full" not in states:
        flags.error(f"the case {HUGE} needs a full pool: leave out --state")
    return args, Plan([case for case in CASES if case in (args.case or CASES)],
                      args.small_pool, args.pool, args.blocks, args.cycles, args.tables, states)


def main() -> None:
    args, plan = parse(sys.argv[1:])

    def label(turn: Turn) -> str:
        return (f"block {turn.block + 1}/{plan.blocks}: {turn.side}, {size(turn.pool_mb)}, "
                f"{'full' if turn.full else 'empty'}")

    with command.Run(args, "drop") as run:
        plan.check_memory(machine.available_memory())
        run.announce(f"{plan.blocks} block(s) of {', '.join(plan.cases)}")
        installs = {build.name: build.install for build in run.build(STOCK_MAJOR)}
        baseline = next(iter(installs))
        say("Making the tables, and recording the WAL")
        stage = Stage(plan, installs[baseline], run.scratch)
        measured: list[tables.Measured] = []
        run.record.update(plan=plan, turns=measured)
        for turn in run.steps(list(plan.turns(list(installs))), label):
            measured.append(tables.Measured(
                turn, stage.take(turn, installs[turn.side], run.settings[turn.side])))
        summaries = tables.summarise(plan, measured, baseline)
        run.finish(summaries, [tables.table(plan, summaries, baseline)],
                   tables.conclusion(summaries, baseline))


if __name__ == "__main__":
    run_main(main)
