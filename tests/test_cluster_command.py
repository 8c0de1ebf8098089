"""The parts of bufscale-cluster that need no server. The stage package-switch runs the whole."""

from __future__ import annotations

import json
import os
import shutil
import sys
import unittest
from unittest import mock

from support import Sandbox, write_files

from bufscale.cli import Failure
from bufscale.switch import checks, fit, layout, memory, selection, sizes, upgrade
from bufscale.switch.instance import Segment

OPTION = f"-p {layout.LAUNCHER}"
MB, GB = 2**20, 2**30


class Selection(Sandbox):
    def test_taking_the_option_out_gives_the_same_bytes(self) -> None:
        for text, options, value in (
                ("# A comment\npg_ctl_options = ''\n", "", OPTION),
                ("pg_ctl_options='-t 90'  # caf\xe9 's\r\n", "-t 90", f"-t 90 {OPTION}"),
                ("pg_ctl_options = '-w'\npg_ctl_options '-p /opt/pg'", "-p /opt/pg",
                 f"-p /opt/pg {OPTION}"),
                ("pg_ctl_options = -w\n", "-w", f"-w {OPTION}"),
                ("pg_ctl_options = ''\ninclude 'more.conf'\n", "-o'x'", f"-o''x'' {OPTION}"),
                ("#pg_ctl_options = ''", "", OPTION),
                ("", "", OPTION)):
            with self.subTest(text):
                switched = selection.added(text, options)
                self.assertIn(f"'{value}'", switched.splitlines()[-1])
                self.assertEqual(selection.added(switched, f"{options} {OPTION}"), switched)
                self.assertEqual(selection.removed(switched), text)

    def test_later_edits_stay(self) -> None:
        self.assertEqual(selection.removed(f"pg_ctl_options = '{OPTION} -t 5'\n# {OPTION}\n"),
                         f"pg_ctl_options = '-t 5'\n# {OPTION}\n")

    def test_a_switch_by_hand_is_known_and_another_program_is_not(self) -> None:
        by_hand = f"-p {layout.BIN}/postgres"
        self.assertIn(selection.program(f"-p /opt/pg {by_hand}"), selection.PROGRAMS)
        self.assertEqual(selection.added(f"pg_ctl_options = '{by_hand}'", by_hand),
                         f"pg_ctl_options = '{OPTION}'")
        self.assertEqual(selection.without_ours(f"{by_hand}.old"), f"{by_hand}.old")
        self.assertIsNone(selection.program("-o --max-parallel-workers=2"))

    def test_a_file_keeps_its_mode_and_a_link_its_place(self) -> None:
        real, link = self.root / "real", self.root / "pg_ctl.conf"
        real.write_text("old")
        real.chmod(0o640)
        link.symlink_to(real)
        selection.write(link, "caf\xe9")
        self.assertEqual((link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777),
                         (True, b"caf\xe9", 0o640))

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_root_writes_only_where_the_owner_of_a_link_could(self) -> None:
        real, link = self.root / "real", self.root / "pg_ctl.conf"
        real.write_text("root's")
        link.symlink_to(real)
        os.lchown(link, 65534, 65534)
        self.assertRaises(Failure, selection.write, link, "new")
        self.assertEqual((real.read_text(), os.geteuid()), ("root's", 0))


