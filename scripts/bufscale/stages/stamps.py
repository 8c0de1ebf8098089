"""Remembering that a long stage has passed, so that the same tree is not tested twice."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Sequence

from .. import build, files, patches, paths, process, source
from . import postgres
from .runner import Skip, Stage


def _stamp(name: str, upto: int | None, code: Sequence[Path]) -> Path:
    """A file whose name changes with anything that could change the stage's outcome."""
    key = files.digest([
        source.ensure_source().directory.name,
        patches.digest(patches.patch_files()[:upto]),
        [Path(module.__file__ or "").read_bytes() for module in (postgres, build)],
        *(file.read_bytes() for file in sorted(code)),
        process.output(["cc", "--version"]),
        [os.environ.get(variable) for variable in build.COMPILER_VARIABLES]])
    return paths.cache_dir() / "passed" / f"{name}-{key[:16]}"


def forget(name: str) -> None:
    """Take back a stage's passes, so that it runs again."""
    for stamp in paths.cache_dir().glob(f"passed/{name}-*"):
        stamp.unlink()


def once(stage: Stage, force: bool, upto: int | None = None, code: Sequence[Path] = ()) -> Stage:
    """A stage that is skipped if it has passed with the same first `upto` patches.

    `code` lists the files that it runs, besides postgres.py and build.py.
    """
    def action() -> None:
        stamp = _stamp(stage.name, upto, code)
        if stamp.exists() and not force:
            raise Skip("it has passed on this tree; --force runs it again")
        stamp.unlink(missing_ok=True)
        stage.action()
        if stamp == _stamp(stage.name, upto, code):  # or else we do not know what was tested
            stamp.parent.mkdir(exist_ok=True)
            stamp.touch()

    return dataclasses.replace(stage, action=action)
