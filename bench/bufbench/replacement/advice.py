"""Check the view bufscale_advice against servers that are really started at its sizes."""

from __future__ import annotations

import argparse
import fnmatch
import statistics
import sys
import time
from array import array
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Mapping, Sequence

from bufscale.cli import Failure, run_main

from .. import client, command, options, report, room, sides
from ..machine import PAGE_SIZE
from ..micro import traces
from ..options import ListOf, Pages, Whole
from ..sides import Build, Side
from . import loads, replays
from .phases import Load
from .plan import Case
from .sql import Driver

MEAN_GOAL, WORST_GOAL = 0.02, 0.05
EIGHTHS = (1, 2, 4, 8, 16, 32)  # the sizes that are started, in eighths of the advised pool

_PRESENT = 8
_POOLFULS = 64  # of a synthetic load's last phase to warm up, and as many again to count
_TRACE_WARM_UP = 0.1
_WRITER_CYCLES = 3  # in which the background writer surely takes in the last samples

SYNTHETIC = ("zipf-0.9", "zipf-1.1", "uniform-1.2", "uniform-2", "loop-1.1", "scan-0.7",
             "jump-0.9-every-5", "recent-0.5", "btree-2", "then-loop-0.95", "then-batches-3",
             "then-2-readers")
SQL = (
    loads.Sql("tpcb", "tpcb.sql", 6, 6),
    loads.Sql("select1", "select1.sql", 16, 16),
    loads.Sql("zipf", "zipf.sql", 24, 24),
    loads.Sql("join", "join.sql", 0.03, 0.03),
    loads.Sql("seq-scan", "replacement/seq-scan.sql", 16, 16),
    loads.Sql("index-scan", "replacement/index-scan.sql", 16, 16),
    loads.Sql("repeated-scan", "replacement/repeated-scan.sql", 16, 16),
    loads.Sql("scratch-table", "replacement/scratch-table.sql", 16, 16),
)


@dataclass(frozen=True)
class Point:
    case: Case
    buffers: int
    actual: float
    advised: float | None  # None where the view had NULL


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.Parser("bench/run.sh advice", __doc__, "replacement-benchmark")
    flags.add("--load", ListOf(str), "LIST", "names of loads and of traces' files, or patterns "
              "such as 'zipf*' (default: all)", action="extend")
    flags.add("--trace", Path, "FILE", "page traces", [], nargs="+", action="extend")
    flags.add("--pools", ListOf(Pages(1024, 1 << 18)), "LIST", "in pages: the servers whose "
              "advice is checked", "4096")
    flags.add("--backends", ListOf(Whole(1, 64)), "LIST", "how many share a load; a trace has "
              "one", "4")
    flags.add("--scale", options.SCALE, "N", "pgbench's, in the SQL loads", 10)
    flags.add("--seed", Whole(1, (1 << 31) - 1), "N", "of the loads", 1)
    args = flags.parse_args(argv)
    if args.baseline:
        raise Failure("the advice is compared with the patched server itself. Leave out "
                      "--baseline.")
    return args


def cases(args: argparse.Namespace) -> list[Case]:
    if len({trace.name for trace in args.trace}) < len(set(args.trace)):
        raise Failure("two traces have the same name. Rename one.")
    offered = {**{trace.name: "traces" for trace in args.trace},
               **dict.fromkeys(SYNTHETIC, "synthetic"), **{load.name: "sql" for load in SQL}}
    chosen: list[str] = []
    for pattern in args.load or ["*"]:
        matches = [pattern] if pattern in offered else fnmatch.filter(offered, pattern)
        if not matches:
            raise Failure(f"there is no load {pattern!r}. Choose from {', '.join(offered)}.")
        chosen += matches
    room.require_memory(int(1.1 * PAGE_SIZE * max(args.pools) * max(EIGHTHS) / _PRESENT))
    return [Case(offered[name], name, pool, backends)
            for name in dict.fromkeys(chosen) for pool in args.pools
            for backends in ([1] if offered[name] == "traces" else args.backends)]


def lengthened(load: Load) -> Load:
    """With a last phase that is long enough for the largest pool to settle."""
    *earlier, last = load.phases
    return Load((*earlier, replace(last, length=2 * _POOLFULS)),
                sum(phase.length for phase in earlier) + _POOLFULS)


def _read_advice(session: client.Session) -> dict[int, float | None]:
    session.ask("SET client_min_messages = warning; CREATE EXTENSION IF NOT EXISTS bufscale")
    if not session.ask("SELECT to_regclass('bufscale_advice')"):
        raise Failure("the patched server has no view bufscale_advice.")
    delay = session.ask("SELECT setting FROM pg_settings WHERE name = 'bgwriter_delay'")
    time.sleep(_WRITER_CYCLES * int(delay) / 1000)
    rows = (row.split("|") for row in
            session.ask("SELECT buffers, miss_ratio FROM bufscale_advice").splitlines())
    return {int(buffers): float(ratio) if ratio else None for buffers, ratio in rows}


