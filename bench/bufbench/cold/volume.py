"""An emulated volume: ext4, on a loop device, on a file that bench/volume/volume.c slows down.

Only the mount of ext4 holds the layers together. Once that is gone, the kernel frees the loop
device, which closes the file, which ends the emulator.
"""

from __future__ import annotations

import contextlib
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Iterator

from bufscale import packages, paths, process
from bufscale.cli import Failure

from ..client import PATIENCE

NEEDS = (packages.program("cc", "gcc"),
         packages.header("linux/fuse.h", "libc6-dev linux-libc-dev", "glibc-devel kernel-headers"),
         packages.program("mkfs.ext4", "e2fsprogs", "e2fsprogs"),
         packages.program("losetup", "mount", "util-linux"))
_MOST_BYTES = 1 << 40


def _unmount(*places: Path) -> None:
    """Whether or not they are mounted. An interruption has to wait."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        for place in places:
            process.run(["umount", "--lazy", place], check=False)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def mounted(home: Path, latency_us: int) -> Iterator[Path]:
    """The root of a new volume. Its image is a sparse file in the empty directory `home`."""
    packages.require(*NEEDS)
    image, root = home / "image", home / "volume"
    root.mkdir()
    with image.open("wb") as file:
        file.truncate(min(shutil.disk_usage(home).free, _MOST_BYTES) >> 20 << 20)
    process.run(["mkfs.ext4", "-q", "-m0", "-b4096", "-Elazy_journal_init=1", image])
    process.run(["cc", "-O2", "-Wall", "-Werror", "-o", home / "emulator",
                 paths.REPO / "bench/volume/volume.c"])
    with process.spawn([home / "emulator", image, str(latency_us)], stdout=subprocess.PIPE,
                       stderr=subprocess.STDOUT) as emulator:
        try:
            assert emulator.stdout
            try:
                if (said := emulator.stdout.readline().strip()) != "mounted":
                    raise Failure(said)
                process.run(["mount", "-text4", "-oloop,noatime,noinit_itable", image, root])
                # Without direct I/O, a loop device passes on one request at a time.
                process.run(["losetup", "--direct-io=on",
                             process.output(["findmnt", "-no", "SOURCE", root])])
            except Failure as failure:
                raise Failure(f"cannot set up the emulated volume: {failure}\n--disk-latency needs "
                              "FUSE, loop devices and the right to mount, which a container may "
                              "lack. --cold alone needs none of them.") from None
            _unmount(image)
            yield root
        finally:
            _unmount(root, image)
            with contextlib.suppress(subprocess.TimeoutExpired):
                emulator.wait(PATIENCE)
