"""The parts of bufscale-cluster that need no server. The stage package-switch runs the whole."""

from __future__ import annotations

import os
import unittest

from support import Sandbox, write_files

from bufscale.cli import Failure
from bufscale.switch import checks, layout, memory, selection, upgrade

OPTION = f"-p {layout.LAUNCHER}"
GB = 2**30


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


class Upgrade(unittest.TestCase):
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


class Memory(Sandbox):
    def test_sizes(self) -> None:
        self.assertEqual([memory.size(text) for text in ("131072", "1GB", "1.5 GB", "x", None)],
                         [GB, GB, GB * 3 // 2, 0, 0])

    def test_only_a_hidden_ceiling_draws_a_warning(self) -> None:
        room = memory.Room(total=32 * GB, available=10 * GB)
        self.assertIsNone(memory.warning(64 * GB, 0, 0, room))
        self.assertIsNone(memory.warning(8 * GB, 8 * GB, 0, room))
        self.assertIn("There is room", memory.warning(16 * GB, 8 * GB, 8 * GB, room))
        self.assertIn("cannot hold", memory.warning(20 * GB, 8 * GB, 8 * GB, room))
        self.assertIn("cannot hold", memory.warning(6 * GB, GB, GB, room._replace(total=4 * GB)))

    def test_the_limit_of_an_outer_control_group_counts(self) -> None:
        write_files(self.root, {
            "proc/meminfo": "MemTotal: 8388608 kB\nMemAvailable: 2097152 kB\n",
            "proc/7/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n",
            "sys/fs/cgroup/a/memory.max": f"{GB}\n"})
        self.assertEqual(memory.room(None, self.root), (8 * GB, 2 * GB))
        self.assertEqual(memory.room(7, self.root), (GB, 2 * GB))


class Refusals(Sandbox):
    def test_usage(self) -> None:
        self.assertIn("exit status", self.succeeds("bufscale-cluster", "--help"))
        for message, *arguments in (("name a cluster", "switch"), ("invalid choice", "on"),
                                    ("are for check", "switch", "-D", "/"),
                                    ("are for switch", "check", "--force"),
                                    ("only one of", "back", "--all", "main"),
                                    ("above 0", "back", "main", "--timeout=nan")):
            self.fails(message, "bufscale-cluster", *arguments)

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
                                    ("no server runs", "check", "-D", "18")):
            self.fails(message, "bufscale-cluster", *arguments)
