"""What can be timed. A case has the name of its load in bench/micro/.

A visit pins a page, share-locks it, reads its header and releases it. One operation is:

hit-hot, hit-random     a visit to one of 64 pages, or to any page of the pool
tags-*                  a visit to one of 4,096 pages that are consecutive (dense), far apart
                        (stride), or in as many relations or databases
lookup, lookup-absent   a search of the lookup table alone, which succeeds or fails
lookup-writers          the same as lookup, but every 16th operation changes the table
miss, miss-ring         a visit that reads from the kernel's cache, at random or in a scan
slowest-miss            the slowest of 256 misses after every page has been used five times
freelists               an insertion and a removal in a shared hash table

Each backend stays on one CPU and touches its pages before it is timed, which excludes page faults.
A quarter of a turn's length runs unmeasured before the turn. In the random visits and lookups each
choice depends on the previous result, so the CPU cannot overlap operations.

hit-random covers 95% of the pool. tags-dense is the control for the other tags cases. The cases
with a small pool have at most 128MB, and miss draws from 64 times as many pages. The relations are
in no catalog; those that are read are hard links to one sparse file, which both servers share.

In the lookup cases, stock has dynahash with its hash function and 128 locks. The patched server has
BufferTagHash, the hints, and the tag in a 64-byte descriptor; a lost hint, an absent tag and a
writer pay for the locked table too. cds_lfht has the QSBR flavour, BufferTagHash, two buckets a key
and no resizing. It runs in the threads of a program of its own, which never gets huge pages.
"""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

from bufscale.cli import Failure

FLOOR = "floor"
LFHT = "cds_lfht"
SLOWEST_MISS = "slowest-miss"


@dataclass(frozen=True)
class Case:
    name: str
    small_pool: bool = False
    several: bool = True  # whether it also runs in several processes
    yardstick: str | None = None  # what takes turns with the servers
    misses: tuple[float, float] = (0, 0)  # outside this share, the case measured something else


# In the order in which they run. The slowest miss evicts what the hits need.
CASES = (
    Case("hit-hot", yardstick=FLOOR),
    Case("hit-random", yardstick=FLOOR),
    Case("tags-dense", several=False),
    Case("tags-stride", several=False),
    Case("tags-relations", several=False),
    Case("tags-databases", several=False),
    Case("lookup", yardstick=LFHT),
    Case("lookup-writers", yardstick=LFHT, misses=(0, 0.1)),
    Case("lookup-absent", several=False, yardstick=LFHT, misses=(1, 1)),
    Case(SLOWEST_MISS, several=False),
    Case("miss", small_pool=True, misses=(0.9, 1)),
    Case("miss-ring", small_pool=True, misses=(0.5, 1)),
    Case("freelists", small_pool=True),
)


def choose(names: list[str]) -> list[Case]:
    """The cases with these names. A name that ends in * stands for all that begin so."""
    for name in names:
        if not any(fnmatchcase(case.name, name) for case in CASES):
            raise Failure(f"there is no case {name!r}. "
                          f"Choose from {', '.join(case.name for case in CASES)}.")
    return [case for case in CASES if any(fnmatchcase(case.name, name) for name in names)]
