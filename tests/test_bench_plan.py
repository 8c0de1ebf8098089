"""What the benchmark decides before it measures."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from unittest import mock

import bench_fakes
from support import REPO

sys.path.insert(0, str(REPO / "bench"))

from bufbench import (data, flags, machine, pinning, plan, planner, results, room,  # noqa: E402
                      sides, stats, tables, workloads)
from bufscale.build import BuildSpec  # noqa: E402
from bufscale.cli import Failure  # noqa: E402
from bufscale.cluster import Install  # noqa: E402


SERIES = [Path(f"000{n}-step.patch") for n in range(1, 11)]


def make_plan(line: str = "", cpus: int = 2, third: bool = False) -> plan.Plan:
    args = flags.parse(line.split())
    with mock.patch("bufscale.patches.patch_files", return_value=SERIES):
        builds = ["baseline"] * third + planner.expected_builds(args)
        return planner.make(args, builds, list(range(cpus)))


class FlagsTest(unittest.TestCase):
    def test_lists_and_sizes_as_people_type_them(self) -> None:
        for text in ("1,2,4", "1 2 4", " 1, 2,  4 ", "1,2,2,4"):
            self.assertEqual(flags.parse(["--clients", text]).clients, [1, 2, 4])
        for text in ("1GB", "1gb", "1 GB", "1024MB", "1g", "1GiB"):
            self.assertEqual(flags.parse(["--pool", text]).pool, [1024])
        self.assertEqual(flags.parse(["--set", "patched:Work_Mem = '1gb'"]).set,
                         [("patched", "work_mem", "1GB")])

    def test_bad_flags_are_refused_by_name(self) -> None:
        for line in ("--clients 1,,2", "--clients 1,x", "--clients 1,000", "--clients=-1",
                     "--pool 128", "--pool 1kB", "--cpus 99999", "--cpus 1-0", "--pin here",
                     "--set a;b=1", "--set data_directory=/x", "--set shared_buffers=1GB",
                     "--rounds 99999999999", "--blocks 1001", "--scale " + "9" * 5000,
                     "--dbname a", "--dump a", "--rounds 1 --minutes 1",
                     "--disk-latency 1", "--disk-latency 0ms", "--disk-latency 1s", "--define x",
                     "--toggle a=1", "--ladder --patched x", "--resume x --scale 1", "--resume"):
            with contextlib.redirect_stderr(io.StringIO()) as err, self.assertRaises(SystemExit):
                flags.parse(line.split())
            self.assertIn(line.split()[0].split("=")[0], err.getvalue().splitlines()[-1])

    def test_all_commands_read_sizes_and_settings_alike(self) -> None:
        for command, pool in (("", "--pool"), ("micro", "--pool"), ("drop", "--pool"),
                              ("replacement", "--synthetic-pools"), ("instructions", "")):
            def run(*words: str) -> str:
                return subprocess.run(
                    [REPO / "bench/run.sh", *command.split(), "--dry-run", *words],
                    capture_output=True, text=True, timeout=60).stderr

            self.assertIn("the benchmark's own", run("--set", "data_directory=/x"))
            if pool:
                self.assertNotIn("usage", run(pool, "0.25GB"))

    def test_every_number_has_a_limit_that_the_help_states(self) -> None:
        for command in ("", "micro", "drop", "replacement", "instructions"):
            text = subprocess.check_output([REPO / "bench/run.sh", *command.split(), "--help"],
                                           text=True, env={**os.environ, "COLUMNS": "999"})
            numbers = re.findall(r"(?m)^  (--\S+) (?:N|SECONDS|SIZE|PAGES)\s+(.*)", text)
            self.assertTrue(numbers)
            for flag, meaning in numbers:
                self.assertRegex(meaning, r"\[from \S+ to \S+", flag)
        self.assertEqual(make_plan("--minutes 10000 --workload join").rounds, 10000)
        self.assertRaisesRegex(Failure, "over 1000 cases", make_plan,
                               "--clients " + ",".join(map(str, range(1, 200))))

    def test_cpu_lists(self) -> None:
        self.assertEqual(machine.cpu_list("0-2,8,10-11"), [0, 1, 2, 8, 10, 11])
        self.assertEqual(machine.cpu_text([0, 1, 2, 8, 10, 11]), "0-2,8,10-11")
        with mock.patch("bufbench.machine.cpus", return_value=[0, 1, 2, 3]), \
                mock.patch("bufbench.machine.topology", return_value={"socket1": [1, 3]}):
            made = make_plan("--cpus socket1 --cpus all --workload join --quick --pool 1GB")
        self.assertEqual([(case.cpus, case.clients) for case in made.cases],
                         [("1,3", 2), ("0-3", 4)])

    def test_presets_shrink_with_a_notice_and_yield_to_flags(self) -> None:
        def shrunk(line: str, gigabytes: int) -> tuple[int, list[int], list[int], int]:
            args = flags.parse(line.split())
            args.cpus = [[0, 1]]
            with mock.patch("bufbench.machine.available_memory", return_value=gigabytes << 30), \
                    mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1 << 50)), \
                    mock.patch("bufbench.planner.say") as say:
                planner.shrink_preset(args, Path("."), [0, 1])
            return args.scale, args.pool, args.clients, say.call_count

        self.assertEqual(shrunk("--preset freund --clients 496", 99), (1000, [4096], [496], 0))
        self.assertEqual(shrunk("--preset freund", 24), (750, [3072], [32], 2))
        self.assertEqual(shrunk("--preset freund --scale 10", 24), (10, [40], [32], 1))
        for file in flags.PRESETS.iterdir():
            self.assertTrue(file.stem == "scaling" or make_plan(f"--preset {file.stem}").cases)

    def test_settings_add_to_those_of_a_preset(self) -> None:
        made = make_plan("--preset feed --set bgwriter_delay=10 "
                         "--set patched:bufscale.bgwriter_feed=off")
        self.assertEqual(made.users_settings(made.sides[1]),
                         {**made.users_settings(made.sides[0]), "bufscale.bgwriter_feed": "off"})
        self.assertEqual((made.settings["debug_io_direct"], made.settings["bgwriter_delay"]),
                         ("data", "10"))


class PlanTest(unittest.TestCase):
    def test_clients_follow_the_cpus_and_connections_the_clients(self) -> None:
        self.assertEqual({(case.cpus, case.clients, case.minor) for case in make_plan().cases},
                         {("1", 1, False), ("0-1", 4, True)})
        large = make_plan(cpus=100)
        self.assertEqual([(case.clients, case.threads) for case in large.cases[:4]],
                         [(1, 1), (25, 25), (100, 50), (800, 50)])
        settings = large.server_settings(large.sides[0], large.groups()[0])
        self.assertEqual((settings["max_connections"], settings["shared_buffers"]),
                         ("820", "2048MB"))

    def test_the_lock_table_has_room_for_every_child(self) -> None:
        made = make_plan("--workload children --clients 64")
        connections = int(made.server_settings(made.sides[0], made.cases)["max_connections"])
        self.assertGreater(64 * connections, 64 * 301)
        self.assertEqual(len(make_plan("--workload children,join --pool 1GB").groups()), 4)

    def test_one_pool_holds_the_data_and_the_other_does_not(self) -> None:
        self.assertEqual({case.pool_mb for case in make_plan().cases}, {2048, 128})
        for scale in (1, 10, 5000):
            self.assertGreater(plan.pool_mb("large", 15 * scale, 1), 16 * scale)
            self.assertLess(plan.pool_mb("small", 15 * scale, 1), 2 * scale)

    def test_the_defaults_can_give_a_verdict_within_their_time(self) -> None:
        for line, cpus, limit in [("", 2, 900), ("", 200, 900), ("--quick", 2, 120),
                                  ("--quick --cold", 2, 120), ("--minutes 10", 2, 600)]:
            made = make_plan(line, cpus)
            self.assertGreaterEqual(made.blocks, stats.blocks_needed(len(made.cases)))
            self.assertLessEqual(made.seconds(), limit)
        self.assertLess(make_plan(third=True).seconds(), 900)

    def test_a_quick_run_has_a_cached_case_a_cold_one_and_tpcb(self) -> None:
        def cases(line: str) -> list[tuple[str, bool, bool]]:
            made = make_plan(line)
            return [(case.workload, made.cold(case), case.pool_mb > made.megabytes)
                    for case in made.cases]

        self.assertEqual(cases("--quick --cold"), [
            ("join", False, True), ("cold-range", True, False), ("tpcb", False, True)])
        self.assertEqual(cases("--quick"), [("join", False, True), ("tpcb", False, True)])
        self.assertEqual(cases("--quick --cold --workload tpcb"), [("tpcb", True, False)])

    def test_a_late_run_gives_up_rounds_but_no_block(self) -> None:
        made = make_plan()
        rest = made.block_seconds(range(5, made.blocks))
        self.assertEqual(made.shortened(5, rest), made)
        self.assertAlmostEqual(made.shortened(5, rest - 60).block_seconds(range(5, made.blocks)),
                               rest - 65, delta=5)
        self.assertEqual(made.shortened(5, -1).rounds, made.blocks)

    def test_rounds_are_spread_over_blocks(self) -> None:
        for rounds, spread in {2: [1, 1], 8: [2, 2, 1, 1, 1, 1], 128: [16] * 8}.items():
            made = make_plan(f"--rounds {rounds} --workload join --clients 1 --pool large")
            self.assertEqual([made.rounds_in(block, made.cases[0]) for block in range(made.blocks)],
                             spread)

    def test_turns_grow_with_the_latency(self) -> None:
        made = make_plan("--workload join --clients 1,50 --pool large")
        self.assertEqual([case.duration for case in made.cases], [0.1, 2])

    def test_each_case_of_a_writer_has_servers_of_its_own(self) -> None:
        groups = make_plan("--workload join,tpcb,zipf --clients 1,2 --pool small").groups()
        self.assertEqual([[case.workload for case in group] for group in groups],
                         [["join", "join", "zipf", "zipf"], ["tpcb"], ["tpcb"]])

    def test_the_control_is_the_baseline_again_in_one_case(self) -> None:
        made = make_plan("--set stock:a=1 --set patched:a=2 --set b=3 --set a=0")
        self.assertEqual([(case.workload, case.pool_mb) for case in made.cases if case.control],
                         [("select1", 128)])
        self.assertEqual([(side.build, *map(made.server_settings(side, made.cases).get, "ab"))
                          for side in made.sides],
                         [("stock", "1", "3"), ("patched", "2", "3"), ("stock", "1", "3")])
        self.assertRaisesRegex(Failure, "the sides are", make_plan, "--set pached:a=1")

    def test_a_ladder_compares_each_step_with_stock_and_with_the_last(self) -> None:
        self.assertEqual(list(map("/".join, make_plan("--ladder --upto 3").pairs)),
                         ["upto1/stock", "upto2/stock", "upto3/stock",
                          "upto2/upto1", "upto3/upto2"])
        self.assertRaisesRegex(Failure, "has 10 patches", make_plan, "--upto 11")

    def test_the_sides_of_a_toggle_that_write_have_a_server_each(self) -> None:
        made = make_plan("--toggle bufscale.evict_lock --workload select1,tpcb --pool small "
                         "--control none --clients 1")
        self.assertEqual([len(made.servers(group)) for group in made.groups()], [1, 2])

    def test_a_toggle_has_one_server(self) -> None:
        made = make_plan("--toggle bufscale.replacement=clock,hotcold")
        self.assertEqual([side.toggled for side in made.sides], ["clock", "hotcold", "clock"])
        self.assertEqual(len(made.servers(made.cases)), 1)
        self.assertRaisesRegex(Failure, "join sets it", make_plan, "--toggle enable_hashjoin")

    def test_pinning(self) -> None:
        threads, backends = pinning.layout("colocated", [4, 5, 6], clients=7, threads=3)
        self.assertCountEqual(threads, [[4], [5], [6]])
        self.assertEqual(backends, [threads[i] for i in (0, 0, 0, 1, 1, 2, 2)])
        self.assertCountEqual(pinning.layout("random", [4, 5], 4, 2)[1], [[4], [5]] * 2)
        with mock.patch("bufbench.machine.topology",
                        return_value={"socket0": [0, 1, 2, 3], "node0": [0], "node1": [2, 3]}):
            self.assertEqual(pinning.layout("one-node", [1, 2, 3], 1, 1), ([[2, 3]], [[2, 3]]))

    def test_orders_are_shuffled_and_balanced(self) -> None:
        orders = list(itertools.islice(plan.orders("abc"), 600))
        self.assertEqual(list(Counter(orders).values()), [100] * 6)
        self.assertNotEqual(orders[:300], orders[300:])

    def test_too_little_disk_is_refused(self) -> None:
        with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1 << 20)), \
                self.assertRaisesRegex(Failure, "too little disk space in somewhere"):
            room.check(make_plan("--scale=1"), Path("somewhere"))

    def test_too_few_huge_pages_or_files_say_what_to_set(self) -> None:
        with mock.patch("bufbench.machine.huge_pages", return_value=(10, 4, 2 << 20)), \
                self.assertRaisesRegex(Failure, "sysctl vm.nr_hugepages=90`"):
            room.check(make_plan("--scale 1 --pool 100MB --set patched:huge_pages=on"), Path())
        with mock.patch("resource.getrlimit", return_value=(256, 1024)), \
                self.assertRaisesRegex(Failure, "2000 clients need .* open files.*ulimit"):
            room.check(make_plan("--clients 2000 --scale 1 --pool 1MB --control none "
                                 "--workload select1"), Path())

    def test_only_an_unplaced_server_on_several_nodes_draws_a_warning(self) -> None:
        on, off = "bufscale: NUMA placement on: 2 nodes", "bufscale: NUMA placement off: no"
        self.assertEqual(tables.numa(on, 2), on)
        self.assertEqual(tables.numa(off, 1), off)
        self.assertIn(f"{off}\nwarning: this host has 2 NUMA nodes", tables.numa(off, 2))
        self.assertIn("warning", tables.numa(None, 2))


class FilesTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def script(self, content: bytes) -> workloads.Workload:
        file = self.directory / "my, own.sql"
        file.write_bytes(content)
        return workloads.choose([str(file)])[0]

    def test_a_script_however_it_was_saved(self) -> None:
        text = "-- title: Mïne\n-- Note: no key\n-- set: a=1 b=2\n-- writes: yes\nSELECT 1;\n"
        plain = self.script(text.encode())
        self.assertEqual((plain.name, plain.title, plain.writes, plain.settings,
                          plain.parts[0].script),
                         ("my, own", "Mïne", True, ["a=1", "b=2"], text))
        for encoding, end in itertools.product(("utf-8-sig", "utf-16"), ("\r\n", "\r")):
            self.assertEqual(self.script(text.replace("\n", end).encode(encoding)), plain)

    def test_repeated_lines_add_up_in_any_case(self) -> None:
        read = self.script(b"-- set: a=1\n-- Set: B=2 A=1\n--SET : c=Up\n-- define: x=1\n"
                           b"-- DEFINE: X=2\n-- Writes: Yes\n-- Protocol: Simple\nSELECT 1;")
        self.assertEqual((read.settings, read.variables, read.writes, read.protocol),
                         (["a=1", "b=2", "c=Up"], ["x=1", "X=2"], True, "simple"))

    def test_lines_that_disagree_or_could_be_misread_are_refused(self) -> None:
        for lines, message in ((b"-- set: a=1\n-- set: A=2", "a has two values"),
                               (b"-- define: x=1 x=2", "x has two values"),
                               (b"-- writes: no\n-- writes: yes", "line 2: .* contradicts"),
                               (b"-- define: x=1, y=2", "line 1: .* only spaces")):
            self.assertRaisesRegex(Failure, f"(?i){message}", self.script, lines + b"\nSELECT 1;")

    def test_variables_are_given_as_to_pgbench_and_must_be_used(self) -> None:
        for flag in ("-D rows=3", "-Drows=3", "--define rows=3", "-D rows=1 --define=rows=3"):
            self.assertEqual(make_plan(f"--workload latest {flag}").variables, {"rows": "3"})
        self.assertRaisesRegex(Failure, "no script .* uses :row", make_plan,
                               "--workload latest -D row=3")

    def test_a_script_that_does_not_say_whether_it_writes(self) -> None:
        self.assertTrue(self.script(b"update t set a = 1;").writes)
        self.assertFalse(self.script(b"-- no update\nSELECT updated FROM t;").writes)

    def test_bad_scripts_are_refused_by_name(self) -> None:
        for content in (b"-- writes: maybe\nSELECT 1;", b"-- empty\n", b"SELECT '\xff';"):
            self.assertRaisesRegex(Failure, "my, own.sql", self.script, content)
        self.assertRaisesRegex(Failure, "absent.sql", workloads.choose, ["absent.sql"])

    def test_prefixes_share_a_slot_and_only_changed_ones_are_built_again(self) -> None:
        def build(spec: BuildSpec) -> mock.Mock:
            if spec.prefix:
                built.append((spec.name, spec.upto))
                (spec.prefix / "bin").mkdir(parents=True, exist_ok=True)
                (spec.prefix / "bin/postgres").touch()
            return mock.Mock(identity="stock")

        built: list[tuple[str | None, int | None]] = []
        series = [self.directory / name for name in "abc"]
        with mock.patch("bufbench.sides.ensure_build", build), mock.patch("bufbench.sides.say"), \
                mock.patch("bufbench.sides.builds_dir", return_value=self.directory), \
                mock.patch("bufscale.patches.patch_files", return_value=series):
            for texts in ("123", "1x3"):
                for patch, text in zip(series, texts):
                    patch.write_text(text)
                steps = sides.ladder(3, None)[1:]
        self.assertEqual(built, [("ladder", count) for count in (1, 2, 3, 2, 3)])
        self.assertEqual(len({side.install for side in steps}), 3)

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
                self.assertEqual([one.name for one in sides.prepare(baseline, None, None, True)],
                                 names)
        ensure_build.assert_called_with(BuildSpec(tree=tree))
