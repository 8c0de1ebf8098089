"""The series has a shape that a committer can take patch by patch."""

from __future__ import annotations

import re
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import REPO  # noqa: E402
from bufscale import patches, source  # noqa: E402

SERIES = patches.patch_files()
OURS = patches.created(SERIES)
STOCK = source.ensure_source().directory

MOST_SERVER_LINES = 950  # that a patch adds, comments included; aim for 800
MOST_REWRITTEN_LINES = 5  # that a patch takes back of what earlier ones added
MOST_UPSTREAM_LINES = 900  # that the series adds to PostgreSQL's own files


def changes(patch):
    """For each file of a patch, its name, the lines added, and the lines removed."""
    text = patch.read_text()
    for name, diff in re.findall(r"(?ms)^diff --git a/(\S+) .*?^(@@ .*?)(?=^diff --git|\Z)", text):
        yield name, re.findall(r"(?m)^\+(.*)", diff), re.findall(r"(?m)^-(.*)", diff)


class Patches(unittest.TestCase):
    def test_those_that_need_nothing_apply_alone(self):
        table = (REPO / "docs/patches.md").read_text()
        alone = [SERIES[int(number) - 1]
                 for number in re.findall(r"(?m)^\| (\d+) \|[^|]*\|[^|]*\| none \|", table)]
        for word in ("dynahash", "Hash-buffer-tags", "Checksum"):
            self.assertIn(word, " ".join(patch.name for patch in alone))
        for patch in alone:
            with self.subTest(patch.name):
                made = patches.apply([patch], STOCK, "stock")
                wanted = {f"src/include/{header}" for content in made.values() if content
                          for header in re.findall(r'#include "(.*)"', content.data.decode())}
                self.assertLessEqual(wanted & OURS, made.keys())

    def test_each_fits_a_sitting(self):
        for patch in SERIES:
            lines = sum(len(added) for name, added, _ in changes(patch)
                        if re.fullmatch(r"(src/backend|src/include|contrib)/.*\.[ch]", name))
            self.assertTrue(0 < lines <= MOST_SERVER_LINES, f"{patch.name} adds {lines} lines")

    def test_none_rewrites_an_earlier_one(self):
        for patch in SERIES:
            rewritten = []
            for name, _, removed in changes(patch):
                stock = [] if name in OURS else (STOCK / name).read_text().splitlines()
                rewritten += [line for line in removed if line not in stock]
            self.assertLessEqual(len(rewritten), MOST_REWRITTEN_LINES, (patch.name, rewritten))

    def test_upstream_files_get_few_lines(self):
        lines = sum(len(added) for patch in SERIES for name, added, _ in changes(patch)
                    if name not in OURS)
        self.assertTrue(0 < lines <= MOST_UPSTREAM_LINES, lines)
