"""Where pgbench's threads and their backends run."""

from __future__ import annotations

import os
import random
from typing import Mapping, Sequence

from . import machine

MODES = ("none", "random", "colocated", "one-node")


def thread_of_client(clients: int, threads: int) -> list[int]:
    """As pgbench deals them: in runs, the longer ones first."""
    return [thread for thread in range(threads) for _ in range(thread, clients, threads)]


def layout(mode: str, cpus: Sequence[int], clients: int,
           threads: int) -> tuple[list[list[int]], list[list[int]]]:
    """The CPUs of each thread and of each client's backend. All sides get the same."""
    if mode in ("none", "one-node"):
        nodes = [[cpu for cpu in part if cpu in cpus] for name, part in machine.topology().items()
                 if mode == "one-node" and name.startswith("node")]
        chosen = next(filter(None, nodes), list(cpus))
        return [chosen] * threads, [chosen] * clients
    of_threads = [[cpu] for cpu in random.sample(cpus, threads)]
    if mode == "colocated":
        return of_threads, [of_threads[thread] for thread in thread_of_client(clients, threads)]
    shuffled = random.sample(cpus, len(cpus))
    return of_threads, [[shuffled[client % len(cpus)]] for client in range(clients)]


def apply(places: tuple[list[list[int]], list[list[int]]], pgbench: int,
          backends: Mapping[int, str]) -> None:
    """`backends` gives each process's client number, where that matters."""
    threads = map(int, os.listdir(f"/proc/{pgbench}/task"))  # listed in the order of creation
    by_client = sorted(backends, key=lambda pid: int(backends[pid] or 0))
    for pid, cpus in [*zip(threads, places[0]), *zip(by_client, places[1])]:
        os.sched_setaffinity(pid, cpus)
