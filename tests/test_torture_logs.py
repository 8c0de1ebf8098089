"""What the torture test excuses in a server's log, and what it does not."""

from __future__ import annotations

import unittest

import support  # noqa: F401
from bufscale import paths
from bufscale.cli import Failure
from torture import errors

EXHAUSTED = "[7] client backend: ERROR:  no unpinned buffers available\n"
STATEMENT = "[7] client backend: STATEMENT:  SELECT 1\n"
ENDED = ("[7] client backend: FATAL:  terminating connection because protocol synchronization"
         " was lost\n")


def check(text):
    with paths.scratch_dir() as scratch:
        (scratch / "log").write_text(text)
        errors.check_log(scratch / "log", [errors.EXHAUSTED], (), slice(0, 0))


class PageList(unittest.TestCase):
    def test_a_list_that_is_refused_or_not_saved_fails_though_it_is_no_warning(self):
        check("[7] background writer: LOG:  warmed the cache with 9 pages in 0.0 s\n")
        for verb in ("ignoring", "could not save"):
            with self.subTest(verb), self.assertRaisesRegex(Failure, "1 unexpected"):
                check(f'[7] background writer: LOG:  {verb} the list of pages in "x"\n')


class LostSynchronization(unittest.TestCase):
    def test_after_an_idle_session_has_failed(self):
        check(EXHAUSTED + (EXHAUSTED + STATEMENT).replace("[7]", "[8]") + ENDED)

    def test_otherwise(self):
        for before in ("", EXHAUSTED + STATEMENT, EXHAUSTED.replace("[7]", "[8]"),
                       EXHAUSTED + EXHAUSTED + STATEMENT):
            with self.subTest(before), self.assertRaisesRegex(Failure, "1 unexpected"):
                check(before + ENDED)
