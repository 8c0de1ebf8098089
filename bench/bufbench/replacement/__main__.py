"""Count the misses and the writes of the patched server against those of stock."""

from __future__ import annotations

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Callable, Iterator, Sequence

from bufscale.cli import run_main

from .. import command
from ..micro import traces
from ..sides import STOCK_MAJOR, Side, try_settings
from . import plan, tables
from .plan import Case, Counts
from .replays import Replayer
from .sql import Driver, load_of


def _repetition(case: Case, seed: int, sides: Sequence[Side],
                count: Callable[[Case, Side, int], Counts]) -> tables.Repetition:
    """From one seed to the next, the sides take turns at going first."""
    first = seed % len(sides)
    return tables.Repetition(case, seed, {one.name: count(case, one, seed)
                                          for one in (*sides[first:], *sides[:first])})


def _search(case: Case, seed: int, sides: Sequence[Side], replayer: Replayer,
            args: Namespace) -> Iterator[tables.Repetition]:
    """Climb against each patched side. Replay each find, then in other pools with another seed."""
    for side in sides[1:]:
        found = replayer.find_worst(case, sides[0], side, seed, args.steps)
        yield _repetition(found, seed, sides, replayer.count)
        for pool in args.synthetic_pools:
            yield _repetition(replace(found, pool_pages=pool), seed + 1, sides, replayer.count)


def _label(step: tuple[Case, int]) -> str:
    case = step[0]
    return f"{case.part}: {case.load}, {case.pool_pages:,} pages, {case.backends} backend(s)"


def main() -> None:
    args = plan.parse(sys.argv[1:])
    with command.Run(args, "replacement") as run:
        cases = plan.cases(args)
        replayed = [case for case in cases if case.part in ("traces", "synthetic")]
        searched = [case for case in cases if case.part == "search"]
        driven = [case for case in cases if case.part in ("sql", "writes")]
        references = {trace.file.name: traces.read(trace.file) for trace in args.trace
                      if any(case.load == trace.file.name for case in replayed)}
        run.announce(f"{len(replayed)} replay(s) of traces and synthetic loads, "
                     f"{len(searched) * args.climbs} search(es) among {args.steps} loads for each "
                     f"patched side's worst, and {args.repetitions} "
                     f"repetition(s) of {len(driven)} SQL load(s)")
        builds = run.build(STOCK_MAJOR)
        sides = plan.sides(args, builds)
        if args.toggle:
            try_settings(builds[-1:], {builds[-1].name: sides[-1].settings}, run.scratch)
        replayer = Replayer(builds, run.scratch, references) if replayed or searched else None
        driver = (Driver(builds, run.scratch, args.scale, [load_of(case) for case in driven])
                  if driven else None)

        described = {build.name: build.describe() for build in builds}
        repetitions: list[tables.Repetition] = []
        run.record.update(scale=args.scale, finished=False, repetitions=repetitions, sides={
            one.name: {"build": described[one.build], "settings": one.settings}
            for one in sides})
        steps = [(case, args.seed) for case in replayed]
        steps += [(case, args.seed + i) for i in range(args.climbs) for case in searched]
        steps += [(case, args.seed + i) for i in range(args.repetitions) for case in driven]
        work = {case: float(args.steps if case in searched else 1) for case in cases}
        for case, seed in run.steps(steps, _label, lambda step: work[step[0]]):
            counter = driver if case in driven else replayer
            assert counter
            if replayer and case in searched:
                repetitions += _search(case, seed, sides, replayer, args)
            else:
                repetitions.append(_repetition(case, seed, sides, counter.count))
            run.record["summary"] = tables.summarise(repetitions, [one.name for one in sides])

        run.record["finished"], summaries = True, run.record["summary"]
        run.finish(summaries, [tables.table(part, summaries)
                               for part in dict.fromkeys(case.part for case in cases)])


if __name__ == "__main__":
    run_main(main)
