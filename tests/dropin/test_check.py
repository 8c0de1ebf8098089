"""`bufscale-cluster check -D` says of real servers what then happens."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import harness
from harness import patched, stock
from support import REPO
from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import SUPERUSER


def available_kilobytes():
    return int(re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[1])


class CheckTest(harness.TestCase):
    def serve(self, install, **how):
        self.server = self.cluster(install, settings={"shared_buffers": "32MB"})
        self.server.initdb()
        self.server.start(**how)

    def configure(self, settings):
        """For the next start."""
        self.server.settings.update(settings)
        self.server.write_settings()

    def check(self, to, status):
        result = process.run(
            [sys.executable, REPO / "scripts/bufscale-cluster", "check", "-D", self.server.datadir,
             "--to", to.bindir, *["--back"] * (to == stock())],
            env={"PGUSER": SUPERUSER}, check=False)
        said = result.stdout + result.stderr
        self.assertEqual(result.returncode, status, said)
        return said

    def assert_does_not_start(self, install):
        self.assertRaisesRegex(Failure, "did not start", self.server.restart, install)

    def test_a_pool_size_out_of_range(self):
        self.serve(stock())
        for asked in ("1GB", "256kB"):
            with self.subTest(asked):
                self.server.restart(stock())
                self.configure({"bufscale.pool_size": asked})
                said = self.check(patched(), 0)
                self.assertIn(f"warning: pool size: bufscale.pool_size = {asked} is out", said)
                self.server.restart(patched())
                foretold = re.search(r"will use (\w+)", said)[1]
                self.assertEqual(self.server.sql(
                    "CREATE EXTENSION IF NOT EXISTS bufscale; SELECT active_buffers * 8192 = "
                    f"pg_size_bytes('{foretold}') FROM bufscale_pool"), "t", said)

    def test_a_ceiling_that_stock_cannot_hold(self):
        self.serve(patched())
        # It could not map the first, nor fill the second.
        for ceiling in ("7TB", f"{available_kilobytes()}kB"):
            self.configure({"shared_buffers": ceiling, "bufscale.pool_size": "20488kB"})
            self.assertRegex(self.check(stock(), 1), r"problem: memory: stock ignores .* Set "
                                                     r"shared_buffers = 20488kB\.")
        self.configure({"shared_buffers": "32MB"})
        self.assertIn("There is room", self.check(stock(), 0))
        self.configure({"shared_buffers": "20488kB"})
        self.assertNotIn("memory", self.check(stock(), 0))
        self.server.restart(stock())

    def test_the_advice_for_a_pool_that_does_not_fit_is_a_size_that_does(self):
        self.serve(patched())
        self.configure({"shared_buffers": "7TB", "bufscale.pool_size": "6TB"})
        advised = re.search(r"Set shared_buffers = (\w+)", self.check(stock(), 1))[1]
        # Other programs may take some memory meanwhile.
        blocks = self.server.sql(f"SELECT pg_size_bytes('{advised}') * 3 / 4 / 8192")
        self.configure({"shared_buffers": blocks})
        self.check(stock(), 0)

    def test_a_ceiling_whose_descriptors_alone_do_not_fit(self):
        self.serve(stock())
        self.configure({"shared_buffers": "7TB", "bufscale.pool_size": "32MB"})
        if (available := available_kilobytes()) > 100 * 2**20:
            self.skipTest(f"the {available} kB of this machine might hold them")
        self.assertRegex(self.check(patched(), 1), "problem: memory: .* Set shared_buffers = 32MB")

    def test_too_few_reserved_huge_pages(self):
        self.serve(stock())
        self.configure({"huge_pages": "on", "shared_buffers": "7TB"})
        self.assertRegex(self.check(patched(), 1), "problem: memory: .* reserved huge pages")
        self.assert_does_not_start(patched())

    def test_placement_that_is_demanded_and_impossible(self):
        self.serve(stock())
        # The server asks the kernel through this function of libnuma's.
        shim = self.scratch / "shim.so"
        process.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim],
                    input="int numa_available(void) { return -1; }")
        self.configure({"bufscale.numa": "on"})
        os.environ["LD_PRELOAD"] = str(shim)
        self.addCleanup(os.environ.pop, "LD_PRELOAD")
        self.assertRegex(self.check(patched(), 1), "would not start: could not place")
        self.assert_does_not_start(patched())

    def test_placement_that_is_demanded_and_possible(self):
        try:
            self.serve(patched())
            self.configure({"bufscale.numa": "on"})
            self.server.restart()
        except Failure as error:
            self.assertIn("could not place", str(error))
            self.skipTest("this system permits no placement")
        self.server.restart(stock())
        self.check(patched(), 0)

    def test_a_mistake_in_pg_hba_conf(self):
        self.serve(stock())
        rules = self.server.datadir / "pg_hba.conf"
        rules.write_text("local all all trust\nhostssl all all ::1/128 trust\n")  # only useless
        self.check(patched(), 0)
        rules.write_text("local all all trust\nlocal all all trsut\n")
        self.assertRegex(self.check(patched(), 1), 'pg_hba.conf, line 2: .*"trsut"')
        self.assert_does_not_start(patched())

    def test_libraries_that_import_what_bufscale_changes(self):
        self.serve(stock())
        self.assertNotIn("imports", self.check(patched(), 0))  # all of contrib is installed
        for name, symbols in {"evictor": "BufTableDelete BufTableLookup BufTableHashCode",
                              "walker": "BufferDescriptors NBuffers", "hasher": "BufTableLookup",
                              "index": "BufferBlocks NBuffers ReadBuffer"}.items():
            uses = "".join(f"extern char s{n} asm(\"{symbol}\"); char *p{n} = &s{n};"
                           for n, symbol in enumerate(symbols.split()))
            process.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", self.scratch / f"{name}.so",
                         f"-I{harness.pg_config(stock(), '--includedir-server')}"],
                        input=f'#include "postgres.h"\n#include "fmgr.h"\nPG_MODULE_MAGIC;{uses}')
        (self.scratch / "cut.so").write_bytes((self.scratch / "walker.so").read_bytes()[:999])
        self.configure({"dynamic_library_path": f"$libdir:{self.scratch}"})
        self.assertEqual(re.findall(r"warning: imports: .*/(\w+)\.so", self.check(patched(), 0)),
                         ["evictor", "hasher", "walker", "walker"])

        self.configure({"session_preload_libraries": "evictor"})
        said = self.check(patched(), 1)
        self.assertRegex(said, r"problem: imports: .*evictor.so, which is in use.*lockfree_lookup")
        advice = dict(re.findall(r"(bufscale\.\w+) = (\w+)", said))
        self.assertEqual(advice, dict.fromkeys(
            ("bufscale.lockfree_lookup", "bufscale.hot_pages", "bufscale.memory_guard"), "off"))
        self.configure(advice)
        self.assertEqual(re.findall(r"imports: .*/(\w+)\.so", self.check(patched(), 0)), ["hasher"])
        self.assertNotIn("imports", self.check(stock(), 0))

    def test_where_the_extension_would_get_into_a_dump(self):
        self.serve(patched())
        self.assertNotIn("dump", self.check(patched(), 0))
        self.server.sql("CREATE DATABASE shop; CREATE DATABASE clean; CREATE SCHEMA own; "
                        "CREATE EXTENSION bufscale SCHEMA own")
        self.server.sql("CREATE EXTENSION bufscale; CREATE VIEW mine AS TABLE bufscale_pool",
                        "shop")
        for to, advice in ((patched(), "--exclude-extension"), (stock(), "DROP EXTENSION")):
            lines = sorted(re.findall("warning: dump: .*", self.check(to, 0)))
            self.assertEqual(len(lines), 2)
            self.assertRegex(lines[0], f'schema own of database "postgres".*{advice}')
            self.assertNotIn("Nor can", lines[0])
            self.assertRegex(lines[1], r'database "shop".* restore [^,]*view public\.mine\. ')

    def test_a_misspelt_value_is_one_problem(self):
        self.serve(stock())
        self.configure({"bufscale.replacement": "clokc"})
        said = self.check(patched(), 1)
        self.assertRegex(said, 'the new server would not start: .*"clokc"')
        self.assertIn(": 1 problem\n", said)

    def test_a_server_started_with_relative_paths(self):
        # This puts a relative -D last on the server's command line, where it wins.
        def from_scratch(directory):
            return ["env", "-C", str(self.scratch), "sh", "-c", f'exec "$@" -D {directory}', "sh"]

        self.serve(stock(), wrapper=from_scratch("data"))
        self.assertIn("no problem", self.check(patched(), 0))

        self.server.stop()
        (self.scratch / "etc").mkdir()
        (self.scratch / "etc/pg_hba.conf").write_text("local all all trust\n")
        (self.scratch / "etc/postgresql.conf").write_text(
            f"data_directory = '{self.server.datadir}'\nbufscale.prefetch = perhaps\n")
        self.server.start(wrapper=from_scratch("etc"))
        self.assertRegex(self.check(patched(), 1), "the new server would not start: .*prefetch")
