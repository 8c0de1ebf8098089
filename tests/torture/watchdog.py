"""Turns a hang into a failure with stacks."""

from __future__ import annotations

import contextlib
import signal
from pathlib import Path
from typing import Callable, Iterator

from bufscale import process
from bufscale.cli import Failure, say

# A step takes seconds, and is a fixed amount of work, so this leaves room for a busy machine.
HANG_SECONDS = 300


def _stack(pid: int) -> str:
    try:
        title = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ")
        gdb = process.run(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                           "-p", str(pid), "-ex", "backtrace"], check=False, timeout=120)
    except (Failure, OSError) as error:
        return f"== {pid}: {error}\n"
    frames = [line for line in gdb.stdout.splitlines() if line.startswith("#")]
    return f"== {pid}: {title.strip()}\n" + ("\n".join(frames) or gdb.stderr) + "\n"


class Watchdog:
    """Limits the steps of the main thread. `pids` lists the servers' processes."""

    def __init__(self, pids: Callable[[], list[int]], report: Path) -> None:
        self._pids = pids
        self._report = report

    @contextlib.contextmanager
    def step(self, what: str) -> Iterator[None]:
        def expire(*_: object) -> None:
            # The stacks are taken here, before the exception stops the servers.
            say(f"Hung while {what}; taking stacks")
            stacks = "\n".join(map(_stack, self._pids()))
            self._report.write_text(stacks)
            raise Failure(f"hung for {HANG_SECONDS} s while {what}. The start of "
                          f"{self._report.name}:\n" + "\n".join(stacks.splitlines()[:200]))

        previous = signal.signal(signal.SIGALRM, expire)
        signal.alarm(HANG_SECONDS)
        try:
            yield
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)
