"""Time the buffer manager's operations inside backends of the stock and the patched server."""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import sys
from array import array
from pathlib import Path
from typing import Mapping, Sequence

from bufscale import packages
from bufscale.cli import Failure, run_main, say

from .. import command, machine, options, room, sides
from ..machine import PAGE_SIZE, PAGES_PER_MB
from ..options import ListOf, Number, Pages, Size, Whole
from . import cases, servers, tables, timing, traces
from .servers import Server


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.Parser("bench/run.sh micro", __doc__, "microbenchmarks")
    flags.add("--case", ListOf(str), "LIST",
              f"from {', '.join(case.name for case in cases.CASES)}; 'hit*' stands for all that "
              "begin so (default: all, or none if a trace is given)", action="extend")
    flags.add("--processes", ListOf(Whole(1, 4096)), "LIST", "1 and one for each CPU, unless given")
    flags.add("--pool", Size(16), "SIZE", "shared_buffers", "2GB")
    flags.add("--blocks", options.BLOCKS, "N", "starts of the servers", 8)
    flags.add("--rounds", options.ROUNDS, "N", "for each case in each block", 6)
    flags.add("--duration", Number(0.001, 10), "SECONDS", "of one turn in a round", 0.04)
    flags.add("--trace", Path, "FILE", "page traces to replay for miss ratios", [], nargs="+",
              action="extend")
    flags.add("--trace-pools", ListOf(Pages(16, 1 << 30)), "LIST",
              "the pools to replay them in, in pages", "1024,4096,16384")
    args = flags.parse_args(argv)
    if any(name == "max_connections" for _, name, _ in args.set or []):
        flags.error("--set: max_connections follows from --processes")
    return args


def make_plan(args: argparse.Namespace) -> timing.Plan:
    cpus = machine.cpus()[::-1]  # the first usually serves more interrupts
    processes = sorted(args.processes or {1, len(cpus)})
    if processes[-1] > len(cpus):
        raise Failure(f"--processes {processes[-1]} is more than the {len(cpus)} CPU(s) here, "
                      "and would time the scheduler.")
    plan = timing.Plan(cases.choose(args.case or ([] if args.trace else ["*"])), processes,
                       cpus[:processes[-1]], args.pool * PAGES_PER_MB, args.blocks, args.rounds,
                       args.duration)
    pools = [plan.small_pool_pages if case.small_pool else plan.pool_pages for case in plan.cases]
    room.require_memory(int(2.2 * PAGE_SIZE * max(pools + args.trace_pools * bool(args.trace))))
    return plan


def _replay(trace: Path, pages: array[int], pool: int,
            running: Mapping[str, Server]) -> tables.Replay:
    misses = {"optimum": traces.optimal_misses(pages, pool)}
    for name, server in running.items():
        with server.backends(pool, machine.cpus()[-1:]) as sessions:
            misses[name] = server.replay(sessions[0], pages)
    return tables.Replay(str(trace), len(pages), max(pages) + 1, pool, misses)


def _with_yardsticks(plan: timing.Plan, patched: sides.Build) -> timing.Plan:
    """Install liburcu if the plan needs it. Without hints there is nothing to hold against it."""
    if not any(case.yardstick == cases.LFHT for case in plan.cases):
        return plan
    if servers.has_hints(patched.install):
        packages.require(servers.LIBURCU)
        return plan
    say("This patched server lacks the lock-free lookup, so it is not compared with cds_lfht")
    return dataclasses.replace(plan, cases=[
        dataclasses.replace(case, yardstick=None) if case.yardstick == cases.LFHT else case
        for case in plan.cases])


def main() -> None:
    args = parse(sys.argv[1:])
    with command.Run(args, "micro") as run:
        plan = make_plan(args)
        references = {trace: traces.read(trace) for trace in args.trace}
        run.announce(f"{plan.blocks} block(s) of {len(plan.cases)} case(s), and "
                     f"{len(references)} trace(s)")
        builds = run.build(sides.STOCK_MAJOR)
        plan = _with_yardsticks(plan, builds[-1])
        running = servers.prepare(builds, run.scratch, run.settings)
        if any(case.small_pool for case in plan.cases):
            servers.sparse_file(run.scratch / "pages", plan.small_pool_pages)
            for server in running.values():
                server.link_relations(run.scratch / "pages")

        rounds: list[timing.Round] = []
        replays: list[tables.Replay] = []
        run.record.update(rounds=rounds, replays=replays, plan={
            **vars(plan), "cases": [case.name for case in plan.cases],
            "small_pool_pages": plan.small_pool_pages, "settings": run.settings["patched"]})
        timer = timing.Timer(plan, running)
        for block in run.steps(range(plan.blocks if plan.cases else 0),
                               lambda block: f"block {block + 1}/{plan.blocks}"):
            rounds += timer.block(block)
        for trace, pool in run.steps(list(itertools.product(references, sorted(args.trace_pools))),
                                     lambda step: "{} in {:,} pages".format(*step)):
            replays.append(_replay(trace, references[trace], pool, running))

        summaries, baseline = tables.summarise(rounds), builds[0].name
        made = [tables.timings(summaries, baseline), tables.miss_ratios(replays, baseline)]
        run.finish(summaries, [table for table in made if table.rows[1:]],
                   tables.conclusion(summaries, baseline) if summaries else [])


if __name__ == "__main__":
    run_main(main)
