"""Stock and patched servers stream to each other."""

from __future__ import annotations

import harness
from harness import client, contents, patched, stock, transact
from bufscale import process
from bufscale.cluster import Install


class ReplicationTest(harness.TestCase):
    def replicate(self, source: Install, target: Install) -> None:
        primary = self.cluster(source, "primary", {"wal_consistency_checking": "all",
                                                   "wal_keep_size": "1GB"})
        primary.initdb()
        self.start(primary, source)
        standby = self.cluster(target, "standby")
        process.run([target.program("pg_basebackup"), "--pgdata", standby.datadir, "--no-sync",
                     "--checkpoint=fast", "--write-recovery-conf"], env=primary.env, as_server=True)
        self.start(standby, target)

        client(primary, "pgbench", "--initialize")
        transact(primary)
        primary.sql("DELETE FROM pgbench_accounts WHERE aid > 99000; VACUUM pgbench_accounts")
        written = primary.sql("SELECT pg_current_wal_flush_lsn()")
        self.wait_for(standby, f"pg_last_wal_replay_lsn() >= '{written}'")
        self.assertEqual(contents(standby), contents(primary))

        primary.stop()
        self.assertEqual(standby.sql("SELECT pg_promote(wait_seconds => 120)"), "t")
        transact(standby)
        self.assertEqual(standby.sql("SELECT count(*) FROM pgbench_history"), "800")
        client(standby, "pg_amcheck", "--install-missing", "--heapallindexed")

    def test_stock_to_patched(self) -> None:
        self.replicate(stock(), patched())

    def test_patched_to_stock(self) -> None:
        self.replicate(patched(), stock())
