"""The tables: loaded once for each major version, then cloned for every server."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Collection, Iterator, Mapping, Sequence

from bufscale import files, process
from bufscale.cli import Failure, say, working
from bufscale.cluster import Cluster, Install

from . import client, sysbench, workloads
from .machine import MB
from .own import backup, confinement, dump, isolation
from .plan import Own
from .sides import Build
from .workloads import Workload

_LOAD_SETTINGS = {"fsync": "off", "wal_level": "minimal", "max_wal_senders": "0",
                  "wal_recycle": "off", "autovacuum": "off", "maintenance_work_mem": "256MB",
                  "max_locks_per_transaction": "1024", "huge_pages": "off", "lc_messages": "C"}


@dataclass(frozen=True)
class Template:
    """A data directory that no server runs on."""

    directory: Path
    tables: Mapping[Path, int]  # the files of the tables and indexes, and when each was written
    database: str = "postgres"
    scale: int = 1  # of pgbench's tables, if it has them
    errors: int = 0  # in restoring the user's dump

    @property
    def megabytes(self) -> int:
        return max(1, round(sum(file.stat().st_size for file in self.tables) / MB))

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


def own(path: Path, is_dump: bool, dbname: str | None) -> Own:
    """The user's data, if it is of a kind that can be loaded."""
    path = path.expanduser().resolve()
    size = (dump if is_dump else backup).estimate(path)
    names = [name for name in ("toc.dat", "global/pg_control", "backup_manifest")
             if path.is_dir() and (path / name).exists()] or [path.name]
    return Own(str(path), is_dump, dbname, 1 + size // MB,
               files.fingerprint(path.parent if names == [path.name] else path, names))


def own_settings(source: Own | None, given: Collection[str]) -> dict[str, str]:
    """What the user's data needs. `given` names the user's settings."""
    if not source:
        return {}
    return {**isolation.settings(given), **({} if source.is_dump else backup.SETTINGS)}


def start(cluster: Cluster, source: Own | None) -> None:
    """A server on the user's data is confined."""
    cluster.forget_pages()
    if source:
        confinement.start(cluster)
    else:
        cluster.start()


def _create(cluster: Cluster, psql: Path, source: Own | None) -> int:
    """Start it with the user's data, if any. Return the number of errors in restoring that."""
    if source and (obstacle := confinement.obstacle(cluster.install)):
        say(f"warning: {obstacle}. So SQL in {source.path} can run programs and write files.")
    if source and not source.is_dump:
        backup.adopt(cluster, Path(source.path), source.dbname)
    else:
        cluster.initdb()
    start(cluster, source)
    if not source or not source.is_dump:
        return 0
    if errors := dump.restore(cluster, psql, Path(source.path), source.dbname):
        say("\n  ".join([f"warning: {len(errors)} statement(s) of the dump failed, though no "
                         "table or index did. The first:", *errors[:5]]))
    return len(errors)


def _load(install: Install, psql: Path, pgbench: Path, directory: Path, scale: int,
          chosen: Sequence[Workload], source: Own | None, preload: str) -> Template:
    say(f"Loading {source.path if source else f'scale {scale}'} with PostgreSQL {install.version}")
    given = {"shared_preload_libraries": preload} if preload else {}
    settings = {**_LOAD_SETTINGS, **own_settings(source, given), **given}
    with Cluster(install, directory, settings) as cluster, working(lambda: "loading"):
        errors = _create(cluster, psql, source)
        if not source and workloads.need_accounts(chosen):
            process.run([pgbench, "--initialize", "--quiet", f"--scale={scale}"], env=cluster.env)
        elif source and client.ask(cluster, "SELECT to_regclass('pgbench_branches')"):
            scale = max(1, int(client.ask(cluster, "SELECT count(*) FROM pgbench_branches")))
        if any(one.sysbench for one in chosen):
            process.run([*sysbench.command(cluster, scale), "oltp_read_only", "prepare"])
        scripts = {one.setup: f"the setup of workload {one.name}" for one in chosen if one.setup}
        scripts[(workloads.DIRECTORY / "data/freeze.sql").read_text()] = "vacuuming the data"
        for script, what in scripts.items():
            try:
                with client.Session(cluster, None, f"--set=scale={scale}") as session:
                    session.run_script([script.encode()])
            except Failure as failure:
                raise Failure(f"{what} failed: {failure}") from None
        relations = client.ask(cluster, "SELECT pg_relation_filepath(oid) FROM pg_class "
                               "WHERE oid >= 16384").split()  # those that initdb did not make
    cluster.forget_pages()
    if source and not source.is_dump:  # or every clone would copy the original's spare WAL
        process.run([install.program("pg_resetwal"), directory], as_server=True)
    tables = {directory / relation for relation in relations}
    written = {file: file.stat().st_mtime_ns for file in directory.rglob("*")
               if file.with_suffix("") in tables}  # a suffix numbers a segment
    for file in written:
        if file.stat().st_size > MB:
            with file.open("rb") as opened:
                os.fsync(opened)  # or the kernel writes it out during the rounds
    return Template(directory, written, cluster.database, scale, errors)


def load(builds: Sequence[Build], pgbench: Path, scratch: Path, scale: int,
         chosen: Sequence[Workload] = (), source: Own | None = None,
         preload: str = "") -> dict[str, Template]:
    """A template for each build, by name. The first build of a major version loads it for all.

    `preload` names libraries without which an extension cannot be used.
    """
    installs = {build.install.major: build.install for build in reversed(builds)}
    if source and not source.is_dump:
        for major in installs:
            backup.check_version(Path(source.path), major)
    psql = builds[-1].install.program("psql")  # the baseline's may be too old for a dump
    loaded = {major: _load(install, psql, pgbench, scratch / f"template{major}", scale, chosen,
                           source, preload) for major, install in installs.items()}
    return {build.name: loaded[build.install.major] for build in builds}


def clone(templates: Mapping[str, Template], parent: Path, link_tables: bool) -> None:
    """Make parent/NAME for each side, all in step so that none gets the better memory."""
    for _ in itertools.zip_longest(*(template.copy(parent / name, link_tables)
                                     for name, template in templates.items())):
        pass
