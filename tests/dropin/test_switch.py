"""One data directory and one configuration go from stock to patched and back."""

from __future__ import annotations

import harness
from harness import client, contents, patched, stock, transact
from bufscale import process

_INSERTED = "SELECT n_tup_ins FROM pg_stat_user_tables WHERE relname = 'pgbench_accounts'"


class SwitchTest(harness.TestCase):
    def there_and_back(self, crash: bool) -> None:
        cluster = self.cluster(stock())
        cluster.initdb()
        self.start(cluster, stock())
        client(cluster, "pgbench", "--initialize")
        self.wait_for(cluster, f"({_INSERTED}) = 100000")
        configuration = {file: file.read_bytes() for file in cluster.datadir.glob("*.conf")}

        for install in (patched(), stock()):
            transact(cluster)
            before = contents(cluster)
            if crash:
                cluster.kill()
            else:
                cluster.stop()
            cluster.log.unlink()
            self.start(cluster, install)

            log = cluster.log.read_text()
            self.assertEqual("redo starts at" in log, crash, log)
            self.assertNotRegex(log, "WARNING|ERROR|FATAL")
            self.assertEqual(contents(cluster), before)
            self.assertEqual(cluster.sql(_INSERTED), "0" if crash else "100000")
            client(cluster, "pg_amcheck", "--install-missing", "--heapallindexed")

        transact(cluster)
        self.assertEqual(cluster.sql("SELECT count(*) FROM pgbench_history"), "1200")
        cluster.stop()
        process.run([stock().program("pg_checksums"), "--check", cluster.datadir])
        self.assertEqual({file: file.read_bytes() for file in configuration}, configuration)

    def test_after_clean_stops(self) -> None:
        self.there_and_back(crash=False)

    def test_after_crashes(self) -> None:
        self.there_and_back(crash=True)

    def test_stock_takes_over_a_cluster_made_by_the_patched_server(self) -> None:
        versions = "SELECT name, version FROM pg_available_extension_versions " \
                   "WHERE name <> 'bufscale' ORDER BY 1, 2"
        cluster = self.cluster(patched())
        cluster.initdb()
        self.start(cluster, patched())
        cluster.sql("CREATE EXTENSION bufscale")
        offered = cluster.sql(versions)
        cluster.stop()

        self.start(cluster, stock())
        self.assertEqual(cluster.sql(versions), offered)
        cluster.sql("VACUUM ANALYZE; DROP EXTENSION bufscale")
