"""bench/run.sh warm at a tiny size, and the warm start's absence from the other benchmarks."""

from __future__ import annotations

import contextlib
import io
import json
import sys
import unittest
from pathlib import Path

from support import REPO

sys.path.insert(0, str(REPO / "bench"))

from bufbench import data  # noqa: E402
from bufbench.resize.server import Server  # noqa: E402
from bufbench.sides import Build  # noqa: E402
from bufbench.warm import tables  # noqa: E402
from bufbench.warm.cases import Pair  # noqa: E402
from bufscale import paths, process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cluster import PAGE_LIST, Cluster  # noqa: E402

DISK = Path("/var/tmp")  # /tmp may be in memory


class Warm(unittest.TestCase):
    def test_every_case_runs_and_leaves_nothing_behind(self):
        stock, patched = (ensure_build(BuildSpec(patched=flag)).install for flag in (False, True))
        with paths.scratch_dir() as work, paths.scratch_dir(DISK) as disk:
            report = process.output(
                [REPO / "bench/run.sh", "warm", "--baseline", stock.prefix, "--patched",
                 patched.prefix, "--cold", disk, "--keys=200", "--duration=1", "--pool=16MB",
                 "--rounds=1", "--out", work / "out"])
            self.assertEqual(list(disk.iterdir()), [])
            rounds = json.loads((work / "out/warm.json").read_text())["rounds"]
        for figure in ("restart", "crash", "promotion", "stop", "start", "saving"):
            self.assertGreater(min(*rounds[figure]), 0, figure)
        # On a fast disk, so short a warming may end before the lookups begin.
        self.assertNotEqual("others" in rounds, "The case others has no figure" in report)

    def test_goals_are_judged_in_the_right_direction(self):
        for figure, good, bad in (("restart", 3, 5), ("promotion", 31, 29), ("others", 11, 13),
                                  ("stop", 10.4, 10.6)):
            with self.subTest(figure):
                self.assertEqual([tables.summarise({figure: [Pair(10, warm)]})[0].met
                                  for warm in (good, bad)], [True, False])

    def test_a_ratio_above_one_is_better(self):
        summaries = tables.summarise({"restart": [Pair(10, 2)], "promotion": [Pair(10, 40)]})
        self.assertEqual([row[3:8] for row in tables.table(summaries, "stock", "").rows[1:]], [
            ["10", "2", "5.000", "none", "at least 2.500"],
            ["10", "40", "4.000", "none", "at least 3.000"]])

    def test_other_benchmarks_start_with_no_list_of_pages(self):
        build = Build("patched", ensure_build(BuildSpec()).install)
        with paths.scratch_dir() as scratch, contextlib.redirect_stderr(io.StringIO()):
            template = data.load([build], build.install.program("pgbench"), scratch, 1)["patched"]
            self.assertFalse((template.directory / PAGE_LIST).exists())
            with Cluster(build.install, template.directory, {"fsync": False}) as cluster:
                def warmed(start):
                    start()
                    cluster.sql("SELECT pg_sleep(0.3)")
                    cluster.stop()
                    return "warming the cache" in cluster.log.read_text()

                self.assertFalse(warmed(cluster.start))
                self.assertFalse(warmed(lambda: data.start(cluster, None)))
                self.assertFalse(warmed(lambda: Server(cluster, {"patched": {}}, 16).start(build)))
                self.assertTrue(warmed(cluster.start))
