"""Misses on traces and synthetic loads, counted by the microbenchmarks' module with no I/O."""

from __future__ import annotations

import contextlib
import itertools
from array import array
from dataclasses import replace
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from .. import client, machine
from ..micro import servers
from ..sides import Build, Side
from . import loads, search
from .phases import Load
from .plan import Case, Counts


def stream(sessions: Sequence[client.Session], load: Load, pool_pages: int, seed: int) -> Counts:
    """Let the sessions share a load that is cut to a pool of this size."""
    answers = client.ask_all(sessions, load.call(pool_pages, seed, len(sessions)))
    references, misses = zip(*(map(int, answer.split()) for answer in answers))
    return {"references": sum(references), "misses": sum(misses),
            "fewest_references": min(references)}


class Replayer:
    def __init__(self, builds: Sequence[Build], scratch: Path,
                 traces: Mapping[str, array[int]]) -> None:
        self._servers = servers.prepare(builds, scratch, {})
        self._traces = traces
        self._loads = dict(loads.SYNTHETIC)

    @contextlib.contextmanager
    def start(self, side: Side, pool_pages: int,
              backends: int) -> Iterator[list[client.Session]]:
        """A fresh server, since a policy remembers what it has learnt from the last load."""
        cpus = list(itertools.islice(itertools.cycle(machine.cpus()[::-1]), backends))
        server = self._servers[side.build]
        with server.backends(pool_pages, cpus, side.settings) as sessions:
            yield sessions

    def replay(self, side: Side, session: client.Session, pages: array[int]) -> Counts:
        return {"references": len(pages),
                "misses": self._servers[side.build].replay(session, pages)}

    def count(self, case: Case, side: Side, seed: int) -> Counts:
        with self.start(side, case.pool_pages, case.backends) as sessions:
            if case.part == "traces":
                return self.replay(side, sessions[0], self._traces[case.load])
            return stream(sessions, self._loads[case.load], case.pool_pages, seed)

    def find_worst(self, case: Case, baseline: Side, side: Side, seed: int,
                   steps: int) -> Case:
        """Climb once. count() takes the case that is returned."""
        def case_of(load: Load) -> Case:
            self._loads[str(load)] = load
            return replace(case, load=str(load))

        def score(load: Load) -> float:
            ours, theirs = (self.count(case_of(load), one, seed)["misses"]
                            for one in (side, baseline))
            return search.excess(ours, theirs, case.pool_pages)

        return case_of(search.climb(seed, steps, score))
