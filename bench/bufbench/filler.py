"""Filling a pool of any size with the empty pages of a table that takes no room on the disk."""

from __future__ import annotations

import contextlib
import os

from bufscale.cli import Failure
from bufscale.cluster import Cluster

from . import client, machine

_MAX_SESSIONS = 16


def fill(cluster: Cluster) -> None:
    """The database must have pg_prewarm, pg_buffercache and a table "filler" with no rows.

    All its segments are links to one sparse file, of which the kernel caches one copy.
    """
    path, *sizes = client.ask(cluster, """
        SELECT pg_relation_filepath('filler');
        SELECT setting FROM pg_settings
        WHERE name IN ('block_size', 'segment_size', 'shared_buffers') ORDER BY name""").split()
    page_size, segment_pages, pages = map(int, sizes)
    first = cluster.datadir / path
    os.truncate(first, min(pages, segment_pages) * page_size)
    for segment in range(1, -(-pages // segment_pages)):
        with contextlib.suppress(FileExistsError):
            os.link(first, f"{first}.{segment}")
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(client.Session(cluster))
                    for _ in machine.cpus()[:_MAX_SESSIONS]]
        for i, session in enumerate(sessions):
            session.send("SELECT pg_prewarm('filler', 'buffer', 'main', "
                         f"{pages * i // len(sessions)}, {pages * (i + 1) // len(sessions) - 1});")
        for session in sessions:
            session.receive()
        unused = int(sessions[0].ask("SELECT buffers_unused FROM pg_buffercache_summary();"))
    if unused > pages // 100:
        raise Failure(f"{unused:,} of {pages:,} buffers are unused after filling the pool.")
