"""Reading a file that may be compressed, as a stream."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Iterator

from bufscale import packages, process
from bufscale.cli import Failure

# By a file's first bytes: the program that decompresses it, and its Debian package.
_PROGRAMS = {b"\x1f\x8b\x08": ("gzip", "gzip"), b"\xfd7zXZ\0": ("xz", "xz-utils"),
             b"BZh": ("bzip2", "bzip2"), b"\x28\xb5\x2f\xfd": ("zstd", "zstd"),
             b"\x04\x22\x4d\x18": ("lz4", "lz4")}


@contextlib.contextmanager
def piped(command: process.Command, source: IO[bytes] | None, what: str,
          fatal: str | None = None) -> Iterator[IO[bytes]]:
    """A command's output. If that is read to its end, the command must have succeeded.

    It has also failed if it printed the warning `fatal`.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as errors, process.spawn(
            command, stdin=source or subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=errors) as child:
        assert child.stdout
        with open(child.stdout.fileno(), "rb", closefd=False) as stream:
            yield stream
            if stream.read(1):
                return
        child.wait()
        errors.seek(0)
        said = errors.read(1000).strip()
        if child.returncode != 0 or fatal and fatal in said:
            raise Failure(f"cannot {what}: {said}")


def program_for(path: Path) -> str | None:
    """The one that decompresses a file, installed if need be."""
    try:
        with path.open("rb") as file:
            head = file.read(8)
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}.") from None
    for magic, (program, package) in _PROGRAMS.items():
        if head.startswith(magic):
            packages.require(packages.program(program, package))
            return program
    return None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    program = program_for(path)
    with path.open("rb") as file:
        if not program:
            yield file
            return
        with piped([program, "-dc"], file, f"decompress {path}") as stream:
            yield stream
