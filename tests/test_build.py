"""scripts/build, on a fake PostgreSQL whose server is its sources, concatenated."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from support import (Sandbox, alive, change_patch, commit, fake_postgres, git, new_file_patch,
                     snapshot, wait_until, write_files)

from bufscale import build, paths, source

STOCK = "stock bufmgr\nstock lock\n"


def server(prefix: str | Path) -> str:
    return Path(prefix, "bin/postgres").read_text()


class Builds(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        # Stand-ins for the packages of a real build.
        write_files(self.bin, dict.fromkeys(("cc", "bison", "flex", "pkg-config", "perl"),
                                            "#!/bin/sh\n"))
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(mock.patch.object(paths, "REPO", self.repo))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        source.ensure_source(self.tarball())

    def patch(self, bufmgr: str, clock: str | None = None) -> None:
        shutil.rmtree(self.repo / "patches", ignore_errors=True)
        series = {"0001.patch": change_patch("src/bufmgr.c", "stock bufmgr", bufmgr)}
        if clock:
            series["0002.patch"] = new_file_patch("src/clock.c", clock)
        write_files(self.repo / "patches", series)

    def test_stock_patched_and_prefixes_of_the_series(self) -> None:
        self.assertEqual(server(self.succeeds("build")), STOCK)
        self.patch("one", "two")
        self.assertEqual(server(self.succeeds("build")), "one\ntwo\nstock lock\n")
        self.assertEqual(server(self.succeeds("build", "--upto", "1")), "one\nstock lock\n")
        self.assertEqual(server(self.succeeds("build", "--stock")), STOCK)
        self.fails("the series has 2", "build", "--upto", "3")

    def test_only_what_changed_is_compiled(self) -> None:
        self.patch("one", "two")
        first = build.ensure_build(build.BuildSpec())
        before = snapshot(first.slot)
        self.assertEqual(build.ensure_build(build.BuildSpec()), first)
        self.assertEqual(snapshot(first.slot), before)
        self.patch("changed")
        second = build.ensure_build(build.BuildSpec())
        self.assertEqual(second.compile_log.read_text().splitlines()[1:], ["compiling bufmgr.c"])
        self.assertEqual(server(second.install.prefix), "changed\nstock lock\n")
        self.assertFalse((second.install.prefix / "lib/clock.o").exists())
        self.assertNotEqual(second.identity, first.identity)

    def test_a_named_slot_walks_the_series(self) -> None:
        self.patch("one", "two")
        whole = build.ensure_build(build.BuildSpec(name="ladder"))
        none = build.ensure_build(build.BuildSpec(name="ladder", upto=0))
        self.assertEqual((none.slot, server(none.install.prefix)), (whole.slot, STOCK))

    def test_a_library_that_loses_a_source_file_is_linked_again(self) -> None:
        self.patch("one", "two")
        library = build.ensure_build(build.BuildSpec()).build_dir / "src/module.so"
        write_files(library.parent, {library.name: "with clock.o"})
        for bufmgr, clock, stays in (("changed", "two", True), ("changed", None, False)):
            self.patch(bufmgr, clock)
            build.ensure_build(build.BuildSpec())
            self.assertEqual(library.exists(), stays)

    def test_a_warning_is_reported_until_it_is_fixed(self) -> None:
        for bufmgr, clock, warnings in (("WARN", "a", 1), ("WARN", "a", 1), ("WARN", "b", 1),
                                        ("fixed", "b", 0)):
            self.patch(bufmgr, clock)
            self.assertEqual(len(build.ensure_build(build.BuildSpec()).warnings()), warnings)

    def test_two_checkouts_share_stock_only(self) -> None:
        self.patch("mine")
        mine, stock = self.succeeds("build"), self.succeeds("build", "--stock")
        self.repo = self.checkout("other")
        self.patch("theirs")
        self.assertEqual(server(self.succeeds("build")), "theirs\nstock lock\n")
        self.assertEqual(server(mine), "mine\nstock lock\n")
        self.assertEqual(self.succeeds("build", "--stock"), stock)

    def test_flags_reach_configure(self) -> None:
        def flags(*arguments: str) -> set[str]:
            made = build.ensure_build(*build.parse_arguments(arguments))
            return set((made.build_dir / "config.status").read_text().splitlines())

        default = flags()
        self.assertLessEqual({"--with-libnuma", "--enable-depend"}, default)
        self.assertEqual(default - flags("--without-libnuma"), {"--with-libnuma"})
        self.assertEqual(flags("--with-ssl=openssl", "CPPFLAGS=-DA -DB", "--", "-q") - default,
                         {"--with-ssl=openssl", "CPPFLAGS=-DA -DB", "-q"})
        self.assertIn("--enable-cassert", flags("--assertions") - default)

    def test_bad_flags(self) -> None:
        self.fails("unknown argument --stok", "build", "--stok")
        self.fails("unrecognized options: --with-nonsense", "build", "--with-nonsense")
        self.fails("layout is fixed", "build", "--", "--libdir=/lib")

    def test_the_server_account_can_run_make_check(self) -> None:
        made = build.ensure_build(build.BuildSpec())
        made.make("check")
        self.assertNotEqual(int((made.build_dir / "checked").read_text()), 0)

    def test_prefix_keeps_what_is_not_ours(self) -> None:
        prefix = self.root / "my prefix"
        write_files(prefix, {"lib/extension.so": ""})
        self.patch("one", "two")
        self.assertEqual(self.succeeds("build", "--prefix", "my prefix"), str(prefix))
        self.succeeds("build", "--stock", "--prefix", prefix)
        self.assertEqual(server(prefix), STOCK)
        self.assertEqual(sorted(os.listdir(prefix / "lib")), ["bufmgr.o", "extension.so", "lock.o"])
        write_files(self.root, {"theirs/bin/postgres": "theirs"})
        self.fails("did not install", "build", "--prefix", "theirs")

    def test_a_tree_is_built_as_it_stands_and_only_read(self) -> None:
        for versioned in (True, False):
            with self.subTest(versioned=versioned):
                tree = self.root / f"my tree {versioned}"
                write_files(tree, {**fake_postgres("19devel"), "config.status": "", "src/a.o": ""})
                if versioned:
                    git(tree, "init", "--quiet")
                    commit(tree, "master", {})
                build.ensure_build(build.BuildSpec(tree=tree))
                write_files(tree, {"src/lock.c": "edited\n", "src/new.c": "untracked\n"})
                before = snapshot(tree)
                made = build.ensure_build(build.BuildSpec(tree=tree))
                self.assertEqual(server(made.install.prefix), "stock bufmgr\nedited\nuntracked\n")
                self.assertFalse((made.source_dir / "src/a.o").exists())
                self.assertEqual(snapshot(tree), before)
        self.fails("not a PostgreSQL source tree", "build", "--tree", self.bin)

    def test_a_patch_that_does_not_apply(self) -> None:
        write_files(self.repo, {"patches/0001-bad.patch": change_patch("src/lock.c", "no", "x")})
        self.fails("0001-bad.patch does not apply to PostgreSQL 18.6", "build")

    def test_a_failed_build_is_not_taken_for_the_last_good_one(self) -> None:
        self.patch("good")
        self.succeeds("build")
        self.patch("ERROR")
        self.fails("error: broken", "build")
        self.fails("error: broken", "build")
        self.patch("good")
        self.assertEqual(server(self.succeeds("build")), "good\nstock lock\n")

    def test_ctrl_c_stops_the_compiler(self) -> None:
        self.patch("good")
        pid_file = build.ensure_build(build.BuildSpec()).build_dir / "slow.pid"
        self.patch("SLOW")
        with subprocess.Popen([sys.executable, self.repo / "scripts/build"], text=True,
                              stderr=subprocess.PIPE) as child:
            wait_until(lambda: pid_file.exists() and pid_file.read_text())
            child.send_signal(signal.SIGINT)
            self.assertIn("interrupted by SIGINT", child.communicate()[1])
        self.assertEqual(child.returncode, 130)
        wait_until(lambda: not alive(int(pid_file.read_text())), 5)

    def test_a_cache_with_spaces_in_its_path(self) -> None:
        os.environ["BUFSCALE_CACHE"] = str(self.root / "my cache")
        self.addCleanup(shutil.rmtree, build.builds_dir())
        self.assertEqual(server(self.succeeds("build", "--source", self.tarball())), STOCK)
