"""Running one stage: into a log, within its time limit, leaving no process behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, NoReturn

from .. import cli, cluster, process

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"

_SKIP_STATUS = 77
_GRACE_SECONDS = 20
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class Skip(Exception):
    """The stage did not run, for the one-line reason given."""


@dataclass(frozen=True)
class Stage:
    """`action` runs in a child process whose output is the log. It fails by raising.

    `prepare` installs what it needs. That is done first, while there may be a terminal to ask at.
    """

    name: str
    summary: str
    minutes: float
    action: Callable[[], None]
    prepare: Callable[[], None] = lambda: None
    group: str = ""  # a second name, which selects several stages
    notes: str = ""  # matches the lines of the log to show though it passed


def call(command: process.Command, **options: Any) -> None:
    """For actions: run a command that must succeed, with its output going to the log."""
    cli.say(f"$ {process.show(command)}")
    with process.spawn(command, **options) as child:
        if child.wait() != 0:
            raise cli.Failure(f"`{process.show(command)}` failed with status {child.returncode}")


def run(stage: Stage, log: Path) -> str:
    """Run a stage and return its outcome. The log's last line tells why it was not PASSED."""
    # Servers detach from whoever starts them. This makes them our children when they do.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    sys.stdout.flush()
    log.write_text("")
    with log.open("a") as file:
        child = os.fork()
        if child == 0:
            _act(stage, file.fileno())
        status = None
        try:
            status = _wait(child, stage.minutes * 60)
        finally:
            if status is None:
                os.kill(child, signal.SIGTERM)
                _wait(child, _GRACE_SECONDS)
            _end_children()
        if status is None:
            print(f"error: the stage passed its time limit of {stage.minutes:g} minutes", file=file)
    return PASSED if status == 0 else SKIPPED if status == _SKIP_STATUS else FAILED


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _act(stage: Stage, log: int) -> NoReturn:
    status = 1
    try:
        os.setsid()  # Ctrl-C goes to the parent alone, which passes it on once
        _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.stdout = sys.stderr = open(log, "w", buffering=1, errors="replace")
        stage.action()
        status = 0
    except Skip as reason:
        cli.say(str(reason))
        status = _SKIP_STATUS
    except cli.Failure as error:
        cli.say(f"error: {error}")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _wait(child: int, seconds: float) -> int | None:
    """The child's status, or None if it takes too long. Adopted processes are reaped too."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        if pid == 0:
            time.sleep(_POLL_SECONDS)
    return None


def _end_children() -> None:
    """End what a stage left. SIGQUIT comes first: a server then frees its shared memory."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in cluster.children_of(os.getpid()):
                    os.kill(pid, signal.SIGQUIT if time.monotonic() < deadline else signal.SIGKILL)
                time.sleep(_POLL_SECONDS)
