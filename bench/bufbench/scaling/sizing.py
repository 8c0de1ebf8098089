"""The curves, and fitting their clients, their data and the time to the machine."""

from __future__ import annotations

from argparse import Namespace
from typing import NamedTuple, Sequence

from bufscale.cli import say

from .. import machine
from ..machine import MB
from ..plan import Case, pool_mb
from ..report import size
from ..workloads import Workload

_CLIENTS_PER_CPU = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4)
_SERVERS = 3  # with the control
_CLIENT_BYTES = _SERVERS * 16 * MB  # so that backends leave half of the memory to the data
_MOST_MINUTES, _MINUTES_PER_CPU = 60, 3.25
_MANY_CPUS = 8  # from here on there is time for longer turns


class _Curve(NamedTuple):
    workload: str
    what: str
    share: float  # of the data, that the pool holds
    source: str  # whose proposal was measured like this
    protocol: str = "prepared"
    pin: str = "none"


_ONE, _THREE = "one-key select", "three-key select"
_CURVES = (_Curve("select1", _ONE, 1, "all data cached"),
           _Curve("select1", _ONE, 1 / 2, "Kapila, Vondra"),
           _Curve("select1", f"{_ONE}, simple protocol", 1 / 2, "Vondra", "simple"),
           _Curve("select1", _ONE, 0.27, "Freund"),
           _Curve("select1", _ONE, 1 / 12, "Sokolov"),
           _Curve("select3", _THREE, 1 / 12, "Sokolov"),
           _Curve("select3", _THREE, 1 / 2, "Sokolov"),
           _Curve("children", "parent of 300 tables, simple protocol", 1 / 12, "Alekseev",
                  "simple"))
_ON_NODES = _Curve("select1", f"{_ONE}, pinned beside pgbench", 1 / 2, "Vondra", pin="colocated")


def _clients(cpus: int) -> list[int]:
    # A client takes a process on each server, and at most one of its pgbench's threads.
    most = int(min(machine.available_memory() / _CLIENT_BYTES,
                   machine.process_limit() / _SERVERS / 2))
    wanted = [round(share * cpus) for share in _CLIENTS_PER_CPU]
    if most < wanted[-1]:
        say(f"notice: the curves end at {max(1, most)} clients instead of {wanted[-1]}, since "
            "there is too little memory, or a limit on processes.")
    return sorted({1, *(max(1, min(count, most)) for count in wanted)})


def complete(args: Namespace, allowed: list[int]) -> None:
    """Give the flags that the user did not. The scale may yet shrink to fit memory and disk."""
    if not args.cpus:
        # On more CPUs than a quota pays for, the kernel would stop the servers now and then.
        args.cpus = [allowed[:max(1, int(min(len(allowed), machine.cpu_limit())))]]
        if args.cpus != [allowed]:
            say(f"notice: using {len(args.cpus[0])} of the {len(allowed)} CPUs, which is the "
                "container's limit.")
    cpus, args.pool = len(args.cpus[0]), ["large"]  # the others are shares of the data
    args.clients = [count for given in args.clients or ["sweep"]
                    for count in (_clients(cpus) if given == "sweep" else [given])]
    if not args.scale:
        # Well above the CPUs' caches. More data would only leave backends longer in page faults.
        args.scale = min(12 * cpus, max(100, cpus))
        args.shrinkable.add("scale")
    if not args.rounds:
        args.minutes = args.minutes or min(_MOST_MINUTES, _MINUTES_PER_CPU * cpus)


def cases(args: Namespace, chosen: Sequence[Workload], data_mb: int) -> list[Case]:
    """For flags that are complete."""
    cpus: list[int] = args.cpus[0]
    counts: list[int] = sorted(set(args.clients))
    nodes = sum(name.startswith("node") and bool(set(part) & set(cpus))
                for name, part in machine.topology().items())
    milliseconds = {one.name: one.milliseconds for one in chosen}
    full = min(counts, key=lambda clients: abs(clients - len(cpus)))
    made = []
    for curve in (*_CURVES, *[_ON_NODES] * (nodes > 1)):
        pool = (pool_mb("large", data_mb, counts[-1]) if curve.share == 1 else
                max(round(curve.share * data_mb), pool_mb("small", data_mb, counts[-1])))
        for clients in counts:
            seconds = max(0.5 if len(cpus) >= _MANY_CPUS else 0.1,
                          milliseconds[curve.workload] / 100 * max(1, clients / len(cpus)))
            control = args.control == "all" or (
                args.control != "none" and (curve.source, clients) == ("Freund", full))
            made.append(Case(curve.workload, pool, clients, curve.protocol, curve.pin,
                             machine.cpu_text(cpus), args.duration or round(seconds, 2), False,
                             control, curve=f"{curve.what}, {size(pool)} pool ({curve.source})"))
    return made
