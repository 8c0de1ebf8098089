"""The server keeps to what the operator and the container allow. run.py runs these."""

from __future__ import annotations

import os

import harness
import kernel
from database import ServerError
from harness import MB, refusing

ALL = [0, 1, 2, 3]
MEMBIND = ("numactl", "--membind=1,3")
INTERLEAVE = ("numactl", "--interleave=all")


class OperatorsChoice(harness.Case):
    def assert_confined(self) -> None:
        self.assertEqual({node for node in self.segment.nodes if node >= 0}, {1, 3})

    def test_cpuset(self):
        self.start(*harness.in_cpuset("1,3"))
        self.exercise(lambda: (self.assert_all_placed([1, 3]), self.assert_confined()))

    def test_membind(self):
        self.start(*MEMBIND)
        self.exercise(lambda: (self.assert_all_placed([1, 3]), self.assert_confined()))

    def test_pinning_takes_no_cpus_away(self):
        self.start(*MEMBIND, numa_pin=True)
        self.assertEqual(os.sched_getaffinity(self.db.value("SELECT pg_backend_pid()")), set(ALL))
        self.assertIn("nodes whose memory it cannot use", self.server.log.read_text())

    def test_membind_confines_the_fallback(self):
        self.use_huge_pages(dict.fromkeys(ALL, 50))
        self.start(*MEMBIND)
        kernel.reserve_huge_pages(2 * MB, {1: 0})

        def fell_back():
            self.assert_logged_on([1, 3])
            self.look()
            self.assertLessEqual(set(self.pool), {1, 3})
            self.assertGreater(self.pool[3], 0.6 * sum(self.pool.values()))

        self.exercise(fell_back, lambda: self.assert_unplaced("only one usable node has free"))

    def test_auto_yields_to_interleave(self):
        self.start(*INTERLEAVE)
        self.exercise(lambda: (self.assert_unplaced("the server inherited an interleave"),
                               self.assert_pool_interleaved()))

    def test_on_overrides_interleave(self):
        self.start(*INTERLEAVE, numa="on")
        self.exercise(lambda: self.assert_all_placed(ALL))


class RefusedCalls(harness.Case):
    def cannot_place(self, reason: str, *wrapper: str) -> None:
        self.settings["shared_buffers"] = 2048
        self.start(*wrapper)
        self.exercise(lambda: self.assert_unplaced(reason))
        self.assert_refuses(reason, *wrapper)

    def can_place(self, *wrapper: str) -> None:
        self.settings["shared_buffers"] = 2048
        self.start(*wrapper)
        self.exercise(lambda: self.assert_placed(ALL))
        self.start(*wrapper, numa="on")
        self.assert_logged_on(ALL)

    def test_mbind_EPERM(self):
        self.cannot_place("could not set a memory policy: Operation not permitted",
                          *refusing("EPERM", "mbind"))

    def test_mbind_ENOSYS(self):
        self.cannot_place("could not set a memory policy: Function not implemented",
                          *refusing("ENOSYS", "mbind"))

    def test_a_filter_that_kills(self):
        self.settings.update({"bufscale.numa_pin": "on", "bufscale.numa_local_alloc": "on"})
        self.cannot_place("could not set a memory policy: Operation not permitted",
                          *refusing("KILL", "mbind", "move_pages", "sched_setaffinity"))

    def test_move_pages_EPERM(self):
        self.can_place(*refusing("EPERM", "move_pages"))

    def test_move_pages_ENOSYS(self):
        self.can_place(*refusing("ENOSYS", "move_pages"))

    def test_getcpu_EPERM(self):
        self.can_place(*refusing("EPERM", "getcpu"))
        self.assertGreater(self.db.value("SELECT value FROM bufscale_stats"
                                         " WHERE name = 'local_allocations'"), 0)

    def test_getcpu_ENOSYS(self):
        self.can_place(*refusing("ENOSYS", "getcpu"))

    def test_membind_on_a_kernel_without_home_nodes(self):
        self.cannot_place("could not set a memory policy within the inherited memory binding",
                          *MEMBIND, *refusing("ENOSYS", "set_mempolicy_home_node"))

    def test_all_that_docker_refuses(self):
        self.settings["shared_buffers"] = 2048
        self.start(*refusing("EPERM", "mbind", "get_mempolicy", "set_mempolicy", "move_pages",
                             "set_mempolicy_home_node"), numa_pin=True, numa_local_alloc=True)

        def check():
            self.assert_logged_off("the system does not support or does not permit")
            self.empty_table("empty", 2048)
            self.db.rows(harness.read_blocks("empty", "SELECT generate_series(0, 2047)"))
            self.assertEqual(self.db.value("SELECT buffers_unused FROM pg_buffercache_summary()"),
                             0)

        self.exercise(check)
        self.assertIn('"bufscale.numa_pin" has no effect', self.server.log.read_text())
        with self.assertRaisesRegex(ServerError, "not permitted"):
            self.look()

    def test_pinning_is_refused(self):
        self.start(*INTERLEAVE, *refusing("EPERM", "sched_setaffinity", "set_mempolicy"),
                   numa_pin=True, numa_local_alloc=True)
        self.serve()
        for setting in ("numa_pin", "numa_local_alloc"):
            self.assertEqual(self.server.log.read_text().count(
                f'"bufscale.{setting}" has no effect: Operation not permitted'), 1)
