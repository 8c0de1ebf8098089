"""The hook for pg_upgradecluster, which copies a cluster's configuration to its successor.

It takes out of the copy whatever is there for bufscale. The old cluster is left as it is.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

from ..cli import Failure, say
from . import debian, layout, memory, selection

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


def main() -> None:
    if len(sys.argv) != 5:
        raise Failure("pg_upgradecluster runs this, with: old version, name, new version, phase.")
    old_version, name, new_version, phase = sys.argv[1:]
    if (old_version, phase) != (layout.MAJOR, "init"):
        return
    info = debian.listing(new_version, name)[0]
    config, data = Path(info["configdir"]), Path(info["pgdata"])
    for path, clean in ((config / "pg_ctl.conf", selection.removed),
                        (config / "postgresql.conf", cleaned),
                        (data / "postgresql.auto.conf", cleaned)):
        if (after := clean(before := selection.read(path))) != before:
            selection.write(path, after or "\n")
            say(f"bufscale: took its settings out of {path}")
    ceiling, pool = (memory.size(info["config"].get(setting))
                     for setting in ("shared_buffers", "bufscale.pool_size"))
    if text := memory.warning(ceiling, pool, 0, memory.room(None)):
        say(f"bufscale: warning: {text}")
