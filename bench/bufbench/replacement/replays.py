"""Misses on traces and synthetic loads, counted by the microbenchmarks' module with no I/O."""

from __future__ import annotations

import itertools
from array import array
from pathlib import Path
from typing import Mapping, Sequence

from bufscale import packages
from bufscale.cli import say

from .. import machine
from ..micro import servers
from ..sides import Side
from . import loads
from .plan import Case, Contender, Counts, check_settings


class Replayer:
    def __init__(self, builds: Sequence[Side], scratch: Path,
                 traces: Mapping[str, array[int]]) -> None:
        packages.require(packages.program("cc", "gcc", "gcc"), packages.program("make"))
        say("Building the module for each side")
        self._servers = {build.name: servers.Server(build.install, scratch / build.name, {})
                         for build in builds}
        self._traces = traces
        self._file = scratch / "trace"  # two levels above the data directories

    def count(self, case: Case, contender: Contender, seed: int) -> Counts:
        """In a fresh server, since a policy remembers what it has learnt from the last load."""
        cpus = list(itertools.islice(itertools.cycle(machine.cpus()[::-1]), case.backends))
        with self._servers[contender.build.name].backends(
                case.pool_pages, cpus, contender.settings) as sessions:
            if case.part == "traces":
                counts = self._trace(case, sessions)
            else:
                counts = _synthetic(case, seed, sessions)
            check_settings(contender, lambda query: servers.ask(sessions[:1], query)[0])
        return counts

    def _trace(self, case: Case, sessions: Sequence[servers.Session]) -> Counts:
        pages = self._traces[case.load]
        self._file.write_bytes(pages.tobytes())
        misses, = servers.ask(sessions, "SELECT micro_replay('../../trace');")
        return {"references": len(pages), "misses": int(misses)}


def _synthetic(case: Case, seed: int, sessions: Sequence[servers.Session]) -> Counts:
    load = next(load for load in loads.SYNTHETIC if load.name == case.load)
    answers = servers.ask(sessions, load.call(case.pool_pages, seed, case.backends))
    references, misses = zip(*(map(int, answer.split()) for answer in answers))
    return {"references": sum(references), "misses": sum(misses),
            "fewest_references": min(references)}
