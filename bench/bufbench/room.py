"""Whether the machine has room for a plan: memory, huge pages, disk, files and processes."""

from __future__ import annotations

import math
import os
import resource
import shutil
from pathlib import Path

from bufscale import process
from bufscale.cli import Failure

from . import machine
from .machine import MB
from .plan import Plan

_CATALOGS = 60 * MB  # of a data directory, with some WAL


class TooSmall(Failure):
    """A smaller plan might fit."""


def _require(what: str, needed: int, available: int) -> None:
    if needed > available:
        raise TooSmall(f"too little {what}: this run needs {needed // MB:,}MB and "
                       f"{available // MB:,}MB is available. Ask for a smaller pool or less data.")


def require_memory(needed: int) -> None:
    _require("memory", needed, machine.available_memory())


def require_disk(directory: Path, needed: int) -> None:
    _require(f"disk space in {directory} (from TMPDIR or --cold)", needed,
             shutil.disk_usage(directory).free)


def _require_huge_pages(needed: int) -> None:
    total, free, size = machine.huge_pages()
    pages = math.ceil(needed / size)
    if pages > free:
        raise Failure(f"too few huge pages: this run needs {pages:,} and {free:,} are free. "
                      f"As root, run `sysctl vm.nr_hugepages={total - free + pages}`.")


def _raise_limits(plan: Plan) -> None:
    """Of this process, and so of its children."""
    clients = max(case.clients for case in plan.cases)
    limits = [(resource.RLIMIT_NOFILE, clients + len(machine.cpus()) + 100, "open files", "-n")]
    if os.geteuid() != 0:
        limits.append((resource.RLIMIT_NPROC, len(plan.sides) * (2 * clients + 20),
                       "processes", "-u"))
    for limit, needed, what, flag in limits:
        soft, hard = resource.getrlimit(limit)
        if 0 <= hard < needed:
            raise Failure(f"{clients} clients need {needed} {what}, and the limit is {hard}. "
                          f"Raise `ulimit -H {flag}`, or give fewer --clients.")
        if 0 <= soft < needed:
            resource.setrlimit(limit, (needed, hard))


def check_load(plan: Plan, scratch: Path, loads: int) -> None:
    """Before the data is loaded, once for each of so many major versions."""
    size = loads * (plan.megabytes * MB + _CATALOGS)
    if plan.own:  # its size is a guess as yet, and it need not fit the kernel's cache
        require_disk(scratch, size)
    else:
        check(plan, scratch, size)


def check(plan: Plan, scratch: Path, unloaded: int = 0) -> Path:
    """Refuse a plan that has no room, or say where the writers' copies of the data go."""
    data = plan.megabytes * MB + _CATALOGS
    memory = huge = logs = copies = 0
    for group in plan.groups():
        servers, pool = plan.servers(group), group[0].pool_mb * MB
        # WAL or pgbench's log, at a generous 5MB a second from each busy CPU.
        written = len(plan.sides_in(group)) * max(
            int(5 * MB * min(case.clients, len(case.cpu_list)) * plan.busy_seconds(0, case))
            for case in group)
        copied = len(servers) * data + written if plan.writes(group) else 0
        on_huge = sum(map(plan.needs_huge_pages, servers))
        shared = pool + pool // 25 + 64 * MB
        # A backend has page tables of its own for the pool.
        backends = len(plan.sides_in(group)) * max(case.clients for case in group) * (
            3 * MB + (0 if on_huge == len(servers) else pool // 512))
        memory = max(memory, backends + (len(servers) - on_huge) * shared)
        huge, logs, copies = max(huge, on_huge * shared), max(logs, written), max(copies, copied)
    cold = all(map(plan.cold, plan.cases))
    require_memory(memory + (0 if cold else unloaded))
    _require_huge_pages(huge)
    _raise_limits(plan)
    tmpfs = machine.SHARED_MEMORY
    in_memory = not (plan.durable or cold) and tmpfs.is_dir() and copies + 64 * MB < min(
        shutil.disk_usage(tmpfs).free, machine.available_memory() - data - memory)
    require_disk(scratch, unloaded + len(plan.sides) * _CATALOGS + logs
                 + (0 if in_memory else copies))
    if plan.durable and not plan.disk and process.output(
            ["stat", "-fc%T", scratch]) in ("tmpfs", "ramfs"):
        raise Failure(f"--durable needs a disk, and {scratch.parent} is in memory. Set TMPDIR to a "
                      "directory on the kind of disk that your database has.")
    return tmpfs if in_memory else scratch
