"""How every command talks to its user and how it ends."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from types import FrameType
from typing import Callable, NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """An expected error. Its text is for the user: it names the cause and the way out."""


class Interrupted(KeyboardInterrupt):
    """Raised in the main thread by SIGINT, SIGTERM and SIGHUP."""

    def __init__(self, signum: int) -> None:
        super().__init__()
        self.signal = signal.Signals(signum)


def say(text: str) -> None:
    """Report progress on standard error, which leaves standard output to results."""
    with contextlib.suppress(OSError):  # a closed terminal must not stop the clean-up
        print(text, file=sys.stderr, flush=True)


def _interrupt(signum: int, _frame: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short. Children would inherit SIG_IGN.
    for other in _SIGNALS:
        signal.signal(other, lambda *_: None)
    raise Interrupted(signum)


def run_main(main: Callable[[], int | None]) -> NoReturn:
    """Run a command and exit: with its result, 1 on a Failure, or 128 + a signal's number."""
    for signum in _SIGNALS:
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # nohup
            signal.signal(signum, _interrupt)
    if os.geteuid() == 0:
        os.umask(0o022)  # the server account reads what root writes
    try:
        status = main() or 0
    except (Failure, OSError) as error:
        say(f"error: {error}")
        status = 1
    except Interrupted as interruption:
        say(f"\ninterrupted by {interruption.signal.name}")
        status = 128 + interruption.signal
    sys.exit(status)
