"""The kernel and the initramfs that the NUMA guest boots.

They are unpacked from Debian's packages into the cache, which needs no root and leaves the
machine's own kernel and boot loader alone.
"""

from __future__ import annotations

import hashlib
import lzma
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import packages, paths, process
from .cli import Failure, say

QEMU = "qemu-system-x86_64"
NEEDS = (packages.program(QEMU, "qemu-system-x86", "qemu-system-x86-core"),
         packages.program("setpriv", "util-linux", "util-linux"))

_KERNEL_PACKAGE = "linux-image-amd64"  # the cloud kernel has no 9p
_INIT = Path(__file__).with_name("guest_init.sh")

# In the order of loading. A kernel that lacks one of these has it built in, or does without.
_MODULES = ("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev",
            "virtio_pci", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay")


@dataclass(frozen=True)
class Image:
    kernel: Path
    initramfs: Path


def obstacle() -> str | None:
    """Why this machine cannot run the guest, if it cannot."""
    if platform.machine() != "x86_64":
        return "the NUMA guest runs this machine's programs, and emulates only x86-64"
    if not packages.on_debian():
        return "the NUMA guest takes its kernel from Debian's packages, and this is not Debian"
    return None


def ensure_image() -> Image:
    """The cached image, made first if this version of the code has not made one."""
    if reason := obstacle():
        raise Failure(f"{reason}.")
    packages.require(*NEEDS)
    recipe = hashlib.sha256(_INIT.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:12]
    guests = paths.cache_dir() / "guest"
    home = guests / recipe
    with paths.locked(guests / "lock"):
        if not home.exists():
            say("Fetching a kernel for the NUMA guest")
            with tempfile.TemporaryDirectory(dir=guests) as work:
                _make_image(Path(work)).rename(home)
    return Image(home / "kernel", home / "initramfs")


def _make_image(work: Path) -> Path:
    files, root, image = work / "files", work / "root", work / "image"
    _unpack_packages(work, files)
    for directory in (root / "bin", root / "modules", image):
        directory.mkdir(parents=True)

    kernel = next(files.glob("boot/vmlinuz-*"), None)
    busybox = next(files.glob("**/bin/busybox"), None)
    if not kernel or not busybox:
        raise Failure(f"{_KERNEL_PACKAGE} and busybox-static did not yield a kernel and a shell.")
    shutil.copy(kernel, image / "kernel")
    shutil.copy(busybox, root / "bin")
    shutil.copy(_INIT, root / "init")
    (root / "init").chmod(0o755)
    found = {path.name.split(".")[0]: path for path in files.rglob("*.ko*")}
    for order, module in enumerate(found[name] for name in _MODULES if name in found):
        code = module.read_bytes()
        (root / "modules" / f"{order:02}.ko").write_bytes(
            lzma.decompress(code) if module.suffix == ".xz" else code)

    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with (image / "initramfs").open("wb") as archive:
        subprocess.run([busybox, "cpio", "-o", "-H", "newc"], cwd=root, input=names.encode(),
                       stdout=archive, stderr=subprocess.DEVNULL, check=True)
    return image


def _unpack_packages(work: Path, files: Path) -> None:
    try:
        depends = process.output(["apt-cache", "depends", _KERNEL_PACKAGE], env={"LC_ALL": "C"})
        kernel = re.findall(r"Depends: (linux-image-\S+)", depends)
        process.run(["apt-get", "download", "busybox-static", *kernel], cwd=work)
    except Failure as error:
        raise Failure(f"{error}\nIf apt's lists are stale, run `apt-get update`.") from None
    for package in work.glob("*.deb"):
        process.run(["dpkg-deb", "--extract", package, files])
