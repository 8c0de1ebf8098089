"""Minimal installations of the distribution, in which the package is built and tried."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Mapping

from .. import apt_source, files, packages, paths, process
from ..cli import say
from .runner import call

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_MARK = "etc/bufscale-throwaway-root"  # tests/package runs only where this exists
_SCRIPTS = Path("/usr/share/debootstrap/scripts")


def obstacle() -> str | None:
    if not shutil.which("dpkg-deb"):
        return "a .deb can be made only on Debian and its like"
    if os.geteuid() != 0 or not process.succeeds(["unshare", "--mount", "--pid", "--net", "true"]):
        return "debootstrap and chroot need root, with the right to make namespaces"
    return None


def prepare() -> None:
    if not obstacle():
        packages.require(packages.program("debootstrap"))


def contained(*arguments: str | Path, network: bool) -> process.Command:
    """No mount and no process outlives such a command, so the root can be removed."""
    return ["unshare", "--mount", "--pid", "--kill-child", "--ipc", *([] if network else ["--net"]),
            *arguments]


class Root:
    """`mounts` maps directories in the root to ours, which every command sees there."""

    def __init__(self, path: Path, mounts: Mapping[str, Path] | None = None) -> None:
        self.path, self._mounts = path, mounts or {}

    @property
    def complete(self) -> bool:
        return (self.path / _MARK).exists()

    def bootstrap(self, suite: str) -> None:
        cache = paths.cache_dir() / "debootstrap"
        cache.mkdir(exist_ok=True)
        # One script serves all of Debian's releases, also those newer than debootstrap.
        script = _SCRIPTS / (suite if (_SCRIPTS / suite).exists() else "sid")
        files.write(self.path / "etc/dpkg/dpkg.cfg.d/throwaway",  # no fsync
                    files.Content(b"force-unsafe-io\n"))
        call(contained("debootstrap", "--variant=minbase", f"--cache-dir={cache}", suite,
                       self.path, apt_source.distribution().mirror, script, network=True))
        # The root uses this system's mirror, so it reaches it with this system's settings.
        acquire = process.run(["apt-config", "dump", "Acquire"]).stdout
        files.write(self.path / "etc/apt/apt.conf.d/50host", files.Content(acquire.encode()))
        files.write(self.path / "usr/sbin/policy-rc.d",  # apt must start no server
                    files.Content(b"#!/bin/sh\nexit 101\n", executable=True))
        (self.path / _MARK).touch()

    def command(self, script: str, network: bool = False) -> process.Command:
        """The shell stays on as process 1, to collect the servers that end."""
        steps = []
        for inside, ours in self._mounts.items():
            (point := self.path / inside.lstrip("/")).mkdir(parents=True, exist_ok=True)
            steps.append(process.show(["mount", "--bind", ours, point]))
        steps.append(process.show([
            "exec", "chroot", self.path, "env", "-i", f"PATH={PATH}",
            "DEBIAN_FRONTEND=noninteractive", "PYTHONDONTWRITEBYTECODE=1",
            *(f"{name}={os.environ[name]}" for name in ("http_proxy", "https_proxy")
              if name in os.environ),
            "sh", "-ec", f"mount -t proc proc /proc; mount -t tmpfs shm /dev/shm; {script}; exit"]))
        return contained("sh", "-ec", "; ".join(steps), network=network)

    def run(self, script: str, network: bool = False) -> str:
        say(f"root# {script}")
        result = process.run(self.command(script, network))
        say(result.stdout + result.stderr)
        return result.stdout.strip()

    def install(self, *names: str) -> None:
        self.run(f"apt-get install -qy --no-install-recommends {' '.join(names)}", network=True)
