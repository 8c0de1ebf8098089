"""The files in patches/, and what they make of a PostgreSQL tree."""

from __future__ import annotations

import glob
import re
import tempfile
from pathlib import Path
from typing import Sequence

from . import files, paths
from .cli import Failure
from .git import git


def patch_files(repo: Path | None = None) -> list[Path]:
    """The series, in order."""
    return sorted(((repo or paths.REPO) / "patches").glob("*.patch"))


def digest(patches: Sequence[Path]) -> str:
    return files.digest((patch.name, patch.read_bytes()) for patch in patches)


def _find(pattern: bytes, patches: Sequence[Path]) -> set[str]:
    return {name.decode() for patch in patches
            for name in re.findall(pattern, patch.read_bytes(), re.MULTILINE)}


def touched(patches: Sequence[Path]) -> set[str]:
    """The names of the files that the patches add, change or remove."""
    return _find(rb"^diff --git a/(.+) b/", patches) | _find(rb"^diff --git a/.+ b/(.+)$", patches)


def created(patches: Sequence[Path]) -> set[str]:
    """The names of the files that the patches add."""
    return _find(rb"^diff --git a/.+ b/(.+)\nnew file mode", patches)


def new_files(patches: Sequence[Path]) -> dict[str, files.Content]:
    """The files that the patches add, as they leave them. This needs no PostgreSQL tree."""
    names = sorted(created(patches))
    if not names:
        return {}
    only = [f"--include={glob.escape(name)}" for name in names]
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        for patch in patches:
            git(Path(scratch), "apply", "--whitespace=nowarn", *only, patch)
        return files.read_all(Path(scratch))


def apply(patches: Sequence[Path], base: Path, what: str) -> dict[str, files.Content | None]:
    """The files that the patches touch, as they leave them (None: removed).

    The tree `base`, which messages call `what`, is only read.
    """
    names = touched(patches)
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise Failure(f"a patch names {name}, which is outside the tree. Correct the patch.")
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        tree = Path(scratch)
        files.copy(base, names, tree)
        for patch in patches:
            try:
                git(tree, "apply", "--whitespace=nowarn", patch)
            except Failure as failure:
                reason = str(failure).partition("\n")[2] or failure
                raise Failure(
                    f"{patch.name} does not apply to {what}:\n{reason}\n"
                    "If the patch was edited by hand, restore it with `git restore patches`. "
                    "If the source is another release, give the one that the series is made for "
                    "with --source.") from None
        return {**dict.fromkeys(names), **files.read_all(tree)}
