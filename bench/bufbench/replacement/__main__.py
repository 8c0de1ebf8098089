"""Count the misses and the writes of the patched server against those of stock."""

from __future__ import annotations

import sys
from typing import Callable, Sequence

from bufscale.cli import run_main

from .. import command, sides
from ..micro import traces
from . import plan, tables
from .plan import Case, Contender, Counts
from .replays import Replayer
from .sql import Driver


def _repetition(case: Case, seed: int, contenders: Sequence[Contender],
                count: Callable[[Case, Contender, int], Counts]) -> tables.Repetition:
    """From one seed to the next, the sides take turns at going first."""
    first = seed % len(contenders)
    return tables.Repetition(case, seed, {one.name: count(case, one, seed)
                                          for one in (*contenders[first:], *contenders[:first])})


def _label(step: tuple[Case, int]) -> str:
    case = step[0]
    return f"{case.part}: {case.load}, {case.pool_pages:,} pages, {case.backends} backend(s)"


def main() -> None:
    args = plan.parse(sys.argv[1:])
    with command.Run(args, "replacement") as run:
        cases = plan.cases(args)
        replayed = [case for case in cases if case.part in ("traces", "synthetic")]
        driven = [case for case in cases if case not in replayed]
        references = {trace.file.name: traces.read(trace.file) for trace in args.trace
                      if any(case.load == trace.file.name for case in replayed)}
        run.announce(f"{len(replayed)} replay(s), and {args.repetitions} repetition(s) of "
                     f"{len(driven)} SQL load(s)")
        builds = run.build(sides.STOCK_MAJOR)
        contenders = plan.contenders(args, builds)
        if args.toggle:
            sides.try_settings(builds[-1:], {builds[-1].name: contenders[-1].settings}, run.scratch)
        replayer = Replayer(builds, run.scratch, references) if replayed else None
        driver = Driver(builds, run.scratch, args.scale, driven) if driven else None

        repetitions: list[tables.Repetition] = []
        run.record.update(scale=args.scale, finished=False, repetitions=repetitions, sides={
            one.name: {"build": one.build.describe(), "settings": one.settings}
            for one in contenders})
        steps = [(case, args.seed) for case in replayed]
        steps += [(case, args.seed + i) for i in range(args.repetitions) for case in driven]
        for case, seed in run.steps(steps, _label):
            counter = replayer if case in replayed else driver
            assert counter
            repetitions.append(_repetition(case, seed, contenders, counter.count))
            run.record["summary"] = tables.summarise(repetitions, [one.name for one in contenders])

        run.record["finished"], summaries = True, run.record["summary"]
        run.finish(summaries, [tables.table(part, summaries)
                               for part in dict.fromkeys(case.part for case in cases)])


if __name__ == "__main__":
    run_main(main)
