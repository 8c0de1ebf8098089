"""Measure what the warm start gains after a restart or a promotion, and what it costs."""

from __future__ import annotations

import argparse
import itertools
import sys
from pathlib import Path
from typing import Sequence

from bufscale.cli import run_main, say
from bufscale.cluster import Cluster

from .. import command, options, room, sides, stats
from ..cold import disk
from ..machine import MB, PAGE_SIZE
from ..options import ListOf, Number, OneOf, Size, Whole
from ..report import size
from ..sides import STOCK_MAJOR
from . import tables
from .cases import BYTES_PER_KEY, COLD_CASES, FULL_POOL, ColdCache, FullPool, Pair

_CASES = (*COLD_CASES, FULL_POOL)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.Parser("bench/run.sh warm", __doc__, "performance")
    flags.add("--case", ListOf(OneOf(_CASES)), "LIST", "all, unless given", action="extend")
    flags.add("--rounds", options.ROUNDS, "N", "times that all is measured", stats.MIN_BLOCKS)
    flags.add("--keys", Whole(100, 1_000_000), "N", "in the working set, which has about one and "
              "a half pages for each", 15_000)
    flags.add("--duration", Number(0.1, 600), "SECONDS", "of the lookups in the cases promotion "
              "and others", 3)
    flags.add("--pool", Size(16), "SIZE", f"in the case {FULL_POOL}", "2GB")
    flags.add_argument("--cold", type=Path, nargs="?", const=True, metavar="DIR",
                       help="use the real disk of DIR (default: TMPDIR), which needs no root")
    flags.add("--disk-latency", options.microseconds, "TIME",
              "of the emulated volume: 1ms, unless --cold is given")
    args = flags.parse_args(argv)
    args.case = [case for case in _CASES if case in (args.case or _CASES)]
    if not (args.cold or args.disk_latency):
        args.disk_latency = 1000
    return args


def main() -> None:
    args = parse(sys.argv[1:])
    device = disk.chosen(args) if args.case != [FULL_POOL] else None
    with command.Run(args, "warm") as run:
        if device:
            disk.check(device)
            room.require_disk(Path(device.directory), args.keys * BYTES_PER_KEY + 200 * MB)
            room.require_memory(8 * args.keys * PAGE_SIZE)  # the pool, and the kernel's cache
        if FULL_POOL in args.case:
            room.require_memory((args.pool * 11 // 10 + min(args.pool, 1024)) * MB)
        run.announce(f"{args.rounds} round(s) of {', '.join(args.case)}")
        builds = run.build(STOCK_MAJOR)
        run.settings["patched"].setdefault("bufscale.warm_start", "on")
        sides.try_settings(builds[1:], run.settings, run.scratch)  # it may be too old
        say("Loading the tables")
        stages: dict[str, ColdCache | FullPool] = {}
        notes = []
        if device:
            home = run.enter_context(disk.scratch_dir(device))
            read_us = disk.read_microseconds(home)
            cold = ColdCache(run.enter_context(Cluster(builds[0].install, home / "data")), builds,
                             run.settings, args.keys, args.duration)
            stages.update(dict.fromkeys(COLD_CASES, cold))
            notes.append(
                f"The kernel's cache is emptied before each start, and a read from the "
                f"{'emulated volume' if device.latency_us else 'disk'} takes {read_us:,} "
                f"microseconds. The working set is {args.keys:,} random keys, which leave "
                f"{int(cold.pages):,} pages in the pool. It is served once one client has looked "
                "each key up, and the time counts from the server's launch. A crash leaves no WAL "
                "to replay, and the same list as a clean stop. The lookups after a promotion, and "
                f"those on other data, last {args.duration:g} s.")
        if FULL_POOL in args.case:
            stages[FULL_POOL] = FullPool(
                run.enter_context(Cluster(builds[0].install, run.scratch / "data")), builds,
                run.settings, args.pool)
            notes.append(f"The full pool has {size(args.pool)} of clean pages. A start lasts until "
                         "the first query is answered.")
        measured: dict[str, list[Pair]] = {}
        run.record.update(rounds=measured)
        for number, case in run.steps(list(itertools.product(range(args.rounds), args.case)),
                                      lambda step: f"round {step[0] + 1}/{args.rounds}: {step[1]}"):
            for figure, pair in stages[case].measure(case, bool(number % 2)).items():
                measured.setdefault(figure, []).append(pair)
        summaries = tables.summarise(measured)
        run.finish(summaries, [tables.table(summaries, builds[0].name, " ".join(notes))],
                   tables.conclusion(summaries, args.case))


if __name__ == "__main__":
    run_main(main)
