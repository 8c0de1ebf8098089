"""scripts/series stat, and that docs/patches.md agrees with patches/."""

from __future__ import annotations

import subprocess
import unittest

from support import REPO, Sandbox, change_patch, new_file_patch, write_files

HEAD = "| No. | Patch | Purpose | Needs | Lines in upstream files |\n|---|---|---|---|---|\n"


class OurPage(unittest.TestCase):
    def test_it_agrees_with_the_patches(self) -> None:
        result = subprocess.run([REPO / "scripts/series", "stat", "--check"], capture_output=True,
                                text=True)
        self.assertEqual(result.returncode, 0, result.stderr)


class Table(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        self.patch("0001", "Add a\n clock", new_file_patch("src/clock.c", "tick"),
                   change_patch("src/bufmgr.c", "a", "b"), change_patch("src/Makefile", "a", "b"))
        self.patch("0002", "Wind it", change_patch("src/clock.c", "tick", "tock"))
        self.page = self.repo / "docs/patches.md"
        self.text = (f"Before\n\n{HEAD}"
                     "| 1 | Add a clock | Time. | none | 4 |\n"
                     "| 2 | Wind it | Speed. | 1 | 0 |\n\nAfter\n")
        write_files(self.repo, {"docs/patches.md": self.text})

    def patch(self, name: str, subject: str, *diffs: str) -> None:
        write_files(self.repo, {f"patches/{name}.patch":
                                f"Subject: [PATCH] {subject}\n\nWhy.\n---\n{''.join(diffs)}"})

    def test_only_upstream_files_count(self) -> None:
        said = self.succeeds("series", "stat")
        self.assertNotIn("clock.c", said)
        self.assertIn("2 patches change 2 upstream files: +2 -2 lines", said)
        self.succeeds("series", "stat", "--check")

    def test_a_stale_count_is_found_and_refreshed(self) -> None:
        self.page.write_text(self.text.replace("| 4 |", "| 5 |"))
        self.fails("stat --update", "series", "stat", "--check")
        self.succeeds("series", "stat", "--update")
        self.assertEqual(self.page.read_text(), self.text)

    def test_rows_follow_their_patches_and_a_new_one_must_be_filled_in(self) -> None:
        self.patch("0000", "Go first", change_patch("src/lock.c", "a", "b"))
        self.fails("stat --update", "series", "stat", "--check")
        self.succeeds("series", "stat", "--update")
        self.assertIn("| 3 | Wind it | Speed. | 2 | 0 |\n", self.page.read_text())
        self.fails("patch 1 has no purpose", "series", "stat", "--check")
        self.page.write_text(self.page.read_text().replace("|  |  |", "| Why. | 2 |"))
        self.fails("earlier patches", "series", "stat", "--check")

    def test_the_row_of_a_lost_patch_is_shown(self) -> None:
        (self.repo / "patches/0001.patch").unlink()
        self.assertIn("| Time. |", self.script("series", "stat", "--update").stderr)
        self.fails("patch 1 must need", "series", "stat", "--check")

    def test_a_broken_table(self) -> None:
        for message, text in (("has no table", "Nothing\n"), ("5 cells", f"{HEAD}| 1 | A |\n")):
            self.page.write_text(text)
            self.fails(message, "series", "stat", "--update")
            self.assertEqual(self.page.read_text(), text)
