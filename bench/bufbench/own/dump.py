"""Restoring a dump of any of pg_dump's formats, or of pg_dumpall, into one database.

An archive is turned into SQL by pg_restore, so that all formats pass through the same filter.
That filter only chooses what to restore, and may read a crafted dump otherwise than psql does. So
psql is restricted from the first line to the last, under a key that the script never repeats.
"""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import os
import re
import secrets
from pathlib import Path
from typing import IO, Iterable, Iterator

from bufscale import process
from bufscale.cli import Failure
from bufscale.cluster import Cluster, Install

from .. import unpack
from ..client import ScriptFailed, Session
from . import isolation

# How much room the restored data may take for each byte of the dump. It is a guess.
_GROWTH, _GROWTH_IF_COMPRESSED = 2, 8

# Left out: what needs the original's roles or disks, leads to other servers, or schedules jobs.
_LEFT_OUT = re.compile(rb"""(?isx)
    (CREATE|ALTER|DROP) \s+ (ROLE|USER|GROUP|TABLESPACE|DATABASE|SYSTEM|SUBSCRIPTION|PUBLICATION
                             |POLICY|EVENT\s+TRIGGER|DEFAULT\s+PRIVILEGES) \b
  | (GRANT|REVOKE|COMMENT|SECURITY\s+LABEL) \b
  | SET \s+ (SESSION\s+AUTHORIZATION|ROLE|default_tablespace|transaction_timeout) \b
  | ALTER \s ("[^"]*"|[^;'"])* \s (OWNER\s+TO|SET\s+COMPRESSION) \s
  | (COPY\s|INSERT\sINTO\s|SELECT\spg_catalog\.setval\(') cron\.""")
_SEARCH_PATH = re.compile(rb'ALTER DATABASE (?:"(?:[^"]|"")*"|\S+) (SET search_path .*)', re.DOTALL)
# A failure of any other statement, such as a function in a missing language, is only reported.
_ESSENTIAL = re.compile(rb"(?i)COPY|INSERT|ALTER\s+(TABLE|INDEX)"
                        rb"|CREATE\s+(UNLOGGED\s+|UNIQUE\s+)?(TABLE|INDEX|TRIGGER)")
_STRICT = b"SET exit_on_error = %d;\n"  # a restricted psql cannot change its ON_ERROR_STOP
_REACHES_OUT = re.compile(rb"(?i)CREATE\s+(EXTENSION|FOREIGN\s+DATA)|CREATE\s.*dblink", re.DOTALL)
_OPENER = re.compile(rb"""--.*|/\*|(?<![\w$])[eE]'|['"]|(?<![\w$])\$(?:[A-Za-z_]\w*)?\$""")
_CLOSERS = {b"/*": rb".*?\*/", b"e'": rb"(?:[^'\\]|\\.|'')*'(?!')"}


def _kind(path: Path) -> str:
    if path.is_dir():
        if not (path / "toc.dat").exists():
            raise Failure(f"--dump {path} is a directory without the toc.dat that pg_dump writes. "
                          "For a data directory or a base backup, give --data.")
        return "directory"
    if path.exists() and not path.is_file():
        raise Failure(f"--dump {path} is not a regular file. Save the dump first.")
    with unpack.opened(path) as stream:
        head = stream.read(512)
    if head.startswith((b"PGDMP", b"toc.dat\0")):
        return "archive"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell redirects
        return "utf-16"
    if not head.strip() or b"\0" in head:
        raise Failure(f"--dump {path} is neither SQL nor an archive of pg_dump's. Unpack it if it "
                      "is a zip or tar of one, and give a base backup as --data.")
    return "plain"


def estimate(path: Path) -> int:
    """The bytes of the restored data."""
    kind = _kind(path)
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    plain = kind in ("plain", "utf-16") and not unpack.program_for(path)
    return size * (_GROWTH if plain else _GROWTH_IF_COMPRESSED)


@contextlib.contextmanager
def _from_archive(program: Path, path: Path, *options: str) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        source = None if path.is_dir() else stack.enter_context(unpack.opened(path))
        yield stack.enter_context(unpack.piped(
            [program, "--create", "--file=-", *options, *([] if source else [path.absolute()])],
            source, f"read the dump {path}", "does not support compression"))


def _pg_restore(install: Install, path: Path) -> Path:
    """Ours may lack LZ4 and Zstandard, which the one that came with the user's pg_dump has."""
    places = [install.bindir, *map(Path, os.get_exec_path()),
              *Path("/usr").glob("lib/postgresql/*/bin"), *Path("/usr").glob("pgsql-*/bin")]
    problems = []
    for program in filter(Path.is_file, (place / "pg_restore" for place in places)):
        try:
            with _from_archive(program, path, "--list") as listing:
                listing.read()
            return program
        except Failure as failure:
            problems.append(failure)
    raise Failure(f"{problems[0] if problems else 'there is no pg_restore'}\nIf the dump is whole, "
                  "put the pg_restore that goes with its pg_dump on the PATH.")


@contextlib.contextmanager
def _lines(install: Install, path: Path) -> Iterator[Iterable[bytes]]:
    kind = _kind(path)
    with (unpack.opened(path) if kind in ("plain", "utf-16") else
          _from_archive(_pg_restore(install, path), path)) as stream:
        wide = io.TextIOWrapper(stream, "utf-16", "replace") if kind == "utf-16" else None
        yield map(str.encode, wide) if wide else stream


