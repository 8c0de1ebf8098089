"""Incremental builds of PostgreSQL, each kind in a slot of the cache.

A slot holds source/ (kept equal, by content, to what is to be built), build/ (a VPATH build)
and install/. The server account compiles, so that it can also run the tests in build/.
Every slot is laid out and configured alike, so ccache serves one from the objects of another.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

from . import files, git, packages, patches, paths, process, source
from .cli import Failure, say, working
from .cluster import Install

# Every build is configured for this prefix, and finds its files relative to its programs.
_CONFIGURED_PREFIX = "/usr/local/pgsql"
_RELOCATABLE = ("--disable-rpath", "LDFLAGS_EX=-Wl,-rpath,'$$ORIGIN/../lib'",
                "LDFLAGS_SL=-Wl,-rpath,'$$ORIGIN'")
# Nothing is installed in sysconfdir, so that one may move.
_DIRECTORY_FLAG = re.compile(r"--(prefix|exec-prefix|(?!sysconf)\w+dir)(=|$)")
COMPILER_VARIABLES = ("CC", "CPPFLAGS", "CFLAGS", "LDFLAGS", "LIBS", "COPT", "PROFILE")
_TEST_MODULES = ("src/test/modules/injection_points", "src/test/modules/test_bufscale")
_OBJECTS = 1400  # in a whole build, roughly
MANIFEST = "share/bufscale-files"


@dataclass(frozen=True)
class BuildSpec:
    """What to build."""

    patched: bool = True
    assertions: bool = False
    libnuma: bool = True
    configure_flags: Sequence[str] = ()
    cflags: Sequence[str] = ()  # added to -O2, or with assertions to -O1
    # Unless functions start on a cache line, a patch shifts code that it does not touch, and that
    # alone changes a query's speed by up to 9%. Aligning makes a comparison fair, but not faster.
    aligned: bool = True
    prefix: Path | None = None  # where to put a copy of the installation
    source: Path | None = None  # as for source.ensure_source()
    upto: int | None = None  # apply only this many patches
    tree: Path | None = None  # build this tree as it stands, instead of source and patches
    name: str | None = None  # builds that differ only in `upto` share the slot of this name
    extra_patches: Sequence[Path] = ()  # applied last; such a build needs a `name` of its own
    install: bool = True  # without, only build/ is of use, as for `make check`


@dataclass(frozen=True)
class Build:
    """A finished build."""

    slot: Path
    install: Install
    configure_flags: tuple[str, ...]
    identity: str  # changes whenever the source or the flags do

    @property
    def source_dir(self) -> Path:
        return self.slot / "source"

    @property
    def build_dir(self) -> Path:
        return self.slot / "build"

    @property
    def compile_log(self) -> Path:
        """The output of the last compilation, which repeats all warnings that still stand."""
        return self.slot / "compile.log"

    def warnings(self) -> list[str]:
        log = self.compile_log.read_text(errors="replace") if self.compile_log.exists() else ""
        return re.findall(r"^(?!make\b).*: warning: .*", log, re.MULTILINE)

    @property
    def env(self) -> dict[str, str]:
        """The environment for compiling in this slot as the server account."""
        env = {"MAKEFLAGS": "", "MAKELEVEL": "0", "LC_ALL": "C"}
        if ccache := shutil.which("ccache"):
            # Through the PATH, not CC, which pg_config would hand on to extensions.
            links, objects = self.slot.parent / "ccache-bin", self.slot.parent / "ccache"
            for compiler in filter(shutil.which, ("cc", "gcc", "clang")):
                files.write(links / compiler, files.Content(os.fsencode(ccache), link=True))
            objects.mkdir(exist_ok=True)
            process.give_to_server(objects)
            env.update(PATH=f"{links}:{os.environ.get('PATH', os.defpath)}",
                       CCACHE_DIR=str(objects), CCACHE_TEMPDIR=str(objects / "tmp"),
                       CCACHE_BASEDIR=str(self.slot), CCACHE_NOHASHDIR="1")
        return env

    def make(self, *arguments: str, log: Path | None = None, env: Mapping[str, str] | None = None,
             check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run make in the build directory as the server account, as in make("check")."""
        return process.run(["make", *arguments], cwd=self.build_dir, as_server=True, log=log,
                           env={**self.env, **(env or {})}, check=check)


