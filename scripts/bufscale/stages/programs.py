"""The stages that run this repository's own test programs."""

from __future__ import annotations

import platform
import sys
from typing import Sequence

from .. import guest_image, packages, paths, process
from ..cli import Failure
from ..paths import REPO
from . import postgres, prometheus
from .runner import Skip, call

_PYTHONPATH = f"{REPO / 'scripts'}:{REPO / 'tests'}"
LOOKUP_NEEDS = (packages.program("spin"),
                packages.header("urcu/rculfhash.h", "liburcu-dev", "userspace-rcu-devel"))
PSYCOPG = packages.python_module("psycopg", "python3-psycopg3")
_NEON_NEEDS = (
    packages.program("qemu-aarch64", "qemu-user"),
    packages.Need("a C compiler for Arm", lambda: process.succeeds(
        ["aarch64-linux-gnu-gcc", "-E", "-"], input="#include <stdio.h>\n"),
        "gcc-aarch64-linux-gnu libc6-dev-arm64-cross", ""))


def _unittest(directory: str) -> process.Command:
    if not any((REPO / directory).glob("test*.py")):  # unittest would call that a success
        raise Failure(f"there is no test in {directory}/.")
    return [sys.executable, "-m", "unittest", "discover", "-v", "-s", REPO / directory]


def _prepare_guest() -> None:
    postgres.prepare()
    if not guest_image.obstacle():
        packages.require(*guest_image.NEEDS, packages.program("numactl"))


def prepare_scripts() -> None:
    _prepare_guest()
    packages.require(packages.program("zstd"))
    if packages.on_debian():  # Ubuntu's Chromium is a snap, which cannot read the tests' files
        packages.require(packages.program("chromium"),
                         packages.program("dpkg-shlibdeps", "dpkg-dev"))


def prepare_numa() -> None:
    _prepare_guest()
    packages.require(PSYCOPG)


def prepare_torture() -> None:
    postgres.prepare()
    packages.require(packages.program("gdb"), PSYCOPG)


def prepare_dropin() -> None:
    postgres.prepare()
    packages.require(packages.program("abidiff", "abigail-tools", "libabigail"))


def prepare_lookup() -> None:
    postgres.prepare()
    packages.require(*LOOKUP_NEEDS)
    if packages.on_debian() and platform.machine() == "x86_64":
        packages.require(*_NEON_NEEDS)


def prepare_bench() -> None:
    postgres.prepare()
    packages.require(*LOOKUP_NEEDS, packages.program("sysbench"))


def series() -> None:
    call([REPO / "scripts/series", "check"])


def layout() -> None:
    call(_unittest("tests/series"), cwd=REPO)


def promises() -> None:
    call(_unittest("tests/promises"), cwd=REPO)


def monitoring() -> None:
    if obstacle := prometheus.obstacle():
        raise Skip(obstacle)
    call(_unittest("tests/monitoring"), cwd=REPO)


def scripts() -> None:
    call(_unittest("tests"), cwd=REPO)


def lookup() -> None:
    call(_unittest("tests/lookup"), cwd=REPO)


def dropin() -> None:
    call(_unittest("tests/dropin"), cwd=REPO, env={"PYTHONPATH": _PYTHONPATH})


def numa(tests: str) -> None:
    if obstacle := guest_image.obstacle():
        raise Skip(obstacle)
    call([sys.executable, REPO / "tests/numa/run.py", f"--set={tests}"])


def torture(flags: Sequence[str]) -> None:
    call([sys.executable, REPO / "tests/torture/run.py", *flags])


def bench() -> None:
    call(_unittest("tests/bench"), cwd=REPO, env={"PYTHONPATH": _PYTHONPATH})
    with paths.scratch_dir() as scratch:
        call([REPO / "bench/run.sh", "--quick", "--rounds=6", "--out", scratch / "results"])
        (scratch / "loop.lis").write_text("0 100 0 0\n" * 3)
        call([REPO / "bench/run.sh", "micro", "--case=*", "--pool=16MB", "--blocks=1", "--rounds=1",
              "--trace", scratch / "loop.lis", "--trace-pools=64", "--out", scratch / "micro"])
        call([REPO / "bench/run.sh", "resize", "--case=hot-set", "--pool=256MB",
              "--out", scratch / "resize"])