def _statement(line: bytes, lines: Iterator[bytes]) -> bytes:
    """The lines from this one to the next that ends in a semicolon outside quotes and comments."""
    text = [line]
    closer: re.Pattern[bytes] | None = None  # of the quote or comment that is open
    while True:
        at, end = 0, len(line)
        while match := (closer.match(line, at) if closer else _OPENER.search(line, at)):
            at, word = match.end(), match[0]
            if closer:
                closer = None
            elif word.startswith(b"--"):
                end = match.start()
            else:
                closer = re.compile(_CLOSERS.get(word.lower(), b".*?" + re.escape(word)), re.DOTALL)
        if not closer and line[:end].rstrip().endswith(b";") or not (line := next(lines, b"")):
            return b"".join(text).lstrip()
        text.append(line)


def _rows(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Those of a COPY, with the line that ends them."""
    for line in lines:
        yield line
        if line.startswith(b"\\.") and not line[2:].strip():
            return
    raise Failure("the dump ends in the middle of a table's rows, so it is incomplete.")


def _statements(lines: Iterator[bytes]) -> Iterator[tuple[bytes, Iterator[bytes]]]:
    """Each statement or command of psql's, with the rows that follow it."""
    unfinished = False
    for line in lines:
        line = line.removeprefix(codecs.BOM_UTF8).lstrip()
        if mark := re.fullmatch(rb"-- PostgreSQL database (cluster )?dump( complete)?\s*", line):
            unfinished = not mark[2]
        elif line and not line.startswith(b"--"):
            statement = line if line.startswith(b"\\") else _statement(line, lines)
            copies = re.fullmatch(rb"(?is)COPY\s.*\sFROM\s+stdin\b[^;]*;\s*", statement)
            rows = _rows(lines) if copies else iter(())
            yield statement, rows
            for _ in rows:  # those of a statement that was left out
                pass
    if unfinished:
        raise Failure("the dump lacks pg_dump's last line, so it is incomplete.")


def _database(command: bytes) -> str | None:
    """The one that a command of psql's connects to."""
    name, _, rest = command.decode(errors="replace").strip().partition(" ")
    if name in ("\\connect", "\\c"):
        quoted = re.search(r"dbname='(.*)'\"$", rest)
        return re.sub(r'\\(.)|"(")', r"\1\2", quoted[1]) if quoted else rest.strip('"')
    if name not in ("\\restrict", "\\unrestrict", "\\encoding", "\\set", "\\echo"):
        raise Failure(f"the dump has psql's command {name[:20]}, which pg_dump does not write. "
                      "Run such a file as a script's '-- setup:'.")
    return None


def filtered(lines: Iterable[bytes], dbname: str | None) -> Iterator[bytes]:
    """The script that puts the tables of one database into the one that psql is connected to."""
    current, with_tables, creating, strict = None, [], False, False
    for statement, rows in _statements(iter(lines)):
        if statement.startswith(b"\\"):
            current = _database(statement) or current
            continue
        if re.match(rb"(?i)CREATE\s+(UNLOGGED\s+)?TABLE\s", statement):
            with_tables += [current] * (current not in with_tables)
            if not dbname and len(with_tables) > 1:
                raise Failure(f"the dump has tables in {with_tables[0]} and in {current}, at "
                              "least. Choose one with --dbname.")
        if dbname and current not in (None, dbname):
            continue
        if search_path := _SEARCH_PATH.match(statement):
            statement = b"ALTER DATABASE postgres " + search_path[1]
        elif _LEFT_OUT.match(statement):
            continue
        creating = creating or statement[:6].upper() == b"CREATE"  # before, --clean drops things
        if not creating and re.match(rb"(?i)COPY|INSERT", statement):
            break  # with no table for them, psql might take the rows for SQL
        if strict != (strict := creating and bool(_ESSENTIAL.match(statement))):
            yield _STRICT % strict
        if creating or not re.match(rb"DROP|ALTER (?!DATABASE)", statement):
            yield statement
            yield from rows
        if _REACHES_OUT.match(statement):  # before a materialized view can use it
            strict = True
            yield _STRICT % strict + isolation.DISARM.encode()
    if not with_tables:
        raise Failure("the dump creates no table. It needs both the schema and the data.")
    if dbname and not {None, dbname} & set(with_tables):
        raise Failure(f"--dbname {dbname}: the dump has tables only in "
                      f"{', '.join(map(str, with_tables))}.")


def restore(cluster: Cluster, psql: Path, path: Path, dbname: str | None) -> list[str]:
    """Into a running server. Return the errors of the statements that it could do without."""
    if "\\restrict" not in process.output([psql, "--help=commands"]):
        raise Failure(f"{psql} lacks \\restrict, without which a dump could run commands. Give "
                      "--patched a current minor release.")
    restriction = f"\\restrict {secrets.token_hex()}\n".encode()
    with _lines(cluster.install, path) as lines, Session(
            cluster, None, "--set=ON_ERROR_STOP=0", psql=psql) as session:
        try:
            errors = session.run_script(itertools.chain([restriction], filtered(lines, dbname)))
            if re.search(r"(?m)^error: (backslash|\\unrestrict)", errors):
                raise Failure("it has a command of psql's within a statement, which pg_dump does "
                              "not write. The command was not run. Make the dump again.")
        except Failure as failure:
            said = str(failure)
            if isinstance(failure, ScriptFailed) and re.search("extension .* not available", said):
                said += (f"\nInstall that extension in {cluster.install.prefix} and in the other "
                         "server, or give --baseline and --patched that have it.")
            problem = Failure(f"cannot restore {path}: {said}")
        else:
            return re.findall(r"ERROR: +(.*)", errors)
    raise problem  # unless the reader, as it closed, had a better explanation
