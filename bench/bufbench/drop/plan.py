"""What is measured, in which order, and whether the machine has room for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, Sequence

from bufscale.cli import Failure

from .. import machine
from ..report import size

CYCLES = ("drop", "truncate")
REPLAYS = ("replay", "replay-toast")
MANY, HUGE = "many", "huge"
CASES = (*CYCLES, *REPLAYS, MANY, HUGE)
STATES = ("empty", "full")

# Any server replays 100 plain tables in some 15 ms, of which its first page faults are a good part.
_PLAIN_REPLAY_FACTOR = 20

_POOL_OVERHEAD = 1.03  # descriptors, the lookup table and page tables
_OTHER_MB = 1536  # the kernel's copy of the sparse file, and the processes


@dataclass(frozen=True)
class Turn:
    """One life of one server."""

    block: int
    side: str
    pool_mb: int
    full: bool


@dataclass(frozen=True)
class Plan:
    cases: list[str]
    small_mb: int
    large_mb: int
    blocks: int
    cycles: int
    tables: int
    states: list[str]

    def cycles_of(self, case: str) -> int:
        return self.cycles * (_PLAIN_REPLAY_FACTOR if case == "replay" else 1)

    def cases_for(self, pool_mb: int, full: bool) -> list[str]:
        large = pool_mb == self.large_mb
        applies = {MANY: large, HUGE: large and full}
        return [case for case in self.cases if applies.get(case, True)]

    def turns(self, sides: Sequence[str]) -> Iterator[Turn]:
        """The sides run back to back. Which goes first alternates, as does which pool."""
        for block in range(self.blocks):
            step = -1 if block % 2 else 1
            for full in (state == "full" for state in self.states):
                for pool_mb in (self.small_mb, self.large_mb)[::step]:
                    if self.cases_for(pool_mb, full):
                        yield from (Turn(block, side, pool_mb, full) for side in sides[::step])

    def check_memory(self, available: int) -> None:
        share = _POOL_OVERHEAD if "full" in self.states else _POOL_OVERHEAD - 1
        needed_mb = self.large_mb * share + _OTHER_MB
        if needed_mb > available / machine.MB:
            fits = int((available / machine.MB - _OTHER_MB) / share)
            raise Failure(f"a pool of {size(self.large_mb)} needs {needed_mb:,.0f}MB of "
                          f"memory, and {available // machine.MB:,}MB is available. "
                          + (f"Give --pool {fits}MB or less." if fits > self.small_mb
                             else "Free some, or use a larger machine."))
