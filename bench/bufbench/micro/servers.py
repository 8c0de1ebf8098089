"""Each side's module and data directory, and the processes that measure."""

from __future__ import annotations

import contextlib
import os
from array import array
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from bufscale import packages, process
from bufscale.cli import say
from bufscale.cluster import Cluster, Install

from .. import command
from ..client import Pipe, Session, ask, ask_all
from ..machine import PAGE_SIZE
from ..sides import Build

LIBURCU = packages.header("urcu/rculfhash.h", "liburcu-dev", "userspace-rcu-devel")

_FILE_RELATIONS = range(1_000_000, 1_000_064)  # as in pages.c
_DATABASE_DIRECTORY = "base/5"  # of the database "postgres"
_FUNCTIONS = {"micro_prepare(text)": "void", "micro_turn(text, int, int, int8, int8)": "text",
              "micro_heat()": "void", "micro_slowest_miss()": "int8", "micro_replay(text)": "int8",
              "micro_stream(text, int8, int, int8)": "text"}
# Without huge pages, since the yardstick has none.
_SETTINGS = {"shared_preload_libraries": "bufmicro", "fsync": "off", "autovacuum": "off",
             "checkpoint_timeout": "1d", "jit": "off", "huge_pages": "off"}


def has_hints(install: Install) -> bool:
    return command.has_header(install, "storage/buf_hints.h")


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
        command.copy_module("micro", home)
        command.make(install, home, "all")
        with Cluster(install, home / "data", self._settings) as cluster:
            cluster.initdb()
            cluster.start()
            ask(cluster, "".join(f"CREATE FUNCTION {name} RETURNS {result} STRICT LANGUAGE C "
                                 "AS 'bufmicro';" for name, result in _FUNCTIONS.items()))

    def replay(self, session: Session, pages: array[int]) -> int:
        """The misses on a trace."""
        (self._home / "trace").write_bytes(pages.tobytes())
        return int(session.ask("SELECT micro_replay('../trace')"))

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
            cluster.forget_pages()
            cluster.start()
            sessions = [stack.enter_context(Session(cluster)) for _ in cpus]
            for pid, cpu in zip(ask_all(sessions, "SELECT pg_backend_pid()"), cpus):
                os.sched_setaffinity(int(pid), [cpu])
            yield sessions

    def lfht(self, keys: int, cpus: Sequence[int]) -> Pipe:
        """Start the program that measures cds_lfht with this side's hash function."""
        command.make(self._install, self._home, "lfht")
        return Pipe([self._home / "lfht", *map(str, [keys, *cpus])])


def prepare(builds: Sequence[Build], scratch: Path,
            settings: Mapping[str, Mapping[str, str]]) -> dict[str, Server]:
    packages.require(packages.program("cc", "gcc", "gcc"), packages.program("make"))
    say("Building the module for each side")
    return {build.name: Server(build.install, scratch / build.name, settings.get(build.name, {}))
            for build in builds}
