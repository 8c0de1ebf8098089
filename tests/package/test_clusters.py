"""bufscale-cluster on Debian's own PostgreSQL 18, with a cluster that uses its packages."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from throwaway import OURS, STOCK, psql, sh, wait_until

HERE = Path(__file__).parent
SHARE = Path("/usr/share/postgresql/18")
CONFIG = Path("/etc/postgresql/18/shop")
DATA = Path("/var/lib/postgresql/18/shop")
LOG = Path("/var/log/postgresql/postgresql-18-shop.log")
SABOTAGE = Path("/tmp/sabotage")
PORTS = {"shop": 5501, "other": 5502, "next": 5503}
SETTINGS = f"""
listen_addresses = ''
fsync = off
wal_level = logical
output_plugin_libraries = 'wal2json'
timezone_abbreviations = 'Shop'
shared_preload_libraries = 'saboteur, $libdir/pg_cron, {STOCK}/lib/pg_stat_statements.so'
local_preload_libraries = 'plugin'
cron.use_background_workers = on
"""
# Each query, and its answer on either server.
IN_USE = {
    "SELECT in_perl(), in_python(), in_tcl()": "perl|python|tcl",
    "SELECT ts_lexize('hunspell', 'buffers')": "{buffer}",
    "SELECT to_tsvector('english', 'gadget shop')": "'shop':2",
    "SELECT timestamptz '2000-01-01 03:00 SHOP' = '2000-01-01 00:00Z'": "t",
    "SELECT cron.schedule('job', '0 0 1 1 *', 'SELECT') > 0": "t",
    "SELECT count(*) > 0 FROM pg_stat_statements": "t",
    "SELECT count(*) > 0 FROM pg_get_loaded_modules() WHERE file_name = 'plugin.so'": "t",
    "SELECT bool_or(data ~ 'words') FROM pg_logical_slot_peek_changes('changes', NULL, NULL)": "t",
    "SELECT min(libc), min(icu) FROM words": "a|a",
    "SELECT count(*) - count(DISTINCT name) FROM pg_available_extensions": "0",
}


def sql(statements, cluster="shop"):
    return psql(statements, "-p", str(PORTS[cluster]))


def command(arguments, status=0):
    return sh(f"bufscale-cluster {arguments}", status)


def configuration():
    return {path: (path.read_bytes(), path.stat().st_uid, path.stat().st_gid, path.stat().st_mode)
            for path in (*CONFIG.rglob("*"), DATA / "postgresql.auto.conf") if path.is_file()}


def module(name, source, directory):
    """Build a library with the package's pg_config, where there is no clang."""
    build = Path("/tmp", name)
    build.mkdir(exist_ok=True)
    (build / f"{name}.c").write_text(source)
    (build / "Makefile").write_text(
        f"MODULES = {name}\nPGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n")
    sh(f"PATH={OURS}/bin:$PATH make -C {build}; "
       f"install -D {build}/{name}.so {directory}/{name}.so")


def setUpModule():
    sh("localedef -i en_US -f UTF-8 en_US.UTF-8; pg_updatedicts")
    if Path("/etc/postgresql/18/main").exists():
        sh("pg_dropcluster 18 main")
    with (SHARE / "tsearch_data/english.stop").open("a") as file:
        file.write("gadget\n")
    (SHARE / "timezonesets/Shop").write_text("@INCLUDE Default\nSHOP 10800\n")
    module("saboteur", (HERE / "saboteur.c").read_text(), STOCK / "lib")
    module("plugin", '#include "postgres.h"\n#include "fmgr.h"\nPG_MODULE_MAGIC;\n',
           STOCK / "lib/plugins")
    for name in ("shop", "other"):
        sh(f"pg_createcluster 18 {name} -p {PORTS[name]} --locale en_US.UTF-8 -o listen_addresses= "
           "-- --no-sync")
    with (CONFIG / "postgresql.conf").open("a") as file:
        file.write(SETTINGS)
    sh("pg_conftool 18 shop pg_ctl.conf set pg_ctl_options -- '-t 20'; pg_ctlcluster 18 shop start")
    sql((HERE / "in_use.sql").read_text())


