"""What the tests in the guest share. run.py boots it, and sets the BUFSCALE_* variables."""

from __future__ import annotations

import collections
import os
import re
import signal
import sys
import time
import unittest
from pathlib import Path
from typing import Callable

import kernel
from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import SUPERUSER, Cluster, Install
from session import Session

KB, MB, GB = 2**10, 2**20, 2**30
BLOCK = 8 * KB
FOUR_NODES = ((512, 1),) * 4
TWO_LARGE_NODES = ((5120, 2),) * 2  # for 1GB pages; the host provides only what is touched
# A running kernel may find no free gigabyte in one piece.
KERNEL_ARGS = {TWO_LARGE_NODES: "hugepagesz=1G hugepages=0:2,1:3"}
READY = "database system is ready to accept connections"
CGROUP = Path("/sys/fs/cgroup/server")
IN_CGROUP = ["sh", "-c", f'echo $$ >{CGROUP}/cgroup.procs && exec "$@"', "sh"]  # a wrapper

# The guest's root runs this, so that the tests may reserve, forbid and fragment huge pages, and
# enter a cgroup.
SETUP = """
    chmod 666 /sys/devices/system/node/node*/hugepages/*/nr_hugepages
    chmod 666 /sys/kernel/mm/transparent_hugepage/shmem_enabled
    echo 0 >/proc/sys/vm/compact_unevictable_allowed
    prlimit --pid $PPID --memlock=unlimited
    mount -t cgroup2 none /sys/fs/cgroup
    cd /sys/fs/cgroup
    echo +cpuset +memory >cgroup.subtree_control
    mkdir server
    chmod 666 cgroup.procs server/cgroup.procs server/cpuset.mems server/memory.max
    chmod 666 server/memory.high
"""

# Small, but each of four nodes has more than a 4kB page of every array.
SETTINGS = {"shared_buffers": 8192, "max_connections": 40, "max_worker_processes": 24,
            "max_locks_per_transaction": 256, "max_logical_replication_workers": 0,
            "huge_pages": "off", "io_workers": 1, "wal_buffers": "256kB", "fsync": False,
            "autovacuum": False, "jit": False}

BY_BUFFER = ("Buffer Blocks", "Buffer Descriptors", "Buffer IO Condition Variables")
BY_PROCESS = {"PGPROC structures": "node", "Fast-Path Lock Array": "fast_path_node"}
INTERLEAVED = ("Shared Buffer Lookup Table", "Buffer Lookup Hints", "Buffer Ghosts")


def pgbench(server: Cluster, *flags: str) -> str:
    return process.output([server.install.program("pgbench"), *flags], env=server.env)


def refusing(error: str, *calls: str) -> list[str]:
    """A wrapper under which some system calls fail."""
    return [sys.executable, "-IS", str(Path(__file__).with_name("refuse.py")), error,
            ",".join(calls)]


def in_cpuset(nodes: str) -> list[str]:
    """A wrapper under which only some nodes' memory may be used."""
    (CGROUP / "cpuset.mems").write_text(nodes)
    return IN_CGROUP


