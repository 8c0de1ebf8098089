"""The hook for pg_upgradecluster, which copies a cluster's configuration to its successor.

It takes out of the copy whatever is there for bufscale, and makes the size that was in use its
shared_buffers. The old cluster is left as it is.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

from ..cli import Failure, say
from . import debian, layout, selection, sizes

# A cluster that is switched by hand may have the distribution's directories in these.
_PATHS = {"dynamic_library_path": ("$libdir", layout.DISTRIBUTION_LIB),
          "extension_control_path": ("$system", layout.DISTRIBUTION_SHARE)}


def cleaned(text: str) -> str:
    """The text of postgresql.conf or postgresql.auto.conf without what is there for bufscale."""
    def shorten(line: re.Match[str]) -> str:
        default, directory = _PATHS[line[2].lower()]
        parts = line[3].split(":")
        kept = [part for part in parts if Path(part) != directory]
        if kept == parts:
            return line[0]
        return "" if kept in ([], [default]) else f"{line[1]}{':'.join(kept)}{line[4]}"

    text = re.sub(r"(?mi)^[ \t]*bufscale\.\w+.*\n?", "", text)
    return re.sub(rf"(?mi)^([ \t]*({'|'.join(_PATHS)})[ \t=]*')([^'\n]*)('.*\n?)", shorten, text)


def _resize(version: str, name: str, files: tuple[Path, Path], size: str) -> None:
    """`files` are postgresql.conf and postgresql.auto.conf."""
    for path in files:
        selection.write(path, re.sub(r"(?mi)^([ \t]*shared_buffers\b[ \t=]*)('.*?'|[^\s#]+)",
                                     rf"\g<1>{size}", selection.read(path)))
    # An included file may be shared with the old cluster, so it is overridden and not edited.
    if debian.listing(version, name)[0]["config"].get("shared_buffers") != size:
        selection.write(files[1], f"{selection.read(files[1])}\nshared_buffers = '{size}'\n")


def main() -> None:
    if len(sys.argv) != 5:
        raise Failure("pg_upgradecluster runs this, with: old version, name, new version, phase.")
    old_version, name, new_version, phase = sys.argv[1:]
    if (old_version, phase) != (layout.MAJOR, "init"):
        return
    info = debian.listing(new_version, name)[0]
    pg_ctl_conf = Path(info["configdir"], "pg_ctl.conf")
    files = (Path(info["configdir"], "postgresql.conf"),
             Path(info["pgdata"], "postgresql.auto.conf"))
    was_switched = selection.removed(text := selection.read(pg_ctl_conf)) != text
    # The copy lacks conf.d. After --rename it is all we have, since we are not told the old name.
    old = next((each for each in debian.listing(old_version) if each["cluster"] == name), info)
    pool = sizes.pool(old["config"].get)

    for path, clean in ((pg_ctl_conf, selection.removed), *((file, cleaned) for file in files)):
        if (after := clean(before := selection.read(path))) != before:
            selection.write(path, after or "\n")
            say(f"bufscale: took its settings out of {path}")
    if was_switched and pool.used < pool.ceiling:
        _resize(new_version, name, files, sizes.shown(pool.used))
        say(f"bufscale: set shared_buffers = {sizes.shown(pool.used)}, the size that was in use, "
            f"in place of the ceiling of {sizes.shown(pool.ceiling)}")
