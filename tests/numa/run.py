#!/usr/bin/env python3
"""Boot the NUMA guests, one at a time, and run their tests. See docs/numa.md."""

from __future__ import annotations

import argparse
import sys
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import support  # noqa: E402

support.run_with_psycopg()

import harness  # noqa: E402
from bufscale import guest, paths  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cli import Failure, run_main, say  # noqa: E402
from bufscale.cluster import Cluster, Install  # noqa: E402
from bufscale.stages.postgres import ASSERTIONS  # noqa: E402

SHORT = ("test_placement.FourNodes.test_normal_pages",
         "test_placement.HugePagesRunShort.test_a_node_loses_its_pages_after_the_start",
         "test_huge_pages.Placement.test_placed_and_back_after_a_crash")
SECONDS_PER_TEST = 300


def all_tests(suite: unittest.TestSuite) -> list[harness.Case]:
    return [test for item in suite for test in
            (all_tests(item) if isinstance(item, unittest.TestSuite) else [item])]


def make_data(install: Install, datadir: Path) -> None:
    """initdb is slow under emulation. The guest can write to its view of what is under /tmp."""
    with Cluster(install, datadir, {"fsync": False}) as cluster:
        cluster.initdb("--wal-segsize=1")
        cluster.start()
        cluster.sql("CREATE EXTENSION bufscale; CREATE EXTENSION pg_buffercache;"
                    " CREATE ROLE ordinary LOGIN")
        harness.pgbench(cluster, "--initialize")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("words", nargs="*", metavar="WORD",
                        help="run only the tests whose names hold one of these")
    parser.add_argument("--set", choices=("short", "long"),
                        help="only the three tests of the default stage, or only the others")
    parser.add_argument("--prefix", type=Path, metavar="DIR",
                        help="the installation to test, instead of our build with assertions")
    parser.add_argument("--stock-prefix", type=Path, metavar="DIR",
                        help="the stock installation to compare with, instead of ours")
    args = parser.parse_args()

    loader = unittest.TestLoader()
    found = all_tests(loader.discover(str(HERE)))
    if loader.errors:
        raise Failure("".join(loader.errors))
    tests = [test for test in found
             if args.set in (None, "short" if test.id() in SHORT else "long")
             and any(word in test.id() for word in args.words or [""])]
    if not tests:
        parser.error("no test matches; there are:\n" + "\n".join(test.id() for test in found))

    install = Install(args.prefix) if args.prefix else ensure_build(ASSERTIONS).install
    env = {"PYTHONPATH": f"{support.REPO / 'scripts'}:{HERE}:{HERE.parent}",
           "BUFSCALE_PREFIX": install.prefix.absolute()}
    if any(test.needs_stock for test in tests):
        stock = (Install(args.stock_prefix) if args.stock_prefix
                 else ensure_build(BuildSpec(patched=False)).install)
        env["BUFSCALE_STOCK_PREFIX"] = stock.program("postgres").parents[1]

    failed = 0
    with paths.scratch_dir(Path("/tmp")) as scratch:
        env["BUFSCALE_DATA"] = scratch / "data"
        make_data(install, scratch / "data")
        for machine, setup in dict.fromkeys((test.machine, test.setup) for test in tests):
            names = [test.id() for test in tests if (test.machine, test.setup) == (machine, setup)]
            say(f"A guest whose nodes have these megabytes and CPUs: {machine}")
            started = time.monotonic()
            failed += 0 != guest.run(
                guest.Guest([guest.Node(*node) for node in machine], setup,
                            timeout=SECONDS_PER_TEST * (1 + len(names)),
                            kernel_args=harness.KERNEL_ARGS.get(machine, "")),
                ["env", *(f"{name}={value}" for name, value in env.items()),
                 sys.executable, HERE / "in_guest.py", *names])
            say(f"That guest took {time.monotonic() - started:.0f} s\n")
    if failed:
        raise Failure(f"tests failed in {failed} of the guests.")
    return 0


if __name__ == "__main__":
    run_main(main)