class Shop(unittest.TestCase):
    """Each test starts with the cluster on stock."""

    def setUp(self):
        self.before = configuration()
        SABOTAGE.mkdir(mode=0o755)

    def tearDown(self):
        shutil.rmtree(SABOTAGE)
        if configuration() != self.before or not self.running(STOCK):
            sh("pg_ctlcluster 18 shop stop", None)
            for path, (content, *_) in self.before.items():
                path.write_bytes(content)
            sh("rm -f /run/postgresql/*.switching; pg_ctlcluster 18 shop start")

    def running(self, prefix, state=""):
        return sh(f"readlink /proc/$(head -1 {DATA}/postmaster.pid)/exe",
                  None) == f"{prefix}/bin/postgres{state}"

    def assert_all_works(self, prefix, state=""):
        self.assertTrue(self.running(prefix, state))
        self.assertEqual(sql(";".join(IN_USE)).splitlines(), list(IN_USE.values()))
        self.assertIn("Inlining true", sql(
            "SET jit_above_cost = 0; SET jit_inline_above_cost = 0;"
            "EXPLAIN (ANALYZE) SELECT sum(i + 1) FROM generate_series(1, 9) i"))

    def assert_as_before(self):
        self.assertEqual(configuration(), self.before)
        self.assert_all_works(STOCK)
        self.assertEqual(command("status shop"), f"18/shop: runs stock ({STOCK}/bin/postgres)")

    def switch_by_hand(self):
        sh(f"""pg_conftool 18 shop set dynamic_library_path '$libdir:{STOCK}/lib'
               pg_conftool 18 shop set extension_control_path '$system:{SHARE}'
               pg_conftool 18 shop pg_ctl.conf set pg_ctl_options -- '-p {OURS}/bin/postgres'
               pg_ctlcluster 18 shop restart""")


