"""The kernel's own account of where memory lies, taken from outside the server."""

from __future__ import annotations

import collections
import ctypes
import re
from pathlib import Path

SHMEM_ENABLED = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")

_NODES = Path("/sys/devices/system/node")
_SYS_MOVE_PAGES = 279


class Segment:
    """The nodes of the main shared memory segment's pages, as one process has them mapped."""

    def __init__(self, pid: int, page_size: int) -> None:
        # Policies split the segment into several mappings, with one inode.
        mappings = [(int(start, 16), int(end, 16)) for start, end in re.findall(
            r"^(\w+)-(\w+) rw-s .* /(?:dev/zero|anon_hugepage) \(deleted\)$",
            Path(f"/proc/{pid}/maps").read_text(), re.M)]
        addresses = range(mappings[0][0], mappings[-1][1], page_size)
        nodes = (ctypes.c_int * len(addresses))()
        if ctypes.CDLL(None, use_errno=True).syscall(
                _SYS_MOVE_PAGES, pid, ctypes.c_ulong(len(addresses)),
                (ctypes.c_ulong * len(addresses))(*addresses), None, nodes, 0) != 0:
            raise OSError(ctypes.get_errno(), "move_pages")
        self.nodes = nodes[:]  # negative for a page that the process has not touched
        self.page_size = page_size

    def count(self, offset: int, size: int) -> collections.Counter:
        """By node, the pages that lie wholly within a range."""
        return collections.Counter(
            self.nodes[-(-offset // self.page_size):(offset + size) // self.page_size])


def huge_mappings(pid: int) -> list[tuple[int, int, int]]:
    """The main segment's mappings: their offsets, and the bytes on transparent huge pages."""
    found = re.findall(r"^(\w+)-(\w+) rw-s (\w+) .* /dev/zero \(deleted\)$(?s:.*?)"
                       r"^ShmemPmdMapped: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.M)
    return [(int(offset, 16), int(offset, 16) + int(end, 16) - int(start, 16), 1024 * int(huge))
            for start, end, offset, huge in found]


def private_pages(pid: int) -> collections.Counter:
    """By node, the pages of a process's anonymous mappings."""
    pages = collections.Counter()
    for line in Path(f"/proc/{pid}/numa_maps").read_text().splitlines():
        if "file=" not in line:
            pages.update({int(node): int(n) for node, n in re.findall(r" N(\d+)=(\d+)", line)})
    return pages


def node_bytes(node: int) -> int:
    return 1024 * int(re.search(r"MemTotal: +(\d+)",
                                (_NODES / f"node{node}/meminfo").read_text())[1])


def reserve_huge_pages(page_size: int, pages: dict[int, int]) -> None:
    """Set the number of huge pages of each of some nodes, in the order given."""
    for node, count in pages.items():
        file = _NODES / f"node{node}/hugepages/hugepages-{page_size // 1024}kB/nr_hugepages"
        file.write_text(str(count))
        if count > int(file.read_text()):
            raise OSError(f"node {node} cannot reserve {count} pages of {page_size} bytes")
