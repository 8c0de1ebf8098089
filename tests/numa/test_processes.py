"""Backends, their PGPROCs and their allocations stay on one node. run.py runs these."""

from __future__ import annotations

import collections
import json
import os
from pathlib import Path

import harness
import kernel
from bufscale.cluster import Install
from database import ServerError
from harness import BLOCK, read_blocks
from session import Session

ALL = [0, 1, 2, 3]  # in a guest with a CPU per node, the CPUs' numbers too
INTERLEAVE = ("numactl", "--interleave=all")


def proc_nodes(db: Session) -> dict[int, int | None]:
    """By process id, the node that bufscale_procs gives for its PGPROC."""
    return dict(db.rows("SELECT pg_stat_get_backend_pid(n), node FROM pg_stat_get_backend_idset() n"
                        " JOIN bufscale_procs ON n BETWEEN first_proc AND last_proc"))


def new_private_pages(session: Session) -> collections.Counter:
    """By node, the pages that a backend gains when it keeps a string of 2MB."""
    before = kernel.private_pages(session.pid)
    session.rows("SELECT set_config('test.ballast', repeat('x', 2000000), false) IS NULL")
    return kernel.private_pages(session.pid) - before


class Pinning(harness.Case):
    def nodes_of(self, pids: list[int]) -> list[int]:
        """Check that each process has one node's CPU and PGPROC, and return those nodes."""
        procs = proc_nodes(self.db)
        for pid in pids:
            self.assertEqual(os.sched_getaffinity(pid), {procs[pid]})
        return [procs[pid] for pid in pids]

    def check_backends(self) -> None:
        self.assert_all_placed(ALL)
        self.wait_for(lambda: self.db.value("SELECT sum(used_procs) FROM bufscale_procs"
                                            " WHERE kind = 'client backend'") == 1)
        sessions = [self.db] + [self.connect() for _ in range(7)]
        nodes = self.nodes_of([session.pid for session in sessions])
        self.assertEqual(sorted(nodes), sorted(2 * ALL))
        for session, node in list(zip(sessions, nodes))[1:5]:
            pages = new_private_pages(session)
            self.assertGreater(pages[node], max(400, 0.95 * sum(pages.values())), pages)

        # Those that come next fill the gap that others have left.
        gone = [session for session, node in zip(sessions, nodes) if node == nodes[1]]
        for session in gone:
            session.close()
        self.wait_for(lambda: not {session.pid for session in gone} & set(self.server.children()))
        self.assertEqual(self.nodes_of([self.connect().pid for _ in gone]), [nodes[1]] * 2)

    def test_backends_under_interleave(self):
        self.start(*INTERLEAVE, numa="on", numa_pin=True, numa_local_alloc=True)
        self.exercise(self.check_backends)

    def test_parallel_workers(self):
        self.start(numa_pin=True)
        self.connect().send("""
            SET max_parallel_workers_per_gather = 8; SET min_parallel_table_scan_size = 0;
            SET parallel_setup_cost = 0; SET parallel_leader_participation = off;
            ALTER TABLE pgbench_accounts SET (parallel_workers = 8);
            SELECT count(*) FROM pgbench_accounts WHERE pg_sleep(600 + abalance * 0) IS NULL""")
        asleep = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        self.wait_for(lambda: len(self.db.rows(asleep)) == 8)
        self.assertEqual(sorted(self.nodes_of([pid for pid, in self.db.rows(asleep)])),
                         sorted(2 * ALL))

    def test_local_alloc_leaves_the_pool_interleaved(self):
        self.start(*INTERLEAVE, numa_pin=True, numa_local_alloc=True)
        self.exercise(lambda: (self.assert_unplaced("the server inherited an interleave"),
                               self.assert_pool_interleaved()))
        node, = os.sched_getaffinity(self.db.pid)
        pages = new_private_pages(self.db)
        self.assertGreater(pages[node], 0.95 * sum(pages.values()), pages)

    def test_private_memory_is_interleaved_without_local_alloc(self):
        self.start(*INTERLEAVE, numa_pin=True)
        pages = new_private_pages(self.db)
        self.assertGreater(min(pages[node] for node in ALL), 0.1 * sum(pages.values()), pages)


