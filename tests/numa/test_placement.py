"""Buffers lie where the registry says, by the kernel's own account.

This runs inside a guest with four nodes and 2MB pages reserved. `scripts/test numa` boots it,
and names an installation and a data directory in BUFSCALE_PREFIX and BUFSCALE_DATA.
"""

from __future__ import annotations

import collections
import os
import re
import signal
import time
import unittest
from pathlib import Path

from bufscale.cluster import Cluster, Install

NODES = {0, 1, 2, 3}
BUFFERS = 16384
BUFFERS_PER_HUGE_PAGE = 256
READY = "database system is ready to accept connections"

# pg_buffercache_numa touches every page. Its backend does so from node 0, so that is where
# a page lands unless a policy says otherwise.
NODE_OF_EACH_BUFFER = r"""
    SELECT pg_backend_pid() AS pid \gset
    \setenv BACKEND :pid
    \! taskset -pc 0 $BACKEND >/dev/null
    SELECT bufferid, numa_node FROM pg_buffercache_numa;
"""


class Placement(unittest.TestCase):
    def start(self, *wrapper: str, numa: str | None = None, huge_pages: str = "off") -> None:
        settings = {"shared_buffers": BUFFERS, "huge_pages": huge_pages, "fsync": False,
                    "autovacuum": False, **({"bufscale.numa": numa} if numa else {})}
        self.server = Cluster(Install(Path(os.environ["BUFSCALE_PREFIX"])),
                              Path(os.environ["BUFSCALE_DATA"]), settings)
        self.server.log.unlink(missing_ok=True)
        self.addCleanup(self.server.__exit__, None)
        self.server.start(wrapper=wrapper)

    def logged(self) -> list[str]:
        """"on" or "off", for each line about placement."""
        return re.findall(r"LOG: +bufscale: NUMA placement (on|off): \S",
                          self.server.log.read_text())

    def partitions(self) -> list[tuple[int | None, int, int]]:
        rows = self.server.sql("SELECT node, first_buffer, last_buffer FROM bufscale_partitions"
                               " ORDER BY first_buffer").splitlines()
        return [(int(node) if node else None, int(first), int(last))
                for node, first, last in (row.split("|") for row in rows)]

    def actual_nodes(self) -> dict[int, set[int]]:
        """For each buffer, the nodes of the memory pages that it covers."""
        nodes = collections.defaultdict(set)
        for row in self.server.sql(NODE_OF_EACH_BUFFER).splitlines():
            buffer, node = row.split("|")
            nodes[int(buffer)].add(int(node))
        self.assertEqual(len(nodes), BUFFERS)
        return nodes

    def strays(self, nodes: set[int]) -> list[int]:
        """Check that `nodes` share the pool; return the buffers that are off their own node."""
        partitions = self.partitions()
        self.assertEqual({node for node, _, _ in partitions}, nodes)
        promised = [(buffer, node) for node, first, last in partitions
                    for buffer in range(first, last + 1)]
        self.assertTrue([buffer for buffer, _ in promised] == list(range(1, BUFFERS + 1)),
                        f"the partitions do not tile the pool: {partitions}")
        for share in collections.Counter(node for _, node in promised).values():
            self.assertAlmostEqual(share / BUFFERS, 1 / len(nodes), delta=0.05)
        actual = self.actual_nodes()
        return [buffer for buffer, node in promised if actual[buffer] != {node}]

    def assert_placed(self, nodes: set[int]) -> None:
        self.assertLessEqual(len(self.strays(nodes)), BUFFERS // 100)

    def assert_unplaced(self) -> None:
        self.assertEqual(self.logged(), ["off"])
        self.assertEqual({node for node, _, _ in self.partitions()}, {None})

    def test_default_uses_every_node(self):
        self.start()
        self.assertEqual(self.logged(), ["on"])
        self.assert_placed(NODES)

    def test_off_leaves_pages_where_first_touched(self):
        self.start(numa="off")
        self.assert_unplaced()
        on_node_0 = sum(nodes == {0} for nodes in self.actual_nodes().values())
        self.assertGreater(on_node_0, 0.9 * BUFFERS)

    def test_membind_limits_the_nodes(self):
        self.start("numactl", "--membind=1,3")
        self.assertEqual(self.logged(), ["on"])
        self.assert_placed({1, 3})

    def test_auto_yields_to_interleave(self):
        self.start("numactl", "--interleave=all")
        self.assert_unplaced()
        # Neighbouring memory pages lie on different nodes, and a buffer covers at least two.
        spread = sum(len(nodes) > 1 for nodes in self.actual_nodes().values())
        self.assertGreater(spread, 0.99 * BUFFERS)

    def test_on_overrides_interleave(self):
        self.start("numactl", "--interleave=all", numa="on")
        self.assertEqual(self.logged(), ["on"])
        self.assert_placed(NODES)

    def test_crash_restart_places_again(self):
        self.start()
        os.kill(int(self.server.sql("SELECT pid FROM pg_stat_activity"
                                    " WHERE backend_type = 'checkpointer'")), signal.SIGKILL)
        deadline = time.monotonic() + 300
        while (log := self.server.log.read_text()).count(READY) < 2:
            self.assertTrue(self.server.running and time.monotonic() < deadline, log)
            time.sleep(0.2)
        self.assertEqual(self.logged(), ["on", "on"])
        self.assert_placed(NODES)

    def test_huge_pages_are_exact_to_a_page_per_boundary(self):
        self.start(huge_pages="on")
        self.assertEqual(self.logged(), ["on"])
        edges = [edge for _, first, last in self.partitions() for edge in (first, last)]
        far = [buffer for buffer in self.strays(NODES)
               if min(abs(buffer - edge) for edge in edges) > BUFFERS_PER_HUGE_PAGE]
        self.assertEqual(len(far), 0, f"buffers off their node, such as {far[:5]}")
