"""A data directory, and the server that runs on it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import pwd
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple

from .. import process
from ..cli import Failure
from . import layout

_PASSED_ON = ("PGUSER", "PGPASSWORD", "PGPASSFILE")
_SESSION = ("-c search_path=pg_catalog -c default_transaction_read_only=on "
            "-c statement_timeout=0 -c lock_timeout=30s")


@contextlib.contextmanager
def acting_as(owner: os.stat_result) -> Iterator[None]:
    """If we are root, take on the user and group of a file for a `with` block."""
    user, group = os.geteuid(), os.getegid()
    try:
        if user == 0:
            os.setegid(owner.st_gid)
            os.seteuid(owner.st_uid)
        yield
    finally:
        os.seteuid(user)
        os.setegid(group)


def _ending(pid: int) -> bool:
    try:
        return not Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return True


class Postmaster(NamedTuple):
    pid: int
    program: Path
    replaced: bool  # the program's file, since the server started
    host: str
    port: str
    status: str  # "starting", "ready", "standby" or "stopping"


class Segment(NamedTuple):
    """A server's main shared memory, in bytes."""

    size: int = 0
    most_used: int = 0
    huge: bool = False  # on reserved huge pages


def _complaint(result: subprocess.CompletedProcess[str]) -> str | None:
    """Why a server has failed, if it has."""
    if result.returncode == 0:
        return None
    # A log line's prefix ends with the severity, which two spaces follow.
    lines = [line.partition(":  ")[2] or line for line in result.stderr.splitlines()]
    return "; ".join(lines[-4:]) or f"the server ended with status {result.returncode}"