@dataclass(frozen=True)
class _Input:
    """What a slot's source/ must hold: the files `names` of `base`, with `series` applied."""

    label: str
    base: Path
    names: list[str]
    series: list[Path]
    owner: Path | None  # the checkout or tree whose changes the slot follows
    state: str


def _input(spec: BuildSpec) -> _Input:
    if spec.tree:
        tree = spec.tree.resolve()
        names = source.tree_files(spec.tree)
        return _Input("tree", tree, names, [], tree, files.fingerprint(tree, names))
    series = patches.patch_files() if spec.patched else []
    label = "patched" if spec.patched else "stock"
    if spec.patched and spec.upto is not None:
        if not 0 <= spec.upto <= len(series):
            raise Failure(f"cannot apply {spec.upto} patches: the series has {len(series)}.")
        if spec.upto < len(series):
            label = f"upto{spec.upto}"
        series = series[:spec.upto]
    series += spec.extra_patches
    base = source.ensure_source(spec.source).directory
    return _Input(label, base, files.listing(base), series, paths.REPO if spec.patched else None,
                  patches.digest(series))


def needs(spec: BuildSpec) -> list[packages.Need]:
    flags = spec.configure_flags
    wanted = [git.NEED, packages.program("cc", "gcc", "gcc"), packages.program("make"),
              packages.program("bison"), packages.program("flex"),
              packages.program("pkg-config", dnf="pkgconf-pkg-config"),
              packages.perl_module("FindBin", "perl", "perl"),
              packages.header("stdlib.h", "libc6-dev", "glibc-devel")]
    for feature, need in (
            ("readline", packages.header("readline/readline.h", "libreadline-dev",
                                         "readline-devel")),
            ("zlib", packages.header("zlib.h", "zlib1g-dev", "zlib-devel")),
            ("icu", packages.header("unicode/ucol.h", "libicu-dev", "libicu-devel"))):
        if f"--without-{feature}" not in flags:
            wanted.append(need)
    if spec.libnuma:
        wanted.append(packages.header("numa.h", "libnuma-dev", "numactl-devel"))
    if spec.assertions:
        wanted.append(packages.perl_module("IPC::Run", "libipc-run-perl", "perl-IPC-Run"))
    return wanted


def _configure_flags(spec: BuildSpec, base: Path) -> tuple[str, ...]:
    wanted = ["--enable-depend"]
    if spec.libnuma:
        wanted.append("--with-libnuma")
    if spec.assertions:
        wanted += ["--enable-cassert", "--enable-debug", "--enable-tap-tests",
                   "--enable-injection-points"]
        if process.succeeds(["pkg-config", "--exists", "liburing"]):
            wanted.append("--with-liburing")
    known = (base / "configure").read_text(errors="replace")  # other majors lack some of them
    optimized = "-O2 -falign-functions=64" if spec.aligned else "-O2"
    cflags = ["-O1" if spec.assertions else optimized, *os.environ.get("CFLAGS", "").split(),
              *spec.cflags]
    return ("--enable-option-checking=fatal", *_RELOCATABLE,
            *(flag for flag in wanted if flag in known), "CFLAGS=" + " ".join(cflags),
            *spec.configure_flags)


def builds_dir() -> Path:
    """Where the slots are: in the cache, unless PostgreSQL's makefiles cannot work there."""
    builds = paths.cache_dir() / "builds"
    if not re.fullmatch(r"[\w/.+@-]+", str(builds)):
        builds = Path(f"/var/tmp/bufscale-{os.geteuid()}-{files.digest([str(builds)])[:8]}")
        builds.mkdir(mode=0o755, exist_ok=True)
        if builds.lstat().st_uid != os.geteuid():
            raise Failure(f"{builds} belongs to somebody else. "
                          "Set BUFSCALE_CACHE to a path without spaces or punctuation.")
    builds.mkdir(exist_ok=True)
    if not paths.server_can_enter(builds):
        raise Failure(f"the unprivileged account that builds and runs servers cannot enter "
                      f"{builds}. Set BUFSCALE_CACHE to a directory that everybody can reach.")
    return builds


