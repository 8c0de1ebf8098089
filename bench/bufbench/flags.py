"""The flags of bench/run.sh, and the presets that stand for several of them."""

from __future__ import annotations

import argparse
import re
import shlex
from pathlib import Path
from typing import Sequence

from . import machine, options, pinning, workloads
from .options import ListOf, Number, OneOf, Size, Whole

PRESETS = Path(__file__).resolve().parents[1] / "presets"
MINUTES = Number(0.1, 10000)
SCALING = "scaling"  # the preset that scaling/sizing.py completes
_NOT_FOR_SCALING = ("workload", "mix", "pool", "protocol", "pin", "ladder", "toggle", "quick",
                    "cold", "disk_latency")


def _cpus(text: str) -> list[int]:
    parts = {"all": machine.cpus(), **machine.topology()}
    chosen: set[int] = set()
    for word in text.lower().replace(",", " ").split() or [text]:
        numbered = re.fullmatch(r"\d{1,5}(-\d{1,5})?", word)
        found = machine.cpu_list(word) if numbered else parts.get(word)
        if not found or not set(found) <= set(parts["all"]):
            options.refuse(word, f"among this machine's CPUs {machine.cpu_text(parts['all'])}, "
                           f"nor one of {', '.join(name for name in parts if parts[name])}")
        chosen.update(found)
    return sorted(chosen)


def add_cases(flags: options.Parser, workload: str, clients: str, cpus: str,
              scale: str = "100, or 25 for a ladder") -> None:
    """The flags that say what to run, and on which builds. The texts give a command's defaults."""
    add, switch = flags.add, flags.add_argument
    add("--dump", Path, "FILE", "your data, in any format of pg_dump or pg_dumpall")
    add("--data", Path, "DIR", "or a stopped cluster or a base backup; either is only read")
    add("--dbname", str, "NAME", "the database in it, if there are several")
    add("--workload", str, "LIST", f"from {', '.join(workloads.names())}, all, others, or the "
        f"path of a pgbench script (default: {workload})", action="append")
    add("--mix", str, "SCRIPT@WEIGHT,...", "scripts that run together as one workload, with "
        f"weights from 0 to {workloads.MOST_WEIGHT}; may be repeated", action="append")
    flags.add_argument("-D", "--define", type=options.variable, action="append",
                       metavar="NAME=VALUE", help="a variable of the scripts, as for pgbench; "
                       "may be repeated")
    switch("--durable", action="store_true", help="with real commits and checkpoints")
    switch("--preset", choices=sorted(file.stem for file in PRESETS.glob("*.args")),
           help="scaling curves that are sized to the machine, the workloads of read-ahead, or "
           "the set-up of a proposal on pgsql-hackers; other flags override it")
    add("--scale", options.SCALE, "N", f"pgbench's, 15MB each: {scale}")
    add("--clients", ListOf(OneOf(("sweep",), Whole(1, 100_000))), "LIST",
        f"{clients}; a sweep goes from 1 to 8 for each CPU")
    add("--pool", ListOf(OneOf(("large", "small"), Size(1))), "LIST",
        "shared_buffers; by default small, and unless cold also large, which holds the data")
    add("--protocol", ListOf(OneOf(workloads.PROTOCOLS)), "LIST", "prepared unless given")
    add("--cpus", _cpus, "CPUS", "such as 0-7, socket0, node1 or all; repeat it to measure several "
        f"(default: {cpus})", action="append")
    add("--upto", Whole(1, 1000), "N", "measure only the first N patches")
    switch("--ladder", action=argparse.BooleanOptionalAction,
           help="compare every prefix of the series with the one before it and with stock")


