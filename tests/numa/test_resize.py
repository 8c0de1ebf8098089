"""Changing the size of the pool, where memory is placed, reserved or short. run.py runs these."""

from __future__ import annotations

import os
import re
import signal
from pathlib import Path

import harness
import kernel
from harness import BLOCK, CGROUP, MB

ALL = [0, 1, 2, 3]
HUGE = 2 * MB
LARGE, SMALL = 256 * MB // BLOCK, 32 * MB // BLOCK


def meminfo(key: str) -> int:
    return int(re.search(rf"(?m)^{key}: +(\d+)", Path("/proc/meminfo").read_text())[1])


class Resize(harness.Case):
    def setUp(self) -> None:
        super().setUp()
        self.settings.update(shared_buffers=LARGE, bgwriter_delay="50ms")

    def resize(self, buffers: int, state: str = "steady") -> int:
        """Returns the size that the pool has come to."""
        self.settings["bufscale.pool_size"] = buffers
        self.server.write_settings()
        os.kill(self.server.pid, signal.SIGHUP)
        self.wait_for(lambda: self.db.rows("SELECT target_buffers, state FROM bufscale_pool")
                      == [(buffers, state)])
        return self.db.value("SELECT active_buffers FROM bufscale_pool")

    def fill(self, buffers: int) -> None:
        self.empty_table("filler", buffers)
        self.db.rows(harness.read_blocks("filler", f"SELECT generate_series(0, {buffers - 1})"))

    def look_at_every_page(self) -> None:
        for view in ("pg_buffercache_numa", "pg_shmem_allocations_numa", "bufscale_placement"):
            self.connect().value(f"SELECT count(*) FROM {view}")

    def assert_shares(self, buffers: int) -> None:
        """Each node has a quarter of the size, in its own memory."""
        self.fill(buffers)
        found = self.connect().rows("""
            SELECT node, count(DISTINCT bufferid),
                   count(*) FILTER (WHERE numa_node <> node) * 100 / count(*)
            FROM pg_buffercache JOIN pg_buffercache_numa USING (bufferid)
                JOIN bufscale_partitions ON bufferid BETWEEN first_buffer AND last_buffer
            WHERE relfilenode IS NOT NULL GROUP BY 1 ORDER BY 1""")
        self.assertEqual([row[:2] for row in found], [(node, buffers // 4) for node in ALL])
        # The memory page at a boundary lies on one of its two nodes.
        self.assertLessEqual(max(row[2] for row in found), 100 * self.page_size * 4
                             // (buffers * BLOCK))

    def test_nodes_keep_their_shares_and_a_control_group_its_limit(self):
        self.addCleanup((CGROUP / "memory.max").write_text, "max")
        # The guard would not refuse the growth, but stop it at half the limit.
        self.start(*harness.in_cpuset("0-3"), pool_size=SMALL, memory_guard="off")
        self.assert_shares(SMALL)

        (CGROUP / "memory.max").write_text(str(200 * MB))
        self.assertEqual(self.resize(LARGE, "short of memory"), SMALL)
        self.assertRegex(self.server.log.read_text(), "not enough memory .*\n.*It needs 224 MB")
        self.assertEqual(self.resize(2 * SMALL), 2 * SMALL)
        self.assert_shares(2 * SMALL)
        self.serve()

    def resizes_without_madvise(self, answer: str) -> None:
        self.start(*harness.refusing(answer, "madvise"))
        self.assertEqual(self.resize(SMALL), SMALL)
        self.assertEqual(self.resize(LARGE), LARGE)
        self.assertIn("could not give the memory", self.server.log.read_text())
        self.assertNotIn("terminated by signal", self.server.log.read_text())

    def test_a_filter_that_kills_for_madvise(self):
        self.resizes_without_madvise("KILL")

    def test_a_filter_that_refuses_madvise(self):
        self.resizes_without_madvise("EPERM")

    def test_reserved_huge_pages_go_back_and_run_out(self):
        def free() -> int:
            return meminfo("HugePages_Free") - meminfo("HugePages_Rsvd")

        self.use_huge_pages(dict.fromkeys(ALL, 48))
        self.start()
        self.fill(LARGE // 2)  # the other half is reserved, and has never been used
        before = free()
        self.resize(SMALL)
        self.assertGreaterEqual((free() - before) * HUGE, 0.95 * (LARGE - SMALL) * BLOCK)
        self.assert_shares(SMALL)

        # What is unused from the start goes back as well.
        shrunk = free()
        self.start()
        self.wait_for(lambda: free() >= shrunk)

        # Somebody else takes all but a few of the free pages.
        self.look_at_every_page()
        for node in ALL:
            files = Path(f"/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB")
            used = 48 - int((files / "free_hugepages").read_text())
            kernel.reserve_huge_pages(HUGE, {node: used + 2})
        reached = self.resize(LARGE, "short of memory")
        self.assertTrue(SMALL < reached < LARGE, reached)
        self.assertEqual(free(), 0)
        self.assertIn("No huge page is free", self.server.log.read_text())
        self.fill(reached)
        self.look_at_every_page()
        self.serve()

        kernel.reserve_huge_pages(HUGE, dict.fromkeys(ALL, 48))
        self.wait_for(lambda: self.db.value("SELECT state FROM bufscale_pool") == "steady")
        self.assertEqual(self.db.value("SELECT active_buffers FROM bufscale_pool"), LARGE)
        self.assertNotIn("terminated by signal", self.server.log.read_text())
