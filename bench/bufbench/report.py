"""Any command's report, for the terminal, Markdown and HTML alike."""

from __future__ import annotations

import base64
import math
import re
import shlex
import textwrap
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from . import stats

SAME = 0.02  # an interval that stays this close to 1 shows that there is no difference to speak of
VERDICTS = ("The verdict gives the ratio as a change in percent, or ~ if the interval includes 1, "
            "or ? if the run is too short for an interval.")
PAIRED = ("The ratio is the median of pairs that were measured back to back. Since a machine's "
          "speed drifts, only one of the figures beside it is a median of its own, and the other "
          "follows from that one and the ratio.")
INTERVALS = f"{VERDICTS} A verdict needs at least {stats.MIN_BLOCKS} starts of each server."

_LONG = 18  # letters in a cell, beyond which a browser may break it
# The columns that are flush left
_WORDS = ("workload", "case", "load", "script", "side", "against", "protocol", "pin", "waits",
          "top waits", "line", "cache line", "structure", "measure", "phase", "goal", "note",
          "data")
# The policy forbids scripts and any request, whatever a name from a user might hold.
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Benchmark results</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 82em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.6em; font-size: 1.2em } p, li { max-width: 60em; overflow-wrap: anywhere }
section { display: inline-block; vertical-align: top; width: 26.5em; margin-right: .5em }
h3 { font-size: 13px; margin: 1.5em 0 .3em }
div { overflow-x: auto } img { max-width: 100% }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .5em; text-align: right; white-space: nowrap }
th { border-bottom: 2px solid #888; vertical-align: bottom; white-space: normal }
tr:nth-child(even) { background: #f4f5f7 } .left { text-align: left }
.long { white-space: normal; overflow-wrap: anywhere; min-width: 7em }
.note { color: #555; font-size: 13px } .conclusion { font-size: 17px }
.warning { background: #fff3cd; padding: .4em .7em }
</style></head><body><h1>Benchmark results</h1>"""


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]  # the heading first
    note: str


@dataclass(frozen=True)
class Report:
    conclusion: list[str]
    remarks: list[str]  # what a reader must know before believing the figures
    tables: list[Table]  # the main one first
    setup: list[str]  # what it takes to repeat the run


class Plot(NamedTuple):
    title: str
    svg: str
    note: str


class Finding(NamedTuple):
    """How much faster the patched server is in one case, and whether that is beyond chance."""

    label: str
    speedup: stats.Estimate
    shown: bool

    @property
    def same(self) -> bool:
        ends = self.speedup.interval
        return not self.shown and bool(ends and 1 - SAME <= ends[0] and ends[1] <= 1 + SAME)


def size(megabytes: int) -> str:
    return f"{megabytes}MB" if megabytes % 1024 else f"{megabytes // 1024}GB"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{0 if value >= 100 or value % 1 == 0 else 1}f}"


def figure(value: float) -> str:
    """With four digits, so that dividing two figures gives the ratio that stands beside them."""
    whole = math.isclose(value, round(value))
    return f"{value:,.{0 if whole else max(0, 3 - math.floor(math.log10(value)))}f}"


def shown(estimate: stats.Estimate) -> bool:
    return bool(estimate.interval and not estimate.interval[0] <= 1 <= estimate.interval[1])


def ratio_cells(estimate: stats.Estimate | None, confirmed: bool = True) -> list[str]:
    """The median, its interval, and the verdict that a reader would draw from that interval."""
    if not estimate or not estimate.interval:
        return [f"{estimate.median:.3f}" if estimate else "none", "none", "?"]
    digits = 3
    while shown(estimate) and any(round(end, digits) == 1 for end in estimate.interval):
        digits += 1  # or the interval would seem to include 1
    median, low, high = (f"{one:.{digits}f}" for one in (estimate.median, *estimate.interval))
    change = f"{float(median) - 1:+.{digits - 2}%}" + ("" if confirmed else " unconfirmed")
    return [median, f"{low} to {high}", change if shown(estimate) else "~"]


def listed(items: Sequence[str], most: int = 6) -> str:
    return "; ".join([*items[:most], *[f"and {len(items) - most} more"] * (len(items) > most)])


def conclude(findings: Sequence[Finding], side: str, against: str) -> Iterator[str]:
    """Where one side is faster, where slower, where the same, and where the run cannot tell."""
    def said(chosen: list[Finding]) -> str:
        return listed([f"by {abs(one.speedup.median - 1):.1%} in {one.label}" for one in chosen])

    ranked = sorted(findings, key=lambda one: one.speedup.median)
    faster = [one for one in reversed(ranked) if shown(one.speedup) and one.speedup.median > 1]
    slower = [one for one in ranked if shown(one.speedup) and one.speedup.median < 1]
    for word, chosen in ("faster", faster), ("slower", slower):
        if sure := [one for one in chosen if one.shown]:
            yield (f"The {side} server is {word} than {against} in {len(sure)} of {len(findings)} "
                   f"cases: {said(sure)}.")
        if unsure := [one for one in chosen if not one.shown]:
            yield (f"The {side} server seems {word} than {against} {said(unsure)}. That is "
                   f"unconfirmed, since one of {len(findings)} cases could stand out by luck.")
        if not chosen:
            yield f"No case shows the {side} server to be {word} than {against}."
    if same := [one.label for one in findings if one.same]:
        yield f"The two servers differ by at most {SAME:.0%} in {listed(same)}."
    if unknown := [one.label for one in findings if not shown(one.speedup) and not one.same]:
        yield f"This run is too short or too noisy to tell which is faster in {listed(unknown)}."


def circumstances(record: Mapping[str, Any], *command: str) -> list[str]:
    """The lines of the set-up that every result file can give."""
    host = record["machine"]
    return [f"Command: {shlex.join(['bench/run.sh', *command, *record['arguments']])}",
            f"Started: {record['started']}",
            f"Machine: {host['cpu']}, {host['cpus']} CPU(s), {host['numa_nodes']} NUMA node(s), "
            f"{host['memory_mb'] / 1024:.0f}GB, Linux {host['kernel']}"]


def _printable(text: str) -> str:
    """So that a name from a user cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _padded(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [[cell.ljust(width) if i == 0 or rows[0][i] in _WORDS else cell.rjust(width)
             for i, (cell, width) in enumerate(zip(row, widths))] for row in rows]


def wrapped(text: str, width: int = 100) -> str:
    return textwrap.fill(_printable(text), width, break_long_words=False, break_on_hyphens=False)


def text(table: Table, width: int = 100) -> str:
    rows = (_printable("  ".join(row).rstrip()) for row in _padded(table.rows))
    return "\n".join(filter(None, [wrapped(table.title, width), *rows, wrapped(table.note, width)]))


def _plain(text: str) -> str:
    """Such that Markdown finds no markup in it."""
    return re.sub(r"([\\`*\[\]<>|&$]|(?<![^\W_])_|_(?![^\W_])|~(?=\S))", r"\\\1",
                  _printable(" ".join(text.split())))


def _markdown(report: Report) -> Iterator[str]:
    """Its paragraphs. Tables are aligned, so that it also reads as plain text in a mail."""
    yield from ["# Benchmark results", *map(_plain, report.conclusion + report.remarks)]
    for table in report.tables:
        heading, *body = _padded([[_plain(cell) for cell in row] for row in table.rows])
        rule = ["-" * (len(cell) - 1) + ("-" if cell.strip() in _WORDS else ":")
                for cell in heading]
        yield f"## {_plain(table.title)}"
        yield "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *body])
        yield _plain(table.note)
    yield from ["## Set-up", "".join(f"- {_plain(line)}\n" for line in report.setup)]


def _section(title: str, body: str, note: str) -> str:
    """Those without a note are small, and stand side by side."""
    if not note:
        return f'<section><h3>{escape(title)}</h3>{body}</section>'
    return f'<h2>{escape(title)}</h2><div>{body}</div><p class="note">{escape(note)}</p>'


def _html_cell(tag: str, cell: str, heading: str) -> str:
    """It lets a browser break what would make the table wider than the window."""
    wraps = len(cell) > _LONG and heading in _WORDS or heading == "verdict" and " " in cell
    styles = " ".join(["left"] * (heading in _WORDS) + ["long"] * wraps)
    opening = f'{tag} class="{styles}"' if styles else tag
    return f"<{opening}>{escape(cell).replace('/', '/<wbr>')}</{tag}>"


def _html_table(table: Table) -> str:
    lines = ("".join(_html_cell(tag, cell, heading) for cell, heading in zip(row, table.rows[0]))
             for tag, row in zip(["th"] + ["td"] * len(table.rows), table.rows))
    return _section(table.title, "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines)
                    + "</table>", table.note)


def _html(report: Report, plots: Sequence[Plot]) -> list[str]:
    """One file that needs no other."""
    images = [_section(plot.title, f'<img alt="{escape(plot.title)}" src="data:image/svg+xml;'
                       f'base64,{base64.b64encode(plot.svg.encode()).decode()}">', plot.note)
              for plot in plots]
    return [_HEAD, *(f'<p class="conclusion">{escape(line)}</p>' for line in report.conclusion),
            *(f'<p class="{"warning" if line.startswith("warning") else "note"}">'
              f"{escape(line)}</p>" for line in report.remarks),
            *images[:1], *map(_html_table, report.tables), *images[1:], "<h2>Set-up</h2><ul>",
            *(f"<li>{escape(line)}</li>" for line in report.setup), "</ul></body></html>\n"]


def publish(file: Path, report: Report, plots: Sequence[Plot] = (), name: str = "") -> None:
    """Print it, and write it beside the result `file`, under that one's name or another."""
    page = file.with_name(f"{name or file.stem}.html")
    page.write_text("\n".join(_html(report, plots)), "utf-8", "replace")
    page.with_suffix(".md").write_text("\n\n".join(_markdown(report)), "utf-8", "replace")
    words = ["\n".join(map(wrapped, lines)) for lines in (report.conclusion, report.remarks)]
    print("\n" + "\n\n".join([*filter(None, words), *map(text, report.tables)]))
    print(f"\nThe report ({page.name}, {page.stem}.md) and the raw figures are in {file.parent}")
