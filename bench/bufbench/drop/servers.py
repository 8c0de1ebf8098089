"""The data directory and WAL that every turn starts from, and the turns themselves.

A server begins its turn as a standby, replays WAL that was recorded beforehand, and is then
promoted for the other cases. So a pool is filled once for all of them.
"""

from __future__ import annotations

import functools
import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster, Install

from .. import client, filler
from ..client import Session
from ..pgbench import cpu_clocks
from . import loads
from .plan import CYCLES, HUGE, MANY, REPLAYS, Plan, Turn

_wait = functools.partial(client.wait, pause=0.0005, patience=600)

# An idle server uses under this share of a CPU, for longer than its background writer sleeps.
_IDLE_SHARE, _IDLE_SECONDS = 0.05, 0.25


@dataclass(frozen=True)
class Recording:
    """The WAL of one case. The cycles that count lie between two positions."""

    start: int
    end: int
    segments: list[str]


def _position(lsn: str) -> int:
    """A place in the WAL as a number."""
    high, low = lsn.split("/")
    return int(high, 16) << 32 | int(low, 16)


def _copy(source: Path, target: Path) -> None:
    process.run(["cp", "-a", source, target], as_server=True)


def await_idle(cluster: Cluster) -> None:
    """After a start or a fill, the background writer copies memory onto huge pages.

    That cost is paid once, and would be charged to whichever case came first.
    """
    def idle() -> bool:
        pids = [cluster.pid, *cluster.children()]
        before = cpu_clocks(pids)
        time.sleep(_IDLE_SECONDS)
        used = sum(now - before.get(pid, now) for pid, now in cpu_clocks(pids).items())
        return used < _IDLE_SHARE * _IDLE_SECONDS

    _wait("the server to fall idle", idle)


class Stage:
    """Makes the template in `home`, with the given server. Turns run on copies of it."""

    def __init__(self, plan: Plan, install: Install, home: Path) -> None:
        self._plan, self._home = plan, home
        self._tables = plan.tables if MANY in plan.cases else 0
        self._settings = {
            "fsync": "off", "autovacuum": "off", "jit": "off", "checkpoint_timeout": "1d",
            "max_wal_size": "100GB", "wal_keep_size": "100GB", "wal_retrieve_retry_interval": 20,
            "io_method": "sync",  # with workers, filling the pool faults every page in twice
            "max_locks_per_transaction": max(64, self._tables // 20)}
        with Cluster(install, home / "origin", self._settings) as origin:
            origin.initdb("--wal-segsize=1")
            origin.start()
            client.ask(origin, loads.schema(self._tables))
            first = client.ask(origin, "SELECT pg_switch_wal() IS NULL; CHECKPOINT; "
                               "SELECT pg_walfile_name(pg_current_wal_insert_lsn())").split()[-1]
            origin.stop()
            origin.forget_pages()
            for segment in (origin.datadir / "pg_wal").glob("0*"):
                if segment.name < first:
                    segment.unlink()
            _copy(origin.datadir, home / "template")
            origin.start()
            self._recordings = dict(self._record(origin, first))

    def _record(self, origin: Cluster, first: str) -> Iterator[tuple[str, Recording]]:
        for case in filter(self._plan.cases.__contains__, REPLAYS):
            mark = "SELECT pg_current_wal_insert_lsn();"
            _, start, _, end, last = client.ask(
                origin, f"{loads.cycles(case, loads.WARM_UP)} {mark} "
                f"{loads.cycles(case, self._plan.cycles_of(case))} {mark} "
                "SELECT pg_walfile_name(pg_switch_wal());").splitlines()
            names = sorted(path.name for path in (origin.datadir / "pg_wal").glob("0*"))
            yield case, Recording(_position(start), _position(end),
                                  [name for name in names if first <= name <= last])
            first = last + "+"

    def take(self, turn: Turn, install: Install, settings: Mapping[str, str]) -> dict[str, float]:
        """The milliseconds of each case."""
        cases = self._plan.cases_for(turn.pool_mb, turn.full)
        data = self._home / "data"
        _copy(self._home / "template", data)
        (data / "standby.signal").touch()
        ms = {}
        with Cluster(install, data, {**self._settings, **settings,
                                     "shared_buffers": f"{turn.pool_mb}MB"}) as cluster:
            cluster.log.unlink(missing_ok=True)
            cluster.start()
            with Session(cluster) as session:
                session.ask("SELECT pg_wal_replay_pause();")
                if turn.full:
                    filler.fill(cluster)
                await_idle(cluster)
                for case, recording in self._recordings.items():
                    total = self._replay(cluster, session, recording)
                    ms[case] = total / self._plan.cycles_of(case)
                if session.ask("SELECT pg_promote();") != "t":
                    raise Failure(f"the standby was not promoted:\n{process.tail(cluster.log)}")
                session.ask("CHECKPOINT")
                for case in filter(cases.__contains__, (*CYCLES, MANY, HUGE)):
                    ms[case] = self._on_primary(session, case)
            cluster.stop("immediate")
        shutil.rmtree(data)
        return ms

    def _replay(self, cluster: Cluster, session: Session, recording: Recording) -> float:
        session.ask("SELECT pg_wal_replay_pause();")
        _wait("replay to pause",
              lambda: session.ask("SELECT pg_get_wal_replay_pause_state();") == "paused")
        for name in recording.segments:
            _copy(self._home / "origin/pg_wal" / name, cluster.datadir / "pg_wal" / name)

        # A replication connection tells the position without a snapshot, for which replay waits.
        with Session(cluster, None, "replication=true") as watcher:
            def position() -> int:
                return _position(watcher.ask("IDENTIFY_SYSTEM;").split("|")[2])

            position()
            session.send("SELECT pg_wal_replay_resume();")
            began = _wait("replay to begin", lambda: position() >= recording.start)
            ended = _wait("replay to end", lambda: position() >= recording.end)
            session.receive()
        return 1000 * (ended - began)

    def _on_primary(self, session: Session, case: str) -> float:
        if case == HUGE:
            return float(session.ask(loads.drop(["filler"])))
        if case == MANY:
            session.ask(loads.row_in_each(self._tables))
            names = [f"many_{i + 1}" for i in range(self._tables)]
            return float(session.ask(loads.drop(names)))
        times = session.ask(loads.cycles(case, loads.WARM_UP + self._plan.cycles, hurry=True))
        return statistics.median(map(float, times.split()[loads.WARM_UP:]))
