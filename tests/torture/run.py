#!/usr/bin/env python3
"""Torture a server with a tiny pool, many clients and faults. See docs/testing.md."""

from __future__ import annotations

import argparse
import collections
import itertools
import math
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Sequence

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import support  # noqa: E402

support.run_with_psycopg()

from bufscale import packages, paths  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cli import Failure, run_main, say  # noqa: E402
from bufscale.cluster import Cluster, Install  # noqa: E402
from torture import errors, operations, plan, schema  # noqa: E402
from torture.round import Round  # noqa: E402

_EXTRA_ROUNDS = 2 * plan.CYCLE  # after the time is up, while something has yet to happen


class Tally:
    """The counts of a run. Those that start at zero must not end there."""

    def __init__(self, io_methods: Sequence[str], settings: Sequence[str]) -> None:
        self.rounds = self.transactions = 0
        self.groups = {title: collections.Counter(dict.fromkeys(names, 0)) for title, names in (
            ("Faults", plan.FAULTS),
            ("I/O methods", io_methods),
            ("Background writers", plan.BGWRITERS),
            ("Operations on the primary", operations.PRIMARY_KINDS),
            ("Operations on the standby", operations.STANDBY_KINDS),
            ("Settings changed", settings),
            ("Marks of hot pages revoked", ("primary", "standby")),
            ("Shrinks by the memory guard", ("primary", "standby")),
            ("Warm starts", ("after a crash", "after a clean stop")),
            ("Expected errors", (errors.CANCEL, errors.INJECTED, errors.EXHAUSTED, errors.OUTAGE)))}

    def add(self, round: Round) -> None:
        self.rounds += 1
        self.transactions += round.load.transactions + round.reads.transactions
        for counter, more in zip(self.groups.values(), (
                [round.plan.fault], [round.plan.io_method], [round.plan.bgwriter],
                round.load.done, round.reads.done, round.settings_changed, round.revocations,
                round.guard_shrinks, round.warm_starts, round.load.errors + round.reads.errors)):
            counter.update(more)

    def missing(self) -> list[str]:
        return [f"{name} ({title.lower()})" for title, counter in self.groups.items()
                for name, count in counter.items() if not count]

    def __str__(self) -> str:
        lines = [f"{'Rounds':<34}{self.rounds:>10,}",
                 f"{'Transactions':<34}{self.transactions:>10,}"]
        for title, counter in self.groups.items():
            lines += [title, *(f"  {name:<32}{count:>10,}" for name, count in counter.items())]
        return "\n".join(lines)


def _make_template(install: Install, datadir: Path) -> tuple[list[str], list[str]]:
    """Make the data that rounds start from. Returns the I/O methods and reloadable settings."""
    with Cluster(install, datadir, {"fsync": False}) as cluster:
        cluster.initdb()
        cluster.start()
        if cluster.sql("SHOW debug_assertions") != "on":
            say(f"warning: {install.prefix} was built without assertions")
        cluster.sql(schema.SQL)
        settings = cluster.sql(f"SELECT name FROM ({operations.RELOADABLE}) s").split()
        io_methods = cluster.sql(
            "SELECT unnest(enumvals) FROM pg_settings WHERE name = 'io_method'").split()
        cluster.stop()
        if "io_uring" in io_methods:
            cluster.settings.update(io_method="io_uring", max_connections=plan.MAX_CONNECTIONS)
            try:
                cluster.start()
            except Failure as failure:
                if "could not setup io_uring queue" not in str(failure):
                    raise
                io_methods.remove("io_uring")
        # A standby must allow as many connections as the data last had.
        cluster.settings.update(io_method="sync", max_connections=plan.SPARE_CONNECTIONS)
        cluster.restart()
    if "io_uring" not in io_methods:
        say("Skipping io_method=io_uring: the build or this machine does not allow it")
    return io_methods, settings


def _run_round(install: Install, template: Path, todo: plan.Plan) -> Round:
    say(f"Round {todo.number}: {todo}")
    with paths.scratch_dir() as directory:
        round = Round(install, template, directory, todo)
        try:
            round.run()
        except Failure as failure:
            kept = Path(tempfile.mkdtemp(prefix=f"torture-{todo.seed}-{todo.number}-"))
            for file in directory.glob("*.*"):
                shutil.copy(file, kept)
            raise Failure(f"round {todo.number} of seed {todo.seed} failed ({todo}):\n{failure}\n"
                          f"Its logs are in {kept}. To run it again: "
                          f"--seed {todo.seed} --round {todo.number}") from None
    return round


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/test torture", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1.5, metavar="N",
                        help="start rounds for so long, and until everything has happened once "
                             "(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), metavar="S",
                        help="decides the rounds (default: random)")
    parser.add_argument("--round", type=int, metavar="R",
                        help="repeat only this round of the seed")
    parser.add_argument("--prefix", type=Path, metavar="DIR",
                        help="an installation to use instead of the patched assertion build")
    args = parser.parse_args(argv)
    if not 0 <= args.minutes < math.inf:
        parser.error("--minutes must be 0 or more")
    if args.round is not None and args.round < 1:
        parser.error("--round must be 1 or more")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse(argv)
    packages.require(packages.program("gdb"))
    install = (Install(args.prefix.resolve()) if args.prefix
               else ensure_build(BuildSpec(assertions=True)).install)
    say(f"Torture with seed {args.seed}")
    deadline = time.monotonic() + 60 * args.minutes
    with paths.scratch_dir() as scratch:
        io_methods, settings = _make_template(install, scratch / "template")
        tally = Tally(io_methods, settings)
        overtime = 0
        for number in itertools.repeat(args.round) if args.round else itertools.count(1):
            tally.add(_run_round(install, scratch / "template",
                                 plan.make(args.seed, number, io_methods)))
            if time.monotonic() >= deadline:
                overtime += 1
                if args.round or not tally.missing() or overtime > _EXTRA_ROUNDS:
                    break
    print(tally)
    if tally.missing() and not args.round:
        raise Failure(f"with seed {args.seed}, never happened: {', '.join(tally.missing())}")
    print(f"Torture passed with seed {args.seed}")
    return 0


if __name__ == "__main__":
    run_main(main)
