"""Tables of 200-byte rows, and one client that looks them up by keys in a fixed random order."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import time
from typing import Iterator, NamedTuple

from bufscale import paths, process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

from .. import client, logs


class Lookup(NamedTuple):
    ended: float  # in seconds since 1970
    ms: float


class Table(NamedTuple):
    name: str
    rows: int
    keys: int  # that the client looks up, before it begins again

    @property
    def sql(self) -> str:
        return (f"BEGIN; CREATE TABLE {self.name} (id int, pad text); "
                f"INSERT INTO {self.name} SELECT generate_series(0, {self.rows - 1}), "
                f"repeat('x', 196); ALTER TABLE {self.name} ADD PRIMARY KEY (id); COMMIT; "
                f"VACUUM (FREEZE, ANALYZE) {self.name};")

    @contextlib.contextmanager
    def looked_up(self, cluster: Cluster, once: bool = False) -> Iterator[list[Lookup]]:
        """Each key once, or for as long as a `with` block lasts. The list is filled at its end."""
        done: list[Lookup] = []
        with paths.scratch_dir() as home:  # not on the disk that is measured
            (home / "script").write_text(
                f"\\set id permute(:n % {self.keys}, {self.rows}, 1)\n\\set n :n + 1\n"
                f"SELECT pad FROM {self.name} WHERE id = :id;\n")
            with process.spawn(
                    [cluster.install.program("pgbench"), "--no-vacuum", "--protocol=prepared",
                     "--file=script", "--define=n=0", "--log", "--log-prefix=log",
                     f"--transactions={self.keys}" if once else "--time=36000"], cwd=home,
                    env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pgbench:
                # From when it has its log, it takes the signal for the end of its time.
                client.wait("pgbench to start",
                            lambda: any(home.glob("log.*")) or pgbench.poll() is not None)
                yield done
                if not once:
                    pgbench.send_signal(signal.SIGALRM)
                output = pgbench.communicate()[0]
            if pgbench.returncode:
                raise Failure(f"pgbench failed:\n{output}")
            for line in logs.lines(list(home.glob("log.*"))):
                _, _, latency, _, seconds, microseconds = map(int, line.split())
                done.append(Lookup(seconds + microseconds / 1e6, latency / 1000))

    def look_up_each(self, cluster: Cluster) -> float:
        """Return the time at which the last lookup ended."""
        with self.looked_up(cluster, once=True) as done:
            pass
        return done[-1].ended

    def look_up_for(self, cluster: Cluster, seconds: float) -> list[Lookup]:
        with self.looked_up(cluster) as done:
            time.sleep(seconds)
        return done
