"""The stages that build PostgreSQL and run the suites in its tree, the series' own included."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import shutil
import time
from pathlib import Path
from typing import Iterable

from .. import build, packages, patches, paths, process, source
from ..build import Build, BuildSpec
from ..cli import Failure, say
from .runner import call

# Variants keep these compiler flags where they can, so that ccache has most of their objects.
ASSERTIONS = BuildSpec(assertions=True)
# Debug symbols would slow every compilation, link and copy of dozens of builds.
_PREFIXES = dataclasses.replace(ASSERTIONS, cflags=("-g0",), name="prefixes", install=False)

_OURS = ("contrib/bufscale", "src/test/modules/snapshot_reuse", "src/test/modules/test_bufscale",
         "src/test/modules/test_page_checksum", "src/test/modules/test_tag_hash")
_JOBS = min(len(os.sched_getaffinity(0)), 8)
PROVE_FLAGS = "-j2 --timer --directives"  # the last shows each skipped assertion

_MESON_OPTIONS = ("--auto-features=disabled", "-Doptimization=0", "-Ddebug=false", "-Dwerror=true",
                  "-Dcassert=true", "-Dlibnuma=enabled", "-Dtap_tests=enabled",
                  "-Dinjection_points=true")

_SANITIZER_FLAGS = ("-O0", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
_SANITIZER_ENV = {
    # PostgreSQL's programs free little before they exit, and the server measures the depth of
    # its stack by the addresses of local variables, which a fake stack would move.
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
}
_SANITIZER_REPORT = re.compile(r"ERROR: AddressSanitizer|: runtime error: ")


@functools.lru_cache(maxsize=None)  # most stages ask
def prepare() -> None:
    packages.require(*build.needs(ASSERTIONS))
    packages.require(packages.program("ccache"),
                     packages.program("prove", "perl", "perl-Test-Harness perl-Test-Simple"))
    source.ensure_source()


def prepare_meson() -> None:
    prepare()
    packages.require(packages.program("meson"),
                     packages.program("ninja", "ninja-build", "ninja-build"))


def _clean_build(spec: BuildSpec) -> Build:
    built = build.ensure_build(spec)
    if warnings := built.warnings():
        raise Failure("\n".join([f"the compiler warned; see {built.compile_log}", *warnings]))
    return built


def _check(built: Build, *arguments: str) -> None:
    """Run make on a target that tests. On failure, show what differed from the expected."""
    # Every such target replaces the temporary installation that the others use.
    with paths.locked(built.slot / "check.lock"):
        started = time.time()
        try:
            call(["make", "-s", f"-j{_JOBS}", f"PROVE_FLAGS={PROVE_FLAGS}", *arguments],
                 cwd=built.build_dir, env=built.env, as_server=True)
        except Failure:
            for diffs in built.build_dir.rglob("regression.diffs"):
                if diffs.stat().st_mtime >= started and diffs.stat().st_size:
                    head = diffs.read_text(errors="replace").splitlines()[:30]
                    say("\n".join([f"{diffs} begins:", *head]))
            raise


def _check_ours(built: Build, directories: Iterable[str] = _OURS) -> None:
    for directory in directories:
        _check(built, "-C", directory, "check")


def compiles() -> None:
    say(f"No warnings in {_clean_build(ASSERTIONS).slot}")


def regress() -> None:
    _check(build.ensure_build(ASSERTIONS), "check")


def isolation() -> None:
    _check(build.ensure_build(ASSERTIONS), "-C", "src/test/isolation", "check")


def read_ahead() -> None:
    """PostgreSQL's two suites with reading ahead forced on, in a pool that makes them miss."""
    built = build.ensure_build(ASSERTIONS)
    config = built.slot / "read-ahead.conf"
    config.write_text("bufscale.debug_read_ahead = on\nshared_buffers = 16MB\n")
    config.chmod(0o644)
    for directory in ("src/test/regress", "src/test/isolation"):
        _check(built, "-C", directory, "check", f"TEMP_CONFIG={config}")


def ours() -> None:
    _check_ours(build.ensure_build(ASSERTIONS))


