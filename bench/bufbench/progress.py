"""How far a run has come."""

from __future__ import annotations

import sys
import time

from bufscale.cli import say


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


class Progress:
    """A bar at a terminal; elsewhere a line for each block. Work is in forecast seconds."""

    def __init__(self, blocks: int, work: float) -> None:
        self._blocks, self._work = blocks, work
        self._done, self._pace, self._said = 0.0, 1.0, -1
        self._started = time.monotonic()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def advance(self, work: float) -> None:
        self._done += work
        self._pace = (time.monotonic() - self._started) / self._done

    def show(self, block: int, label: str) -> None:
        left = clock(self._pace * (self._work - self._done))
        status = f"block {block + 1}/{self._blocks}, about {left} left"
        self._draw(f"[{'#' * int(20 * self._done / self._work):.<20}] {status}: {label}")
        if block != self._said and not sys.stderr.isatty():
            say(status)
        self._said = block

    @staticmethod
    def _draw(text: str) -> None:
        if sys.stderr.isatty():  # without wrapping, or the line could not be drawn over
            print(f"\r\033[K\033[?7l{text}\033[?7h", end="", file=sys.stderr, flush=True)