class Instance:
    """Programs that read the cluster's files or settings run as its owner, never as root."""

    def __init__(self, data: Path, config_file: Path | None = None) -> None:
        self.data = data.absolute()
        try:
            self._uid = self.data.stat().st_uid
            if os.geteuid() not in (0, self._uid):
                raise PermissionError
            self.major = (self.data / "PG_VERSION").read_text(errors="replace").strip()
        except PermissionError:
            raise Failure(f"only root and its owner can examine {data}. Use sudo.") from None
        except (FileNotFoundError, NotADirectoryError):
            raise Failure(f"{data} is not a data directory: it has no PG_VERSION.") from None
        if self.major != layout.MAJOR:
            raise Failure(f"{data} is of PostgreSQL {self.major[:8]}, and bufscale serves only "
                          f"{layout.MAJOR}. Upgrade the cluster first.")
        self.config_file = config_file

    def run(self, command: process.Command, *, env: Mapping[str, str] | None = None,
            input: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        owner = pwd.getpwuid(self._uid)
        if os.geteuid() == 0:
            command = ["setpriv", f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}",
                       "--init-groups", *command]
        return process.run(command, cwd=Path("/"), input=input, check=check,
                           env={"HOME": owner.pw_dir, "LC_ALL": "C", **(env or {})})

    @staticmethod
    @contextlib.contextmanager
    def _examining(pid: int) -> Iterator[Path]:
        """A process's entry in /proc. In a container, root may not read those of other users."""
        entry = Path(f"/proc/{pid}")
        with acting_as((entry / "environ").stat()):
            yield entry

    def postmaster(self) -> Postmaster | None:
        """The server, if one is running now."""
        pid = 0
        try:
            lines = (self.data / "postmaster.pid").read_text(errors="replace").splitlines()
            pid = int(lines[0])
            # After a crash, the number in the file may belong to some other process.
            if os.stat(f"/proc/{pid}").st_uid != self._uid:
                return None
            with self._examining(pid) as entry:
                if not self.data.samefile(entry / "cwd"):
                    return None
                program = os.readlink(entry / "exe")
        except (FileNotFoundError, ProcessLookupError, IndexError, ValueError):
            return None
        except PermissionError:
            # The entry of a process that is ending passes to root, and its links are emptied.
            if pid and _ending(pid):
                return None
            raise
        port, socket, address, _, status = (line.strip() for line in (lines + [""] * 8)[3:8])
        host = socket or ("localhost" if address in ("*", "0.0.0.0", "::") else address)
        return Postmaster(pid, Path(program.removesuffix(" (deleted)")),
                          program.endswith(" (deleted)"), host, port, status or "starting")

    def query(self, sql: str, database: str | None = None,
              conninfo: str | None = None) -> list[dict[str, Any]]:
        """The rows of a SELECT."""
        return list(json.loads(self.execute(f"SELECT coalesce(json_agg(r), '[]') FROM ({sql}) r",
                                            database, conninfo)))

    def execute(self, sql: str, database: str | None = None, conninfo: str | None = None) -> str:
        """What a script for psql prints. Without a `database`, whichever is there will do.

        `conninfo` leads to another server. It shows on a command line, so it must hold no secret.
        """
        if not (server := self.postmaster()):
            raise Failure("the server is not running")
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env.update(PGOPTIONS=_SESSION, PGCLIENTENCODING="UTF8", PGAPPNAME="bufscale-cluster",
                   PGCONNECT_TIMEOUT="10" if conninfo else "30")
        command = [str(server.program.with_name("psql")), "-XAtqw", "-vON_ERROR_STOP=1"]
        if conninfo:
            command.append(f"--dbname={conninfo}")
        else:
            env.update(PGHOST=server.host, PGPORT=server.port)
        errors = []
        for name in [database] if database else ["postgres", "template1"]:
            result = self.run(command, env={**env, "PGDATABASE": name}, input=sql, check=False)
            if result.returncode == 0:
                return result.stdout
            errors.append(" ".join(result.stderr.split()))
        raise Failure(errors[0])

    def _proc_file(self, name: str) -> str:
        """One of the running server's files in /proc, or "" if none runs."""
        if not (server := self.postmaster()):
            return ""
        with self._examining(server.pid) as entry:
            return os.fsdecode((entry / name).read_bytes())

    def _environment(self, name: str) -> dict[str, str]:
        """One variable of the running server's, if it has it."""
        return {name: value
                for value in re.findall(rf"(?:^|\0){name}=([^\0]*)", self._proc_file("environ"))}

    @property
    def in_foreground(self) -> bool:
        """Whether a server runs that pg_ctl did not start, which would have set this variable."""
        return bool(self.postmaster()) and not self._environment("PG_GRANDPARENT_PID")

    def segment(self) -> Segment:
        """That of the running server, or an empty one."""
        mappings = re.findall(r"^(\w+)-(\w+) rw-s .* (/dev/zero|/anon_hugepage|/SYSV)",
                              self._proc_file("maps"), re.M)
        sizes = [(int(end, 16) - int(start, 16), name) for start, end, name in mappings]
        size = sum(size for size, _ in sizes)  # NUMA placement cuts the mapping into pieces
        return Segment(size, size, any(name == "/anon_hugepage" for _, name in sizes))

    @functools.cached_property
    def _options(self) -> list[str]:
        """What a server must be told to read this cluster's configuration."""
        options, config_file = ["-D", str(self.data)], self.config_file
        if self.postmaster():
            line = (self.data / "postmaster.opts").read_text(errors="replace").strip()
            # Nothing records the directory that a relative path started from.
            line = re.sub(r' "-D(" ")?[^/"].*?"(?= "|$)', "", line)
            options += re.findall(r' "(.*?)"(?= "|$)', line)
            with contextlib.suppress(Failure):  # the checks report a server that lets nobody in
                config_file = config_file or Path(self.execute("SHOW config_file").rstrip("\n"))
        return options + (["-c", f"config_file={config_file}"] if config_file else [])

    def _postgres(self, bindir: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run([bindir / "postgres", *arguments],
                        env=self._environment("LD_LIBRARY_PATH"), check=False)

    def setting(self, bindir: Path, name: str) -> str | None:
        """The value that a server would start with, or None if it would not know or not start."""
        result = self._postgres(bindir, "-C", name, *self._options)
        return result.stdout.strip() if result.returncode == 0 else None

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty temporary directory of the owner's."""
        # Not in $TMPDIR, which may be closed to the owner.
        with tempfile.TemporaryDirectory(prefix="bufscale-", dir="/tmp") as directory:
            os.chown(directory, self._uid, -1)
            yield Path(directory)

    @contextlib.contextmanager
    def _stand_in(self) -> Iterator[Path]:
        """A copy of what a server reads in the data directory before it makes shared memory."""
        with self.scratch() as copy:
            names = [name for name in ("PG_VERSION", "global/pg_control", "postgresql.auto.conf")
                     if (self.data / name).exists()]
            self.run(["env", "-C", self.data, "cp", "--parents", *names, copy])
            yield copy

    def _ask_size(self, bindir: Path, settings: dict[str, str]) -> subprocess.CompletedProcess[str]:
        """To answer, a server reads its configuration and control file, and loads the libraries."""
        with self._stand_in() as copy:
            # The keys for SSL may lie in the data directory, or need a passphrase.
            settings.update(data_directory=str(copy), ssl="off")
            return self._postgres(bindir, "-C", "shared_memory_size", *self._options,
                                  *(f"--{name}={value}" for name, value in settings.items()))

    def rehearse(self, bindir: Path, **settings: str) -> str | None:
        """Why a server would not get as far as making its shared memory, or None if it would."""
        return _complaint(self._ask_size(bindir, settings))

    def segment_size(self, bindir: Path, **settings: str) -> int:
        """The bytes of shared memory that a server would ask for."""
        if reason := _complaint(result := self._ask_size(bindir, settings)):
            raise Failure(f"{bindir}/postgres would not start: {reason}")
        return int(result.stdout.split()[-1]) * 2**20

    def rehearse_placement(self, bindir: Path) -> str | None:
        """Why bufscale.numa = on would keep a server from starting. It tries with a small pool."""
        with self._stand_in() as copy:
            (copy / "postgresql.auto.conf").unlink(missing_ok=True)
            (copy / "pg_notify").mkdir()
            return _complaint(self._postgres(
                bindir, "--check", "-D", str(copy), f"--config_file={os.devnull}",
                "--log_min_messages=fatal", "--huge_pages=off", "--bufscale.numa=on"))