class Checker:
    def __init__(self, build: Build, settings: dict[str, str], scratch: Path,
                 chosen: Sequence[Case], references: Mapping[str, array[int]],
                 args: argparse.Namespace) -> None:
        self._side = Side(build.name, build.name, build.name, settings)
        self._references, self._seed = references, args.seed
        self._sql = {load.name: load for load in SQL
                     if any(case.part == "sql" and case.load == load.name for case in chosen)}
        if self._sql:
            self._driver = Driver([build], scratch, args.scale, list(self._sql.values()))
        if any(case.part != "sql" for case in chosen):
            self._replayer = replays.Replayer([build], scratch, {})

    def _run(self, case: Case, buffers: int) -> tuple[float, dict[int, float | None]]:
        """The miss ratio in a pool of this size, and the advice if it is the case's own."""
        def advice(session: client.Session) -> dict[int, float | None]:
            return _read_advice(session) if buffers == case.pool_pages else {}

        if case.part == "sql":
            load = self._sql[case.load]
            with self._driver.start(load, self._side, buffers) as session:
                counts = self._driver.measure(case, load, session, self._seed)
                return counts["misses"] / (counts["misses"] + counts["hits"]), advice(session)
        with self._replayer.start(self._side, buffers, case.backends) as sessions:
            if case.part == "traces":
                pages = self._references[case.load]
                cut = int(_TRACE_WARM_UP * len(pages))
                self._replayer.replay(self._side, sessions[0], pages[:cut])
                counts = self._replayer.replay(self._side, sessions[0], pages[cut:])
            else:
                counts = replays.stream(sessions, lengthened(loads.SYNTHETIC[case.load]),
                                        case.pool_pages, self._seed)
            return counts["misses"] / counts["references"], advice(sessions[0])

    def check(self, case: Case) -> list[Point]:
        runs = {buffers: self._run(case, buffers)
                for buffers in (case.pool_pages * eighths // _PRESENT for eighths in EIGHTHS)}
        advice = runs[case.pool_pages][1]
        return [Point(case, buffers, actual, advice[buffers])
                for buffers, (actual, _) in runs.items()]


def errors(points: Sequence[Point]) -> list[float]:
    return [abs(point.advised - point.actual) for point in points if point.advised is not None]


def table(points: Sequence[Point]) -> report.Table:
    rows = [["load", "pool pages", "backends", *(f"x{one / _PRESENT:g}" for one in EIGHTHS),
             "mean error", "worst error"]]
    for case in dict.fromkeys(point.case for point in points):
        ours = [point for point in points if point.case == case]
        known = errors(ours)
        rows.append([case.load, f"{case.pool_pages:,}", str(case.backends),
                     *(f"{point.actual:.3f} " + ("  NULL" if point.advised is None else
                                                 f"{point.advised - point.actual:+.3f}")
                       for point in ours),
                     *([f"{statistics.mean(known):.3f}", f"{max(known):.3f}"] if known
                       else ["", ""])])
    return report.Table("advice", rows, (
        "The view bufscale_advice predicts the miss ratio (the share of page requests not found in "
        "shared_buffers) for other sizes of the pool; x2 is twice the size. Each cell has the miss "
        "ratio that a server of that size really had after a warm-up, and then the error of the "
        "prediction: 0.100 +0.020 means that the view predicted 0.120. NULL is no prediction."))


def conclusion(points: Sequence[Point]) -> list[str]:
    known = errors(points)
    lines = ["The miss ratios that bufscale_advice predicted are off by "
             f"{statistics.mean(known):.3f} on average (goal: {MEAN_GOAL}), and at worst by "
             f"{max(known):.3f} (goal: {WORST_GOAL})."] if known else []
    if len(known) < len(points):
        lines.append(f"{len(points) - len(known)} of {len(points)} predictions were NULL: their "
                     "loads were too short for a pool of this size, or bufscale.advice is off.")
    return lines


def main() -> None:
    args = parse(sys.argv[1:])
    with command.Run(args, "advice") as run:
        chosen = cases(args)
        references = {trace.name: traces.read(trace) for trace in args.trace
                      if any(case.load == trace.name for case in chosen)}
        run.announce(f"{len(chosen)} load(s), each in pools of {len(EIGHTHS)} sizes")
        build = sides.patched_build(args.patched, args.source)
        settings = command.settings_of(args, [build.name])
        sides.try_settings([build], settings, run.scratch)
        checker = Checker(build, settings[build.name], run.scratch, chosen, references, args)

        points: list[Point] = []
        run.record.update(finished=False, summary=points)
        run.record["sides"] = {build.name: {**build.describe(), "settings": settings[build.name]}}
        for case in run.steps(chosen, lambda case: f"{case.load}, {case.pool_pages:,} pages"):
            points += checker.check(case)
        run.record["finished"] = True
        run.finish(points, [table(points)], conclusion(points))


if __name__ == "__main__":
    run_main(main)
