"""The flags and the arithmetic of bench/run.sh sharing. tests/bench has its runs on servers."""

from __future__ import annotations

import subprocess
import sys
import unittest
from unittest import mock

import support

sys.path.insert(0, str(support.REPO / "bench"))

from bufbench.plan import Case  # noqa: E402
from bufbench.sharing import lines, tables, tracing  # noqa: E402
from bufscale.cli import Failure  # noqa: E402

CASE = Case("select1", 128, 4, "prepared", "none", "0", 0.1, False, False)


def dry_run(*flags):
    return subprocess.run([support.REPO / "bench/run.sh", "sharing", "--dry-run", *flags],
                          capture_output=True, text=True, timeout=60)


def count(side, **writes):
    """With one shared line in each of these structures."""
    return tracing.Count(
        CASE, side, 100, 1000, 0,
        [lines.Line(name, name, name.startswith("Buffer"), 0, 4, n) for name, n in writes.items()],
        {name: tracing.Structure(n, n) for name, n in writes.items()})


class Flags(unittest.TestCase):
    def test_a_preset_loses_its_cases_with_too_few_clients(self):
        said = dry_run("--preset=sokolov", "--scale=1").stderr
        self.assertIn("select3, 1MB pool, 5 clients", said)
        self.assertIn("leaving out the cases with fewer than 3", said)
        self.assertNotIn(" 1 clients", said)

    def test_a_ladder_has_a_server_for_each_patch(self):
        self.assertIn("on 5 servers", dry_run("--ladder", "--upto=4", "--scale=1").stderr)

    def test_refusals(self):
        for flag, message in (("--clients=2", "it takes 3 clients"),
                              ("--set=huge_pages=on", "needs small memory pages"),
                              ("--rounds=3", "unrecognized"), ("--transactions=0", "from 1 to")):
            done = dry_run(flag, "--scale=1")
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(message, done.stderr)

    def test_a_standby_cannot_write(self):
        done = dry_run("--standby", "--workload=select1,read-mostly", "--scale=1")
        self.assertEqual(done.returncode, 1)
        self.assertIn("workload read-mostly writes, which a standby cannot", done.stderr)

    def test_the_default_has_little_data_and_yet_a_usual_pool(self):
        self.assertRegex(dry_run().stderr, "409MB pool.*\n.*128MB pool")
        self.assertRegex(dry_run("--scale=10").stderr, "204MB pool.*\n.*12MB pool")

    def test_another_cpu_is_refused(self):
        with mock.patch("platform.machine", return_value="aarch64"):
            self.assertRaisesRegex(Failure, "this is aarch64.*any x86-64", tracing.check_platform)


class Figures(unittest.TestCase):
    def test_what_is_shared(self):
        self.assertEqual(lines.shared_writes([40, 55, 47, 30]), 172)
        self.assertEqual(lines.shared_writes([5000, 5000]), 0)  # two neighbours
        self.assertEqual(lines.shared_writes([5000, 1, 1]), 4)  # an owner whom others wake

    def test_the_bound_follows_the_busiest_line_whoever_owns_it(self):
        summary = tables.summarise(count("stock", ProcArray=5, BufferMapping=2))
        self.assertEqual(summary.bound_tps, [1e6, 8e6])
        self.assertEqual(summary.busiest_of_buffer_manager.name, "BufferMapping")

    def test_one_side_alone_makes_a_report(self):
        alone = [count("stock", ProcArray=5, BufferMapping=2)]
        said, = tables.conclusion([tables.summarise(alone[0])])
        self.assertRegex(said, r"5.00 .*ProcArray\) on stock\. .*2.00 .*Mapping\) on stock\.$")
        self.assertEqual([len(table.rows) for table in tables.tables(alone, 6, [])], [2, 3])

    def test_each_step_of_a_ladder_is_held_against_the_last(self):
        made = tables.tables([count("stock", A=4, B=1), count("upto1", A=4.1), count("upto2", A=4),
                              count("upto3")], 6, ["one", "two", "three"])
        self.assertEqual([row[:2] for row in made[-1].rows[1:]],
                         [["one", "B"], ["two", "no change"], ["three", "A"]])
        self.assertEqual(made[0].rows[-1][3], "none is shared")


if __name__ == "__main__":
    unittest.main()
