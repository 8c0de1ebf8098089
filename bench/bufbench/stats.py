"""The median of paired ratios, and a 95% interval that counts blocks as the evidence.

The rounds of a block share their server processes, and so whatever luck those had with memory.
Only blocks are independent. The interval therefore inverts a sign test by blocks: a candidate
for the median gives each block a score, its ratios above the candidate less those below. At the
true median a score is as likely to have one sign as the other. The candidate is rejected if at
most 2.5% of all ways to flip the scores' signs give a total as far out as the one seen.

With one round in each block, this is the textbook interval from order statistics.
"""

from __future__ import annotations

import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Sequence

MIN_BLOCKS = 6  # five all fall on one side of the median 1 time in 16, which is over 5%


@dataclass(frozen=True)
class Estimate:
    median: float
    interval: tuple[float, float] | None  # None: too few blocks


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
        if _improbably_high(scores):
            low = middle + 1
        else:
            high = middle
    return values[low]


def _improbably_high(scores: Sequence[int]) -> bool:
    ways = Counter({0: 1})  # to reach each total
    for score in scores:
        before, ways = ways, Counter()
        for total, count in before.items():
            ways[total + score] += count
            ways[total - score] += count
    seen = sum(scores)
    return 40 * sum(count for total, count in ways.items() if total >= seen) <= 1 << len(scores)
