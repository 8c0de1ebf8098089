"""What every command does around its measuring: builds, progress, results and report.

    args = options.Parser(...).parse_args()
    with command.Run(args, "example") as run:
        run.announce("what it will do")
        builds = run.build()
        run.record["rounds"] = rounds = []
        for step in run.steps(steps, label):
            rounds.append(measure(step, run.scratch))
        run.finish(summary, tables)

That leaves example.json, example.md and example.html in the output directory.
"""

from __future__ import annotations

import contextlib
import shutil
import sys
import time
from argparse import Namespace
from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence, TypeVar

from bufscale import paths, process
from bufscale.cli import Failure, StatusLine, clock, say
from bufscale.cluster import Install

from . import machine, report, results, sides
from .sides import Build

_Step = TypeVar("_Step")


def settings_of(args: Namespace, names: Sequence[str]) -> dict[str, dict[str, str]]:
    """What --set gives each side. "baseline" stands for the first, whatever its name."""
    settings: dict[str, dict[str, str]] = {name: {} for name in names}
    for side, name, value in sorted(args.set or [], key=lambda one: bool(one[0])):
        if side not in (None, "baseline", *names):
            raise Failure(f"--set {side}:{name}: the sides are {', '.join(names)}.")
        for chosen in [names[0] if side == "baseline" else side] if side else names:
            settings[chosen][name] = value
    return settings


def has_header(install: Install, name: str) -> bool:
    """Whether a server has the patch that adds this header."""
    headers = process.output([install.program("pg_config"), "--includedir-server"])
    return Path(headers, name).exists()


def copy_module(name: str, home: Path) -> None:
    """Copy the sources of a server module in bench/ to where it can be built and loaded."""
    shutil.copytree(paths.REPO / "bench" / name, home, copy_function=shutil.copyfile)
    home.chmod(0o755)


def make(install: Install, home: Path, target: str) -> None:
    """Build in such a copy, for one server."""
    process.run(["make", "-s", f"PG_CONFIG={install.program('pg_config')}", "with_llvm=no",
                 "autodepend=", target], cwd=home, env={"MAKEFLAGS": "", "MAKELEVEL": "0"})


class Run(contextlib.ExitStack):
    """One run of a command. `record` is the content of its result file."""

    def __init__(self, args: Namespace, name: str, file: Path | None = None) -> None:
        """`file` is that of an earlier run, to go on with."""
        super().__init__()
        self._args, self._name, self._file = args, name, file
        if not file:
            results.check_unused(args.out, f"{name}.json")
        self.record: dict[str, Any] = {
            "started": results.now(), "arguments": sys.argv[1:], "machine": machine.describe(),
            "summary": None, "other_cpus": 0}

    @cached_property
    def scratch(self) -> Path:
        return self.enter_context(paths.scratch_dir())

    @cached_property
    def settings(self) -> dict[str, dict[str, str]]:
        """Of the two sides that build() makes."""
        return settings_of(self._args, ["baseline" if self._args.baseline else "stock", "patched"])

    @property
    def file(self) -> Path:
        self._file = self._file or results.new_file(self._args.out, f"{self._name}.json")
        return self._file

    def announce(self, *plan: str) -> None:
        """A dry run ends here."""
        for line in [*plan, *(f"notice: {line}" for line in machine.advice())]:
            say(line)
        if self._args.dry_run:
            sys.exit()

    def build(self, major: int | None = None) -> list[Build]:
        """The baseline and the patched server, which may have to be of a major version."""
        settings = self.settings
        builds = sides.prepare(self._args.baseline, self._args.patched, self._args.source, False)
        sides.check_major(builds, major)
        sides.try_settings(builds, settings, self.scratch)
        self.record["sides"] = {build.name: {**build.describe(), "settings": settings[build.name]}
                                for build in builds}
        return builds

    def steps(self, steps: Sequence[_Step], label: Callable[[_Step], str],
              work: Callable[[_Step], float] = lambda _: 1) -> Iterator[_Step]:
        """Show the progress, and save after each step. No process may outlast its step."""
        load, began = machine.Load(), time.monotonic()
        done, total, before = 0.0, sum(map(work, steps)), self.record["other_cpus"]
        with StatusLine() as line:
            for step in steps:
                left = (time.monotonic() - began) * (total / done - 1) if done else 0
                line.show(f"[{'#' * int(20 * done / total):.<20}] {label(step)}"
                          + (f"; about {clock(left)} left" if done else ""))
                yield step
                done += work(step)
                self.record["other_cpus"] = max(before, load.others())
                results.save(self.file, self.record, indent=None)  # indenting is slow

    def finish(self, summary: object, tables: Sequence[report.Table],
               conclusion: Sequence[str] = (), remarks: Sequence[str] = ()) -> None:
        """The file keeps the report too, so that `bench/run.sh report` can draw it again."""
        self.record["summary"] = summary
        self.record["report"] = made = report.Report(
            list(conclusion), [*remarks, *machine.disturbed(self.record["other_cpus"])],
            list(tables), report.circumstances(results.shareable(self.record), self._name))
        results.save(self.file, self.record)
        report.publish(self.file, made)