class ThereAndBack(Shop):
    def test_nothing_is_lost(self):
        self.assert_all_works(STOCK)
        self.assertIn("no problem", command("switch 18/shop"))
        self.assert_all_works(OURS)
        self.assertEqual([path.name for path, state in configuration().items()
                          if self.before.get(path) != state], ["pg_ctl.conf"])
        self.assertRegex(sql("SELECT version()"), r"^PostgreSQL 18\.\d+ \(bufscale \S+\) on ")
        self.assertRegex(sh("pg_lsclusters 18 shop"), r"5501 online")

        sh("dpkg -i /var/cache/apt/archives/postgresql-18-pgvector_*.deb")
        self.assertEqual(sql("CREATE EXTENSION vector; CREATE EXTENSION bufscale;"
                             "SELECT '[0,3]'::vector <-> '[4,0]'"), "5")
        started = sql("SELECT pg_postmaster_start_time()")
        self.assertIn("already runs bufscale", command("switch shop"))
        self.assertIn("bufscale-cluster back", sh("dpkg --remove bufscale-18", 1))
        self.assertEqual(sql("SELECT pg_postmaster_start_time()"), started)
        sh("pg_ctlcluster 18 shop restart")
        self.assertTrue(self.running(OURS))

        self.assertIn("DROP EXTENSION bufscale", command("back 18 shop"))
        sql("DROP EXTENSION bufscale, vector")
        self.assertIn("already runs stock", command("back shop"))
        self.assert_as_before()

    def test_the_package_has_every_file_and_feature_of_the_distribution(self):
        theirs = sh("dpkg -L postgresql-18 postgresql-client-18 postgresql-18-jit "
                    "postgresql-plperl-18 postgresql-plpython3-18 postgresql-pltcl-18").split()
        wanted = [Path(name.replace(str(STOCK), str(OURS)).replace(str(SHARE), f"{OURS}/share"))
                  for name in theirs if name.startswith((f"{STOCK}/", f"{SHARE}/"))
                  and not any(part in name for part in ("/man", "/pgxs", "catalog_version"))]
        self.assertGreater(len(wanted), 1000)
        self.assertEqual([path for path in wanted if not path.exists()], [])
        self.assertNotIn("warning", command("check shop"))

    def test_several_clusters(self):
        self.assertIn("not running", command("switch other", 1))
        sh("pg_ctlcluster 18 other start")
        self.addCleanup(sh, "pg_ctlcluster 18 other stop", None)
        command("switch other")
        self.assertRegex(command("status"), r"18/other: runs bufscale.*\n18/shop: runs stock")
        command("switch --all")
        sh("pg_ctlcluster 18 other stop")
        self.assertIn("18/other is stopped, and will start stock", command("back --all"))
        self.assert_as_before()

    def test_the_owner_needs_no_root(self):
        for step in ("switch", "back"):
            sh(f"runuser -u postgres -- bufscale-cluster {step} shop")
        self.assertIn("Use sudo", sh("runuser -u nobody -- bufscale-cluster check shop", 1))
        self.assert_as_before()

    def test_root_needs_no_right_to_trace_which_a_container_denies(self):
        for step in ("switch", "back"):
            sh(f"setpriv --bounding-set -sys_ptrace bufscale-cluster {step} shop")
        self.assert_as_before()

    def test_a_cluster_that_was_switched_by_hand(self):
        self.switch_by_hand()
        self.assert_all_works(OURS)
        self.assertIn("runs bufscale", command("status shop"))
        command("back shop")
        self.assert_all_works(STOCK)
        self.assertNotIn("bufscale", (CONFIG / "pg_ctl.conf").read_text())

    def test_the_way_back_refuses_a_ceiling_that_does_not_fit(self):
        command("switch shop")
        sh("pg_conftool 18 shop set bufscale.pool_size 64MB")
        self.assertIn("There is room", command("check --back shop"))
        sh("pg_ctlcluster 18 shop stop; pg_conftool 18 shop set shared_buffers 7TB")
        self.assertRegex(command("back shop", 1), "problem: memory: .*Set shared_buffers = 64MB")
        sh("pg_conftool 18 shop set shared_buffers 64MB")
        command("back shop")

    def test_a_server_in_the_foreground_is_not_taken_for_switched(self):
        command("switch shop")
        sh("pg_ctlcluster 18 shop stop")
        with self.foreground("pg_ctlcluster --foreground 18 shop start"):
            self.assertRegex(command("status shop"), "runs stock .*; started in the foreground")
            command("check shop", 1)
            advised = re.search("Have it run `(.*)`", command("switch shop", 1))[1]
            self.assert_all_works(STOCK)
        with self.foreground(f"setpriv --reuid postgres --regid postgres --init-groups {advised}"):
            self.assert_all_works(OURS)
            self.assertIn("problem: restart", command("back shop", 1))

    @contextlib.contextmanager
    def foreground(self, line):
        with subprocess.Popen(line.split(), cwd="/", stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: sql("SELECT 1"))
                yield
            finally:
                server.send_signal(signal.SIGINT)

    def test_the_way_back_names_what_stock_lacks(self):
        command("switch shop")
        (STOCK / "lib/pltcl.so").rename("/tmp/pltcl.so")
        self.addCleanup(Path("/tmp/pltcl.so").rename, STOCK / "lib/pltcl.so")
        self.assertIn("problem: language: pltcl", command("back shop", 1))
        self.assert_all_works(OURS)