class Upgrade(Sandbox):
    def hook(self, main: str, auto: str = "", old: dict[str, str] | None = None,
             options: str = OPTION) -> tuple[str, str]:
        """What becomes of postgresql.conf and postgresql.auto.conf. `old` is for conf.d."""
        write_files(self.root, {"postgresql.conf": main, "postgresql.auto.conf": auto,
                                "pg_ctl.conf": f"pg_ctl_options = '{options}'\n",
                                "old.json": json.dumps(old)})
        write_files(self.bin, {"pg_lsclusters": f"""#!{sys.executable}
import json, pathlib, re, sys
root = pathlib.Path("{self.root}")
text = (root / "postgresql.conf").read_text() + (root / "postgresql.auto.conf").read_text()
config = dict(re.findall(r"(?m)^([\\w.]+) = '?([\\w.]+)", text))
if sys.argv[2] == "18":
    config = json.loads((root / "old.json").read_text())
print(json.dumps([] if config is None else
                 [dict(cluster="main", configdir=str(root), pgdata=str(root), config=config)]))"""})
        shutil.copy(self.repo / "scripts/bufscale/package/upgrade-hook", self.repo / "scripts")
        self.succeeds("upgrade-hook", "18", "main", "19", "init")
        return ((self.root / "postgresql.conf").read_text(),
                (self.root / "postgresql.auto.conf").read_text())

    def test_the_new_cluster_gets_the_size_in_use(self) -> None:
        self.assertEqual(
            self.hook("shared_buffers = 30GB # why\n", "bufscale.pool_size = '10.5GB'\n"),
            ("shared_buffers = 10752MB # why\n", "\n"))
        self.assertEqual(self.hook("bufscale.pool_size = 1GB\n", "shared_buffers = '30GB'\n"),
                         ("\n", "shared_buffers = 1GB\n"))

    def test_a_size_that_was_set_in_a_file_which_is_not_copied(self) -> None:
        old = {"shared_buffers": "30GB", "bufscale.pool_size": "1GB"}
        self.assertEqual(self.hook("port = 1\n", old=old),
                         ("port = 1\n", "\nshared_buffers = '1GB'\n"))

    def test_a_ceiling_that_was_all_in_use_stays(self) -> None:
        for size, options in (("0", OPTION), ("2GB", OPTION), ("64MB", "")):
            self.assertEqual(self.hook(f"shared_buffers = 1GB\nbufscale.pool_size = {size}\n",
                                       options=options), ("shared_buffers = 1GB\n", ""))

    def test_only_what_is_ours_goes(self) -> None:
        kept = "port = 5432\n# bufscale.prefetch = on\ndynamic_library_path = '$libdir'\n"
        self.assertEqual(upgrade.cleaned(
            f"{kept} Bufscale.pool_size = 1GB\n"
            "extension_control_path = '$system:/usr/share/postgresql/18'\t# why\n"
            "dynamic_library_path = '$libdir:/usr/lib/postgresql/18/lib/:/opt/lib' # mine\n"),
            f"{kept}dynamic_library_path = '$libdir:/opt/lib' # mine\n")


class Names(unittest.TestCase):
    def test_libraries(self) -> None:
        self.assertEqual(checks.library_names("session_preload_libraries", 'a , "$libdir/b, c"'),
                         ["a", "$libdir/b, c"])
        self.assertEqual(checks.library_names("local_preload_libraries", "a"),
                         ["$libdir/plugins/a"])
        self.assertEqual(checks.library_names("archive_library", ""), [])

    def test_dictionaries(self) -> None:
        options = "dictfile = 'en_us', dictionary = 'simple', \"StopWords\" = 'english'"
        self.assertEqual(checks.dictionary_files("ispell", options),
                         ["tsearch_data/en_us.dict", "tsearch_data/english.stop"])
        self.assertIn("tsearch_data/en_us.ths", checks.dictionary_files("thesaurus", options))


