"""The stages package-switch and package-patroni: tests/package, beside Debian's PostgreSQL 18.

They need a release of Debian that has it, and a package that was built on that release.
"""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from .. import apt_source, paths, source
from . import roots
from .runner import Skip, call

_SUITE = "forky"
_PROJECT = {"/project": paths.REPO}


def _build(target: Path) -> None:
    """Make the package in a root that is kept, so that the next build is incremental."""
    home = paths.cache_dir() / "roots"
    sources = source.ensure_source().directory.parent
    root = roots.Root(home / _SUITE, {**_PROJECT, "/var/cache/bufscale/sources": sources})
    with paths.locked(home / "lock"):
        if not root.complete:
            shutil.rmtree(root.path, ignore_errors=True)
            root.bootstrap(_SUITE)
        before = root.run("dpkg-query -W | cksum")
        root.run("apt-get update -q; apt-get dist-upgrade -qy", network=True)
        if root.run("dpkg-query -W | cksum") != before:  # make does not see the system's headers
            root.run("rm -rf /var/cache/bufscale/builds")
        root.install("python3")
        call(root.command("rm -rf /out; /project/scripts/package --yes --only deb --out /out",
                          network=True))
        shutil.copy(next((root.path / "out").iterdir()), target)


@contextlib.contextmanager
def _fresh_root(*names: str) -> Iterator[roots.Root]:
    """A root with Debian's server, our package and the packages `names`."""
    if obstacle := roots.obstacle():
        raise Skip(obstacle)
    if apt_source.distribution().name != "debian":
        raise Skip("this system's mirror is not Debian's")
    # Not in /tmp, which may forbid programs and devices.
    with tempfile.TemporaryDirectory(prefix="package-", dir=paths.cache_dir()) as scratch:
        root = roots.Root(Path(scratch) / "root", _PROJECT)
        root.bootstrap(_SUITE)
        _build(root.path / "root/ours.deb")
        root.install("postgresql-18", "postgresql-18-cron", "/root/ours.deb", *names)
        yield root


def _tests(root: roots.Root, name: str) -> None:
    call(root.command(f"cd /project/tests/package; python3 -m unittest -v {name}"))


def clusters() -> None:
    with _fresh_root("postgresql-18-jit", "postgresql-plperl-18", "postgresql-plpython3-18",
                     "postgresql-pltcl-18", "postgresql-18-wal2json", "hunspell-en-us", "gcc",
                     "make", "libc6-dev") as root:
        root.install("--download-only", "postgresql-18-pgvector")  # for after the switch
        _tests(root, "test_clusters")


def patroni() -> None:
    with _fresh_root("patroni", "python3-etcd", "etcd-server", "iproute2") as root:
        _tests(root, "test_patroni")
