"""Debian's own binaries of popular extensions and of pgBackRest, at work on a pool of 2MB."""

import contextlib
import shutil
import subprocess
import unittest
from pathlib import Path

from throwaway import STOCK, psql, sh, wait_until

DATA = Path("/var/lib/postgresql/18/main")
POOL = 256  # buffers, of a ceiling of 4,096
SETTINGS = f"""
listen_addresses = ''
fsync = off
max_connections = 30
shared_buffers = 32MB
bufscale.pool_size = {POOL}
shared_preload_libraries = 'timescaledb, pg_cron, pg_stat_statements'
max_worker_processes = 20
cron.use_background_workers = on
archive_mode = on
archive_command = 'pgbackrest --stanza=main archive-push %p'
"""
BACKREST = f"""
[global]
repo1-path=/var/lib/pgbackrest
repo1-bundle=y
repo1-retention-full=2
compress-type=lz4
start-fast=y
[main]
pg1-path={DATA}
"""
BY_INDEX = "SET enable_seqscan = off; SET enable_bitmapscan = off;"
BY_BITMAP = "SET enable_seqscan = off; SET enable_indexscan = off;"
BALANCED = ("SELECT (SELECT sum(abalance) FROM pgbench_accounts) = sum(delta), "
            "(SELECT count(*) FROM pgbench_accounts) FROM pgbench_history")


def as_postgres(command):
    return sh(f"runuser -u postgres -- {command}")


def setUpModule():
    Path("/etc/postgresql/18/main/conf.d/test.conf").write_text(SETTINGS)
    Path("/etc/pgbackrest.conf").write_text(BACKREST)
    sh("pg_ctlcluster 18 main start; bufscale-cluster switch 18/main")
    as_postgres("pgbackrest --stanza=main stanza-create")
    psql("CREATE EXTENSION bufscale; CREATE EXTENSION amcheck")


def tearDownModule():
    sh("pg_ctlcluster 18 main stop")


