"""--cold, --disk-latency and their workloads, on real servers. Nothing here is timed."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from support import REPO, alive, wait_until

sys.path.insert(0, str(REPO / "bench"))

from bufbench import client, data, flags, workloads  # noqa: E402
from bufbench.cold import cache, disk  # noqa: E402
from bufbench.pgbench import Pgbench  # noqa: E402
from bufbench.plan import Disk  # noqa: E402
from bufbench.sides import Build  # noqa: E402
from bufscale import paths, process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cluster import Cluster, children_of  # noqa: E402

DISK = Path("/var/tmp")  # /tmp may be in memory
PAGE = 8192


class OnDisk(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.install = ensure_build(BuildSpec(patched=False)).install
        self.work = self.stack.enter_context(paths.scratch_dir())
        self.disk = self.stack.enter_context(paths.scratch_dir(DISK))

    def command(self, *words):
        return [REPO / "bench/run.sh", "--baseline", self.install.prefix, "--patched",
                self.install.prefix, "--cold", self.disk, "--control=none", "--out=out", *words]

    def measure(self, *words):
        """The report, and the figures of each side in each case."""
        done = process.run(self.command(*words), cwd=self.work)
        self.assertEqual(list(self.disk.iterdir()), [])
        saved = json.loads((self.work / "out/results.json").read_text())
        return done.stdout, [side for row in saved["summary"] for side in row["sides"].values()]


class Cold(OnDisk):
    def test_both_sides_read_their_pages_from_the_disk_in_every_round(self):
        """The table has 5,000 pages, which a few turns would bring into the kernel's cache."""
        report, sides = self.measure(
            "--workload=cold-range,cold-free,cold-delete", "--scale=4", "--pool=1MB", "--clients=1",
            "--rounds=20", "--blocks=2", "--duration=0.01")
        self.assertEqual(len(sides), 6)
        for side in sides:
            self.assertGreater(side["cold"]["disk_bytes"], 500 * PAGE)
            self.assertGreater(side["cold"]["p99_us"], 0)
        self.assertRegex(report, r"baseline p99 +patched p99 +baseline kB +patched kB")
        self.assertNotIn("emulated", report)

    def test_a_dump_and_a_mix_with_real_commits_whose_clients_wait_for_each_other(self):
        (self.work / "dump").write_text(
            "CREATE TABLE t AS SELECT id, 0 AS n, repeat('.', 900) "
            "FROM generate_series(0, 9999) id;\nCREATE INDEX ON t (id);")
        (self.work / "read.sql").write_text("\\set id random(0, :last)\n"
                                            "SELECT n FROM t WHERE id = :id;")
        (self.work / "write.sql").write_text("BEGIN;\nUPDATE t SET n = n + 1 WHERE id = 0;\n"
                                             "SELECT pg_sleep(0.01);\nCOMMIT;")
        report, sides = self.measure("--dump=dump", "--mix=read.sql@9,write.sql", "-Dlast=9999",
                                     "--durable", "--clients=4", "--pool=1MB", "--rounds=2")
        self.assertEqual([side["cold"]["disk_bytes"] > PAGE / 10 for side in sides], [True] * 2)
        self.assertIn("Scripts", report)

    def test_a_turn_goes_on_until_pgbench_has_sent_a_statement(self):
        (self.work / "late.sql").write_text("SELECT 1;\n\\sleep 1 s\n")
        _, sides = self.measure("--workload=late.sql", "--scale=1", "--pool=1MB", "--clients=1",
                                "--rounds=1", "--duration=0.01")
        self.assertEqual(len(sides), 2)

    def test_hints_count_as_reads_even_after_their_process_has_ended(self):
        with Cluster(self.install, self.disk / "data",
                     {"fsync": "off", "autovacuum": "off"}) as cluster:
            cluster.initdb()
            cluster.start()
            cluster.sql("CREATE EXTENSION pg_prewarm; CREATE TABLE t AS "
                        "SELECT repeat('.', 900) FROM generate_series(1, 8000)")
            cluster.restart()
            cache.evict(self.disk)
            before, others = cache.bytes_read(cluster), set(cluster.children())
            cluster.sql("SELECT pg_prewarm('t', 'prefetch')")  # of 1,000 pages
            wait_until(lambda: set(cluster.children()) <= others)
            wait_until(lambda: cache.bytes_read(cluster) - before >= 1000 * PAGE)  # once reaped

    def test_a_read_that_does_not_wait_counts_too(self):
        (self.disk / "file").write_bytes(os.urandom(PAGE))
        cache.evict_file(self.disk / "file")
        with (self.disk / "file").open("rb") as file, contextlib.suppress(BlockingIOError):
            before = cache.bytes_in(Path("/proc/self/io").read_text())
            os.preadv(file.fileno(), [bytearray(PAGE)], 0, os.RWF_NOWAIT)
        self.assertGreaterEqual(cache.bytes_in(Path("/proc/self/io").read_text()) - before, PAGE)


