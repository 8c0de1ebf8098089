"""The loads. Their sizes and lengths are multiples of the pool's pages."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping

from .. import workloads

WARM_UP_POOLS = 20


@dataclass(frozen=True)
class Synthetic:
    name: str
    shape: str  # a function in bench/micro/streams.c, which explains the next two
    size: float
    parameter: float = 0
    length: int = 40  # of the measured references

    def call(self, pool: int, seed: int, backends: int) -> str:
        parameter = self.parameter * pool if self.shape == "jump" else self.parameter
        return (f"SELECT micro_stream('{self.shape}', {round(self.size * pool)}, {parameter}, "
                f"{seed}, {backends}, {WARM_UP_POOLS * pool}, {self.length * pool});")


SYNTHETIC = (
    *(Synthetic(f"zipf-{exponent}", "zipf", 10, exponent) for exponent in (0.9, 1.1)),
    *(Synthetic(f"uniform-{size}", "uniform", size) for size in (1.2, 2, 10)),
    Synthetic("loop-1.1", "loop", 1.1),
    Synthetic("scan-0.7", "scan", 0.7, 0.5),
    *(Synthetic(f"jump-{size}-every-{period}", "jump", size, period, length)
      for size in (0.5, 0.9) for period, length in ((5, 40), (20, 80))),
    *(Synthetic(f"recent-{mean}", "recent", mean, 10) for mean in (0.25, 0.5)),
    *(Synthetic(f"btree-{size}", "btree", size) for size in (2, 12)),
)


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

WRITES = (
    Sql("tpcb-eager", "tpcb.sql", 2, 8, {"bgwriter_lru_maxpages": "1000",
                                         "bgwriter_delay": "10ms"}),
    Sql("tpcb-default", "tpcb.sql", 2, 8),
)
