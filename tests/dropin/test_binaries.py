"""Extension binaries that were built against stock work in the patched server."""

from __future__ import annotations

import os
import shutil
import signal
from pathlib import Path

import harness
from harness import client, patched, pg_config, stock, transact
from support import wait_until
from bufscale import paths, process
from bufscale.cli import Failure
from bufscale.cluster import Cluster

_TABLE = """CREATE TABLE t (id int PRIMARY KEY, pad text) WITH (fillfactor = 10);
            INSERT INTO t SELECT id, repeat('x', 500) FROM generate_series(0, 99) id;
            VACUUM FREEZE t; CHECKPOINT;"""  # row n is alone on page n
_BUFFERS = "pg_buffercache WHERE relfilenode = pg_relation_filenode('{}') AND relforknumber = 0"


class ForeignTestCase(harness.TestCase):
    def serve(self, *others: Path, preload: str = "") -> Cluster:
        """A patched server that sees only stock's extensions, and those under `others`."""
        libraries = [pg_config(stock(), "--pkglibdir"), *(other / "lib" for other in others)]
        shares = [pg_config(stock(), "--sharedir"), *(other / "share" for other in others)]
        cluster = self.cluster(stock(), settings={
            "dynamic_library_path": ":".join(map(str, libraries)),
            "extension_control_path": ":".join(map(str, shares)),
            "shared_preload_libraries": preload})
        cluster.initdb()
        self.start(cluster, patched())
        return cluster

    def assert_loads(self, cluster: Cluster, query: str, name: str,
                     directory: Path | None = None) -> None:
        """Running the query maps this library from `directory`, by default stock's, alone."""
        maps = cluster.sql(f"{query}; SELECT pg_read_file('/proc/self/maps')")
        mapped = {Path(line[line.index("/"):]) for line in maps.splitlines()
                  if line.endswith(f"/{name}.so")}
        directory = directory or pg_config(stock(), "--pkglibdir")
        self.assertEqual(mapped, {(directory / f"{name}.so").resolve()})


class ContribTest(ForeignTestCase):
    def test_pg_buffercache(self) -> None:
        cluster = self.serve()
        cluster.sql("CREATE EXTENSION pg_buffercache;" + _TABLE)
        self.assert_loads(cluster, "SELECT pg_buffercache_summary()", "pg_buffercache")
        self.assertEqual(cluster.sql("SELECT count(*), max(usagecount) <= 5 FROM pg_buffercache"),
                         "512|t")
        # The first statement reads the catalogs that would otherwise push t's pages out.
        self.assertEqual(cluster.sql(f"""
            SELECT count(*) > -1 FROM pg_buffercache_evict_relation('t'), {_BUFFERS.format("t")};
            SELECT count(*) FROM {_BUFFERS.format("t")};
            UPDATE t SET pad = 'new' WHERE ctid = '(7,1)';
            SELECT relblocknumber, isdirty, pg_buffercache_evict(bufferid)
                FROM {_BUFFERS.format("t")};
            SELECT count(*) FROM {_BUFFERS.format("t")};
            SELECT pad FROM t WHERE id = 7""").split(), ["t", "0", "7|t|(t,t)", "0", "new"])

    def test_pg_prewarm_and_autoprewarm(self) -> None:
        cluster = self.serve(preload="pg_prewarm")
        cluster.sql("CREATE EXTENSION pg_prewarm; CREATE EXTENSION pg_buffercache;" + _TABLE)
        cluster.stop()
        (cluster.datadir / "autoprewarm.blocks").unlink(missing_ok=True)
        cluster.settings["shared_buffers"] = "16MB"
        cached = f"(SELECT count(*) FROM {_BUFFERS.format('t')})"

        self.start(cluster, patched())
        self.assertEqual(cluster.sql(f"SELECT {cached}; SELECT pg_prewarm('t'); SELECT {cached}"),
                         "0\n100\n100")
        self.assert_loads(cluster, "SELECT autoprewarm_dump_now()", "pg_prewarm")
        cluster.restart()
        self.wait_for(cluster, f"{cached} = 100")

    def test_amcheck(self) -> None:
        cluster = self.serve()
        cluster.sql("CREATE EXTENSION amcheck")
        client(cluster, "pgbench", "--initialize")
        transact(cluster)
        self.assert_loads(cluster, "SELECT bt_index_parent_check('pgbench_accounts_pkey', true)",
                          "amcheck")
        self.assertEqual(cluster.sql("SELECT * FROM verify_heapam('pgbench_accounts')"), "")
        with self.assertRaisesRegex(Failure, "lacks matching index tuple"):
            cluster.sql("""
                UPDATE pg_index SET indisready = false WHERE indrelid = 'pgbench_tellers'::regclass;
                INSERT INTO pgbench_tellers VALUES (0);
                UPDATE pg_index SET indisready = true WHERE indrelid = 'pgbench_tellers'::regclass;
                SELECT bt_index_check('pgbench_tellers_pkey', true)""")

    def test_pg_stat_statements(self) -> None:
        cluster = self.serve(preload="pg_stat_statements")
        cluster.sql("CREATE EXTENSION pg_stat_statements")
        client(cluster, "pgbench", "--initialize")
        transact(cluster)
        self.assert_loads(cluster, "SELECT count(*) FROM pg_stat_statements", "pg_stat_statements")
        self.assertEqual(cluster.sql("""
            SELECT calls, shared_blks_hit > 0, shared_blks_read > 0 FROM pg_stat_statements
            WHERE query LIKE 'UPDATE pgbench_accounts%'"""), "400|t|t")


