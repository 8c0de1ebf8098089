"""Misses on traces and synthetic loads, counted by the microbenchmarks' module with no I/O."""

from __future__ import annotations

import itertools
from array import array
from dataclasses import replace
from pathlib import Path
from typing import Mapping, Sequence

from .. import client, machine
from ..micro import servers
from ..sides import Side
from . import loads, search
from .phases import Load
from .plan import Case, Contender, Counts


class Replayer:
    def __init__(self, builds: Sequence[Side], scratch: Path,
                 traces: Mapping[str, array[int]]) -> None:
        self._servers = servers.prepare(builds, scratch, {})
        self._traces = traces
        self._loads = dict(loads.SYNTHETIC)

    def count(self, case: Case, contender: Contender, seed: int) -> Counts:
        """In a fresh server, since a policy remembers what it has learnt from the last load."""
        cpus = list(itertools.islice(itertools.cycle(machine.cpus()[::-1]), case.backends))
        server = self._servers[contender.build.name]
        with server.backends(case.pool_pages, cpus, contender.settings) as sessions:
            if case.part == "traces":
                pages = self._traces[case.load]
                return {"references": len(pages), "misses": server.replay(sessions[0], pages)}
            answers = client.ask_all(
                sessions, self._loads[case.load].call(case.pool_pages, seed, case.backends))
        references, misses = zip(*(map(int, answer.split()) for answer in answers))
        return {"references": sum(references), "misses": sum(misses),
                "fewest_references": min(references)}

    def find_worst(self, case: Case, baseline: Contender, contender: Contender, seed: int,
                   steps: int) -> Case:
        """Climb once. count() takes the case that is returned."""
        def case_of(load: Load) -> Case:
            self._loads[str(load)] = load
            return replace(case, load=str(load))

        def score(load: Load) -> float:
            ours, theirs = (self.count(case_of(load), side, seed)["misses"]
                            for side in (contender, baseline))
            return search.excess(ours, theirs, case.pool_pages)

        return case_of(search.climb(seed, steps, score))
