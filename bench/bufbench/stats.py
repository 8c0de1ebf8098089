"""The median of paired ratios, and a 95% interval that counts blocks as the evidence.

The rounds of a block share their server processes, and so whatever luck those had with memory.
Only blocks are independent. The interval therefore inverts a sign test by blocks: a candidate
for the median gives each block a score, its ratios above the candidate less those below. At the
true median a score is as likely to have one sign as the other. The candidate is rejected if at
most 2.5% of all ways to flip the scores' signs give a total as far out as the one seen.

With one round in each block, this is the textbook interval from order statistics. The same
test gives the p-value for "no difference", and Holm's method judges a run's p-values together.
"""

from __future__ import annotations

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Mapping, Sequence

ALPHA = 0.05
MIN_BLOCKS = 6  # five all fall on one side of the median 1 time in 16, which is over 5%


@dataclass(frozen=True)
class Estimate:
    median: float
    interval: tuple[float, float] | None  # None: too few blocks

    def inverse(self) -> Estimate:
        """Of the ratio turned upside down."""
        ends = self.interval
        return Estimate(inverse(self.median), ends and (inverse(ends[1]), inverse(ends[0])))


def inverse(ratio: float) -> float:
    return 1 / ratio if ratio else math.inf


def estimate(blocks: Sequence[Sequence[float]]) -> Estimate:
    median = statistics.median(ratio for block in blocks for ratio in block)
    if len(blocks) < MIN_BLOCKS:
        return Estimate(median, None)
    mirrored = [[-ratio for ratio in block] for block in blocks]
    return Estimate(median, (_lower_bound(blocks), -_lower_bound(mirrored)))


def _lower_bound(blocks: Sequence[Sequence[float]]) -> float:
    """The least value such that a median just above it is not rejected."""
    values = sorted(value for block in blocks for value in block)
    low, high = 0, len(values) - 1
    while low < high:
        middle = (low + high) // 2
        scores = [sum(1 if value > values[middle] else -1 for value in block) for block in blocks]
        if _chance_of_as_high(scores) <= ALPHA / 2:
            low = middle + 1
        else:
            high = middle
    return values[low]


def _chance_of_as_high(scores: Sequence[int]) -> float:
    ways = Counter({0: 1})  # to reach each total
    for score in scores:
        before, ways = ways, Counter()
        for total, count in before.items():
            ways[total + score] += count
            ways[total - score] += count
    seen = sum(scores)
    return sum(count for total, count in ways.items() if total >= seen) / (1 << len(scores))


def p_value(blocks: Sequence[Sequence[float]]) -> float:
    """Two-sided, for a median ratio of 1."""
    scores = [sum((ratio > 1) - (ratio < 1) for ratio in block) for block in blocks]
    return min(1, 2 * _chance_of_as_high(scores), 2 * _chance_of_as_high([-s for s in scores]))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted, so that the chance of any false one at or below ALPHA is at most ALPHA."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, i in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[i] = highest = max(highest, min(1, p_values[i] * (len(p_values) - rank)))
    return adjusted


def blocks_needed(comparisons: int) -> int:
    """With fewer, not even blocks that all agree would pass holm()."""
    return math.ceil(math.log2(2 * comparisons / ALPHA))


def spread(values: Sequence[float]) -> float | None:
    """The coefficient of variation."""
    if len(values) < 2 or not any(values):
        return None
    return statistics.stdev(values) / statistics.fmean(values)


def bucket(value: int) -> int:
    """The value that stands for this one in a histogram, within 1%."""
    return round(1.02 ** round(math.log(value, 1.02))) if value > 0 else 0


def percentile(histogram: Mapping[int, int], percent: float, beyond: int = 10) -> int | None:
    """By nearest rank. None unless so many samples lie beyond it."""
    total = sum(histogram.values())
    rank = math.ceil(round(total * percent / 100, 6))
    if total - rank >= beyond:
        for value in sorted(histogram):
            rank -= histogram[value]
            if rank <= 0:
                return value
    return None
