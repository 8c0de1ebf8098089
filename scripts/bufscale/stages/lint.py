"""The lint stage. It reads our files, tests included, and none of PostgreSQL's own."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Callable, Sequence

from .. import build, files, git, packages, patches, paths, process, source
from ..cli import Failure, say
from ..paths import REPO
from . import postgres

_DIRECTORIES = (".ci", "bench", "contrib", "scripts", "src", "tests")
_LANGUAGES = {".c": "c", ".h": "c", ".py": "python", ".sh": "sh", ".pl": "perl", ".pm": "perl"}
_TYPEDEFS = "src/tools/pgindent/typedefs.list"
_INDENT = "src/tools/pg_bsd_indent"

# What the compiler and configure would define. Without them the headers stop at an #error.
_CPPCHECK_MACROS = ("__GNUC__=12", "__linux__", "__x86_64__", "USE_ASSERT_CHECKING",
                    "USE_INJECTION_POINTS", "USE_LIBNUMA")


def prepare() -> None:
    postgres.prepare()
    packages.require(packages.program("cppcheck"), packages.program("shellcheck", dnf="ShellCheck"),
                     packages.program("flake8", dnf="python3-flake8"),
                     packages.program("mypy", dnf="python3-mypy"),
                     packages.program("perlcritic", "libperl-critic-perl", "perl-Perl-Critic"))


def _language(path: Path) -> str | None:
    if path.suffix:
        return _LANGUAGES.get(path.suffix)
    shebang = re.match(rb"#!.*(python|perl|sh)", path.read_bytes())
    return shebang[1].decode() if shebang else None


def _ours(language: str, directories: Sequence[str] = _DIRECTORIES) -> list[Path]:
    found = (REPO / top / name for top in directories for name in files.listing(REPO / top))
    return [path for path in found if _language(path) == language]


def configured(stock: Path) -> Path:
    """A build directory with just pg_bsd_indent and the generated headers: seconds, not minutes."""
    home = build.builds_dir() / f"lint-{stock.name}"
    with paths.locked(home / "lock"):
        if not (home / "build" / _INDENT / "pg_bsd_indent").exists():
            say(f"Building pg_bsd_indent in {home}")
            files.copy(stock, files.listing(stock), home / "source")  # to a path without spaces
            shutil.rmtree(home / "build", ignore_errors=True)
            (home / "build").mkdir()
            for command in (["../source/configure", "--without-icu", "--without-readline",
                             "--without-zlib", "CFLAGS=-O0"],
                            ["make", "-C", "src/backend", "generated-headers"],
                            ["make", "-C", _INDENT]):
                process.run(command, cwd=home / "build", env={"MAKEFLAGS": "", "MAKELEVEL": "0"})
    return home / "build"


def _tool(command: process.Command, cwd: Path = REPO) -> None:
    """Run a linter. Its findings are the failure's text; its long command line is of no use."""
    result = process.run(command, cwd=cwd, check=False)
    if result.returncode != 0:
        raise Failure((result.stdout + result.stderr).rstrip() or f"{command[0]} failed")


def _pgindent(stock: Path, typedefs: Path, *arguments: str | Path) -> None:
    indent = configured(stock) / _INDENT / "pg_bsd_indent"
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:  # it writes where it runs
        _tool(["perl", stock / "src/tools/pgindent/pgindent", f"--indent={indent}",
               f"--typedefs={typedefs}", *arguments], Path(scratch))


def _cppcheck(stock: Path, overlay: Path, sources: list[Path]) -> None:
    includes = [tree / "src/include" for tree in (REPO, overlay, configured(stock), stock)]
    result = process.run(
        ["cppcheck", "--quiet", "--enable=warning,performance,portability", "--inline-suppr",
         "--std=c99", "--template={file}:{line}: {severity}: {message} [{id}]",
         f"-j{len(os.sched_getaffinity(0))}", *(f"-D{macro}" for macro in _CPPCHECK_MACROS),
         *(f"-I{directory}" for directory in includes), *sources])
    # An error in PostgreSQL's headers counts, since it can keep our file from being checked.
    ours = tuple(f"{REPO / top}/" for top in _DIRECTORIES)
    findings = [line for line in result.stderr.splitlines()
                if line.startswith(ours) or ": error: " in line]
    if findings:
        raise Failure("\n".join(findings))


def check() -> None:
    stock = source.ensure_source().directory
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        # The files that the series touches, for its typedefs and its changes to headers.
        overlay = Path(scratch)
        files.copy(stock, [_TYPEDEFS], overlay)
        for name, content in patches.apply(patches.patch_files(), stock, stock.name).items():
            if content:
                files.write(overlay / name, content)

        def tool(*command: str) -> Callable[[list[Path]], None]:
            return lambda sources: _tool([*command, *sources])

        linters: dict[str, tuple[list[Path], Callable[[list[Path]], None]]] = {
            "pgindent": (_ours("c"), lambda sources: _pgindent(
                stock, overlay / _TYPEDEFS, "--check", "--diff", *sources)),
            "cppcheck": ([path for path in _ours("c") if path.suffix == ".c"],
                         lambda sources: _cppcheck(stock, overlay, sources)),
            "perlcritic": (_ours("perl"), tool(
                "perlcritic", "--quiet", f"--profile={stock}/src/tools/perlcheck/perlcriticrc")),
            "shellcheck": (_ours("sh"), tool("shellcheck", "--format=gcc")),
            "flake8": (_ours("python"), tool("flake8")),
            "mypy": (_ours("python", ("scripts", "bench")), tool("mypy")),
        }
        failed = []
        for name, (sources, linter) in linters.items():
            say(f"{name}: {len(sources)} files")
            try:
                if sources:
                    linter(sources)
            except Failure as failure:
                say(str(failure))
                failed.append(name)
    if failed:
        hint = " `scripts/test lint --fix` applies pgindent." if "pgindent" in failed else ""
        raise Failure(f"{', '.join(failed)} complained.{hint}")


def fix() -> None:
    """Apply pgindent to the files that the work tree adds to PostgreSQL, and to those in tests/."""
    tree = REPO / "postgres"
    if not git.is_repository(tree):
        raise Failure(f"there is no work tree in {tree}. `scripts/series import` makes one.")
    postgres.prepare()
    stock = source.ensure_source().directory
    names = git.git(tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard",
                    "*.c", "*.h").split("\0")
    sources = [tree / name for name in names
               if (tree / name).is_file() and not (stock / name).exists()] + _ours("c", ["tests"])
    before = {path: path.read_bytes() for path in sources}
    if sources:
        _pgindent(stock, tree / _TYPEDEFS, *sources)
    changed = [path for path in sources if path.read_bytes() != before[path]]
    for path in changed:
        print(path.relative_to(REPO))
    say(f"Reindented {len(changed)} of {len(sources)} files."
        + (" Commit those in postgres/, then run `scripts/series export`." if changed else ""))
