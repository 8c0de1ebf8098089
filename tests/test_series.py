"""scripts/series: the three forms of the series stay in step, and no work is lost."""

from __future__ import annotations

import os
import shutil
import subprocess

from support import Sandbox, commit, fake_postgres, git, snapshot, write_files

from bufscale import files

CLOCK = "src/buffer/clock.c"


class Series(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        self.tree = self.repo / "postgres"
        self.first_patch = self.repo / "patches/0001-Add-a-clock.patch"
        self.succeeds("series", "import", "--source", self.tarball())
        commit(self.tree, "Add a clock\n\nWhy.", {CLOCK: "tick\n", "src/bufmgr.c": "calls it\n"})
        commit(self.tree, "Add views", {"contrib/bufscale/run": "#!/bin/sh\n", "doc/new": "doc\n",
                                        CLOCK: "tick\ntock\n"})
        self.succeeds("series", "export")

    def exported(self) -> dict[str, files.Content]:
        return {name: content for name, content in files.read_all(self.repo).items()
                if not name.startswith(("scripts/", "postgres/"))}

    def test_export_writes_patches_that_git_am_takes_and_the_added_files(self) -> None:
        exported = self.exported()
        self.assertEqual(list(exported), ["contrib/bufscale/run", "patches/0001-Add-a-clock.patch",
                                          "patches/0002-Add-views.patch", CLOCK])
        self.assertEqual(exported[CLOCK].data, b"tick\ntock\n")
        self.assertTrue(exported["contrib/bufscale/run"].executable)
        text = self.first_patch.read_text(encoding="utf-8")
        self.assertNotIn(git(self.tree, "rev-parse", "HEAD~"), text)
        self.assertNotIn("\n-- \n", text)
        self.assertIn("\nindex ", text)
        plain = self.root / "plain"
        git(self.root, "init", "--quiet", plain)
        commit(plain, "18.6", fake_postgres())
        git(plain, "am", "--quiet", *sorted((self.repo / "patches").iterdir()))
        self.assertEqual(git(plain, "rev-parse", "HEAD^{tree}"),
                         git(self.tree, "rev-parse", "HEAD^{tree}"))

    def test_round_trip_is_byte_for_byte_whatever_the_users_git_settings(self) -> None:
        before = self.exported()
        shutil.rmtree(self.tree)
        write_files(self.root, {"gitconfig": "[format]\nsignOff = true\n[core]\nautocrlf = true\n"})
        self.succeeds("series", "check")
        self.succeeds("series", "import")
        self.succeeds("series", "export")
        self.assertEqual(self.exported(), before)

    def test_patches_that_are_older_than_the_imported_source(self) -> None:
        for number in range(10):  # more than git puts up with when dates run backwards
            write_files(self.tree, {f"doc/{number}": "text\n"})
            git(self.tree, "add", "--all")
            git(self.tree, "commit", "--quiet", "--date=2020-01-01T00:00Z", "-m", f"Old {number}")
        self.succeeds("series", "export")
        shutil.rmtree(self.tree)
        self.succeeds("series", "import")
        self.succeeds("series", "export")

    def test_fixups_are_folded(self) -> None:
        commit(self.tree, "fixup! Add a clock", {"src/bufmgr.c": "calls it well\n"})
        self.fails("commits that are not in patches/", "series", "check")
        self.succeeds("series", "check", "--no-work-tree")
        self.succeeds("series", "export")
        self.assertEqual(len(os.listdir(self.repo / "patches")), 2)
        self.assertIn(b"+calls it well", self.first_patch.read_bytes())

    def test_a_conflicting_fixup_leaves_the_tree_as_it_was(self) -> None:
        commit(self.tree, "fixup! Add a clock", {CLOCK: "tick\ntack\n"})
        head = git(self.tree, "rev-parse", "HEAD")
        self.fails("git rebase -i --autosquash stock", "series", "export")
        self.assertEqual(git(self.tree, "rev-parse", "HEAD"), head)
        self.assertEqual(git(self.tree, "status", "--short", "--branch"), "## bufscale")

    def test_commits_that_make_no_sound_patch(self) -> None:
        for problem, message, names in (("names no patch", "fixup! Nothing", "a"),
                                        ("start of the diff", "A\n\n---\nlost", "a"),
                                        ("changes nothing", "Empty", "")):
            commit(self.tree, message, dict.fromkeys(names.split(), "text\n"))
            self.fails(problem, "series", "export")
            git(self.tree, "reset", "--quiet", "--hard", "HEAD~")

    def test_stale_files_go(self) -> None:
        git(self.tree, "reset", "--quiet", "--hard", "HEAD~")
        self.succeeds("series", "export")
        self.assertEqual(list(self.exported()), ["patches/0001-Add-a-clock.patch", CLOCK])
        self.assertFalse((self.repo / "contrib").exists())

    def test_unsaved_work_is_neither_exported_nor_lost(self) -> None:
        write_files(self.tree, {"src/forgotten.c": "new\n"})
        for command in ("export", "import", "check"):
            self.fails("src/forgotten.c", "series", command)
        commit(self.tree, "Remember", {})
        self.fails("never exported", "series", "import")
        self.assertTrue((self.tree / "src/forgotten.c").exists())

    def test_the_advice_folds_an_edit_of_a_whole_file(self) -> None:
        write_files(self.repo, {CLOCK: "tick\ntock\nedit\n"})
        self.fails(CLOCK, "series", "export")
        said = self.fails(f"{CLOCK} differs", "series", "check")
        advice = said.partition("into the series:\n")[2].partition("To discard")[0]
        write_files(self.root, {"gitconfig": "[user]\nname = Tess\nemail = tess@example.org\n"})
        subprocess.run(["sh", "-ec", advice.replace("COMMIT", "HEAD")], cwd=self.repo, check=True,
                       capture_output=True)
        self.succeeds("series", "check")
        self.assertIn(b"+edit", self.exported()["patches/0002-Add-views.patch"].data)

    def test_check_names_missing_and_stray_files_and_force_discards(self) -> None:
        before = self.exported()
        (self.repo / CLOCK).rename(self.repo / "src/stray.c")
        tree = snapshot(self.tree)
        said = self.fails(f"{CLOCK} is missing", "series", "check")
        self.assertIn("src/stray.c is added by no patch", said)
        self.assertEqual(snapshot(self.tree), tree)
        self.fails("src/stray.c", "series", "export")
        self.succeeds("series", "export", "--force")
        self.assertEqual(self.exported(), before)

    def test_pulled_patches_are_imported_not_overwritten(self) -> None:
        self.first_patch.write_bytes(self.first_patch.read_bytes().replace(b"Why.", b"Because."))
        self.fails("patches/ has changed", "series", "export")
        self.fails("scripts/series import", "series", "check")
        self.succeeds("series", "import")
        self.assertEqual(git(self.tree, "log", "-1", "--format=%b", "HEAD~"), "Because.")
        self.succeeds("series", "check")

    def test_a_patch_that_does_not_apply(self) -> None:
        self.first_patch.write_bytes(self.first_patch.read_bytes().replace(b"-stock", b"-other"))
        tree = snapshot(self.tree)
        self.fails("0001-Add-a-clock.patch does not apply", "series", "check")
        self.fails("0001-Add-a-clock.patch does not apply", "series", "import")
        self.assertEqual(snapshot(self.tree), tree)
        shutil.rmtree(self.tree)
        self.fails("does not apply", "series", "import")
        self.assertFalse(self.tree.exists())

    def test_somebody_elses_directory_is_left_alone(self) -> None:
        shutil.rmtree(self.tree / ".git")
        self.fails("was not made by", "series", "import")
        self.assertTrue((self.tree / CLOCK).exists())
