"""results.json: what a run has measured so far. docs/results.md has its format.

The other commands' files have the same head, and these keys. Within their lists, the keys are the
fields of dataclasses in the command's folder.

file                measurements      figures in `summary`
micro.json          rounds, replays   ns, speedups
drop.json           turns             ms, speedup, growth
replacement.json    repetitions       medians, ratios
sharing.json        counts            busiest, busiest_of_buffer_manager, bound_tps
advice.json                           actual, advised
resize.json                           phases, others
warm.json           rounds            reference, warm, comparison

instructions.json has instructions_per_transaction for each side.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import re
import time
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Mapping, Optional, Union

from bufscale import paths
from bufscale.cli import Failure

from .plan import CONTROL, Plan
from .workloads import Workload

VERSION = 1
FILE = "results.json"
WITHHELD = "(withheld)"
_MOST_ROUNDS = 1_000_000  # more than any release plans, and few enough to count through

# Settings that may hold a secret: those that say so, commands, and any that an application made up.
_SECRET = re.compile(r"(?i)conninfo|command|pass|secret|token|key|^(?!bufscale\.)\w+\.")
_HARMLESS = re.compile(r"(?i)on|off|true|false|all|none|top|-?\d{1,4}([a-z]{1,3})?|")


@dataclass(frozen=True)
class Measurement:
    """One side's measured turns in one block."""

    tps: list[float]  # for each round
    transactions: float
    cpu_seconds: float
    hits: int
    reads: int
    latency_us: dict[str, int]  # a histogram
    waits: dict[str, int]
    client_spread: Optional[float]
    page_tables_kb: Optional[int] = None  # of the backend that has the most, after its turns
    scripts: list[dict[str, int]] = dataclasses.field(default_factory=list)  # a mix's histograms
    huge_pages: bool = False  # whether the server ran on reserved ones
    disk_bytes: Optional[int] = None  # that the server read in the turns of a cold run


@dataclass(frozen=True)
class Block:
    """The rounds of one case on one start of the servers."""

    case: int  # its place in the plan
    block: int
    orders: list[list[str]]  # of the turns, for each round
    sides: dict[str, Measurement]


@dataclass(frozen=True)
class BuildInfo:
    prefix: str
    version: str
    sha256: str
    configure: Optional[str]


@dataclass(frozen=True)
class Results:
    started: str
    arguments: list[str]
    machine: dict[str, Any]
    builds: dict[str, BuildInfo]  # the last one's pgbench drives all
    numa: dict[str, str]
    plan: Plan
    blocks: list[Block]
    other_cpus: float = 0  # that other work took meanwhile
    restore_errors: int = 0  # statements of the user's dump that failed
    disk_read_us: int = 0  # the time of one read from a cold run's disk
    warnings: list[str] = dataclasses.field(default_factory=list)  # of what had to be left out

    @property
    def finished(self) -> bool:
        return len(self.blocks) == self.plan.blocks * len(self.plan.cases)


def _key(kind: type, field: str) -> str:
    """A field's name in the file."""
    return "arms" if (kind, field) == (Plan, "sides") else field


_fields = functools.lru_cache(None)(typing.get_type_hints)