@unittest.skipUnless(os.geteuid() == 0 and os.access("/dev/fuse", os.W_OK)
                     and os.access("/dev/loop-control", os.W_OK), "it needs root, FUSE and loops")
class Emulated(OnDisk):
    RUN = ("--disk-latency=1ms", "--workload=cold-limit50", "--scale=1", "--clients=1")

    def mounts(self):
        """The sources of those under our directory."""
        return [line.split()[0] for line in Path("/proc/mounts").read_text().splitlines()
                if str(self.disk) in line]

    def test_the_report_says_that_the_volume_is_emulated(self):
        report, sides = self.measure(*self.RUN, "--rounds=1")
        self.assertIn("emulated volume with a latency of 1 ms", report)
        self.assertIn("emulated", (self.work / "out/report.html").read_text())
        self.assertEqual([side["cold"]["disk_bytes"] > 10 * PAGE for side in sides], [True] * 2)
        self.assertEqual(self.mounts(), [])

    def test_an_interruption_leaves_no_mount_device_process_or_file(self):
        moments = {signal.SIGTERM: lambda: any(one.startswith("/dev/") for one in self.mounts()),
                   signal.SIGINT: lambda: len(list(self.disk.glob("*/volume/*/*/*/log.*"))) == 2}
        for signum, reached in moments.items():
            with self.subTest(signum.name), process.spawn(
                    self.command(*self.RUN, "--rounds=1000"), cwd=self.work,
                    stderr=subprocess.DEVNULL) as run:
                wait_until(reached, 300)
                device, = (Path(one).name for one in self.mounts() if one.startswith("/dev/"))
                sequence = Path("/sys/block", device, "loop")
                inode, children = sequence.stat().st_ino, children_of(run.pid)
                run.send_signal(signum)
                self.assertEqual(run.wait(), 128 + signum)
                self.assertEqual((self.mounts(), list(self.disk.iterdir())), ([], []))
                self.assertEqual(list(filter(alive, children)), [])
                # Another program may have taken the device since.
                self.assertFalse(sequence.exists() and sequence.stat().st_ino == inode)

    def test_it_holds_a_deep_queue_and_gives_back_what_was_written(self):
        content, others = os.urandom(400 * PAGE), children_of(os.getpid())
        scratch = self.stack.enter_context(disk.scratch_dir(Disk(str(self.disk), 50_000)))
        emulator, = set(children_of(os.getpid())) - set(others)
        (scratch / "file").write_bytes(content)
        file = self.stack.enter_context((scratch / "file").open("rb"))

        def waiting():
            """It takes each request by one read, and answers by another and a write."""
            counts = dict(re.findall(r"(\w+): (\d+)", Path(f"/proc/{emulator}/io").read_text()))
            return int(counts["syscr"]) - 2 * int(counts["syscw"])

        def deep():
            cache.evict_file(file.name)
            before = waiting()
            for page in range(0, 400, 4):
                os.posix_fadvise(file.fileno(), page * PAGE, PAGE, os.POSIX_FADV_WILLNEED)
            most = max(waiting() for _ in range(500)) - before
            self.assertTrue(os.pread(file.fileno(), len(content), 0) == content)
            return most >= 64

        wait_until(deep, 60)


