"""scripts/series stat: what each patch changes in PostgreSQL's own files, and the table of that.

In the table, a row's purpose and dependencies are written by hand and the rest is made here.
Rows are matched to patches by their subject, so they follow a patch that gets another number.
"""

from __future__ import annotations

import email
import email.policy
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, NamedTuple

from . import files, patches
from .cli import Failure, say
from .git import git

PAGE = "docs/patches.md"
_HEAD = "| No. | Patch | Purpose | Needs | Lines in upstream files |\n|---|---|---|---|---|\n"
_TABLE = re.compile(re.escape(_HEAD) + r"((?:\|.*\n?)*)")


class _Lines(NamedTuple):
    added: int
    removed: int


@dataclass(frozen=True)
class _Patch:
    number: int
    subject: str
    upstream: Mapping[str, _Lines]  # by file


class _Row(NamedTuple):
    number: str
    subject: str
    purpose: str
    needs: str
    lines: str


def _read(repo: Path) -> list[_Patch]:
    series = patches.patch_files(repo)
    ours, found = patches.created(series), []
    with tempfile.TemporaryDirectory(prefix="bufscale-") as outside_any_repository:
        for number, path in enumerate(series, 1):
            header = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            subject = re.sub(r"^\[PATCH.*?\] ", "", str(header["Subject"] or path.stem))
            counts = git(Path(outside_any_repository), "apply", "--numstat", "-z", path)
            found.append(_Patch(number, subject, {
                name: _Lines(int(added), int(removed))
                for added, removed, name in re.findall(r"(\d+)\t(\d+)\t([^\0]+)", counts)
                if name not in ours}))
    return found


def _sum(counts: list[_Lines]) -> str:
    added, removed = sum(one.added for one in counts), sum(one.removed for one in counts)
    return " ".join(f"{sign}{count}" for sign, count in (("+", added), ("-", removed)) if count)


def _changed_lines(patch: _Patch) -> str:
    """The lines that the patch adds to upstream files, plus those that it removes."""
    return str(sum(lines.added + lines.removed for lines in patch.upstream.values()))


def show(repo: Path) -> None:
    series = _read(repo)
    for patch in series:
        print(f"{patch.number}. {patch.subject}")
        for name, lines in patch.upstream.items():
            print(f"    {_sum([lines]):10} {name}")
    names = {name for patch in series for name in patch.upstream}
    total = _sum([lines for patch in series for lines in patch.upstream.values()])
    print(f"{len(series)} patches change {len(names)} upstream files: {total or 'no'} lines")


def _table(repo: Path) -> tuple[re.Match[str], list[_Row]]:
    table = _TABLE.search(files.read_stamp(repo / PAGE))
    if not table:
        raise Failure(f"{PAGE} has no table that starts with these lines. Put them back:\n{_HEAD}")
    rows = []
    for line in table[1].splitlines():
        cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        if len(cells) != len(_Row._fields):
            raise Failure(f"this row of {PAGE} must have {len(_Row._fields)} cells:\n{line}")
        rows.append(_Row(*cells))
    return table, rows


def _refreshed(old: list[_Row], series: list[_Patch]) -> list[_Row]:
    subjects = [patch.subject.replace("|", "\\|") for patch in series]
    renumbered = {row.number: str(subjects.index(row.subject) + 1)
                  for row in old if row.subject in subjects}
    written = {row.subject: row for row in old}
    rows = []
    for patch, subject in zip(series, subjects):
        row = written.get(subject, _Row("", "", "", "", ""))
        needs = re.sub(r"\d+", lambda number: renumbered.get(number[0], "?"), row.needs)
        rows.append(_Row(str(patch.number), subject, row.purpose, needs, _changed_lines(patch)))
    return rows


def _gaps(rows: list[_Row]) -> list[str]:
    """What is left to write by hand."""
    gaps = []
    for row in rows:
        if not row.purpose:
            gaps.append(f"patch {row.number} has no purpose")
        if not re.fullmatch(r"none|\d+(, \d+)*", row.needs) or any(
                int(other) >= int(row.number) for other in re.findall(r"\d+", row.needs)):
            gaps.append(f'patch {row.number} must need "none", or earlier patches as in "2, 3"')
    return gaps


def _line(row: _Row) -> str:
    return f"| {' | '.join(row)} |\n"


def update(repo: Path) -> None:
    table, old = _table(repo)
    rows = _refreshed(old, _read(repo))
    page = table.string[:table.start(1)] + "".join(map(_line, rows)) + table.string[table.end(1):]
    files.write(repo / PAGE, files.Content(page.encode()))
    for row in old:
        if row.subject not in (kept.subject for kept in rows):
            say(f"No patch has this row's subject, so it was removed:\n{_line(row).rstrip()}")
    say(f"{PAGE} lists {len(rows)} patches.")
    for gap in _gaps(rows):
        say(f"Left to write: {gap}.")


def check(repo: Path) -> None:
    _, old = _table(repo)
    rows = _refreshed(old, _read(repo))
    if [row._replace(needs="") for row in old] != [row._replace(needs="") for row in rows]:
        raise Failure(f"the table in {PAGE} disagrees with patches/. "
                      "Run `scripts/series stat --update`.")
    if gaps := _gaps(old):
        raise Failure(f"in {PAGE}, {'; '.join(gaps)}. Write that in the table.")
    say(f"{PAGE} agrees with the {len(rows)} patches.")
