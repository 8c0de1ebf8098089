"""From the flags to a plan."""

from __future__ import annotations

import itertools
import math
import re
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Iterator, Sequence

from bufscale import patches, paths
from bufscale.cli import Failure, say

from . import data, machine, options, room, workloads
from .cold import disk
from .command import settings_of
from .flags import SCALING
from .own import backup
from .plan import CONTROL, DURABLE, SETTINGS, Case, Own, Plan, pool_mb
from .scaling import sizing
from .sides import STOCK_MAJOR, Side
from .workloads import Workload

_FEW_CPUS = 4  # below this, where the scheduler puts things outweighs what the server does
_ROUNDS, _QUICK_ROUNDS, _ROUNDS_PER_BLOCK = 160, 64, 16
_MINUTES, _QUICK_MINUTES = 14, 1.8  # short of the promised 15 and 2
_PRESET_CLIENTS_PER_CPU = 16
_MOST_CASES = 1000
_DURABLE_SECONDS = 1  # a turn has room for its checkpoint
_SLOW_SECONDS = 0.5  # a case with longer turns is minor


def steps(args: Namespace) -> list[str]:
    """The names of the patches to measure."""
    series = [file.stem for file in patches.patch_files()]
    if args.upto and args.upto > len(series):
        raise Failure(f"--upto {args.upto}: the series has {len(series)} patches.")
    return series[:args.upto]


def expected_builds(args: Namespace) -> list[str]:
    """Their names, as far as those are known before building."""
    count = len(steps(args))
    if args.ladder:
        return ["stock", *(f"upto{step + 1}" for step in range(count))]
    return ["patched"] if args.toggle else ["baseline" if args.baseline else "stock", "patched"]


def _sides(args: Namespace, builds: Sequence[str]) -> list[Side]:
    # What is for all sides is the plan's. In a ladder, "patched" stands for every step.
    settings = settings_of(Namespace(set=[
        (build, name, value) for side, name, value in args.set or [] if side
        for build in (builds[1:] if side == "patched" and args.ladder else [side])]), builds)
    sides = [Side(build, build, build, settings[build]) for build in builds]
    if args.toggle:
        name, values = args.toggle
        sides = [replace(sides[0], name=f"{name.rpartition('.')[2]}={value}", toggled=value)
                 for value in values]
    if args.control != "none":
        server = sides[0].server if args.toggle else CONTROL
        sides.append(replace(sides[0], name=CONTROL, server=server))
    return sides


def _pairs(args: Namespace, sides: Sequence[Side]) -> list[list[str]]:
    names = [side.name for side in sides if side.name != CONTROL]
    if not args.ladder and not args.toggle:
        return [[names[-1], name] for name in names[:-1]]
    neighbours = list(zip(names[2:], names[1:])) if args.ladder else []
    return [[name, names[0]] for name in names[1:]] + [list(pair) for pair in neighbours]


