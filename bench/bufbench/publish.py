"""Print the figures of a saved run, and write its CSV, Markdown and HTML files again."""

from __future__ import annotations

import argparse
import csv
import json
from pathlib import Path
from typing import Iterable, Sequence

from bufscale import packages, paths, process
from bufscale.cli import Failure, run_main, say

from . import conclusion, report, results, summary, tables
from .plan import Case
from .results import Results
from .scaling import page

_CASE = ("workload", "pool_mb", "clients", "protocol", "pin", "cpus")


def _write_csv(file: Path, heading: Sequence[str],
               rows: Iterable[tuple[Case, Sequence[object]]]) -> None:
    with file.open("w", newline="", encoding="utf-8", errors="replace") as sink:
        writer = csv.writer(sink)
        writer.writerow([*_CASE, *heading])
        for case, cells in rows:
            # A spreadsheet would take such text for a formula.
            writer.writerow(f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(
                ("=", "+", "-", "@")) else cell
                for cell in [*(getattr(case, name) for name in _CASE), *cells])


def _csv(directory: Path, saved: Results, rows: Sequence[summary.Row]) -> None:
    _write_csv(directory / "rounds.csv", ["block", "round", "side", "tps"], (
        (saved.plan.cases[one.case], [one.block, i, side, tps]) for one in saved.blocks
        for side, measured in one.sides.items() for i, tps in enumerate(measured.tps)))
    _write_csv(directory / "sides.csv", [
        "side", "tps", *(f"p{p}_us" for p in summary.PERCENTILES), "cpu_us", "miss_ratio",
        "round_spread", "client_spread", "waits", "page_tables_kb", "cold_p99_us", "disk_bytes"], (
        (row.case, [side, one.tps, *one.latency_us, one.cpu_us, one.miss_ratio, one.round_spread,
                    one.client_spread, " ".join(f"{e}={s:.3f}" for e, s in one.waits.items()),
                    one.page_tables_kb,
                    *((one.cold.p99_us, one.cold.disk_bytes) if one.cold else (None, None))])
        for row in rows for side, one in row.sides.items()))
    _write_csv(directory / "ratios.csv", [
        "side", "against", "ratio", "low", "high", "p", "adjusted_p", "different"], (
        (row.case, [one.side, one.against, one.median, *(one.interval or (None, None)), one.p,
                    one.adjusted_p, {"?": "", "~": "no"}.get(one.verdict, "yes")])
        for row in rows for one in row.ratios))


def want_plots() -> None:
    try:
        packages.require(packages.python_module("matplotlib"))
    except Failure as failure:  # the tables do without
        say(f"warning: the report will have no plots: {failure}")


def _plots(file: Path) -> list[report.Plot]:
    if python := packages.python_with("matplotlib"):
        return [report.Plot(*plot) for plot in json.loads(process.output(
            [python, "-m", "bufbench.plots", file.absolute()],
            env={"PYTHONPATH": f"{paths.REPO / 'bench'}:{paths.REPO / 'scripts'}"}))]
    say("report.html has no plots, since Matplotlib is not installed. "
        f"`{process.show(['bench/run.sh', 'report', file.parent])}` adds them, on any machine.")
    return []


def publish(file: Path, saved: Results, rows: Sequence[summary.Row]) -> None:
    _csv(file.parent, saved, rows)
    if saved.plan.cases[0].curve:
        return page.publish(file, saved, rows, _plots(file))
    made = report.Report(list(conclusion.sentences(saved, rows)), list(tables.remarks(saved, rows)),
                         tables.tables(saved.plan, rows), tables.setup(saved))
    report.publish(file, made, _plots(file), "report")


def main() -> None:
    flags = argparse.ArgumentParser(prog="bench/run.sh report", description=__doc__)
    flags.add_argument("directory", type=Path, metavar="DIR", help="or a result file in it")
    file = results.locate(flags.parse_args().directory)
    if not file.exists():  # perhaps another command's
        file = min(file.parent.glob("*.json"), default=file)
    content = results.read(file)
    if "sides" in content:
        if "report" not in content:
            raise Failure(f"{file} holds no report: its run is unfinished, or of an older release.")
        with results.intact(file):
            made = results.convert(report.Report, content["report"], ".report")
        return report.publish(file, made)
    saved = results.load(file)
    if not saved.blocks:
        raise Failure(f"{file} holds no finished round.")
    want_plots()
    publish(file, saved, summary.summarise(saved))


if __name__ == "__main__":
    run_main(main)
