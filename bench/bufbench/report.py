"""Any command's report, for the terminal, Markdown and HTML alike."""

from __future__ import annotations

import base64
import re
import shlex
import textwrap
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from . import stats

SAME = 0.02  # an interval that stays this close to 1 shows that there is no difference to speak of
VERDICTS = ("The verdict gives the ratio as a change in percent, or ~ if the difference may be "
            "noise, or ? if the run is too short to tell.")
INTERVALS = f"{VERDICTS} A verdict needs at least {stats.MIN_BLOCKS} starts of each server."

_AGREEMENT = 0.03
# The columns that are flush left
_WORDS = ("workload", "case", "load", "script", "side", "against", "protocol", "pin", "waits",
          "top waits", "line", "cache line", "structure", "measure", "phase", "goal", "note")
# The policy forbids scripts and any request, whatever a name from a user might hold.
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Benchmark results</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 76em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.6em; font-size: 1.2em } p, li { max-width: 60em; overflow-wrap: anywhere }
div { overflow-x: auto } img { max-width: 100% }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; text-align: right; white-space: nowrap }
th { border-bottom: 2px solid #888 } tr:nth-child(even) { background: #f4f5f7 }
.left { text-align: left } .note { color: #555; font-size: 13px } .conclusion { font-size: 17px }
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


def shown(estimate: stats.Estimate) -> bool:
    return bool(estimate.interval and not estimate.interval[0] <= 1 <= estimate.interval[1])


def ratio_cells(estimate: stats.Estimate | None, verdict: str | None = None) -> list[str]:
    """The median, its interval and a verdict, which is the interval's own unless given."""
    if not estimate or not estimate.interval:
        return [f"{estimate.median:.3f}" if estimate else "none", "none", "?"]
    return [f"{estimate.median:.3f}", "{:.3f} to {:.3f}".format(*estimate.interval),
            verdict or (f"{estimate.median - 1:+.1%}" if shown(estimate) else "~")]


def disagreement(above: float, below: float, ratio: float) -> str:
    """A row's note, if its two medians do not give its median ratio."""
    if abs(above - below * ratio) <= _AGREEMENT * above:
        return ""
    return f"unsteady: the ratio of the medians is {above / below:.2f}"


def noted(title: str, rows: list[list[str]], note: str) -> Table:
    """Of rows that end in a disagreement(). That column is left out if it is empty."""
    if not any(row[-1] for row in rows[1:]):
        return Table(title, [row[:-1] for row in rows], note)
    return Table(title, rows, f"{note} In an unsteady row the figures drifted during the run, so "
                 "dividing the two medians does not give the ratio. Trust the ratio: it compares "
                 "measurements that were taken back to back.")


def listed(items: Sequence[str], most: int = 6) -> str:
    return "; ".join([*items[:most], *[f"and {len(items) - most} more"] * (len(items) > most)])


def conclude(findings: Sequence[Finding], side: str, against: str) -> Iterator[str]:
    """Where one side is faster, where slower, where the same, and where the run cannot tell."""
    def said(chosen: list[Finding]) -> str:
        return listed([f"by {abs(one.speedup.median - 1):.1%} in {one.label}" for one in chosen])

    ranked = sorted(findings, key=lambda one: one.speedup.median)
    faster = [one for one in reversed(ranked) if one.shown and one.speedup.median > 1]
    slower = [one for one in ranked if one.shown and one.speedup.median < 1]
    for word, chosen in ("faster", faster), ("slower", slower):
        yield (f"The {side} server is {word} than {against} in {len(chosen)} of {len(findings)} "
               f"cases: {said(chosen)}." if chosen else
               f"No case shows the {side} server to be {word} than {against}.")
    if same := [one.label for one in findings if one.same]:
        yield f"The two servers differ by at most {SAME:.0%} in {listed(same)}."
    if unknown := [one.label for one in findings if not one.shown and not one.same]:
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


def _wrapped(text: str) -> str:
    return textwrap.fill(_printable(text), 100, break_long_words=False, break_on_hyphens=False)


def text(table: Table) -> str:
    return "\n".join([table.title, *(_printable("  ".join(row).rstrip())
                                     for row in _padded(table.rows)), _wrapped(table.note)])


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
    return f'<h2>{escape(title)}</h2><div>{body}</div><p class="note">{escape(note)}</p>'


def _html_table(table: Table) -> str:
    styles = [' class="left"' if cell in _WORDS else "" for cell in table.rows[0]]
    lines = ("".join(f"<{tag}{style}>{escape(cell)}</{tag}>" for cell, style in zip(row, styles))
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
    words = ["\n".join(map(_wrapped, lines)) for lines in (report.conclusion, report.remarks)]
    print("\n" + "\n\n".join([*filter(None, words), *map(text, report.tables)]))
    print(f"\nThe report ({page.name}, {page.stem}.md) and the raw figures are in {file.parent}")
