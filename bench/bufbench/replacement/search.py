"""A seeded search for the load on which the patched server does worst against stock.

Its finds are confirmed in other pools. One that does not hold there is likely chance: the clock
itself is sensitive to loops near the size of the pool.
"""

from __future__ import annotations

import random
from dataclasses import replace
from typing import Callable

from .phases import COUNTED_POOLS, WARM_UP_POOLS, Load, Phase, Stream

_SHAPES = ("zipf", "uniform", "loop", "ring", "batches", "trail", "jump", "recent")
# Where streams begin: among the popular or the other pages of one table, or in other tables.
_FIRSTS = (0, 0, 1, 1, 50, 200)
_MOST_STREAMS = 3  # in a phase
_MOST_PHASES = 4  # with the warm-up
_LARGEST = 20  # size of a stream


def excess(ours: float, baseline: float, pool: int) -> float:
    """The ratio of misses, but where the baseline has under a poolful, 1 plus the extra ones.

    A plain ratio has no worst case: a load can read back just the pages that one server holds.
    """
    return 1 + (ours - baseline) / max(baseline, pool)


def _between(chance: random.Random, low: float, high: float) -> float:
    """Evenly on a logarithmic scale, and short enough to print."""
    return float(f"{low * (high / low) ** chance.random():.3g}")


def _stream(chance: random.Random, shape: str = "") -> Stream:
    shape = shape or chance.choice(_SHAPES)
    # Policies differ most on what just fits the pool.
    sizes = (1, _LARGEST) if shape == "zipf" else chance.choice(((0.05, 3), (0.6, 1.05)))
    size = _between(chance, *sizes)
    parameter = (0 if shape in ("uniform", "loop", "ring")
                 else _between(chance, 0.5, 1.3) if shape == "zipf" else chance.randint(2, 10))
    return Stream(shape, size, parameter, chance.choice(_FIRSTS), chance.choice((1, 1, 2, 5, 12)),
                  chance.choice((1, 1, 1, 2, 5)))


def _draw(chance: random.Random) -> Load:
    """Most loads begin skewed, since that is where a policy departs furthest from the clock."""
    warm_up = replace(_stream(chance, chance.choice(("zipf", "zipf", ""))), first=0)
    counted = tuple(_stream(chance) for _ in range(chance.randint(1, 2)))
    return Load((Phase(WARM_UP_POOLS, (warm_up,)), Phase(COUNTED_POOLS, counted)))


def _vary_streams(chance: random.Random, phase: Phase) -> Phase:
    streams = list(phase.streams)
    at = chance.randrange(len(streams))
    old = streams[at]
    like = _stream(chance, old.shape)
    resized = replace(old, size=min(_LARGEST, _between(chance, 0.75 * old.size, 1.33 * old.size)))
    options: list[list[Stream]] = [
        [resized], [resized], [resized], [replace(old, parameter=like.parameter)],
        [replace(old, first=like.first)], [replace(old, share=like.share)],
        [replace(old, touches=like.touches)], [_stream(chance)], [old, _stream(chance)], []]
    streams[at:at + 1] = chance.choice(options)
    return replace(phase, streams=tuple(streams)) if 0 < len(streams) <= _MOST_STREAMS else phase


def _vary(chance: random.Random, load: Load) -> Load:
    """Change a phase's streams, or put a new phase at its start. A short loop is a prewarming."""
    phases = list(load.phases)
    at = chance.randrange(len(phases))
    old = phases[at]
    if at > 0 and len(phases) < _MOST_PHASES and chance.random() < 0.15:
        length = _between(chance, old.length / 100, old.length / 2)
        phases[at:at + 1] = [Phase(length, (_stream(chance),)),
                             replace(old, length=old.length - length)]
    else:
        phases[at] = _vary_streams(chance, old)
    return Load(tuple(phases))


def climb(seed: int, steps: int, score: Callable[[Load], float]) -> Load:
    """Draw loads for a fifth of the steps, then vary the highest so far. Return the highest."""
    chance = random.Random(seed)
    scores: dict[Load, float] = {}
    best = load = _draw(chance)
    for step in range(steps):
        while load in scores:
            load = _draw(chance) if step < steps / 5 else _vary(chance, best)
            if step >= steps / 5 and chance.random() < 0.4:
                load = _vary(chance, load)
        scores[load] = score(load)
        best = max(load, best, key=scores.__getitem__)
    return best
