"""One data directory, which each case starts with settings of its own. Sizes are in megabytes."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Mapping

from bufscale import paths, process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

from .. import client, logs, machine
from ..machine import MB, PAGES_PER_MB
from ..sides import Build

CLIENTS = 4

Span = tuple[float, float]  # a start and an end, in seconds since 1970


@dataclass
class Tpcb:
    """One run of it."""

    balances: list[int]  # before it
    committed: list[Span] = field(default_factory=list)


class Server:
    def __init__(self, cluster: Cluster, settings: Mapping[str, Mapping[str, str]],
                 large_mb: int) -> None:
        """`settings` are the user's, by build."""
        self.cluster, self._settings = cluster, settings
        self.large_mb, self.small_mb = large_mb, large_mb // 8
        # pgbench's tables fill about 3/4 of the large pool, and "hot" about 3/4 of the small one.
        self.scale, self.hot_mb = 100 * large_mb // 2048, 200 * large_mb // 2048

    def ask(self, sql: str) -> str:
        return client.ask(self.cluster, sql)

    def load(self, build: Build) -> None:
        self.cluster.initdb()
        self.start(build)
        self.ask("CREATE EXTENSION bufscale; CREATE EXTENSION pg_buffercache; "
                 "CREATE EXTENSION pg_prewarm")
        process.run([build.install.program("pgbench"), "-iq", f"--scale={self.scale}"],
                    env=self.cluster.env)
        for table, megabytes in (("filler", self.large_mb // 2), ("hot", self.hot_mb)):
            self._empty_table(table, megabytes)
        self.cluster.stop()

    def _empty_table(self, name: str, megabytes: int) -> None:
        """Its pages are holes in files of at most a gigabyte."""
        path = self.ask(f"CREATE TABLE {name} (); SELECT pg_relation_filepath('{name}')")
        for segment, start in enumerate(range(0, megabytes, 1024)):
            file = self.cluster.datadir / (f"{path}.{segment}" if segment else path)
            file.touch()
            process.give_to_server(file)
            os.truncate(file, min(1024, megabytes - start) * MB)

    def start(self, build: Build, settings: Mapping[str, str] | None = None) -> None:
        self.cluster.stop()
        self.cluster.log.unlink(missing_ok=True)
        self.cluster.forget_pages()
        self.cluster.settings = {"shared_buffers": f"{self.large_mb}MB", "max_wal_size": "8GB",
                                 "autovacuum": "off", **self._settings[build.name],
                                 **(settings or {})}
        self.cluster.start(build.install)

    def fill(self) -> None:
        """Use every buffer of the large pool, and leave the benchmark's pages in it."""
        self.ask("SELECT pg_prewarm('filler'), pg_prewarm('pgbench_accounts'), "
                 "pg_prewarm('pgbench_accounts_pkey')")

    def request(self, megabytes: int) -> None:
        self.cluster.settings["bufscale.pool_size"] = f"{megabytes}MB"
        self.cluster.write_settings()
        os.kill(self.cluster.pid, signal.SIGHUP)

    def wait_for(self, condition: str) -> None:
        with client.Session(self.cluster) as session:
            client.wait(f"bufscale_pool to show {condition}",
                        lambda: session.ask(f"SELECT {condition} FROM bufscale_pool") == "t",
                        pause=0.02, patience=600)

    def resize(self, megabytes: int) -> Span:
        began = time.time()
        self.request(megabytes)
        self.wait_for(f"active_buffers = {megabytes * PAGES_PER_MB} AND state = 'steady'")
        return began, time.time()

    def memory(self) -> int:
        """The bytes that the kernel has allocated for the server's shared memory.

        Only root may ask about one segment. Others get the machine's total, of which only
        differences mean anything, and only on a quiet machine.
        """
        if os.geteuid() != 0:
            return machine.shared_memory()
        process_dir = Path(f"/proc/{self.cluster.pid}")
        mapping = re.findall(r"(?m)^(\S+) rw-s .* /(?:dev/zero|anon_hugepage) ",
                             (process_dir / "maps").read_text())[0]
        return 512 * os.stat(process_dir / "map_files" / mapping).st_blocks

    def balances(self) -> list[int]:
        return [int(self.ask(f"SELECT sum({table[0]}balance) FROM pgbench_{table}"))
                for table in ("accounts", "tellers", "branches")]

    @contextlib.contextmanager
    def tpcb(self, crash: bool = False) -> Iterator[Tpcb]:
        """Its commits are known after the `with` block. Without a crash, none may fail."""
        self.ask("TRUNCATE pgbench_history")
        run = Tpcb(self.balances())
        with paths.scratch_dir(self.cluster.datadir.parent) as home, process.spawn(
                [self.cluster.install.program("pgbench"), "--no-vacuum", "--protocol=prepared",
                 f"--client={CLIENTS}", "--time=36000", "--log", f"--log-prefix={home}/log"],
                env=self.cluster.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pgbench:
            yield run
            if not crash:
                pgbench.send_signal(signal.SIGALRM)  # its time is up
            output = pgbench.communicate()[0]
            if not crash and (pgbench.returncode or "failed transactions: 0 " not in output):
                raise Failure(f"pgbench failed:\n{output}")
            for line in logs.lines(list(home.iterdir())):
                _, _, latency, _, seconds, microseconds = map(int, line.split())
                end = seconds + microseconds / 1e6
                run.committed.append((end - latency / 1e6, end))
