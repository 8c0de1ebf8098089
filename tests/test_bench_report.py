"""From saved rounds with a known answer to the tables and files."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable
from unittest import mock
from urllib.parse import unquote

from support import REPO
from test_bench_plan import make_plan

sys.path.insert(0, str(REPO / "bench"))

from bufbench import conclusion, machine, plan, publish, results, summary, tables  # noqa: E402
from bufscale import packages  # noqa: E402
from bufscale.cli import Failure  # noqa: E402

ONE_CASE = "--workload join --pool 128MB --clients 1 --rounds 9 --blocks 9"


def measured(made: plan.Plan, speeds: dict[str, float]) -> results.Results:
    """The machine's speed changes from block to block, for all sides alike."""
    blocks = [results.Block(i, block, [[]] * made.rounds_in(block, case), {
        side.name: results.Measurement(
            [1000 * (block + 1) * speeds.get(side.name, 1)] * made.rounds_in(block, case),
            1000, 0.5, 90, 10, {"100": 1900, "700": 100}, {"CPU": 3, "IO:DataFileRead": 1}, 0.02)
        for side in made.sides_in([case])})
        for block in range(made.blocks) for i, case in enumerate(made.cases)]
    builds = {side.build: results.BuildInfo("/x", "18.6", "0" * 64, None) for side in made.sides}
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
        self.assertEqual(lines(saved, 0)[3], "join 128MB 1 upto2  "
                         "0.750 0.750 to 0.750 -25.0% 1.500 1.500 to 1.500 +50.0%")

    def test_warnings(self) -> None:
        def remarks(saved: results.Results) -> str:
            return "\n".join(tables.remarks(saved, summary.summarise(saved)))

        made = make_plan(ONE_CASE)
        sound = measured(made, {})
        self.assertNotRegex(remarks(sound), "identical|--duration|unfinished")
        self.assertIn("only 9 of the 18", remarks(replace(sound, plan=replace(made, rounds=18))))
        self.assertIn("unfinished", remarks(replace(sound, blocks=sound.blocks[1:])))
        self.assertIn("servers differed by +10.0%", remarks(measured(made, {"control": 1.1})))
        self.assertIn("--duration 2.00", remarks(measured(made, {"patched": 0.001})))


def varied(saved: results.Results, change: Callable[..., Any]) -> results.Results:
    """`change` gives the new fields of a measurement, from it, its block and its side."""
    return replace(saved, blocks=[replace(block, sides={
        side: replace(one, **change(one, block, side)) for side, one in block.sides.items()})
        for block in saved.blocks])


def widest() -> results.Results:
    """A mix with long names, large figures, three sides and several dimensions."""
    made = make_plan("--mix range-ordered@9,bitmap-parallel,cold-unvacuumed --pool 1500MB --rounds "
                     "6 --clients 1,1000 --protocol prepared,extended --pin none,colocated",
                     third=True)
    return varied(measured(made, {"patched": 12.5}), lambda _, __, side: {
        "scripts": [{"100000" if side == "patched" else "1250000": 2000}] * 3,
        "waits": {"LWLock:BufferMapping": 5, "IPC:ProcarrayGroupUpdate": 4},
        "page_tables_kb": 31900})


