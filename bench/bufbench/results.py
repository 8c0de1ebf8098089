"""Rounds, the figures that follow from them, and results.json. docs/benchmark.md has its format."""

from __future__ import annotations

import contextlib
import itertools
import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

from bufscale import paths
from bufscale.cli import Failure

from . import stats

VERSION = 1


@dataclass(frozen=True)
class Round:
    """One turn of every side."""

    workload: str
    pool: str
    block: int
    order: list[str]
    tps: dict[str, float]


@dataclass(frozen=True)
class Case:
    """All rounds of a workload with one pool."""

    workload: str
    pool: str
    tps: dict[str, float]  # each side's median
    ratios: dict[str, stats.Estimate]  # of patched to each other side


def summarise(rounds: Sequence[Round]) -> list[Case]:
    cases: dict[tuple[str, str], dict[int, list[dict[str, float]]]] = {}
    for one in rounds:
        cases.setdefault((one.workload, one.pool), {}).setdefault(one.block, []).append(one.tps)
    summary = []
    for (workload, pool), by_block in sorted(cases.items()):
        blocks = list(by_block.values())
        sides = sorted(blocks[0][0])
        summary.append(Case(
            workload, pool,
            {side: statistics.median(tps[side] for block in blocks for tps in block)
             for side in sides},
            {side: stats.estimate([[tps["patched"] / tps[side] for tps in block]
                                   for block in blocks]) for side in sides if side != "patched"}))
    return summary


def check_unused(out: Path | None, name: str) -> None:
    if out and (out / name).exists():
        raise Failure(f"{out / name} exists already. Give another --out.")
    if out and out.exists() and not out.is_dir():
        raise Failure(f"--out {out} is not a directory.")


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


def save(file: Path, content: Mapping[str, object]) -> None:
    """Replace the file in one step, so that an interruption cannot leave half of it."""
    draft = file.with_suffix(".tmp")
    draft.write_text(json.dumps({"version": VERSION, **content}, indent=1, default=vars) + "\n")
    draft.replace(file)
