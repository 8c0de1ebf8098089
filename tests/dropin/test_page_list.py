"""Stock and its tools are not troubled by the list of pages that the warm start saves."""

from __future__ import annotations

import harness
from harness import client, contents, patched, stock, transact
from bufscale import process
from bufscale.cluster import SUPERUSER, Cluster

LIST = "bufscale.pages"


class PageListTest(harness.TestCase):
    def setUp(self) -> None:
        self.first = self.cluster(patched(), "first", {"wal_keep_size": "1GB"})
        self.first.initdb()
        self.start(self.first, patched())
        client(self.first, "pgbench", "--initialize")
        self.first.restart()
        self.assertTrue((self.first.datadir / LIST).exists())

    def tool(self, name: str, *arguments: object) -> None:
        process.run([stock().program(name), *map(str, arguments)], env=self.first.env,
                    cwd=self.first.datadir, as_server=True)

    def assert_serves(self, cluster: Cluster, expected: str) -> None:
        for install in (stock(), patched()):
            self.start(cluster, install)
            self.assertEqual(contents(cluster), expected)
            cluster.stop()

    def test_backup_checksums_and_rewind(self) -> None:
        second = self.cluster(patched(), "second", {"wal_keep_size": "1GB"})
        self.tool("pg_basebackup", "--pgdata", second.datadir, "--no-sync", "--checkpoint=fast")
        self.assertTrue((second.datadir / LIST).exists())
        self.tool("pg_verifybackup", second.datadir)

        (second.datadir / "standby.signal").touch()
        self.start(second, patched())
        self.assertEqual(second.sql("SELECT pg_promote()"), "t")
        transact(second)
        second.restart()
        transact(self.first)
        self.first.stop()
        self.tool("pg_checksums", "--check", self.first.datadir)

        expected = contents(second)
        second.stop()
        self.tool("pg_rewind", "--no-sync", "--target-pgdata", self.first.datadir,
                  "--source-pgdata", second.datadir)
        self.assert_serves(self.first, expected)

    def test_upgrade(self) -> None:
        expected = contents(self.first)
        self.first.stop()
        new = self.cluster(patched(), "new")
        new.initdb()
        self.tool("pg_upgrade", "--no-sync", "--username", SUPERUSER,
                  "--socketdir", self.first.datadir,
                  "--old-bindir", stock().bindir, "--old-datadir", self.first.datadir,
                  "--new-bindir", patched().bindir, "--new-datadir", new.datadir)
        self.assert_serves(new, expected)
