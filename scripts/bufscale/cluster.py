"""Throw-away PostgreSQL servers, reachable only through a private Unix socket."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

from . import paths, process
from .cli import Failure, uninterrupted

SUPERUSER = "postgres"
PORT = 5432  # only names the socket: every cluster has a socket directory of its own
PAGE_LIST = "bufscale.pages"  # in the data directory

_SETTINGS_FILE = "cluster-settings.conf"
_STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Install:
    """An installed PostgreSQL."""

    prefix: Path

    @property
    def bindir(self) -> Path:
        return self.prefix.absolute() / "bin"

    def program(self, name: str) -> Path:
        path = self.bindir / name
        if not path.is_file():
            raise Failure(f"{self.prefix} is not a whole PostgreSQL installation: "
                          f"it has no bin/{name}.")
        return path

    @functools.cached_property
    def version(self) -> str:
        """Such as "18.6" or "19devel"."""
        banner = process.output([self.program("postgres"), "--version"])
        match = re.search(r"\(PostgreSQL\) (\d\S*)", banner)
        if not match:
            raise Failure(f"{self.program('postgres')} is not PostgreSQL: it says {banner!r}.")
        return match[1]

    @property
    def major(self) -> int:
        return int(re.split(r"\D", self.version)[0])


def _quote(value: object) -> str:
    text = ("on" if value else "off") if isinstance(value, bool) else str(value)
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n") + "'"


def _parent_if_alive(pid: int) -> int | None:
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return None
    return None if state == b"Z" else int(parent)


def _alive(pids: list[int]) -> list[int]:
    return [pid for pid in pids if _parent_if_alive(pid) is not None]


def children_of(parent: int) -> list[int]:
    """The process ids of a process's living children."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if _parent_if_alive(pid) == parent]


