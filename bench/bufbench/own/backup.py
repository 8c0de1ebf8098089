"""Copying a stopped cluster or a base backup, and bringing the copy to a consistent state.

Only what holds data is copied, and links are followed. So the copy has none of the original's
configuration, signal files, replication slots, keys or logs, and no path leads out of it: its
tablespaces are directories in pg_tblspc.
"""

from __future__ import annotations

import itertools
import os
import re
import shutil
import tarfile
from pathlib import Path
from typing import IO, Iterator

from bufscale import files, process
from bufscale.cli import Failure, say
from bufscale.cluster import SUPERUSER, Cluster

from .. import client, unpack
from . import isolation

SETTINGS = {"allow_in_place_tablespaces": "on"}

_GROWTH_IF_COMPRESSED = 6  # a guess
_WANTED = re.compile(r"PG_VERSION|backup_label|pg_wal(/[0-9A-F]{24}|/[0-9A-F]{8}\.history)?"
                     r"|(base|global|pg_(commit_ts|multixact|subtrans|twophase|xact))(/\w[\w.]*)*"
                     r"|pg_tblspc(/\d+(/PG_\w+(/\w[\w.]*)*)?)?")
_EMPTY = ("pg_commit_ts pg_dynshmem pg_logical/mappings pg_logical/snapshots pg_notify pg_replslot "
          "pg_serial pg_snapshots pg_stat pg_stat_tmp pg_subtrans pg_tblspc pg_twophase "
          "pg_wal/archive_status pg_wal/summaries").split()
_SUPERUSER = f"""
DO $$ BEGIN IF to_regrole('{SUPERUSER}') IS NULL THEN CREATE ROLE {SUPERUSER}; END IF; END $$;
ALTER ROLE {SUPERUSER} SUPERUSER LOGIN;
UPDATE pg_catalog.pg_database SET datallowconn = true WHERE datname <> 'template0';
"""


def _archives(path: Path) -> dict[Path, str]:
    """The tar files of a base backup, each with the place of its content."""
    if path.is_file():
        return {path: ""}
    places = {"base": "", "pg_wal": "pg_wal/"}
    return {file: places.get(match[1], f"pg_tblspc/{match[1]}/") for file in sorted(path.iterdir())
            if (match := re.fullmatch(r"(base|pg_wal|\d+)\.tar(\.\w+)?", file.name))}


def _names(root: Path, directory: str = "") -> Iterator[str]:
    """The wanted files and directories."""
    for name in sorted(os.listdir(root / directory)):
        if _WANTED.fullmatch(name := directory + name) and "pgsql_tmp" not in name:
            yield name
            if (root / name).is_dir():
                yield from _names(root, f"{name}/")


def _refuse_if_running(path: Path) -> None:
    pid, directory, *_ = [*files.read_stamp(path / "postmaster.pid").splitlines(), "", ""]
    if pid and Path("/proc", pid.lstrip("-")).exists() and Path(directory).resolve() == path:
        raise Failure(f"a server is running in {path}, so a copy would be torn. Stop it, or give "
                      "a backup made by pg_basebackup.")


def estimate(path: Path) -> int:
    """The bytes of the copy."""
    if not path.exists() or not (path / "PG_VERSION").exists() and not _archives(path):
        raise Failure(f"--data {path} has neither the PG_VERSION of a data directory nor the "
                      "base.tar of a backup. For what pg_dump wrote, give --dump.")
    if not (path / "PG_VERSION").exists():
        return sum(file.stat().st_size * (_GROWTH_IF_COMPRESSED if unpack.program_for(file) else 1)
                   for file in _archives(path))
    _refuse_if_running(path)
    return sum((path / name).stat().st_size for name in _names(path))


def check_version(directory: Path, major: int) -> None:
    version = files.read_stamp(directory / "PG_VERSION").strip()
    if version not in ("", str(major)):
        raise Failure(f"--data is of PostgreSQL {version[:9]}, which a server of {major} cannot "
                      "run. Give a dump of it as --dump.")


