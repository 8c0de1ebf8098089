"""A data directory, and the server that runs on it."""

from __future__ import annotations

import contextlib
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

    def query(self, sql: str, database: str | None = None) -> list[dict[str, Any]]:
        """The rows of a SELECT."""
        return list(json.loads(self.execute(f"SELECT coalesce(json_agg(r), '[]') FROM ({sql}) r",
                                            database)))

    def execute(self, sql: str, database: str | None = None) -> str:
        """What a statement prints. Without a `database`, whichever is there will do."""
        if not (server := self.postmaster()):
            raise Failure("the server is not running")
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env.update(PGHOST=server.host, PGPORT=server.port, PGOPTIONS=_SESSION,
                   PGCLIENTENCODING="UTF8", PGCONNECT_TIMEOUT="30", PGAPPNAME="bufscale-cluster")
        errors = []
        for name in [database] if database else ["postgres", "template1"]:
            result = self.run([server.program.with_name("psql"), "-XAtqw", "-c", sql],
                              env={**env, "PGDATABASE": name}, check=False)
            if result.returncode == 0:
                return result.stdout
            errors.append(" ".join(result.stderr.split()))
        raise Failure(errors[0])

    def _options(self) -> list[str]:
        """What a server must be told to read this cluster's configuration."""
        options = ["-D", str(self.data)]
        if self.postmaster():
            line = (self.data / "postmaster.opts").read_text(errors="replace").strip()
            options += re.findall(r' "(.*?)"(?= "|$)', line)
        if self.config_file:
            options += ["-c", f"config_file={self.config_file}"]
        return options

    def _loader_environment(self) -> dict[str, str]:
        """Where the running server was told to look for shared libraries."""
        if not (server := self.postmaster()):
            return {}
        with self._examining(server.pid) as directory:
            entries = (directory / "environ").read_bytes().split(b"\0")
        return {"LD_LIBRARY_PATH": os.fsdecode(entry.partition(b"=")[2])
                for entry in entries if entry.startswith(b"LD_LIBRARY_PATH=")}

    def setting(self, bindir: Path, name: str) -> str | None:
        """The value that a server would start with, or None if it would not know or not start."""
        result = self.run([bindir / "postgres", "-C", name, *self._options()], check=False)
        return result.stdout.strip() if result.returncode == 0 else None

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty temporary directory of the owner's."""
        # Not in $TMPDIR, which may be closed to the owner.
        with tempfile.TemporaryDirectory(prefix="bufscale-", dir="/tmp") as directory:
            os.chown(directory, self._uid, -1)
            yield Path(directory)

    def rehearse(self, bindir: Path, **settings: str) -> str | None:
        """Why a server would not start with this configuration, or None if it gets through.

        Asked for the size of its shared memory, a server reads the configuration and the control
        file and loads the libraries, and then exits. It does so here on copies of those files.
        """
        with self.scratch() as copy:
            names = [name for name in ("PG_VERSION", "global/pg_control", "postgresql.auto.conf")
                     if (self.data / name).exists()]
            self.run(["env", "-C", self.data, "cp", "--parents", *names, copy])
            # The keys for SSL may lie in the data directory, or need a passphrase.
            settings.update(data_directory=str(copy), ssl="off")
            result = self.run([bindir / "postgres", "-C", "shared_memory_size", *self._options(),
                               *(f"--{name}={value}" for name, value in settings.items())],
                              env=self._loader_environment(), check=False)
        if result.returncode == 0:
            return None
        # A log line's prefix ends with the severity, which two spaces follow.
        lines = [line.partition(":  ")[2] or line for line in result.stderr.splitlines()]
        return "; ".join(lines[-4:]) or f"the server ended with status {result.returncode}"
