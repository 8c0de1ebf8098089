"""From each backend's counts to the lines that are shared, and their names."""

from __future__ import annotations

import bisect
import re
from array import array
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from .. import command
from ..client import Session, literal

SHARERS = 3  # two neighbours in an array may share a line, however many backends there are

_BUFFER_MANAGER = re.compile(r"Buffer|Shared Buffer|Keep |Checkpoint BufferIds")
_HASH_TABLE = re.compile(r"(?i).*(hash|Lookup Table|ShmemIndex)")
# Stock packs a hash table's freelists into its header. The series pads them, and puts them after.
_FREELISTS, _LOOKUP_FREELISTS, _PACKED_SIZE, _PADDED_SIZE = 32, 128, 24, 128
_PURPOSES = {"Buffer Strategy Status": "clock hand and freelist", "Buffer Clocks": "clock hands",
             "Buffer Split": "counts of hot and cold"}


@dataclass(frozen=True)
class Line:
    name: str
    structure: str  # what it is a part of
    buffer_manager: bool
    offset: int  # in the main shared memory segment
    backends: int  # that wrote it
    writes: float  # per transaction


def read(directory: Path) -> dict[int, list[int]]:
    """By a line's offset, the writes of each process that wrote it."""
    counts = defaultdict(list)
    for file in directory.iterdir():
        pairs = array("Q", file.read_bytes())
        for offset, writes in zip(pairs[::2], pairs[1::2]):
            counts[offset].append(writes)
    return counts


def shared_writes(counts: Sequence[int]) -> int:
    """The writes that make a line contended.

    A backend's own line, which others write now and then to wake it, stays in that backend's
    cache. So no backend counts for more than twice as much as the third busiest.
    """
    if len(counts) < SHARERS:
        return 0
    most = 2 * sorted(counts)[-SHARERS]
    return sum(min(count, most) for count in counts)


class Namer:
    """Asks the server that was traced. A buffer is named for the page that it holds by now."""

    def __init__(self, session: Session, module: Path) -> None:
        self._session = session
        self._padded = command.has_header(session.cluster.install, "utils/hash_freelist.h")
        session.ask("CREATE FUNCTION pg_temp.describe(int8) RETURNS text STRICT LANGUAGE C "
                    f"AS {literal(str(module))}, 'sharing_describe'")
        rows = [row.split("|", 2) for row in session.ask(
            "SELECT off, allocated_size, name FROM pg_shmem_allocations "
            "WHERE off IS NOT NULL AND name IS NOT NULL ORDER BY off").splitlines()]
        self._starts = [int(row[0]) for row in rows]
        self._allocations = [(int(size), name) for _, size, name in rows]

    def _allocation(self, offset: int) -> tuple[str, str]:
        """A structure and the place in it. A hash table's entries follow its header, unnamed."""
        index = bisect.bisect_right(self._starts, offset) - 1
        if index < 0:
            return "the segment's header", f"byte {offset}"
        (size, name), within = self._allocations[index], offset - self._starts[index]
        if _HASH_TABLE.fullmatch(name):
            first, each, count = 0, _PACKED_SIZE, _FREELISTS
            if self._padded:
                first, each = size, _PADDED_SIZE
                count = _LOOKUP_FREELISTS if "Lookup" in name else _FREELISTS
            if 0 <= (number := (within - first) // each) < count:
                return f"{name} freelists", f"list {number}"
            return f"{name} entries", f"byte {within}"
        if within >= size:
            return "hash entries added since start-up", f"byte {offset}"
        return name + (f" ({_PURPOSES[name]})" if name in _PURPOSES else ""), f"byte {within}"

    def _page(self, database: str, tablespace: str, file: str, fork: str, block: str) -> str:
        if not fork:
            return "no page"
        relation = self._session.ask(
            f"SELECT pg_filenode_relation({tablespace}, {file}) FROM pg_database "
            f"WHERE datname = current_database() AND {database} IN (0, oid)")
        return f"{relation or f'file {file}'}{'' if fork == 'main' else f' {fork}'} block {block}"

    def _place(self, offset: int, description: str, with_page: bool) -> tuple[str, str]:
        kind, *words = description.split("\t")
        if kind == "buffer":
            return "Buffer Descriptors", self._page(*words) if with_page else ""
        if kind == "lock":
            return f"{words[0]} lock", words[1] and f"number {words[1]}"
        if kind:
            return {"proc": "PGPROC", "semaphore": "semaphores"}[kind], f"process {words[0]}"
        return self._allocation(offset)

    def lines(self, counts: dict[int, list[int]], transactions: int, detailed: int) -> list[Line]:
        """Every written line, the busiest first. The first few shared ones name their pages."""
        shared = {offset: shared_writes(each) for offset, each in counts.items()}
        offsets = sorted(shared, key=lambda offset: (-shared[offset], offset))
        described = self._session.ask(
            f"SELECT pg_temp.describe(o) FROM unnest('{{{','.join(map(str, offsets))}}}'::int8[]) "
            "WITH ORDINALITY AS u(o, n) ORDER BY n").split("\n")
        found = []
        for offset, description in zip(offsets, described):
            with_page = detailed > 0 and description.startswith("buffer")
            detailed -= with_page
            structure, place = self._place(offset, description, with_page)
            found.append(Line(f"{structure}: {place}" if place else structure, structure,
                              bool(_BUFFER_MANAGER.match(structure)), offset, len(counts[offset]),
                              shared[offset] / transactions))
        return found
