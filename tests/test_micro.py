"""The microbenchmarks' traces, flags and figures. The bench stage runs them on real servers."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import support

sys.path.insert(0, str(support.REPO / "bench"))

from bufbench import report  # noqa: E402
from bufbench.micro import __main__ as command  # noqa: E402
from bufbench.micro import cases, tables, timing, traces  # noqa: E402
from bufscale.cli import Failure  # noqa: E402

TEXT = "70 3 0 0\n5 1 0 1\n71 1 0 2\n"
KEYS = struct.pack(">5I", 70, 71, 4_000_000_000, 5, 71)
PAGES = [0, 1, 2, 3, 1]


class Traces(unittest.TestCase):
    def read(self, name: str, data: bytes) -> list[int]:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(data)
            return list(traces.read(Path(scratch, name)))

    def test_both_formats_plain_and_compressed(self) -> None:
        for suffix, compress in (("", bytes), (".gz", gzip.compress), (".xz", lzma.compress),
                                 (".bz2", bz2.compress)):
            self.assertEqual(self.read(f"a.lis{suffix}", compress(TEXT.encode())), PAGES)
            self.assertEqual(self.read(f"a.trace{suffix}", compress(KEYS)), PAGES)

    def test_a_page_on_each_line(self) -> None:
        self.assertEqual(self.read("a.trace", b"7\n*\n12\r\n7\n"), [0, 1, 0])

    @unittest.skipUnless(shutil.which("zstd"), "there is no zstd")
    def test_zstd(self) -> None:
        data = subprocess.check_output(["zstd", "-c"], input=KEYS)
        self.assertEqual(self.read("a.trace.zst", data), PAGES)
        with self.assertRaisesRegex(Failure, "cannot decompress .*a.trace.zst"):
            self.read("a.trace.zst", data[:-5])

    def test_text_as_editors_save_it(self) -> None:
        for data in (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), TEXT.encode("utf-16"),
                     TEXT.replace("\n", "\r").encode(), TEXT.replace(" ", "\t").strip().encode(),
                     f"# a note\n\n{TEXT}\n".encode()):
            self.assertEqual(self.read("a.txt", data), PAGES)

    def test_bad_files_are_refused_by_name_and_line(self) -> None:
        for name, data, message in (
                ("a.lis", b"1 1 0 0\n\n2 x 0 1\n", r"a.lis, line 3: '2 x 0 1'"),
                ("a.lis", b"1 1 0 0\n2 1", "a.lis, line 2"),
                ("a.lis", b"-1 1 0 0\n", "a.lis, line 1"),
                ("a.lis", b"1 0 0 0\n", "line 1: the count 0"),
                ("a.lis", b"1 99999999999 0 0\n", "line 1: the count 99999999999"),
                ("a.lis", b"\n", "a.lis holds no page"),
                ("a.bin", KEYS, "must end in .trace"),
                ("a.trace", KEYS[:-1], "a.trace ends in the middle"),
                ("a.trace", b"1 1 0 0\n", "a.trace holds text"),
                ("a.trace.xz", lzma.compress(KEYS)[:-9], "cannot decompress .*a.trace.xz")):
            with self.subTest(data=data), self.assertRaisesRegex(Failure, message):
                self.read(name, data)

    def test_the_optimum_is_that_of_trying_every_victim(self) -> None:
        generator = random.Random(1)
        for _ in range(100):
            pages = generator.choices(range(6), k=40)
            size = generator.randint(1, 5)
            fewest: dict[frozenset[int], int] = {frozenset(): 0}  # misses, to reach each pool
            for page in pages:
                before, fewest = fewest, {}
                for pool, misses in before.items():
                    for victim in pool if page not in pool and len(pool) == size else [None]:
                        after = pool - {victim} | {page}
                        fewest[after] = min(fewest.get(after, 99), misses + (page not in pool))
            self.assertEqual(traces.optimal_misses(pages, size), min(fewest.values()))


class Flags(unittest.TestCase):
    def plan(self, *arguments: str) -> timing.Plan:
        return command.make_plan(command.parse(["--pool=16mb", *arguments]))

    def test_cases_run_in_their_own_order(self) -> None:
        plan = self.plan("--case", "miss, hit*", "--case=lookup")
        self.assertEqual([case.name for case in plan.cases],
                         ["hit-hot", "hit-random", "lookup", "miss"])
        self.assertEqual(plan.pool_pages, 2048)

    def test_a_trace_replaces_the_default_cases(self) -> None:
        self.assertEqual(self.plan().cases, list(cases.CASES))
        self.assertEqual(self.plan("--trace=a.lis").cases, [])

    def test_impossible_plans_are_refused(self) -> None:
        for flag, message in (("--case=hits", "no case 'hits'"), ("--pool=9TB", "little memory"),
                              ("--processes=1,4000", "more than the")):
            with self.assertRaisesRegex(Failure, message):
                self.plan(flag)

    def test_bad_values_are_refused(self) -> None:
        for flag in ("--pool=2", "--pool=8MB", "--processes=0", "--duration=nan", "--set=jit",
                     "--set=shared_buffers=1GB", "--trace-pools=15"):
            with contextlib.redirect_stderr(io.StringIO()) as said, self.assertRaises(SystemExit):
                self.plan(flag)
            self.assertIn(flag.split("=")[0], said.getvalue().splitlines()[-1])


class Figures(unittest.TestCase):
    def test_a_turn_pools_its_workers_and_must_be_what_it_claims(self) -> None:
        hit, miss = cases.choose(["hit-hot", "miss"])
        self.assertEqual(timing.nanoseconds(hit, "stock", ["1000 10 0", "1000 30 0"]), 50)
        for case in (hit, miss):
            with self.assertRaisesRegex(Failure, "stock missed in 1 of 10 "):
                timing.nanoseconds(case, "stock", ["1000 10 1"])

    def test_every_order_of_the_sides_comes_up_before_any_is_repeated(self) -> None:
        timer = timing.Timer(mock.Mock(), dict.fromkeys(["stock", "patched"], mock.Mock()))
        for _ in range(3):
            self.assertEqual(len({tuple(timer._order(cases.CASES[0], 1)) for _ in range(6)}), 6)

    def test_fewer_misses_have_a_ratio_above_one(self) -> None:
        replay = tables.Replay("a", 100, 9, 4, {"stock": 40, "patched": 20, "optimum": 10})
        self.assertEqual(tables.miss_ratios([replay], "stock").rows[1][-2:], ["2.000", "4.000"])

    def test_a_faster_patched_server_has_a_speed_up_above_one(self) -> None:
        summary, = tables.summarise([
            timing.Round("hit-hot", 1, block, [], {"stock": 100 + block, "patched": 50, "floor": 5})
            for block in range(7)])
        self.assertEqual(list(summary.speedups), ["stock"])
        self.assertRegex(report.text(tables.timings([summary], "stock")),
                         r"hit-hot +1 +stock +103 +50 +2.060 +2.000 to 2.120 +.106.0% +5.0")
