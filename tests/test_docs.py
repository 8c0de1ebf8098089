"""The manual, which is README.md and docs/, is short, has no dead link, and names what exists."""

from __future__ import annotations

import re
import unittest

from support import REPO

MOST_WORDS = 16_000  # as `wc -w` counts them
PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]
REFERENCE = REPO / "docs/reference.md"
EXTENSION = REPO / "contrib/bufscale"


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


def names_in(text):
    """What stands in backticks, less a function's arguments."""
    return set(re.findall(r"`([\w.]+)(?:\(.*?\))?`", text))


def section(heading):
    """The reference's text under a heading, with its subsections."""
    found = re.search(rf"(?ms)^(#+) {heading}$(.*?)(?=^(?!\1#)#+ |\Z)", read(REFERENCE))
    return found[2] if found else ""


def extension_sql():
    """The extension's scripts, from the oldest version to the newest."""
    scripts = sorted(EXTENSION.glob("bufscale--*.sql"),
                     key=lambda script: [int(part) for part in re.findall(r"\d+", script.name)])
    return re.sub(r"--.*", "", "".join(map(read, scripts)))


def view_columns():
    """For each view, the columns of the function that it calls, and those that it adds."""
    sql = extension_sql()
    results = {name: re.findall(r"(?:OUT |TABLE \(|,\s+(?!OUT ))(\w+) \w", head) for name, head
               in re.findall(r"(?s)CREATE (?:OR REPLACE )?FUNCTION (\w+)(.*?)\bAS '", sql)}
    return {view: results[re.search(r"FROM (bufscale_\w+)\(", query)[1]]
            + re.findall(r"\) AS ([a-z_]+)", query)
            for view, query in re.findall(r"(?s)CREATE (?:OR REPLACE )?VIEW (\w+) AS(.*?);", sql)}


def counters():
    return re.findall(r'\{"(\w+)", ', read(EXTENSION / "counters.c"))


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

    def assert_among(self, names, documented):
        self.assertTrue(names, "the pattern finds nothing in the code")
        self.assertEqual(set(names) - set(documented), set())

    def assert_in_reference(self, names):
        self.assert_among(names, names_in(read(REFERENCE)))

    def test_every_setting_is_named(self):
        code = read(REPO / "src/backend/storage/buffer/bufscale/settings.c")
        self.assert_in_reference(re.findall(r'\{"(bufscale\.\w+)"', code))

    def test_every_view_is_named(self):
        self.assert_in_reference(view_columns())

    def test_every_column_is_named_under_its_view(self):
        for view, columns in view_columns().items():
            with self.subTest(view):
                text = section(f"`{view}`") + section("Counters") * (view == "bufscale_metrics")
                self.assert_among(columns, names_in(text))

    def test_every_function_is_named(self):
        self.assert_in_reference(re.findall(r"CREATE (?:OR REPLACE )?FUNCTION (\w+)",
                                            extension_sql()))

    def test_the_counters_each_have_an_entry_of_their_own(self):
        self.assertCountEqual(re.findall(r"(?m)^- `(\w+)`: ", section("Counters")), counters())


if __name__ == "__main__":
    unittest.main()
