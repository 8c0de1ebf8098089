"""The files of monitoring/, with the real exporter on a real server, and with promtool."""

from __future__ import annotations

import contextlib
import re
import socket
import subprocess
import sys
import unittest
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import REPO, wait_until  # noqa: E402
from bufscale import paths, process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cluster import PORT, Cluster  # noqa: E402
from bufscale.stages import prometheus  # noqa: E402

MANUAL = REPO / "docs/monitoring.md"
OPERATING = REPO / "docs/operating.md"
ALERTS = REPO / "monitoring/alerts.yaml"
ALERT_CASES = Path(__file__).resolve().with_name("alerts_test.yaml")

LOOPBACK = "127.0.0.1"
BUFFERS = 1024
SETTINGS = {"shared_buffers": BUFFERS, "fsync": False, "autovacuum": False}

# The table has about one and a half times as many pages as the pool.
TABLE = """
CREATE TABLE "Odd ""name"" é" (id int PRIMARY KEY, pad text) WITH (fillfactor = 10);
INSERT INTO "Odd ""name"" é" SELECT i, repeat('x', 700) FROM generate_series(1, 1500) i"""
LOAD = """
SELECT count((SELECT pad FROM "Odd ""name"" é" WHERE id = key))
FROM (SELECT random(1, 1500) AS key FROM generate_series(1, 50000)) keys"""


def promtool(*arguments, **options):
    return process.run([prometheus.program(prometheus.PROMTOOL), *arguments], **options).stdout


class Scrape:
    """One answer of the exporter."""

    def __init__(self, text):
        self.text = text
        self.types = dict(re.findall(r"(?m)^# TYPE (\w+) (\w+)$", text))

    def samples(self, name, label=None):
        """A metric's values, by one of its labels as the exporter quotes it."""
        found = re.findall(rf"(?m)^{name}(\{{.*\}})? (\S+)$", self.text)
        return {label and re.search(rf'[{{,]{label}="((?:\\.|[^"])*)"', labels)[1]: float(value)
                for labels, value in found}

    def value(self, name):
        return self.samples(name)[None]


class Rules(unittest.TestCase):
    def test_they_are_valid(self):
        promtool("check", "rules", "--lint-fatal", ALERTS)

    def test_each_fires_when_it_should_and_only_then(self):
        promtool("test", "rules", ALERT_CASES)
        self.assertEqual(set(re.findall(r"alert: (\w+)", ALERTS.read_text())),
                         set(re.findall(r'alertname="(\w+)"', ALERT_CASES.read_text())))