class PgvectorTest(ForeignTestCase):
    def fetch(self) -> Path:
        """conda-forge's build for PostgreSQL 18, kept in the cache."""
        prefix = paths.cache_dir() / "pgvector"
        with paths.locked(prefix.with_suffix(".lock")):
            if not (prefix / "lib/vector.so").exists():
                if not shutil.which("micromamba"):
                    self.skipTest("pgvector comes from conda-forge, and there is no micromamba")
                try:
                    process.run(["micromamba", "create", "--yes", "--no-rc", "--always-copy",
                                 "--root-prefix", self.scratch / "mamba", "--prefix", prefix,
                                 "--override-channels", "--channel", "conda-forge",
                                 "pgvector", "libpq=18"], timeout=300)
                except Failure as failure:
                    shutil.rmtree(prefix, ignore_errors=True)
                    self.skipTest(f"conda-forge's pgvector cannot be had: {failure}")
        return prefix

    def test_indexes_find_the_nearest_vector(self) -> None:
        prefix = self.fetch()
        cluster = self.serve(prefix)
        cluster.sql("""CREATE EXTENSION vector;
            CREATE TABLE items AS
                SELECT id, array_fill(id, ARRAY[400])::vector(400) AS v
                FROM generate_series(1, 3000) id""")  # larger than the pool, as are the indexes
        self.assert_loads(cluster, "SELECT '[1]'::vector", "vector", prefix / "lib")
        nearest = "SELECT id FROM items ORDER BY v <-> array_fill({}, ARRAY[400])::vector LIMIT 3"
        for method in ("hnsw", "ivfflat"):
            with self.subTest(method):
                cluster.sql(f"""CREATE INDEX near ON items USING {method} (v vector_l2_ops);
                    INSERT INTO items VALUES (0, array_fill(1500.4, ARRAY[400])::vector)""")
                session = "SET enable_seqscan = off; SET ivfflat.probes = 100;"
                query = nearest.format(1500.1)
                self.assertIn("Index Scan using near", cluster.sql(f"{session} EXPLAIN {query}"))
                self.assertEqual(cluster.sql(session + query).split(), ["1500", "0", "1501"])
                cluster.sql("DELETE FROM items WHERE id = 0; VACUUM items; DROP INDEX near")


