"""The libraries that might notice an exception of docs/compatibility.md, by what they import.

BufferBlocks or NBuffers alone is no sign. Whatever reads a pinned page imports the first, and
many a library sizes a ring or a cache by the second.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

from .finding import Finding

# PostgreSQL's own modules that walk over the pool, and ours. The series allows for them.
_KNOWN = ("pg_buffercache.so", "pg_prewarm.so", "bufscale.so")


class _Sign(NamedTuple):
    symbols: tuple[str, ...]  # a library imports all of these
    risk: str
    remedy: tuple[tuple[str, str], ...] = ()  # settings with which the server behaves as stock
    unless: str = ""  # a symbol that shows the library to be fine
    endangers_data: bool = False


_SIGNS = (
    _Sign(("BufTableDelete",), "may evict a page that a reader is still able to pin",
          (("bufscale.lockfree_lookup", "off"),), endangers_data=True),
    _Sign(("BufferDescriptors",), "may count or wait for the pins of a hot page",
          (("bufscale.hot_pages", "off"),)),
    _Sign(("BufferDescriptors", "NBuffers"), "may walk over a pool that has shrunk",
          (("bufscale.memory_guard", "off"), ("bufscale.pool_size", "0"))),
    _Sign(("BufTableLookup",), "may compute stock's hash of a buffer tag, and miss its page",
          unless="BufTableHashCode"),
    _Sign(("BufTableInsert",), "may make DROP as slow as stock's"),
    _Sign(("StrategySyncStart",), "may take the sum of the clock hands for one hand's place"),
)

# For ELF's 32-bit and 64-bit classes: where the section headers are, and their size and count;
# a section's type, offset, size and link; a symbol's name and section.
_LAYOUTS = {b"\x7fELF\1": ("=32xI10xHH", "=4xI8xIII", "=I10xH"),
            b"\x7fELF\2": ("=40xQ10xHH", "=4xI16xQQI", "=I2xH16x")}
_DYNAMIC_SYMBOLS = 11


def imported(library: Path) -> set[str]:
    """The symbols that a shared library takes from elsewhere. Any other file has none."""
    data = library.read_bytes()
    try:
        header, section, symbol = _LAYOUTS[data[:5]]
        start, step, count = struct.unpack_from(header, data)
        sections = [struct.unpack_from(section, data, start + step * n) for n in range(count)]
        places = [sections[link][1] + name
                  for kind, offset, size, link in sections if kind == _DYNAMIC_SYMBOLS
                  for name, home in struct.iter_unpack(symbol, data[offset:offset + size])
                  if name and not home]
        return {data[place:data.index(0, place)].decode("latin-1") for place in places}
    except (LookupError, ValueError, OverflowError, struct.error):
        return set()


def findings(library: Path, in_use: bool,
             setting: Callable[[str], str | None]) -> Iterator[Finding]:
    """`setting` gives the values that bufscale would start with."""
    if library.name in _KNOWN:
        return
    try:
        symbols = imported(library)
    except OSError as error:
        yield Finding(False, "unchecked", f"cannot read {library}: {error.strerror}.")
        return
    for sign in _SIGNS:
        if not symbols.issuperset(sign.symbols) or sign.unless in symbols:
            continue
        changes = [f"{name} = {value}" for name, value in sign.remedy if setting(name) != value]
        if sign.remedy and not changes:
            continue
        yield Finding(in_use and sign.endangers_data, "imports",
                      f"{library}, which is {'in use' if in_use else 'installed'}, imports "
                      f"{' and '.join(sign.symbols)}, so it {sign.risk}. "
                      + (f"Set {' and '.join(changes)}{'' if in_use else ' before you use it'}."
                         if changes else "No setting changes that: see compatibility.md."))
