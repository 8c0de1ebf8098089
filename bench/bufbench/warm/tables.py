"""The figures that follow from the rounds, their goals, and the report."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Mapping, NamedTuple, Sequence

from .. import report, stats
from .cases import LEAST_LOOKUPS, Pair


class _Figure(NamedTuple):
    measure: str
    against: str
    goal: float | None
    ratio: bool = True  # or else a difference
    more_is_better: bool = False


_FIGURES = {
    "restart": _Figure("seconds until served, after a clean stop", "{} with autoprewarm", 0.4),
    "crash": _Figure("seconds until served, after a crash", "{} with autoprewarm", 0.4),
    "promotion": _Figure("lookups a second after a promotion", "a cold standby", 3,
                         more_is_better=True),
    "others": _Figure("p99 ms on other data while warming", "no warming", 1.2),
    "stop": _Figure("seconds to stop with a full pool", "{}", 0.5, ratio=False),
    "start": _Figure("seconds to start after that", "{}", 0.5, ratio=False),
    "saving": _Figure("slowest lookup while saving, ms", "{}", None, ratio=False)}


@dataclass(frozen=True)
class Summary:
    figure: str
    rounds: int
    reference: float  # the median, like the next
    warm: float
    comparison: stats.Estimate
    met: bool


def summarise(measured: Mapping[str, Sequence[Pair]]) -> list[Summary]:
    summaries = []
    for name, figure in _FIGURES.items():
        if pairs := measured.get(name):
            found = stats.estimate([[warm / reference if figure.ratio else warm - reference]
                                    for reference, warm in pairs])
            met = figure.goal is None or (found.median >= figure.goal if figure.more_is_better
                                          else found.median <= figure.goal)
            summaries.append(Summary(name, len(pairs), statistics.median(p[0] for p in pairs),
                                     statistics.median(p[1] for p in pairs), found, met))
    return summaries


def conclusion(summaries: Sequence[Summary], cases: Sequence[str]) -> list[str]:
    lines = [f"A goal is missed: {_FIGURES[one.figure].measure}."
             for one in summaries if not one.met]
    lines = lines or ["Every goal that was measured is met."] * bool(summaries)
    if "others" in cases and not any(one.figure == "others" for one in summaries):
        lines.append(f"The case others has no figure, since fewer than {LEAST_LOOKUPS} lookups "
                     "ran during the warming. Give more --keys, or a longer --duration.")
    return lines


def table(summaries: Sequence[Summary], baseline: str, circumstances: str) -> report.Table:
    rows = [["measure", "against", "rounds", "its median", "warm start", "ratio or difference",
             "95% interval", "goal", "note"]]
    for one in summaries:
        figure, found = _FIGURES[one.figure], one.comparison
        warm = one.reference * found.median if figure.ratio else one.reference + found.median
        goal = figure.goal
        if figure.ratio and not figure.more_is_better:
            found, goal = found.inverse(), goal and 1 / goal
        shown = ("{:.3f}" if figure.ratio else "{:+.3f}").format
        rows.append([
            figure.measure, figure.against.format(baseline), str(one.rounds),
            *(report.figure(value) if figure.ratio else f"{value:,.3f}"
              for value in (one.reference, warm)),
            shown(found.median), " to ".join(map(shown, found.interval or ())) or "none",
            "" if goal is None else f"at {'least' if figure.ratio else 'most'} {shown(goal)}",
            "" if one.met else "MISSED"])
    return report.Table("The warm start", rows, (
        f"{circumstances} A comparison with a sign is the warm start's figure minus the other's. "
        "One without is a ratio, and above 1 the warm start is better. "
        f"{report.PAIRED} An interval needs {stats.MIN_BLOCKS} rounds."))
