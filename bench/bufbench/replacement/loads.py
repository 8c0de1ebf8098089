"""The loads. Their sizes and lengths, also in their names, are multiples of the pool's pages.

zipf-*, uniform-*   Zipf with that exponent, over 10 pools; uniform
loop-*              in order, again and again
scan-0.7            half of the references uniform, and half to pages that never come again
jump-*, recent-*    to a working set that moves; mostly to the newest pages
btree-*             the root, inner page, leaf and heap page of a random key
then-*              loads that change after the warm-up
ingest-eager        SQL: inserts into an index on random values, with a background writer that may
                    write 1,000 pages every 10 ms

A synthetic reference is a function of the seed and its position, so all sides get the same ones.
Several backends take positions one at a time from a shared cursor, so a working set moves for all
of them at once. Their interleaving differs between runs.

The SQL loads are counted by pg_stat_io, for relations. Each repetition has a fresh copy of the data
and its own seed, which the sides share. "misses" are the pages read. "written" are those that any
process wrote, from a checkpoint after the warm-up to the end of a final one. In WRITES no
checkpoint follows the warm-up, since that would leave clean victims. "backend_share" is the pages
that client backends wrote over their victims, clean or dirty. "tps" comes from one short run of
each side, so it shows only a gross loss.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping

from .. import workloads
from .phases import COUNTED_POOLS, WARM_UP_POOLS, Load, Phase, Stream

_SKEWED = Phase(WARM_UP_POOLS, (Stream("zipf", 10, 0.9),))
# Nine in ten go to pages that nearly fill the pool, and the rest to a table of several pools.
_LOOKUPS = Phase(WARM_UP_POOLS, (Stream("uniform", 0.85, share=9), Stream("uniform", 3.7)))
_OTHER = 20  # where the pages of another table begin


def _steady(shape: str, size: float, parameter: float = 0, length: int = COUNTED_POOLS) -> Load:
    return Load((Phase(WARM_UP_POOLS + length, (Stream(shape, size, parameter),)),))


def _change(before: Phase, *streams: Stream, length: float = COUNTED_POOLS) -> Load:
    return Load((before, Phase(length, streams)), before.length)


SYNTHETIC = {
    **{f"zipf-{exponent}": _steady("zipf", 10, exponent) for exponent in (0.9, 1.1)},
    **{f"uniform-{size}": _steady("uniform", size) for size in (1.2, 2, 10)},
    "loop-1.1": _steady("loop", 1.1),
    "scan-0.7": _steady("scan", 0.7, 0.5),
    **{f"jump-{size}-every-{period}": _steady("jump", size, period, length)
       for size in (0.5, 0.9) for period, length in ((5, 40), (20, 80))},
    **{f"recent-{mean}": _steady("recent", mean, 10) for mean in (0.25, 0.5)},
    **{f"btree-{size}": _steady("btree", size) for size in (2, 12)},

    **{f"then-{readers}-readers": _change(_SKEWED, Stream("trail", lag, readers, _OTHER))
       for readers, lag in ((2, 0.3), (3, 0.2))},
    **{f"then-loop-{size}": _change(_SKEWED, Stream("loop", size, 0, _OTHER))
       for size in (0.5, 0.95)},
    **{f"then-batches-{times}": _change(_SKEWED, Stream("batches", 0.9, times, _OTHER))
       for times in (3, 10)},
    "then-batches-and-hot": _change(_SKEWED, Stream("batches", 0.3, 2, _OTHER),
                                    Stream("uniform", 0.4)),
    "then-loop-and-hot": _change(_SKEWED, Stream("loop", 0.85, 0, 1),
                                 Stream("uniform", 0.1, share=2)),
    "then-loop-twice": _change(_SKEWED, Stream("loop", 0.94, 0, 1, touches=2)),
    # The loop's pages look like the earlier ones that never came again, and the hits go on.
    "then-new-loop": Load((
        Phase(12, (Stream("scan", 0.6, 0.3),)),
        Phase(0.55 * 4.1, (Stream("loop", 0.55, 0, _OTHER, share=10),
                           Stream("uniform", 0.001, 0, 2 * _OTHER, share=30),
                           Stream("uniform", 0.6))),
        Phase(0.55 * 12, (Stream("loop", 0.55, 0, _OTHER),
                          Stream("uniform", 0.001, 0, 2 * _OTHER, share=3)))), 12),
    # Here the clock reads each page once or twice, by the state that it starts from.
    "then-4-readers": _change(
        Phase(WARM_UP_POOLS, (Stream("batches", 0.734, 6),
                              Stream("ring", 0.773, 0, 200, touches=5))),
        Stream("trail", 0.244, 4, touches=2)),
    # Here it does well if the usage counts of the old pages happen to run out together.
    "then-batches-and-loop": _change(
        Phase(WARM_UP_POOLS, (Stream("trail", 1.11, 6, 1, share=5, touches=5),)),
        Stream("ring", 0.0395, share=12), Stream("batches", 0.643, 10, 1, share=2),
        Stream("loop", 0.185, touches=2)),
    "then-scans": _change(_LOOKUPS, Stream("ring", 0.4, 0, _OTHER)),
    "then-prewarm": _change(_LOOKUPS, Stream("loop", 0.4, 0, _OTHER), length=0.8),
    "then-report": _change(_LOOKUPS, Stream("loop", 0.85, 0, 2), length=5.1),
    "then-follower": _change(_LOOKUPS, Stream("trail", 0.25, 2, 2), length=14),
    "scans-and-lookups": _change(Phase(0.4, (Stream("loop", 0.4, 0, _OTHER),)),
                                 Stream("ring", 0.4, 0, _OTHER, share=13), Stream("uniform", 3.7)),
}


@dataclass(frozen=True)
class Sql:
    name: str
    script: str  # in bench/workloads/
    warm_up: float  # transactions, of all clients together
    length: float  # likewise
    settings: Mapping[str, str] = field(default_factory=dict)

    def workload(self) -> workloads.Workload:
        return workloads.read(workloads.DIRECTORY / self.script)


# A warm-up turns the pool over about three times.
SQL = (
    Sql("zipf", "zipf.sql", 16, 12),
    Sql("seq-scan", "replacement/seq-scan.sql", 16, 12),
    Sql("index-scan", "replacement/index-scan.sql", 4, 8),
    Sql("tpcb", "tpcb.sql", 2, 3),
    Sql("append", "replacement/append.sql", 2, 2),
)

_EAGER = {"bgwriter_lru_maxpages": "1000", "bgwriter_delay": "10ms"}
WRITES = (
    Sql("tpcb-eager", "tpcb.sql", 2, 8, _EAGER),
    Sql("tpcb-default", "tpcb.sql", 2, 8),
    Sql("ingest-eager", "replacement/ingest.sql", 0.05, 0.5, _EAGER),
)