class Check(Shop):
    def other_build(self, postgres="", pg_config=""):
        """A copy of our installation elsewhere, with lines of shell before two of its programs."""
        copy = OURS.with_name("copy")
        sh(f"cp -al {OURS} {copy}")
        self.addCleanup(shutil.rmtree, copy)
        for name, lines in (("postgres", postgres), ("pg_config", pg_config)):
            program = copy / "bin" / name
            real = program.rename(program.with_name(f"real-{name}"))
            program.write_text(f'#!/bin/sh\nreal={real}\n{lines}\nexec $real "$@"\n')
            program.chmod(0o755)
        return copy

    def test_it_changes_nothing(self):
        state = ("SELECT pg_postmaster_start_time(), pg_conf_load_time(), "
                 "pg_snapshot_xmax(pg_current_snapshot())")
        sql("ALTER SYSTEM SET autovacuum = off; SELECT pg_reload_conf()")
        wait_until(lambda: sql("SHOW autovacuum; SELECT count(*) FROM pg_stat_activity "
                               "WHERE backend_type = 'autovacuum worker'") == "off\n0")
        before = (sql(state), configuration(), os.listdir("/tmp"), os.listdir("/run/postgresql"))
        self.assertIn("no problem", command("check shop"))
        self.assertIn("no problem", command(f"check -D {DATA}"))
        self.assertEqual((sql(state), configuration(), os.listdir("/tmp"),
                          os.listdir("/run/postgresql")), before)

    def test_it_names_the_files_that_are_missing(self):
        copy = self.other_build()
        sh(f"rm {copy}/lib/plperl.so {copy}/lib/llvmjit.so")
        said = command(f"check shop --to {copy}/bin", 1)
        for finding in ("problem: library: $libdir/pg_cron, for shared_preload_libraries",
                        "problem: library: $libdir/plugins/plugin, for local_preload_libraries",
                        "problem: library: wal2json, for a replication slot",
                        'problem: extension: pg_cron in database "postgres"',
                        "problem: language: plperl", "problem: time zones",
                        f'hunspell in database "postgres" needs {SHARE}/tsearch_data/en_us.dict',
                        f"differs from {SHARE}/tsearch_data/english.stop", "warning: JIT"):
            self.assertIn(finding, said)
        self.assertNotIn("pltcl", said)

    def test_it_names_an_older_release_other_options_and_another_c_library(self):
        sh("""echo 'const char *gnu_get_libc_version(void) { return "2.17"; }' |
              gcc -shared -fPIC -xc - -o /tmp/old-libc.so""")
        copy = self.other_build(
            'export LD_PRELOAD=/tmp/old-libc.so\n'
            '[ "$1" != --version ] || exec echo "postgres (PostgreSQL) 18.0"',
            """$real "$@" | sed "s/'--with-lz4'//"; exit""")
        said = command(f"check shop --to {copy}/bin", 1)
        self.assertIn("problem: older minor release: PostgreSQL 18.0 lacks", said)
        self.assertIn("problem: build option: the new server is built without lz4", said)
        self.assertRegex(said, r'problem: collation: "en_US.UTF-8" .* would have 2\.17')
        self.assertNotIn('collation: "de', said)

    def test_a_problem_stops_the_switch(self):
        (SABOTAGE / "load").touch()
        started = sql("SELECT pg_postmaster_start_time()")
        self.assertRegex(command("switch shop", 1), "would not start: .*sabotaged at load")
        self.assertEqual(sql("SELECT pg_postmaster_start_time()"), started)
        self.assertIn("sabotaged at load", command("switch shop --force", 3))
        self.assert_as_before()

    def test_a_mistake_that_awaits_any_restart(self):
        sh("pg_conftool 18 shop set max_connections many")
        self.assertRegex(command("switch shop", 1), "neither server would start: .*max_connections")


class Failures(Shop):
    def test_the_old_server_returns_if_the_new_does_not_come_up(self):
        for way, reason in (("start", "sabotaged at start"), ("session", "lets no session in")):
            with self.subTest(way):
                (SABOTAGE / way).touch()
                self.assertIn(reason, command("switch shop", 3))
                (SABOTAGE / way).unlink()
                self.assert_as_before()

    def test_a_server_that_hangs_is_ended(self):
        sh("pg_conftool 18 shop pg_ctl.conf set pg_ctl_options -- '-t 2'")
        (SABOTAGE / "hold").touch()
        self.assertIn("was not ready after", command("switch shop --timeout 15", 3))
        self.assert_all_works(STOCK)

    def test_neither_comes_up(self):
        (SABOTAGE / "both").touch()
        self.assertIn("is DOWN", command("switch shop", 4))
        self.assertEqual(configuration(), self.before)

    def held_switch(self):
        """A switch that has got as far as starting the new server."""
        (SABOTAGE / "hold").touch()
        seen = LOG.read_text().count("held by")
        child = subprocess.Popen(["bufscale-cluster", "switch", "shop"], stdout=subprocess.DEVNULL,
                                 stderr=subprocess.DEVNULL)
        wait_until(lambda: LOG.read_text().count("held by") > seen)
        return child

    def test_an_interrupted_switch_is_undone(self):
        child = self.held_switch()
        self.assertIn("another bufscale-cluster", command("back shop", 1))
        child.send_signal(signal.SIGINT)
        (SABOTAGE / "hold").unlink()
        self.assertEqual(child.wait(), 128 + signal.SIGINT)
        self.assert_as_before()

    def test_a_killed_switch_is_taken_up_again(self):
        child = self.held_switch()
        child.kill()
        child.wait()
        (SABOTAGE / "hold").rename(SABOTAGE / "start")
        wait_until(lambda: "stopped" in command("status shop"))
        self.assertIn("cut short", command("status shop"))
        (SABOTAGE / "start").unlink()
        command("switch shop")
        self.assert_all_works(OURS)
        command("back shop")
        self.assert_as_before()


