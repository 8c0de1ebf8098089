"""pgbench's tables: loaded once for each major version, then cloned for every server."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Sequence

from bufscale import process
from bufscale.cli import Failure, say
from bufscale.cluster import Cluster, Install

from .client import Session
from .machine import MB
from .sides import Side
from .workloads import Workload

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
        account = process.server_account()
        linked = set(map(str, self.tables)) if link_tables else set()
        # With strings: Path objects would take longer than the catalogs' many small files do.
        for directory, _, names in os.walk(self.directory):
            parent = str(target) + directory[len(str(self.directory)):]
            os.mkdir(parent, 0o700)
            process.give_to_server(Path(parent))
            for name in names:
                source, copy = f"{directory}/{name}", f"{parent}/{name}"
                if source in linked:
                    os.link(source, copy)
                    continue
                with open(source, "rb", buffering=0) as old, open(copy, "wb", buffering=0) as new:
                    if account:
                        os.fchown(new.fileno(), account.pw_uid, account.pw_gid)
                    while os.sendfile(new.fileno(), old.fileno(), None, 4 * MB):
                        yield


def _load(install: Install, pgbench: Path, directory: Path, scale: int,
          setups: Mapping[str, str]) -> Template:
    say(f"Loading scale {scale} with PostgreSQL {install.version}")
    with Cluster(install, directory, _LOAD_SETTINGS) as cluster:
        cluster.initdb()
        cluster.start()
        process.run([pgbench, "--initialize", "--quiet", f"--scale={scale}"], env=cluster.env)
        for setup, workload in setups.items():
            try:
                with Session(cluster, None, f"--set=scale={scale}") as session:
                    session.run_script([setup.encode()])
            except Failure as failure:
                raise Failure(f"the setup of workload {workload} is broken: {failure}") from None
        cluster.sql("VACUUM (FREEZE, ANALYZE)")  # no hint bit is left for a reader to set
        relations = cluster.sql("SELECT pg_relation_filepath(oid) FROM pg_class "
                                "WHERE relnamespace = 'public'::regnamespace").split()
    process.run(["sync", "--file-system", directory])  # or the kernel does it during the rounds
    tables = {directory / relation for relation in relations}
    return Template(directory, {file: file.stat().st_mtime_ns for file in directory.rglob("*")
                                if file.with_suffix("") in tables})  # a suffix numbers a segment


def load(sides: Sequence[Side], pgbench: Path, scratch: Path, scale: int,
         workloads: Iterable[Workload] = ()) -> dict[str, Template]:
    """A template for each side, by name. The first side of a major version loads it for all."""
    setups = {workload.setup: workload.name for workload in workloads if workload.setup}
    loaded: dict[int, Template] = {}
    for side in sides:
        major = side.install.major
        if major not in loaded:
            loaded[major] = _load(side.install, pgbench, scratch / f"template{major}", scale,
                                  setups)
    return {side.name: loaded[side.install.major] for side in sides}


def clone(templates: Mapping[str, Template], parent: Path, link_tables: bool) -> None:
    """Make parent/NAME for each side, all in step so that none gets the better memory."""
    for _ in itertools.zip_longest(*(template.copy(parent / name, link_tables)
                                     for name, template in templates.items())):
        pass
