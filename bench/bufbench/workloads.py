"""Workloads: pgbench scripts under bench/workloads, with their properties in comments."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from bufscale.cli import Failure

DIRECTORY = Path(__file__).resolve().parents[1] / "workloads"


@dataclass(frozen=True)
class Workload:
    script: Path
    title: str
    writes: bool
    settings: tuple[str, ...]  # name=value, for the workload's sessions

    @property
    def name(self) -> str:
        return self.script.stem


def read(script: Path) -> Workload:
    header = dict(re.findall(r"^-- (\w+): *(.*?) *$", script.read_text("utf-8-sig"), re.MULTILINE))
    title = header.pop("title", script.stem)
    writes = header.pop("writes", "no")
    settings = tuple(header.pop("set", "").split())
    if header or writes not in ("yes", "no"):
        raise Failure(f"{script}: the header takes only 'title: TEXT', 'writes: yes|no' and "
                      "'set: NAME=VALUE ...'.")
    return Workload(script, title, writes == "yes", settings)


def names() -> list[str]:
    return sorted(script.stem for script in DIRECTORY.glob("*.sql"))


def find(name: str) -> Workload:
    if name not in names():
        raise Failure(f"there is no workload {name!r}. Choose from: {', '.join(names())}.")
    return read(DIRECTORY / f"{name}.sql")


def prewarm() -> Workload:
    return read(DIRECTORY / "data" / "prewarm.sql")
