"""What is measured. Each case is one run, so its figures have no intervals."""

from __future__ import annotations

import os
import re
import signal
import time

from bufscale import process
from bufscale.cli import Failure

from .. import client, machine
from ..machine import MB, PAGES_PER_MB
from ..report import size
from ..sides import Build
from .server import CLIENTS, Server, Span, Tpcb
from .tables import Figure, Figures, Phase

_HUGE_PAGES = {"4kB": "off", "transparent": "try", "reserved": "on", "dirty": "off"}
CASES = (*_HUGE_PAGES, "killed", "hot-set", "ceiling")

_HIGH_CEILING = 32  # times the large pool
_LEAST_RETURNED, _LEAST_KEPT, _MOST_SLOWER_MS = 0.95, 0.99, 50


class Cases:
    def __init__(self, server: Server, baseline: Build, patched: Build, seconds: float) -> None:
        self._server, self._baseline, self._patched = server, baseline, patched
        self._seconds, self._case = seconds, ""
        self.figures = Figures()

    def run(self, case: str) -> None:
        self._case = case
        {"killed": self._killed, "hot-set": self._hot_set,
         "ceiling": self._ceiling}.get(case, self._under_load)()

    def _note(self, measure: str, value: str, goal: str = "", met: bool = True) -> None:
        self.figures.others.append(Figure(self._case, measure, value, goal, met))

    def _leave_out(self, what: str, why: str) -> None:
        self.figures.left_out.append(f"{what} was not measured: {why}.")

    def _steady(self) -> Span:
        began = time.time()
        time.sleep(self._seconds)
        return began, time.time()

    def _check_commits(self, run: Tpcb) -> None:
        """Each client may have had one more commit, of which it never heard."""
        rows, delta = map(int, self._server.ask(
            "SELECT count(*), coalesce(sum(delta), 0) FROM pgbench_history").split("|"))
        heard = len(run.committed)
        self._note("transactions stored", f"{rows:,}", f"all {heard:,} that were acknowledged",
                   0 < heard <= rows <= heard + CLIENTS)
        agree = self._server.balances() == [before + delta for before in run.balances]
        self._note("balances agree with pgbench_history", "yes" if agree else "no", "yes", agree)

    def _under_load(self) -> None:
        server, case = self._server, self._case
        large, small = server.large_mb, server.small_mb
        _, free, page = machine.huge_pages()
        reserved = free * page > 1.1 * large * MB
        if case == "reserved" and not reserved:
            return self._leave_out(f"The case {case}", "too few huge pages are reserved")
        if case == "transparent" and reserved:
            return self._leave_out(f"The case {case}", "the server would use reserved huge pages")
        server.start(self._patched, {"huge_pages": _HUGE_PAGES[case]})
        server.fill()
        if case == "dirty":
            server.ask("CREATE UNLOGGED TABLE dirty (pad text) WITH (fillfactor = 10); "
                       "INSERT INTO dirty SELECT repeat('x', 500) "
                       f"FROM generate_series(1, {large * PAGES_PER_MB * 3 // 4})")
        if case == "transparent":
            if "huge pages off" in process.tail(server.cluster.log):
                return self._leave_out(f"The case {case}", "the system gives no such huge pages")
            server.wait_for(f"huge_page_bytes > {0.98 * large * MB}")

        with server.tpcb() as run:
            time.sleep(self._seconds / 5)
            spans = {f"at {size(large)}": self._steady()}
            before = server.memory()
            spans["shrinking"] = server.resize(small)
            returned = (before - server.memory()) / ((large - small) * MB)
            spans[f"at {size(small)}"] = self._steady()
            spans["growing"] = server.resize(large)
            spans[f"at {size(large)} again"] = self._steady()

        slowest = {}
        for name, (began, ended) in spans.items():
            times = [end - start for start, end in run.committed if start < ended and end > began]
            slowest[name] = 1000 * max(times)
            self.figures.phases.append(Phase(case, name, ended - began,
                                             len(times) / (ended - began), slowest[name]))
        slower = max(slowest.pop("shrinking"), slowest.pop("growing")) - max(slowest.values())
        self._note("slowest transaction while resizing, minus the slowest otherwise",
                   f"{slower:+.1f} ms", f"at most {_MOST_SLOWER_MS} ms", slower <= _MOST_SLOWER_MS)
        self._note("share of the freed memory that the kernel got back", f"{returned:.1%}",
                   f"at least {_LEAST_RETURNED:.0%}", returned >= _LEAST_RETURNED)
        self._check_commits(run)
        server.ask("DROP TABLE IF EXISTS dirty")

    def _killed(self) -> None:
        server = self._server
        for verb, first, then in (("shrinking", server.large_mb, server.small_mb),
                                  ("growing", server.small_mb, server.large_mb)):
            server.start(self._patched, {"bufscale.pool_size": f"{first}MB"})
            server.fill()
            with server.tpcb(crash=True) as run:
                time.sleep(self._seconds / 2)
                server.request(then)
                server.wait_for(f"abs(active_buffers - {first * PAGES_PER_MB}) > "
                                f"{server.large_mb * PAGES_PER_MB // 4}")
                server.cluster.kill()
            midway = re.findall(r"bufscale: (resiz\w+) the pool",
                                server.cluster.log.read_text())[-1] == "resizing"
            self._note(f"killed while {verb}, then recovered by {self._baseline.name}",
                       "yes" if midway else "killed too late", "yes", midway)
            server.start(self._baseline)
            self._check_commits(run)

    def _hot_set(self) -> None:
        server = self._server
        server.start(self._patched)
        server.fill()
        server.ask("SELECT pg_prewarm('hot') FROM generate_series(1, 3)")
        began, ended = server.resize(server.small_mb)
        kept = int(server.ask("SELECT count(*) FROM pg_buffercache WHERE relfilenode = "
                              "pg_relation_filenode('hot')")) / (server.hot_mb * PAGES_PER_MB)
        self._note(f"time to shrink to {size(server.small_mb)}", f"{ended - began:.1f} s")
        self._note(f"share of a much-read {size(server.hot_mb)} table still in the pool",
                   f"{kept:.1%}", f"at least {_LEAST_KEPT:.0%}", kept >= _LEAST_KEPT)

    def _ceiling(self) -> None:
        server = self._server
        pool, high = server.large_mb // 2, _HIGH_CEILING * server.large_mb
        used = {}
        for ceiling in (pool, high):
            server.cluster.stop()
            others, began = 0 if os.geteuid() == 0 else machine.shared_memory(), time.monotonic()
            server.start(self._patched, {"shared_buffers": f"{ceiling}MB",
                                         "bufscale.pool_size": f"{pool}MB"})
            where = f"a {size(pool)} pool with shared_buffers = {size(ceiling)}"
            self._note(f"{where}: time to start", f"{time.monotonic() - began:.1f} s")
            server.fill()
            with server.tpcb() as run:
                self._steady()
            self._note(f"{where}: TPC-B", f"{len(run.committed) / self._seconds:,.0f} tps")
            with client.Session(server.cluster) as session:
                session.ask("CHECKPOINT")
                began = time.monotonic()
                session.ask("CHECKPOINT")
                self._note(f"{where}: idle checkpoint", f"{time.monotonic() - began:.2f} s")
            used[ceiling] = (server.memory() - others) / MB
            self._note(f"{where}: shared memory", f"{used[ceiling]:,.0f}MB")
        self._note("memory that each unused GB of shared_buffers costs",
                   f"{(used[high] - used[pool]) / (high - pool) * 1024:.1f}MB")
        if machine.meminfo("MemTotal") > 0.9 * high * MB:
            self._leave_out("Growing beyond the machine's memory", f"{size(high)} might fit")
        else:
            self._shortage(high)

    def _shortage(self, too_much: int) -> None:
        server, log = self._server, self._server.cluster.log
        server.request(too_much)
        server.wait_for("state = 'short of memory'")
        warnings = len(re.findall(r"WARNING: +not enough memory .*\n.*DETAIL: ", log.read_text()))
        self._note(f"warnings in the log that {size(too_much)} does not fit", str(warnings), "1",
                   warnings == 1)

        def back() -> bool:
            if not server.cluster.running:
                raise Failure(f"the server did not come back:\n{client.log_end(server.cluster)}")
            return log.read_text().count("ready to accept connections") >= 2

        # The size that was refused must not get in by way of a crash.
        os.kill(int(server.ask("SELECT pid FROM pg_stat_activity "
                               "WHERE backend_type = 'checkpointer'")), signal.SIGKILL)
        client.wait("the server to recover", back, pause=0.1, patience=600)
        after = int(server.ask("SELECT active_buffers FROM bufscale_pool")) // PAGES_PER_MB
        self._note("size of the pool after a crash in that state", size(after),
                   "fits in free memory", after * MB < machine.available_memory())
        server.resize(server.large_mb)
