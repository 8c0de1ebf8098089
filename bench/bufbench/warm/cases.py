"""What is measured. A case gives each of its figures for two sides, one right after the other."""

from __future__ import annotations

import math
import os
import re
import signal
import time
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence, TypeVar

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import PAGE_LIST, Cluster

from .. import client, filler
from ..cold import cache
from ..machine import MB, PAGE_SIZE
from ..sides import Build
from .lookups import Lookup, Table

COLD_CASES, FULL_POOL = ("restart", "crash", "promotion", "others"), "full-pool"
ROWS_PER_KEY = 267  # so about one page in eight is in the working set
BYTES_PER_KEY = ROWS_PER_KEY * 400  # of both tables, with their indexes and some room to spare
LEAST_LOOKUPS = 100  # for a 99th percentile

_STOCK_LIST = "autoprewarm.blocks"
_FIRST_SAVE_SECONDS = 10  # as in warm_start.c
_SETTINGS = {"autovacuum": "off", "log_line_prefix": "%n "}
_LOAD_SETTINGS = {"fsync": "off", "wal_level": "minimal", "max_wal_senders": "0"}

_Result = TypeVar("_Result")


class Pair(NamedTuple):
    reference: float
    warm: float  # with the warm start


def _both(measure: Callable[[bool], _Result], warm_first: bool) -> tuple[_Result, _Result]:
    """The reference's result comes first, whichever ran first."""
    results = {warm: measure(warm) for warm in (warm_first, not warm_first)}
    return results[False], results[True]


def _p99(lookups: Sequence[Lookup]) -> float:
    return sorted(one.ms for one in lookups)[math.ceil(0.99 * len(lookups)) - 1]


class _Stage:
    """One data directory, on which both builds take their turns."""

    def __init__(self, cluster: Cluster, builds: Sequence[Build],
                 settings: Mapping[str, Mapping[str, str]], pool_pages: int, schema: str) -> None:
        """`settings` are the user's, by build."""
        self._cluster, self._builds, self._settings = cluster, builds, settings
        self._pool_pages = pool_pages
        cluster.initdb("--wal-segsize=1")  # a promotion copies a segment
        cluster.settings = dict(_LOAD_SETTINGS)
        cluster.start()
        client.ask(cluster, schema)
        cluster.settings = {}  # a standby needs the control file to show the usual wal_level
        cluster.restart()
        cluster.stop()

    def _start(self, patched: bool, settings: Mapping[str, str] | None = None) -> None:
        build = self._builds[patched]
        self._cluster.log.unlink(missing_ok=True)
        self._cluster.settings = {**self._settings[build.name], **_SETTINGS, **(settings or {}),
                                  "shared_buffers": self._pool_pages}
        self._cluster.start(build.install)