class Case(unittest.TestCase):
    """Tests with the same `machine` and `setup` share a boot."""

    machine = FOUR_NODES  # the megabytes and CPUs of each node
    setup = SETUP
    needs_stock = False

    def setUp(self) -> None:
        self.server = Cluster(Install(Path(os.environ["BUFSCALE_PREFIX"])),
                              Path(os.environ["BUFSCALE_DATA"]), SETTINGS)
        self.settings = self.server.settings
        self.page_size = 4 * KB
        self.addCleanup(self.server.__exit__, None)

    def use_huge_pages(self, pages: dict[int, int], page_size: int = 2 * MB) -> None:
        self.page_size = page_size
        self.settings.update(huge_pages="on", huge_page_size=page_size // KB)
        self.addCleanup(kernel.reserve_huge_pages, page_size, dict.fromkeys(pages, 0))
        self.addCleanup(self.server.stop)
        kernel.reserve_huge_pages(page_size, pages)

    def connect(self, user: str = SUPERUSER) -> Session:
        session = Session(self.server, user=user)
        self.addCleanup(session.close)
        return session

    def start(self, *wrapper: str, **ours: object) -> None:
        """Start the server afresh; `ours` are bufscale.* settings."""
        self.server.stop()
        self.server.log.unlink(missing_ok=True)
        self.settings.update({f"bufscale.{name}": value for name, value in ours.items()})
        self.server.start(wrapper=wrapper)
        self.db = self.connect()

    def assert_refuses(self, reason: str, *wrapper: str) -> None:
        with self.assertRaisesRegex(Failure, "FATAL: +could not place shared buffers on NUMA"
                                             f" nodes: {reason}.*\n.*HINT: "):
            self.start(*wrapper, numa="on")

    def wait_for(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.assertTrue(self.server.running and time.monotonic() < deadline,
                            self.server.log.read_text())
            time.sleep(0.1)

    def serve(self) -> None:
        self.assertIn("processed: 6/6", pgbench(self.server, "-n", "-c2", "-t3"))

    def crash(self) -> None:
        os.kill(self.db.value("SELECT pid FROM pg_stat_activity"
                              " WHERE backend_type = 'checkpointer'"), signal.SIGKILL)
        self.wait_for(lambda: self.server.log.read_text().count(READY) == 2)
        self.db = self.connect()

    def exercise(self, check: Callable[[], None],
                 after_crash: Callable[[], None] | None = None) -> None:
        """What every case must survive. Each check has to touch every buffer."""
        self.serve()
        check()
        self.crash()
        (after_crash or check)()
        self.assertEqual(self.db.value("SELECT count(*) FROM pgbench_branches"), 1)
        self.assertEqual(re.findall(r"terminated by signal (\d+)", self.server.log.read_text()),
                         ["9"])

    def logged(self) -> str:
        """The last line about placement, of which there must be one for each start."""
        log = self.server.log.read_text()
        lines = re.findall(r"LOG: +bufscale: NUMA placement (.*)", log)
        self.assertEqual(len(lines), log.count(READY), log)
        return lines[-1]

    def shares(self) -> list[tuple[int | None, int, int]]:
        """From the registry: each node, its first buffer counting from 0, and how many it has."""
        return self.db.rows("SELECT node, min(first_buffer) - 1,"
                            " sum(last_buffer - first_buffer + 1)"
                            " FROM bufscale_partitions GROUP BY 1 ORDER BY 2")

    def look(self) -> None:
        """Touch every page, ask the kernel where they are, and hold the view to that."""
        self.view = collections.defaultdict(collections.Counter)
        for *piece, actual, pages in self.db.rows(
                "SELECT name, off, size, policy, node, actual_node, pages FROM bufscale_placement"):
            self.view[tuple(piece)][actual] = pages
        self.segment = kernel.Segment(self.db.pid, self.page_size)
        self.allocations = {name: (offset, size) for name, offset, size in self.db.rows(
            "SELECT name, off, size FROM pg_shmem_allocations")}
        self.blocks = -(-self.allocations["Buffer Blocks"][0] // (4 * KB)) * 4 * KB
        self.pool = self.segment.count(self.blocks, self.settings["shared_buffers"] * BLOCK)
        self.assertGreaterEqual(min(self.pool), 0, "some buffers were not touched")

        for (name, offset, size, _, _), claimed in self.view.items():
            inside = self.segment.count(offset, size)
            self.assertFalse(inside - claimed, name)
            self.assertLessEqual(sum((claimed - inside).values()), 2, name)

    def assert_logged_on(self, nodes: list[int]) -> None:
        self.assertEqual([node for node, _, _ in self.shares()], nodes)
        self.assertEqual(self.logged(), (
            f"on: {self.settings['shared_buffers']} buffers in"
            f" {self.db.value('SELECT count(*) FROM bufscale_partitions')} partitions,"
            f" {self.page_size // KB} kB memory pages, nodes {','.join(map(str, nodes))}"))

    def assert_logged_off(self, reason: str) -> None:
        self.assertRegex(self.logged(), f"^off: {reason}")
        self.assertEqual(self.shares(), [(None, 0, self.settings["shared_buffers"])])
        self.assertEqual(self.db.value("SELECT count(node) + count(fast_path_node)"
                                       " FROM bufscale_procs"), 0)

    def assert_unplaced(self, reason: str) -> None:
        self.assert_logged_off(reason)
        self.look()
        self.assertEqual({policy for _, _, _, policy, _ in self.view}, {"none"})

    def assert_on_node(self, name: str, offset: int, size: int, node: int) -> None:
        pages = self.segment.count(offset, size)
        self.assertLessEqual(set(pages), {node}, f"{name} for node {node}: {pages}")
        self.proven[name].update(pages)

    def assert_placed(self, nodes: list[int]) -> None:
        """All is where the registry says. `proven` gets the nodes on which each array was seen."""
        self.assert_logged_on(nodes)
        self.look()
        self.proven = collections.defaultdict(set)
        self._check_arrays_by_buffer()
        self._check_arrays_by_process(nodes)
        self._check_interleaving(nodes)
        self.assertEqual(self.proven["Buffer Blocks"], set(nodes))

    def _check_arrays_by_buffer(self) -> None:
        buffers, shares = self.settings["shared_buffers"], self.shares()
        for name in BY_BUFFER:
            offset, size = ((self.blocks, buffers * BLOCK) if name == "Buffer Blocks"
                            else self.allocations[name])
            for node, first, count in shares:
                self.assert_on_node(name, offset + first * size // buffers,
                                    count * size // buffers, node)

        # Any other array that the server lists has a piece for each node in turn.
        pieces = [piece for piece in self.view if piece[0] not in (*BY_PROCESS, *INTERLEAVED)]
        for name, offset, size, policy, node in pieces:
            if policy == "node":
                self.assertEqual(size % {n: count for n, _, count in shares}[node], 0, name)
                self.assert_on_node(name, offset, size, node)
            elif policy == "none":
                self.assertLess(size, self.page_size, name)

    def _check_arrays_by_process(self, nodes: list[int]) -> None:
        procs = self.db.value("SELECT max(last_proc) + 1 FROM bufscale_procs")
        for name, column in BY_PROCESS.items():
            offset, size = self.allocations[name]
            each = size // procs // 8 * 8  # the dense arrays after the PGPROCs add 7 bytes
            for kind, node, first, count in self.db.rows(
                    f"SELECT kind, {column}, first_proc, last_proc - first_proc + 1"
                    " FROM bufscale_procs"):
                if kind == "auxiliary" or count * each < self.page_size:
                    self.assertIsNone(node, f"{name}, {kind}")
                else:
                    self.assertIn(node, nodes, f"{name}, {kind}")
                    self.assert_on_node(name, offset + first * each, count * each, node)

    def _check_interleaving(self, nodes: list[int]) -> None:
        self.assertLessEqual(set(INTERLEAVED), {name for name, *_ in self.view})
        for name, offset, size, policy, _ in self.view:
            if name in INTERLEAVED:
                self.assertEqual(policy, "interleave" if size >= self.page_size else "none", name)
            if policy == "interleave":
                pages = self.segment.count(offset, size)
                self.assertLessEqual(set(pages), set(nodes), name)
                spread = [pages[node] for node in nodes]
                self.assertLessEqual(max(spread) - min(spread), 2, f"{name}: {pages}")
                self.proven[name].update(pages)

    def assert_all_placed(self, nodes: list[int]) -> None:
        """Placed, in even shares, and every array was large enough to show it."""
        self.assert_placed(nodes)
        self.assert_even()
        for name in (*BY_BUFFER, *BY_PROCESS, *INTERLEAVED):
            self.assertEqual(self.proven[name], set(nodes), name)

    def assert_even(self) -> None:
        counts = [count for _, _, count in self.shares()]
        self.assertLessEqual(max(counts) - min(counts), 1)

    def assert_pool_interleaved(self) -> None:
        self.assertEqual(len(self.pool), len(self.machine))
        self.assertGreater(min(self.pool.values()), 0.95 * max(self.pool.values()))

    def empty_table(self, name: str, blocks: int) -> None:
        """Make a table of empty pages, none of which is in the pool."""
        path = self.db.value(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ();"
                             f" SELECT pg_relation_filepath('{name}')")
        os.truncate(self.server.datadir / path, blocks * BLOCK)


def read_blocks(table: str, blocks: str) -> str:
    """A query that reads, without a ring, the blocks that another query lists."""
    return (f"SELECT count((SELECT 1 FROM {table} WHERE ctid = ('(' || b || ',1)')::tid))"
            f" FROM ({blocks}) blocks (b)")
