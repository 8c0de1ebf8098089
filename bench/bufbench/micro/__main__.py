"""Time the buffer manager's operations inside backends of the stock and the patched server."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import re
import sys
from array import array
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from bufscale import packages, paths
from bufscale.cli import Failure, run_main, say

from .. import machine, options, results, sides
from . import cases, servers, tables, timing, traces
from .servers import PAGE_SIZE, Server

VERSION = 1
_FILE = "micro.json"


def _words(text: str) -> list[str]:
    return re.split(r"[,\s]+", text.strip())


def _counts(text: str) -> list[int]:
    return sorted({options.count(word) for word in _words(text)})


def _pages(text: str) -> int:
    return (options.megabytes(text) << 20) // PAGE_SIZE


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0.001 <= float(text) <= 10:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 0.001 to 10")


def _setting(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([A-Za-z_][\w.]*)=(.*)", text, re.ASCII)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    if match[1].lower() in ("shared_buffers", "max_connections"):
        raise argparse.ArgumentTypeError(f"{match[1]} follows from --pool and --processes")
    return match[1].lower(), match[2]


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.parser("bench/run.sh micro", __doc__,
                           "docs/microbenchmarks.md explains the cases.")
    add = flags.add_argument
    add("--case", type=_words, action="extend", metavar="NAME[,NAME]",
        help=f"from {', '.join(case.name for case in cases.CASES)}; 'hit*' stands for all that "
             "begin so (default: all, or none if a trace is given)")
    add("--processes", type=_counts, metavar="N[,N]", help="default: 1, and one for each CPU")
    add("--pool", type=_pages, default="2GB", metavar="SIZE", help="default: 2GB")
    add("--blocks", type=options.count, default=8, metavar="N",
        help="starts of the servers (default: 8)")
    add("--rounds", type=options.count, default=6, metavar="N",
        help="for each case in each block (default: 6)")
    add("--duration", type=_seconds, default=0.04, metavar="SECONDS",
        help="of one turn in a round (default: 0.04)")
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE",
        help="a setting for both servers")
    add("--trace", type=Path, nargs="+", action="extend", default=[], metavar="FILE",
        help="page traces to replay for miss ratios")
    add("--trace-pools", type=_counts, default="1024,4096,16384", metavar="PAGES[,PAGES]",
        help="the pools to replay them in (default: 1024,4096,16384)")
    args = flags.parse_args(argv)
    if args.trace_pools[0] < 16:
        flags.error("--trace-pools: a pool has at least 16 pages")
    return args


def make_plan(args: argparse.Namespace) -> timing.Plan:
    cpus = machine.cpus()[::-1]  # the first usually serves more interrupts
    processes = args.processes or sorted({1, len(cpus)})
    if processes[-1] > len(cpus):
        raise Failure(f"--processes {processes[-1]} is more than the {len(cpus)} CPU(s) here, "
                      "and would time the scheduler.")
    plan = timing.Plan(cases.choose(args.case or ([] if args.trace else ["*"])), processes,
                       cpus[:processes[-1]], args.pool, args.blocks, args.rounds, args.duration)
    pools = [plan.small_pool_pages if case.small_pool else plan.pool_pages for case in plan.cases]
    needed = 2.2 * PAGE_SIZE * max(pools + (args.trace_pools if args.trace else []))
    if needed > machine.available_memory():
        raise Failure(f"the two servers need {needed / machine.MB:,.0f}MB of memory, and "
                      f"{machine.available_memory() // machine.MB:,}MB is available. "
                      "Give a smaller --pool or --trace-pools.")
    return plan


def _replay(trace: Path, pages: array[int], pools: Sequence[int], running: Mapping[str, Server],
            scratch: Path) -> Iterator[tables.Replay]:
    for name in running:
        (scratch / name / "trace").write_bytes(pages.tobytes())
    for pool in pools:
        say(f"Replaying {trace} in {pool:,} pages")
        misses = {"optimum": traces.optimal_misses(pages, pool)}
        for name, server in running.items():
            with server.backends(pool, machine.cpus()[-1:]) as sessions:
                misses[name] = int(servers.ask(sessions, "SELECT micro_replay('../trace');")[0])
        yield tables.Replay(str(trace), len(pages), max(pages) + 1, pool, misses)


def _with_yardsticks(plan: timing.Plan, patched: sides.Side) -> timing.Plan:
    """Install liburcu if the plan needs it. Without hints there is nothing to hold against it."""
    if not any(case.yardstick == cases.LFHT for case in plan.cases):
        return plan
    if servers.has_hints(patched.install):
        packages.require(servers.LIBURCU)
        return plan
    say("The patched server has no buf_hints.h: its lookups use dynahash, and cds_lfht is left out")
    return dataclasses.replace(plan, cases=[
        dataclasses.replace(case, yardstick=None) if case.yardstick == cases.LFHT else case
        for case in plan.cases])


def main() -> None:
    args = parse(sys.argv[1:])
    results.check_unused(args.out, _FILE)
    plan = make_plan(args)
    references = {trace: traces.read(trace) for trace in args.trace}
    packages.require(packages.program("cc", "gcc", "gcc"), packages.program("make"))
    compared = sides.prepare(args.baseline, args.patched, args.source, third=False)
    for side in compared:
        servers.check_major(side.install)
    plan = _with_yardsticks(plan, compared[-1])

    rounds: list[timing.Round] = []
    replays: list[tables.Replay] = []
    record = {"version": VERSION, "started": results.now(),
              "arguments": sys.argv[1:], "machine": machine.describe(),
              "sides": {side.name: side.describe() for side in compared},
              "plan": {**vars(plan), "cases": [case.name for case in plan.cases],
                       "small_pool_pages": plan.small_pool_pages, "settings": dict(args.set)},
              "summary": None, "replays": replays, "rounds": rounds}

    with paths.scratch_dir() as scratch:
        say("Building the module for each side")
        running = {side.name: Server(side.install, scratch / side.name, dict(args.set))
                   for side in compared}
        if any(case.small_pool for case in plan.cases):
            servers.sparse_file(scratch / "pages", plan.small_pool_pages)
            for server in running.values():
                server.link_relations(scratch / "pages")
        file = results.new_file(args.out, _FILE)
        timer = timing.Timer(plan, running)
        for block in range(plan.blocks if plan.cases else 0):
            left = plan.seconds() * (1 - block / plan.blocks)
            say(f"block {block + 1}/{plan.blocks}, about {left:.0f} s left")
            rounds += list(timer.block(block))
            results.save(file, record)
        for trace, pages in references.items():
            replays += _replay(trace, pages, args.trace_pools, running, scratch)
            results.save(file, record)

    record["summary"] = summaries = tables.summarise(rounds)
    results.save(file, record)
    if summaries:
        print(f"\n{tables.timings(summaries, compared[0].name)}")
    if replays:
        print(f"\n{tables.miss_ratios(replays, compared[0].name)}")
    print(f"The raw results are in {file}")


if __name__ == "__main__":
    run_main(main)
