"""Workloads: pgbench scripts, ours or the user's, with their properties in comments."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterable, Optional, Sequence

from bufscale import files
from bufscale.cli import Failure

from . import sysbench

DIRECTORY = Path(__file__).resolve().parents[1] / "workloads"
DEFAULT = ("select1", "select3", "join", "tpcb")
QUICK, QUICK_COLD = ("join", "cold-range", "tpcb"), "cold-range"
MOST_WEIGHT = 1_000_000
PROTOCOLS = ("prepared", "extended", "simple")

_ASSIGNMENTS = r"([\w.]+=\S*[^\s,;](\s+|$))+", "NAME=VALUE, with only spaces between several"
_COUNT = r"[1-9][0-9]{0,5}", "a whole number from 1 to 999999"
_HEADER = {"title": (".+", "text"), "writes": ("yes|no", "yes or no"), "setup": (".+", "a file"),
           "connect": ("yes|no", "yes or no"),
           "protocol": ("|".join(PROTOCOLS), " or ".join(PROTOCOLS)),
           "set": _ASSIGNMENTS, "define": _ASSIGNMENTS, "clients": _COUNT, "locks": _COUNT,
           "milliseconds": (r"[0-9]{1,6}(\.[0-9]+)?", "a number below a million")}
_WRITES = r"\b(insert|update|delete|merge|create|drop|alter|truncate|vacuum|call|nextval)\b"


@dataclass(frozen=True)
class Part:
    """A script that the user named: alone, or in a mix."""

    name: str
    weight: int
    file: str
    script: str


@dataclass(frozen=True)
class Workload:
    """docs/benchmark.md explains the properties."""

    name: str
    title: str
    script: str
    writes: bool
    settings: list[str]  # name=value, for the workload's sessions
    variables: list[str]  # name=value, for pgbench
    setup: str  # SQL, for psql
    protocol: Optional[str]
    clients: int
    locks: int
    milliseconds: float
    connect: bool = False  # anew for each transaction
    sysbench: bool = False  # the script is Lua
    parts: list[Part] = field(default_factory=list)  # only the user's workloads have them
    checksum: str = ""  # of all that their files say

    def without_text(self) -> Workload:
        """The user's SQL may hold rows or secrets, so results keep only where it is."""
        return replace(self, script="", setup="", variables=[], parts=[
            replace(part, script="") for part in self.parts]) if self.parts else self

    def read_again(self) -> Workload:
        """The reverse of without_text()."""
        if not self.parts:
            return self
        now = _mixed([(Path(part.file), part.weight) for part in self.parts])
        if now.checksum != self.checksum:
            raise Failure(f"workload {self.name} has changed since the run began. Start a new run.")
        return replace(now, name=self.name, writes=self.writes, protocol=self.protocol)


