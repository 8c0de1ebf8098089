"""What a release has offered keeps working, and what users stored with it still opens.

Each folder here is the record of one release: offered.json, made by offered.py, and a
results.json that its benchmark wrote, with the figures that it printed. Records never change.
"""

from __future__ import annotations

import json
import shutil
import unittest
from pathlib import Path

import offered
from bufscale import paths, process
from bufscale.build import BuildSpec, ensure_build
from bufscale.cluster import Cluster

RELEASES = sorted(path.parent for path in Path(__file__).resolve().parent.glob("*/offered.json"))

# pg_settings does not list these spellings.
_SYNONYMS = {"bufscale.numa": {"true": "on", "yes": "on", "1": "on",
                               "false": "off", "no": "off", "0": "off"},
             "bufscale.bgwriter_feed": {"false": "off", "no": "off", "0": "off"}}

# Each member of the extension, with its definition, comment and privileges, also as pg_dump
# knows them.
_DEFINITIONS = """
SELECT concat_ws(' ', pg_describe_object(d.classid, d.objid, 0),
                 pg_get_functiondef(p.oid), p.proacl, pg_get_viewdef(c.oid), c.relacl,
                 obj_description(d.objid, d.classid::regclass::name), i.initprivs) AS line
FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid AND d.deptype = 'e'
     LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid)
     LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
     LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid) = (d.classid, d.objid)
WHERE extname = 'bufscale' ORDER BY line"""

# Release 2.0 let anybody execute this, and then refused in C whoever could not call
# bufscale_pool(). Now the grants themselves say so.
_REGRANTED = "bufscale_pool_progress()"


class PromiseTest(unittest.TestCase):
    def assert_offers(self, kind, now):
        self.assertTrue(RELEASES)
        for release in RELEASES:
            then = json.loads((release / "offered.json").read_text())[kind]
            then = [line.replace("public:true", "public:false") if line.startswith(_REGRANTED)
                    else line for line in then]
            with self.subTest(release=release.name, kind=kind):
                self.assertTrue(then)
                self.assertEqual(sorted(set(then) - set(now)), [])


class Repository(PromiseTest):
    def test_flags(self):
        self.assert_offers("flags", offered.flags(paths.REPO))

    def test_released_scripts_are_unchanged(self):
        self.assert_offers("scripts", offered.scripts(paths.REPO))

    def test_stored_results_are_redrawn(self):
        for release in RELEASES:
            with self.subTest(release.name), paths.scratch_dir() as scratch:
                shutil.copy(release / "results.json", scratch)
                shown = process.output([paths.REPO / "bench/run.sh", "report", scratch])
                page = (scratch / "report.html").read_text()
                for figure in (release / "figures.txt").read_text().split():
                    self.assertIn(figure, shown)
                    self.assertIn(figure, page)


class Server(PromiseTest):
    def run(self, result=None):
        install = ensure_build(BuildSpec(assertions=True)).install
        with paths.scratch_dir() as scratch, Cluster(install, scratch / "data") as self.cluster:
            self.cluster.initdb()
            self.cluster.start()
            return super().run(result)

    def test_settings_views_and_counters(self):
        for kind, now in offered.by_server(self.cluster).items():
            self.assert_offers(kind, now)

    def test_other_spellings_of_values(self):
        for name, values in _SYNONYMS.items():
            for written, meant in values.items():
                shown = process.output([self.cluster.install.program("postgres"), "-D",
                                        self.cluster.datadir, "-c", f"{name}={written}",
                                        "-C", name], as_server=True)
                self.assertEqual(shown, meant, f"{name} = {written}")

    def test_old_extensions_work_and_update(self):
        newest = offered.by_server(self.cluster)["objects"], self.cluster.sql(_DEFINITIONS)
        self.cluster.sql("CREATE ROLE watcher IN ROLE pg_monitor; CREATE ROLE guest")
        versions = self.cluster.sql("""SELECT version FROM pg_available_extension_versions
                                       WHERE name = 'bufscale' AND NOT installed""").split()
        self.assertLessEqual({"1.0", "1.1", "1.2"}, set(versions))
        for version in versions:
            with self.subTest(version):
                self.cluster.sql(f"""
                    DROP EXTENSION bufscale CASCADE;
                    CREATE EXTENSION bufscale VERSION '{version}';
                    CREATE VIEW mine AS SELECT count(*) > 0 AS works
                    FROM bufscale_partitions, bufscale_stats, bufscale_freelists""")
                self.assert_views_work()
                self.cluster.sql("ALTER EXTENSION bufscale UPDATE")
                self.assertEqual((offered.objects(self.cluster), self.cluster.sql(_DEFINITIONS)),
                                 newest)
                self.assert_views_work()

    def test_an_update_keeps_the_operators_grants(self):
        # A view's functions are checked against its reader, so a view must not come to need more.
        self.cluster.sql("""
            CREATE ROLE guest;
            CREATE SCHEMA tools;
            CREATE EXTENSION bufscale VERSION '1.2' SCHEMA tools;
            GRANT USAGE ON SCHEMA tools TO guest;
            GRANT SELECT ON ALL TABLES IN SCHEMA tools TO guest;
            GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA tools TO guest;
            ALTER EXTENSION bufscale UPDATE""")
        for view in ("partitions", "freelists", "stats", "procs", "pool"):
            with self.subTest(view):
                self.assertTrue(self.cluster.sql(f"SET ROLE guest; TABLE tools.bufscale_{view}"))

    def assert_views_work(self):
        """The user's own view works, and pg_monitor alone can read each of the extension's."""
        self.assertEqual(self.cluster.sql("TABLE mine"), "t")
        views = self.cluster.sql("SELECT viewname FROM pg_views WHERE viewname ~ '^bufscale_'")
        for view in views.split():
            if view != "bufscale_placement":  # which fails where NUMA is not permitted
                self.assertEqual(self.cluster.sql(
                    f"SET ROLE watcher; SELECT count(v::text) > 0 FROM {view} v"), "t", view)
            self.assertEqual(self.cluster.sql(f"""
                SELECT has_table_privilege('guest', '{view}', 'SELECT'),
                       has_table_privilege('watcher', '{view}', 'SELECT')"""), "f|t", view)
