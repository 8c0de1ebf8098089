"""The errors that are expected, by name. Any other, at a client or in a log, fails the run."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Collection

from bufscale.cli import Failure

CANCEL = "cancelled query"
INJECTED = "injected write failure"
EXHAUSTED = "pool exhausted"
CONFLICT = "recovery conflict"
CREATE_DATABASE = "failed CREATE DATABASE clean-up"
DATABASE_BUSY = "database still in use"
OUTAGE = "connection lost to a kill"  # told by its time, not by its text
ORPHAN = "orphan lost its workers"
ORPHAN_CRASH = "orphan crashed on its way out"
RESTART = "start or stop"
AUTOVACUUM = "autovacuum came late"
WORKER = "parallel worker lost its leader"
DROP_REPLAYED = "replayed drop of a missing database"
NOT_KEPT = "table that cannot be kept"
GUARD = "pool too large for the memory limit"

_PATTERNS = {
    CANCEL: "canceling statement due to user request|canceling autovacuum task",
    INJECTED: "injected write failure|WARNING: +could not write block",
    EXHAUSTED: "no unpinned buffers available",
    CONFLICT: "due to conflict with recovery",
    # Stock cleans up before the abort, so it can trip over what the first error left behind.
    CREATE_DATABASE: "(buffer is pinned in InvalidateBuffer|batch already in progress)"
                     "\n.*STATEMENT: +CREATE DATABASE",
    # DROP DATABASE gives a backend five seconds to leave, which a busy machine can overrun.
    DATABASE_BUSY: "is being accessed by other users",
    ORPHAN: "lost connection to parallel worker|parallel worker failed to initialize",
    RESTART: "the database system is (starting up|shutting down|in recovery mode|not yet accepting)"
             "|terminating (autovacuum|walreceiver) process due to administrator command"
             "|could not (connect|send end-of-streaming message) to (the )?primary"
             "|could not (receive data from|send data to) WAL stream",
    AUTOVACUUM: "autovacuum worker: FATAL: .*(database \\S+ does not exist|invalid database)"
                "|autovacuum worker (took too long to start|started without a worker entry)",
    # In the log only. While the leader lives, it raises the error again and is judged for it.
    # A worker's lines lack our prefix while it takes over the leader's settings.
    WORKER: 'parallel worker: (ERROR|FATAL): |terminating background worker "parallel worker"',
    # After a crash, and on a standby after a CREATE DATABASE that failed early.
    DROP_REPLAYED: 'startup: WARNING: +(could not open directory "base/|some useless files)',
    # In the log only. A look-up that fails is tried again, and its error is judged like any other.
    NOT_KEPT: r'WARNING: +"bufscale\.keep_relations" (ignores|covers) ',
    GUARD: "WARNING: +memory guard holds the buffer pool at ",
}

_COMPLAINT = re.compile(r"\b(WARNING|ERROR|FATAL):  ")
_DISASTER = re.compile(r"TRAP:|PANIC:|Sanitizer|runtime error:")
# The server shrugs these off, but no fault of ours may damage the list or keep it from being saved.
_BAD_LIST = re.compile(r"LOG: +(ignoring|could not save) the list of pages")
# An idle session reads catalogs when it catches up on invalidations. If that fails, stock ends
# the session, with this line after the error's.
_SESSION_ENDED = "FATAL:  terminating connection because protocol synchronization was lost"
_PID = re.compile(r"\[(\d+)\]")
_DEATH = re.compile(r"\(PID (\d+)\) (was terminated by signal|exited with exit code (?![01]$))")


def name_of(message: str, allowed: Collection[str]) -> str | None:
    """Which of the allowed errors a message is."""
    return next((name for name in allowed if re.search(_PATTERNS[name], message)), None)


def crashes(text: str) -> int:
    return len(_DISASTER.findall(text))


def check_log(log: Path, allowed: Collection[str], killed: Collection[int], excused: slice) -> None:
    """Fail on an assertion, a crash that we did not cause, or a complaint that is not allowed.

    `excused` is a range of the log's bytes that is not judged.
    """
    text = bytearray(log.read_bytes())
    del text[excused]
    bad = []
    failed_idle = set()  # processes whose last complaint was a failed read outside any statement
    for line in re.split(r"\n(?!.*STATEMENT: )", text.decode(errors="replace")):
        death = _DEATH.search(line)
        if (_DISASTER.search(line) or _BAD_LIST.search(line)
                or (death and int(death[1]) not in killed)):
            bad.append(line)
        elif _COMPLAINT.search(line):
            name, pid = name_of(line, allowed), "".join(_PID.findall(line)[:1])
            if not name and not (_SESSION_ENDED in line and pid in failed_idle):
                bad.append(line)
            failed_idle.discard(pid)
            if name in (EXHAUSTED, INJECTED) and "STATEMENT: " not in line:
                failed_idle.add(pid)
    if bad:
        raise Failure(f"{log.name} has {len(bad)} unexpected lines:\n" + "\n".join(bad[:10]))
