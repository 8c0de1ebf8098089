"""The faults. Each returns once the primary has been through it and serves again."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator

from . import errors

if TYPE_CHECKING:
    from .round import Round

_READY = "database system is ready to accept connections"


def proc_file(pid: int, name: str) -> str:
    """A file of /proc/PID, or "" when the process is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


@contextlib.contextmanager
def _outage(round: Round) -> Iterator[None]:
    starts = round.primary.log.read_text(errors="replace").count(_READY)
    round.load.outage_until = math.inf
    yield
    round.wait(lambda: round.primary.log.read_text(errors="replace").count(_READY) > starts)
    round.load.outage_until = time.monotonic()


def _kill_child(round: Round, wanted: Callable[[int], bool]) -> None:
    def stop_one() -> int | None:
        candidates = [pid for pid in round.primary.children() if wanted(pid)]
        if not candidates:
            return None
        running = [pid for pid in candidates if "State:\tR" in proc_file(pid, "status")]
        pid = round.rng.choice(running or candidates)
        # Stopped first, or SIGKILL could cut a write short. Recovery repairs a torn page, but
        # not in the files of an uncommitted relation, where pg_checksums would find it.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
        while pid in round.primary.children():
            if "State:\tT" in proc_file(pid, "status"):
                return pid
        return None

    with _outage(round):
        victim = round.wait(stop_one)
        round.killed.append(victim)
        os.kill(victim, signal.SIGKILL)


def kill_backend(round: Round) -> None:
    _kill_child(round, lambda pid: any(client.backend == pid for client in round.load.clients))


def kill_background_writer(round: Round) -> None:
    _kill_child(round, lambda pid: "background writer" in proc_file(pid, "cmdline"))


def kill_postmaster(round: Round) -> None:
    # An orphan calls proc_exit() from whatever wait it is in, even in the middle of a commit or an
    # abort. In stock too, that can end in a failed assertion or a PANIC, and leave others stuck.
    # So what the orphans log is counted and not judged. What they acknowledge must still last.
    log = round.primary.log
    with _outage(round):
        start = log.stat().st_size
        round.primary.kill(grace=30)
        round.orphaned = slice(start, log.stat().st_size)
        round.load.errors[errors.ORPHAN_CRASH] = errors.crashes(
            log.read_bytes()[round.orphaned].decode(errors="replace"))
        round.primary.start(timeout=math.inf)


def write_errors(round: Round) -> None:
    round.load.fail_one_in = round.rng.choice((3, 10, 30))
    round.wait(lambda: round.load.errors[errors.INJECTED] >= 50)
    round.load.fail_one_in = 0


BY_NAME = {"kill backend": kill_backend, "kill background writer": kill_background_writer,
           "kill postmaster": kill_postmaster, "write errors": write_errors}
