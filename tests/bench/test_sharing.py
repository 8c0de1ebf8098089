"""bench/run.sh sharing on real servers, with lines whose writes are known from the code."""

from __future__ import annotations

import json
import platform
import signal
import subprocess
import sys
import unittest

from support import REPO, write_files

sys.path.insert(0, str(REPO / "bench"))

from bufbench.client import wait  # noqa: E402
from bufscale import paths  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402

# A table's only page is pinned, locked, unlocked and unpinned by each of three scans.
SCANS = "-- setup: setup.sql\n-- milliseconds: 2\n" + "SELECT * FROM tiny;\n" * 3
# Nothing reads the first page of pg_xact before the tracing begins.
OLD_XID = r"""-- milliseconds: 2
SELECT current_setting('bufsharing.session', true) IS NOT DISTINCT FROM 'on' AS traced \gset
\if :traced
SELECT pg_xact_status('2000');
\endif
"""
SETUP = """CREATE TABLE tiny AS SELECT 1;
SET synchronous_commit = off;
DO 'BEGIN FOR i IN 1..33000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END';
"""


@unittest.skipUnless(platform.machine() == "x86_64", "tracing needs x86-64")
class Sharing(unittest.TestCase):
    def command(self, *flags):
        stock, patched = (ensure_build(BuildSpec(patched=each)).install for each in (False, True))
        return [REPO / "bench/run.sh", "sharing", "--baseline", stock.prefix, "--patched",
                patched.prefix, "--out=out", *flags]

    def counts(self, *flags):
        """By workload and side."""
        with paths.scratch_dir() as home:
            write_files(home, {"scans.sql": SCANS, "old.sql": OLD_XID, "setup.sql": SETUP})
            done = subprocess.run(self.command(*flags), cwd=home, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            saved = json.loads((home / "out/sharing.json").read_text())
        return {(one["case"]["workload"], one["side"]): one for one in saved["counts"]}

    def line(self, count, name):
        """Its writes are rounded: a backend that is preempted as it takes a lock adds a few."""
        line = next(line for line in count["lines"] if line["name"] == name)
        return {**line, "writes": round(line["writes"])}

    def test_known_lines(self):
        counts = self.counts("--workload=select1,scans.sql,old.sql,connect", "--scale=1",
                             "--pool=32MB", "--transactions=40")
        root = self.line(counts["select1", "baseline"],
                         "Buffer Descriptors: pgbench_accounts_pkey block 3")
        self.assertEqual((root["writes"], root["backends"], root["buffer_manager"]), (4, 4, True))
        self.assertEqual(self.line(counts["scans", "baseline"],
                                   "Buffer Descriptors: tiny block 0")["writes"], 12)
        # Binding and executing each take a snapshot.
        lock = self.line(counts["select1", "baseline"], "ProcArray lock")
        self.assertEqual((lock["writes"], lock["buffer_manager"]), (4, False))
        for side in "baseline", "patched":
            self.assertIn("transaction", counts["old", side]["structures"])  # the SLRU
            # A backend takes its PGPROC under this lock, and gives it back.
            self.assertGreaterEqual(
                counts["connect", side]["structures"]["ProcStructLock spinlock"]["busiest"], 4)

    def test_a_standby_has_the_data_in_its_pool_and_its_lines_are_named(self):
        counts = self.counts("--standby", "--scale=1", "--pool=32MB", "--transactions=40")
        for count in counts.values():
            self.assertTrue(count["standby"])
            self.assertLess(count["reads"], 0.01)
        self.assertEqual(self.line(counts["select1", "baseline"], "ProcArray lock")["writes"], 4)

    def test_tracing_keeps_the_share_of_writes_and_leaves_out_periodic_reports(self):
        for count in self.counts("--workload=read-mostly", "-Devery=50", "--clients=10",
                                 "--scale=1", "--pool=32MB", "--transactions=1500").values():
            self.assertAlmostEqual(count["commits"]["mean"], 10 / 50, delta=0.04)
            self.assertTrue(0 < count["commits"]["share"] <= count["commits"]["mean"])
            self.assertNotIn("Shared Memory Stats", [line["structure"] for line in count["lines"]])

    def test_an_interrupted_run_reports_what_it_has(self):
        with paths.scratch_dir() as home, subprocess.Popen(
                self.command("--scale=1", "--pool=32MB,33MB,34MB", "--transactions=40"), cwd=home,
                stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
            wait("the first count",
                 lambda: (home / "out/sharing.json").exists() or child.poll() is not None, 0.05)
            child.send_signal(signal.SIGINT)
            said = child.communicate()[0]
            self.assertEqual(child.returncode, 128 + signal.SIGINT)
            for text in said, (home / "out/sharing.html").read_text():
                self.assertRegex(text, "unfinished: it has [1-5] of its 6 counts")
                self.assertIn("ProcArray lock", text)

    def test_a_miss_writes_no_line_a_tenth_as_often_as_stock(self):
        counts = self.counts("--scale=20", "--pool=128MB", "--set=max_connections=500",
                             "--transactions=1200")
        stock, patched = (max(line["writes"] for line in counts["select1", side]["lines"]
                              if line["buffer_manager"]
                              and line["structure"] != "Buffer Descriptors")
                          for side in ("baseline", "patched"))
        self.assertLess(patched, stock / 10)
        # Each miss takes an entry from a freelist and puts one back, under that list's spinlock.
        for count in counts.values():
            writes = count["structures"]["Shared Buffer Lookup Table freelists"]["writes"]
            self.assertTrue(7 < writes / count["reads"] < 12, writes / count["reads"])


if __name__ == "__main__":
    unittest.main()
