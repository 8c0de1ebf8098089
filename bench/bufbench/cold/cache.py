"""Taking files out of the kernel's cache, and counting the bytes that then come from the disk."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from bufscale import process
from bufscale.cluster import Cluster

# Tables, indexes and WAL. The catalogs' many small files have shorter numbers.
_DATA_FILE = re.compile(r"\d{5}")


def evict_file(file: str | Path) -> None:
    descriptor = os.open(file, os.O_RDONLY)
    try:
        os.fdatasync(descriptor)  # the kernel keeps a dirty page
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def evict(parent: Path) -> None:
    """The data of all clusters under a directory."""
    for directory, _, names in os.walk(parent):
        for name in filter(_DATA_FILE.match, names):
            with contextlib.suppress(FileNotFoundError):  # a checkpoint removed it
                evict_file(f"{directory}/{name}")


def bytes_in(accounts: str) -> int:
    """From the text of /proc/PID/io. A read counts for the process that starts it, by any call."""
    return sum(map(int, re.findall(r"(?m)^read_bytes: (\d+)", accounts)))


def bytes_read(cluster: Cluster) -> int:
    """By all of a server's processes so far. The postmaster inherits the counts of ended ones."""
    # In a container, not even root may read the counts of another account.
    files = [f"/proc/{pid}/io" for pid in (*cluster.children(), cluster.pid)]
    return bytes_in(process.run(["cat", *files], as_server=True, check=False).stdout)
