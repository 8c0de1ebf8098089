"""bench/run.sh from outside, against fake servers: above all, the ways in which it fails."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path
from typing import Any

import bench_fakes
from support import REPO

from bufscale import paths


class RunTest(unittest.TestCase):
    def setUp(self) -> None:
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.directory = stack.enter_context(paths.scratch_dir())
        self.out, self.tmp, self.pids = (self.directory / name for name in ("o ut", "t mp", "pids"))
        self.tmp.mkdir()
        self.tmp.chmod(0o755)
        self.pids.touch()
        self.pids.chmod(0o666)

    def start(self, *flags: str, fault: str = "") -> subprocess.Popen[str]:
        prefix = str(bench_fakes.install(self.directory / "pre fix", self.pids, fault))
        return self.command("--baseline", prefix, "--patched", prefix, "--out", "o ut", "--scale=1",
                            "--rounds=2", "--duration=0.1", "--clients=1", "--workload=select1",
                            "--control=none", *flags)

    def command(self, *words: str) -> subprocess.Popen[str]:
        child = subprocess.Popen(
            [str(REPO / "bench/run.sh"), *words], cwd=self.directory,
            env={**os.environ, "TMPDIR": str(self.tmp)},
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(child.wait)
        self.addCleanup(child.terminate)
        return child

    def finish(self, child: subprocess.Popen[str], status: int) -> tuple[str, str]:
        out, err = child.communicate()
        self.assertEqual(child.returncode, status, err)
        self.assertNotIn("Traceback", err)
        self.assertEqual([pid for pid in self.started() if Path("/proc", pid).exists()], [])
        self.assertEqual(list(self.tmp.iterdir()), [])
        return out, err

    def started(self) -> list[str]:
        return self.pids.read_text().split()

    def results(self) -> Any:
        return json.loads((self.out / "results.json").read_text())

    def blocks(self) -> list[tuple[int, int]]:
        return [(one["block"], one["case"]) for one in self.results()["blocks"]]

    def assert_fails(self, child: subprocess.Popen[str], message: str, status: int = 1) -> None:
        out, err = self.finish(child, status)
        self.assertRegex(err, message)
        self.assertEqual(out, "")

    def assert_refused(self, flag: str, message: str, status: int = 1) -> None:
        self.assert_fails(self.start(flag), message, status)
        self.assertEqual(self.started(), [])

    def assert_no_figure(self, fault: str, message: str) -> None:
        self.assert_fails(self.start(fault=fault), message)
        self.assertFalse(self.out.exists())

    def test_a_short_run_keeps_its_rounds_and_gives_no_verdict(self) -> None:
        out, err = self.finish(self.start("--control=one"), 0)
        self.assertIn("Estimated time", err)
        self.assertRegex(out, r"\nselect1 +1MB +1 +[\d,.]+ +[\d,.]+ +[\d.]+ +none +\?\n")
        self.assertRegex(out, r"\nselect1 +1MB +1 +control +\S+ .* 25.0% .*BufferMapping 50%\n")
        self.assertIn("\nbufscale: NUMA placement off: one node\n", out)
        self.assertEqual(self.blocks(), [(0, 0), (0, 1), (1, 0), (1, 1)])
        self.assertEqual([[ratio["side"] for ratio in row["ratios"]]
                          for row in self.results()["summary"]],
                         [["patched"], ["patched", "control"]])
        (self.out / "report.md").unlink()
        self.assertEqual(self.finish(self.command("report", "o ut"), 0)[0], out)
        self.assertIn("| select1 ", (self.out / "report.md").read_text())

    def test_broken_script(self) -> None:
        (self.directory / "my script.sql").write_text("SELEC 1;")
        child = self.start("--workload=my script.sql")
        self.assert_fails(child, "workload my script .*\n.*syntax error")
        self.assertFalse(self.out.exists())

    def test_a_script_is_read_again_on_resuming(self) -> None:
        (self.directory / "mine.sql").write_text("SELECT 'secret';")
        self.finish(self.start("--workload=mine.sql", "--pool=small"), 0)
        saved = self.results()
        self.assertNotIn("secret", json.dumps(saved))
        (self.out / "results.json").write_text(json.dumps({**saved, "blocks": saved["blocks"][:2]}))
        self.finish(self.command("--resume", "o ut"), 0)
        self.assertEqual(self.blocks(), [(0, 0), (0, 1), (1, 0), (1, 1)])

    def test_misspelt_setting_of_the_series(self) -> None:
        self.assert_fails(self.start("--set=patched:bufscale.nuam=on"), "nuam: .* no such setting")

    def test_damaged_results(self) -> None:
        (self.directory / "results.json").write_text('{"version": 1, "star')
        for command in ("report", "--resume"):
            self.assert_fails(self.command(command, "."), "results.json is damaged")

    def test_unknown_flag(self) -> None:
        self.assert_refused("--fast", "unrecognized arguments: --fast", 2)

    def test_bad_count(self) -> None:
        self.assert_refused("--clients=0", "--clients: '0' is not", 2)

    def test_bad_duration(self) -> None:
        self.assert_refused("--duration=nan", "--duration: 'nan' is not", 2)

    def test_unknown_workload(self) -> None:
        self.assert_refused("--workload=nope", "no workload 'nope'.*tpcb")

    def test_baseline_that_is_no_postgresql(self) -> None:
        self.assert_refused("--baseline=t mp", "--baseline t mp is neither")

    def test_too_little_memory(self) -> None:
        self.assert_refused("--scale=100000", "too little memory")

    def test_cold_in_memory(self) -> None:
        with paths.scratch_dir(Path("/dev/shm")) as memory:
            self.assert_refused(f"--cold={memory}", r"cannot be cold: .*\(tmpfs\).* on a disk")
            self.assertEqual(list(memory.iterdir()), [])

    def test_a_quick_run_says_if_it_has_no_disk(self) -> None:
        prefix = str(bench_fakes.install(self.directory / "prefix", self.pids))
        with paths.scratch_dir(Path("/dev/shm")) as self.tmp:
            said = self.finish(self.command("--quick", "--rounds=1", "--baseline", prefix,
                                            "--patched", prefix, "--out", "o ut"), 0)
        for text in said:  # before the run, and in the report
            self.assertRegex(" ".join(text.split()), r"cold case is left out.* \(tmpfs\).* --cold")
        self.assertEqual(list(self.results()["plan"]["workloads"]), ["join", "tpcb"])

    def test_cold_in_no_directory(self) -> None:
        self.assert_refused("--cold=absent", "there is no directory .*absent")

    def test_earlier_results_are_kept(self) -> None:
        self.out.mkdir()
        (self.out / "results.json").write_text("7")
        self.assert_refused("--quick", "results.json exists already")
        self.assertEqual(self.results(), 7)

    def test_server_that_does_not_start(self) -> None:
        self.assert_no_figure("no-start", "did not start.*\nFATAL: no room")

    def test_pgbench_that_cannot_connect(self) -> None:
        self.assert_no_figure("no-connection", "ended early.*select1.*\n.*connection refused")

    def test_failed_transaction(self) -> None:
        self.assert_no_figure("failed-transaction", "did not complete its transactions")

    def test_log_that_lost_a_transaction(self) -> None:
        self.assert_no_figure("short-log", r"logged \d+ of \d+")

    def test_write_to_the_shared_tables(self) -> None:
        self.assert_no_figure("write", "a read-only workload wrote")

    def test_late_abort_keeps_what_finished_and_resume_adds_the_rest(self) -> None:
        self.assert_fails(self.start(fault="abort-in-block-2"), "status 1.*\n(.*\n)*.*was aborted")
        self.assertIsNone(self.results()["summary"])
        self.assertEqual(self.blocks(), [(0, 0), (0, 1)])
        kept = self.results()["blocks"]

        server = self.directory / "pre fix/bin/postgres"
        original = server.read_text()
        server.write_text(original + "\n")
        self.assert_fails(self.command("--resume", "o ut"), "baseline server .* has changed")
        server.write_text(original)

        self.finish(self.command("--resume", "--out", "o ut"), 0)
        self.assertEqual(self.blocks(), [(0, 0), (0, 1), (1, 0), (1, 1)])
        self.assertEqual(self.results()["blocks"][:2], kept)

    def test_ctrl_c(self) -> None:
        child = self.start("--duration=20")
        while len(self.started()) < 5 and child.poll() is None:  # 3 servers and 2 pgbenches
            time.sleep(0.01)
        child.send_signal(signal.SIGINT)
        self.assert_fails(child, "interrupted by SIGINT", 130)