class Exporter(unittest.TestCase):
    def run(self, result=None):
        install = ensure_build(BuildSpec(assertions=True)).install
        with contextlib.ExitStack() as self.stack:  # not addCleanup(), which Ctrl-C skips
            self.scratch = self.stack.enter_context(paths.scratch_dir())
            self.server = self.stack.enter_context(
                Cluster(install, self.scratch / "data", SETTINGS))
            self.server.initdb()
            self.server.start()
            self.server.sql(";".join([  # as the manual says
                re.search(r"(?s)CREATE SCHEMA.*?(?=```)", OPERATING.read_text())[0],
                *re.findall(r"-c '(.*)'", MANUAL.read_text()),
                "ALTER ROLE CURRENT_USER SET search_path = public, bufscale"]))
            return super().run(result)

    def start_exporter(self, *flags, newest=True):
        """With the manual's command."""
        documented = re.search(rf"{prometheus.EXPORTER} (--.*)", MANUAL.read_text())[1].split()
        with socket.create_server((LOOPBACK, 0)) as unused:
            self.address = unused.getsockname()
        self.log = self.scratch / "exporter.log"
        log = self.stack.enter_context(self.log.open("w"))
        exporter = self.stack.enter_context(process.spawn(
            [prometheus.program(prometheus.EXPORTER, newest), *documented, *flags,
             "--web.listen-address={}:{}".format(*self.address)],
            env={"DATA_SOURCE_NAME": f"host={self.server.socket_dir} port={PORT} "
                                     "user=prometheus dbname=postgres sslmode=disable"},
            cwd=REPO, stdout=log, stderr=log))
        # Its own log tells that the port is its own.
        wait_until(lambda: "Listening on" in self.log.read_text() or exporter.poll() is not None)
        self.assertIsNone(exporter.poll(), self.log.read_text())

    def scrape(self, complete=True):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open("http://{}:{}/metrics".format(*self.address), timeout=120) as answer:
            scrape = Scrape(answer.read().decode())
        self.assertEqual(scrape.value("pg_up"), 1, self.log.read_text())
        if complete:
            self.assertEqual(scrape.value("pg_exporter_last_scrape_error"), 0, self.log.read_text())
            self.assertNotRegex(scrape.text, r"(?m)^bufscale_.* NaN$")
        return scrape

    def wait_for_state(self, state):
        wait_until(lambda: self.server.sql("SELECT state FROM bufscale_pool") == state, 120)

    def test_a_busy_server(self):
        self.server.sql(TABLE)
        wait_until(lambda: self.server.sql(
            f"{LOAD} OFFSET 1; SELECT bool_and(miss_ratio IS NOT NULL) FROM bufscale_advice"
        ) == "t", 120)
        self.start_exporter()
        ticks = "SELECT clock_ticks FROM bufscale_metrics"
        before, scrape, after = self.server.sql(ticks), self.scrape(), self.server.sql(ticks)

        with self.subTest("promtool accepts our metrics"):
            ours = re.findall(r"(?m)^(?:# \w+ )?bufscale_.*\n", scrape.text)
            promtool("check", "metrics", input="".join(ours))

        with self.subTest("every column is exported, as what it is"):
            wanted = self.server.sql("""
                SELECT CASE WHEN attrelid = 'bufscale_pool'::regclass
                                THEN 'bufscale_pool_' || attname || ' gauge'
                            WHEN atttypid = 'bigint'::regtype
                                THEN 'bufscale_' || attname || '_total counter'
                            WHEN attname = 'stats_reset'
                                THEN 'bufscale_stats_reset_timestamp_seconds gauge'
                            ELSE 'bufscale_' || attname || ' gauge' END
                FROM pg_attribute
                WHERE attrelid IN ('bufscale_metrics'::regclass, 'bufscale_pool'::regclass)
                    AND attname <> 'state'""")
            self.assertEqual(
                set(wanted.splitlines()) - set(map(" ".join, scrape.types.items())), set())

        with self.subTest("the rules use only metrics that exist"):
            rules = "".join(re.findall(r"(?s)expr:(.*?)for:", ALERTS.read_text()))
            used = set(re.findall(r"\b(?:bufscale|pg)_\w+", rules))
            self.assertIn("bufscale_pool_target_buffers", used)
            self.assertEqual(used - scrape.types.keys(), set())

        with self.subTest("values"):
            self.assertTrue(0 < int(before) <= scrape.value("bufscale_clock_ticks_total")
                            <= int(after))
            self.assertEqual(scrape.value("bufscale_fingerprints_usable"), 1)
            for size in ("ceiling", "target", "active"):
                self.assertEqual(scrape.value(f"bufscale_pool_{size}_buffers"), BUFFERS)

        with self.subTest("relations"):
            buffers = scrape.samples("bufscale_relation_buffers", "relname")
            self.assertEqual(len(buffers), 20)
            self.assertGreater(buffers[r'Odd \"name\" é'], BUFFERS / 2)

        with self.subTest("advice"):
            factors = scrape.samples("bufscale_advice_reads_factor", "multiple")
            self.assertEqual(len(factors),
                             int(self.server.sql("SELECT count(*) FROM bufscale_advice")))
            self.assertEqual(factors["1"], 1)
            self.assertLess(factors["2"], 1)
            self.assertEqual(scrape.samples("bufscale_advice_buffers", "multiple")["0.125"],
                             BUFFERS / 8)

        with self.subTest("a reset"):
            self.server.sql("SELECT bufscale_metrics_reset()")
            later = self.scrape()
            self.assertLess(later.value("bufscale_clock_ticks_total"), int(before))
            self.assertEqual(later.value("bufscale_stats_reset_timestamp_seconds"), int(
                self.server.sql("SELECT floor(date_part('epoch', stats_reset)) "
                                "FROM bufscale_metrics")))

    def test_the_exporter_of_this_distribution_takes_the_same_command(self):
        self.start_exporter(newest=False)
        self.assertEqual(self.scrape().value("bufscale_pool_active_buffers"), BUFFERS)

    def test_no_advice_other_databases_and_an_open_transaction(self):
        self.server.settings.update({"max_prepared_transactions": 1, "bufscale.advice": False})
        self.server.sql("CREATE DATABASE without_extension")
        self.server.restart()
        self.server.sql("BEGIN; CREATE TABLE unseen AS SELECT generate_series(1, 10000);"
                        "PREPARE TRANSACTION 'open'")
        self.start_exporter("--auto-discover-databases")
        scrape = self.scrape()
        self.assertEqual(scrape.samples("bufscale_advice_miss_ratio"), {})
        self.assertGreater(scrape.samples("bufscale_relation_buffers", "relname")[""], 0)

    def test_a_shrink_that_a_cursor_holds_up(self):
        self.server.settings["shared_buffers"] = 4 * BUFFERS
        self.server.restart()
        self.server.sql(TABLE)
        self.start_exporter()

        # Each cursor pins a page, and the pages lie all over the part that is in use.
        cursors = "".join(f"""DECLARE c{key} CURSOR FOR SELECT pad FROM "Odd ""name"" é"
                              WHERE ctid = '({key},1)'; MOVE c{key};"""
                          for key in range(0, 1500, 100))
        with process.spawn([self.server.install.program("psql"), "-XAtq"], env=self.server.env,
                           stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
            print(f"BEGIN; {cursors} SELECT 'pinned';", file=session.stdin, flush=True)
            self.assertEqual(session.stdout.readline(), "pinned\n")
            self.server.sql(f"ALTER SYSTEM SET bufscale.pool_size = {BUFFERS};"
                            "SELECT pg_reload_conf()")
            self.wait_for_state("waiting for pins")
            stuck = self.scrape()
        self.assertEqual(stuck.value("bufscale_pool_waiting_for_pins"), 1)
        self.assertGreater(stuck.value("bufscale_pool_pinned_buffers"), 0)

        # BufscaleResizeStuck relies on these two comparisons.
        self.assertGreater(stuck.value("bufscale_pool_active_buffers"),
                           stuck.value("bufscale_pool_target_buffers"))
        self.wait_for_state("steady")
        done = self.scrape()
        self.assertEqual(done.value("bufscale_pool_active_buffers"),
                         done.value("bufscale_pool_target_buffers"))

    def test_an_extension_that_is_not_updated(self):
        self.server.sql("DROP EXTENSION bufscale; CREATE EXTENSION bufscale VERSION '1.2'")
        self.start_exporter()
        # The server counts as up, which BufscaleMetricsMissing relies on.
        scrape = self.scrape(complete=False)
        self.assertNotIn("bufscale_clock_ticks_total", scrape.types)
        self.server.sql("ALTER EXTENSION bufscale UPDATE")
        self.assertIn("bufscale_clock_ticks_total", self.scrape().types)
