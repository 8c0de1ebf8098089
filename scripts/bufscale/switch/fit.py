"""Whether the new server's pool would fit in memory.

Stock ignores bufscale.pool_size, and in time fills the whole of shared_buffers. bufscale's memory
guard keeps the pool within a control group's limit, but not within the machine's memory. This is
worked out and not tried, since a trial would take the memory from the server that is running.
"""

from __future__ import annotations

import functools
import os
from typing import Iterator

from . import memory, sizes
from .finding import Finding
from .installation import Installation
from .instance import Instance
from .sizes import shown

_MB = 2**20


def findings(instance: Instance, old: Installation, new: Installation) -> Iterator[Finding]:
    """`new` must get through Instance.rehearse()."""
    setting = functools.partial(instance.setting, new.bindir)
    pool = sizes.pool(setting)
    if new.is_bufscale and pool.asked not in (0, pool.used):
        yield Finding(False, "pool size", f"bufscale.pool_size = {shown(pool.asked)} is out of "
                                          f"range, so the server will use {shown(pool.used)}.")

    def advice(limit: int) -> str:
        """The size in use if that fits in `limit`, and otherwise the largest that does."""
        size = min(pool.used, limit // _MB * _MB)
        if size:
            excess = instance.segment_size(new.bindir, shared_buffers=shown(size)) - limit
            size = size if excess <= 0 else (size - excess) // _MB * _MB
        return (f"Set shared_buffers = {shown(size)}" if size > 0
                else "No shared_buffers is small enough. Make room")

    server, segment = instance.postmaster(), instance.segment()
    if old.is_bufscale and pool.used < pool.ceiling:
        segment = segment._replace(most_used=min(segment.size, pool.used))
    # A stopped cluster has no control group. In a container, it will get ours.
    room = memory.room(server.pid if server else os.getpid(), segment,
                       int(setting("huge_page_size") or 0) * 1024)
    mapped = instance.segment_size(new.bindir)
    unused = pool.ceiling - pool.used if new.is_bufscale else 0
    huge_pages, mmap = setting("huge_pages"), setting("shared_memory_type") == "mmap"
    on_huge_pages = huge_pages != "off" and mmap and mapped <= room.huge
    # Given a size, bufscale maps its ceiling without reserving it, and starts with what fits.
    adapts = new.is_bufscale and pool.asked > 0
    lazy = adapts and mmap and not room.strict
    arrays = mapped - pool.ceiling  # all but the blocks, which is filled at once
    # Stock takes any value for one of our settings, and an older bufscale lacks this one.
    limit = room.limit if new.is_bufscale and setting("bufscale.memory_guard") == "on" else None
    allowed = pool.guarded(arrays, *limit) if limit else pool.used
    usable = room.fillable
    if limit:  # with any more, the guard would step in
        usable = max(min(usable, limit.left - pool.margin(limit.size)), 0)

    need = f"shared_buffers = {shown(pool.ceiling)} takes {mapped // _MB}MB of shared memory"
    if hidden := not new.is_bufscale and pool.used < pool.ceiling:
        need = f"stock ignores bufscale.pool_size = {shown(pool.asked)}, and {need}"
    if huge_pages == "on" and not on_huge_pages:
        yield Finding(True, "memory", f"{need}. There are {room.huge // _MB}MB of reserved huge "
                      f"pages for it, so the server would not start. {advice(room.huge)}, or "
                      "reserve more.")
    elif not on_huge_pages and not lazy and mapped > room.mappable:
        yield Finding(True, "memory", f"{need}. The kernel grants {room.mappable // _MB}MB, so the "
                      f"server would not start. {advice(min(room.mappable, usable))}.")
    elif not on_huge_pages and mapped - unused > usable:
        if unused:
            need += f", of which {(mapped - unused) // _MB}MB are to be used"
        if arrays > room.fillable:
            problem, outcome = True, "may be killed as it starts"
        elif limit and allowed < pool.used and arrays + allowed <= min(limit.left, room.machine):
            problem = segment.huge
            outcome = (f"will hold its pool at about {allowed // _MB}MB, to stay within the memory "
                       f"limit of {limit.size // _MB}MB")
        elif adapts:
            problem, outcome = segment.huge, "will start with a smaller pool"
        else:  # bufscale is no worse off than stock here, unless it loses the reserved huge pages
            problem = not new.is_bufscale or segment.huge
            outcome = "may be killed as the pool fills"
        yield Finding(problem, "memory", f"{need}. There is room for {usable // _MB}MB, so the "
                                         f"server {outcome}. {advice(usable)}.")
    elif hidden:
        yield Finding(False, "memory", f"{need}. There is room for that at present.")