class Cluster:
    """A data directory and its server, which does not outlive the `with` block.

        with scratch_dir() as scratch, Cluster(install, scratch / "data", settings) as cluster:
            cluster.initdb()
            cluster.start()
            cluster.sql("SELECT 1")

    `install` and `settings` may be changed between starts. The settings go to a file that
    postgresql.conf includes, so ALTER SYSTEM overrides them. The log lies beside the data.
    """

    def __init__(self, install: Install, datadir: Path,
                 settings: Mapping[str, object] | None = None) -> None:
        self.install = install
        self.datadir = datadir.absolute()
        self.settings = dict(settings or {})
        self.database = "postgres"  # the one that `env` names
        self.log = self.datadir.with_name(self.datadir.name + ".log")
        self._postmaster: subprocess.Popen[str] | None = None
        self._socket_dir: Path | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._cleanup:
            try:
                if error_type is None:
                    self.stop()
            finally:
                self.stop("immediate")
                self._socket_dir = None

    @property
    def socket_dir(self) -> Path:
        """The same across restarts. It is under /tmp since a socket's path must be short."""
        if self._socket_dir is None:
            self._socket_dir = self._cleanup.enter_context(paths.scratch_dir(Path("/tmp")))
        return self._socket_dir

    @property
    def env(self) -> dict[str, str]:
        """The environment that points a client at this server."""
        return {"PGHOST": str(self.socket_dir), "PGPORT": str(PORT), "PGUSER": SUPERUSER,
                "PGDATABASE": self.database}

    @property
    def conninfo(self) -> str:
        return f"host={self.socket_dir} port={PORT} user={SUPERUSER}"

    @property
    def running(self) -> bool:
        return self._postmaster is not None and self._postmaster.poll() is None

    @property
    def pid(self) -> int:
        """The postmaster's."""
        if self._postmaster is None:
            raise Failure(f"the server in {self.datadir} is not running.")
        return self._postmaster.pid

    def children(self) -> list[int]:
        """The process ids of the postmaster's children."""
        return children_of(self.pid)

    def initdb(self, *options: str) -> None:
        """Create the data directory, with checksums whatever the version's default."""
        if not self.datadir.exists():
            self.datadir.mkdir(mode=0o700, parents=True)
            process.give_to_server(self.datadir)
        process.run([self.install.program("initdb"), "--pgdata", self.datadir, "--no-sync",
                     "--username", SUPERUSER, "--auth=trust", "--encoding=UTF8", "--locale=C",
                     "--data-checksums", *options], as_server=True)

    def write_settings(self) -> None:
        """Write `settings` out, as start() does. A running server sees them after a reload."""
        main, ours = self.datadir / "postgresql.conf", self.datadir / _SETTINGS_FILE
        ours.unlink(missing_ok=True)  # a copied data directory may share it by a hard link
        ours.write_text("".join(f"{name} = {_quote(value)}\n"
                                for name, value in self.settings.items()), encoding="utf-8")
        process.give_to_server(ours)
        include = f"\ninclude '{_SETTINGS_FILE}'\n".encode()
        if include not in main.read_bytes():
            with main.open("ab") as file:
                file.write(include)

    def forget_pages(self) -> None:
        """Keep the next start from reading the pages that an earlier server had in its pool.

        Unlike bufscale.warm_start = off, this leaves the cost of saving the list in a measurement.
        """
        (self.datadir / PAGE_LIST).unlink(missing_ok=True)

    def start(self, install: Install | None = None, *, wrapper: Sequence[str] = (),
              env: Mapping[str, str] | None = None, timeout: float = 300) -> None:
        """Start the server and wait until it accepts connections.

        `wrapper` is a command that execs the server, such as taskset or valgrind.
        """
        if self.running:
            raise Failure(f"the server in {self.datadir} is running already.")
        self.install = install or self.install
        self.write_settings()
        with self.log.open("ab") as log, uninterrupted():
            offset = log.tell()
            self._postmaster = process.start(
                [*wrapper, self.install.program("postgres"), "-D", self.datadir,
                 "-k", self.socket_dir, "-p", str(PORT), "-c", "listen_addresses="],
                as_server=True, env=env, stdout=log, stderr=log)
        deadline = time.monotonic() + timeout
        while not self._ready():
            if not self.running or time.monotonic() > deadline:
                late = f" in {timeout:g} s" if self.running else ""
                self.stop("immediate")
                raise Failure(f"the server of {self.install.prefix} did not start{late}. "
                              f"Its log ends:\n{process.tail(self.log, start=offset)}")
            time.sleep(_POLL_SECONDS)

    def _ready(self) -> bool:
        try:
            lines = (self.datadir / "postmaster.pid").read_bytes().splitlines()
        except FileNotFoundError:
            return False
        # The first line tells our server's file from one that a crash left behind.
        return (len(lines) >= 8 and lines[0] == b"%d" % self.pid
                and lines[7].strip() in (b"ready", b"standby"))

    def stop(self, mode: str = "fast", timeout: float = 300) -> None:
        """Stop the server, if it runs, in one of pg_ctl's modes; kill it if that takes too long."""
        postmaster = self._postmaster
        if postmaster is None or not self.running:
            self._postmaster = None
            return
        clean = mode != "immediate"
        postmaster.send_signal(_STOP_SIGNALS[mode])
        try:
            postmaster.wait(timeout if clean else min(timeout, 15))
        except subprocess.TimeoutExpired:
            self.kill()
        self._postmaster = None
        if clean and postmaster.returncode != 0:
            raise Failure(f"the server in {self.datadir} did not shut down cleanly within "
                          f"{timeout:g} s. Its log ends:\n{process.tail(self.log)}")

    def kill(self, grace: float = 0) -> None:
        """kill -9 the postmaster, then those of its children that outlive it by `grace` seconds."""
        if self._postmaster is None or not self.running:
            return
        self._postmaster.send_signal(signal.SIGSTOP)  # no new child while we list them
        orphans = self.children()
        self._postmaster.kill()
        self._postmaster.wait()
        self._postmaster = None
        deadline = time.monotonic() + grace
        try:
            while time.monotonic() < deadline and (orphans := _alive(orphans)):
                time.sleep(_POLL_SECONDS)
        finally:  # on Ctrl-C too: nobody else knows of them
            while orphans := _alive(orphans):
                for pid in orphans:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(_POLL_SECONDS)

    def restart(self, install: Install | None = None, mode: str = "fast") -> None:
        self.stop(mode)
        self.start(install)

    def sql(self, query: str, database: str = "postgres", timeout: float | None = None) -> str:
        """Run statements in one session. Rows come back a line each, columns separated by "|"."""
        result = process.run(
            [self.install.program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1"], input=query,
            env={**self.env, "PGDATABASE": database, "PGCLIENTENCODING": "UTF8"},
            check=False, timeout=timeout)
        if result.returncode != 0:
            raise Failure(f"this SQL failed: {query.strip()[:300]}\n{result.stderr.rstrip()}")
        return result.stdout.rstrip("\n")
