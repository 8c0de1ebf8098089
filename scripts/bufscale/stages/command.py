"""Run the tests: the default stages, or with --full all of them, or the ones named."""

from __future__ import annotations

import argparse
import math
import re
import time
from functools import partial
from pathlib import Path
from typing import Sequence

from .. import patches, paths, process
from . import container, lint, package, postgres, programs, roots, runner, skips, stamps, switch
from .runner import FAILED, PASSED, SKIPPED, Stage

_SHORT_TORTURE = ("--minutes=1", "--seed=1")


def _default_stages(torture_flags: Sequence[str], torture_minutes: float) -> list[Stage]:
    # A limit, in minutes, allows for a cold cache: run alone, a stage builds what it needs.
    return [
        Stage("lint", "pgindent, cppcheck, perlcritic, shellcheck, flake8, mypy", 10,
              lint.check, lint.prepare),
        Stage("series", "patches/ applies, and agrees with src/ and contrib/", 5,
              programs.series, postgres.prepare),
        Stage("lookup", "the lock-free lookup: properties, a threaded stress test, a spin model",
              15, programs.lookup, programs.prepare_lookup),
        Stage("build", "the assertion build draws no compiler warning", 20,
              postgres.compiles, postgres.prepare),
        # After a build, since some of these tests need a server and build none.
        Stage("scripts", "the tests of scripts/ and bench/", 20,
              programs.scripts, programs.prepare_scripts),
        Stage("layout", "the code forms layers, and the patches are small and stand in order", 20,
              programs.layout, postgres.prepare),
        Stage("promises", "what earlier releases offered and stored still works", 20,
              programs.promises, postgres.prepare),
        Stage("monitoring", "monitoring/, with Prometheus's exporter and promtool", 20,
              programs.monitoring, postgres.prepare),
        Stage("regress", "PostgreSQL's regression suite", 25, postgres.regress, postgres.prepare),
        Stage("isolation", "PostgreSQL's isolation suite", 25,
              postgres.isolation, postgres.prepare),
        Stage("read-ahead", "both suites again, with reading ahead forced on", 30,
              postgres.read_ahead, postgres.prepare),
        Stage("ours", "the series' regression and TAP tests", 25, postgres.ours, postgres.prepare),
        Stage("numa", "placement, in a guest with four nodes", 25,
              partial(programs.numa, "short"), programs.prepare_numa),
        Stage("torture", "concurrent load and faults on a tiny pool", 25 + torture_minutes,
              partial(programs.torture, torture_flags), programs.prepare_torture,
              notes=r"^(Rounds|Transactions|Torture passed)"),
        Stage("dropin", "stock and patched share data, WAL and extension binaries", 30,
              programs.dropin, programs.prepare_dropin),
        Stage("bench", "a smoke run of bench/run.sh", 30, programs.bench,
              programs.prepare_bench),
    ]


def _full_stages(force: bool) -> list[Stage]:
    whole = [
        Stage("world-server", "make check-world: src/test", 30,
              partial(postgres.world, server=True), postgres.prepare, "check-world"),
        Stage("world-rest", "make check-world: contrib, programs, interfaces, languages", 30,
              partial(postgres.world, server=False), postgres.prepare, "check-world"),
        Stage("meson", "the meson build, and our tests", 30,
              postgres.meson, postgres.prepare_meson),
        Stage("no-libnuma", "a build without libnuma: make check, and our tests", 30,
              postgres.no_libnuma, postgres.prepare),
        Stage("sanitizers", "our tests under ASan and UBSan", 30,
              postgres.sanitizers, postgres.prepare),
    ]
    numa = Stage("numa-long", "placement, pinning and refused calls, in guests of four shapes", 60,
                 partial(programs.numa, "long"), programs.prepare_numa)
    numa_code = [*paths.REPO.glob("tests/numa/*.py"), paths.REPO / "tests/database.py",
                 *paths.REPO.glob("scripts/bufscale/guest*")]
    debs = [
        Stage("package-install", "the .deb in a fresh root: install, serve, extend, remove", 45,
              package.trial, package.prepare, "package"),
        Stage("package-switch", "bufscale-cluster, on Debian's own cluster in use", 60,
              switch.clusters, roots.prepare, "package"),
        Stage("package-patroni", "a rolling switch and the way back, under Patroni", 60,
              switch.patroni, roots.prepare, "package"),
        Stage("package-extensions", "Debian's PostGIS, pgvector, pgBackRest and more, at work", 60,
              switch.extensions, roots.prepare, "package", notes="^Tried "),
        Stage("package-container", "the Containerfile, on a stand-in for the official image", 60,
              container.trial, container.prepare, "package"),
    ]
    # The longest prefix is the whole series, which build, regress and ours cover.
    return [stamps.once(stage, force) for stage in whole] + [
        stamps.once(numa, force, code=numa_code), *debs] + [
        stamps.once(Stage(f"prefix-{n}", f"up to patch {n}: no warning, make check, its tests", 30,
                          partial(postgres.prefix, n), postgres.prepare, "prefixes"), force, n)
        for n in range(1, len(patches.patch_files()))]


