"""From saved rounds with a known answer to the tables and files."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable
from unittest import mock

from support import REPO
from test_bench_plan import make_plan

sys.path.insert(0, str(REPO / "bench"))

from bufbench import machine, plan, publish, results, summary, tables  # noqa: E402
from bufscale import packages  # noqa: E402
from bufscale.cli import Failure  # noqa: E402

ONE_CASE = "--workload join --pool 128MB --clients 1 --rounds 9 --blocks 9"


def measured(made: plan.Plan, speeds: dict[str, float]) -> results.Results:
    """The machine's speed changes from block to block, for all sides alike."""
    blocks = [results.Block(i, block, [[]] * made.rounds_in(block, case), {
        arm.name: results.Measurement(
            [1000 * (block + 1) * speeds.get(arm.name, 1)] * made.rounds_in(block, case), 1000, 0.5,
            90, 10, {"100": 1900, "700": 100}, {"CPU": 3, "IO:DataFileRead": 1}, 0.02)
        for arm in made.arms_in([case])})
        for block in range(made.blocks) for i, case in enumerate(made.cases)]
    builds = {arm.build: results.Build("/x", "18.6", "0" * 64, None) for arm in made.arms}
    return results.Results("now", ["--out", "<x>"], machine.describe(), builds, {}, made, blocks)


def lines(saved: results.Results, table: int) -> list[str]:
    rows = tables.tables(saved.plan, summary.summarise(saved))[table].rows
    return [" ".join(row).strip() for row in rows]


class TablesTest(unittest.TestCase):
    def test_ratios_are_paired_by_round_and_taken_against_each_side(self) -> None:
        saved = measured(make_plan(ONE_CASE, third=True), {"stock": 2, "patched": 2})
        self.assertEqual(lines(saved, 0), [
            "workload pool clients baseline tps stock tps patched tps patched/baseline "
            "95% interval verdict patched/stock 95% interval verdict",
            "join 128MB 1 5,000 10,000 10,000 2.000 2.000 to 2.000 +100.0% 1.000 1.000 to 1.000 ~"])
        self.assertEqual(lines(saved, -1)[1], "join 128MB 1 baseline 100 700 700 500 - "
                         "10.0% 54.8% 2.0% IO:DataFileRead 25%")

    def test_the_ladder(self) -> None:
        saved = measured(make_plan(f"{ONE_CASE} --ladder --upto 2"), {"upto1": 2, "upto2": 1.5})
        self.assertEqual(lines(saved, 0)[3], "join 128MB 1 upto2 7,500 "
                         "0.750 0.750 to 0.750 -25.0% 1.500 1.500 to 1.500 +50.0%")

    def test_warnings(self) -> None:
        def remarks(saved: results.Results) -> str:
            return "\n".join(tables.remarks(saved, summary.summarise(saved)))

        made = make_plan(ONE_CASE)
        sound = measured(made, {})
        self.assertNotRegex(remarks(sound), "identical|--duration|unfinished")
        self.assertIn("took 9 of the 18", remarks(replace(sound, plan=replace(made, rounds=18))))
        self.assertIn("unfinished", remarks(replace(sound, blocks=sound.blocks[1:])))
        self.assertIn("servers differed by +10.0%", remarks(measured(made, {"control": 1.1})))
        self.assertIn("--duration 2.00", remarks(measured(made, {"patched": 0.001})))


class FilesTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.file = Path(directory.name, "results.json")

    def publish(self, saved: results.Results) -> str:
        results.save(self.file, vars(saved))
        with contextlib.redirect_stdout(io.StringIO()):
            publish.publish(self.file, saved, summary.summarise(saved))
        return self.file.with_name("report.html").read_text()

    def test_the_page_has_its_plots_and_the_user_s_names_stay_text(self) -> None:
        packages.require(publish.need("matplotlib"))
        made = make_plan(f"{ONE_CASE} --ladder --upto 2 --clients 1,2")
        name = '=<script>"a|b",$\\x$'
        made = replace(made, workloads={name: made.workloads["join"]},
                       cases=[replace(case, workload=name) for case in made.cases])
        html = self.publish(measured(made, {}))
        self.assertEqual(html.count('src="data:image/svg+xml'), 4)
        self.assertNotRegex(html, "<script>|<x>|https?:")
        self.assertIn("=&lt;script&gt;", html)
        self.assertIn(r'| =\<script\>"a\|b",\$\\x\$ |',
                      self.file.with_name("report.md").read_text())
        for table in ("rounds.csv", "sides.csv", "ratios.csv"):
            with self.file.with_name(table).open(newline="") as file:
                self.assertEqual({row["workload"] for row in csv.DictReader(file)}, {f"'{name}"})

    def test_without_matplotlib_the_page_has_its_tables(self) -> None:
        with mock.patch("bufbench.publish.python_with", return_value=None), \
                mock.patch("bufbench.publish.say") as say:
            self.assertIn("<td>+20.0%</td>",
                          self.publish(measured(make_plan(ONE_CASE), {"patched": 1.2})))
        self.assertIn("bench/run.sh report", say.call_args[0][0])

    def test_results_come_back_as_saved_or_are_refused_by_the_damaged_part(self) -> None:
        saved = measured(make_plan(ONE_CASE), {})
        results.save(self.file, vars(saved))
        self.assertEqual(results.load(self.file), saved)
        text = self.file.read_text()
        damages: dict[str, Callable[[Any], object]] = {
            "has version 2": lambda content: content.update(version=2),
            r"\.plan\.scale is": lambda content: content["plan"].pop("scale"),
            r"\.machine\.cpu is": lambda content: content["machine"].clear(),
            "contradicts": lambda content: content["plan"]["pairs"].append(["a", "b"]),
            r"blocks\[9\] does": lambda content: content["blocks"].append(content["blocks"][0]),
            r"blocks\[2\] does": lambda content: content["blocks"][2]["sides"].pop("stock"),
            r"stock\.tps\[0\] is": lambda content: content["blocks"][0]["sides"]["stock"].update(
                tps=[float("nan")])}
        for message, damage in damages.items():
            content = json.loads(text)
            damage(content)
            self.file.write_text(json.dumps(content))
            self.assertRaisesRegex(Failure, message, results.load, self.file)
