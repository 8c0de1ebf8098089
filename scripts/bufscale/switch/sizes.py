"""The settings that size the pool, and what the server makes of them. All amounts are in bytes."""

from __future__ import annotations

import re
from typing import Callable, NamedTuple

_BLOCK = 8192
_UNITS = {"TB": 2**40, "GB": 2**30, "MB": 2**20, "kB": 2**10, "B": 1}
# As in the server's resize/sizes.c.
_MIN_BUFFERS, _MIN_BUFFERS_PER_CONNECTION = 128, 4
# As in its resize/guard.c.
_MARGIN_DIVISOR, _MAX_MARGIN, _SHRINK_MARGINS, _POOL_DIVISOR = 10, 2 * 2**30, 2, 8


def parse(setting: str | None) -> int:
    """A setting that counts blocks, or 0 if it has no such value."""
    match = re.fullmatch(rf"\s*(\d+\.?\d*)\s*({'|'.join(_UNITS)}|)\s*", setting or "")
    return round(float(match[1]) * _UNITS.get(match[2], _BLOCK) / _BLOCK) * _BLOCK if match else 0


def shown(amount: int) -> str:
    """The exact amount, as a setting would give it."""
    return next(f"{amount // size}{unit}" for unit, size in _UNITS.items()
                if amount % size == 0) if amount else "0"


class Pool(NamedTuple):
    ceiling: int  # shared_buffers
    asked: int  # bufscale.pool_size, or 0
    used: int  # by bufscale, which brings that into range
    least: int  # the lower end of that range

    def margin(self, limit: int) -> int:
        """What the memory guard keeps free of a control group's limit."""
        return min(limit // _MARGIN_DIVISOR, _MAX_MARGIN, self.used // 2)

    def guarded(self, arrays: int, limit: int, left: int) -> int:
        """The size that the memory guard allows while the backends need little.

        `arrays` is the rest of shared memory, and `left` is what others leave of the limit.
        """
        size, margin = self.used, self.margin(limit)
        if size + arrays + margin > limit:
            size = min(size, max((limit - arrays) // 2, self.least))
        if size + arrays + margin > left:
            size = max(left - arrays - _SHRINK_MARGINS * margin, size // _POOL_DIVISOR, self.least)
        return size


def pool(setting: Callable[[str], str | None]) -> Pool:
    """`setting` returns a setting's value, or None for the default."""
    ceiling = parse(setting("shared_buffers") or "128MB")
    asked = parse(setting("bufscale.pool_size"))
    connections, partitions = (int(text) if text.isdigit() else 0 for text in (
        setting("max_connections") or "100", setting("bufscale.partitions") or ""))
    least = max(_MIN_BUFFERS, _MIN_BUFFERS_PER_CONNECTION * connections, partitions) * _BLOCK
    return Pool(ceiling, asked, min(max(asked or ceiling, least), ceiling), min(least, ceiling))
