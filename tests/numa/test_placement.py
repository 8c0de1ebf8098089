"""Memory lies where the registry says, on machines of several shapes. run.py runs these."""

from __future__ import annotations

import os

import harness
import kernel
from bufscale import process
from harness import BLOCK, GB, MB


class EqualNodes:
    """Tests for any number of nodes that are alike."""

    def setUp(self):
        super().setUp()
        self.nodes = list(range(len(self.machine)))

    def test_normal_pages(self):
        self.start()
        self.exercise(lambda: self.assert_all_placed(self.nodes))

    def test_2MB_pages(self):
        self.use_huge_pages(dict.fromkeys(self.nodes, 40))
        self.start()
        self.exercise(lambda: (self.assert_placed(self.nodes), self.assert_even()))


class TwoNodes(EqualNodes, harness.Case):
    machine = harness.TWO_LARGE_NODES

    def test_2MB_pages_under_every_array(self):
        self.use_huge_pages({0: 500, 1: 500})
        self.settings.update(shared_buffers=GB // BLOCK, max_connections=10200,
                             max_locks_per_transaction=10, max_pred_locks_per_transaction=10,
                             io_max_concurrency=1, track_activity_query_size=100)
        self.start()

        def check():
            self.assert_placed([0, 1])
            for name in ("Buffer Descriptors", "PGPROC structures", "Shared Buffer Lookup Table"):
                self.assertEqual(self.proven[name], {0, 1}, name)

        self.exercise(check)

    def test_1GB_pages(self):
        self.settings.update(shared_buffers=2 * GB // BLOCK, huge_page_size="1GB")
        reported = reported_huge_pages(self)
        # The first and the last page come from the node on which the postmaster happens to run.
        self.use_huge_pages({0: 2, 1: 3}, GB)
        self.start()

        def check():
            self.assert_logged_on([0, 1])
            self.look()
            self.assertEqual(len(self.segment.nodes), reported)
            # The first page was touched before placement. Node 1's share is most of the second.
            self.assertEqual(self.segment.nodes[1], 1)

        self.exercise(check)


class ThreeNodes(EqualNodes, harness.Case):
    machine = ((512, 1),) * 3


class FourNodes(EqualNodes, harness.Case):
    def test_off_leaves_pages_where_first_touched(self):
        self.start(numa="off")
        os.sched_setaffinity(self.db.pid, {2})
        self.assert_unplaced("bufscale.numa is off")
        self.assertGreater(self.pool[2], 0.9 * sum(self.pool.values()))

    def test_a_pool_of_less_than_a_page_per_node(self):
        self.use_huge_pages(dict.fromkeys(self.nodes, 10))
        self.settings["shared_buffers"] = 4 * 2 * MB // BLOCK - 1
        reason = "shared_buffers is less than one 2048 kB memory page per node"
        self.start()
        self.exercise(lambda: self.assert_unplaced(reason))
        self.assert_refuses(reason)


class OddNodes(harness.Case):
    # Up to 100MB of the small node goes to the kernel's cache and to other processes.
    machine = ((2048, 1), (0, 1), (320, 1), (256, 0))

    def test_only_usable_nodes_get_partitions(self):
        self.start()
        self.exercise(lambda: self.assert_all_placed([0, 2]))
        os.sched_setaffinity(self.server.pid, {1})  # the node without memory
        self.serve()

    def test_a_small_node_is_not_overfilled(self):
        self.settings["shared_buffers"] = 640 * MB // BLOCK  # half would not fit
        self.start()

        def check():
            self.assert_placed([0, 2])
            large, small = (count * BLOCK / kernel.node_bytes(node)
                            for node, _, count in self.shares())
            self.assertAlmostEqual(large, small, delta=0.01)

        self.exercise(check)


def reported_huge_pages(case: harness.Case) -> int:
    case.server.write_settings()
    return int(process.output([case.server.install.program("postgres"), "-D", case.server.datadir,
                               "-C", "shared_memory_size_in_huge_pages"]))


class HugePagesRunShort(harness.Case):
    """The machine has exactly as many huge pages as the server reports that it needs."""

    def spread(self, nodes: list[int]) -> dict[int, int]:
        total = reported_huge_pages(self)
        return {node: len(range(i, total, len(nodes))) for i, node in enumerate(nodes)}

    def assert_mostly_placed(self, nodes: list[int]) -> None:
        """The rest of the segment takes its pages first, from the postmaster's node."""
        self.assert_logged_on(nodes)
        self.look()
        local = sum(self.segment.count(self.blocks + first * BLOCK, count * BLOCK)[node]
                    for node, first, count in self.shares())
        self.assertGreater(local, 0.5 * sum(self.pool.values()))

    def test_spread_evenly(self):
        self.use_huge_pages(self.spread([0, 1, 2, 3]))
        self.start()
        self.exercise(lambda: self.assert_mostly_placed([0, 1, 2, 3]))

    def test_a_node_has_none(self):
        self.use_huge_pages(self.spread([0, 1, 3]))
        self.start()
        self.exercise(lambda: self.assert_mostly_placed([0, 1, 3]))

    def test_a_node_loses_its_pages_after_the_start(self):
        self.settings["shared_buffers"] = 128 * MB // BLOCK  # the start uses up no node's pages
        pages = self.spread([0, 1, 2, 3])
        self.use_huge_pages(pages)
        self.start()
        kernel.reserve_huge_pages(2 * MB, {0: pages[0] + pages[2], 2: 0})

        def fell_back():
            self.assert_logged_on([0, 1, 2, 3])
            self.look()
            actual, = (pages for (name, _, _, _, node), pages in self.view.items()
                       if (name, node) == ("Buffer Blocks", 2))
            self.assertGreater(sum(actual.values()), actual[2])

        self.exercise(fell_back, lambda: self.assert_mostly_placed([0, 1, 3]))
