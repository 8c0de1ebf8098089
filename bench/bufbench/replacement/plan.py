"""The command's flags, and the sides and cases that follow from them."""

from __future__ import annotations

import argparse
import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from bufscale.cli import Failure

from .. import machine, options, stats
from ..flags import _list_of, _one_of, _setting, _toggle
from ..micro.servers import PAGE_SIZE
from ..sides import Side
from . import loads

PARTS = ("traces", "synthetic", "sql", "writes")
PATCHED = "patched"

_POOL_PAGES = range(128, (1 << 21) + 1)  # above that, streams would run out of block numbers
_MOST_BACKENDS = 64
_PAGES_PER_SCALE = 1900  # of pgbench's accounts and their index

Counts = dict[str, float]  # what one side did, by the name of the measure


@dataclass(frozen=True)
class Case:
    part: str
    load: str
    pool_pages: int
    backends: int


@dataclass(frozen=True)
class Contender:
    """A build with its settings."""

    name: str
    build: Side
    settings: dict[str, str]


@dataclass(frozen=True)
class Trace:
    file: Path
    pools: list[int]  # empty for the default


def _pool(text: str) -> int:
    if not text.isdecimal() or int(text) not in _POOL_PAGES:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of pages from {_POOL_PAGES[0]} to {_POOL_PAGES[-1]}")
    return int(text)


def _backends(text: str) -> int:
    if options.count(text) > _MOST_BACKENDS:
        raise argparse.ArgumentTypeError(f"{text} is more than {_MOST_BACKENDS}")
    return int(text)


def _trace(text: str) -> Trace:
    match = re.fullmatch(r"(.+):([^/:]*)", text)
    if not match or Path(text).exists():
        return Trace(Path(text), [])
    return Trace(Path(match[1]), _list_of(_pool)(match[2]))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.parser("bench/run.sh replacement", "Count the misses and the writes of the "
                           "patched server against those of stock PostgreSQL.",
                           "docs/replacement-benchmark.md explains the parts and their loads.")
    options.add_scale(flags, "5; it applies to sql and writes")
    flags.set_defaults(scale=5)
    add = flags.add_argument
    add("--part", type=_list_of(_one_of(PARTS)), action="extend", metavar="LIST",
        help=f"from {', '.join(PARTS)} (default: all; traces only if one is given)")
    add("--load", type=_list_of(str), action="extend", metavar="LIST",
        help="names of loads and of traces' files, or patterns such as 'jump*' (default: all)")
    add("--trace", type=_trace, nargs="+", action="extend", default=[],
        metavar="FILE[:PAGES,PAGES]", help="page traces, each with the pools to replay it in")
    add("--trace-pools", type=_list_of(_pool), default="1024,4096,16384", metavar="LIST",
        help="in pages, for the traces that name none (default: 1024,4096,16384)")
    add("--synthetic-pools", type=_list_of(_pool), default="4096,16384", metavar="LIST",
        help="in pages (default: 4096,16384)")
    add("--backends", type=_list_of(_backends), default="1,8", metavar="LIST",
        help="how many share a synthetic load (default: 1,8)")
    add("--sql-pool", type=_pool, default=2048, metavar="PAGES",
        help="in sql and writes; the number of transactions grows with it (default: 2048)")
    add("--clients", type=_backends, default=4, metavar="N", help="in sql and writes (default: 4)")
    add("--repetitions", type=options.count, default=stats.MIN_BLOCKS, metavar="N",
        help=f"in sql and writes (default: {stats.MIN_BLOCKS}, the fewest for an interval)")
    add("--seed", type=options.count, default=1, metavar="N", help="of the loads (default: 1)")
    add("--set", type=_setting, action="append", default=[], metavar="[SIDE:]NAME=VALUE",
        help="a server setting, for all sides or one; may be repeated")
    add("--toggle", type=_toggle, metavar="NAME[=A,B]",
        help="a patched side for each of these values (default: off,on) of a setting")
    args = flags.parse_args(argv)
    if args.seed >= 1 << 32:
        flags.error("--seed has at most 32 bits")
    names = ("baseline" if args.baseline else "stock", PATCHED)
    for side, name, _ in args.set:
        if side not in (None, *names):
            flags.error(f"--set {side}:{name}: the sides are {' and '.join(names)}")
    return args


def cases(args: argparse.Namespace) -> list[Case]:
    parts = args.part or PARTS
    if args.part and ("traces" in parts) != bool(args.trace):
        raise Failure("--part traces and --trace FILE go together.")
    if len({trace.file.name for trace in args.trace}) < len({trace.file for trace in args.trace}):
        raise Failure("two traces have the same name. Rename one.")
    every = [
        *(Case("traces", trace.file.name, pool, 1)
          for trace in args.trace for pool in trace.pools or args.trace_pools),
        *(Case("synthetic", load.name, pool, backends) for load in loads.SYNTHETIC
          for pool in args.synthetic_pools for backends in args.backends),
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
        if 1.1 * PAGE_SIZE * case.pool_pages > machine.available_memory():
            raise Failure(f"a pool of {case.pool_pages:,} pages does not fit the "
                          f"{machine.available_memory() // machine.MB:,}MB of memory available.")
        if case.part in ("sql", "writes") and scale * _PAGES_PER_SCALE < 2 * case.pool_pages:
            raise Failure(f"the data must be at least twice the pool, and scale {scale} has about "
                          f"{scale * _PAGES_PER_SCALE:,} pages. Raise --scale or lower --sql-pool.")


def contenders(args: argparse.Namespace, builds: Sequence[Side]) -> list[Contender]:
    """The baseline first."""
    baseline, patched = (
        Contender(build.name, build, {name: value for side, name, value in args.set
                                      if side in (None, build.name)}) for build in builds)
    if not args.toggle:
        return [baseline, patched]
    name, values = args.toggle
    return [baseline, *(Contender(f"{PATCHED}={value}", patched.build,
                                  {**patched.settings, name: value}) for value in values)]


def check_settings(contender: Contender, ask: Callable[[str], str]) -> None:
    """A server ignores an unknown setting that has a dot in its name, as only stock should."""
    if contender.build.name == PATCHED and contender.settings:
        known = ask("SELECT string_agg(lower(name), ' ') FROM pg_settings;").split()
        for name in contender.settings:
            if "." in name and name not in known:
                raise Failure(f"the server in {contender.build.install.prefix} has no setting "
                              f"{name}. Check its spelling, and --patched.")