class Updates(Shop):
    """With packages that are made from the real ones, and differ as a later one might."""

    OUR_PACKAGE = "/root/ours.deb"

    def variant(self, package, version, changes):
        """`changes` is a script that runs in the unpacked package."""
        made = f"/tmp/variant-{version}.deb"
        self.addCleanup(sh, f"rm -rf /tmp/variant {made}")
        sh(f"""rm -rf /tmp/variant; dpkg-deb -R {package} /tmp/variant; cd /tmp/variant; ({changes})
               sed -i '/^Source:/d; s/^Version:.*/Version: {version}/' DEBIAN/control
               dpkg-deb -Znone -b . {made}""")
        return made

    def install(self, package, status=0, before=""):
        return sh(f"{before} apt-get install -y {package}", status)

    def test_a_later_release_of_the_distribution_is_told_three_times(self):
        command("switch shop")
        self.assertNotIn("lacks the fixes", command("status") + LOG.read_text())
        edited = SHARE / "tsearch_data/english.stop"
        self.addCleanup(edited.write_bytes, edited.read_bytes())
        [real] = Path("/var/cache/apt/archives").glob("postgresql-18_*.deb")
        later = self.variant(real, "18.99-1", f"""cd .{STOCK}/bin
            printf '#!/bin/sh\\necho "postgres (PostgreSQL) 18.99 (Debian)"\\n' >postgres""")
        try:
            warning = r"WARNING: +bufscale is built on PostgreSQL 18\.\d+ and lacks .* of 18\.99"
            self.assertRegex(sh(f"dpkg -i {later}"), warning)
            self.assertRegex(command("status shop"), warning)
            sh("pg_ctlcluster 18 shop restart")
            self.assertRegex(LOG.read_text(), warning)
        finally:
            self.assertNotIn("lacks the fixes", sh(f"dpkg -i {real}"))

    def test_a_running_server_keeps_the_files_of_its_own_build(self):
        command("switch shop")
        other = self.variant(self.OUR_PACKAGE, "18.0+bufscale0", f"""cd .{OURS}
            find lib share/extension -type f -exec truncate -s 9 {{}} +""")
        session = subprocess.Popen(
            ["runuser", "-u", "postgres", "--", STOCK / "bin/psql", "-XAtq", f"-p{PORTS['shop']}"],
            cwd="/", text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT)
        try:
            print("DO 'BEGIN END'; SELECT 'loaded';", file=session.stdin, flush=True)
            self.assertEqual(session.stdout.readline(), "loaded\n")
            for _ in ("the upgrade", "another, which must not delete the copy"):
                self.assertIn("Restart it", sh(f"dpkg -i {other}"))
            self.assert_all_works(OURS, " (deleted)")
            self.assertEqual(sql("BEGIN; CREATE EXTENSION hstore; SELECT 'a=>b'::hstore -> 'a';"
                                 f"LOAD '{OURS}/lib/auto_explain'; ROLLBACK"), "b")
            # A worker loads what its leader loaded before the upgrade.
            said, _ = session.communicate("SET debug_parallel_query = on; EXPLAIN ANALYZE SELECT;")
            self.assertIn("Workers Launched: 1", said)

            shutil.rmtree(OURS / "previous")
            self.assertRaisesRegex(AssertionError, "another build has replaced", sql,
                                   "DO 'BEGIN END'")
        finally:
            with session:
                sh(f"pg_ctlcluster 18 shop stop; dpkg -i {self.OUR_PACKAGE}")
        self.assertFalse((OURS / "previous").exists())

    def test_upgrades_from_the_versions_of_release_2_0(self):
        bare = f"rm -r DEBIAN/p* DEBIAN/triggers .{OURS}/lib"
        try:
            sh(f"dpkg -i {self.variant(self.OUR_PACKAGE, '2.0+pg18.99', bare)}")
            self.assertIn("would lose the fixes of 18.99", self.install(self.OUR_PACKAGE, 100))
        finally:
            self.install(self.OUR_PACKAGE, before="BUFSCALE_ALLOW_OLDER_POSTGRESQL=1")
        sh(f"dpkg -i {self.variant(self.OUR_PACKAGE, '2.0+pg18.6', bare)}")
        self.assertIn("1 upgraded", self.install(self.OUR_PACKAGE))
        command("switch shop")
        self.assert_all_works(OURS)

    def test_the_server_and_its_modules_have_debug_symbols(self):
        for name in ("bin/postgres", "lib/bufscale.so"):
            self.assertIn(".debug_line", sh(f"readelf -S {OURS}/{name}"))


