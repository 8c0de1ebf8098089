"""What the benchmark decides before it measures."""

from __future__ import annotations

import itertools
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from unittest import mock

import bench_fakes
from support import REPO

sys.path.insert(0, str(REPO / "bench"))

from bufbench import data, plan, report, results, sides, throughput, workloads  # noqa: E402
from bufscale.build import BuildSpec  # noqa: E402
from bufscale.cli import Failure  # noqa: E402
from bufscale.cluster import Install  # noqa: E402


def make_plan(*argv: str, cpus: int = 2, side_count: int = 2) -> plan.Plan:
    return throughput.make_plan(throughput.parse(argv), list(range(cpus)), side_count)


class PlanTest(unittest.TestCase):
    def test_a_small_machine_uses_one_cpu_and_a_large_one_all(self) -> None:
        small, large = make_plan(), make_plan(cpus=100)
        self.assertEqual((small.cpus, small.clients, small.threads), ([1], 1, 1))
        self.assertEqual((len(large.cpus), large.clients, large.threads), (100, 100, 50))
        self.assertGreater(int(large.settings()["max_connections"]), 100)
        self.assertEqual(make_plan("--pin=none").clients, 2)

    def test_one_pool_holds_the_data_and_the_other_does_not(self) -> None:
        self.assertEqual([make_plan().pool_mb(pool) for pool in plan.POOLS], [2048, 128])
        for scale in (1, 10, 5000):
            self.assertGreater(plan.pool_mb("large", scale, 1), 16 * scale)
            self.assertLess(plan.pool_mb("small", scale, 1), 2 * scale)

    def test_the_defaults_give_a_verdict_within_their_time(self) -> None:
        for count, (flags, limit) in itertools.product((2, 3), [("", 900), ("--quick", 120)]):
            default = make_plan(*flags.split(), side_count=count)
            self.assertGreaterEqual(default.blocks, 6)
            self.assertLess(default.seconds(count), limit)

    def test_rounds_are_spread_over_blocks(self) -> None:
        for rounds, spread in {"2": [1, 1], "8": [2, 2, 1, 1, 1, 1], "128": [16] * 8}.items():
            made = make_plan("--rounds", rounds)
            self.assertEqual([made.rounds_in(block) for block in range(made.blocks)], spread)

    def test_a_writer_has_servers_of_its_own(self) -> None:
        self.assertEqual([[workload.name for workload in group] for group in make_plan().groups()],
                         [["join", "select1", "select3"], ["tpcb"]])

    def test_orders_are_shuffled_and_balanced(self) -> None:
        orders = list(itertools.islice(plan.orders("abc"), 600))
        self.assertEqual(list(Counter(orders).values()), [100] * 6)
        self.assertNotEqual(orders[:300], orders[300:])

    def test_too_little_disk_is_refused(self) -> None:
        with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1 << 20)), \
                self.assertRaisesRegex(Failure, "too little disk space in somewhere"):
            make_plan("--scale=1").copies_directory(Path("somewhere"), sides=2, loads=1)

    def test_only_an_unplaced_server_on_several_nodes_draws_a_warning(self) -> None:
        on, off = "bufscale: NUMA placement on: 2 nodes", "bufscale: NUMA placement off: no"
        self.assertEqual(report.numa(on, 2), on)
        self.assertEqual(report.numa(off, 1), off)
        self.assertIn(f"{off}\nwarning: this host has 2 NUMA nodes", report.numa(off, 2))
        self.assertIn("warning", report.numa(None, 2))


class FilesTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def test_a_workload_s_header(self) -> None:
        script = self.directory / "mine.sql"
        script.write_text("-- title: Mine\n-- set: a=1 b=2\n-- writes: yes\nSELECT 1;\n")
        self.assertEqual(workloads.read(script),
                         workloads.Workload(script, "Mine", True, ("a=1", "b=2")))
        script.write_text("-- wrties: yes\nSELECT 1;\n")
        self.assertRaisesRegex(Failure, "mine.sql: the header", workloads.read, script)

    def test_runs_in_one_second_get_a_directory_each(self) -> None:
        with mock.patch("bufscale.paths.REPO", self.directory), \
                mock.patch("time.strftime", return_value="now"):
            made = [results.new_file(None, "r.json") for _ in range(2)]
        self.assertEqual(made, [self.directory / "results/now/r.json",
                                self.directory / "results/now-2/r.json"])

    def test_only_readers_share_files_and_only_the_tables(self) -> None:
        origin = self.directory / "template"
        origin.mkdir()
        content = bytes(range(256)) * 40000  # more than one piece
        for name in ("table", "catalog"):
            (origin / name).write_bytes(content)
        template = data.Template(origin, {origin / "table": 0})
        data.clone({"reader1": template, "reader2": template}, self.directory, link_tables=True)
        data.clone({"writer": template}, self.directory, link_tables=False)
        self.assertEqual((origin / "table").stat().st_nlink, 3)
        self.assertEqual((origin / "catalog").stat().st_nlink, 1)
        self.assertTrue((self.directory / "writer/table").read_bytes() == content)

    def test_stock_is_a_third_side_only_beside_another_major_version(self) -> None:
        def fake(version: str) -> Path:
            return bench_fakes.install(self.directory / version, Path("unused"), version=version)

        build = mock.Mock(install=Install(fake("18.6")))
        tree = self.directory / "tree"
        tree.mkdir()
        (tree / "configure").touch()
        with mock.patch("bufbench.sides.ensure_build", return_value=build) as ensure_build, \
                mock.patch("bufbench.sides.say"):
            for baseline, names in ((None, ["stock", "patched"]),
                                    (fake("19devel"), ["baseline", "stock", "patched"]),
                                    (fake("18.1"), ["baseline", "patched"]),
                                    (tree, ["baseline", "patched"])):
                self.assertEqual([side.name for side in sides.prepare(baseline, None, None, True)],
                                 names)
        ensure_build.assert_called_with(BuildSpec(tree=tree))