def _text(file: Path) -> str:
    """However an editor saved it."""
    try:
        raw = file.read_bytes()
        wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise Failure(f"cannot read the script {file}: {error.strerror}.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise Failure(f"the script {file} is not UTF-8 text. Save it as that.")
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a \t\n") + "\n"


def _header(file: Path, script: str) -> dict[str, str]:
    """The properties in a script's comments. Lines that assign add up; others must agree."""
    header: dict[str, str] = {}
    for number, line in enumerate(script.split("\n"), 1):
        match = re.fullmatch(r"\s*--\s*(\w+)\s*:\s*(.*?)\s*", line)
        if not match or (key := match[1].lower()) not in _HEADER:
            continue
        (pattern, expected), value = _HEADER[key], match[2]
        if not re.fullmatch(pattern, value, re.IGNORECASE):
            raise Failure(f"{file}, line {number}: '-- {key}:' takes {expected}, not {value!r}.")
        if key in ("set", "define"):
            value = f"{header.get(key, '')} {value}"
        elif key not in ("title", "setup"):
            value = value.lower()
        if key not in ("set", "define") and header.get(key, value) != value:
            raise Failure(f"{file}, line {number}: '-- {key}:' contradicts an earlier line. "
                          "Keep one of them.")
        header[key] = value
    return header


def _agreed(assignments: Iterable[str], key: str, where: object) -> list[str]:
    """Each name once. Those of settings have no case."""
    values: dict[str, str] = {}
    for name, _, value in (one.partition("=") for one in assignments):
        if values.setdefault(name.lower() if key == "set" else name, value) != value:
            raise Failure(f"{where}: {name} has two values, and the '-- {key}:' lines must agree.")
    return list(map("=".join, values.items()))


def read(file: Path) -> Workload:
    script = _text(file)
    header = _header(file, script)
    commands = re.sub(r"--.*", "", script)
    if not commands.strip():
        raise Failure(f"the script {file} has no command.")
    name = "".join(letter if letter.isprintable() else "?" for letter in file.stem)
    writes = (header["writes"] == "yes" if "writes" in header
              else bool(re.search(_WRITES, commands, re.IGNORECASE)))
    settings, variables = (_agreed(header.get(key, "").split(), key, file)
                           for key in ("set", "define"))
    return Workload(name, header.get("title", name), script, writes, settings, variables,
                    _text(file.parent / header["setup"]) if "setup" in header else "",
                    header.get("protocol"), int(header.get("clients", 1)),
                    int(header.get("locks", 1)), float(header.get("milliseconds", 0.1)),
                    header.get("connect") == "yes", file.suffix == ".lua")


def _mixed(weighted: Sequence[tuple[Path, int]]) -> Workload:
    """The user's scripts as one workload, with the properties of them all."""
    each = [read(file) for file, _ in weighted]
    name = "+".join(one.name for one in each)
    where = f"the scripts of {name} share their sessions"
    settings = _agreed((setting for one in each for setting in one.settings), "set", where)
    variables = _agreed((variable for one in each for variable in one.variables), "define", where)
    setups = dict.fromkeys(one.setup for one in each if one.setup)
    protocols = {one.protocol for one in each if one.protocol}
    if any(one.sysbench for one in each):
        raise Failure(f"{name}: only pgbench scripts can be mixed or given by their path.")
    if len(protocols) > 1:
        raise Failure(f"{where}, so their '-- protocol:' lines must agree.")
    title = ", ".join(f"{one.name}@{weight}" for one, (_, weight) in zip(each, weighted))
    return Workload(
        name, title if len(each) > 1 else each[0].title, "", any(one.writes for one in each),
        settings, variables, "".join(setups),
        next(iter(protocols), None), max(one.clients for one in each),
        max(one.locks for one in each), max(one.milliseconds for one in each),
        any(one.connect for one in each), False,
        [Part(one.name, weight, str(file.absolute()), one.script)
         for one, (file, weight) in zip(each, weighted)], files.digest(each))


def _files() -> dict[str, Path]:
    return {file.stem: file for file in sorted(DIRECTORY.glob("*.*"))}


def names() -> list[str]:
    return list(dict.fromkeys([*DEFAULT, *_files()]))


def _file(name: str) -> Path:
    """Of one of our workloads, or of the user's."""
    if name not in names() and not re.search(r"[/.]", name) and not Path(name).is_file():
        raise Failure(f"there is no workload {name!r}. Choose from: {', '.join(names())}; "
                      "or give the path of a pgbench script.")
    return _files().get(name, Path(name).expanduser())


def find(name: str) -> Workload:
    return read(_file(name)) if name in names() else _mixed([(_file(name), 1)])


def _mix(text: str) -> Workload:
    """As for pgbench, a weight is 1 unless given, and 0 leaves a script out."""
    weighted = []
    for item in filter(None, map(str.strip, text.split(","))):
        name, _, weight = item.rpartition("@") if "@" in item and not Path(item).is_file() else (
            item, "", "1")
        if not re.fullmatch(r" *[0-9]{1,7}", weight) or int(weight) > MOST_WEIGHT:
            raise Failure(f"--mix {item}: a weight is a whole number from 0 to {MOST_WEIGHT}.")
        weighted += [(_file(name.strip()), int(weight))] * (int(weight) > 0)
    if not 1 <= len(weighted) <= 128:  # pgbench's limit
        raise Failure(f"--mix {text!r} needs from 1 to 128 scripts with a weight above 0.")
    return _mixed(weighted)


def choose(words: Sequence[str], mixes: Sequence[str] = ()) -> list[Workload]:
    """Each word is a script's path, or a list of names and paths."""
    chosen: dict[str, Workload] = {}
    for word in words:
        whole = word not in names() and (Path(word).is_file() or "," not in word and "/" in word)
        for item in [word] if whole else word.replace(",", " ").split() or [word]:
            several = [name for name in names() if item == "all" or name not in DEFAULT]
            for workload in map(find, several if item in ("all", "others") else [item]):
                if chosen.setdefault(workload.name, workload) != workload:
                    raise Failure(f"two workloads are named {workload.name!r}. Rename a script.")
    for mix in map(_mix, mixes):
        name = f"{mix.name}#{len(chosen) + 1}" if mix.name in chosen else mix.name
        chosen[name] = replace(mix, name=name)
    return list(chosen.values())


def need_accounts(chosen: Sequence[Workload]) -> bool:
    """Whether to load pgbench's tables: not if all bring their own, and none names them."""
    return not chosen or any(
        not (one.setup or one.sysbench) or any("pgbench_" in text.lower() for text in (
            one.script, one.setup, *(part.script for part in one.parts))) for one in chosen)


def megabytes(chosen: Sequence[Workload], scale: int) -> int:
    """A forecast of their tables' size. A setup may begin by giving its own, for each scale."""
    each = 15 * need_accounts(chosen) + sysbench.MEGABYTES * any(one.sysbench for one in chosen)
    return max(1, each * scale + sum(
        int(said[1]) * scale if (said := re.match(r"-- megabytes: (\d{1,6})\n", setup))
        else len(setup) >> 19 for setup in {one.setup for one in chosen}))
