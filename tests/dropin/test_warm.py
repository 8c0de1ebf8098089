"""`bufscale-cluster warm -D` between real servers."""

from __future__ import annotations

import os
import re
import sys
from urllib.parse import quote

import harness
from harness import patched, stock
from support import REPO
from bufscale import process
from bufscale.cluster import PORT, SUPERUSER

DATABASE = "it's a=b \\ é"
SCHEMA = '"Odd :name \\ {0}"'
PAGES = 20_000  # their list is longer than an argument of a command may be


class WarmTest(harness.TestCase):
    def setUp(self):
        settings = {"shared_buffers": PAGES + 1000, "log_min_duration_statement": 0}
        self.primary = self.cluster(patched(), "primary", settings)
        self.primary.initdb()
        self.primary.start()
        self.primary.sql(f'CREATE DATABASE "{DATABASE}"; '
                         "CREATE ROLE keeper LOGIN PASSWORD 'sesame'; "
                         "CREATE ROLE copier LOGIN REPLICATION PASSWORD 'sesame'")
        self.standby = self.cluster(patched(), "standby", {
            **settings, "wal_retrieve_retry_interval": 100,
            "primary_conninfo": f"postgresql://copier:sesame@/?host={self.primary.socket_dir}"})
        process.run([patched().program("pg_basebackup"), "--pgdata", self.standby.datadir,
                     "--no-sync", "--checkpoint=fast"], env=self.primary.env, as_server=True)
        (self.standby.datadir / "standby.signal").touch()
        self.standby.start()
        self.change("")

    def change(self, sql):
        """On the primary, and wait for the standby."""
        self.primary.sql(sql, DATABASE)
        self.primary.sql("SELECT pg_logical_emit_message(true, '', '')")  # its commit flushes all
        written = self.primary.sql("SELECT pg_current_wal_flush_lsn()")
        self.wait_for(self.standby, f"pg_last_wal_replay_lsn() >= '{written}' "
                                    "AND EXISTS (TABLE pg_stat_wal_receiver)")

    def warm(self, status, *arguments, on=None, **env):
        result = process.run(
            [sys.executable, REPO / "scripts/bufscale-cluster", "warm", "-D",
             (on or self.standby).datadir, *arguments], env={"PGUSER": SUPERUSER, **env},
            check=False)
        said = result.stdout + result.stderr
        self.assertEqual(result.returncode, status, said)
        self.assertNotRegex(said, "Traceback|sesame")
        return said

    def test_the_primary_s_pages_reach_the_standby_s_cache(self):
        self.change(f"CREATE SCHEMA {SCHEMA}; CREATE EXTENSION bufscale SCHEMA {SCHEMA}; "
                    "CREATE EXTENSION pg_prewarm; CREATE TABLE blank ()")
        path = self.primary.sql("SELECT pg_relation_filepath('blank')", DATABASE)
        for server in (self.primary, self.standby):
            os.truncate(server.datadir / path, PAGES * 8192)
        self.primary.sql("SELECT pg_prewarm('blank')", DATABASE)

        host = str(self.primary.socket_dir)
        for arguments in ([], ["--from", f"{self.primary.conninfo} dbname=postgres"],
                          ["--from", f"postgresql://{quote(host, safe='')}:{PORT}/postgres"],
                          ["--from", f"postgres:///?host={host}"]):
            with self.subTest(arguments):
                said = self.warm(0, *arguments)
                pages = int(re.search(r"with ([\d,]+) pages", said)[1].replace(",", ""))
                self.assertGreater(pages, PAGES)
                self.assertGreaterEqual(int(self.standby.sql(
                    f"SELECT warmed_pages FROM {SCHEMA}.bufscale_pool", DATABASE)), pages)
        self.assertLess(self.standby.log.stat().st_size, 8 * PAGES, "the list is in the log")

    def test_each_obstacle_has_advice_that_removes_it(self):
        def follow_advice(expected, **env):
            said = self.warm(1, **env)
            self.assertIn(expected, said)
            self.change(";".join(re.findall("`(.*?)`", said)))

        follow_advice("no database has the extension")
        self.warm(0)
        self.change(f"DROP EXTENSION bufscale; CREATE SCHEMA {SCHEMA}; "
                    f"CREATE EXTENSION bufscale VERSION '1.3' SCHEMA {SCHEMA}")
        follow_advice("version 1.3 of the extension is too old")

        keeper = {"PGUSER": "keeper", "PGPASSWORD": "sesame"}
        self.assertIn("Name the primary with --from", self.warm(1, **keeper))
        self.change("GRANT pg_monitor TO keeper")
        follow_advice(".bufscale_warm(bytea). Set PGUSER", **keeper)
        follow_advice(".bufscale_page_list(). Set PGUSER", **keeper)

        (self.primary.datadir / "pg_hba.conf").write_text(
            "local all keeper scram-sha-256\nlocal all,replication all trust\n")
        self.primary.restart()
        self.change("")
        self.assertRegex(self.warm(1, PGUSER="keeper"), "no password supplied\n.*PGPASSWORD")
        self.warm(0, **keeper)

    def test_servers_that_will_not_do(self):
        self.assertIn("no standby", self.warm(1, on=self.primary))
        self.primary.restart(stock())
        self.change("")
        self.assertIn("the primary runs stock", self.warm(1))
        self.primary.restart(patched())
        self.change("")
        self.primary.sql("CREATE EXTENSION bufscale")
        self.change("")

        other = self.cluster(patched(), "other")
        other.initdb()
        other.start()
        self.assertIn("different clusters", self.warm(1, "--from", other.conninfo))
        other.stop()
        self.assertIn("cannot query the primary", self.warm(1, "--from", other.conninfo))

        self.standby.restart(stock())
        self.assertIn("the standby runs stock", self.warm(1, "--from", self.primary.conninfo))
