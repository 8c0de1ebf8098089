"""How every command talks to its user and how it ends."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from types import FrameType
from typing import Callable, Iterator, NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TICK_SECONDS, _STATUS_SECONDS = 2.0, 15.0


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


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 120:
        return f"{minutes / 60:.0f} hours"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


class StatusLine:
    """At a terminal, one line that is drawn over. Elsewhere, a new line now and then."""

    def __init__(self, quiet_seconds: float = 0) -> None:
        self._next = time.monotonic() + quiet_seconds

    def __enter__(self) -> StatusLine:
        return self

    def __exit__(self, *_: object) -> None:
        self.show("")

    def show(self, text: str) -> None:
        if sys.stderr.isatty():  # without wrapping, or the line could not be drawn over
            with contextlib.suppress(OSError):
                print(f"\r\033[K\033[?7l{text}\033[?7h", end="", file=sys.stderr, flush=True)
        elif text and time.monotonic() >= self._next:
            self._next = time.monotonic() + _STATUS_SECONDS
            say(text)


@contextlib.contextmanager
def working(status: Callable[[], str]) -> Iterator[None]:
    """Show a status and the time so far, for as long as a `with` block lasts."""
    def tick() -> None:
        with StatusLine(_STATUS_SECONDS) as line:
            while not done.wait(_TICK_SECONDS):
                line.show(f"  {status()} ({clock(time.monotonic() - began)})")

    began, done, thread = time.monotonic(), threading.Event(), threading.Thread(target=tick)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class _Deferred(threading.local):
    """Signal handlers see the main thread's."""

    signals: list[int] | None = None


_deferred = _Deferred()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off an interruption until a `with` block has arranged to clean up what it makes."""
    came: list[int] = []
    _deferred.signals = came
    try:
        yield
    finally:
        _deferred.signals = None
        if came:
            raise Interrupted(came[0])


def _interrupt(signum: int, _frame: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short. Children would inherit SIG_IGN.
    for other in _SIGNALS:
        signal.signal(other, lambda *_: None)
    if _deferred.signals is None:
        raise Interrupted(signum)
    _deferred.signals.append(signum)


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
