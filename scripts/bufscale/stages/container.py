"""The stage package-container: the Containerfile, built and run on a stand-in for its base."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from .. import files, packages, paths, process, source
from ..cli import Failure
from . import roots, suite
from .runner import call

_TESTS = paths.REPO / "tests/package"
_NEWER_SERVER = files.Content(b"#!/bin/sh\necho 'postgres (PostgreSQL) 18.100'\n", executable=True)


def prepare() -> None:
    roots.prepare()
    if not roots.obstacle():
        packages.require(packages.program("buildah"), packages.program("ip", "iproute2"))


def _use_storage(scratch: Path) -> None:
    """Keep buildah away from the system's images, and to what also works inside a container."""
    (settings := scratch / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{scratch}/images"\nrunroot = "{scratch}/run"\n')
    os.environ.update(CONTAINERS_STORAGE_CONF=str(settings), BUILDAH_ISOLATION="chroot")


def _isolated(command: process.Command, network: bool) -> process.Command:
    """Containers see the command's /dev/shm, so that has the size which Docker gives it."""
    steps = ["mount -t tmpfs -o size=64m shm /dev/shm", *([] if network else ["ip link set lo up"]),
             process.show(command), "exit"]
    return roots.contained("--mount-proc", "sh", "-ec", "; ".join(steps), network=network)


def _build(tag: str, *arguments: str | Path) -> process.Command:
    return _isolated(["buildah", "build", "--pull-never", f"--tag={tag}",
                      f"--volume={suite.downloads('container')}:{suite.DOWNLOADS}", *arguments],
                     network=True)


def _recipe(tag: str, volume: str) -> process.Command:
    tree = source.ensure_source().directory
    return _build(tag, "--build-arg=BASE=stand-in",
                  f"--build-arg=SOURCE=--source={suite.SOURCES}/{tree.name}",
                  f"--volume={tree.parent}:{suite.SOURCES}", f"--volume={volume}", paths.REPO)


def _refuses_a_newer_base(scratch: Path) -> None:
    files.write(scratch / "newer", _NEWER_SERVER)
    result = process.run(_recipe("older", f"{scratch}/newer:/usr/lib/postgresql/18/bin/postgres"),
                         check=False)
    if result.returncode == 0 or "the base image has PostgreSQL 18.100" not in result.stderr:
        raise Failure(f"a newer base was not refused:\n{result.stdout}{result.stderr}")


def trial() -> None:
    with suite.fresh_root("container") as root:
        scratch = root.path.parent
        _use_storage(scratch)
        shutil.copy(_TESTS / "stand-in/entry-point.sh", root.path / "usr/local/bin")
        call(_build("stand-in", f"--file={_TESTS}/stand-in/Containerfile", root.path))
        _refuses_a_newer_base(scratch)
        with suite.kept_root() as kept:  # whose build spares the recipe the compiling
            call(_recipe("bufscale", f"{kept.path}{suite.BUILDS}:{suite.BUILDS}"))
        call(_isolated([sys.executable, "-m", "unittest", "-v", "test_container"], network=False),
             cwd=_TESTS, env={"BUFSCALE_SCRATCH": str(scratch)})
