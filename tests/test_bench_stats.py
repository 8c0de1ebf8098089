"""The benchmark's arithmetic, on data with a known answer."""

from __future__ import annotations

import json
import math
import random
import sys
import tempfile
import tracemalloc
import unittest
from collections import Counter
from pathlib import Path
from typing import Any, Iterable

from support import REPO

sys.path.insert(0, str(REPO / "bench"))

from bufbench import logs, stats, summary  # noqa: E402
from bufscale import packages, process  # noqa: E402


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


class VerdictTest(unittest.TestCase):
    def verdicts(self, truths: list[float], rng: random.Random, blocks: int = 10) -> list[str]:
        family = [("new", "old", [[truth * math.exp(rng.gauss(luck, 0.03)) for _ in range(4)]
                                  for luck in [rng.gauss(0, 0.02) for _ in range(blocks)]])
                  for truth in truths]
        return [ratio.verdict for ratio in summary.judge(family)]

    def test_identical_builds_differ_in_at_most_one_run_of_twenty(self) -> None:
        rng = random.Random(1)
        alarms = sum(set(self.verdicts([1] * 8, rng)) != {"~"} for _ in range(300))
        self.assertLessEqual(alarms, 15)

    def test_real_differences_stand_out_among_the_others(self) -> None:
        self.assertRegex(" ".join(self.verdicts([1.2, 1, 0.9, 1], random.Random(1))),
                         r"^\+[12]\d\.\d% ~ -\d+\.\d% ~$")

    def test_more_comparisons_take_more_blocks(self) -> None:
        rng = random.Random(1)
        self.assertEqual(self.verdicts([2], rng, blocks=5), ["?"])
        self.assertRegex(self.verdicts([2], rng, blocks=6)[0], r"^\+")
        self.assertEqual(self.verdicts([2] * 8, rng, blocks=8), ["?"] * 8)
        self.assertRegex(self.verdicts([2] * 8, rng, blocks=9)[0], r"^\+")

    def test_holm(self) -> None:
        self.assertEqual([round(p, 9) for p in stats.holm([0.01, 0.04, 0.03, 0.005, 0.9])],
                         [0.04, 0.09, 0.09, 0.025, 0.9])

    def test_a_percentile_needs_samples_beyond_it(self) -> None:
        histogram = Counter(range(1, 1001))
        self.assertEqual([stats.percentile(histogram, percent) for percent in (50, 99, 99.9)],
                         [500, 990, None])


class SciPyTest(unittest.TestCase):
    """SciPy may belong to another Python, so it runs in a process of its own."""

    def setUp(self) -> None:
        packages.require(packages.python_module("scipy"))
        self.rng = random.Random(1)

    def scipy(self, expression: str, samples: Any) -> Any:
        """Its value for each sample x."""
        program = ("import json, sys, numpy; from scipy import stats; "
                   f"print(json.dumps([float({expression}) for x in json.load(sys.stdin)]))")
        return json.loads(process.run([str(packages.python_with("scipy")), "-c", program],
                                      input=json.dumps(samples)).stdout)

    def assert_close(self, ours: Iterable[Any], theirs: list[float], share: float = 1e-9) -> None:
        for our, their in zip(ours, theirs):
            self.assertAlmostEqual(our, their, delta=share * their)

    def ratios(self, count: int) -> list[float]:
        return [self.rng.lognormvariate(0.03, 0.1) for _ in range(count)]

    def test_single_rounds_give_the_binomial_sign_test_and_its_interval(self) -> None:
        samples = [self.ratios(count) for count in range(6, 50)]
        self.assert_close((stats.p_value([[ratio] for ratio in x]) for x in samples), self.scipy(
            "stats.binomtest(sum(r > 1 for r in x), len(x)).pvalue", samples))
        self.assert_close(
            (stats.estimate([[ratio] for ratio in x]).interval[0] for x in samples),
            self.scipy("sorted(x)[int(stats.binom.ppf(0.025, len(x), 0.5)) - 1]", samples))

    def test_blocks_give_the_exact_permutation_test(self) -> None:
        samples = [[self.ratios(7) for _ in range(count)] for count in range(6, 12)]
        self.assert_close(map(stats.p_value, samples), self.scipy(
            "stats.permutation_test([numpy.sign(numpy.log(x)).sum(axis=1)], numpy.sum, "
            "permutation_type='samples', n_resamples=numpy.inf).pvalue", samples))

    def test_spread_and_percentiles(self) -> None:
        samples = [[round(self.rng.lognormvariate(7, 1)) for _ in range(20000)] for _ in range(3)]
        self.assert_close(map(stats.spread, samples),
                          self.scipy("stats.variation(x, ddof=1)", samples))
        self.assert_close((stats.percentile(Counter(map(stats.bucket, x)), 99) for x in samples),
                          self.scipy("stats.scoreatpercentile(x, 99)", samples), share=0.015)


class LogTest(unittest.TestCase):
    def files(self, threads: list[Iterable[tuple[int, int, int]]]) -> list[Path]:
        """Each thread lists its transactions: client, latency and end, in microseconds."""
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        files = [Path(directory.name, str(i)) for i in range(len(threads))]
        for file, transactions in zip(files, threads):
            done: Counter[int] = Counter()
            with file.open("w") as log:
                for client, latency, end in transactions:
                    done[client] += 1
                    print(client, done[client], latency, 0, *divmod(end, 10**6), file=log)
        return files

    def read(self, threads: list[list[int]],
             *windows: tuple[float, float]) -> tuple[int, list[float]]:
        """Each thread lists when its transactions ended, in milliseconds."""
        digest = logs.read(self.files([[(0, 7, 1000 * end) for end in ends] for ends in threads]),
                           [logs.Window(0, *window) for window in windows])
        return digest.total, [round(rate, 6) for rate in digest.rates]

    def test_latencies_leave_out_the_margins_and_the_pause(self) -> None:
        files = self.files([[(0, 5, 1000), (1, 2500, 3000), (0, 8, 3500), (0, 9, 3600),
                             (0, 6, 9000)]])
        digest = logs.read(files, [logs.Window(0.0009, 0.002, 0.004)])
        self.assertEqual((digest.latencies, digest.by_client), ({8: 1, 9: 1}, {0: 2, 1: 1}))

    def test_a_long_log_is_sampled_evenly_in_little_memory(self) -> None:
        files = self.files([((i % 4 // 3, 10 + i // 100000, 100 + i) for i in range(400000))])
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        digest = logs.read(files, [logs.Window(0, 0.0001, 1)])
        self.assertLess(tracemalloc.get_traced_memory()[1], files[0].stat().st_size / 4)
        self.assertEqual(digest.by_client, {0: 299999, 1: 100000})
        sampled = sum(digest.latencies.values())
        self.assertLess(sampled, 40000)
        self.assertEqual({latency: round(4 * count / sampled)
                          for latency, count in digest.latencies.items()},
                         {10: 1, 11: 1, 12: 1, 13: 1})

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
