"""Listing, comparing and copying trees of files. Names are relative, with "/"."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Iterable, NamedTuple


class Content(NamedTuple):
    """All that matters of a file. For a symbolic link, `data` is its target."""

    data: bytes
    executable: bool = False
    link: bool = False


def listing(root: Path) -> list[str]:
    """The sorted names of the files and symbolic links under a directory, if it exists."""
    names: list[str] = []
    if root.is_dir():
        for entry in os.scandir(root):
            if entry.is_dir(follow_symlinks=False):
                names += (f"{entry.name}/{name}" for name in listing(root / entry.name))
            elif entry.is_symlink() or entry.is_file():
                names.append(entry.name)
    return sorted(names)


def read(path: Path) -> Content | None:
    """A file's content, or None if there is no such file."""
    if path.is_symlink():
        return Content(os.fsencode(os.readlink(path)), link=True)
    if not path.is_file():
        return None
    return Content(path.read_bytes(), bool(path.stat().st_mode & 0o100))


def read_all(root: Path) -> dict[str, Content]:
    return {name: content for name in listing(root) if (content := read(root / name))}


def write(path: Path, content: Content) -> None:
    """Give a file this content. One that has it already keeps its modification time.

    The file is replaced, never rewritten, so a server that runs from it is not harmed.
    """
    if read(path) == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if content.link:
            draft.symlink_to(os.fsdecode(content.data))
        else:
            draft.touch(0o777 if content.executable else 0o666)
            draft.write_bytes(content.data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove(root: Path, names: Iterable[str]) -> None:
    """Remove files, and the directories below `root` that this empties."""
    for name in names:
        (root / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for parent in list(Path(name).parents)[:-1]:
                (root / parent).rmdir()


def copy(origin: Path, names: Iterable[str], target: Path) -> None:
    for name in names:
        if content := read(origin / name):
            write(target / name, content)


def digest(parts: Iterable[object]) -> str:
    """A checksum of values that have a stable repr()."""
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(ascii(part).encode() + b"\0")
    return checksum.hexdigest()


def content_digest(root: Path) -> str:
    """A checksum of the names and bytes of a tree's files."""
    return digest((name, hashlib.sha256(content.data).hexdigest())
                  for name in listing(root) if (content := read(root / name)))


def fingerprint(root: Path, names: Iterable[str]) -> str:
    """A checksum, quick because it reads no file, that changes when any of them is written."""
    stats = ((name, os.lstat(f"{root}/{name}")) for name in names)
    return digest((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats)


def read_stamp(stamp: Path) -> str:
    """The text of a small file that records what was done, or "" if there is none."""
    return stamp.read_text(encoding="utf-8") if stamp.exists() else ""
