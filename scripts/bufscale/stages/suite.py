"""Roots of a release of Debian that has PostgreSQL 18, and our package, built on that release."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from .. import apt_source, paths, source
from . import roots
from .runner import Skip, call

_NAME = "forky"
_PROJECT = {"/project": paths.REPO}  # as in the Containerfile, so that both use one build
BUILDS, SOURCES = "/var/cache/bufscale/builds", "/var/cache/bufscale/sources"
DOWNLOADS = "/var/cache/apt/archives"


def downloads(stage: str) -> Path:
    """Where apt keeps a stage's packages for its next run. Two apts cannot share the place."""
    directory = paths.cache_dir() / "downloads" / stage
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextlib.contextmanager
def kept_root() -> Iterator[roots.Root]:
    """The root that is kept, so that the next build is incremental. It is locked and up to date."""
    home = paths.cache_dir() / "roots"
    root = roots.Root(home / _NAME,
                      {**_PROJECT, SOURCES: source.ensure_source().directory.parent})
    with paths.locked(home / "lock"):
        if not root.complete:
            shutil.rmtree(root.path, ignore_errors=True)
            root.bootstrap(_NAME)
        before = root.run("dpkg-query -W | cksum")
        root.run("apt-get update -q; apt-get dist-upgrade -qy", network=True)
        if root.run("dpkg-query -W | cksum") != before:  # make does not see the system's headers
            root.run(f"rm -rf {BUILDS}")
        root.run(f"mkdir -p {BUILDS}")
        yield root


def build_package(target: Path) -> None:
    with kept_root() as root:
        root.install("python3")
        call(root.command("rm -rf /out; /project/scripts/package --yes --only deb --out /out",
                          network=True))
        shutil.copy(next(root.path.glob("out/bufscale-18_*.deb")), target)


@contextlib.contextmanager
def fresh_root(stage: str) -> Iterator[roots.Root]:
    """A minimal root, in a directory of its own that is removed with it."""
    if obstacle := roots.obstacle():
        raise Skip(obstacle)
    if apt_source.distribution().name != "debian":
        raise Skip("this system's mirror is not Debian's")
    # Not in /tmp, which may forbid programs and devices.
    with tempfile.TemporaryDirectory(prefix="package-", dir=paths.cache_dir()) as scratch:
        root = roots.Root(Path(scratch) / "root", {**_PROJECT, DOWNLOADS: downloads(stage)})
        root.bootstrap(_NAME)
        root.run("apt-get autoclean -q")
        yield root