class Sizes(unittest.TestCase):
    def test_they_are_read_as_the_server_reads_them(self) -> None:
        self.assertEqual(list(map(sizes.parse, ("131072", "1GB", "1.5 GB", "13kB", "x", None))),
                         [GB, GB, GB * 3 // 2, 16384, 0, 0])

    def test_they_are_shown_exactly(self) -> None:
        for text in ("10752MB", "20488kB", "30GB", "7TB"):
            self.assertEqual(sizes.shown(sizes.parse(text)), text)


class Memory(Sandbox):
    """A machine of 32GB that has 10GB available, and so 9GB beyond the reserve."""

    def room(self, files: dict[str, object], segment: Segment = Segment()) -> memory.Room:
        info = {"MemTotal": 32, "MemAvailable": 10, "Shmem": 3, "SwapTotal": 2, "CommitLimit": 18,
                "Committed_AS": 12}
        write_files(self.root, {
            "proc/meminfo": "".join(f"{name}: {size * MB} kB\n" for name, size in info.items()),
            "proc/7/cgroup": "4:memory:/v1\n0::/a/b\n",
            **{name: f"{value}\n" for name, value in files.items()}})
        return memory.room(7, segment, 2 * MB, self.root)

    def test_the_old_server_gives_back_only_what_it_has_filled(self) -> None:
        self.assertEqual(self.room({}).fillable, 9 * GB)
        self.assertEqual(self.room({}, Segment(30 * GB, 2 * GB)).fillable, 11 * GB)
        self.assertEqual(self.room({}, Segment(30 * GB, 8 * GB)).fillable, 12 * GB)

    def test_each_limit_of_each_enclosing_group_counts_less_what_cannot_be_reclaimed(self) -> None:
        # Of 900MB in use, 400 are the kernel's cache and 200 the old pool.
        stat = f"%sactive_file {100 * MB}\n%sinactive_file {300 * MB}\n%sshmem {200 * MB}"
        for group, limit, usage, prefix, size in (
                ("a/b", "memory.max", "memory.current", "", 4800),
                ("a", "memory.high", "memory.current", "", 3200),
                ("memory/v1", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 1600)):
            with self.subTest(limit):
                files = {"memory.max": "max", limit: size * MB, usage: 900 * MB,
                         "memory.stat": stat.replace("%s", prefix)}
                room = self.room({f"sys/fs/cgroup/{group}/{name}": value
                                  for name, value in files.items()}, Segment(GB, GB))
                self.assertEqual(room.fillable, (size - size // 16 - 300) * MB)

    def test_the_kernel_s_reclaimable_objects_count_as_free(self) -> None:
        files = {"max": 1600 * MB, "current": 900 * MB, "stat": f"slab_reclaimable {700 * MB}"}
        room = self.room({f"sys/fs/cgroup/a/memory.{name}": value for name, value in files.items()})
        self.assertEqual((room.fillable, room.limit), (1300 * MB, (1600 * MB, 1400 * MB)))

    def test_the_number_that_version_1_has_for_no_limit_is_none(self) -> None:
        self.assertIsNone(self.room({"sys/fs/cgroup/memory/memory.limit_in_bytes": 2**63 - 4096,
                                     "sys/fs/cgroup/memory/memory.stat": ""}).limit)

    def test_a_limit_above_a_container_counts(self) -> None:
        files = {"limit_in_bytes": 2**62, "usage_in_bytes": 0,
                 "stat": f"hierarchical_memory_limit {16 * MB}"}
        room = self.room({f"sys/fs/cgroup/memory/memory.{name}": value
                          for name, value in files.items()})
        self.assertEqual(room.fillable, 15 * MB)

    def test_what_the_kernel_would_map(self) -> None:
        mode = "proc/sys/vm/overcommit_memory"
        self.assertEqual(self.room({mode: 0})[1:3], (34 * GB, False))
        self.assertGreater(self.room({mode: 1}).mappable, 2**50)
        self.assertEqual(self.room({mode: 2}, Segment(4 * GB, GB))[1:3], (10 * GB, True))

    def test_reserved_huge_pages_pass_from_the_old_server_to_the_new(self) -> None:
        files: dict[str, object] = {
            f"sys/kernel/mm/hugepages/hugepages-2048kB/{name}_hugepages": pages
            for name, pages in (("nr", 1000), ("free", 300), ("resv", 200))}
        self.assertEqual(self.room(files).huge, 200 * MB)
        room = self.room(files, Segment(GB, GB, huge=True))
        self.assertEqual((room.huge, room.fillable), (GB + 200 * MB, 9 * GB))


class Guard(unittest.TestCase):
    """A pool of 1GB, with 40MB of other shared memory. Sizes are in megabytes."""

    def said(self, limit: int, others: int = 0, machine: int = 9000, huge: int = 0,
             bufscale: bool = True, guard: str = "on", pool: str = "1GB") -> str:
        left = (limit - others) * MB
        room = memory.Room(min(left - limit * MB // 16, machine * MB), 2**50, False, huge * MB,
                           machine * MB, memory.Limit(limit * MB, left))
        settings = {"shared_buffers": pool, "bufscale.memory_guard": guard,
                    "shared_memory_type": "mmap"}
        instance = mock.Mock(
            setting=lambda _, name: settings.get(name), segment=Segment,
            segment_size=lambda _, shared_buffers=pool: sizes.parse(shared_buffers) + 40 * MB)
        with mock.patch.object(memory, "room", return_value=room):
            return "".join(map(str, fit.findings(instance, mock.Mock(is_bufscale=not bufscale),
                                                 mock.Mock(is_bufscale=bufscale))))

    def test_a_pool_that_the_limit_cannot_hold_gets_half_and_the_advice_is_left_alone(self) -> None:
        self.assertRegex(self.said(600), "^warning: .* at about 280MB, .* limit of 600MB. "
                                         "Set shared_buffers = 500MB")
        self.assertEqual(self.said(600, pool="500MB"), "")

    def test_a_pool_that_would_fit_but_for_the_margin(self) -> None:
        self.assertIn("at about 560MB", self.said(1160))
        self.assertEqual(self.said(1160, guard="off"), "")
        self.assertEqual(self.said(1200), "")

    def test_what_other_programs_in_the_group_use_counts(self) -> None:
        self.assertIn("at about 560MB", self.said(2000, others=1000))

    def test_where_the_guard_does_not_help(self) -> None:
        self.assertRegex(self.said(600, guard="off"), "^warning: .* may be killed")
        self.assertRegex(self.said(600, bufscale=False), "^problem: .* may be killed")
        self.assertIn("may be killed", self.said(600, machine=200))
        self.assertIn("may be killed", self.said(2000, others=1834))  # no room for its floor

    def test_reserved_huge_pages_are_outside_the_limit(self) -> None:
        self.assertEqual(self.said(600, huge=2000), "")


class Refusals(Sandbox):
    def test_usage(self) -> None:
        self.assertIn("exit status", self.succeeds("bufscale-cluster", "--help"))
        for message, *arguments in (("name a cluster", "switch"), ("invalid choice", "on"),
                                    ("are for check", "switch", "-D", "/"),
                                    ("are for switch", "check", "--force"),
                                    ("only one of", "back", "--all", "main"),
                                    ("is for warm", "check", "--from", "host=a"),
                                    ("one standby", "warm", "--all"),
                                    ("a connection string", "warm", "main", "--from", "db1"),
                                    ("above 0", "back", "main", "--timeout=nan")):
            self.fails(message, "bufscale-cluster", *arguments)

    def test_a_password_is_refused_and_not_repeated(self) -> None:
        for conninfo in ("host=a password = sesame", "postgresql://me:sesame@a/b",
                         "postgres://a?sslpassword=sesame"):
            self.assertNotIn("sesame", self.fails("PGPASSFILE", "bufscale-cluster", "warm", "main",
                                                  "--from", conninfo))

    def test_clusters_that_cannot_be_switched(self) -> None:
        write_files(self.root, {"17/PG_VERSION": "17\n", "18/PG_VERSION": "18\n",
                                "18/postmaster.pid": f"{os.getpid()}\n"})  # left by a crash
        write_files(self.bin, {"pg_lsclusters": f"""#!/bin/sh
            echo '[{{"version": 17, "cluster": "main", "configdir": "/none",
                     "pgdata": "{self.root}/17"}}]'"""})
        for message, *arguments in (("no cluster main. Those of 18 are: none", "switch", "main"),
                                    ("serves only 18", "switch", "17", "main"),
                                    ("no cluster of 18", "status"),
                                    ("not a data directory", "check", "-D", "none"),
                                    ("no server runs", "check", "-D", "18"),
                                    ("no server runs", "warm", "-D", "18")):
            self.fails(message, "bufscale-cluster", *arguments)
