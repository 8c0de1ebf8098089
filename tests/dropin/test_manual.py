"""The commands under "When something goes wrong" in docs/operating.md, run as they stand."""

from __future__ import annotations

import os
import re

import harness
from harness import patched, stock
from support import REPO
from bufscale import process

MANUAL = (REPO / "docs/operating.md").read_text(encoding="utf-8")


def section(heading):
    return re.search(rf"(?ms)^### {heading}$(.*?)^##", MANUAL)[1]


def blocks(heading):
    return re.findall(r"(?ms)^```\w+\n(.*?)^```", section(heading))


class TurningOff(harness.TestCase):
    def test_the_block_and_the_list_cover_every_setting(self):
        server = self.cluster(patched(), settings={"bufscale.pool_size": "2MB",
                                                   "bufscale.bgwriter_feed": "clean"})
        server.initdb()
        server.start()
        server.sql("CREATE EXTENSION bufscale; CREATE TABLE kept AS SELECT 1;"
                   "ALTER DATABASE postgres SET bufscale.keep_relations = 'kept'")
        self.wait_for(server, "kept_buffers > 0 FROM bufscale_metrics, kept")
        [block] = blocks("Turn the features off")
        server.sql(block)
        # The block need not name bufscale.keep_relations, which a database may set for itself.
        self.wait_for(server, "kept_buffers = 0 FROM bufscale_metrics, kept")
        rows = [line.split("|") for line in server.sql(
            "SELECT name, context, setting, sourcefile LIKE '%auto.conf' FROM pg_settings "
            "WHERE name ~ '^bufscale' AND name <> 'bufscale.keep_relations' "
            "AND category <> 'Developer Options'").splitlines()]
        staying = section("Turn the features off").partition("These stay on:")[2]
        self.assertGreater(len(rows), 10)
        for name, context, value, pasted in rows:
            with self.subTest(name):
                if context != "sighup":
                    self.assertIn(f"`{name}`", staying)
                if context != "postmaster":
                    self.assertEqual(pasted, "t")
                    self.assertIn(value, ("off", "0", "clock"))


class Dumps(harness.TestCase):
    def setUp(self):
        self.old = self.cluster(patched(), "old")
        self.old.initdb()
        self.old.start()
        self.old.sql(blocks("The extension")[0] + """
            CREATE ROLE keeper; GRANT EXECUTE ON FUNCTION bufscale.bufscale_warm TO keeper;
            CREATE VIEW bufscale.mine AS TABLE bufscale.bufscale_pool;
            ALTER ROLE keeper SET bufscale.prefetch = off;
            CREATE DATABASE shop; ALTER DATABASE shop SET bufscale.keep_relations = 'kept'""")
        for database in ("postgres", "shop"):
            self.old.sql(f"CREATE TABLE kept AS SELECT '{database}'::text", database)
        self.new = self.cluster(stock(), "new")
        self.new.initdb()
        self.new.start()

    def sh(self, server, script):
        """What a script that must succeed says on its standard error."""
        return process.run(["sh", "-ec", script], cwd=self.scratch, env={
            **server.env, "PATH": f"{server.install.bindir}:{os.environ['PATH']}"}).stderr

    def assert_restored(self, *databases):
        for database in databases:
            self.assertEqual(self.new.sql("TABLE kept", database), database)

    def test_an_archive_that_holds_the_extension(self):
        self.sh(self.old, "pg_dump -Fc -f last.dump")
        self.assertIn('"bufscale" is not available',
                      self.sh(self.new, "! pg_restore --single-transaction -d postgres last.dump"))
        self.sh(self.new, blocks("Restore a dump on stock")[0])
        self.assert_restored("postgres")

    def test_pg_dumpall_fails_only_where_it_names_the_extension(self):
        self.sh(self.old, "pg_dumpall >all.sql")
        errors = re.findall("ERROR: +(.*)", self.sh(self.new, "psql -Xf all.sql"))
        self.assertEqual([error for error in errors if "bufscale" not in error],
                         ['role "postgres" already exists'])  # as from any server
        self.assert_restored("postgres", "shop")

    def test_dumps_that_leave_it_out(self):
        self.sh(self.old, blocks("Restore a dump on stock")[1])
        self.sh(self.new, "grep -vx 'CREATE ROLE postgres;' others.sql | "
                          "psql -XvON_ERROR_STOP=1 -f - -c '\\c postgres' -f postgres.sql")
        self.assert_restored("postgres", "shop")
