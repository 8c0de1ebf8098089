"""The plan and the arithmetic of a cold run. tests/bench/test_cold.py has real servers."""

from __future__ import annotations

import sys
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from support import REPO
from test_bench_plan import make_plan
from test_bench_report import ONE_CASE, lines, measured

sys.path.insert(0, str(REPO / "bench"))

from bufbench import room, summary, tables  # noqa: E402
from bufbench.cold import disk, turns  # noqa: E402
from bufscale.cli import Failure  # noqa: E402


class Planning(unittest.TestCase):
    def test_latencies_as_people_type_them(self):
        for text, expected in (("1ms", 1000), ("0.7MS", 700), (".5ms", 500), ("250us", 250),
                               ("250µs", 250)):
            self.assertEqual(make_plan(f"--disk-latency {text}").disk.latency_us, expected)

    def test_the_pool_does_not_hold_the_data_and_memory_need_not(self):
        made = make_plan("--cold --workload tpcb --scale 1000")
        self.assertEqual(list(made.pools), ["small"])
        with mock.patch("bufbench.machine.available_memory", return_value=8 << 30), \
                mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1 << 50)):
            room.check_load(made, Path("disk"), 1)
            self.assertEqual(room.check(make_plan("--cold --workload tpcb --scale 1"),
                                        Path("disk")), Path("disk"))

    def test_the_faster_side_has_shorter_turns_within_a_limit(self):
        self.assertEqual(turns.equal_work(1, {"slow": 3, "fast": 12, "fastest": 3000}),
                         {"slow": 1, "fast": 0.25, "fastest": 0.05})

    def test_what_cannot_work_is_refused(self):
        self.assertRaisesRegex(Failure, "--cold needs a pgbench workload that", make_plan,
                               "--cold --workload connect")
        with mock.patch("os.geteuid", return_value=1000):
            self.assertRaisesRegex(Failure, "takes root.* --cold alone", disk.check,
                                   make_plan("--disk-latency 1ms").disk)


class Digest(unittest.TestCase):
    def test_pauses_and_warming_up_are_left_out_for_each_client(self):
        """Turn 0 is cut in two. Client 0's last transaction spans two pauses."""
        stretches = [turns.Stretch(0, 10, {0: 11, 1: 13}), turns.Stretch(0, 20, {0: 21, 1: 21}),
                     turns.Stretch(1, 30, {0: 31, 1: 34})]
        spans = [(0, 5, 10), (1, 5, 10), (0, 10, 20), (1, 10, 20), (1, 20, 30), (0, 20, 42),
                 (1, 30, 40)]
        made = turns.digest([b"%d 0 %d 0 %d 0\n" % (client, (end - begin) * 10**6, end)
                             for client, begin, end in spans], stretches, 40)
        self.assertEqual(made.latencies, {1_000_000: 2, 3_000_000: 1, 4_000_000: 2})
        self.assertEqual((made.total, made.measured, made.by_client), (7, 5, {0: 2, 1: 3}))
        self.assertEqual(made.rates, [2 * 4 / 9, 2 * 1 / 4])

    def test_a_turn_in_which_no_transaction_began_has_a_rate_too(self):
        """Each turn lasts a second. One transaction begins in turn 1, and one in turn 4."""
        stretches = [turns.Stretch(turn, 10 * turn + 10, {0: 10 * turn + 11}) for turn in range(6)]
        lines = [b"0 0 %d 0 %d 0\n" % ((end - begin) * 10**6, end)
                 for begin, end in [(5, 20), (20, 50), (50, 70)]]
        made = turns.digest(lines, stretches, 70)
        self.assertEqual((made.rates, made.measured), ([1 / 3] * 4 + [1 / 2] * 2, 2))
        self.assertEqual(turns.digest(lines[:1], stretches, 70).rates, [0] * 6)


class Report(unittest.TestCase):
    def saved(self, flag, **patched):
        saved = measured(make_plan(f"{ONE_CASE} --control none {flag}"), {})
        for block in saved.blocks:
            stock = replace(block.sides["stock"], transactions=2, disk_bytes=16384,
                            latency_us={"5000": 1, "900000": 1})
            block.sides.update(stock=stock, patched=replace(stock, **patched))
        return saved

    def remarks(self, saved):
        return "\n".join(tables.remarks(saved, summary.summarise(saved)))

    def test_few_transactions_still_give_a_99th_percentile_and_bytes(self):
        saved = self.saved("--cold", transactions=4, disk_bytes=49152, latency_us={"2500": 4})
        self.assertEqual(lines(saved, 1)[1], "join 128MB 1 18 36 900 2.5 8 12 0.67")
        self.assertNotRegex(self.remarks(saved), "emulated|warning: in")

    def test_only_the_cold_case_of_a_quick_run_is_called_cold(self):
        saved = measured(make_plan("--quick --cold --rounds 7"), {})
        for block in saved.blocks:
            if saved.plan.cases[block.case].workload == "cold-range":
                block.sides.update({side: replace(one, disk_bytes=1024)
                                    for side, one in block.sides.items()})
        self.assertEqual([line.split()[3] for line in lines(saved, 0)],
                         ["data", "cached", "cold", "cached"])
        self.assertEqual([line.split()[0] for line in lines(saved, 1)], ["workload", "cold-range"])
        self.assertIn("The data of the cold case was kept out", self.remarks(saved))

    def test_it_says_what_is_emulated_and_where_a_cache_had_a_say(self):
        for saved, said in ((self.saved("--disk-latency 700us"), "emulated volume .* 0.7 ms"),
                            (self.saved("--cold", disk_bytes=1 << 20), "come from that cache"),
                            (self.saved("--cold", reads=5), "found more of its pages")):
            self.assertRegex(self.remarks(saved), said)