def _contents(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """The name and the content of each wanted file; a directory has no content."""
    if (path / "PG_VERSION").exists():
        before = files.fingerprint(path, _names(path))
        for name in _names(path):
            if (path / name).is_dir():
                yield name, None
            else:
                with (path / name).open("rb") as file:
                    yield name, file
        if files.fingerprint(path, _names(path)) != before:
            raise Failure(f"{path} changed while it was copied. Stop its server first.")
        return
    for archive, place in _archives(path).items():
        try:
            with unpack.opened(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                for member in tar:
                    name = os.path.normpath(place + member.name)
                    if _WANTED.fullmatch(name) and (member.isfile() or member.isdir()):
                        yield name, tar.extractfile(member)
        except tarfile.TarError as error:
            raise Failure(f"{archive} is no whole tar file of pg_basebackup's: {error}.") from None


def _copy(path: Path, target: Path) -> None:
    target.mkdir(mode=0o700)
    for name, content in itertools.chain(_contents(path), ((name, None) for name in _EMPTY)):
        ((target / name).parent if content else target / name).mkdir(parents=True, exist_ok=True)
        if content:
            with (target / name).open("wb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
    if not (target / "global/pg_control").exists():
        raise Failure(f"--data {path} has no global/pg_control, so it is not a whole cluster.")
    (target / "postgresql.conf").touch()
    (target / "pg_ident.conf").touch()
    (target / "pg_hba.conf").write_text("local all all trust\n")  # the socket is private
    for made in (target, *target.rglob("*")):
        process.give_to_server(made)


def _refuse_new_tablespaces(cluster: Cluster) -> None:
    """Replaying CREATE TABLESPACE would link the copy to the original's directory, and write."""
    directory, program = cluster.datadir, cluster.install.program
    control = process.output([program("pg_controldata"), directory], env={"LC_ALL": "C"})
    redo = re.search(r"(?s)(?:START WAL LOCATION|REDO location): +(\w+/\w+).*?file:? +(\w{24})",
                     files.read_stamp(directory / "backup_label") + control)
    if not redo:
        raise Failure("the control file of --data is damaged.")
    # The replay may follow the WAL into later timelines. A segment's name is its timeline in 8
    # digits and then its number. Unless given names, pg_waldump may start on an unused segment.
    needed = sorted(file.name for file in directory.glob("pg_wal/" + "[0-9A-F]" * 24)
                    if file.name[8:] >= redo[2][8:])
    for _, timeline in itertools.groupby(needed, lambda name: name[:8]):
        names = list(timeline)
        scan = process.run([program("pg_waldump"), "--rmgr=Tablespace", "--path",
                            directory / "pg_wal", names[0], names[-1],
                            *[f"--start={redo[1]}"] * (names[0][8:] == redo[2][8:])],
                           check=False)  # WAL ends in an error
        if re.search(r' CREATE \d+ "/', scan.stdout):
            raise Failure("the WAL that --data must replay creates a tablespace, which would lead "
                          "to the original's. Take a new base backup, or shut the cluster down "
                          "cleanly.")


def _alone(cluster: Cluster, database: str, sql: str) -> None:
    """In single-user mode, which has no workers, no login triggers and no need of a role."""
    done = process.run(
        [cluster.install.program("postgres"), "--single", "-j", "-D", cluster.datadir,
         "-c", "exit_on_error=on", "-c", "max_prepared_transactions=10000", "-c", "role=none",
         "-c", "default_transaction_read_only=off", "-c", "session_preload_libraries=",
         "-c", "log_checkpoints=off", "-c", "local_preload_libraries=",
         "-c", "search_path=pg_catalog", database],
        input=sql, as_server=True, check=False)
    if done.returncode != 0:
        raise Failure(f"the copy of --data does not start:\n{client.discreet(done.stderr, 5)}")


def _choose(databases: dict[str, str], dbname: str | None) -> str:
    names = [name for name in databases if not re.fullmatch("template[01]", name)]
    likely = [dbname] if dbname else [name for name in names if name != "postgres"] or names
    if len(likely) != 1 or likely[0] not in names:
        raise Failure(f"choose one of the databases with --dbname: {', '.join(names)}.")
    say(f"Using the database {likely[0]}")
    return likely[0]


def adopt(cluster: Cluster, path: Path, dbname: str | None) -> None:
    """Make the cluster a copy of `path` with only the chosen database, and leave it stopped."""
    _refuse_if_running(path)
    _copy(path, cluster.datadir)
    check_version(cluster.datadir, cluster.install.major)
    _refuse_new_tablespaces(cluster)
    cluster.write_settings()
    _alone(cluster, "template1", _SUPERUSER + isolation.DISARM_CLUSTER + isolation.DISARM)
    for prepared in cluster.datadir.glob("pg_twophase/*"):  # it would hold its locks for ever
        prepared.unlink()
    cluster.start()
    with client.watch(cluster) as session:
        rows = session.ask("SELECT oid || ' ' || datname FROM pg_database").splitlines()
    cluster.stop()
    databases = {name: oid for oid, _, name in (row.partition(" ") for row in rows)}
    cluster.database = _choose(databases, dbname)
    _alone(cluster, cluster.database, isolation.DISARM)
    for name in databases.keys() - {cluster.database, "template1"}:  # or every clone would copy it
        for place in ("base", "pg_tblspc/*/*"):
            for directory in cluster.datadir.glob(f"{place}/{databases[name]}"):
                shutil.rmtree(directory)
