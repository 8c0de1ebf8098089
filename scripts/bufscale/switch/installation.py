"""A PostgreSQL's programs, and the files that its server would find."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from pathlib import Path
from typing import Iterable

from ..cli import Failure
from . import layout
from .instance import Instance


def _first(candidates: Iterable[Path]) -> Path | None:
    return next((path for path in candidates if os.path.isfile(path)), None)


class Installation:
    """The lookups follow the server's rules, and return None where it would find nothing."""

    def __init__(self, bindir: Path, instance: Instance) -> None:
        """The programs run as the owner of `instance`, who may have chosen them."""
        self.bindir = bindir
        for program in ("postgres", "pg_config"):
            if not os.access(bindir / program, os.X_OK):
                raise Failure(f"there is no {bindir / program}. Install it first.")
        banner = instance.run([bindir / "postgres", "--version"]).stdout
        if not (match := re.search(r"\(PostgreSQL\) ((\d+)(?:\.(\d+))?.*)", banner)):
            raise Failure(f"{bindir}/postgres is not PostgreSQL: it says {banner!r}.")
        self.title = f"PostgreSQL {match[1]}"
        self.is_bufscale = "bufscale" in self.title
        self.release = (int(match[2]), int(match[3] or 0))
        lib, share, flags = instance.run([bindir / "pg_config", "--pkglibdir", "--sharedir",
                                          "--configure"]).stdout.splitlines()
        self.lib, self.share, self.flags = Path(lib), Path(share), shlex.split(flags)
        packaged = bindir.resolve() == layout.BIN.resolve()
        self._libs = [self.lib, layout.DISTRIBUTION_LIB] if packaged else [self.lib]
        self._shares = [self.share, layout.DISTRIBUTION_SHARE] if packaged else [self.share]

    @property
    def features(self) -> set[str]:
        """What configure was asked to build, such as "lz4"."""
        names = {"icu"}  # the only one that is there unless it is refused
        for flag in self.flags:
            if match := re.match(r"--(with|enable|without|disable)-([\w-]+)(=no$)?", flag):
                name = match[2].replace("openssl", "ssl")
                if match[1] in ("with", "enable") and not match[3]:
                    names.add(name)
                else:
                    names.discard(name)
        return names

    def library(self, name: str, search_path: str = "$libdir") -> Path | None:
        """`search_path` is the value of dynamic_library_path."""
        places = [name] if "/" in name else [f"{part}/{name}" for part in search_path.split(":")]
        return _first(path for suffix in ("", ".so") for place in places
                      for path in self._expanded(Path(place + suffix)))

    def libraries(self, search_path: str) -> set[Path]:
        """All that are installed for it. `search_path` is the value of dynamic_library_path."""
        found = (self.library(str(path))
                 for part in ("$libdir", "$libdir/plugins", *filter(None, search_path.split(":")))
                 for directory in self._expanded(Path(part)) for path in directory.glob("*.so"))
        return set(filter(None, found))

    def _expanded(self, path: Path) -> list[Path]:
        for top in (Path("$libdir"), *self._libs):
            if path.is_relative_to(top):
                return [lib / path.relative_to(top) for lib in self._libs]
        return [path]

    def control_file(self, extension: str, search_path: str) -> Path | None:
        """`search_path` is the value of extension_control_path."""
        return _first(share / "extension" / f"{extension}.control"
                      for part in (search_path or "$system").split(":")
                      for share in (self._shares if part == "$system" else [Path(part)]))

    def data_file(self, name: str) -> Path | None:
        """A file such as "tsearch_data/english.stop"."""
        return _first(share / name for share in reversed(self._shares))


def distribution_release(instance: Instance) -> tuple[int, int]:
    """That of the distribution's server, or (0, 0) if it is not installed."""
    with contextlib.suppress(Failure):
        return Installation(layout.DISTRIBUTION_BIN, instance).release
    return (0, 0)
