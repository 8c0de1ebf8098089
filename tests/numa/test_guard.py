"""The memory guard keeps a server alive where stock is killed. run.py runs these."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

import harness
import test_huge_pages
import test_memory
from bufscale import process
from bufscale.cluster import Install
from database import ServerError
from harness import BLOCK, CGROUP, MB

LIMIT = 600 * MB
FITTING = LIMIT * 70 // 100

# A backend that takes so many megabytes, a megabyte at a time, and keeps them until it ends.
TAKE = """
    SET work_mem = '2GB';
    BEGIN;
    DECLARE held CURSOR FOR WITH kept AS MATERIALIZED (
        SELECT repeat(repeat('x', 1 << 10), 1 << 10) || i, pg_sleep({pause})
        FROM generate_series(1, {megabytes}) i) SELECT FROM kept;
    MOVE ALL IN held"""


class Guarded:
    """What must hold under each kind of limit."""

    machine = test_memory.ONE_NODE
    needs_stock = True
    limit_file: Path
    no_limit = "max"
    busy_seconds = 20

    def setUp(self) -> None:
        super().setUp()
        self.settings.update(bgwriter_delay="200ms", max_connections=20, max_worker_processes=0,
                             max_locks_per_transaction=64, io_method="sync", max_wal_size="8MB",
                             min_wal_size="2MB")
        self.addCleanup(self.limit_file.write_text, self.no_limit)

    def begin(self, pool: int, stock: bool = False, limit: int = LIMIT) -> None:
        self.server.stop()
        self.server.log.unlink(missing_ok=True)
        self.server.forget_pages()
        self.limit_file.write_text(str(limit))
        self.settings["shared_buffers"] = pool // BLOCK
        prefix = os.environ["BUFSCALE_STOCK_PREFIX" if stock else "BUFSCALE_PREFIX"]
        install = Install(Path(prefix))
        # If the group paid for the program's pages, it would crawl for minutes before any kill.
        program = install.program("postgres")
        for file in (program, *re.findall(r"=> (/\S+)", process.output(["ldd", program]))):
            Path(file).read_bytes()
        self.server.start(install, wrapper=harness.IN_CGROUP)
        self.db = self.connect()

    def pool(self) -> tuple[int, str]:
        buffers, state = self.db.rows("SELECT active_buffers, state FROM bufscale_pool")[0]
        return buffers * BLOCK, state

    def said(self) -> list[str]:
        return re.findall(r"memory guard (.*)", self.server.log.read_text())

    def assert_killed(self, work) -> None:
        with self.assertRaises(ServerError):
            work()
        self.wait_for(lambda: "terminated by signal 9" in self.server.log.read_text())
        self.wait_for(lambda: self.server.log.read_text().count(harness.READY) == 2)

    def assert_alive(self) -> None:
        self.assertNotIn("terminated by signal", self.server.log.read_text())

    def read_and_sort(self) -> None:
        self.fill(800 * MB)
        self.db.rows("SET work_mem = '150MB'; SELECT count(*) FROM (SELECT repeat('x', 100000) || i"
                     " FROM generate_series(1, 1200) i ORDER BY -i OFFSET 0) sorted")

    def take_memory(self, total: int, pause: float = 0.02) -> list:
        """Three backends take that much, one after the other, and each commits a row."""
        sessions = [self.connect() for _ in range(3)]
        for session in sessions:
            session.rows("INSERT INTO pgbench_history (aid) VALUES (-1)")
            session.rows(TAKE.format(pause=pause, megabytes=total // MB // len(sessions)))
        return sessions

    def test_a_pool_that_is_larger_than_the_limit(self):
        self.begin(1024 * MB, stock=True)
        self.assert_killed(self.read_and_sort)

        self.begin(1024 * MB)
        self.read_and_sort()
        self.assert_alive()
        self.assertRegex("\n".join(self.said()),
                         r"^holds the buffer pool at 2\d\d MB, since 1024 MB do not fit.* 600 MB$")

    def test_backends_that_come_to_need_much(self):
        self.begin(FITTING, stock=True)
        self.fill(FITTING)
        self.assert_killed(lambda: self.take_memory(LIMIT * 45 // 100))

        self.begin(FITTING)
        self.db.rows("DELETE FROM pgbench_history")
        self.fill(FITTING)
        sessions = self.take_memory(LIMIT * 45 // 100)
        self.assertLess(self.pool()[0], LIMIT // 2)
        for session in sessions:
            session.close()
        self.wait_for(lambda: self.pool() == (FITTING, "steady"))
        self.assert_alive()
        self.assertEqual(self.db.value("SELECT count(*) FROM pgbench_history"), 3)
        self.assertGreater(self.db.value("SELECT guard_shrinks FROM bufscale_metrics"), 0)

    def test_the_kernels_cache_is_no_pressure(self):
        self.begin(140 * MB, limit=220 * MB)
        self.fill(140 * MB)
        # The data directory is on tmpfs, so other files have to fill the cache.
        subprocess.run([*harness.IN_CGROUP, "sh", "-c", "find /usr/bin /usr/lib/gcc -type f"
                        " -size +1M -exec cat {} + 2>/dev/null | head -c 150M >/dev/null"],
                       check=True)
        cache = re.findall(r"(?m)^(?:in)?active_file (\d+)", (CGROUP / "memory.stat").read_text())
        self.assertGreater(sum(map(int, cache)), 25 * MB)
        harness.pgbench(self.server, "-n", "-c4", "--rate=20", f"--time={self.busy_seconds}")
        self.assertEqual((self.pool(), self.said()), ((140 * MB, "steady"), []))

    def test_a_limit_that_changes(self):
        pool = 128 * MB
        self.begin(pool, limit=400 * MB)
        self.fill(pool)
        # The kernel kills at once for a limit below what is in use, so each step is a small one.
        for limit in range(200, 120, -8):
            self.limit_file.write_text(str(limit * MB))
            self.wait_for(lambda: self.db.value(
                f"SELECT count(*) FROM bufscale_pool WHERE memory_limit_bytes = {limit * MB}"
                " AND active_buffers = target_buffers - withheld_buffers"))
        self.assertLess(self.pool()[0], 100 * MB)
        self.limit_file.write_text(str(400 * MB))
        self.wait_for(lambda: self.pool() == (pool, "steady"))
        self.assert_alive()


class Version2(Guarded, test_huge_pages.HugeCase):
    limit_file = test_memory.MemoryMax.limit_file

    def test_reserved_huge_pages_are_left_alone(self):
        self.use_huge_pages({0: 100})
        self.begin(128 * MB, limit=100 * MB)
        self.fill(128 * MB)
        self.assertEqual((self.pool(), self.said()), ((128 * MB, "steady"), []))


class Version1(Guarded, test_huge_pages.HugeCase):
    setup = test_memory.Version1.setup
    limit_file = test_memory.Version1.limit_file
    no_limit = test_memory.Version1.no_limit
