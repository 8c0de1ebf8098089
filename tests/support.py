"""Shared by the tests. Importing it puts the bufscale package on sys.path."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import unittest
from pathlib import Path
from typing import Callable, Mapping
from unittest import mock

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO / "scripts"))

# Enough of PostgreSQL's build system for the scripts. The "server" is the sources, concatenated.
_CONFIGURE = """#!/bin/sh
PACKAGE_VERSION='@VERSION@'
# --enable-depend --with-libnuma --enable-cassert
case "$*" in *--with-nonsense*) echo "unrecognized options: --with-nonsense"; exit 1;; esac
printf '%s\\n' "$@" > config.status
{ echo "top = $(dirname "$0")"; cat "$(dirname "$0")/GNUmakefile.in"; } > GNUmakefile
"""
_MAKEFILE = """
objects = $(notdir $(patsubst %.c,%.o,$(sort $(wildcard $(top)/src/*.c))))
prefix = $(DESTDIR)/usr/local/pgsql
world-bin: $(objects)
%.o: $(top)/src/%.c
\techo compiling $*.c
\tif grep -q WARN $<; then echo "$<:1:1: warning: dubious"; fi
\tif grep -q ERROR $<; then echo "$<:1:1: error: broken"; exit 1; fi
\tif grep -q SLOW $<; then echo $$$$ > slow.pid; exec sleep 60; fi
\tcp $< $@
install-world-bin:
\tmkdir -p $(prefix)/bin $(prefix)/lib
\tcat $(objects) > $(prefix)/bin/postgres
\tcp $(objects) $(prefix)/lib
check:
\tid -u > checked
"""


def run_with_psycopg() -> None:
    """If our Python lacks psycopg, install it and start this program under one that has it."""
    from bufscale import cli, packages
    from bufscale.stages.programs import PSYCOPG

    def start_again() -> None:
        packages.require(PSYCOPG)
        python = str(packages.python_with("psycopg"))
        os.execv(python, [python, *sys.argv])

    try:
        import psycopg  # noqa: F401
    except ImportError:
        cli.run_main(start_again)


def write_files(root: Path, contents: Mapping[str, str]) -> None:
    """Write text files; those that start with #! become executable."""
    for name, text in contents.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            path.chmod(0o755)


def snapshot(root: Path) -> dict[str, tuple[bytes, int]]:
    """Every file's bytes and modification time, to show that a tree was only read."""
    return {str(path.relative_to(root)): (path.read_bytes(), path.stat().st_mtime_ns)
            for path in root.rglob("*") if path.is_file()}


def git(directory: Path, *arguments: str | Path) -> str:
    return subprocess.run(
        ["git", "-c", "user.name=Tess Tér", "-c", "user.email=tess@example.org", *arguments],
        cwd=directory, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout.strip()


def commit(tree: Path, message: str, contents: Mapping[str, str]) -> None:
    write_files(tree, contents)
    git(tree, "add", "--all")
    git(tree, "commit", "--quiet", "--allow-empty", "--message", message)


def fake_postgres(version: str = "18.6") -> dict[str, str]:
    """The files of a tiny tree that the scripts take for PostgreSQL."""
    return {"configure": _CONFIGURE.replace("@VERSION@", version), "GNUmakefile.in": _MAKEFILE,
            ".gitignore": "*.o\n/config.status\n/GNUmakefile\n", "config/prep_buildtree": "",
            "src/bufmgr.c": "stock bufmgr\n", "src/lock.c": "stock lock\n"}


def new_file_patch(name: str, line: str) -> str:
    return (f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
            f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{line}\n")


def change_patch(name: str, old: str, new: str) -> str:
    return (f"diff --git a/{name} b/{name}\n"
            f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+{new}\n")


def alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"still not so after {seconds} s")
        time.sleep(0.02)


class Sandbox(unittest.TestCase):
    """A test with a cache, a copy of the scripts and a PATH of its own, where apt-get refuses."""

    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="bufscale-test-", dir="/tmp")).resolve()
        self.addCleanup(shutil.rmtree, self.root)
        self.root.chmod(0o755)
        self.bin = self.root / "bin"
        write_files(self.bin, {"apt-get": "#!/bin/sh\nexit 100\n"})
        env = mock.patch.dict(os.environ, BUFSCALE_CACHE=str(self.root / "cache"),
                              PATH=f"{self.bin}:{os.environ['PATH']}", no_proxy="127.0.0.1",
                              GIT_CONFIG_GLOBAL=str(self.root / "gitconfig"))
        env.start()
        self.addCleanup(env.stop)
        self.repo = self.checkout("my checkout")

    def checkout(self, name: str) -> Path:
        shutil.copytree(REPO / "scripts", self.root / name / "scripts")
        return self.root / name

    def tarball(self, contents: Mapping[str, str] | None = None) -> Path:
        """A release of the fake PostgreSQL, with its checksum beside it."""
        directory = Path(tempfile.mkdtemp(prefix="my release", dir=self.root))
        write_files(directory / "postgresql", contents or fake_postgres())
        tarball = directory / "postgresql.tar.gz"
        with tarfile.open(tarball, "w:gz") as archive:
            archive.add(directory / "postgresql", "postgresql")
        checksum = hashlib.sha256(tarball.read_bytes()).hexdigest()
        Path(f"{tarball}.sha256").write_text(f"{checksum}  {tarball.name}\n")
        return tarball

    def script(self, name: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        result = subprocess.run([sys.executable, self.repo / "scripts" / name, *arguments],
                                cwd=self.root, stdin=subprocess.DEVNULL, capture_output=True,
                                encoding="utf-8", timeout=120)
        self.assertNotIn("Traceback", result.stderr)
        return result

    def succeeds(self, name: str, *arguments: str | Path) -> str:
        """Run a script, and return its standard output."""
        result = self.script(name, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.strip()

    def fails(self, message: str, name: str, *arguments: str | Path) -> str:
        """Run a script that must fail with this message, and return all that it said."""
        result = self.script(name, *arguments)
        self.assertNotEqual(result.returncode, 0, result.stderr)
        self.assertIn(message, result.stderr)
        self.assertEqual(result.stdout, "")
        return result.stderr
