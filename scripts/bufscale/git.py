"""Running git so that neither the caller's set-up nor a surrounding repository interferes."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from . import packages, process

NEED = packages.program("git")

# A git hook that calls us exports these, and they would redirect every command.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY",
              "GIT_COMMON_DIR", "GIT_DIFF_OPTS")
_NEUTRAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_EDITOR": "true",
            "GIT_SEQUENCE_EDITOR": "true", "XDG_CONFIG_HOME": os.devnull,
            "GIT_AUTHOR_NAME": "bufscale", "GIT_AUTHOR_EMAIL": "bufscale@localhost",
            "GIT_COMMITTER_NAME": "bufscale", "GIT_COMMITTER_EMAIL": "bufscale@localhost"}


def git(directory: Path, *arguments: str | Path, user_config: bool = False,
        index: Path | None = None) -> str:
    """Run git in the top directory of a repository, or outside any, and return its output.

    `user_config` is for reading the user's own repositories, which may need safe.directory.
    `index` is a file to use in place of the repository's index.
    """
    env = {"GIT_CEILING_DIRECTORIES": str(directory.resolve().parent), "GIT_OPTIONAL_LOCKS": "0",
           **({} if user_config else _NEUTRAL)}
    changes = [f"--unset={name}" for name in _REDIRECTS if name in os.environ]
    if index:
        changes.append(f"GIT_INDEX_FILE={index}")
    command = ["env", *changes, "git"] if changes else ["git"]
    return process.output([*command, *arguments], cwd=directory, env=env)


def is_repository(directory: Path) -> bool:
    """Whether this is the top of a checkout, or a bare repository."""
    return (directory / ".git").exists() or (
        (directory / "HEAD").is_file() and (directory / "objects").is_dir())


def unignored(tree: Path) -> list[str]:
    """The names of the files that git tracks or would add, even if the tree is no repository."""
    listed = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if is_repository(tree):
        names = git(tree, *listed, user_config=True)
    else:
        with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
            git(Path(scratch), "init", "--quiet")
            names = git(Path(scratch), "--work-tree", tree, *listed)
    return sorted({name for name in names.split("\0") if os.path.isfile(f"{tree}/{name}")})
