"""The sides of a comparison, and the builds that they run, all made with the same flags."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Optional, Sequence

from bufscale import files, patches, paths, process
from bufscale.build import BuildSpec, builds_dir, ensure_build
from bufscale.cli import Failure, say
from bufscale.cluster import Cluster, Install
from bufscale.source import sha256

from .client import Session

STOCK_MAJOR = 18


@dataclass(frozen=True)
class Build:
    """An installation of PostgreSQL."""

    name: str  # "baseline", "stock", "patched", or a step of the ladder such as "upto3"
    install: Install

    def checksum(self) -> str:
        return sha256(self.install.program("postgres"))

    def describe(self) -> dict[str, str | None]:
        pg_config = self.install.bindir / "pg_config"
        configure = process.output([pg_config, "--configure"]) if pg_config.exists() else None
        return {"prefix": str(self.install.prefix), "version": self.install.version,
                "sha256": self.checksum(), "configure": configure}


@dataclass(frozen=True)
class Side:
    """A compared server: a build, configured in one way. Several sides may run one build."""

    name: str
    build: str
    server: str  # the sides of a toggle may share one
    settings: dict[str, str]
    toggled: Optional[str] = None  # the value of the plan's toggle during this side's turns


def _given(flag: str, directory: Path) -> Install | BuildSpec:
    if (directory / "bin/postgres").is_file():
        return Install(directory.absolute())
    if (directory / "configure").is_file():
        return BuildSpec(tree=directory)
    raise Failure(f"{flag} {directory} is neither an install prefix (it has no bin/postgres) "
                  "nor a source tree (it has no configure).")


def _build(name: str, wanted: Install | BuildSpec) -> Build:
    return Build(name, wanted if isinstance(wanted, Install) else ensure_build(wanted).install)


def _prefix(count: int, source: Path | None) -> Install:
    """The first patches of the series. All prefixes take turns in one slot and keep a copy."""
    stock = ensure_build(BuildSpec(patched=False, source=source))
    home = builds_dir() / f"prefixes-{files.digest([str(paths.REPO), stock.identity])[:8]}"
    prefix, stamp = home / str(count), home / f"{count}.built"
    state = patches.digest(patches.patch_files()[:count])
    if files.read_stamp(stamp) != state or not (prefix / "bin/postgres").exists():
        stamp.unlink(missing_ok=True)
        say(f"The series up to patch {count}:")
        ensure_build(BuildSpec(source=source, upto=count, name="ladder", prefix=prefix))
        stamp.write_text(state)
    return Install(prefix)


def ladder(steps: int, source: Path | None) -> list[Build]:
    """Stock, and each prefix of the series."""
    return [_build("stock", BuildSpec(patched=False, source=source)),
            *(Build(f"upto{count}", _prefix(count, source)) for count in range(1, steps + 1))]


def patched_build(patched: Path | None, source: Path | None, upto: int | None = None) -> Build:
    if patched:
        return _build("patched", _given("--patched", patched))
    return _build("patched", _prefix(upto, source) if upto else BuildSpec(source=source))


def prepare(baseline: Path | None, patched: Path | None, source: Path | None,
            third: bool, upto: int | None = None) -> list[Build]:
    """The baseline first and the patched server last.

    With `third`, stock 18 stands between them if the baseline is of another major version, so
    that upstream's changes are not credited to the series.
    """
    stock = BuildSpec(patched=False, source=source)
    first = _given("--baseline", baseline) if baseline else stock
    last = patched_build(patched, source, upto)
    builds = [_build("baseline" if baseline else "stock", first), last]
    if third and last.install.major == STOCK_MAJOR != builds[0].install.major:
        builds.insert(1, _build("stock", stock))
    for build in builds:
        say(f"{build.name}: PostgreSQL {build.install.version} in {build.install.prefix}")
    return builds


def check_major(builds: Sequence[Build], major: int | None) -> None:
    """For a command that needs one major version."""
    for build in builds:
        if major and build.install.major != major:
            raise Failure(f"{build.install.prefix} is PostgreSQL {build.install.version}, and "
                          f"this command needs {major}.")


def try_settings(builds: Sequence[Build], settings: Mapping[str, Mapping[str, str]],
                 scratch: Path) -> None:
    """Refuse a wrong setting now, and not after the data is loaded. `settings` is by build."""
    for build in builds:
        if settings[build.name]:
            with paths.scratch_dir(scratch) as home, Cluster(build.install, home / build.name, {
                    **settings[build.name], "huge_pages": "off"}) as cluster:
                cluster.initdb()
                cluster.start()
                if build is builds[-1]:
                    with Session(cluster) as session:
                        session.check_settings(settings[build.name])