def convert(kind: Any, value: Any, where: str) -> Any:
    """A JSON value as the given type, or a ValueError that says where it is not one."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:
        return None if value is None else convert(parts[0], value, where)
    if origin is list and isinstance(value, list):
        return [convert(parts[0], item, f"{where}[{i}]") for i, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: convert(parts[1], item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        # A field with a default came later than the format, so older files lack it.
        keys = {one: _key(kind, one.name) for one in dataclasses.fields(kind)}
        return kind(**{one.name: convert(_fields(kind)[one.name], value.get(key), f"{where}.{key}")
                       for one, key in keys.items() if key in value
                       or one.default is one.default_factory is dataclasses.MISSING})
    if kind in (int, float):
        if type(value) in (int, kind) and 0 <= value < 1e18:
            return value
    elif kind is Any or type(value) is kind:
        return value
    raise ValueError(f"{where} is missing or wrong")


def _check(saved: Results) -> None:
    """That the parts agree with each other."""
    plan = saved.plan
    names = {side.name for side in plan.sides} - {CONTROL}
    if not (plan.cases and plan.pairs and 1 <= plan.blocks <= plan.rounds <= _MOST_ROUNDS
            and all(len(pair) == 2 and set(pair) <= names for pair in plan.pairs)
            and all(side.build in saved.builds for side in plan.sides)
            and len(plan.ladder) in (0, len(names) - 1)
            and all(case.workload in plan.workloads and case.cpu_list and case.clients
                    and (not case.control or plan.sides[-1].name == CONTROL)
                    for case in plan.cases)):
        raise ValueError(".plan contradicts itself")
    for key, kind in dict(cpu=str, cpus=int, numa_nodes=int, memory_mb=int, kernel=str).items():
        convert(kind, saved.machine.get(key), f".machine.{key}")
    seen = set()
    for i, one in enumerate(saved.blocks):
        case = plan.cases[one.case] if one.case < len(plan.cases) else None
        if not (case and one.block < plan.blocks and (one.case, one.block) not in seen
                and set(one.sides) == {side.name for side in plan.sides_in([case])}
                and all(len(side.tps) == len(one.orders) > 0 and all(side.tps)
                        and side.transactions and all(map(str.isdecimal, side.latency_us))
                        for side in one.sides.values())
                and all(len(side.scripts) in (0, len(plan.workloads[case.workload].parts))
                        and all(map(str.isdecimal, itertools.chain(*side.scripts)))
                        for side in one.sides.values())):
            raise ValueError(f".blocks[{i}] does not match the plan")
        seen.add((one.case, one.block))


def locate(path: Path) -> Path:
    """The file, given itself or its directory."""
    return path if path.is_file() else path / FILE


def read(file: Path) -> dict[str, Any]:
    """The result file of any command."""
    with intact(file):
        content: dict[str, Any] = convert(dict[str, Any], json.loads(file.read_bytes()), "it")
        if (version := convert(int, content.get("version"), ".version")) != VERSION:
            raise Failure(f"{file} has version {version}, and this program reads {VERSION}.")
    return content


@contextlib.contextmanager
def intact(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise Failure(f"{file} is damaged: {error}.") from None


def load(file: Path) -> Results:
    with intact(file):
        saved: Results = convert(Results, read(file), "")
        _check(saved)
    return saved


def now() -> str:
    """The time in UTC, as result files give it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def check_unused(out: Path | None, name: str) -> None:
    if out and (out / name).exists():
        raise Failure(f"{out / name} exists already. Give another --out."
                      + (" To go on with that run, give --resume." if name == FILE else ""))
    paths.require_writable(out or paths.REPO / "results", "--out")


def new_file(out: Path | None, name: str) -> Path:
    """The path of a result file, in `out` or else in a new directory under results/."""
    if out:
        check_unused(out, name)
        out.mkdir(parents=True, exist_ok=True)
        return out / name
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        out = paths.REPO / "results" / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with contextlib.suppress(FileExistsError):
            out.mkdir(parents=True)
            break
    return new_file(out, name)


def _withheld(name: str, value: object) -> object:
    return WITHHELD if _SECRET.search(name) and not _HARMLESS.fullmatch(str(value)) else value


def _withheld_in(word: str) -> str:
    """Of a flag or of NAME=VALUE."""
    match = re.fullmatch(r"(?s)((?:--set=|--define=|-D)?\s*(?:\w+:)?([\w.]+) *=)(.*)", word)
    return f"{match[1]}{_withheld(match[2], match[3].strip())}" if match else word


def shareable(value: Any, key: str = "") -> Any:
    """As JSON, without what users may not want to pass on: their SQL, and secrets in settings."""
    if isinstance(value, Workload):
        value = value.without_text()
    if dataclasses.is_dataclass(value):
        value = {_key(type(value), name): item for name, item in vars(value).items()}
    if isinstance(value, dict):
        return {name: _withheld(name, item) if key in ("settings", "variables")
                else shareable(item, name) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_withheld_in(item) if key in ("arguments", "settings") else shareable(item)
                for item in value]
    return value


def save(file: Path, content: Mapping[str, object], indent: int | None = 1) -> None:
    """Replace the file in one step, so that an interruption cannot leave half of it."""
    draft = file.with_suffix(".tmp")
    text = json.dumps(shareable({"version": VERSION, **content}), indent=indent)
    draft.write_text(text + "\n")
    draft.replace(file)
