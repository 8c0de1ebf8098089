"""The flags of bench/run.sh, and the presets that stand for several of them."""

from __future__ import annotations

import argparse
import contextlib
import re
import shlex
from pathlib import Path
from typing import Callable, Sequence, TypeVar

from . import machine, options, pinning, workloads

PRESETS = Path(__file__).resolve().parents[1] / "presets"

_Item = TypeVar("_Item")
_NAME = r"[A-Za-z]\w*(?:\.\w+)*"
# These would lead a server to files or sockets that are not the benchmark's.
_FIXED = re.compile(r"data_directory|(config|hba|ident|external_pid)_file|include.*|port"
                    r"|listen_addresses|unix_socket_directories")


def _list_of(item: Callable[[str], _Item]) -> Callable[[str], list[_Item]]:
    def parse(text: str) -> list[_Item]:
        text = re.sub(r"(?i)(\d)\s+([kmgt]i?b?)\b", r"\1\2", text.strip())  # 1 GB is one item
        return list(dict.fromkeys(map(item, re.split(r"\s*,\s*|\s+", text))))
    return parse


def _one_of(choices: Sequence[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text.lower()
    return parse


def _number(unit: str, low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if low <= float(text) <= high:
                return float(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of {unit} from {low} to {high}")
    return parse


def _clients(text: str) -> int | str:
    if text == "sweep":
        return text
    if text.startswith("0") or options.count(text) > 100000:  # 1,000 is not 1 and 0
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of clients from 1 to 100000")
    return int(text)


def _pool(text: str) -> int | str:
    """In megabytes, or a name."""
    if text.lower() in ("large", "small"):
        return text.lower()
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kmgt])i?b?", text.lower())
    if not match or (size := int(float(match[1]) * 1024 ** ("kmgt".index(match[2]) - 1))) < 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not large, small or a size from 1MB up, such as 128MB or 1GB")
    return size


def _cpus(text: str) -> list[int]:
    parts = {"all": machine.cpus(), **machine.topology()}
    chosen: set[int] = set()
    for word in text.lower().replace(",", " ").split() or [text]:
        numbered = re.fullmatch(r"\d{1,5}(-\d{1,5})?", word)
        found = machine.cpu_list(word) if numbered else parts.get(word)
        if not found or not set(found) <= set(parts["all"]):
            raise argparse.ArgumentTypeError(
                f"{word!r} is not among this machine's CPUs {machine.cpu_text(parts['all'])}, "
                f"nor one of {', '.join(name for name in parts if parts[name])}")
        chosen.update(found)
    return sorted(chosen)


def _setting_name(name: str) -> str:
    if name.lower() == "shared_buffers":
        raise argparse.ArgumentTypeError("give shared_buffers as --pool")
    if _FIXED.fullmatch(name.lower()):
        raise argparse.ArgumentTypeError(f"{name} is the benchmark's own to set")
    return name.lower()


def _value(text: str) -> str:
    """With or without the quotes of postgresql.conf, and with its units in any case."""
    text = re.sub(r"^'(.*)'$", r"\1", text.strip())
    size = re.fullmatch(r"(\d+) *([kmgt]b)", text.lower())
    return size[1] + size[2].upper().replace("K", "k") if size else text


def _setting(text: str) -> tuple[str | None, str, str]:
    match = re.fullmatch(rf"(?:(\w+):)?({_NAME}) *=(.*)", text.strip(), re.ASCII)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE or SIDE:NAME=VALUE")
    return match[1], _setting_name(match[2]), _value(match[3])


def _toggle(text: str) -> tuple[str, list[str]]:
    match = re.fullmatch(rf"({_NAME})(?:=(.*))?", text.strip(), re.ASCII)
    values = [_value(value) for value in (match and match[2] or "off,on").split(",")]
    if not match or not 2 <= len(values) == len(set(values)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME or NAME=VALUE,OTHER")
    return _setting_name(match[1]), values


def _parser() -> argparse.ArgumentParser:
    flags = options.parser("bench/run.sh", "Compare the patched server with stock PostgreSQL. "
                           "`report DIR` redraws saved results; `micro` runs the microbenchmarks.")
    options.add_scale(flags, "100; 25 with --ladder; 10 with --quick")
    add = flags.add_argument
    add("--quick", action="store_true", help="scale 10 and few rounds: 2 minutes for two builds")
    add("--dry-run", action="store_true", help="print the plan and its time, and build nothing")
    add("--resume", type=Path, nargs="?", const=True, metavar="DIR",
        help="go on with the interrupted run in DIR, or in --out")
    add("--preset", choices=sorted(file.stem for file in PRESETS.glob("*.args")),
        help="the set-up of a proposal on pgsql-hackers; other flags override it")
    add("--workload", action="append", metavar="LIST",
        help=f"from {', '.join(workloads.names())}, all, others, or the path of a pgbench script "
             f"(default: {','.join(workloads.DEFAULT)})")
    add("--clients", type=_list_of(_clients), metavar="LIST",
        help="numbers, or sweep: from 1 to 8 for each CPU (default: one for each CPU, and a "
             "sweep of the first workload)")
    add("--pool", type=_list_of(_pool), metavar="LIST",
        help="shared_buffers: sizes, large (holds the data) or small (default: large,small)")
    add("--protocol", type=_list_of(_one_of(workloads.PROTOCOLS)), metavar="LIST",
        help=f"from {', '.join(workloads.PROTOCOLS)} (default: prepared)")
    add("--cpus", type=_cpus, action="append", metavar="CPUS",
        help="such as 0-7, socket0, node1 or all; repeat it to measure several "
             "(default: all, or a single one if there are fewer than 4)")
    add("--pin", type=_list_of(_one_of(pinning.MODES)), metavar="LIST",
        help=f"pgbench and its backends: {', '.join(pinning.MODES)} (default: none)")
    add("--set", type=_setting, action="append", metavar="[SIDE:]NAME=VALUE",
        help="a server setting, for all sides or one; may be repeated")
    add("--upto", type=options.count, metavar="N", help="measure only the first N patches")
    add("--ladder", action=argparse.BooleanOptionalAction,
        help="compare every prefix of the series with the one before it and with stock")
    add("--toggle", type=_toggle, metavar="NAME[=A,B]",
        help="compare values (default: off,on) of a reloadable setting on one patched server")
    add("--control", choices=("one", "all", "none"),
        help="in which cases the baseline also runs against itself (default: one)")
    add("--duration", type=_number("seconds", 0.01, 3600), metavar="SECONDS",
        help="of one side's turn in a round (default: 0.1, or ten transactions if that is longer)")
    length = flags.add_mutually_exclusive_group().add_argument
    length("--rounds", type=options.count, metavar="N",
           help="for each case (default: 160, or fewer to stay under 15 minutes)")
    length("--minutes", type=_number("minutes", 0.1, 10000), metavar="N",
           help="as many rounds as fit this time")
    add("--blocks", type=options.count, metavar="N",
        help="among how many starts of the servers to divide the rounds "
             "(default: one for every 16 rounds, and at least as many as a verdict takes)")
    return flags


def parse(argv: Sequence[str]) -> argparse.Namespace:
    flags = _parser()
    args = flags.parse_args(argv)
    if args.resume:
        args.out = args.out if args.resume is True else args.resume
        if not args.out or any(value for name, value in vars(args).items()
                               if name not in ("resume", "out", "dry_run")):
            flags.error("--resume takes the run's directory and no other flag: the plan is saved")
    args.shrinkable = set()  # what a preset gave and the user did not
    if args.preset:
        text = (PRESETS / f"{args.preset}.args").read_text()
        preset = flags.parse_args(shlex.split(text, comments=True))
        args.preset_scale = preset.scale
        for name, value in vars(preset).items():
            if value and getattr(args, name) is None:
                setattr(args, name, value)
                args.shrinkable.add(name)
    for one, others in {"ladder": ("baseline", "patched", "toggle"), "upto": ("patched",),
                        "toggle": ("baseline",)}.items():
        for other in others:
            if getattr(args, one) and getattr(args, other):
                hint = " (--no-ladder overrides the preset)" if one in args.shrinkable else ""
                flags.error(f"--{one} does not go with --{other}{hint}")
    return args
