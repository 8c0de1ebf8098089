"""The replacement benchmark's flags, loads and ratios, without a server."""

import contextlib
import io
import sys
import unittest
from pathlib import Path

import support

sys.path.insert(0, str(support.REPO / "bench"))

from bufbench import report  # noqa: E402
from bufbench.replacement import __main__ as command  # noqa: E402
from bufbench.replacement import loads, plan, search, tables  # noqa: E402
from bufbench.replacement.phases import Load, Phase, Stream  # noqa: E402
from bufbench.replacement.plan import Case  # noqa: E402
from bufbench.sides import Build  # noqa: E402
from bufscale.cli import Failure  # noqa: E402
from bufscale.cluster import Install  # noqa: E402

SIDES = ["stock", "patched"]


def cases(line):
    return plan.cases(plan.parse(line.split()))


def sides_of(line):
    return plan.sides(plan.parse(line.split()),
                      [Build(name, Install(Path(name))) for name in SIDES])


class Flags(unittest.TestCase):
    def test_the_default_is_every_load_but_no_trace(self):
        parts = [case.part for case in cases("")]
        self.assertEqual(parts, ["synthetic"] * 128 + ["search"] + ["sql"] * 5 + ["writes"] * 3)

    def test_each_trace_has_its_own_pools(self):
        chosen = cases("--part traces --trace x/a.lis:256,512 b.trace --trace-pools 128")
        self.assertEqual([(case.load, case.pool_pages) for case in chosen],
                         [("a.lis", 256), ("a.lis", 512), ("b.trace", 128)])

    def test_patterns_choose_across_parts(self):
        chosen = cases("--load tpcb*,loop-1.1 --backends 3 --synthetic-pools 128")
        self.assertEqual(chosen, [
            Case("synthetic", "loop-1.1", 128, 3), Case("sql", "tpcb", 2048, 4),
            Case("writes", "tpcb-eager", 2048, 4), Case("writes", "tpcb-default", 2048, 4)])

    def test_impossible_plans_are_refused(self):
        for line, message in (("--part sql --load jump*", "no load 'jump.*seq-scan"),
                              ("--part traces", "go together"),
                              ("--part sql --trace a.lis", "go together"),
                              ("--trace x/a.lis y/a.lis", "same name"),
                              ("--scale 1", "twice the pool")):
            with self.assertRaisesRegex(Failure, message):
                cases(line)

    def test_bad_values_are_refused(self):
        for line in ("--part all", "--trace a.lis:5", "--trace a.lis:", "--backends 0",
                     "--backends 65", "--sql-pool 1TB", "--set shared_buffers=1GB",
                     "--toggle a=1", "--seed 4294967296"):
            with self.subTest(line), self.assertRaises(SystemExit), \
                    contextlib.redirect_stderr(io.StringIO()):
                plan.parse(line.split())

    def test_a_toggle_makes_a_patched_side_for_each_value(self):
        sides = sides_of("--set a=1 --set patched:b=2 --toggle x.y=p,q")
        self.assertEqual([(one.name, one.build, one.settings) for one in sides], [
            ("stock", "stock", {"a": "1"}),
            ("patched=p", "patched", {"a": "1", "b": "2", "x.y": "p"}),
            ("patched=q", "patched", {"a": "1", "b": "2", "x.y": "q"})])


class Loads(unittest.TestCase):
    def test_sizes_and_periods_follow_the_pool(self):
        self.assertEqual(loads.SYNTHETIC["jump-0.9-every-5"].call(1000, 7, 8),
                         "SELECT micro_stream('0 60000 1 0 1 jump 0 1 900 5000', 7, 8, 20000);")

    def test_phases_follow_each_other_and_streams_take_turns(self):
        load = Load((Phase(2, (Stream("uniform", 1),)), Phase(3, (
            Stream("ring", 0.5, first=4, share=3), Stream("trail", 0.2, 2, touches=5)))), 2)
        self.assertEqual(load.call(100, 1, 1), "SELECT micro_stream('0 200 1 0 1 uniform 0 1 100 0,"
                         "200 500 4 0 3 ring 400 1 50 0,200 500 4 3 1 trail 0 5 20 2', 1, 1, 200);")
        self.assertEqual(str(load), "uniform(1), for a length of 2; then ring(0.5) from offset 4 "
                         "with weight 3 mixed with trail(0.2, 2) reading each page 5 times, "
                         "for a length of 3")

    def test_only_the_writers_get_their_own_copy_of_the_tables(self):
        self.assertEqual([load.name for load in loads.SQL if load.workload().writes],
                         ["tpcb", "append"])

    def test_sides_share_a_seed_and_take_turns_at_going_first(self):
        done = [command._repetition(cases("--load zipf")[0], seed, sides_of(""),
                                    lambda case, side, seed: {"seed": seed}) for seed in (4, 5)]
        self.assertEqual([list(one.counts.items()) for one in done], [
            [("stock", {"seed": 4}), ("patched", {"seed": 4})],
            [("patched", {"seed": 5}), ("stock", {"seed": 5})]])


