"""The ratios that follow from the counts, and their tables."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Sequence

from .. import report, stats
from . import search
from .plan import Case, Counts

_MEASURES = {"traces": ("misses",), "synthetic": ("misses",), "search": ("poolfuls",),
             "sql": ("misses", "written", "tps"),
             "writes": ("backend_writes", "backend_share", "written", "tps")}
_LABELS = {"misses": "pages read", "written": "pages written",
           "backend_writes": "pages written by backends", "backend_share": "evictions that wrote"}
_MISS_RATIOS = "The share of page requests that were not found in shared_buffers"
_BETTER = "A ratio above 1 means fewer misses than the baseline has."
_WRITTEN = "pages written counts the writes of all processes, and a final checkpoint."
_NOTES = {"traces": f"{_MISS_RATIOS}, which began empty. {_BETTER}",
          "synthetic": f"{_MISS_RATIOS}, after a warm-up. {_BETTER} "
                       "bench/bufbench/replacement/loads.py describes the loads.",
          "search": "The search looks for the loads on which the patched server does worst. The "
                    "figures are the pages read after a warm-up, in multiples of the pool's size. "
                    f"{_BETTER} Where the baseline's figure is below 1, both figures are first "
                    "raised equally until it is 1, so that a few extra reads do not look large. A "
                    "load's first row is from the search itself; the others repeat it with another "
                    "random seed. Below, sizes and lengths are multiples of the pool too, and "
                    "bench/micro/streams.c defines the access patterns.",
          "sql": f"Medians for a fixed number of transactions. {_WRITTEN}",
          "writes": "Medians for a fixed number of transactions. A client backend that evicts a "
                    "dirty page has to write it first; evictions that wrote is the share of the "
                    f"backends' evictions in which that happened. {_WRITTEN}"}


@dataclass(frozen=True)
class Repetition:
    case: Case
    seed: int
    counts: dict[str, Counts]  # by side, in the order in which they ran


@dataclass(frozen=True)
class Summary:
    case: Case
    measure: str
    medians: dict[str, float]  # by side, the baseline first
    ratios: dict[str, stats.Estimate | None]  # to the baseline; None if that ever counted 0

    def gain(self, side: str) -> stats.Estimate | None:
        """The ratio, turned so that above 1 is better."""
        ratio = self.ratios[side]
        return ratio.inverse() if ratio and self.measure != "tps" else ratio


def _value(counts: Counts, measure: str, case: Case) -> float:
    if measure == "poolfuls":
        return counts["misses"] / case.pool_pages
    if measure == "backend_share":
        return counts["backend_writes"] / max(1, counts["victims"])
    return counts[measure] / counts.get("references", 1)


def summarise(repetitions: Sequence[Repetition], sides: Sequence[str]) -> list[Summary]:
    summaries = []
    for case in dict.fromkeys(one.case for one in repetitions):
        for measure in _MEASURES[case.part]:
            values = {side: [_value(one.counts[side], measure, case)
                             for one in repetitions if one.case == case] for side in sides}
            if measure == "written" and not any(map(any, values.values())):
                continue
            baseline = values[sides[0]]
            summaries.append(Summary(
                case, measure, {side: statistics.median(values[side]) for side in sides},
                {side: stats.estimate([[ours / theirs] for ours, theirs
                                       in zip(values[side], baseline)]) if all(baseline) else None
                 for side in sides[1:]}))
    return summaries


def _miss_ratios(summaries: Sequence[Summary]) -> list[list[str]]:
    baseline, *others = summaries[0].medians
    rows = [["load", "pool pages", "backends", baseline, *others,
             *(f"{baseline}/{side}" for side in others)]]
    rows += [[one.case.load, f"{one.case.pool_pages:,}", str(one.case.backends),
              *(f"{value:.4f}" for value in one.medians.values()),
              *(report.ratio_cells(one.gain(side))[0] for side in others)]
             for one in summaries]
    ratios = [[estimate.median for one in summaries if (estimate := one.gain(side))]
              for side in others]
    if all(ratios):
        gap = [""] * (3 + len(others))
        rows += [["geometric mean", *gap, *(f"{statistics.geometric_mean(r):.3f}" for r in ratios)],
                 ["worst", *gap, *(f"{min(r):.3f}" for r in ratios)]]
    return rows


def _finds(summaries: Sequence[Summary]) -> report.Table:
    baseline, *others = summaries[0].medians
    finds = list(dict.fromkeys(one.case.load for one in summaries))
    ratios = [[stats.inverse(search.excess(one.medians[side], one.medians[baseline], 1))
               for side in others] for one in summaries]
    rows = [["load", "pool pages", baseline, *others, *(f"{baseline}/{side}" for side in others)]]
    rows += [[str(finds.index(one.case.load) + 1), f"{one.case.pool_pages:,}",
              *(f"{value:.3f}" for value in (*one.medians.values(), *row))]
             for one, row in zip(summaries, ratios)]
    rows += [["worst", *[""] * (2 + len(others)), *(f"{min(side):.3f}" for side in zip(*ratios))]]
    return report.Table("search", rows, " ".join(
        [_NOTES["search"], *(f"Load {i} is {load}." for i, load in enumerate(finds, 1))]))


def _intervals(summaries: Sequence[Summary]) -> list[list[str]]:
    baseline = next(iter(summaries[0].medians))
    rows = [["load", "measure", "side", baseline, "this side", "ratio", "95% interval", "verdict"]]
    for one in summaries:
        for side, estimate in one.ratios.items():
            theirs = one.medians[baseline]
            ours = theirs * estimate.median if estimate else one.medians[side]
            rows.append([one.case.load, _LABELS.get(one.measure, one.measure), side,
                         *(f"{report.figure(100 * value)}%" if one.measure == "backend_share"
                           else report.figure(value) for value in (theirs, ours)),
                         *report.ratio_cells(one.gain(side))])
    return rows


def table(part: str, summaries: Sequence[Summary]) -> report.Table:
    ours = [one for one in summaries if one.case.part == part]
    if part == "search":
        return _finds(ours)
    if part in ("traces", "synthetic"):
        return report.Table(part, _miss_ratios(ours), _NOTES[part])
    return report.Table(part, _intervals(ours), f"{_NOTES[part]} A ratio above 1 means that this "
                        f"side is better: it has more tps, or less of the other measures. "
                        f"{report.PAIRED} {report.INTERVALS}")
