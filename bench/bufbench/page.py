"""report.html: one file that needs no other, and no script."""

from __future__ import annotations

import base64
from html import escape
from pathlib import Path
from typing import NamedTuple, Sequence

from . import report
from .results import Results
from .summary import Row

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Benchmark results</title><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 76em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.6em; font-size: 1.2em }
div { overflow-x: auto } img { max-width: 100% } li { overflow-wrap: anywhere }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; text-align: right; white-space: nowrap }
th { border-bottom: 2px solid #888 } tr:nth-child(even) { background: #f4f5f7 }
.left { text-align: left } .note { color: #555; font-size: 13px; max-width: 60em }
.warning { background: #fff3cd; padding: .4em .7em }
</style></head><body><h1>Benchmark results</h1>"""


class Plot(NamedTuple):
    title: str
    svg: bytes
    note: str


def _section(title: str, body: str, note: str) -> str:
    return f'<h2>{escape(title)}</h2><div>{body}</div><p class="note">{escape(note)}</p>'


def _table(table: report.Table) -> str:
    styles = [' class="left"' if report.flush_left(cell) else "" for cell in table.rows[0]]
    lines = ("".join(f"<{tag}{style}>{escape(cell)}</{tag}>" for cell, style in zip(row, styles))
             for tag, row in zip(["th"] + ["td"] * len(table.rows), table.rows))
    return _section(table.title, "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines)
                    + "</table>", table.note)


def _plot(plot: Plot) -> str:
    return _section(plot.title, f'<img alt="{escape(plot.title)}" src="data:image/svg+xml;base64,'
                    f'{base64.b64encode(plot.svg).decode()}">', plot.note)


def write(file: Path, saved: Results, rows: Sequence[Row], plots: Sequence[Plot]) -> None:
    """Beside the results `file`."""
    *tables, details = report.tables(saved.plan, rows)
    parts = [_HEAD, *(f'<p class="{"warning" if line.startswith("warning") else "note"}">'
                      f"{escape(line)}</p>" for line in report.remarks(saved, rows)),
             *map(_table, tables), *map(_plot, plots), _table(details), "<h2>Set-up</h2><ul>",
             *(f"<li>{escape(line)}</li>" for line in report.setup(saved)), "</ul></body></html>\n"]
    file.with_name("report.html").write_text("\n".join(parts), "utf-8", "replace")
