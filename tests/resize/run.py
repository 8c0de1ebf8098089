#!/usr/bin/env python3
"""Change the size of a large pool, and measure what that takes. See docs/testing.md."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import support  # noqa: E402, F401
from bufscale import paths, process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cli import Failure, run_main, say  # noqa: E402
from bufscale.cluster import Cluster, Install  # noqa: E402
from torture.libpq import Connection  # noqa: E402

BLOCK, MB, GB = 2**13, 2**20, 2**30
LARGE, SMALL, HOT, DIRTY = 2 * GB, 256 * MB, 200 * MB, 1536 * MB
HIGH_CEILING = 64 * GB
SCALE, CLIENTS = 100, 4
QUIET_SECONDS = 10  # of load without a change, at each size
LEAST_RETURNED, MOST_SLOWER_MS = 0.95, 50

SETTINGS = {"shared_buffers": LARGE // BLOCK, "max_wal_size": "8GB", "autovacuum": False}
PAGES = {"4kB": {"huge_pages": "off"}, "transparent": {"huge_pages": "try"},
         "reserved": {"huge_pages": "on"}}


def meminfo(key):
    """In bytes, or as a count if the kernel gives no unit."""
    number, unit = re.search(rf"(?m)^{key}: +(\d+)( kB)?",
                             Path("/proc/meminfo").read_text()).groups()
    return int(number) * (1024 if unit else 1)


def memory(server):
    """The bytes that the kernel has allocated for the server's shared memory.

    Only root may ask about one segment. Others get the machine's total, of which only
    differences mean anything, and only on a quiet machine.
    """
    if os.geteuid() != 0:
        huge = meminfo("HugePages_Total") - meminfo("HugePages_Free")
        return meminfo("Shmem") + huge * meminfo("Hugepagesize")
    mapping = re.search(r"(?m)^(\S+) rw-s .* /(dev/zero|anon_hugepage) ",
                        Path(f"/proc/{server.pid}/maps").read_text())[1]
    return 512 * os.stat(f"/proc/{server.pid}/map_files/{mapping}").st_blocks


class Trial:
    """One data directory, which each case starts with settings of its own."""

    def __init__(self, server, stock, scratch):
        self.server, self.patched, self.stock, self.scratch = server, server.install, stock, scratch
        self.misses = []

    def load_data(self):
        say(f"Loading pgbench's tables at scale {SCALE}")
        self.server.initdb()
        self.start()
        self.server.sql("CREATE EXTENSION bufscale; CREATE EXTENSION pg_buffercache;"
                        " CREATE EXTENSION pg_prewarm")
        process.run([self.patched.program("pgbench"), "-iq", f"--scale={SCALE}"],
                    env=self.server.env)
        for table, size in (("filler", LARGE // 2), ("hot", HOT)):
            path = self.server.sql(f"CREATE TABLE {table} ();"
                                   f" SELECT pg_relation_filepath('{table}')")
            os.truncate(self.server.datadir / path, size)

    def start(self, install=None, **settings):
        self.server.stop()
        self.server.log.unlink(missing_ok=True)
        self.server.settings = {**SETTINGS, **settings}
        self.server.start(install or self.patched)

    def report(self, line, good=True):
        print(line + ("" if good else "  <-- MISSED"), flush=True)
        if not good:
            self.misses.append(line)

    def fill(self):
        """Use every buffer of the large pool, and leave the benchmark's pages in it."""
        self.server.sql("SELECT pg_prewarm('filler'), pg_prewarm('pgbench_accounts'),"
                        " pg_prewarm('pgbench_accounts_pkey')")

    def ask_for(self, size):
        self.server.settings["bufscale.pool_size"] = size // BLOCK
        self.server.write_settings()
        os.kill(self.server.pid, signal.SIGHUP)

    def wait_for(self, condition):
        deadline = time.monotonic() + 600
        with Connection(self.server) as db:
            while db.value(f"SELECT {condition} FROM bufscale_pool") != "t":
                if time.monotonic() > deadline:
                    raise Failure(f"still not {condition}: {db.query('TABLE bufscale_pool')}")
                time.sleep(0.02)

    def resize(self, size):
        """Returns when the change began and ended."""
        began = time.time()
        self.ask_for(size)
        self.wait_for(f"active_buffers = {size // BLOCK} AND state = 'steady'")
        return began, time.time()

    @contextlib.contextmanager
    def tpcb(self, crash=False):
        """Run TPC-B. Afterwards the list has the start and the end of each committed transaction.

        Unless the server is to crash, no transaction may fail.
        """
        self.server.sql("TRUNCATE pgbench_history")
        self.balances = self.sums()
        done = []
        with paths.scratch_dir(self.scratch) as logs, process.spawn(
                [self.patched.program("pgbench"), "--no-vacuum", "--protocol=prepared",
                 f"--client={CLIENTS}", "--time=3600", "--log", f"--log-prefix={logs}/log"],
                env=self.server.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pgbench:
            yield done
            if not crash:
                if pgbench.poll() is not None:
                    raise Failure(f"pgbench has failed:\n{pgbench.stdout.read()}")
                pgbench.send_signal(signal.SIGALRM)  # its time is up
            output = pgbench.communicate()[0]
            if not crash and (pgbench.returncode or "failed transactions: 0 " not in output):
                raise Failure(f"transactions failed:\n{output}")
            for line in next(logs.glob("log.*")).read_text().splitlines():
                _, _, latency, _, seconds, microseconds = map(int, line.split())
                end = seconds + microseconds / 1e6
                done.append((end - latency / 1e6, end))

    def sums(self):
        return [int(self.server.sql(f"SELECT sum({table[0]}balance) FROM pgbench_{table}"))
                for table in ("accounts", "tellers", "branches")]

    def check_commits(self, committed):
        """Each client may have had one more commit, of which it never heard."""
        rows, delta = map(int, self.server.sql(
            "SELECT count(*), coalesce(sum(delta), 0) FROM pgbench_history").split("|"))
        changes = [now - before for now, before in zip(self.sums(), self.balances)]
        self.report(f"  {committed:,} commits acknowledged, {rows:,} stored; the balances changed"
                    f" by {changes}, the history says {delta}",
                    0 < committed <= rows <= committed + CLIENTS and changes == [delta] * 3)

    def under_load(self, pages, dirty=False):
        reserved = meminfo("HugePages_Free") * meminfo("Hugepagesize") > LARGE * 1.1
        if pages != "4kB" and reserved != (pages == "reserved"):
            say(f"Skipping {pages} huge pages: the machine has{'' if reserved else ' too few'}"
                " reserved ones")
            return
        self.start(**PAGES[pages])
        self.fill()
        if dirty:
            self.server.sql(f"""
                CREATE UNLOGGED TABLE dirty (pad text) WITH (fillfactor = 10);
                INSERT INTO dirty SELECT repeat('x', 500)
                    FROM generate_series(1, {DIRTY // BLOCK})""")
        if pages == "transparent":
            if "huge pages off" in process.tail(self.server.log):
                say("Skipping transparent huge pages: the system gives none")
                return
            self.wait_for(f"huge_page_bytes > {LARGE * 0.98}")

        def quiet():
            began = time.time()
            time.sleep(QUIET_SECONDS)
            return began, time.time()

        with self.tpcb() as done:
            time.sleep(2)
            spans = {"at 2GB": quiet()}
            before = memory(self.server)
            spans["shrinking"] = self.resize(SMALL)
            returned = (before - memory(self.server)) / (LARGE - SMALL)
            spans["at 256MB"] = quiet()
            spans["growing"] = self.resize(LARGE)
            spans["at 2GB again"] = quiet()

        self.report(f"TPC-B, {CLIENTS} clients, from 2GB to 256MB and back, on {pages} pages"
                    + (f", with {DIRTY // MB}MB of dirty pages" if dirty else ""))
        slowest = {}
        for name, (began, ended) in spans.items():
            times = [end - start for start, end in done if start < ended and end > began]
            slowest[name] = 1000 * max(times)
            self.report(f"  {name:<13}{ended - began:6.1f} s{len(times) / (ended - began):8,.0f}"
                        f" tps, slowest {slowest[name]:.1f} ms")
        slower = max(slowest.pop("shrinking"), slowest.pop("growing")) - max(slowest.values())
        self.report(f"  the slowest during a change, less the slowest without: {slower:+.1f} ms",
                    slower <= MOST_SLOWER_MS)
        self.report(f"  memory returned: {returned:.1%}", returned >= LEAST_RETURNED)
        self.check_commits(len(done))
        self.server.sql("DROP TABLE IF EXISTS dirty")

    def killed(self):
        for first, then in ((LARGE, SMALL), (SMALL, LARGE)):
            self.start(**{"bufscale.pool_size": first // BLOCK})
            self.fill()
            with self.tpcb(crash=True) as done:
                time.sleep(QUIET_SECONDS / 2)
                self.ask_for(then)
                self.wait_for(f"abs(active_buffers - {first // BLOCK}) > {GB // 2 // BLOCK}")
                self.server.kill()
            last = re.findall(r"bufscale: (resiz\w+) the pool", self.server.log.read_text())[-1]
            self.report(f"Killed between {first // MB}MB and {then // MB}MB, and recovered by"
                        " stock", last == "resizing")
            self.server.start(self.stock)
            self.check_commits(len(done))

    def hot_set(self):
        self.start()
        self.fill()
        self.server.sql("SELECT pg_prewarm('hot') FROM generate_series(1, 3)")
        began, ended = self.resize(SMALL)
        left = BLOCK * int(self.server.sql("SELECT count(*) FROM pg_buffercache"
                                           " WHERE relfilenode = pg_relation_filenode('hot')"))
        self.report(f"A hot set of {HOT // MB}MB, after {ended - began:.1f} s of shrinking to"
                    f" 256MB: {left / HOT:.1%} is in the pool", left >= 0.99 * HOT)

    def ceiling(self):
        used = {}
        for ceiling in (GB, HIGH_CEILING):
            self.server.stop()
            base, began = 0 if os.geteuid() == 0 else meminfo("Shmem"), time.monotonic()
            self.start(**{"shared_buffers": ceiling // BLOCK, "bufscale.pool_size": "1GB"})
            started = time.monotonic() - began
            self.fill()
            with self.tpcb() as done:
                time.sleep(QUIET_SECONDS)
            self.server.sql("CHECKPOINT")
            began = time.monotonic()
            self.server.sql("CHECKPOINT")
            idle_checkpoint = time.monotonic() - began
            used[ceiling] = memory(self.server) - base
            self.report(f"A size of 1GB under a ceiling of {ceiling // GB}GB: starts in"
                        f" {started:.1f} s, {used[ceiling] // MB:,}MB of shared memory,"
                        f" {len(done) / QUIET_SECONDS:,.0f} tps, an idle checkpoint takes"
                        f" {idle_checkpoint:.2f} s")
        self.report("  a gigabyte of ceiling costs"
                    f" {(used[HIGH_CEILING] - used[GB]) / (HIGH_CEILING / GB - 1) / MB:.1f}MB")

        if meminfo("MemTotal") > HIGH_CEILING * 0.9:
            say("Skipping the shortage: this machine has the memory for the whole ceiling")
            return
        self.ask_for(HIGH_CEILING)
        self.wait_for("state = 'short of memory'")
        message = re.findall(r"WARNING: +(not enough memory .*)\n.*DETAIL: +(.*)",
                             self.server.log.read_text())
        self.report(f"  growing to the ceiling: {message}", len(message) == 1)

        # The size that was refused must not get in by way of a crash.
        os.kill(int(self.server.sql("SELECT pid FROM pg_stat_activity"
                                    " WHERE backend_type = 'checkpointer'")), signal.SIGKILL)
        while self.server.log.read_text().count("ready to accept connections") < 2:
            if not self.server.running:
                raise Failure(f"the server did not come back:\n{process.tail(self.server.log)}")
            time.sleep(0.1)
        size = BLOCK * int(self.server.sql("SELECT active_buffers FROM bufscale_pool"))
        self.report(f"  after a crash it has {size // MB:,}MB", size < meminfo("MemAvailable"))
        self.resize(2 * GB)


CASES = {**{pages: lambda trial, pages=pages: trial.under_load(pages) for pages in PAGES},
         "dirty": lambda trial: trial.under_load("4kB", dirty=True),
         "killed": Trial.killed, "hot-set": Trial.hot_set, "ceiling": Trial.ceiling}


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"only some of: {' '.join(CASES)}")
    parser.add_argument("--prefix", type=Path, metavar="DIR",
                        help="the installation to test, instead of our optimised build")
    parser.add_argument("--stock-prefix", type=Path, metavar="DIR",
                        help="the stock installation that recovers, instead of ours")
    args = parser.parse_args()
    for case in set(args.cases) - set(CASES):
        parser.error(f"there is no case {case!r}; there are: {' '.join(CASES)}")
    if meminfo("MemAvailable") < 6 * GB:
        raise Failure("this needs 6GB of free memory.")

    patched = Install(args.prefix) if args.prefix else ensure_build(BuildSpec()).install
    stock = (Install(args.stock_prefix) if args.stock_prefix
             else ensure_build(BuildSpec(patched=False)).install)
    with paths.scratch_dir() as scratch, Cluster(patched, scratch / "data") as server:
        trial = Trial(server, stock, scratch)
        trial.load_data()
        for case in args.cases or CASES:
            CASES[case](trial)
    if trial.misses:
        raise Failure("missed:\n" + "\n".join(trial.misses))
    return 0


if __name__ == "__main__":
    run_main(main)
