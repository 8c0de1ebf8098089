"""One round: a fresh primary and standby, load, a fault, more load, and the checks."""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
import time
from pathlib import Path
from typing import Callable, TypeVar

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import PAGE_LIST, Cluster, Install
from database import Connection, ServerError

from . import checks, errors, faults, operations, plan
from .load import Load
from .watchdog import Watchdog

T = TypeVar("T")

# The load before the fault, and that after it, each last until both of these are reached.
_LOAD_SECONDS = 4
_LOAD_OPERATIONS = 400

_WARMED = "background writer: LOG:  warmed the cache"

_SETTINGS = {
    "fsync": False,  # no fault here loses what the kernel has been given
    "max_parallel_workers": plan.PARALLEL_WORKERS,
    "max_parallel_workers_per_gather": 0,
    "max_logical_replication_workers": 0,
    "autovacuum_max_workers": plan.AUTOVACUUM_WORKERS,
    "autovacuum_naptime": "2s",
    "bgwriter_delay": "10ms",
    "jit": False,
    "wal_init_zero": False,
    "wal_keep_size": "100GB",
    "wal_retrieve_retry_interval": "200ms",
    "max_standby_streaming_delay": "500ms",
    # Time-outs would fire on a busy machine.
    "wal_sender_timeout": 0,
    "wal_receiver_timeout": 0,
    "authentication_timeout": "10min",
    "log_line_prefix": "%m [%p] %b: ",
}


