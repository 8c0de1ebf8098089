"""The tests that a stage's log says were skipped, and the skips that CI allows."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Iterator, NamedTuple


class Allowed(NamedTuple):
    """`test` and `reason` are shell patterns, for the two parts of a Skipped."""

    test: str
    reason: str
    why: str


ALLOWED = (
    Allowed("*", "it has passed on this tree; *", "a long stage need not test the same code twice"),
    Allowed("world-*/*", "*",
            "PostgreSQL's own tests want PG_TEST_EXTRA, SSL and more; `ours` judges the series'"),
    Allowed("no-libnuma/013_numa_pin.pl", "processes cannot be pinned here",
            "pinning needs libnuma, which this build leaves out on purpose"),
    Allowed("torture", "io_method=io_uring: *", "containers usually forbid io_uring"),
    Allowed("bench/*.Emulated*", "it needs root, FUSE and loops",
            "a container has these devices only if it is privileged"),
    Allowed("dropin/*", "the * kB of this machine might hold them",
            "the test needs a machine with less than 100GB of free memory"),
)

# The line with which unittest or prove begins the output of a test
_TEST = re.compile(r"\s*\w+ \((\w+\.[\w.]+)\)|(?:\[[\d:]+\] )?\S*?([^/\s]+\.pl) \.\.")
_REASON = re.compile(r"""skipped ['"](.*)['"]$"""  # unittest
                     r"|\.pl \.+ skipped: (.*)"  # prove, for a whole file
                     r"|^ok \d+ .*?# (?i:skip)\S* *(.*)"  # prove --directives, for an assertion
                     r"|^Skipping (.*)")  # our own programs


class Skipped(NamedTuple):
    test: str  # such as "ours/013_numa_pin.pl", or only the stage's name
    reason: str

    @property
    def allowed(self) -> bool:
        return any(fnmatchcase(self.test, one.test) and fnmatchcase(self.reason, one.reason)
                   for one in ALLOWED)


def in_log(stage: str, log: str) -> Iterator[Skipped]:
    test = stage
    for line in log.splitlines():
        if begun := _TEST.match(line):
            test = f"{stage}/{begun[1] or begun[2]}"
        if skipped := _REASON.search(line):
            yield Skipped(test, "".join(skipped.groups("")))
