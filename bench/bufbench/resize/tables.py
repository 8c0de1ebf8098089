"""The figures of the cases, and their report."""

from __future__ import annotations

from dataclasses import dataclass, field

from .. import report
from .server import CLIENTS

_CASES = {"4kB": "the pool is on ordinary memory pages",
          "transparent": "the pool is on transparent huge pages",
          "reserved": "the pool is on reserved huge pages",
          "dirty": "the pool is on ordinary memory pages, and three quarters of it are dirty"}


@dataclass(frozen=True)
class Phase:
    case: str
    name: str
    seconds: float
    tps: float
    slowest_ms: float


@dataclass(frozen=True)
class Figure:
    case: str
    measure: str
    value: str
    goal: str  # "" if it has none
    met: bool


@dataclass
class Figures:
    phases: list[Phase] = field(default_factory=list)
    others: list[Figure] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # sentences

    def missed(self) -> list[Figure]:
        return [one for one in self.others if not one.met]


def conclusion(figures: Figures) -> list[str]:
    missed = [f"The case {one.case} missed a goal. {one.measure[0].upper()}{one.measure[1:]}: "
              f"{one.value} (goal: {one.goal})." for one in figures.missed()]
    return [*(missed or ["Every goal that was measured is met."] * bool(figures.others)),
            *figures.left_out]


def tables(figures: Figures) -> list[report.Table]:
    phases = [[one.case, one.name, f"{one.seconds:.1f}", f"{one.tps:,.0f}", f"{one.slowest_ms:.1f}"]
              for one in figures.phases]
    others = [[one.case, one.measure, one.value, one.goal, "" if one.met else "MISSED"]
              for one in figures.others]
    legend = "".join(f" {case}: {_CASES[case]}."
                     for case in dict.fromkeys(row[0] for row in phases))
    made = [
        report.Table("Resizing under load",
                     [["case", "phase", "seconds", "tps", "slowest ms"], *phases],
                     f"TPC-B with {CLIENTS} clients, while reloads change bufscale.pool_size. "
                     f"slowest ms is the latency of the phase's slowest transaction.{legend}"),
        report.Table("Other figures", [["case", "measure", "value", "goal", "note"], *others],
                     "Each figure is from a single run. The pool is the part of shared_buffers "
                     "that is in use.")]
    return [table for table in made if table.rows[1:]]
