"""Shared by the drop-in tests: the two optimised builds, and servers made from them."""

from __future__ import annotations

import contextlib
import functools
import signal
import sys
import time
import unittest
from pathlib import Path
from typing import Mapping

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import support  # noqa: E402, F401
from bufscale import paths, process  # noqa: E402
from bufscale.build import BuildSpec, ensure_build  # noqa: E402
from bufscale.cluster import Cluster, Install  # noqa: E402

# pgbench's tables at scale 1 are four times this pool.
SETTINGS = {"shared_buffers": "4MB", "fsync": False, "autovacuum": False,
            "bufscale.partitions": 3, "bufscale.numa": "off", "bufscale.evict_lock": "on"}


@functools.lru_cache(maxsize=None)
def stock() -> Install:
    return ensure_build(BuildSpec(patched=False)).install


@functools.lru_cache(maxsize=None)
def patched() -> Install:
    return ensure_build(BuildSpec()).install


def pg_config(install: Install, option: str) -> Path:
    return Path(process.output([install.program("pg_config"), option]))


def client(cluster: Cluster, program: str, *arguments: str | Path) -> str:
    """Run one of the server's own client programs against it."""
    return process.output([cluster.install.program(program), *arguments], env=cluster.env)


def transact(cluster: Cluster) -> None:
    """Run 400 of pgbench's transactions."""
    client(cluster, "pgbench", "--no-vacuum", "--client=4", "--transactions=100")


def contents(cluster: Cluster) -> str:
    """The row count and a digest of each of pgbench's tables."""
    return cluster.sql("".join(
        f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM pgbench_{table} t;"
        for table in ("accounts", "branches", "tellers", "history")))


class TestCase(unittest.TestCase):
    """Has a scratch directory, and leaves no server behind, even when interrupted."""

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult | None:
        # Not addCleanup(), which Ctrl-C skips.
        with contextlib.ExitStack() as self.stack:
            for signum in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(signum) == signal.SIG_DFL:
                    signal.signal(signum, signal.default_int_handler)
                    self.stack.callback(signal.signal, signum, signal.SIG_DFL)
            self.scratch = self.stack.enter_context(paths.scratch_dir())
            result = super().run(result)
        return result

    def cluster(self, install: Install, name: str = "data",
                settings: Mapping[str, object] | None = None) -> Cluster:
        return self.stack.enter_context(
            Cluster(install, self.scratch / name, {**SETTINGS, **(settings or {})}))

    def start(self, cluster: Cluster, install: Install) -> None:
        """Start a server, and make sure that it is the kind meant."""
        cluster.start(install)
        self.assertEqual(
            cluster.sql("SELECT setting FROM pg_settings WHERE name = 'bufscale.partitions'"),
            "" if install == stock() else str(cluster.settings["bufscale.partitions"]))

    def wait_for(self, cluster: Cluster, condition: str) -> None:
        deadline = time.monotonic() + 120
        while cluster.sql(f"SELECT {condition}") != "t":
            self.assertLess(time.monotonic(), deadline, f"still not true: {condition}")
            time.sleep(0.1)
