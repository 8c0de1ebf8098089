"""Page traces: reading them, and the fewest misses that any policy could have on them."""

from __future__ import annotations

import codecs
import heapq
import io
import re
import sys
from array import array
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from bufscale.cli import Failure

from .. import unpack

_MAX_REFERENCES = 100_000_000
_MAX_RUN = 1 << 20  # of blocks on one line: 8GB
_LINE = re.compile(r"\s*(\d{1,20})\s+(\d{1,20})\s+\d+\s+\d+\s*", re.ASCII)


def _text_keys(path: Path, data: bytes) -> Iterator[int]:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-16" if wide else "utf-8-sig", "replace")
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = _LINE.fullmatch(line)
        if not match:
            hint = " The name of a binary trace must end in .trace." if "\0" in line else ""
            raise Failure(f"{path}, line {number}: {line.strip()[:40]!r} is not four whole numbers "
                          f"with spaces between (first block, count, ignored, sequence).{hint}")
        first, count = int(match[1]), int(match[2])
        if not 1 <= count <= _MAX_RUN:
            raise Failure(f"{path}, line {number}: the count {count} is not from 1 to {_MAX_RUN}.")
        yield from range(first, first + count)


def _trace_keys(path: Path, data: bytes) -> Iterable[int]:
    """32-bit keys, or the text of the LIRS traces: a page's number or a star on each line."""
    if b"\n" in data and not data.translate(None, b"0123456789*\r\n"):
        return map(int, data.replace(b"*", b" ").split())
    if re.fullmatch(rb"(\xef\xbb\xbf)?[\t\r\n -~]+|\xff\xfe([\t\r\n -~]\0)+", data[:4096]):
        raise Failure(f"{path} holds text, but .trace stands for 32-bit keys. Rename it to .lis.")
    if len(data) % 4:
        raise Failure(f"{path} ends in the middle of a 32-bit key, after {len(data):,} bytes.")
    keys = array("I", data)
    if sys.byteorder == "little":
        keys.byteswap()
    return keys


def read(path: Path) -> array[int]:
    """A trace's references, with the pages numbered from 0 as they first appear."""
    binary = re.search(r"\.trace(\.(gz|xz|bz2|zst|lz4))?$", path.name, re.IGNORECASE)
    numbers: dict[int, int] = {}
    pages = array("I")
    with unpack.opened(path) as stream:
        content = stream.read()
    for key in (_trace_keys if binary else _text_keys)(path, content):
        pages.append(numbers.setdefault(key, len(numbers)))
        if len(pages) > _MAX_REFERENCES:
            raise Failure(f"{path} has over {_MAX_REFERENCES:,} references. Pass a part of it.")
    if not pages:
        raise Failure(f"{path} holds no page reference.")
    return pages


def optimal_misses(pages: Sequence[int], pool: int) -> int:
    """Belady's policy: evict the page whose next use lies furthest ahead."""
    # A page in the pool is known by the time of its next use, which no other page shares.
    # For its last use that is a time past the end.
    next_use = array("I", range(len(pages), 2 * len(pages)))
    last_seen: dict[int, int] = {}
    for now, page in enumerate(pages):
        if page in last_seen:
            next_use[last_seen[page]] = now
        last_seen[page] = now

    resident: set[int] = set()
    furthest: list[int] = []  # a heap of negated times; those that have passed sink
    misses = 0
    for now, later in enumerate(next_use):
        if now in resident:
            resident.remove(now)
        else:
            misses += 1
            if len(resident) == pool:
                resident.remove(-heapq.heappop(furthest))
        resident.add(later)
        heapq.heappush(furthest, -later)
        if len(furthest) > 4 * pool:
            furthest = sorted(-time for time in resident)
    return misses
