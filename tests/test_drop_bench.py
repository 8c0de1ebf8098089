"""The flags, the plan and the figures of bench/run.sh drop."""

from __future__ import annotations

import collections
import contextlib
import io
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import support

sys.path.insert(0, str(support.REPO / "bench"))

from bufbench import report  # noqa: E402
from bufbench.drop import __main__ as command  # noqa: E402
from bufbench.drop import servers, tables  # noqa: E402
from bufscale.cli import Failure  # noqa: E402

GB = 1 << 30
SIDES = ["stock", "patched"]


def plan_of(*argv):
    return command.parse(argv)[1]


class Flags(unittest.TestCase):
    def test_defaults(self):
        plan = plan_of()
        self.assertEqual((plan.small_mb, plan.large_mb, plan.tables), (128, 16384, 5000))

    def test_cases_run_once_and_in_their_own_order(self):
        self.assertEqual(plan_of("--case=huge, drop", "--case=drop").cases, ["drop", "huge"])

    def test_bad_values_are_refused_by_name(self):
        for flag, message in (("--pool=16", "not a size"), ("--small-pool=1MB", "from 16MB"),
                              ("--pool=128MB", "larger than --small-pool"),
                              ("--case=dorp", "not one of drop"), ("--case=", "not one of"),
                              ("--blocks=0", "from 1 to 1000"), ("--cycles=3", "from 50")):
            with contextlib.redirect_stderr(io.StringIO()) as errors, self.assertRaises(SystemExit):
                command.parse([flag])
            self.assertIn(message, errors.getvalue())

    def test_the_advice_on_memory_fits(self):
        plan_of().check_memory(20 * GB)
        with self.assertRaisesRegex(Failure, r"16GB needs .* 8,192MB is available") as caught:
            plan_of().check_memory(8 * GB)
        plan_of("--pool", str(caught.exception).split("--pool ")[1].split()[0]).check_memory(8 * GB)
        with self.assertRaisesRegex(Failure, "larger machine"):
            plan_of().check_memory(GB)

    def test_an_empty_pool_needs_little_memory_and_has_no_huge_table(self):
        plan = plan_of("--state=empty")
        plan.check_memory(4 * GB)
        self.assertEqual({turn.full for turn in plan.turns(SIDES)}, {False})
        with contextlib.redirect_stderr(io.StringIO()) as errors, self.assertRaises(SystemExit):
            command.parse(["--state=empty", "--case=huge"])
        self.assertIn("needs a full pool", errors.getvalue())

    def test_an_out_that_cannot_be_made_is_refused_first(self):
        done = subprocess.run([support.REPO / "bench/run.sh", "drop", "--pool=16TB", "--out",
                               support.REPO / "LICENSE/out"],
                              capture_output=True, text=True, timeout=60)
        self.assertIn("Choose another --out", done.stderr)

    def test_the_command_refuses_before_it_builds_or_writes(self):
        with tempfile.TemporaryDirectory() as scratch:
            done = subprocess.run([support.REPO / "bench/run.sh", "drop", "--pool=16TB", "--out",
                                   Path(scratch, "out")],
                                  capture_output=True, text=True, timeout=60)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn("MB is available", done.stderr)
            self.assertEqual(list(Path(scratch).iterdir()), [])


class Turns(unittest.TestCase):
    def test_the_sides_are_neighbours_and_go_first_equally_often(self):
        turns = list(plan_of().turns(SIDES))
        firsts = collections.Counter()
        for one, other in zip(turns[::2], turns[1::2]):
            self.assertEqual((one.block, one.pool_mb, one.full),
                             (other.block, other.pool_mb, other.full))
            self.assertNotEqual(one.side, other.side)
            firsts[one.side, one.pool_mb, one.full] += 1
        self.assertEqual(list(firsts.values()), [3] * 8)

    def test_no_server_starts_for_nothing(self):
        turns = plan_of("--case=huge").turns(SIDES)
        self.assertEqual({(turn.pool_mb, turn.full) for turn in turns}, {(16384, True)})

    def test_only_the_plain_replay_is_lengthened(self):
        plan = plan_of("--cycles=50")
        self.assertEqual([plan.cycles_of(case) for case in ("replay", "replay-toast")], [1000, 50])

    def test_timing_waits_until_no_process_is_at_work(self):
        clocks = iter([{1: 0, 2: 0}, {1: 0, 2: 0.2},  # a child is busy
                       {1: 0, 2: 0.2}, {1: 0.1},  # it has ended, and the parent is busy
                       {1: 0.1}, {1: 0.101}, "not read"])
        with mock.patch.object(servers, "cpu_clocks", lambda pids: next(clocks)), \
                mock.patch("time.sleep"):
            servers.await_idle(mock.Mock(pid=1, children=lambda: [2]))
        self.assertEqual(next(clocks), "not read")


class Figures(unittest.TestCase):
    def summarise(self, blocks):
        """Each block is slower than the last, which pairing must cancel."""
        plan = plan_of("--case=drop,many", f"--blocks={blocks}")
        ms = {("stock", 128): 2, ("stock", 16384): 30, ("patched", 128): 1, ("patched", 16384): 1.5}
        measured = [tables.Measured(turn, {
            case: ms[turn.side, turn.pool_mb] * 2 ** turn.block
            for case in plan.cases_for(turn.pool_mb, turn.full)}) for turn in plan.turns(SIDES)]
        summaries = tables.summarise(plan, measured, "stock")
        return summaries, report.text(tables.table(plan, summaries, "stock"))

    def test_speed_up_and_growth(self):
        summaries, text = self.summarise(6)
        self.assertEqual([(one.case, one.pool_mb, one.full, one.speedup.interval,
                           {side: growth.median for side, growth in one.growth.items()})
                          for one in summaries],
                         [("drop", 128, False, (2, 2), {}),
                          ("drop", 16384, False, (20, 20), {"stock": 15, "patched": 1.5}),
                          ("drop", 128, True, (2, 2), {}),
                          ("drop", 16384, True, (20, 20), {"stock": 15, "patched": 1.5}),
                          ("many", 16384, False, (20, 20), {}),
                          ("many", 16384, True, (20, 20), {})])
        self.assertRegex(text, r"16GB +full +180 +9 +20.000 +20.000 to 20.000 .* 0.667")

    def test_few_blocks_give_no_interval(self):
        summaries, text = self.summarise(5)
        self.assertEqual({one.speedup.interval for one in summaries}, {None})
        self.assertNotRegex(text, r"\d to \d")


if __name__ == "__main__":
    unittest.main()