class PinningWithinAffinity(harness.Case):
    machine = harness.TWO_LARGE_NODES

    def test_backends_follow_the_inherited_cpus(self):
        self.start("taskset", "-c", "1-3", numa_pin=True)
        pids = [self.db.pid] + [self.connect().pid for _ in range(5)]
        self.assertEqual(sorted(sorted(os.sched_getaffinity(pid)) for pid in pids),
                         [[1]] * 2 + [[2, 3]] * 4)


class Connections(harness.Case):
    def test_one_node_borrows_the_others_procs(self):
        self.start()
        self.exercise(lambda: self.assert_all_placed(ALL))
        os.sched_setaffinity(self.server.pid, {2})
        pids = []
        with self.assertRaisesRegex(ServerError, "remaining connection slots are reserved"):
            for _ in range(40):
                pids.append(self.connect("ordinary").pid)
        self.assertEqual(len(pids), 40 - 3 - 1)  # as in stock: less the reserved ones, and ours

        procs = proc_nodes(self.db)
        free_here = 10 - (procs[self.db.pid] == 2)
        self.assertEqual([procs[pid] == 2 for pid in pids],
                         [True] * free_here + [False] * (len(pids) - free_here))


class EqualLoad(harness.Case):
    def counters(self) -> collections.Counter:
        return collections.Counter(dict(self.db.rows("SELECT name, value FROM bufscale_stats")))

    def test_allocations_are_local(self):
        self.settings["shared_buffers"] = 4096
        self.start()
        self.exercise(lambda: self.assert_placed(ALL))
        sessions = [self.connect() for _ in ALL]
        for node, session in enumerate(sessions):
            self.empty_table(f"node{node}", 4096)
            os.sched_setaffinity(session.pid, {node})

        def take_turns(blocks: range) -> None:
            """Turns keep the load equal however the emulated CPUs are scheduled."""
            for first in blocks:
                for node, session in enumerate(sessions):
                    session.rows(read_blocks(f"node{node}", "SELECT generate_series"
                                             f"({first}, {first + blocks.step - 1})"))

        take_turns(range(0, 2048, 32))
        before = self.counters()
        take_turns(range(2048, 4096, 32))
        counted = self.counters() - before
        total = counted["local_allocations"] + counted["remote_allocations"]
        self.assertAlmostEqual(total, 4 * 2048, delta=100)
        self.assertGreaterEqual(counted["local_allocations"], 0.9 * total)

        pages = self.db.rows("SELECT bufferid - 1, right(relname, 1) FROM pg_buffercache"
                             " JOIN pg_class USING (relfilenode) WHERE relname ~ '^node[0-3]$'")
        local = sum(self.segment.nodes[(self.blocks + buffer * BLOCK) // self.page_size] == node
                    for buffer, node in pages)
        self.assertGreaterEqual(local, 0.9 * len(pages))
        self.assertGreater(len(pages), 3000)


class LoadOnOneNode(harness.Case):
    needs_stock = True

    def misses(self) -> int:
        """Of skewed reads of four times the pool, on node 1."""
        os.sched_setaffinity(self.db.pid, {1})
        self.empty_table("skewed", 8192)
        reads = read_blocks("skewed", "SELECT floor(8192 * random() ^ 3)::int"
                                      " FROM generate_series(1, {})")
        self.db.rows("SELECT setseed(0.5);" + reads.format(10000))
        plan, = json.loads(self.db.value("EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) "
                                         + reads.format(30000)))
        return plan["Plan"]["Shared Read Blocks"]

    def test_the_whole_pool_is_used(self):
        self.settings["shared_buffers"] = 2048
        self.start(replacement="clock")
        self.exercise(lambda: self.assert_placed(ALL))
        ours = self.misses()
        for node, buffers in self.db.rows(
                "SELECT node, count(*) FILTER (WHERE relfilenode = pg_relation_filenode('skewed'))"
                " FROM bufscale_partitions JOIN pg_buffercache"
                " ON bufferid BETWEEN first_buffer AND last_buffer GROUP BY 1"):
            self.assertGreater(buffers, 0.75 * 512, f"node {node}")
        counted = dict(self.db.rows("SELECT name, value FROM bufscale_stats"))
        self.assertAlmostEqual(counted["remote_allocations"] / counted["local_allocations"], 3,
                               delta=0.5)

        self.server.stop()
        self.server.install = Install(Path(os.environ["BUFSCALE_STOCK_PREFIX"]))
        self.start()
        stock = self.misses()
        self.assertGreater(stock, 10000)
        self.assertAlmostEqual(ours, stock, delta=0.01 * stock)
