"""One block of rounds: fresh servers for all sides, which then take turns under each workload."""

from __future__ import annotations

import contextlib
import random
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from bufscale import paths
from bufscale.cluster import Cluster

from . import data, workloads
from .pgbench import Pgbench, Window
from .plan import POOLS, Plan, orders
from .results import Round
from .sides import Side
from .workloads import Workload

_WARMUP_TURNS = 2


def numa_line(log: str) -> str | None:
    """What a server said about NUMA placement. Stock says nothing."""
    match = re.search(r"bufscale: NUMA placement.*", log)
    return match[0] if match else None


@dataclass
class Bench:
    plan: Plan
    sides: Sequence[Side]
    pgbench: Pgbench
    templates: Mapping[str, data.Template]
    scratch: Path
    copies: Path  # where servers that write have their data
    numa: dict[str, str | None] = field(default_factory=dict)  # by side, as of the large pool

    def block(self, block: int, announce: Callable[[str], None]) -> list[Round]:
        rounds = []
        for pool in POOLS:
            for group in self.plan.groups():
                with self._servers(pool, group[0].writes) as clusters:
                    for workload in group:
                        announce(f"{workload.name}, {pool} pool")
                        rounds += self._rounds(block, pool, workload, clusters)
        return rounds

    @contextlib.contextmanager
    def _servers(self, pool: str, writes: bool) -> Iterator[dict[str, Cluster]]:
        settings = {**self.plan.settings(), "shared_buffers": f"{self.plan.pool_mb(pool)}MB"}
        sides = random.sample(self.sides, len(self.sides))
        with contextlib.ExitStack() as stack:
            parent = stack.enter_context(paths.scratch_dir(self.copies if writes else self.scratch))
            data.clone({side.name: self.templates[side.name] for side in sides}, parent,
                       link_tables=not writes)
            clusters = {}
            for side in sides:
                cluster = stack.enter_context(Cluster(side.install, parent / side.name, settings))
                cluster.start()
                clusters[side.name] = cluster
                self.numa.setdefault(side.name, numa_line(cluster.log.read_text(errors="replace")))
            self._prewarm(list(clusters.values()))
            yield clusters
            for cluster in clusters.values():
                # A checkpoint brings to light what a reader has dirtied. A writer's is wasted.
                cluster.stop("immediate" if writes else "fast")
        for template in self.templates.values():
            template.check_unchanged()

    def _prewarm(self, clusters: Sequence[Cluster]) -> None:
        """All at once, so that no side gets the better memory."""
        with contextlib.ExitStack() as stack:
            runs = [stack.enter_context(self.pgbench.start(
                cluster, workloads.prewarm(), "--transactions=1")) for cluster in clusters]
            for run in runs:
                run.wait()

    def _rounds(self, block: int, pool: str, workload: Workload,
                clusters: Mapping[str, Cluster]) -> list[Round]:
        names = list(clusters)
        schedule = [order for _, order in zip(range(self.plan.rounds_in(block)), orders(names))]
        windows: dict[str, list[Window]] = {name: [] for name in names}
        with contextlib.ExitStack() as stack:
            turns = {}
            for name, cluster in clusters.items():
                logs = stack.enter_context(paths.scratch_dir(self.scratch))
                turns[name] = stack.enter_context(
                    self.pgbench.start_paused(cluster, workload, logs))
            for name in names * _WARMUP_TURNS:
                turns[name].take(self.plan.warmup / _WARMUP_TURNS)
            for order in schedule:
                for name in order:
                    windows[name].append(turns[name].take(self.plan.duration))
            tps = {name: turns[name].finish(windows[name]) for name in names}
        return [Round(workload.name, pool, block, list(order),
                      {name: tps[name][i] for name in names}) for i, order in enumerate(schedule)]
