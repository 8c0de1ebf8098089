"""Transparent huge pages, on a kernel that gives them or refuses them. run.py runs these."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import harness
import kernel
from harness import BLOCK, MB, refusing

ALL = [0, 1, 2, 3]
HUGE = 2 * MB
ON = "on: transparent, of 2048 kB, taken as the pool fills"
FILL = 32 * MB  # of a pool of 64MB

WITHOUT_THP = (sys.executable, "-ISc", textwrap.dedent("""
    import ctypes, os, sys
    PR_SET_THP_DISABLE = 41
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (PR_SET_THP_DISABLE, 1, 0, 0, 0)))
    os.execvp(sys.argv[1], sys.argv[1:])"""))


class HugeCase(harness.Case):
    def setUp(self) -> None:
        super().setUp()
        self.settings.update(huge_pages="try", bgwriter_delay="50ms")

    def huge_line(self) -> str:
        """The last line about huge pages, of which there must be one for each start."""
        def lines() -> list[str]:
            return re.findall(r"LOG: +bufscale: huge pages (.*)\n", self.server.log.read_text())

        starts = self.server.log.read_text().count(harness.READY)
        self.wait_for(lambda: len(lines()) >= starts)
        self.assertEqual(len(lines()), starts)
        return lines()[-1]

    def huge_bytes(self) -> int:
        return self.db.value("SELECT huge_page_bytes FROM bufscale_pool")

    def refusals(self) -> int:
        return self.db.value("SELECT value FROM bufscale_stats WHERE name = 'huge_page_refusals'")

    def writer(self) -> int:
        return self.db.value("SELECT pid FROM pg_stat_activity"
                             " WHERE backend_type = 'background writer'")

    def fill(self, size: int = FILL, table: str = "filler") -> None:
        self.empty_table(table, size // BLOCK)
        self.db.rows(harness.read_blocks(table, f"SELECT generate_series(0, {size // BLOCK - 1})"))

    def await_huge_blocks(self, size: int) -> None:
        """Wait until the kernel has that much of the blocks on huge pages, and the view agrees."""
        writer = self.writer()
        start, length = self.db.rows("SELECT off, size FROM pg_shmem_allocations"
                                     " WHERE name = 'Buffer Blocks'")[0]

        def done() -> bool:
            mappings = kernel.huge_mappings(writer)
            blocks = sum(huge for first, end, huge in mappings
                         if first < start + length and end > start)
            return blocks >= size and self.huge_bytes() == sum(huge for _, _, huge in mappings)

        self.wait_for(done)

    def assert_on(self) -> None:
        self.assertEqual(self.huge_line(), ON)
        self.fill()
        # Each of up to three nodes' shares may begin and end within a huge page.
        self.await_huge_blocks(FILL - 6 * HUGE)

    def assert_off(self, reason: str) -> None:
        self.assertRegex(self.huge_line(), f"^off: {reason}")
        self.assertEqual(self.huge_bytes(), 0)
        self.assertEqual(sum(huge for _, _, huge in kernel.huge_mappings(self.writer())), 0)

    def gets_them(self, *wrapper: str) -> None:
        self.start(*wrapper)
        self.assert_on()
        self.serve()
        self.assert_blocks_placed()

    def does_without(self, reason: str, *wrapper: str) -> None:
        self.start(*wrapper)
        self.serve()
        self.assert_off(reason)
        self.assert_all_placed(ALL)

    def assert_blocks_placed(self, nodes: list[int] = ALL) -> set[int]:
        """The blocks that the writer has mapped lie on their nodes, which are returned."""
        self.assert_logged_on(nodes)
        self.segment = kernel.Segment(self.writer(), self.page_size)
        blocks = self.db.value("SELECT (off + 4095) / 4096 * 4096 FROM pg_shmem_allocations"
                               " WHERE name = 'Buffer Blocks'")
        seen = set()
        for node, first, count in self.shares():
            found = {n for n in self.segment.count(blocks + first * BLOCK, count * BLOCK) if n >= 0}
            self.assertLessEqual(found, {node})
            seen |= found
        self.assertTrue(seen)
        return seen


class Placement(HugeCase):
    def check(self, nodes: list[int]) -> None:
        self.assertEqual(self.huge_line(), ON)
        for node in nodes:
            os.sched_setaffinity(self.db.pid, {node})
            self.fill(8 * MB, f"filler{node}")
        self.await_huge_blocks(len(nodes) * (8 * MB - HUGE))
        self.assertLess(self.huge_bytes(), 128 * MB, "the empty pool was committed")
        self.assertEqual(self.assert_blocks_placed(nodes), set(nodes))
        self.assertLessEqual({node for node in self.segment.nodes if node >= 0}, set(nodes))

        # The lookup table is the last of the pool's large arrays, and has three huge pages or more.
        start = self.db.value("SELECT off FROM pg_shmem_allocations"
                              " WHERE name = 'Shared Buffer Lookup Table'")
        start = -(-start // HUGE) * HUGE

        def nodes_of_pages() -> list[set[int]]:
            segment = kernel.Segment(self.writer(), self.page_size)
            return [set(segment.count(start + i * HUGE, HUGE)) for i in range(3)]

        # The kernel may have refused one at first.
        self.wait_for(lambda: all(len(page) == 1 and min(page) >= 0 for page in nodes_of_pages()))
        pages = nodes_of_pages()
        self.assertLessEqual(set.union(*pages), set(nodes))
        self.assertEqual(len(set.union(*pages)), min(3, len(nodes)), "they are not spread")

    def test_placed_and_back_after_a_crash(self):
        self.settings["shared_buffers"] = 1536 * MB // BLOCK
        self.start()
        self.exercise(lambda: self.check(ALL))

    def test_membind(self):
        self.settings["shared_buffers"] = 1536 * MB // BLOCK
        self.start("numactl", "--membind=1,3")
        self.check([1, 3])

    def test_unplaced_memory_stays_where_it_was_first_touched(self):
        self.start(numa="off")
        os.sched_setaffinity(self.writer(), {0})
        os.sched_setaffinity(self.db.pid, {2})
        self.fill()
        self.wait_for(lambda: kernel.Segment(self.writer(), HUGE).nodes.count(2)
                      >= FILL // HUGE - 4)

    def test_an_inherited_interleave_is_kept(self):
        self.start("numactl", "--interleave=all")
        self.assert_off("the server inherited an interleave memory policy")
        self.look()
        self.assert_pool_interleaved()

    def test_reserved_pages_come_first(self):
        self.use_huge_pages(dict.fromkeys(ALL, 40))
        self.settings["huge_pages"] = "try"
        self.start()
        self.serve()
        self.assertEqual(self.huge_line(), "on: reserved")
        self.assertEqual(self.db.value("SHOW huge_pages_status"), "on")
        self.assert_placed(ALL)
        self.assertEqual(self.huge_bytes(), len(self.segment.nodes) * HUGE)


class ShmemEnabled(HugeCase):
    """The kernel's default, "never", is what all the other tests run under."""

    def use(self, value: str) -> None:
        self.addCleanup(kernel.SHMEM_ENABLED.write_text, "never")
        kernel.SHMEM_ENABLED.write_text(value)

    def test_always(self):
        self.use("always")
        self.gets_them()

    def test_within_size(self):
        self.use("within_size")
        self.gets_them()

    def test_advise(self):
        self.use("advise")
        self.gets_them()

    def test_force(self):
        self.use("force")
        self.gets_them()

    def test_deny(self):
        self.use("deny")
        self.does_without("the kernel's shmem_enabled is \"deny\"")


