"""Signed downloads from the distribution's newer releases, such as PostgreSQL 18's tarball.

apt runs on lists of its own, so this needs no root and leaves the system's apt state alone.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from . import process
from .cli import Failure, say

_PACKAGE = "postgresql-18"
_DEBIAN_SUITES = ("forky", "sid")  # those that carry it, whichever release is installed


class Distribution(NamedTuple):
    name: str  # such as "debian"
    codename: str
    mirror: str


def distribution() -> Distribution:
    """The installed release, and the mirror that the system takes it from."""
    if not shutil.which("apt-get"):
        raise Failure("this system has no apt")
    system = dict(re.findall(r'^(\w+)="?([^"\n]*)', Path("/etc/os-release").read_text(), re.M))
    codename = system.get("VERSION_CODENAME", "")
    targets = process.output(["apt-get", "indextargets", "--no-release-info", "--format",
                              "$(RELEASE) $(COMPONENT) $(REPO_URI)"])
    for release, component, mirror in re.findall(r"^(\S+) (\S+) (\S+)$", targets, re.M):
        if component == "main" and release in (codename, "stable", "testing", "unstable", "sid"):
            return Distribution(system.get("ID", ""), codename, mirror)
    raise Failure("apt's sources name no mirror of the distribution")


def _sources(kind: str, newest: bool) -> dict[str, str]:
    """The suites to try in turn, each with its sources.list. `kind` is "deb" or "deb-src".

    For the `newest` version there is one try, with all of them.
    """
    name, codename, mirror = distribution()
    keyring = Path(f"/usr/share/keyrings/{name}-archive-keyring.gpg")
    options = f"[signed-by={keyring}] " if keyring.exists() else ""
    suites = _DEBIAN_SUITES if name == "debian" else (codename, f"{codename}-updates")
    components = "main universe" if (name, kind) == ("ubuntu", "deb") else "main"
    lines = {suite: f"{kind} {options}{mirror} {suite} {components}" for suite in suites}
    return {" and ".join(lines): "\n".join(lines.values())} if newest else lines


def _fetch(scratch: Path, kind: str, command: list[str], newest: bool = False) -> None:
    """Run a command of apt-get that downloads into a new directory."""
    sources = _sources(kind, newest)
    for directory in ("lists/partial", "cache"):
        (scratch / directory).mkdir(parents=True)
    (scratch / "apt.conf").write_text(
        "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
        "#clear APT::Update::Post-Invoke-Success;\n")  # hooks work on the system's state
    apt = ["apt-get", "-q", "-c", f"{scratch}/apt.conf", "-o", "Dir::Etc::SourceParts=/dev/null",
           "-o", f"Dir::Etc::SourceList={scratch}/sources.list",
           "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}/cache",
           "-o", "APT::Get::AllowUnauthenticated=false"]
    problems = []
    for suite, line in sources.items():
        say(f"Downloading {command[-1]} of {suite}")
        (scratch / "sources.list").write_text(line + "\n")
        for step in (["update"], command):
            result = process.run(apt + step, cwd=scratch, check=False)
            if result.returncode != 0:
                problems.append(result.stderr.strip())
                break
        else:
            return
    raise Failure("\n".join(problems))


def download(scratch: Path, newest: bool = False) -> tuple[Path, str]:
    """Fetch the upstream tarball into a new directory; return it and its version."""
    _fetch(scratch, "deb-src", ["source", "--download-only", "--only-source", _PACKAGE], newest)
    for tarball in scratch.iterdir():
        if match := re.fullmatch(rf"{_PACKAGE}_(.+)\.orig\.tar\.\w+", tarball.name):
            return tarball, match[1].replace("~", "")
    raise Failure("its source package holds no upstream tarball")


def download_package(scratch: Path, name: str) -> None:
    """Fetch a .deb into a new directory."""
    _fetch(scratch, "deb", ["download", name])
