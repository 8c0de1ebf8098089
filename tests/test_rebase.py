"""scripts/series rebase: the series reaches the new tree, or comes back whole."""

from __future__ import annotations

import shutil
from pathlib import Path

from support import Sandbox, commit, fake_postgres, git, snapshot, write_files

BUFMGR, LOCK = "src/bufmgr.c", "src/lock.c"


class Rebase(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        self.tree = self.repo / "postgres"
        self.old = self.tarball()
        self.succeeds("series", "import", "--source", self.old)
        commit(self.tree, "Add a clock", {"src/clock.c": "tick\n", BUFMGR: "our bufmgr\n"})
        commit(self.tree, "Add a lock", {"src/clock.c": "tick\ntock\n", LOCK: "our lock\n"})
        self.succeeds("series", "export")
        self.before = git(self.tree, "rev-parse", "HEAD", "stock")

    def release(self, changes: dict[str, str]) -> Path:
        return self.tarball({**fake_postgres("18.7"), **changes})

    def conflict(self, *names: str) -> str:
        release = self.release(dict.fromkeys(names, "theirs\n"))
        return self.fails("conflicts with the new tree", "series", "rebase", "--source", release)

    def resolve(self, name: str) -> None:
        write_files(self.tree, {name: "both\n"})
        git(self.tree, "add", name)

    def assert_as_before(self) -> None:
        self.assertEqual(git(self.tree, "rev-parse", "HEAD", "stock"), self.before)
        self.assertEqual(git(self.tree, "status", "--short", "--branch"), "## bufscale")
        self.succeeds("series", "check", "--source", self.old)

    def test_onto_a_newer_release(self) -> None:
        release = self.release({"src/new.c": "new\n"})
        result = self.script("series", "rebase", "--source", release)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn('VERSION = "18.7"', result.stderr)
        self.assertEqual(git(self.tree, "log", "--format=%s", "stock..").splitlines(),
                         ["Add a lock", "Add a clock"])
        self.assertEqual(git(self.tree, "show", "stock:src/new.c"), "new")
        self.assertEqual(git(self.tree, "rev-parse", "before-rebase"), self.before.split()[0])
        self.succeeds("series", "export")
        self.succeeds("series", "check", "--source", release)
        self.assertIn("already", self.script("series", "rebase", "--source", release).stderr)

    def test_onto_a_tree_as_it_stands_which_is_only_read(self) -> None:
        other = self.root / "vendor's tree"
        write_files(other, {**fake_postgres(), "src/vendor.c": "fix\n", "config.status": "",
                            "src/lock.o": ""})
        (other / "config/prep_buildtree").unlink()
        before = snapshot(other)
        write_files(self.tree, {"src/mine.o": "ignored\n"})
        self.succeeds("series", "rebase", "--tree", other)
        self.assertEqual(git(self.tree, "diff", "--name-status", "before-rebase").split(),
                         ["D", "config/prep_buildtree", "A", "src/vendor.c"])
        self.assertEqual(snapshot(other), before)
        self.assertTrue((self.tree / "src/mine.o").exists())

    def test_conflicts_are_named_and_resolved_one_by_one(self) -> None:
        said = self.conflict(BUFMGR, LOCK)
        self.assertIn('patch 1 of 2, "Add a clock" (patches/0001-Add-a-clock.patch)', said)
        self.assertIn(f"  {self.tree / BUFMGR}\n", said)
        for command in (["export"], ["import"], ["check", "--source", self.old],
                        ["rebase", "--tree", self.root]):
            self.fails("rebase --continue", "series", *command)
        self.fails("patch 1 of 2", "series", "rebase", "--continue")
        git(self.tree, "add", BUFMGR)  # with the markers in it
        self.fails("patch 1 of 2", "series", "rebase", "--continue")
        self.resolve(BUFMGR)
        self.fails('patch 2 of 2, "Add a lock"', "series", "rebase", "--continue")
        self.resolve(LOCK)
        self.succeeds("series", "rebase", "--continue")
        self.succeeds("series", "export")
        self.assertIn("-theirs\n+both\n", (self.repo / "patches/0002-Add-a-lock.patch").read_text())

    def test_giving_up_loses_neither_the_series_nor_the_work_so_far(self) -> None:
        self.conflict(BUFMGR, LOCK)
        self.resolve(BUFMGR)
        self.fails("patch 2 of 2", "series", "rebase", "--continue")
        write_files(self.tree, {LOCK: "half done\n"})
        self.succeeds("series", "rebase", "--abort")
        self.assert_as_before()
        self.assertEqual(git(self.tree, "show", f"abandoned-rebase:{BUFMGR}"), "both")
        self.assertEqual(git(self.tree, "show", f"abandoned-rebase:{LOCK}"), "half done")

    def test_gits_own_commands_may_be_used(self) -> None:
        self.conflict(LOCK)
        git(self.tree, "rebase", "--abort")
        self.fails("was undone", "series", "rebase", "--continue")
        self.succeeds("series", "rebase", "--abort")
        self.assert_as_before()
        self.conflict(LOCK)
        self.resolve(LOCK)
        git(self.tree, "-c", "core.editor=true", "rebase", "--continue")
        self.fails("rebase --continue", "series", "export")  # the new tree would become a patch
        self.succeeds("series", "rebase", "--continue")
        self.assertEqual(git(self.tree, "rev-list", "--count", "stock.."), "2")

    def test_a_patch_that_the_new_tree_has_is_reported(self) -> None:
        commit(self.tree, "Fix the docs", {"doc": "fixed\n"})
        result = self.script("series", "rebase", "--source", self.release({"doc": "fixed\n"}))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn('"Fix the docs" is gone', result.stderr)

    def test_refusals_change_nothing(self) -> None:
        shutil.copytree(self.tree, self.root / "patched")
        for message, *arguments in (("is required",), ("no rebase", "--continue"),
                                    ("no rebase", "--abort"),
                                    ("does not exist", "--source", "nowhere"),
                                    ("not a PostgreSQL source tree", "--tree", "nowhere"),
                                    ("already patched", "--tree", "patched")):
            self.fails(message, "series", "rebase", *arguments)
        self.assert_as_before()
        release = self.release({})
        write_files(self.tree, {LOCK: "unsaved\n"})
        self.fails("uncommitted", "series", "rebase", "--source", release)
        git(self.tree, "restore", LOCK)
        (self.repo / "patches/0002-Add-a-lock.patch").unlink()
        self.fails("series import", "series", "rebase", "--source", release)