class Extensions(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        psql("SELECT pg_stat_reset_shared('io')")

    def tearDown(self):
        """The work was bufscale's, and went through the pool several times."""
        self.assertEqual(psql("SELECT active_buffers FROM bufscale_pool"), str(POOL))
        wait_until(lambda: int(psql("SELECT sum(evictions) FROM pg_stat_io")) > 4 * POOL, 30)

    def through(self, index, settings, query):
        self.assertIn(index, psql(f"{settings} EXPLAIN {query}"))
        return psql(f"{settings} {query}")

    @contextlib.contextmanager
    def transfers(self):
        """pgbench writes from before the block until after it."""
        def more():
            count = "SELECT count(*) FROM pgbench_history"
            before = int(psql(count))
            wait_until(lambda: int(psql(count)) > before + 200)

        as_postgres("pgbench -iq")
        with subprocess.Popen([STOCK / "bin/pgbench", "-n", "-c2", "-R300", "-T3000"], cwd="/",
                              user="postgres") as pgbench:
            try:
                more()
                yield
                more()
                self.assertIsNone(pgbench.poll())
            finally:
                pgbench.terminate()
        wait_until(lambda: psql("SELECT count(*) FROM pg_stat_activity "
                                "WHERE application_name = 'pgbench'") == "0")

    def assert_accounts_sound(self):
        self.assertEqual(psql(BALANCED), "t|100000")
        as_postgres(f"{STOCK}/bin/pg_amcheck --heapallindexed -t 'pgbench_*' postgres")

    def test_postgis(self):
        psql("""CREATE EXTENSION postgis;
                CREATE TABLE places AS SELECT id, x, y, ST_Point(x, y) AS place
                FROM generate_series(1, 100000) id, LATERAL (
                    SELECT hashint4(id) % 1000 AS x, hashint4(-id) % 1000 AS y) at;
                CREATE INDEX by_place ON places USING gist (place);
                UPDATE places SET x = y, y = x, place = ST_FlipCoordinates(place) WHERE id % 7 = 0;
                VACUUM ANALYZE places""")
        pairs = "SELECT count(*), sum(b.id) FROM places a, places b WHERE a.id <= 20 AND "
        by_arithmetic = psql(pairs + "(a.x - b.x) ^ 2 + (a.y - b.y) ^ 2 <= 9900")
        self.assertGreater(int(by_arithmetic.split("|")[0]), 10000)
        for settings in (BY_INDEX, BY_BITMAP):
            self.assertEqual(self.through("by_place", f"SET jit = off; {settings}",
                                          pairs + "ST_DWithin(a.place, b.place, 99.5)"),
                             by_arithmetic)
        nearest = "SELECT x * x + y * y FROM places ORDER BY {} LIMIT 2000"
        self.assertEqual(self.through("by_place", BY_INDEX,
                                      nearest.format("place <-> ST_Point(0, 0)")),
                         psql(nearest.format("1")))

    def test_pgvector(self):
        psql("""CREATE EXTENSION vector;
                CREATE TABLE items AS SELECT id, ARRAY(
                    SELECT hashint4(id * 8 + n % 8) / 2e9 FROM generate_series(1, 128) n
                )::vector(128) AS v FROM generate_series(1, 8000) id""")
        queries = [f"SELECT id FROM items ORDER BY v <-> (SELECT v FROM items WHERE id = {n}) "
                   "LIMIT 10;" for n in range(1, 400, 20)]
        # With all of its lists, IVFFlat is exact. HNSW may miss a few of the 200 neighbours.
        for method, settings, gone, least in (("ivfflat", "SET ivfflat.probes = 100;", 0, 200),
                                              ("hnsw", "SET hnsw.ef_search = 200;", 2, 190)):
            psql(f"""CREATE INDEX by_vector ON items USING {method} (v vector_l2_ops);
                     DELETE FROM items WHERE id % 100 = {gone}; VACUUM ANALYZE items;
                     UPDATE items SET id = id + 100000 WHERE id % 100 = 3""")
            found = [self.through("by_vector", settings + BY_INDEX, one) for one in queries]
            psql("DROP INDEX by_vector")
            self.assertGreaterEqual(sum(len(set(ids.split()) & set(psql(one).split()))
                                        for ids, one in zip(found, queries)), least, method)

    def test_pg_repack(self):
        psql("CREATE EXTENSION pg_repack")
        file = "SELECT pg_relation_filenode('pgbench_accounts')"
        with self.transfers():
            before = psql(file)
            as_postgres(f"{STOCK}/bin/pg_repack --table pgbench_accounts --order-by 'aid DESC'")
            self.assertNotEqual(psql(file), before)
        self.assertGreater(int(psql("SELECT min(aid) FROM pgbench_accounts WHERE ctid < '(1,0)'")),
                           99000)
        self.assert_accounts_sound()

    def test_pg_partman(self):
        psql("""CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
                CREATE TABLE events (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
                SELECT partman.create_parent('public.events', 'id', '10000', p_premake := 1);
                INSERT INTO events SELECT id, repeat(md5(id::text), 4)
                FROM generate_series(0, 99999) id;
                CALL partman.partition_data_proc('public.events', p_wait := 0);
                UPDATE partman.part_config SET retention = '45000', retention_keep_table = false;
                CALL partman.run_maintenance_proc()""")
        self.assertEqual(psql("""SELECT tableoid::regclass, count(*) FROM events
                                 WHERE body = repeat(md5(id::text), 4) GROUP BY 1 ORDER BY min(id)
                              """).split(),
                         [f"events_p{first}|10000" for first in range(50000, 100000, 10000)])

    def test_pg_cron(self):
        job = psql("""CREATE EXTENSION pg_cron;
                      CREATE TABLE counters AS SELECT 0 AS runs, repeat('x', 200) AS filler
                      FROM generate_series(1, 20000);
                      SELECT cron.schedule('1 seconds', 'UPDATE counters SET runs = runs + 1')""")
        wait_until(lambda: int(psql("SELECT count(*) FROM cron.job_run_details "
                                    "WHERE return_message = 'UPDATE 20000'")) >= 3)
        psql(f"SELECT cron.unschedule({job})")
        self.assertEqual(psql("SELECT runs >= 3, count(*) FROM counters GROUP BY runs"), "t|20000")

    def test_pg_stat_statements(self):
        as_postgres("pgbench -iq")
        psql("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
        as_postgres("pgbench -nS -c2 -t2000")
        # A lookup takes the index's root, a leaf and a page of the table, which is rarely cached.
        self.assertEqual(psql("""SELECT calls, rows, (shared_blks_hit + shared_blks_read) / calls,
                                        shared_blks_read > calls / 2
                                 FROM pg_stat_statements WHERE query LIKE 'SELECT abalance%'"""),
                         "4000|4000|3|t")

    def test_timescaledb(self):
        psql("""CREATE EXTENSION timescaledb;
                CREATE TABLE plain AS
                SELECT timestamp '2020-01-01' + n * interval '1 min' AS at, hashint4(n) AS value
                FROM generate_series(0, 99999) n;
                CREATE TABLE readings (LIKE plain);
                SELECT create_hypertable('readings', by_range('at', interval '10 days'));
                INSERT INTO readings SELECT * FROM plain ORDER BY value;
                SELECT drop_chunks('readings', older_than => timestamp '2020-01-20')""")
        first = psql("SELECT min(at) FROM readings")
        self.assertTrue("2020-01-10" <= first < "2020-01-21", first)
        self.assertEqual(
            self.through("readings_at_idx", BY_INDEX, """
                SELECT time_bucket('1 day', at), sum(value), last(value, at) FROM readings
                WHERE at >= '2020-01-01' GROUP BY 1 ORDER BY 1"""),
            psql(f"""SELECT date_trunc('day', at), sum(value),
                            (array_agg(value ORDER BY at DESC))[1]
                     FROM plain WHERE at >= '{first}' GROUP BY 1 ORDER BY 1"""))

    def test_pgbackrest(self):
        with self.transfers():
            for kind in ("full", "incr"):
                warnings = as_postgres(f"pgbackrest --stanza=main --type={kind} backup")
                self.assertEqual(warnings, "")  # it verifies the checksum of every page
        content = "SELECT md5(string_agg(a::text, '' ORDER BY aid)) FROM pgbench_accounts a"
        before = psql(content)
        psql("SELECT pg_create_restore_point('sound'); DROP TABLE pgbench_accounts")
        as_postgres("pgbackrest --stanza=main check")  # archives the last WAL
        sh("pg_ctlcluster 18 main stop -m immediate")
        shutil.rmtree(DATA)

        as_postgres("pgbackrest --stanza=main --type=name --target=sound --target-action=promote "
                    "restore")
        sh("pg_ctlcluster 18 main start")
        wait_until(lambda: psql("SELECT pg_is_in_recovery()") == "f")
        self.assertEqual(psql(content), before)
        self.assert_accounts_sound()
