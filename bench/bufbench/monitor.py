"""One lasting session with a server, for questions that must cost next to nothing."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections import Counter
from typing import Iterator

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

PATIENCE = 120  # seconds for clients to connect or finish, and for a reload

_CLIENTS = "FROM pg_stat_get_activity(NULL) WHERE split_part(application_name, ' ', 1) = "


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


class Monitor:
    def __init__(self, cluster: Cluster, psql: subprocess.Popen[str]) -> None:
        self.cluster = cluster
        self._psql = psql
        self._pages = (0, 0)

    def ask(self, query: str) -> str:
        """For statements that print one line in all."""
        assert self._psql.stdin and self._psql.stdout and self._psql.stderr
        with contextlib.suppress(BrokenPipeError):  # unbuffered, or closing would fail again
            os.write(self._psql.stdin.fileno(), f"{query};\n".encode(errors="replace"))
        answer: str = self._psql.stdout.readline()
        if not answer:
            raise Failure(f"the {self.cluster.datadir.name} server failed: "
                          f"{self._psql.stderr.read().strip()}\n"
                          f"Its log ends:\n{process.tail(self.cluster.log, 10)}")
        return answer.rstrip("\n")

    def backends(self, application: str) -> dict[int, str]:
        """Those that have sent a query: by process id, what follows the application's name."""
        answer = self.ask("SELECT string_agg(pid || ':' || split_part(application_name, ' ', 2), "
                          f"' ') {_CLIENTS}{literal(application)} AND query <> ''")
        return {int(pid): rest for pid, rest in (word.split(":") for word in answer.split())}

    def waits(self, application: str) -> Counter[str]:
        """What its backends are doing now."""
        return Counter(self.ask(
            "SELECT string_agg(coalesce(wait_event_type || ':' || wait_event, 'CPU'), ' ') "
            f"{_CLIENTS}{literal(application)}").split())

    def new_pages(self) -> tuple[int, int]:
        """The pages found in the pool, and read, that backends reported since the last call."""
        answer = self.ask("SELECT pg_stat_get_db_blocks_hit(oid), "
                          "pg_stat_get_db_blocks_fetched(oid) - pg_stat_get_db_blocks_hit(oid) "
                          "FROM pg_database WHERE datname = 'postgres'")
        hits, reads = map(int, answer.split("|"))
        before, self._pages = self._pages, (hits, reads)
        return hits - before[0], reads - before[1]

    def reload(self, name: str, value: str) -> None:
        """Change a setting, and wait until the server has told its backends."""
        quoted = name.replace('"', '""')
        loaded = self.ask(f'ALTER SYSTEM SET "{quoted}" = {literal(value)}; '
                          "SELECT pg_conf_load_time() WHERE pg_reload_conf()")
        deadline = time.monotonic() + PATIENCE
        while self.ask("SELECT pg_conf_load_time()") == loaded:
            if time.monotonic() > deadline:
                raise Failure(f"the server did not reload its settings in {PATIENCE} s.")
            time.sleep(0.001)


@contextlib.contextmanager
def watch(cluster: Cluster) -> Iterator[Monitor]:
    """The session is in another database, so that its own reads are not counted."""
    pipe = subprocess.PIPE
    env = {**cluster.env, "PGDATABASE": "template1", "PGCLIENTENCODING": "UTF8",
           "PGOPTIONS": "-c client_min_messages=error"}
    with process.spawn(
            [cluster.install.program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1"],
            env=env, stdin=pipe, stdout=pipe, stderr=pipe) as psql:
        yield Monitor(cluster, psql)
