"""The directory that holds a cold run's data, and the proof that reads from it can be cold."""

from __future__ import annotations

import contextlib
import os
import statistics
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from typing import Iterator

from bufscale import paths, process
from bufscale.cli import Failure

from ..machine import PAGE_SIZE
from ..plan import Disk
from . import cache, volume

_PROBES = 64


def chosen(args: Namespace) -> Disk | None:
    """What the flags ask for."""
    if not (args.cold or args.disk_latency):
        return None
    directory = args.cold if isinstance(args.cold, Path) else Path(tempfile.gettempdir())
    return Disk(str(directory.expanduser().resolve()), args.disk_latency or 0)


def check(disk: Disk) -> None:
    """Refuse what can be told without touching it."""
    directory = Path(disk.directory)
    if disk.latency_us and os.geteuid() != 0:
        raise Failure("--disk-latency mounts a volume, which takes root. Run it as root, or give "
                      "--cold alone to measure a real disk.")
    if not directory.is_dir():
        raise Failure(f"there is no directory {directory}. Give --cold one on the disk to measure.")
    paths.require_writable(directory, "directory for --cold")
    if not paths.server_can_enter(directory):
        raise Failure(f"under root the servers run as nobody, who cannot enter {directory}. Give "
                      "--cold another directory on that disk.")


def read_microseconds(scratch: Path) -> int:
    """The time of one cold read. It fails where a read cannot be made to reach a disk."""
    def so_far() -> int:
        return cache.bytes_in(Path("/proc/self/io").read_text())

    times = []
    with tempfile.NamedTemporaryFile(dir=scratch) as file:
        file.write(os.urandom(2 * _PROBES * PAGE_SIZE))
        file.flush()
        cache.evict_file(file.name)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        before = so_far()
        for page in range(0, 2 * _PROBES, 2):
            began = time.monotonic()
            os.pread(file.fileno(), PAGE_SIZE, page * PAGE_SIZE)
            times.append(time.monotonic() - began)
    if so_far() - before < _PROBES * PAGE_SIZE:
        kind = process.output(["stat", "-fc%T", scratch])
        raise Failure(f"{scratch.parent} cannot be cold: its file system ({kind}) serves reads "
                      "from memory even after a file is evicted. Give --cold a directory on a "
                      "disk, with a file system such as ext4 or XFS.")
    return round(1e6 * statistics.median(times))


@contextlib.contextmanager
def scratch_dir(disk: Disk) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(paths.scratch_dir(Path(disk.directory)))
        if disk.latency_us:
            root = stack.enter_context(volume.mounted(scratch, disk.latency_us))
            scratch = stack.enter_context(paths.scratch_dir(root))
        yield scratch
