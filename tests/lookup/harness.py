"""Shared by the lookup tests. Importing it puts the bufscale package on sys.path."""

from __future__ import annotations

import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "scripts"))

from bufscale import packages, paths, process, source  # noqa: E402
from bufscale.stages import lint, programs  # noqa: E402

TIMEOUT = 600  # only so that a hang ends


class Case(unittest.TestCase):
    """Tests with a directory to compile in."""

    directory: Path

    @classmethod
    def setUpClass(cls) -> None:
        packages.require(*programs.LOOKUP_NEEDS)
        scratch = tempfile.TemporaryDirectory(prefix="bufscale-test-")
        cls.addClassCleanup(scratch.cleanup)
        cls.directory = Path(scratch.name)

    @classmethod
    def compile(cls, name: str, *flags: str, compiler: str = "cc") -> Path:
        """Build a program from the series' headers and stock's, which need no server."""
        stock = source.ensure_source().directory
        includes = [f"-I{tree}/src/include" for tree in (paths.REPO, lint.configured(stock), stock)]
        program = cls.directory / name
        process.run([compiler, "-O2", "-Wall", "-Werror", "-fno-strict-aliasing", "-fwrapv",
                     "-D_GNU_SOURCE", *includes, "-o", program, HERE / f"{name}.c", *flags])
        return program

    @classmethod
    def output(cls, *command: object) -> str:
        """What a command prints. A failure shows the command, and so the seed."""
        return process.run([str(word) for word in command], cwd=cls.directory,
                           timeout=TIMEOUT).stdout.strip()
