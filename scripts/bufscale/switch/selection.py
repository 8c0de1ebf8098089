"""The option in pg_ctl.conf that makes a cluster run bufscale.

It is "-p PROGRAM" at the end of pg_ctl_options, where it overrides any other -p. Taking it out
gives the bytes that were there before, with whatever else has been edited since, so no copy of
the file is kept.
"""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from ..cli import Failure
from . import layout
from .instance import acting_as

_OPTION = f"-p {layout.LAUNCHER}"
_NOTE = "# added by bufscale-cluster"
# The second is how a cluster is switched by hand.
PROGRAMS = (layout.LAUNCHER, layout.BIN / "postgres")
_OURS = rf"(?:-p\s*)(?:{'|'.join(re.escape(str(program)) for program in PROGRAMS)})(?![^\s'])"
_SETTING = re.compile(r"^[ \t]*(?:pg_ctl_options\b|include).*", re.M | re.I)
_QUOTED = re.compile(r"(\s*pg_ctl_options\s*=?\s*')((?:[^'\\]|''|\\.)*)('.*)", re.I)


def program(options: str) -> Path | None:
    """The server that a value of pg_ctl_options names, if any."""
    named = re.findall(r"(?:^|\s)-p\s*(\S+)", options)
    return Path(named[-1]) if named else None


def without_ours(options: str) -> str:
    """A value of pg_ctl_options as it was before the switch."""
    return re.sub(rf" {_OURS}|^{_OURS} ?", "", options)


def removed(text: str) -> str:
    """The text of pg_ctl.conf without our option."""
    def clean(line: re.Match[str]) -> str:
        parts = _QUOTED.fullmatch(line[0])
        return parts[1] + without_ours(parts[2]) + parts[3] if parts else line[0]

    return _SETTING.sub(clean, re.sub(rf"(?m)^.*{_NOTE}\n|\n.*{_NOTE}\Z", "", text))


def added(text: str, options: str) -> str:
    """The text of pg_ctl.conf with our option. `options` is the value that is now in force."""
    text = removed(text)
    last = [None, *_SETTING.finditer(text)][-1]
    if last and (parts := _QUOTED.fullmatch(last[0])):
        value = f"{parts[2]} {_OPTION}" if parts[2] else _OPTION
        return text[:last.start()] + parts[1] + value + parts[3] + text[last.end():]
    # The value has no quotes, is set in another file or is not set at all.
    value = f"{without_ours(options)} {_OPTION}".strip().replace("\\", "\\\\").replace("'", "''")
    line = f"pg_ctl_options = '{value}'  {_NOTE}"
    return f"{text}{line}\n" if text.endswith("\n") or not text else f"{text}\n{line}"


def read(path: Path) -> str:
    """A configuration file in any encoding, or "" if there is none."""
    return path.read_bytes().decode("latin-1") if path.exists() else ""


def write(path: Path, text: str) -> None:
    """Replace a configuration file at one stroke, keeping its owner and mode. "" removes it."""
    if text == read(path):
        return
    # Root acts as whoever owns the name, who could have made it a link to any file.
    try:
        with acting_as((path if os.path.lexists(path) else path.parent).lstat()):
            if text:
                _replace(path.resolve(), text.encode("latin-1"))
            else:
                path.unlink()
    except OSError as error:
        raise Failure(f"cannot replace {path}: {error.strerror}. The file's owner must be able to "
                      "write to its directory, and you must be that owner or root.") from None


def _replace(path: Path, data: bytes) -> None:
    model = (path if path.exists() else path.parent).stat()
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            os.fchown(descriptor, model.st_uid, model.st_gid)
            os.fchmod(descriptor, model.st_mode & 0o666)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
