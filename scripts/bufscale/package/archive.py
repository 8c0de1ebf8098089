"""The source archive: this project's files, without PostgreSQL's."""

from __future__ import annotations

import gzip
import io
import os
import re
import tarfile
from pathlib import Path

from .. import files, git, patches, paths
from ..cli import Failure, say


def _names() -> list[str]:
    """A checkout's tracked files, or all that an unpacked archive does not ignore."""
    repo = paths.REPO
    names = git.unignored(repo)
    if not git.is_repository(repo):
        return [name for name in names if not re.search(r"(^|/)bufscale-[^/]*\.(tar\.gz|deb)$",
                                                        name)]  # from an earlier --out
    tracked = set(git.git(repo, "ls-files", "-z", user_config=True).split("\0"))
    for patch in patches.patch_files():
        if (name := f"patches/{patch.name}") not in tracked:
            raise Failure(f"git does not track {name}, so the archive would lack a patch that "
                          "the server has. Run `git add patches src contrib`, or remove it.")
    if git.git(repo, "status", "--porcelain", "--untracked-files=no", user_config=True):
        say("Notice: the archive includes changes that are not committed.")
    return [name for name in names if name in tracked]


def _timestamp(names: list[str]) -> int:
    """One that is the same in every clone, and in the unpacked archive."""
    if git.is_repository(paths.REPO):
        return int(git.git(paths.REPO, "log", "-1", "--no-show-signature", "--format=%ct",
                           user_config=True))
    return int(max(os.lstat(paths.REPO / name).st_mtime for name in names))


def make(version: str, out: Path) -> Path:
    """Write the archive into `out`. The same files and commit give the same bytes."""
    names, top = _names(), f"bufscale-{version}"
    timestamp, tar = _timestamp(names), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        for name in names:
            if content := files.read(paths.REPO / name):
                member = tarfile.TarInfo(f"{top}/{name}")
                member.mtime = timestamp
                member.mode = 0o755 if content.executable else 0o644
                if content.link:
                    member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content.data)
                else:
                    member.size = len(content.data)
                archive.addfile(member, io.BytesIO(content.data))
    path = out / f"{top}.tar.gz"
    files.write(path, files.Content(gzip.compress(tar.getvalue(), mtime=0)))
    return path