def _points(args: Namespace, workload: Workload, allowed: list[int],
            first: bool) -> Iterator[tuple[list[int], int, bool]]:
    """Each set of CPUs with each number of clients, and whether that is minor."""
    few = len(allowed) < _FEW_CPUS and not args.cpus
    for cpus in args.cpus or [allowed[-1:] if few else allowed]:  # the first serves more interrupts
        count = len(cpus)
        sweep = [max(clients, workload.clients) for clients in (1, count // 4, count, 8 * count)]
        if args.clients:
            counts = {clients: False for given in args.clients
                      for clients in (sweep if given == "sweep" else [given])}
        else:
            swept = first and not (args.quick or args.ladder or few and allowed[1:])
            counts = {**dict.fromkeys(sweep if swept else [], True), sweep[2]: False}
        yield from ((cpus, clients, counts[clients]) for clients in sorted(counts))


def _duration(args: Namespace, workload: Workload, clients: int, cpus: int, cold: bool) -> float:
    # After a reload, each backend also reads the configuration.
    latency = (workload.milliseconds + bool(args.toggle)) * max(1, clients / cpus) / 1000
    least = _DURABLE_SECONDS if args.durable and workload.writes else 0.1
    if cold:  # a slow statement prolongs its turn, but a script of many does not
        least, latency = 0.25 if clients == 1 else 0.5, latency * bool(workload.parts)
    return float(args.duration or round(max(least, 10 * latency), 2))


def _cases(args: Namespace, chosen: Sequence[Workload], pools: Sequence[int],
           allowed: list[int]) -> list[Case]:
    # Where most cases have a single CPU, each workload also has one with backends side by side.
    parallel = 1 < len(allowed) < _FEW_CPUS and not (
        args.cpus or args.clients or args.quick or args.ladder)
    cases = []
    for workload in chosen:
        protocols = [workload.protocol] if workload.protocol else args.protocol or ["prepared"]
        points = list(_points(args, workload, allowed, workload is chosen[0]))
        cold = bool(disk.chosen(args)) and (not args.overview
                                            or workload.name == workloads.QUICK_COLD)
        its = pools if args.pool or not args.overview else pools[-1:] if cold else pools[:1]
        places = itertools.chain(itertools.product(its, points), [
            (pools[-1], (allowed, max(2 * len(allowed), workload.clients), True))] * parallel)
        for pool, (cpus, clients, minor) in places:
            duration = _duration(args, workload, clients, len(cpus), cold)
            minor = minor or duration > _SLOW_SECONDS and not (args.duration or args.rounds)
            cases += [Case(workload.name, pool, clients, protocol, pin, machine.cpu_text(cpus),
                           duration, minor, args.control == "all",
                           bool(disk.chosen(args)) and not cold)
                      for protocol in protocols for pin in args.pin or ["none"]]
            if len(cases) > _MOST_CASES:
                raise Failure(f"the lists make over {_MOST_CASES} cases. Shorten them.")
    if args.control in (None, "one"):  # the smallest pool is the cheapest, and the noisiest
        noisy = min(cases, key=lambda case: (case.minor, not case.cached, case.pool_mb))
        cases[cases.index(noisy)] = replace(noisy, control=True)
    return list(dict.fromkeys(cases))


def _with_rounds(plan: Plan, rounds: int, blocks: int | None, least: int) -> Plan:
    return replace(plan, rounds=rounds, blocks=blocks or max(
        min(rounds, least), math.ceil(rounds / _ROUNDS_PER_BLOCK)))


def _own(args: Namespace) -> Own | None:
    if not (args.dump or args.data):
        return None
    own = data.own(args.dump or args.data, bool(args.dump), args.dbname)
    if args.data and not (args.baseline or args.patched):  # before the builds
        backup.check_version(Path(own.path), STOCK_MAJOR)
    cold = disk.chosen(args)
    for place in (args.out or paths.REPO / "results", Path(tempfile.gettempdir()),
                  *([Path(cold.directory)] if cold else [])):
        if place.resolve().is_relative_to(own.path):
            raise Failure(f"{place} is within {own.path}, which must only be read. Choose another "
                          "--out, --cold or TMPDIR.")
    return own


def _workloads(args: Namespace) -> list[Workload]:
    quick = [name for name in workloads.QUICK if name != workloads.QUICK_COLD or disk.chosen(args)]
    default = () if args.mix else quick if args.quick else workloads.DEFAULT
    chosen = workloads.choose(args.workload or default, args.mix or ())
    for workload in chosen:
        if args.toggle and args.toggle[0] in (setting.partition("=")[0]
                                              for setting in workload.settings):
            raise Failure(f"cannot toggle {args.toggle[0]}: workload {workload.name} sets it.")
        for flag, given in ("--pin", set(args.pin or []) - {"none"}), ("--cold", disk.chosen(args)):
            if given and (workload.sysbench or workload.connect):
                raise Failure(f"{flag} needs a pgbench workload that keeps its connections, and "
                              f"{workload.name} is not one. Leave out the flag or the workload.")
    scripts = "".join(one.script + "".join(part.script for part in one.parts) for one in chosen)
    for name, _ in args.define or []:
        if not re.search(rf":{name}\b", scripts):
            raise Failure(f"-D {name}: no script of this run uses :{name}. Check its spelling.")
    return chosen


def make(args: Namespace, builds: Sequence[str], allowed: list[int],
         known: Plan | None = None) -> Plan:
    """`known` is an earlier plan, whose workloads and data stand."""
    if known:
        chosen, own, scale, data_mb = (list(known.workloads.values()), known.own, known.scale,
                                       known.data_mb)
    else:
        chosen, own = _workloads(args), _own(args)
        scale = args.scale or (1 if own else 10 if args.quick else 25 if args.ladder else 100)
        data_mb = own.megabytes if own else workloads.megabytes(chosen, scale)
    most = max(clients for workload in chosen
               for _, clients, _ in _points(args, workload, allowed, workload is chosen[0]))
    cold = disk.chosen(args)
    pools = {pool: pool if isinstance(pool, int) else pool_mb(pool, data_mb, most)
             for pool in args.pool or (["small"] if cold and not args.overview
                                       else ["large", "small"])}
    cases = (sizing.cases(args, chosen, data_mb) if args.preset == SCALING
             else _cases(args, chosen, list(pools.values()), allowed))
    sides = _sides(args, builds)
    given = [*(name for _, name, _ in args.set or []), *(args.toggle or [])[:1]]
    plan = Plan({workload.name: workload for workload in chosen}, sides, _pairs(args, sides),
                cases, args.toggle[0] if args.toggle else None, steps(args) if args.ladder else [],
                scale, 0, 0,
                {**SETTINGS, **(DURABLE if args.durable else {}), **data.own_settings(own, given),
                 **{name: value for side, name, value in args.set or [] if not side}}, None,
                data_mb, {name: size for name, size in pools.items() if isinstance(name, str)},
                own, args.durable, cold, dict(args.define or []))
    least = plan.blocks_needed()
    if args.rounds:
        if (args.blocks or 0) > args.rounds:
            raise Failure(f"--blocks {args.blocks} needs at least as many --rounds.")
        return _with_rounds(plan, args.rounds, args.blocks, least)
    # The most rounds that fit the time, but no fewer than a verdict takes.
    limit = 60 * (args.minutes or (_QUICK_MINUTES if args.quick else _MINUTES))
    plan = replace(plan, time_limit=limit)
    low = args.blocks or least
    high = options.ROUNDS.high if args.minutes else _QUICK_ROUNDS if args.quick else _ROUNDS
    while low < high:
        middle = (low + high + 1) // 2
        if _with_rounds(plan, middle, args.blocks, least).seconds() <= limit:
            low = middle
        else:
            high = middle - 1
    return _with_rounds(plan, low, args.blocks, least)


def fitted(args: Namespace, builds: Sequence[str], allowed: list[int], known: Plan,
           scratch: Path) -> Plan:
    """For data that is loaded. The user's may be too large for the default large pool."""
    plan = make(args, builds, allowed, known)
    try:
        room.check(plan, scratch)
    except room.TooSmall as shortage:
        if args.pool or plan.disk or not plan.own:
            raise
        say(f"notice: leaving out the large pool. There is {shortage}")
        args.pool = ["small"]
        return fitted(args, builds, allowed, known, scratch)
    return plan


def shrink_preset(args: Namespace, scratch: Path, allowed: list[int]) -> None:
    """Scale down what a preset asks for until it fits, and say so."""
    if args.preset == SCALING:
        sizing.complete(args, allowed)
    most = _PRESET_CLIENTS_PER_CPU * max(map(len, args.cpus or [allowed]))
    if "clients" in args.shrinkable and max(args.clients) > most:
        say(f"notice: preset {args.preset} is scaled down from {max(args.clients)} clients to "
            f"{most}, since the machine has too few CPUs.")
        args.clients = [min(count, most) for count in args.clients]
    if "scale" not in args.shrinkable:
        if "pool" in args.shrinkable:  # keep its share of the data
            args.pool = [max(1, pool * args.scale // args.preset_scale) for pool in args.pool]
        return
    full, pools = args.scale, args.pool
    while args.scale > 1:
        try:
            room.check_load(make(args, expected_builds(args), allowed), scratch, loads=1)
            break
        except room.TooSmall:
            args.scale = args.scale * 3 // 4
            if "pool" in args.shrinkable:
                args.pool = [max(1, pool * args.scale // full) for pool in pools]
    if args.scale < full:
        say(f"notice: preset {args.preset} is scaled down from scale {full} to {args.scale}, "
            "and its pools in proportion, since the machine has too little memory or disk.")