class InternalsTest(ForeignTestCase):
    """By the module in module/."""

    def setUp(self) -> None:
        build, prefix = self.scratch / "build", self.scratch / "probe"
        shutil.copytree(Path(__file__).with_name("module"), build)
        process.run(["make", f"PG_CONFIG={stock().program('pg_config')}", "install",
                     f"pkglibdir={prefix}/lib", f"datadir={prefix}/share"], cwd=build)
        self.server = self.serve(prefix)
        self.server.sql("CREATE EXTENSION stock_probe; CREATE EXTENSION pg_buffercache;"
                        "CREATE EXTENSION pg_prewarm;" + _TABLE)
        self.assert_loads(self.server, "SELECT probe_procs()", "stock_probe", prefix / "lib")

    def test_lookup_agrees_with_the_descriptors(self) -> None:
        self.assertEqual(self.server.sql(f"""
            CREATE VIEW comparison AS
                SELECT count(bufferid), bool_and(bufferid IS NOT DISTINCT FROM probe_lookup('t', n))
                FROM generate_series(0, 110) n
                    LEFT JOIN (SELECT * FROM {_BUFFERS.format("t")}) b ON relblocknumber = n;
            SELECT FROM comparison, pg_buffercache_evict_all() LIMIT 1;
            SELECT FROM comparison;
            SELECT pg_prewarm('t', first_block => 20, last_block => 59);
            TABLE comparison""").split(), ["40", "40|t"])

    def test_a_discarded_page_is_read_from_the_file_again(self) -> None:
        file = self.server.datadir / self.server.sql("SELECT pg_relation_filepath('t')")
        old = file.read_bytes()
        read = "SELECT left(pad, 3) FROM t WHERE ctid >= '(7,0)' AND ctid < '(8,0)';"
        self.server.sql(f"UPDATE t SET pad = 'new' WHERE id = 7; {read} CHECKPOINT")
        file.write_bytes(old)
        self.assertEqual(self.server.sql(f"{read} SELECT probe_discard('t', 7); {read}").split(),
                         ["new", "t", "xxx"])

    def test_freed_buffers_are_used_before_a_page_is_evicted(self) -> None:
        client(self.server, "pgbench", "--initialize")
        buffers = f"SELECT array_agg(bufferid ORDER BY bufferid) FROM {_BUFFERS.format('t')};"
        cycle = f"""SELECT FROM pg_prewarm('t'); {buffers}
                    SELECT count(*) FROM generate_series(0, 99) n WHERE probe_discard('t', n);
                    SELECT FROM pg_prewarm('t'); {buffers}"""
        # The first cycle loads the session's caches, so that the second reads nothing but t.
        *_, before, freed, after = self.server.sql(
            f"CHECKPOINT; SELECT FROM pg_prewarm('pgbench_accounts'); {cycle} {cycle}").split()
        self.assertEqual((freed, after), ("100", before))

    def test_discarding_beside_other_clients(self) -> None:
        client(self.server, "pgbench", "--initialize")
        script = self.scratch / "discard.sql"
        script.write_text("""SELECT count(probe_lookup('pgbench_accounts', n)),
                                    count(probe_discard('pgbench_accounts', n)),
                                    count(probe_discard('pgbench_accounts_pkey', n))
                             FROM generate_series(0, 1700) n""")
        client(self.server, "pgbench", "--client=8", "--transactions=500", "--builtin=tpcb-like@10",
               "--builtin=select-only@30", f"--file={script}@1")
        self.assertEqual(self.server.sql("""
            SELECT count(*), sum(abalance) = (SELECT sum(delta) FROM pgbench_history)
            FROM pgbench_accounts"""), "100000|t")

    def test_a_hot_page_looks_pinned_and_an_exclusive_lock_gets_the_true_count(self) -> None:
        # Stopped, the background writer cannot let the page go between our steps.
        writer = int(self.server.sql(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'"))
        self.stack.callback(os.kill, writer, signal.SIGCONT)

        def stopped_at_rest() -> bool:
            """Elsewhere it may hold a lock that we need."""
            os.kill(writer, signal.SIGSTOP)
            wait_until(lambda: "(stopped)" in Path(f"/proc/{writer}/status").read_text())
            event = self.server.sql(f"SELECT wait_event FROM pg_stat_activity WHERE pid = {writer}")
            if event in ("BgwriterMain", "BgwriterHibernate"):
                return True
            os.kill(writer, signal.SIGCONT)
            return False

        wait_until(stopped_at_rest)

        self.server.sql("CREATE EXTENSION dblink; SET bufscale.debug_hot_pages = on;"
                        "SELECT probe_pins('t', 7, false) FROM generate_series(1, 200)")
        where = f"host={self.server.env['PGHOST']} port={self.server.env['PGPORT']}"
        pins = f"SELECT pinning_backends FROM {_BUFFERS.format('t')} AND relblocknumber = 7;"
        cursors = "".join(f"""
            SELECT FROM dblink_connect('{name}', '{where} user=' || current_user);
            SELECT FROM dblink('{name}', $$BEGIN;
                DECLARE c CURSOR FOR SELECT id FROM t WHERE ctid = '(7,1)'; FETCH c$$) r (id int);
            """ for name in "abc")
        seen = self.server.sql(f"""
            {cursors} {pins}
            SELECT probe_discard('t', 7), probe_pins('t', 7, false);
            SELECT probe_pins('t', 7, true); {pins}""")
        # First the mark's two pins; then those of three cursors, with and without the probe's.
        self.assertEqual(seen.split(), ["2", "f|2", "4", "3"])

    def test_all_procs_lists_every_process(self) -> None:
        self.wait_for(self.server, """(
            SELECT count(*) > 5 AND bool_and(p.database IS NOT DISTINCT FROM coalesce(a.datid, 0)
                                             AND a.pid IS NOT NULL)
            FROM probe_procs() p FULL JOIN pg_stat_activity a USING (pid))""")