def _parser() -> options.Parser:
    flags = options.Parser("bench/run.sh", "Compare the patched server with stock PostgreSQL. The "
                           "other commands are `report DIR`, micro, drop, resize, warm, "
                           "replacement, advice, instructions and sharing.")
    add_cases(flags, ",".join(workloads.DEFAULT), "one for each CPU unless given",
              "all; with fewer than 4, most cases take a single one")
    add, switch = flags.add, flags.add_argument
    switch("--quick", action="store_true",
           help="a cached join, a cold index scan and TPC-B, at scale 10 and in 2 minutes")
    switch("--resume", type=Path, nargs="?", const=True, metavar="DIR",
           help="go on with the interrupted run in DIR, or in --out")
    switch("--cold", type=Path, nargs="?", const=True, metavar="DIR",
           help="keep the data out of the kernel's cache, on the disk of DIR (default: TMPDIR)")
    add("--disk-latency", options.microseconds, "TIME",
        "as root: be cold on an emulated volume whose reads and writes take this long, such as 1ms")
    add("--pin", ListOf(OneOf(pinning.MODES)), "LIST", "where pgbench and its backends run")
    add("--toggle", options.toggle, "NAME[=A,B]",
        "compare values (default: off,on) of a reloadable setting on one patched server")
    switch("--control", choices=("one", "all", "none"),
           help="in which cases the baseline also runs against itself (default: one)")
    add("--duration", Number(0.01, 3600), "SECONDS",
        "of one side's turn in a round: 0.1, or ten transactions if that is longer; when cold, "
        "at least 0.25 for one client and 0.5 for more")
    add("--rounds", options.ROUNDS, "N", "for each case: 160, or fewer to stay under 15 minutes")
    add("--minutes", MINUTES, "N", "as many rounds as fit this time, instead")
    add("--blocks", options.BLOCKS, "N", "among how many starts of the servers to divide the "
        "rounds: one for every 16, and at least as many as a verdict takes")
    return flags


def parse(argv: Sequence[str], command: options.Parser | None = None) -> argparse.Namespace:
    """`command` is another command's parser. The flags that it lacks count as not given."""
    flags = command or _parser()
    args = flags.parse_args(argv, _parser().parse_args([]))
    if args.resume:
        args.out = args.out if args.resume is True else args.resume
        if not args.out or any(value for name, value in vars(args).items()
                               if name not in ("resume", "out", "dry_run")):
            flags.error("--resume takes the run's directory and no other flag: the plan is saved")
    args.shrinkable = set()  # what a preset gave and the user did not
    if args.preset:
        text = (PRESETS / f"{args.preset}.args").read_text()
        preset = _parser().parse_args(shlex.split(text, comments=True))
        args.preset_scale = preset.scale
        args.set = [*(preset.set or []), *(args.set or [])]  # the last value of a name counts
        for name, value in vars(preset).items():
            if value and getattr(args, name) is None:
                setattr(args, name, value)
                args.shrinkable.add(name)
    args.overview = args.quick and not (args.workload or args.mix)  # of our own three cases
    for name in _NOT_FOR_SCALING if args.preset == SCALING else ():
        if getattr(args, name) and name not in args.shrinkable:
            flags.error(f"--preset {SCALING} has its own cases, and does not go with "
                        f"--{name.replace('_', '-')}")
    if args.preset == SCALING and len(args.cpus or []) > 1:
        flags.error(f"--preset {SCALING} takes --cpus only once")
    for one, others in {"ladder": ("baseline", "patched", "toggle"), "upto": ("patched",),
                        "toggle": ("baseline",), "rounds": ("minutes",),
                        "dump": ("data", "preset"), "data": ("preset",)}.items():
        for other in others:
            if getattr(args, one) and getattr(args, other):
                hint = " (--no-ladder overrides the preset)" if one in args.shrinkable else ""
                flags.error(f"--{one} does not go with --{other}{hint}")
    if args.dbname and not (args.dump or args.data):
        flags.error("--dbname picks a database in --dump or --data, and there is neither")
    if re.search(r"^postgres(ql)?://|\b(host|dbname|password) *=", args.dbname or ""):
        flags.error("--dbname takes a name, not a connection string: no running server is used")
    if (args.dump or args.data) and not (args.workload or args.mix):
        flags.error(f"--{'dump' if args.dump else 'data'} needs your queries too, as pgbench "
                    "scripts: give --workload FILE or --mix FILE@9,OTHER@1")
    return args
