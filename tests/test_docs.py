"""The manual, which is README.md and docs/, is short, has no dead link, and names what exists."""

from __future__ import annotations

import re
import unittest

from support import REPO

MOST_WORDS = 16_000  # as `wc -w` counts them
PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]


def read(file):
    return file.read_text(encoding="utf-8")


def prose(page):
    """The text without its blocks of code, in which `#` begins no heading."""
    return re.sub(r"(?ms)^```.*?^```", "", read(page))


def anchors(page):
    """Those that GitHub makes of the headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def links(page):
    """The file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


class Manual(unittest.TestCase):
    def test_it_is_short(self):
        self.assertLessEqual(sum(len(read(page).split()) for page in PAGES), MOST_WORDS)

    def test_no_link_is_dead(self):
        for page in PAGES:
            for file, anchor in links(page):
                with self.subTest(page=page.name, file=file.name, anchor=anchor):
                    self.assertTrue(file.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(file))

    def test_the_readme_leads_to_every_page(self):
        self.assertEqual(set(PAGES[1:]) - {file for file, _ in links(PAGES[0])}, set())

    def assert_in_reference(self, names):
        self.assertTrue(names, "the pattern finds nothing in the code")
        named = set(re.findall(r"`([\w.]+)`", read(REPO / "docs/reference.md")))
        self.assertEqual(set(names) - named, set())

    def test_every_setting_is_named(self):
        code = read(REPO / "src/backend/storage/buffer/bufscale/settings.c")
        self.assert_in_reference(re.findall(r'\{"(bufscale\.\w+)"', code))

    def test_every_view_is_named(self):
        code = "".join(map(read, REPO.glob("contrib/bufscale/bufscale--*.sql")))
        self.assert_in_reference(re.findall(r"CREATE (?:OR REPLACE )?VIEW (\w+)", code))


if __name__ == "__main__":
    unittest.main()
