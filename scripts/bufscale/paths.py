"""Where things are kept."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from . import process
from .cli import Failure, say

REPO = Path(__file__).resolve().parents[2]


def cache_dir() -> Path:
    """The directory for sources and builds, created if need be.

    Root's is not under its home, which the server account usually cannot enter.
    """
    if os.environ.get("BUFSCALE_CACHE"):
        cache = Path(os.environ["BUFSCALE_CACHE"])
    elif os.geteuid() == 0:
        cache = Path("/var/cache/bufscale")
    else:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bufscale"
    cache.mkdir(parents=True, exist_ok=True)
    return cache.resolve()


def require_writable(directory: Path, flag: str) -> None:
    """Refuse a directory that can be neither written to nor made. `flag` chooses another."""
    directory = directory.absolute()
    nearest = next(path for path in (directory, *directory.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise Failure(f"cannot write to {directory}: {nearest} is not a directory that you can "
                      f"write to. Choose another {flag}.")


def server_can_enter(directory: Path) -> bool:
    """Whether the server account can reach a directory."""
    return process.succeeds(["test", "-x", directory], as_server=True)


@contextlib.contextmanager
def scratch_dir(parent: Path | None = None) -> Iterator[Path]:
    """A private temporary directory that belongs to the server account."""
    if parent is None:
        parent = Path(tempfile.gettempdir())
        if not server_can_enter(parent):
            parent = Path("/tmp")
    directory = Path(tempfile.mkdtemp(prefix="bufscale-", dir=parent)).resolve()
    try:
        process.give_to_server(directory)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextlib.contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Hold an exclusive lock on a file, waiting for it if need be."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another command that holds {lock}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
