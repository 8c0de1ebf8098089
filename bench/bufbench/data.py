"""pgbench's tables: loaded once for each major version, then cloned for every server."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from bufscale import process
from bufscale.cli import Failure, say
from bufscale.cluster import Cluster, Install

from .machine import MB
from .sides import Side

_LOAD_SETTINGS = {"fsync": "off", "wal_level": "minimal", "max_wal_senders": "0",
                  "autovacuum": "off", "maintenance_work_mem": "256MB"}


@dataclass(frozen=True)
class Template:
    """A data directory that no server runs on."""

    directory: Path
    tables: Mapping[Path, int]  # the files of the tables and indexes, and when each was written

    def check_unchanged(self) -> None:
        for file, written in self.tables.items():
            if file.stat().st_mtime_ns != written:
                raise Failure("a read-only workload wrote to the tables that the servers share. "
                              "A script that writes needs the line '-- writes: yes'.")

    def copy(self, target: Path, link_tables: bool) -> Iterator[None]:
        """Make a data directory, a piece at each step of the iterator."""
        for source in [self.directory, *sorted(self.directory.rglob("*"))]:
            copy = target / source.relative_to(self.directory)
            if source.is_dir():
                copy.mkdir(mode=0o700)
            elif link_tables and source in self.tables:
                os.link(source, copy)
            else:
                with source.open("rb") as old, copy.open("wb") as new:
                    while os.sendfile(new.fileno(), old.fileno(), None, 4 * MB):
                        yield
            process.give_to_server(copy)


def _load(install: Install, pgbench: Path, directory: Path, scale: int) -> Template:
    say(f"Loading scale {scale} with PostgreSQL {install.version}")
    with Cluster(install, directory, _LOAD_SETTINGS) as cluster:
        cluster.initdb()
        cluster.start()
        process.run([pgbench, "--initialize", "--quiet", f"--scale={scale}"], env=cluster.env)
        cluster.sql("VACUUM (FREEZE, ANALYZE)")  # no hint bit is left for a reader to set
        relations = cluster.sql("SELECT pg_relation_filepath(oid) FROM pg_class "
                                "WHERE relname LIKE 'pgbench%'").split()
    process.run(["sync", "--file-system", directory])  # or the kernel does it during the rounds
    return Template(directory, {file: file.stat().st_mtime_ns for relation in relations
                                for segments in (relation, f"{relation}.*")
                                for file in directory.glob(segments)})


def load(sides: Sequence[Side], pgbench: Path, scratch: Path, scale: int) -> dict[str, Template]:
    """A template for each side, by name. The first side of a major version loads it for all."""
    loaded: dict[int, Template] = {}
    for side in sides:
        major = side.install.major
        if major not in loaded:
            loaded[major] = _load(side.install, pgbench, scratch / f"template{major}", scale)
    return {side.name: loaded[side.install.major] for side in sides}


def clone(templates: Mapping[str, Template], parent: Path, link_tables: bool) -> None:
    """Make parent/NAME for each side, all in step so that none gets the better memory."""
    for _ in itertools.zip_longest(*(template.copy(parent / name, link_tables)
                                     for name, template in templates.items())):
        pass