def world(server: bool) -> None:
    """One half of `make check-world`: src/test, or every other directory that it covers."""
    built = build.ensure_build(ASSERTIONS)
    # ecpg's tests write beside their input, even in a VPATH build.
    process.give_to_server(built.source_dir / "src/interfaces/ecpg/preproc/t")
    makefile = (built.source_dir / "GNUmakefile.in").read_text()
    directories = re.findall(r"call recurse,check-world,([^,]+),", makefile)[0].split()
    _check(built, "--keep-going", "--output-sync=target",
           *(f"check-world-{name}-recurse" for name in directories
             if (name == "src/test") == server))


def no_libnuma() -> None:
    built = _clean_build(dataclasses.replace(ASSERTIONS, libnuma=False, name="no-libnuma"))
    _check(built, "check")
    _check_ours(built)


def tests_of(patch: Path, tree: Path) -> dict[str, list[str]]:
    """By directory, the variables that limit `make check` to the tests that a patch touches."""
    touched = [Path(name) for name in sorted(patches.touched([patch])) if (tree / name).exists()]
    chosen = {}
    for directory in _OURS:
        inside = [path.relative_to(directory) for path in touched if path.is_relative_to(directory)]
        tap = " ".join(str(path) for path in inside if path.match("t/*.pl"))
        sql = any(path.parts[0] in ("sql", "expected") for path in inside)
        if tap or sql:
            chosen[directory] = [f"PROVE_TESTS={tap}" if tap else "TAP_TESTS=",
                                 *([] if sql else ["REGRESS="])]
    return chosen


def prefix(length: int) -> None:
    # All prefixes take turns in one slot, so each recompiles only what its last patch touches.
    with paths.locked(build.builds_dir() / "prefixes.lock"):
        built = _clean_build(dataclasses.replace(_PREFIXES, upto=length))
        _check(built, "check")
        last = patches.patch_files()[length - 1]
        for directory, variables in tests_of(last, built.source_dir).items():
            # Add to the temporary installation of `make check`, instead of making it again.
            _check(built, "-C", directory, "checkprep")
            _check(built, "-C", directory, "check", "NO_TEMP_INSTALL=1", *variables)


def sanitizers() -> None:
    os.environ.update(_SANITIZER_ENV)  # configure and make run instrumented programs too
    built = build.ensure_build(
        dataclasses.replace(ASSERTIONS, cflags=_SANITIZER_FLAGS, name="sanitizers"))
    try:
        _check_ours(built)
    finally:
        # A test that expects a crash or an error could pass in spite of a report.
        logs = [log for name in _OURS for log in (built.build_dir / name).glob("**/log/*")]
        for log in logs:
            text = log.read_text(errors="replace")
            if report := _SANITIZER_REPORT.search(text):
                start = text.rfind("\n", 0, report.start()) + 1
                raise Failure("\n".join([f"a sanitizer reported in {log}:",
                                         *text[start:].splitlines()[:20]]))


def meson() -> None:
    built = build.ensure_build(ASSERTIONS)  # for its patched source
    directory = built.slot / "meson"
    options = {"cwd": directory, "env": built.env, "as_server": True}
    with paths.locked(built.slot / "meson.lock"):
        # From scratch, since meson keeps old options. ccache makes that cheap.
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        process.give_to_server(directory)
        call(["meson", "setup", *_MESON_OPTIONS, ".", built.source_dir], **options)

        suites = [f"--suite={Path(name).name}" for name in _OURS]
        call(["ninja", f"-j{_JOBS}", "all", "testprep"], **options)
        listed = process.output(["meson", "test", "--list", *suites],
                                cwd=directory, env=built.env, as_server=True)
        if missing := [test for test in _meson_names(built.source_dir) if test not in listed]:
            raise Failure(f"no meson.build lists the tests {', '.join(missing)}.")
        call(["meson", "test", "--print-errorlogs", f"--num-processes={_JOBS}", "--suite=setup",
              *suites], **options)
        for log in directory.glob("testrun/*/*/log/regress_log_*"):  # meson tells no skip's reason
            for reason in re.findall(r"(?i)\d # skip (.*)", log.read_text(errors="replace")):
                say(f"{log.parents[1].name}.pl .. skipped: {reason}")


def _meson_names(tree: Path) -> Iterable[str]:
    """What meson must call our tests. It passes in silence over a suite that it does not know."""
    for directory in (tree / name for name in _OURS):
        yield from (f"{directory.name}/{test.stem}" for test in directory.glob("t/*.pl"))
        if (directory / "sql").is_dir():
            yield f"{directory.name}/regress"
