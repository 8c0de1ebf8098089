"""The stages that run tests/package beside Debian's PostgreSQL 18 and its extensions."""

from __future__ import annotations

import contextlib
from typing import Iterator

from . import roots, suite
from .runner import call


@contextlib.contextmanager
def _installed(stage: str, *names: str) -> Iterator[roots.Root]:
    """A root with Debian's server, our package and the packages `names`."""
    with suite.fresh_root(stage) as root:
        suite.build_package(root.path / "root/ours.deb")
        root.install("postgresql-18", "postgresql-18-cron", "/root/ours.deb", *names)
        yield root


def _tests(root: roots.Root, name: str) -> None:
    call(root.command(f"cd /project/tests/package; python3 -m unittest -v {name}"))


def clusters() -> None:
    with _installed("switch", "postgresql-18-jit", "postgresql-plperl-18",
                    "postgresql-plpython3-18", "postgresql-pltcl-18", "postgresql-18-wal2json",
                    "hunspell-en-us", "gcc", "make", "libc6-dev") as root:
        root.install("--download-only", "postgresql-18-pgvector")  # for after the switch
        _tests(root, "test_clusters")


def patroni() -> None:
    with _installed("patroni", "patroni", "python3-etcd", "etcd-server", "iproute2") as root:
        _tests(root, "test_patroni")


def extensions() -> None:
    names = ["pgbackrest", *(f"postgresql-18-{name}" for name in (
        "postgis-3", "pgvector", "repack", "partman", "timescaledb"))]
    with _installed("extensions", *names) as root:
        root.run("dpkg-query -Wf 'Tried ${Package} ${Version}\\n' postgresql-18 postgresql-18-cron "
                 + " ".join(names))
        _tests(root, "test_extensions")