def _sync_source(build: Build, wanted: _Input) -> None:
    changed = patches.apply(wanted.series, wanted.base,
                            f"PostgreSQL {source.tree_version(wanted.base)}")
    unchanged = set(wanted.names) - changed.keys()
    patched = {name: content for name, content in changed.items() if content}
    target = build.source_dir
    gone = set(files.listing(target)) - unchanged - patched.keys()
    files.remove(target, gone)
    # make would not link a library again merely because it has lost an object.
    for name in gone:
        for library in (build.build_dir / name).parent.glob("*.so"):
            library.unlink()
    files.copy(wanted.base, unchanged, target)
    for name, content in patched.items():
        files.write(target / name, content)
    # Compile again what drew a warning, or the next log would lose it.
    for line in build.warnings():
        if (match := re.match(r"\S*?/source/(\S+?):", line)) and (target / match[1]).exists():
            (target / match[1]).touch()


def _fresh_server_dir(directory: Path) -> None:
    if directory.exists():
        shutil.rmtree(directory)
    directory.mkdir()
    process.give_to_server(directory)


def _configure(build: Build) -> None:
    """Configure anew if `configure` has changed; otherwise only follow new directories."""
    script, log = build.source_dir / "configure", build.slot / "configure.log"
    configured, mirrored = build.slot / "configured", build.slot / "mirrored"
    script_state = files.digest([script.read_bytes()])
    # prep_buildtree takes seconds, and mirrors only directories and makefiles.
    names_state = files.digest(sorted({name if name.endswith(("Makefile", "GNUmakefile"))
                                       else os.path.dirname(name)
                                       for name in files.listing(build.source_dir)}))
    if files.read_stamp(configured) != script_state or not build.build_dir.exists():
        configured.unlink(missing_ok=True)
        log.unlink(missing_ok=True)
        _fresh_server_dir(build.build_dir)
        process.run([script, *build.configure_flags], cwd=build.build_dir, env=build.env,
                    as_server=True, log=log)
        configured.write_text(script_state)
    elif files.read_stamp(mirrored) != names_state:
        process.run(["sh", build.source_dir / "config/prep_buildtree", build.source_dir, "."],
                    cwd=build.build_dir, as_server=True, log=log)
    mirrored.write_text(names_state)


def _compile_and_install(build: Build, modules: Sequence[str], install: bool) -> None:
    jobs = f"-sj{len(os.sched_getaffinity(0))}"
    steps = [(".", "world-bin", "install-world-bin")]
    steps += [(module, "all", "install") for module in modules
              if (build.source_dir / module).is_dir()]
    stage, install_log = build.slot / "stage", build.slot / "install.log"
    build.compile_log.unlink(missing_ok=True)
    install_log.unlink(missing_ok=True)
    for directory, compile_target, _ in steps:
        build.make(jobs, "-C", directory, compile_target, log=build.compile_log)
    if not install:
        return
    _fresh_server_dir(stage)
    for directory, _, install_target in steps:
        build.make(jobs, "-C", directory, install_target, f"DESTDIR={stage}", log=install_log)
    _install(Path(f"{stage}{_CONFIGURED_PREFIX}"), build.slot / "install")
    shutil.rmtree(stage)


def _progress(build: Build) -> str:
    objects = sum(name.endswith(".o") for _, _, names in os.walk(build.build_dir) for name in names)
    return f"compiling: {objects:,} of about {max(objects, _OBJECTS):,} objects are there"


def relocated(name: str, content: files.Content, prefix: Path) -> files.Content:
    """An installed file as it must be under `prefix`. Only pkg-config's files name the place."""
    if not name.endswith(".pc"):
        return content
    line = os.fsencode(f"prefix={prefix}".replace(" ", "\\ "))
    return content._replace(data=re.sub(rb"(?m)^prefix=.*", lambda _: line, content.data))


def _install(origin: Path, prefix: Path) -> None:
    """Copy an installation, removing only files that an earlier copy put there."""
    names = [name for name in files.listing(origin) if name != MANIFEST]
    files.remove(prefix, set(files.read_stamp(prefix / MANIFEST).splitlines()) - set(names))
    files.write(prefix / MANIFEST, files.Content("\n".join(names).encode()))
    for name in names:
        if content := files.read(origin / name):
            files.write(prefix / name, relocated(name, content, prefix))


def _check_request(spec: BuildSpec) -> None:
    """Refuse now what would otherwise fail after minutes of compiling."""
    for flag in spec.configure_flags:
        if _DIRECTORY_FLAG.match(flag):
            raise Failure(f"{flag} cannot be passed to configure: the layout is fixed. "
                          "Choose the installation's place with this script's own --prefix.")
    if spec.name is not None and not re.fullmatch(r"\w[\w.-]*", spec.name):
        raise Failure(f"{spec.name!r} cannot name a build: use letters, digits and '-'.")
    if spec.prefix:
        prefix = spec.prefix.absolute()
        if (prefix / "bin/postgres").exists() and not (prefix / MANIFEST).exists():
            raise Failure(f"{prefix} holds a PostgreSQL that this script did not install. "
                          "Choose another --prefix.")
        paths.require_writable(prefix, "--prefix")


