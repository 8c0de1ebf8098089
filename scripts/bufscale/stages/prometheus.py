"""The programs of Prometheus that test monitoring/.

Installing Debian's packages would start two services, so they are only unpacked into the cache.
"""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from .. import apt_source, paths, process
from ..cli import Failure, say

EXPORTER = "prometheus-postgres-exporter"
PROMTOOL = "promtool"


def obstacle() -> str | None:
    """Why the programs cannot be had on this machine, if they cannot."""
    if shutil.which("apt-get") or all(map(shutil.which, (EXPORTER, PROMTOOL))):
        return None
    return f"there is no apt here: put {EXPORTER} and {PROMTOOL} on the PATH"


def _package(name: str) -> str:
    """Up to Debian 12, promtool has no package of its own."""
    known = process.run(["apt-cache", "show", name], check=False).stdout
    return "prometheus" if name == PROMTOOL and not known else name


def _download(work: Path, name: str) -> None:
    say(f"Fetching {name}")
    try:
        process.run(["apt-get", "download", _package(name)], cwd=work)
    except Failure as error:
        raise Failure(f"{error}\nIf apt's lists are stale, run `apt-get update`.") from None


def program(name: str, newest: bool = False) -> Path:
    """EXPORTER or PROMTOOL: the one on the PATH, or else the distribution's.

    With `newest`, that is taken from Debian's next release.
    """
    if found := shutil.which(name):
        return Path(found)
    home = paths.cache_dir() / ("prometheus/newest" if newest else "prometheus")
    with paths.locked(home / "lock"):
        if not (home / name).exists():
            with tempfile.TemporaryDirectory(dir=home) as directory:
                work = Path(directory)
                (apt_source.download_package if newest else _download)(work, name)
                process.run(["dpkg-deb", "--extract", *work.glob("*.deb"), work])
                (work / "usr/bin" / name).rename(home / name)
    return home / name
