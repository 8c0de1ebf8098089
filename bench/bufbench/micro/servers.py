"""Each side's module and data directory, and conversations with the processes that measure."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from bufscale import packages, paths, process
from bufscale.cli import Failure
from bufscale.cluster import Cluster, Install

PAGE_SIZE = 8192
LIBURCU = packages.header("urcu/rculfhash.h", "liburcu-dev", "userspace-rcu-devel")

_MAJOR = 18
_FILE_RELATIONS = range(1_000_000, 1_000_064)  # as in pages.c
_DATABASE_DIRECTORY = "base/5"  # of the database "postgres"
_FUNCTIONS = {"micro_prepare(text)": "void", "micro_turn(text, int, int, int8, int8)": "text",
              "micro_heat()": "void", "micro_slowest_miss()": "int8", "micro_replay(text)": "int8",
              "micro_stream(text, int, float8, int8, int, int8, int8)": "text"}
# Without huge pages, since the yardstick has none.
_SETTINGS = {"shared_preload_libraries": "bufmicro", "fsync": "off", "autovacuum": "off",
             "checkpoint_timeout": "1d", "jit": "off", "huge_pages": "off"}


class Session:
    """A process that answers each line with a line."""

    def __init__(self, stack: contextlib.ExitStack, command: process.Command, log: Path,
                 env: Mapping[str, str] | None = None) -> None:
        self._log = log
        with log.open("ab") as errors:
            child = stack.enter_context(process.spawn(
                command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=errors))
        assert child.stdin and child.stdout
        self._input, self._output = child.stdin, child.stdout

    def send(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # receive() tells why
            os.write(self._input.fileno(), f"{line}\n".encode())

    def receive(self) -> str:
        if line := self._output.readline():
            return line.strip()
        raise Failure(f"a measuring process failed. Its log ends:\n{process.tail(self._log)}")


def ask(sessions: Sequence[Session], line: str) -> list[str]:
    """Have all of them work at once."""
    for session in sessions:
        session.send(line)
    return [session.receive() for session in sessions]


def check_major(install: Install) -> None:
    if install.major != _MAJOR:
        raise Failure(f"{install.prefix} is PostgreSQL {install.version}, and the "
                      f"microbenchmarks' module is written for {_MAJOR}.")


def has_hints(install: Install) -> bool:
    headers = process.output([install.program("pg_config"), "--includedir-server"])
    return Path(headers, "storage/buf_hints.h").exists()


def sparse_file(path: Path, pages: int) -> None:
    """Make a file of empty pages, and read it into the kernel's cache."""
    with path.open("w+b") as file:
        file.truncate(pages * PAGE_SIZE)
        while file.read(1 << 20):
            pass
    process.give_to_server(path)


class Server:
    """One side, with the module built in `home`. Its installation is only read."""

    def __init__(self, install: Install, home: Path, settings: Mapping[str, str]) -> None:
        self._install, self._home = install, home
        self._settings = {**_SETTINGS, "dynamic_library_path": f"{home}:$libdir", **settings}
        shutil.copytree(paths.REPO / "bench/micro", home, copy_function=shutil.copyfile)
        home.chmod(0o755)
        self._make("all")
        with Cluster(install, home / "data", self._settings) as cluster:
            cluster.initdb()
            cluster.start()
            cluster.sql("".join(f"CREATE FUNCTION {name} RETURNS {result} STRICT LANGUAGE C "
                                "AS 'bufmicro';" for name, result in _FUNCTIONS.items()))

    def _make(self, target: str) -> None:
        process.run(["make", "-s", f"PG_CONFIG={self._install.program('pg_config')}",
                     "with_llvm=no", "autodepend=", target], cwd=self._home,
                    env={"MAKEFLAGS": "", "MAKELEVEL": "0"})

    def link_relations(self, file: Path) -> None:
        """Let one file be every relation that the misses read."""
        for number in _FILE_RELATIONS:
            os.link(file, self._home / "data" / _DATABASE_DIRECTORY / str(number))

    @contextlib.contextmanager
    def backends(self, pool_pages: int, cpus: Sequence[int],
                 extra: Mapping[str, str] | None = None) -> Iterator[list[Session]]:
        """Start the server with `extra` settings, and a backend on each of these CPUs."""
        settings = {**self._settings, **(extra or {}), "shared_buffers": str(pool_pages),
                    "max_connections": str(max(100, len(cpus) + 10))}
        with contextlib.ExitStack() as stack:
            cluster = stack.enter_context(Cluster(self._install, self._home / "data", settings))
            cluster.start()
            psql = [str(self._install.program("psql")), "-XAtq", "-v", "ON_ERROR_STOP=1"]
            sessions = [Session(stack, psql, cluster.log, cluster.env) for _ in cpus]
            for pid, cpu in zip(ask(sessions, "SELECT pg_backend_pid();"), cpus):
                os.sched_setaffinity(int(pid), [cpu])
            yield sessions

    @contextlib.contextmanager
    def lfht(self, keys: int, cpus: Sequence[int]) -> Iterator[Session]:
        """Start the program that measures cds_lfht with this side's hash function."""
        self._make("lfht")
        with contextlib.ExitStack() as stack:
            session = Session(stack, [self._home / "lfht", *map(str, [keys, *cpus])],
                              self._home / "lfht.log")
            session.receive()
            yield session
