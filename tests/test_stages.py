"""scripts/test: its flags, and what becomes of a stage that fails, hangs or has passed before."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
from pathlib import Path
from unittest import mock

from support import REPO, change_patch, write_files
from bufscale import paths, source
from bufscale.cli import Failure
from bufscale.stages import postgres, runner, skips, stamps


def scripts_test(*args: str) -> subprocess.CompletedProcess:
    return subprocess.run([REPO / "scripts/test", *args], cwd="/", capture_output=True, text=True,
                          timeout=60)


class Flags(unittest.TestCase):
    def test_list(self):
        default, full = scripts_test("--list").stdout.split("--full")
        self.assertIn("\n  regress ", default)
        self.assertIn("\n  monitoring ", default)
        self.assertIn("\n  sanitizers ", full)

    def test_the_scheduled_job_runs_every_long_stage(self):
        full = scripts_test("--list").stdout.split("--full")[1]
        names = {group or name for name, group
                 in re.findall(r"(?m)^  (\S+) .*?(?:\(group (\S+)\))?$", full)}
        workflow = (REPO / ".github/workflows/test.yml").read_text()
        self.assertEqual(set(re.split(",? ", re.search(r"stages: \[(.*)]", workflow)[1])), names)

    def test_bad_ones_are_refused(self):
        for args, message in (("lint regres", "no stage 'regres'"),
                              ("--quick", "unrecognized arguments"),
                              ("--full lint", "not both"),
                              ("lint --seed 0", "for the torture stage"),
                              ("torture --minutes nan", "0 or more"),
                              ("--fix", "lint stage alone")):
            with self.subTest(args):
                result = scripts_test(*args.split())
                self.assertEqual(result.returncode, 2)
                self.assertIn(message, result.stderr)


class InScratch(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)


class Running(InScratch):
    # Like a server, it leaves the process group and outlives the command that started it.
    DETACH = ("setsid -f sh -c 'echo $$ >draft; mv draft pid; exec sleep 600';"
              " until [ -e pid ]; do sleep 0.05; done")

    def start(self, *stages: str, strict: bool = False) -> subprocess.Popen:
        """Run stages, given as Python, in a process of their own: the runner adopts orphans."""
        program = textwrap.dedent(f"""
            from pathlib import Path
            from bufscale import cli
            from bufscale.stages.command import run_stages
            from bufscale.stages.runner import Skip, Stage, call
            def sh(script): return lambda: call(["sh", "-c", script])
            def skip(): raise Skip("no reason")
            cli.run_main(lambda: run_stages([{", ".join(stages)}], Path("logs"), {strict}))
        """)
        return subprocess.Popen([sys.executable, "-c", program], cwd=self.scratch, text=True,
                                env={**os.environ, "PYTHONPATH": str(REPO / "scripts"),
                                     "BUFSCALE_CACHE": str(self.scratch / "cache")},
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def finish(self, child: subprocess.Popen, status: int) -> str:
        output = child.communicate(timeout=60)[0]
        self.assertEqual(child.returncode, status, output)
        return output

    def assert_detached_process_ended(self):
        with self.assertRaises(ProcessLookupError):
            os.kill(int((self.scratch / "pid").read_text()), 0)

    def test_every_outcome_is_counted(self):
        output = self.finish(self.start(
            "Stage('bad', '', 1, sh('echo $((6 * 7)) >&2; exit 77'))",
            "Stage('buggy', '', 1, lambda: 1 / 0)",
            "Stage('good', '', 1, sh('echo $((111 * 111))'))",
            "Stage('absent', '', 1, skip)"), 1)
        self.assertEqual(output.splitlines()[-2:],
                         ["Failed: bad buggy", "1 passed, 2 failed, 1 skipped"])
        for shown in ("    42\n", "ZeroDivisionError", "    no reason\n"):
            self.assertIn(shown, output)
        self.assertNotIn("12321", output)
        self.assertIn("12321", (self.scratch / "logs/good.log").read_text())

    def test_strict_fails_the_skips_that_are_not_listed_and_forgets_the_pass(self):
        stages = ("Stage('absent', '', 1, skip)",
                  "Stage('some', '', 1, sh('echo Skipping io_method=io_uring: no'))",
                  "Stage('torture', '', 1, sh('echo Skipping io_method=io_uring: no'))")
        write_files(self.scratch / "cache/passed", {"some-1": "", "torture-1": ""})
        shown = "    skipped some: io_method=io_uring: no\n"
        self.assertIn(shown, self.finish(self.start(*stages), 0))
        output = self.finish(self.start(*stages, strict=True), 1)
        self.assertIn(shown, output)
        self.assertEqual(output.splitlines()[-1], "1 passed, 2 failed, 0 skipped")
        self.assertEqual(os.listdir(self.scratch / "cache/passed"), ["torture-1"])

    def test_a_stage_that_passes_leaves_no_process(self):
        self.finish(self.start(f"Stage('a', '', 1, sh({self.DETACH!r}))"), 0)
        self.assert_detached_process_ended()

    def test_time_limit(self):
        output = self.finish(
            self.start(f"Stage('a', '', 0.03, sh({self.DETACH + '; sleep 600'!r}))"), 1)
        self.assertIn("time limit", output)
        self.assert_detached_process_ended()

    def test_ctrl_c(self):
        child = self.start(f"Stage('a', '', 1, sh({self.DETACH + '; sleep 600'!r}))",
                           "Stage('b', '', 1, sh('touch ran'))")
        while not (self.scratch / "pid").exists() and child.poll() is None:
            time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        self.finish(child, 128 + signal.SIGINT)
        self.assert_detached_process_ended()
        self.assertFalse((self.scratch / "ran").exists())


class Skips(InScratch):
    """In what the real programs print."""

    def found(self, *command: str) -> set[tuple[str, str]]:
        log = subprocess.run(command, cwd=self.scratch, text=True, stdout=subprocess.PIPE,
                             stderr=subprocess.STDOUT, check=True, timeout=60).stdout
        return set(skips.in_log("s", log))

    def test_prove(self):
        write_files(self.scratch / "t", {
            "1.pl": "use Test::More; plan skip_all => 'no sun';",
            "2.pl": "use Test::More; ok 1; SKIP: { skip 'no moon', 2 } done_testing;",
            "3.pl": "use Test::More; ok 1, 'a # skip scan'; done_testing;"})
        self.assertEqual(self.found("prove", *postgres.PROVE_FLAGS.split(), "--ext=.pl"),
                         {("s/1.pl", "no sun"), ("s/2.pl", "no moon")})

    def test_unittest(self):
        write_files(self.scratch, {"test_it.py": textwrap.dedent("""
            import os, unittest
            class A(unittest.TestCase):
                def test(self):
                    "With a description, and output."
                    os.write(2, b"noise")
                    self.skipTest("it's late")
            class B(unittest.TestCase):
                @classmethod
                def setUpClass(cls): raise unittest.SkipTest("no tool")
                def test(self): pass
        """)})
        self.assertEqual({(test[:11], reason) for test, reason
                          in self.found(sys.executable, "-m", "unittest", "-v")},
                         {("s/test_it.A", "it's late"), ("s/test_it.B", "no tool")})


class Prefixes(InScratch):
    def test_only_the_tests_that_the_patch_touches_are_chosen(self):
        ours = "src/test/modules/test_bufscale"
        names = [f"{ours}/t/1.pl", f"{ours}/t/2.pl", f"{ours}/t/Helper.pm", "src/bin/t/3.pl",
                 "contrib/bufscale/expected/bufscale.out", "src/test/modules/test_tag_hash/a.c"]
        write_files(self.scratch, dict.fromkeys([*names, f"{ours}/t/older.pl"], ""))
        (self.scratch / "p").write_text("".join(
            change_patch(name, "a", "b") for name in [*names, f"{ours}/t/removed.pl"]))
        self.assertEqual(postgres.tests_of(self.scratch / "p", self.scratch), {
            "contrib/bufscale": ["TAP_TESTS="], ours: ["PROVE_TESTS=t/1.pl t/2.pl", "REGRESS="]})


class Stamps(InScratch):
    def setUp(self):
        super().setUp()
        self.source = mock.Mock(return_value=source.Source(Path("postgresql-18.6-a")))
        for patcher in (mock.patch.object(paths, "REPO", self.scratch),
                        mock.patch.object(source, "ensure_source", self.source),
                        mock.patch.dict(os.environ, BUFSCALE_CACHE=str(self.scratch / "cache"))):
            patcher.start()
            self.addCleanup(patcher.stop)
        (self.scratch / "patches").mkdir()
        self.edit("0001", "first")
        self.edit("0002", "second")

    def edit(self, patch: str, text: str) -> None:
        (self.scratch / f"patches/{patch}.patch").write_text(text)

    def runs(self, action=lambda: None, force=False, upto=None) -> bool:
        try:
            stamps.once(runner.Stage("long", "", 1, action), force, upto).action()
        except runner.Skip:
            return False
        return True

    def test_only_a_change_or_force_runs_it_again(self):
        self.assertEqual([self.runs(), self.runs(), self.runs(force=True)], [True, False, True])
        self.edit("0002", "changed")
        self.assertEqual([self.runs(), self.runs()], [True, False])
        self.source.return_value = source.Source(Path("postgresql-18.7-b"))
        self.assertTrue(self.runs())

    def test_a_prefix_depends_on_its_own_patches(self):
        self.runs(upto=1)
        self.edit("0002", "changed")
        self.assertFalse(self.runs(upto=1))
        self.edit("0001", "changed")
        self.assertTrue(self.runs(upto=1))

    def test_a_failure_cancels_an_earlier_pass(self):
        self.runs()
        with self.assertRaises(Failure):
            self.runs(mock.Mock(side_effect=Failure), force=True)
        self.assertTrue(self.runs())

    def test_a_pass_does_not_count_if_the_series_changed_meanwhile(self):
        self.runs(lambda: self.edit("0002", "changed"))
        self.assertTrue(self.runs())
        self.edit("0002", "second")
        self.assertTrue(self.runs())
