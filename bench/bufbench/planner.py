"""From the flags to a plan."""

from __future__ import annotations

import itertools
import math
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Sequence

from bufscale import patches
from bufscale.cli import Failure, say

from . import machine, room, stats, workloads
from .plan import CONTROL, SETTINGS, Arm, Case, Plan, pool_mb
from .workloads import Workload

_FEW_CPUS = 4  # below this, where the scheduler puts things outweighs what the server does
_ROUNDS, _QUICK_ROUNDS, _ROUNDS_PER_BLOCK = 160, 18, 16
_MINUTES, _QUICK_MINUTES = 14, 1.8  # short of the promised 15 and 2
_PRESET_CLIENTS_PER_CPU = 16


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


def _arms(args: Namespace, builds: Sequence[str]) -> list[Arm]:
    settings: dict[str, dict[str, str]] = {build: {} for build in builds}
    for side, name, value in args.set or []:
        if side:
            chosen = ([builds[0]] if side == "baseline" else
                      builds[1:] if side == "patched" and args.ladder else [side])
            if chosen[0] not in builds:
                raise Failure(f"--set {side}:{name}: the sides are {', '.join(builds)}.")
            for build in chosen:
                settings[build][name] = value
    arms = [Arm(build, build, build, settings[build]) for build in builds]
    if args.toggle:
        name, values = args.toggle
        arms = [replace(arms[0], name=f"{name.rpartition('.')[2]}={value}", toggled=value)
                for value in values]
    if args.control != "none":
        server = arms[0].server if args.toggle else CONTROL
        arms.append(replace(arms[0], name=CONTROL, server=server))
    return arms


def _pairs(args: Namespace, arms: Sequence[Arm]) -> list[list[str]]:
    names = [arm.name for arm in arms if arm.name != CONTROL]
    if not args.ladder and not args.toggle:
        return [[names[-1], name] for name in names[:-1]]
    neighbours = list(zip(names[2:], names[1:])) if args.ladder else []
    return [[name, names[0]] for name in names[1:]] + [list(pair) for pair in neighbours]


def _client_counts(args: Namespace, workload: Workload, cpus: int, first: bool) -> dict[int, bool]:
    """Each count, and whether it is minor."""
    sweep = [max(count, workload.clients) for count in (1, cpus // 4, cpus, 8 * cpus)]
    if args.clients:
        return {count: False for given in args.clients
                for count in (sweep if given == "sweep" else [given])}
    swept = first and not args.quick and not args.ladder
    return {**dict.fromkeys(sweep if swept else [], True), max(cpus, workload.clients): False}


def _cases(args: Namespace, chosen: Sequence[Workload], scale: int,
           allowed: list[int]) -> list[Case]:
    # The first CPU usually serves more interrupts.
    cpu_sets = args.cpus or [allowed[-1:] if len(allowed) < _FEW_CPUS else allowed]
    points = [(workload, cpus, clients, minor) for workload in chosen for cpus in cpu_sets
              for clients, minor in sorted(_client_counts(
                  args, workload, len(cpus), workload is chosen[0]).items())]
    most = max(clients for _, _, clients, _ in points)
    pools = [pool if isinstance(pool, int) else pool_mb(pool, scale, most)
             for pool in args.pool or ("large", "small")]
    cases = []
    for workload in chosen:
        protocols = [workload.protocol] if workload.protocol else args.protocol or ["prepared"]
        for pool, protocol, pin, (_, cpus, clients, minor) in itertools.product(
                pools, protocols, args.pin or ["none"], (p for p in points if p[0] is workload)):
            # After a reload, each backend also reads the configuration.
            latency = (workload.milliseconds + bool(args.toggle)) * max(1, clients / len(cpus))
            duration = args.duration or round(max(0.1, 10 * latency / 1000), 2)
            cases.append(Case(workload.name, pool, clients, protocol, pin, machine.cpu_text(cpus),
                              duration, minor, args.control == "all"))
    if args.control in (None, "one"):  # the smallest pool is the cheapest, and the noisiest
        noisy = min(cases, key=lambda case: (case.minor, case.pool_mb))
        cases[cases.index(noisy)] = replace(noisy, control=True)
    return list(dict.fromkeys(cases))


def _with_rounds(plan: Plan, rounds: int, blocks: int | None, least: int) -> Plan:
    return replace(plan, rounds=rounds, blocks=blocks or max(
        min(rounds, least), math.ceil(rounds / _ROUNDS_PER_BLOCK)))


def make(args: Namespace, builds: Sequence[str], allowed: list[int]) -> Plan:
    chosen = workloads.choose(args.workload or list(workloads.DEFAULT))
    toggle = args.toggle[0] if args.toggle else None
    for workload in chosen:
        if toggle in (setting.partition("=")[0].lower() for setting in workload.settings):
            raise Failure(f"cannot toggle {toggle}: workload {workload.name} sets it.")
    scale = args.scale or (10 if args.quick else 25 if args.ladder else 100)
    arms = _arms(args, builds)
    plan = Plan({workload.name: workload for workload in chosen}, arms, _pairs(args, arms),
                _cases(args, chosen, scale, allowed), toggle, steps(args) if args.ladder else [],
                scale, 0, 0,
                {**SETTINGS, **{name: value for side, name, value in args.set or [] if not side}})
    least = stats.blocks_needed(len(plan.cases) * len(plan.pairs))
    if args.rounds:
        if (args.blocks or 0) > args.rounds:
            raise Failure(f"--blocks {args.blocks} needs at least as many --rounds.")
        return _with_rounds(plan, args.rounds, args.blocks, least)
    # The most rounds that fit the time, but no fewer than a verdict takes.
    limit = 60 * (args.minutes or (_QUICK_MINUTES if args.quick else _MINUTES))
    plan = replace(plan, time_limit=limit)
    low = args.blocks or least
    high = 10000 if args.minutes else _QUICK_ROUNDS if args.quick else _ROUNDS
    while low < high:
        middle = (low + high + 1) // 2
        if _with_rounds(plan, middle, args.blocks, least).seconds() <= limit:
            low = middle
        else:
            high = middle - 1
    return _with_rounds(plan, low, args.blocks, least)


def shrink_preset(args: Namespace, scratch: Path, allowed: list[int]) -> None:
    """Scale down what a preset asks for until it fits, and say so."""
    most = _PRESET_CLIENTS_PER_CPU * max(map(len, args.cpus or [allowed]))
    if "clients" in args.shrinkable and max(args.clients) > most:
        say(f"notice: preset {args.preset} is scaled down from {max(args.clients)} clients to "
            f"{most}, for want of CPUs.")
        args.clients = [min(count, most) for count in args.clients]
    if "scale" not in args.shrinkable:
        if "pool" in args.shrinkable:  # keep its share of the data
            args.pool = [max(1, pool * args.scale // args.preset_scale) for pool in args.pool]
        return
    full, pools = args.scale, args.pool
    while args.scale > 1:
        try:
            room.check(make(args, expected_builds(args), allowed), scratch, loads=1)
            break
        except room.TooSmall:
            args.scale = args.scale * 3 // 4
            if "pool" in args.shrinkable:
                args.pool = [max(1, pool * args.scale // full) for pool in pools]
    if args.scale < full:
        say(f"notice: preset {args.preset} is scaled down from scale {full} to {args.scale}, "
            "its pools in proportion, for want of memory or disk.")
