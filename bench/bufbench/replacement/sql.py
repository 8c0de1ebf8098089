"""Reads and writes under a fixed number of pgbench's transactions, counted by pg_stat_io."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import Iterator, Sequence

from bufscale import paths
from bufscale.cluster import Cluster

from .. import client, data, machine
from ..machine import PAGE_SIZE
from ..pgbench import Pgbench
from ..plan import SETTINGS
from ..sides import Build, Side
from . import loads
from .plan import Case, Counts

_CLIENTS = "backend_type = 'client backend'"
_MEASURES = {"hits": "sum(hits)",
             "misses": f"sum(read_bytes) / {PAGE_SIZE}",
             "victims": f"sum(evictions + coalesce(reuses, 0)) FILTER (WHERE {_CLIENTS})",
             "backend_writes": f"sum(write_bytes) FILTER (WHERE {_CLIENTS}) / {PAGE_SIZE}",
             "written": f"sum(write_bytes) / {PAGE_SIZE}"}


def load_of(case: Case) -> loads.Sql:
    return next(load for load in (*loads.SQL, *loads.WRITES) if load.name == case.load)


def _totals(session: client.Session) -> Counts:
    columns = ", ".join(f"({measure})::int8" for measure in _MEASURES.values())
    row = session.ask(f"SELECT {columns} FROM pg_stat_io WHERE object = 'relation'")
    return dict(zip(_MEASURES, map(int, row.split("|"))))


def _checkpoint(session: client.Session) -> None:
    """The checkpointer reports its writes after it has answered, so it takes a second one."""
    session.ask("CHECKPOINT; CHECKPOINT")


class Driver:
    def __init__(self, builds: Sequence[Build], scratch: Path, scale: int,
                 wanted: Sequence[loads.Sql]) -> None:
        self._pgbench = builds[0].install.program("pgbench")
        self._installs = {build.name: build.install for build in builds}
        self._scratch, self._scale = scratch, scale
        self._templates = data.load(builds, self._pgbench, scratch, scale,
                                    [load.workload() for load in wanted])

    def count(self, case: Case, side: Side, seed: int) -> Counts:
        load = load_of(case)
        with self.start(load, side, case.pool_pages) as session:
            return self.measure(case, load, session, seed)

    @contextlib.contextmanager
    def start(self, load: loads.Sql, side: Side,
              pool_pages: int) -> Iterator[client.Session]:
        """A fresh server, on a fresh copy of the data."""
        template = self._templates[side.build]
        writes = load.workload().writes
        settings = {**SETTINGS, **load.settings, **side.settings,
                    "shared_buffers": str(pool_pages)}
        with paths.scratch_dir(self._scratch) as parent:
            data.clone({side.build: template}, parent, link_tables=not writes)
            with Cluster(self._installs[side.build], parent / side.build, settings) as cluster:
                cluster.start()
                with client.watch(cluster) as session:
                    yield session
        template.check_unchanged()

    def measure(self, case: Case, load: loads.Sql, session: client.Session, seed: int) -> Counts:
        _totals(session)  # so that this session's own misses come before the warm-up
        self._run(case, load, session, load.warm_up, 2 * seed)
        if case.part == "sql":  # in "writes" it would leave the backends clean victims
            _checkpoint(session)
        before = _totals(session)
        work = self._run(case, load, session, load.length, 2 * seed + 1)
        after = _totals(session)
        _checkpoint(session)
        after["written"] = _totals(session)["written"]
        return {**work, **{name: after[name] - before[name] for name in _MEASURES}}

    def _run(self, case: Case, load: loads.Sql, session: client.Session, pools: float,
             seed: int) -> Counts:
        pgbench = Pgbench(self._pgbench, self._scale, case.backends, threads=max(
            1, min(case.backends, len(machine.cpus()) // 2)))
        each = math.ceil(pools * case.pool_pages / case.backends)
        with pgbench.start(session.cluster, load.workload(), f"--transactions={each}",
                           f"--random-seed={seed}") as run:
            transactions = run.wait()
            # A backend reports the last of its counts as it exits.
            run.wait_until(lambda: not session.backends(run.application), "disconnect")
            return {"transactions": transactions, "tps": run.figure("tps =")}
