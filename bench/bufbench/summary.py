"""The figures that follow from the rounds."""

from __future__ import annotations

import statistics
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Callable, Iterable, Mapping, Sequence

from . import report, stats
from .plan import CONTROL, Case
from .results import Measurement, Results

PERCENTILES = (50, 99, 99.9)
FEW_MISSES = 0.001  # as a share of the pages asked for


@dataclass(frozen=True)
class Script:
    share: float  # of the transactions
    mean_us: float | None  # the median of the blocks' means
    p99_us: int | None


@dataclass(frozen=True)
class Cold:
    """One side in one case of a cold run."""

    transactions: int
    p99_us: int | None  # however few they are
    disk_bytes: float  # for each transaction: the median of the blocks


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
    scripts: list[Script]  # of a mix
    cold: Cold | None


@dataclass(frozen=True)
class Ratio:
    side: str
    against: str
    median: float
    interval: tuple[float, float] | None
    p: float
    adjusted_p: float = 1
    verdict: str = "?"

    @property
    def estimate(self) -> stats.Estimate:
        return stats.Estimate(self.median, self.interval)

    @property
    def shown(self) -> bool:
        return self.verdict not in "~?" and report.shown(self.estimate)


@dataclass(frozen=True)
class Row:
    case: Case
    sides: dict[str, Figures]
    ratios: list[Ratio]  # of tps
    # Of the headline's last pair: "reads", "p99" or else "p90", and "script0" and so on for a mix.
    changes: dict[str, Ratio] = field(default_factory=dict)

    def ratio(self, side: str, against: str) -> Ratio:
        return next(one for one in self.ratios if (one.side, one.against) == (side, against))

    def paired_tps(self, pairs: Sequence[Sequence[str]]) -> dict[str, float]:
        """The baseline's median, and for the other sides what the ratios make of it."""
        tps = {pairs[0][1]: self.sides[pairs[0][1]].tps}
        for side, against in pairs:
            ratio = self.ratio(side, against).median
            tps.setdefault(side, tps.get(against, 0) * ratio)
            tps.setdefault(against, tps[side] / ratio)
        return tps


def _merged(histograms: Iterable[Mapping[str, int]]) -> Counter[int]:
    merged: Counter[int] = Counter()
    for histogram in histograms:
        merged.update({int(value): count for value, count in histogram.items()})
    return merged


def _mean(histogram: Mapping[str, int]) -> float | None:
    count = sum(histogram.values())
    return sum(int(value) * times for value, times in histogram.items()) / count if count else None


def _script(blocks: Sequence[Measurement], index: int, total: int) -> Script:
    histograms = [one.scripts[index] for one in blocks if one.scripts]
    merged, means = _merged(histograms), list(filter(None, map(_mean, histograms)))
    return Script(sum(merged.values()) / max(1, total),
                  statistics.median(means) if means else None, stats.percentile(merged, 99))


def _figures(blocks: Sequence[Measurement]) -> Figures:
    tps = [rate for one in blocks for rate in one.tps]
    latencies = _merged(one.latency_us for one in blocks)
    waits = sum((Counter(one.waits) for one in blocks), Counter[str]())
    pages, samples = sum(one.hits + one.reads for one in blocks), sum(waits.values())
    spreads = [one.client_spread for one in blocks if one.client_spread is not None]
    tables = [one.page_tables_kb for one in blocks if one.page_tables_kb]
    transactions = sum(one.transactions for one in blocks)
    cold = None if blocks[0].disk_bytes is None else Cold(
        round(transactions), stats.percentile(latencies, 99, beyond=0),
        statistics.median((one.disk_bytes or 0) / one.transactions for one in blocks))
    return Figures(
        statistics.median(tps), [stats.percentile(latencies, percent) for percent in PERCENTILES],
        1e6 * sum(one.cpu_seconds for one in blocks) / transactions,
        sum(one.reads for one in blocks) / pages if pages else None,
        stats.spread(tps), statistics.median(spreads) if spreads else None,
        {event: count / samples for event, count in waits.most_common()},
        statistics.median(tables) if tables else None,
        [_script(blocks, i, sum(latencies.values())) for i in range(len(blocks[0].scripts))],
        cold)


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


def _changes(blocks: Sequence[Mapping[str, Measurement]], side: str,
             against: str) -> dict[str, list[list[float]]]:
    """Ratios by block, of the figures that both sides have in every block."""
    figures: dict[str, Callable[[Measurement], float | None]] = {
        "reads": lambda one: one.reads / (one.hits + one.reads) if one.reads else None,
        "p99": lambda one: stats.percentile(_merged([one.latency_us]), 99),
        "p90": lambda one: stats.percentile(_merged([one.latency_us]), 90)}
    values = {name: [(figure(one[side]), figure(one[against])) for one in blocks]
              for name, figure in figures.items()}
    for one in blocks:
        for i, (ours, theirs) in enumerate(zip(one[side].scripts, one[against].scripts)):
            values.setdefault(f"script{i}", []).append((_mean(ours), _mean(theirs)))
    if all(max(ours or 0, theirs or 0) < FEW_MISSES for ours, theirs in values["reads"]):
        del values["reads"]
    ratios = {name: [[ours / theirs] for ours, theirs in pairs if ours and theirs]
              for name, pairs in values.items()}
    del ratios["p90" if len(ratios["p99"]) == len(blocks) else "p99"]
    return {name: found for name, found in ratios.items() if len(found) == len(blocks)}


def summarise(saved: Results) -> list[Row]:
    """Of the cases that have rounds. The controls are judged apart from the rest."""
    plan = saved.plan
    measured = [(case, blocks) for i, case in enumerate(plan.cases)
                if (blocks := [one.sides for one in saved.blocks if one.case == i])]
    rows = [Row(case, {side.name: _figures([one[side.name] for one in blocks])
                       for side in plan.sides_in([case])}, []) for case, blocks in measured]
    for pairs in (plan.pairs, [[CONTROL, plan.sides[0].name]]):
        made = [(row, (side, against, [[a / b for a, b in zip(one[side].tps, one[against].tps)]
                                       for one in blocks]))
                for row, (_, blocks) in zip(rows, measured)
                for side, against in pairs if side in row.sides]
        for (row, _), ratio in zip(made, judge([comparison for _, comparison in made])):
            row.ratios.append(ratio)
    side, against = plan.headline()[-1]
    changes = [(row, name, ratios) for row, (_, blocks) in zip(rows, measured)
               for name, ratios in _changes(blocks, side, against).items()]
    for kind in ("reads", "p9", "script"):  # each is a family of comparisons
        family = [change for change in changes if change[1].startswith(kind)]
        for (row, name, _), ratio in zip(family, judge([(side, against, c[2]) for c in family])):
            row.changes[name] = ratio
    return rows