class Search(unittest.TestCase):
    def climb(self, seed, steps=300):
        """Toward a counted loop of 0.7. Return the find and all that was tried."""
        tried = {}

        def score(load):
            self.assertNotIn(load, tried)
            return tried.setdefault(load, max((
                -abs(one.size - 0.7) for phase in load.phases[1:] for one in phase.streams
                if one.shape == "loop"), default=-99))

        return search.climb(seed, steps, score), tried

    def test_it_climbs_and_returns_the_highest(self):
        for seed in range(5):
            found, tried = self.climb(seed)
            self.assertEqual(len(tried), 300)
            self.assertEqual(tried[found], max(tried.values()))
            self.assertGreater(tried[found], -0.03)

    def test_the_seed_decides(self):
        self.assertEqual(self.climb(1, 30), self.climb(1, 30))
        self.assertNotEqual(self.climb(1, 30), self.climb(2, 30))

    def test_every_load_has_the_same_lengths(self):
        for load in self.climb(1)[1]:
            self.assertEqual(load.phases[0].length, load.warm_up)
            self.assertAlmostEqual(sum(phase.length for phase in load.phases[1:]), 40)

    def test_few_misses_count_as_a_poolful(self):
        table = report.text(tables.table("search", tables.summarise([
            tables.Repetition(Case("search", "a load", pool, 1), 1, {
                "stock": {"misses": stock}, "patched": {"misses": ours}})
            for pool, stock, ours in ((100, 0, 30), (200, 1000, 1100))], SIDES)))
        self.assertRegex(table, r"0.000 +0.300 +0.769\n.* 5.000 +5.500 +0.909\nworst +0.769\n")
        self.assertIn("Load 1 is a load.", " ".join(table.split()))


class Ratios(unittest.TestCase):
    def test_replays_end_with_the_geometric_mean_and_the_worst(self):
        summaries = tables.summarise([
            tables.Repetition(Case("traces", "a", pool, 1), 1, {
                "patched": {"references": 1000, "misses": misses},
                "stock": {"references": 1000, "misses": 400}})
            for pool, misses in ((128, 100), (256, 576))], SIDES)
        self.assertRegex(report.text(tables.table("traces", summaries)),
                         r"128 +1 +0.4000 +0.1000 +4.000\n.*\ngeometric mean +1.667\nworst +0.694")

    def writes(self, stock, patched):
        rest = {"victims": 1000, "written": 900}
        return report.text(tables.table("writes", tables.summarise([
            tables.Repetition(Case("writes", "w", 128, 4), seed, {
                "stock": {**rest, "backend_writes": stock, "tps": 50},
                "patched": {**rest, "backend_writes": count, "tps": 60}})
            for seed, count in enumerate(patched)], SIDES)))

    def test_repetitions_give_an_interval(self):
        table = self.writes(500, (100, 150, 200, 200, 250, 300))
        self.assertRegex(table, r"that wrote +patched +50% +20% +2.500 +1.667 to 5.000 +\+150")
        self.assertRegex(table, r"tps +patched +50 +60 +1.200 ")
        self.assertRegex(table, r"written .* 1.000 to 1.000 +~\n")
        self.assertRegex(self.writes(500, (100,)), r"5.000 +none +\?")
        self.assertRegex(self.writes(500, (0,) * 6), r"by backends +patched +500 +0 +inf ")

    def test_a_baseline_of_zero_has_no_ratio(self):
        self.assertRegex(self.writes(0, (7,)), r"by backends +patched +0 +7 +none +none")


if __name__ == "__main__":
    unittest.main()