class Round:
    def __init__(self, install: Install, template: Path, directory: Path, todo: plan.Plan) -> None:
        self.plan = todo
        self.rng = todo.random("fault")
        self.killed: list[int] = []
        self.orphaned = slice(0)  # the part of the primary's log that had no postmaster
        self.settings_changed: list[str] = []
        self.revocations: dict[str, int] = {}  # by server, since its last start
        self.guard_shrinks: dict[str, int] = {}  # by server
        self.warm_starts = {"after a crash": 0, "after a clean stop": 0}
        self._template = template
        self._step = Watchdog(self._pids, directory / "stacks.txt").step

        settings: dict[str, object] = {**_SETTINGS, **plan.BGWRITERS[todo.bgwriter],
                                       "io_method": todo.io_method,
                                       "bufscale.debug_hot_pages": todo.forced_marks,
                                       "max_connections": todo.max_connections}
        sizes = todo.sizes(todo.buffers, todo.partitions)
        standby_sizes = todo.sizes(todo.standby_buffers, todo.standby_partitions)
        self.primary = Cluster(install, directory / "primary", {
            **settings, "shared_buffers": sizes[-1], "bufscale.partitions": todo.partitions})
        self.standby = Cluster(install, directory / "standby", {
            **settings, "shared_buffers": standby_sizes[-1],
            "bufscale.partitions": todo.standby_partitions,
            "hot_standby_feedback": todo.standby_feedback})

        resize = [operations.RESIZE] if todo.resizing else []
        if todo.guarded:
            resize.append(operations.LIMIT_MEMORY)
        deck, allowed = [*operations.ON_PRIMARY, *resize], [errors.CANCEL, errors.DATABASE_BUSY]
        if todo.can_exhaust:
            deck.append(operations.HOARD)
            allowed += [errors.EXHAUSTED, errors.CREATE_DATABASE]
        if todo.fault == "write errors":
            allowed += [errors.INJECTED, errors.CREATE_DATABASE]
        if todo.fault == "kill postmaster":
            allowed.append(errors.ORPHAN)
        self.load = Load(self.primary, deck, todo.clients, allowed, todo.random("primary"), sizes)
        self.reads = Load(self.standby, [*operations.ON_STANDBY, *resize], plan.STANDBY_CLIENTS,
                          [errors.CONFLICT], todo.random("standby"), standby_sizes)
        self.reads.page_lists = self.load.page_lists  # each is given the other's too

    def run(self) -> None:
        try:
            with self.primary, self.standby:
                try:
                    self._torture()
                finally:
                    self.load.stopping = self.reads.stopping = True
                self._check()
        except Failure as failure:
            # A client sees only a lost connection where the log has the failed assertion.
            try:
                self._check_logs()
            except Failure as in_logs:
                raise Failure(f"{failure}\n{in_logs}") from None
            raise
        self._check_logs()
        self.settings_changed = re.findall(r'parameter "(bufscale\.\w+)" changed to',
                                           self.primary.log.read_text(errors="replace"))
        for cluster in (self.primary, self.standby):  # a crash resets the server's own count
            self.guard_shrinks[cluster.datadir.name] = len(re.findall(
                "memory guard (shrinks|holds)", cluster.log.read_text(errors="replace")))

    def wait(self, condition: Callable[[], T | None]) -> T:
        """Wait until a condition holds, unless something fails first."""
        while True:
            for load in (self.load, self.reads):
                if load.failure:
                    raise load.failure
            if not self.standby.running:
                raise Failure("the standby has exited")
            if result := condition():
                return result
            time.sleep(0.05)

    def _pids(self) -> list[int]:
        return [pid for cluster in (self.primary, self.standby) if cluster.running
                for pid in (*cluster.children(), cluster.pid)]

    def _torture(self) -> None:
        with self._step("starting the servers"):
            for cluster in (self.primary, self.standby):
                process.run(["cp", "-a", self._template, cluster.datadir])
            process.run(["touch", self.standby.datadir / "standby.signal"], as_server=True)
            self.standby.settings["primary_conninfo"] = self.primary.conninfo
            self.primary.start(timeout=math.inf)
            self.standby.start(timeout=math.inf)
        self.load.start()
        self.reads.start()
        with self._step("running the load before the fault"):
            self._let_run()
        with self._step(f"going through the fault ({self.plan.fault})"):
            self._leave_page_list()
            before = self._times_warmed(self.primary)
            faults.BY_NAME[self.plan.fault](self)
        with self._step("running the load after the fault"):
            self._let_run()
            self.warm_starts["after a crash"] = self._times_warmed(self.primary) - before
        with self._step("waiting for the clients' last operations"):
            self.load.stopping = True
            self.wait(lambda: not self.load.running)
        with self._step("waiting for the standby's clients"):
            self.reads.stopping = True
            self.wait(lambda: not self.reads.running)
            self.wait(lambda: True)  # for a failure in a client's last operation

    @staticmethod
    def _times_warmed(cluster: Cluster) -> int:
        return cluster.log.read_text(errors="replace").count(_WARMED)

    def _leave_page_list(self) -> None:
        """The server saves its first list only after ten seconds, and the fault may come sooner."""
        new = self.primary.datadir.with_name("page list")
        new.write_bytes(bytes.fromhex(self.rng.choice(self.wait(lambda: self.load.page_lists))))
        new.replace(self.primary.datadir / PAGE_LIST)

    def _let_run(self) -> None:
        until, enough = time.monotonic() + _LOAD_SECONDS, self.load.total() + _LOAD_OPERATIONS
        self.wait(lambda: time.monotonic() > until and self.load.total() > enough)

    def _check(self) -> None:
        with self._step("stopping autovacuum and waiting for the standby to connect"):
            self._quieten()
        with self._step("checking the primary"):
            contents = self._check_server(self.load)
        with self._step("stopping the primary"):
            self._stop(self.primary)
        with self._step("waiting for the standby to catch up"):
            self._catch_up()
        with self._step("checking the standby"):
            checks.same_contents(contents, self._check_server(self.reads))
        with self._step("stopping the standby"):
            self._stop(self.standby)
        with self._step("starting with the lists of pages that the stops have saved"):
            for cluster in (self.primary, self.standby):
                before = self._times_warmed(cluster)
                cluster.start(timeout=math.inf)
                while cluster.running and self._times_warmed(cluster) == before:
                    time.sleep(0.05)
                cluster.stop(timeout=math.inf)
                self.warm_starts["after a clean stop"] += self._times_warmed(cluster) - before
        with self._step("verifying checksums"):
            checks.checksums(self.primary)
            checks.checksums(self.standby)

    @staticmethod
    def _stop(cluster: Cluster) -> None:
        cluster.forget_pages()
        cluster.stop("smart", timeout=math.inf)
        if not (cluster.datadir / PAGE_LIST).exists():
            raise Failure(f"the {cluster.datadir.name} saved no list of pages as it stopped")

    def _quieten(self) -> None:
        """Leave the primary's pool to the checks."""
        def streaming() -> bool:
            with contextlib.suppress(ServerError), Connection(self.primary) as db:
                return bool(db.query("SELECT FROM pg_stat_replication WHERE state = 'streaming'"))
            return False  # the log's check judges the error

        def alone() -> bool:
            # A child that has just been forked still has the postmaster's title.
            return all(re.match(r"postgres: (?!autovacuum|parallel|postgres)",
                                faults.proc_file(pid, "cmdline"))
                       for pid in self.primary.children())

        self.primary.settings["autovacuum"] = False
        self.primary.write_settings()
        os.kill(self.primary.pid, signal.SIGHUP)
        self.wait(streaming)
        self.wait(alone)

    def _catch_up(self) -> None:
        control = process.output([self.primary.install.program("pg_controldata"),
                                  self.primary.datadir], env={"LC_ALL": "C"})
        [last] = re.findall(r"Latest checkpoint location: +(\S+)", control)
        self.wait(lambda: self.standby.sql(f"SELECT pg_last_wal_replay_lsn() > '{last}'") == "t")

    def _settle(self, db: Connection, buffers: int) -> None:
        """With no load, the pool must reach the size that is asked for."""
        operations.end_memory_limit(db)
        db.query("ALTER SYSTEM RESET bufscale.warm_start")
        db.query(f"ALTER SYSTEM SET bufscale.pool_size = {buffers}")
        db.query("SELECT pg_reload_conf()")
        self.wait(lambda: db.query("SELECT active_buffers, state FROM bufscale_pool")
                  == [[str(buffers), "steady"]])

    def _check_server(self, load: Load) -> dict[str, str]:
        cluster, buffers = load.cluster, load.sizes[0]
        try:
            with Connection(cluster) as db:
                checks.structures(db)
                self.revocations[cluster.datadir.name] = int(db.value(
                    "SELECT hot_page_revocations FROM bufscale_metrics"))
                checks.commits(db, self.load.acknowledged, self.load.in_doubt)
                checks.balances(db)
                checks.amcheck(cluster)
                self._settle(db, buffers)
                checks.whole_pool_usable(db, buffers)
                checks.structures(db)
                return checks.contents(db)
        except Failure as failure:
            raise Failure(f"{cluster.datadir.name}: {failure}") from None

    def _check_logs(self) -> None:
        also = [errors.RESTART, errors.AUTOVACUUM, errors.WORKER, errors.DROP_REPLAYED,
                errors.NOT_KEPT, *[errors.GUARD] * self.plan.guarded]
        for load, excused in ((self.load, self.orphaned), (self.reads, slice(0))):
            if load.cluster.log.exists():
                errors.check_log(load.cluster.log, [*load.allowed, *also], self.killed, excused)
