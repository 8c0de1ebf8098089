"""The command's flags, and the sides and cases that follow from them."""

from __future__ import annotations

import argparse
import fnmatch
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

from bufscale.cli import Failure

from .. import command, options, room, stats
from ..machine import PAGE_SIZE
from ..options import ListOf, OneOf, Pages, Whole
from ..sides import Build, Side
from . import loads

PARTS = ("traces", "synthetic", "search", "sql", "writes")
PATCHED = "patched"

_POOL = Pages(128, 1 << 21)  # above that, streams would run out of block numbers
_BACKENDS = Whole(1, 64)
_PAGES_PER_SCALE = 1900  # of pgbench's accounts and their index

Counts = dict[str, float]  # what one side did, by the name of the measure


@dataclass(frozen=True)
class Case:
    part: str
    load: str
    pool_pages: int
    backends: int


@dataclass(frozen=True)
class Trace:
    file: Path
    pools: list[int]  # empty for the default


def _trace(text: str) -> Trace:
    match = re.fullmatch(r"(.+):([^/:]*)", text)
    if not match or Path(text).exists():
        return Trace(Path(text), [])
    return Trace(Path(match[1]), ListOf(_POOL)(match[2]))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.Parser("bench/run.sh replacement", "Count the misses and the writes of the "
                           "patched server against those of stock.", "replacement-benchmark")
    flags.add("--part", ListOf(OneOf(PARTS)), "LIST", "all unless given; traces only if there "
              "is one", action="extend")
    flags.add("--load", ListOf(str), "LIST", "names of loads and of traces' files, or patterns "
              "such as 'jump*' (default: all)", action="extend")
    flags.add("--trace", _trace, "FILE[:PAGES,PAGES]", "page traces, each with the pools to "
              "replay it in", [], nargs="+", action="extend")
    flags.add("--trace-pools", ListOf(_POOL), "LIST", "in pages, for the traces that name none",
              "1024,4096,16384")
    flags.add("--synthetic-pools", ListOf(_POOL), "LIST", "in pages; they also confirm the search",
              "4096,16384")
    flags.add("--backends", ListOf(_BACKENDS), "LIST", "how many share a synthetic load", "1,8")
    flags.add("--search-pool", _POOL, "PAGES", "in which the search climbs", 2048)
    flags.add("--climbs", Whole(1, 1000), "N", "of the search, against each patched side", 4)
    flags.add("--steps", Whole(1, 100_000), "N", "the loads that a climb tries", 100)
    flags.add("--scale", options.SCALE, "N", "pgbench's, in sql and writes", 5)
    flags.add("--sql-pool", _POOL, "PAGES", "in sql and writes; their length grows with it", 2048)
    flags.add("--clients", _BACKENDS, "N", "in sql and writes", 4)
    flags.add("--repetitions", options.BLOCKS, "N", "in sql and writes", stats.MIN_BLOCKS)
    flags.add("--seed", Whole(1, (1 << 32) - 1), "N", "of the loads", 1)
    flags.add("--toggle", options.toggle, "NAME[=A,B]",
              "a patched side for each of these values (default: off,on) of a setting")
    return flags.parse_args(argv)


def cases(args: argparse.Namespace) -> list[Case]:
    parts = args.part or PARTS
    if args.part and ("traces" in parts) != bool(args.trace):
        raise Failure("--part traces and --trace FILE go together.")
    if len({trace.file.name for trace in args.trace}) < len({trace.file for trace in args.trace}):
        raise Failure("two traces have the same name. Rename one.")
    every = [
        *(Case("traces", trace.file.name, pool, 1)
          for trace in args.trace for pool in trace.pools or args.trace_pools),
        *(Case("synthetic", name, pool, backends) for name in loads.SYNTHETIC
          for pool in args.synthetic_pools for backends in args.backends),
        Case("search", "search", args.search_pool, 1),
        *(Case("sql", load.name, args.sql_pool, args.clients) for load in loads.SQL),
        *(Case("writes", load.name, args.sql_pool, args.clients) for load in loads.WRITES)]
    offered = [case for case in dict.fromkeys(every) if case.part in parts]

    def matches(case: Case, pattern: str) -> bool:
        return case.load == pattern or fnmatch.fnmatchcase(case.load, pattern)

    patterns = args.load or ["*"]
    for pattern in patterns:
        if not any(matches(case, pattern) for case in offered):
            raise Failure(f"there is no load {pattern!r}. Choose from "
                          f"{', '.join(dict.fromkeys(case.load for case in offered))}.")
    chosen = [case for case in offered if any(matches(case, pattern) for pattern in patterns)]
    _check_sizes(chosen, args.scale)
    return chosen


def _check_sizes(chosen: Sequence[Case], scale: int) -> None:
    for case in chosen:
        room.require_memory(int(1.1 * PAGE_SIZE * case.pool_pages))
        if case.part in ("sql", "writes") and scale * _PAGES_PER_SCALE < 2 * case.pool_pages:
            raise Failure(f"the data must be at least twice the pool, and scale {scale} has about "
                          f"{scale * _PAGES_PER_SCALE:,} pages. Raise --scale or lower --sql-pool.")


def sides(args: argparse.Namespace, builds: Sequence[Build]) -> list[Side]:
    """The baseline first."""
    settings = command.settings_of(args, [build.name for build in builds])
    baseline, patched = (Side(name, name, name, own) for name, own in settings.items())
    if not args.toggle:
        return [baseline, patched]
    name, values = args.toggle
    return [baseline, *(replace(patched, name=f"{PATCHED}={value}",
                                settings={**patched.settings, name: value}) for value in values)]
