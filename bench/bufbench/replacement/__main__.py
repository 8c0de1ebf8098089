"""Count the misses and the writes of the patched server against those of stock."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from typing import Callable, Iterator, Sequence

from bufscale import paths
from bufscale.cli import run_main, say

from .. import machine, results, sides
from ..micro import servers, traces
from . import plan, tables
from .plan import Case, Contender, Counts
from .replays import Replayer
from .sql import Driver

VERSION = 1
_FILE = "replacement.json"


def _repeat(cases: Sequence[Case], seeds: range, contenders: Sequence[Contender],
            count: Callable[[Case, Contender, int], Counts]) -> Iterator[tables.Repetition]:
    """The sides take turns at going first."""
    steps = list(itertools.product(seeds, cases))
    for number, (seed, case) in enumerate(steps, 1):
        say(f"{case.part} {number}/{len(steps)}: {case.load}, {case.pool_pages:,} pages, "
            f"{case.backends} backend(s)")
        first = seeds.index(seed) % len(contenders)
        yield tables.Repetition(case, seed, {one.name: count(case, one, seed)
                                             for one in (*contenders[first:], *contenders[:first])})


def main() -> None:
    args = plan.parse(sys.argv[1:])
    results.check_unused(args.out, _FILE)
    cases = plan.cases(args)
    replayed = [case for case in cases if case.part in ("traces", "synthetic")]
    driven = [case for case in cases if case not in replayed]
    references = {trace.file.name: traces.read(trace.file) for trace in args.trace
                  if any(case.load == trace.file.name for case in replayed)}
    builds = sides.prepare(args.baseline, args.patched, args.source, third=False)
    for build in builds:
        servers.check_major(build.install)
    contenders = plan.contenders(args, builds)
    names = [one.name for one in contenders]

    repetitions: list[tables.Repetition] = []
    header = {"version": VERSION, "started": results.now(),
              "machine": machine.describe(), "scale": args.scale,
              "sides": {one.name: {"build": one.build.describe(), "settings": one.settings}
                        for one in contenders}}

    with paths.scratch_dir() as scratch:
        replayer = Replayer(builds, scratch, references) if replayed else None
        driver = Driver(builds, scratch, args.scale, driven) if driven else None
        file = results.new_file(args.out, _FILE)

        def save(finished: bool) -> None:
            summaries = tables.summarise(repetitions, names)
            results.save(file, {**header, "finished": finished,
                                "summary": list(map(dataclasses.asdict, summaries)),
                                "repetitions": list(map(dataclasses.asdict, repetitions))})

        for part, group in itertools.groupby(cases, lambda case: case.part):
            chosen = list(group)
            counter, times = (replayer, 1) if chosen[0] in replayed else (driver, args.repetitions)
            assert counter
            for one in _repeat(chosen, range(args.seed, args.seed + times), contenders,
                               counter.count):
                repetitions.append(one)
                save(finished=False)
            print(f"\n{tables.table(part, tables.summarise(repetitions, names))}\n", flush=True)
        save(finished=True)
    print(f"The raw results are in {file}")


if __name__ == "__main__":
    run_main(main)
