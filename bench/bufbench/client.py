"""The one database client: psql, as a lasting session or for a whole script."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Callable, Iterable, Mapping, Sequence

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

PATIENCE = 120  # seconds for clients to connect or finish, and for a reload

_END = "-- the end of the answer --"
_CLIENTS = "FROM pg_stat_get_activity(NULL) WHERE split_part(application_name, ' ', 1) = "
# A message of a server, psql, pgbench or sysbench, after the time or the line's number.
_MESSAGE = re.compile(r"(?m)^(?:psql:<stdin>:\d+: |[-\d]+ [\d:.]+ \S+ \[\d+\] )?"
                      r"((?:(?:psql: |pgbench: )?error|ERROR|FATAL|PANIC|WARNING|LOG|TRAP): .*"
                      r"|number of failed transactions: [1-9].*)")
_VALUE = re.compile(r"""(?m)(: |value |near (?="'))".*?(?= is out of range|$)""")


class ScriptFailed(Failure):
    """Its text is what psql said."""


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def discreet(output: str, last: int = 0) -> str:
    """The first line of each message, or of the last so many, without the values that it quotes.

    Any other line may hold rows or statements.
    """
    return _VALUE.sub(r'\1"..."', "\n".join(_MESSAGE.findall(output)[-last:]))


def log_end(cluster: Cluster) -> str:
    return discreet(process.tail(cluster.log, 1000), 5)


def wait(what: str, done: Callable[[], bool], pause: float = 0.001,
         patience: float = PATIENCE) -> float:
    """Return the time at which it was seen to be done."""
    deadline = time.monotonic() + patience
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {patience} s in vain for {what}.")
        time.sleep(pause)
    return time.monotonic()


class Pipe(contextlib.ExitStack):
    """A process that answers what it is sent, for as long as a `with` block lasts."""

    def __init__(self, command: process.Command, env: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._errors = self.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        self._child = self.enter_context(process.spawn(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors))

    def write(self, text: bytes) -> None:
        assert self._child.stdin
        try:
            while text:  # unbuffered, or closing a broken pipe would fail again
                text = text[os.write(self._child.stdin.fileno(), text):]
        except BrokenPipeError:
            raise self.failure() from None

    def line(self) -> str:
        assert self._child.stdout
        if answer := self._child.stdout.readline():
            return answer.rstrip("\n")
        raise self.failure()

    def said(self) -> str:
        """Its standard error."""
        self._errors.seek(0)
        return self._errors.read().strip()

    def failure(self) -> Failure:
        return Failure(f"a measuring process failed: {self.said()}")


class Session(Pipe):
    """A connection. Rows come back a line each, with | between columns. An error ends it."""

    def __init__(self, cluster: Cluster, database: str | None = None, *options: str,
                 psql: Path | None = None) -> None:
        super().__init__(
            [psql or cluster.install.program("psql"), "-XAtq", "--set=ON_ERROR_STOP=1",
             "--set=VERBOSITY=terse", "--file=-", *options],
            {**cluster.env, "PGDATABASE": database or cluster.database, "LC_ALL": "C",
             "PGCLIENTENCODING": "UTF8", "PGOPTIONS": "-c client_min_messages=error"})
        self.cluster = cluster
        self._pages = (0, 0)

    def failure(self) -> Failure:
        return Failure(f"the {self.cluster.datadir.name} server failed: {discreet(self.said(), 15)}"
                       f"\nIts log ends:\n{log_end(self.cluster)}")

    def send(self, sql: str) -> None:
        self.write(f"{sql.rstrip().rstrip(';')};\n\\echo {_END}\n".encode(errors="replace"))

    def receive(self) -> str:
        return "\n".join(iter(self.line, _END))

    def ask(self, sql: str) -> str:
        self.send(sql)
        return self.receive()

    def run_script(self, pieces: Iterable[bytes]) -> str:
        """Feed it a whole script, which ends the session. Return the errors that it let pass."""
        assert self._child.stdin
        with contextlib.suppress(BrokenPipeError), open(
                self._child.stdin.fileno(), "wb", 1 << 16, closefd=False) as buffered:
            buffered.write(b"\\o /dev/null\n")
            buffered.writelines(pieces)
        self._child.stdin.close()
        if self._child.wait() != 0:
            raise ScriptFailed(discreet(self.said(), 15))
        return discreet(self.said())

    def check_settings(self, names: Iterable[str]) -> None:
        """A server starts with an unknown setting that has a dot in its name, as stock must."""
        known = self.ask("SELECT lower(name) FROM pg_settings").split()
        for name in names:
            if name.startswith("bufscale.") and name not in known:
                raise Failure(f"{name}: the server in {self.cluster.install.prefix} has no such "
                              "setting. Check its spelling, and --patched.")

    def backends(self, application: str) -> dict[int, str]:
        """Those that have sent a query: by process id, what follows the application's name."""
        answer = self.ask("SELECT pid || ':' || split_part(application_name, ' ', 2) "
                          f"{_CLIENTS}{literal(application)} AND query <> ''")
        return {int(pid): rest for pid, rest in (word.split(":") for word in answer.split())}

    def waits(self, application: str) -> Counter[str]:
        """What its backends are doing now."""
        return Counter(self.ask("SELECT coalesce(wait_event_type || ':' || wait_event, 'CPU') "
                                f"{_CLIENTS}{literal(application)}").split())

    def idle_since(self, application: str) -> dict[int, float] | None:
        """By client, the date since which its backend is idle. None if any of them is at work.

        It is 0 for one that waits within a statement, for its client or for a lock.
        """
        rows = [row.split("|") for row in self.ask(
            "SELECT split_part(application_name, ' ', 2), CASE "
            "WHEN state LIKE 'idle%' THEN extract(epoch FROM state_change) "
            "WHEN wait_event_type IN ('Client', 'Lock', 'BufferPin') THEN 0 END "
            f"{_CLIENTS}{literal(application)} AND leader_pid IS NULL").split()]
        if not all(since for _, since in rows):
            return None
        return {int(client): float(since) for client, since in rows}

    def new_pages(self) -> tuple[int, int]:
        """The pages found in the pool, and read, that backends reported since the last call."""
        answer = self.ask("SELECT pg_stat_get_db_blocks_hit(oid), "
                          "pg_stat_get_db_blocks_fetched(oid) - pg_stat_get_db_blocks_hit(oid) "
                          f"FROM pg_database WHERE datname = {literal(self.cluster.database)}")
        hits, reads = map(int, answer.split("|"))
        before, self._pages = self._pages, (hits, reads)
        return hits - before[0], reads - before[1]

    def reload(self, name: str, value: str) -> None:
        """Change a setting, and wait until the server has told its backends."""
        quoted = name.replace('"', '""')
        loaded = self.ask(f'ALTER SYSTEM SET "{quoted}" = {literal(value)}; '
                          "SELECT pg_conf_load_time() WHERE pg_reload_conf()")
        wait("the server to reload its settings",
             lambda: self.ask("SELECT pg_conf_load_time()") != loaded)


def watch(cluster: Cluster) -> Session:
    """A session in another database, so that its own reads are not counted."""
    return Session(cluster, "template1")


def ask(cluster: Cluster, sql: str) -> str:
    """In a session of its own."""
    with contextlib.closing(Session(cluster)) as session:
        return session.ask(sql)


def ask_all(sessions: Sequence[Session], sql: str) -> list[str]:
    """Have all of them work at once."""
    for session in sessions:
        session.send(sql)
    return [session.receive() for session in sessions]