class Plans(unittest.TestCase):
    SCALE = 10
    _RANGE = r"Index Scan using parcels_customer\S+ on parcels \(actual rows=1000\."
    _TWINS = r"Index Scan using parcels_id_idx on parcels t \(actual rows=\S+ loops=500\)"
    _FIRST = r"Limit.*Index Scan using parcels_customer\S+ on parcels \(actual rows=%d\."
    EXPECTED = {
        "cold-range": f"^{_RANGE}", "cold-update": f"^Update.*{_RANGE}",
        "cold-delete": f"^Delete.*{_RANGE}",
        "cold-backward": "^" + _RANGE.replace("Scan", "Scan Backward"),
        "cold-free": r"Bitmap Heap Scan on parcels \(actual rows=1000\.",
        "cold-limit50": _FIRST % 50, "cold-limit3": _FIRST % 3, "cold-limit1": _FIRST % 1,
        "cold-exists": (_FIRST % 1).replace("Limit", "InitPlan"),
        "cold-ordered": r"^Index Scan using parcels_id_idx on parcels \(actual rows=1000\.",
        "cold-unvacuumed": r"Index Only Scan.*Heap Fetches: 1000\n",
        "cold-leaves": r"Index Only Scan.*rows=10000\..*Heap Fetches: 0\n",
        "cold-any": r"^Index Scan using parcels_id_idx on parcels \(actual rows=(19\d|20\d)\.",
        "cold-any-text": r"^Index Scan using parcels_code_idx on parcels \(actual rows=(19|20)\d",
        "cold-join": f"^Nested Loop \\(.*{_TWINS}",
        "cold-join-left": f"^Nested Loop Left.*{_TWINS}",
        "cold-join-sum": f"^Aggregate.*Nested Loop.*{_TWINS}",
        "cold-join-sort": f"^Sort.*Nested Loop.*{_TWINS}",
        "latest": r"Index Scan Backward using messages\S+ on messages \(actual rows=10\.",
        "bitmap-parallel": r"Workers Launched: 4.*Parallel Bitmap Heap Scan on images"}

    @classmethod
    def setUpClass(cls):
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        install = ensure_build(BuildSpec(patched=False)).install
        with contextlib.redirect_stderr(io.StringIO()):
            template = data.load([Build("one", install)], Path(),
                                 stack.enter_context(paths.scratch_dir()), cls.SCALE,
                                 workloads.choose(list(cls.EXPECTED)))["one"]
        cls.cluster = stack.enter_context(Cluster(install, template.directory, {
            "fsync": "off", "autovacuum": "off", "jit": "off", "max_parallel_workers_per_gather": 0,
            "shared_preload_libraries": "auto_explain", "auto_explain.log_min_duration": 0,
            "auto_explain.log_analyze": "on", "auto_explain.log_timing": "off",
            "log_line_prefix": "@@%P@"}))
        cls.cluster.start()

    def plans(self, name, **variables):
        """Of 8 transactions, of which the last may have a generic plan."""
        workload, start = workloads.find(name), self.cluster.log.stat().st_size
        pgbench = Pgbench(self.cluster.install.program("pgbench"), self.SCALE, 1, 1,
                          workload.protocol or "prepared", variables=variables)
        with pgbench.start(self.cluster, workload, "--transactions=8") as run:
            run.wait()
        log = re.sub(r" +\(cost=.*?\)", "", self.cluster.log.read_text()[start:])
        found = re.findall(r"(?s)@@@LOG: +dur[^@]*?;\n(?:\tQuery Param[^\n]*\n)?\t([^@]*)", log)
        self.assertEqual(len(found), 8, log)
        return found

    def test_each_workload_has_the_plan_and_the_rows_that_it_is_named_for(self):
        self.assertEqual(set(",".join(flags.parse(["--preset=read-ahead"]).workload).split(","))
                         ^ set(self.EXPECTED), {"select1", "tpcb", "latest", "bitmap-parallel"})
        for name, expected in self.EXPECTED.items():
            with self.subTest(name):
                for plan in self.plans(name):
                    self.assertRegex(plan, "(?s)" + expected)

    def test_the_flag_overrides_a_workload_s_variables(self):
        self.assertRegex(self.plans("latest", rows="3", direction="ASC")[0],
                         r"Index Scan using messages\S+ on messages \(actual rows=3\.00")

    def test_first_rows_and_leaves_are_scattered(self):
        first, neighbours = client.ask(self.cluster, """
            CREATE EXTENSION pageinspect;
            SELECT avg(id) / max(id) FROM parcels WHERE twin % 100 = 1;
            SELECT avg((btpo_next = blkno + 1)::int)
              FROM bt_multi_page_stats('tickets_number_price_holder_idx', 1, -1)""").split()
        self.assertAlmostEqual(float(first), 0.5, delta=0.1)
        self.assertLess(float(neighbours), 0.01)
