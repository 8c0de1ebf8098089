"""The benchmark's arithmetic, on data with a known answer."""

from __future__ import annotations

import math
import random
import sys
import tempfile
import unittest
from pathlib import Path

from support import REPO

sys.path.insert(0, str(REPO / "bench"))

from bufbench import pgbench, report, results, stats  # noqa: E402


class EstimateTest(unittest.TestCase):
    def test_single_rounds_give_the_textbook_ranks(self) -> None:
        for count, ranks in {6: (1, 6), 9: (2, 8), 12: (3, 10), 20: (6, 15), 100: (40, 61)}.items():
            estimate = stats.estimate([[rank] for rank in range(count, 0, -1)])
            self.assertEqual(estimate, stats.Estimate((count + 1) / 2, ranks))

    def test_many_rounds_in_five_blocks_give_no_interval(self) -> None:
        self.assertEqual(stats.estimate([[2.0] * 50] * 5), stats.Estimate(2.0, None))

    def test_repeating_a_block_s_round_adds_no_evidence(self) -> None:
        self.assertEqual(stats.estimate([[rank] * 30 for rank in range(1, 13)]).interval, (3, 10))

    def test_an_outlier_moves_nothing(self) -> None:
        self.assertEqual(stats.estimate([[1.1, 1.1, 1000]] * 6 + [[1.1] * 3]),
                         stats.Estimate(1.1, (1.1, 1.1)))

    def misses(self, truth: float, block_noise: float, value: float) -> float:
        """How often the interval leaves out `value`, with 3% of noise in each round."""
        rng, missed = random.Random(1), 0
        for _ in range(400):
            lucks = [rng.gauss(0, block_noise) for _ in range(10)]
            interval = stats.estimate([[truth * math.exp(rng.gauss(luck, 0.03)) for _ in range(8)]
                                       for luck in lucks]).interval
            assert interval
            missed += not interval[0] <= value <= interval[1]
        return missed / 400

    def test_the_interval_covers_the_truth_however_lucky_the_blocks(self) -> None:
        for block_noise in (0, 0.03, 0.3):
            # 5%, and two standard errors of 400 trials.
            self.assertLess(self.misses(1.2, block_noise, 1.2), 0.072)

    def test_a_loss_of_three_percent_is_found(self) -> None:
        self.assertGreater(self.misses(0.97, 0.01, 1), 0.95)


class SummaryTest(unittest.TestCase):
    def test_ratios_are_paired_by_round_and_taken_against_each_side(self) -> None:
        rounds = [results.Round("join", "small", block, [],
                                {"baseline": speed, "stock": 2 * speed, "patched": 2 * speed})
                  for block, speed in enumerate([100, 900, 300, 500, 700, 200, 400])]
        table = report.table(results.summarise(rounds), ["baseline", "stock", "patched"],
                             {"small": 128})
        self.assertEqual([" ".join(line.split()) for line in table.splitlines()[:2]], [
            "workload pool baseline tps stock tps patched tps "
            "patched/baseline 95% interval patched/stock 95% interval",
            "join 128MB 400 800 800 2.000 2.000 to 2.000 +100.0% 1.000 1.000 to 1.000 ~"])

    def test_verdicts(self) -> None:
        self.assertEqual(report.verdict(stats.Estimate(0.9, (0.8, 0.99))), "-10.0%")
        self.assertEqual(report.verdict(stats.Estimate(0.9, (0.8, 1.01))), "~")
        self.assertEqual(report.verdict(stats.Estimate(0.5, None)), "?")


class LogTest(unittest.TestCase):
    def read(self, threads: list[list[int]], *windows: pgbench.Window) -> tuple[int, list[float]]:
        """Each thread lists when its transactions ended, in milliseconds."""
        with tempfile.TemporaryDirectory() as directory:
            files = [Path(directory, str(i)) for i in range(len(threads))]
            for file, ends in zip(files, threads):
                file.write_text("".join(f"0 {i} 7 0 {end // 1000} {end % 1000 * 1000}\n"
                                        for i, end in enumerate(ends)))
            total, rates = pgbench.read_logs(files, windows)
        return total, [round(rate, 6) for rate in rates]

    def test_each_window_has_its_own_rate(self) -> None:
        ends = [*range(0, 1000, 10), *range(5000, 6000, 2)]
        self.assertEqual(self.read([ends], (0.1, 0.9), (5.1, 5.9)), (600, [100, 500]))

    def test_threads_add_up(self) -> None:
        threads: list[list[int]] = [list(range(0, 1000, 10)), [], list(range(0, 1000, 4))]
        self.assertEqual(self.read(threads, (0.1, 0.9)), (350, [350]))

    def test_transactions_at_the_edges_count_in_part(self) -> None:
        self.assertEqual(self.read([list(range(0, 1000, 40))], (0.01, 0.11), (0.05, 0.06)),
                         (25, [25, 25]))

    def test_a_stall_counts(self) -> None:
        self.assertEqual(self.read([list(range(0, 501, 10))], (0, 1), (2, 3)), (51, [50, 0]))
