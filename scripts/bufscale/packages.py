"""Installing the distribution's packages that a command needs."""

from __future__ import annotations

import argparse
import enum
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from . import process
from .cli import Failure, say


class Consent(enum.Enum):
    """Whether packages may be installed."""

    REQUIRED = enum.auto()  # ask at a terminal, and otherwise stop: this may be a database server
    PRESUMED = enum.auto()  # ask at a terminal, and otherwise install
    GIVEN = enum.auto()


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", dest="consent", action="store_const", const=Consent.GIVEN,
                        default=Consent.REQUIRED,
                        help="install missing packages without asking, which may upgrade others")


@dataclass(frozen=True)
class Need:
    """Something that `probe` finds. `apt` and `dnf` name its packages, separated by spaces."""

    what: str
    probe: Callable[[], bool]
    apt: str
    dnf: str


def program(name: str, apt: str | None = None, dnf: str | None = None) -> Need:
    """A program on the PATH. Its packages have its name unless given."""
    return Need(name, lambda: shutil.which(name) is not None, apt or name, dnf or name)


def header(name: str, apt: str, dnf: str) -> Need:
    """A C header."""
    source = f"#include <stdio.h>\n#include <{name}>\n"
    return Need(name, lambda: process.succeeds(["cc", "-E", "-"], input=source), apt, dnf)


def perl_module(name: str, apt: str, dnf: str) -> Need:
    """A Perl module."""
    return Need(name, lambda: process.succeeds(["perl", f"-M{name}", "-e1"]), apt, dnf)


def python_with(module: str) -> str | None:
    """A Python that has a module. The distribution's packages are often for its own alone."""
    return next((python for python in (sys.executable, "/usr/bin/python3")
                 if process.succeeds([python, "-c", f"import {module}"])), None)


def python_module(name: str, dnf: str | None = None) -> Need:
    """A module that python_with() finds."""
    return Need(name, lambda: python_with(name) is not None, f"python3-{name}",
                dnf or f"python3-{name}")


def on_debian() -> bool:
    release = Path("/etc/os-release")
    return release.exists() and "ID=debian" in release.read_text().splitlines()


def _install_commands(missing: list[Need], consent: Consent) -> list[list[str]]:
    # Without -y, the package manager shows what else it would upgrade, and asks.
    install = ["install"] if consent is Consent.REQUIRED else ["install", "-y"]
    if shutil.which("apt-get"):
        names = [name for need in missing for name in need.apt.split()]
        commands = [["apt-get", "update"],
                    ["apt-get", *install, "--no-install-recommends", "--no-upgrade", "--no-remove",
                     *dict.fromkeys(names)]]
    elif shutil.which("dnf"):
        names = [name for need in missing for name in need.dnf.split()]
        commands = [["dnf", *install, *dict.fromkeys(names)]]
    else:
        return []
    if os.geteuid() == 0:
        return commands
    sudo = ["sudo"] if sys.stdin.isatty() else ["sudo", "-n"]  # nobody to give a password
    return [sudo + command for command in commands]


def _agreed() -> bool:
    print("Run this now? [Y/n] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().lower().replace(" ", "") in ("\n", "y\n", "yes\n")


def require(*needs: Need, consent: Consent = Consent.PRESUMED) -> None:
    """Install what is missing, after showing the command."""
    missing = [need for need in needs if not need.probe()]
    if not missing:
        return
    what = ", ".join(need.what for need in missing)
    commands = _install_commands(missing, consent)
    if not commands:
        raise Failure(f"missing: {what}. There is neither apt-get nor dnf here: install your "
                      f"system's equivalent of Debian's {' '.join(n.apt for n in missing)}.")
    line = " && ".join(map(process.show, commands))
    by_hand = f"Install the packages, then try again:\n  {line}"
    if consent is Consent.REQUIRED and not sys.stdin.isatty():
        raise Failure(f"missing: {what}. There is no terminal to ask at, so nothing was installed. "
                      f"Give --yes, or first run:\n  {line}")
    say(f"Missing: {what}. To install:\n  {line}")
    if not shutil.which(commands[0][0]):
        raise Failure(f"there is no sudo here, and installing needs root. {by_hand}")
    if consent is not Consent.GIVEN and sys.stdin.isatty() and not _agreed():
        raise Failure(f"nothing was installed. {by_hand}")
    env = None if sys.stdin.isatty() else {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for command in commands:
        # Not process.run(): sudo needs our terminal. One broken repository fails an update,
        # so only the last command's status counts.
        status = subprocess.call(command, stdout=2, env=env)
    if status != 0:
        raise Failure(f"the installation failed with status {status}. {by_hand}")
    still = [need.what for need in missing if not need.probe()]
    if still:
        raise Failure(f"still missing after `{line}`: {', '.join(still)}. "
                      "Install that by hand, or check the PATH.")
