"""Starting a server that can run no program, and write only to its own files.

The SQL of a dump runs as a superuser, and so can the functions in a copied cluster. No filter can
tell what those will do, so the kernel's Landlock forbids it instead. That needs no privilege, and
costs a server nothing but a check when it opens a file.
"""

from __future__ import annotations

import ctypes
import os
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Mapping

from bufscale.cluster import Cluster, Install

from ..machine import SHARED_MEMORY

# From linux/landlock.h and linux/prctl.h. The calls' numbers do not depend on the architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE, _MAKE_OR_REMOVE, _TRUNCATE = 1, 2, 0x1ff0, 0x4000
_TRUNCATE_SINCE_VERSION = 3
_NO_NEW_PRIVS = 38

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(
        ctypes.c_long(one) if isinstance(one, int) else one for one in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def _version() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def _head(install: Install) -> bytes:
    with install.program("postgres").open("rb") as file:
        return file.read(4096)


def obstacle(install: Install) -> str | None:
    """Why a server cannot be confined here."""
    if not _version():
        return "this kernel has no Landlock, which came with Linux 5.13"
    return f"{install.program('postgres')} is a script" if _head(install)[:2] == b"#!" else None


def _restrict_thread(handled: int, allowed: Mapping[Path, int]) -> None:
    """For good, with the processes that it starts."""
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", handled), 8, 0)
    try:
        for path, rights in allowed.items():
            place = os.open(path, os.O_PATH)
            try:
                _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH,
                      struct.pack("=Qi", rights, place), 0)
            finally:
                os.close(place)
        _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def start(cluster: Cluster) -> None:
    """Confined, unless there is an obstacle()."""
    if obstacle(cluster.install):
        return cluster.start()
    write = _WRITE | _TRUNCATE * (_version() >= _TRUNCATE_SINCE_VERSION)
    loaders = re.findall(rb"(/[!-~]*/ld[-\w]*\.so[.\d]*)\0", _head(cluster.install))
    cluster.log.touch()
    allowed = {
        **dict.fromkeys([cluster.install.program("postgres"),
                         *(Path(os.fsdecode(name)) for name in loaders)], _EXECUTE),
        **dict.fromkeys([cluster.log, Path(os.devnull)], write),
        **dict.fromkeys(filter(Path.exists, [cluster.datadir, cluster.socket_dir, SHARED_MEMORY]),
                        write | _MAKE_OR_REMOVE)}

    def confined() -> None:
        _restrict_thread(_EXECUTE | write | _MAKE_OR_REMOVE, allowed)
        cluster.start()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(confined).result()
