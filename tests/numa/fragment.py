"""fragment.py MEGABYTES: on each CPU's node, leave that much free memory in pieces that are too
small for a huge page, until standard input ends. It takes vm.compact_unevictable_allowed = 0,
under which the kernel does not move the locked pages that lie between the pieces."""

import ctypes
import mmap
import os
import sys

PIECE = 64 * mmap.PAGESIZE
MLOCK_ONFAULT = 1


def main(megabytes):
    size = int(megabytes) * 2**20
    regions = []
    for cpu in os.sched_getaffinity(0):
        os.sched_setaffinity(0, {cpu})
        region = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        region.madvise(mmap.MADV_NOHUGEPAGE)
        region[::mmap.PAGESIZE] = b"x" * (size // mmap.PAGESIZE)
        regions.append(region)
    for region in regions:
        for start in range(0, size, PIECE):
            region.madvise(mmap.MADV_DONTNEED, start + mmap.PAGESIZE, PIECE - mmap.PAGESIZE)
        if ctypes.CDLL(None, use_errno=True).mlock2(
                ctypes.byref(ctypes.c_char.from_buffer(region)), ctypes.c_size_t(size),
                MLOCK_ONFAULT) != 0:
            sys.exit(f"mlock2: {os.strerror(ctypes.get_errno())}")
    print("done", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
