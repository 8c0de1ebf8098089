"""The figures that follow from the rounds."""

from __future__ import annotations

import statistics
from collections import Counter
from dataclasses import dataclass, replace
from typing import Sequence

from . import stats
from .plan import CONTROL, Case
from .results import Measurement, Results

PERCENTILES = (50, 99, 99.9)


@dataclass(frozen=True)
class Figures:
    """One side in one case."""

    tps: float
    latency_us: list[int | None]  # at PERCENTILES
    cpu_us: float
    miss_ratio: float | None
    round_spread: float | None
    client_spread: float | None
    waits: dict[str, float]  # shares of the samples, the largest first
    page_tables_kb: float | None


@dataclass(frozen=True)
class Ratio:
    side: str
    against: str
    median: float
    interval: tuple[float, float] | None
    p: float
    adjusted_p: float = 1
    verdict: str = "?"


@dataclass(frozen=True)
class Row:
    case: Case
    sides: dict[str, Figures]
    ratios: list[Ratio]

    def ratio(self, side: str, against: str) -> Ratio:
        return next(one for one in self.ratios if (one.side, one.against) == (side, against))


def _figures(blocks: Sequence[Measurement]) -> Figures:
    tps = [rate for one in blocks for rate in one.tps]
    latencies: Counter[int] = Counter()
    waits: Counter[str] = Counter()
    for one in blocks:
        latencies.update({int(value): count for value, count in one.latency_us.items()})
        waits += Counter(one.waits)
    pages, samples = sum(one.hits + one.reads for one in blocks), sum(waits.values())
    spreads = [one.client_spread for one in blocks if one.client_spread is not None]
    tables = [one.page_tables_kb for one in blocks if one.page_tables_kb]
    return Figures(
        statistics.median(tps), [stats.percentile(latencies, percent) for percent in PERCENTILES],
        1e6 * sum(one.cpu_seconds for one in blocks) / sum(one.transactions for one in blocks),
        sum(one.reads for one in blocks) / pages if pages else None,
        stats.spread(tps), statistics.median(spreads) if spreads else None,
        {event: count / samples for event, count in waits.most_common()},
        statistics.median(tables) if tables else None)


def judge(family: Sequence[tuple[str, str, list[list[float]]]]) -> list[Ratio]:
    """Verdicts on comparisons made together. Each is two names, and their ratios by block."""
    ratios = []
    for side, against, blocks in family:
        estimate = stats.estimate(blocks)
        ratios.append(Ratio(side, against, estimate.median, estimate.interval,
                            stats.p_value(blocks)))
    return [replace(ratio, adjusted_p=p,
                    verdict="?" if len(blocks) < stats.blocks_needed(len(family)) else
                    f"{ratio.median - 1:+.1%}" if p <= stats.ALPHA else "~")
            for ratio, p, (_, _, blocks) in zip(ratios, stats.holm([r.p for r in ratios]), family)]


def summarise(saved: Results) -> list[Row]:
    """Of the cases that have rounds. The controls are judged apart from the rest."""
    plan = saved.plan
    measured = [(case, blocks) for i, case in enumerate(plan.cases)
                if (blocks := [one.sides for one in saved.blocks if one.case == i])]
    rows = [Row(case, {arm.name: _figures([sides[arm.name] for sides in blocks])
                       for arm in plan.arms_in([case])}, []) for case, blocks in measured]
    for pairs in (plan.pairs, [[CONTROL, plan.arms[0].name]]):
        made = [(row, (side, against, [[a / b for a, b in zip(one[side].tps, one[against].tps)]
                                       for one in blocks]))
                for row, (_, blocks) in zip(rows, measured)
                for side, against in pairs if side in row.sides]
        for (row, _), ratio in zip(made, judge([comparison for _, comparison in made])):
            row.ratios.append(ratio)
    return rows
