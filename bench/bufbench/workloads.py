"""Workloads: pgbench scripts, ours or the user's, with their properties in comments."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from bufscale.cli import Failure

DIRECTORY = Path(__file__).resolve().parents[1] / "workloads"
DEFAULT = ("select1", "select3", "join", "tpcb")
PROTOCOLS = ("prepared", "extended", "simple")

_ASSIGNMENTS = r"([\w.]+=\S+\s*)+", "NAME=VALUE ..."
_COUNT = r"[1-9][0-9]{0,5}", "a whole number"
_HEADER = {"title": (".+", "text"), "writes": ("yes|no", "yes or no"), "setup": (".+", "a file"),
           "connect": ("yes|no", "yes or no"),
           "protocol": ("|".join(PROTOCOLS), " or ".join(PROTOCOLS)),
           "set": _ASSIGNMENTS, "define": _ASSIGNMENTS, "clients": _COUNT, "locks": _COUNT,
           "milliseconds": (r"[0-9]{1,6}(\.[0-9]+)?", "a number")}
_WRITES = r"\b(insert|update|delete|merge|create|drop|alter|truncate|vacuum|call|nextval)\b"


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


def read(file: Path) -> Workload:
    script = _text(file)
    header = {}
    for key, value in re.findall(r"(?m)^[ \t]*--[^\S\n]*(\w+):[^\S\n]*(.*?)[^\S\n]*$", script):
        if key in _HEADER:
            pattern, expected = _HEADER[key]
            if not re.fullmatch(pattern, value):
                raise Failure(f"{file}: '-- {key}:' takes {expected}, not {value!r}.")
            header[key] = value
    commands = re.sub(r"--.*", "", script)
    if not commands.strip():
        raise Failure(f"the script {file} has no command.")
    name = "".join(letter if letter.isprintable() else "?" for letter in file.stem)
    writes = (header["writes"] == "yes" if "writes" in header
              else bool(re.search(_WRITES, commands, re.IGNORECASE)))
    return Workload(name, header.get("title", name), script, writes,
                    header.get("set", "").split(), header.get("define", "").split(),
                    _text(file.parent / header["setup"]) if "setup" in header else "",
                    header.get("protocol"), int(header.get("clients", 1)),
                    int(header.get("locks", 1)), float(header.get("milliseconds", 0.1)),
                    header.get("connect") == "yes")


def names() -> list[str]:
    return list(dict.fromkeys([*DEFAULT, *sorted(file.stem for file in DIRECTORY.glob("*.sql"))]))


def find(name: str) -> Workload:
    if name not in names():
        raise Failure(f"there is no workload {name!r}. Choose from: {', '.join(names())}; "
                      "or give the path of a pgbench script.")
    return read(DIRECTORY / f"{name}.sql")


def choose(words: list[str]) -> list[Workload]:
    """Each word is a script's path, or a list of names and paths."""
    chosen: dict[str, Workload] = {}
    for word in words:
        whole = word not in names() and (Path(word).is_file() or "," not in word and "/" in word)
        for item in [word] if whole else word.replace(",", " ").split() or [word]:
            if item in ("all", "others"):
                found = [find(name) for name in names() if item == "all" or name not in DEFAULT]
            elif item not in names() and (re.search(r"[/.]", item) or Path(item).is_file()):
                found = [read(Path(item))]
            else:
                found = [find(item)]
            for workload in found:
                if chosen.setdefault(workload.name, workload) != workload:
                    raise Failure(f"two workloads are named {workload.name!r}. Rename a script.")
    return list(chosen.values())


def is_ours(workload: Workload) -> bool:
    return workload.name in names() and workload == find(workload.name)