def _judge(stage: Stage, outcome: str, log: Path, strict: bool) -> tuple[str, list[str]]:
    """The outcome once the skips are counted, and the lines to show under it."""
    whole_log = f"The whole log is {log}"
    if outcome == FAILED:
        return FAILED, [*process.tail(log, 50).splitlines(), whole_log]
    text = log.read_text(errors="replace")
    skipped = ([skips.Skipped(stage.name, process.tail(log, 1))] if outcome == SKIPPED
               else list(dict.fromkeys(skips.in_log(stage.name, text))))
    if strict and (refused := [one for one in skipped if not one.allowed]):
        stamps.forget(stage.name)
        return FAILED, [*(f"skipped {one.test}: {one.reason}" for one in refused),
                        "--strict allows only the skips in scripts/bufscale/stages/skips.py.",
                        whole_log]
    if outcome == SKIPPED:
        return SKIPPED, [skipped[0].reason]
    return PASSED, [*(f"skipped {one.test}: {one.reason}" for one in skipped),
                    *(line for line in text.splitlines()
                      if stage.notes and re.search(stage.notes, line))]


def run_stages(stages: Sequence[Stage], logs: Path, strict: bool = False) -> int:
    """Run every stage, whatever became of the others, and return the exit status."""
    for prepare in dict.fromkeys(stage.prepare for stage in stages):
        prepare()
    logs.mkdir(parents=True, exist_ok=True)
    print(f"The logs are in {logs}")
    names: dict[str, list[str]] = {PASSED: [], FAILED: [], SKIPPED: []}
    for stage in stages:
        log, started = logs / f"{stage.name}.log", time.monotonic()
        print(f"{stage.name:19}", end="", flush=True)
        outcome, details = _judge(stage, runner.run(stage, log), log, strict)
        names[outcome].append(stage.name)
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        print(f"{'FAILED' if outcome == FAILED else outcome:8}{minutes:3}:{seconds:02}")
        for line in details:
            print(f"    {line}")
    if names[FAILED]:  # their own lines may be far above
        print("Failed:", *names[FAILED])
    print(", ".join(f"{len(those)} {outcome}" for outcome, those in names.items()))
    return 1 if names[FAILED] else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/test", description=__doc__, allow_abbrev=False,
                                     epilog="docs/testing.md describes the stages.")
    add = parser.add_argument
    add("names", nargs="*", metavar="STAGE", help="a stage, or a group of them, from --list")
    add("--list", action="store_true", help="show the stages")
    add("--full", action="store_true", help="run the long stages too")
    add("--force", action="store_true", help="run a long stage that has passed on the same tree")
    add("--strict", action="store_true",
        help="fail a stage that skips a test, unless stages/skips.py allows that skip, as in CI")
    add("--fix", action="store_true",
        help="lint: instead of checking, apply pgindent to the C files that the work tree "
             "postgres/ adds to PostgreSQL, and to those under tests/")
    add = parser.add_argument_group(
        "torture", f"Passed on to the torture program, in place of {' '.join(_SHORT_TORTURE)}."
    ).add_argument
    add("--minutes", type=float, metavar="N", help="how long to run")
    add("--seed", type=int, metavar="S", help="decides the rounds")
    add("--round", type=int, metavar="R", help="repeat only this round of the seed")
    add("--prefix", type=Path, metavar="DIR", help="an installation to use instead of ours")
    return parser


def main() -> int:
    parser = _parser()
    args = parser.parse_intermixed_args()
    if args.minutes is not None and not 0 <= args.minutes < math.inf:
        parser.error("--minutes must be 0 or more")
    torture_flags = [f"--{name}={value}" for name in ("minutes", "seed", "round", "prefix")
                     if (value := getattr(args, name)) is not None]
    default = _default_stages(torture_flags or _SHORT_TORTURE, args.minutes or 0)
    full = _full_stages(args.force)

    if args.list:
        for title, stages in (("Default stages:", default), ("Added by --full:", full)):
            print(title)
            for stage in stages:
                group = f" (group {stage.group})" if stage.group else ""
                print(f"  {stage.name:19}{stage.summary}{group}")
        return 0

    if args.names and args.full:
        parser.error("give --full or the names of stages, not both")
    chosen = {} if args.names else {stage.name: stage for stage in default + full * args.full}
    for name in args.names:
        matches = {stage.name: stage for stage in default + full
                   if name and name in (stage.name, stage.group)}
        if not matches:
            parser.error(f"there is no stage {name!r}; --list shows them")
        chosen.update(matches)
    if torture_flags and "torture" not in chosen:
        parser.error(f"{torture_flags[0]} is for the torture stage")
    if args.fix:
        if args.names != ["lint"]:
            parser.error("--fix goes with the lint stage alone")
        lint.fix()
        return 0
    return run_stages(list(chosen.values()), paths.REPO / "results/test", args.strict)
