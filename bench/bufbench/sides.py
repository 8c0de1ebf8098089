"""The servers to compare, built where need be and all with the same flags."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

from bufscale import process
from bufscale.build import BuildSpec, ensure_build
from bufscale.cli import Failure, say
from bufscale.cluster import Install

_STOCK_MAJOR = 18


@dataclass(frozen=True)
class Side:
    name: str  # "baseline", "stock" or "patched"
    install: Install

    def describe(self) -> dict[str, str | None]:
        server, pg_config = self.install.program("postgres"), self.install.bindir / "pg_config"
        configure = process.output([pg_config, "--configure"]) if pg_config.exists() else None
        return {"prefix": str(self.install.prefix), "version": self.install.version,
                "sha256": hashlib.sha256(server.read_bytes()).hexdigest(), "configure": configure}


def _given(flag: str, directory: Path) -> Install | BuildSpec:
    if (directory / "bin/postgres").is_file():
        return Install(directory.absolute())
    if (directory / "configure").is_file():
        return BuildSpec(tree=directory)
    raise Failure(f"{flag} {directory} is neither an install prefix (it has no bin/postgres) "
                  "nor a source tree (it has no configure).")


def _side(name: str, wanted: Install | BuildSpec) -> Side:
    return Side(name, wanted if isinstance(wanted, Install) else ensure_build(wanted).install)


def prepare(baseline: Path | None, patched: Path | None, source: Path | None,
            third: bool) -> list[Side]:
    """The baseline first and the patched server last.

    With `third`, stock 18 stands between them if the baseline is of another major version, so
    that upstream's changes are not credited to the series.
    """
    stock = BuildSpec(patched=False, source=source)
    first = _given("--baseline", baseline) if baseline else stock
    last = _side("patched", _given("--patched", patched) if patched else BuildSpec(source=source))
    sides = [_side("baseline" if baseline else "stock", first), last]
    if third and last.install.major == _STOCK_MAJOR != sides[0].install.major:
        sides.insert(1, _side("stock", stock))
    for side in sides:
        say(f"{side.name}: PostgreSQL {side.install.version} in {side.install.prefix}")
    return sides
