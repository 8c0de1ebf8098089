"""--dump and --data on real servers: the original is only read, and its copy reaches nothing."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Iterator

from support import REPO, snapshot, wait_until

sys.path.insert(0, str(REPO / "bench"))

from bufbench import client, data, flags, machine, planner, workloads  # noqa: E402
from bufbench.measure import Bench  # noqa: E402
from bufbench.own import confinement  # noqa: E402
from bufbench.plan import Plan  # noqa: E402
from bufbench.sides import Build  # noqa: E402
from bufscale import paths, process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cli import Failure  # noqa: E402
from bufscale.cluster import Cluster  # noqa: E402

SHOP = "my shop"
ROWS = "SELECT count(*), md5(string_agg(c::text, '' ORDER BY id)) FROM sales.customers c"
DUMPS = {"plain dump.sql": ["--create", "--clean"], "inserts.sql.gz": ["--inserts", "-Z1"],
         "custom": ["-Fc"], "directory": ["-Fd"], "archive.tar": ["-Ft"]}


def make_plan(*words: object) -> Plan:
    return planner.make(flags.parse(list(map(str, words))), ["stock", "patched"], machine.cpus())


class OwnData(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.install = ensure_build(BuildSpec(patched=False)).install
        cls.home = home = stack.enter_context(paths.scratch_dir())
        cls.publisher = stack.enter_context(Cluster(cls.install, home / "publisher", {
            "wal_level": "logical", "log_connections": "on", "fsync": "off"}))
        cls.publisher.initdb()
        cls.publisher.start()
        cls.publisher.sql("CREATE TABLE feed (id int); CREATE PUBLICATION feed FOR TABLE feed")
        cls.theirs = theirs = home / "theirs"
        process.run(["mkdir", theirs, theirs / "space", theirs / "archive"], as_server=True)
        with Cluster(cls.install, theirs / "data", {
                "fsync": "off", "archive_mode": "on", "max_prepared_transactions": 1,
                "archive_command": f"touch {theirs}/archive/%f", "data_directory": theirs / "data",
                "hba_file": theirs / "data/pg_hba.conf"}) as original:
            original.initdb("--wal-segsize=1", f"--waldir={theirs / 'wal'}")
            original.start()
            original.sql(f"\\set publisher {cls.publisher.socket_dir}\n\\set space {theirs}/space\n"
                         + Path(__file__).with_name("shop.sql").read_text())
            cls.rows = original.sql(ROWS, SHOP)
            cls._back_up(original)
            with cls.assertRaisesRegex(cls(), Failure, "a server is running"):
                data.own(original.datadir, False, SHOP)
            original.sql("BEGIN; LOCK sales.orders; PREPARE TRANSACTION 'stuck'", SHOP)
            original.sql(f"""ALTER SYSTEM SET external_pid_file = '{theirs}/pid';
                ALTER DATABASE "{SHOP}" SET default_transaction_read_only = on;
                ALTER ROLE ALL SET session_preload_libraries = absent;
                CREATE ROLE dba SUPERUSER; SET SESSION AUTHORIZATION dba;
                ALTER ROLE postgres RENAME TO founder""")

    @classmethod
    def _back_up(cls, original: Cluster) -> None:
        def run(program: str, *options: str) -> None:
            process.run([cls.install.program(program), "--no-sync", *options], cwd=cls.theirs,
                        env={**original.env, "PGDATABASE": SHOP}, as_server=True)

        for name, options in DUMPS.items():
            run("pg_dump", "-f", name, *options)
        run("pg_dumpall", "-f", "all.sql")
        run("pg_basebackup", "-cfast", "-R", "-Dbackup",
            f"-T{cls.theirs}/space={cls.theirs}/backup-space")
        run("pg_basebackup", "-cfast", "-R", "-Dtars", "-Ft", "-Z1")

    def setUp(self) -> None:
        """Whatever a test does, the original stays as it is and nobody calls the publisher."""
        def state() -> tuple[object, ...]:
            files = {file: file.stat().st_mtime_ns for file in self.theirs.rglob("*")}
            return files, self.publisher.log.read_text().count("connection received")

        self.addCleanup(lambda before=state(): self.assertEqual(state(), before))

    @contextlib.contextmanager
    def loaded(self, path: Path, is_dump: bool, dbname: str | None = None) -> Iterator[Cluster]:
        """A server on the copy, without the settings that would add a second line of defence."""
        with paths.scratch_dir() as scratch, contextlib.redirect_stderr(io.StringIO()):
            template = data.load([Build("one", self.install)], Path(), scratch, 1, [],
                                 data.own(path, is_dump, dbname))["one"]
            self.assertEqual([file for file in scratch.rglob("*") if file.is_symlink()], [])
            with Cluster(self.install, template.directory,
                         {"allow_in_place_tablespaces": "on", "fsync": "off"}) as cluster:
                cluster.database = template.database
                cluster.start()
                yield cluster

    def check_copy(self, cluster: Cluster) -> None:
        self.assertEqual(client.ask(cluster, ROWS), self.rows)
        state = client.ask(cluster, """
            SET search_path = sales; SET lock_timeout = 1000; SELECT buy(1); SELECT total(),
              pg_is_in_recovery(), current_setting('archive_mode'),
              (SELECT count(*) FROM pg_indexes WHERE tablename = 'customers'),
              (SELECT count(*) FROM pg_subscription WHERE subenabled),
              (SELECT count(*) FROM pg_replication_slots),
              (SELECT prosrc ~ 'GRANT ALL' FROM pg_proc WHERE proname = 'buy')""")
        self.assertEqual(state.strip(), "1|f|off|3|0|0|t")
        for query, message in (("INSERT INTO sales.remote VALUES (1)", "has no handler"),
                               ("SELECT public.dblink_connect('host=/absent')", "is disabled")):
            self.assertRaisesRegex(Failure, message, client.ask, cluster, query)

    def test_every_format_of_dump(self) -> None:
        for name in DUMPS:
            with self.subTest(name), self.loaded(self.theirs / name, True) as cluster:
                self.check_copy(cluster)

    def test_an_archive_that_was_compressed_afterwards(self) -> None:
        file = self.home / "custom.gz"
        file.write_bytes(gzip.compress((self.theirs / "custom").read_bytes()))
        with self.loaded(file, True) as cluster:
            self.assertEqual(client.ask(cluster, "SHOW search_path"), "sales, public")

    def test_one_database_of_pg_dumpall(self) -> None:
        with self.loaded(self.theirs / "all.sql", True, SHOP) as cluster:
            self.check_copy(cluster)
            self.assertEqual(client.ask(cluster, "SELECT to_regclass('public.elsewhere')"), "")

    def test_a_stopped_cluster_and_its_backups(self) -> None:
        for name in ("data", "backup", "tars"):
            with self.subTest(name), self.loaded(self.theirs / name, False, SHOP) as cluster:
                self.check_copy(cluster)
                self.assertEqual(client.ask(cluster, "SHOW search_path"), "sales, public")

    def test_what_cannot_be_loaded_says_why_and_shows_no_row(self) -> None:
        plain = (self.theirs / "plain dump.sql").read_bytes()
        (self.home / "cut").write_bytes((self.theirs / "custom").read_bytes()[:-3000])
        (self.home / "typed").write_bytes(plain.replace(b"email text", b"email int"))
        (self.home / "lacking").write_bytes(plain.replace(b"EXISTS pg_trgm", b"EXISTS absent"))
        for path, is_dump, message in (
                (self.home / "cut", True, "cannot read the dump"),
                (self.home / "typed", True, "invalid input syntax for type integer"),
                (self.home / "lacking", True, '"absent" is not available(.|\n)*Install'),
                (self.theirs / "data", False, "with --dbname: .*my shop")):
            with self.subTest(path.name), self.assertRaisesRegex(Failure, message) as caught, \
                    self.loaded(path, is_dump):
                pass
            self.assertNotIn("secret", str(caught.exception))

    def restore_crafted(self, text: str, message: str = "^$") -> None:
        """The dump tries to make the file MARK, in a directory that any account may write to."""
        with paths.scratch_dir() as home:
            (home / "dump").write_text("\\restrict key\nCREATE TABLE public.t (a text);\n"
                                       + text.replace("MARK", str(home / "mark"))
                                       + "\nSELECT 2;\n\\unrestrict key\n")
            try:
                with self.loaded(home / "dump", True):
                    said = ""
            except Failure as failure:
                said = str(failure)
            self.assertFalse((home / "mark").exists())
        self.assertRegex(said, message)

    def test_no_command_of_psql_s_in_a_dump_is_run(self) -> None:
        for text in ("SELECT 1 \\! touch MARK", "SELECT 1 \\echo `touch MARK`",
                     "SELECT 1 \\unrestrict key\n\\! touch MARK",
                     "SELECT 1 \\connect `touch MARK`", "SELECT 1 \\g | touch MARK",
                     # Where psql sees no quote and the filter does, and the reverse.
                     "SET standard_conforming_strings = off;\nSELECT '\\'';\n\\! touch MARK\n--';",
                     "/* /* */ ' */\n\\! touch MARK\n--';",
                     "DO $$ BEGIN RAISE '%! touch MARK', chr(92); END $$;\n:LAST_ERROR_MESSAGE;"):
            with self.subTest(text):
                self.restore_crafted(text, "command of psql's within a statement")
        self.restore_crafted("\\set x `touch MARK`")

    def test_nor_is_one_in_an_archive(self) -> None:
        archive = (self.theirs / "directory/toc.dat").read_bytes()
        with paths.scratch_dir(Path("/tmp")) as home:
            statement = re.search(rb"CREATE TABLE sales.customers [^;]*", archive)[0]
            crafted = f"SELECT 1 \\! touch {home}/m\n".encode().ljust(len(statement))
            self.assertEqual(len(crafted), len(statement))
            shutil.copytree(self.theirs / "directory", home / "dump")
            (home / "dump/toc.dat").write_bytes(archive.replace(statement, crafted))
            with self.assertRaisesRegex(Failure, "are restricted"), \
                    self.loaded(home / "dump", True):
                pass
            self.assertFalse((home / "m").exists())

    def test_the_sql_of_a_dump_can_neither_run_a_program_nor_write_a_file(self) -> None:
        if obstacle := confinement.obstacle(self.install):
            self.skipTest(obstacle)
        for text, message in (
                ("COPY public.t FROM PROGRAM 'touch MARK';", "could not execute|failed"),
                ("DO $$ BEGIN COPY public.t TO PROGRAM 'touch MARK'; END $$;", "^$"),
                ("COPY public.t TO 'MARK';", "Permission denied"),
                ("SELECT lo_from_bytea(7, 'x');\nSELECT lo_export(7, 'MARK');", "^$")):
            with self.subTest(text):
                self.restore_crafted(text, message)

    def test_nor_can_its_function_when_a_script_calls_it(self) -> None:
        if obstacle := confinement.obstacle(self.install):
            self.skipTest(obstacle)
        with paths.scratch_dir() as work:
            (work / "dump").write_text(
                "CREATE TABLE t (a text);\nCREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ "
                f"BEGIN COPY t TO PROGRAM 'touch {work}/mark'; END $$;\n")
            (work / "call.sql").write_text("SELECT f();\n")
            done = process.run(
                [REPO / "bench/run.sh", "--dump=dump", "--workload=call.sql", "--rounds=1",
                 "--baseline", self.install.prefix, "--patched", self.install.prefix, "--out=out",
                 "--pool=small", "--clients=1"], cwd=work, check=False)
            self.assertFalse((work / "mark").exists())
            self.assertRegex(done.stderr, "could not execute command|program .* failed")

    def check_new_tablespace_is_refused(self, running: Cluster) -> None:
        space = running.datadir.with_name("space")
        process.run(["mkdir", space], as_server=True)
        running.sql(f"SELECT pg_switch_wal(); CREATE TABLESPACE new LOCATION '{space}'; "
                    "CREATE TABLE t TABLESPACE new AS SELECT 1")
        running.kill()
        before = snapshot(space)
        with self.assertRaisesRegex(Failure, "creates a tablespace"), \
                self.loaded(running.datadir, False):
            pass
        self.assertEqual(snapshot(space), before)

    def test_wal_that_would_link_the_copy_to_a_tablespace_is_refused(self) -> None:
        with paths.scratch_dir() as home, Cluster(self.install, home / "data") as cluster:
            cluster.initdb("--wal-segsize=1")
            cluster.start()
            for number in range(16, 48):  # segments of zeros, such as a server makes in advance
                with (cluster.datadir / f"pg_wal/{1:08X}{number:016X}").open("wb") as file:
                    file.truncate(1 << 20)
            self.check_new_tablespace_is_refused(cluster)

    def test_so_is_such_wal_in_a_later_timeline_than_the_checkpoint_s(self) -> None:
        with paths.scratch_dir() as home, Cluster(self.install, home / "data") as cluster:
            cluster.initdb("--wal-segsize=1")
            cluster.start()
            cluster.sql("SELECT pg_switch_wal(); CREATE TABLE early ()")
            cluster.stop("immediate")
            (cluster.datadir / "standby.signal").touch()
            cluster.start()
            os.kill(int(cluster.sql("SELECT pid FROM pg_stat_activity "
                                    "WHERE backend_type = 'checkpointer'")), signal.SIGSTOP)
            cluster.sql("SELECT pg_promote(); CREATE TABLE late ()")
            self.check_new_tablespace_is_refused(cluster)

    def test_a_preloaded_library_gets_no_background_worker(self) -> None:
        """Replication and scheduling extensions do their work in one, as pg_prewarm does."""
        plan = make_plan("--dump", self.theirs / "custom", "--workload=join",
                         "--set=shared_preload_libraries=pg_prewarm")
        with paths.scratch_dir() as home, \
                Cluster(self.install, home / "data", plan.settings) as cluster:
            cluster.initdb()
            cluster.start()
            self.assertIn("too many background workers", cluster.log.read_text())

    def test_a_stopped_standby_becomes_a_server_of_its_own(self) -> None:
        with paths.scratch_dir() as home, Cluster(self.install, home / "data") as standby:
            standby.initdb("--wal-segsize=1")
            (standby.datadir / "standby.signal").touch()
            standby.start()
            standby.stop()
            with self.loaded(standby.datadir, False) as cluster:
                self.assertEqual(client.ask(cluster, "SELECT pg_is_in_recovery()"), "f")

    def test_from_a_backup_and_a_mix_to_a_conclusion_that_holds_no_secret(self) -> None:
        with paths.scratch_dir() as work:
            (work / "tmp").mkdir()
            (work / "tmp").chmod(0o755)
            (work / "read.sql").write_text("\\set n random(1, 2000)\nSELECT * FROM customers "
                                           "WHERE email = 'secret:n@example.org';\n")
            (work / "write.sql").write_text("\\set n random(1, 2000)\nSELECT buy(:n);\n")
            prefix = self.install.prefix
            done = process.run(
                [REPO / "bench/run.sh", "--data", self.theirs / "backup", "--dbname", SHOP,
                 "--mix=read.sql@9,write.sql@1", "--baseline", prefix, "--patched", prefix,
                 "--set=app.key=hunter2", "--rounds=1", "--clients=2", "--pool=small",
                 "--control=none", "--out=out"], cwd=work, env={"TMPDIR": str(work / "tmp")})
            self.assertRegex(done.stderr, r"read\+write writes")
            self.assertRegex(done.stderr, "simple protocol")
            self.assertRegex(done.stdout, r"^\s*No case shows the patched server to be faster")
            self.assertRegex(done.stdout, r" read +[89]\d\.\d%(.|\n)* write +1?\d\.\d%")
            self.assertEqual(list((work / "tmp").iterdir()), [])
            for file in (work / "out").iterdir():
                self.assertNotRegex(file.read_text(), "secret|hunter2", file.name)


class Workloads(unittest.TestCase):
    PLANS = {"join-uuid": "Index Scan using items_token",
             "join-text": "Index Scan using items_name",
             "join-skewed": "Index Scan using items_skewed", "filter": "Seq Scan on items",
             "range": "Index Scan using items_bucket", "limit1": "Index Scan using items_bucket",
             "range-ordered": "Index Scan using items_id", "bitmap": "Bitmap Heap Scan on items",
             "index-only": "Index Only Scan using items_bucket"}
    # The checkpoints, whether they synced files, and whether commits synced the WAL.
    DURABILITY = """
        SELECT (SELECT num_done FROM pg_stat_checkpointer),
               sum(fsyncs) FILTER (WHERE backend_type = 'checkpointer' AND object = 'relation') > 0,
               sum(fsyncs) FILTER (WHERE backend_type = 'client backend' AND object = 'wal') > 0
          FROM pg_stat_io"""

    def setUp(self) -> None:
        self.install = ensure_build(BuildSpec(patched=False)).install

    def test_each_has_the_plan_that_it_is_named_for(self) -> None:
        chosen = workloads.choose(list(self.PLANS))
        with paths.scratch_dir() as scratch, contextlib.redirect_stderr(io.StringIO()):
            template = data.load([Build("one", self.install)], Path(), scratch, 4, chosen)["one"]
            with Cluster(self.install, template.directory, {"fsync": "off"}) as cluster:
                cluster.start()
                for workload, mode in ((w, m) for w in chosen for m in ("custom", "generic")):
                    query = workload.script.splitlines()[-1]
                    query = query.replace(":first", "$1").replace(":amount", "$1")
                    self.assertIn(self.PLANS[workload.name], client.ask(cluster, "".join(
                        f"SET {setting};" for setting in workload.settings)
                        + f"SET plan_cache_mode = force_{mode}_plan; PREPARE q AS {query} "
                        "EXPLAIN EXECUTE q(1)"))

    def test_durable_checkpoints_in_every_turn_and_syncs_and_the_default_does_neither(self) -> None:
        builds = [Build(name, self.install) for name in ("stock", "patched")]
        pgbench = self.install.program("pgbench")
        with paths.scratch_dir() as scratch, contextlib.redirect_stderr(io.StringIO()):
            templates = data.load(builds, pgbench, scratch, 1)
            for durable, expected in (["--durable"], "2|t|t"), ([], "0|f|f"):
                plan = make_plan("--workload=tpcb", "--scale=1", "--pool=large", "--clients=1",
                                 "--rounds=2", "--blocks=1", "--duration=0.5", "--control=none",
                                 *durable)
                bench = Bench(plan, dict(stock=self.install, patched=self.install), pgbench,
                              templates, scratch)
                with bench.servers(plan.cases) as monitors:
                    bench._rounds(0, plan.cases[0], monitors)
                    for name, monitor in monitors.items():
                        with self.subTest(durable=durable, side=name):
                            # The checkpointer counts a checkpoint after it has said "done".
                            wait_until(lambda: monitor.ask(self.DURABILITY) == expected)
                            self.assertTrue(scratch in monitor.cluster.datadir.parents
                                            or not durable, "the copy is not on the disk")

    @unittest.skipUnless(shutil.which("sysbench"), "there is no sysbench")
    def test_sysbench_and_new_connections_with_real_commits(self) -> None:
        with paths.scratch_dir() as out:
            subprocess.run([REPO / "bench/run.sh", "--workload=sysbench-ro,sysbench-rw,connect",
                            "--baseline", self.install.prefix, "--patched", self.install.prefix,
                            "--durable", "--scale=1", "--rounds=1", "--duration=0.3", "--clients=2",
                            "--pool=large", "--control=none", "--out", out],
                           check=True, capture_output=True)
            saved = json.loads((out / "results.json").read_text())
        self.assertEqual(saved["plan"]["settings"]["fsync"], "on")
        for row in saved["summary"]:
            self.assertGreater(row["sides"]["patched"]["cpu_us"], 100)