class Refusals(HugeCase):
    def test_PR_SET_THP_DISABLE(self):
        self.does_without("the server inherited PR_SET_THP_DISABLE", *WITHOUT_THP)

    def test_a_kernel_without_the_call(self):
        self.does_without("the kernel lacks MADV_COLLAPSE", *refusing("EINVAL", "madvise"))

    def test_a_filter_that_kills_for_madvise(self):
        self.does_without("the system does not permit MADV_COLLAPSE", *refusing("KILL", "madvise"))

    def test_a_filter_that_kills_for_mincore(self):
        self.gets_them(*refusing("KILL", "mincore"))


class ShortOfMemory(HugeCase):
    def limit(self, size: int | str) -> None:
        (harness.CGROUP / "memory.max").write_text(str(size))

    def test_a_cgroup_that_is_smaller_than_the_pool(self):
        self.addCleanup(self.limit, "max")
        self.limit(128 * MB)
        self.settings["shared_buffers"] = 512 * MB // BLOCK
        self.gets_them(*harness.in_cpuset("0-3"))
        self.assertIn("oom_kill 0\n", (harness.CGROUP / "memory.events").read_text())

    def test_a_cgroup_at_its_limit(self):
        # Only the writer is in it, since a backend at the limit would be killed, as in stock.
        # The pool is not in it, so the memory guard could free nothing there.
        self.start(memory_guard="off")
        self.assertEqual(self.huge_line(), ON)
        writer = self.writer()
        os.kill(writer, signal.SIGSTOP)
        self.addCleanup(self.limit, "max")
        (harness.CGROUP / "cpuset.mems").write_text("0-3")
        self.limit(HUGE - BLOCK)
        (harness.CGROUP / "cgroup.procs").write_text(str(writer))
        refusals = self.refusals()
        os.kill(writer, signal.SIGCONT)

        self.fill()
        self.wait_for(lambda: self.refusals() > refusals + 2)
        self.serve()
        self.assertLess(self.huge_bytes(), FILL - 6 * HUGE)
        self.limit("max")
        self.await_huge_blocks(FILL - 6 * HUGE)
        self.assertEqual(self.writer(), writer)
        self.assert_blocks_placed()

    def test_fragmented_memory(self):
        command = [sys.executable, "-IS", Path(__file__).with_name("fragment.py"), "96"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True) as holder:
            self.assertEqual(holder.stdout.readline(), "done\n")
            # Reserve every huge page that the kernel can still make, and keep the server off them.
            self.addCleanup(kernel.reserve_huge_pages, HUGE, dict.fromkeys(ALL, 0))
            for node in ALL:
                self.assertRaises(OSError, kernel.reserve_huge_pages, HUGE, {node: 256})
            self.settings["huge_page_size"] = "1GB"
            self.start()
            line = self.huge_line()
            self.assertRegex(line, f"^({ON}|delayed: .*Cannot allocate memory.*)$")
            self.assertTrue(line != ON or self.huge_bytes() > 0)
            self.fill()
            self.wait_for(lambda: self.refusals() > 2)
            self.serve()
            self.assertLess(self.huge_bytes(), FILL - 6 * HUGE)

        kernel.reserve_huge_pages(HUGE, dict.fromkeys(ALL, 0))
        self.await_huge_blocks(FILL - 6 * HUGE)
        self.assertEqual(self.huge_line(), line)