def ensure_build(spec: BuildSpec, consent: packages.Consent = packages.Consent.PRESUMED) -> Build:
    """Bring the build up to date, doing no more than what has changed calls for."""
    _check_request(spec)
    packages.require(*needs(spec), consent=consent)
    wanted = _input(spec)
    flags = _configure_flags(spec, wanted.base)
    label = spec.name or wanted.label + ("-assert" if spec.assertions else "")
    # Two checkouts never share a patched slot: one would rebuild it under the other's tests.
    key = files.digest([str(wanted.base), str(wanted.owner), flags,
                        *map(os.environ.get, COMPILER_VARIABLES)])
    slot = builds_dir() / f"{label}-{key[:8]}"
    prefix = spec.prefix.absolute() if spec.prefix else slot / "install"
    build = Build(slot, Install(prefix), flags, files.digest([key, wanted.state]))
    with paths.locked(slot / "lock"):
        built = slot / "built"
        if files.read_stamp(built) != build.identity or not build.build_dir.exists() or (
                spec.install and not (slot / "install/bin/postgres").exists()):
            built.unlink(missing_ok=True)
            say(f"Building {label} in {slot}"
                + ("" if build.build_dir.exists() else " (the first time takes minutes)"))
            started = time.monotonic()
            with working(lambda: "configuring"):
                _sync_source(build, wanted)
                _configure(build)
            with working(lambda: _progress(build)):
                _compile_and_install(build, _TEST_MODULES if spec.assertions else (), spec.install)
            built.write_text(build.identity)
            say(f"Built {label} in {time.monotonic() - started:.0f} s")
        if spec.prefix:
            _install(slot / "install", prefix)
    return build


def parse_with_configure_flags(parser: argparse.ArgumentParser, arguments: Sequence[str]
                               ) -> tuple[argparse.Namespace, tuple[str, ...]]:
    """A command's own options, and the rest of its arguments, which are for configure."""
    parser.epilog = ("--with-*, --without-*, --enable-*, --disable-*, VARIABLE=value and "
                     "everything after -- go to configure.")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, flags = parser.parse_known_args(arguments[:split])
    for flag in flags:
        if not re.match(r"--(with|without|enable|disable)-|[A-Z_][A-Z0-9_]*=", flag):
            parser.error(f"unknown argument {flag}")
    return options, (*flags, *arguments[split + 1:])


def parse_arguments(arguments: Sequence[str]) -> tuple[BuildSpec, packages.Consent]:
    parser = argparse.ArgumentParser(
        allow_abbrev=False, usage="%(prog)s [options] [configure flags]",
        description="Build PostgreSQL with the series and print the installation's prefix.")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--stock", action="store_true", help="apply no patch")
    what.add_argument("--patched", action="store_true", help="apply every patch (the default)")
    what.add_argument("--upto", type=int, metavar="N", help="apply the first N patches")
    what.add_argument("--tree", type=Path, metavar="DIR",
                      help="build this source tree as it stands, without writing to it")
    parser.add_argument("--assertions", action="store_true",
                        help="with assertions, debug symbols, TAP tests and injection points")
    parser.add_argument("--with-libnuma", dest="libnuma", action="store_true", default=True,
                        help="(the default)")
    parser.add_argument("--without-libnuma", dest="libnuma", action="store_false")
    parser.add_argument("--prefix", type=Path, metavar="DIR", help="install here too")
    parser.add_argument("--name", help="of the build's directory in the cache")
    source.add_option(parser)
    packages.add_option(parser)
    options, flags = parse_with_configure_flags(parser, arguments)
    if options.tree and options.source:
        parser.error("--tree is built as it stands, so it takes no --source")
    return BuildSpec(patched=not options.stock, assertions=options.assertions,
                     libnuma=options.libnuma, configure_flags=flags,
                     prefix=options.prefix, source=options.source, upto=options.upto,
                     tree=options.tree, name=options.name), options.consent


def main() -> None:
    print(ensure_build(*parse_arguments(sys.argv[1:])).install.prefix)
