"""A synthetic load is phases, and a phase is streams. Sizes are multiples of the pool."""

from __future__ import annotations

from dataclasses import dataclass

WARM_UP_POOLS = 20
COUNTED_POOLS = 40


@dataclass(frozen=True)
class Stream:
    shape: str  # a function in bench/micro/streams.c, which explains the next two
    size: float
    parameter: float = 0
    first: float = 0  # where its pages begin; streams share the pages on which they overlap
    share: int = 1  # its turns in each round of its phase's streams
    touches: int = 1  # references in a row on each turn

    def __str__(self) -> str:
        parameter = f", {self.parameter:g}" if self.parameter else ""
        return (f"{self.shape}({self.size:g}{parameter})"
                + (f" from offset {self.first:g}" if self.first else "")
                + (f" with weight {self.share}" if self.share > 1 else "")
                + (f" reading each page {self.touches} times" if self.touches > 1 else ""))


@dataclass(frozen=True)
class Phase:
    length: float  # in turns
    streams: tuple[Stream, ...]

    def __str__(self) -> str:
        return f"{' mixed with '.join(map(str, self.streams))}, for a length of {self.length:g}"


@dataclass(frozen=True)
class Load:
    phases: tuple[Phase, ...]
    warm_up: float = WARM_UP_POOLS  # the turns whose misses are not counted

    def __str__(self) -> str:
        return "; then ".join(map(str, self.phases))

    def call(self, pool: int, seed: int, backends: int) -> str:
        streams, begin = [], 0
        for phase in self.phases:
            end, offset = begin + round(phase.length * pool), 0
            for one in phase.streams:
                parameter = one.parameter * pool if one.shape == "jump" else one.parameter
                streams.append(f"{begin} {end} {sum(s.share for s in phase.streams)} {offset} "
                               f"{one.share} {one.shape} {round(one.first * pool)} {one.touches} "
                               f"{max(1, round(one.size * pool))} {parameter}")
                offset += one.share
            begin = end
        return (f"SELECT micro_stream('{','.join(streams)}', {seed}, {backends}, "
                f"{round(self.warm_up * pool)});")
