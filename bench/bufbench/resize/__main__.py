"""Shrink and grow the patched server's pool under load, and measure what that takes."""

from __future__ import annotations

import argparse
import sys
from typing import Sequence

from bufscale.cli import run_main, say
from bufscale.cluster import Cluster

from .. import command, options, room
from ..machine import MB
from ..options import ListOf, Number, OneOf, Size
from ..report import size
from ..sides import STOCK_MAJOR
from . import tables
from .cases import CASES, Cases
from .server import Server


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = options.Parser("bench/run.sh resize", __doc__, "performance")
    flags.add("--case", ListOf(OneOf(CASES)), "LIST", "all, unless given", action="extend")
    flags.add("--pool", Size(256), "SIZE", "the large size; the small one is an eighth", "2GB")
    flags.add("--duration", Number(1, 600), "SECONDS", "of load at each size", 10)
    return flags.parse_args(argv)


def main() -> int:
    args = parse(sys.argv[1:])
    chosen = [case for case in CASES if case in (args.case or CASES)]
    with command.Run(args, "resize") as run:
        room.require_memory(3 * args.pool * MB)
        room.require_disk(run.scratch, 3 * args.pool * MB)
        run.announce(f"Resizing between {size(args.pool)} and {size(args.pool // 8)}: "
                     + ", ".join(chosen))
        baseline, patched = run.build(STOCK_MAJOR)
        cluster = run.enter_context(Cluster(patched.install, run.scratch / "data"))
        server = Server(cluster, run.settings, args.pool)
        say(f"Loading pgbench's tables at scale {server.scale}")
        server.load(patched)
        cases = Cases(server, baseline, patched, args.duration)
        figures = cases.figures
        run.record.update(pool_mb=args.pool, duration=args.duration, summary=figures)
        for case in run.steps(chosen, str):
            cases.run(case)
            cluster.stop()
        run.finish(figures, tables.tables(figures), tables.conclusion(figures))
    return 1 if figures.missed() else 0


if __name__ == "__main__":
    run_main(main)