class ColdCache(_Stage):
    """The cases in which a server starts with no file of its own in the kernel's cache."""

    def __init__(self, cluster: Cluster, builds: Sequence[Build],
                 settings: Mapping[str, Mapping[str, str]], keys: int, seconds: float) -> None:
        self._seconds, rows = seconds, keys * ROWS_PER_KEY
        self._set, self._other = Table("main", rows, keys), Table("other", rows // 4, rows // 4)
        # A lookup needs at most a leaf and a page of the table, so the pool holds the working set.
        super().__init__(cluster, builds, settings, 2 * keys + 1000,
                         self._set.sql + self._other.sql + "CREATE EXTENSION pg_buffercache")
        self._lists = {}
        for patched, name in enumerate((_STOCK_LIST, PAGE_LIST)):
            self._start_with(bool(patched), None, cold=False)
            self._set.look_up_each(cluster)
            if patched:
                self.pages, self._handed_over = client.ask(cluster, """
                    CREATE EXTENSION bufscale;
                    SELECT buffers_used, bufscale_page_list() FROM pg_buffercache_summary()
                    """).split("|")
            else:  # a worker that was late in starting would save none
                client.ask(cluster, "CREATE EXTENSION pg_prewarm; SELECT autoprewarm_dump_now()")
            cluster.stop()
            if not (cluster.datadir / name).exists():
                raise Failure(f"the server of {cluster.install.prefix} did not save {name}.")
            self._lists[bool(patched)] = (cluster.datadir / name).read_bytes()

    def _start_with(self, patched: bool, pages: bytes | None, cold: bool = True) -> float:
        """Start with this list of pages, and return the time at which that began."""
        data = self._cluster.datadir
        for name in (_STOCK_LIST, PAGE_LIST):
            (data / name).unlink(missing_ok=True)
        if pages:
            (file := data / (PAGE_LIST if patched else _STOCK_LIST)).write_bytes(pages)
            process.give_to_server(file)
        if cold:
            for file in filter(Path.is_file, data.rglob("*")):
                cache.evict_file(file)
        began = time.time()
        self._start(patched, {"shared_preload_libraries": "pg_prewarm"}
                    if pages and not patched else {})
        return began

    def _until_served(self, patched: bool, crash: bool) -> float:
        if crash:
            self._start_with(patched, None, cold=False)
            self._cluster.kill()
        began = self._start_with(patched, self._lists[patched])
        ended = self._set.look_up_each(self._cluster)
        self._cluster.stop()
        return ended - began

    def _after_promotion(self, warm: bool) -> float:
        (self._cluster.datadir / "standby.signal").touch()
        self._start_with(True, None)
        with client.Session(self._cluster) as session:
            if warm:
                session.ask(f"SELECT bufscale_warm('{self._handed_over}')")
            if session.ask("SELECT pg_promote()") != "t":
                raise Failure(f"the standby was not promoted:\n{client.log_end(self._cluster)}")
        done = self._set.look_up_for(self._cluster, self._seconds)
        self._cluster.stop()
        if not done:
            raise Failure("no lookup ended after the promotion. Try a longer --duration.")
        return len(done) / self._seconds

    def _on_other_data(self, warm: bool) -> list[Lookup]:
        """Those that ended after the warming are left out."""
        self._start_with(True, self._lists[True] if warm else None)
        done = self._other.look_up_for(self._cluster, self._seconds)
        self._cluster.stop()
        over = re.search(r"(?m)^([\d.]+) LOG: +warmed the cache", self._cluster.log.read_text())
        return [one for one in done if not over or one.ended < float(over[1])]

    def measure(self, case: str, warm_first: bool) -> dict[str, Pair]:
        if case == "others":
            sides = _both(self._on_other_data, warm_first)
            count = min(map(len, sides))  # so both have looked up the same keys
            if count < LEAST_LOOKUPS:
                return {}
            return {case: Pair(*(_p99(side[:count]) for side in sides)),
                    "others-count": Pair(count, count)}
        if case == "promotion":
            return {case: Pair(*_both(self._after_promotion, warm_first))}
        return {case: Pair(*_both(lambda warm: self._until_served(warm, case == "crash"),
                                  warm_first))}


class FullPool(_Stage):
    """What the list costs when it is long."""

    _TABLE = Table("small", 1000, 1000)

    def __init__(self, cluster: Cluster, builds: Sequence[Build],
                 settings: Mapping[str, Mapping[str, str]], pool_mb: int) -> None:
        super().__init__(cluster, builds, settings, pool_mb * MB // PAGE_SIZE,
                         f"{self._TABLE.sql} CREATE TABLE filler (); CREATE EXTENSION pg_prewarm; "
                         "CREATE EXTENSION pg_buffercache")

    def _slowest_while_saving(self, patched: bool) -> float:
        """In the second that ends with the save. The baseline waits for as long."""
        cluster = self._cluster
        cluster.settings["bufscale.warm_start"] = "on"
        cluster.write_settings()
        os.kill(cluster.pid, signal.SIGHUP)
        time.sleep(_FIRST_SAVE_SECONDS - 2)
        with self._TABLE.looked_up(cluster) as done:
            time.sleep(2)
            if patched:
                client.wait("the list to be saved", (cluster.datadir / PAGE_LIST).exists, 0.02)
        return max(one.ms for one in done if one.ended > done[-1].ended - 1)

    def _turn(self, patched: bool) -> tuple[float, float, float]:
        cluster = self._cluster
        cluster.forget_pages()
        # The first save must wait until the pool is full. With workers, filling takes longer.
        self._start(patched, {"bufscale.warm_start": "off", "io_method": "sync"})
        filler.fill(cluster)
        slowest = self._slowest_while_saving(patched)
        began = time.monotonic()
        cluster.stop()
        stopped = time.monotonic()
        self._start(patched)
        client.ask(cluster, "SELECT FROM small WHERE id = 0")
        started = time.monotonic()
        cluster.stop()
        return stopped - began, started - stopped, slowest

    def measure(self, _case: str, warm_first: bool) -> dict[str, Pair]:
        return dict(zip(("stop", "start", "saving"), map(Pair, *_both(self._turn, warm_first))))