class ConclusionTest(unittest.TestCase):
    def said(self, saved: results.Results) -> str:
        return "\n".join(conclusion.sentences(saved, summary.summarise(saved)))

    def test_faster_slower_the_same_and_unknown(self) -> None:
        def change(one: Any, block: Any, side: str) -> dict[str, Any]:
            speed = [1.5, 0.9, 1, 1.2 if block.block % 2 else 0.8][block.case]
            if side != "patched":
                return {}
            return {"tps": [tps * speed for tps in one.tps], **(
                {"reads": 5, "hits": 95, "latency_us": {"100": 1900, "350": 100}}
                if block.case == 0 else {})}

        made = make_plan("--workload join,zipf,select1,select3 --pool 1GB --clients 1 --rounds 10 "
                         "--blocks 10")
        self.assertRegex(self.said(varied(measured(made, {}), change)), re.escape("""\
The patched server is faster than stock in 1 of 4 cases: by 50.0% in join (1GB pool).
The patched server is slower than stock in 1 of 4 cases: by 10.0% in zipf (1GB pool).
The two servers differ by at most 2% in select1 (1GB pool).
This run is too short or too noisy to tell which is faster in select3 (1GB pool).
A run of about --minutes """) + r"\d+ .*\n" + re.escape("""\
Compared with stock, the patched server's miss ratio (the share of page requests not found in \
shared_buffers) is 50% lower in join (1GB pool).
Compared with stock, the patched server's 99th-percentile latency is 50% lower in \
join (1GB pool)."""))

    def test_noise_alone_seldom_draws_a_claim(self) -> None:
        def change(one: Any, *_: object) -> dict[str, Any]:
            return {"tps": [noise.uniform(900, 1100)], "reads": noise.randint(8, 12),
                    "latency_us": {"100": 1900, str(noise.randint(500, 900)): 100}}

        noise, quiet = random.Random(1), measured(make_plan(ONE_CASE), {})
        claims = [re.findall(r"by [\d.]+%|% lower|% higher", self.said(varied(quiet, change)))
                  for _ in range(200)]
        self.assertLess(sum(map(bool, claims)), 0.15 * len(claims))  # three families of 5% each

    def test_two_figures_give_their_ratio_however_the_machine_drifts(self) -> None:
        stock, patched = [1, 1, 1, 1, 2, 9, 9, 9, 9], [.8, .8, .8, .8, 3, 7.2, 7.2, 7.2, 7.2]
        saved = varied(measured(make_plan(ONE_CASE), {}), lambda _, block, side: {
            "tps": [1000 * (patched if side == "patched" else stock)[block.block]]})
        self.assertRegex(lines(saved, 0)[1], " 2,000 1,600 0.800 ")
        slow = varied(saved, lambda one, *_: {"tps": [one.tps[0] / 363]})
        self.assertRegex(lines(slow, 0)[1], " 5.510 4.408 0.800 ")

    def test_every_verdict_is_that_of_its_printed_interval(self) -> None:
        noise, verdicts = random.Random(2), set()
        quiet = measured(make_plan(f"{ONE_CASE} --clients 1,2,3,4 --control none"), {})
        for spread in (0.002, 0.2) * 30:
            saved = varied(quiet, lambda _, block, side: {"tps": [1000 * (
                1 + spread * noise.gauss(block.case / 2 - 0.5, 1) / 2 * (side == "patched"))]})
            rows = tables.tables(saved.plan, summary.summarise(saved))[0].rows[1:]
            for *_, stock, patched, ratio, interval, verdict in rows:
                low, high = map(float, interval.split(" to "))
                self.assertEqual(verdict == "~", low <= 1 <= high, (interval, verdict))
                self.assertAlmostEqual(float(patched.replace(",", "")) / 1000, float(ratio),
                                       delta=0.0011)
                verdicts.add(re.sub(r"[\d.]", "", verdict))
            self.assertEqual("unconfirmed" in self.said(saved), "unconfirmed" in str(rows))
        self.assertLessEqual({"~", "+%", "+% unconfirmed", "-% unconfirmed"}, verdicts)

    def test_too_few_blocks_for_many_cases_leave_a_large_gain_unconfirmed(self) -> None:
        saved = measured(make_plan(f"{ONE_CASE} --clients 1,2,3 --blocks 6"), {"patched": 3})
        self.assertRegex(lines(saved, 0)[1], r"3.000 to 3.000 \+200.0% unconfirmed$")
        self.assertRegex(self.said(saved), "^The patched server seems faster than stock by 200.0%")

    def test_a_busy_machine_and_a_large_pool_that_misses_draw_warnings(self) -> None:
        saved = replace(measured(make_plan(f"{ONE_CASE} --pool large"), {}), other_cpus=10000)
        self.assertRegex("\n".join(tables.remarks(saved, summary.summarise(saved))),
                         "machine was busy.*\n.*large pool did not hold .* 10% of the requested")

    def test_other_work_is_told_from_our_own(self) -> None:
        def stat(ticks: int) -> str:
            return f"cpu 9 9\ncpu{machine.cpus()[0]} {ticks} 0 0 500 0 0 0 {ticks}\ncpu99999 9"

        with mock.patch("bufbench.machine._read", side_effect=[stat(0), stat(300)]), \
                mock.patch("os.times", side_effect=[(0,) * 5, (0.5, 0, 1, 0, 9)]), \
                mock.patch("time.monotonic", side_effect=[0, 9]):
            self.assertEqual(machine.Load().others(), 0.5)

    def test_each_script_of_a_mix_is_compared(self) -> None:
        made = make_plan("--mix select1@9,tpcb --pool 1GB --clients 1 --rounds 9 --blocks 9")
        saved = varied(measured(made, {}), lambda _, __, side: {
            "scripts": [{"100": 1800}, {"350" if side == "patched" else "700": 200}]})
        self.assertEqual([line.split(" ", 3)[3] for line in lines(saved, 1)[1:]], [
            "select1 90.0% 100 100 100 100 1.000 1.000 to 1.000 ~",
            "tpcb 10.0% 700 350 700 350 2.000 2.000 to 2.000 +100.0%"])
        self.assertIn("Compared with stock, the patched server's mean latency in the mix "
                      'select1+tpcb (1GB pool) is 50% lower for the script "tpcb".',
                      self.said(saved))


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
        packages.require(packages.python_module("matplotlib"))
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

    def in_a_browser(self, expression: str) -> Any:
        """Its value on the page, in a window of 1,300 pixels."""
        # The page allows no script, so another page looks at it.
        self.file.with_name("frame.html").write_text(f"""<iframe src="report.html" width=1300
            onload="const all = (tags) => [...this.contentDocument.querySelectorAll(tags)];
            document.body.textContent = encodeURIComponent(JSON.stringify({expression}))
            "></iframe>""")
        dom = subprocess.run(
            ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             *["--no-sandbox"] * (os.geteuid() == 0), "--allow-file-access-from-files",
             f"--user-data-dir={self.file.parent / 'profile'}", "--dump-dom",
             self.file.with_name("frame.html").as_uri()],
            check=True, capture_output=True, text=True, timeout=120).stdout
        return json.loads(unquote(re.sub("<.*?>", "", dom)))

    @unittest.skipUnless(shutil.which("chromium"), "there is no chromium")
    def test_the_widest_tables_fit_the_window(self) -> None:
        with mock.patch("bufbench.publish._plots", return_value=[]):
            self.publish(widest())
        self.assertEqual(self.in_a_browser(
            "all('html, div').map((box) => box.scrollWidth - box.clientWidth)"), [0] * 5)

    @unittest.skipUnless(shutil.which("chromium"), "there is no chromium")
    def test_a_browser_draws_the_plots_and_shows_names_as_text(self) -> None:
        packages.require(packages.python_module("matplotlib"))
        made, name = make_plan(ONE_CASE), '<b onclick="x">&amp;</td><script>x</script>'
        self.publish(measured(replace(made, workloads={name: made.workloads["join"]}, cases=[
            replace(case, workload=name) for case in made.cases]), {"patched": 2}))
        self.assertEqual(self.in_a_browser(
            """[all('p')[0].innerText, all('td')[0].innerText, all('b, script').length,
                all('img').map((image) => image.naturalWidth > 300)]"""), [
            f"The patched server is faster than stock in 1 of 1 cases: by 100.0% in {name} "
            "(128MB pool).", name, 0, [True, True]])

    def test_without_matplotlib_the_page_has_its_tables(self) -> None:
        with mock.patch("bufscale.packages.python_with", return_value=None), \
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
            r"\.plan\.arms is": lambda content: content["plan"].pop("arms"),
            "contradicts": lambda content: content["plan"]["pairs"].append(["a", "b"]),
            "plan contradicts": lambda content: content["plan"].update(blocks=1 << 40,
                                                                       rounds=1 << 40),
            r"blocks\[9\] does": lambda content: content["blocks"].append(content["blocks"][0]),
            r"blocks\[2\] does": lambda content: content["blocks"][2]["sides"].pop("stock"),
            r"stock\.tps\[0\] is": lambda content: content["blocks"][0]["sides"]["stock"].update(
                tps=[float("nan")])}
        for message, damage in damages.items():
            content = json.loads(text)
            damage(content)
            self.file.write_text(json.dumps(content))
            self.assertRaisesRegex(Failure, message, results.load, self.file)