class Upgrade(unittest.TestCase):
    """Debian has no later release yet, so pg_upgradecluster goes from 18 to 18."""

    def upgrade(self, method, switch):
        sh("pg_createcluster 18 old -p 5503 --start -o listen_addresses= -o fsync=off "
           "-- --no-sync")
        self.addCleanup(sh, "pg_dropcluster --stop 18 old; pg_dropcluster --stop 18 next", None)
        sh(f"{switch}; pg_conftool 18 old set bufscale.pool_size 64MB")
        sql("ALTER SYSTEM SET bufscale.prefetch = off; CREATE TABLE kept AS SELECT 7", "next")
        said = sh(f"pg_upgradecluster -v 18 -m {method} --rename next 18 old")
        self.assertIn("set shared_buffers = 64MB", said)
        self.assertEqual(sql("SHOW shared_buffers", "next"), "64MB")
        self.assertEqual(sh("grep -rE '^[^#]*(bufscale|_path)' /etc/postgresql/18/next "
                            "/var/lib/postgresql/18/next/postgresql.auto.conf", 1), "")
        self.assertEqual(sql("SELECT *, version() ~ 'Debian' FROM kept", "next"), "7|t")
        self.assertIn("will start bufscale", command("status old"))

    def test_by_dump(self):
        self.upgrade("dump", "bufscale-cluster switch old")

    def test_by_pg_upgrade_after_a_switch_by_hand(self):
        self.upgrade("upgrade", f"""
            pg_conftool 18 old set dynamic_library_path '$libdir:{STOCK}/lib'
            pg_conftool 18 old set extension_control_path '$system:{SHARE}'
            pg_conftool 18 old pg_ctl.conf set pg_ctl_options -- '-p {OURS}/bin/postgres'
            pg_ctlcluster 18 old restart""")

    def test_the_launcher_starts_a_later_release_with_the_size_in_use(self):
        later = STOCK.with_name("99")
        self.addCleanup(shutil.rmtree, later)
        (later / "bin").mkdir(parents=True)
        (later / "PG_VERSION").write_text("99\n")
        # It reads settings as the distribution's server does, and shows how it is started.
        (later / "bin/postgres").write_text(
            f'#!/bin/sh\n[ "$1" != -C ] || exec {STOCK}/bin/postgres "$@"\necho "$@"\n')
        (later / "bin/postgres").chmod(0o755)
        for size, added in (("1GB", " -c shared_buffers=131072"), ("0", ""), ("31GB", ""),
                            (None, "")):
            (later / "postgresql.conf").write_text(
                "shared_buffers = 30GB\n" + (f"bufscale.pool_size = {size}\n" if size else ""))
            self.assertEqual(sh(f"PGDATA={later} {OURS}/libexec/postgres -h 'a  b'"),
                             f"-h a  b{added}")
